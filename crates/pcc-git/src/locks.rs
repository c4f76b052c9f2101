//! Removes the lock files of our own gits that were killed. Never one that a living git may hold.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pcc_core::process::{LockedMarker, MarkerInfo, ProcessId, running, wait_until};

use crate::{Git, Repo, SNAPSHOT_STORE, verb};

/// A note for each of our gits that may take a lock or write a worktree's files.
const NOTES: &str = "pcc/writing";
const WRITERS: [&str; 16] = [
    "am",
    "checkout-index",
    "cherry-pick",
    "commit",
    "config",
    "merge",
    "read-tree",
    "rebase",
    "reset",
    "revert",
    "rm",
    "stash",
    "symbolic-ref",
    "update-index",
    "update-ref",
    "worktree",
];
/// Other people's gits that can live long, and never hold a lock meanwhile.
const READERS: [&str; 8] =
    ["blame", "cat-file", "diff", "fsmonitor--daemon", "grep", "log", "pcc", "show"];
/// Programs that are not git take its locks too, but briefly.
const SETTLING: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);
/// For a git that has outlived its git-pcc.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(30);

/// Tells a lock from a later one of the same name. Another user's is never ours.
fn identity(lock: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::symlink_metadata(lock).ok().filter(|it| it.is_file())?;
    (file.uid() == rustix::process::geteuid().as_raw())
        .then_some((file.ino(), file.modified().ok()?))
}

fn may_hold_a_lock(git: &ProcessId) -> bool {
    let words = git.arguments();
    let own = words.windows(2).filter(|pair| pair[0] != "-C").map(|pair| pair[1].as_str());
    !READERS.contains(&verb(&Vec::from_iter(own)))
}

impl Repo {
    pub(super) fn noted(&self, git: Git, args: &[&str]) -> Git {
        let only_reads = matches!(args, ["worktree", "list", ..] | ["symbolic-ref", "--quiet", _]);
        match WRITERS.contains(&git.verb.as_str()) && !only_reads {
            true => git.with(|git| git.noted_in(self.common_dir.join(NOTES))),
            false => git,
        }
    }

    fn notes(&self) -> Vec<MarkerInfo> {
        LockedMarker::all_in(&self.common_dir.join(NOTES))
    }

    pub fn has_had_a_git_killed(&self) -> bool {
        self.notes().iter().any(|note| !note.is_held)
    }

    /// Waits for the gits of the process that left a note. False if one goes on.
    pub fn outwait_gits_of(&self, left: &MarkerInfo) -> bool {
        let is_its = |note: &MarkerInfo| note.is_held && note.has_the_writer_of(left);
        wait_until(ORPHAN_PATIENCE, || !self.notes().iter().any(is_its))
    }

    /// What it cannot be sure of is left for a later call.
    pub fn clear_stale_locks(&self) {
        let left: Vec<_> = self.notes().into_iter().filter(|note| !note.is_held).collect();
        let Some(since) = left.iter().map(|note| note.written).min() else { return };
        let found = self.locks().filter_map(|lock| Some((identity(&lock)?, lock)));
        let locks: Vec<_> = found.filter(|((_, made), _)| *made >= since).collect();
        let remaining = || locks.iter().filter(|(it, lock)| identity(lock) == Some(*it));
        if !locks.is_empty() {
            // Only a git that is alive now can hold a lock that was there a moment ago.
            let gits = self.gits_at_work();
            let is_old = |made: &SystemTime| made.elapsed().is_ok_and(|age| age > SETTLING);
            wait_until(SETTLING, || remaining().all(|((_, made), _)| is_old(made)));
            let have_ended = || gits.iter().all(|git| git.is_alive() == Some(false));
            if !wait_until(PATIENCE, || have_ended() || remaining().next().is_none())
                || remaining().any(|(_, lock)| fs::remove_file(lock).is_err())
            {
                return;
            }
        }
        left.iter().for_each(MarkerInfo::remove);
    }

    fn locks(&self) -> impl Iterator<Item = PathBuf> {
        let is_searched = |entry: &walkdir::DirEntry| {
            let is_named = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
            match entry.depth() {
                1 => !is_named(&["lfs", "modules", "objects", "pcc", SNAPSHOT_STORE]),
                3 => !is_named(&["modules"]),
                _ => true,
            }
        };
        let all = walkdir::WalkDir::new(&self.common_dir).into_iter().filter_entry(is_searched);
        let store = self.common_dir.join(SNAPSHOT_STORE);
        let in_the_store = ["refs", "packed-refs.lock", "packed-refs.new"]
            .map(|name| walkdir::WalkDir::new(store.join(name)));
        let all = all.chain(in_the_store.into_iter().flatten());
        all.flatten().map(|entry| entry.path().to_owned()).filter(|path| {
            path.extension().is_some_and(|it| it == "lock") || path.ends_with("packed-refs.new")
        })
    }

    fn gits_at_work(&self) -> Vec<ProcessId> {
        let mut folders = vec![self.common_dir.clone(), self.main_checkout()];
        folders.extend(self.records().map(|(_, folder)| folder));
        let is_here = |cwd: &Path| folders.iter().any(|folder| cwd.starts_with(folder));
        let here = running().into_iter().filter(|(_, cwd)| is_here(cwd));
        let found = here.filter_map(|(pid, _)| ProcessId::of(pid));
        found.filter(|it| it.runs("git") && may_hold_a_lock(it)).collect()
    }
}
