//! Lists the paths at which two trees differ, without looking for renames.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use gix_diff::tree::{Recorder, Visit, visit};
use gix_hash::ObjectId;
use gix_object::bstr::BStr;
use gix_object::tree::EntryMode;
use gix_object::{Kind, TreeRefIter};
use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use super::{GITLINK, ObjectReader, SYMLINK, TREE, TreeEntry};
use crate::command::{path_from_bytes, records, unexpected_output};
use crate::odb::{from_gix_id, to_gix_id};
use crate::repo::Repo;

/// The most that the listing of one diff may take, which is enough for about 200,000 changed paths.
pub(super) const MAX_LISTING_BYTES: u64 = 32 << 20;
/// What one change counts for in a listing, besides its path.
const BYTES_PER_CHANGE: u64 = 100;

/// A path that two trees have in different versions, or that only one of them has.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    /// This is 0 where the path is added.
    pub old_mode: u32,
    /// This is 0 where the path is deleted.
    pub new_mode: u32,
    pub old_id: Oid,
    pub new_id: Oid,
}

impl Change {
    /// Whether neither side is a symbolic link or a submodule.
    pub fn is_regular_file_change(&self) -> bool {
        [self.old_mode, self.new_mode].iter().all(|mode| ![SYMLINK, GITLINK].contains(mode))
    }

    pub fn is_addition(&self) -> bool {
        self.old_mode == 0
    }

    pub fn is_deletion(&self) -> bool {
        self.new_mode == 0
    }

    /// Whether it is a change of a folder, of which [`Repo::visit_changes`] tells too.
    pub(crate) fn is_folder(&self) -> bool {
        self.old_mode == TREE || self.new_mode == TREE
    }

    /// Returns the edit that makes this change.
    pub fn new_entry(&self) -> TreeEntry {
        TreeEntry { mode: self.new_mode, id: self.new_id.clone(), path: self.path.clone() }
    }

    /// Reads the output of `git diff --raw -z --no-renames --no-abbrev`.
    pub(crate) fn parse_list(output: &[u8]) -> Result<Vec<Self>> {
        let records: Vec<&[u8]> = records(output).collect();
        let mut changes = Vec::new();
        for [header, path] in records.as_chunks().0 {
            let header = String::from_utf8_lossy(header);
            let words: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _status] = words[..] else {
                return Err(unexpected_output(format!("git diff printed {header:?}")));
            };
            changes.push(Self {
                path: path_from_bytes(path),
                old_mode: u32::from_str_radix(old_mode, 8).unwrap_or(0),
                new_mode: u32::from_str_radix(new_mode, 8).unwrap_or(0),
                old_id: Oid::parse(old_id)?,
                new_id: Oid::parse(new_id)?,
            });
        }
        Ok(changes)
    }
}

/// How much more one or several diffs may list. A few nested trees from a sandbox can name billions of paths.
pub(crate) struct ListingLimit {
    remaining_bytes: u64,
    pub is_exceeded: bool,
}

impl ListingLimit {
    pub fn for_one_diff() -> Self {
        Self { remaining_bytes: MAX_LISTING_BYTES, is_exceeded: false }
    }

    pub fn for_many_diffs() -> Self {
        Self { remaining_bytes: 8 * MAX_LISTING_BYTES, is_exceeded: false }
    }

    pub fn none() -> Self {
        Self { remaining_bytes: u64::MAX, is_exceeded: false }
    }
}

impl Repo {
    /// Returns every file, link and submodule that differs between two commits or trees, in git's order.
    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>> {
        self.changes_within(from, to, &mut ListingLimit::for_one_diff())
    }

    /// Returns the changes for each pair of an old and a new commit or tree.
    pub fn changes_for_pairs(&self, pairs: &[(&Oid, &Oid)]) -> Result<Vec<Vec<Change>>> {
        let mut limit = ListingLimit::for_many_diffs();
        pairs.iter().map(|(from, to)| self.changes_within(from, to, &mut limit)).collect()
    }

    /// Returns the paths at which two commits or trees differ.
    pub fn paths_that_differ(&self, from: &Oid, to: &Oid) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changes(from, to)?.into_iter().map(|change| change.path).collect())
    }

    fn changes_within(
        &self,
        from: &Oid,
        to: &Oid,
        limit: &mut ListingLimit,
    ) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.visit_changes(from, to, limit, |change| {
            if !change.is_folder() {
                changes.push(change);
            }
            ControlFlow::Continue(())
        })?;
        // Git orders whole paths by their bytes, which `Path` does not.
        changes.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        Ok(changes)
    }

    /// Calls a function for each change between two commits or trees, in no fixed order, until it breaks. Changed
    /// folders are included, and count towards the limit, so that nested empty folders reach it too.
    pub(crate) fn visit_changes(
        &self,
        from: &Oid,
        to: &Oid,
        limit: &mut ListingLimit,
        on_change: impl FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        let old_id = self.peel(to_gix_id(from), Kind::Tree)?;
        let new_id = self.peel(to_gix_id(to), Kind::Tree)?;
        if old_id == new_id {
            return Ok(());
        }
        let old_tree = self.read_object(old_id)?;
        let new_tree = self.read_object(new_id)?;

        let reader = ObjectReader::new(self);
        let mut visitor = ChangeVisitor { path_tracker: Recorder::default(), limit, on_change };
        let result = gix_diff::tree(
            TreeRefIter::from_bytes(&old_tree.data, old_id.kind()),
            TreeRefIter::from_bytes(&new_tree.data, new_id.kind()),
            gix_diff::tree::State::default(),
            &reader,
            &mut visitor,
        );
        match result {
            Err(gix_diff::tree::Error::Cancelled) if limit.is_exceeded => {
                Err(Error::environment("the number of changed paths is over the limit")
                    .hint("commit fewer files: list what is generated in .gitignore"))
            }
            Err(gix_diff::tree::Error::Cancelled) => Ok(()),
            result => reader.convert(result),
        }
    }
}

/// Turns what gitoxide's diff finds into [`Change`]s.
struct ChangeVisitor<'a, F> {
    /// This only keeps track of the current path, and records nothing.
    path_tracker: Recorder,
    limit: &'a mut ListingLimit,
    on_change: F,
}

impl<F: FnMut(Change) -> ControlFlow<()>> Visit for ChangeVisitor<'_, F> {
    fn pop_front_tracked_path_and_set_current(&mut self) {
        self.path_tracker.pop_front_tracked_path_and_set_current();
    }

    fn push_back_tracked_path_component(&mut self, component: &BStr) {
        self.path_tracker.push_back_tracked_path_component(component);
    }

    fn push_path_component(&mut self, component: &BStr) {
        self.path_tracker.push_path_component(component);
    }

    fn pop_path_component(&mut self) {
        self.path_tracker.pop_path_component();
    }

    fn visit(&mut self, change: visit::Change) -> ControlFlow<()> {
        let path = self.path_tracker.path();
        match self.limit.remaining_bytes.checked_sub(BYTES_PER_CHANGE + path.len() as u64) {
            Some(remaining) => self.limit.remaining_bytes = remaining,
            None => {
                self.limit.is_exceeded = true;
                return ControlFlow::Break(());
            }
        }

        // Old trees may hold modes such as 100664, which git reads as 100644.
        let side = |mode: EntryMode, id: ObjectId| (mode.kind() as u32, id);
        let absent = (0, change.oid().kind().null());
        let (old, new) = match change {
            visit::Change::Addition { entry_mode, oid, .. } => (absent, side(entry_mode, oid)),
            visit::Change::Deletion { entry_mode, oid, .. } => (side(entry_mode, oid), absent),
            visit::Change::Modification { previous_entry_mode, previous_oid, entry_mode, oid } => {
                (side(previous_entry_mode, previous_oid), side(entry_mode, oid))
            }
        };
        if old == new {
            return ControlFlow::Continue(());
        }
        let (old_mode, old_id) = old;
        let (new_mode, new_id) = new;
        (self.on_change)(Change {
            path: path_from_bytes(path),
            old_mode,
            new_mode,
            old_id: from_gix_id(old_id),
            new_id: from_gix_id(new_id),
        })
    }
}
