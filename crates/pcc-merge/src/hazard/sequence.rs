//! Rules on the order of a list that each side keeps, and that their merge would break.

use super::{Plan, SIDES};
use crate::chunk::{BASE, OURS, THEIRS, pick};
use crate::entry::Entry;
use crate::order::Places;
use crate::{arm, items};

/// Of a parameter or a field. `None` for anything else that stands among them, such as a method.
pub fn has_a_default(entry: &Entry) -> Option<bool> {
    let node = entry.node.filter(|node| entry.is_element() && !node.is_literal())?;
    let text = node.text();
    let has_a_body =
        node.children().iter().any(|it| matches!(it.field, Some("body" | "definition")));
    if has_a_body || text.starts_with(b"\"") {
        return None;
    }
    let Some((_, value)) = items::assignment(text) else { return Some(items::is_optional(text)) };
    let only_describes_it = |call: &String| {
        value.strip_prefix(call.as_bytes()).is_some_and(|arguments| {
            let has = |word: &[u8]| memchr::memmem::find(arguments, word).is_some();
            arguments.starts_with(b"(") && !has(b"default") && !has(b"factory")
        })
    };
    Some(!node.language().field_calls.iter().any(only_describes_it))
}

impl Plan<'_, '_> {
    pub(super) fn breaks_an_order(&self) -> bool {
        self.orders_differ()
            || self.misplaces_a_default()
            || self.strands_a_statement()
            || self.falls_elsewhere()
            || self.changes_a_chains_head()
    }

    /// Whether both sides reordered entries whose order has a meaning, and in different ways.
    fn orders_differ(&self) -> bool {
        let counts = |at: &usize| {
            self.matchings.iter().all(|it| it.in_side[*at].is_some())
                && !self.lists[BASE].entries[*at].commutes
        };
        let [ours, theirs] = self
            .matchings
            .each_ref()
            .map(|it| it.in_base.iter().flatten().copied().filter(counts).collect::<Vec<_>>());
        !ours.is_sorted() && !theirs.is_sorted() && ours != theirs
    }

    /// Whether an entry without a default would come right after one with a default, as on neither side.
    fn misplaces_a_default(&self) -> bool {
        if !self.parent.has_defaults_last() {
            return false;
        }
        let merged = |places: &Places| {
            let defaults = self.versions(places).map(|entry| entry.and_then(has_a_default));
            defaults[pick(&defaults).unwrap_or(OURS)]
        };
        let falls =
            |defaults: Vec<bool>| defaults.windows(2).filter(|pair| *pair == [true, false]).count();
        let on = |side: usize| falls(self.elements(side).filter_map(has_a_default).collect());
        falls(self.settled().filter_map(merged).collect()) > on(OURS).max(on(THEIRS))
    }

    /// Whether one side's new statement would come after the other's new `return` or `break`.
    fn strands_a_statement(&self) -> bool {
        let is_an_exit = |entry: &Entry| entry.node.is_some_and(|node| node.is_an_exit());
        SIDES.into_iter().any(|(one, other)| {
            let ends_it = |places: &&Places| {
                let versions = self.versions(places);
                versions[one].is_some_and(is_an_exit)
                    && [BASE, other].iter().all(|side| !versions[*side].is_some_and(is_an_exit))
            };
            let is_new = |places: &Places| {
                places[one].is_none() && self.versions(places)[other].is_some_and(Entry::is_element)
            };
            !self.added[other - 1].is_empty()
                && self.settled().skip_while(|places| !ends_it(places)).any(is_new)
        })
    }

    /// Whether an arm that one side let run on into the next would run into one that the other side added.
    fn falls_elsewhere(&self) -> bool {
        let is_open = |entry: Option<&Entry>| {
            entry.and_then(|it| it.node).is_some_and(|it| it.is_an_arm() && !arm::is_closed(it))
        };
        let elements = self
            .settled()
            .map(|places| self.versions(places))
            .filter(|versions| versions.iter().flatten().any(|it| it.is_element()));
        let elements = Vec::from_iter(elements);
        SIDES.into_iter().any(|(one, other)| {
            elements.windows(2).any(|pair| {
                pair[1][one].is_none() && is_open(pair[0][one]) && !is_open(pair[0][other])
            })
        })
    }

    /// The first of a chain may go without the sign that joins each of the others to it.
    fn changes_a_chains_head(&self) -> bool {
        let lacks_its_sign = |places: &Places| {
            let signs = self
                .versions(places)
                .map(|entry| entry.filter(|it| it.is_element()).map(|it| !it.above.is_empty()));
            signs[pick(&signs).unwrap_or(OURS)] == Some(false)
        };
        self.parent.is_a_chain() && self.settled().skip(1).any(lacks_its_sign)
    }
}
