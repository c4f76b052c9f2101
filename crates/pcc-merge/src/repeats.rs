//! Signs in a merged text's lines that both sides did one thing: a line twice in a row, or a step's number twice.

use std::collections::{HashMap, HashSet};

use crate::diff::is_word_byte;

/// A shorter line, such as `end`, repeats by chance.
const MIN_LINE_BYTES: usize = 12;

/// What stands repeated or out of sequence in the result, as it does on neither side.
pub fn find<'a>(sides: [&[u8]; 2], result: &'a [u8]) -> Option<&'a [u8]> {
    let mut doubled = doubled_lines(result);
    if !doubled.is_empty() {
        let known: HashSet<&[u8]> = sides.into_iter().flat_map(doubled_lines).collect();
        doubled.retain(|line| !known.contains(line));
    }
    doubled.first().copied().or_else(|| {
        let found = Some(Missteps::of(result))
            .filter(|it| !it.jumps.is_empty() || !it.restarts.is_empty())?;
        let [ours, theirs] = sides.map(Missteps::of);
        let is_new = |line: &&[u8]| !ours.jumps.contains(line) && !theirs.jumps.contains(line);
        let jump = (found.jumps.len() > ours.jumps.len().max(theirs.jumps.len()))
            .then(|| found.jumps.iter().copied().find(is_new).unwrap_or(found.jumps[0]));
        // A list may number every item 1.
        jump.or(found
            .restarts
            .first()
            .copied()
            .filter(|_| ours.restarts.is_empty() && theirs.restarts.is_empty()))
    })
}

fn doubled_lines(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let pairs = lines.clone().zip(lines.skip(1));
    let doubled = pairs.filter(|(one, next)| one == next).map(|(line, _)| line.trim_ascii());
    doubled
        .filter(|line| line.len() >= MIN_LINE_BYTES && line.iter().copied().any(is_word_byte))
        .collect()
}

/// Numbered lines whose number is not the next.
#[derive(Default)]
struct Missteps<'a> {
    jumps: Vec<&'a [u8]>,
    /// A first item after a first item.
    restarts: Vec<&'a [u8]>,
}

impl<'a> Missteps<'a> {
    fn of(text: &'a [u8]) -> Self {
        let mut found = Self::default();
        let mut last = HashMap::new();
        for line in text.split(|byte| *byte == b'\n') {
            let Some((lead, number)) = numbered(line) else { continue };
            match last.insert(lead, number) {
                Some(last) if number == last + 1 => {}
                Some(last) if number > 1 || number > last => found.jumps.push(line.trim_ascii()),
                Some(last) if number == last => found.restarts.push(line.trim_ascii()),
                _ => {}
            }
        }
        found
    }
}

/// What leads up to the number of a list's item, a heading or a comment, and that number.
fn numbered(line: &[u8]) -> Option<(&[u8], u64)> {
    let marks = line.iter().take_while(|byte| b" \t#/*>".contains(byte)).count();
    let is_a_step = line[marks..].get(..5).is_some_and(|word| word.eq_ignore_ascii_case(b"step "));
    let (lead, rest) = line.split_at(marks + if is_a_step { 5 } else { 0 });
    let (digits, rest) =
        rest.split_at(rest.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count());
    let is_closed = matches!(rest, [b'.' | b')', b' ', ..]) || is_a_step && rest.starts_with(b":");
    Some((lead, str::from_utf8(digits).ok().filter(|_| is_closed)?.parse().ok()?))
}
