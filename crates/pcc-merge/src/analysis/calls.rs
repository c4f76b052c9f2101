//! What the name of a function suggests about its effects. A function is given as the names that lead to it, such as
//! `["rows", "add"]`.

use crate::syntax::VOCABULARY;

/// Returns the first word of a name, such as `get` of `getUser`, `get_user` or `GetUser`.
pub fn first_word(name: &[u8]) -> &[u8] {
    let starts_next_word = |&offset: &usize| {
        name[offset] == b'_'
            || name[offset].is_ascii_uppercase() && name[offset - 1].is_ascii_lowercase()
    };
    &name[..(1..name.len()).find(starts_next_word).unwrap_or(name.len())]
}

/// Whether any word of a function's own name says that it changes something, as in `add` or `get_or_insert`.
pub fn is_named_for_writing(function: &[&[u8]]) -> bool {
    let mut rest = function.last().copied().unwrap_or_default();
    while !rest.is_empty() {
        let word = first_word(rest);
        if VOCABULARY.writing_words.contains(word.strip_prefix(b"_").unwrap_or(word)) {
            return true;
        }
        rest = &rest[word.len()..];
    }
    false
}

/// Whether a function only reports on the program, as logging and assertions do.
pub fn only_observes(function: &[&[u8]]) -> bool {
    function.iter().any(|name| VOCABULARY.observing_calls.contains(first_word(name)))
        && !is_named_for_writing(function)
}

/// Whether a call of a function changes neither its object nor its arguments.
pub fn only_reads(function: &[&[u8]]) -> bool {
    let starts_with_reading_verb =
        || function.last().is_some_and(|name| VOCABULARY.reading_verbs.contains(first_word(name)));
    only_observes(function) || starts_with_reading_verb() && !is_named_for_writing(function)
}
