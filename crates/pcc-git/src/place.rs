//! Finds the checkout around a folder without starting git, for hooks that must be quick.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::process::Process;

use crate::worktree::{admin_dir, common_dir_of};
use crate::{Change, Git};

pub struct WorktreePaths {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl WorktreePaths {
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

    /// The root of the repository's checkout that a path lies in, and the path from there. Links to folders are
    /// followed; a last part that is a link stands for itself.
    pub fn locate(common_dir: &Path, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let path = std::path::absolute(path).ok()?;
        let parent = path.file_name().and(path.parent()).unwrap_or(&path);
        let (real, rest) = parent
            .ancestors()
            .find_map(|dir| Some((dir.canonicalize().ok()?, path.strip_prefix(dir).ok()?)))?;
        let whole = crate::inventory::without_dots(&real.join(rest));
        let is_a_root = |dir: &&Path| {
            dir.join(".git").exists()
                && Self::around(dir).is_some_and(|it| it.common_dir == common_dir)
        };
        let root = whole.ancestors().find(is_a_root)?;
        Some((root.to_owned(), whole.strip_prefix(root).ok()?.to_owned()))
    }

    pub fn is_merging(&self) -> bool {
        ["MERGE_HEAD", "SQUASH_MSG"].iter().any(|file| self.git_dir.join(file).exists())
    }

    pub fn is_rebasing(&self) -> bool {
        self.git_dir.join("rebase-merge").exists()
            || self.git_dir.join("rebase-apply/rebasing").exists()
    }

    /// For a commit's hook, whose environment names the index that is being committed.
    pub fn staged() -> Result<Vec<Change>> {
        let args = [
            "diff",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--no-relative",
            "--no-color",
            "--no-ext-diff",
        ];
        Ok(Change::parse_lists(&Git::new(Process::new("git"), &args).run()?)?.remove(0))
    }

    /// As [`crate::Checkout::id`].
    pub fn id(&self) -> String {
        let name = self.git_dir.file_name().filter(|_| self.git_dir != self.common_dir);
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// A file as the checkout with that git directory has committed it; empty if it has not.
pub fn committed(git_dir: &Path, path: &Path) -> Vec<u8> {
    let mut name = std::ffi::OsString::from("HEAD:");
    name.push(path);
    let git = Process::new("git")
        .without_env(crate::LOCAL_VARIABLES)
        .env("GIT_DIR", git_dir)
        .max_output(32 << 20);
    Git::new(git, &["cat-file", "blob"]).arg(name).run().unwrap_or_default()
}
