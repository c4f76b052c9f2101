//! The white space of a merged list, which is taken from whichever side had the same neighbours. `separators` does
//! the same for commas and semicolons, and `columns` realigns lists that a formatter sets in columns.

pub mod columns;
mod separators;

use std::borrow::Cow;
use std::ops::Range;

use super::order::{Indexes, Segment, Slot, versions_of};
use crate::analysis::{Entry, EntryList};
use crate::model::{BASE, OURS, SIDES, THEIRS, VERSIONS, side_to_take};
use crate::syntax::Node;
use crate::text::{indent_before, split_lines};

/// A list of up to this many entries may be a key, a colon and a value. Its key does not show how items are indented.
const KEY_VALUE_PAIR_LEN: usize = 3;

pub struct Layout<'a, 'b> {
    lists: &'b [EntryList<'a, 'b>; 3],
    /// The range of the parent in each version.
    ranges: &'b [Range<usize>; 3],
    /// The indentation of the entries in each version, if any of them starts a line.
    indents: [Option<&'b [u8]>; 3],
    merged_indent: Option<&'b [u8]>,
    /// Whether one side has put each item on a line of its own, so that the other side's additions must follow suit.
    is_newly_one_per_line: bool,
    takes_commas: bool,
}

/// Merges a property of the layout. A change beats no change, and ours beats theirs.
fn prefer_changed<T: PartialEq>([base, ours, theirs]: [Option<T>; 3]) -> Option<T> {
    if theirs.is_some() && (ours.is_none() || ours == base) { theirs } else { ours.or(base) }
}

fn indent_of_entries<'b>(list: &EntryList<'_, 'b>) -> Option<&'b [u8]> {
    let may_be_key_value_pair = list.entries.len() <= KEY_VALUE_PAIR_LEN;
    list.elements()
        .filter(|entry| !(may_be_key_value_pair && entry.field() == Some("key")))
        .find_map(|entry| indent_before(list.text, entry.leading.start))
}

fn has_one_item_per_line(list: &EntryList) -> bool {
    // What precedes the items, as an import's module does, is in another field.
    let item_field = list.elements().next_back().and_then(Entry::field);
    list.elements()
        .filter(|entry| entry.field() == item_field)
        .all(|entry| indent_before(list.text, entry.leading.start).is_some())
}

impl<'a, 'b> Layout<'a, 'b> {
    /// Returns `None` if indentation has a meaning, and the sides changed it in different ways.
    pub fn new(
        parent: Node,
        lists: &'b [EntryList<'a, 'b>; 3],
        ranges: &'b [Range<usize>; 3],
    ) -> Option<Self> {
        let indents = lists.each_ref().map(indent_of_entries);
        let indents_conflict =
            indents.iter().all(Option::is_some) && side_to_take(&indents).is_none();
        if parent.language().indented && indents_conflict {
            return None;
        }

        let merged_indent = prefer_changed(indents);
        let one_per_line = lists.each_ref().map(has_one_item_per_line);
        Some(Self {
            lists,
            ranges,
            indents,
            merged_indent,
            is_newly_one_per_line: !one_per_line[BASE]
                && one_per_line[OURS] != one_per_line[THEIRS]
                && merged_indent.is_some(),
            takes_commas: parent.takes_commas(),
        })
    }

    pub fn versions(&self, indexes: &Indexes) -> [Option<&'b Entry<'a>>; 3] {
        versions_of(self.lists, indexes)
    }

    /// Whether any version of an entry passes a test.
    fn any_version(&self, indexes: &Indexes, test: impl Fn(&Entry<'a>) -> bool) -> bool {
        self.versions(indexes).into_iter().flatten().any(test)
    }

    /// Returns a version's indentation and the merged one, if they differ.
    fn indent_change(&self, version: usize) -> Option<(&'b [u8], &'b [u8])> {
        self.indents[version].zip(self.merged_indent).filter(|(own, merged)| own != merged)
    }

    /// Returns text from one version, indented as the merged list is.
    pub fn reindent(&self, version: usize, text: &'b [u8]) -> Cow<'b, [u8]> {
        let Some((from, to)) = self.indent_change(version) else { return text.into() };
        let mut lines = split_lines(text);
        // The entry after this text starts on the empty last line.
        if text.ends_with(b"\n") {
            lines.push(b"");
        }

        let mut output = Vec::new();
        for (number, line) in lines.into_iter().enumerate() {
            match line.strip_prefix(from) {
                Some(rest) if number > 0 && !matches!(rest, [b'\n' | b'\r', ..]) => {
                    output.extend(to);
                    output.extend(rest);
                }
                _ => output.extend(line),
            }
        }
        output.into()
    }

    /// Whether reindenting a node would change the contents of a string or another literal.
    pub fn reindent_changes_literal(&self, version: usize, node: Node) -> bool {
        if self.indent_change(version).is_none() {
            return false;
        }
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if node.text().contains(&b'\n') {
                if node.is_literal() {
                    return true;
                }
                pending.extend(node.children());
            }
        }
        false
    }

    /// Returns the white space before an entry. The index after the last entry gives the white space at the end.
    fn gap_range(&self, version: usize, index: usize) -> Range<usize> {
        let entries = self.lists[version].entries;
        if let Some(entry) = entries.get(index) {
            return entry.gap.clone();
        }
        let parent = &self.ranges[version];
        entries.last().map_or(parent.start, |last| last.trailing_comment.end)..parent.end
    }

    fn gap_text(&self, version: usize, index: usize) -> Cow<'b, [u8]> {
        let list = &self.lists[version];
        let gap = &list.text[self.gap_range(version, index)];
        // A closing bracket is not indented as the entries are.
        if list.entries.get(index).is_none_or(Entry::is_delimiter) {
            gap.into()
        } else {
            self.reindent(version, gap)
        }
    }

    /// Merges the gaps before the entries that `index_in` chooses from each version.
    fn merged_gap(&self, index_in: impl Fn(usize) -> Option<usize>) -> Option<Cow<'b, [u8]>> {
        prefer_changed(VERSIONS.map(|version| Some(self.gap_text(version, index_in(version)?))))
    }

    /// Returns the bytes of a segment in each version, with the white space before and after it.
    pub fn ranges_with_gaps(&self, segment: &Segment) -> [Range<usize>; 3] {
        VERSIONS.map(|version| {
            let entries = &segment[version];
            self.gap_range(version, entries.start).start..self.gap_range(version, entries.end).end
        })
    }

    /// Returns the white space after the last slot. A conflict has its own already.
    pub fn gap_at_end(&self, slots: &[Slot]) -> Cow<'b, [u8]> {
        if let Some(Slot::Conflict(_)) = slots.last() {
            return Cow::default();
        }
        self.merged_gap(|version| Some(self.lists[version].entries.len())).unwrap_or_default()
    }

    /// Returns the white space before an entry, given the slot before it.
    pub fn gap_before(&self, entry: &Indexes, previous: Option<&Slot>) -> Cow<'b, [u8]> {
        let previous = match previous {
            None => return self.merged_gap(|_| Some(0)).unwrap_or_default(),
            Some(Slot::Conflict(_)) => return Cow::default(),
            Some(Slot::Entry(previous)) => previous,
        };
        match self.known_gap_between(previous, entry) {
            Some(gap) if gap.contains(&b'\n') => gap,
            _ if self.needs_line_break_between(previous, entry) => self.line_break().into(),
            Some(gap) => gap,
            None if self.merged_indent.is_some() => self.line_break().into(),
            None => Cow::Borrowed(b" "),
        }
    }

    /// Returns the gap that some version has between these entries, or between one of them and a similar neighbour.
    fn known_gap_between(&self, previous: &Indexes, entry: &Indexes) -> Option<Cow<'b, [u8]>> {
        let previous_is_delimiter = self.any_version(previous, Entry::is_delimiter);
        let entry_is_delimiter = self.any_version(entry, Entry::is_delimiter);
        let is_delimiter_at = |version: usize, index: usize| {
            self.lists[version].entries.get(index).map(Entry::is_delimiter)
        };

        let between_both = || {
            self.merged_gap(|version| {
                entry[version].filter(|&index| index > 0 && previous[version] == Some(index - 1))
            })
        };
        let before_entry = || {
            self.merged_gap(|version| {
                entry[version].filter(|&index| {
                    index > 0 && is_delimiter_at(version, index - 1) == Some(previous_is_delimiter)
                })
            })
        };
        let after_previous = || {
            self.merged_gap(|version| {
                let next = previous[version].map(|index| index + 1);
                next.filter(|&index| is_delimiter_at(version, index) == Some(entry_is_delimiter))
            })
        };

        // The space inside a bracket belongs to the bracket, whichever entry comes to be there.
        let inside_bracket =
            if previous_is_delimiter && !entry_is_delimiter && previous[BASE].is_some() {
                after_previous()
            } else if !previous_is_delimiter && entry_is_delimiter && entry[BASE].is_some() {
                before_entry()
            } else {
                None
            };
        inside_bracket.or_else(between_both).or_else(before_entry).or_else(after_previous)
    }

    fn needs_line_break_between(&self, previous: &Indexes, entry: &Indexes) -> bool {
        // What follows a comment on its line would become a part of it.
        let ends_in_line_comment = |side: usize| {
            let Some(index) = previous[side] else { return false };
            let previous = &self.lists[side].entries[index];
            (!previous.trailing_comment.is_empty() || previous.is_comment())
                && self.gap_text(side, index + 1).contains(&b'\n')
        };
        let is_beside_new_item = !self.any_version(previous, Entry::is_delimiter)
            && !self.any_version(entry, Entry::is_delimiter)
            && (previous[BASE].is_none() || entry[BASE].is_none());
        SIDES.into_iter().any(ends_in_line_comment)
            || self.is_newly_one_per_line && is_beside_new_item
    }

    /// Returns a line ending, followed by the indentation of the entries.
    fn line_break(&self) -> Vec<u8> {
        let text = self.lists[OURS].text;
        let is_crlf =
            memchr::memchr(b'\n', text).is_some_and(|newline| text[..newline].ends_with(b"\r"));
        let line_ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
        [line_ending, self.merged_indent.unwrap_or_default()].concat()
    }
}
