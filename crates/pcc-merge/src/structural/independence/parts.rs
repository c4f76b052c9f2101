//! Decides whether changes to two parts of one statement, expression or definition are independent. They seldom are.
//!
//! The *head* of such a node is all that is not its body, such as a function's signature or the condition of an `if`.

use super::are_independent_statements;
use super::change::AnalyzedChange;
use crate::analysis::{RETURN_TYPE_FIELDS, arms, identity, is_function_or_type, parameters};
use crate::model::Strategy;
use crate::syntax::{Node, ScopeKind, VOCABULARY};

/// The `Change::position` of a call's first argument. Positions count the gaps between entries too, so the opening
/// bracket is at 1, and the entry after it at 3.
const FIRST_ARGUMENT_POSITION: usize = 3;

/// Returns the strategy that it takes to combine two changes which touch each other, unless they are independent.
pub fn strategy_for_parts<'a>(
    parent: Node,
    one: &AnalyzedChange<'a>,
    other: &AnalyzedChange<'a>,
) -> Option<Strategy> {
    let pair = [one, other];
    // Making something public or private is independent of any other kind of change to it.
    if changes_only_visibility(one) != changes_only_visibility(other) {
        return None;
    }
    if one.is_addition() && other.is_addition() {
        let are_passed_by_name = pair
            .iter()
            .all(|change| change.entry().node.is_some_and(parameters::is_passed_by_name));
        return if are_passed_by_name { None } else { Some(Strategy::BothInserted) };
    }

    let is_list_in_data =
        parent.language().is_data && (parent.is_sequence() || parent.takes_commas());
    let are_independent = if is_list_in_data {
        stays_same_item(one) || stays_same_item(other)
    } else {
        match pair.map(AnalyzedChange::changes_head) {
            [false, false] => are_branches(one, other) || are_independent_statements(one, other),
            [true, false] => is_body_independent_of_head(parent, other, one),
            [false, true] => is_body_independent_of_head(parent, one, other),
            [true, true] => return Some(strategy_within_expression(parent, pair)),
        }
    };
    if are_independent { None } else { Some(Strategy::RelatedEdits) }
}

/// Does what [`strategy_for_parts`] does, for two arms of a `switch` or a `match`.
pub fn strategy_for_arms<'a>(
    one: &AnalyzedChange<'a>,
    other: &AnalyzedChange<'a>,
) -> Option<Strategy> {
    // Arms that were added at one place were judged when they were put in order.
    let is_judged_already =
        one.is_addition() && other.is_addition() && one.change.position == other.change.position;
    if !is_judged_already && arms_are_related(one, other) {
        Some(Strategy::RelatedEdits)
    } else {
        None
    }
}

fn strategy_within_expression(parent: Node, pair: [&AnalyzedChange; 2]) -> Strategy {
    // A name or a number that comes first mostly says what a call is about, so the call may have become another.
    let changes_subject_of_call = |analyzed: &&AnalyzedChange| {
        parent.holds_arguments()
            && analyzed.change.position == FIRST_ARGUMENT_POSITION
            && analyzed.is_edit_in_place()
            && analyzed.entry().node_is(Node::is_leaf)
    };
    // The two sides of a comparison are made for each other, as the input and the expected value of a test are.
    let is_comparison =
        |operator: &[u8]| matches!(operator, [b'=' | b'!', b'=', ..] | b"<" | b">" | b"<=" | b">=");

    if parent.operator().is_some_and(is_comparison) || pair.iter().any(changes_subject_of_call) {
        Strategy::Operands
    } else if parent.takes_commas() || parent.children().iter().any(|child| child.kind() == ",") {
        Strategy::Arguments
    } else {
        Strategy::SameLine
    }
}

/// Whether an item of a list in a data file was edited, and is still known by the same name.
fn stays_same_item(change: &AnalyzedChange) -> bool {
    let [old, new] = [change.old_node(), change.new_node()]
        .map(|node| node.map(identity::item_names).unwrap_or_default());
    change.is_edit_in_place() && !old.is_empty() && old == new
}

fn changes_only_visibility(change: &AnalyzedChange) -> bool {
    let mut tokens = change.changed_head_tokens();
    tokens.retain(|token| !matches!(*token, b"(" | b")"));
    !tokens.is_empty() && tokens.iter().all(|token| VOCABULARY.visibility_words.contains(token))
}

/// Whether the changes are to branches of one `if`, so that the program never executes both.
fn are_branches<'a>(one: &AnalyzedChange<'a>, other: &AnalyzedChange<'a>) -> bool {
    [one, other]
        .iter()
        .all(|change| matches!(change.entry().field(), Some("consequence" | "alternative")))
}

/// Two arms are related if one falls through to the other, or if each has a new pattern and they may take the same
/// value.
fn arms_are_related<'a>(one: &AnalyzedChange<'a>, other: &AnalyzedChange<'a>) -> bool {
    let first = if one.change.slot < other.change.slot { one } else { other };
    if first.entry().node.is_none_or(arms::falls_through) {
        return true;
    }

    let has_new_pattern = |analyzed: &AnalyzedChange| {
        let old = analyzed.old_node().and_then(arms::pattern);
        let new = analyzed.new_node().and_then(arms::pattern);
        analyzed.change.is_moved || !analyzed.is_removal() && old != new
    };
    let takes_only_constants =
        |change: &AnalyzedChange| change.entry().node.and_then(arms::labels).is_some();
    has_new_pattern(one)
        && has_new_pattern(other)
        && !(takes_only_constants(one) && takes_only_constants(other))
}

/// Whether a change to the body of a definition is independent of one to its head. The head of anything else, such as
/// the condition of an `if`, decides when the body runs.
fn is_body_independent_of_head(parent: Node, body: &AnalyzedChange, head: &AnalyzedChange) -> bool {
    if parent.scope_kind() != Some(ScopeKind::Function) && !is_function_or_type(parent) {
        return false;
    }
    let field = head.entry().field().unwrap_or_default();
    let kind = head.entry().kind();

    if RETURN_TYPE_FIELDS.contains(&field) || kind == "->" {
        let is_tail_expression = |node: Node| {
            let end = node.range().end;
            let rest_of_body = &node.source()[end..body.entry().core.end.max(end)];
            rest_of_body.trim_ascii() == b"}" && !node.text().ends_with(b";")
        };
        !body.effects().may_exit
            && !body.changed_new_statements().any(|statement| is_tail_expression(statement.node))
    } else if matches!(field, "name" | "declarator") || kind.contains("parameter") {
        changed_parameter_names(head).iter().all(|name| !body.effects().new_names.contains(name))
    } else {
        false
    }
}

/// Returns the names in the parameters that a change added, removed or altered.
fn changed_parameter_names<'a>(change: &AnalyzedChange<'a>) -> Vec<&'a [u8]> {
    let [old, new] = change.heads().map(|head| {
        let Some(head) = head else { return Vec::new() };
        let list = head.node.child("parameters").unwrap_or(head.node);
        if list.is_leaf() { vec![list] } else { list.parts() }
    });
    let is_in =
        |list: &[Node], parameter: &Node| list.iter().any(|other| other.text() == parameter.text());
    let removed = old.iter().filter(|parameter| !is_in(&new, parameter));
    let added = new.iter().filter(|parameter| !is_in(&old, parameter));
    removed.chain(added).flat_map(|parameter| parameter.names().all).map(|name| name.text).collect()
}
