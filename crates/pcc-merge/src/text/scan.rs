//! Reads brackets, strings, commas and defaults from plain text, in the way that most languages write them.
//!
//! This is approximate. So it is used only to find reasons to keep a conflict, or on text whose syntax node
//! already says what it is.

use std::ops::Range;

use super::{contains_bytes, is_blank, is_word_byte};

/// A version is searched for only in this many bytes at the start of a dependency.
const MAX_PACKAGE_NAME_BYTES: usize = 200;
/// An abbreviated commit id has at least this many digits.
const MIN_COMMIT_ID_DIGITS: usize = 7;

/// Returns the offsets of the bytes outside all brackets and strings. A bracket that closes none is the last.
fn top_level_offsets(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    let mut open_brackets = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let offset = next;
            let byte = *text.get(offset)?;
            let previous = text[..offset].last().copied().unwrap_or(b' ');
            next += 1;
            match byte {
                // After these, an apostrophe begins a lifetime.
                b'\'' if b"&<".contains(&previous) => {}
                b'"' | b'\'' | b'`' => next += string_len(&text[next..], byte).unwrap_or(0),
                b'(' | b'[' | b'{' => open_brackets.push(byte),
                b'<' if is_word_byte(previous) => open_brackets.push(byte),
                b'>' if open_brackets.last() == Some(&b'<') && !b"-=".contains(&previous) => {
                    open_brackets.pop();
                }
                b')' | b']' | b'}' => {
                    while open_brackets.pop_if(|bracket| *bracket == b'<').is_some() {}
                    if open_brackets.pop().is_none() {
                        next = text.len();
                        return Some(offset);
                    }
                }
                _ if open_brackets.is_empty() => return Some(offset),
                _ => {}
            }
        }
    })
}

/// Returns the length of a string from after its opening quote through its closing one, if that is on the same line.
fn string_len(text: &[u8], quote: u8) -> Option<usize> {
    let mut is_escaped = false;
    for (offset, byte) in text.iter().copied().enumerate() {
        if byte == b'\n' {
            break;
        }
        if byte == quote && !is_escaped {
            return Some(offset + 1);
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    None
}

/// Returns the contents of the first string.
pub fn first_string(text: &[u8]) -> Option<&[u8]> {
    let quote = text.iter().position(|byte| b"\"'`".contains(byte))?;
    let rest = &text[quote + 1..];
    Some(&rest[..string_len(rest, text[quote])? - 1])
}

/// Returns the ranges of the contents of the strings that begin and end on one line.
pub fn string_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    while let Some(distance) = memchr::memchr2(b'"', b'\'', &text[start..]) {
        start += distance + 1;
        if let Some(len) = string_len(&text[start..], text[start - 1]) {
            ranges.push(start..start + len - 1);
            start += len;
        }
    }
    ranges
}

/// Splits a text at the separators outside brackets and strings. It stops at the end of the bracket that the text
/// is in, and leaves out empty parts.
pub fn split_top_level<'a>(text: &'a [u8], separators: &[u8]) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = text.len();
    for offset in top_level_offsets(text) {
        if b")]}".contains(&text[offset]) {
            end = offset;
        } else if separators.contains(&text[offset]) {
            parts.push(text[start..offset].trim_ascii());
            start = offset + 1;
        }
    }
    parts.push(text[start..end].trim_ascii());
    parts.retain(|part| !part.is_empty());
    parts
}

/// Returns the text before and the text after the `=` of an assignment or a default.
pub fn split_assignment(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_assignment_operator = |&offset: &usize| {
        text[offset] == b'='
            && offset > 0
            && !b"=!<>+-*/%&|^?.".contains(&text[offset - 1])
            && text.get(offset + 1).is_none_or(|next| !b"=>~".contains(next))
    };
    let operator = top_level_offsets(text).find(is_assignment_operator)?;
    Some((text[..operator].trim_ascii(), text[operator + 1..].trim_ascii()))
}

pub fn without_semicolon(statement: &[u8]) -> &[u8] {
    statement.strip_suffix(b";").unwrap_or(statement)
}

/// Whether a parameter takes any number of arguments.
pub fn is_variadic(parameter: &[u8]) -> bool {
    parameter.starts_with(b"*") || contains_bytes(parameter, b"...")
}

/// Whether a caller may leave a parameter out.
pub fn is_optional(parameter: &[u8]) -> bool {
    is_variadic(parameter)
        || split_assignment(parameter).is_some()
        || top_level_offsets(parameter).any(|offset| parameter[offset..].starts_with(b"?:"))
}

/// Returns the offsets at which `name` occurs in `text`, other than as a part of a longer word.
pub fn occurrences<'a>(name: &'a [u8], text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let is_in_word = |byte: Option<&u8>| byte.copied().is_some_and(is_word_byte);
    memchr::memmem::find_iter(text, name).filter(move |&offset| {
        let continues_word = is_in_word(name.first()) && is_in_word(text[..offset].last());
        !continues_word && !is_in_word(text.get(offset + name.len()))
    })
}

/// Whether `name` occurs in `text`, other than as a part of a longer word.
pub fn occurs_in(name: &[u8], text: &[u8]) -> bool {
    occurrences(name, text).next().is_some()
}

/// Returns the `name` in `name>=1.2`, `name@v1`, `name@0a1b2c3` or `name:1.2`.
pub fn without_version(text: &[u8]) -> &[u8] {
    let starts_version = |&offset: &usize| {
        let operator_len =
            text[offset..].iter().take_while(|byte| b"<>=~!@^: ".contains(byte)).count();
        let (operator, rest) = text[offset..].split_at(operator_len);
        let is_revision = operator == b"@"
            && (matches!(rest, [b'v', b'0'..=b'9', ..])
                || rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count()
                    >= MIN_COMMIT_ID_DIGITS);
        is_revision || !is_blank(operator) && rest.first().is_some_and(u8::is_ascii_digit)
    };
    let version_start = (1..text.len().min(MAX_PACKAGE_NAME_BYTES)).find(starts_version);
    &text[..version_start.unwrap_or(text.len())]
}

/// Returns a package's name as registries compare it: in lower case, and with `-`, `_` and `.` alike.
pub fn normalize_package_name(name: &[u8]) -> Vec<u8> {
    let normalize = |byte: &u8| if b"_.".contains(byte) { b'-' } else { byte.to_ascii_lowercase() };
    name.iter().map(normalize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_brackets_strings_and_type_arguments_separate_nothing() {
        let parts =
            split_top_level(br#"a: Map<K, V>, b: &'a T, c = f(1, ")\","), 'x,' ) d, e"#, b",");
        let expected: [&[u8]; 4] = [b"a: Map<K, V>", b"b: &'a T", br#"c = f(1, ")\",")"#, b"'x,'"];
        assert_eq!(parts, expected);
    }

    #[test]
    fn only_a_default_a_question_mark_or_a_rest_makes_a_parameter_optional() {
        for optional in ["a=1", "a: List<T> = []", "a?: T", "*a", "T... a"] {
            assert!(is_optional(optional.as_bytes()), "{optional}");
        }
        for required in ["a", "a: () => T", "a: Iterator<Item = T>", "{ a = 1 }", "T? a"] {
            assert!(!is_optional(required.as_bytes()), "{required}");
        }
    }
}
