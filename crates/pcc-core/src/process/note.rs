//! Files that say what a process is in the middle of. The kernel holds a note's lock for as long as its writer, or a
//! child that was handed it, lives. So a note that is free was left by work that never ended.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

/// A draft has its lock a moment after it is made.
const DRAFT_TIME: Duration = Duration::from_secs(60);

/// Dropping it leaves it behind.
pub struct LockedMarker {
    pub(super) file: File,
    path: PathBuf,
}

/// Any process's note, as it was a moment ago.
pub struct MarkerInfo {
    pub path: PathBuf,
    pub is_held: bool,
    pub written: SystemTime,
}

impl LockedMarker {
    /// Makes the folder, but not the one around it.
    pub fn write(dir: &Path, content: &[u8]) -> io::Result<Self> {
        // A process id would mean nothing in another container, or after a restart.
        static WRITER: LazyLock<uuid::Uuid> = LazyLock::new(uuid::Uuid::new_v4);
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let _ = fs::create_dir(dir);
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.as_file().lock()?;
        draft.write_all(content).and_then(|()| draft.rewind())?;
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = dir.join(format!("{}.{number:08}", WRITER.simple()));
        Ok(Self { file: draft.persist(&path)?, path })
    }

    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }

    /// Each writer's newest first.
    pub fn all_in(dir: &Path) -> Vec<MarkerInfo> {
        let files = fs::read_dir(dir).into_iter().flatten().flatten();
        let mut all: Vec<_> = files.filter_map(|file| MarkerInfo::at(file.path())).collect();
        all.sort_by(|one, other| other.path.cmp(&one.path));
        all
    }
}

impl MarkerInfo {
    fn at(path: PathBuf) -> Option<Self> {
        let file = File::open(&path).ok()?;
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        // Its writer removes it before letting go of it.
        let written = file.metadata().ok().filter(|it| it.nlink() > 0)?.modified().ok()?;
        let seen = Self { path, is_held, written };
        if seen.path.extension().is_some() {
            return Some(seen);
        } else if !is_held && written.elapsed().is_ok_and(|age| age > DRAFT_TIME) {
            seen.remove();
        }
        None
    }

    pub fn has_the_writer_of(&self, other: &Self) -> bool {
        self.path.file_stem() == other.path.file_stem()
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Process;

    #[test]
    fn a_program_leaves_its_note_only_if_it_is_killed() {
        let dir = tempfile::tempdir().unwrap();
        let run = |line: &str| {
            let shell = Process::new("sh").args(["-c", line]).input("said");
            (
                shell.noted_in(dir.path().to_owned()).output().unwrap(),
                LockedMarker::all_in(dir.path()),
            )
        };
        let (ended, left) = run("cat; exit 3");
        assert_eq!((ended.code, &ended.stdout[..], left.len()), (Some(3), &b"said"[..], 0));
        let (_, left) = run("kill -9 $$");
        let own = LockedMarker::write(dir.path(), b"").unwrap();
        let newest = LockedMarker::all_in(dir.path()).remove(0);
        assert!(left.len() == 1 && newest.has_the_writer_of(&left[0]));
        assert!(newest.is_held && newest.path == own.path);
    }
}
