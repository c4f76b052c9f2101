//! What each side did to a list of records.

use std::collections::{HashMap, HashSet};

use super::parse::Record;
use crate::Rules;
use crate::diff::{hunks, unchanged};

/// What one side did to a list.
pub(super) struct Side<'r, 'a> {
    /// For each record of the base, the side's version of it.
    pub kept: Vec<Option<&'r Record<'a>>>,
    /// For each gap of the base, the records that the side put there. What replaces records stands before them.
    pub added: Vec<&'r [Record<'a>]>,
}

impl<'r, 'a> Side<'r, 'a> {
    pub(super) fn of(base: &[Record], own: &'r [Record<'a>], rules: &Rules) -> Self {
        let mut side = Self { kept: vec![None; base.len()], added: vec![&[]; base.len() + 1] };
        let old: Vec<_> = base.iter().map(Record::content_hash).collect();
        let new: Vec<_> = own.iter().map(Record::content_hash).collect();
        let changes = hunks(&old, &new, rules.deadline);
        for (from, to) in unchanged(&changes, base.len()) {
            side.kept[from] = Some(&own[to]);
        }
        for change in changes {
            side.pair_by_keys(&base[change.old.clone()], change.old.start, &own[change.new], rules);
        }
        side
    }

    /// Finds the records that were edited, among those that differ in one stretch, which begins at `start` of the base.
    /// Where several have one key and their number has changed, nothing tells which is which.
    fn pair_by_keys(&mut self, old: &[Record], start: usize, new: &'r [Record<'a>], rules: &Rules) {
        let mut counts: HashMap<&[u8], [usize; 2]> = HashMap::new();
        for (version, list) in [keys(old), keys(new)].into_iter().enumerate() {
            for key in list {
                counts.entry(key).or_default()[version] += 1;
            }
        }
        let marks = |keys: Vec<&[u8]>, version: usize| {
            let mark = |key: &[u8]| (counts[key][0] != counts[key][1]).then_some(version);
            keys.into_iter().map(|key| (key.to_vec(), mark(key))).collect::<Vec<_>>()
        };
        let changes = hunks(&marks(keys(old), 0), &marks(keys(new), 1), rules.deadline);
        for (from, to) in unchanged(&changes, old.len()) {
            self.kept[start + from] = Some(&new[to]);
        }
        for change in changes {
            self.added[start + change.old.start] = &new[change.new];
        }
    }

    pub(super) fn additions(&self) -> impl Iterator<Item = &'r Record<'a>> {
        self.added.iter().copied().flatten()
    }

    /// Its changes in the order of the base. Odd places stand for the base's records, and even ones for the gaps.
    pub(super) fn changes(&self, base: &'r [Record<'a>]) -> Vec<Change<'r, 'a>> {
        let mut changes = Vec::new();
        for (at, added) in self.added.iter().enumerate() {
            changes.extend(added.iter().map(|record| Change {
                place: 2 * at,
                record,
                is_removal: false,
            }));
            match (base.get(at), self.kept.get(at).copied().flatten()) {
                (Some(record), None) => {
                    changes.push(Change { place: 2 * at + 1, record, is_removal: true })
                }
                (Some(old), Some(record)) if !old.is_like(record) => {
                    changes.push(Change { place: 2 * at + 1, record, is_removal: false });
                }
                _ => {}
            }
        }
        changes
    }
}

pub(super) struct Change<'r, 'a> {
    pub place: usize,
    pub record: &'r Record<'a>,
    pub is_removal: bool,
}

impl Change<'_, '_> {
    pub(super) fn touches(&self, other: &Self) -> bool {
        let distance = self.place.abs_diff(other.place);
        let is_a_gap = self.place.is_multiple_of(2);
        distance == 1 || distance == 0 && is_a_gap || distance == 2 && !is_a_gap
    }
}

pub(super) fn keys<'r>(records: &'r [Record]) -> Vec<&'r [u8]> {
    records.iter().map(|record| &record.key[..]).collect()
}

/// Whether one side changed or moved what the other removed, both replaced the same record, or two additions have one
/// number.
pub(super) fn has_rival_changes(base: &[Record], sides: &[Side; 2]) -> bool {
    let added = sides
        .each_ref()
        .map(|side| HashSet::<&[u8]>::from_iter(side.additions().map(|it| &it.key[..])));
    // For each side, what it put in place of the run of removed records that it is in.
    let mut replacements: [&[Record]; 2] = [&[], &[]];
    for (at, old) in base.iter().enumerate() {
        for (side, replacement) in sides.iter().zip(&mut replacements) {
            if at == 0 || side.kept[at - 1].is_some() {
                *replacement = side.added[at];
            }
        }
        let is_rival = match [sides[0].kept[at], sides[1].kept[at]] {
            [Some(kept), None] | [None, Some(kept)] => !kept.is_like(old),
            [None, None] => {
                keys(replacements[0]) != keys(replacements[1])
                    || added[0].contains(&old.key[..]) != added[1].contains(&old.key[..])
            }
            [Some(_), Some(_)] => false,
        };
        if is_rival {
            return true;
        }
    }
    let numbers: HashMap<&[u8], &[u8]> =
        sides[0].additions().filter_map(|it| Some((it.number?, &it.key[..]))).collect();
    sides[1].additions().any(|it| {
        it.number.and_then(|number| numbers.get(number)).is_some_and(|key| **key != it.key)
    })
}
