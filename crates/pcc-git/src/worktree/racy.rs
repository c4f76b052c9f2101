//! Spares git from reading a fresh checkout again.
//!
//! Git compares times to the second. It calls an entry *racy* if its file was written in the same second as the index,
//! and reads that file whenever it needs to be sure. The index has the times to the nanosecond, so most racy files can be
//! shown to be unchanged without reading them.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use pcc_core::error::{Context, Result};

use crate::repo::Repo;

/// How many files git is asked about by name.
const MAX_DOUBTFUL_FILES: usize = 200;

impl Repo {
    /// Dates a linked worktree's index one second later, if that second has begun and no racy file has changed. Any later
    /// edit then gives its file a time that git can tell from the entry's.
    pub fn limit_rereading(&self, worktree: &Path) -> Result<()> {
        let git_dir = self.git_dir_of(worktree)?;
        let path = git_dir.join("index");
        // If another git replaces the index meanwhile, this is still the old one, whose time no longer matters.
        let file = File::open(&path).on_path("read", &path)?;
        let Some(index) = self.read_index(&path) else { return Ok(()) };
        let second = index.file.timestamp().unix_seconds().unsigned_abs();
        let next_second = UNIX_EPOCH + Duration::from_secs(second + 1);

        // The file system's clock may be behind this machine's.
        let now = tempfile::tempfile_in(&git_dir).and_then(|probe| probe.metadata()?.modified());
        if now.on_path("write to", &git_dir)? < next_second {
            return Ok(());
        }

        let doubtful = index.doubtful_files_written_since(worktree, second);
        if doubtful.len() > MAX_DOUBTFUL_FILES {
            return Ok(());
        }
        if !doubtful.is_empty() {
            let diff = ["--literal-pathspecs", "diff-files", "--quiet", "--"];
            if self.git_in_worktree(worktree, &diff).args(&doubtful).query()?.is_none() {
                return Ok(());
            }
        }
        file.set_modified(next_second).on_path("write", &path)
    }
}
