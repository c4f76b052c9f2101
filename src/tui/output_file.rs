//! Captures what a child process prints, which must not reach the dashboard's screen.

use std::fs::File;
use std::os::unix::fs::FileExt;

use pcc_core::error::{Context, OrLog, Result};
use pcc_core::terminal;

const MAX_SHOWN_BYTES: u64 = 16 << 10;

/// A temporary file without a name. Unlike a pipe, it can still be written to after the dashboard has closed.
pub struct OutputFile(File);

impl OutputFile {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().in_tmpdir().map(Self)
    }

    /// Returns a handle for the child process.
    pub fn writer(&self) -> Result<File> {
        self.0.try_clone().context("cannot share a temporary file")
    }

    /// Returns the end of the output, cleaned for a terminal.
    pub fn tail(&self) -> String {
        let length = self.0.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length.min(MAX_SHOWN_BYTES) as usize];
        let read = self.0.read_at(&mut bytes, length.saturating_sub(MAX_SHOWN_BYTES));
        bytes.truncate(read.or_log("cannot read a program's output").unwrap_or(0));
        terminal::sanitize_text(&String::from_utf8_lossy(&bytes)).trim_end().to_owned()
    }
}
