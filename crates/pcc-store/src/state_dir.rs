//! The state folder: `pcc/` in a repository's git common directory. This module knows its layout and its locks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::files::{create_private_dir, modified};
use pcc_core::{Clock, RunId, SessionName};
use serde::de::DeserializeOwned;

use crate::{Lock, files, json};

const REPOSITORY_LOCK: &str = "lock";

/// The state folder of one repository, which need not exist yet, and the clock for what is stored in it.
#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
    clock: Clock,
}

impl StateDir {
    /// Names the state folder in a git common directory.
    pub fn of(common_dir: &Path) -> Self {
        Self { path: common_dir.join("pcc"), clock: Clock::System }
    }

    /// Replaces the clock by which everything that is stored here is dated and expires.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Returns the git common directory that holds this folder.
    pub(crate) fn common_dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn create(&self) -> Result<()> {
        create_private_dir(&self.path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn database_file(&self) -> PathBuf {
        self.path.join("state.db")
    }

    /// Returns when the database last changed.
    pub fn last_database_write(&self) -> Option<Timestamp> {
        let database_write = modified(&self.database_file());
        let write_ahead_log = self.path.join("state.db-wal");
        // Merely reading the database creates an empty log, which must not count as a change.
        if write_ahead_log.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            database_write.max(modified(&write_ahead_log))
        } else {
            database_write
        }
    }

    /// Takes the lock that is held while the database is created or migrated.
    pub(crate) fn lock_database_setup(&self) -> Result<Lock> {
        Lock::acquire(&self.path.join("setup.lock"))
    }

    /// Takes the repository lock, which is held while sessions, worktrees and run folders are created, listed or
    /// removed.
    pub fn lock(&self) -> Result<Lock> {
        self.lock_named(REPOSITORY_LOCK)
    }

    /// Takes the repository lock if it becomes free within `timeout`.
    pub fn lock_within(&self, timeout: Duration) -> Option<Lock> {
        Lock::acquire_within(&self.path.join(REPOSITORY_LOCK), timeout)
    }

    /// Takes the exclusive lock on a file of this folder, and creates the folder if it is missing.
    pub fn lock_named(&self, name: &str) -> Result<Lock> {
        self.create()?;
        Lock::acquire(&self.path.join(name))
    }

    /// Takes the shared lock on a file of this folder. Many processes may hold it, but none while [`Self::lock_named`]
    /// does. This never creates the folder.
    pub fn lock_named_shared(&self, name: &str) -> Option<Lock> {
        Lock::acquire_shared(&self.path.join(name))
    }

    /// Takes the exclusive lock on a file of this folder if it is free now.
    pub fn try_lock_named(&self, name: &str) -> Option<Lock> {
        Lock::try_acquire(&self.path.join(name))
    }

    /// Reads a JSON file of this folder, or returns `None` if it is missing.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        json::load(&self.path.join(name))
    }

    /// Stores a time as a file's modification time, which is the quickest thing for a hook to read.
    pub fn save_timestamp(&self, name: &str, time: Timestamp) {
        if self.create().or_log("cannot store a timestamp").is_some() {
            files::touch(&self.path.join(name), time).or_log("cannot store a timestamp");
        }
    }

    /// Returns the time that [`Self::save_timestamp`] stored.
    pub fn saved_timestamp(&self, name: &str) -> Option<Timestamp> {
        modified(&self.path.join(name))
    }

    /// Returns the folder that has a record of each remote sandbox that may exist.
    pub fn remote_dir(&self) -> PathBuf {
        self.path.join("remote")
    }

    /// Returns the path of a run's event log.
    pub fn run_log_file(&self, id: &RunId) -> PathBuf {
        self.path.join(format!("logs/{id}.jsonl"))
    }

    /// Returns the folder in which a session's conversation is kept between runs.
    pub fn conversation_dir(&self, name: &SessionName) -> PathBuf {
        self.path.join("conversations").join(name.as_str())
    }
}
