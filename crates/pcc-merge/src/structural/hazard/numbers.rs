//! Hazards in numbers that each side chose without seeing the other: the next free code, a length, or a part of a
//! version.

use std::collections::HashSet;

use pcc_core::sequence::common_prefix_and_suffix;

use super::{PlannedList, WrittenEntry};
use crate::analysis::{Entry, EntryList, SideChanges};
use crate::model::{BASE, OURS, SIDE_PAIRS, SIDES, THEIRS, VERSIONS};
use crate::syntax::Node;
use crate::text::{scan, split_lines, tokens};

/// How many earlier siblings are examined to see whether a number continues a series.
const MAX_SERIES_LOOKBACK: usize = 50;
/// A number up to this may follow its neighbour's by chance.
const MAX_SMALL_SETTING: u64 = 100;
/// How many bytes and lines before and after a list are searched for its length.
const LENGTH_SEARCH_BYTES: usize = 500;
const LENGTH_SEARCH_LINES: usize = 5;
/// A text of this length or more before a list is not the list's name.
const MAX_NAME_BYTES: usize = 40;

impl PlannedList<'_, '_> {
    /// Whether both sides gave a member of an enum the same value, or gave a variable the same argument or column.
    pub(super) fn values_clash(&self) -> bool {
        let [ours, theirs] = SIDES.map(|side| {
            let mut new_values = HashSet::new();
            for WrittenEntry { old, new } in self.written_by(side) {
                if let Some(value) = self.exclusive_value(side, new)
                    && old.and_then(|old| self.exclusive_value(BASE, old)) != Some(value)
                {
                    new_values.insert(value);
                }
            }
            new_values
        });
        !ours.is_disjoint(&theirs)
    }

    /// Returns the value that an entry is assigned, if no sibling should have the same.
    fn exclusive_value(&self, version: usize, entry: &Entry) -> Option<&[u8]> {
        let (_, value) = scan::split_assignment(self.core_text(version, entry))?;
        if entry.node?.is_enum_member() {
            return scan::split_top_level(value, b";[").first().copied();
        }
        // A variable may take the next of the arguments or of the columns, as in `$3` or `row[3]`.
        let has_index =
            value.windows(2).any(|pair| b"$[{".contains(&pair[0]) && pair[1].is_ascii_digit());
        if has_index && !self.parent.is_unordered() { Some(value) } else { None }
    }

    /// Whether both sides took the next free code, tag or flag of a series.
    pub(super) fn both_took_next_number(&self) -> bool {
        self.both_sides_added()
            && SIDE_PAIRS.into_iter().any(|(side, other)| {
                let taken: HashSet<_> = self.added[other]
                    .iter()
                    .map(|index| self.numbers_in_entry(other, *index))
                    .collect();
                self.added[side].iter().any(|&index| {
                    taken.contains(&self.numbers_in_entry(side, index))
                        && self.continues_series(side, index)
                })
            })
    }

    /// Returns the numbers in a definition of one line that has no body, and in its attributes.
    fn numbers_in_entry(&self, side: usize, index: usize) -> Vec<u64> {
        let entry = &self.lists[side].entries[index];
        let core = self.core_text(side, entry);
        if entry.key.is_none()
            || core.contains(&b'\n')
            || entry.node_is(|node| node.has_child_field("body"))
        {
            return Vec::new();
        }
        let leading_lines =
            self.lists[side].text[entry.leading.clone()].split(|byte| *byte == b'\n');
        let attributes = leading_lines.filter(|line| line.trim_ascii().ends_with(b")]"));
        let outside_strings = core.split(|byte| b"\"'".contains(byte)).step_by(2);
        attributes.chain(outside_strings).flat_map(tokens).filter_map(parse_number).collect()
    }

    /// Whether one of an entry's numbers is a step further than the corresponding numbers of earlier siblings.
    fn continues_series(&self, side: usize, index: usize) -> bool {
        let entries = self.lists[side].entries;
        let numbers = self.numbers_in_entry(side, index);
        let earlier_rows: Vec<_> = (0..index)
            .rev()
            .take(MAX_SERIES_LOOKBACK)
            .filter(|earlier| entries[*earlier].kind() == entries[index].kind())
            .map(|earlier| self.numbers_in_entry(side, earlier))
            .filter(|row| row.len() == numbers.len())
            .collect();
        let is_code = self.looks_like_code(side, &entries[index]);

        numbers.iter().enumerate().any(|(column, &number)| {
            let series: Vec<_> = earlier_rows.iter().map(|row| row[column]).collect();
            // Two small settings may be neighbours by chance, so they need a third to be a series.
            let is_second = (is_code || number > MAX_SMALL_SETTING)
                && series.iter().any(|earlier| is_successor(number, *earlier));
            let is_third = match series[..] {
                [last, before_last, ..] => {
                    number.wrapping_sub(last) == last.wrapping_sub(before_last)
                        || is_successor(number, last) && is_successor(last, before_last)
                }
                _ => false,
            };
            !series.contains(&number) && (is_second || is_third)
        })
    }

    /// Whether an entry is a member of an enum, a constant in capitals, or has an attribute with arguments.
    fn looks_like_code(&self, side: usize, entry: &Entry) -> bool {
        let is_constant = entry.name().is_some_and(|name| !name.iter().any(u8::is_ascii_lowercase))
            && !self.core_text(side, entry).ends_with(b"}");
        entry.node_is(Node::is_enum_member)
            || is_constant
            || self.lists[side].text[entry.leading.clone()].trim_ascii().ends_with(b")]")
    }

    /// Whether each side added to the list, and both made the same change to something that counts its items. The
    /// merged count would then include only one side's additions.
    pub(super) fn count_misses_an_addition(&self, changes: &SideChanges) -> bool {
        let added = self.added[OURS].len();
        let may_be_counted = !self.parent.is_import() && !self.parent.language().is_prose;
        if added == 0 || added != self.added[THEIRS].len() || !may_be_counted {
            return false;
        }
        changes.identical_changes.iter().any(|[old, new]| only_raises_count(old, new, added))
            || self.both_raised_length_nearby()
    }

    /// Whether both sides raised a number near the list from its old length to its new one.
    fn both_raised_length_nearby(&self) -> bool {
        let [old_len, new_len, their_len] = VERSIONS.map(|version| self.elements(version).count());
        let is_raised_by = |side: usize| {
            self.count_nearby(side, new_len) > self.count_nearby(BASE, new_len)
                && self.count_nearby(side, old_len) < self.count_nearby(BASE, old_len)
        };
        old_len > 0
            && new_len > old_len
            && new_len == their_len
            && SIDES.into_iter().all(is_raised_by)
    }

    /// Counts how often a number occurs in the lines just before and after the list, which must not be empty.
    fn count_nearby(&self, version: usize, number: usize) -> usize {
        let EntryList { text, entries } = &self.lists[version];
        let start = entries[0].core.start;
        let end = entries[entries.len() - 1].core.end;
        let before = split_lines(&text[start.saturating_sub(LENGTH_SEARCH_BYTES)..start]);
        let after = split_lines(&text[end..text.len().min(end + LENGTH_SEARCH_BYTES)]);

        let nearest_before = before.into_iter().rev().take(LENGTH_SEARCH_LINES);
        let nearby = nearest_before.chain(after.into_iter().take(LENGTH_SEARCH_LINES));
        nearby.flat_map(tokens).filter(|token| parse_number(token) == Some(number as u64)).count()
    }

    /// Whether each side changed another part of one version, which would give a version that neither made.
    pub(super) fn changed_different_version_parts(&self) -> bool {
        let [ours, theirs] = SIDES.map(|side| {
            let changed = self
                .kept_by(side)
                .filter(|(old, new)| old.hash != new.hash && self.is_version_part(old));
            changed.map(|(old, _)| old.core.start).collect::<HashSet<_>>()
        });
        !ours.is_subset(&theirs) && !theirs.is_subset(&ours)
    }

    /// Whether an entry of the base is a number such as `VERSION_MAJOR`, or an item of a tuple named for a version.
    fn is_version_part(&self, entry: &Entry) -> bool {
        let contains_in_any_case = |text: &[u8], word: &[u8]| {
            text.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
        };
        let text = self.core_text(BASE, entry);
        let is_named_for_version = match entry.name() {
            Some(name) => {
                let last_word = name.rsplit(|byte| *byte == b'_').next().unwrap_or_default();
                matches!(
                    &last_word.to_ascii_lowercase()[..],
                    b"major" | b"minor" | b"patch" | b"micro"
                ) || contains_in_any_case(name, b"version_")
            }
            None => {
                parse_number(text).is_some()
                    && self.parent.owner_names().any(|name| {
                        name.len() < MAX_NAME_BYTES && contains_in_any_case(name, b"version")
                    })
            }
        };
        is_named_for_version && tokens(text).last().and_then(parse_number).is_some()
    }
}

/// Whether a number is the next one, or the next bit flag.
fn is_successor(number: u64, previous: u64) -> bool {
    number.wrapping_sub(previous) == 1
        || previous.is_power_of_two() && previous.checked_mul(2) == Some(number)
}

/// Whether a change does nothing but raise one whole number by `step`, or repeat a sign such as a placeholder.
fn only_raises_count(old: &[u8], new: &[u8], step: usize) -> bool {
    let old: Vec<_> = tokens(old).collect();
    let new: Vec<_> = tokens(new).collect();
    let (prefix, suffix) = common_prefix_and_suffix(&old, &new);
    match (&old[prefix..old.len() - suffix], &new[prefix..new.len() - suffix]) {
        ([from], [to]) => {
            let Some((from, to)) = parse_number(from).zip(parse_number(to)) else { return false };
            let mut neighbours = old[..prefix].last().into_iter().chain(old.get(prefix + 1));
            let is_in_version = neighbours.any(|token| *token == b".");
            to.checked_sub(from) == Some(step as u64) && !is_in_version
        }
        ([], added @ [_, ..]) => {
            let repeats_preceding_tokens = old[..prefix].ends_with(added);
            // A comma alone is a trailing one, as a formatter adds it.
            let has_only_known_signs = added.len() > 1
                && added.iter().all(|token| token.len() == 1 && old.contains(token));
            added.iter().any(|token| *token == b",")
                && (repeats_preceding_tokens || has_only_known_signs)
        }
        _ => false,
    }
}

/// Parses a decimal, hexadecimal or binary literal.
fn parse_number(token: &[u8]) -> Option<u64> {
    if !token.first()?.is_ascii_digit() {
        return None;
    }
    let text = str::from_utf8(token).ok()?;
    let text = text.trim_end_matches(['u', 'U', 'l', 'L']).replace('_', "");
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
        Some(("0b", digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok(),
    }
}
