//! Tells an item that was edited from one that was replaced by another, so that no edit lands on the wrong item.

use std::ops::Range;

use super::{SideChanges, arms, is_function_or_type};
use crate::model::{BASE, OURS, PerSide, SIDES, THEIRS};
use crate::syntax::{Key, Node, VOCABULARY};
use crate::text::{hash_without_whitespace, scan, words};

/// How many levels of a grammar can lie between a list and the record that is its item.
const MAX_WRAPPERS: usize = 3;

/// A part of a node that says which item it is, such as an `id` field or the name of a called function.
struct IdentifyingPart {
    label: Vec<u8>,
    value_hash: u64,
    range: Range<usize>,
    /// Whether a change to this part counts however far it lies from the other side's edit.
    is_decisive: bool,
}

impl IdentifyingPart {
    fn new(label: &[u8], value: &[u8], node: Node) -> Self {
        Self {
            label: label.to_vec(),
            value_hash: hash_without_whitespace(value),
            range: node.range(),
            is_decisive: false,
        }
    }

    fn decisive(self, is_decisive: bool) -> Self {
        Self { is_decisive, ..self }
    }
}

/// Whether one side made a node into another item, while the other side kept it the item that it was.
pub fn was_replaced(nodes: [Node; 3], changes: &SideChanges) -> bool {
    let old_parts = identifying_parts(nodes[BASE]);
    if old_parts.is_empty() {
        return false;
    }
    let new_parts = PerSide::from_fn(|side| identifying_parts(nodes[side]));
    old_parts.iter().any(|old| {
        let [ours, theirs] = SIDES.map(|side| {
            new_parts[side].iter().find(|new| new.label == old.label).map(|new| new.value_hash)
        });
        let replacing_side = if ours == Some(old.value_hash) { THEIRS } else { OURS };
        ours != theirs
            && (old.is_decisive || changes.is_in_line_conflict(replacing_side, &old.range))
    })
}

/// Whether a record is in a list, and has no field that says which one it is.
pub fn is_nameless_item(record: Node) -> bool {
    is_list_item(record) && naming_fields(record).is_empty()
}

/// Returns the fields that say which item a list's item is, each as its name and a hash of its value.
pub fn item_names(item: Node) -> Vec<(Vec<u8>, u64)> {
    let mut node = item;
    for _ in 0..MAX_WRAPPERS {
        match node.parts()[..] {
            [only] if !is_record(node) && !node.is_atomic() => node = only,
            _ => break,
        }
    }
    if !node.is_tag() && !is_record(node) {
        return Vec::new();
    }
    naming_fields(node).into_iter().map(|field| (field.label, field.value_hash)).collect()
}

fn is_record(node: Node) -> bool {
    let language = node.language();
    node.is_unordered() && !language.is_prose && (language.is_data || node.takes_commas())
}

fn is_list_item(node: Node) -> bool {
    let is_list = |outer: &Node| outer.is_sequence() || outer.takes_commas();
    let container = node
        .ancestors()
        .take(MAX_WRAPPERS)
        .find(|outer| is_list(outer) || outer.holds_arguments() || outer.key().is_some());
    container.is_some_and(|container| is_list(&container) && !container.holds_arguments())
}

/// Returns the fields of a record that give its name or its kind, such as `id` and `type`.
fn naming_fields(record: Node) -> Vec<IdentifyingPart> {
    let mut fields = record.parts();
    // An element has its attributes in its opening tag.
    if let Some(tag) = fields.first().filter(|first| first.is_tag() && first.holds_arguments()) {
        fields = tag.parts();
    }

    let mut parts = Vec::new();
    for field in fields {
        if let Some(Key { name, .. }) = field.key()
            && (VOCABULARY.identity_keys.contains(&name) || VOCABULARY.variant_keys.contains(&name))
            && let Some(value) = field.parts().pop()
        {
            let value = scan::without_version(value.text());
            parts.push(IdentifyingPart::new(&name, value, field).decisive(true));
        }
    }
    parts
}

fn identifying_parts(node: Node) -> Vec<IdentifyingPart> {
    let first_part = || node.parts().first().copied().unwrap_or(node);
    if node.is_atomic() {
        Vec::new()
    } else if node.is_tag() {
        let tag_name = words(node.text()).next().unwrap_or_default();
        let mut parts = naming_fields(node);
        parts.push(
            IdentifyingPart::new(b"", tag_name, first_part()).decisive(node.holds_arguments()),
        );
        parts
    } else if node.holds_arguments() {
        Vec::new()
    } else if is_record(node) || node.takes_commas() {
        record_identity(node)
    } else if let Some(pattern) = arms::pattern(node) {
        vec![IdentifyingPart::new(b"", pattern, first_part())]
    } else if let Some(arguments) = node.parts().into_iter().find(Node::holds_arguments) {
        call_identity(node, arguments)
    } else {
        variable_identity(node).into_iter().collect()
    }
}

/// A record in a list is identified by its naming fields, or else by what comes first in it. Any other record is
/// identified by its key, and only a change of its kind makes it another.
fn record_identity(record: Node) -> Vec<IdentifyingPart> {
    let mut parts = naming_fields(record);
    if !is_list_item(record) {
        parts.retain(|part| VOCABULARY.variant_keys.contains(&part.label));
        for part in &mut parts {
            part.is_decisive = false;
        }
    } else if parts.is_empty()
        && let [first, _, ..] = record.parts()[..]
    {
        parts.push(IdentifyingPart::new(b"", first.text(), first).decisive(true));
    }
    parts
}

/// A call is identified by the last name of its function, and by its first argument if that is a string.
fn call_identity(call: Node, arguments: Node) -> Vec<IdentifyingPart> {
    let function = &call.source()[call.range().start..arguments.range().start];
    let Some(name) = words(function).last() else { return Vec::new() };
    if is_function_or_type(call) {
        return Vec::new();
    }

    let opening_bracket = arguments.children().first().copied().unwrap_or(arguments);
    let mut parts = vec![IdentifyingPart::new(b"function", name, opening_bracket)];
    if let Some(first) = arguments.parts().first()
        && matches!(first.text(), [b'"' | b'\'', ..])
        && let Some(string) = scan::first_string(first.text())
        && !call.is_named_call()
        && !call.ancestors().next().is_some_and(|parent| parent.is_named_call())
    {
        parts.push(IdentifyingPart::new(b"subject", string, *first));
    }
    parts
}

/// An assignment or a declaration is identified by the name that it gives a value to.
fn variable_identity(node: Node) -> Option<IdentifyingPart> {
    let binds_name =
        ["assignment", "declaration", "declarator"].iter().any(|word| node.kind().contains(word));
    if !binds_name || is_function_or_type(node) {
        return None;
    }
    let target = ["left", "pattern", "name"].iter().find_map(|field| node.child(field))?;
    Some(IdentifyingPart::new(b"", target.text(), target))
}
