//! Puts in one order the entries that both sides added at one place. The entries of one side are called a *run*.

use super::{Indexes, OrderPlanner, precedence};
use crate::analysis::{Entry, parameters};
use crate::model::{OURS, THEIRS, VERSIONS};
use crate::syntax::Node;
use crate::text::{diff_hunks, unchanged_pairs};

/// Past this many pairs of additions, the pairs are not examined and ours simply go first.
const MAX_EXAMINED_PAIRS: usize = 400;
/// How many entries are examined to see whether a list is kept sorted.
const SORT_SAMPLE_LEN: usize = 100;

/// The sections of a file or a list, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    /// What must come before the imports.
    Opening,
    Imports,
    Body,
    /// What would take in anything that came after it.
    Closing,
}

/// Whether an entry is the first of the list on either side.
fn is_first_on_a_side(indexes: &Indexes) -> bool {
    indexes[OURS] == Some(0) || indexes[THEIRS] == Some(0)
}

impl OrderPlanner<'_, '_> {
    /// Returns both runs in an order in which both work, or `None` if each must come first.
    pub(super) fn arrange(&self, ours: &[Indexes], theirs: &[Indexes]) -> Option<Vec<Indexes>> {
        let our_sections = self.sections(OURS, ours);
        let their_sections = self.sections(THEIRS, theirs);

        let mut arranged = Vec::new();
        for section in [Section::Opening, Section::Imports, Section::Body, Section::Closing] {
            let range_in = |sections: &[Section]| {
                let start = sections.partition_point(|other| *other < section);
                start..sections.partition_point(|other| *other <= section)
            };
            let ours = &ours[range_in(&our_sections)];
            let theirs = &theirs[range_in(&their_sections)];
            if !self.must_come_first(theirs, ours) {
                arranged.extend(self.interleave(ours, theirs));
            } else if !self.must_come_first(ours, theirs) {
                arranged.extend(self.interleave(theirs, ours));
            } else {
                return None;
            }
        }
        Some(arranged)
    }

    /// Returns the section of each entry of a side's run. A later entry never has an earlier section.
    fn sections(&self, side: usize, run: &[Indexes]) -> Vec<Section> {
        let entries = self.lists[side].entries;
        let end = run.last().and_then(|last| last[side]).map_or(entries.len(), |index| index + 1);
        let next_element = entries[end..].iter().find(|entry| entry.is_element());
        let mut precedes_import = next_element.is_some_and(Entry::is_import);

        // The run is read from its end, because a comment is in the section of the entry below it.
        let mut section = if precedes_import { Section::Imports } else { Section::Body };
        let mut sections = Vec::new();
        for indexes in run.iter().rev() {
            let entry = self.entry(indexes);
            section = if entry.is_comment() {
                if indexes[side] == Some(0) { Section::Opening } else { section }
            } else if entry.is_import() {
                precedes_import = true;
                Section::Imports
            } else if entry.node_is(Node::is_leading) || precedes_import && entry.is_element() {
                Section::Opening
            } else if entry.node_is(Node::is_trailing) || entry.node_is(Node::is_divider) {
                Section::Closing
            } else {
                Section::Body
            };
            sections.push(section);
        }
        sections.reverse();

        for index in 1..sections.len() {
            sections[index] = sections[index].max(sections[index - 1]);
        }
        sections
    }

    /// Whether a run has an entry that passes a test, among those that the other side does not have.
    fn has_own_entry(&self, run: &[Indexes], test: impl Fn(&Entry) -> bool) -> bool {
        let mut own =
            run.iter().filter(|indexes| indexes[OURS].is_none() || indexes[THEIRS].is_none());
        own.any(|indexes| test(self.entry(indexes)))
    }

    /// Whether one side's run cannot come after the other's.
    fn must_come_first(&self, run: &[Indexes], other: &[Indexes]) -> bool {
        if run.is_empty() || other.is_empty() {
            return false;
        }
        // A line such as `#!` must stay the first.
        if is_first_on_a_side(&run[0]) && self.entry(&run[0]).is_comment() {
            return true;
        }
        let has_leading = |run| self.has_own_entry(run, |entry| entry.node_is(Node::is_leading));
        if has_leading(run) || has_leading(other) {
            return has_leading(run);
        }

        let would_follow_default = self.parent.has_defaults_last()
            && self.has_own_entry(run, |entry| parameters::has_default(entry) == Some(false))
            && self.has_own_entry(other, |entry| parameters::has_default(entry) == Some(true));
        let has_kind = |run, kind| self.has_own_entry(run, |entry| entry.kind() == kind);
        let opens_bracket = has_kind(run, "(") && !has_kind(other, "(");
        let other_closes_bracket = has_kind(other, ")") && !has_kind(run, ")");

        would_follow_default
            || opens_bracket
            || other_closes_bracket
            || self.would_fall_under_comment(run, other)
            || self.has_precedence(run, other)
    }

    /// Whether a comment in the other run would seem to be about this run, if this run came second.
    fn would_fall_under_comment(&self, run: &[Indexes], other: &[Indexes]) -> bool {
        if is_first_on_a_side(&other[0]) {
            return false;
        }
        // A comment that stands alone begins a group, to which the other side's entries do not belong.
        let other_begins_group = self.entry(&other[0]).is_comment()
            && !self.has_own_entry(run, |entry| entry.is_comment())
            && !self.has_own_entry(other, |entry| entry.is_import())
            && self.has_own_entry(other, |entry| entry.is_element())
            && !self.parent.has_defaults_last();
        // A comment at the end of a run is about the entry that follows the run.
        let ends_in_comment =
            |run: &[Indexes]| run.last().is_some_and(|last| self.entry(last).is_comment());
        other_begins_group || ends_in_comment(other) && !ends_in_comment(run)
    }

    /// Whether an entry of this run must precede one of the other run, and none of those must precede one of these.
    fn has_precedence(&self, run: &[Indexes], other: &[Indexes]) -> bool {
        let precedes = |first_run, second_run| {
            self.has_own_entry(first_run, |first| {
                self.has_own_entry(second_run, |second| {
                    precedence::must_precede(self.parent, first, second)
                })
            })
        };
        run.len() * other.len() <= MAX_EXAMINED_PAIRS
            && precedes(run, other)
            && !precedes(other, run)
    }

    /// Returns the entries of both runs, each run's in its own order, and those that they share once.
    pub(super) fn interleave(&self, first: &[Indexes], second: &[Indexes]) -> Vec<Indexes> {
        let hunks = diff_hunks(&self.ids(first), &self.ids(second), self.rules.deadline);
        let mut entries = Vec::new();
        let mut first_start = 0;
        let mut second_start = 0;
        for (in_first, in_second) in unchanged_pairs(&hunks, first.len()) {
            entries.extend(
                self.concatenate(&first[first_start..in_first], &second[second_start..in_second]),
            );
            entries.push(
                VERSIONS.map(|version| first[in_first][version].or(second[in_second][version])),
            );
            first_start = in_first + 1;
            second_start = in_second + 1;
        }
        entries.extend(self.concatenate(&first[first_start..], &second[second_start..]));
        entries
    }

    /// Returns one run after the other, or both in alphabetical order if the list is kept that way.
    fn concatenate(&self, first: &[Indexes], second: &[Indexes]) -> Vec<Indexes> {
        let mut entries = [first, second].concat();
        let text = |indexes: &Indexes| self.core_text(indexes);
        let is_sortable = |indexes: &Indexes| {
            let entry = self.entry(indexes);
            // The position of an enum's member may be its value.
            !text(indexes).contains(&b'\n')
                && entry.is_element()
                && !entry.node_is(Node::is_enum_member)
                && entry.is_import() == self.entry(&entries[0]).is_import()
        };

        let should_sort = entries.len() > 1
            && first.is_sorted_by_key(text)
            && second.is_sorted_by_key(text)
            && entries.iter().all(is_sortable)
            && !self.parent.has_defaults_last()
            && !self.parent.is_chain()
            && !self.must_come_first(first, second)
            && *self.is_kept_sorted.get_or_init(|| self.looks_sorted());
        if should_sort {
            entries.sort_by_key(text);
        }
        entries
    }

    /// Whether ours has its imports, or else all its entries, mostly in alphabetical order.
    fn looks_sorted(&self) -> bool {
        if !self.is_set && !self.parent.is_unordered() {
            return false;
        }
        let ours = &self.lists[OURS];
        let has_imports = ours.entries.iter().any(Entry::is_import);
        let sample = ours.elements().filter(|entry| entry.is_import() == has_imports);
        let texts: Vec<&[u8]> =
            sample.take(SORT_SAMPLE_LEN).map(|entry| ours.core_text(entry)).collect();

        // The likelier a list is to be sorted, the fewer entries it takes to show that it is.
        let min_len = if has_imports && self.parent.is_open() {
            2
        } else if has_imports || self.is_set {
            3
        } else {
            5
        };
        let descents = texts.windows(2).filter(|pair| pair[0] > pair[1]).count();
        texts.len() >= min_len && descents * 4 < texts.len() - 1
    }
}
