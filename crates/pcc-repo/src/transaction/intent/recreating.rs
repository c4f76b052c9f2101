//! A removed session is made again out of sight, and is back once its folder is in place. Before that it is taken back.

use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{StoredPath, files};
use pcc_git::Repo;
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use super::create_worktree::Adding;
use crate::oplog::{self, Entry};
use crate::transaction::{Transaction, trash};

#[derive(Serialize, Deserialize)]
pub struct Recreating {
    /// Of the entry that is being undone.
    reference: String,
    operation: u64,
    stage: Adding,
    folder: StoredPath,
}

impl Recreating {
    pub fn of(repo: &Repo, entry: &Entry, operation: u64, folder: &Path) -> Self {
        // With the folder's own name, after which git names its record.
        let around = folder.with_file_name(format!(".pcc-restoring-{}", entry.commit.short()));
        let stage = Adding::at(repo, &around.join(folder.file_name().unwrap_or_default()));
        Self { reference: entry.reference(), operation, stage, folder: StoredPath(folder.into()) }
    }

    pub fn stage(&self) -> PathBuf {
        self.stage.folder.to_path_buf()
    }

    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let repo = &project.repo;
        let stage = &*self.stage.folder;
        let around = stage.parent().unwrap_or(stage);
        let git_dir = repo.git_dir_of(&self.folder).ok().filter(|_| !stage.exists());
        let entry = super::log_entry(project, &self.reference)?;
        if let Some((git_dir, entry)) = git_dir.zip(entry.as_ref()) {
            Repo::link_worktree(&git_dir, &self.folder)?;
            let all = oplog::entries(project, Some(&entry.record.session))?;
            if all.iter().all(|it| it.record.undoes != Some(entry.number)) {
                transaction.log_undone_removal(entry, self.operation)?;
            }
        } else {
            if let Some(entry) = &entry {
                trash::set_aside_again(project, entry, stage)?;
            }
            self.stage.git_dirs(repo).iter().try_for_each(|dir| files::remove_tree(dir))?;
        }
        files::remove_tree(around)
    }
}
