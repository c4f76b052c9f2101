//! Merges an entry or a file that both sides added, so that no base shows what each meant to change.

use std::cell::Cell;
use std::collections::HashSet;

use super::TreeMerger;
use crate::analysis::{Entry, SideChanges, entries_of};
use crate::model::{Limit, MAX_DEPTH, Merged, OURS, Strategy, THEIRS};
use crate::structural::matching::is_same_code;
use crate::syntax::{Node, VOCABULARY};

impl TreeMerger<'_> {
    /// `texts` are the entry's versions, reindented. That of the base is empty.
    pub(super) fn merge_added(
        &self,
        ours: Node,
        theirs: Node,
        texts: [&[u8]; 3],
        depth: usize,
    ) -> Result<Merged, Limit> {
        if is_same_code(ours, theirs) && self.rules.allow(Strategy::Reformatted) {
            return Ok(Merged::resolved_by(Strategy::Reformatted, texts[OURS]));
        }
        let is_reindented = texts[OURS] != ours.text() || texts[THEIRS] != theirs.text();
        if !is_reindented && let Some(union) = self.union_of_definitions(ours, theirs, depth)? {
            return Ok(union);
        }
        // Neither side may win, although the lines of one may be those of the other and a few more.
        self.record_hazard();
        Ok(Merged::conflict(texts))
    }

    /// Merges a file that both sides created into one that has the definitions or the keys of both.
    pub(super) fn merge_new_files(&self, ours: Node, theirs: Node) -> Result<Merged, Limit> {
        if !ours.is_atomic()
            && !theirs.is_atomic()
            && let Some(union) = self.union_of_children(ours, theirs, 0)?
        {
            let mut merged = Merged::default();
            merged.push(&self.texts[OURS][..ours.range().start]);
            merged.append(union);
            merged.push(&self.texts[OURS][ours.range().end..]);
            return Ok(merged);
        }
        Ok(Merged::conflict(self.texts))
    }

    /// Two definitions of one name add up if that name only collects things, as a module or a table of dependencies
    /// does. Two other records of one name are likely to add up if they have no key in common.
    fn union_of_definitions(
        &self,
        ours: Node,
        theirs: Node,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let language = ours.language();
        let name = ours.key().map(|key| key.name).unwrap_or_default();
        let last_name = name.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        let is_container = language.is_prose
            || !language.is_data && !ours.ancestors().any(|outer| outer.is_cascade())
            || VOCABULARY.container_keys.contains(last_name);
        if is_container {
            return self.union_if_open(ours, theirs, depth);
        }

        if !self.rules.allow(Strategy::BothInserted)
            || !top_level_keys(ours).is_disjoint(&top_level_keys(theirs))
        {
            return Ok(None);
        }
        let Some(mut union) = self.union_if_open(ours, theirs, depth)? else { return Ok(None) };
        union.strategies.insert(Strategy::BothInserted);
        Ok(Some(union))
    }

    /// Returns one table, section or module with the contents of both, if its kind allows that and none conflict.
    pub(super) fn union_if_open(
        &self,
        ours: Node,
        theirs: Node,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if ours.is_open() { self.union_of_children(ours, theirs, depth) } else { Ok(None) }
    }

    fn union_of_children(
        &self,
        ours: Node,
        theirs: Node,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        if ours.kind() != theirs.kind() {
            return Ok(None);
        }
        let our_entries = entries_of(ours, self.texts[OURS], ours.range());
        let their_entries = entries_of(theirs, self.texts[THEIRS], theirs.range());
        let full_text = |side: usize, entry: &Entry| &self.texts[side][entry.full_range()];

        // If the nodes differ in only one child, such as their bodies, the union is made of that child.
        let mut pairs = our_entries.iter().zip(&their_entries);
        if let Some((our_entry, their_entry)) = pairs.find(|(our_entry, their_entry)| {
            full_text(OURS, our_entry) != full_text(THEIRS, their_entry)
        }) && !our_entry.commutes
            && let Some((our_child, their_child)) = our_entry.node.zip(their_entry.node)
            && let [before, after] = text_around(our_entry, ours)
            && [before, after] == text_around(their_entry, theirs)
        {
            let Some(union) = self.union_if_open(our_child, their_child, depth + 1)? else {
                return Ok(None);
            };
            let mut merged = Merged::default();
            merged.push(before);
            merged.append(union);
            merged.push(after);
            return Ok(Some(merged));
        }

        // What has a fixed position, as brackets and headings have, must be the same in both, and serves as the base.
        let base_entries: Vec<_> =
            our_entries.iter().filter(|entry| !entry.commutes).cloned().collect();
        let our_fixed = base_entries.iter().map(|entry| full_text(OURS, entry));
        let their_fixed = their_entries
            .iter()
            .filter(|entry| !entry.commutes)
            .map(|entry| full_text(THEIRS, entry));
        if !our_fixed.eq(their_fixed) {
            return Ok(None);
        }

        let changes =
            SideChanges::new([b"", self.texts[OURS], self.texts[THEIRS]], self.rules.deadline);
        let merger = TreeMerger {
            texts: [self.texts[OURS], self.texts[OURS], self.texts[THEIRS]],
            changes: &changes,
            has_base: false,
            hazard_count: Cell::new(0),
            ..*self
        };
        let entries = [base_entries, our_entries, their_entries];
        let ranges = [ours.range(), ours.range(), theirs.range()];
        Ok(merger.merge_lists(ours, &entries, &ranges, depth + 1)?.filter(Merged::is_clean))
    }
}

/// Returns the text of a node before one of its entries, and the text after it.
fn text_around<'a>(entry: &Entry, parent: Node<'a>) -> [&'a [u8]; 2] {
    let range = parent.range();
    [&parent.source()[range.start..entry.core.start], &parent.source()[entry.core.end..range.end]]
}

/// Returns the names of the keys at the first level inside a record.
fn top_level_keys(record: Node) -> HashSet<Vec<u8>> {
    let mut names = HashSet::new();
    record.walk(0, |node, &depth| match node.key() {
        Some(key) if depth > 0 => {
            names.insert(key.name);
            None
        }
        _ => Some(depth + 1),
    });
    names
}
