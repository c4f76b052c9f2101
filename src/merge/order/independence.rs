//! Tells whether what both sides added at one place of an ordered list does the same in either order.

use std::ops::Range;

use super::{Order, Places};
use crate::merge::chunk::{BASE, OURS, THEIRS};
use crate::merge::diff::is_word_byte;
use crate::merge::{arm, items};
use crate::syntax::Node;

/// Each side's statements are compared with each of the other's, so their number is bounded.
const MAX_STATEMENTS: usize = 50;

impl<'a> Order<'a, '_> {
    pub(super) fn are_independent(
        &self,
        stretch: &[Range<usize>; 3],
        added: [&[Places]; 2],
    ) -> bool {
        let runs = added.map(|run| {
            let entries =
                run.iter().map(|places| self.entry(places).1).filter(|it| !it.is_comment());
            entries.map(|entry| entry.node).collect::<Option<Vec<Node>>>().unwrap_or_default()
        });
        stretch[BASE].is_empty()
            && runs.iter().all(|run| !run.is_empty())
            && (self.are_arms_of_their_own(stretch, &runs) || set_different_fields(&runs))
    }

    /// That no two take one value is looked at later, over the whole list.
    fn are_arms_of_their_own(
        &self,
        stretch: &[Range<usize>; 3],
        runs: &[Vec<Node<'a>>; 2],
    ) -> bool {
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

/// The name of the field, if a statement is like `self.size = 0`.
fn field_set_by(statement: Node<'_>) -> Option<&[u8]> {
    let (target, value) = items::assignment(statement.text())?;
    // Each side may have taken the same next argument or column for itself.
    if value.windows(2).any(|pair| b"$[{".contains(&pair[0]) && pair[1].is_ascii_digit()) {
        return None;
    }
    let mut prefixes = statement.language().field_prefixes.iter();
    let field = prefixes.find_map(|prefix| target.strip_prefix(prefix.as_bytes()))?;
    let (name, rest) = field.split_at(field.iter().take_while(|byte| is_word_byte(**byte)).count());
    (!name.is_empty() && (rest.is_empty() || rest.starts_with(b":"))).then_some(name)
}

fn set_different_fields([ours, theirs]: &[Vec<Node>; 2]) -> bool {
    let is_unknown_to = |run: &[Node], others: &[Node]| {
        let is_unknown =
            |field| others.iter().all(|it| items::places_of(field, it.text()).next().is_none());
        run.iter().all(|statement| field_set_by(*statement).is_some_and(is_unknown))
    };
    ours.len().max(theirs.len()) <= MAX_STATEMENTS
        && is_unknown_to(ours, theirs)
        && is_unknown_to(theirs, ours)
}
