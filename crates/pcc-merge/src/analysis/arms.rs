//! The arms of a `switch` or a `match`: which values each takes, and whether it falls through to the next.

use super::Entry;
use crate::syntax::Node;
use crate::text::{contains_bytes, is_word_byte, scan};

/// Returns the child that follows an arm's pattern, which is a colon, an arrow or the body.
fn pattern_terminator(arm: Node) -> Option<Node> {
    arm.children().into_iter().find(|child| {
        matches!(child.kind(), ":" | "=>" | "->" | ")") || child.field == Some("body")
    })
}

/// Returns what an arm compares, if it says so itself as `elif kind == "a"` does, and what it compares that with.
fn subject_and_pattern(arm: Node<'_>) -> Option<(&[u8], &[u8])> {
    if !arm.is_arm() {
        return None;
    }
    let start = arm.range().start;
    let first_token = arm.path_to(start).last()?;
    let is_keyword = !first_token.is_named() && first_token.kind().starts_with(char::is_alphabetic);
    let keyword_len = if is_keyword { first_token.text().len() } else { 0 };
    let pattern = arm.text().get(keyword_len..pattern_terminator(arm)?.range().start - start)?;

    let is_if_branch = arm.has_child_field("condition") && arm.has_child_field("consequence");
    if !is_if_branch {
        return Some((b"", pattern));
    }
    match scan::split_top_level(pattern, b" ")[..] {
        [subject, b"==", value] if !subject.contains(&b'(') => Some((subject, value)),
        _ => None,
    }
}

/// Returns the text of an arm before its body, or `None` if the node is no arm.
pub fn pattern(arm: Node<'_>) -> Option<&[u8]> {
    if !arm.is_arm() {
        return None;
    }
    let len = pattern_terminator(arm)?.range().start - arm.range().start;
    Some(arm.text().get(..len)?.trim_ascii())
}

/// Returns what an arm compares with its pattern. That is empty unless the arm is a branch of an `if`.
pub fn subject(arm: Node<'_>) -> Option<&[u8]> {
    subject_and_pattern(arm).map(|(subject, _)| subject)
}

/// Returns the constants that an arm takes, or `None` if it may take others too, by a wildcard, a range, a guard or
/// a condition.
pub fn labels(arm: Node<'_>) -> Option<Vec<&[u8]>> {
    let language = arm.language();
    let (_, pattern) = subject_and_pattern(arm)?;

    let mut labels = Vec::new();
    for alternative in scan::split_top_level(pattern, b",|") {
        let label = constant_name(alternative, language.has_bare_labels)?;
        // One class may be a subclass of another. A constant is written in capitals, and a class is not.
        let is_class_name = label.first().is_some_and(u8::is_ascii_uppercase)
            && label.iter().any(u8::is_ascii_lowercase);
        let is_string = matches!(alternative, [b'"' | b'\'', ..]);
        let may_test_type = language.has_type_patterns && !is_string;
        if may_test_type && (is_class_name || alternative.ends_with(b")")) {
            return None;
        }
        labels.push(label);
    }
    if labels.is_empty() { None } else { Some(labels) }
}

/// Returns the string, the number, or the name of the constant or variant that a pattern consists of.
fn constant_name(pattern: &[u8], has_bare_labels: bool) -> Option<&[u8]> {
    if let Some(string) = scan::first_string(pattern)
        && string.len() + 2 == pattern.len()
    {
        let is_interpolated = string.iter().any(|byte| b"${".contains(byte));
        return if is_interpolated { None } else { Some(string) };
    }

    let is_in_path = |byte: &&u8| is_word_byte(**byte) || b".:-\\".contains(byte);
    let (path, rest) = pattern.split_at(pattern.iter().take_while(is_in_path).count());
    let last_name = path.rsplit(|byte| !is_word_byte(*byte)).next()?;
    let is_constant = has_bare_labels
        || b".:".contains(path.first()?)
        || last_name.first().is_some_and(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    let rest_is_only_payload = match rest.trim_ascii() {
        [] => true,
        payload @ ([b'(', .., b')'] | [b'{', .., b'}']) => {
            scan::split_top_level(payload, b" ").len() == 1
        }
        _ => false,
    };
    if !is_constant || !rest_is_only_payload || contains_bytes(path, b"..") {
        return None;
    }

    // A variant may be written with its type or without.
    let keeps_whole_path = has_bare_labels || path[0].is_ascii_digit() || path[0] == b'-';
    Some(if keeps_whole_path { path } else { last_name })
}

/// Whether the code of an arm may run on into the next arm.
pub fn falls_through(arm: Node) -> bool {
    fn last_statement(block: Node) -> Option<Node> {
        block.children().into_iter().rfind(|child| child.is_named() && !child.is_comment())
    }
    let needs_break = arm.language().falls_through
        && pattern_terminator(arm).is_none_or(|terminator| terminator.kind() == ":");
    if !needs_break {
        return arm.text().ends_with(b"fallthrough") || arm.text().ends_with(b"&");
    }

    let mut last = last_statement(arm);
    while let Some(block) = last.filter(|statement| statement.text().starts_with(b"{")) {
        last = last_statement(block);
    }
    !last.is_some_and(|statement| statement.is_exit())
}

/// Whether an entry is an arm that may run on into the next.
pub fn is_falling_arm(entry: &Entry) -> bool {
    entry.node_is(|node| node.is_arm() && falls_through(*node))
}
