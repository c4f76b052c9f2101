//! Finds the content filters, such as Git LFS and git-crypt, that apply to a repository's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::{Repo, path_from, path_list};

impl Repo {
    /// The content filters that these `.gitattributes` files ask for and that would really change files.
    pub fn filters_in_use(&self, attribute_files: &[&Oid]) -> Result<BTreeSet<String>> {
        let mut texts = self.blobs(attribute_files.iter().copied())?;
        texts.extend(fs::read(self.common_dir.join("info/attributes")));
        let configured = self.config.filters();
        let mut found = BTreeSet::new();
        for text in &texts {
            let text = String::from_utf8_lossy(text);
            let rules = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            let names = rules
                .flat_map(str::split_whitespace)
                .filter_map(|word| word.strip_prefix("filter="));
            found.extend(
                names.filter(|name| *name == "lfs" || configured.contains(name)).map(str::to_owned),
            );
        }
        Ok(found)
    }

    /// Finds one of a commit's files that the user's global attributes, or the system's, put through a configured
    /// filter. Returns it with the filter's name.
    pub fn globally_filtered(
        &self,
        commit: &Oid,
        paths: &[&Path],
    ) -> Result<Option<(PathBuf, String)>> {
        let configured = self.config.filters();
        if configured.is_empty() {
            return Ok(None);
        }
        let dir = tempfile::tempdir().in_tmpdir()?;
        let git = |args: &[&str]| {
            let whole = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
            let git = self.git(&[&whole, args].concat());
            git.with(|git| git.env("GIT_INDEX_FILE", dir.path().join("index")))
        };
        let filtered = |paths: &[&Path]| -> Result<Vec<(PathBuf, String)>> {
            let check = git(&["check-attr", "--cached", "-z", "--stdin", "filter"]);
            let answers = check.input(path_list(paths)).run()?;
            let fields: Vec<_> = answers.split(|byte| *byte == 0).collect();
            let answer = |[path, _, filter]: &[&[u8]; 3]| {
                (path_from(path), String::from_utf8_lossy(filter).into_owned())
            };
            let all = fields.as_chunks().0.iter().map(answer);
            Ok(all.filter(|(_, filter)| configured.contains(filter.as_str())).collect())
        };
        // While the index is empty, only attributes from outside the tree apply.
        let suspects = filtered(paths)?;
        if suspects.is_empty() {
            return Ok(None);
        }
        // The commit's own attributes may turn a filter off again.
        git(&["read-tree", commit.as_str()]).run()?;
        Ok(filtered(&suspects.iter().map(|(path, _)| &**path).collect::<Vec<_>>())?
            .into_iter()
            .next())
    }
}
