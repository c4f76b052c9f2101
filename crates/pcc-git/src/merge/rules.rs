//! Reads the attributes that say how a file is to be merged.

use std::path::{Path, PathBuf};

use pcc_core::error::Result;

use crate::command::{fields, path_from_bytes, path_list};
use crate::repo::Repo;

/// What the user's attributes say about merging one file.
#[derive(Clone, Copy)]
pub struct MergeRules {
    /// The length of a conflict marker.
    pub marker_size: usize,
    /// Whether a driver other than git's and ours wrote the file, which may have marked nothing.
    pub has_custom_driver: bool,
    /// Whether the user wants only a line merge of the file, and no structural one.
    pub is_line_merge_only: bool,
}

impl MergeRules {
    /// The rules for a file that has no attributes.
    pub const DEFAULT: Self =
        Self { marker_size: 7, has_custom_driver: false, is_line_merge_only: false };
}

impl Repo {
    /// Returns the rules that the attributes in `worktree` give to these paths, in their order.
    pub fn merge_rules(&self, worktree: Option<&Path>, paths: &[&Path]) -> Result<Vec<MergeRules>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let args = ["check-attr", "-z", "--stdin", "conflict-marker-size", "merge"];
        let check_attr = self.git_with_dirs(self.git_dir(), worktree, &args);
        let output = check_attr.input(path_list(paths)).bytes()?;
        // Each path has two answers, and each answer has the path, the attribute and its value.
        let fields = fields(&output);
        let (answers, _) = fields.as_chunks::<6>();

        // The lines with which git-pcc installs its driver hide any rule that `.gitattributes` has got since.
        let mut with_hidden_rule = Vec::new();
        if let Some(worktree) = worktree
            && answers.iter().any(|[.., driver]| *driver == b"pcc")
        {
            with_hidden_rule = self.paths_with_merge_attribute(worktree, path_list(paths), &[])?;
        }

        let mut all_rules = Vec::new();
        for (path, [_, _, marker_size, _, _, driver]) in paths.iter().zip(answers) {
            let mut rules = self.parse_merge_rules(marker_size, driver);
            if *driver == b"pcc" && with_hidden_rule.iter().any(|other| other == path) {
                rules.is_line_merge_only = true;
            }
            all_rules.push(rules);
        }
        Ok(all_rules)
    }

    /// Interprets the values of the attributes `conflict-marker-size` and `merge`.
    fn parse_merge_rules(&self, marker_size: &[u8], driver: &[u8]) -> MergeRules {
        let marker_size = match String::from_utf8_lossy(marker_size).parse() {
            Ok(size) if size > 0 => size,
            _ => MergeRules::DEFAULT.marker_size,
        };
        let effective_driver = match driver {
            b"unspecified" => self.config.get("merge.default").unwrap_or("text").as_bytes(),
            _ => driver,
        };
        MergeRules {
            marker_size,
            has_custom_driver: !matches!(effective_driver, b"text" | b"set" | b"pcc"),
            is_line_merge_only: driver == b"text",
        }
    }

    /// Returns the tracked files that have a `merge` attribute from anywhere but `info/attributes`.
    pub fn files_with_merge_attribute(&self, checkout: &Path) -> Result<Vec<PathBuf>> {
        let tracked = self.git_in_worktree(checkout, &["ls-files", "-z"]).bytes()?;
        // Our driver itself obeys a rule that asks for git's line merge.
        self.paths_with_merge_attribute(checkout, tracked, &[b"text"])
    }

    /// Returns those paths of a `-z` list to which a checkout's own attributes give a merge driver, other than ours
    /// and the `excepted` ones.
    fn paths_with_merge_attribute(
        &self,
        checkout: &Path,
        path_list: Vec<u8>,
        excepted: &[&[u8]],
    ) -> Result<Vec<PathBuf>> {
        // This index has a git directory of its own, and so does not see the repository's `info/attributes`.
        let index = self.verbatim_index(checkout)?;
        let answers =
            index.git(&["check-attr", "-z", "--stdin", "merge"]).input(path_list).bytes()?;

        let mut paths = Vec::new();
        for [path, _attribute, driver] in fields(&answers).as_chunks().0 {
            if !matches!(*driver, b"unspecified" | b"pcc") && !excepted.contains(driver) {
                paths.push(path_from_bytes(path));
            }
        }
        Ok(paths)
    }
}
