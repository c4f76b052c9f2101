//! Ways to resolve one hunk of lines that both sides changed, without knowing its structure.

use std::time::Instant;

use crate::model::{BASE, PerSide, SIDE_PAIRS, SIDES, Strategy, other_side};
use crate::text::{Hunk, diff_hunks, is_blank, is_subsequence, is_word_byte, split_lines};

/// A longer hunk is a rewrite, in which words match by chance.
const MAX_HUNK_BYTES: usize = 20_000;

/// Returns every resolution that applies, the safest first.
pub fn resolutions(
    versions: [&[u8]; 3],
    is_prose: bool,
    deadline: Instant,
) -> Vec<(Strategy, Vec<u8>)> {
    if versions.iter().any(|text| text.len() > MAX_HUNK_BYTES) {
        return Vec::new();
    }
    let lines = versions.map(split_lines);
    let word_diff = WordDiff::new(versions, deadline);

    let mut resolutions = Vec::new();
    for (side, other) in SIDE_PAIRS {
        // In code, a line that both sides have may do something else among the further lines of one of them.
        let adds_lines = lines[side].len() > lines[BASE].len();
        let is_contained = is_prose
            && contains_all_lines(&lines[BASE], &lines[side], &lines[other])
            || (is_prose || !adds_lines) && word_diff.other_made_all_edits_of(side);
        if is_contained && !word_diff.other_has_word_deleted_by(side) {
            resolutions.push((Strategy::Contains, versions[other].to_vec()));
        }
        if let Some(text) = merge_indented_and_edited(&lines[BASE], &lines[side], &lines[other]) {
            resolutions.push((Strategy::Wrapped, text));
        }
    }
    if is_prose && let Some(text) = word_diff.merge() {
        resolutions.push((Strategy::Words, text));
    }
    resolutions
}

/// Each side's edits to the words of the base.
struct WordDiff<'a> {
    words: [Vec<&'a [u8]>; 3],
    edits: PerSide<Vec<Hunk>>,
}

impl<'a> WordDiff<'a> {
    fn new(versions: [&'a [u8]; 3], deadline: Instant) -> Self {
        let words = versions.map(split_words_and_spaces);
        let edits = PerSide::from_fn(|side| diff_hunks(&words[BASE], &words[side], deadline));
        Self { words, edits }
    }

    fn new_words(&self, side: usize, edit: &Hunk) -> &[&'a [u8]] {
        &self.words[side][edit.new.clone()]
    }

    fn other_made_all_edits_of(&self, side: usize) -> bool {
        let other = other_side(side);
        self.edits[side].iter().all(|edit| {
            self.edits[other].iter().any(|other_edit| {
                other_edit.old == edit.old
                    && self.new_words(other, other_edit) == self.new_words(side, edit)
            })
        })
    }

    /// A word that one side deleted may only seem to be deleted by the other, which wrote it again elsewhere.
    fn other_has_word_deleted_by(&self, side: usize) -> bool {
        let mut replaced =
            self.edits[side].iter().flat_map(|edit| &self.words[BASE][edit.old.clone()]);
        replaced.any(|word| {
            is_word_byte(word[0])
                && !self.words[side].contains(word)
                && self.words[other_side(side)].contains(word)
        })
    }

    /// Applies both sides' edits, if a word that neither changed is between any two edits of different sides.
    fn merge(&self) -> Option<Vec<u8>> {
        let mut edits = Vec::new();
        for side in SIDES {
            edits.extend(self.edits[side].iter().map(|edit| (side, edit)));
        }
        edits.sort_by_key(|(_, edit)| (edit.old.start, edit.old.end));
        edits.dedup_by_key(|(side, edit)| (edit.old.clone(), self.new_words(*side, edit)));

        let mut text = Vec::new();
        let mut next_word = 0;
        let mut previous_side = None;
        for (side, edit) in edits {
            let between = self.words[BASE].get(next_word..edit.old.start)?;
            let has_word_between = between.iter().any(|word| is_word_byte(word[0]));
            if previous_side == Some(other_side(side)) && !has_word_between {
                return None;
            }
            text.extend(between.concat());
            text.extend(self.new_words(side, edit).concat());
            next_word = edit.old.end;
            previous_side = Some(side);
        }
        text.extend(self.words[BASE][next_word..].concat());
        Some(text)
    }
}

/// Splits a text into words, runs of spaces, and single other characters. A version number is one word.
fn split_words_and_spaces(text: &[u8]) -> Vec<&[u8]> {
    let is_digit_or_dot = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let belong_together = |byte: &u8, next: &u8| {
        is_word_byte(*byte) && is_word_byte(*next)
            || *byte == b' ' && *next == b' '
            || is_digit_or_dot(byte) && is_digit_or_dot(next)
    };
    text.chunk_by(belong_together).collect()
}

/// Whether `large` has every line of `small`, and none that `small` deleted.
fn contains_all_lines(base: &[&[u8]], small: &[&[u8]], large: &[&[u8]]) -> bool {
    let small_adds_lines = small.iter().any(|line| !base.contains(line));
    let was_deleted = |line: &&[u8]| base.contains(line) && !small.contains(line);
    is_subsequence(small, large)
        && (is_subsequence(base, small) || small_adds_lines && !large.iter().any(was_deleted))
}

/// Merges a side that indented the lines, perhaps inside a new block, with a side that edited them line for line.
fn merge_indented_and_edited(
    base: &[&[u8]],
    indented: &[&[u8]],
    edited: &[&[u8]],
) -> Option<Vec<u8>> {
    fn indentation(line: &[u8]) -> &[u8] {
        &line[..line.len() - line.trim_ascii_start().len()]
    }
    if base.is_empty() || base.len() != edited.len() {
        return None;
    }
    let start = only_position_ignoring_indentation(base, indented)?;
    let before = &indented[..start];
    let after = &indented[start + base.len()..];

    let mut text = before.concat();
    let mut is_reindented = false;
    for ((old_line, indented_line), edited_line) in base.iter().zip(&indented[start..]).zip(edited)
    {
        // The last line decides, since the first may begin in the middle of a line of the file.
        if !is_blank(old_line) {
            is_reindented = indentation(old_line).len() != indentation(indented_line).len();
        }
        if old_line == edited_line {
            text.extend(*indented_line);
            continue;
        }

        let is_already_there =
            before.iter().chain(after).any(|line| line.trim_ascii() == edited_line.trim_ascii());
        if is_already_there
            || is_blank(old_line)
            || indentation(old_line) != indentation(edited_line)
        {
            return None;
        }
        text.extend(indentation(indented_line));
        text.extend(edited_line.trim_ascii_start());
    }
    text.extend(after.concat());
    if is_reindented { Some(text) } else { None }
}

/// Returns where `wanted` starts in `lines`, if it occurs exactly once.
fn only_position_ignoring_indentation(wanted: &[&[u8]], lines: &[&[u8]]) -> Option<usize> {
    let is_match = |run: &[&[u8]]| {
        run.iter().zip(wanted).all(|(line, wanted)| line.trim_ascii() == wanted.trim_ascii())
    };
    let mut matches = lines.windows(wanted.len()).enumerate().filter(|(_, run)| is_match(run));
    let (position, _) = matches.next()?;
    if matches.next().is_some() { None } else { Some(position) }
}
