//! Tells, without starting git, whether a ref, an index or the list of worktrees may have changed.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use walkdir::WalkDir;

use crate::Repo;

impl Repo {
    /// Git replaces its files by renaming, so their folders' times show every change. Of the refs, only branches count.
    pub fn stamp(&self, hasher: &mut impl Hasher) {
        let inside = |name: &str| self.common_dir.join(name);
        let branch_folders = ["refs/heads", "refs/remotes"]
            .into_iter()
            .flat_map(|name| {
                WalkDir::new(inside(name)).into_iter().filter_entry(|it| it.file_type().is_dir())
            })
            .filter_map(|folder| Some(folder.ok()?.into_path()));
        let folders = [self.common_dir.clone(), inside("reftable")]
            .into_iter()
            .chain(self.linked_git_dirs())
            .chain(branch_folders);
        let changed = |path: PathBuf| path.metadata().and_then(|it| it.modified()).ok();
        folders.for_each(|folder| changed(folder).hash(hasher));
    }
}
