//! Merges three versions of a tree of records. Each function here that returns an `Option` returns `None` for a
//! conflict.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::changes::{ListDiff, RecordChange};
use super::parse::Record;
use super::{arrange, changes};
use crate::model::{
    OURS, PerSide, Rules, SIDE_PAIRS, SIDES, Strategy, THEIRS, other_side, side_to_take,
};
use crate::syntax::{LineFormat, Role};
use crate::text_merge;
use crate::text_merge::LineMergeMode;

pub struct RecordMerger<'a> {
    pub format: &'a LineFormat,
    pub rules: &'a Rules,
    /// The strategies that the merge has taken so far.
    pub strategies: BTreeSet<Strategy>,
}

/// What is known of the additions to one list while they are placed.
struct Additions<'r, 'a> {
    by_identity: PerSide<HashMap<&'r [u8], &'r Record<'a>>>,
    /// The records that both sides added, and that have been given their place.
    placed: HashSet<&'r [u8]>,
    is_kept_sorted: bool,
}

impl RecordMerger<'_> {
    pub fn merge_record<'a>(
        &mut self,
        base: &Record<'a>,
        ours: &Record<'a>,
        theirs: &Record<'a>,
    ) -> Option<Record<'a>> {
        self.rules.check_time().ok()?;
        let versions = [base, ours, theirs];
        let mut merged = match side_to_take(&versions.map(|record| &record.text)) {
            Some(side) => versions[side].clone(),
            None => Record { text: self.merge_texts(versions)?.into(), ..ours.clone() },
        };

        let gaps = versions.map(|record| record.gap);
        merged.gap = gaps[side_to_take(&gaps).unwrap_or(OURS)];
        let endings = versions.map(|record| record.ending);
        merged.ending = endings[side_to_take(&endings)?];
        if base.is_container() {
            merged.children = self.merge_list(&base.children, &ours.children, &theirs.children)?;
        }
        Some(merged)
    }

    /// Merges a record that both sides added.
    fn merge_added_record<'a>(
        &mut self,
        one: &Record<'a>,
        other: &Record<'a>,
    ) -> Option<Record<'a>> {
        self.rules.check_time().ok()?;
        if one.has_same_content(other) {
            return Some(one.clone());
        }
        // Two new sections of one title add up, but two new tables, blocks or releases conflict.
        let adds_up = match one.role {
            Role::Heading => self.format.is_prose && !one.has_dotted_number(),
            Role::Block => self.format.has_file_wide_names,
            _ => false,
        };
        if !adds_up || one.text != other.text {
            return None;
        }
        let children = self.merge_list(&[], &one.children, &other.children)?;
        Some(Record { children, ..one.clone() })
    }

    fn merge_texts(&mut self, versions: [&Record; 3]) -> Option<Vec<u8>> {
        let texts = versions.map(|record| &*record.text);
        if versions.iter().all(|record| record.is_word_set) {
            self.strategies.insert(Strategy::Imports);
            return merge_word_sets(texts);
        }

        let mode = if self.format.is_prose { LineMergeMode::Prose } else { LineMergeMode::Unknown };
        let merged = text_merge::merge(texts, mode, self.rules);
        if !merged.is_clean() || versions[OURS].separator_distance.is_some() {
            return None;
        }
        self.strategies.extend(&merged.strategies);
        Some(merged.text_taking(OURS))
    }

    fn merge_list<'a>(
        &mut self,
        base: &[Record<'a>],
        ours: &[Record<'a>],
        theirs: &[Record<'a>],
    ) -> Option<Vec<Record<'a>>> {
        let diffs = PerSide::new(
            ListDiff::new(base, ours, self.rules),
            ListDiff::new(base, theirs, self.rules),
        );
        if changes::have_conflict(base, &diffs) {
            return None;
        }
        let changes = PerSide::from_fn(|side| diffs[side].changes(base));
        self.judge_touching_changes(base, &changes)?;
        self.judge_references(&changes)?;

        let mut additions = Additions {
            by_identity: PerSide::from_fn(|side| {
                diffs[side].additions().map(|record| (record.identity(), record)).collect()
            }),
            placed: HashSet::new(),
            is_kept_sorted: !self.format.is_prose
                && arrange::looks_sorted(ours)
                && arrange::looks_sorted(theirs),
        };
        let mut merged: Vec<Record> = Vec::new();
        for index in 0..=base.len() {
            let runs = PerSide::from_fn(|side| diffs[side].added[index]);
            let mut added = self.merge_runs(&runs, &mut additions)?;
            arrange::fix_gaps_at_start(&mut added, &runs, [ours, theirs]);
            merged.extend(added);

            if let Some(old) = base.get(index)
                && let [Some(ours), Some(theirs)] = SIDES.map(|side| diffs[side].kept[index])
            {
                merged.push(self.merge_record(old, ours, theirs)?);
            }
        }
        // Whatever followed a heading would belong to it.
        merged.sort_by_key(|record| record.role == Role::Heading);
        arrange::fix_separators(&mut merged, [ours, theirs]);
        Some(merged)
    }

    /// Merges what the two sides added in one gap of the base.
    fn merge_runs<'r, 'a>(
        &mut self,
        runs: &PerSide<&'r [Record<'a>]>,
        additions: &mut Additions<'r, 'a>,
    ) -> Option<Vec<Record<'a>>> {
        let pairs = runs[OURS].iter().zip(runs[THEIRS]);
        let shared_prefix =
            pairs.take_while(|(ours, theirs)| ours.has_same_content(theirs)).count();

        let mut merged = Vec::new();
        for (side, record) in arrange::interleave(runs, additions.is_kept_sorted, self.rules) {
            let other = other_side(side);
            let Some(on_other_side) = additions.by_identity[other].get(record.identity()) else {
                merged.push(record.clone());
                continue;
            };

            // A step belongs to those before it, so it cannot be kept once for both sides' different ones.
            let is_in_shared_prefix =
                runs[side][..shared_prefix].iter().any(|shared| std::ptr::eq(shared, record));
            if record.role == Role::Step && !is_in_shared_prefix && !self.format.is_prose {
                return None;
            }
            if matches!(record.role, Role::Step | Role::Comment) {
                let is_in_both_runs =
                    runs[other].iter().any(|other| other.identity() == record.identity());
                if side == OURS || !is_in_both_runs {
                    merged.push(record.clone());
                }
            } else if additions.placed.insert(record.identity()) {
                // The record takes the first of its places, since what follows that one may use it.
                merged.push(self.merge_added_record(record, on_other_side)?);
            }
        }
        Some(merged)
    }

    /// Records the strategy that each pair of touching changes takes. Returns `None` once the deadline has passed.
    fn judge_touching_changes(
        &mut self,
        base: &[Record],
        changes: &PerSide<Vec<RecordChange>>,
    ) -> Option<()> {
        for ours in changes[OURS].iter().filter(|ours| !ours.is_among(&changes[THEIRS])) {
            self.rules.check_time().ok()?;
            let first_nearby =
                changes[THEIRS].partition_point(|theirs| theirs.position + 2 < ours.position);
            for theirs in &changes[THEIRS][first_nearby..] {
                if theirs.position > ours.position + 2 {
                    break;
                }
                if !ours.touches(theirs) || theirs.is_among(&changes[OURS]) {
                    continue;
                }
                let are_additions = ours.position == theirs.position;
                self.strategies.insert(
                    match (are_additions, self.order_matters(base, [ours, theirs])) {
                        (true, true) => Strategy::BothInserted,
                        (true, false) => Strategy::BothAdded,
                        (false, true) => Strategy::AdjacentLines,
                        (false, false) => Strategy::NeighbouringMembers,
                    },
                );
            }
        }
        Some(())
    }

    fn order_matters(&self, base: &[Record], pair: [&RecordChange; 2]) -> bool {
        let roles = pair.map(|change| change.record.role);
        let involves_step =
            !self.format.is_prose && roles.contains(&Role::Step) && !roles.contains(&Role::Comment);
        let is_first_of_its_kind = |change: &&RecordChange| {
            base[..change.position / 2].iter().all(|old| !old.first_is_special)
        };
        let compete_to_be_first = pair.iter().all(|change| change.record.first_is_special)
            && (roles[0] == Role::Heading || pair.iter().all(is_first_of_its_kind));
        involves_step || compete_to_be_first
    }

    /// Judges the records that one side changed and that the other side's changes refer to. A removal is a conflict.
    fn judge_references(&mut self, changes: &PerSide<Vec<RecordChange>>) -> Option<()> {
        for (writing_side, reading_side) in SIDE_PAIRS {
            let writers = &changes[writing_side];
            let readers: Vec<_> = changes[reading_side]
                .iter()
                .filter(|reader| !reader.is_removal && !reader.is_among(writers))
                .collect();
            let referenced =
                self.referenced_names(readers.iter().map(|reader| reader.record).collect());

            for writer in writers {
                let record = writer.record;
                if !record.has_name
                    || !referenced.contains(&record.key)
                    || writer.is_among(&changes[reading_side])
                {
                    continue;
                }
                let is_moved = || {
                    writers.iter().any(|other| !other.is_removal && other.record.key == record.key)
                };
                if writer.is_removal && !is_moved() {
                    return None;
                }
                if readers.iter().any(|reader| reader.touches(writer)) {
                    self.strategies.insert(Strategy::RelatedEdits);
                }
            }
        }
        Some(())
    }

    /// Returns the names of other records that these records and their children use.
    fn referenced_names(&self, mut pending: Vec<&Record>) -> HashSet<Vec<u8>> {
        let mut names = HashSet::new();
        let Some(reference) = &self.format.reference else { return names };
        while let Some(record) = pending.pop() {
            if record.role == Role::Comment || record.is_word_set {
                continue;
            }
            for found in
                reference.0.captures_iter(&record.text).filter_map(|captures| captures.get(1))
            {
                let name = self.format.normalize_name(found.as_bytes());
                if name != record.key {
                    names.insert(name);
                }
            }
            pending.extend(&record.children);
        }
        names
    }
}

/// Returns a line such as `.PHONY: a b` with the words that either side added, and without those that either removed.
fn merge_word_sets([base, ours, theirs]: [&[u8]; 3]) -> Option<Vec<u8>> {
    fn name_and_words(line: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
        let (name, list) = line.split_at(memchr::memchr(b':', line)? + 1);
        Some((name, list.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect()))
    }
    let (_, old_words) = name_and_words(base).unwrap_or_default();
    let (name, our_words) = name_and_words(ours)?;
    let (_, their_words) = name_and_words(theirs)?;

    let kept =
        our_words.iter().filter(|word| their_words.contains(word) || !old_words.contains(word));
    let added =
        their_words.iter().filter(|word| !our_words.contains(word) && !old_words.contains(word));
    let mut line = name.to_vec();
    for word in kept.chain(added) {
        line.push(b' ');
        line.extend(*word);
    }
    line.push(b'\n');
    Some(line)
}
