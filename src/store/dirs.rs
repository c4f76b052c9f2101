//! The layout of `pcc/`, and its locks. A lock is released by the kernel when its holder dies, so a
//! held lock, unlike a process id, always means a living owner.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};
use crate::model::{RunId, SessionName};

pub struct Lock(#[expect(dead_code, reason = "held until dropped")] File);

fn lock_file(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

fn wait_for_lock(path: &Path) -> Result<Lock> {
    lock_file(path).and_then(|file| file.lock().map(|()| Lock(file))).on_path("lock", path)
}

/// Logs and sandbox files are for the user alone.
fn create_private(dir: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).on_path("create", dir)
}

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn of(common_dir: &Path) -> Self {
        Self(common_dir.join("pcc"))
    }

    pub fn create(&self) -> Result<()> {
        create_private(&self.0)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.0.join("state.db")
    }

    pub(super) fn lock_database_setup(&self) -> Result<Lock> {
        wait_for_lock(&self.0.join("setup.lock"))
    }

    /// Held while sessions, worktrees and run folders are made, listed or removed.
    pub fn lock(&self) -> Result<Lock> {
        self.create()?;
        wait_for_lock(&self.0.join("lock"))
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.0.join("runs")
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
        self.0.join(format!("logs/{id}.jsonl"))
    }

    /// Where a session's conversation is kept between runs.
    pub fn conversation_dir(&self, name: &SessionName) -> PathBuf {
        self.0.join("conversations").join(name.as_str())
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
        let file = lock_file(&self.path.join("lock")).ok()?;
        // Retried, because `is_owned` in another process holds the lock for a moment.
        for _ in 0..5 {
            if file.try_lock().is_ok() {
                return Some(Lock(file));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        None
    }

    /// Notes that the owner is still there.
    pub fn beat(&self) {
        let _ = lock_file(&self.path.join("lock"))
            .and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub fn last_beat(&self) -> Option<jiff::Timestamp> {
        fs::metadata(self.path.join("lock")).ok()?.modified().ok()?.try_into().ok()
    }

    pub fn mark(&self, name: &str) -> Result<()> {
        fs::write(self.path.join(name), "").on_path("write to", &self.path)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Replaces the file whole, so a kill never leaves half of it.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(&serde_json::to_vec(value)?)?;
            io::Result::Ok(file.persist(self.path.join(name))?)
        };
        write().map(drop).on_path("write to", &self.path)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.on_path("read", &path)?).on_path("read", &path),
        }
    }

    /// `first` goes before the rest, so that a half-removed folder is not taken for a run.
    pub fn remove(&self, first: &str) -> Result<()> {
        let _ = fs::remove_file(self.path.join(first));
        match fs::remove_dir_all(&self.path) {
            Err(_) if self.path.exists() => {
                make_removable(&self.path);
                fs::remove_dir_all(&self.path).on_path("remove", &self.path)
            }
            _ => Ok(()),
        }
    }
}

/// Some tools, Go among them, leave read-only folders. Nothing runs in the sandbox by now, so no
/// folder can turn into a link between the check and the change.
fn make_removable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        let _ = fs::set_permissions(&dir, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}
