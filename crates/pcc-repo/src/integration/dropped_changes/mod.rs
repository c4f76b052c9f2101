//! Finds the changes of either side that are missing from a merge which an agent has made, as after `git rebase --skip`,
//! `git merge -s ours` or `git checkout --theirs`. It only reads.
//!
//! This file compares the versions as whole files, and `text` looks inside those that both have changed.

mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Change, Repo};
use pcc_merge::is_binary;
use pcc_merge::syntax::file_kinds;

use text::{Edit, NewText};

/// How many of a result's newest commits are searched for a change that was taken out on purpose.
const MAX_COMMITS_SEARCHED: usize = 20;
/// How many of the files that the agent has written are searched for lines that it moved there.
const MAX_FILES_SEARCHED: usize = 200;

/// How a side's change to a file is missing from the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The agent has written something else in the place of a small part, or chosen the other side where both changed
    /// one thing. That may well be the right resolution.
    Replaced,
    /// The change was undone or overwritten, where no resolution needed that.
    Dropped,
}

/// The commits that an agent was asked to bring together.
pub struct Sides<'a> {
    pub repo: &'a Repo,
    /// The commit with the files from which the session's own work starts.
    pub base: &'a Oid,
    pub target: &'a Oid,
    pub session: &'a Oid,
}

/// The files that each version has changed since the base.
struct Changes {
    of_side: HashMap<PathBuf, Change>,
    of_other: HashMap<PathBuf, Change>,
    of_result: HashMap<PathBuf, Change>,
}

impl Sides<'_> {
    /// Returns the files in which `result` lacks a change of the target's.
    pub fn losses_of_target(&self, result: &Oid) -> Result<BTreeMap<PathBuf, Loss>> {
        self.losses(self.target, self.session, result)
    }

    /// Returns the files in which `result` lacks a change of the session's.
    pub fn losses_of_session(&self, result: &Oid) -> Result<BTreeMap<PathBuf, Loss>> {
        self.losses(self.session, self.target, result)
    }

    pub fn dropped_from_target(&self, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        Ok(only_dropped(self.losses_of_target(result)?))
    }

    /// Leaves out the changes that were brought onto the target and then taken out by a commit of their own. The
    /// history keeps those, with the reason.
    pub fn dropped_from_session_without_a_trace(&self, result: &Oid) -> Result<BTreeSet<PathBuf>> {
        let mut dropped = only_dropped(self.losses_of_session(result)?);
        let given = [self.target.clone(), self.session.clone()];
        let commits = self.repo.commits_in_range(result, &given)?;
        for commit in commits.iter().rev().skip(1).take(MAX_COMMITS_SEARCHED) {
            if !dropped.is_empty() && self.repo.is_ancestor(self.target, &commit.id)? {
                dropped = &dropped & &only_dropped(self.losses_of_session(&commit.id)?);
            }
        }
        Ok(dropped)
    }

    fn losses(&self, side: &Oid, other: &Oid, result: &Oid) -> Result<BTreeMap<PathBuf, Loss>> {
        let changes = Changes {
            of_side: self.changes_by_path(side)?,
            of_other: self.changes_by_path(other)?,
            of_result: self.changes_by_path(result)?,
        };
        let mut new_text = NewText::default();
        for path in changes.written_by_agent().take(MAX_FILES_SEARCHED) {
            let [written, one, another] = [result, side, other]
                .map(|commit| self.repo.file_at(commit, path).unwrap_or_default());
            new_text.add(&written, [&one, &another]);
        }

        let mut losses = BTreeMap::new();
        for (path, change) in &changes.of_side {
            let is_kept = changes.of_result.get(path).is_some_and(|in_result| {
                in_result.new_id == change.new_id && in_result.new_mode == change.new_mode
            });
            if is_kept {
                continue;
            }
            let texts = [self.base, side, result]
                .map(|commit| self.repo.file_at(commit, path).unwrap_or_default());
            let [base, side, result] = &texts;
            let edit = Edit { base, side, result, new_text: &new_text };
            if let Some(loss) = changes.loss_of(change, &edit) {
                losses.insert(path.clone(), loss);
            }
        }
        Ok(losses)
    }

    fn changes_by_path(&self, commit: &Oid) -> Result<HashMap<PathBuf, Change>> {
        let changes = self.repo.changes(self.base, commit)?;
        Ok(changes.into_iter().map(|change| (change.path.clone(), change)).collect())
    }
}

impl Changes {
    /// Returns the files of the result that neither side has in that form.
    fn written_by_agent(&self) -> impl Iterator<Item = &PathBuf> {
        let is_written = |change: &&Change| {
            let has_it = |side: &HashMap<PathBuf, Change>| {
                side.get(&change.path).is_some_and(|its| its.new_id == change.new_id)
            };
            change.new_mode != 0 && !has_it(&self.of_side) && !has_it(&self.of_other)
        };
        self.of_result.values().filter(is_written).map(|change| &change.path)
    }

    /// Judges one file of the side's that the result has in another form.
    fn loss_of(&self, change: &Change, edit: &Edit) -> Option<Loss> {
        let other = self.of_other.get(&change.path);
        let was_moved = || self.was_file_moved(change) || edit.were_added_lines_moved();
        let Some(in_result) = self.of_result.get(&change.path) else {
            return if was_moved() { None } else { Some(Loss::Dropped) };
        };

        if change.new_mode == 0 {
            // The side has deleted a file that the result has.
            Some(if other.is_some() { Loss::Replaced } else { Loss::Dropped })
        } else if in_result.new_mode == 0 && was_moved() {
            None
        } else if in_result.new_mode == 0 {
            let has_other_deleted_it = other.is_some_and(|other| other.new_mode == 0);
            Some(if has_other_deleted_it { Loss::Replaced } else { Loss::Dropped })
        } else if change.new_mode != change.old_mode && in_result.new_mode == change.old_mode {
            Some(Loss::Dropped)
        } else if in_result.new_id == change.new_id || change.new_id == change.old_id {
            None
        } else if !change.is_regular_file_change() || is_binary(edit.side) || edit.is_unreadable() {
            let is_dropped = in_result.new_id == change.old_id;
            Some(if is_dropped { Loss::Dropped } else { Loss::Replaced })
        } else if other.is_some_and(|other| other.new_id == in_result.new_id) {
            edit.loss_where_other_side_was_taken()
        } else if is_lock_file(&change.path) {
            // A lock file that its tool has written again rightly lacks what nothing needs any more.
            None
        } else {
            edit.loss()
        }
    }

    /// Whether the agent has added a file with the same contents, or with the same name in another folder.
    fn was_file_moved(&self, change: &Change) -> bool {
        let is_new_place = |new: &&Change| {
            new.old_mode == 0
                && !self.of_side.contains_key(&new.path)
                && !self.of_other.contains_key(&new.path)
        };
        let mut new_places = self.of_result.values().filter(is_new_place);
        change.new_mode != 0
            && new_places.any(|new| {
                new.new_id == change.new_id || new.path.file_name() == change.path.file_name()
            })
    }
}

fn only_dropped(losses: BTreeMap<PathBuf, Loss>) -> BTreeSet<PathBuf> {
    losses.into_iter().filter(|(_, loss)| *loss == Loss::Dropped).map(|(path, _)| path).collect()
}

fn is_lock_file(path: &Path) -> bool {
    file_kinds::lock_command(path).is_some()
}
