//! Takes a checkout's files and index from one tree to another, as a fast-forward or a rebase must, and checks
//! beforehand that nothing uncommitted would be overwritten.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::addable_files;
use super::stat_check::IndexFile;
use crate::command::{path_from_bytes, records};
use crate::objects::Change;
use crate::repo::{Checkout, Repo, TemporaryIndex, linked_git_dir};

/// What a checkout's index and tracked files hold. Each is a tree or a commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckoutTrees {
    pub index: Oid,
    pub files: Oid,
}

impl CheckoutTrees {
    /// Returns those of a checkout that is at a commit and has no changes.
    pub fn of_commit(commit: &Oid) -> Self {
        Self { index: commit.clone(), files: commit.clone() }
    }
}

/// A checkout's tracked work at one moment, as git would commit it.
pub struct TrackedTrees {
    /// The tree of the index.
    pub index: Oid,
    /// The tree of the tracked files.
    pub files: Oid,
    /// An index that matches `files`.
    files_index: TemporaryIndex,
}

impl Repo {
    /// Stores a checkout's index and its tracked files as trees.
    pub fn tracked_trees(&self, checkout: &Checkout) -> Result<TrackedTrees> {
        self.tracked_trees_including(checkout, &[])
    }

    /// Does the same, with the files at these paths counting as tracked too.
    pub(crate) fn tracked_trees_including(
        &self,
        checkout: &Checkout,
        more_paths: &[&Path],
    ) -> Result<TrackedTrees> {
        let copy = self.copy_of_index(checkout)?.with_sparse_checkout();
        if more_paths.is_empty()
            && let Some(head) = &checkout.head
            && let Some(index) = self.read_index(&copy.file())
            && let Some(tree) = self.unchanged_tree(&index, head)
            && index.matches_all_files(&checkout.path)
        {
            return Ok(TrackedTrees { index: tree.clone(), files: tree, files_index: copy });
        }

        let index = copy.write_tree()?;
        // A submodule's checkout is not moved by a rebase, and is no change of ours.
        let diff_files = copy.git(&["diff-files", "--name-only", "-z", "--ignore-submodules=all"]);
        let changed: Vec<PathBuf> = records(&diff_files.bytes()?).map(path_from_bytes).collect();
        let more_files = addable_files(&checkout.path, more_paths);
        if changed.is_empty() && more_files.is_empty() {
            return Ok(TrackedTrees { files: index.clone(), index, files_index: copy });
        }
        copy.update(&["--add", "--remove"], &changed)?;
        copy.add_files(&more_files)?;
        Ok(TrackedTrees { index, files: copy.write_tree()?, files_index: copy })
    }

    /// Returns an untracked or ignored file that going from `now` to these files would overwrite.
    pub fn untracked_in_the_way(
        &self,
        checkout: &Checkout,
        now: &TrackedTrees,
        files: &Oid,
    ) -> Result<Option<PathBuf>> {
        let changes = self.changes(&now.files, files)?;
        Ok(self.untracked_files_overwritten_by(&checkout.path, &changes)?.into_iter().next())
    }

    /// Fails if a file that would be written in going to `files` has changed since `now` was taken.
    pub fn check_switch(&self, checkout: &Checkout, now: &TrackedTrees, files: &Oid) -> Result<()> {
        let index = &now.files_index;
        if self.is_index_clean_at(&index.file(), &checkout.path, &self.changes(&now.files, files)?)
        {
            return Ok(());
        }
        index.git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).query()?;
        index.git(&["read-tree", "--dry-run", "-m", "-u", now.files.as_str(), files.as_str()]).run()
    }

    /// Gives a checkout that has the trees of `now` those of `to`.
    pub fn switch_trees(
        &self,
        checkout: &Checkout,
        now: &TrackedTrees,
        to: &CheckoutTrees,
    ) -> Result<()> {
        let has_nothing_unstaged = now.index == now.files && to.index == to.files;
        if has_nothing_unstaged
            && self.is_clean_at(&checkout.path, &self.changes(&now.files, &to.files)?)
        {
            return self.update_worktree(&checkout.path, &now.files, &to.files);
        }

        let write_files = ["read-tree", "-m", "-u", now.files.as_str(), to.files.as_str()];
        now.files_index.git(&write_files).run()?;
        let write_index = ["read-tree", "-m", "-i", now.index.as_str(), to.index.as_str()];
        self.git_in_checkout(checkout, &write_index).run()?;
        self.refresh_index(&checkout.path)
    }

    /// Fails if [`Self::update_worktree`] would overwrite anything that is not committed.
    pub fn check_worktree_update(
        &self,
        worktree: &Path,
        from: &Oid,
        to: &Oid,
        changes: &[Change],
    ) -> Result<()> {
        if let Some(path) = self.untracked_files_overwritten_by(worktree, changes)?.first() {
            let cause = format!("{} is there and is not tracked", path.display());
            return Err(Error::environment(cause).hint("move it away, or commit it"));
        }
        self.refresh_index(worktree)?;
        let dry_run = ["read-tree", "--dry-run", "-m", "-u", from.as_str(), to.as_str()];
        self.git_in_worktree(worktree, &dry_run).run()
    }

    /// Brings a worktree's files and index from one commit to another. Git refuses if a file that it would write has
    /// changed.
    pub fn update_worktree(&self, worktree: &Path, from: &Oid, to: &Oid) -> Result<()> {
        self.git_in_worktree(worktree, &["read-tree", "-m", "-u", from.as_str(), to.as_str()]).run()
    }

    /// Returns a file with uncommitted changes, or an untracked one, that these changes to HEAD would overwrite.
    pub fn uncommitted_in_the_way(
        &self,
        worktree: &Path,
        changes: &[Change],
    ) -> Result<Option<PathBuf>> {
        if self.is_clean_at(worktree, changes) {
            return Ok(None);
        }
        // An edit may be staged while the file has the committed text again, so both are compared with HEAD.
        let mut dirty = HashSet::new();
        for compared in [&["HEAD"][..], &["--cached", "HEAD"]] {
            let listing = self
                .git_in_worktree(worktree, &["diff", "--name-only", "-z", "--no-renames"])
                .args(["--no-ext-diff", "--ignore-submodules=all"])
                .args(compared)
                .args(["--"])
                .bytes()?;
            dirty.extend(records(&listing).map(path_from_bytes));
        }
        match changes.iter().find(|change| dirty.contains(&change.path)) {
            Some(change) => Ok(Some(change.path.clone())),
            None => Ok(self.untracked_files_overwritten_by(worktree, changes)?.pop()),
        }
    }

    /// Whether it is certain, without starting git, that these changes overwrite nothing: the index and the files have
    /// the old side of each, and nothing is in the way of a new file. False means that git has to be asked.
    pub fn is_clean_at(&self, worktree: &Path, changes: &[Change]) -> bool {
        let git_dir = linked_git_dir(worktree).unwrap_or_else(|| worktree.join(".git"));
        self.is_index_clean_at(&git_dir.join("index"), worktree, changes)
    }

    fn is_index_clean_at(&self, index_file: &Path, worktree: &Path, changes: &[Change]) -> bool {
        let has_old_sides = |index: IndexFile| {
            !index.has_conflicts()
                && changes.iter().all(|change| index.has_old_side(worktree, change))
        };
        !NewPaths::of(changes).may_collide_in(worktree)
            && self.read_index(index_file).is_some_and(has_old_sides)
    }

    /// Returns the untracked and ignored files that are in the way of added ones. Git protects untracked files, but
    /// overwrites ignored ones, such as `.env`, without a word.
    pub(crate) fn untracked_files_overwritten_by(
        &self,
        worktree: &Path,
        changes: &[Change],
    ) -> Result<Vec<PathBuf>> {
        let new_paths = NewPaths::of(changes);
        if !new_paths.may_collide_in(worktree) {
            return Ok(Vec::new());
        }
        let others = self.git_in_worktree(worktree, &["ls-files", "--others", "-z"]).bytes()?;
        Ok(records(&others)
            .map(path_from_bytes)
            .filter(|path| new_paths.collide_with(path))
            .collect())
    }
}

/// The files that some changes add, and the folders that these need.
struct NewPaths<'a> {
    files: HashSet<&'a Path>,
    folders: HashSet<&'a Path>,
}

impl<'a> NewPaths<'a> {
    fn of(changes: &'a [Change]) -> Self {
        let additions = changes.iter().filter(|change| change.is_addition());
        let files: HashSet<&Path> = additions.map(|change| &*change.path).collect();
        let folders = files.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        Self { files, folders }
    }

    /// Whether a worktree has anything where one of the files goes, or anything but a folder where one is needed.
    fn may_collide_in(&self, worktree: &Path) -> bool {
        let on_disk = |path: &Path| fs::symlink_metadata(worktree.join(path));
        self.files.iter().any(|file| on_disk(file).is_ok())
            || self.folders.iter().any(|folder| on_disk(folder).is_ok_and(|found| !found.is_dir()))
    }

    fn collide_with(&self, file: &Path) -> bool {
        self.folders.contains(file) || file.ancestors().any(|path| self.files.contains(path))
    }
}
