//! The layout of `pcc/`, and its locks. A lock is released by the kernel when its holder dies, so a
//! held lock, unlike a process id, always means a living owner.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::Clock;
use pcc_core::error::{Context, Result};
use pcc_core::files::{create_private, modified, remove_tree};
use pcc_core::process::wait_until;
use pcc_core::{RunId, SessionName};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json;

const MAIN_LOCK: &str = "lock";

pub struct Lock(#[expect(dead_code, reason = "held until dropped")] File);

pub(super) fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

pub(super) fn wait_for_lock(path: &Path) -> Result<Lock> {
    pcc_core::process::assert_may_block();
    open_or_create(path).and_then(|file| file.lock().map(|()| Lock(file))).on_path("lock", path)
}

/// The names of a folder's files that have this ending, without it.
pub(super) fn stems(dir: &Path, ending: &str) -> Vec<String> {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(ending)?.to_owned())).collect()
}

#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
    clock: Clock,
}

impl StateDir {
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

    pub fn create(&self) -> Result<()> {
        create_private(&self.path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join("state.db")
    }

    /// When the database last changed. Merely reading it makes an empty log.
    pub fn last_write(&self) -> Option<jiff::Timestamp> {
        let log = Some(self.path.join("state.db-wal"))
            .filter(|log| log.metadata().is_ok_and(|file| file.len() > 0));
        modified(&self.database()).max(log.and_then(|log| modified(&log)))
    }

    pub(super) fn lock_database_setup(&self) -> Result<Lock> {
        wait_for_lock(&self.path.join("setup.lock"))
    }

    /// Held while sessions, worktrees and run folders are made, listed or removed.
    pub fn lock(&self) -> Result<Lock> {
        self.lock_named(MAIN_LOCK)
    }

    pub fn lock_within(&self, patience: Duration) -> Option<Lock> {
        let file = open_or_create(&self.path.join(MAIN_LOCK)).ok()?;
        wait_until(patience, || file.try_lock().is_ok()).then_some(Lock(file))
    }

    pub fn lock_named(&self, name: &str) -> Result<Lock> {
        self.create()?;
        wait_for_lock(&self.path.join(name))
    }

    /// Many may hold it, but none while [`Self::lock_named`] does. Makes no folder.
    pub fn share_named(&self, name: &str) -> Option<Lock> {
        open_or_create(&self.path.join(name))
            .ok()
            .filter(|file| file.lock_shared().is_ok())
            .map(Lock)
    }

    pub fn try_lock_named(&self, name: &str) -> Option<Lock> {
        open_or_create(&self.path.join(name)).ok().filter(|file| file.try_lock().is_ok()).map(Lock)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        json::load(&self.path.join(name))
    }

    /// Keeps a moment as a file's time, which is the quickest thing for a hook to read.
    pub fn stamp(&self, name: &str, moment: jiff::Timestamp) {
        let time =
            std::time::UNIX_EPOCH + Duration::from_millis(moment.as_millisecond().unsigned_abs());
        let _ = self.create().map(|()| {
            open_or_create(&self.path.join(name)).and_then(|file| file.set_modified(time))
        });
    }

    pub fn stamped(&self, name: &str) -> Option<jiff::Timestamp> {
        modified(&self.path.join(name))
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn remote_dir(&self) -> PathBuf {
        self.path.join("remote")
    }

    pub fn run_dir(&self, id: &RunId) -> RunDir {
        RunDir { id: id.clone(), path: self.runs_dir().join(id.as_str()) }
    }

    /// The folders of runs that have not been cleared away.
    pub fn run_dirs(&self) -> Vec<RunDir> {
        let entries = fs::read_dir(self.runs_dir()).into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| RunId::parse(entry.file_name().to_str()?).ok());
        ids.map(|id| self.run_dir(&id)).collect()
    }

    pub fn log(&self, id: &RunId) -> PathBuf {
        self.path.join(format!("logs/{id}.jsonl"))
    }

    /// Where a session's conversation is kept between runs.
    pub fn conversation_dir(&self, name: &SessionName) -> PathBuf {
        self.path.join("conversations").join(name.as_str())
    }
}

/// Everything that one unfinished run has on the host. A sandbox can write only what its provider
/// mounts from a subfolder.
#[derive(Clone, Debug)]
pub struct RunDir {
    pub id: RunId,
    path: PathBuf,
}

impl RunDir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder and becomes its owner. The caller holds the repository lock.
    pub fn create(&self) -> Result<Lock> {
        create_private(&self.path)?;
        wait_for_lock(&self.path.join("lock"))
    }

    pub fn is_owned(&self) -> bool {
        File::open(self.path.join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Becomes the owner of a folder whose owner has died.
    pub fn adopt(&self) -> Option<Lock> {
        let file = open_or_create(&self.path.join("lock")).ok()?;
        // Retried, because `is_owned` in another process holds the lock for a moment.
        wait_until(Duration::from_millis(25), || file.try_lock().is_ok()).then_some(Lock(file))
    }

    /// Notes that the owner is still there.
    pub fn beat(&self) {
        let _ = json::touch(&self.path.join("lock"));
    }

    pub fn last_beat(&self) -> Option<jiff::Timestamp> {
        modified(&self.path.join("lock"))
    }

    pub fn mark(&self, name: &str) -> Result<()> {
        fs::write(self.path.join(name), "").on_path("write to", &self.path)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        json::save(&self.path.join(name), value)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        json::load(&self.path.join(name))
    }

    /// `first` goes before the rest, so that a half-removed folder is not taken for a run.
    pub fn remove(&self, first: &str) -> Result<()> {
        let _ = fs::remove_file(self.path.join(first));
        remove_tree(&self.path)
    }
}
