//! Finds what can be wrong with a merged file of records, however it was merged.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::parse::Record;
use crate::model::{
    BASE, Declined, Fault, OURS, RESULT, Rules, SIDE_PAIRS, SIDES, Strategy, THEIRS, VERSIONS,
};
use crate::syntax::{LineFormat, Role};
use crate::text::hash_of;

/// Checks a merge. `texts` are the base, ours, theirs and the result. Returns the strategy that the result needs, if
/// it is not safe although its records are independent.
pub fn check(
    format: &LineFormat,
    texts: [&[u8]; 4],
    rules: &Rules,
) -> Result<Option<Strategy>, Declined> {
    let texts = texts.map(with_final_newline);
    let [base, ours, theirs, result] =
        texts.each_ref().map(|text| super::parse::parse(format, text, rules));
    let files = [base?, ours?, theirs?, result?];

    if let Some(name) = doubled_name(format, &files) {
        return Err(Fault::about(Fault::Doubled, name).into());
    }
    let releases = files.each_ref().map(|file| releases_by_entry(format, file));
    if format.unreleased.is_some()
        && let Some(release) = release_with_foreign_entry(&releases)
    {
        return Err(Fault::about(Fault::SlidUnder, release).into());
    }
    Ok(if both_made_release(&releases) { Some(Strategy::BothInserted) } else { None })
}

fn with_final_newline(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_empty() || text.ends_with(b"\n") {
        text.into()
    } else {
        [text, b"\n"].concat().into()
    }
}

struct NamedCount<'r> {
    name: &'r [u8],
    times: usize,
}

/// Finds a name or a version that the result has twice, and each side at most once.
fn doubled_name<'r>(format: &LineFormat, files: &'r [Record; 4]) -> Option<&'r [u8]> {
    let [ours, theirs, result] =
        [OURS, THEIRS, RESULT].map(|version| count_names(format, &files[version]));
    let is_doubled_in = |counts: &HashMap<u64, NamedCount>, path| {
        counts.get(path).is_some_and(|count| count.times > 1)
    };
    let doubled = result.iter().filter(|(path, count)| {
        count.times > 1 && !is_doubled_in(&ours, *path) && !is_doubled_in(&theirs, *path)
    });
    doubled.map(|(_, count)| count.name).min()
}

/// Counts the records that have each name. The key is a hash of the path to the name.
fn count_names<'r>(format: &LineFormat, file: &'r Record) -> HashMap<u64, NamedCount<'r>> {
    let mut counts = HashMap::new();
    let mut pending = vec![(file, 0)];
    while let Some((parent, parent_path)) = pending.pop() {
        for record in &parent.children {
            let is_heading = record.role == Role::Heading;
            // A changelog has one place for what is not released, however its heading is worded.
            let is_unreleased = is_heading && is_unreleased(format, record);
            let name = match record.number {
                _ if is_unreleased => b"unreleased",
                Some(version) if is_heading => version,
                _ => &record.key[..],
            };
            let path = hash_of((parent_path, name));

            // A block or a title may be opened again, and a set may be added to.
            let is_title = is_heading && !is_unreleased && !record.has_dotted_number();
            let may_repeat = record.is_word_set
                || is_title
                || record.role == Role::Block && format.has_file_wide_names;
            if record.has_name && !may_repeat {
                counts.entry(path).or_insert(NamedCount { name, times: 0 }).times += 1;
            }
            pending.push((record, if format.has_file_wide_names { parent_path } else { path }));
        }
    }
    counts
}

/// For the text of each entry of a changelog, the versions under which it occurs. `None` stands for unreleased.
type ReleasesByEntry<'r> = HashMap<&'r [u8], Vec<Option<&'r [u8]>>>;

fn releases_by_entry<'r>(format: &LineFormat, file: &'r Record) -> ReleasesByEntry<'r> {
    let mut releases = ReleasesByEntry::new();
    let mut pending = vec![(file, None)];
    while let Some((parent, release)) = pending.pop() {
        for record in &parent.children {
            if record.role == Role::Heading {
                let release =
                    if is_unreleased(format, record) { None } else { record.number.or(release) };
                pending.push((record, release));
            } else if is_changelog_entry(record) {
                releases.entry(&record.key).or_default().push(release);
            }
        }
    }
    releases
}

/// Finds a release under which the result has a new entry, although no side put the entry there.
fn release_with_foreign_entry<'r>(releases: &[ReleasesByEntry<'r>; 4]) -> Option<&'r [u8]> {
    let mut misplaced = Vec::new();
    for (entry, in_result) in &releases[RESULT] {
        let on_sides: Vec<_> =
            SIDES.iter().filter_map(|side| releases[*side].get(entry)).flatten().collect();
        let is_new = !releases[BASE].contains_key(entry) && !on_sides.is_empty();
        if is_new
            && let Some(release) =
                in_result.iter().filter(|release| !on_sides.contains(release)).flatten().next()
        {
            misplaced.push((*entry, *release));
        }
    }
    misplaced.into_iter().min().map(|(_, release)| release)
}

/// Whether each side made a release of its own. A later release is taken to have all that an earlier one has, which is
/// not so if the two were made apart.
fn both_made_release(releases: &[ReleasesByEntry; 4]) -> bool {
    let versions: [HashSet<&[u8]>; 3] =
        VERSIONS.map(|version| releases[version].values().flatten().flatten().copied().collect());
    SIDE_PAIRS.into_iter().all(|(side, other)| {
        versions[side].difference(&versions[other]).any(|release| !versions[BASE].contains(release))
    })
}

fn is_changelog_entry(record: &Record) -> bool {
    matches!(record.key[..], [b'-' | b'*' | b'+', b' ' | b'\t', ..])
}

/// Whether a section says that it is unreleased, in its heading or in its first line, which would otherwise give
/// its date.
fn is_unreleased(format: &LineFormat, section: &Record) -> bool {
    let Some(unreleased) = &format.unreleased else { return false };
    let first_line = section.children.first().filter(|first| !is_changelog_entry(first));
    unreleased.0.is_match(&section.text)
        || first_line.is_some_and(|line| unreleased.0.is_match(&line.text))
}
