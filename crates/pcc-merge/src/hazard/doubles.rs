//! One addition that both sides made, each in a place or a wording of its own, and that would then stand twice.

use std::collections::HashMap;

use super::{Plan, SIDES};
use crate::chunk::{BASE, OURS, THEIRS, pick};
use crate::diff::Bag;
use crate::entry::Entry;
use crate::items;

/// Each side's new items are compared with each of the other's, so their number is bounded.
const MAX_COMPARED: usize = 100;

impl Plan<'_, '_> {
    /// Whether both sides wrote one statement, item or keyword, each in a place of its own.
    pub(super) fn adds_one_thing_twice(&self) -> bool {
        let counts = |entries: &mut dyn Iterator<Item = &Entry>| {
            let mut counts: HashMap<u64, usize> = HashMap::new();
            let is_a_word = |it: &Entry| it.kind().starts_with(char::is_alphabetic);
            for entry in entries.filter(|it| it.is_element() || it.is_delimiter() && is_a_word(it))
            {
                *counts.entry(entry.hash).or_default() += 1;
            }
            counts
        };
        let [base, ours, theirs] =
            self.lists.each_ref().map(|list| counts(&mut list.entries.iter()));
        let mut settled = self.settled().filter_map(|places| {
            let versions = self.versions(places);
            let side = pick(&versions.map(|it| it.map(|it| it.hash)))?;
            versions[side].or(versions[OURS]).or(versions[THEIRS])
        });
        let times =
            |counts: &HashMap<u64, usize>, hash: &u64| counts.get(hash).copied().unwrap_or(0);
        // What the list had already may stand in it any number of times.
        counts(&mut settled).iter().any(|(hash, merged)| {
            times(&base, hash) == 0 && *merged > times(&ours, hash).max(times(&theirs, hash))
        }) || self.writes_one_call_twice()
    }

    /// Whether one side added a call, and the other added a statement that has the same call inside it.
    fn writes_one_call_twice(&self) -> bool {
        let is_small = self.added[0].len() * self.added[1].len() <= MAX_COMPARED * MAX_COMPARED;
        self.parent.is_a_block()
            && is_small
            && SIDES.into_iter().any(|(one, other)| {
                let calls = self.added_by(one).filter(|it| it.key.is_none());
                let calls = calls
                    .map(|it| self.core(one, it))
                    .map(|it| it.strip_suffix(b";").unwrap_or(it));
                calls.filter(|it| it.ends_with(b")")).any(|call| {
                    let has_it = |side, entry| {
                        items::places_of(call, self.core(side, entry)).next().is_some()
                    };
                    self.written_by(other).any(|(old, new)| {
                        !new.commutes
                            && has_it(other, new)
                            && !old.is_some_and(|old| has_it(BASE, old))
                    })
                })
            })
    }

    /// Whether both sides added all but the same sentence to a list, as when one took the other's and corrected it.
    pub(super) fn says_one_thing_twice(&self) -> bool {
        let [ours, theirs] = [OURS, THEIRS].map(|side| {
            let items = self
                .added_by(side)
                .filter(|it| it.commutes && it.key.is_none() && self.parent.language().is_data);
            let bags = items.take(MAX_COMPARED).map(|it| Bag::of(self.core(side, it)));
            bags.filter(|bag| bag.len() >= 12).collect::<Vec<_>>()
        });
        ours.iter().any(|one| theirs.iter().any(|other| one.likeness(other) >= 0.9))
    }
}
