//! Tells someone's edits from the files that an interrupted checkout has written, in whole or in part.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::objects::{Change, GITLINK};
use crate::repo::Repo;

/// A write that is killed, or that fills the disk, ends after a whole number of blocks of this size.
const DISK_BLOCK_BYTES: u64 = 512;

impl Repo {
    /// Returns the paths at which the tree `now` has a file that is neither a known tree's version nor the
    /// start of one.
    pub(crate) fn edited_paths(
        &self,
        root: &Path,
        now: &Oid,
        known_trees: &[&Oid],
    ) -> Result<HashSet<PathBuf>> {
        let mut differences: HashMap<PathBuf, Vec<Change>> = HashMap::new();
        for tree in known_trees {
            for change in self.changes(tree, now)? {
                if !change.is_deletion() && change.old_id != change.new_id {
                    differences.entry(change.path.clone()).or_default().push(change);
                }
            }
        }

        let mut edited = HashSet::new();
        for (path, changes) in differences {
            let differs_from_all = changes.len() == known_trees.len();
            if differs_from_all && !self.is_partly_written(&root.join(&path), &changes)? {
                edited.insert(path);
            }
        }
        Ok(edited)
    }

    /// Whether a file, which is the new side of all these changes, is only the first blocks of one of their old sides.
    fn is_partly_written(&self, file: &Path, changes: &[Change]) -> Result<bool> {
        let has_whole_blocks =
            fs::symlink_metadata(file).is_ok_and(|file| file.len() % DISK_BLOCK_BYTES == 0);
        if changes[0].new_mode == GITLINK || !has_whole_blocks {
            return Ok(false);
        }
        let mut ids = vec![&changes[0].new_id];
        for change in changes {
            if !change.is_addition() && change.old_mode != GITLINK {
                ids.push(&change.old_id);
            }
        }
        let blobs = self.read_blobs(ids)?;
        Ok(blobs[1..].iter().any(|known| known.starts_with(&blobs[0])))
    }

    /// Returns those of these paths whose file on the disk, as git would commit it, is someone's edit.
    pub(crate) fn edited_files_on_disk(
        &self,
        root: &Path,
        paths: &[&Path],
        known_trees: &[&Oid],
    ) -> Result<HashSet<PathBuf>> {
        let index = self.empty_index(&root.join(".git"), Some(root))?;
        index.add_files(&addable_files(root, paths))?;
        self.edited_paths(root, &index.write_tree()?, known_trees)
    }

    /// Renames each file that someone has edited in a worktree whose first checkout was interrupted.
    pub(super) fn set_edited_files_aside(&self, root: &Path) -> Result<()> {
        let head = self.git_in_worktree(root, &["rev-parse", "HEAD^{tree}"]).object_id()?;
        let tracked = self.tree_entries(&head, |_| true)?;
        let paths: Vec<&Path> = tracked.iter().map(|entry| &*entry.path).collect();
        for path in self.edited_files_on_disk(root, &paths, &[&head])? {
            set_aside(&root.join(path))?;
        }
        Ok(())
    }
}

/// Returns those of the paths that git could add: each is a file or a link, and lies behind no link.
pub(crate) fn addable_files<'a>(root: &Path, paths: &[&'a Path]) -> Vec<&'a Path> {
    let on_disk = |path: &Path| fs::symlink_metadata(root.join(path));
    let is_addable = |path: &&Path| {
        on_disk(path).is_ok_and(|found| found.is_file() || found.is_symlink())
            && path.ancestors().skip(1).all(|dir| on_disk(dir).is_ok_and(|found| found.is_dir()))
    };
    paths.iter().copied().filter(is_addable).collect()
}

/// Renames a file or a folder to `NAME.edited`, or a longer such name.
pub fn set_aside(path: &Path) -> Result<()> {
    fs::rename(path, unused_name(path)).on_path("rename", path)
}

/// Adds `.edited` to a path until nothing has that name.
pub(crate) fn unused_name(path: &Path) -> PathBuf {
    let mut unused = path.to_owned();
    while fs::symlink_metadata(&unused).is_ok() {
        unused.add_extension("edited");
    }
    unused
}
