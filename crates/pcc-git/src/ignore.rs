//! Finds a checkout's files by `.gitignore` patterns or by attributes, as git itself reads them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};

use crate::{Repo, path_from, records};

const LIST: [&str; 5] = ["ls-files", "--others", "--ignored", "--directory", "-z"];

impl Repo {
    /// The files that match and are not tracked. A folder that matches whole stands for its files.
    pub fn untracked_matching(&self, checkout: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
        let file = tempfile::NamedTempFile::new().in_tmpdir()?;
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

    /// The tracked files that have a `merge` attribute from anywhere but `info/attributes`.
    pub fn files_with_a_merge_rule(&self, checkout: &Path) -> Result<Vec<PathBuf>> {
        let tracked = self.git_in(checkout, &["ls-files", "-z"]).run()?;
        // The driver itself obeys a rule that asks for git's line merge.
        self.with_a_merge_rule(checkout, tracked, &[b"text"])
    }

    /// Of paths that each end in a zero byte, those to which a checkout's own attributes give a merge driver.
    pub(super) fn with_a_merge_rule(
        &self,
        checkout: &Path,
        paths: Vec<u8>,
        other_than: &[&[u8]],
    ) -> Result<Vec<PathBuf>> {
        let raw = self.raw(checkout)?;
        let answers = raw.git(&["check-attr", "-z", "--stdin", "merge"]).input(paths).run()?;
        let fields: Vec<&[u8]> = answers.split(|byte| *byte == 0).collect();
        let ruled = fields.as_chunks().0.iter().filter(|[_, _, value]| {
            ![&b"unspecified"[..], b"pcc"].contains(value) && !other_than.contains(value)
        });
        Ok(ruled.map(|[path, ..]| path_from(path)).collect())
    }

    /// The tracked files that one of the user's filters applies to, but for Git LFS, which drops nothing.
    pub fn filtered_files(&self, checkout: &Path) -> Result<Vec<PathBuf>> {
        let is_plain = |name: &&str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
        };
        let names = self.config.filters().into_iter().filter(|name| *name != "lfs");
        // Other names cannot stand in a pathspec, so any attribute value has to do.
        let spec = |name: &str| {
            if is_plain(&name) {
                format!(":(attr:filter={name})")
            } else {
                ":(exclude,attr:!filter)".to_owned()
            }
        };
        let specs: Vec<String> = names.map(spec).collect();
        let list = |spec: &String| {
            let list = self.git_in(checkout, &["ls-files", "-z", "--", spec]);
            Ok(records(&list.with(|git| git.env("GIT_LITERAL_PATHSPECS", "0")).run()?)
                .map(path_from)
                .collect::<Vec<_>>())
        };
        Ok(specs.iter().map(list).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn within(paths: &[PathBuf], outer: &[PathBuf]) -> Vec<PathBuf> {
    let outer: HashSet<&Path> = outer.iter().map(PathBuf::as_path).collect();
    paths.iter().filter(|path| path.ancestors().any(|part| outer.contains(part))).cloned().collect()
}
