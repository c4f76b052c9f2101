//! Hazards in items that get their meaning from their positions, where one side changed the positions and the other
//! did not know.

use std::collections::{BTreeSet, HashMap};

use super::PlannedList;
use crate::analysis::{Entry, parameters};
use crate::model::{BASE, OURS, PerSide, SIDE_PAIRS, SIDES, THEIRS, other_side};
use crate::syntax::Node;
use crate::text::{WordBag, hash_of, hash_without_whitespace};

/// How far inside an entry its row may be.
const MAX_ROW_DEPTH: usize = 5;
/// The parts of a longer list are paired by their contents, and not by their roles.
const MAX_ROLES: usize = 20;
/// A part has taken over the role of a sibling only if it is more similar to that sibling than this.
const MIN_SWAP_SIMILARITY: f64 = 0.6;

/// A tuple, a record, or the arguments of a call.
struct Row {
    /// A hash of the function that the row is passed to, its kind, its names and its number of unnamed items.
    shape: u64,
    /// The names of the named items, sorted.
    names: Vec<Vec<u8>>,
    /// A hash of each unnamed item.
    unnamed_items: Vec<u64>,
}

/// How many rows of one shape a side kept, and how many of those it changed in each way.
#[derive(Default)]
struct RowChanges {
    kept: usize,
    changed_positions: usize,
    lost_name: usize,
    gained_name: usize,
}

impl Row {
    /// Returns the row that an entry ends in.
    fn at_end_of(entry: &Entry) -> Option<Self> {
        if !entry.is_element() || entry.is_import() {
            return None;
        }
        let mut node = entry.node?;
        let mut function = None;
        for _ in 0..MAX_ROW_DEPTH {
            if node.is_atomic() {
                return None;
            }
            let parts = node.parts();
            if is_row(node, parts.len()) {
                return Some(Self::new(node, &parts, function));
            }

            let (last, before_last) = parts.split_last()?;
            if node.key().is_none() && !before_last.is_empty() {
                let hashes: Vec<_> =
                    before_last.iter().map(|part| hash_without_whitespace(part.text())).collect();
                function = Some(hash_of(hashes));
            }
            // A function's last statement is no row of the list that the function is in.
            if last.field == Some("body") && !last.takes_commas() {
                return None;
            }
            node = *last;
        }
        None
    }

    fn new(node: Node, parts: &[Node], function: Option<u64>) -> Self {
        let mut names = Vec::new();
        let mut unnamed_items = Vec::new();
        for part in parts {
            match part.key() {
                Some(key) => names.push(key.name),
                None => unnamed_items.push(hash_without_whitespace(part.text())),
            }
        }
        names.sort();
        Self {
            shape: hash_of((function, node.kind(), unnamed_items.len(), &names)),
            names,
            unnamed_items,
        }
    }

    /// Whether another version of the row has more or fewer unnamed items, or the same ones in another order.
    fn has_other_positions_in(&self, other: &Self) -> bool {
        let sorted_items = |row: &Self| {
            let mut items = row.unnamed_items.clone();
            items.sort_unstable();
            items
        };
        self.unnamed_items.len() != other.unnamed_items.len()
            || self.unnamed_items != other.unnamed_items
                && sorted_items(self) == sorted_items(other)
    }
}

/// Whether a node with so many parts is a list with commas, or a record of a data file.
fn is_row(node: Node, part_count: usize) -> bool {
    let children = node.children();
    let comma_count = children.iter().filter(|child| child.kind() == ",").count();
    let has_list_brackets = match children.first().map(Node::kind) {
        Some("(" | "[") => true,
        Some("{") => node.takes_commas(),
        _ => false,
    };
    let is_comma_list = (comma_count > 0 || has_list_brackets) && comma_count + 1 >= part_count;
    is_comma_list || node.language().is_data && node.is_unordered() && node.key().is_none()
}

impl PlannedList<'_, '_> {
    pub(super) fn mixes_shapes(&self) -> bool {
        let other_added_in_old_shape = |(side, other): (usize, usize)| {
            !self.added[other].is_empty()
                && (self.changed_table_header(side)
                    || self.changed_every_row(side)
                    || self.changed_bullet(side))
        };
        SIDE_PAIRS.into_iter().any(other_added_in_old_shape)
            || self.both_shifted_positions()
            || self.swaps_roles()
    }

    fn changed_table_header(&self, side: usize) -> bool {
        let header_hash = |version: usize| {
            self.elements(version)
                .find(|entry| entry.node_is(Node::is_header))
                .map(|header| header.hash)
        };
        header_hash(side) != header_hash(BASE) && header_hash(OURS) != header_hash(THEIRS)
    }

    /// Whether a side left no row of some shape as it was, and the other side added a row of that shape.
    fn changed_every_row(&self, side: usize) -> bool {
        let added_rows: Vec<_> =
            self.added_by(other_side(side)).filter_map(Row::at_end_of).collect();
        if added_rows.is_empty() {
            return false;
        }

        let mut changes_by_shape: HashMap<u64, RowChanges> = HashMap::new();
        for (old, new) in self.kept_by(side) {
            let Some(old_row) = Row::at_end_of(old) else { continue };
            let changes = changes_by_shape.entry(old_row.shape).or_default();
            changes.kept += 1;
            if new.hash != old.hash
                && let Some(new_row) = Row::at_end_of(new)
            {
                let lost_name =
                    old_row.names.iter().any(|name| new_row.names.binary_search(name).is_err());
                changes.changed_positions += usize::from(old_row.has_other_positions_in(&new_row));
                changes.lost_name += usize::from(lost_name);
                changes.gained_name += usize::from(new_row.names.len() > old_row.names.len());
            }
        }

        // In data, one key's value says nothing of the next key's, and a key is seldom required.
        let is_data = self.parent.language().is_data;
        let min_rows = if is_data && self.parent.is_unordered() { 2 } else { 1 };
        added_rows.iter().filter_map(|row| changes_by_shape.get(&row.shape)).any(|changes| {
            let RowChanges { kept, changed_positions, lost_name, gained_name } = *changes;
            kept >= min_rows && kept == changed_positions.max(lost_name)
                || kept >= 2 && kept == gained_name && !is_data
        })
    }

    /// Whether a side's list has another bullet than the other side's. An item with another bullet begins another list.
    fn changed_bullet(&self, side: usize) -> bool {
        let bullet = |version: usize| match self.core_text(version, self.elements(version).next()?)
        {
            [bullet @ (b'-' | b'*' | b'+'), b' ', ..] => Some(*bullet),
            _ => None,
        };
        bullet(side) != bullet(other_side(side)) && bullet(BASE).is_some() && bullet(side).is_some()
    }

    /// Whether one side gave a part's role to another, as by swapping two branches or operands, so that the other
    /// side's edit would land in the wrong one.
    fn swaps_roles(&self) -> bool {
        if self.lists[BASE].entries.len() > MAX_ROLES {
            return false;
        }
        let changed_parts = PerSide::from_fn(|side| {
            self.kept_by(side)
                .filter(|(old, new)| old.hash != new.hash && old.key.is_none() && !old.commutes)
                .collect::<Vec<_>>()
        });

        SIDE_PAIRS.into_iter().any(|(side, other)| {
            let other_side_edited = |old: &Entry, new: &Entry| {
                changed_parts[other].iter().any(|(other_old, other_new)| {
                    other_old.core == old.core && other_new.hash != new.hash
                })
            };
            let resembles_sibling_more = |old: &Entry, new: &Entry| {
                let new_words = WordBag::new(self.core_text(side, new));
                let similarity = |entry: &Entry| {
                    new_words.similarity(&WordBag::new(self.core_text(BASE, entry)))
                };
                let threshold = similarity(old).max(MIN_SWAP_SIMILARITY);
                changed_parts[side]
                    .iter()
                    .any(|(sibling, _)| sibling.core != old.core && similarity(sibling) > threshold)
            };
            changed_parts[side].len() > 1
                && changed_parts[side].iter().any(|(old, new)| {
                    other_side_edited(old, new) && resembles_sibling_more(old, new)
                })
        })
    }

    /// Whether both sides added positional items between parentheses, in different places, so that neither side's
    /// positions hold.
    fn both_shifted_positions(&self) -> bool {
        let is_in_parentheses =
            self.lists[BASE].entries.first().is_some_and(|first| first.kind() == "(");
        if !is_in_parentheses || !SIDES.iter().any(|side| self.lists[*side].has_commas()) {
            return false;
        }
        // Each place of insertion is known by the entry of the base that precedes it.
        let [ours, theirs] = SIDES.map(|side| {
            let mut places = BTreeSet::new();
            for &index in &self.added[side] {
                let entry = &self.lists[side].entries[index];
                if !entry.commutes && parameters::has_default(entry) != Some(true) {
                    places
                        .insert(self.matchings[side].in_base[..index].iter().flatten().next_back());
                }
            }
            places
        });
        !ours.is_empty() && !theirs.is_empty() && ours != theirs
    }
}
