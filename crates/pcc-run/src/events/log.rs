//! Writes and reads a run's log. It has one JSON entry a line, in at most two parts, so that endless output cannot
//! fill the disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use pcc_core::error::OrLog;
use pcc_core::{LogEntry, RunId};
use pcc_repo::project::Project;
use pcc_repo::state::runs::older_log;

const PART_BYTES: usize = 16 << 20;

/// Appends to a log. It never fails, since a full disk must not stop the work from being saved.
#[derive(Default)]
pub(super) struct Writer {
    /// Lines that came before there was a file.
    pending: Vec<u8>,
    file: Option<(PathBuf, File)>,
    written: usize,
}

impl Writer {
    pub fn open(&mut self, path: PathBuf) {
        if let Some(dir) = path.parent() {
            fs::create_dir_all(dir).or_trace("cannot create the folder of logs");
        }
        let file =
            File::options().create(true).append(true).open(&path).or_log("cannot open a run's log");
        self.file = file.map(|file| (path, file));
        self.written = 0;
        self.flush();
    }

    pub fn write(&mut self, entry: &LogEntry) {
        if self.written > PART_BYTES
            && let Some((path, _)) = self.file.take()
        {
            fs::rename(&path, older_log(&path)).or_log("cannot rotate a run's log");
            self.open(path);
        }
        if self.pending.len() < PART_BYTES
            && serde_json::to_writer(&mut self.pending, entry).is_ok()
        {
            self.pending.push(b'\n');
            self.flush();
        }
    }

    fn flush(&mut self) {
        if let Some((_, file)) = &mut self.file {
            file.write_all(&self.pending).or_trace("cannot write to a run's log");
            self.written += self.pending.len();
            self.pending.clear();
        }
    }
}

/// Shows each entry until `show` returns false. With `follow`, goes on until the run has ended.
pub fn read(project: &Project, id: &RunId, follow: bool, mut show: impl FnMut(&LogEntry) -> bool) {
    let path = project.state.run_log_file(id);
    let dir = project.state.run_dir(id);
    let open = |path: &PathBuf| File::open(path).ok().map(BufReader::new);
    let mut part = open(&older_log(&path));
    let mut line = Vec::new();
    loop {
        // Both are looked at before reading, so that no last entry slips in behind.
        let is_over = !follow || !dir.is_owned();
        let current_inode =
            part.as_ref().and_then(|part| part.get_ref().metadata().ok()).map(|file| file.ino());
        let has_next_part = fs::metadata(&path).is_ok_and(|file| Some(file.ino()) != current_inode);
        while part.as_mut().is_some_and(|part| part.read_until(b'\n', &mut line).is_ok())
            && line.ends_with(b"\n")
        {
            if serde_json::from_slice(&line).is_ok_and(|entry| !show(&entry)) {
                return;
            }
            line.clear();
        }
        if has_next_part && let Some(next) = open(&path) {
            part = Some(next);
            line.clear();
        } else if is_over {
            return;
        } else {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
