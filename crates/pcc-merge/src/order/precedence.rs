//! When the order of two additions has a meaning, and which of them must come first for both to work.

use std::collections::HashSet;

use crate::diff::words;
use crate::entry::Entry;
use crate::syntax::names::ScopeKind;
use crate::syntax::{Node, VOCABULARY};
use crate::{arm, claims, delta, items};

/// Whether two additions, which could stand in either order as far as the grammar goes, may act differently in each.
pub fn order_matters(parent: Node, one: &Entry, other: &Entry) -> bool {
    let pair = [one, other];
    let all = |test: fn(Node) -> bool| pair.iter().all(|it| it.node.is_some_and(test));
    let is_numbered_by_place = |entry: &&Entry| {
        let Some(node) = entry.node else { return false };
        let has_its_own = node.is_distinct() && items::assignment(node.text()).is_some();
        entry.key.is_some() && !has_its_own && (node.is_distinct() || !delta::is_major(node))
    };
    let is_an_exception = |entry: &&Entry| {
        let string = entry.node.and_then(|node| items::first_string(node.text()));
        parent.is_set() && string.is_some_and(|it| it.starts_with(b"!"))
    };
    if pair.iter().all(|it| it.is_import()) {
        return all(|node| node.is_an_ordered_import()) || all(imports_everything);
    }
    // A statement may prepare what an import needs, as by setting a search path.
    let is_a_statement =
        |entry: &&Entry| entry.key.is_none() && entry.node.is_some_and(runs_something);
    pair.iter().any(is_an_exception)
        || pair.iter().any(|it| it.is_import()) && pair.iter().any(is_a_statement)
        || pair.iter().all(is_numbered_by_place) && parent.is_positional()
        || parent.is_a_cascade() && set_one_property(one, other)
        || !parent.language().is_data && routes_overlap(one, other)
}

/// Whether one entry must come before the other, for each to do what its side meant.
pub fn must_precede(parent: Node, one: &Entry, other: &Entry) -> bool {
    let Some((first, second)) = one.node.zip(other.node) else { return false };
    let is_a_keyword_argument = |entry: &Entry| {
        entry.key.is_some() || entry.node.is_some_and(|it| it.text().starts_with(b"**"))
    };
    if parent.is_a_cascade() {
        return set_one_property(one, other) && reach(first.text()) > reach(second.text());
    }
    // A new statement may call old code, which the other side has changed to use its own new definition.
    let is_needed_first =
        parent.is_unordered() && one.key.is_some() && other.key.is_none() && runs_something(second);
    // What gathers the remaining arguments follows the other parameters.
    let gathers = |node: Node| match node.text() {
        [b'*', b'*', ..] => 2,
        text => usize::from(items::is_variadic(text)),
    };
    let is_the_fallback =
        |entry: &Entry| entry.key.as_ref().is_some_and(|key| key.name == b"default");
    second.is_an_exit() && !first.is_an_exit()
        || parent.has_defaults_last() && parent.takes_commas() && gathers(second) > gathers(first)
        || parent.language().is_data && is_the_fallback(other)
        || is_needed_first
        || parent.holds_arguments() && !is_a_keyword_argument(one) && is_a_keyword_argument(other)
        || generality(second) > generality(first)
        || !parent.language().is_data && covers(other, one) && !covers(one, other)
}

/// Whether it is a statement with a call in it.
fn runs_something(statement: Node) -> bool {
    let mut has_a_call = false;
    statement.walk((), |node, ()| {
        has_a_call |= node.is_a_call() && !node.is_import();
        (!has_a_call && node.scope_kind() != Some(ScopeKind::Function)).then_some(())
    });
    has_a_call && !statement.language().is_data
}

fn imports_everything(import: Node) -> bool {
    let text = import.text();
    text.strip_suffix(b";").unwrap_or(text).ends_with(b"*")
}

/// How much an arm or a handler takes in. It is 0 unless its pattern is known to be a general one.
fn generality(node: Node) -> usize {
    let is_a_handler = ["except", "catch", "rescue"].iter().any(|it| node.kind().starts_with(it));
    let pattern = match arm::pattern(node) {
        Some(pattern) => pattern,
        None if is_a_handler => node.text().split(|byte| *byte == b'\n').next().unwrap_or_default(),
        None => return 0,
    };
    let patterns = &VOCABULARY.general_patterns;
    let rank = words(pattern).take(2).filter_map(|word| patterns.position(word)).min();
    rank.map_or(0, |rank| patterns.iter().count() - rank)
}

fn segments<'a>(entry: &Entry<'a>) -> Option<Vec<&'a [u8]>> {
    Some(claims::route(entry)?.split(|byte| *byte == b'/').filter(|it| !it.is_empty()).collect())
}

/// Whether every path that the second entry is for could be taken by the first.
fn covers(general: &Entry, specific: &Entry) -> bool {
    let Some((wide, narrow)) = segments(general).zip(segments(specific)) else { return false };
    // A function handles exactly its route, but a key or a mounted router may stand for all that is below it.
    let is_a_prefix = !general.node.is_some_and(delta::is_major)
        || wide.last().is_some_and(|it| {
            it.contains(&b'*') || it.ends_with(b"path}") || it.starts_with(b"<path")
        });
    (wide.len() == narrow.len() || is_a_prefix && wide.len() < narrow.len())
        && wide.iter().zip(&narrow).all(|(one, other)| one == other || claims::is_a_wildcard(one))
}

fn routes_overlap(one: &Entry, other: &Entry) -> bool {
    let Some((ones, others)) = segments(one).zip(segments(other)) else { return false };
    let may_be_alike = |(one, other): (&&[u8], &&[u8])| {
        one == other || claims::is_a_wildcard(one) || claims::is_a_wildcard(other)
    };
    // The same route with another method is no overlap.
    ones != others
        && (covers(one, other)
            || covers(other, one)
            || ones.len() == others.len() && ones.iter().zip(&others).all(may_be_alike))
}

/// Whether two rules of a style sheet set the same property, or parts of the same one.
fn set_one_property(one: &Entry, other: &Entry) -> bool {
    let [ones, others] = [one, other].map(|entry| {
        let mut properties = HashSet::new();
        let Some(rule) = entry.node else { return properties };
        rule.walk((), |node, ()| {
            let Some(key) = node.is_whole().then(|| node.key()).flatten() else { return Some(()) };
            let is_custom = key.name.starts_with(b"-");
            let family = key.name.split(|byte| *byte == b'-' && !is_custom).next();
            properties.extend(family.map(<[u8]>::to_vec));
            None
        });
        properties
    });
    !ones.is_disjoint(&others)
}

/// How widely a rule of a style sheet applies. The wider one must come first, or it would undo the other.
fn reach(rule: &[u8]) -> i64 {
    if !rule.starts_with(b"@") {
        return i64::MAX;
    }
    let condition = rule.split(|byte| *byte == b'{').next().unwrap_or_default();
    let digits = condition.split(|byte| !byte.is_ascii_digit()).find(|it| !it.is_empty());
    let size: i64 = digits.and_then(|it| str::from_utf8(it).ok()?.parse().ok()).unwrap_or(0);
    if memchr::memmem::find(condition, b"min-").is_some() { -size } else { size }
}
