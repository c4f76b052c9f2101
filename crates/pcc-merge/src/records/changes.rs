//! Finds what each side did to a list of records, and whether the two sides' changes conflict.

use std::collections::{HashMap, HashSet};

use super::parse::Record;
use crate::model::{OURS, PerSide, Rules, SIDES, THEIRS};
use crate::text::{diff_hunks, unchanged_pairs};

/// What one side did to a list.
pub struct ListDiff<'r, 'a> {
    /// For each record of the base, the side's version of it.
    pub kept: Vec<Option<&'r Record<'a>>>,
    /// For each gap of the base, the records that the side put there. A replacement is in the gap before what it
    /// replaces.
    pub added: Vec<&'r [Record<'a>]>,
}

/// The addition, edit or removal of one record.
pub struct RecordChange<'r, 'a> {
    /// Where the change is in the base. Odd numbers are the base's records, and even numbers the gaps between them.
    pub position: usize,
    pub record: &'r Record<'a>,
    pub is_removal: bool,
}

impl RecordChange<'_, '_> {
    /// Whether two changes are in the same gap, or to a record and its gap, or to neighbouring records.
    pub fn touches(&self, other: &Self) -> bool {
        let distance = self.position.abs_diff(other.position);
        let is_in_gap = self.position.is_multiple_of(2);
        distance == 1 || distance == 0 && is_in_gap || distance == 2 && !is_in_gap
    }

    /// Whether the same record is changed in the same way at the same position, among changes that are in order.
    pub fn is_among(&self, changes: &[Self]) -> bool {
        let first = changes.partition_point(|other| other.position < self.position);
        let mut at_position =
            changes[first..].iter().take_while(|other| other.position == self.position);
        at_position
            .any(|other| other.is_removal == self.is_removal && other.record.key == self.record.key)
    }
}

impl<'r, 'a> ListDiff<'r, 'a> {
    pub fn new(base: &[Record], side: &'r [Record<'a>], rules: &Rules) -> Self {
        let mut diff = Self { kept: vec![None; base.len()], added: vec![&[]; base.len() + 1] };
        let old_hashes: Vec<_> = base.iter().map(Record::content_hash).collect();
        let new_hashes: Vec<_> = side.iter().map(Record::content_hash).collect();
        let hunks = diff_hunks(&old_hashes, &new_hashes, rules.deadline);
        for (in_base, in_side) in unchanged_pairs(&hunks, base.len()) {
            diff.kept[in_base] = Some(&side[in_side]);
        }
        for hunk in hunks {
            diff.pair_by_keys(&base[hunk.old.clone()], hunk.old.start, &side[hunk.new], rules);
        }
        diff
    }

    /// Finds the records that were edited, among those of one hunk, which begins at `start` of the base.
    fn pair_by_keys(&mut self, old: &[Record], start: usize, new: &'r [Record<'a>], rules: &Rules) {
        let mut count_changes: HashMap<&[u8], isize> = HashMap::new();
        for key in keys(old) {
            *count_changes.entry(key).or_default() -= 1;
        }
        for key in keys(new) {
            *count_changes.entry(key).or_default() += 1;
        }
        // Where several records have one key and their number has changed, nothing tells which is which. Such a key is
        // tagged with its list, so that it matches nothing in the other one.
        let [old_keys, new_keys] = [("old", keys(old)), ("new", keys(new))].map(|(list, keys)| {
            let tag = |key| if count_changes[key] == 0 { None } else { Some(list) };
            keys.into_iter().map(|key| (key, tag(key))).collect::<Vec<_>>()
        });

        let hunks = diff_hunks(&old_keys, &new_keys, rules.deadline);
        for (in_old, in_new) in unchanged_pairs(&hunks, old.len()) {
            self.kept[start + in_old] = Some(&new[in_new]);
        }
        for hunk in hunks {
            self.added[start + hunk.old.start] = &new[hunk.new];
        }
    }

    pub fn additions(&self) -> impl Iterator<Item = &'r Record<'a>> {
        self.added.iter().copied().flatten()
    }

    /// Returns the side's changes in the order of the base.
    pub fn changes(&self, base: &'r [Record<'a>]) -> Vec<RecordChange<'r, 'a>> {
        let mut changes = Vec::new();
        for (index, added) in self.added.iter().enumerate() {
            for record in *added {
                changes.push(RecordChange { position: 2 * index, record, is_removal: false });
            }
            let Some(old) = base.get(index) else { continue };
            let position = 2 * index + 1;
            match self.kept[index] {
                None => changes.push(RecordChange { position, record: old, is_removal: true }),
                Some(record) if !old.has_same_content(record) => {
                    changes.push(RecordChange { position, record, is_removal: false });
                }
                Some(_) => {}
            }
        }
        changes
    }
}

fn keys<'r>(records: &'r [Record]) -> Vec<&'r [u8]> {
    records.iter().map(|record| &record.key[..]).collect()
}

/// Whether one side changed or moved what the other removed, both replaced the same record, or two additions have one
/// number.
pub fn have_conflict(base: &[Record], diffs: &PerSide<ListDiff>) -> bool {
    let added_keys: PerSide<HashSet<&[u8]>> =
        PerSide::from_fn(|side| diffs[side].additions().map(|record| &record.key[..]).collect());
    // This is what each side put in place of the current run of removed records.
    let mut replacements = PerSide::<&[Record]>::default();
    for (index, old) in base.iter().enumerate() {
        for side in SIDES {
            if index == 0 || diffs[side].kept[index - 1].is_some() {
                replacements[side] = diffs[side].added[index];
            }
        }
        let is_conflict = match SIDES.map(|side| diffs[side].kept[index]) {
            [Some(kept), None] | [None, Some(kept)] => !kept.has_same_content(old),
            [None, None] => {
                let is_moved_by = |side: usize| added_keys[side].contains(&old.key[..]);
                keys(replacements[OURS]) != keys(replacements[THEIRS])
                    || is_moved_by(OURS) != is_moved_by(THEIRS)
            }
            [Some(_), Some(_)] => false,
        };
        if is_conflict {
            return true;
        }
    }

    let ours_by_number: HashMap<&[u8], &Record> =
        diffs[OURS].additions().filter_map(|record| Some((record.number?, record))).collect();
    diffs[THEIRS].additions().any(|theirs| {
        theirs
            .number
            .and_then(|number| ours_by_number.get(number))
            .is_some_and(|ours| ours.key != theirs.key)
    })
}
