//! Merges three versions of a list of records. Each function gives `None` for a conflict.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::arrange::{interleave, looks_sorted, set_separators, space_evenly};
use super::changes::{Change, Side, has_rival_changes};
use super::parse::Record;
use crate::chunk::{BASE, OURS, THEIRS, other, pick};
use crate::lines::{self, Leeway};
use crate::syntax::LineFormat;
use crate::syntax::line_format::Role;
use crate::{Rules, Strategy, items};

pub struct Merger<'a> {
    pub format: &'a LineFormat,
    pub rules: &'a Rules,
    pub used: BTreeSet<Strategy>,
}

impl Merger<'_> {
    pub fn merge_files<'a>(&mut self, files: &[Record<'a>; 3]) -> Option<Record<'a>> {
        self.merge_record(Some(&files[BASE]), &files[OURS], &files[THEIRS])
    }

    /// Without a base, both sides added the record.
    fn merge_record<'a>(
        &mut self,
        base: Option<&Record<'a>>,
        ours: &Record<'a>,
        theirs: &Record<'a>,
    ) -> Option<Record<'a>> {
        self.rules.check_time().ok()?;
        let Some(base) = base else {
            if ours.is_like(theirs) {
                return Some(ours.clone());
            }
            // Two new sections of one title add up, but two new tables, blocks or releases are rivals.
            let adds_up = ours.role == Role::Heading
                && self.format.is_prose
                && ours.number.is_none_or(|it| !it.contains(&b'.'))
                || ours.role == Role::Block && self.format.has_file_wide_names;
            if !adds_up || ours.text != theirs.text {
                return None;
            }
            let children = self.merge_list(&[], &ours.children, &theirs.children)?;
            return Some(Record { children, ..ours.clone() });
        };
        let versions = [base, ours, theirs];
        let mut merged = match pick(&versions.map(|it| &it.text)) {
            Some(side) => versions[side].clone(),
            None => Record { text: self.merge_texts(versions)?.into(), ..ours.clone() },
        };
        merged.gap = versions[pick(&versions.map(|it| it.gap)).unwrap_or(OURS)].gap;
        merged.ending = versions[pick(&versions.map(|it| it.ending))?].ending;
        if base.holds_others() {
            merged.children = self.merge_list(&base.children, &ours.children, &theirs.children)?;
        }
        Some(merged)
    }

    fn merge_texts(&mut self, versions: [&Record; 3]) -> Option<Vec<u8>> {
        let texts = versions.map(|it| &*it.text);
        if versions.iter().all(|it| it.is_a_set) {
            self.used.insert(Strategy::Imports);
            return unite_words(texts[BASE], texts[OURS], texts[THEIRS]);
        }
        let leeway = if self.format.is_prose { Leeway::Prose } else { Leeway::Unknown };
        let merged = lines::merge(texts, leeway, self.rules);
        let text = merged.is_clean().then(|| merged.taking(OURS));
        self.used.extend(merged.used);
        if versions[OURS].separator.is_none() { text } else { None }
    }

    fn merge_list<'a>(
        &mut self,
        base: &[Record<'a>],
        ours: &[Record<'a>],
        theirs: &[Record<'a>],
    ) -> Option<Vec<Record<'a>>> {
        let sides = [Side::of(base, ours, self.rules), Side::of(base, theirs, self.rules)];
        if has_rival_changes(base, &sides) {
            return None;
        }
        self.weigh(base, &sides)?;
        let is_sorted = !self.format.is_prose && [ours, theirs].into_iter().all(looks_sorted);
        let additions = sides.each_ref().map(|side| {
            HashMap::<&[u8], &Record>::from_iter(side.additions().map(|it| (it.mark(), it)))
        });
        let mut placed = HashSet::new();
        let mut merged: Vec<Record> = Vec::new();
        for at in 0..=base.len() {
            let runs = [sides[0].added[at], sides[1].added[at]];
            let common_start =
                runs[0].iter().zip(runs[1]).take_while(|(one, other)| one.is_like(other)).count();
            let mut run = Vec::new();
            for (side, record) in interleave(runs, is_sorted, self.rules) {
                let Some(twin) = additions[other(side) - 1].get(record.mark()) else {
                    run.push(record.clone());
                    continue;
                };
                let is_here = runs[other(side) - 1].iter().any(|it| it.mark() == record.mark());
                let is_at_the_start =
                    runs[side - 1][..common_start].iter().any(|it| std::ptr::eq(it, record));
                match record.role {
                    // A step belongs to those before it, so it cannot stand once for both sides' different ones.
                    Role::Step if !is_at_the_start && !self.format.is_prose => return None,
                    Role::Step | Role::Comment if side == OURS || !is_here => {
                        run.push(record.clone())
                    }
                    Role::Step | Role::Comment => {}
                    // It takes the first of its places, since what follows that one may use it.
                    _ if placed.insert(record.mark()) => {
                        run.push(self.merge_record(None, record, twin)?)
                    }
                    _ => {}
                }
            }
            if runs.iter().all(|run| !run.is_empty()) {
                space_evenly(&mut run, runs, [ours, theirs]);
            }
            merged.extend(run);
            if let Some(old) = base.get(at)
                && let Some((ours, theirs)) = sides[0].kept[at].zip(sides[1].kept[at])
            {
                merged.push(self.merge_record(Some(old), ours, theirs)?);
            }
        }
        // Whatever followed a heading would belong to it.
        merged.sort_by_key(|record| record.role == Role::Heading);
        set_separators(&mut merged, [ours, theirs]);
        Some(merged)
    }

    /// Notes the strategies that it takes to combine the changes, and gives `None` if one undoes what another needs.
    fn weigh(&mut self, base: &[Record], sides: &[Side; 2]) -> Option<()> {
        let [ours, theirs] = sides.each_ref().map(|side| side.changes(base));
        let is_common = |one: &Change, all: &[Change]| {
            let first = all.partition_point(|it| it.place < one.place);
            let mut here = all[first..].iter().take_while(|it| it.place == one.place);
            here.any(|it| it.is_removal == one.is_removal && it.record.key == one.record.key)
        };
        for one in ours.iter().filter(|it| !is_common(it, &theirs)) {
            self.rules.check_time().ok()?;
            let first = theirs.partition_point(|it| it.place + 2 < one.place);
            let near = theirs[first..].iter().take_while(|it| it.place <= one.place + 2);
            for other in near.filter(|it| one.touches(it) && !is_common(it, &ours)) {
                let are_additions = one.place == other.place;
                let pair = [one.record, other.record];
                let is_first =
                    |it: &Change| base[..it.place / 2].iter().all(|old| !old.first_is_special);
                let is_ordered = !self.format.is_prose
                    && pair.iter().all(|it| it.role != Role::Comment)
                    && pair.iter().any(|it| it.role == Role::Step)
                    || pair.iter().all(|it| it.first_is_special)
                        && (is_first(one) && is_first(other) || one.record.role == Role::Heading);
                self.used.insert(match (are_additions, is_ordered) {
                    (true, true) => Strategy::BothInserted,
                    (true, false) => Strategy::BothAdded,
                    (false, true) => Strategy::AdjacentLines,
                    (false, false) => Strategy::NeighbouringMembers,
                });
            }
        }
        for (writers, readers) in [(&ours, &theirs), (&theirs, &ours)] {
            let written: Vec<_> =
                readers.iter().filter(|it| !it.is_removal && !is_common(it, writers)).collect();
            let used = self.references(written.iter().map(|it| it.record));
            for writer in writers.iter().filter(|it| used.contains(&it.record.key)) {
                let is_moved = || {
                    writers.iter().any(|it| !it.is_removal && it.record.key == writer.record.key)
                };
                if is_common(writer, readers) || !writer.record.has_a_name {
                    continue;
                } else if writer.is_removal && !is_moved() {
                    return None;
                } else if written.iter().any(|it| it.touches(writer)) {
                    self.used.insert(Strategy::RelatedEdits);
                }
            }
        }
        Some(())
    }

    /// The names of other records that these ones use.
    fn references<'r>(&self, records: impl Iterator<Item = &'r Record<'r>>) -> HashSet<Vec<u8>> {
        let Some(reference) = &self.format.reference else { return HashSet::new() };
        let mut names = HashSet::new();
        let mut pending = Vec::from_iter(records);
        while let Some(record) = pending.pop() {
            if record.role == Role::Comment || record.is_a_set {
                continue;
            }
            for found in reference.0.captures_iter(&record.text).filter_map(|it| it.get(1)) {
                let name = found.as_bytes();
                let name =
                    if self.format.folds_names { items::folded(name) } else { name.to_vec() };
                if name != record.key {
                    names.insert(name);
                }
            }
            pending.extend(&record.children);
        }
        names
    }
}

/// A line such as `.PHONY: a b` with the words that either side added, and without those that either removed.
fn unite_words(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    fn split(line: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
        let (name, list) = line.split_at(memchr::memchr(b':', line)? + 1);
        Some((name, list.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()).collect()))
    }
    let old = split(base).map(|(_, words)| words).unwrap_or_default();
    let (name, our_words) = split(ours)?;
    let (_, their_words) = split(theirs)?;
    let kept = our_words.iter().filter(|it| their_words.contains(it) || !old.contains(it));
    let added = their_words.iter().filter(|it| !our_words.contains(it) && !old.contains(it));
    let mut line = name.to_vec();
    for word in kept.chain(added) {
        line.push(b' ');
        line.extend(*word);
    }
    line.push(b'\n');
    Some(line)
}
