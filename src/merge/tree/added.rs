//! An entry that both sides added, so that no base shows what each meant to change.

use super::Merger;
use crate::merge::chunk::{Merged, OURS, THEIRS};
use crate::merge::entry::{Entry, entries};
use crate::merge::matching::is_same_code;
use crate::merge::{Limit, MAX_DEPTH, Strategy, diff};
use crate::syntax::Node;

impl Merger<'_> {
    pub(super) fn merge_added(
        &self,
        [ours, theirs]: [Node; 2],
        texts: &[impl AsRef<[u8]>; 3],
        depth: usize,
        out: &mut Merged,
    ) -> Result<(), Limit> {
        let texts = texts.each_ref().map(AsRef::as_ref);
        let holds = |large: &[u8], small: &[u8]| {
            diff::is_subsequence(diff::lines(small), diff::lines(large))
        };
        let found = if is_same_code(ours, theirs) {
            Some((Strategy::Reformatted, OURS))
        } else {
            [(OURS, THEIRS), (THEIRS, OURS)]
                .into_iter()
                .find(|(large, small)| holds(texts[*large], texts[*small]))
                .map(|(large, _)| (Strategy::Contains, large))
        };
        let is_as_written = texts[OURS] == ours.text() && texts[THEIRS] == theirs.text();
        if let Some((strategy, side)) = found.filter(|(strategy, _)| self.rules.allow(*strategy)) {
            out.used.insert(strategy);
            out.is_guess |= strategy == Strategy::Contains && !ours.is_import();
            out.push(texts[side]);
        } else if is_as_written && let Some(united) = self.unite([ours, theirs], depth)? {
            out.append(united);
        } else {
            out.push_conflict(texts);
        }
        Ok(())
    }

    /// One table, section or module with the contents of both, if none of those are in conflict.
    pub(super) fn unite(&self, nodes: [Node; 2], depth: usize) -> Result<Option<Merged>, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        if !nodes[0].is_open() || nodes[0].kind() != nodes[1].kind() {
            return Ok(None);
        }
        let (texts, ranges) =
            ([self.texts[OURS], self.texts[THEIRS]], nodes.map(|node| node.range()));
        let [ours, theirs] = [0, 1].map(|at| entries(nodes[at], texts[at], ranges[at].clone()));
        let whole = |at: usize, entry: &Entry| &texts[at][entry.whole()];
        let first_unlike =
            ours.iter().zip(&theirs).find(|(one, other)| whole(0, one) != whole(1, other));
        if let Some((one, other)) = first_unlike.filter(|(one, _)| !one.commutes)
            && let Some((our_part, their_part)) = one.node.zip(other.node)
        {
            let frame = |at: usize, part: &Entry| {
                [
                    &texts[at][ranges[at].start..part.core.start],
                    &texts[at][part.core.end..ranges[at].end],
                ]
            };
            if let [before, after] = frame(0, one)
                && frame(0, one) == frame(1, other)
            {
                return Ok(self.unite([our_part, their_part], depth + 1)?.map(|inner| {
                    let mut out = Merged::default();
                    out.push(before);
                    out.append(inner);
                    out.push(after);
                    out
                }));
            }
        }
        // What has a fixed place, as brackets and headings have, must be the same in both, and stands for the base.
        let fixed = |entries: &[Entry<'_>], at: usize| {
            Vec::from_iter(entries.iter().filter(|it| !it.commutes).map(|it| whole(at, it)))
        };
        if fixed(&ours, 0) != fixed(&theirs, 1) {
            return Ok(None);
        }
        let base = ours.iter().filter(|it| !it.commutes).cloned().collect();
        let merger = Merger { texts: [texts[0], texts[0], texts[1]], hazards: 0.into(), ..*self };
        let ranges = [0, 0, 1].map(|at| ranges[at].clone());
        Ok(merger
            .merge_lists(nodes[0], &[base, ours, theirs], &ranges, depth + 1)?
            .filter(Merged::is_clean))
    }
}
