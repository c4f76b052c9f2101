//! Decides which container belongs to a run. A copy of a repository has the same run ids as its original, and must
//! never touch the original's containers.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{MutexGuard, PoisonError};

use pcc_core::error::Result;
use pcc_core::{RunId, StoredPath};

use super::{Docker, endpoint};
use crate::backend::RUN_LABEL;
use crate::provider::Spec;
use crate::storage::Storage;

const REPOSITORY_LABEL: &str = "git-pcc.repository";
/// The label that holds the path of the run's folder on the host, as JSON.
const FOLDER_LABEL: &str = "git-pcc.folder";

impl Docker {
    pub(super) fn labels(&self, spec: &Spec) -> [(&'static str, String); 4] {
        let folder = StoredPath(Storage::new(&self.scope, &spec.id).path(""));
        [
            (RUN_LABEL, spec.id.to_string()),
            (REPOSITORY_LABEL, self.repository_label()),
            (FOLDER_LABEL, serde_json::json!(folder).to_string()),
            ("git-pcc.session", spec.title.clone()),
        ]
    }

    fn repository_label(&self) -> String {
        endpoint::hex_digest(self.scope.runs_dir.as_os_str().as_bytes())[..16].to_owned()
    }

    fn copied_run(&self) -> MutexGuard<'_, Option<RunId>> {
        self.copied_run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn container_name(&self, id: &RunId) -> String {
        if self.copied_run().as_ref() == Some(id) {
            format!("pcc-{id}-{}", self.repository_label())
        } else {
            format!("pcc-{id}")
        }
    }

    /// Returns whether a container mounts the run's folder of another copy of the repository. After a move that
    /// other folder no longer exists, so the container counts as this repository's own.
    fn belongs_to_another_copy(&self, id: &RunId, labels: &HashMap<String, String>) -> bool {
        let inode =
            |folder: &Path| folder.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let Some(label) = labels.get(FOLDER_LABEL) else { return false };
        let Ok(their_folder) = serde_json::from_str::<StoredPath>(label) else { return false };
        let Some(their_inode) = inode(&their_folder) else { return false };
        Some(their_inode) != inode(&Storage::new(&self.scope, id).path(""))
    }

    pub(super) async fn list_own_runs(&self) -> Result<Vec<RunId>> {
        self.runs_with_label(REPOSITORY_LABEL, &self.repository_label()).await
    }

    pub(super) async fn remove_own_containers(&self, id: &RunId) -> Result<()> {
        for container in self.containers_with_label(RUN_LABEL, id.as_str()).await? {
            if self.belongs_to_another_copy(id, &container.labels.unwrap_or_default()) {
                *self.copied_run() = Some(id.clone());
            } else if let Some(name) = container.names.unwrap_or_default().first() {
                self.remove_with_services(name.trim_start_matches('/')).await?;
            }
        }
        Ok(())
    }
}
