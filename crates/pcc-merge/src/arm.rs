//! The arms of a `switch` or a `match`: which values each takes, and whether it runs on into the next.

use crate::diff::is_word_byte;
use crate::items;
use crate::syntax::Node;

/// What ends an arm's pattern, if it has not come to its body.
fn end_of_the_pattern(arm: Node) -> Option<Node> {
    arm.children()
        .into_iter()
        .find(|child| [":", "=>", "->", ")"].contains(&child.kind()) || child.field == Some("body"))
}

/// What an arm compares, if it says so itself as in `elif kind == "a"`, and what it compares that with.
fn subject_and_pattern(arm: Node<'_>) -> Option<(&[u8], &[u8])> {
    let range = arm.is_an_arm().then(|| arm.range())?;
    let keyword = arm
        .around(range.start)
        .last()
        .filter(|it| !it.is_named() && it.kind().starts_with(char::is_alphabetic));
    let start = keyword.map_or(0, |it| it.text().len());
    let pattern = arm.text().get(start..end_of_the_pattern(arm)?.range().start - range.start)?;
    let is_a_branch = ["condition", "consequence"]
        .iter()
        .all(|field| arm.children().iter().any(|it| it.field == Some(field)));
    if !is_a_branch {
        return Some((b"", pattern));
    }
    match items::split(pattern, b" ")[..] {
        [subject, b"==", value] if !subject.contains(&b'(') => Some((subject, value)),
        _ => None,
    }
}

/// The text of an arm before its body.
pub fn pattern(arm: Node<'_>) -> Option<&[u8]> {
    let start = arm.is_an_arm().then(|| arm.range().start)?;
    Some(arm.text().get(..end_of_the_pattern(arm)?.range().start - start)?.trim_ascii())
}

pub fn subject(arm: Node<'_>) -> Option<&[u8]> {
    subject_and_pattern(arm).map(|(subject, _)| subject)
}

/// The constants that an arm takes. `None` if it may take others too, by a wildcard, a range, a guard or a condition.
pub fn labels<'a>(arm: Node<'a>) -> Option<Vec<&'a [u8]>> {
    let language = arm.language();
    // One class may be a kind of another. A constant is written in capitals.
    let is_a_class = |name: &&[u8]| {
        name.first().is_some_and(u8::is_ascii_uppercase) && name.iter().any(u8::is_ascii_lowercase)
    };
    let label = |part: &'a [u8]| {
        let is_a_string = part.starts_with(b"\"") || part.starts_with(b"'");
        let name = constant(part, language.has_bare_labels)?;
        let may_test_a_type = language.has_type_patterns && !is_a_string;
        (!may_test_a_type || !part.ends_with(b")") && !is_a_class(&name)).then_some(name)
    };
    let parts = items::split(subject_and_pattern(arm)?.1, b",|");
    parts.into_iter().map(label).collect::<Option<Vec<_>>>().filter(|labels| !labels.is_empty())
}

/// A string, a number, or the name of a constant or a variant, less what the variant holds.
fn constant(pattern: &[u8], has_bare_labels: bool) -> Option<&[u8]> {
    if let Some(string) = items::first_string(pattern).filter(|it| it.len() + 2 == pattern.len()) {
        return (!string.iter().any(|byte| b"${".contains(byte))).then_some(string);
    }
    let is_in_a_name = |byte: &&u8| is_word_byte(**byte) || b".:-\\".contains(byte);
    let (name, rest) = pattern.split_at(pattern.iter().take_while(is_in_a_name).count());
    let last = name.rsplit(|byte| !is_word_byte(*byte)).next()?;
    let is_constant = has_bare_labels
        || b".:".contains(name.first()?)
        || last.first().is_some_and(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    let is_all = match rest.trim_ascii() {
        [] => true,
        rest @ ([b'(', .., b')'] | [b'{', .., b'}']) => items::split(rest, b" ").len() == 1,
        _ => false,
    };
    // A variant may be written with its type or without.
    let label =
        if has_bare_labels || name[0].is_ascii_digit() || name[0] == b'-' { name } else { last };
    (is_constant && is_all && !name.windows(2).any(|it| it == b"..")).then_some(label)
}

/// Whether the arm after it is never reached from it.
pub fn is_closed(arm: Node) -> bool {
    let may_fall =
        arm.language().falls_through && end_of_the_pattern(arm).is_none_or(|end| end.kind() == ":");
    if !may_fall {
        return !arm.text().ends_with(b"fallthrough") && !arm.text().ends_with(b"&");
    }
    fn last_statement(block: Node) -> Option<Node> {
        block.children().into_iter().rfind(|child| child.is_named() && !child.is_comment())
    }
    let inner = |last: &Node<'_>| last.text().starts_with(b"{");
    let mut last = last_statement(arm);
    while let Some(block) = last.filter(inner) {
        last = last_statement(block);
    }
    last.is_some_and(|last| last.is_an_exit())
}
