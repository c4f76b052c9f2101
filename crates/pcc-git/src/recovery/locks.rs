//! Removes the lock files of our own git commands that were killed, and never one that a running git may hold.
//!
//! Each of our commands that may take a lock has a marker while it runs. A marker that nobody holds any more shows
//! that its command was killed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pcc_core::process::{LockedMarker, MarkerInfo, ProcessId, wait_until, working_directories};
use walkdir::{DirEntry, WalkDir};

use crate::command::subcommand_of;
use crate::repo::{Repo, SNAPSHOT_STORE, WRITER_MARKERS};
use pcc_core::error::OrLog;

/// The folders of a git directory in which our git commands take locks. A lock in any other is another program's, or
/// one of git-pcc's own, which may be held without any git running.
const FOLDERS_WITH_LOCKS: [&str; 5] = ["info", "logs", "refs", "reftable", "worktrees"];
/// The subcommands that other people may keep running for long, and that never hold a lock meanwhile.
const LONG_RUNNING_READERS: [&str; 8] =
    ["blame", "cat-file", "diff", "fsmonitor--daemon", "grep", "log", "pcc", "show"];
/// Programs that are not git take its locks too, but for less than this time.
const MIN_LOCK_AGE: Duration = Duration::from_secs(1);
/// How long we wait for other git processes to end, since any of them may hold a lock.
const OTHER_GIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long we wait for a git command that has outlived its git-pcc.
const ORPHANED_GIT_TIMEOUT: Duration = Duration::from_secs(30);

/// One of this user's lock files. Its inode and its time tell it from a later lock of the same name.
#[derive(PartialEq)]
struct LockFile {
    path: PathBuf,
    inode: u64,
    modified: SystemTime,
}

impl LockFile {
    /// Returns `None` if there is no such file, or if it is another user's, which is never ours.
    fn at(path: &Path) -> Option<Self> {
        let file = fs::symlink_metadata(path).ok()?;
        if !file.is_file() || file.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        Some(Self { path: path.to_owned(), inode: file.ino(), modified: file.modified().ok()? })
    }

    fn is_still_there(&self) -> bool {
        Self::at(&self.path).as_ref() == Some(self)
    }

    fn is_old(&self) -> bool {
        self.modified.elapsed().is_ok_and(|age| age > MIN_LOCK_AGE)
    }
}

impl Repo {
    fn writer_markers(&self) -> Vec<MarkerInfo> {
        LockedMarker::all_in(&self.common_dir.join(WRITER_MARKERS))
    }

    /// Whether one of our git commands was killed, and has not been cleaned up after.
    pub fn has_killed_git_commands(&self) -> bool {
        self.writer_markers().iter().any(|marker| !marker.is_held)
    }

    /// Waits for the git commands of the process that left a marker. Returns false if one is still running.
    pub fn wait_for_git_commands_of(&self, left: &MarkerInfo) -> bool {
        let is_still_running = |marker: &MarkerInfo| marker.is_held && marker.has_same_writer(left);
        wait_until(ORPHANED_GIT_TIMEOUT, || !self.writer_markers().iter().any(is_still_running))
    }

    /// Removes the locks that our killed git commands have left. A lock that is in doubt is left for a later call.
    pub fn clear_stale_locks(&self) {
        let mut abandoned = self.writer_markers();
        abandoned.retain(|marker| !marker.is_held);
        let Some(first_start) = abandoned.iter().map(|marker| marker.written).min() else { return };

        let mut locks = self.lock_files();
        locks.retain(|lock| lock.modified >= first_start);
        if locks.is_empty() || self.remove_unless_held(&locks) {
            for marker in abandoned {
                marker.remove();
            }
        }
    }

    /// Removes lock files once no process can be holding them. Returns whether they are all gone.
    fn remove_unless_held(&self, locks: &[LockFile]) -> bool {
        // Only a git that is running now can hold a lock that was there a moment ago.
        let possible_holders = self.running_git_writers();
        let remaining = || locks.iter().filter(|lock| lock.is_still_there());
        wait_until(MIN_LOCK_AGE, || remaining().all(LockFile::is_old));

        let have_all_ended = || possible_holders.iter().all(|git| git.is_alive() == Some(false));
        if !wait_until(OTHER_GIT_TIMEOUT, || have_all_ended() || remaining().next().is_none()) {
            return false;
        }
        for lock in remaining() {
            if fs::remove_file(&lock.path).or_log("cannot remove a stale lock of git's").is_none() {
                return false;
            }
        }
        true
    }

    /// Returns the lock files of the repository, of its worktrees and of the snapshot store's refs.
    fn lock_files(&self) -> Vec<LockFile> {
        let is_searched = |entry: &DirEntry| match entry.depth() {
            1 if entry.file_type().is_dir() => {
                FOLDERS_WITH_LOCKS.iter().any(|name| entry.file_name() == *name)
            }
            // This is the depth of `worktrees/NAME/modules`.
            3 => entry.file_name() != "modules",
            _ => true,
        };
        let in_repository = WalkDir::new(&self.common_dir).into_iter().filter_entry(is_searched);
        let store = self.common_dir.join(SNAPSHOT_STORE);
        let in_store = ["refs", "packed-refs.lock", "packed-refs.new"]
            .into_iter()
            .flat_map(|name| WalkDir::new(store.join(name)));

        let is_lock = |path: &PathBuf| {
            path.extension().is_some_and(|extension| extension == "lock")
                || path.ends_with("packed-refs.new")
        };
        let paths = in_repository.chain(in_store).flatten().map(DirEntry::into_path);
        paths.filter(is_lock).filter_map(|path| LockFile::at(&path)).collect()
    }

    /// Returns the git processes, whoever started them, that run in one of the repository's folders and may
    /// hold a lock.
    fn running_git_writers(&self) -> Vec<ProcessId> {
        let mut folders = vec![self.common_dir.clone(), self.main_checkout()];
        folders.extend(self.worktree_records().map(|record| record.folder));

        let mut writers = Vec::new();
        for (pid, current_dir) in working_directories() {
            if folders.iter().any(|folder| current_dir.starts_with(folder))
                && let Some(process) = ProcessId::of(pid)
                && process.runs_program("git")
                && may_hold_a_lock(&process)
            {
                writers.push(process);
            }
        }
        writers
    }
}

fn may_hold_a_lock(git: &ProcessId) -> bool {
    let command_line = git.arguments();
    // This leaves out the program's name, and each folder that follows `-C`.
    let pairs = command_line.windows(2).filter(|pair| pair[0] != "-C");
    let arguments: Vec<&str> = pairs.map(|pair| pair[1].as_str()).collect();
    !LONG_RUNNING_READERS.contains(&subcommand_of(&arguments))
}
