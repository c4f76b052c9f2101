//! Finds *hazards*: combinations of changes that fit together as text, and that may well mean what neither side
//! meant. A list that has a hazard is always a conflict. Each submodule has the rules for one family of hazards.

mod clash;
mod codes;
mod duplicates;
mod numbers;
mod sequence;
mod shape;

use super::matching::Matching;
use super::order::{Slot, versions_of};
use crate::analysis::{Entry, EntryList, SideChanges};
use crate::model::{BASE, OURS, PerSide, Rules, SIDES, THEIRS, other_side, side_to_take};
use crate::syntax::Node;

/// A list as it would be merged.
pub struct PlannedList<'a, 'b> {
    parent: Node<'a>,
    lists: &'b [EntryList<'a, 'b>; 3],
    matchings: &'b PerSide<Matching>,
    slots: &'b [Slot],
    /// The indexes of the elements that only one side added.
    added: PerSide<Vec<usize>>,
}

/// An element that only one side added or changed.
struct WrittenEntry<'a, 'b> {
    old: Option<&'b Entry<'a>>,
    new: &'b Entry<'a>,
}

impl<'a, 'b> PlannedList<'a, 'b> {
    pub fn new(
        parent: Node<'a>,
        lists: &'b [EntryList<'a, 'b>; 3],
        matchings: &'b PerSide<Matching>,
        slots: &'b [Slot],
    ) -> Self {
        let mut added = PerSide::<Vec<usize>>::default();
        for slot in slots {
            let (side, index) = match slot {
                Slot::Entry([None, Some(index), None]) => (OURS, *index),
                Slot::Entry([None, None, Some(index)]) => (THEIRS, *index),
                _ => continue,
            };
            if lists[side].entries[index].is_element() {
                added[side].push(index);
            }
        }
        for side in SIDES {
            added[side].sort_unstable();
        }
        Self { parent, lists, matchings, slots, added }
    }

    pub fn has_hazard(&self, changes: &SideChanges, rules: &Rules) -> bool {
        self.becomes_too_short()
            || self.import_keywords_differ()
            || self.operators_conflict()
            || self.has_clash(rules)
            || self.has_duplicate()
            || self.breaks_order()
            || self.mixes_shapes()
            || self.count_misses_an_addition(changes)
    }

    /// Returns the versions of each entry of the merged list that is outside conflicts.
    fn merged_entries(&self) -> impl Iterator<Item = [Option<&'b Entry<'a>>; 3]> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Entry(indexes) => Some(versions_of(self.lists, indexes)),
            Slot::Conflict(_) => None,
        })
    }

    fn core_text(&self, version: usize, entry: &Entry) -> &'b [u8] {
        self.lists[version].core_text(entry)
    }

    fn elements(&self, version: usize) -> impl Iterator<Item = &'b Entry<'a>> {
        self.lists[version].elements()
    }

    fn both_sides_added(&self) -> bool {
        !self.added.iter().any(Vec::is_empty)
    }

    fn added_by(&self, side: usize) -> impl Iterator<Item = &'b Entry<'a>> {
        let entries = self.lists[side].entries;
        self.added[side].iter().map(|index| &entries[*index])
    }

    fn written_by(&self, side: usize) -> impl Iterator<Item = WrittenEntry<'a, 'b>> {
        self.merged_entries().filter_map(move |versions| {
            let new = versions[side].filter(|entry| entry.is_element())?;
            let old = versions[BASE];
            let on_other_side = versions[other_side(side)];
            let equals_new = |entry: Option<&Entry>| {
                entry.is_some_and(|entry| {
                    entry.hash == new.hash && entry.attributes_hash == new.attributes_hash
                })
            };
            let is_only_on_this_side = match old {
                None => on_other_side.is_none(),
                Some(_) => !equals_new(old) && !equals_new(on_other_side),
            };
            if is_only_on_this_side { Some(WrittenEntry { old, new }) } else { None }
        })
    }

    /// Returns the entries of the base that a side still has, each as it was and as it is.
    fn kept_by(&self, side: usize) -> impl Iterator<Item = (&'b Entry<'a>, &'b Entry<'a>)> {
        let entries = self.lists[side].entries;
        let pairs = self.lists[BASE].entries.iter().zip(&self.matchings[side].in_side);
        pairs.filter_map(|(old, in_side)| Some((old, &entries[(*in_side)?])))
    }

    /// Whether both sides' removals leave an empty block, or a tuple of one, which is no tuple.
    fn becomes_too_short(&self) -> bool {
        let element_count = |slot: &Slot| match slot {
            Slot::Entry(indexes) => {
                let mut versions = versions_of(self.lists, indexes).into_iter().flatten();
                usize::from(versions.any(Entry::is_element))
            }
            Slot::Conflict(segment) => segment[OURS].len().max(segment[THEIRS].len()),
        };
        let merged_len: usize = self.slots.iter().map(element_count).sum();
        let may_be_tuple = || {
            let is_ordered = !self.parent.is_unordered() && !self.parent.is_set();
            (is_ordered || self.parent.is_named_set()) && self.lists[BASE].has_commas()
        };
        SIDES.into_iter().all(|side| merged_len < self.elements(side).count())
            && (merged_len == 0 || merged_len == 1 && may_be_tuple())
    }

    /// Returns the kinds of the delimiters in each version that pass a test.
    fn delimiter_kinds(&self, test: impl Fn(&Entry) -> bool) -> [Vec<&str>; 3] {
        self.lists.each_ref().map(|list| {
            let delimiters =
                list.entries.iter().filter(|entry| entry.is_delimiter() && test(entry));
            delimiters.map(Entry::kind).collect()
        })
    }

    /// Whether only one side gives an import a keyword such as `type`, which would apply to what the other added.
    fn import_keywords_differ(&self) -> bool {
        if !self.parent.is_import() {
            return false;
        }
        let keywords = self.delimiter_kinds(|entry| entry.is_keyword());
        keywords[OURS] != keywords[THEIRS]
    }

    /// Whether both sides changed the operators of an expression that the grammar leaves flat, as in a macro. Nothing
    /// then shows what binds to what.
    fn operators_conflict(&self) -> bool {
        let is_operator = |entry: &Entry| {
            matches!(entry.kind(), "&&" | "||" | "+" | "-" | "*" | "/" | "%" | "==" | "!=")
        };
        side_to_take(&self.delimiter_kinds(is_operator)).is_none()
    }
}
