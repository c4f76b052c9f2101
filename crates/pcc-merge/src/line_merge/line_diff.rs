//! A diff of two lists of lines that has the same hunks as git's default diff without its indent heuristic.
//!
//! Where lines repeat there are many valid diffs, and the one that is chosen decides whether a merge conflicts.
//! The `similar` crate chooses differently from git, and so does `gix-imara-diff` in very large files.

use std::ops::Range;

use foldhash::HashMap;
use pcc_core::sequence::common_prefix_and_suffix;

use super::{myers, sliding};
use crate::text::Hunk;

/// A line with this many matches counts as frequent, however long the file is.
const ALWAYS_FREQUENT: usize = 1024;
/// How many lines on each side of a frequent line are examined to decide whether it is worth matching.
const NEIGHBOURHOOD: usize = 100;

/// Returns the hunks that turn `old` into `new`. There is an unchanged line between any two of them.
pub fn diff_lines(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    // Numbers are quicker to compare than lines.
    let mut ids: HashMap<&[u8], usize> = HashMap::default();
    let [old, new] = [old, new].map(|lines| {
        let mut line_ids = Vec::with_capacity(lines.len());
        for line in lines {
            let unused_id = ids.len();
            line_ids.push(*ids.entry(line).or_insert(unused_id));
        }
        line_ids
    });

    let (prefix, suffix) = common_prefix_and_suffix(&old, &new);
    let old_middle = prefix..old.len() - suffix;
    let new_middle = prefix..new.len() - suffix;
    let old_candidates = lines_worth_matching(&old, old_middle.clone(), &new, ids.len());
    let new_candidates = lines_worth_matching(&new, new_middle.clone(), &old, ids.len());
    let matches = myers::matching_pairs(
        &old_candidates.iter().map(|line| old[*line]).collect::<Vec<_>>(),
        &new_candidates.iter().map(|line| new[*line]).collect::<Vec<_>>(),
    );

    let mut removed = vec![false; old.len()];
    let mut added = vec![false; new.len()];
    removed[old_middle].fill(true);
    added[new_middle].fill(true);
    for (in_old, in_new) in matches {
        removed[old_candidates[in_old]] = false;
        added[new_candidates[in_new]] = false;
    }

    sliding::normalize(&old, &mut removed, &added);
    sliding::normalize(&new, &mut added, &removed);
    let runs = sliding::changed_runs(&removed).zip(sliding::changed_runs(&added));
    runs.map(|(old, new)| Hunk { old, new })
        .filter(|hunk| !hunk.old.is_empty() || !hunk.new.is_empty())
        .collect()
}

/// How often a line occurs in the other text.
#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Absent,
    Rare,
    Frequent,
}

/// Returns the numbers of the lines in `range` for which a match should be searched. That leaves out the lines
/// that the other text lacks, and frequent lines, such as blank ones, in the middle of rewritten text.
fn lines_worth_matching(
    text: &[usize],
    range: Range<usize>,
    other_text: &[usize],
    id_count: usize,
) -> Vec<usize> {
    let mut occurrences = vec![0; id_count];
    for id in other_text {
        occurrences[*id] += 1;
    }
    let threshold = myers::rough_square_root(text.len()).min(ALWAYS_FREQUENT);
    let frequencies: Vec<Frequency> = text[range.clone()]
        .iter()
        .map(|id| match occurrences[*id] {
            0 => Frequency::Absent,
            count if count < threshold => Frequency::Rare,
            _ => Frequency::Frequent,
        })
        .collect();

    let is_worth_matching = |index: usize| match frequencies[index] {
        Frequency::Absent => false,
        Frequency::Rare => true,
        Frequency::Frequent => !is_inside_rewritten_text(&frequencies, index),
    };
    range.clone().filter(|line| is_worth_matching(line - range.start)).collect()
}

/// Whether a frequent line has lines without a match on both sides of it, and these outnumber the frequent lines
/// there by more than three to one.
fn is_inside_rewritten_text(frequencies: &[Frequency], index: usize) -> bool {
    let before = Neighbours::count(frequencies[..index].iter().rev());
    let after = Neighbours::count(frequencies[index + 1..].iter());
    // The line itself is counted once with each side.
    let frequent = before.frequent + after.frequent + 2;
    before.absent > 0 && after.absent > 0 && before.absent + after.absent > 3 * frequent
}

/// The lines on one side of a frequent line, as far as the nearest rare one.
#[derive(Default)]
struct Neighbours {
    absent: usize,
    frequent: usize,
}

impl Neighbours {
    fn count<'a>(nearest_first: impl Iterator<Item = &'a Frequency>) -> Self {
        let mut neighbours = Self::default();
        for frequency in nearest_first.take(NEIGHBOURHOOD) {
            match frequency {
                Frequency::Absent => neighbours.absent += 1,
                Frequency::Frequent => neighbours.frequent += 1,
                Frequency::Rare => break,
            }
        }
        neighbours
    }
}
