//! Counts changed lines and finds renames. Git does both, so that the answers are those that the user sees.

use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{DiffStat, Oid};
use serde::Serialize;

use super::Change;
use super::changes::MAX_LISTING_BYTES;
use crate::command::{path_from_bytes, records};
use crate::repo::Repo;

/// How many lines of one file have changed.
#[derive(Serialize)]
pub struct FileChange {
    pub path: String,
    /// Both counts are absent for a binary file.
    pub insertions: Option<u64>,
    pub deletions: Option<u64>,
}

impl FileChange {
    /// Reads the output of `--numstat -z`.
    pub fn parse_list(output: &[u8]) -> Vec<Self> {
        let mut records = records(output).map(String::from_utf8_lossy);
        let mut files = Vec::new();
        while let Some(record) = records.next() {
            let mut columns = record.splitn(3, '\t');
            let insertions = columns.next().and_then(|count| count.parse().ok());
            let deletions = columns.next().and_then(|count| count.parse().ok());
            let path = match columns.next().unwrap_or_default() {
                // This is a rename, whose old and new path follow.
                "" => records.nth(1).unwrap_or_default().into_owned(),
                path => path.to_owned(),
            };
            files.push(Self { path, insertions, deletions });
        }
        files
    }

    /// Adds up the counts of some files.
    pub fn total(files: &[Self]) -> DiffStat {
        DiffStat {
            files: files.len(),
            insertions: files.iter().filter_map(|file| file.insertions).sum(),
            deletions: files.iter().filter_map(|file| file.deletions).sum(),
        }
    }
}

impl Repo {
    /// Counts the files and lines that differ between two commits or trees.
    pub fn diffstat(&self, from: &Oid, to: &Oid) -> Result<DiffStat> {
        let files = FileChange::parse_list(&self.diff_tree(&["--numstat", "-M"], from, to)?);
        Ok(FileChange::total(&files))
    }

    /// Returns the patch between two commits or trees, as text.
    pub fn patch(&self, from: &Oid, to: &Oid) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.diff_tree(&["--patch", "-M"], from, to)?).into_owned())
    }

    /// Returns the old and the new path of each file that git takes for renamed.
    pub fn renames(&self, from: &Oid, to: &Oid) -> Result<Vec<(PathBuf, PathBuf)>> {
        let changes = self.changes(from, to)?;
        if !changes.iter().any(Change::is_deletion) || !changes.iter().any(Change::is_addition) {
            return Ok(Vec::new());
        }
        let output = self.diff_tree(&["--name-status", "-M", "--diff-filter=R"], from, to)?;
        let records: Vec<&[u8]> = records(&output).collect();
        let renames = records.as_chunks().0.iter();
        Ok(renames
            .map(|[_status, old, new]| (path_from_bytes(old), path_from_bytes(new)))
            .collect())
    }

    fn diff_tree(&self, options: &[&str], from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        self.git(&["diff-tree", "-r", "-z", "--no-ext-diff", "--no-textconv"])
            .arg("--ignore-submodules=none")
            .args(options)
            .args([from.as_str(), to.as_str()])
            .max_output(MAX_LISTING_BYTES)
            .bytes()
    }
}
