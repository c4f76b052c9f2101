//! Hazards in which both sides made one addition, each in its own place or wording, so that it would occur twice.

use std::collections::HashMap;

use super::{PlannedList, WrittenEntry};
use crate::analysis::Entry;
use crate::model::{BASE, OURS, SIDE_PAIRS, SIDES, THEIRS, side_to_take};
use crate::text::{WordBag, scan};

/// Each side's new items are compared with each of the other's, so their number is bounded.
const MAX_COMPARED_ITEMS: usize = 100;
/// Two items of at least this many words that are this similar are one sentence in two wordings.
const MIN_SENTENCE_WORDS: usize = 12;
const MIN_SENTENCE_SIMILARITY: f64 = 0.9;

impl PlannedList<'_, '_> {
    pub(super) fn has_duplicate(&self) -> bool {
        self.adds_entry_twice() || self.adds_call_twice() || self.adds_sentence_twice()
    }

    /// Whether both sides wrote one statement, item or keyword, each in a different place.
    fn adds_entry_twice(&self) -> bool {
        let [base, ours, theirs] =
            self.lists.each_ref().map(|list| count_by_hash(list.entries.iter()));
        let merged = self.merged_entries().filter_map(|versions| {
            let side = side_to_take(&versions.map(|entry| Some(entry?.hash)))?;
            versions[side].or(versions[OURS]).or(versions[THEIRS])
        });

        count_by_hash(merged).iter().any(|(hash, merged_count)| {
            let count_in = |counts: &HashMap<u64, usize>| counts.get(hash).copied().unwrap_or(0);
            // What the list had already may be in it any number of times.
            count_in(&base) == 0 && *merged_count > count_in(&ours).max(count_in(&theirs))
        })
    }

    /// Whether one side added a call, and the other wrote a statement that has the same call inside it.
    fn adds_call_twice(&self) -> bool {
        let pair_count = self.added[OURS].len() * self.added[THEIRS].len();
        if !self.parent.is_block() || pair_count > MAX_COMPARED_ITEMS * MAX_COMPARED_ITEMS {
            return false;
        }
        let is_newly_written_by = |side: usize, call: &[u8]| {
            self.written_by(side).any(|WrittenEntry { old, new }| {
                !new.commutes
                    && scan::occurs_in(call, self.core_text(side, new))
                    && !old.is_some_and(|old| scan::occurs_in(call, self.core_text(BASE, old)))
            })
        };
        SIDE_PAIRS.into_iter().any(|(side, other)| {
            self.added_by(side).filter(|entry| entry.key.is_none()).any(|entry| {
                let statement = scan::without_semicolon(self.core_text(side, entry));
                statement.ends_with(b")") && is_newly_written_by(other, statement)
            })
        })
    }

    /// Whether both sides added nearly the same sentence to a list, as when one took the other's and corrected it.
    fn adds_sentence_twice(&self) -> bool {
        if !self.parent.language().is_data {
            return false;
        }
        let [ours, theirs] = SIDES.map(|side| {
            let items = self.added_by(side).filter(|entry| entry.commutes && entry.key.is_none());
            let bags = items
                .take(MAX_COMPARED_ITEMS)
                .map(|entry| WordBag::new(self.core_text(side, entry)));
            bags.filter(|bag| bag.len() >= MIN_SENTENCE_WORDS).collect::<Vec<_>>()
        });
        ours.iter()
            .any(|one| theirs.iter().any(|other| one.similarity(other) >= MIN_SENTENCE_SIMILARITY))
    }
}

/// Counts the elements and keywords that have each text.
fn count_by_hash<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> HashMap<u64, usize> {
    let mut counts = HashMap::new();
    for entry in entries.filter(|entry| entry.is_element() || entry.is_keyword()) {
        *counts.entry(entry.hash).or_default() += 1;
    }
    counts
}
