//! Tells whether the place of a parameter among the others can matter to a caller.

use crate::diff::words;
use crate::items;
use crate::syntax::Node;

/// To give a parameter by its place after this many optional ones, a caller would have to spell them all out.
const MANY_OPTIONS: usize = 6;

/// Whether a parameter is optional, and callers give it only by its name. They must after a `*`. They also do at the
/// end of a long run of optional parameters, unless the file shows otherwise by passing it on without its name.
pub fn is_given_by_name(parameter: Node) -> bool {
    let Some(list) = parameter.ancestors().next().filter(Node::has_named_parameters) else {
        return false;
    };
    let text = parameter.text();
    if items::assignment(text).is_none() {
        return false;
    }
    let mut earlier = list.parts();
    earlier.retain(|it| it.range().start < parameter.range().start);
    if earlier.iter().any(|it| it.text().starts_with(b"*")) {
        return true;
    }
    let source = parameter.source();
    let name = words(text).next().unwrap_or_default();
    let is_passed_by_place = |at: usize| {
        let after = source[at + name.len()..].trim_ascii_start();
        source[..at].trim_ascii_end().ends_with(b",") && matches!(after, [b',' | b')', ..])
    };
    earlier.iter().filter(|it| items::is_optional(it.text())).count() >= MANY_OPTIONS
        && list.parts().iter().all(|it| it.text() != b"/")
        && !items::places_of(name, source).any(is_passed_by_place)
}
