//! Items that have their meaning from their places, where one side changed the places and the other did not know.

use std::collections::{BTreeSet, HashMap};

use super::{Plan, SIDES, has_a_default};
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{Bag, hash_of, squeezed_hash};
use crate::entry::Entry;
use crate::syntax::Node;

/// How far inside an entry its row may be.
const MAX_DEPTH: usize = 5;
/// The parts of a longer list are paired by what they say, and not by their roles.
const MAX_ROLES: usize = 20;

/// A tuple, a record, or the arguments of a call.
struct Row {
    /// Of what it is an argument of, and of how many items it has without a name.
    shape: u64,
    /// Of the other items, sorted.
    names: Vec<Vec<u8>>,
    items: Vec<u64>,
}

/// How many rows of one shape a side kept, and to how many of them each change happened.
#[derive(Default)]
struct Fate {
    kept: usize,
    lost_its_places: usize,
    lost_a_name: usize,
    gained_a_name: usize,
}

impl Row {
    /// The one that an entry ends in.
    fn of(entry: &Entry) -> Option<Self> {
        let mut node = entry.node.filter(|_| entry.is_element() && !entry.is_import())?;
        let mut callee = None;
        for _ in 0..MAX_DEPTH {
            let children = if node.is_atomic() { return None } else { node.children() };
            let parts: Vec<Node> = children
                .iter()
                .copied()
                .filter(|it| it.is_named() && !it.is_comment() && !it.text().is_empty())
                .collect();
            let commas = children.iter().filter(|it| it.kind() == ",").count();
            let is_bracketed =
                children.first().is_some_and(|it| ["(", "[", "{"].contains(&it.kind()));
            let is_a_list =
                commas > 0 || is_bracketed && (node.takes_commas() || children[0].kind() != "{");
            if is_a_list && commas + 1 >= parts.len()
                || node.language().is_data && node.is_unordered() && node.key().is_none()
            {
                let (named, unnamed): (Vec<&Node>, _) =
                    parts.iter().partition(|it| it.key().is_some());
                let mut names: Vec<_> =
                    named.iter().filter_map(|it| it.key()).map(|key| key.name).collect();
                names.sort();
                let items: Vec<_> = unnamed.iter().map(|it| squeezed_hash(it.text())).collect();
                return Some(Self {
                    shape: hash_of((callee, node.kind(), items.len())),
                    names,
                    items,
                });
            }
            if node.key().is_none() && parts.len() > 1 {
                let rest = parts[..parts.len() - 1].iter().map(|it| squeezed_hash(it.text()));
                callee = Some(hash_of(Vec::from_iter(rest)));
            }
            // A function's last statement is no row of the list that the function is in.
            node =
                *parts.last().filter(|last| last.field != Some("body") || last.takes_commas())?;
        }
        None
    }

    fn is_reordered_in(&self, other: &Self) -> bool {
        let sorted = |row: &Self| {
            let mut items = row.items.clone();
            items.sort_unstable();
            items
        };
        self.items != other.items && sorted(self) == sorted(other)
    }
}

impl Plan<'_, '_> {
    pub(super) fn mixes_shapes(&self) -> bool {
        let is_outdated = |(one, other): (usize, usize)| {
            !self.added[other - 1].is_empty()
                && (self.changed_the_header(one)
                    || self.changed_every_row(one, other)
                    || self.changed_every_bullet(one, other))
        };
        SIDES.into_iter().any(is_outdated) || self.shifts_positions_twice() || self.swaps_roles()
    }

    fn changed_the_header(&self, side: usize) -> bool {
        let header = |side: usize| {
            self.elements(side)
                .find(|it| it.node.is_some_and(|node| node.is_a_header()))
                .map(|it| it.hash)
        };
        header(side) != header(BASE) && header(OURS) != header(THEIRS)
    }

    /// Whether a side left no row of some shape as it was, and the other added one of that shape.
    fn changed_every_row(&self, side: usize, other: usize) -> bool {
        let added: Vec<_> = self.added_by(other).filter_map(Row::of).collect();
        if added.is_empty() {
            return false;
        }
        let mut fates: HashMap<u64, Fate> = HashMap::new();
        for (old, new) in self.kept_by(side) {
            let Some(row) = Row::of(old) else { continue };
            let fate = fates.entry(hash_of((row.shape, &row.names))).or_default();
            fate.kept += 1;
            if let Some(now) = Some(new).filter(|new| new.hash != old.hash).and_then(Row::of) {
                fate.lost_its_places +=
                    usize::from(now.items.len() != row.items.len() || row.is_reordered_in(&now));
                fate.lost_a_name += usize::from(
                    row.names.iter().any(|name| now.names.binary_search(name).is_err()),
                );
                fate.gained_a_name += usize::from(now.names.len() > row.names.len());
            }
        }
        // In data, one key's value says nothing of the next key's, and a key is seldom required.
        let is_data = self.parent.language().is_data;
        let least = if is_data && self.parent.is_unordered() { 2 } else { 1 };
        added.iter().filter_map(|row| fates.get(&hash_of((row.shape, &row.names)))).any(|fate| {
            fate.kept >= least && fate.kept == fate.lost_its_places.max(fate.lost_a_name)
                || fate.kept >= 2 && fate.kept == fate.gained_a_name && !is_data
        })
    }

    /// An item with another bullet begins another list.
    fn changed_every_bullet(&self, side: usize, other: usize) -> bool {
        let bullet = |side: usize, entry: &Entry| match self.core(side, entry) {
            [bullet @ (b'-' | b'*' | b'+'), b' ', ..] => Some(*bullet),
            _ => None,
        };
        let first = |side: usize| self.elements(side).next().and_then(|it| bullet(side, it));
        first(side) != first(other) && first(BASE).is_some() && first(side).is_some()
    }

    /// Whether one side gave a part's role to another, as by swapping two branches or operands, so that the other
    /// side's edit would land in the wrong one.
    fn swaps_roles(&self) -> bool {
        if self.lists[BASE].entries.len() > MAX_ROLES {
            return false;
        }
        let changed = |side: usize| {
            self.kept_by(side)
                .filter(|(old, new)| old.hash != new.hash && old.key.is_none() && !old.commutes)
                .collect::<Vec<_>>()
        };
        SIDES.into_iter().any(|(one, other)| {
            let changes = changed(one);
            let edits = changed(other);
            let is_edited = |(old, new): &&(&Entry, &Entry)| {
                edits.iter().any(|(it, edit)| it.core == old.core && edit.hash != new.hash)
            };
            changes.len() > 1
                && changes.iter().filter(is_edited).any(|(old, new)| {
                    let now = Bag::of(self.core(one, new));
                    let likeness = |entry: &Entry| now.likeness(&Bag::of(self.core(BASE, entry)));
                    let least = likeness(old).max(0.6);
                    changes
                        .iter()
                        .any(|(sibling, _)| sibling.core != old.core && likeness(sibling) > least)
                })
        })
    }

    /// Whether both sides added to a pair of round brackets in different places, so that neither's places hold.
    fn shifts_positions_twice(&self) -> bool {
        let is_round = self.lists[BASE].entries.first().is_some_and(|it| it.kind() == "(");
        let is_on_commas =
            || [OURS, THEIRS].iter().any(|side| super::has_commas(&self.lists[*side]));
        let is_positional = |entry: &Entry| !entry.commutes && has_a_default(entry) != Some(true);
        let gaps = [OURS, THEIRS].map(|side| {
            let in_base = &self.matchings[side - 1].in_base;
            let added = self.added[side - 1]
                .iter()
                .filter(|at| is_positional(&self.lists[side].entries[**at]));
            added
                .map(|at| in_base[..*at].iter().rev().find_map(|old| *old))
                .collect::<BTreeSet<_>>()
        });
        is_round && is_on_commas() && gaps.iter().all(|it| !it.is_empty()) && gaps[0] != gaps[1]
    }
}
