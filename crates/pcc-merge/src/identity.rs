//! Tells an item that was edited from one that was replaced by another, so that no edit lands on the wrong item.

use std::ops::Range;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{squeezed_hash, words};
use crate::edits::Edits;
use crate::syntax::{Node, VOCABULARY};
use crate::{arm, delta, items};

/// How many levels of a grammar can stand between a list and the record that is its item.
const MAX_WRAPPERS: usize = 3;

/// One of the things that say which item a node is.
struct Mark {
    label: Vec<u8>,
    /// A hash of its text.
    value: u64,
    range: Range<usize>,
    /// Whether a change to it counts however far it lies from the other side's edit.
    is_decisive: bool,
}

impl Mark {
    fn new(label: &[u8], text: &[u8], node: Node, is_decisive: bool) -> Self {
        Self { label: label.to_vec(), value: squeezed_hash(text), range: node.range(), is_decisive }
    }
}

/// Whether one side made a node into another item, while the other side kept it the item that it was.
pub fn was_replaced(nodes: [Node; 3], edits: &Edits) -> bool {
    let old = marks(nodes[BASE]);
    if old.is_empty() {
        return false;
    }
    let sides = [marks(nodes[OURS]), marks(nodes[THEIRS])];
    old.iter().any(|mark| {
        let [ours, theirs] = sides
            .each_ref()
            .map(|marks| marks.iter().find(|it| it.label == mark.label).map(|it| it.value));
        let replacer = if ours == Some(mark.value) { THEIRS } else { OURS };
        ours != theirs && (mark.is_decisive || edits.is_contested(replacer, &mark.range))
    })
}

/// Whether it is a record in a list, and has no field that says which one it is.
pub fn is_a_nameless_item(record: Node) -> bool {
    is_an_item(record) && naming_fields(record).is_empty()
}

/// The fields that say which item a list's item is, each as its name and a hash of its value.
pub fn names_of_an_item(item: Node) -> Vec<(Vec<u8>, u64)> {
    let mut node = item;
    for _ in 0..MAX_WRAPPERS {
        match node.parts()[..] {
            [only] if !is_a_record(node) && !node.is_atomic() => node = only,
            _ => break,
        }
    }
    let fields =
        if node.is_a_tag() || is_a_record(node) { naming_fields(node) } else { Vec::new() };
    fields.into_iter().map(|mark| (mark.label, mark.value)).collect()
}

fn is_a_record(node: Node) -> bool {
    let language = node.language();
    node.is_unordered() && !language.is_prose && (language.is_data || node.takes_commas())
}

fn is_an_item(node: Node) -> bool {
    let is_a_list = |it: &Node| it.is_a_sequence() || it.takes_commas();
    let mut outer = node.ancestors().take(MAX_WRAPPERS);
    let holder = outer.find(|it| is_a_list(it) || it.holds_arguments() || it.key().is_some());
    holder.is_some_and(|it| is_a_list(&it) && !it.holds_arguments())
}

fn naming_fields(record: Node) -> Vec<Mark> {
    let mut fields = record.parts();
    // An element has its attributes in its opening tag.
    if let Some(tag) = fields.first().filter(|it| it.is_a_tag() && it.holds_arguments()) {
        fields = tag.parts();
    }
    let mark = |field: Node| {
        let name = field.key()?.name;
        let value = field.parts().pop()?;
        let is_a_name = VOCABULARY.identity_keys.has(&name) || VOCABULARY.variant_keys.has(&name);
        is_a_name.then(|| Mark::new(&name, items::without_a_version(value.text()), field, true))
    };
    fields.into_iter().filter_map(mark).collect()
}

fn marks(node: Node) -> Vec<Mark> {
    if node.is_atomic() {
        Vec::new()
    } else if node.is_a_tag() {
        let name = words(node.text()).next().unwrap_or_default();
        let mut marks = naming_fields(node);
        let opening = node.parts().first().copied().unwrap_or(node);
        marks.push(Mark::new(b"", name, opening, node.holds_arguments()));
        marks
    } else if node.holds_arguments() {
        Vec::new()
    } else if is_a_record(node) || node.takes_commas() {
        of_a_record(node)
    } else if let Some(pattern) = arm::pattern(node) {
        let first = node.parts().first().copied().unwrap_or(node);
        vec![Mark::new(b"", pattern, first, false)]
    } else if let Some(arguments) = node.parts().into_iter().find(|it| it.holds_arguments()) {
        of_a_call(node, arguments)
    } else {
        of_a_variable(node)
    }
}

/// A record in a list is known by its naming fields, or else by what comes first in it. Any other record is known by
/// its key, and only a change of its kind makes it another.
fn of_a_record(record: Node) -> Vec<Mark> {
    let mut marks = naming_fields(record);
    if !is_an_item(record) {
        marks.retain(|mark| VOCABULARY.variant_keys.has(&mark.label));
        for mark in &mut marks {
            mark.is_decisive = false;
        }
    } else if marks.is_empty()
        && let [first, _, ..] = record.parts()[..]
    {
        marks.push(Mark::new(b"", first.text(), first, true));
    }
    marks
}

/// A call is known by the last name of its function, and by its first argument if that is a string.
fn of_a_call(call: Node, arguments: Node) -> Vec<Mark> {
    let function = &call.source()[call.range().start..arguments.range().start];
    let Some(name) = words(function).last() else {
        return Vec::new();
    };
    if delta::is_major(call) {
        return Vec::new();
    }
    let opening = arguments.children().first().copied().unwrap_or(arguments);
    let mut marks = vec![Mark::new(b"function", name, opening, false)];
    if let Some(first) = arguments.parts().first()
        && matches!(first.text(), [b'"' | b'\'', ..])
        && let Some(string) = items::first_string(first.text())
        && call.ancestors().take(1).chain([call]).all(|it| !it.is_named_call())
    {
        marks.push(Mark::new(b"subject", string, *first, false));
    }
    marks
}

/// An assignment or a declaration is known by the name that it gives a value to.
fn of_a_variable(node: Node) -> Vec<Mark> {
    if !["assignment", "declaration", "declarator"].iter().any(|it| node.kind().contains(it))
        || delta::is_major(node)
    {
        return Vec::new();
    }
    let target = ["left", "pattern", "name"].iter().find_map(|field| node.child(field));
    target.map(|it| Mark::new(b"", it.text(), it, false)).into_iter().collect::<Vec<_>>()
}
