//! When changes to two definitions depend on each other: one alters what a name stands for, and the other uses it.

use pcc_core::sequence::common_prefix_and_suffix;

use super::change::AnalyzedChange;
use crate::analysis::{Entry, Signature, is_function_or_type};
use crate::syntax::{Node, VOCABULARY};
use crate::text::{scan, words};

/// Whether an entry is an import, a test, a function or a type, none of which does anything where it is written.
pub fn is_declaration(entry: &Entry) -> bool {
    entry.is_import()
        || entry.key.is_some()
            && entry.node_is(|node| node.is_named_call() || is_function_or_type(*node))
}

/// Whether two changes that touch each other depend on each other.
pub fn are_related<'a>(one: &AnalyzedChange<'a>, other: &AnalyzedChange<'a>) -> bool {
    let both_advance = || {
        [one, other]
            .iter()
            .all(|change| !is_declaration(change.entry()) && change.effects().advances)
    };
    affects(one, other) || affects(other, one) || both_advance()
}

fn affects(writer: &AnalyzedChange, reader: &AnalyzedChange) -> bool {
    let entry = writer.entry();
    if is_declaration(entry) || entry.node_is(|node| node.language().is_data) {
        changes_interface(writer) && uses_definition_of(reader, writer)
    } else if entry.key.is_some() {
        let changes_used_value =
            !writer.is_addition() && writer.changes_head() && uses_definition_of(reader, writer);
        changes_used_value
            || !is_declaration(reader.entry())
                && writer.effects().surely_writes_to(reader.effects())
    } else {
        writer.effects().assigns_to(reader.effects())
    }
}

/// Whether the reader's new code has the name of the definition that the writer changed.
pub fn uses_definition_of(reader: &AnalyzedChange, writer: &AnalyzedChange) -> bool {
    let Some(name) = writer.change.old.and_then(Entry::name) else { return false };
    if reader.entry().name() == Some(name) {
        return false;
    }
    let Some(data_node) = reader.entry().node.filter(|node| node.language().is_data) else {
        return words(name).any(|word| reader.effects().new_names.contains(word));
    };

    // In a data file, one key refers to another by its text. The reader's own key is skipped.
    if reader.is_addition() {
        data_node.parts().iter().skip(1).any(|part| scan::occurs_in(name, part.text()))
    } else {
        reader.changed_new_statements().any(|statement| {
            statement.tokens.iter().skip(2).any(|token| scan::occurs_in(name, token))
        })
    }
}

/// Whether code that used a definition as it was may no longer fit it. Another value or another body leaves such
/// code fitting, and so does a new optional parameter.
pub fn changes_interface(analyzed: &AnalyzedChange) -> bool {
    let Some(old) = analyzed.change.old else { return false };
    if old.key.is_none() || old.is_import() || old.node_is(Node::is_named_call) {
        return false;
    }
    if analyzed.change.new.and_then(Entry::name) != old.name() {
        return true;
    }
    let Some((old, new)) = analyzed.old_node().zip(analyzed.new_node()) else { return true };
    if old.language().is_data || analyzed.change.is_moved || !analyzed.changes_head() {
        return false;
    }

    if Signature::of(old).is_some() {
        !only_gains_optional_parameters(analyzed)
    } else {
        declaring_words(old) != declaring_words(new)
    }
}

/// Returns the words of a definition before its value or its body, other than those for visibility.
fn declaring_words(definition: Node<'_>) -> Vec<&[u8]> {
    let text = definition.text();
    let before_value = scan::split_assignment(text).map_or(text, |(left, _)| left);
    let heading = before_value.split(|byte| b"{\n".contains(byte)).next().unwrap_or_default();
    words(heading).filter(|word| !VOCABULARY.visibility_words.contains(word)).collect()
}

/// Whether a function's head differs only in its visibility, and in optional parameters after those that it had.
fn only_gains_optional_parameters(analyzed: &AnalyzedChange) -> bool {
    let [old, new] = analyzed.heads().map(|head| {
        let tokens = head.into_iter().flat_map(|head| head.tokens.iter().copied());
        tokens.filter(|token| !VOCABULARY.visibility_words.contains(token)).collect::<Vec<_>>()
    });
    if old == new {
        return true;
    }

    let (prefix, suffix) = common_prefix_and_suffix(&old, &new);
    let is_pure_insertion = prefix + suffix == old.len();
    let is_after_last_parameter =
        old.get(prefix).is_some_and(|next| *next == b")" || next.starts_with(b"*"));
    let [Some(old), Some(new)] =
        [analyzed.old_node(), analyzed.new_node()].map(|node| node.and_then(Signature::of))
    else {
        return false;
    };
    is_pure_insertion && is_after_last_parameter && new.accepts_calls_of(&old)
}
