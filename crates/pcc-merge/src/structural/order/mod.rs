//! Decides which entries a merged list has, and in which order. The contents of each entry are merged later.
//!
//! The entries that both sides left in place are *anchors*. They divide the list into *segments*, and each segment
//! is either resolved to a sequence of entries (`segment`) or becomes a conflict.

mod arms;
mod changes;
mod interleave;
pub mod precedence;
mod proximity;
pub mod routes;
mod segment;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::matching::{Matching, is_same_code};
use crate::analysis::{Entry, EntryList};
use crate::model::{BASE, OURS, PerSide, Rules, SIDES, Strategy, THEIRS, VERSIONS, other_side};
use crate::syntax::Node;
use crate::text::{hash_of, hash_without_whitespace};

pub use changes::Change;

/// One entry's index in the base, ours and theirs.
pub type Indexes = [Option<usize>; 3];

/// The entries of the base, ours and theirs between two anchors.
pub type Segment = [Range<usize>; 3];

/// A position in the merged list.
pub enum Slot {
    Entry(Indexes),
    Conflict(Segment),
}

/// Returns an entry as the base, ours and theirs have it.
pub fn versions_of<'a, 'b>(
    lists: &[EntryList<'a, 'b>; 3],
    indexes: &Indexes,
) -> [Option<&'b Entry<'a>>; 3] {
    VERSIONS.map(|version| indexes[version].map(|index| &lists[version].entries[index]))
}

/// Orders the entries of the three versions of one list.
pub struct OrderPlanner<'a, 'b> {
    parent: Node<'a>,
    is_set: bool,
    lists: &'b [EntryList<'a, 'b>; 3],
    pub matchings: PerSide<Matching>,
    /// For each entry that both sides added, its index on the other side by its index on this one.
    added_by_both: PerSide<HashMap<usize, usize>>,
    /// This is cached because finding out takes a pass over the list, and each segment may ask.
    is_kept_sorted: OnceCell<bool>,
    rules: &'b Rules,
    /// The strategies that the segments resolved so far have taken.
    pub strategies: BTreeSet<Strategy>,
}

impl<'a, 'b> OrderPlanner<'a, 'b> {
    pub fn new(parent: Node<'a>, lists: &'b [EntryList<'a, 'b>; 3], rules: &'b Rules) -> Self {
        let is_set = parent.is_set();
        let is_unordered = parent.is_unordered() || is_set;
        let matchings = PerSide::from_fn(|side| {
            Matching::new(&lists[BASE], &lists[side], is_unordered, rules.deadline)
        });
        Self {
            parent,
            is_set,
            lists,
            added_by_both: pair_additions(lists, &matchings),
            matchings,
            is_kept_sorted: OnceCell::new(),
            rules,
            strategies: BTreeSet::new(),
        }
    }

    /// Returns the merged list. Returns `None` if a conflict has no single place in it, or the deadline has passed.
    pub fn plan_slots(&mut self) -> Option<Vec<Slot>> {
        let lengths = self.lists.each_ref().map(|list| list.entries.len());
        let anchors: Vec<Indexes> = (0..lengths[BASE])
            .filter(|index| self.matchings.iter().all(|matching| matching.stays_in_place[*index]))
            .map(|index| self.indexes_of_base_entry(index))
            .collect();

        let mut slots = Vec::new();
        let mut placed = HashSet::new();
        let mut starts = [0; 3];
        // The last segment has no anchor after it.
        for anchor in anchors.into_iter().map(Some).chain([None]) {
            self.rules.check_time().ok()?;
            let ends = anchor.map_or(lengths, |indexes| indexes.map(Option::unwrap_or_default));
            let segment = VERSIONS.map(|version| starts[version]..ends[version]);

            if let Some(resolved) = self.resolve_segment(&segment)
                && self.rules.allow_all(&resolved.strategies)
            {
                self.strategies.extend(resolved.strategies);
                for indexes in resolved.entries {
                    // An entry is placed already if both sides moved or added it, to different places.
                    if placed.insert(indexes) {
                        slots.push(Slot::Entry(indexes));
                    } else if !self.entry(&indexes).commutes {
                        return None;
                    }
                }
            } else if self.has_entry_also_outside(&segment) {
                return None;
            } else {
                slots.push(Slot::Conflict(segment));
            }
            slots.extend(anchor.map(Slot::Entry));
            starts = ends.map(|end| end + 1);
        }
        Some(slots)
    }

    /// Returns the version that represents an entry: ours if ours has it, or else theirs, or else the base.
    fn representative(indexes: &Indexes) -> usize {
        SIDES.into_iter().find(|side| indexes[*side].is_some()).unwrap_or(BASE)
    }

    fn entry(&self, indexes: &Indexes) -> &'b Entry<'a> {
        let version = Self::representative(indexes);
        &self.lists[version].entries[indexes[version].unwrap_or(0)]
    }

    fn core_text(&self, indexes: &Indexes) -> &'b [u8] {
        self.lists[Self::representative(indexes)].core_text(self.entry(indexes))
    }

    fn indexes_of_base_entry(&self, index: usize) -> Indexes {
        [Some(index), self.matchings[OURS].in_side[index], self.matchings[THEIRS].in_side[index]]
    }

    fn indexes_of_side_entry(&self, side: usize, index: usize) -> Indexes {
        if let Some(in_base) = self.matchings[side].in_base[index] {
            return self.indexes_of_base_entry(in_base);
        }
        let mut indexes = [None; 3];
        indexes[side] = Some(index);
        indexes[other_side(side)] = self.added_by_both[side].get(&index).copied();
        indexes
    }

    /// Whether a side no longer has an entry of the base.
    fn has_removed(&self, side: usize, in_base: usize) -> bool {
        self.matchings[side].in_side[in_base].is_none()
    }

    /// Whether a side changed more than the layout of an entry of the base.
    fn has_edited(&self, side: usize, in_base: usize) -> bool {
        let Some(in_side) = self.matchings[side].in_side[in_base] else { return false };
        let old = &self.lists[BASE].entries[in_base];
        let new = &self.lists[side].entries[in_side];
        let comment_hashes = |version: usize, entry: &Entry| {
            [&entry.leading, &entry.trailing_comment]
                .map(|range| hash_without_whitespace(&self.lists[version].text[range.clone()]))
        };
        if old.hash != new.hash || comment_hashes(BASE, old) != comment_hashes(side, new) {
            return true;
        }
        // A space can have a meaning: in a string, in a selector, or before a line of a block.
        let Some((old, new)) = old.node.zip(new.node) else { return false };
        old.text() != new.text() && !is_same_code(old, new)
    }

    /// Whether some version has one of a segment's entries outside that segment.
    fn has_entry_also_outside(&self, segment: &Segment) -> bool {
        let is_outside = |indexes: Indexes| {
            VERSIONS.into_iter().any(|version| {
                indexes[version].is_some_and(|index| !segment[version].contains(&index))
            })
        };
        segment[BASE].clone().any(|index| is_outside(self.indexes_of_base_entry(index)))
            || SIDES.into_iter().any(|side| {
                segment[side]
                    .clone()
                    .any(|index| is_outside(self.indexes_of_side_entry(side, index)))
            })
    }

    /// Returns an id for each entry, which is equal for an entry that both sides have put in one segment.
    fn ids(&self, entries: &[Indexes]) -> Vec<u64> {
        let id = |indexes: &Indexes| match indexes {
            [None, Some(_), None] | [None, None, Some(_)] => self.entry(indexes).hash,
            _ => hash_of(indexes),
        };
        entries.iter().map(id).collect()
    }
}

/// Pairs the entries that both sides added, where their order means nothing.
fn pair_additions(
    lists: &[EntryList; 3],
    matchings: &PerSide<Matching>,
) -> PerSide<HashMap<usize, usize>> {
    let mut by_identity: HashMap<u64, PerSide<Vec<usize>>> = HashMap::new();
    for side in SIDES {
        for (index, entry) in lists[side].entries.iter().enumerate() {
            if matchings[side].in_base[index].is_none() && entry.is_element() && entry.commutes {
                // Two imports from one module can both be kept, while two definitions of one name cannot.
                let identity = match &entry.key {
                    Some(key) if !entry.is_import() => hash_of(key),
                    _ => entry.hash,
                };
                by_identity.entry(identity).or_default()[side].push(index);
            }
        }
    }

    let mut pairs = PerSide::<HashMap<usize, usize>>::default();
    for indexes in by_identity.into_values() {
        if let [ours] = indexes[OURS][..]
            && let [theirs] = indexes[THEIRS][..]
        {
            pairs[OURS].insert(ours, theirs);
            pairs[THEIRS].insert(theirs, ours);
        }
    }
    pairs
}
