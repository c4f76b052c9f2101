//! Saves a checkout's index and files as objects of the snapshot store. This never writes to the checkout's index, to
//! its files or to the stash.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{Oid, StoredPath};
use serde::{Deserialize, Serialize};

use crate::command::is_listed_as_folder;
use crate::objects::TreeEntry;
use crate::repo::{Checkout, Repo};
use crate::worktree::addable_files;
use crate::worktree::status::Status;

/// With more untracked files than this, a snapshot that has a size limit leaves out untracked folders.
const MAX_UNTRACKED: usize = 10_000;
/// Untracked files may together be as large as this many files of the largest size.
const MAX_FULL_SIZE_FILES: u64 = 10;
/// The permission bits that let the group and others read a file.
const READABLE_BY_OTHERS: u32 = 0o044;

/// A checkout's state at one moment. It is stored in the operation log, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub head: Option<Oid>,
    /// The tree of the index. A path with a conflict has our version.
    pub index: Oid,
    /// That tree, with the exact bytes of every changed or untracked file.
    pub files: Oid,
    /// The files and folders that were too large to save, or could not be read.
    pub skipped: Vec<StoredPath>,
    /// The permissions of saved files that others may not read, which a tree cannot hold.
    pub private: Vec<(StoredPath, u32)>,
}

impl Snapshot {
    /// Returns the snapshot of a checkout that is at a commit and has no changes.
    pub fn of_commit(commit: &Oid) -> Self {
        Self {
            head: Some(commit.clone()),
            index: commit.clone(),
            files: commit.clone(),
            skipped: Vec::new(),
            private: Vec::new(),
        }
    }
}

/// A snapshot, and what else was found while taking it. Paths are relative to the checkout.
pub struct CapturedCheckout {
    pub snapshot: Snapshot,
    /// The changed and untracked paths, including edits that the index has been told to overlook.
    pub dirty: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    /// The submodules and other repositories inside the checkout, whose files are not in the snapshot.
    pub repositories: Vec<PathBuf>,
}

/// Which files a snapshot leaves out for being larger than so many bytes.
#[derive(Clone, Copy)]
enum SizeLimit {
    None,
    Untracked(u64),
    /// This leaves out unreadable files too.
    AnyFile(u64),
}

/// The paths that may differ from the index, by what a snapshot does with each.
#[derive(Default)]
struct PathsOnDisk {
    /// The files and links that are saved.
    saved: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// The files that are too large, or cannot be read.
    skipped: Vec<PathBuf>,
    changed_submodules: Vec<PathBuf>,
}

impl Repo {
    /// Takes a snapshot that leaves out any file larger than `max_file`. Of a worktree whose folder is missing, only
    /// the index is saved.
    pub fn snapshot(&self, checkout: &Checkout, max_file: Option<u64>) -> Result<CapturedCheckout> {
        self.snapshot_with_retries(checkout, max_file.map_or(SizeLimit::None, SizeLimit::AnyFile))
    }

    /// Takes a snapshot with every change to a tracked file, whatever its size. The caller must keep the untracked
    /// files that are left out, either by not touching them or by setting them aside.
    pub fn snapshot_without_large_untracked(
        &self,
        checkout: &Checkout,
        max_file: u64,
    ) -> Result<CapturedCheckout> {
        self.snapshot_with_retries(checkout, SizeLimit::Untracked(max_file))
    }

    /// Adds to a snapshot the files that it left out and that going to `wanted` would overwrite.
    pub fn save_overwritten_files(
        &self,
        checkout: &Checkout,
        snapshot: &mut Snapshot,
        wanted: &Snapshot,
    ) -> Result<()> {
        if snapshot.skipped.is_empty() {
            return Ok(());
        }
        let skipped: HashSet<&Path> = snapshot.skipped.iter().map(|path| &**path).collect();
        let is_skipped =
            |entry: &TreeEntry| entry.path.ancestors().any(|path| skipped.contains(path));
        let store = self.snapshot_objects()?;
        let entries = store.tree_entries(&wanted.files, is_skipped)?;
        let paths: Vec<&Path> = entries.iter().map(|entry| &*entry.path).collect();
        let overwritten: Vec<PathBuf> =
            addable_files(&checkout.path, &paths).into_iter().map(Path::to_owned).collect();

        snapshot.files =
            store.tree_with_disk_files(&checkout.path, &snapshot.files, &[], &overwritten)?;
        snapshot.skipped.retain(|path| !overwritten.contains(&path.0));
        Ok(())
    }

    fn snapshot_with_retries(
        &self,
        checkout: &Checkout,
        limit: SizeLimit,
    ) -> Result<CapturedCheckout> {
        let store = self.snapshot_objects()?;
        // A file can vanish between being listed and being read.
        let attempt = || store.take_snapshot(checkout, limit);
        attempt().or_else(|_| attempt()).or_else(|_| attempt())
    }

    fn take_snapshot(&self, checkout: &Checkout, limit: SizeLimit) -> Result<CapturedCheckout> {
        let root = &checkout.path;
        let status = if checkout.is_present { self.full_status(root)? } else { Status::default() };
        let mut staged = self.staged_files(checkout)?;
        let is_on_disk =
            |path: &PathBuf| checkout.is_present && root.join(path).symlink_metadata().is_ok();
        staged.hidden.retain(is_on_disk);

        // Git lists another repository as a folder, and does not look into it.
        let (mut repositories, mut untracked): (Vec<_>, Vec<_>) =
            status.untracked.into_iter().partition(|path| is_listed_as_folder(path));
        let mut skipped = match limit {
            SizeLimit::Untracked(max_file) | SizeLimit::AnyFile(max_file) => {
                self.leave_out_large_untracked(root, &mut untracked, max_file)?
            }
            SizeLimit::None => Vec::new(),
        };
        let candidates = [status.unstaged, untracked, staged.hidden].concat();
        let on_disk = PathsOnDisk::classify(root, candidates, &staged.submodules, limit);
        skipped.extend(on_disk.skipped);
        let files =
            self.tree_with_disk_files(root, &staged.tree, &on_disk.deleted, &on_disk.saved)?;

        let head = status.head.or_else(|| checkout.head.clone());
        let empty_tree = self.empty_tree()?;
        let mut dirty: BTreeSet<PathBuf> = repositories.iter().chain(&skipped).cloned().collect();
        dirty.extend(on_disk.changed_submodules);
        dirty.extend(self.paths_that_differ(head.as_ref().unwrap_or(&empty_tree), &staged.tree)?);
        dirty.extend(self.paths_that_differ(&staged.tree, &files)?);

        for submodule in staged.submodules {
            let has_files =
                fs::read_dir(root.join(&submodule)).is_ok_and(|mut dir| dir.next().is_some());
            if checkout.is_present && has_files {
                repositories.push(submodule);
            }
        }
        let snapshot = Snapshot {
            head,
            index: staged.tree,
            files,
            skipped: skipped.into_iter().map(StoredPath).collect(),
            private: private_permissions(root, on_disk.saved),
        };
        Ok(CapturedCheckout {
            snapshot,
            dirty: dirty.into_iter().collect(),
            ignored: status.ignored,
            repositories,
        })
    }

    /// Returns a tree without the `deleted` paths, and with the exact bytes that the `saved` files have on the disk.
    fn tree_with_disk_files(
        &self,
        root: &Path,
        tree: &Oid,
        deleted: &[PathBuf],
        saved: &[PathBuf],
    ) -> Result<Oid> {
        if deleted.is_empty() && saved.is_empty() {
            return Ok(tree.clone());
        }
        let index = self.verbatim_index(root)?;
        index.read_tree(tree)?;
        index.update(&["--force-remove"], deleted)?;
        index.add_files(saved)?;
        index.write_tree()
    }

    /// Takes the untracked files that are too large, alone or together, out of the list. Returns them, with a folder
    /// standing for all that it holds.
    fn leave_out_large_untracked(
        &self,
        root: &Path,
        untracked: &mut Vec<PathBuf>,
        max_file: u64,
    ) -> Result<Vec<PathBuf>> {
        let size_of = |path: &PathBuf| match fs::symlink_metadata(root.join(path)) {
            Ok(file) if file.is_file() => file.len(),
            _ => 0,
        };
        let mut remaining_bytes = max_file.saturating_mul(MAX_FULL_SIZE_FILES);
        let total_bytes: u64 = untracked.iter().map(size_of).filter(|size| *size <= max_file).sum();

        let mut skipped = Vec::new();
        if untracked.len() > MAX_UNTRACKED || total_bytes > remaining_bytes {
            // The usual cause is a folder such as `node_modules` that nobody ignores.
            let with_folders = self.status(root, true)?.untracked;
            skipped.extend(with_folders.into_iter().filter(|path| is_listed_as_folder(path)));
            let folders: HashSet<&Path> = skipped.iter().map(PathBuf::as_path).collect();
            untracked.retain(|path| !path.ancestors().any(|ancestor| folders.contains(ancestor)));
        }

        // The smallest come first, since they are the likeliest to have been written by hand.
        let mut by_size: Vec<_> = untracked.drain(..).map(|path| (size_of(&path), path)).collect();
        by_size.sort();
        for (size, path) in by_size {
            if size <= max_file.min(remaining_bytes) {
                remaining_bytes -= size;
                untracked.push(path);
            } else {
                skipped.push(path);
            }
        }
        untracked.sort();
        Ok(skipped)
    }

    /// Commits a snapshot's files in the shape of a stash: the parents are HEAD, a commit of the index, and then
    /// `more_parents`.
    pub fn commit_snapshot(
        &self,
        snapshot: &Snapshot,
        more_parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let store = self.snapshot_objects()?;
        let mut parents: Vec<&Oid> = snapshot.head.iter().collect();
        let index_commit =
            store.commit_as_git_pcc(&snapshot.index, &parents, "git-pcc: index\n")?;
        parents.push(&index_commit);
        parents.extend(more_parents);
        store.commit_as_git_pcc(&snapshot.files, &parents, message)
    }
}

impl PathsOnDisk {
    fn classify(
        root: &Path,
        paths: Vec<PathBuf>,
        submodules: &[PathBuf],
        limit: SizeLimit,
    ) -> Self {
        let is_left_out = |file: &Path, size: u64| match limit {
            SizeLimit::AnyFile(max_file) => size > max_file || fs::File::open(file).is_err(),
            SizeLimit::Untracked(_) | SizeLimit::None => false,
        };

        let mut classified = Self::default();
        for path in paths {
            let file = root.join(&path);
            let is_behind_a_link = path.ancestors().skip(1).any(|dir| root.join(dir).is_symlink());
            let list = match fs::symlink_metadata(&file) {
                _ if is_behind_a_link => &mut classified.deleted,
                Ok(found) if found.is_dir() && submodules.contains(&path) => {
                    &mut classified.changed_submodules
                }
                Ok(found) if found.is_file() && is_left_out(&file, found.len()) => {
                    &mut classified.skipped
                }
                Ok(found) if found.is_file() || found.is_symlink() => &mut classified.saved,
                _ => &mut classified.deleted,
            };
            list.push(path);
        }
        classified
    }
}

/// Returns those of the files that the group or others may not read, with their permissions.
fn private_permissions(root: &Path, paths: Vec<PathBuf>) -> Vec<(StoredPath, u32)> {
    let mut private = Vec::new();
    for path in paths {
        if let Ok(file) = fs::symlink_metadata(root.join(&path))
            && file.is_file()
            && file.mode() & READABLE_BY_OTHERS != READABLE_BY_OTHERS
        {
            private.push((StoredPath(path), file.mode() & 0o777));
        }
    }
    private
}
