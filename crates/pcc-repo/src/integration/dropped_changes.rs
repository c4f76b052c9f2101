//! Finds the changes of either side that are missing from a merge which an agent has made, as after `git rebase --skip`,
//! `git merge -s ours` or `git checkout --theirs`. It only reads.
//!
//! A change is *dropped* if the result has the base's version in its place. Whatever the agent has written there
//! instead, and whichever side it chose where both changed one place, is its resolution and is not judged here.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Change, Repo};
use pcc_merge::line_merge_preferring_ours;
use pcc_merge::syntax::file_kinds;

use crate::merging::versions::VersionReader;

/// How many of a result's newest commits are searched for a change that was taken out on purpose.
const MAX_COMMITS_SEARCHED: usize = 20;

/// The commits that an agent was asked to bring together.
pub struct Sides<'a> {
    pub repo: &'a Repo,
    /// The commit with the files from which the session's own work starts.
    pub base: &'a Oid,
    pub target: &'a Oid,
    pub session: &'a Oid,
}

impl Sides<'_> {
    /// Returns the files in which `result` lacks a change of the target's.
    pub fn dropped_from_target(&self, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        self.dropped(self.target, self.session, result)
    }

    /// Returns the files in which `result` lacks a change of the session's.
    pub fn dropped_from_session(&self, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        self.dropped(self.session, self.target, result)
    }

    /// Does the same, but leaves out the changes that were brought onto the target and then taken out by a commit of
    /// their own. The history keeps those, with the reason.
    pub fn dropped_from_session_without_a_trace(&self, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        let mut dropped = self.dropped_from_session(result)?;
        let given = [self.target.clone(), self.session.clone()];
        let commits = self.repo.commits_in_range(result, &given)?;
        for commit in commits.iter().rev().skip(1).take(MAX_COMMITS_SEARCHED) {
            if !dropped.is_empty() && self.repo.is_ancestor(self.target, &commit.id)? {
                dropped = &dropped & &self.dropped_from_session(&commit.id)?;
            }
        }
        Ok(dropped)
    }

    fn dropped(&self, side: &Oid, other_side: &Oid, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        let of_side = self.changes_by_path(side)?;
        let of_other = self.changes_by_path(other_side)?;
        let of_result = self.changes_by_path(result)?;
        let is_new_place = |change: &&Change| {
            change.old_mode == 0
                && !of_side.contains_key(&change.path)
                && !of_other.contains_key(&change.path)
        };
        let new_places: Vec<_> = of_result.values().filter(is_new_place).collect();
        let was_moved = |change: &Change| {
            new_places.iter().any(|new| {
                new.new_id == change.new_id || new.path.file_name() == change.path.file_name()
            })
        };

        let mut dropped = BTreeSet::new();
        for (path, change) in &of_side {
            let other = of_other.get(path);
            let is_dropped = match of_result.get(path) {
                None => change.old_mode != 0 || !was_moved(change),
                Some(in_result) if change.new_mode == 0 => {
                    other.is_none() && in_result.new_mode != 0
                }
                Some(in_result) if in_result.new_mode == 0 => {
                    other.is_none_or(|other| other.new_mode != 0) && !was_moved(change)
                }
                Some(in_result) => self.lacks_edit(change, other, in_result),
            };
            if is_dropped {
                dropped.insert(path.clone());
            }
        }
        Ok(dropped)
    }

    fn changes_by_path(&self, commit: &Oid) -> Result<HashMap<PathBuf, Change>> {
        let changes = self.repo.changes(self.base, commit)?;
        Ok(changes.into_iter().map(|change| (change.path.clone(), change)).collect())
    }

    /// Whether a file that both the side and the result have changed lacks a part of the side's change.
    fn lacks_edit(&self, change: &Change, other: Option<&Change>, in_result: &Change) -> bool {
        if change.new_mode != change.old_mode && in_result.new_mode == change.old_mode {
            return true;
        }
        if in_result.new_id == change.new_id
            || !change.is_regular_file_change()
            || !in_result.is_regular_file_change()
        {
            return false;
        }
        let is_other_sides_file = other.is_some_and(|other| other.new_id == in_result.new_id);
        // A lock file that its tool has written again rightly lacks what nothing needs any more.
        if is_lock_file(&change.path) && !is_other_sides_file {
            return false;
        }

        let base = if change.old_mode == 0 { None } else { Some(&change.old_id) };
        let texts = VersionReader::new(self.repo).read(base, &in_result.new_id, &change.new_id);
        let Some([base, result, side]) = texts else { return false };
        // Merging the side in again changes nothing, unless the result has the base's lines where the side has others.
        let Some(merged_again) = line_merge_preferring_ours([&base, &result, &side]) else {
            return false;
        };
        if is_other_sides_file {
            return merged_again != result;
        }
        // Lines may have been moved, and a removed line such as an import may be needed again.
        !lines_of(&merged_again).is_subset(&lines_of(&result))
    }
}

fn is_lock_file(path: &Path) -> bool {
    file_kinds::lock_command(path).is_some()
}

fn lines_of(text: &[u8]) -> HashSet<&[u8]> {
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).collect()
}
