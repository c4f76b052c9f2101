//! Finds the checkout around a folder without starting git, for hooks that must be quick.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::command::{GitCommand, git_process, path_from_bytes};
use crate::odb::MAX_OBJECT_BYTES;

/// The folders of one checkout. All three paths are canonical.
pub struct WorktreePaths {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl WorktreePaths {
    /// Finds the checkout that a folder lies in. Returns `None` outside a checkout, and in another user's, which git
    /// itself would refuse.
    pub fn discover(dir: &Path) -> Option<Self> {
        let dir = dir.canonicalize().ok()?;
        let root = dir.ancestors().find(|dir| dir.join(".git").exists())?;
        let git_dir = linked_git_dir(root).unwrap_or_else(|| root.join(".git"));
        let git_dir = git_dir.canonicalize().ok()?;
        let common_dir = common_dir_of(&git_dir).canonicalize().ok()?;

        let user = rustix::process::geteuid().as_raw();
        let is_owned = |dir: &Path| fs::symlink_metadata(dir).is_ok_and(|dir| dir.uid() == user);
        // A state folder of our own shows that git has let this user work here.
        let is_allowed = is_owned(&common_dir) || is_owned(&common_dir.join("pcc"));
        if !is_allowed || !git_dir.join("HEAD").exists() {
            return None;
        }
        Some(Self { root: root.to_owned(), git_dir, common_dir })
    }

    /// Splits a path into the root of the repository's checkout that it lies in, and the path from there. Links to
    /// folders are followed, but a link at the end of the path is not.
    pub fn split_at_worktree_root(common_dir: &Path, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let path = std::path::absolute(path).ok()?;
        let parent = path.file_name().and(path.parent()).unwrap_or(&path);
        // The last parts of the path need not exist.
        let resolved = parent
            .ancestors()
            .find_map(|dir| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?)))?;
        let resolved = normalize_path(&resolved);

        let is_checkout_root = |dir: &&Path| {
            dir.join(".git").exists()
                && Self::discover(dir).is_some_and(|paths| paths.common_dir == common_dir)
        };
        let root = resolved.ancestors().find(is_checkout_root)?;
        Some((root.to_owned(), resolved.strip_prefix(root).ok()?.to_owned()))
    }

    pub fn is_merging(&self) -> bool {
        ["MERGE_HEAD", "SQUASH_MSG"].iter().any(|file| self.git_dir.join(file).exists())
    }

    pub fn is_rebasing(&self) -> bool {
        self.git_dir.join("rebase-merge").exists()
            || self.git_dir.join("rebase-apply/rebasing").exists()
    }

    /// Returns git's name for the worktree, which is empty for the main checkout.
    pub fn id(&self) -> String {
        if self.git_dir == self.common_dir {
            return String::new();
        }
        self.git_dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Returns a file as the checkout with this git directory has committed it, or nothing if it has not.
pub fn read_committed_file(git_dir: &Path, path: &Path) -> Vec<u8> {
    let mut revision = OsString::from("HEAD:");
    revision.push(path);
    let cat_file = GitCommand::new(git_process().env("GIT_DIR", git_dir), &["cat-file", "blob"]);
    cat_file.arg(revision).max_output(MAX_OBJECT_BYTES as u64).bytes().unwrap_or_default()
}

/// Returns the git directory that a linked worktree's `.git` file names.
pub(crate) fn linked_git_dir(worktree: &Path) -> Option<PathBuf> {
    let pointer = fs::read(worktree.join(".git")).ok()?;
    Some(worktree.join(path_from_bytes(pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

/// Returns the git directory that all worktrees share, given that of any one.
pub(super) fn common_dir_of(git_dir: &Path) -> PathBuf {
    match fs::read(git_dir.join("commondir")) {
        Ok(relative) => git_dir.join(path_from_bytes(relative.trim_ascii_end())),
        Err(_) => git_dir.to_owned(),
    }
}

/// Resolves each `..` in a path without asking the file system, for a folder that may not be there.
pub(crate) fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}
