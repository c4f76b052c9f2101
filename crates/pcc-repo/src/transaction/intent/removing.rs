//! The intent of removing a session. The removal has happened once the worktree's git directory is in the trash, and is
//! rolled back before that.

use pcc_core::error::{OrLog, Result};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use crate::oplog::Entry;
use crate::transaction::{Transaction, trash};

#[derive(Serialize, Deserialize)]
pub struct Removing {
    /// The ref of the removal's entry in the log.
    pub reference: String,
    pub deletes_branch: bool,
}

impl Removing {
    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let Some(entry) = super::log_entry(project, &self.reference)? else { return Ok(()) };
        if !trash::has_git_dir(project, &entry) && trash::roll_back_removal(project, &entry)? {
            return transaction.delete_log_entries([&entry]);
        }
        trash::finish_removal(transaction, &entry)?;
        transaction
            .release_claims_and_branch(&entry, self.deletes_branch)
            .or_log("cannot delete the branch of a removed session");
        Ok(())
    }
}

impl Transaction<'_> {
    /// Ends a removed session's claims, and deletes its branch if asked to. An error means that the branch stays.
    pub(crate) fn release_claims_and_branch(
        &self,
        removal: &Entry,
        deletes_branch: bool,
    ) -> Result<()> {
        // Otherwise `undo` would bring back claims that another session may have taken since.
        let release_claims = || match Store::open_existing(&self.project.state)? {
            Some(store) => {
                store.delete_claims_of(Some(&removal.record.worktree_id), None).map(drop)
            }
            None => Ok(()),
        };
        release_claims().or_log("cannot end the claims of a removed session");

        // The expected commit protects a branch that has moved since, and so holds work that the snapshot lacks.
        if deletes_branch && let Some((branch, Some(tip))) = &removal.record.branch {
            self.delete_branch(branch, tip)?;
        }
        Ok(())
    }
}
