//! When changes to two definitions depend on each other: one alters what a name stands for, and the other uses it.

use pcc_core::sequence::shared_ends;

use super::change::Examined;
use crate::diff::words;
use crate::entry::Entry;
use crate::signature::Signature;
use crate::syntax::VOCABULARY;
use crate::{delta, items};

/// Whether it is an import, a test, a function or a type, none of which does anything where it stands.
pub fn is_declaration(entry: &Entry) -> bool {
    entry.is_import()
        || entry.key.is_some()
            && entry.node.is_some_and(|node| node.is_named_call() || delta::is_major(node))
}

/// For two changes that touch each other.
pub fn are_related(one: &Examined, other: &Examined) -> bool {
    let bears_on = |writer: &Examined, reader: &Examined| {
        let entry = writer.entry();
        if is_declaration(entry) || entry.node.is_some_and(|it| it.language().is_data) {
            changes_how_it_is_used(writer) && uses(reader, writer)
        } else if entry.key.is_some() {
            !writer.is_addition() && writer.changes_head() && uses(reader, writer)
                || !is_declaration(reader.entry())
                    && writer.footprint().surely_writes_to(reader.footprint())
        } else {
            writer.footprint().assigns_to(reader.footprint())
        }
    };
    let take_turns = || one.footprint().advances && other.footprint().advances;
    bears_on(one, other)
        || bears_on(other, one)
        || !is_declaration(one.entry()) && !is_declaration(other.entry()) && take_turns()
}

/// Whether a change's new code has the name of the definition that the other change is to.
pub fn uses(reader: &Examined, writer: &Examined) -> bool {
    let Some(key) = writer.change.old.and_then(|entry| entry.key.as_ref()) else { return false };
    let is_its_own = reader.entry().key.as_ref().is_some_and(|own| own.name == key.name);
    if reader.entry().node.is_some_and(|node| node.language().is_data) {
        // In a data file, one key names another by its text.
        let [_, new] = reader.statements();
        let has_it = |text: &[u8]| items::places_of(&key.name, text).next().is_some();
        let is_written = if reader.is_addition() {
            reader
                .entry()
                .node
                .is_some_and(|node| node.parts().iter().skip(1).any(|it| has_it(it.text())))
        } else {
            new.iter()
                .filter(|it| it.is_changed)
                .any(|it| it.tokens.iter().skip(2).any(|token| has_it(token)))
        };
        return !is_its_own && is_written;
    }
    !is_its_own && words(&key.name).any(|name| reader.footprint().names.contains(name))
}

/// Whether code that used the definition as it was may no longer fit it. Another value or another body leaves it
/// fitting, and so does a new optional parameter.
pub fn changes_how_it_is_used(change: &Examined) -> bool {
    let Some(old) = change.change.old.filter(|it| it.key.is_some() && !it.is_import()) else {
        return false;
    };
    if old.node.is_some_and(|node| node.is_named_call()) {
        return false;
    }
    let Some(new) = change.change.new else { return true };
    if old.key.as_ref().map(|key| &key.name) != new.key.as_ref().map(|key| &key.name) {
        return true;
    }
    let Some((old, new)) = old.node.zip(new.node) else { return true };
    if old.language().is_data || change.change.is_moved || !change.changes_head() {
        return false;
    }
    if Signature::of(old).is_some() {
        return !only_gains_optional_parameters(change);
    }
    let [old, new] = [old, new].map(|node| {
        let declared = items::assignment(node.text()).map_or(node.text(), |(left, _)| left);
        let heading = declared.split(|byte| b"{\n".contains(byte)).next().unwrap_or_default();
        words(heading).filter(|word| !VOCABULARY.visibility_words.has(word)).collect::<Vec<_>>()
    });
    old != new
}

/// Whether a function's head differs only in its visibility, and in optional parameters after those that it had.
fn only_gains_optional_parameters(change: &Examined) -> bool {
    let [old, new] = change.statements().each_ref().map(|all| {
        let tokens = all.iter().take(1).flat_map(|head| head.tokens.iter().copied());
        tokens.filter(|token| !VOCABULARY.visibility_words.has(token)).collect::<Vec<_>>()
    });
    let (start, end) = shared_ends(&old, &new);
    let [was, now] = [change.change.old, change.change.new].map(|it| Signature::of(it?.node?));
    let is_at_the_end = old.get(start).is_some_and(|next| *next == b")" || next.starts_with(b"*"));
    old == new
        || start + end == old.len()
            && is_at_the_end
            && was.zip(now).is_some_and(|(was, now)| now.takes_the_calls_of(&was))
}
