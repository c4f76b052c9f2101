//! Combines what both sides inserted at one place of a text whose structure is not known, keeping each whole.

use std::collections::HashSet;
use std::time::Instant;

use pcc_core::sequence::common_prefix_and_suffix;

use crate::analysis::diff_line_changes;
use crate::model::{BASE, OURS, SIDES, THEIRS};
use crate::syntax::VOCABULARY;
use crate::text::{WordBag, first_line, has_words, scan, split_lines, words};

/// Two insertions of at least this many words that are this similar are one insertion in two wordings.
const MIN_REWORDING_WORDS: usize = 8;
const MIN_REWORDING_SIMILARITY: f64 = 0.85;

/// Divides lines into items. An item is a line with those that are indented below it, and with the line that closes it.
fn split_items(text: &[u8]) -> Vec<&[u8]> {
    let indent = |line: &[u8]| line.iter().take_while(|byte| b" \t#/*!".contains(byte)).count();
    let lines = split_lines(text);
    let least_indent = lines.iter().filter(|line| has_words(line)).map(|line| indent(line)).min();

    let mut items = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in lines {
        let content = line.trim_ascii();
        let closes_item = content.starts_with(b"</") || matches!(content, b"end" | b"fi" | b"done");
        let starts_item = has_words(line) && Some(indent(line)) == least_indent && !closes_item;
        if starts_item && has_words(&text[start..end]) {
            items.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    items.push(&text[start..]);
    items
}

/// Returns what identifies an item. That is its first line, unless the line is only an opening such as `<entry>`, or
/// a directive that a text may have many times, such as `.. note::`.
fn item_title(item: &[u8]) -> &[u8] {
    let first = item.split(|byte| *byte == b'\n').find(|line| has_words(line)).unwrap_or(item);
    let is_repeatable = first.trim_ascii().strip_prefix(b".. ").is_some_and(|directive| {
        let name = directive.split(|byte| *byte == b':').next().unwrap_or_default();
        VOCABULARY.repeatable_directives.contains(name)
    });
    let is_telling = words(first).count() > 1 || first.ends_with(b" {");
    if is_telling && !is_repeatable { first.trim_ascii() } else { item }
}

/// Returns our lines followed by theirs. What they both begin with, or in code both end with, is kept once.
/// Returns `None` if they have anything else in common, since it would be written twice or torn out of its place.
pub fn join_lines(ours: &[u8], theirs: &[u8], is_prose: bool) -> Option<Vec<u8>> {
    if !ours.ends_with(b"\n") {
        return None;
    }
    // Lines that continue the paragraph above must come before a new paragraph.
    let starts_paragraph = |text: &[u8]| !text.is_empty() && !has_words(first_line(text));
    if is_prose && starts_paragraph(ours) && !starts_paragraph(theirs) && theirs.ends_with(b"\n") {
        return join_lines(theirs, ours, is_prose);
    }

    let our_items = split_items(ours);
    let their_items = split_items(theirs);
    let [our_trimmed, their_trimmed] = [&our_items, &their_items]
        .map(|items| items.iter().map(|item| item.trim_ascii()).collect::<Vec<_>>());
    let (prefix, mut suffix) = common_prefix_and_suffix(&our_trimmed, &their_trimmed);
    if is_prose {
        suffix = 0;
    }
    let only_ours = prefix..our_items.len() - suffix;
    let only_theirs = prefix..their_items.len() - suffix;

    let our_titles: HashSet<&[u8]> =
        our_trimmed[only_ours.clone()].iter().map(|item| item_title(item)).collect();
    if their_trimmed[only_theirs.clone()].iter().any(|item| our_titles.contains(item_title(item))) {
        return None;
    }
    if is_prose {
        let our_words = WordBag::new(&our_items[only_ours.clone()].concat());
        let their_words = WordBag::new(&their_items[only_theirs].concat());
        if our_words.len() >= MIN_REWORDING_WORDS
            && our_words.similarity(&their_words) >= MIN_REWORDING_SIMILARITY
        {
            return None;
        }
    }
    Some([our_items[..only_ours.end].concat(), their_items[prefix..].concat()].concat())
}

/// Finds an item that is new on both sides, and that a merged text has more often than either of them.
pub fn find_doubled_item<'a>(
    texts: [&'a [u8]; 3],
    merged: &[u8],
    deadline: Instant,
) -> Option<&'a [u8]> {
    let [ours, theirs] = SIDES.map(|side| {
        let changes = diff_line_changes(texts[BASE], texts[side], deadline);
        let items =
            changes.into_iter().flat_map(|change| split_items(&texts[side][change.new_bytes]));
        items.filter(|item| has_words(item)).map(<[u8]>::trim_ascii).collect::<HashSet<_>>()
    });
    let is_doubled = |item: &&[u8]| {
        let count_in = |text: &[u8]| scan::occurrences(item, text).count();
        Instant::now() < deadline
            && count_in(texts[BASE]) == 0
            && count_in(merged) > count_in(texts[OURS]).max(count_in(texts[THEIRS]))
    };
    ours.intersection(&theirs).copied().filter(is_doubled).min()
}

/// Merges a docstring or a comment that the base has on one line with its closing delimiter, and to which both
/// sides added lines.
pub fn join_before_closing_delimiter(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let base = texts[BASE];
    let delimiters: [&[u8]; 3] = [b"\"\"\"", b"'''", b"*/"];
    let delimiter = delimiters.into_iter().find(|delimiter| base.ends_with(delimiter))?;
    let start = base[..base.len() - delimiter.len()].trim_ascii_end();

    let added_lines_and_last_line = |side: usize| {
        let added = texts[side].strip_prefix(start)?.strip_prefix(b"\n")?;
        let (lines, last_line) = added.split_at(memchr::memrchr(b'\n', added)? + 1);
        if last_line.trim_ascii() == delimiter { Some((lines, last_line)) } else { None }
    };
    let (ours, last_line) = added_lines_and_last_line(OURS)?;
    let (theirs, _) = added_lines_and_last_line(THEIRS)?;
    Some([start, b"\n", &join_lines(ours, theirs, true)?, last_line].concat())
}

/// Merges calls that both sides appended to a chain of methods, or operands that both appended to a condition.
pub fn join_appended_operands(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let base = texts[BASE];
    let ours = texts[OURS].strip_prefix(base)?;
    let theirs = texts[THEIRS].strip_prefix(base)?;

    let operators: [&[u8]; 7] = [b".", b"->", b"||", b"&&", b"|", b"or ", b"and "];
    let first_operator = |appended: &[u8]| {
        operators.into_iter().find(|operator| appended.trim_ascii_start().starts_with(operator))
    };
    let is_method_chain = matches!(first_operator(ours)?, b"." | b"->");
    let both_end_in_calls = ours.ends_with(b")") && theirs.ends_with(b")");
    if first_operator(ours) != first_operator(theirs) || is_method_chain && !both_end_in_calls {
        return None;
    }

    let separators: &[u8] = if is_method_chain { b".>" } else { b"|& " };
    let their_operands = scan::split_top_level(theirs, separators);
    for our_operand in scan::split_top_level(ours, separators) {
        let is_operator = matches!(our_operand, b"or" | b"and" | b"-");
        for their_operand in &their_operands {
            if our_operand == *their_operand && !is_operator
                || is_method_chain && method_calls_clash(our_operand, their_operand, base)
            {
                return None;
            }
        }
    }
    Some([base, ours, theirs].concat())
}

/// Whether two calls are of one method, and either have the same first string or are of a method that the chain has
/// not called before. Such a method may take only one value, as `.timeout(…)` does.
fn method_calls_clash(ours: &[u8], theirs: &[u8], chain: &[u8]) -> bool {
    let method = words(ours).next().unwrap_or_default();
    if Some(method) != words(theirs).next() {
        return false;
    }
    let our_string = scan::first_string(ours);
    our_string.is_some() && our_string == scan::first_string(theirs)
        || !scan::occurs_in(method, chain)
}
