//! When the order of two additions has a meaning, and which of them must come first for both to work.

use std::collections::HashSet;

use crate::analysis::{Entry, arms, is_function_or_type, resources};
use crate::syntax::{Node, ScopeKind, VOCABULARY};
use crate::text::{contains_bytes, first_line, scan, words};

/// Whether two additions, which could be in either order as far as the grammar goes, may act differently in each.
pub fn order_matters(parent: Node, one: &Entry, other: &Entry) -> bool {
    let pair = [one, other];
    if pair.iter().all(|entry| entry.is_import()) {
        return pair.iter().all(|entry| entry.node_is(Node::is_ordered_import))
            || pair.iter().all(|entry| entry.node_is(is_wildcard_import));
    }

    let is_negated_pattern = |entry: &&Entry| {
        let string = entry.node.and_then(|node| scan::first_string(node.text()));
        string.is_some_and(|string| string.starts_with(b"!")) && parent.is_set()
    };
    // A statement may prepare what an import needs, as by setting a search path.
    let is_statement_with_call = |entry: &&Entry| entry.key.is_none() && entry.node_is(runs_call);
    let is_numbered_by_position = |entry: &&Entry| {
        let Some(node) = entry.node else { return false };
        if entry.key.is_none() {
            false
        } else if node.is_enum_member() {
            scan::split_assignment(node.text()).is_none()
        } else {
            !is_function_or_type(node)
        }
    };

    pair.iter().any(is_negated_pattern)
        || pair.iter().any(|entry| entry.is_import()) && pair.iter().any(is_statement_with_call)
        || pair.iter().all(is_numbered_by_position) && parent.is_positional()
        || parent.is_cascade() && set_same_property(one, other)
        || !parent.language().is_data && routes_overlap(one, other)
}

/// Whether the first entry must come before the second, for each to do what its side meant.
pub fn must_precede(parent: Node, first: &Entry, second: &Entry) -> bool {
    let Some((first_node, second_node)) = first.node.zip(second.node) else { return false };
    if parent.is_cascade() {
        return set_same_property(first, second)
            && rule_breadth(first_node.text()) > rule_breadth(second_node.text());
    }

    let is_data = parent.language().is_data;
    let is_keyword_argument =
        |entry: &Entry| entry.key.is_some() || entry.node_is(|node| node.text().starts_with(b"**"));
    let second_exits = second_node.is_exit() && !first_node.is_exit();
    let second_takes_remaining_arguments = parent.has_defaults_last()
        && parent.takes_commas()
        && variadic_rank(second_node) > variadic_rank(first_node);
    let second_is_fallback = is_data && second.name() == Some(b"default");
    // A new statement may call old code, which the other side has changed to use its own new definition.
    let second_may_need_definition = parent.is_unordered()
        && first.key.is_some()
        && second.key.is_none()
        && runs_call(&second_node);

    second_exits
        || second_takes_remaining_arguments
        || second_is_fallback
        || second_may_need_definition
        || parent.holds_arguments() && !is_keyword_argument(first) && is_keyword_argument(second)
        || pattern_generality(second_node) > pattern_generality(first_node)
        || !is_data && route_covers(second, first) && !route_covers(first, second)
}

/// Ranks an ordinary parameter before `*args`, and that before `**kwargs`.
fn variadic_rank(parameter: Node) -> usize {
    match parameter.text() {
        [b'*', b'*', ..] => 2,
        text if scan::is_variadic(text) => 1,
        _ => 0,
    }
}

/// Whether a statement calls something when it runs. A call inside a function that it defines does not count.
fn runs_call(statement: &Node) -> bool {
    let mut has_call = false;
    statement.visit(|node| {
        has_call |= node.is_call() && !node.is_import();
        !has_call && node.scope_kind() != Some(ScopeKind::Function)
    });
    has_call && !statement.language().is_data
}

fn is_wildcard_import(import: &Node) -> bool {
    scan::without_semicolon(import.text()).ends_with(b"*")
}

/// Returns how much an arm or an exception handler catches. That is 0 unless its pattern is known to be a general one.
fn pattern_generality(node: Node) -> usize {
    let is_handler = ["except", "catch", "rescue"].iter().any(|word| node.kind().starts_with(word));
    let pattern = match arms::pattern(node) {
        Some(pattern) => pattern,
        None if is_handler => first_line(node.text()),
        None => return 0,
    };
    let general_patterns = &VOCABULARY.general_patterns;
    let rank = words(pattern).take(2).filter_map(|word| general_patterns.position(word)).min();
    rank.map_or(0, |rank| general_patterns.iter().count() - rank)
}

fn route_segments<'a>(entry: &Entry<'a>) -> Option<Vec<&'a [u8]>> {
    let segments = resources::route(entry)?.split(|byte| *byte == b'/');
    Some(segments.filter(|segment| !segment.is_empty()).collect())
}

/// Whether every path that the second entry is for could be taken by the first.
fn route_covers(general: &Entry, specific: &Entry) -> bool {
    let Some((wide, narrow)) = route_segments(general).zip(route_segments(specific)) else {
        return false;
    };
    let ends_in_catch_all = wide.last().is_some_and(|last| {
        last.contains(&b'*') || last.ends_with(b"path}") || last.starts_with(b"<path")
    });
    // A function handles exactly its route, but a key or a mounted router may stand for all that is below it.
    let is_prefix = ends_in_catch_all || !general.node.is_some_and(is_function_or_type);
    (wide.len() == narrow.len() || is_prefix && wide.len() < narrow.len())
        && wide
            .iter()
            .zip(&narrow)
            .all(|(wide, narrow)| wide == narrow || resources::is_wildcard(wide))
}

fn routes_overlap(one: &Entry, other: &Entry) -> bool {
    let Some((route, other_route)) = route_segments(one).zip(route_segments(other)) else {
        return false;
    };
    // The same route with another method is no overlap.
    if route == other_route {
        return false;
    }
    let may_match = |(one, other): (&&[u8], &&[u8])| {
        one == other || resources::is_wildcard(one) || resources::is_wildcard(other)
    };
    route_covers(one, other)
        || route_covers(other, one)
        || route.len() == other_route.len() && route.iter().zip(&other_route).all(may_match)
}

/// Whether two rules of a style sheet set the same property, or parts of the same one.
fn set_same_property(one: &Entry, other: &Entry) -> bool {
    !property_families(one).is_disjoint(&property_families(other))
}

/// Returns the first word of each property that a rule sets, such as `border` for `border-top`.
fn property_families(entry: &Entry) -> HashSet<Vec<u8>> {
    let mut families = HashSet::new();
    let Some(rule) = entry.node else { return families };
    rule.visit(|node| {
        if node.is_indivisible()
            && let Some(key) = node.key()
        {
            let is_custom = key.name.starts_with(b"-");
            let family = key.name.split(|byte| *byte == b'-' && !is_custom).next();
            families.extend(family.map(<[u8]>::to_vec));
            return false;
        }
        true
    });
    families
}

/// Returns how widely a rule of a style sheet applies. The wider one must come first, or it would undo the other.
fn rule_breadth(rule: &[u8]) -> i64 {
    if !rule.starts_with(b"@") {
        return i64::MAX;
    }
    let condition = rule.split(|byte| *byte == b'{').next().unwrap_or_default();
    let digits = condition.split(|byte| !byte.is_ascii_digit()).find(|run| !run.is_empty());
    let size: i64 = String::from_utf8_lossy(digits.unwrap_or_default()).parse().unwrap_or(0);
    if contains_bytes(condition, b"min-") { -size } else { size }
}
