//! A file of JSON lines that only grows, and the locks of the backlog that it holds. They lie in `pcc-backlog/`, beside
//! the state folder and not in it, since nothing can rebuild them.
//!
//! A line counts only once it has its line ending, so a kill or a power cut never leaves half of a change. A reader
//! remembers how far it has read, and later reads only what is new.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use pcc_core::RunId;
use pcc_core::error::{Context, Error, Result};
use pcc_core::files::{self, create_private_dir};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::{names_without_suffix, open_or_create};
use crate::{Lock, StateDir, json};

const REPORT_FILE: &str = "report.json";

/// The folder of a repository's backlog, which need not exist yet.
#[derive(Clone)]
pub struct BacklogDir {
    path: PathBuf,
}

/// A reader and writer of the backlog's journal.
pub struct Journal {
    path: PathBuf,
    /// The file that has been read so far. It is kept open, so that no file which replaces it can have its inode.
    file: Option<File>,
    /// How many bytes of whole lines have been read.
    length: u64,
    lines_read: usize,
}

/// The lines that a reader had not seen.
pub struct NewLines<T> {
    /// Whether the file was replaced or deleted, so that these lines take the place of all earlier ones.
    pub replace_earlier: bool,
    pub lines: Vec<T>,
}

impl StateDir {
    pub fn backlog_dir(&self) -> BacklogDir {
        BacklogDir { path: self.common_dir().join("pcc-backlog") }
    }
}

impl BacklogDir {
    pub fn journal(&self) -> Journal {
        Journal { path: self.journal_file(), file: None, length: 0, lines_read: 0 }
    }

    fn journal_file(&self) -> PathBuf {
        self.path.join("tasks.jsonl")
    }

    /// Returns the journal's size, which changes whenever the backlog does.
    pub fn journal_size(&self) -> u64 {
        self.journal_file().metadata().map_or(0, |metadata| metadata.len())
    }

    /// Takes the lock that is held from reading the journal to writing it.
    pub fn lock_journal(&self) -> Result<Lock> {
        create_private_dir(&self.path)?;
        Lock::acquire(&self.path.join("tasks.lock"))
    }

    /// Takes the lock of the repository's one scheduler, unless another process has it.
    pub fn try_lock_scheduler(&self) -> Option<Lock> {
        Lock::try_acquire(&self.path.join("scheduler.lock"))
    }

    fn owners_dir(&self) -> PathBuf {
        self.path.join("owners")
    }

    fn owner_file(&self, owner: &RunId) -> PathBuf {
        self.owners_dir().join(format!("{owner}.lock"))
    }

    /// Takes the lock that shows a process which works on tasks to be alive, and deletes those of dead ones.
    pub fn lock_owner(&self, owner: &RunId) -> Result<Lock> {
        let _journal_lock = self.lock_journal()?;
        create_private_dir(&self.owners_dir())?;
        for other in self.owners() {
            if !Lock::is_held(&self.owner_file(&other)) {
                files::remove_file_or_log(&self.owner_file(&other));
            }
        }
        Lock::acquire(&self.owner_file(owner))
    }

    fn owners(&self) -> impl Iterator<Item = RunId> {
        let names = names_without_suffix(&self.owners_dir(), ".lock");
        names.into_iter().filter_map(|name| RunId::parse(&name).ok())
    }

    /// Lists the processes that are working on tasks now.
    pub fn live_owners(&self) -> Vec<RunId> {
        self.owners().filter(|owner| Lock::is_held(&self.owner_file(owner))).collect()
    }

    /// Stores the report with which `work` has ended.
    pub fn save_report(&self, report: &impl Serialize) -> Result<()> {
        json::save(&self.path.join(REPORT_FILE), report)
    }

    pub fn last_report<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        json::load(&self.path.join(REPORT_FILE))
    }
}

impl Journal {
    /// Reads the lines that have been written since the last call.
    pub fn read_new<T: DeserializeOwned>(&mut self) -> Result<NewLines<T>> {
        let current = match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            metadata => Some(metadata.on_path("read", &self.path)?),
        };
        let known = self.file.as_ref().and_then(|file| file.metadata().ok());
        let is_same_file = known.zip(current.as_ref()).is_some_and(|(known, current)| {
            known.ino() == current.ino() && current.len() >= self.length
        });
        if !is_same_file {
            self.forget();
        }
        let mut new = NewLines { replace_earlier: !is_same_file, lines: Vec::new() };
        if current.is_none_or(|current| is_same_file && current.len() == self.length) {
            return Ok(new);
        }

        let file = match self.file.take() {
            Some(file) => file,
            None => File::open(&self.path).on_path("read", &self.path)?,
        };
        let mut reader = BufReader::new(&file);
        reader.seek(SeekFrom::Start(self.length)).on_path("read", &self.path)?;
        loop {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).on_path("read", &self.path)?;
            if !line.ends_with(b"\n") {
                break;
            }
            self.length += line.len() as u64;
            self.lines_read += 1;
            if !line.trim_ascii().is_empty() {
                let parsed = serde_json::from_slice(&line);
                new.lines
                    .push(parsed.map_err(|error| unreadable(&self.path, self.lines_read, &error))?);
            }
        }
        self.file = Some(file);
        Ok(new)
    }

    /// Makes the next read begin with the first line.
    pub fn forget(&mut self) {
        self.file = None;
        self.length = 0;
        self.lines_read = 0;
    }

    pub fn line_count(&self) -> usize {
        self.lines_read
    }

    /// Adds a line, and waits until it is on the disk. The caller must have read all lines while it held the lock.
    pub fn append(&mut self, line: &impl Serialize, _journal_lock: &Lock) -> Result<()> {
        let mut write = || -> io::Result<()> {
            let bytes = as_line(line)?;
            let file = open_or_create(&self.path)?;
            // This drops the unfinished line of a writer that was killed.
            file.set_len(self.length)?;
            file.write_all_at(&bytes, self.length)?;
            file.sync_data()?;
            if self.file.is_none() {
                File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?;
                self.file = Some(File::open(&self.path)?);
            }
            self.length += bytes.len() as u64;
            self.lines_read += 1;
            Ok(())
        };
        write().on_path("write to", &self.path)
    }

    /// Replaces the whole file with these lines.
    pub fn replace(&mut self, lines: &[impl Serialize], _journal_lock: &Lock) -> Result<()> {
        let lines: io::Result<Vec<_>> = lines.iter().map(as_line).collect();
        self.forget();
        files::replace(&self.path, &lines.on_path("write to", &self.path)?.concat(), 0o600)
    }
}

fn as_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn unreadable(path: &Path, line: usize, error: &serde_json::Error) -> Error {
    Error::environment(format!(
        "cannot read line {line} of the backlog {}: {error}",
        path.display()
    ))
    .hint("if a newer git-pcc wrote it, upgrade; otherwise correct or delete that line")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(journal: &mut Journal) -> (bool, Vec<u32>) {
        let new = journal.read_new().unwrap();
        (new.replace_earlier, new.lines)
    }

    #[test]
    fn an_unfinished_line_is_ignored_and_then_overwritten() {
        let common_dir = tempfile::tempdir().unwrap();
        let dir = StateDir::of(common_dir.path()).backlog_dir();
        let lock = dir.lock_journal().unwrap();
        fs::write(dir.journal_file(), "1\n2345").unwrap();
        let mut writer = dir.journal();
        let mut reader = dir.journal();
        assert_eq!(read(&mut reader), (true, vec![1]));

        read(&mut writer);
        writer.append(&7, &lock).unwrap();
        assert_eq!(read(&mut reader), (false, vec![7]));

        writer.replace(&[8, 9, 10], &lock).unwrap();
        assert_eq!(read(&mut reader), (true, vec![8, 9, 10]));
    }
}
