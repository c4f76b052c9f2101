//! Puts together what both sides added at one place of a text whose structure is not known, keeping each whole.

use std::collections::HashSet;
use std::time::Instant;

use pcc_core::sequence::shared_ends;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{Bag, is_word_byte, lines, words};
use crate::edits::line_changes;
use crate::items;

/// Two additions of at least this many words that are this much alike are one addition in two wordings.
const MIN_WORDS: usize = 8;
const SAME_TEXT_LIKENESS: f64 = 0.85;

fn has_words(text: &[u8]) -> bool {
    text.iter().copied().any(is_word_byte)
}

/// Divides lines into items. An item is a line with those that are indented below it, and with the line that closes it.
fn items_of(text: &[u8]) -> Vec<&[u8]> {
    let indent = |line: &[u8]| {
        line.iter().take_while(|byte| !is_word_byte(**byte) && b" \t#/*!".contains(byte)).count()
    };
    let lines = lines(text);
    let least = lines.iter().filter(|line| has_words(line)).map(|line| indent(line)).min();
    let mut items = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in lines {
        let content = line.trim_ascii();
        let closes = content.starts_with(b"</") || [&b"end"[..], b"fi", b"done"].contains(&content);
        if has_words(line) && Some(indent(line)) == least && !closes && has_words(&text[start..end])
        {
            items.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    items.push(&text[start..]);
    items
}

/// What an item is known by. That is its first line, unless the line is only an opening such as `<entry>`.
fn title(item: &[u8]) -> &[u8] {
    let first = item.split(|byte| *byte == b'\n').find(|line| has_words(line)).unwrap_or(item);
    if words(first).count() > 1 || first.ends_with(b" {") { first.trim_ascii() } else { item }
}

/// Ours and then theirs, which are whole lines. What they both begin with, or in code both end with, stands once.
/// `None` if they have anything else in common, since it would be written twice or torn out of its place.
pub fn join_lines(ours: &[u8], theirs: &[u8], is_prose: bool) -> Option<Vec<u8>> {
    if !ours.ends_with(b"\n") {
        return None;
    }
    // Lines that go on with the paragraph above must come before a new paragraph.
    let begins_a_paragraph = |text: &[u8]| lines(text).first().is_some_and(|line| !has_words(line));
    if is_prose
        && begins_a_paragraph(ours)
        && !begins_a_paragraph(theirs)
        && theirs.ends_with(b"\n")
    {
        return join_lines(theirs, ours, is_prose);
    }
    let [our_items, their_items] = [ours, theirs].map(items_of);
    let [our_keys, their_keys] = [&our_items, &their_items]
        .map(|all| all.iter().map(|it| it.trim_ascii()).collect::<Vec<_>>());
    let (start, mut end) = shared_ends(&our_keys, &their_keys);
    if is_prose {
        end = 0;
    }
    let our_own = start..our_items.len() - end;
    let their_own = start..their_items.len() - end;
    let our_titles: HashSet<&[u8]> = our_keys[our_own.clone()].iter().map(|it| title(it)).collect();
    if their_keys[their_own.clone()].iter().any(|it| our_titles.contains(title(it))) {
        return None;
    }
    let [one, other] =
        [Bag::of(&our_items[our_own.clone()].concat()), Bag::of(&their_items[their_own].concat())];
    if is_prose && one.len() >= MIN_WORDS && one.likeness(&other) >= SAME_TEXT_LIKENESS {
        return None;
    }
    Some([our_items[..our_own.end].concat(), their_items[start..].concat()].concat())
}

/// An item that is new on both sides, and that a merged text has more often than either of them.
pub fn written_twice<'a>(
    texts: [&'a [u8]; 3],
    merged: &[u8],
    deadline: Instant,
) -> Option<&'a [u8]> {
    let [ours, theirs] = [OURS, THEIRS].map(|side| {
        let changes = line_changes(texts[BASE], texts[side], deadline);
        let items = changes.into_iter().flat_map(|change| items_of(&texts[side][change.new_bytes]));
        HashSet::<&[u8]>::from_iter(items.filter(|it| has_words(it)).map(<[u8]>::trim_ascii))
    });
    let is_doubled = |item: &&&[u8]| {
        let times = |text: &[u8]| items::places_of(item, text).count();
        Instant::now() < deadline
            && times(texts[BASE]) == 0
            && times(merged) > times(texts[OURS]).max(times(texts[THEIRS]))
    };
    ours.intersection(&theirs).filter(is_doubled).min().copied()
}

/// Both sides added lines to a docstring or a comment that the base has on one line with its closing sign.
pub fn join_before_the_end(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let base = texts[BASE];
    let closing = [&b"\"\"\""[..], b"\'\'\'", b"*/"].into_iter().find(|it| base.ends_with(it))?;
    let start = base[..base.len() - closing.len()].trim_ascii_end();
    let [ours, theirs] = [OURS, THEIRS].map(|side| {
        let added = texts[side].strip_prefix(start)?.strip_prefix(b"\n")?;
        let last_line = memchr::memrchr(b'\n', added)? + 1;
        (added[last_line..].trim_ascii() == closing).then(|| added.split_at(last_line))
    });
    let ((ours, ending), (theirs, _)) = ours.zip(theirs)?;
    Some([start, b"\n", &join_lines(ours, theirs, true)?, ending].concat())
}

/// Both sides added calls to the end of a chain of methods, or alternatives to the end of a condition.
pub fn join_links(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let base = texts[BASE];
    let ours = texts[OURS].strip_prefix(base)?;
    let theirs = texts[THEIRS].strip_prefix(base)?;
    let signs: [&[u8]; 7] = [b".", b"->", b"||", b"&&", b"|", b"or ", b"and "];
    let sign = |added: &[u8]| signs.into_iter().find(|it| added.trim_ascii_start().starts_with(it));
    let is_a_chain = matches!(sign(ours)?, b"." | b"->");
    if sign(ours) != sign(theirs) || is_a_chain && !(ours.ends_with(b")") && theirs.ends_with(b")"))
    {
        return None;
    }
    let separators: &[u8] = if is_a_chain { b".>" } else { b"|& " };
    let [our_links, their_links] = [ours, theirs].map(|added| items::split(added, separators));
    // A method that the chain has not called before may take only one value, as `.timeout(…)` does.
    let clash = |one: &[u8], other: &[u8]| {
        let method = words(one).next().unwrap_or_default();
        let is_repeatable = || items::places_of(method, base).next().is_some();
        let is_the_same_method = is_a_chain && Some(method) == words(other).next();
        one == other && !matches!(one, b"or" | b"and" | b"-")
            || is_the_same_method
                && match (items::first_string(one), items::first_string(other)) {
                    (Some(one), Some(other)) if one == other => true,
                    _ => !is_repeatable(),
                }
    };
    let clashes = our_links.iter().any(|one| their_links.iter().any(|other| clash(one, other)));
    (!clashes).then(|| [base, ours, theirs].concat())
}
