//! Notices a file that is written while its folder is being saved. It uses only the file system's clock, which may
//! differ from the system's and ticks slowly.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::{Context, Result};
use walkdir::WalkDir;

use crate::StateDir;
use crate::files::open_or_create;

/// A time by the file system's clock.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct FileTime {
    seconds: i64,
    nanoseconds: i64,
}

/// How many milliseconds are spent waiting for the file system's clock to tick. A coarser clock is not waited for.
const MAX_TICK_MS: u32 = 20;

/// Finds the files that have been written since [`Self::begin`].
pub struct WriteDetector {
    /// The file that is touched to read the file system's clock.
    clock_file: File,
    began_at: FileTime,
}

fn changed_at(metadata: &Metadata) -> FileTime {
    FileTime { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() }
}

/// Reads the file system's clock, by changing a file and asking when it changed.
fn file_system_time(clock_file: &File) -> std::io::Result<FileTime> {
    clock_file.set_modified(std::time::UNIX_EPOCH)?;
    Ok(changed_at(&clock_file.metadata()?))
}

impl WriteDetector {
    /// Reads the file system's clock and waits for its next tick, so that every later write has a later time.
    pub fn begin(state: &StateDir) -> Result<Self> {
        let path = state.join("clock");
        let clock_file = open_or_create(&path).on_path("write", &path)?;
        let read_clock = || file_system_time(&clock_file).on_path("write", &path);

        let began_at = read_clock()?;
        for _ in 0..MAX_TICK_MS {
            if read_clock()? > began_at {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self { clock_file, began_at })
    }

    /// Returns a file under `root` that has been written, if there is one. The result and the `excluded` paths are
    /// relative to `root`.
    pub fn first_change(&self, root: &Path, excluded: &[&PathBuf]) -> Option<PathBuf> {
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let excluded: HashSet<&Path> = excluded.iter().map(|path| path.as_path()).collect();
        let is_included = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && !excluded.contains(relative(entry.path()).as_path())
        };

        let mut entries = WalkDir::new(root).into_iter().filter_entry(is_included).flatten();
        let written =
            entries.find(|entry| !entry.file_type().is_dir() && self.was_written(entry.path()))?;
        Some(relative(written.path()))
    }

    fn was_written(&self, path: &Path) -> bool {
        let Ok(metadata) = path.symlink_metadata() else { return false };
        let changed_at = changed_at(&metadata);
        // A time in the future is no new write: the file got it before the clock was set back.
        changed_at > self.began_at
            && file_system_time(&self.clock_file).is_ok_and(|now| changed_at <= now)
    }
}
