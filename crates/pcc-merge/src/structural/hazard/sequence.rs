//! Hazards in which each side keeps a rule on the order of a list, and their merge would break it.

use super::PlannedList;
use crate::analysis::{Entry, arms, parameters};
use crate::model::{BASE, OURS, SIDE_PAIRS, SIDES, side_to_take};
use crate::syntax::Node;

impl PlannedList<'_, '_> {
    pub(super) fn breaks_order(&self) -> bool {
        self.both_reordered()
            || self.misplaces_default()
            || self.makes_statement_unreachable()
            || self.falls_into_new_arm()
            || self.misplaces_head_of_chain()
    }

    /// Whether both sides reordered entries whose order has a meaning, and in different ways.
    fn both_reordered(&self) -> bool {
        let is_kept_and_ordered = |index: &usize| {
            self.matchings.iter().all(|matching| matching.in_side[*index].is_some())
                && !self.lists[BASE].entries[*index].commutes
        };
        let [ours, theirs] = SIDES.map(|side| {
            let in_base = self.matchings[side].in_base.iter().flatten().copied();
            in_base.filter(is_kept_and_ordered).collect::<Vec<_>>()
        });
        !ours.is_sorted() && !theirs.is_sorted() && ours != theirs
    }

    /// Whether an entry without a default would come right after one with a default, more often than on either side.
    fn misplaces_default(&self) -> bool {
        if !self.parent.has_defaults_last() {
            return false;
        }
        let count_misplaced =
            |defaults: Vec<bool>| defaults.windows(2).filter(|pair| *pair == [true, false]).count();
        let [ours, theirs] = SIDES.map(|side| {
            count_misplaced(self.elements(side).filter_map(parameters::has_default).collect())
        });
        let merged_defaults = self
            .merged_entries()
            .filter_map(|versions| merged_property(versions, parameters::has_default));
        count_misplaced(merged_defaults.collect()) > ours.max(theirs)
    }

    /// Whether one side's new statement would come after the other's new `return` or `break`.
    fn makes_statement_unreachable(&self) -> bool {
        let is_exit =
            |entry: Option<&Entry>| entry.is_some_and(|entry| entry.node_is(Node::is_exit));
        SIDE_PAIRS.into_iter().any(|(side, other)| {
            if self.added[other].is_empty() {
                return false;
            }
            let mut from_new_exit = self.merged_entries().skip_while(|versions| {
                !is_exit(versions[side]) || is_exit(versions[BASE]) || is_exit(versions[other])
            });
            from_new_exit.any(|versions| {
                versions[side].is_none() && versions[other].is_some_and(Entry::is_element)
            })
        })
    }

    /// Whether an arm that one side lets fall through would fall into one that the other side added.
    fn falls_into_new_arm(&self) -> bool {
        let elements: Vec<_> = self
            .merged_entries()
            .filter(|versions| versions.iter().flatten().any(|entry| entry.is_element()))
            .collect();
        SIDE_PAIRS.into_iter().any(|(side, other)| {
            elements.windows(2).any(|pair| {
                pair[1][side].is_none()
                    && pair[0][side].is_some_and(arms::is_falling_arm)
                    && !pair[0][other].is_some_and(arms::is_falling_arm)
            })
        })
    }

    /// Whether an item of a chain would lack its operator. Only the first may go without one.
    fn misplaces_head_of_chain(&self) -> bool {
        let has_operator =
            |entry: &Entry| if entry.is_element() { Some(!entry.leading.is_empty()) } else { None };
        self.parent.is_chain()
            && self
                .merged_entries()
                .skip(1)
                .any(|versions| merged_property(versions, has_operator) == Some(false))
    }
}

/// Returns a property that an entry will have once its versions are merged.
fn merged_property(
    versions: [Option<&Entry>; 3],
    property: fn(&Entry) -> Option<bool>,
) -> Option<bool> {
    let values = versions.map(|entry| entry.and_then(property));
    values[side_to_take(&values).unwrap_or(OURS)]
}
