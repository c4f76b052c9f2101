//! Lists what each side did to the entries of a list, so that the changes can be compared with each other.

use super::{Indexes, OrderPlanner, Slot, versions_of};
use crate::analysis::Entry;
use crate::model::{BASE, SIDE_PAIRS, SIDES, other_side};

/// One side's addition, removal, edit or move of one entry.
pub struct Change<'a> {
    pub side: usize,
    /// Where the change is in the base. Odd numbers are the base's entries, and even numbers the gaps between them.
    pub position: usize,
    /// Where the entry is in the merged list, or would be if it were not removed.
    pub slot: usize,
    pub old: Option<&'a Entry<'a>>,
    pub new: Option<&'a Entry<'a>>,
    pub is_moved: bool,
    /// Whether the other side added the same entry.
    pub is_added_by_both: bool,
}

impl<'b> OrderPlanner<'_, 'b> {
    /// Leaves out the entries that are in a conflict, and the edits and removals that both sides made alike.
    pub fn changes(&self, slots: &[Slot]) -> Vec<Change<'b>> {
        let mut changes = Vec::new();
        let mut slot_of_base_entry = vec![None; self.lists[BASE].entries.len()];
        let mut gap_position = 0;
        for (slot, content) in slots.iter().enumerate() {
            match content {
                Slot::Conflict(segment) => {
                    slot_of_base_entry[segment[BASE].clone()].fill(Some(slot));
                    gap_position = 2 * segment[BASE].end;
                }
                Slot::Entry(indexes @ [Some(in_base), ..]) => {
                    slot_of_base_entry[*in_base] = Some(slot);
                    gap_position = 2 * in_base + 2;
                    changes.extend(self.edits_and_moves(indexes, *in_base, slot));
                }
                Slot::Entry(indexes) => changes.extend(self.additions(indexes, gap_position, slot)),
            }
        }

        let mut previous_slot = 0;
        for (in_base, slot) in slot_of_base_entry.into_iter().enumerate() {
            match slot {
                Some(slot) => previous_slot = slot,
                None => changes.extend(self.removal_by_one_side(in_base, previous_slot)),
            }
        }
        changes
    }

    fn additions(&self, indexes: &Indexes, position: usize, slot: usize) -> Vec<Change<'b>> {
        let versions = versions_of(self.lists, indexes);
        let addition_by = |side: usize| Change {
            side,
            position,
            slot,
            old: None,
            new: versions[side],
            is_moved: false,
            is_added_by_both: versions[other_side(side)].is_some(),
        };
        SIDES.into_iter().filter(|side| versions[*side].is_some()).map(addition_by).collect()
    }

    fn edits_and_moves(&self, indexes: &Indexes, in_base: usize, slot: usize) -> Vec<Change<'b>> {
        let versions = versions_of(self.lists, indexes);
        let sides_agree = matches!(versions, [_, Some(ours), Some(theirs)]
            if ours.hash == theirs.hash && ours.attributes_hash == theirs.attributes_hash);

        let mut changes = Vec::new();
        for (side, other) in SIDE_PAIRS {
            let is_moved = !self.matchings[side].stays_in_place[in_base]
                && self.matchings[other].stays_in_place[in_base];
            if versions[side].is_some()
                && (is_moved || !sides_agree && self.has_edited(side, in_base))
            {
                changes.push(Change {
                    side,
                    position: 2 * in_base + 1,
                    slot,
                    old: versions[BASE],
                    new: versions[side],
                    is_moved,
                    is_added_by_both: false,
                });
            }
        }
        changes
    }

    fn removal_by_one_side(&self, in_base: usize, slot: usize) -> Option<Change<'b>> {
        let side = SIDES.into_iter().find(|side| {
            self.has_removed(*side, in_base) && !self.has_removed(other_side(*side), in_base)
        })?;
        Some(Change {
            side,
            position: 2 * in_base + 1,
            slot,
            old: Some(&self.lists[BASE].entries[in_base]),
            new: None,
            is_moved: false,
            is_added_by_both: false,
        })
    }
}
