//! Decides which entries a merged list has, and in which order. What is in each is merged later.

mod arms;
mod changes;
mod closeness;
mod interleave;
pub mod precedence;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use pcc_core::sequence::shared_ends;

use crate::chunk::{BASE, OURS, THEIRS, other};
use crate::diff::{hash_of, is_subsequence, squeezed_hash};
use crate::edits::Edits;
use crate::entry::Entry;
use crate::independence::holds_statements;
use crate::matching::{List, Matching, is_same_code};
use crate::syntax::Node;
use crate::{Rules, Strategy, hazard};

/// One entry's place in the base, ours and theirs.
pub type Places = [Option<usize>; 3];

pub enum Slot {
    Entry(Places),
    /// The entries that each version has there.
    Conflict([Range<usize>; 3]),
}

pub struct Order<'a, 'b> {
    parent: Node<'a>,
    is_set: bool,
    lists: &'b [List<'a, 'b>; 3],
    /// Of ours, then of theirs.
    matchings: [Matching; 2],
    /// For an entry that one side added, the other's place for the same, if it added it too.
    twins: [HashMap<usize, usize>; 2],
    /// Finding out takes a pass over the list, and each stretch may ask.
    is_kept_sorted: OnceCell<bool>,
    rules: &'b Rules,
    pub used: BTreeSet<Strategy>,
}

/// What one side did to a stretch of the base.
struct Edit {
    side: usize,
    removed: Range<usize>,
    added: Vec<Places>,
}

impl<'a, 'b> Order<'a, 'b> {
    pub fn new(parent: Node<'a>, lists: &'b [List<'a, 'b>; 3], rules: &'b Rules) -> Self {
        let is_set = parent.is_set();
        let is_unordered = parent.is_unordered() || is_set;
        let matchings = [OURS, THEIRS]
            .map(|side| Matching::of(&lists[BASE], &lists[side], is_unordered, rules.deadline));
        let mut order = Self {
            parent,
            is_set,
            lists,
            matchings,
            twins: Default::default(),
            is_kept_sorted: OnceCell::new(),
            rules,
            used: BTreeSet::new(),
        };
        let mut added: HashMap<u64, [Vec<usize>; 2]> = HashMap::new();
        for side in [OURS, THEIRS] {
            for (at, entry) in lists[side].entries.iter().enumerate() {
                if order.matching(side).in_base[at].is_none()
                    && entry.is_element()
                    && entry.commutes
                {
                    added.entry(identity(entry)).or_default()[side - 1].push(at);
                }
            }
        }
        for [ours, theirs] in
            added.into_values().filter(|[ours, theirs]| ours.len() == 1 && theirs.len() == 1)
        {
            order.twins[0].insert(ours[0], theirs[0]);
            order.twins[1].insert(theirs[0], ours[0]);
        }
        order
    }

    fn matching(&self, side: usize) -> &Matching {
        &self.matchings[side - 1]
    }

    fn entry(&self, places: &Places) -> (usize, &'b Entry<'a>) {
        let side =
            [OURS, THEIRS, BASE].into_iter().find(|side| places[*side].is_some()).unwrap_or(BASE);
        (side, &self.lists[side].entries[places[side].unwrap_or(0)])
    }

    fn of_base(&self, at: usize) -> Places {
        [Some(at), self.matching(OURS).in_side[at], self.matching(THEIRS).in_side[at]]
    }

    fn of_side(&self, side: usize, at: usize) -> Places {
        self.matching(side).in_base[at].map_or_else(
            || {
                let mut places = [None; 3];
                (places[side], places[other(side)]) =
                    (Some(at), self.twins[side - 1].get(&at).copied());
                places
            },
            |at| self.of_base(at),
        )
    }

    /// Whether a side changed more than white space in an entry of the base.
    fn has_changed(&self, side: usize, at: usize) -> bool {
        let content = |side: usize, at: usize| {
            let text = self.lists[side].text;
            let entry = &self.lists[side].entries[at];
            (
                entry.hash,
                squeezed_hash(&text[entry.above.clone()]),
                squeezed_hash(&text[entry.beside.clone()]),
            )
        };
        // A space can have a meaning: in a string, in a selector, or before a line of a block.
        let is_respaced = |there: usize| {
            let nodes = self.lists[BASE].entries[at].node.zip(self.lists[side].entries[there].node);
            nodes.is_some_and(|(old, new)| old.text() != new.text() && !is_same_code(old, new))
        };
        self.matching(side).in_side[at]
            .is_some_and(|there| content(side, there) != content(BASE, at) || is_respaced(there))
    }

    /// `None` where a conflict has no one place in the list, and past the deadline.
    pub fn slots(&mut self) -> Option<Vec<Slot>> {
        let lens = self.lists.each_ref().map(|list| list.entries.len());
        let is_anchor = |at: &usize| self.matchings.iter().all(|matching| matching.stays[*at]);
        let anchors: Vec<Places> =
            (0..lens[BASE]).filter(is_anchor).map(|at| self.of_base(at)).collect();
        let mut slots = Vec::new();
        let mut from = [0; 3];
        let mut placed = HashSet::new();
        for anchor in anchors.into_iter().map(Some).chain([None]) {
            self.rules.check_time().ok()?;
            let to: [usize; 3] =
                anchor.map_or(lens, |places| places.map(Option::unwrap_or_default));
            let stretch = [BASE, OURS, THEIRS].map(|side| from[side]..to[side]);
            match self.resolve(&stretch) {
                Some((entries, strategies))
                    if strategies.iter().all(|it| self.rules.allow(*it)) =>
                {
                    self.used.extend(strategies);
                    for places in entries {
                        // Both sides moved or added it, to different places.
                        if placed.insert(places) {
                            slots.push(Slot::Entry(places));
                        } else if !self.entry(&places).1.commutes {
                            return None;
                        }
                    }
                }
                _ if self.reaches_outside(&stretch) => return None,
                _ => slots.push(Slot::Conflict(stretch)),
            }
            slots.extend(anchor.map(Slot::Entry));
            from = to.map(|at| at + 1);
        }
        Some(slots)
    }

    pub fn is_hazardous(&self, slots: &[Slot], edits: &Edits) -> bool {
        let plan = hazard::Plan::new(self.parent, self.lists, &self.matchings, slots);
        plan.is_hazardous() || plan.counts_one_addition(edits)
    }

    fn reaches_outside(&self, stretch: &[Range<usize>; 3]) -> bool {
        let of_sides = [OURS, THEIRS]
            .into_iter()
            .flat_map(|side| stretch[side].clone().map(move |at| self.of_side(side, at)));
        let is_outside = |places: Places| {
            places.iter().zip(stretch).any(|(at, range)| at.is_some_and(|at| !range.contains(&at)))
        };
        stretch[BASE].clone().map(|at| self.of_base(at)).chain(of_sides).any(is_outside)
    }

    fn edits(&self, side: usize, stretch: &[Range<usize>; 3]) -> Vec<Edit> {
        let matching = self.matching(side);
        let kept = stretch[BASE]
            .clone()
            .filter(|at| matching.stays[*at])
            .filter_map(|at| Some((at, matching.in_side[at]?)));
        let mut edits = Vec::new();
        let mut from = (stretch[BASE].start, stretch[side].start);
        for to in kept.chain([(stretch[BASE].end, stretch[side].end)]) {
            // What this side only moved goes if the other deleted it.
            let is_wanted =
                |places: &Places| places[BASE].is_none() || places[other(side)].is_some();
            let added: Vec<Places> =
                (from.1..to.1).map(|at| self.of_side(side, at)).filter(is_wanted).collect();
            if from.0 < to.0 || !added.is_empty() {
                edits.push(Edit { side, removed: from.0..to.0, added });
            }
            from = (to.0 + 1, to.1 + 1);
        }
        edits
    }

    /// A stretch between two entries that both sides left in place.
    fn resolve(&self, stretch: &[Range<usize>; 3]) -> Option<(Vec<Places>, Vec<Strategy>)> {
        let is_lost = |side: usize, at: usize| {
            self.matching(other(side)).in_side[at].is_none() && self.has_changed(side, at)
        };
        let moved_here = |side: usize| {
            stretch[side].clone().filter_map(move |at| self.matching(side).in_base[at])
        };
        if [OURS, THEIRS]
            .into_iter()
            .any(|side| stretch[BASE].clone().chain(moved_here(side)).any(|at| is_lost(side, at)))
        {
            return None;
        }
        let mut strategies = Vec::new();
        for side in [OURS, THEIRS] {
            let is_moved = |at: &usize| !self.matching(side).stays[*at];
            for at in moved_here(side).filter(is_moved) {
                let is_deleted = self.matching(other(side)).in_side[at].is_none();
                if is_deleted && !self.lists[BASE].entries[at].commutes {
                    return None;
                }
                strategies.extend(
                    (is_deleted || self.has_changed(other(side), at)).then_some(Strategy::Moved),
                );
            }
        }
        let mut edits: Vec<Edit> =
            [OURS, THEIRS].into_iter().flat_map(|side| self.edits(side, stretch)).collect();
        edits.sort_by_key(|edit| (edit.removed.start, edit.removed.end));
        let added_by = |side: usize| {
            edits
                .iter()
                .filter(|edit| edit.side == side)
                .flat_map(|edit| edit.added.iter().copied())
                .collect::<Vec<_>>()
        };
        let ours = added_by(OURS);
        let theirs = added_by(THEIRS);
        let in_base_order = || edits.iter().flat_map(|edit| edit.added.iter().copied()).collect();
        if edits.iter().all(|edit| edit.side == edits[0].side) {
            return Some((in_base_order(), strategies));
        }
        let touched = stretch[BASE]
            .clone()
            .map(|at| self.of_base(at))
            .chain(ours.iter().chain(&theirs).copied());
        // A side may have put a set in brackets, to spread it over lines.
        let is_a_new_bracket = |places: &Places| {
            self.is_set
                && places[BASE].is_none()
                && ["(", ")"].contains(&self.entry(places).1.kind())
        };
        let commutes = touched
            .clone()
            .all(|places| self.entry(&places).1.commutes || is_a_new_bracket(&places));
        let is_a_divider =
            |places: Places| self.entry(&places).1.node.is_some_and(|node| node.is_a_divider());
        let moves_a_divider = |edit: &Edit| {
            edit.removed
                .clone()
                .map(|at| self.of_base(at))
                .chain(edit.added.iter().copied())
                .any(is_a_divider)
        };
        let crosses_a_divider = edits.windows(2).any(|pair| {
            pair[0].side != pair[1].side && moves_a_divider(&pair[0]) && !pair[1].added.is_empty()
        });
        let is_imports =
            touched.clone().all(|places| self.entry(&places).1.is_import()) || self.is_set;
        let is_apart = edits.windows(2).all(|pair| {
            pair[0].removed.end <= pair[1].removed.start && pair[0].removed != pair[1].removed
        });
        let removes_the_same = stretch[BASE]
            .clone()
            .all(|at| self.matchings.iter().all(|matching| !matching.stays[at]));
        let ids = |added: &[Places]| added.iter().map(|places| self.id(places)).collect::<Vec<_>>();
        let our_ids = ids(&ours);
        let their_ids = ids(&theirs);
        let is_absorbed = |edit: &Edit| {
            let mut removed = self.lists[BASE].entries[edit.removed.clone()]
                .iter()
                .take(20)
                .filter(|entry| entry.is_element());
            removed
                .any(|entry| hazard::was_absorbed(entry, &self.lists[BASE], &self.lists[edit.side]))
        };
        if is_apart
            && !commutes
            && (hazard::has_commas(&self.lists[BASE]) && !self.parent.language().is_data
                || crosses_a_divider
                || edits.iter().any(is_absorbed))
        {
            return None;
        }
        let share_none = || {
            let ours: HashSet<&u64> = our_ids.iter().collect();
            !their_ids.iter().any(|id| ours.contains(id))
        };
        let (entries, strategy) = if is_apart && (commutes || share_none()) {
            (
                in_base_order(),
                Some(if commutes {
                    Strategy::NeighbouringMembers
                } else {
                    Strategy::AddedBesideRemoved
                }),
            )
        } else if ours.is_empty() && theirs.is_empty() {
            (Vec::new(), (!removes_the_same).then_some(Strategy::BothRemoved))
        } else if our_ids == their_ids {
            (self.interleave(&ours, &theirs), (!removes_the_same).then_some(Strategy::BothRemoved))
        } else if ours.is_empty() || theirs.is_empty() {
            (
                in_base_order(),
                Some(if is_imports { Strategy::Imports } else { Strategy::AddedInRemoved }),
            )
        } else if is_subsequence(&our_ids, &their_ids) || is_subsequence(&their_ids, &our_ids) {
            (self.interleave(&ours, &theirs), Some(Strategy::Contains))
        } else if !commutes
            && (!stretch[BASE].is_empty()
                || touched.clone().any(|it| self.entry(&it).1.is_delimiter()))
        {
            return None;
        } else {
            let arranged = self.arrange(&ours, &theirs)?;
            let is_replacing = stretch[BASE]
                .clone()
                .any(|at| self.matchings.iter().all(|matching| matching.in_side[at].is_none()));
            let strategy = if is_replacing {
                Strategy::BothReplaced
            } else if commutes && is_imports {
                Strategy::Imports
            } else if commutes || self.parent.language().is_prose {
                Strategy::BothAdded
            } else if !self.share_only_an_end(&our_ids, &their_ids) {
                return None;
            } else if self.are_arms_of_their_own(stretch, [&ours, &theirs])
                || self.parent.has_named_parameters()
                || holds_statements(self.parent)
                    && !self.parent.language().is_data
                    && touched
                        .clone()
                        .all(|it| !self.entry(&it).1.node.is_some_and(|it| it.is_an_arm()))
            {
                // Statements and parameters are compared with each other later.
                Strategy::BothAdded
            } else {
                Strategy::BothInserted
            };
            (arranged, Some(strategy))
        };
        strategies.extend(strategy);
        Some((entries, strategies))
    }

    /// Whether two runs in order have nothing in common but their first items, or outside a block their last. Anything
    /// else that they share would have to be written twice, or be parted from what it belongs to.
    fn share_only_an_end(&self, ours: &[u64], theirs: &[u64]) -> bool {
        let (start, mut end) = shared_ends(ours, theirs);
        if holds_statements(self.parent) {
            end = 0;
        }
        let own: HashSet<&u64> = ours[start..ours.len() - end].iter().collect();
        !theirs[start..theirs.len() - end].iter().any(|id| own.contains(id))
    }

    /// Equal for an entry that both sides have put in one stretch.
    fn id(&self, places: &Places) -> u64 {
        match places {
            [None, Some(_), None] | [None, None, Some(_)] => self.entry(places).1.hash,
            _ => hash_of(places),
        }
    }
}

/// Two imports from one module can stand side by side, while two definitions of one name cannot.
fn identity(entry: &Entry) -> u64 {
    entry.key.as_ref().filter(|_| !entry.is_import()).map_or(entry.hash, hash_of)
}
