//! Describes one checkout of a repository. `worktree::list` finds them all.

use std::path::{Path, PathBuf};

use pcc_core::{BranchName, Oid};

use crate::command::read_text;

/// The file in a worktree's git directory that says that its checkout has been deferred.
pub(crate) const DEFERRED_FILE: &str = "pcc-deferred";

/// The files in a git directory that name the branch which is being rebased.
pub(crate) const REBASED_BRANCH_FILES: [&str; 2] =
    ["rebase-merge/head-name", "rebase-apply/head-name"];

/// Files in a git directory, each with the command that leaves it there until it has finished.
const OPERATION_FILES: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("REVERT_HEAD", "revert"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("sequencer", "cherry-pick"),
    ("BISECT_START", "bisection"),
];

/// The main checkout, or a linked worktree.
#[derive(Clone, Debug)]
pub struct Checkout {
    /// Git's name for the worktree, which never changes. It is empty for the main checkout.
    pub id: String,
    pub path: PathBuf,
    pub git_dir: PathBuf,
    /// The branch. During a rebase, this is the branch that is being rebased.
    pub branch: Option<BranchName>,
    /// The commit that HEAD names, or `None` on a branch without commits.
    pub head: Option<Oid>,
    pub is_detached: bool,
    /// This is false if the folder is gone, or belongs to the repository that this one is a copy of.
    pub is_present: bool,
}

impl Checkout {
    pub fn is_main(&self) -> bool {
        self.id.is_empty()
    }

    /// Returns the reason, which may be empty, if `git worktree lock` protects the worktree.
    pub fn lock_reason(&self) -> Option<String> {
        Some(self.read_git_file("locked")?.trim().to_owned())
    }

    /// Whether its files have never been written, as after `git worktree add --no-checkout` or a deferred checkout.
    pub fn is_unpopulated(&self) -> bool {
        self.head.is_some() && (!self.has_git_file("index") || self.has_git_file(DEFERRED_FILE))
    }

    /// Returns the name of the git command that has stopped in the checkout, if one has.
    pub fn operation_in_progress(&self) -> Option<&'static str> {
        OPERATION_FILES.iter().find(|(file, _)| self.has_git_file(file)).map(|(_, name)| *name)
    }

    /// Returns the checkout's folder, unless that is gone.
    pub(crate) fn root_if_present(&self) -> Option<&Path> {
        if self.is_present { Some(&self.path) } else { None }
    }

    /// Whether the checkout's git directory has a file or a folder of this name.
    pub(crate) fn has_git_file(&self, name: &str) -> bool {
        self.git_dir.join(name).exists()
    }

    /// Reads a file in the checkout's git directory.
    pub(crate) fn read_git_file(&self, name: &str) -> Option<String> {
        read_text(&self.git_dir.join(name))
    }
}
