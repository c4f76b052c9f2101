//! An entry that both sides added, so that no base shows what each meant to change.

use std::collections::HashSet;

use super::Merger;
use crate::chunk::{Merged, OURS, THEIRS};
use crate::edits::Edits;
use crate::entry::{Entry, entries};
use crate::matching::is_same_code;
use crate::syntax::{Node, VOCABULARY};
use crate::{Limit, MAX_DEPTH, Strategy};

/// Whether two records have a key in common at their first level.
fn have_a_key_in_common(records: [Node; 2]) -> bool {
    let [ours, theirs] = records.map(|record| {
        let mut keys = HashSet::new();
        record.walk(true, |node, is_the_record| match node.key() {
            Some(key) if !is_the_record => {
                keys.insert(key.name);
                None
            }
            _ => Some(false),
        });
        keys
    });
    !ours.is_disjoint(&theirs)
}

impl Merger<'_> {
    pub(super) fn merge_added(
        &self,
        [ours, theirs]: [Node; 2],
        texts: &[impl AsRef<[u8]>; 3],
        depth: usize,
        out: &mut Merged,
    ) -> Result<(), Limit> {
        let texts = texts.each_ref().map(AsRef::as_ref);
        let is_as_written = texts[OURS] == ours.text() && texts[THEIRS] == theirs.text();
        if is_same_code(ours, theirs) && self.rules.allow(Strategy::Reformatted) {
            out.append(Merged::by(Strategy::Reformatted, texts[OURS]));
        } else if is_as_written && let Some(united) = self.unite_named([ours, theirs], depth)? {
            out.append(united);
        } else {
            // Neither may win, although the lines of one may be those of the other and a few more.
            self.note_a_hazard();
            out.push_conflict(texts);
        }
        Ok(())
    }

    /// A file that both sides created holds the definitions or the keys of both.
    pub(super) fn merge_new_files(&self, roots: [Node; 2]) -> Result<Merged, Limit> {
        let mut out = Merged::default();
        let has_parts = roots.iter().all(|root| !root.is_atomic());
        let united = if has_parts { self.unite_contents(roots, 0)? } else { None };
        match united {
            Some(united) => {
                let range = roots[0].range();
                out.push(&self.texts[OURS][..range.start]);
                out.append(united);
                out.push(&self.texts[OURS][range.end..]);
            }
            None => out.push_conflict(self.texts),
        }
        Ok(out)
    }

    /// Two definitions of one name add up if that name only collects things, as a module or a table of dependencies does.
    /// Two other records of one name are likely to add up if they have no key in common.
    fn unite_named(&self, nodes: [Node; 2], depth: usize) -> Result<Option<Merged>, Limit> {
        let name = nodes[0].key().map(|key| key.name).unwrap_or_default();
        let last_part = name.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        let collects = nodes[0].language().is_prose
            || !nodes[0].language().is_data && !nodes[0].ancestors().any(|it| it.is_a_cascade())
            || VOCABULARY.container_keys.has(last_part);
        if !collects && (!self.rules.allow(Strategy::BothInserted) || have_a_key_in_common(nodes)) {
            return Ok(None);
        }
        let mut united = self.unite(nodes, depth)?;
        if let Some(united) = &mut united
            && !collects
        {
            united.used.insert(Strategy::BothInserted);
        }
        Ok(united)
    }

    /// One table, section or module with the contents of both, if none of those are in conflict.
    pub(super) fn unite(&self, nodes: [Node; 2], depth: usize) -> Result<Option<Merged>, Limit> {
        if nodes[0].is_open() { self.unite_contents(nodes, depth) } else { Ok(None) }
    }

    fn unite_contents(&self, nodes: [Node; 2], depth: usize) -> Result<Option<Merged>, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        if nodes[0].kind() != nodes[1].kind() {
            return Ok(None);
        }
        let texts = [self.texts[OURS], self.texts[THEIRS]];
        let ranges = nodes.map(|node| node.range());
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
            entries.iter().filter(|it| !it.commutes).map(|it| whole(at, it)).collect::<Vec<_>>()
        };
        if fixed(&ours, 0) != fixed(&theirs, 1) {
            return Ok(None);
        }
        let base = ours.iter().filter(|it| !it.commutes).cloned().collect();
        let edits = Edits::of([b"", texts[0], texts[1]], self.rules.deadline);
        let merger = Merger {
            texts: [texts[0], texts[0], texts[1]],
            edits: &edits,
            has_a_base: false,
            hazards: 0.into(),
            ..*self
        };
        let ranges = [0, 0, 1].map(|at| ranges[at].clone());
        Ok(merger
            .merge_lists(nodes[0], &[base, ours, theirs], &ranges, depth + 1)?
            .filter(Merged::is_clean))
    }
}
