//! The patience diff of two sequences, which the structural merge uses for lines, words and syntax nodes alike.

use std::hash::Hash;
use std::ops::Range;
use std::time::Instant;

use foldhash::{HashMap, HashMapExt};
use pcc_core::sequence::common_prefix_and_suffix;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// A range of an old sequence, and the range of a new one that replaces it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Hunk {
    /// Extends this hunk to the end of a later one.
    pub fn extend_over(&mut self, later: &Self) {
        self.old.end = later.old.end;
        self.new.end = later.new.end;
    }
}

/// Returns the hunks that turn `old` into `new`. Past the deadline they are still right, but wider than necessary.
pub fn diff_hunks<T: Eq + Hash>(old: &[T], new: &[T], deadline: Instant) -> Vec<Hunk> {
    let (prefix, suffix) = common_prefix_and_suffix(old, new);
    let old = &old[prefix..old.len() - suffix];
    let new = &new[prefix..new.len() - suffix];

    // Numbers are quicker to compare than lines.
    let mut ids = HashMap::with_capacity(old.len());
    let [old, new] = [old, new].map(|items| {
        let to_id = |item| {
            let unused_id = ids.len();
            *ids.entry(item).or_insert(unused_id)
        };
        items.iter().map(to_id).collect::<Vec<_>>()
    });

    let mut hunks = Vec::<Hunk>::new();
    let mut old_start = prefix;
    let mut new_start = prefix;
    for step in capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(deadline)) {
        let hunk = Hunk {
            old: old_start..old_start + step.old_range().len(),
            new: new_start..new_start + step.new_range().len(),
        };
        old_start = hunk.old.end;
        new_start = hunk.new.end;
        if step.tag() == DiffTag::Equal {
            continue;
        }
        match hunks.last_mut() {
            Some(last) if last.old.end == hunk.old.start => last.extend_over(&hunk),
            _ => hunks.push(hunk),
        }
    }
    hunks
}

/// Returns the index in the old sequence and in the new one of each item that no hunk touches.
pub fn unchanged_pairs(hunks: &[Hunk], old_len: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut old_start = 0;
    let mut new_start = 0;
    for hunk in hunks {
        pairs.extend((old_start..hunk.old.start).zip(new_start..));
        old_start = hunk.old.end;
        new_start = hunk.new.end;
    }
    pairs.extend((old_start..old_len).zip(new_start..));
    pairs
}

pub fn ranges_overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether `whole` has all the items of `part` in the same order, perhaps with others between them.
pub fn is_subsequence<T: PartialEq>(
    part: impl IntoIterator<Item = T>,
    whole: impl IntoIterator<Item = T>,
) -> bool {
    let mut whole = whole.into_iter();
    part.into_iter().all(|wanted| whole.any(|item| item == wanted))
}
