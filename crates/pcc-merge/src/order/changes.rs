//! Lists what each side did to the entries of a list, so that the changes can be compared with each other.

use super::{Order, Slot};
use crate::chunk::{BASE, OURS, THEIRS, other};
use crate::independence::Change;

impl<'b> Order<'_, 'b> {
    /// Leaves out the entries that are in a conflict, and the edits and removals that both sides made alike.
    pub fn changes(&self, slots: &[Slot]) -> Vec<Change<'b>> {
        let entry = |side: usize, at: usize| &self.lists[side].entries[at];
        let mut changes = Vec::new();
        let mut slot_of = vec![None; self.lists[BASE].entries.len()];
        let mut gap = 0;
        for (slot, it) in slots.iter().enumerate() {
            let places = match it {
                Slot::Entry(places) => places,
                Slot::Conflict(stretch) => {
                    slot_of[stretch[BASE].clone()].fill(Some(slot));
                    gap = 2 * stretch[BASE].end;
                    continue;
                }
            };
            if let Some(at) = places[BASE] {
                slot_of[at] = Some(slot);
                gap = 2 * at + 2;
            }
            let versions = [OURS, THEIRS].map(|side| places[side].map(|at| entry(side, at)));
            let is_alike = matches!(versions, [Some(ours), Some(theirs)]
                if ours.hash == theirs.hash && ours.attributes == theirs.attributes);
            for side in [OURS, THEIRS] {
                let Some(new) = versions[side - 1] else { continue };
                let mut change = Change {
                    side,
                    place: gap,
                    slot,
                    old: None,
                    new: Some(new),
                    is_moved: false,
                    is_common: places[other(side)].is_some(),
                };
                if let Some(at) = places[BASE] {
                    let is_moved =
                        !self.matching(side).stays[at] && self.matching(other(side)).stays[at];
                    if !is_moved && (is_alike || !self.has_changed(side, at)) {
                        continue;
                    }
                    let old = Some(entry(BASE, at));
                    change =
                        Change { place: 2 * at + 1, old, is_moved, is_common: false, ..change };
                }
                changes.push(change);
            }
        }
        let mut slot = 0;
        for (at, found) in slot_of.into_iter().enumerate() {
            if let Some(found) = found {
                slot = found;
                continue;
            }
            for side in [OURS, THEIRS] {
                if self.matching(side).in_side[at].is_none()
                    && self.matching(other(side)).in_side[at].is_some()
                {
                    changes.push(Change {
                        side,
                        place: 2 * at + 1,
                        slot,
                        old: Some(entry(BASE, at)),
                        new: None,
                        is_moved: false,
                        is_common: false,
                    });
                }
            }
        }
        changes
    }
}
