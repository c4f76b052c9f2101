//! The intent to recreate a removed session. Its worktree is built in a hidden staging folder. The deciding step is
//! renaming that into place: after it, recovery completes the undo, and before it, recovery rolls the undo back.

use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{StoredPath, files};
use pcc_git::Repo;
use serde::{Deserialize, Serialize};

use super::create_worktree::PendingWorktree;
use super::log_entry;
use crate::oplog::{self, Entry};
use crate::transaction::{Transaction, trash};

/// A removed session is about to be recreated.
#[derive(Serialize, Deserialize)]
pub struct Recreating {
    /// The ref of the log entry that is being undone.
    reference: String,
    /// The undo's own number in the log.
    operation: u64,
    /// The worktree in its staging folder.
    #[serde(rename = "stage")]
    staging: PendingWorktree,
    /// The worktree's final place.
    folder: StoredPath,
}

impl Recreating {
    pub fn new(repo: &Repo, entry: &Entry, operation: u64, folder: &Path) -> Self {
        // The staging folder has the final folder's name, because git names the worktree's git directory after it.
        let staging_parent =
            folder.with_file_name(format!(".pcc-restoring-{}", entry.commit.short()));
        let staging_folder = staging_parent.join(folder.file_name().unwrap_or_default());
        Self {
            reference: entry.reference(),
            operation,
            staging: PendingWorktree::at(repo, &staging_folder),
            folder: StoredPath(folder.into()),
        }
    }

    /// Returns the folder in which the worktree is built.
    pub fn staging_folder(&self) -> PathBuf {
        self.staging.folder.to_path_buf()
    }

    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let staging_folder = &*self.staging.folder;
        let final_git_dir = project.repo.git_dir_of(&self.folder);
        let is_still_staged = staging_folder.exists();
        let entry = log_entry(project, &self.reference)?;

        if !is_still_staged
            && let Ok(git_dir) = &final_git_dir
            && let Some(entry) = &entry
        {
            Repo::link_worktree(git_dir, &self.folder)?;
            let entries = oplog::entries(project, Some(&entry.record.session))?;
            let is_logged = entries.iter().any(|other| other.record.undoes == Some(entry.number));
            if !is_logged {
                transaction.log_undone_removal(entry, self.operation)?;
            }
        } else {
            if let Some(entry) = &entry {
                trash::return_files_to_trash(project, entry, staging_folder)?;
            }
            for git_dir in self.staging.git_dirs(&project.repo) {
                files::remove_tree(&git_dir)?;
            }
        }
        files::remove_tree(staging_folder.parent().unwrap_or(staging_folder))
    }
}
