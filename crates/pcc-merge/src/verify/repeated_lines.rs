//! Finds signs in a merged text's lines that both sides did one thing: a line twice in a row, or a step's number twice.

use std::collections::{HashMap, HashSet};

use super::fail_for;
use crate::model::{Fault, OURS, THEIRS};
use crate::text::{has_words, is_blank};

/// A shorter line, such as `end`, repeats by chance.
const MIN_LINE_BYTES: usize = 12;
const MAX_NUMBER_DIGITS: usize = 9;

/// Checks that no line of the result is repeated or out of sequence, unless it is so on a side.
pub fn check(texts: [&[u8]; 3], result: &[u8]) -> Result<(), Fault> {
    let sides = [texts[OURS], texts[THEIRS]];
    let line = newly_doubled_line(sides, result).or_else(|| newly_misnumbered_line(sides, result));
    fail_for(Fault::Doubled, line)
}

fn newly_doubled_line<'a>(sides: [&[u8]; 2], result: &'a [u8]) -> Option<&'a [u8]> {
    let doubled = doubled_lines(result);
    if doubled.is_empty() {
        return None;
    }
    let doubled_on_a_side: HashSet<&[u8]> = sides.into_iter().flat_map(doubled_lines).collect();
    doubled.into_iter().find(|line| !doubled_on_a_side.contains(line))
}

fn doubled_lines(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.split(|byte| *byte == b'\n').filter(|line| !is_blank(line));
    let pairs = lines.clone().zip(lines.skip(1));
    let doubled = pairs.filter(|(line, next)| line == next).map(|(line, _)| line.trim_ascii());
    doubled.filter(|line| line.len() >= MIN_LINE_BYTES && has_words(line)).collect()
}

fn newly_misnumbered_line<'a>(sides: [&[u8]; 2], result: &'a [u8]) -> Option<&'a [u8]> {
    let merged = MisnumberedLines::find(result);
    if merged.jumps.is_empty() && merged.restarts.is_empty() {
        return None;
    }
    let [ours, theirs] = sides.map(MisnumberedLines::find);
    if merged.jumps.len() > ours.jumps.len().max(theirs.jumps.len()) {
        let is_new = |line: &&[u8]| !ours.jumps.contains(line) && !theirs.jumps.contains(line);
        return Some(merged.jumps.iter().copied().find(is_new).unwrap_or(merged.jumps[0]));
    }
    // A list may number every item 1.
    let restarts_are_usual = !ours.restarts.is_empty() || !theirs.restarts.is_empty();
    if restarts_are_usual { None } else { merged.restarts.first().copied() }
}

/// The numbered lines whose number is not the next one.
#[derive(Default)]
struct MisnumberedLines<'a> {
    jumps: Vec<&'a [u8]>,
    /// The first items that directly follow a first item.
    restarts: Vec<&'a [u8]>,
}

impl<'a> MisnumberedLines<'a> {
    fn find(text: &'a [u8]) -> Self {
        let mut found = Self::default();
        let mut last_number_by_prefix = HashMap::new();
        for line in text.split(|byte| *byte == b'\n') {
            let Some((prefix, number)) = prefix_and_number(line) else { continue };
            match last_number_by_prefix.insert(prefix, number) {
                Some(last) if number == last + 1 => {}
                Some(last) if number > 1 || number > last => found.jumps.push(line.trim_ascii()),
                Some(last) if number == last => found.restarts.push(line.trim_ascii()),
                _ => {}
            }
        }
        found
    }
}

/// Returns the text before the number of a list item, a heading or a comment, and that number.
fn prefix_and_number(line: &[u8]) -> Option<(&[u8], u64)> {
    const STEP: &[u8] = b"step ";
    let markup_len = line.iter().take_while(|byte| b" \t#/*>".contains(byte)).count();
    let is_step =
        line[markup_len..].get(..STEP.len()).is_some_and(|word| word.eq_ignore_ascii_case(STEP));
    let (prefix, rest) = line.split_at(markup_len + if is_step { STEP.len() } else { 0 });

    let digit_count =
        rest.iter().take(MAX_NUMBER_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = rest.split_at(digit_count);
    let is_item_number =
        matches!(rest, [b'.' | b')', b' ', ..]) || is_step && rest.starts_with(b":");
    if !is_item_number {
        return None;
    }
    Some((prefix, str::from_utf8(digits).ok()?.parse().ok()?))
}
