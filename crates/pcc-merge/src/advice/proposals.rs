//! Divides another version of a text with markers into changes, each of which can be applied without the others.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use crate::markers::{Piece, conflicted_lines, raw_text, text_taking_side};
use crate::model::SIDES;
use crate::text::Hunk;
use crate::text::{diff_hunks, words};

/// A text to put in place of some pieces.
#[derive(Clone)]
pub struct Proposal {
    pub span: Range<usize>,
    pub text: Vec<u8>,
}

/// What it means when a change has words that the pieces it replaces did not have.
#[derive(Clone, Copy, PartialEq)]
pub enum NewWords {
    /// A person or an agent may write anything.
    Allowed,
    /// A merge invents no words, so the change is half of a move, and cannot be applied alone.
    SuggestMove,
}

/// Returns proposals that together turn `old` into `new`, and that each resolve some lines of a conflict.
pub fn divide(
    old: &[Piece],
    new: &[Piece],
    new_words: NewWords,
    deadline: Instant,
) -> Vec<Proposal> {
    let [old_texts, new_texts] =
        [old, new].map(|pieces| pieces.iter().map(|piece| piece.raw).collect::<Vec<_>>());
    let before_and_after = |hunk: &Hunk| (&old[hunk.old.clone()], &new[hunk.new.clone()]);
    let mut hunks = diff_hunks(&old_texts, &new_texts, deadline);
    hunks.retain(|hunk| {
        let (before, after) = before_and_after(hunk);
        SIDES
            .into_iter()
            .any(|side| text_taking_side(before, side) != text_taking_side(after, side))
    });

    // A hunk that cannot be applied alone is joined with its nearest neighbour, until every one can.
    let mut index = 0;
    while index < hunks.len() {
        let (before, after) = before_and_after(&hunks[index]);
        let may_have_new_words = new_words == NewWords::Allowed || hunks.len() == 1;
        if conflicted_lines(after).len() < conflicted_lines(before).len()
            && (may_have_new_words || has_no_new_words(before, after))
        {
            index += 1;
            continue;
        }

        let gap_after = |first: &usize| hunks[first + 1].old.start - hunks[*first].old.end;
        let pair_starts = index.saturating_sub(1)..(index + 1).min(hunks.len() - 1);
        match pair_starts.min_by_key(gap_after) {
            Some(first) if Instant::now() < deadline => {
                let second = hunks.remove(first + 1);
                hunks[first].extend_over(&second);
                index = first;
            }
            _ => return Vec::new(),
        }
    }
    hunks
        .into_iter()
        .map(|hunk| Proposal { text: raw_text(&new[hunk.new]), span: hunk.old })
        .collect()
}

/// Whether neither side of `after` has a word more often than both sides of `before` have it together.
fn has_no_new_words(before: &[Piece], after: &[Piece]) -> bool {
    let old_texts = SIDES.map(|side| text_taking_side(before, side));
    let mut old_counts: HashMap<&[u8], usize> = HashMap::new();
    for word in old_texts.iter().flat_map(|text| words(text)) {
        *old_counts.entry(word).or_default() += 1;
    }

    for side in SIDES {
        let mut remaining = old_counts.clone();
        for word in words(&text_taking_side(after, side)) {
            match remaining.get_mut(word) {
                Some(count @ 1..) => *count -= 1,
                _ => return false,
            }
        }
    }
    true
}

/// Returns a span's text with the proposals applied that lie in it, or `None` if none does.
pub fn apply<'a>(
    pieces: &[Piece],
    span: &Range<usize>,
    proposals: impl IntoIterator<Item = &'a Proposal>,
) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    let mut next_piece = span.start;
    for proposal in proposals.into_iter().filter(|proposal| span.contains(&proposal.span.start)) {
        text.extend(raw_text(&pieces[next_piece..proposal.span.start]));
        text.extend(&proposal.text);
        next_piece = proposal.span.end;
    }
    if next_piece == span.start {
        return None;
    }
    text.extend(raw_text(&pieces[next_piece..span.end]));
    Some(text)
}
