//! Divides another version of a marked text into changes, each of which can be made without the others.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use crate::chunk::{OURS, THEIRS};
use crate::diff::{Hunk, hunks, words};
use crate::marked::{Piece, contested, raw, taking};

/// What would stand in place of some pieces.
#[derive(Clone)]
pub struct Proposal {
    pub span: Range<usize>,
    pub text: Vec<u8>,
}

/// Making all of them gives `new`. Unless `may_invent`, a change that has words from elsewhere is half of a move.
pub fn divide(old: &[Piece], new: &[Piece], may_invent: bool, deadline: Instant) -> Vec<Proposal> {
    let [old_keys, new_keys] =
        [old, new].map(|pieces| pieces.iter().map(|piece| piece.raw).collect::<Vec<_>>());
    let mut changes = hunks(&old_keys, &new_keys, deadline);
    let parts = |change: &Hunk| (&old[change.old.clone()], &new[change.new.clone()]);
    changes.retain(|change| {
        let (before, after) = parts(change);
        [OURS, THEIRS].into_iter().any(|side| taking(before, side) != taking(after, side))
    });
    let stands_alone = |change: &Hunk, is_the_only_one: bool| {
        let (before, after) = parts(change);
        contested(after).len() < contested(before).len()
            && (may_invent || is_the_only_one || has_only_its_own_words(before, after))
    };
    let mut at = 0;
    while at < changes.len() {
        if stands_alone(&changes[at], changes.len() == 1) {
            at += 1;
            continue;
        }
        let gap = |first: &usize| changes[first + 1].old.start - changes[*first].old.end;
        let neighbours =
            at.checked_sub(1).into_iter().chain((at + 1 < changes.len()).then_some(at));
        let Some(first) = neighbours.min_by_key(gap).filter(|_| Instant::now() < deadline) else {
            return Vec::new();
        };
        let second = changes.remove(first + 1);
        (changes[first].old.end, changes[first].new.end, at) =
            (second.old.end, second.new.end, first);
    }
    changes
        .into_iter()
        .map(|change| Proposal { text: raw(&new[change.new]), span: change.old })
        .collect()
}

fn has_only_its_own_words(before: &[Piece], after: &[Piece]) -> bool {
    let had = [taking(before, OURS), b" ".to_vec(), taking(before, THEIRS)].concat();
    let mut counts: HashMap<&[u8], usize> = HashMap::new();
    words(&had).for_each(|word| *counts.entry(word).or_default() += 1);
    [OURS, THEIRS].into_iter().all(|side| {
        let mut left = counts.clone();
        words(&taking(after, side)).all(|word| {
            left.get_mut(word)
                .and_then(|count| count.checked_sub(1).map(|less| *count = less))
                .is_some()
        })
    })
}

/// A span's text, with those proposals made that lie in it. `None` if none does.
pub fn made<'a>(
    pieces: &[Piece],
    span: &Range<usize>,
    proposals: impl IntoIterator<Item = &'a Proposal>,
) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    let mut done = span.start;
    for proposal in proposals.into_iter().filter(|it| span.contains(&it.span.start)) {
        text.extend([raw(&pieces[done..proposal.span.start]), proposal.text.clone()].concat());
        done = proposal.span.end;
    }
    (done > span.start).then(|| [text, raw(&pieces[done..span.end])].concat())
}

/// In order, with those that overlap made one.
pub fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = last.end.max(if overlaps { next.end } else { 0 });
        overlaps
    });
    spans
}
