//! Tells whether the position of a parameter or a field among the others can matter to a caller.

use super::Entry;
use crate::syntax::Node;
use crate::text::{contains_bytes, scan, words};

/// To pass an argument by position after this many optional ones, a caller would have to spell them all out.
const MANY_OPTIONAL_PARAMETERS: usize = 6;

/// Whether a parameter is optional, and callers pass it only by name. They must after a `*`. They also do at the
/// end of a long run of optional parameters, unless the file shows otherwise by passing it on without its name.
pub fn is_passed_by_name(parameter: Node) -> bool {
    let Some(list) = parameter.ancestors().next().filter(Node::has_named_parameters) else {
        return false;
    };
    if scan::split_assignment(parameter.text()).is_none() {
        return false;
    }
    let mut earlier = list.parts();
    earlier.retain(|other| other.range().start < parameter.range().start);
    if earlier.iter().any(|other| other.text().starts_with(b"*")) {
        return true;
    }

    let source = parameter.source();
    let name = words(parameter.text()).next().unwrap_or_default();
    let is_positional_argument = |offset: usize| {
        let after = source[offset + name.len()..].trim_ascii_start();
        source[..offset].trim_ascii_end().ends_with(b",") && matches!(after, [b',' | b')', ..])
    };
    let optional_count = earlier.iter().filter(|other| scan::is_optional(other.text())).count();
    optional_count >= MANY_OPTIONAL_PARAMETERS
        && list.parts().iter().all(|other| other.text() != b"/")
        && !scan::occurrences(name, source).any(is_positional_argument)
}

/// Whether a parameter or a field has a default. Returns `None` for anything else among them, such as a method.
pub fn has_default(entry: &Entry) -> Option<bool> {
    let node = entry.node?;
    let text = node.text();
    let has_body = || node.has_child_field("body") || node.has_child_field("definition");
    if !entry.is_element() || node.is_literal() || has_body() || text.starts_with(b"\"") {
        return None;
    }

    let Some((_, value)) = scan::split_assignment(text) else {
        return Some(scan::is_optional(text));
    };
    // A call such as `field(repr=False)` only describes the field.
    let is_call_without_default = |function: &String| {
        value.strip_prefix(function.as_bytes()).is_some_and(|arguments| {
            arguments.starts_with(b"(")
                && !contains_bytes(arguments, b"default")
                && !contains_bytes(arguments, b"factory")
        })
    };
    Some(!node.language().field_calls.iter().any(is_call_without_default))
}
