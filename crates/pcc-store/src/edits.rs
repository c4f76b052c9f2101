//! Edits that have no claim yet. A hook has time to write a file, but not to parse one or to open the database.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::files::create_private;
use pcc_core::{StoredPath, digest};
use serde::{Deserialize, Serialize};

use crate::{StateDir, json};

const FOLDER: &str = "edits";

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub worktree: String,
    pub git_dir: StoredPath,
    pub path: StoredPath,
    pub at: Timestamp,
    /// `None` if the hook could not tell.
    pub before: Option<String>,
    pub after: String,
}

fn prefix(path: &Path) -> String {
    digest([path.as_os_str().as_bytes()])[..16].to_owned()
}

impl StateDir {
    pub fn note_edit(&self, edit: &Edit) -> Result<()> {
        let dir = self.join(FOLDER);
        create_private(&dir)?;
        let name = format!("{}-{}", prefix(&edit.path), uuid::Uuid::new_v4().simple());
        json::save(&dir.join(name), edit)
    }

    /// Hands over those of one path, or all, and forgets each that has been dealt with.
    pub fn drain_edits(
        &self,
        path: Option<&Path>,
        mut deal: impl FnMut(Edit) -> Result<()>,
    ) -> Result<()> {
        let wanted = path.map(prefix).unwrap_or_default();
        for entry in fs::read_dir(self.join(FOLDER)).into_iter().flatten().flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&wanted) && !name.starts_with('.'))
            {
                json::load(&entry.path()).ok().flatten().map_or(Ok(()), &mut deal)?;
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
