//! Resolves one segment of a list, which lies between two entries that both sides left in place.

use std::collections::HashSet;
use std::ops::Range;

use pcc_core::sequence::common_prefix_and_suffix;

use super::{Indexes, OrderPlanner, Segment, routes};
use crate::analysis::{Entry, EntryList, holds_statements};
use crate::model::{BASE, OURS, PerSide, SIDE_PAIRS, SIDES, Strategy, THEIRS, other_side};
use crate::syntax::Node;
use crate::text::{contains_bytes, is_subsequence, scan};

/// How many of the entries that one edit removed are searched for elsewhere in its list.
const MAX_SEARCHED_REMOVALS: usize = 20;

/// The entries of a merged segment, and the strategies that it took.
pub struct ResolvedSegment {
    pub entries: Vec<Indexes>,
    pub strategies: Vec<Strategy>,
}

/// One side's replacement of a run of the base's entries. Either part may be empty.
struct ListEdit {
    side: usize,
    removed: Range<usize>,
    added: Vec<Indexes>,
}

impl OrderPlanner<'_, '_> {
    /// Returns `None` if the segment is a conflict.
    pub(super) fn resolve_segment(&self, segment: &Segment) -> Option<ResolvedSegment> {
        if self.has_modify_delete_conflict(segment) {
            return None;
        }
        let move_strategies = self.strategies_for_moves(segment)?;

        let edits = SegmentEdits::new(self, segment);
        let mut resolved = if edits.are_all_by_one_side() {
            ResolvedSegment { entries: edits.additions_in_base_order(), strategies: Vec::new() }
        } else {
            edits.combine()?
        };
        resolved.strategies.extend(move_strategies);
        Some(resolved)
    }

    /// Returns the base's indexes of the old entries that a side has in a segment.
    fn old_entries_in(&self, side: usize, segment: &Segment) -> impl Iterator<Item = usize> {
        segment[side].clone().filter_map(move |index| self.matchings[side].in_base[index])
    }

    /// Whether one side edited an entry that the other removed.
    fn has_modify_delete_conflict(&self, segment: &Segment) -> bool {
        SIDE_PAIRS.into_iter().any(|(side, other)| {
            let mut in_base = segment[BASE].clone().chain(self.old_entries_in(side, segment));
            in_base.any(|index| self.has_removed(other, index) && self.has_edited(side, index))
        })
    }

    /// Returns what it takes to accept the entries that were moved into a segment, or `None` if that is a conflict.
    fn strategies_for_moves(&self, segment: &Segment) -> Option<Vec<Strategy>> {
        let mut strategies = Vec::new();
        for (side, other) in SIDE_PAIRS {
            for index in self.old_entries_in(side, segment) {
                if self.matchings[side].stays_in_place[index] {
                    continue;
                }
                let is_removed = self.has_removed(other, index);
                if is_removed && !self.lists[BASE].entries[index].commutes {
                    return None;
                }
                if is_removed || self.has_edited(other, index) {
                    strategies.push(Strategy::Moved);
                }
            }
        }
        Some(strategies)
    }

    /// Returns a side's edits to a segment, which lie between the entries that the side left in place.
    fn edits_by(&self, side: usize, segment: &Segment) -> Vec<ListEdit> {
        let matching = &self.matchings[side];
        let in_place = segment[BASE]
            .clone()
            .filter(|index| matching.stays_in_place[*index])
            .filter_map(|index| Some((index, matching.in_side[index]?)));
        // An entry that this side only moved is dropped if the other side removed it.
        let is_kept =
            |indexes: &Indexes| indexes[BASE].is_none() || indexes[other_side(side)].is_some();

        let mut edits = Vec::new();
        let mut base_start = segment[BASE].start;
        let mut side_start = segment[side].start;
        for (base_end, side_end) in in_place.chain([(segment[BASE].end, segment[side].end)]) {
            let added: Vec<Indexes> = (side_start..side_end)
                .map(|index| self.indexes_of_side_entry(side, index))
                .filter(is_kept)
                .collect();
            if base_start < base_end || !added.is_empty() {
                edits.push(ListEdit { side, removed: base_start..base_end, added });
            }
            base_start = base_end + 1;
            side_start = side_end + 1;
        }
        edits
    }
}

/// Both sides' edits to one segment.
struct SegmentEdits<'p, 'a, 'b> {
    planner: &'p OrderPlanner<'a, 'b>,
    segment: &'p Segment,
    /// The edits are in the order of the base.
    edits: Vec<ListEdit>,
    added: PerSide<Vec<Indexes>>,
}

impl<'p, 'a, 'b> SegmentEdits<'p, 'a, 'b> {
    fn new(planner: &'p OrderPlanner<'a, 'b>, segment: &'p Segment) -> Self {
        let mut edits: Vec<ListEdit> =
            SIDES.into_iter().flat_map(|side| planner.edits_by(side, segment)).collect();
        edits.sort_by_key(|edit| (edit.removed.start, edit.removed.end));

        let mut added = PerSide::<Vec<Indexes>>::default();
        for edit in &edits {
            added[edit.side].extend(&edit.added);
        }
        Self { planner, segment, edits, added }
    }

    fn are_all_by_one_side(&self) -> bool {
        self.edits.iter().all(|edit| edit.side == self.edits[0].side)
    }

    fn additions_in_base_order(&self) -> Vec<Indexes> {
        self.edits.iter().flat_map(|edit| edit.added.iter().copied()).collect()
    }

    /// Returns the base's entries in the segment, and the entries that the sides added.
    fn involved(&self) -> impl Iterator<Item = Indexes> {
        let old = self.segment[BASE].clone().map(|index| self.planner.indexes_of_base_entry(index));
        old.chain(self.added.iter().flatten().copied())
    }

    fn involved_entries(&self) -> impl Iterator<Item = &'b Entry<'a>> {
        self.involved().map(|indexes| self.planner.entry(&indexes))
    }

    /// Combines the edits when both sides have some. Returns `None` for a conflict.
    fn combine(&self) -> Option<ResolvedSegment> {
        let planner = self.planner;
        let commutes = self.order_is_irrelevant();
        let are_disjoint = self.edits.windows(2).all(|pair| {
            pair[0].removed.end <= pair[1].removed.start && pair[0].removed != pair[1].removed
        });
        if are_disjoint && !commutes && self.disjoint_edits_interact() {
            return None;
        }

        let ours = &self.added[OURS];
        let theirs = &self.added[THEIRS];
        let our_ids = planner.ids(ours);
        let their_ids = planner.ids(theirs);
        let (entries, strategy) = if are_disjoint && commutes {
            (self.additions_in_base_order(), Some(Strategy::NeighbouringMembers))
        } else if are_disjoint && !have_id_in_common(&our_ids, &their_ids) {
            (self.additions_in_base_order(), Some(Strategy::AddedBesideRemoved))
        } else if our_ids == their_ids {
            let strategy =
                if self.both_removed_everything() { None } else { Some(Strategy::BothRemoved) };
            (planner.interleave(ours, theirs), strategy)
        } else if ours.is_empty() || theirs.is_empty() {
            let strategy =
                if self.is_imports_or_set() { Strategy::Imports } else { Strategy::AddedInRemoved };
            (self.additions_in_base_order(), Some(strategy))
        } else if is_subsequence(&our_ids, &their_ids) || is_subsequence(&their_ids, &our_ids) {
            (planner.interleave(ours, theirs), Some(Strategy::Contains))
        } else {
            let strategy = self.strategy_for_different_additions(commutes, &our_ids, &their_ids)?;
            (planner.arrange(ours, theirs)?, Some(strategy))
        };
        Some(ResolvedSegment { entries, strategies: strategy.into_iter().collect() })
    }

    /// Returns the strategy for keeping what both sides added at one place, or `None` if that is a conflict.
    fn strategy_for_different_additions(
        &self,
        commutes: bool,
        our_ids: &[u64],
        their_ids: &[u64],
    ) -> Option<Strategy> {
        let planner = self.planner;
        let parent = planner.parent;
        let only_adds_elements =
            self.segment[BASE].is_empty() && !self.involved_entries().any(Entry::is_delimiter);
        if !commutes && !only_adds_elements {
            return None;
        }

        let is_removed_by_both =
            |index: usize| SIDES.iter().all(|side| planner.has_removed(*side, index));
        if self.segment[BASE].clone().any(is_removed_by_both) {
            return Some(Strategy::BothReplaced);
        }
        if commutes && self.is_imports_or_set() {
            return Some(Strategy::Imports);
        }
        if commutes || parent.language().is_prose {
            return Some(Strategy::BothAdded);
        }
        if !self.share_only_ends(our_ids, their_ids) {
            return None;
        }

        // Statements and parameters are compared with each other later, when their independence is judged.
        let are_statements = holds_statements(parent)
            && !parent.language().is_data
            && !self.involved_entries().any(|entry| entry.node_is(Node::is_arm));
        if are_statements
            || parent.has_named_parameters()
            || self.involved_entries().all(|entry| routes::is_registration(parent, entry))
            || planner.are_independent_arms(self.segment, &self.added)
        {
            Some(Strategy::BothAdded)
        } else {
            Some(Strategy::BothInserted)
        }
    }

    fn order_is_irrelevant(&self) -> bool {
        self.involved().all(|indexes| {
            let entry = self.planner.entry(&indexes);
            // A side may have put a set in brackets, to spread it over lines.
            let is_new_bracket =
                self.planner.is_set && indexes[BASE].is_none() && matches!(entry.kind(), "(" | ")");
            entry.commutes || is_new_bracket
        })
    }

    fn is_imports_or_set(&self) -> bool {
        self.planner.is_set || self.involved_entries().all(Entry::is_import)
    }

    fn both_removed_everything(&self) -> bool {
        self.segment[BASE].clone().all(|index| {
            self.planner.matchings.iter().all(|matching| !matching.stays_in_place[index])
        })
    }

    /// Whether edits to different entries of an ordered list may still affect each other.
    fn disjoint_edits_interact(&self) -> bool {
        let planner = self.planner;
        let base = &planner.lists[BASE];
        let is_positional_list = base.has_commas() && !planner.parent.language().is_data;

        let changes_divider = |edit: &ListEdit| {
            let removed = edit.removed.clone().map(|index| planner.indexes_of_base_entry(index));
            let mut changed = removed.chain(edit.added.iter().copied());
            changed.any(|indexes| planner.entry(&indexes).node_is(Node::is_divider))
        };
        let adds_after_changed_divider = |pair: &[ListEdit]| {
            pair[0].side != pair[1].side && changes_divider(&pair[0]) && !pair[1].added.is_empty()
        };
        let inlines_removed_entry = |edit: &ListEdit| {
            let removed = base.entries[edit.removed.clone()].iter().take(MAX_SEARCHED_REMOVALS);
            removed
                .filter(|entry| entry.is_element())
                .any(|entry| has_text_elsewhere(&planner.lists[edit.side], base.core_text(entry)))
        };

        is_positional_list
            || self.edits.windows(2).any(adds_after_changed_divider)
            || self.edits.iter().any(inlines_removed_entry)
    }

    /// Whether two ordered runs have nothing in common but their first items, or outside a block their last. Anything
    /// else that they share would have to be written twice, or be parted from what it belongs to.
    fn share_only_ends(&self, ours: &[u64], theirs: &[u64]) -> bool {
        let (prefix, mut suffix) = common_prefix_and_suffix(ours, theirs);
        if holds_statements(self.planner.parent) {
            suffix = 0;
        }
        !have_id_in_common(
            &ours[prefix..ours.len() - suffix],
            &theirs[prefix..theirs.len() - suffix],
        )
    }
}

fn have_id_in_common(ours: &[u64], theirs: &[u64]) -> bool {
    let ours: HashSet<&u64> = ours.iter().collect();
    theirs.iter().any(|id| ours.contains(id))
}

/// Whether a side has the text of an entry that it removed somewhere else in the list, as inside an expression, or
/// right after the list.
fn has_text_elsewhere(list: &EntryList, removed_text: &[u8]) -> bool {
    let range = match list.entries.first().zip(list.entries.last()) {
        Some((first, last)) => first.core.start..last.core.end,
        None => 0..0,
    };
    list.text[range.end..].trim_ascii_start().starts_with(removed_text)
        || contains_bytes(&list.text[range], scan::without_semicolon(removed_text))
}
