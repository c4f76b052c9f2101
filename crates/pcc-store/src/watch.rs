//! Notices a file that is written while its folder is being saved. Goes by the file system's clock alone, which may
//! differ from ours and ticks slowly.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::{Context, Result};
use walkdir::WalkDir;

use crate::StateDir;
use crate::dirs::open_or_create;

type Moment = (i64, i64);

/// A clock that is coarser than this many milliseconds is not waited for.
const MAX_TICK: u32 = 20;

pub struct WriteDetector {
    clock: File,
    since: Moment,
}

fn changed_at(file: &Metadata) -> Moment {
    (file.ctime(), file.ctime_nsec())
}

fn now(clock: &File) -> std::io::Result<Moment> {
    clock
        .set_modified(std::time::UNIX_EPOCH)
        .and_then(|()| clock.metadata())
        .map(|it| changed_at(&it))
}

impl WriteDetector {
    pub fn begin(state: &StateDir) -> Result<Self> {
        let path = state.join("clock");
        let begin = || {
            let clock = open_or_create(&path)?;
            let since = now(&clock)?;
            for _ in 0..MAX_TICK {
                if now(&clock)? > since {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            std::io::Result::Ok(Self { clock, since })
        };
        begin().on_path("write", &path)
    }

    /// Paths are relative to the root.
    pub fn first_change(&self, root: &Path, left_out: &[&PathBuf]) -> Option<PathBuf> {
        let inside = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let left_out: HashSet<&Path> = left_out.iter().map(|it| it.as_path()).collect();
        let counts = |it: &walkdir::DirEntry| {
            it.file_name() != ".git" && !left_out.contains(&*inside(it.path()))
        };
        let mut all = WalkDir::new(root).into_iter().filter_entry(counts).flatten();
        // A later time was given before the clock was put back.
        let is_new = |at: Moment| at > self.since && now(&self.clock).is_ok_and(|now| at <= now);
        let has_changed = |it: &walkdir::DirEntry| {
            !it.file_type().is_dir()
                && it.path().symlink_metadata().is_ok_and(|it| is_new(changed_at(&it)))
        };
        all.find(has_changed).map(|it| inside(it.path()))
    }
}
