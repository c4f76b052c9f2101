//! Finds a checkout's files by patterns in the form of `.gitignore`, as git itself reads them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Repo, path_from, records};
use crate::error::{Context, Result};

const LIST: [&str; 5] = ["ls-files", "--others", "--ignored", "--directory", "-z"];

impl Repo {
    /// The files that match and are not tracked. A folder that matches whole stands for its files.
    pub fn untracked_matching(&self, checkout: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
        let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        fs::write(&file, patterns).on_path("write", file.path())?;
        let output = self.git_in(checkout, &LIST).arg("--exclude-from").arg(file.path()).run()?;
        Ok(records(&output).map(path_from).collect())
    }

    /// The same, keeping only what git ignores.
    pub fn ignored_matching(&self, checkout: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
        let matching = self.untracked_matching(checkout, patterns)?;
        let ignored = self.git_in(checkout, &LIST).arg("--exclude-standard").run()?;
        let ignored: Vec<PathBuf> = records(&ignored).map(path_from).collect();
        Ok([within(&matching, &ignored), within(&ignored, &matching)].concat())
    }
}

fn within(paths: &[PathBuf], outer: &[PathBuf]) -> Vec<PathBuf> {
    let outer: HashSet<&Path> = outer.iter().map(PathBuf::as_path).collect();
    paths.iter().filter(|path| path.ancestors().any(|part| outer.contains(part))).cloned().collect()
}
