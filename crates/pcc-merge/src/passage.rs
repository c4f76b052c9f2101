//! Ways to settle one run of lines that both sides changed, without knowing its structure.

use std::time::Instant;

use crate::Strategy;
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{Hunk, hunks, is_subsequence, is_word_byte, lines};

/// A longer passage is a rewrite, in which words match by chance.
const MAX_BYTES: usize = 20_000;

/// Every way that applies, the safest first.
pub fn ways(versions: [&[u8]; 3], is_prose: bool, deadline: Instant) -> Vec<(Strategy, Vec<u8>)> {
    if versions.iter().any(|text| text.len() > MAX_BYTES) {
        return Vec::new();
    }
    let by_line = versions.map(lines);
    let by_word = versions.map(words);
    let edits = [BASE, OURS, THEIRS].map(|side| hunks(&by_word[BASE], &by_word[side], deadline));
    let mut ways = Vec::new();
    for (one, other) in [(OURS, THEIRS), (THEIRS, OURS)] {
        let is_shared = |edit: &Hunk| {
            edits[other].iter().any(|it| {
                it.old == edit.old
                    && by_word[other][it.new.clone()] == by_word[one][edit.new.clone()]
            })
        };
        // A word that one side deleted may only seem to be gone from the other, where that wrote it anew.
        let is_back = |word: &&[u8]| {
            is_word_byte(word[0]) && !by_word[one].contains(word) && by_word[other].contains(word)
        };
        // In code, a line that stands on both sides may do something else among the further lines of one.
        let adds_lines = by_line[one].len() > by_line[BASE].len();
        if (is_prose && has_all_lines(&by_line[BASE], &by_line[one], &by_line[other])
            || (is_prose || !adds_lines) && edits[one].iter().all(is_shared))
            && !edits[one].iter().any(|edit| by_word[BASE][edit.old.clone()].iter().any(is_back))
        {
            ways.push((Strategy::Contains, versions[other].to_vec()));
        }
        ways.extend(
            rewrap(&by_line[BASE], &by_line[one], &by_line[other])
                .map(|text| (Strategy::Wrapped, text)),
        );
    }
    ways.extend(
        is_prose.then(|| by_words(&by_word, &edits)).flatten().map(|text| (Strategy::Words, text)),
    );
    ways
}

/// Words, runs of white space, and each other character.
fn words(text: &[u8]) -> Vec<&[u8]> {
    let is_digit_or_dot = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    // A version is one word.
    let belong_together = |one: &u8, next: &u8| {
        is_word_byte(*one) && is_word_byte(*next)
            || *one == b' ' && *next == b' '
            || is_digit_or_dot(one) && is_digit_or_dot(next)
    };
    text.chunk_by(belong_together).collect()
}

/// Whether `large` has every line of `small`, and none that `small` deleted.
fn has_all_lines(base: &[&[u8]], small: &[&[u8]], large: &[&[u8]]) -> bool {
    let adds = small.iter().any(|line| !base.contains(line));
    let was_not_deleted = |line: &&[u8]| !base.contains(line) || small.contains(line);
    is_subsequence(small, large)
        && (is_subsequence(base, small) || adds && large.iter().all(was_not_deleted))
}

/// One side indented the lines, perhaps inside a new block, and the other changed them line for line.
fn rewrap(base: &[&[u8]], wrapper: &[&[u8]], editor: &[&[u8]]) -> Option<Vec<u8>> {
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    let is_the_base = |run: &[&[u8]]| {
        run.iter().map(|line| line.trim_ascii()).eq(base.iter().map(|line| line.trim_ascii()))
    };
    let mut places = (0..(wrapper.len() + 1).checked_sub(base.len())?)
        .filter(|at| is_the_base(&wrapper[*at..at + base.len()]));
    let at = places
        .next()
        .filter(|_| places.next().is_none() && !base.is_empty() && base.len() == editor.len())?;
    let mut out = wrapper[..at].concat();
    let mut is_indented = false;
    let around = [&wrapper[..at], &wrapper[at + base.len()..]].concat();
    for ((old, wrapped), edited) in base.iter().zip(&wrapper[at..]).zip(editor) {
        // The last line tells, since the first may begin in the middle of a line of the file.
        is_indented =
            if old.trim_ascii().is_empty() { is_indented } else { indent(old) != indent(wrapped) };
        if old != edited && around.iter().any(|line| line.trim_ascii() == edited.trim_ascii()) {
            return None;
        }
        if old == edited {
            out.extend(*wrapped);
        } else if old[..indent(old)] == edited[..indent(edited)] && !old.trim_ascii().is_empty() {
            out.extend([&wrapped[..indent(wrapped)], edited.trim_ascii_start()].concat());
        } else {
            return None;
        }
    }
    is_indented.then(|| [out, wrapper[at + base.len()..].concat()].concat())
}

/// Both sides' edits, if at least one word that neither changed stands between any two.
fn by_words(texts: &[Vec<&[u8]>; 3], edits: &[Vec<Hunk>; 3]) -> Option<Vec<u8>> {
    let mut all: Vec<_> = [OURS, THEIRS]
        .into_iter()
        .flat_map(|side| edits[side].iter().map(move |edit| (side, edit)))
        .collect();
    all.sort_by_key(|(_, edit)| (edit.old.start, edit.old.end));
    all.dedup_by(|one, other| {
        one.1.old == other.1.old
            && texts[one.0][one.1.new.clone()] == texts[other.0][other.1.new.clone()]
    });
    let mut out = Vec::new();
    let mut done = 0;
    let mut last_side = None;
    for (side, edit) in all {
        let between = texts[BASE].get(done..edit.old.start)?;
        if last_side.is_some_and(|last| last != side)
            && !between.iter().any(|word| is_word_byte(word[0]))
        {
            return None;
        }
        out.extend(between.iter().chain(&texts[side][edit.new.clone()]).copied().flatten());
        (done, last_side) = (edit.old.end, Some(side));
    }
    Some([out, texts[BASE][done..].concat()].concat())
}
