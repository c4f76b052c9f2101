//! Finds the content filters, such as Git LFS and git-crypt, that apply to a repository's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{fields, path_from_bytes, path_list, records};
use crate::repo::{Repo, TemporaryIndex};

impl Repo {
    /// Returns the content filters that these `.gitattributes` blobs ask for and that would really change files.
    pub fn filters_in_use(&self, attribute_files: &[&Oid]) -> Result<BTreeSet<String>> {
        let mut texts = self.read_blobs(attribute_files.iter().copied())?;
        texts.extend(fs::read(self.common_dir.join("info/attributes")));

        let configured = self.config.filter_names();
        let mut in_use = BTreeSet::new();
        for text in &texts {
            let text = String::from_utf8_lossy(text);
            let rules = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            for word in rules.flat_map(str::split_whitespace) {
                if let Some(name) = word.strip_prefix("filter=")
                    && (name == "lfs" || configured.contains(name))
                {
                    in_use.insert(name.to_owned());
                }
            }
        }
        Ok(in_use)
    }

    /// Finds one of a commit's files that the user's global attributes, or the system's, put through a configured
    /// filter. Returns it with the filter's name.
    pub fn globally_filtered(
        &self,
        commit: &Oid,
        paths: &[&Path],
    ) -> Result<Option<(PathBuf, String)>> {
        if self.config.filter_names().is_empty() {
            return Ok(None);
        }
        // While the index is empty, only attributes from outside the tree apply.
        let index = self.empty_index(self.git_dir(), None)?;
        let filtered = self.configured_filters_of(&index, paths)?;
        if filtered.is_empty() {
            return Ok(None);
        }

        // The commit's own attributes may turn a filter off again.
        index.read_tree(commit)?;
        let paths: Vec<&Path> = filtered.iter().map(|(path, _)| &**path).collect();
        Ok(self.configured_filters_of(&index, &paths)?.into_iter().next())
    }

    /// Returns those of the paths that have a configured filter, going by the attributes in an index, with its name.
    fn configured_filters_of(
        &self,
        index: &TemporaryIndex,
        paths: &[&Path],
    ) -> Result<Vec<(PathBuf, String)>> {
        let check_attr = index.git(&["check-attr", "--cached", "-z", "--stdin", "filter"]);
        let answers = check_attr.input(path_list(paths)).bytes()?;

        let configured = self.config.filter_names();
        let mut filtered = Vec::new();
        for [path, _attribute, filter] in fields(&answers).as_chunks().0 {
            let filter = String::from_utf8_lossy(filter);
            if configured.contains(&*filter) {
                filtered.push((path_from_bytes(path), filter.into_owned()));
            }
        }
        Ok(filtered)
    }

    /// Returns the tracked files that one of the user's filters applies to. Git LFS is left out, since it
    /// drops nothing.
    pub fn filtered_files(&self, checkout: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for name in self.config.filter_names().into_iter().filter(|name| *name != "lfs") {
            let fits_in_a_pathspec =
                name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
            let pathspec = if fits_in_a_pathspec {
                format!(":(attr:filter={name})")
            } else {
                // This matches the files that have any filter at all.
                ":(exclude,attr:!filter)".to_owned()
            };
            let list = self.git_in_worktree(checkout, &["ls-files", "-z", "--", &pathspec]);
            files.extend(
                records(&list.env("GIT_LITERAL_PATHSPECS", "0").bytes()?).map(path_from_bytes),
            );
        }
        Ok(files)
    }
}
