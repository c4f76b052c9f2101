//! A removal has happened once the worktree's git directory is on the shelf. Before that it is taken back.

use pcc_core::error::Result;
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use crate::oplog::{self, trash};
use crate::project::Project;
use crate::session::remove;

#[derive(Serialize, Deserialize)]
pub struct Removing {
    /// Of its entry in the log.
    pub reference: String,
    pub deletes_branch: bool,
}

impl Removing {
    pub(super) fn mend(&self, project: &Project, turn: &Lock) -> Result<()> {
        let Some(entry) = super::entry(project, &self.reference)? else { return Ok(()) };
        if !trash::holds(project, &entry) && trash::put_back(project, &entry)? {
            return oplog::forget(project, [&entry], turn);
        }
        trash::finish(project, &entry, turn)?;
        let _ = remove::let_go(project, &entry, self.deletes_branch);
        Ok(())
    }
}
