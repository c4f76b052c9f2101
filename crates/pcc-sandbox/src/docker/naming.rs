//! Which container is a run's. A copy of a repository has the same runs as its original, and must never touch the
//! original's containers.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{MutexGuard, PoisonError};

use pcc_core::error::Result;
use pcc_core::{RunId, StoredPath};

use super::{Docker, endpoint};
use crate::Spec;
use crate::remote::backend::RUN_LABEL;
use crate::storage::Storage;

const REPOSITORY_LABEL: &str = "git-pcc.repository";
/// The run's folder on the host, as JSON.
const FOLDER_LABEL: &str = "git-pcc.folder";

impl Docker {
    pub(super) fn labels(&self, spec: &Spec) -> [(&'static str, String); 4] {
        let folder = StoredPath(Storage::new(&self.site, &spec.id).path(""));
        [
            (RUN_LABEL, spec.id.to_string()),
            (REPOSITORY_LABEL, self.repository_label()),
            (FOLDER_LABEL, serde_json::json!(folder).to_string()),
            ("git-pcc.session", spec.title.clone()),
        ]
    }

    fn repository_label(&self) -> String {
        endpoint::hex_digest(self.site.runs_dir.as_os_str().as_bytes())[..16].to_owned()
    }

    fn copied(&self) -> MutexGuard<'_, Option<RunId>> {
        self.copied.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn container_name(&self, id: &RunId) -> String {
        match self.copied().as_ref() == Some(id) {
            true => format!("pcc-{id}-{}", self.repository_label()),
            false => format!("pcc-{id}"),
        }
    }

    /// Whether it has the files of another folder that still exists. After a move, that one is gone.
    fn is_of_a_twin(&self, id: &RunId, labels: &HashMap<String, String>) -> bool {
        let identity = |folder: &Path| folder.metadata().ok().map(|it| (it.dev(), it.ino()));
        let folder = labels.get(FOLDER_LABEL).and_then(|it| serde_json::from_str(it).ok());
        let theirs = folder.and_then(|it: StoredPath| identity(&it));
        theirs.is_some() && theirs != identity(&Storage::new(&self.site, id).path(""))
    }

    pub(super) async fn own_runs(&self) -> Result<Vec<RunId>> {
        self.runs_labelled(REPOSITORY_LABEL, &self.repository_label()).await
    }

    pub(super) async fn remove_own(&self, id: &RunId) -> Result<()> {
        for container in self.labelled(RUN_LABEL, id.as_str()).await? {
            if self.is_of_a_twin(id, &container.labels.unwrap_or_default()) {
                *self.copied() = Some(id.clone());
            } else if let Some(container) = container.id {
                self.remove(&container).await?;
            }
        }
        Ok(())
    }
}
