//! Finds the content filters, such as Git LFS and git-crypt, that apply to a repository's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::command::{fields, path_from_bytes, path_list, records};
use crate::objects::{LfsId, TreeEntry};
use crate::repo::{Repo, TemporaryIndex};

impl Repo {
    /// Returns the content filters that these `.gitattributes` blobs ask for and that would really change files.
    pub fn filters_in_use(&self, attribute_files: &[&Oid]) -> Result<BTreeSet<String>> {
        Ok(self.filters_named_in(&self.read_blobs(attribute_files.iter().copied())?))
    }

    /// Returns those that the repository's `info/attributes` asks for.
    pub fn uncommitted_filters(&self) -> BTreeSet<String> {
        self.filters_named_in(&Vec::from_iter(fs::read(self.common_dir.join("info/attributes"))))
    }

    /// Returns the files of a commit that Git LFS stores, each with its object.
    pub fn lfs_files(&self, commit: &Oid) -> Result<Vec<(PathBuf, LfsId)>> {
        let files = self.tree_entries(commit, TreeEntry::is_file)?;
        let index = self.empty_index(self.git_dir(), None)?;
        index.read_tree(commit)?;
        let paths: Vec<&Path> = files.iter().map(|file| &*file.path).collect();
        let filters = filters_of(&index, &paths)?;
        let stored: Vec<_> =
            files.iter().zip(filters).filter(|(_, (_, filter))| filter == "lfs").collect();
        let pointers =
            self.lfs_pointers(&stored.iter().map(|(file, _)| &file.id).collect::<Vec<_>>())?;
        Ok(pointers
            .into_iter()
            .map(|(position, id)| (stored[position].0.path.clone(), id))
            .collect())
    }

    /// Finds one of these files of a commit that git-crypt is to encrypt, and that the commit has in the clear.
    pub fn unencrypted_file(&self, commit: &Oid, paths: &[&Path]) -> Result<Option<PathBuf>> {
        let index = self.empty_index(self.git_dir(), None)?;
        index.read_tree(commit)?;
        let is_in_the_clear = |(path, filter): &(PathBuf, String)| {
            filter.starts_with("git-crypt")
                && self
                    .file_at(commit, path)
                    .is_some_and(|bytes| !bytes.is_empty() && !bytes.starts_with(b"\0GITCRYPT"))
        };
        Ok(filters_of(&index, paths)?.into_iter().find(is_in_the_clear).map(|(path, _)| path))
    }

    /// Has the user's Git LFS fetch a commit's objects from the usual remote.
    pub fn fetch_lfs_objects(&self, commit: &Oid) -> Result<()> {
        let remotes = self.config.remotes();
        let remote = remotes.iter().find(|name| **name == "origin").or(remotes.first());
        let remote = remote.ok_or_else(|| Error::environment("the repository has no remote"))?;
        let fetch =
            self.user_git(&self.main_checkout(), &["lfs", "fetch", "--", remote, commit.as_str()]);
        fetch.env("GIT_TERMINAL_PROMPT", "0").run()
    }

    fn filters_named_in(&self, texts: &[Vec<u8>]) -> BTreeSet<String> {
        let configured = self.config.filter_names();
        let mut in_use = BTreeSet::new();
        for text in texts {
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
        in_use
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
        let configured = self.config.filter_names();
        let mut filtered = filters_of(index, paths)?;
        filtered.retain(|(_, filter)| configured.contains(filter.as_str()));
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

/// Returns each path with the value of its attribute `filter`, going by the attributes in an index.
fn filters_of(index: &TemporaryIndex, paths: &[&Path]) -> Result<Vec<(PathBuf, String)>> {
    let check_attr = index.git(&["check-attr", "--cached", "-z", "--stdin", "filter"]);
    let answers = check_attr.input(path_list(paths)).bytes()?;
    let mut filters = Vec::new();
    for [path, _attribute, filter] in fields(&answers).as_chunks().0 {
        filters.push((path_from_bytes(path), String::from_utf8_lossy(filter).into_owned()));
    }
    Ok(filters)
}
