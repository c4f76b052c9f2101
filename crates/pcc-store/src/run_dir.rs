//! The folder of an unfinished run, `pcc/runs/ID/`. The process that supervises the run holds the folder's lock.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{create_private_dir, modified, remove_file_or_log, remove_tree};
use pcc_core::{Clock, RunId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Lock, StateDir, files, json};

/// How long taking over a folder is retried, because checking for an owner holds the lock for a moment.
const ADOPT_TIMEOUT: Duration = Duration::from_millis(25);

/// Everything that one unfinished run has on the host. A sandbox can write only what its provider
/// mounts from a subfolder.
#[derive(Clone, Debug)]
pub struct RunDir {
    pub id: RunId,
    path: PathBuf,
    clock: Clock,
}

impl StateDir {
    pub fn runs_dir(&self) -> PathBuf {
        self.join("runs")
    }

    /// Names the folder of a run, whether or not it exists.
    pub fn run_dir(&self, id: &RunId) -> RunDir {
        let path = self.runs_dir().join(id.as_str());
        RunDir { id: id.clone(), path, clock: self.clock().clone() }
    }

    /// Lists the run folders that exist.
    pub fn run_dirs(&self) -> Vec<RunDir> {
        let entries = fs::read_dir(self.runs_dir()).into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| RunId::parse(entry.file_name().to_str()?).ok());
        ids.map(|id| self.run_dir(&id)).collect()
    }
}

impl RunDir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn lock_file(&self) -> PathBuf {
        self.path.join("lock")
    }

    /// Creates the folder and becomes its owner. The caller holds the repository lock.
    pub fn create(&self) -> Result<Lock> {
        create_private_dir(&self.path)?;
        Lock::acquire(&self.lock_file())
    }

    /// Whether a living process owns the folder.
    pub fn is_owned(&self) -> bool {
        Lock::is_held(&self.lock_file())
    }

    /// Becomes the owner of a folder whose owner has died.
    pub fn adopt(&self) -> Option<Lock> {
        Lock::acquire_within(&self.lock_file(), ADOPT_TIMEOUT)
    }

    /// Records that the owner is still alive.
    pub fn record_heartbeat(&self) {
        files::touch(&self.lock_file(), self.clock.now()).or_log("cannot record a run's heartbeat");
    }

    /// Returns when the owner last recorded a heartbeat.
    pub fn last_heartbeat(&self) -> Option<Timestamp> {
        modified(&self.lock_file())
    }

    /// Creates an empty file, whose presence records a step of the run.
    pub fn create_marker(&self, name: &str) -> Result<()> {
        fs::write(self.path.join(name), "").on_path("write to", &self.path)
    }

    /// Whether the folder has a file of this name.
    pub fn has_file(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Writes a JSON file in the folder.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        json::save(&self.path.join(name), value)
    }

    /// Reads a JSON file in the folder, or returns `None` if it is missing.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        json::load(&self.path.join(name))
    }

    /// Deletes the folder. The file `first` is deleted before the rest, so that a half-deleted folder is not mistaken
    /// for a run.
    pub fn remove(&self, first: &str) -> Result<()> {
        remove_file_or_log(&self.path.join(first));
        remove_tree(&self.path)
    }
}
