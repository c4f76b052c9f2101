//! Opens a project for a command, which first brings the repository's stored state up to date.

use std::path::Path;

use pcc_core::error::Result;

use crate::oplog::snapshots;
use crate::project::Project;
use crate::transaction;

impl Project {
    /// Opens the repository around a folder. This writes nothing, unless a command was interrupted or stored data has
    /// to be migrated.
    pub fn open(dir: &Path) -> Result<Self> {
        let project = Self::open_without_recovery(dir)?;
        snapshots::migrate_if_due(&project);
        transaction::recover_if_needed(&project);
        Ok(project)
    }

    /// Does the same, but returns `None` in a folder where git finds no repository that it will use.
    pub fn around(dir: &Path) -> Result<Option<Self>> {
        if dir.is_dir() { Ok(Self::open(dir).ok()) } else { Self::open(dir).map(Some) }
    }
}
