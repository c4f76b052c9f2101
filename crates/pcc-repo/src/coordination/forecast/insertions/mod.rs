//! Predicts git's merge of a file into which each side has inserted one block of lines. This is how many sessions
//! come to share a file, such as a changelog or a list of modules.
//!
//! Two different insertions conflict if they are at the same line, and otherwise merge cleanly. So each version is
//! compared with the base once, and a pair costs only a comparison of two numbers. Other changes are left to git,
//! because its tree merge uses the histogram diff, whose hunks can differ from those of the line merge.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::sequence::common_prefix_and_suffix;
use pcc_git::{Change, Repo, TreeEntry, Unmerged};

use super::pairs::FileEdit;

/// The changes that do nothing but insert one block of lines, each with the number of lines before that block.
pub struct Insertions<'a> {
    positions: HashMap<FileEdit<'a>, usize>,
}

impl<'a> Insertions<'a> {
    /// Finds the insertions among these changes, in the files that git merges by lines. Attributes come from `worktree`.
    pub fn find(
        repo: &Repo,
        worktree: Option<&Path>,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<Self> {
        let edits: HashSet<FileEdit> = changes.into_iter().filter_map(content_edit).collect();
        let edits: Vec<FileEdit> = edits.into_iter().collect();
        let read_position = |edit: &FileEdit| {
            let texts = repo
                .read_blobs([edit.old_id, edit.new_id])
                .or_trace("cannot read a changed file")?;
            insertion_position(&texts[0], &texts[1])
        };
        let mut positions: HashMap<FileEdit, usize> = HashMap::new();
        for (edit, position) in edits.iter().zip(in_parallel(&edits, read_position)) {
            if let Some(position) = position {
                positions.insert(*edit, position);
            }
        }

        let paths: BTreeSet<&Path> = positions.keys().map(|edit| edit.path).collect();
        let paths: Vec<&Path> = paths.into_iter().collect();
        for (path, rules) in paths.iter().zip(repo.merge_rules(worktree, &paths)?) {
            if rules.has_custom_driver {
                positions.retain(|edit, _| edit.path != *path);
            }
        }
        Ok(Self { positions })
    }

    /// Returns those of the files that git would leave unmerged. Each file is given as our change and theirs to one
    /// base. Returns `None` unless each has two different insertions.
    pub fn predict_conflicts(&self, files: &[[&'a Change; 2]]) -> Option<Vec<Unmerged>> {
        let mut unmerged = Vec::new();
        for [ours, theirs] in files {
            if ours.new_id == theirs.new_id {
                return None;
            }
            if self.position_of(ours)? == self.position_of(theirs)? {
                let stages = [&ours.old_id, &ours.new_id, &theirs.new_id].map(|id| {
                    Some(TreeEntry { mode: ours.old_mode, id: id.clone(), path: ours.path.clone() })
                });
                unmerged.push(Unmerged { path: ours.path.clone(), stages });
            }
        }
        // This is the order in which `Repo::merge_trees` lists them.
        unmerged.sort_by(|one, other| one.path.cmp(&other.path));
        Some(unmerged)
    }

    fn position_of(&self, change: &'a Change) -> Option<usize> {
        self.positions.get(&content_edit(change)?).copied()
    }
}

/// Returns `None` unless the change edits an existing regular file, and keeps its mode.
fn content_edit(change: &Change) -> Option<FileEdit<'_>> {
    let keeps_mode = change.old_mode == change.new_mode;
    if keeps_mode && change.is_regular_file_change() { Some(FileEdit::of(change)) } else { None }
}

/// Returns how many lines come before the one block that `new` has inserted into `old`. A block that fits in several
/// places is given the last, as in git. Returns `None` if anything else has changed, or if a diff might say so.
fn insertion_position(old: &[u8], new: &[u8]) -> Option<usize> {
    if pcc_merge::is_binary(old) || pcc_merge::is_binary(new) {
        return None;
    }
    let [old, new] =
        [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let (prefix, suffix) = common_prefix_and_suffix(&old, &new);
    if prefix + suffix != old.len() {
        return None;
    }

    // The histogram diff aligns the two texts on their rarest lines. It is sure to find this insertion if the lines
    // before it and those after it each include one that is unique, and the block repeats no unique line.
    let mut counts: HashMap<&[u8], usize> = HashMap::new();
    for line in &old {
        *counts.entry(line).or_default() += 1;
    }
    let has_unique_line = |lines: &[&[u8]]| lines.iter().any(|line| counts.get(line) == Some(&1));
    let is_anchored = |lines: &[&[u8]]| lines.is_empty() || has_unique_line(lines);

    let (before, after) = old.split_at(prefix);
    let block = &new[prefix..new.len() - suffix];
    if is_anchored(before) && is_anchored(after) && !has_unique_line(block) {
        Some(prefix)
    } else {
        None
    }
}

#[cfg(test)]
mod tests;
