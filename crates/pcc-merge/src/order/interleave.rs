//! Puts in one order the entries that both sides added at one place.

use super::{Order, Places, precedence};
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{hunks, unchanged};
use crate::entry::Entry;
use crate::hazard::has_a_default;
use crate::matching::List;
use crate::syntax::Node;

/// Past this many pairs of additions, ours simply go first.
const MAX_PAIRS: usize = 400;

/// The parts of a file or a list, in their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Band {
    /// What must come before the imports.
    Opening,
    Imports,
    Body,
    /// What would take in anything that came after it.
    Closing,
}

impl Order<'_, '_> {
    /// What both sides added at one place, in an order in which both work. `None` if each must come first.
    pub(super) fn arrange(&self, ours: &[Places], theirs: &[Places]) -> Option<Vec<Places>> {
        let bands = [self.bands(OURS, ours), self.bands(THEIRS, theirs)];
        let mut all = Vec::new();
        for band in [Band::Opening, Band::Imports, Band::Body, Band::Closing] {
            let part = |bands: &[Band]| {
                bands.partition_point(|it| *it < band)..bands.partition_point(|it| *it <= band)
            };
            let ours = &ours[part(&bands[0])];
            let theirs = &theirs[part(&bands[1])];
            all.extend(match (self.must_lead(ours, theirs), self.must_lead(theirs, ours)) {
                (true, true) => return None,
                (false, true) => self.interleave(theirs, ours),
                _ => self.interleave(ours, theirs),
            });
        }
        Some(all)
    }

    /// The band of each entry of a side's run. A later entry never has an earlier band.
    fn bands(&self, side: usize, run: &[Places]) -> Vec<Band> {
        let entries = self.lists[side].entries;
        let end = run.last().and_then(|places| places[side]).map_or(entries.len(), |at| at + 1);
        let next = entries[end..].iter().find(|entry| entry.is_element());
        let mut precedes_an_import = next.is_some_and(Entry::is_import);
        let mut below = if precedes_an_import { Band::Imports } else { Band::Body };
        let mut bands = Vec::new();
        for places in run.iter().rev() {
            let entry = self.entry(places).1;
            let is = |test: fn(&Node<'_>) -> bool| entry.node.as_ref().is_some_and(test);
            below = if entry.is_comment() {
                if places[side] == Some(0) { Band::Opening } else { below }
            } else if entry.is_import() {
                precedes_an_import = true;
                Band::Imports
            } else if is(|it| it.is_leading()) || precedes_an_import && entry.is_element() {
                Band::Opening
            } else if is(|it| it.is_trailing() || it.is_a_divider()) {
                Band::Closing
            } else {
                Band::Body
            };
            bands.push(below);
        }
        bands.reverse();
        for at in 1..bands.len() {
            if bands[at] < bands[at - 1] {
                bands[at] = bands[at - 1];
            }
        }
        bands
    }

    /// Whether one side's entries cannot come after the other's.
    fn must_lead(&self, one: &[Places], other: &[Places]) -> bool {
        if one.is_empty() || other.is_empty() {
            return false;
        }
        let has = |added: &[Places], test: &dyn Fn(&Entry) -> bool| {
            let mut own =
                added.iter().filter(|places| places[OURS].is_none() || places[THEIRS].is_none());
            own.any(|places| test(self.entry(places).1))
        };
        let has_alone = |run, rest, kind| {
            has(run, &|it| it.kind() == kind) && !has(rest, &|it| it.kind() == kind)
        };
        // A line such as `#!` must stay the first.
        let opens_the_list = one[0][1..].contains(&Some(0)) && self.entry(&one[0]).1.is_comment();
        let follows_a_default = self.parent.has_defaults_last()
            && has(one, &|it| has_a_default(it) == Some(false))
            && has(other, &|it| has_a_default(it) == Some(true));
        // A comment that stands alone begins a section, to which the other side's entries do not belong.
        let joins_a_section = self.entry(&other[0]).1.is_comment()
            && !other[0][1..].contains(&Some(0))
            && !has(one, &|it| it.is_comment())
            && !has(other, &|it| it.is_import())
            && has(other, &|it| it.is_element())
            && !self.parent.has_defaults_last();
        // A comment at the end of a run is about the entry that follows the run.
        let ends_in_a_comment =
            |run: &[Places]| run.last().is_some_and(|it| self.entry(it).1.is_comment());
        let keeps_a_comment_in_place = ends_in_a_comment(other)
            && !ends_in_a_comment(one)
            && !other[0][1..].contains(&Some(0));
        let precedes = |first_run, second_run| {
            has(first_run, &|first| {
                has(second_run, &|second| precedence::must_precede(self.parent, first, second))
            })
        };
        let would_be_hidden =
            one.len() * other.len() <= MAX_PAIRS && precedes(one, other) && !precedes(other, one);
        let is_leading = |entry: &Entry| entry.node.is_some_and(|node| node.is_leading());
        if has(one, &is_leading) || has(other, &is_leading) {
            return has(one, &is_leading) || opens_the_list;
        }
        joins_a_section
            || keeps_a_comment_in_place
            || would_be_hidden
            || opens_the_list
            || follows_a_default
            || has_alone(one, other, "(")
            || has_alone(other, one, ")")
    }

    /// Both sides' entries, each side's in its own order, and those that they share once.
    pub(super) fn interleave(&self, ours: &[Places], theirs: &[Places]) -> Vec<Places> {
        let ids = |added: &[Places]| added.iter().map(|places| self.id(places)).collect::<Vec<_>>();
        let changes = hunks(&ids(ours), &ids(theirs), self.rules.deadline);
        let shared = unchanged(&changes, ours.len());
        let mut all = Vec::new();
        let mut from = (0, 0);
        let text = |places: &Places| {
            let (side, entry) = self.entry(places);
            &self.lists[side].text[entry.core.clone()]
        };
        for to in shared.into_iter().chain([(ours.len(), theirs.len())]) {
            let runs = [&ours[from.0..to.0], &theirs[from.1..to.1]];
            let mut run = runs.concat();
            let is_one_line = |places: &Places| {
                let entry = self.entry(places).1;
                // The place of an enum's member may be its value.
                !text(places).contains(&b'\n')
                    && entry.is_element()
                    && !entry.node.is_some_and(|it| it.is_distinct())
            };
            if runs.iter().all(|run| run.is_sorted_by_key(text))
                && run.iter().all(is_one_line)
                && run
                    .iter()
                    .all(|it| self.entry(it).1.is_import() == self.entry(&run[0]).1.is_import())
                && !self.parent.has_defaults_last()
                && !self.parent.is_a_chain()
                && !self.must_lead(runs[0], runs[1])
                && *self.is_kept_sorted.get_or_init(|| self.looks_sorted())
            {
                run.sort_by_key(text);
            }
            all.extend(run);
            all.extend(
                ours.get(to.0)
                    .zip(theirs.get(to.1))
                    .map(|(one, other)| [BASE, OURS, THEIRS].map(|side| one[side].or(other[side]))),
            );
            from = (to.0 + 1, to.1 + 1);
        }
        all
    }

    /// Whether ours has its imports, or else all its entries, mostly in the order of the alphabet.
    fn looks_sorted(&self) -> bool {
        let List { text, entries } = &self.lists[OURS];
        let has_imports = entries.iter().any(Entry::is_import);
        let listed =
            entries.iter().filter(|entry| entry.is_element() && entry.is_import() == has_imports);
        let texts: Vec<&[u8]> = listed.take(100).map(|entry| &text[entry.core.clone()]).collect();
        let falls = texts.windows(2).filter(|pair| pair[0] > pair[1]).count();
        (self.is_set || self.parent.is_unordered())
            && texts.len()
                >= if self.parent.is_open() && has_imports {
                    2
                } else if has_imports || self.is_set {
                    3
                } else {
                    5
                }
            && falls * 4 < texts.len() - 1
    }
}
