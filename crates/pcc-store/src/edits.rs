//! Queues the edits that have no claim yet. A hook has time to write a file, but not to parse one or to open the
//! database.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::files::{create_private_dir, remove_file_or_log};
use pcc_core::{StoredPath, digest};
use serde::{Deserialize, Serialize};

use crate::{StateDir, json};

const FOLDER: &str = "edits";

/// An agent's edit of one file.
#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub worktree: String,
    pub git_dir: StoredPath,
    pub path: StoredPath,
    pub at: Timestamp,
    /// The file's text before the edit, or `None` if the hook could not tell.
    pub before: Option<String>,
    pub after: String,
}

/// Returns how the names of the records for an edited path begin, so that they are found without reading any.
fn file_name_prefix(path: &Path) -> String {
    digest([path.as_os_str().as_bytes()])[..16].to_owned()
}

impl StateDir {
    pub fn queue_edit(&self, edit: &Edit) -> Result<()> {
        let dir = self.join(FOLDER);
        create_private_dir(&dir)?;
        let name = format!("{}-{}", file_name_prefix(&edit.path), uuid::Uuid::new_v4().simple());
        json::save(&dir.join(name), edit)
    }

    /// Passes the queued edits of one path, or of all paths, to `handle`, and deletes each once it has been handled.
    pub fn drain_edits(
        &self,
        path: Option<&Path>,
        mut handle: impl FnMut(Edit) -> Result<()>,
    ) -> Result<()> {
        let prefix = path.map(file_name_prefix).unwrap_or_default();
        for entry in fs::read_dir(self.join(FOLDER)).into_iter().flatten().flatten() {
            let Ok(name) = entry.file_name().into_string() else { continue };
            let is_being_written = name.starts_with('.');
            if is_being_written || !name.starts_with(&prefix) {
                continue;
            }

            if let Some(edit) = json::load_if_valid(&entry.path()) {
                handle(edit)?;
            }
            remove_file_or_log(&entry.path());
        }
        Ok(())
    }
}
