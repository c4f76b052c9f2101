//! Finds the checkout around a folder without starting git, for hooks that must be quick.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::worktree::{admin_dir, common_dir_of};

pub struct Place {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl Place {
    /// `None` outside a checkout, and in another user's, which git itself would refuse.
    pub fn around(dir: &Path) -> Option<Self> {
        let dir = dir.canonicalize().ok()?;
        let root = dir.ancestors().find(|dir| dir.join(".git").exists())?;
        let git_dir = admin_dir(root).unwrap_or_else(|| root.join(".git")).canonicalize().ok()?;
        let common_dir = common_dir_of(&git_dir).canonicalize().ok()?;
        let me = rustix::process::geteuid().as_raw();
        let is_mine = |dir: &Path| fs::symlink_metadata(dir).is_ok_and(|found| found.uid() == me);
        // State of our own shows that git has let this user work here.
        (git_dir.join("HEAD").exists()
            && (is_mine(&common_dir) || is_mine(&common_dir.join("pcc"))))
        .then(|| Self { root: root.to_owned(), git_dir, common_dir })
    }

    /// As [`super::Checkout::id`].
    pub fn id(&self) -> String {
        let name = self.git_dir.file_name().filter(|_| self.git_dir != self.common_dir);
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}
