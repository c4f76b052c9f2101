//! The steps by which a snapshot's index and files get back into a worktree. The caller has saved what is there.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::scratch_dir::ScratchDir;

use super::Snapshot;
use crate::objects::{Change, TreeEntry};
use crate::repo::{Checkout, Repo};
use crate::worktree::{IndexFlags, remove_files};

impl Repo {
    /// Returns a file that `now` does not hold, since it is ignored, and that going to `wanted` would overwrite.
    pub fn unsaved_file_in_the_way(
        &self,
        worktree: &Path,
        now: &Snapshot,
        wanted: &Snapshot,
    ) -> Result<Option<PathBuf>> {
        let store = self.snapshot_objects()?;
        let changes = store.changes(&now.files, &wanted.files)?;
        let saved = store.verbatim_files(now)?;
        let overwritten = self.untracked_files_overwritten_by(worktree, &changes)?;
        Ok(overwritten.into_iter().find(|path| !saved.contains(path)))
    }

    /// Gives a worktree that has no files yet the index and files of a snapshot. The snapshot's commits must have been
    /// copied into the repository.
    pub fn populate_from_snapshot(&self, worktree: &Path, wanted: &Snapshot) -> Result<()> {
        self.force_checkout(worktree, wanted.index.as_str())?;

        let store = self.snapshot_objects()?;
        let unstaged = store.changes(&wanted.index, &wanted.files)?;
        let mut deleted = Vec::new();
        let mut written = Vec::new();
        for change in &unstaged {
            let list = if change.is_deletion() { &mut deleted } else { &mut written };
            list.push(change.path.as_path());
        }
        remove_files(worktree, &deleted)?;
        store.write_verbatim(worktree, &wanted.files, &written, &[])?;

        for (path, mode) in &wanted.private {
            set_permissions(&worktree.join(&**path), *mode)?;
        }
        Ok(())
    }

    /// Returns the changed and untracked files, which a snapshot holds as they were on the disk. It holds the others
    /// as git stores them, after filters and the conversion of line endings.
    pub fn verbatim_files(&self, snapshot: &Snapshot) -> Result<HashSet<PathBuf>> {
        if snapshot.index == snapshot.files {
            return Ok(HashSet::new());
        }
        let unstaged = self.changes(&snapshot.index, &snapshot.files)?.into_iter();
        Ok(unstaged.filter(|change| !change.is_deletion()).map(|change| change.path).collect())
    }

    /// Writes some of a tree's files under `root`, byte for byte. The options are for `git checkout-index`.
    pub(crate) fn write_verbatim(
        &self,
        root: &Path,
        tree: &Oid,
        paths: &[&Path],
        options: &[&str],
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let index = self.verbatim_index(root)?;
        index.read_tree(tree)?;
        index.checkout_command(options, paths).arg("--force").run()
    }

    /// Writes some of a snapshot's files into a folder of the worktree, as they would be at their own paths.
    pub(super) fn write_with_prefix(
        &self,
        checkout: &Checkout,
        snapshot: &Snapshot,
        paths: &HashSet<&Path>,
        prefix: &str,
    ) -> Result<()> {
        let verbatim_files = self.verbatim_files(snapshot)?;
        let (verbatim, converted): (Vec<&Path>, Vec<&Path>) =
            paths.iter().partition(|path| verbatim_files.contains(**path));
        self.write_verbatim(&checkout.path, &snapshot.files, &verbatim, &["--prefix", prefix])?;
        if converted.is_empty() {
            return Ok(());
        }

        let index = self.empty_index(&checkout.git_dir, checkout.root_if_present())?;
        index.read_tree(&snapshot.files)?;
        let checkout_index = index.checkout_command(&["--force", "--prefix", prefix], &converted);
        self.allowing_filter_prompts(checkout_index).run()
    }

    /// Returns the flags that an index will have after these changes. A path that is added outside a sparse checkout
    /// is to be marked skip-worktree.
    pub(super) fn index_flags_after(
        &self,
        checkout: &Checkout,
        staged: &[Change],
    ) -> Result<IndexFlags> {
        let mut flags = self.index_flags(checkout)?;
        flags.skip_worktree.extend(self.added_outside_sparse_checkout(checkout, staged)?);
        Ok(flags)
    }

    /// Finds the added paths that a sparse checkout leaves out. Git before 2.41 only tells that by checking them out.
    fn added_outside_sparse_checkout(
        &self,
        checkout: &Checkout,
        staged: &[Change],
    ) -> Result<Vec<PathBuf>> {
        let added: Vec<&Change> = staged.iter().filter(|change| change.is_addition()).collect();
        if added.is_empty() || !checkout.has_git_file("info/sparse-checkout") {
            return Ok(Vec::new());
        }
        let tree = self.tree_with_changes(&self.empty_tree()?, added.iter().copied())?;
        let trial_dir = ScratchDir::new()?;
        let without_filters = self.for_worktree(true);
        let index = without_filters.empty_index(&checkout.git_dir, Some(trial_dir.path()))?;
        let index = index.with_sparse_checkout();
        index.git(&["read-tree", "--reset", "-u", tree.as_str()]).run()?;

        let is_absent = |path: &PathBuf| {
            [trial_dir.path(), &checkout.path]
                .iter()
                .all(|root| root.join(path).symlink_metadata().is_err())
        };
        Ok(added.into_iter().map(|change| change.path.clone()).filter(is_absent).collect())
    }

    /// Makes these changes to a checkout's index, and leaves its other entries as they are. This touches no file.
    pub(super) fn apply_to_index(
        &self,
        checkout: &Checkout,
        staged: &[Change],
        flags: &IndexFlags,
    ) -> Result<()> {
        let mut entries: Vec<TreeEntry> = staged.iter().map(Change::new_entry).collect();
        self.stage_from_store(checkout, &entries)?;

        entries.retain(|entry| entry.mode != 0 && flags.skip_worktree.contains(&entry.path));
        if !entries.is_empty() {
            let paths: Vec<&Path> = entries.iter().map(|entry| &*entry.path).collect();
            self.update_index_paths(checkout, &["--skip-worktree"], &paths)?;
        }
        self.refresh_index(&checkout.path)
    }

    /// Replaces the conflicts at the chosen paths with the versions in a snapshot's index. This touches no file.
    pub fn clear_conflicts(
        &self,
        checkout: &Checkout,
        snapshot: &Snapshot,
        is_chosen: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut paths: Vec<_> =
            self.unmerged(checkout)?.into_iter().map(|file| file.path).collect();
        paths.retain(|path| is_chosen(path));
        if paths.is_empty() {
            return Ok(());
        }
        self.update_index_paths(checkout, &["--force-remove"], &paths)?;
        let store = self.snapshot_objects()?;
        let entries = store.tree_entries(&snapshot.index, |entry| paths.contains(&entry.path))?;
        self.stage_from_store(checkout, &entries)
    }

    /// Puts entries into a checkout's index, after copying their blobs from the snapshot store.
    fn stage_from_store(&self, checkout: &Checkout, entries: &[TreeEntry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.copy_blobs_from_store(entries)?;
        let records = entries.iter().flat_map(|entry| entry.index_record(0));
        self.update_index_records(checkout, records.collect())
    }
}

/// Gives a restored file the permissions that a snapshot has noted for it.
pub(super) fn set_permissions(file: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(file, fs::Permissions::from_mode(mode)).on_path("protect", file)
}
