//! Combinations of changes that fit together as text, and that may well mean what neither side meant.

mod clash;
mod codes;
mod doubles;
mod numbers;
mod sequence;
mod shape;

use std::collections::HashSet;

use crate::chunk::{BASE, OURS, THEIRS, other};
use crate::entry::Entry;
use crate::matching::{List, Matching};
use crate::order::{Places, Slot};
use crate::syntax::Node;

pub use sequence::has_a_default;

const SIDES: [(usize, usize); 2] = [(OURS, THEIRS), (THEIRS, OURS)];

/// A list as it would be merged.
pub struct Plan<'a, 'b> {
    parent: Node<'a>,
    lists: &'b [List<'a, 'b>; 3],
    /// Ours, then theirs.
    matchings: &'b [Matching; 2],
    slots: &'b [Slot],
    /// The places of the entries that only ours added, then of those that only theirs did.
    added: [Vec<usize>; 2],
}

impl<'a, 'b> Plan<'a, 'b> {
    pub fn new(
        parent: Node<'a>,
        lists: &'b [List<'a, 'b>; 3],
        matchings: &'b [Matching; 2],
        slots: &'b [Slot],
    ) -> Self {
        let mut plan = Self { parent, lists, matchings, slots, added: Default::default() };
        let shared: HashSet<Places> = plan.settled().copied().collect();
        plan.added = [OURS, THEIRS].map(|side| {
            let is_alone = |at: &usize| {
                let mut places = [None; 3];
                places[side] = Some(*at);
                shared.contains(&places) && lists[side].entries[*at].is_element()
            };
            (0..lists[side].entries.len()).filter(is_alone).collect()
        });
        plan
    }

    pub fn is_hazardous(&self) -> bool {
        self.has_shrunk()
            || self.keywords_differ()
            || self.operators_differ()
            || self.has_a_clash()
            || self.breaks_an_order()
            || self.mixes_shapes()
    }

    fn settled(&self) -> impl Iterator<Item = &'b Places> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Entry(places) => Some(places),
            Slot::Conflict(_) => None,
        })
    }

    fn versions(&self, places: &Places) -> [Option<&'b Entry<'a>>; 3] {
        [BASE, OURS, THEIRS].map(|side| places[side].map(|at| &self.lists[side].entries[at]))
    }

    fn core(&self, side: usize, entry: &Entry) -> &'b [u8] {
        &self.lists[side].text[entry.core.clone()]
    }

    fn elements(&self, side: usize) -> impl Iterator<Item = &'b Entry<'a>> {
        self.lists[side].entries.iter().filter(|entry| entry.is_element())
    }

    fn added_by(&self, side: usize) -> impl Iterator<Item = &'b Entry<'a>> {
        let entries = self.lists[side].entries;
        self.added[side - 1].iter().map(|at| &entries[*at])
    }

    /// The entries that only this side added or changed, each as it was and as it is.
    fn written_by(
        &self,
        side: usize,
    ) -> impl Iterator<Item = (Option<&'b Entry<'a>>, &'b Entry<'a>)> {
        self.settled().filter_map(move |places| {
            let versions = self.versions(places);
            let new = versions[side].filter(|it| it.is_element())?;
            let is_like = |it: Option<&Entry>| {
                it.is_some_and(|it| (it.hash, it.attributes) == (new.hash, new.attributes))
            };
            let is_its_own = match versions[BASE] {
                None => versions[other(side)].is_none(),
                old => !is_like(old) && !is_like(versions[other(side)]),
            };
            is_its_own.then_some((versions[BASE], new))
        })
    }

    /// The entries of the base that a side still has, each as it was and as it is.
    fn kept_by(&self, side: usize) -> impl Iterator<Item = (&'b Entry<'a>, &'b Entry<'a>)> {
        let entries = self.lists[side].entries;
        let pairs = self.lists[BASE].entries.iter().zip(&self.matchings[side - 1].in_side);
        pairs.filter_map(|(old, at)| Some((old, &entries[(*at)?])))
    }

    /// A block may not be empty, and a tuple of one is no tuple.
    fn has_shrunk(&self) -> bool {
        let size = |slot: &Slot| match slot {
            Slot::Entry(places) => {
                usize::from(self.versions(places).iter().flatten().any(|it| it.is_element()))
            }
            Slot::Conflict(stretch) => stretch[OURS].len().max(stretch[THEIRS].len()),
        };
        let kept: usize = self.slots.iter().map(size).sum();
        let may_be_a_tuple = || {
            !self.parent.is_unordered() && !self.parent.is_set() || self.parent.is_a_set_by_name()
        };
        kept < self.elements(OURS).count().min(self.elements(THEIRS).count())
            && (kept == 0 || kept == 1 && may_be_a_tuple() && has_commas(&self.lists[BASE]))
    }

    fn delimiters(&self, test: impl Fn(&str) -> bool) -> [Vec<&str>; 3] {
        self.lists.each_ref().map(|list| {
            let delimiters = list.entries.iter().filter(|entry| entry.is_delimiter());
            delimiters.map(Entry::kind).filter(|kind| test(kind)).collect()
        })
    }

    /// Such as an import's `type`, which would then apply to what the other side added.
    fn keywords_differ(&self) -> bool {
        self.parent.is_import() && {
            let [_, ours, theirs] = self.delimiters(|kind| kind.starts_with(char::is_alphabetic));
            ours != theirs
        }
    }

    /// Where the grammar leaves an expression flat, as in a macro, nothing shows what binds to what.
    fn operators_differ(&self) -> bool {
        let is_an_operator =
            |kind: &str| ["&&", "||", "+", "-", "*", "/", "%", "==", "!="].contains(&kind);
        crate::chunk::pick(&self.delimiters(is_an_operator)).is_none()
    }
}

pub fn has_commas(list: &List) -> bool {
    list.entries.iter().any(|entry| list.text[entry.separator.clone()].ends_with(b","))
}

/// Whether a side that removed an entry has put its text somewhere else in the list, as into an expression, or
/// right after the list.
pub fn was_absorbed(removed: &Entry, base: &List, side: &List) -> bool {
    let text = &base.text[removed.core.clone()];
    let entries = side.entries;
    let whole = entries
        .first()
        .zip(entries.last())
        .map_or(0..0, |(first, last)| first.core.start..last.core.end);
    side.text[whole.end..].trim_ascii_start().starts_with(text)
        || memchr::memmem::find(&side.text[whole], text.strip_suffix(b";").unwrap_or(text))
            .is_some()
}
