//! A new worktree is a session once it has its origin, and then gets its files. Before that it is taken back.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{Oid, StoredPath, files};
use pcc_git::{Repo, set_aside};
use pcc_store::SessionMeta;
use serde::{Deserialize, Serialize};

use crate::transaction::Transaction;

/// A worktree that git is about to be asked for.
#[derive(Serialize, Deserialize)]
pub struct Adding {
    pub folder: StoredPath,
    /// Git picks its id, which is none of these.
    earlier: Vec<StoredPath>,
}

impl Adding {
    pub fn at(repo: &Repo, folder: &Path) -> Self {
        let ids =
            repo.linked_git_dirs().filter_map(|dir| Some(StoredPath(dir.file_name()?.into())));
        Self { folder: StoredPath(folder.to_owned()), earlier: ids.collect() }
    }

    /// However little git has written there. A half-written one makes most of git's commands fail.
    pub(super) fn git_dirs(&self, repo: &Repo) -> Vec<PathBuf> {
        let is_its = |dir: &PathBuf| {
            !self.earlier.iter().any(|id| dir.ends_with(&**id))
                && Repo::recorded_folder(dir).is_none_or(|it| it == *self.folder)
        };
        repo.linked_git_dirs().filter(is_its).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct CreateWorktree {
    pub adding: Adding,
    /// The branch, if that is made too.
    pub branch: Option<(String, Oid)>,
}

impl CreateWorktree {
    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let folder = &self.adding.folder;
        let git_dirs = self.adding.git_dirs(&project.repo);
        if let Some(origin) = git_dirs.iter().find_map(|dir| SessionMeta::load(dir)) {
            let repo = project.repo.for_worktree(origin.sandboxed);
            if origin.sandboxed {
                repo.pin_commands(folder)?;
            }
            return repo.populate(folder);
        } else if git_dirs.iter().any(|dir| dir.join("index").exists()) {
            // Someone has begun to use it.
            return Ok(());
        }
        if !git_dirs.is_empty() {
            let _ = fs::remove_file(folder.join(".git"));
            // What someone has put there would keep the name from being used again.
            if fs::read_dir(&**folder).is_ok_and(|mut entries| entries.next().is_some()) {
                set_aside(folder)?;
            }
        }
        // Each fails, as it should, while it holds anything.
        folder.ancestors().take(2).for_each(|dir| drop(fs::remove_dir(dir)));
        git_dirs.iter().try_for_each(|dir| files::remove_tree(dir))?;
        match &self.branch {
            Some((branch, start))
                if project.repo.branch_tip(branch)?.as_ref() == Some(start)
                    && project.repo.worktree_of(branch)?.is_none() =>
            {
                transaction.delete_branch(branch, start)
            }
            _ => Ok(()),
        }
    }
}
