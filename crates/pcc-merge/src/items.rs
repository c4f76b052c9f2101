//! Reads brackets, commas and defaults from plain text, in the way that most languages write them.
//! It only ever gives reasons to keep a conflict, or reads text whose node says what it is.

use crate::diff::is_word_byte;

/// The places of the bytes outside all brackets and strings, up to a bracket that closes none, which is the last.
fn outermost(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    let mut open = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let at = next;
            let byte = *text.get(next)?;
            let before = at.checked_sub(1).map_or(b' ', |before| text[before]);
            next += 1;
            match byte {
                // After these, an apostrophe begins a lifetime.
                b'\'' if b"&<".contains(&before) => {}
                b'"' | b'\'' | b'`' => next += string_len(&text[next..], byte).unwrap_or(0),
                b'(' | b'[' | b'{' => open.push(byte),
                b'<' if is_word_byte(before) => open.push(byte),
                b'>' if open.last() == Some(&b'<') && !b"-=".contains(&before) => drop(open.pop()),
                b')' | b']' | b'}' => {
                    while open.pop_if(|it| *it == b'<').is_some() {}
                    if open.pop().is_none() {
                        next = text.len();
                        return Some(at);
                    }
                }
                _ if open.is_empty() => return Some(at),
                _ => {}
            }
        }
    })
}

/// With its closing quote, if that is on the same line.
fn string_len(text: &[u8], quote: u8) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |byte: &u8| {
        let closes = *byte == quote && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        closes
    };
    text.iter().take_while(|byte| **byte != b'\n').position(closes).map(|at| at + 1)
}

/// The inside of the first string.
pub fn first_string(text: &[u8]) -> Option<&[u8]> {
    let start = text.iter().position(|byte| b"\"'`".contains(byte))? + 1;
    Some(&text[start..start + string_len(&text[start..], text[start - 1])? - 1])
}

/// The parts between separators, up to the end of the text or of the bracket that it is in.
pub fn split<'a>(text: &'a [u8], separators: &[u8]) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = text.len();
    for at in outermost(text) {
        if b")]}".contains(&text[at]) {
            end = at;
        } else if separators.contains(&text[at]) {
            parts.push(text[start..at].trim_ascii());
            start = at + 1;
        }
    }
    parts.push(text[start..end].trim_ascii());
    parts.retain(|part| !part.is_empty());
    parts
}

/// What stands before and after the `=` of an assignment or a default.
pub fn assignment(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_the_sign = |at: &usize| {
        text[*at] == b'='
            && *at > 0
            && !b"=!<>+-*/%&|^?.".contains(&text[at - 1])
            && text.get(at + 1).is_none_or(|next| !b"=>~".contains(next))
    };
    let at = outermost(text).find(is_the_sign)?;
    Some((text[..at].trim_ascii(), text[at + 1..].trim_ascii()))
}

/// Whether a parameter takes any number of arguments.
pub fn is_variadic(parameter: &[u8]) -> bool {
    parameter.starts_with(b"*") || parameter.windows(3).any(|it| it == b"...")
}

/// Whether a caller may leave a parameter out.
pub fn is_optional(parameter: &[u8]) -> bool {
    is_variadic(parameter)
        || assignment(parameter).is_some()
        || outermost(parameter).any(|at| parameter[at..].starts_with(b"?:"))
}

/// The places where a text stands, and is not a part of a longer word.
pub fn places_of<'a>(name: &'a [u8], text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let is_word = |byte: Option<&u8>| byte.copied().is_some_and(is_word_byte);
    memchr::memmem::find_iter(text, name).filter(move |at| {
        !(is_word(name.first()) && is_word(text[..*at].last())
            || is_word(text.get(at + name.len())))
    })
}

/// `name` of `name>=1.2`, `name@v1`, `name@0a1b2c` or `name:1.2`.
pub fn without_a_version(text: &[u8]) -> &[u8] {
    let is_a_sign = |byte: &u8| b"<>=~!@^: ".contains(byte);
    let begins_one = |at: &usize| {
        let (signs, rest) =
            text[*at..].split_at(text[*at..].iter().take_while(|it| is_a_sign(it)).count());
        let is_a_revision = signs == b"@"
            && (matches!(rest, [b'v', b'0'..=b'9', ..])
                || rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count() >= 7);
        is_a_revision
            || !signs.trim_ascii().is_empty() && rest.first().is_some_and(u8::is_ascii_digit)
    };
    &text[..(1..text.len().min(200)).find(begins_one).unwrap_or(text.len())]
}

/// A package's name as registries compare it: in lower case, and with `-`, `_` and `.` alike.
pub fn folded(name: &[u8]) -> Vec<u8> {
    let fold = |byte: &u8| if b"_.".contains(byte) { b'-' } else { byte.to_ascii_lowercase() };
    name.iter().map(fold).collect()
}

/// The places of the insides of the strings that begin and end on one line.
pub fn strings(text: &[u8]) -> Vec<std::ops::Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(offset) = memchr::memchr2(b'"', b'\'', &text[at..]) {
        at += offset + 1;
        if let Some(len) = string_len(&text[at..], text[at - 1]) {
            found.push(at..at + len - 1);
            at += len;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_brackets_strings_and_type_arguments_separate_nothing() {
        let parts = split(br#"a: Map<K, V>, b: &'a T, c = f(1, ")\","), 'x,' ) d, e"#, b",");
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
