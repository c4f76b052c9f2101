//! When changes to two parts of one statement, expression or definition are independent. They seldom are.

use super::are_independent_statements;
use super::change::Examined;
use crate::entry::Entry;
use crate::syntax::names::ScopeKind;
use crate::syntax::{Node, VOCABULARY};
use crate::{Strategy, arm, delta, identity, parameters};

/// The fields that hold what a function gives back.
const RESULT_FIELDS: [&str; 4] = ["return_type", "returns", "result", "type"];

/// The strategy that it takes to combine two changes which touch each other, unless they are independent.
pub fn doubt<'a>(parent: Node, one: &Examined<'a>, other: &Examined<'a>) -> Option<Strategy> {
    let pair = [one, other];
    let are_additions = pair.iter().all(|it| it.is_addition());
    if pair.iter().filter(|it| changes_only_visibility(it)).count() == 1 {
        return None;
    }
    if are_additions {
        let are_options =
            pair.iter().all(|it| it.entry().node.is_some_and(parameters::is_given_by_name));
        return (!are_options).then_some(Strategy::BothInserted);
    }
    if parent.language().is_data && (parent.is_a_sequence() || parent.takes_commas()) {
        return (!pair.iter().any(|it| stays_the_same_item(it))).then_some(Strategy::RelatedEdits);
    }
    let are_independent = match pair.map(Examined::changes_head) {
        [false, false] => are_branches(one, other) || are_independent_statements(one, other),
        [true, false] => body_is_free_of(parent, one, other),
        [false, true] => body_is_free_of(parent, other, one),
        [true, true] => return Some(within_one_expression(parent, pair)),
    };
    (!are_independent).then_some(Strategy::RelatedEdits)
}

/// The same for two arms of a `switch` or a `match`.
pub fn doubt_about_arms<'a>(one: &Examined<'a>, other: &Examined<'a>) -> Option<Strategy> {
    // Arms that were added at one place were judged when they were put in order.
    let is_settled =
        one.is_addition() && other.is_addition() && one.change.place == other.change.place;
    (!is_settled && arms_are_related(one, other)).then_some(Strategy::RelatedEdits)
}

fn within_one_expression(parent: Node, pair: [&Examined; 2]) -> Strategy {
    // A name or a number that comes first mostly says what a call is about, so the call may have become another.
    let is_the_subject = |it: &&Examined| {
        let is_a_word = it.entry().node.is_some_and(|node| node.is_a_leaf());
        parent.holds_arguments() && it.change.place == 3 && !it.is_whole() && is_a_word
    };
    // The two sides of a comparison are made for each other, as the input and the expected value of a test are.
    let compares = |operator: &[u8]| {
        matches!(operator, [b'=' | b'!', b'=', ..] | [b'<' | b'>'] | [b'<' | b'>', b'='])
    };
    if parent.operator().is_some_and(compares) || pair.iter().any(is_the_subject) {
        Strategy::Operands
    } else if parent.takes_commas() || parent.children().iter().any(|it| it.kind() == ",") {
        Strategy::Arguments
    } else {
        Strategy::SameLine
    }
}

/// Whether an item of a list in a data file was edited, and is still known by the same name.
fn stays_the_same_item(change: &Examined) -> bool {
    let [old, new] = [change.change.old, change.change.new].map(|it| it.and_then(|it| it.node));
    let [old, new] =
        [old, new].map(|node| node.map(identity::names_of_an_item).unwrap_or_default());
    !change.is_whole() && !old.is_empty() && old == new
}

fn changes_only_visibility(change: &Examined) -> bool {
    let tokens = change.changed_head_tokens();
    !tokens.is_empty()
        && tokens
            .iter()
            .all(|token| VOCABULARY.visibility_words.has(token) || matches!(*token, b"(" | b")"))
        && tokens.iter().any(|token| VOCABULARY.visibility_words.has(token))
}

/// Whether no run goes through both.
fn are_branches<'a>(one: &Examined<'a>, other: &Examined<'a>) -> bool {
    [one, other].iter().all(|it| matches!(it.entry().field(), Some("consequence" | "alternative")))
}

/// Two arms are related if one runs on into the other, or if each has a new pattern and they may take the same value.
fn arms_are_related<'a>(one: &Examined<'a>, other: &Examined<'a>) -> bool {
    fn pattern<'a>(entry: Option<&Entry<'a>>) -> Option<&'a [u8]> {
        arm::pattern(entry?.node?)
    }
    let has_a_new_pattern = |it: &Examined| {
        it.change.is_moved || !it.is_removal() && pattern(it.change.old) != pattern(it.change.new)
    };
    let is_open_ended = |it: &Examined| it.entry().node.and_then(arm::labels).is_none();
    let first = if one.change.slot < other.change.slot { one } else { other };
    !first.entry().node.is_some_and(arm::is_closed)
        || has_a_new_pattern(one)
            && has_a_new_pattern(other)
            && (is_open_ended(one) || is_open_ended(other))
}

/// Whether a change to the body of a definition is independent of one to its head. The head of anything else, such as
/// the condition of an `if`, decides when the body runs.
fn body_is_free_of(parent: Node, head: &Examined, body: &Examined) -> bool {
    let is_a_definition =
        parent.scope_kind() == Some(ScopeKind::Function) || delta::is_major(parent);
    if !is_a_definition {
        return false;
    }
    let entry = head.entry();
    let field = entry.field().unwrap_or_default();
    if RESULT_FIELDS.contains(&field) || entry.kind() == "->" {
        let ends_the_body = |node: Node| {
            let rest =
                &node.source()[node.range().end..body.entry().core.end.max(node.range().end)];
            rest.trim_ascii() == b"}" && !node.text().ends_with(b";")
        };
        let [_, new] = body.statements();
        return !body.footprint().leaves
            && !new.iter().any(|it| it.is_changed && ends_the_body(it.node));
    }
    if field != "name" && field != "declarator" && !entry.kind().contains("parameter") {
        return false;
    }
    changed_names(head).iter().all(|name| !body.footprint().names.contains(name))
}

/// The names in the parameters that a change added, removed or altered.
fn changed_names<'a>(head: &Examined<'a>) -> Vec<&'a [u8]> {
    let [old, new] = head.statements().each_ref().map(|all| {
        let Some(list) = all.first() else { return Vec::new() };
        let inner = list.node.child("parameters").unwrap_or(list.node);
        if inner.is_a_leaf() { vec![inner] } else { inner.parts() }
    });
    let is_in = |all: &[Node], one: &Node| all.iter().any(|it| it.text() == one.text());
    let removed = old.iter().filter(|it| !is_in(&new, it));
    let added = new.iter().filter(|it| !is_in(&old, it));
    removed.chain(added).flat_map(|it| it.names().all).map(|name| name.text).collect()
}
