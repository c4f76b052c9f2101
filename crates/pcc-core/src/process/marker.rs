//! Marker files say what a process is in the middle of. The kernel holds a marker's lock for as long as its writer, or
//! a child that inherited it, lives. So a marker that is not locked was left by work that never ended.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use crate::error::OrLog;

/// The age at which a temporary file that is not locked counts as abandoned. A writer locks its temporary file a moment
/// after creating it.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A marker that this process has written and holds. Dropping it unlocks the file, and leaves it behind.
pub struct LockedMarker {
    pub(super) file: File,
    path: PathBuf,
}

/// Any process's marker, as it was a moment ago.
pub struct MarkerInfo {
    pub path: PathBuf,
    /// Whether a living process holds the marker's lock.
    pub is_held: bool,
    pub written: SystemTime,
}

impl LockedMarker {
    /// Writes a marker named `WRITER.NUMBER` in `dir`. It creates that folder, but not its parent.
    pub fn write(dir: &Path, content: &[u8]) -> io::Result<Self> {
        // A process id would mean nothing in another container, or after a restart.
        static WRITER: LazyLock<uuid::Uuid> = LazyLock::new(uuid::Uuid::new_v4);
        static COUNT: AtomicU32 = AtomicU32::new(0);

        if !dir.is_dir() {
            fs::create_dir(dir).or_trace("cannot create the folder for markers");
        }
        let mut temporary = tempfile::NamedTempFile::new_in(dir)?;
        temporary.as_file().lock()?;
        temporary.write_all(content)?;
        temporary.rewind()?;

        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = dir.join(format!("{}.{number:08}", WRITER.simple()));
        Ok(Self { file: temporary.persist(&path)?, path })
    }

    pub fn remove(self) {
        fs::remove_file(&self.path).or_log("cannot delete a marker");
    }

    /// Lists the markers in a folder, with each writer's newest first.
    pub fn all_in(dir: &Path) -> Vec<MarkerInfo> {
        let files = fs::read_dir(dir).into_iter().flatten().flatten();
        let mut markers: Vec<_> = files.filter_map(|file| MarkerInfo::read(file.path())).collect();
        markers.sort_by(|one, other| other.path.cmp(&one.path));
        markers
    }
}

impl MarkerInfo {
    /// Examines a file of the folder. A temporary file is no marker yet, and is deleted if it has been abandoned.
    fn read(path: PathBuf) -> Option<Self> {
        let file = File::open(&path).ok()?;
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        // A writer deletes its marker before unlocking it, so one that has been deleted meanwhile was not abandoned.
        let metadata = file.metadata().ok()?;
        if metadata.nlink() == 0 {
            return None;
        }
        let written = metadata.modified().ok()?;

        let is_temporary = path.extension().is_none();
        if !is_temporary {
            return Some(Self { path, is_held, written });
        }
        if !is_held && written.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            fs::remove_file(&path).or_trace("cannot delete an abandoned temporary file");
        }
        None
    }

    pub fn has_same_writer(&self, other: &Self) -> bool {
        self.path.file_stem() == other.path.file_stem()
    }

    pub fn remove(&self) {
        // Another process may have deleted it since it was listed.
        fs::remove_file(&self.path).or_trace("cannot delete a marker");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Process;

    #[test]
    fn a_program_leaves_its_marker_only_if_it_is_killed() {
        let dir = tempfile::tempdir().unwrap();
        let run = |line: &str| {
            let shell = Process::new("sh").args(["-c", line]).input("said");
            (
                shell.with_marker_in(dir.path().to_owned()).output().unwrap(),
                LockedMarker::all_in(dir.path()),
            )
        };
        let (ended, left) = run("cat; exit 3");
        assert_eq!((ended.code, &ended.stdout[..], left.len()), (Some(3), &b"said"[..], 0));
        let (_, left) = run("kill -9 $$");
        let own = LockedMarker::write(dir.path(), b"").unwrap();
        let newest = LockedMarker::all_in(dir.path()).remove(0);
        assert!(left.len() == 1 && newest.has_same_writer(&left[0]));
        assert!(newest.is_held && newest.path == own.path);
    }
}
