//! Tells when two added routes can never take the same request, so that their order means nothing.

use crate::analysis::{Entry, resources};
use crate::syntax::{Node, VOCABULARY};
use crate::text::{is_word_byte, scan, words};

/// Whether an entry does nothing but give a fixed path to a handler.
pub fn is_registration(parent: Node, entry: &Entry) -> bool {
    first_segment(parent, entry).is_some()
}

/// Whether both entries register routes, whose paths begin with different fixed words and which share no name.
pub fn are_separate(parent: Node, one: &Entry, other: &Entry) -> bool {
    let Some((segment, other_segment)) =
        first_segment(parent, one).zip(first_segment(parent, other))
    else {
        return false;
    };
    let name = route_name(one);
    !segment.eq_ignore_ascii_case(other_segment) && (name.is_none() || name != route_name(other))
}

/// Returns the first segment of the path that an entry registers, unless that is a pattern.
fn first_segment<'a>(parent: Node, entry: &Entry<'a>) -> Option<&'a [u8]> {
    let node = entry.node.filter(|node| entry.key.is_none() && !node.language().is_data)?;
    let text = scan::without_semicolon(node.text());
    let (function, arguments) = text.split_at(memchr::memchr(b'(', text)?);
    let (router, method) = match function.split(|byte| *byte == b'.').collect::<Vec<_>>()[..] {
        [router, method] => (router, method),
        [method] => {
            (parent.owner_names().find(|name| VOCABULARY.router_names.contains(name))?, method)
        }
        _ => return None,
    };
    let registering =
        [&VOCABULARY.route_methods, &VOCABULARY.any_method_routes, &VOCABULARY.mounting_calls];
    if !VOCABULARY.router_names.contains(router)
        || !registering.iter().any(|methods| methods.contains(method))
    {
        return None;
    }

    // The path must be the whole first argument, and a handler must follow it.
    let route = resources::route(entry)?;
    let [path, _, ..] = scan::split_top_level(&arguments[1..], b",")[..] else { return None };
    let segment = route.split(|byte| *byte == b'/').find(|segment| !segment.is_empty())?;
    let is_fixed = segment.iter().all(|byte| is_word_byte(*byte) || *byte == b'-');
    if is_fixed && path.len() == route.len() + 2 { Some(segment) } else { None }
}

/// Returns the string that a route is given as `name=`.
fn route_name<'a>(entry: &Entry<'a>) -> Option<&'a [u8]> {
    let text = entry.node?.text();
    let is_name =
        |range: &std::ops::Range<usize>| words(&text[..range.start]).last() == Some(b"name");
    scan::string_ranges(text).into_iter().find(is_name).map(|range| &text[range])
}
