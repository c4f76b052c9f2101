//! Numbers that each side chose without sight of the other: the next free code, a length, or a part of a version.

use std::collections::HashSet;

use pcc_core::sequence::shared_ends;

use super::{Plan, SIDES};
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{lines, tokens};
use crate::edits::Edits;
use crate::entry::Entry;
use crate::items;
use crate::matching::List;

/// How many earlier siblings are looked at to see whether a number continues a series.
const SERIES_REACH: usize = 50;

/// How many bytes before and after a list are searched for its length.
const COUNT_REACH: usize = 500;

impl Plan<'_, '_> {
    /// Whether both sides took the next free code, tag or flag, or gave two members of an enum one value.
    pub(super) fn values_clash(&self) -> bool {
        let values = |side: usize| {
            let value = |side: usize, entry: &Entry| {
                let value = items::assignment(self.core(side, entry))?.1;
                // A variable may also take the next of the arguments or of the columns.
                let is_a_position = !self.parent.is_unordered()
                    && value.windows(2).any(|it| b"$[{".contains(&it[0]) && it[1].is_ascii_digit());
                let own = items::split(value, b";[").first().copied();
                if entry.node?.is_distinct() { own } else { is_a_position.then_some(value) }
            };
            let written = self.written_by(side).filter_map(|(old, new)| {
                value(side, new).filter(|it| old.and_then(|old| value(BASE, old)) != Some(it))
            });
            HashSet::<&[u8]>::from_iter(written)
        };
        let numbers =
            |side: usize| self.added[side - 1].iter().map(move |at| (self.numbers(side, *at), *at));
        let clashes = |(one, other): (usize, usize)| {
            let taken: HashSet<_> = numbers(other).map(|(numbers, _)| numbers).collect();
            numbers(one)
                .any(|(numbers, at)| taken.contains(&numbers) && self.continues_a_series(one, at))
        };
        !values(OURS).is_disjoint(&values(THEIRS))
            || !self.added.iter().any(Vec::is_empty) && SIDES.into_iter().any(clashes)
    }

    /// Those of a definition of one line and no body, and of its attributes.
    fn numbers(&self, side: usize, at: usize) -> Vec<u64> {
        let entry = &self.lists[side].entries[at];
        let core = self.core(side, entry);
        let has_a_body = || {
            entry.node.is_some_and(|node| node.children().iter().any(|it| it.field == Some("body")))
        };
        if entry.key.is_none() || core.contains(&b'\n') || has_a_body() {
            return Vec::new();
        }
        let above = self.lists[side].text[entry.above.clone()].split(|byte| *byte == b'\n');
        let attributes = above.filter(|line| line.trim_ascii().ends_with(b")]"));
        let outside_strings = core.split(|byte| b"\"'".contains(byte)).step_by(2);
        attributes.chain(outside_strings).flat_map(tokens).filter_map(number).collect()
    }

    /// Whether an entry's numbers are those of an earlier sibling, but for one that is a step further.
    fn continues_a_series(&self, side: usize, at: usize) -> bool {
        let entries = self.lists[side].entries;
        let own = self.numbers(side, at);
        let is_alike = |before: &usize| entries[*before].kind() == entries[at].kind();
        let earlier =
            (0..at).rev().take(SERIES_REACH).filter(is_alike).map(|at| self.numbers(side, at));
        let earlier: Vec<_> = earlier.filter(|numbers| numbers.len() == own.len()).collect();
        // Two small settings may be neighbours by chance, so they need a third to be a series.
        let entry = &entries[at];
        let is_a_code = entry.node.is_some_and(|node| node.is_distinct())
            || entry.key.as_ref().is_some_and(|key| {
                !key.name.iter().any(u8::is_ascii_lowercase)
                    && self.core(side, entry).last() != Some(&b'}')
            })
            || self.lists[side].text[entry.above.clone()].trim_ascii().ends_with(b")]");
        let follows = |next: u64, last: u64| {
            next.wrapping_sub(last) == 1
                || last.is_power_of_two() && last.checked_mul(2) == Some(next)
        };
        (0..own.len()).any(|column| {
            let number = own[column];
            let series: Vec<_> = earlier.iter().map(|it| it[column]).collect();
            let is_third = matches!(series[..], [last, before, ..] if number.wrapping_sub(last) == last.wrapping_sub(before) || follows(number, last) && follows(last, before));
            let is_second = (is_a_code || number > 100) && series.iter().any(|last| follows(number, *last));
            !series.contains(&number) && (is_second || is_third)
        })
    }

    /// Whether each side added to the list, and both made the same change to something that counts its items.
    pub fn counts_one_addition(&self, edits: &Edits) -> bool {
        let added = self.added[0].len();
        let is_a_table = !self.parent.is_import() && !self.parent.language().is_prose;
        added > 0
            && added == self.added[1].len()
            && is_a_table
            && (edits.common.iter().any(|[old, new]| counts_up(old, new, added))
                || self.raises_a_length_nearby())
    }

    /// Whether both sides raised a number near the list to its new length, which their additions together exceed.
    fn raises_a_length_nearby(&self) -> bool {
        let [old, new, theirs] = [BASE, OURS, THEIRS].map(|side| self.elements(side).count());
        let times = |side: usize, number: usize| {
            let List { text, entries } = &self.lists[side];
            let start = entries[0].core.start;
            let end = entries[entries.len() - 1].core.end;
            let lines = |text| lines(text).into_iter();
            let before = lines(&text[start.saturating_sub(COUNT_REACH)..start]).rev().take(5);
            let near = before.chain(lines(&text[end..text.len().min(end + COUNT_REACH)]).take(5));
            near.flat_map(tokens).filter(|token| self::number(token) == Some(number as u64)).count()
        };
        let is_raised = |side: usize| {
            times(side, new) > times(BASE, new) && times(side, old) < times(BASE, old)
        };
        old > 0
            && new > old
            && new == theirs
            && !self.added.iter().any(Vec::is_empty)
            && is_raised(OURS)
            && is_raised(THEIRS)
    }

    /// Whether each side changed another part of one version, which would give a version that neither made.
    pub(super) fn splits_a_version(&self) -> bool {
        let has = |text: &[u8], word: &[u8]| {
            text.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word))
        };
        let is_a_part = |entry: &Entry| match &entry.key {
            Some(key) => {
                let last = key.name.rsplit(|byte| *byte == b'_').next().unwrap_or_default();
                [&b"major"[..], b"minor", b"patch", b"micro"]
                    .iter()
                    .any(|part| last.eq_ignore_ascii_case(part))
                    || has(&key.name, b"version_")
            }
            None => {
                number(self.core(BASE, entry)).is_some()
                    && self.parent.holders().any(|name| name.len() < 40 && has(name, b"version"))
            }
        };
        let changes = |side: usize| {
            let changed = self.kept_by(side).filter(|(old, new)| {
                old.hash != new.hash
                    && is_a_part(old)
                    && tokens(self.core(BASE, old)).last().and_then(number).is_some()
            });
            HashSet::<_>::from_iter(changed.map(|(old, _)| old.core.start))
        };
        let ours = changes(OURS);
        let theirs = changes(THEIRS);
        !ours.is_subset(&theirs) && !theirs.is_subset(&ours)
    }
}

/// Whether a change does nothing but raise one whole number by so much, or repeat a sign such as a placeholder.
fn counts_up(old: &[u8], new: &[u8], step: usize) -> bool {
    let [old, new] = [old, new].map(|text| Vec::from_iter(tokens(text)));
    let (start, end) = shared_ends(&old, &new);
    let is_beside_a_dot =
        [start.wrapping_sub(1), start + 1].iter().any(|at| old.get(*at) == Some(&&b"."[..]));
    match (&old[start..old.len() - end], &new[start..new.len() - end]) {
        ([from], [to]) => {
            number(from)
                .zip(number(to))
                .is_some_and(|(from, to)| to.checked_sub(from) == Some(step as u64))
                && !is_beside_a_dot
        }
        ([], added @ [_, ..]) => {
            let before = start.checked_sub(added.len()).map(|at| &old[at..start]);
            added.contains(&&b","[..])
                && (before == Some(added)
                    || added.iter().all(|it| it.len() == 1 && old.contains(it)))
        }
        _ => false,
    }
}

fn number(token: &[u8]) -> Option<u64> {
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
