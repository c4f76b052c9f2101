//! Tells how near each other the two sides' changes to one list are.

use std::ops::Range;

use pcc_core::sequence::shared_ends;

use super::Order;
use crate::Strategy;
use crate::chunk::{BASE, OURS, THEIRS, other};
use crate::matching::List;

impl Order<'_, '_> {
    /// The name for combining both sides' changes to different entries, if they are close and prove to be independent.
    pub fn closeness(&self) -> Option<Strategy> {
        let List { text, entries } = &self.lists[BASE];
        let mut changes = Vec::<(Range<usize>, usize)>::new();
        let mut at_side = [0, 0];
        for (at, entry) in entries.iter().enumerate() {
            for side in [OURS, THEIRS] {
                let matching = self.matching(side);
                let list = &self.lists[side];
                let Some(there) = matching.in_side[at].filter(|_| matching.stays[at]) else {
                    changes.push((entry.whole(), side));
                    continue;
                };
                if (at_side[side - 1]..there)
                    .any(|added| !self.twins[side - 1].contains_key(&added))
                {
                    changes.push((entry.gap.clone(), side));
                }
                at_side[side - 1] = there + 1;
                if self.has_changed(side, at) && !self.has_changed(other(side), at) {
                    let old = &text[entry.whole()];
                    let new = &list.text[list.entries[there].whole()];
                    let (start, end) = shared_ends(old, new);
                    changes.push((entry.whole().start + start..entry.whole().end - end, side));
                }
            }
        }
        changes.sort_by_key(|(range, _)| range.start);
        let lines_between = |pair: &[(Range<usize>, usize)]| {
            let one = &pair[0].0;
            let next = &pair[1].0;
            let is_between_lines = |range: &Range<usize>| {
                text[range.clone()].contains(&b'\n') && text[range.clone()].trim_ascii().is_empty()
            };
            let between = text.get(one.end..next.start).filter(|_| pair[0].1 != pair[1].1)?;
            Some(
                memchr::memchr_iter(b'\n', between).take(2).count()
                    + usize::from(is_between_lines(one) || is_between_lines(next)),
            )
        };
        match changes.windows(2).filter_map(lines_between).min()? {
            0 | 1 if self.parent.is_unordered() || self.is_set => {
                Some(Strategy::NeighbouringMembers)
            }
            0 | 1 => Some(Strategy::NeighbouringStatements),
            _ => None,
        }
    }
}
