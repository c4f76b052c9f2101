//! Lists a checkout's uncommitted files for display and for the forecast, asking git only about what has been touched.
//!
//! Looking at each file's times here takes a third as long as `git status`. Nothing is ever deleted on the strength of
//! this list.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcc_core::error::Result;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::fingerprint::FileFingerprint;
use super::stat_check::StatCheck;
use super::status::Status;
use crate::command::{records, split_once};
use crate::repo::{Checkout, Repo};
use pcc_core::error::OrLog;

/// The cache in a checkout's git directory. It has a fingerprint and its [`DirtyPaths`] on one line, and then the
/// paths that the fingerprint covers.
const CACHE_FILE: &str = "pcc-dirty";
/// The answer for a checkout with more files than this in its untracked folders is not cached.
const MAX_UNTRACKED: usize = 2000;
/// Git compares each path that it is given with each file, so with more than this it is quicker to give none.
const MAX_PATHSPECS: usize = 50;

/// The paths at which a checkout differs from its HEAD.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct DirtyPaths {
    /// The number of lines that `git status --short` would print.
    pub count: usize,
    pub changed: BTreeSet<PathBuf>,
    /// In this list, a folder stands for all that it holds.
    pub untracked: Vec<PathBuf>,
}

impl From<Status> for DirtyPaths {
    fn from(status: Status) -> Self {
        Self {
            count: status.dirty_count(),
            changed: status.staged.into_iter().chain(status.unstaged).collect(),
            untracked: status.untracked,
        }
    }
}

impl Repo {
    /// Returns a checkout's changed and untracked paths, from the cache if no file has been touched since.
    pub fn dirty_paths(&self, checkout: &Checkout) -> Result<DirtyPaths> {
        if let Some(dirty) = self.cached_dirty_paths(checkout) {
            return Ok(dirty);
        }
        // A cache file that exists must be current, since `dirty_paths_stamp` goes by its time.
        let cache_file = checkout.git_dir.join(CACHE_FILE);
        if cache_file.exists() {
            fs::remove_file(&cache_file).or_trace("cannot remove the list of uncommitted files");
        }

        let began = jiff::Timestamp::now();
        let status_from_git = || self.status(&checkout.path, true).map(DirtyPaths::from);
        let Some(mut fingerprint) = self.fingerprint_of_git_state(checkout) else {
            return status_from_git();
        };
        let Some(check) = self.stat_check(checkout, &mut fingerprint) else {
            return status_from_git();
        };
        let status = self.status_after_stat_check(&check, &checkout.path)?;

        let covers_all_files =
            add_doubtful_paths(&mut fingerprint, &checkout.path, &check, &status);
        let dirty = DirtyPaths::from(status);
        if covers_all_files && fingerprint.detects_changes_since(began) {
            write_cache(&checkout.git_dir, &fingerprint, &dirty)
                .or_trace("cannot cache the list of uncommitted files");
        }
        Ok(dirty)
    }

    /// Returns a value that stays the same for as long as a checkout's files do, or `None` where that is not known.
    /// It is only valid straight after a call of [`Self::dirty_paths`].
    pub fn dirty_paths_stamp(&self, checkout: &Checkout) -> Option<SystemTime> {
        fs::metadata(checkout.git_dir.join(CACHE_FILE)).ok()?.modified().ok()
    }

    fn cached_dirty_paths(&self, checkout: &Checkout) -> Option<DirtyPaths> {
        let cache = fs::read(checkout.git_dir.join(CACHE_FILE)).ok()?;
        let (header, paths) = split_once(&cache, b'\n');
        let (cached_value, dirty): (u64, DirtyPaths) = serde_json::from_slice(header).ok()?;

        let mut fingerprint = self.fingerprint_of_git_state(checkout)?;
        for path in records(paths) {
            fingerprint.add(path);
        }
        if fingerprint.value() == cached_value { Some(dirty) } else { None }
    }

    /// Begins a fingerprint with everything, but for the checkout's files, on which git's answer depends.
    fn fingerprint_of_git_state(&self, checkout: &Checkout) -> Option<FileFingerprint> {
        let settings: Vec<_> = self
            .config
            .entries()
            .filter(|(key, _)| key.starts_with("core.") || key.starts_with("filter."))
            .collect();
        let context = (&checkout.head, self.trusts_worktree, settings, self.exclude_patterns());

        let mut fingerprint = FileFingerprint::new(&checkout.path, context)?;
        for name in ["index", "config.worktree", "info/sparse-checkout"] {
            fingerprint.add_outside(&checkout.git_dir.join(name));
        }
        fingerprint.add_outside(&self.common_dir.join("info/attributes"));
        Some(fingerprint)
    }

    /// Completes a stat check by asking git about as few paths as possible.
    fn status_after_stat_check(&self, check: &StatCheck, root: &Path) -> Result<Status> {
        let StatCheck { resized, doubtful, has_nothing_staged } = check;
        if *has_nothing_staged && doubtful.is_empty() {
            let unstaged: Vec<_> = resized.iter().cloned().collect();
            return Ok(Status { changed: unstaged.len(), unstaged, ..Status::default() });
        }

        let mut pathspecs = Vec::new();
        if *has_nothing_staged && resized.len() + doubtful.len() <= MAX_PATHSPECS {
            pathspecs.extend(resized.iter().chain(doubtful));
        }
        self.status_with_ignored(root, &pathspecs)
    }
}

/// Adds the doubtful paths that are not ignored to a fingerprint, with all that they hold. Returns false if those are
/// too many, or cannot be listed.
fn add_doubtful_paths(
    fingerprint: &mut FileFingerprint,
    root: &Path,
    check: &StatCheck,
    status: &Status,
) -> bool {
    let ignored: HashSet<&Path> = status.ignored.iter().map(PathBuf::as_path).collect();
    let mut pending = check.doubtful.clone();
    let mut untracked_count = 0;
    while let Some(path) = pending.pop() {
        if ignored.contains(&*path) {
            continue;
        }
        let on_disk = fingerprint.add(path.as_os_str().as_bytes());
        if on_disk.is_none_or(|found| !FileType::from_raw_mode(found.st_mode).is_dir()) {
            continue;
        }

        // A folder's own `.gitignore` may ignore all that it holds, itself included.
        fingerprint.add(path.join(".gitignore").as_os_str().as_bytes());
        let Ok(children) = fs::read_dir(root.join(&path)) else { return false };
        for child in children.flatten() {
            untracked_count += 1;
            if untracked_count > MAX_UNTRACKED {
                return false;
            }
            pending.push(path.join(child.file_name()));
        }
    }
    true
}

fn write_cache(
    git_dir: &Path,
    fingerprint: &FileFingerprint,
    dirty: &DirtyPaths,
) -> io::Result<()> {
    let header = serde_json::to_vec(&(fingerprint.value(), dirty))?;
    let mut draft = tempfile::NamedTempFile::new_in(git_dir)?;
    draft.write_all(&[&header[..], b"\n", fingerprint.paths()].concat())?;
    draft.persist(git_dir.join(CACHE_FILE))?;
    Ok(())
}
