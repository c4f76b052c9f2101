//! Tells whether the arms that both sides added at one place of a `switch` or a `match` do the same in either order.

use std::ops::Range;

use super::{Order, Places};
use crate::arm;
use crate::chunk::{OURS, THEIRS};
use crate::syntax::Node;

impl Order<'_, '_> {
    /// That no two take one value is looked at later, over the whole list.
    pub(super) fn are_arms_of_their_own(
        &self,
        stretch: &[Range<usize>; 3],
        added: [&[Places]; 2],
    ) -> bool {
        let runs = added.map(|run| {
            let entries =
                run.iter().map(|places| self.entry(places).1).filter(|it| !it.is_comment());
            entries.map(|entry| entry.node).collect::<Option<Vec<Node>>>().unwrap_or_default()
        });
        if runs.iter().any(Vec::is_empty) {
            return false;
        }
        let is_fallen_into = |side: usize| {
            let before =
                self.lists[side].entries[..stretch[side].start].iter().rfind(|it| it.is_element());
            before.and_then(|it| it.node).is_some_and(|it| it.is_an_arm() && !arm::is_closed(it))
        };
        // With nothing to compare them to, the patterns are conditions, of which several may hold.
        let entries = self.lists[OURS].entries;
        let first = entries.iter().find(|it| it.is_element()).and_then(|it| it.node);
        let lacks_a_subject = first.is_some_and(|it| it.is_an_arm())
            && entries[0].is_delimiter()
            && entries[0].kind().starts_with(char::is_alphabetic);
        runs.iter().flatten().all(|arm| {
            arm::labels(*arm).is_some() && arm::subject(*arm) == arm::subject(runs[0][0])
        }) && runs.iter().all(|run| run.last().is_some_and(|last| arm::is_closed(*last)))
            && !lacks_a_subject
            && ![OURS, THEIRS].into_iter().any(is_fallen_into)
    }
}
