//! Merges three trees from the root down, descending into a node only where both sides changed it.
//!
//! This file merges the list of a node's children. `entry` merges one child with its comments (`comments`), and passes
//! it to `node` if both sides changed it, or to `added` if both added it. `by_lines` is the fallback, and
//! `for_testing` a further one for proposals that a check will judge.
//!
//! A function that returns `Ok(None)` has found no structural answer, and leaves the node to its caller.

mod added;
mod by_lines;
mod comments;
mod entry;
mod for_testing;
mod node;

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;

use super::hazard::PlannedList;
use super::independence;
use super::independence::misses_new_member;
use super::layout::{Layout, columns};
use super::order::{OrderPlanner, Slot};
use crate::analysis::{Entry, EntryList, SideChanges, entries_of};
use crate::model::{
    BASE, Chunk, Limit, MAX_DEPTH, Merged, OURS, Rules, SIDES, Strategy, THEIRS, Tier, VERSIONS,
};
use crate::syntax::{Language, Node, Tree};
use crate::text::{hash_without_whitespace, is_blank};
use crate::text_merge::LineMergeMode;

struct TreeMerger<'a> {
    texts: [&'a [u8]; 3],
    language: &'a Language,
    changes: &'a SideChanges<'a>,
    rules: &'a Rules,
    /// This is false where both sides created the node. The base's text is then only a placeholder.
    has_base: bool,
    /// How many hazards have been found. A node that has one inside must not be resolved by its lines.
    hazard_count: Cell<usize>,
}

pub fn merge(trees: &[Tree; 3], changes: &SideChanges, rules: &Rules) -> Result<Merged, Limit> {
    let texts = trees.each_ref().map(Tree::text);
    let merger = TreeMerger {
        texts,
        language: trees[BASE].language(),
        changes,
        rules,
        has_base: true,
        hazard_count: Cell::new(0),
    };
    let roots = trees.each_ref().map(Tree::root);
    if is_blank(texts[BASE]) {
        return merger.merge_new_files(roots[OURS], roots[THEIRS]);
    }

    let by_structure = if roots.iter().any(Node::is_atomic) {
        None
    } else {
        merger.merge_children(roots, &texts.map(|text| 0..text.len()), 0)?
    };
    let mut merged =
        by_structure.unwrap_or_else(|| merger.merge_by_lines(texts, LineMergeMode::Code, 0));
    if combines_both_sides(&merged, texts) && misses_new_member(trees, changes) {
        if !rules.allow(Strategy::RelatedEdits) {
            return Ok(Merged::conflict(texts));
        }
        merged.strategies.insert(Strategy::RelatedEdits);
    }
    Ok(merged)
}

/// Returns the side whose text a clean merge is, but for white space.
fn side_taken(merged: &Merged, texts: [&[u8]; 3]) -> Option<usize> {
    if !merged.is_clean() {
        return None;
    }
    let hash = hash_without_whitespace(&merged.text_taking(OURS));
    SIDES.into_iter().find(|side| hash_without_whitespace(texts[*side]) == hash)
}

/// Whether a merge is clean, and is neither side's text.
fn combines_both_sides(merged: &Merged, texts: [&[u8]; 3]) -> bool {
    merged.is_clean() && side_taken(merged, texts).is_none()
}

/// The text of a merged list.
#[derive(Default)]
struct MergedSlots {
    merged: Merged,
    /// The slot and the side of each edit that is only a part of the other side's edit to the same entry.
    subsumed_edits: HashSet<(usize, usize)>,
}

impl<'a> TreeMerger<'a> {
    fn texts_in(&self, ranges: &[Range<usize>; 3]) -> [&'a [u8]; 3] {
        VERSIONS.map(|version| &self.texts[version][ranges[version].clone()])
    }

    fn record_hazard(&self) {
        self.hazard_count.update(|count| count + 1);
    }

    fn merge_children(
        &self,
        nodes: [Node; 3],
        ranges: &[Range<usize>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let entries = VERSIONS.map(|version| {
            entries_of(nodes[version], self.texts[version], ranges[version].clone())
        });
        self.merge_lists(nodes[OURS], &entries, ranges, depth)
    }

    fn merge_lists(
        &self,
        parent: Node,
        entries: &[Vec<Entry>; 3],
        ranges: &[Range<usize>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        self.rules.check_time()?;
        let lists = VERSIONS
            .map(|version| EntryList { text: self.texts[version], entries: &entries[version] });

        let mut planner = OrderPlanner::new(parent, &lists, self.rules);
        let Some(slots) = planner.plan_slots() else {
            self.rules.check_time()?;
            return Ok(None);
        };
        if PlannedList::new(parent, &lists, &planner.matchings, &slots)
            .has_hazard(self.changes, self.rules)
        {
            self.record_hazard();
            return Ok(None);
        }

        let Some(layout) = Layout::new(parent, &lists, ranges) else { return Ok(None) };
        let Some(MergedSlots { mut merged, subsumed_edits }) =
            self.merge_slots(parent, &slots, &lists, &layout, depth)?
        else {
            return Ok(None);
        };

        let mut changes = planner.changes(&slots);
        changes.retain(|change| {
            let is_edit = change.new.is_some() && !change.is_moved;
            !(is_edit && subsumed_edits.contains(&(change.slot, change.side)))
        });
        let mut strategies =
            independence::required_strategies(parent, changes, self.changes, self.rules)?;
        // The safe strategies are reported only if the changes are independent.
        if strategies.is_empty() {
            strategies.extend(&planner.strategies);
            strategies.extend(planner.strategy_for_neighbours());
        } else {
            strategies.extend(
                planner.strategies.iter().filter(|strategy| strategy.tier() != Some(Tier::Safe)),
            );
        }
        if !self.rules.allow_all(&strategies) {
            self.record_hazard();
            return Ok(None);
        }
        merged.strategies.extend(strategies);

        if parent.is_aligned()
            && merged.is_clean()
            && let [_, ours, theirs] = self.texts_in(ranges)
            && let Some(text) = columns::realign([ours, theirs], &merged.text_taking(OURS))
        {
            merged.chunks = vec![Chunk::Clean(text)];
        }
        Ok(Some(merged))
    }

    /// Merges the contents of each slot, and puts the white space between them.
    fn merge_slots(
        &self,
        parent: Node,
        slots: &[Slot],
        lists: &[EntryList; 3],
        layout: &Layout,
        depth: usize,
    ) -> Result<Option<MergedSlots>, Limit> {
        let mut output = MergedSlots::default();
        for (number, slot) in slots.iter().enumerate() {
            self.rules.check_time()?;
            match slot {
                Slot::Conflict(_) if !self.has_base => return Ok(None),
                Slot::Conflict(segment) => {
                    if let Some(merged) =
                        self.merge_segment_for_testing(parent, lists, layout, segment)
                    {
                        output.merged.append(merged);
                        continue;
                    }
                    // Additions that have been refused a place next to each other must not get one by their lines.
                    let has_delimiter = |side: usize| {
                        lists[side].entries[segment[side].clone()]
                            .iter()
                            .any(|entry| !entry.is_element() && !entry.is_comment())
                    };
                    if segment[BASE].is_empty() && !SIDES.into_iter().any(has_delimiter) {
                        self.record_hazard();
                    }
                    let texts = self.texts_in(&layout.ranges_with_gaps(segment));
                    output.merged.append(self.merge_conflicting_segment(texts));
                }
                Slot::Entry(indexes) => {
                    let separator = layout.separator_after(indexes, &slots[number + 1..]);
                    let Some(entry) = self.merge_entry(layout, indexes, separator, depth)? else {
                        return Ok(None);
                    };
                    output.merged.push(&layout.gap_before(indexes, slots[..number].last()));
                    output.merged.append(entry.merged);
                    if let Some(side) = entry.subsumed_side {
                        output.subsumed_edits.insert((number, side));
                    }
                }
            }
        }
        output.merged.push(&layout.gap_at_end(slots));
        Ok(Some(output))
    }
}
