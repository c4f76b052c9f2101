//! Chooses the comma or semicolon after each entry of a merged list. An entry that was the last on its own side may
//! need one now, and an entry that has become the last may need to lose its own.

use super::{Layout, prefer_changed};
use crate::analysis::Entry;
use crate::model::{BASE, Merged, OURS, SIDES, THEIRS, VERSIONS};
use crate::structural::order::{Indexes, Slot};

impl<'a, 'b> Layout<'a, 'b> {
    /// Returns the separator after an entry, given the slots that follow it.
    pub fn separator_after(&self, indexes: &Indexes, later: &[Slot]) -> Merged {
        let mut merged = Merged::default();
        let first_version = self.versions(indexes).into_iter().flatten().next();
        let Some(entry) = first_version.filter(|entry| entry.is_element()) else { return merged };

        let separators = self.separators_of(indexes);
        let own = prefer_changed(separators).unwrap_or_default();
        let is_comment = |slot: &Slot| match slot {
            Slot::Entry(indexes) => self.any_version(indexes, Entry::is_comment),
            Slot::Conflict(_) => false,
        };
        match later.iter().find(|slot| !is_comment(slot)) {
            Some(Slot::Conflict(_)) if separators[OURS] != separators[THEIRS] => {
                merged.push_conflict(separators.map(Option::unwrap_or_default));
            }
            Some(Slot::Conflict(_)) => merged.push(own),
            Some(Slot::Entry(next)) if self.any_version(next, Entry::is_element) => {
                merged.push(self.separator_between(entry, indexes, next, own));
            }
            _ if own.ends_with(b";") => merged.push(own),
            Some(Slot::Entry(closing)) => merged.push(self.last_separator(closing).unwrap_or(own)),
            None => {
                let ends = self.lists.each_ref().map(|list| Some(list.entries.len()));
                merged.push(self.last_separator(&ends).unwrap_or(own));
            }
        }
        merged
    }

    fn separator_text(&self, version: usize, entry: &Entry) -> &'b [u8] {
        &self.lists[version].text[entry.separator.clone()]
    }

    fn separators_of(&self, indexes: &Indexes) -> [Option<&'b [u8]>; 3] {
        let versions = self.versions(indexes);
        VERSIONS.map(|version| Some(self.separator_text(version, versions[version]?)))
    }

    /// Returns the entry before an index, passing over comments, if that entry is an element.
    fn element_before(&self, version: usize, index: usize) -> Option<&'b Entry<'a>> {
        let earlier = &self.lists[version].entries[..index];
        earlier.iter().rfind(|entry| !entry.is_comment()).filter(|entry| entry.is_element())
    }

    fn separator_before(&self, version: usize, index: usize) -> Option<&'b [u8]> {
        Some(self.separator_text(version, self.element_before(version, index)?))
    }

    /// Returns the separator between two elements. `own` is the one that the first has on its own side.
    fn separator_between(
        &self,
        entry: &Entry,
        indexes: &Indexes,
        next: &Indexes,
        own: &'b [u8],
    ) -> &'b [u8] {
        let separators = self.separators_of(indexes);
        let are_neighbours_without_separator = SIDES.into_iter().any(|side| {
            indexes[side].is_some_and(|index| next[side] == Some(index + 1))
                && separators[side] == Some(b"")
        });
        if !are_neighbours_without_separator {
            if own.is_empty()
                && let Some(comma) = self.known_comma(entry, indexes, next)
            {
                return comma;
            }
            if self.needs_semicolon(entry, indexes, next) {
                return b";";
            }
            if own.is_empty() && self.starts_new_comma_list(indexes) {
                return b",";
            }
        }

        // A semicolon may end a list of commas, where something else follows the list.
        let is_no_longer_last = self.takes_commas
            && own == b";"
            && self.any_version(next, |next| next.kind() == entry.kind());
        if is_no_longer_last { b"," } else { own }
    }

    /// Finds a comma that some version has after this element, or before the next one if that is in the same field.
    fn known_comma(&self, entry: &Entry, indexes: &Indexes, next: &Indexes) -> Option<&'b [u8]> {
        let mut known: Vec<&[u8]> = self.separators_of(indexes).into_iter().flatten().collect();
        if self.any_version(next, |next| next.field() == entry.field()) {
            known.extend(
                VERSIONS
                    .into_iter()
                    .filter_map(|version| self.separator_before(version, next[version]?)),
            );
        }
        known.into_iter().find(|separator| separator.ends_with(b","))
    }

    /// Whether an element was the last of its list, and lacks the semicolon that the others have in or after them.
    fn needs_semicolon(&self, entry: &Entry, indexes: &Indexes, next: &Indexes) -> bool {
        let last_byte = |side: usize, entry: &Entry| self.lists[side].text[entry.separator.end - 1];
        let was_last_and_unterminated = |side: usize| {
            let Some(index) = indexes[side] else { return true };
            let entries = self.lists[side].entries;
            !b";},".contains(&last_byte(side, &entries[index]))
                && !entries[index + 1..].iter().any(Entry::is_element)
        };
        let next_followed_semicolon = |side: usize| {
            let previous = next[side].and_then(|index| self.element_before(side, index));
            previous.is_some_and(|previous| {
                previous.kind() == entry.kind() && last_byte(side, previous) == b';'
            })
        };
        SIDES.into_iter().all(was_last_and_unterminated)
            && SIDES.into_iter().any(next_followed_semicolon)
    }

    /// Whether an element is the first of a new list. If each side made a list of one, neither shows the separator.
    fn starts_new_comma_list(&self, indexes: &Indexes) -> bool {
        let is_first = |side: usize| {
            indexes[side].is_some_and(|index| self.element_before(side, index).is_none())
        };
        indexes[BASE].is_none()
            && SIDES.into_iter().any(is_first)
            && (self.merged_indent.is_none() || self.takes_commas)
    }

    /// Returns the separator that the versions have after their last element, which is the one before `ends`.
    fn last_separator(&self, ends: &Indexes) -> Option<&'b [u8]> {
        let separators = VERSIONS.map(|version| {
            self.separator_before(version, ends[version]?)
                .filter(|separator| !separator.ends_with(b";"))
        });
        // A trailing comma goes with a bracket on a line of its own, so one side decides both.
        let closes_on_own_line =
            VERSIONS.map(|version| Some(self.gap_text(version, ends[version]?).contains(&b'\n')));
        let deciding_side = SIDES.into_iter().find(|side| {
            closes_on_own_line[*side] != closes_on_own_line[BASE]
                && closes_on_own_line[*side] == prefer_changed(closes_on_own_line)
        });
        deciding_side.and_then(|side| separators[side]).or(prefer_changed(separators))
    }
}
