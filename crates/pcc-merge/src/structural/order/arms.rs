//! Tells whether the arms that both sides added at one place of a `switch` or a `match` do the same in either order.

use super::{Indexes, OrderPlanner, Segment};
use crate::analysis::arms;
use crate::model::{OURS, PerSide, SIDES};
use crate::syntax::Node;

impl OrderPlanner<'_, '_> {
    /// Whether the additions are arms for constants, and nothing falls into them or out of them. That no two take the
    /// same value is checked later, over the whole list.
    pub(super) fn are_independent_arms(
        &self,
        segment: &Segment,
        added: &PerSide<Vec<Indexes>>,
    ) -> bool {
        let runs = SIDES.map(|side| {
            let entries = added[side].iter().map(|indexes| self.entry(indexes));
            let nodes = entries.filter(|entry| !entry.is_comment()).map(|entry| entry.node);
            nodes.collect::<Option<Vec<Node>>>().unwrap_or_default()
        });
        if runs.iter().any(Vec::is_empty) {
            return false;
        }

        let subject = arms::subject(runs[0][0]);
        let takes_constants =
            |arm: &Node| arms::labels(*arm).is_some() && arms::subject(*arm) == subject;
        let falls_out = |run: &Vec<Node>| run.last().is_some_and(|last| arms::falls_through(*last));
        let is_fallen_into = |side: usize| {
            let earlier = &self.lists[side].entries[..segment[side].start];
            earlier.iter().rfind(|entry| entry.is_element()).is_some_and(arms::is_falling_arm)
        };
        // With nothing to compare them to, the patterns are conditions, of which several may hold.
        let ours = &self.lists[OURS];
        let lacks_subject = ours.elements().next().is_some_and(|first| first.node_is(Node::is_arm))
            && ours.entries[0].is_keyword();

        runs.iter().flatten().all(takes_constants)
            && !runs.iter().any(falls_out)
            && !lacks_subject
            && !SIDES.into_iter().any(is_fallen_into)
    }
}
