//! Finds a checkout's untracked files by `.gitignore` patterns, as git itself reads them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::scratch_dir::ScratchDir;

use crate::command::{path_from_bytes, records};
use crate::repo::Repo;

/// These arguments list the untracked files that match the patterns which further arguments name.
const LIST_MATCHING: [&str; 5] = ["ls-files", "--others", "--ignored", "--directory", "-z"];

impl Repo {
    /// Returns the files that match some patterns and are not tracked. A folder that matches stands for its files.
    pub fn untracked_matching(&self, checkout: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
        let dir = ScratchDir::new()?;
        let file = dir.path().join("patterns");
        fs::write(&file, patterns).on_path("write", &file)?;
        let list = self.git_in_worktree(checkout, &LIST_MATCHING).arg("--exclude-from").arg(&file);
        Ok(records(&list.bytes()?).map(path_from_bytes).collect())
    }

    /// Returns the files and folders that match some patterns and that git ignores.
    pub fn ignored_matching(&self, checkout: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
        let matching = self.untracked_matching(checkout, patterns)?;
        let list_ignored = self.git_in_worktree(checkout, &LIST_MATCHING).arg("--exclude-standard");
        let ignored: Vec<PathBuf> = records(&list_ignored.bytes()?).map(path_from_bytes).collect();
        // Either list may have a folder where the other has files in it.
        Ok([paths_within(&matching, &ignored), paths_within(&ignored, &matching)].concat())
    }
}

/// Returns those of the paths that are at or under one of the `outer` ones.
fn paths_within(paths: &[PathBuf], outer: &[PathBuf]) -> Vec<PathBuf> {
    let outer: HashSet<&Path> = outer.iter().map(PathBuf::as_path).collect();
    let is_within = |path: &&PathBuf| path.ancestors().any(|ancestor| outer.contains(ancestor));
    paths.iter().filter(is_within).cloned().collect()
}
