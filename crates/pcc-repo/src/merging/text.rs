//! Merges three versions of a text: by lines as git does, and then by structure if the lines conflict.
//! It starts no process and touches no file.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_git::{MergeRules, Repo};
use pcc_merge::{Allowed, ConflictStyle, Declined, LineMerge, Markers, Strategy};
use serde::Serialize;

/// The versions of one file that are to be merged, and the options for that merge.
pub struct TextMerge<'a> {
    /// The file's path, which chooses its grammar or line format.
    pub path: &'a Path,
    /// The base, ours and theirs.
    pub texts: [&'a [u8]; 3],
    pub markers: Markers,
    pub allowed: Allowed,
}

/// How far the merge of a text got.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The line merge had no conflict.
    Clean,
    /// The structural merge resolved every conflict.
    Resolved,
    /// Conflicts are left, on fewer lines than git's.
    Narrowed,
    /// Git's own conflicts are left.
    Conflicted,
    /// The file is binary, so our version is kept, as git would keep it.
    Binary,
}

/// The result of a [`TextMerge`].
pub struct MergedText {
    pub outcome: Outcome,
    /// The merged text, with markers around any conflicts.
    pub text: Vec<u8>,
    /// The strategies that the structural merge used.
    pub strategies: BTreeSet<Strategy>,
    /// Why the structural merge left git's conflicts as they were.
    pub declined: Option<Declined>,
}

impl MergedText {
    fn new(outcome: Outcome, text: Vec<u8>) -> Self {
        Self { outcome, text, strategies: BTreeSet::new(), declined: None }
    }
}

impl<'a> TextMerge<'a> {
    /// Prepares a merge whose markers have the usual size and labels.
    pub fn new(
        path: &'a Path,
        texts: [&'a [u8]; 3],
        style: ConflictStyle,
        allowed: Allowed,
    ) -> Self {
        Self { path, texts, markers: default_markers(style), allowed }
    }

    /// Merges by lines, and by structure if the lines conflict.
    pub fn run(&self) -> MergedText {
        let by_lines = self.merge_lines();
        if by_lines.outcome == Outcome::Conflicted {
            self.resolve_conflicts(by_lines.text)
        } else {
            by_lines
        }
    }

    /// Merges by lines alone. A binary file merges cleanly unless the two sides changed it in different ways.
    pub fn merge_lines(&self) -> MergedText {
        let [base, ours, theirs] = self.texts;
        match pcc_merge::line_merge(self.texts, &self.markers) {
            LineMerge::Clean(text) => MergedText::new(Outcome::Clean, text),
            LineMerge::Conflicted(text) => MergedText::new(Outcome::Conflicted, text),
            LineMerge::Binary if ours == theirs || base == theirs => {
                MergedText::new(Outcome::Clean, ours.to_vec())
            }
            LineMerge::Binary if base == ours => MergedText::new(Outcome::Clean, theirs.to_vec()),
            LineMerge::Binary => MergedText::new(Outcome::Binary, ours.to_vec()),
        }
    }

    /// Resolves by structure what it can of the conflicts that [`Self::merge_lines`] has left.
    pub fn resolve_conflicts(&self, line_merge_result: Vec<u8>) -> MergedText {
        let request = pcc_merge::Request {
            path: self.path,
            texts: self.texts,
            line_merge_result: &line_merge_result,
            markers: &self.markers,
            allowed: self.allowed,
        };
        match pcc_merge::resolve(&request) {
            Ok(resolved) => MergedText {
                outcome: if resolved.is_clean { Outcome::Resolved } else { Outcome::Narrowed },
                text: resolved.text,
                strategies: resolved.strategies,
                declined: None,
            },
            Err(declined) => MergedText {
                declined: Some(declined),
                ..MergedText::new(Outcome::Conflicted, line_merge_result)
            },
        }
    }
}

/// Merges the base, ours and theirs by lines. Returns `None` if they conflict or one of them is binary.
pub fn clean_line_merge(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    match pcc_merge::line_merge(texts, &default_markers(ConflictStyle::Merge)) {
        LineMerge::Clean(text) => Some(text),
        LineMerge::Conflicted(_) | LineMerge::Binary => None,
    }
}

/// Returns the repository's `merge.conflictStyle`.
pub fn conflict_style(repo: &Repo) -> ConflictStyle {
    parse_conflict_style(repo.config().get("merge.conflictstyle"))
}

/// Interprets a value of `merge.conflictStyle`, which may be unset.
pub fn parse_conflict_style(value: Option<&str>) -> ConflictStyle {
    match value {
        Some("diff3") => ConflictStyle::Diff3,
        Some("zdiff3") => ConflictStyle::ZealousDiff3,
        _ => ConflictStyle::Merge,
    }
}

fn default_markers(style: ConflictStyle) -> Markers {
    Markers {
        style,
        size: MergeRules::DEFAULT.marker_size,
        labels: ["base", "ours", "theirs"].map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(path: &str, texts: [&str; 3]) -> (Outcome, String) {
        let texts = texts.map(str::as_bytes);
        let merged =
            TextMerge::new(path.as_ref(), texts, ConflictStyle::Merge, Allowed::Safe).run();
        (merged.outcome, String::from_utf8(merged.text).unwrap())
    }

    #[test]
    fn a_conflict_of_lines_is_resolved_by_structure() {
        let merged = merge("a.toml", ["a = 1\nb = 1\n", "a = 2\nb = 1\n", "a = 1\nb = 2\n"]);
        assert_eq!(merged, (Outcome::Resolved, "a = 2\nb = 2\n".to_owned()));
    }

    #[test]
    fn a_real_conflict_keeps_gits_markers() {
        let marked = "<<<<<<< ours\na = 2\n=======\na = 3\n>>>>>>> theirs\n";
        let merged = merge("a.toml", ["a = 1\n", "a = 2\n", "a = 3\n"]);
        assert_eq!(merged, (Outcome::Conflicted, marked.to_owned()));
    }

    #[test]
    fn a_binary_file_merges_only_if_it_has_one_new_version() {
        assert_eq!(merge("a", ["\0a", "\0a", "\0b"]), (Outcome::Clean, "\0b".to_owned()));
        assert_eq!(merge("a", ["\0a", "\0b", "\0a"]), (Outcome::Clean, "\0b".to_owned()));
        assert_eq!(merge("a", ["\0a", "\0b", "\0b"]), (Outcome::Clean, "\0b".to_owned()));
        assert_eq!(merge("a", ["\0a", "\0b", "\0c"]), (Outcome::Binary, "\0b".to_owned()));
    }
}
