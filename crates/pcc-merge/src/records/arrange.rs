//! Puts in order the records that both sides added at one place, and sets the blank lines and commas between them.

use std::cmp::Reverse;

use super::parse::Record;
use crate::Rules;
use crate::chunk::{OURS, THEIRS};
use crate::diff::{hunks, unchanged};
use crate::syntax::line_format::Role;

/// The numbers of a version, or `None` for a heading that has none, such as that of what is unreleased.
fn version(record: &Record) -> Option<Vec<u64>> {
    let parts = record.number?.split(|byte| !byte.is_ascii_digit());
    Some(parts.filter_map(|part| str::from_utf8(part).ok()?.parse().ok()).collect())
}

pub(super) fn looks_sorted(records: &[Record]) -> bool {
    let items = records.iter().filter(|it| it.role == Role::Item);
    let keys: Vec<_> = items.map(|it| it.key.to_ascii_lowercase()).collect();
    let falls = keys.windows(2).filter(|pair| pair[0] > pair[1]).count();
    keys.len() > 2 && falls * 4 < keys.len() - 1
}

/// What both sides added at one place, each with its side. What they share comes twice in a row.
pub(super) fn interleave<'r, 'a>(
    runs: [&'r [Record<'a>]; 2],
    is_sorted: bool,
    rules: &Rules,
) -> Vec<(usize, &'r Record<'a>)> {
    let [ours, theirs] = runs;
    let marks = runs.map(|run| run.iter().map(Record::mark).collect::<Vec<_>>());
    let shared = unchanged(&hunks(&marks[0], &marks[1], rules.deadline), ours.len());
    let mut all = Vec::new();
    let mut from = (0, 0);
    for to in shared.into_iter().chain([(ours.len(), theirs.len())]) {
        let mut parts = [(OURS, &ours[from.0..to.0]), (THEIRS, &theirs[from.1..to.1])];
        let is_two_sided = parts.iter().all(|(_, part)| !part.is_empty());
        // A comment at the end of a run is about what follows, and one at its start begins a group of its own.
        let are_sorted =
            parts.iter().all(|(_, part)| part.is_sorted_by_key(|it| it.key.to_ascii_lowercase()));
        parts.sort_by_key(|(_, part)| {
            let is_a_comment = |it: Option<&Record>| it.is_some_and(|it| it.role == Role::Comment);
            (
                !part.iter().any(|it| it.goes_first),
                part.iter().any(|it| it.goes_last),
                is_a_comment(part.last()),
                is_a_comment(part.first()),
            )
        });
        let mut run: Vec<_> =
            parts.iter().flat_map(|(side, part)| part.iter().map(|it| (*side, it))).collect();
        if is_two_sided && run.iter().all(|(_, it)| it.role == Role::Heading) {
            run.sort_by_key(|(_, it)| version(it).map(Reverse));
        } else if is_sorted && are_sorted && run.iter().all(|(_, it)| it.role == Role::Item) {
            run.sort_by_key(|(_, it)| it.key.to_ascii_lowercase());
        }
        all.extend(run);
        all.extend(
            ours.get(to.0)
                .map(|it| (OURS, it))
                .into_iter()
                .chain(theirs.get(to.1).map(|it| (THEIRS, it))),
        );
        from = (to.0 + 1, to.1 + 1);
    }
    all
}

/// A record that was the first of its list has the gap that follows a heading. If it now follows another record, it
/// gets the gap that its like have between them.
pub(super) fn space_evenly<'a>(
    run: &mut [Record<'a>],
    runs: [&[Record<'a>]; 2],
    lists: [&[Record<'a>]; 2],
) {
    let was_first = |record: &Record| {
        lists.iter().any(|list| list.first().is_some_and(|it| it.key == record.key))
    };
    if !runs.iter().all(|run| was_first(&run[0])) {
        return;
    }
    let first_gap = runs[0][0].gap;
    for at in 0..run.len() {
        let role = run[at].role;
        if at == 0 {
            run[at].gap = first_gap;
        } else if was_first(&run[at]) {
            let mut pairs = lists.iter().flat_map(|list| list.windows(2));
            let usual = pairs.find(|pair| pair[1].role == role && pair[0].role == run[at - 1].role);
            let is_one_line =
                |it: &Record| !it.holds_others() && !it.text.trim_ascii().contains(&b'\n');
            let is_tight =
                role == Role::Item && (is_one_line(&run[at]) || run[at].text.starts_with(b"-"));
            run[at].gap = match usual {
                Some(pair) => pair[1].gap,
                None if is_tight => b"",
                None if run[at].holds_others() && run[at].gap.is_empty() => b"\n",
                None => run[at].gap,
            };
        }
    }
}

/// In a list with separators, every record but the last has one.
pub(super) fn set_separators(records: &mut [Record], sides: [&[Record]; 2]) {
    let is_regular = |list: &&[Record]| {
        let mut listed = list.iter().filter(|it| it.role != Role::Comment).rev().enumerate();
        listed.all(|(at, it)| it.separator.is_some() && it.has_its_separator == (at > 0))
    };
    if sides.iter().all(is_regular) {
        for (at, record) in records.iter_mut().filter(|it| it.separator.is_some()).rev().enumerate()
        {
            record.has_its_separator = at > 0;
        }
    }
}
