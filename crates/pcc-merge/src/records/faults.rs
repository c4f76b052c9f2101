//! What can be wrong with a merged file of records, however it was merged.

use std::collections::{HashMap, HashSet};

use super::parse::{Record, ended, parse};
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::hash_of;
use crate::syntax::LineFormat;
use crate::syntax::line_format::Role;
use crate::{Declined, Fault, Rules, Strategy};

/// `texts` are the base, ours, theirs and the result. Gives the strategy that the result needs, if it is not safe
/// although its records are independent.
pub fn check(
    format: &LineFormat,
    texts: [&[u8]; 4],
    rules: &Rules,
) -> Result<Option<Strategy>, Declined> {
    let ended = texts.map(ended);
    let [base, ours, theirs, result] =
        ended.each_ref().map(|text| parse(format, text, rules).map_err(Declined::Limit));
    let files = [base?, ours?, theirs?, result?];
    match doubled_name(format, &files).or_else(|| slid_entry(format, &files)) {
        Some(fault) => Err(Declined::Fault(fault)),
        None => Ok(both_made_a_release(format, &files).then_some(Strategy::BothInserted)),
    }
}

/// A later release is taken to have all that an earlier one has, which is not so if the two were made apart.
fn both_made_a_release(format: &LineFormat, files: &[Record; 4]) -> bool {
    let [base, ours, theirs] = [BASE, OURS, THEIRS].map(|at| {
        let entries = releases_of_entries(format, &files[at]);
        HashSet::<&[u8]>::from_iter(entries.into_values().flatten().flatten())
    });
    let has_its_own = |own: &HashSet<&[u8]>, other: &HashSet<&[u8]>| {
        own.iter().any(|release| !base.contains(release) && !other.contains(release))
    };
    has_its_own(&ours, &theirs) && has_its_own(&theirs, &ours)
}

const RESULT: usize = 3;

/// A name or a version that the result has twice, and each side at most once.
fn doubled_name(format: &LineFormat, files: &[Record; 4]) -> Option<Fault> {
    let [ours, theirs, result] = [OURS, THEIRS, RESULT].map(|at| count_names(format, &files[at]));
    let is_new =
        |place: &u64| [&ours, &theirs].iter().all(|side| side.get(place).is_none_or(|it| it.1 < 2));
    let doubled = result.iter().filter(|(place, (_, count))| *count > 1 && is_new(place));
    doubled.map(|(_, (name, _))| *name).min().map(Fault::doubled)
}

/// By a hash of the path to each name: that name, and how many records have it.
fn count_names<'r>(format: &LineFormat, file: &'r Record) -> HashMap<u64, (&'r [u8], usize)> {
    let mut counts = HashMap::new();
    let mut pending = vec![(file, 0)];
    while let Some((parent, path)) = pending.pop() {
        for record in &parent.children {
            let is_a_heading = record.role == Role::Heading;
            let version = if is_a_heading { record.number } else { None };
            // A changelog has one place for what is not released, however its heading is worded.
            let is_open = is_a_heading && is_unreleased(format, record);
            let name = if is_open { b"unreleased" } else { version.unwrap_or(&record.key) };
            let own = hash_of((path, name));
            // A block or a title may be opened again, and a set may be added to.
            let is_a_title =
                is_a_heading && !is_open && version.is_none_or(|it| !it.contains(&b'.'));
            let may_repeat = record.is_a_set
                || is_a_title
                || record.role == Role::Block && format.has_file_wide_names;
            if record.has_a_name && !may_repeat {
                counts.entry(own).or_insert((name, 0)).1 += 1;
            }
            pending.push((record, if format.has_file_wide_names { path } else { own }));
        }
    }
    counts
}

/// An entry of a changelog that a side added, and that the result has under a release in which that side did not put it.
fn slid_entry(format: &LineFormat, files: &[Record; 4]) -> Option<Fault> {
    format.unreleased.as_ref()?;
    let [base, ours, theirs, result] =
        [BASE, OURS, THEIRS, RESULT].map(|at| releases_of_entries(format, &files[at]));
    let slid = result.iter().filter_map(|(entry, releases)| {
        let is_foreign = |release: &&Option<&[u8]>| {
            [&ours, &theirs]
                .iter()
                .all(|side| side.get(entry).is_none_or(|own| !own.contains(release)))
        };
        let is_new =
            !base.contains_key(entry) && (ours.contains_key(entry) || theirs.contains_key(entry));
        let release = releases.iter().filter(is_foreign).find_map(|it| *it)?;
        is_new.then_some((*entry, release))
    });
    slid.min().map(|(_, release)| Fault::slid_under(release))
}

/// For the text of each entry, the versions under which it stands. An entry that is not released has none.
fn releases_of_entries<'r>(
    format: &LineFormat,
    file: &'r Record,
) -> HashMap<&'r [u8], Vec<Option<&'r [u8]>>> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    let mut pending = vec![(file, None)];
    while let Some((parent, release)) = pending.pop() {
        for record in &parent.children {
            if record.role != Role::Heading {
                if is_an_entry(record) {
                    found.entry(&record.key[..]).or_default().push(release);
                }
                continue;
            }
            let is_open = is_unreleased(format, record);
            pending.push((record, if is_open { None } else { record.number.or(release) }));
        }
    }
    found
}

fn is_an_entry(record: &Record) -> bool {
    matches!(record.key[..], [b'-' | b'*' | b'+', b' ' | b'\t', ..])
}

/// The heading of a section says so, or its first line, which would otherwise give its date.
fn is_unreleased(format: &LineFormat, section: &Record) -> bool {
    let first_line = section.children.first().filter(|it| !is_an_entry(it));
    let says_so =
        |record: &Record| format.unreleased.as_ref().is_some_and(|it| it.0.is_match(&record.text));
    says_so(section) || first_line.is_some_and(says_so)
}
