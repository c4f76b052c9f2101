//! Tells how near each other the two sides' changes to one list are.

use std::ops::Range;

use pcc_core::sequence::common_prefix_and_suffix;

use super::OrderPlanner;
use crate::model::{BASE, PerSide, SIDE_PAIRS, Strategy};
use crate::text::is_blank;

/// Bytes of the base that one side changed, or the gap in which it inserted something.
struct ChangedBytes {
    side: usize,
    range: Range<usize>,
}

impl OrderPlanner<'_, '_> {
    /// If the sides changed different entries on the same line or on neighbouring lines, returns the strategy to
    /// report once those changes prove to be independent.
    pub fn strategy_for_neighbours(&self) -> Option<Strategy> {
        let text = self.lists[BASE].text;
        let is_line_break = |change: &ChangedBytes| {
            let changed = &text[change.range.clone()];
            changed.contains(&b'\n') && is_blank(changed)
        };
        let are_neighbours = |pair: &[ChangedBytes]| {
            let Some(between) = text.get(pair[0].range.end..pair[1].range.start) else {
                return false;
            };
            let line_breaks = memchr::memchr_iter(b'\n', between).take(2).count()
                + usize::from(pair.iter().any(is_line_break));
            pair[0].side != pair[1].side && line_breaks <= 1
        };

        if !self.changed_bytes().windows(2).any(are_neighbours) {
            None
        } else if self.parent.is_unordered() || self.is_set {
            Some(Strategy::NeighbouringMembers)
        } else {
            Some(Strategy::NeighbouringStatements)
        }
    }

    /// Returns both sides' changes in the order of the base.
    fn changed_bytes(&self) -> Vec<ChangedBytes> {
        let base = &self.lists[BASE];
        let mut changes = Vec::new();
        let mut next_in_side = PerSide::new(0, 0);
        for (in_base, entry) in base.entries.iter().enumerate() {
            let range = entry.full_range();
            for (side, other) in SIDE_PAIRS {
                let matching = &self.matchings[side];
                let in_side = match matching.in_side[in_base] {
                    Some(in_side) if matching.stays_in_place[in_base] => in_side,
                    _ => {
                        changes.push(ChangedBytes { side, range: range.clone() });
                        continue;
                    }
                };

                let mut inserted = next_in_side[side]..in_side;
                if inserted.any(|index| !self.added_by_both[side].contains_key(&index)) {
                    changes.push(ChangedBytes { side, range: entry.gap.clone() });
                }
                next_in_side[side] = in_side + 1;

                if self.has_edited(side, in_base) && !self.has_edited(other, in_base) {
                    let list = &self.lists[side];
                    let new_text = &list.text[list.entries[in_side].full_range()];
                    let (prefix, suffix) =
                        common_prefix_and_suffix(&base.text[range.clone()], new_text);
                    changes.push(ChangedBytes {
                        side,
                        range: range.start + prefix..range.end - suffix,
                    });
                }
            }
        }
        changes.sort_by_key(|change| change.range.start);
        changes
    }
}
