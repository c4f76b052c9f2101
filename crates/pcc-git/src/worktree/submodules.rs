//! Finds the repositories of submodules, of which each worktree has its own, and copies commits between them.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::with_fsync;
use crate::objects::{GITLINK, TreeEntry};
use crate::repo::{Checkout, Repo};

impl Repo {
    /// Opens the repository of a submodule that is initialised in a checkout. The checkout's index must list it, or a
    /// commit from a sandbox could name any private clone that happens to lie there.
    pub fn submodule(&self, checkout: &Path, path: &Path) -> Result<Option<Self>> {
        let dot_git = checkout.join(path).join(".git");
        if !dot_git.exists() {
            return Ok(None);
        }
        let list = self.git_in_worktree(checkout, &["ls-files", "--stage", "-z", "--"]).arg(path);
        let listing = list.bytes()?;
        let is_listed = TreeEntry::parse_list(&listing)
            .any(|entry| entry.mode == GITLINK && entry.path == path);
        if is_listed { Self::open(&dot_git).map(Some) } else { Ok(None) }
    }

    /// Returns the git directories of the submodules of every worktree, at any depth.
    pub fn submodule_git_dirs(&self) -> Vec<PathBuf> {
        let owners = self.linked_git_dirs().chain([self.common_dir.clone()]);
        let is_real_folder =
            |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        owners.flat_map(|owner| git_dirs_under(owner.join("modules"), is_real_folder)).collect()
    }

    /// Returns the names of a linked worktree's own submodule repositories that hold commits which no remote has.
    pub fn unpushed_submodules(&self, checkout: &Checkout) -> Vec<PathBuf> {
        let modules = checkout.git_dir.join("modules");
        let mut unpushed = Vec::new();
        for git_dir in git_dirs_under(modules.clone(), Path::is_dir) {
            let unpushed_commits = self
                .git_with_dirs(&git_dir, Some(&git_dir), &["rev-list", "--max-count=1"])
                .args(["--ignore-missing", "HEAD", "refs/stash", "--branches"])
                .args(["--not", "--remotes", "--tags", "--"])
                .bytes();
            // A repository that git cannot read counts too, since it may hold anything.
            if !unpushed_commits.is_ok_and(|commits| commits.is_empty()) {
                unpushed.extend(git_dir.strip_prefix(&modules).map(PathBuf::from));
            }
        }
        unpushed
    }

    /// Copies a commit and its history from another repository on this machine, and keeps it under a ref.
    pub fn copy_history_from(&self, source: &Self, commit: &Oid, reference: &str) -> Result<()> {
        // Only version 2 of the protocol lets a commit be asked for by its id.
        let fetch = ["-c", "protocol.file.allow=always", "-c", "protocol.version=2", "fetch"];
        self.git(&with_fsync(&fetch))
            .args(["--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"])
            .args(["--update-shallow", "--"])
            .arg(&source.common_dir)
            .arg(format!("+{commit}:{reference}"))
            .run()
    }
}

/// Returns the git directories under a `modules` folder, and those of their submodules in turn.
fn git_dirs_under(modules: PathBuf, is_entered: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut pending = vec![modules];
    let mut git_dirs = Vec::new();
    while let Some(dir) = pending.pop() {
        if dir.join("HEAD").is_file() {
            pending.push(dir.join("modules"));
            git_dirs.push(dir);
        } else {
            let children = fs::read_dir(dir).into_iter().flatten().flatten();
            pending.extend(children.map(|child| child.path()).filter(|path| is_entered(path)));
        }
    }
    git_dirs
}
