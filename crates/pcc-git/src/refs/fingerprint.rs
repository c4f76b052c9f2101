//! Tells, without starting git, whether a branch, an index or the list of worktrees may have changed.

use std::hash::{Hash, Hasher};

use walkdir::{DirEntry, WalkDir};

use crate::repo::Repo;

impl Repo {
    /// Hashes the modification times of the folders that hold branches and indexes. Git replaces its files by
    /// renaming, so these times show every change.
    pub fn hash_branch_and_index_times(&self, hasher: &mut impl Hasher) {
        let mut folders = vec![self.common_dir.clone(), self.common_dir.join("reftable")];
        folders.extend(self.linked_git_dirs());
        for branches in ["refs/heads", "refs/remotes"] {
            let walk = WalkDir::new(self.common_dir.join(branches)).into_iter();
            let subfolders = walk.filter_entry(|entry| entry.file_type().is_dir());
            folders.extend(subfolders.flatten().map(DirEntry::into_path));
        }

        for folder in folders {
            folder.metadata().and_then(|metadata| metadata.modified()).ok().hash(hasher);
        }
    }
}
