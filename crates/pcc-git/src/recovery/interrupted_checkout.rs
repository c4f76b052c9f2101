//! Rolls back a checkout that was interrupted, and keeps the edits that someone has made to its files since.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::repo::{Checkout, Repo};
use crate::snapshot::Snapshot;
use crate::worktree::CheckoutTrees;

impl Repo {
    /// Undoes as much as has happened of a switch from `before` to `after`, but not at a path that is spared or that
    /// someone has edited.
    pub fn roll_back_switch(
        &self,
        checkout: &Checkout,
        [before, after]: [&CheckoutTrees; 2],
        spared: &HashSet<PathBuf>,
    ) -> Result<()> {
        // Since the interruption, `git gc` may have deleted the trees of uncommitted work from the repository.
        self.copy_from_store(
            &[&before.index, &before.files, &after.index, &after.files].map(Oid::clone),
        )?;
        let changes = self.changes(&after.files, &before.files)?;
        let changed_paths: Vec<&Path> = changes.iter().map(|change| &*change.path).collect();
        let now = self.tracked_trees_including(checkout, &changed_paths)?;

        let root = &checkout.path;
        let files =
            self.rolled_back_tree(root, &now.files, [&before.files, &after.files], spared)?;
        let index =
            self.rolled_back_tree(root, &now.index, [&before.index, &after.index], spared)?;
        if let Some(path) = self.untracked_in_the_way(checkout, &now, &files)? {
            let cause = format!("{} is in the way", root.join(path).display());
            return Err(Error::environment(cause).hint("move it away"));
        }
        self.check_switch(checkout, &now, &files)?;
        self.switch_trees(checkout, &now, &CheckoutTrees { index, files })
    }

    /// Returns the tree `now` with the versions of `before`, wherever `after` has others and nobody has made an edit.
    fn rolled_back_tree(
        &self,
        root: &Path,
        now: &Oid,
        [before, after]: [&Oid; 2],
        spared: &HashSet<PathBuf>,
    ) -> Result<Oid> {
        let edited = self.edited_paths(root, now, &[before, after])?;
        // A file and a folder of one name would push each other out.
        let folders_of_edits: HashSet<&Path> =
            edited.iter().flat_map(|path| path.ancestors()).collect();
        let collides_with_an_edit = |path: &Path| {
            folders_of_edits.contains(path)
                || path.ancestors().any(|ancestor| edited.contains(ancestor))
        };

        let mut changes = self.changes(after, before)?;
        changes.retain(|change| {
            !spared.contains(&change.path) && !collides_with_an_edit(&change.path)
        });
        self.tree_with_changes(now, changes.iter())
    }

    /// Returns the snapshot `wanted`, with those files of `now` that are someone's edits and are not to be
    /// `overwritten`. A file is no edit if it has its version from `wanted` or from one of the `other_trees`.
    pub fn snapshot_with_later_edits(
        &self,
        root: &Path,
        [wanted, now]: [&Snapshot; 2],
        other_trees: &[&Oid],
        overwritten: &HashSet<PathBuf>,
    ) -> Result<Snapshot> {
        let store = self.snapshot_objects()?;
        let known_trees = [&[&wanted.files, &wanted.index], other_trees].concat();
        // A snapshot has a changed file's own bytes, and an index has what filters make of them, so both are compared.
        let edited_by_bytes = store.edited_paths(root, &now.files, &known_trees)?;
        let candidates: Vec<&Path> =
            edited_by_bytes.difference(overwritten).map(PathBuf::as_path).collect();
        let edited = store.edited_files_on_disk(root, &candidates, &known_trees)?;

        let mut edits = store.changes(&wanted.files, &now.files)?;
        edits.retain(|change| edited.contains(&change.path));
        let mut snapshot = wanted.clone();
        snapshot.files = store.tree_with_changes(&wanted.files, edits.iter())?;
        snapshot
            .private
            .extend(now.private.iter().filter(|(path, _)| edited.contains(&**path)).cloned());
        Ok(snapshot)
    }
}
