//! Lists a checkout's uncommitted files for display and the forecast, asking git only about what has been touched.
//! Looking at each file's times here takes a third as long as `git status`. Nothing is deleted on this list.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use serde::{Deserialize, Serialize};

use crate::glance::Glance;
use crate::status::Status;
use crate::watch::Watch;
use crate::{Checkout, Repo, records, split_once};

/// In the checkout's git directory: a fingerprint and its [`DirtyPaths`] on one line, then the paths that it covers.
const CACHE: &str = "pcc-dirty";
/// A checkout with more than this in its untracked folders is left to git.
const MAX_UNTRACKED: usize = 2000;
/// Git compares each named path with each file, so with more it is quicker to name none.
const MAX_NAMED: usize = 50;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct DirtyPaths {
    pub count: usize,
    pub changed: BTreeSet<PathBuf>,
    /// A folder stands for all that it holds.
    pub untracked: Vec<PathBuf>,
}

impl From<Status> for DirtyPaths {
    fn from(status: Status) -> Self {
        Self {
            count: status.dirty_files(),
            changed: status.staged.into_iter().chain(status.unstaged).collect::<BTreeSet<_>>(),
            untracked: status.untracked,
        }
    }
}

impl Repo {
    fn known_dirt(&self, checkout: &Checkout) -> Option<DirtyPaths> {
        let cache = fs::read(checkout.git_dir.join(CACHE)).ok()?;
        let (header, paths) = split_once(&cache, b'\n');
        let (print, dirt): (u64, DirtyPaths) = serde_json::from_slice(header).ok()?;
        let mut watch = self.watch(checkout)?;
        records(paths).for_each(|path| _ = watch.add(path));
        (watch.fingerprint() == print).then_some(dirt)
    }

    pub fn dirty_paths(&self, checkout: &Checkout) -> Result<DirtyPaths> {
        if let Some(dirt) = self.known_dirt(checkout) {
            return Ok(dirt);
        }
        // So that one that is there is always current, as `dirt_stamp` needs.
        let _ = fs::remove_file(checkout.git_dir.join(CACHE));
        let began = jiff::Timestamp::now();
        let glanced = self
            .watch(checkout)
            .and_then(|mut watch| Some((self.glance(checkout, &mut watch)?, watch)));
        let Some((glance, mut watch)) = glanced else {
            return self.status(&checkout.path, true).map(DirtyPaths::from);
        };
        let status = self.status_after(&glance, &checkout.path)?;
        let is_covered = watch_doubtful(&mut watch, &checkout.path, &glance, &status).is_some();
        let dirt = DirtyPaths::from(status);
        if is_covered
            && watch.was_still_at(began)
            && let Ok(mut file) = tempfile::NamedTempFile::new_in(&checkout.git_dir)
            && let Ok(header) = serde_json::to_vec(&(watch.fingerprint(), &dirt))
            && file.write_all(&[&header[..], b"\n", watch.paths()].concat()).is_ok()
        {
            let _ = file.persist(checkout.git_dir.join(CACHE));
        }
        Ok(dirt)
    }

    /// Straight after [`Self::dirty_paths`]: stays the same for as long as the files do. `None` where that is not known.
    pub fn dirty_paths_stamp(&self, checkout: &Checkout) -> Option<std::time::SystemTime> {
        fs::metadata(checkout.git_dir.join(CACHE)).ok()?.modified().ok()
    }

    /// Of everything but the checkout's files on which git's answer depends.
    fn watch(&self, checkout: &Checkout) -> Option<Watch> {
        let settings = self
            .config
            .entries()
            .filter(|(key, _)| key.starts_with("core.") || key.starts_with("filter."));
        let context = (&checkout.head, self.is_trusting, Vec::from_iter(settings), self.excludes());
        let mut watch = Watch::new(&checkout.path, context)?;
        for name in ["index", "config.worktree", "info/sparse-checkout"] {
            watch.add_outside(&checkout.git_dir.join(name));
        }
        watch.add_outside(&self.common_dir.join("info/attributes"));
        Some(watch)
    }

    fn status_after(&self, glance: &Glance, root: &Path) -> Result<Status> {
        let Glance { resized, doubtful, has_nothing_staged } = glance;
        if *has_nothing_staged && doubtful.is_empty() {
            let unstaged: Vec<_> = resized.iter().cloned().collect();
            return Ok(Status { changed: unstaged.len(), unstaged, ..Status::default() });
        }
        let is_enough = *has_nothing_staged && resized.len() + doubtful.len() <= MAX_NAMED;
        self.status_with_ignored(root, resized.iter().chain(doubtful).filter(|_| is_enough))
    }
}

/// With all that they hold, unless they are ignored. `None` if that would be too many.
fn watch_doubtful(watch: &mut Watch, root: &Path, glance: &Glance, status: &Status) -> Option<()> {
    let ignored: HashSet<&Path> = status.ignored.iter().map(PathBuf::as_path).collect();
    let mut pending = glance.doubtful.clone();
    let mut room = MAX_UNTRACKED;
    while let Some(path) = pending.pop() {
        if ignored.contains(&*path) {
            continue;
        }
        let found = watch.add(path.as_os_str().as_bytes());
        if found.is_none_or(|it| !rustix::fs::FileType::from_raw_mode(it.st_mode).is_dir()) {
            continue;
        }
        // It may ignore itself.
        watch.add(path.join(".gitignore").as_os_str().as_bytes());
        for child in fs::read_dir(root.join(&path)).ok()?.flatten() {
            room = room.checked_sub(1)?;
            pending.push(path.join(child.file_name()));
        }
    }
    Some(())
}
