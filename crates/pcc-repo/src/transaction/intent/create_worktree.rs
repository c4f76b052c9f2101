//! The intent to create a session's worktree. The deciding step is writing the session's metadata: after that, recovery
//! checks out the files, and before it, recovery deletes what git has made.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{OrLog, Result};
use pcc_core::{BranchName, Oid, StoredPath, files};
use pcc_git::{Repo, set_aside};
use pcc_store::SessionMeta;
use serde::{Deserialize, Serialize};

use crate::transaction::Transaction;

/// A worktree that git is about to be asked to add.
#[derive(Serialize, Deserialize)]
pub struct PendingWorktree {
    pub folder: StoredPath,
    /// The ids of the worktrees that exist already. Git picks the new one's id, which is none of these.
    #[serde(rename = "earlier")]
    existing_ids: Vec<StoredPath>,
}

impl PendingWorktree {
    /// Describes a worktree that is to be added at `folder`.
    pub fn at(repo: &Repo, folder: &Path) -> Self {
        let ids =
            repo.linked_git_dirs().filter_map(|dir| Some(StoredPath(dir.file_name()?.into())));
        Self { folder: StoredPath(folder.to_owned()), existing_ids: ids.collect() }
    }

    /// Returns the git directories that git has begun for this worktree, however little it has written there. A
    /// half-written one makes most of git's commands fail.
    pub(super) fn git_dirs(&self, repo: &Repo) -> Vec<PathBuf> {
        let belongs_to_worktree = |git_dir: &PathBuf| {
            let is_new = !self.existing_ids.iter().any(|id| git_dir.ends_with(&**id));
            is_new && Repo::recorded_folder(git_dir).is_none_or(|folder| folder == *self.folder)
        };
        repo.linked_git_dirs().filter(belongs_to_worktree).collect()
    }
}

/// A session's worktree, and perhaps its branch, is about to be created.
#[derive(Serialize, Deserialize)]
pub struct CreateWorktree {
    #[serde(rename = "adding")]
    pub worktree: PendingWorktree,
    /// The branch's name and first commit, if the branch is created too.
    pub branch: Option<(BranchName, Oid)>,
}

impl CreateWorktree {
    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let folder = &self.worktree.folder;
        let git_dirs = self.worktree.git_dirs(&project.repo);
        if let Some(meta) = git_dirs
            .iter()
            .find_map(|dir| SessionMeta::load(dir, transaction.project.state.clock()))
        {
            let repo = project.repo.for_worktree(meta.sandboxed);
            if meta.sandboxed {
                repo.pin_commands(folder)?;
            }
            return repo.populate(folder);
        }
        if git_dirs.iter().any(|dir| dir.join("index").exists()) {
            // Someone has begun to use the worktree.
            return Ok(());
        }
        self.roll_back(transaction, &git_dirs)
    }

    /// Deletes the worktree's folder, its git directories, and its branch if nobody has used that.
    fn roll_back(&self, transaction: &Transaction, git_dirs: &[PathBuf]) -> Result<()> {
        let repo = &transaction.project.repo;
        let folder = &self.worktree.folder;
        if !git_dirs.is_empty() {
            fs::remove_file(folder.join(".git"))
                .or_trace("cannot delete a new worktree's .git file");
            // What someone has put there would keep the name from being used again.
            if fs::read_dir(&**folder).is_ok_and(|mut entries| entries.next().is_some()) {
                set_aside(folder)?;
            }
        }
        // Deleting the folder, and then its parent, fails as it should while either holds anything.
        for dir in folder.ancestors().take(2) {
            fs::remove_dir(dir).or_trace(format_args!("{} was not deleted", dir.display()));
        }
        for git_dir in git_dirs {
            files::remove_tree(git_dir)?;
        }

        if let Some((branch, start)) = &self.branch
            && repo.branch_tip(branch)?.as_ref() == Some(start)
            && repo.worktree_of(branch)?.is_none()
        {
            transaction.delete_branch(branch, start)?;
        }
        Ok(())
    }
}
