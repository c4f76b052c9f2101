//! Combinations of changes that fit together as text, and that may well mean what neither side meant.

use std::collections::HashMap;

use super::chunk::{BASE, OURS, THEIRS};
use super::entry::Entry;
use super::matching::{List, Matching};
use crate::syntax::Node;

/// `matchings` are ours, then theirs. `kept` is how many elements the merged list would have.
pub fn is_hazardous(
    parent: Node,
    lists: &[List; 3],
    matchings: &[Matching; 2],
    kept: usize,
) -> bool {
    let elements =
        |side: usize| lists[side].entries.iter().filter(|entry| entry.is_element()).count();
    let is_ordered = !parent.is_unordered() && !parent.is_set();
    // A block may not be empty, and a tuple of one is no tuple.
    let has_shrunk = kept < elements(OURS).min(elements(THEIRS))
        && (kept == 0 || kept == 1 && is_ordered && has_commas(&lists[BASE]));
    has_shrunk
        || parent.is_import() && keywords_differ(lists)
        || orders_differ(parent, lists, matchings)
        || names_clash(parent, lists, matchings)
}

pub fn has_commas(list: &List) -> bool {
    list.entries.iter().any(|entry| list.text[entry.separator.clone()].ends_with(b","))
}

/// Such as `type`, which would then apply to what the other side added.
fn keywords_differ(lists: &[List; 3]) -> bool {
    let is_a_keyword =
        |entry: &&Entry| entry.is_delimiter() && entry.kind().starts_with(char::is_alphabetic);
    let [ours, theirs] = [OURS, THEIRS].map(|side| {
        Vec::from_iter(lists[side].entries.iter().filter(is_a_keyword).map(Entry::kind))
    });
    ours != theirs
}

/// Whether both sides reordered entries whose order has a meaning, and in different ways.
fn orders_differ(parent: Node, lists: &[List; 3], matchings: &[Matching; 2]) -> bool {
    let counts = |at: &usize| {
        matchings.iter().all(|it| it.in_side[*at].is_some())
            && !commutes(parent, &lists[BASE].entries[*at])
    };
    let [ours, theirs] = matchings
        .each_ref()
        .map(|it| Vec::from_iter(it.in_base.iter().flatten().copied().filter(counts)));
    !ours.is_sorted() && !theirs.is_sorted() && ours != theirs
}

pub fn commutes(parent: Node, entry: &Entry) -> bool {
    let is_a_definition = entry.key.is_some() || entry.is_import() || entry.is_comment();
    parent.is_set() && !entry.is_delimiter()
        || parent.is_unordered() && is_a_definition
        || entry.node.is_some_and(|node| node.is_named_call())
}

/// Whether the sides added one name as different things, or a name and a part of it, as `margin-top` is of `margin`.
fn names_clash(parent: Node, lists: &[List; 3], matchings: &[Matching; 2]) -> bool {
    let [ours, theirs] = [OURS, THEIRS].map(|side| {
        let added = lists[side]
            .entries
            .iter()
            .zip(&matchings[side - 1].in_base)
            .filter(|(entry, at)| at.is_none() && !entry.is_import());
        let mut kinds: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
        added
            .filter_map(|(entry, _)| entry.key.as_ref())
            .for_each(|key| kinds.entry(&key.name).or_default().push(key.kind()));
        kinds
    });
    let joint = parent.language().name_joint.as_ref().and_then(|joint| joint.bytes().next());
    [(&ours, &theirs), (&theirs, &ours)].into_iter().any(|(one, other)| {
        one.iter().any(|(name, kinds)| {
            let mut wholes =
                (0..name.len()).filter(|at| Some(name[*at]) == joint).map(|at| &name[..at]);
            let is_another_thing = other
                .get(name)
                .is_some_and(|others| kinds.iter().all(|kind| !others.contains(kind)));
            is_another_thing
                || wholes.any(|whole| other.contains_key(whole) && !one.contains_key(whole))
        })
    })
}

/// Whether a side that removed an entry has put its text somewhere else in the list, as into an expression.
pub fn was_absorbed(removed: &Entry, base: &List, side: &List) -> bool {
    let (text, entries) = (&base.text[removed.core.clone()], side.entries);
    let whole = entries
        .first()
        .zip(entries.last())
        .map_or(0..0, |(first, last)| first.core.start..last.core.end);
    memchr::memmem::find(&side.text[whole], text.strip_suffix(b";").unwrap_or(text)).is_some()
}
