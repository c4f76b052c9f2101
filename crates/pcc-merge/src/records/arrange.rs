//! Puts in order the records that both sides added at one place, and sets the blank lines and commas between them.
//! The records that one side added at one place are called a *run*.

use super::parse::Record;
use crate::model::{OURS, PerSide, Rules, THEIRS};
use crate::syntax::Role;
use crate::text::{diff_hunks, unchanged_pairs};

/// Returns the numbers of a version, or `None` for a heading that has none, such as that of what is unreleased.
fn version_numbers(record: &Record) -> Option<Vec<u64>> {
    let parts = record.number?.split(|byte| !byte.is_ascii_digit());
    Some(parts.filter_map(|part| str::from_utf8(part).ok()?.parse().ok()).collect())
}

fn sort_key(record: &Record) -> Vec<u8> {
    record.key.to_ascii_lowercase()
}

/// Whether the items of a list are mostly in alphabetical order.
pub fn looks_sorted(records: &[Record]) -> bool {
    let keys: Vec<_> =
        records.iter().filter(|record| record.role == Role::Item).map(sort_key).collect();
    let descents = keys.windows(2).filter(|pair| pair[0] > pair[1]).count();
    keys.len() > 2 && descents * 4 < keys.len() - 1
}

/// Returns the records of both runs, each with its side. A record that both have comes twice in a row.
pub fn interleave<'r, 'a>(
    runs: &PerSide<&'r [Record<'a>]>,
    is_kept_sorted: bool,
    rules: &Rules,
) -> Vec<(usize, &'r Record<'a>)> {
    let ours = runs[OURS];
    let theirs = runs[THEIRS];
    let [our_ids, their_ids] =
        [ours, theirs].map(|run| run.iter().map(Record::identity).collect::<Vec<_>>());
    let hunks = diff_hunks(&our_ids, &their_ids, rules.deadline);

    let mut records = Vec::new();
    let mut our_start = 0;
    let mut their_start = 0;
    for (in_ours, in_theirs) in unchanged_pairs(&hunks, ours.len()) {
        records.extend(concatenate(
            &ours[our_start..in_ours],
            &theirs[their_start..in_theirs],
            is_kept_sorted,
        ));
        records.extend([(OURS, &ours[in_ours]), (THEIRS, &theirs[in_theirs])]);
        our_start = in_ours + 1;
        their_start = in_theirs + 1;
    }
    records.extend(concatenate(&ours[our_start..], &theirs[their_start..], is_kept_sorted));
    records
}

/// Joins two runs that have no record in common. Releases are sorted from the newest, and so are the items of a sorted
/// list by their names.
fn concatenate<'r, 'a>(
    ours: &'r [Record<'a>],
    theirs: &'r [Record<'a>],
    is_kept_sorted: bool,
) -> Vec<(usize, &'r Record<'a>)> {
    let mut runs = [(OURS, ours), (THEIRS, theirs)];
    // A comment at the end of a run is about what follows, and one at its start begins a group of its own.
    let is_comment =
        |record: Option<&Record>| record.is_some_and(|record| record.role == Role::Comment);
    runs.sort_by_key(|(_, run)| {
        let goes_first = run.iter().any(|record| record.goes_first);
        let goes_last = run.iter().any(|record| record.goes_last);
        (!goes_first, goes_last, is_comment(run.last()), is_comment(run.first()))
    });
    let mut records = Vec::new();
    for (side, run) in runs {
        records.extend(run.iter().map(|record| (side, record)));
    }

    let all_have_role = |role: Role| ours.iter().chain(theirs).all(|record| record.role == role);
    let runs_are_sorted = ours.is_sorted_by_key(sort_key) && theirs.is_sorted_by_key(sort_key);
    if !ours.is_empty() && !theirs.is_empty() && all_have_role(Role::Heading) {
        records.sort_by_key(|(_, record)| version_numbers(record).map(std::cmp::Reverse));
    } else if is_kept_sorted && runs_are_sorted && all_have_role(Role::Item) {
        records.sort_by_key(|(_, record)| sort_key(record));
    }
    records
}

/// Fixes the blank lines where both sides added at the start of a list. A record that was the first of its list has the
/// gap that follows a heading. If it now follows another record, it gets the gap that such records have between them.
pub fn fix_gaps_at_start<'a>(
    merged: &mut [Record<'a>],
    runs: &PerSide<&[Record<'a>]>,
    lists: [&[Record<'a>]; 2],
) {
    let was_first = |record: &Record| {
        lists.iter().any(|list| list.first().is_some_and(|first| first.key == record.key))
    };
    if merged.is_empty() || !runs.iter().all(|run| run.first().is_some_and(was_first)) {
        return;
    }

    merged[0].gap = runs[OURS][0].gap;
    for index in 1..merged.len() {
        let previous_role = merged[index - 1].role;
        let record = &mut merged[index];
        if !was_first(record) {
            continue;
        }
        let mut neighbours = lists.iter().flat_map(|list| list.windows(2));
        let is_one_line = !record.text.trim_ascii().contains(&b'\n');
        if let Some(pair) =
            neighbours.find(|pair| pair[0].role == previous_role && pair[1].role == record.role)
        {
            record.gap = pair[1].gap;
        } else if record.role == Role::Item && (is_one_line || record.text.starts_with(b"-")) {
            record.gap = b"";
        } else if record.is_container() && record.gap.is_empty() {
            record.gap = b"\n";
        }
    }
}

/// Gives every record but the last a separator, if that is how both sides' lists are written.
pub fn fix_separators(merged: &mut [Record], lists: [&[Record]; 2]) {
    let separates_all_but_last = |list: &&[Record]| {
        let from_last = list.iter().filter(|record| record.role != Role::Comment).rev();
        from_last.enumerate().all(|(from_end, record)| {
            record.separator_distance.is_some() && record.has_separator == (from_end > 0)
        })
    };
    if lists.iter().all(separates_all_but_last) {
        let from_last =
            merged.iter_mut().filter(|record| record.separator_distance.is_some()).rev();
        for (from_end, record) in from_last.enumerate() {
            record.has_separator = from_end > 0;
        }
    }
}
