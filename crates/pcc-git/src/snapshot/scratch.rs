//! Temporary views for merges that are only looked at, and for reading objects that the repository does not have.

use std::path::PathBuf;

use pcc_core::error::Result;

use crate::repo::{Repo, Scratch};

impl Repo {
    /// Returns a repository for trial merges, whose new objects stay out of this one.
    pub fn scratch(&self) -> Result<Scratch> {
        if !self.is_partial_clone() {
            return Ok(Scratch { repo: self.isolated_copy()? });
        }
        // Only the real repository can fetch what a partial clone lacks. Uncommitted files are written to a scratch
        // repository, and so a view keeps them out of the repository's own objects.
        let view = if self.is_view() { self.clone() } else { self.snapshot_objects()? };
        Ok(Scratch { repo: view.for_worktree(true) })
    }

    /// Returns a view that also reads the objects of these folders and of the snapshots. What it writes is deleted
    /// with it.
    pub fn with_extra_object_dirs(&self, dirs: &[PathBuf]) -> Result<Self> {
        let mut alternates = dirs.to_vec();
        alternates.push(self.snapshot_objects()?.objects_dir().to_owned());
        self.with_temporary_objects(&alternates)
    }
}
