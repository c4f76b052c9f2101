//! Counts each word in the three versions and in the result, to find a change that the merge lost or undid.

use foldhash::HashMap;

use crate::model::{BASE, Fault, SIDES};
use crate::text::words;

#[derive(Clone, Copy, Default)]
struct WordCount {
    /// How often the word occurs in the base, ours, theirs and the result.
    in_version: [isize; 4],
    /// How often it occurs in the lines that the sides wrote.
    in_written_lines: isize,
}

pub struct WordCounts<'a>(HashMap<&'a [u8], WordCount>);

impl<'a> WordCounts<'a> {
    pub fn new([base, ours, theirs]: [&'a [u8]; 3], result: &'a [u8]) -> Self {
        // Most lines are in all four texts, and need to be split only once.
        let mut line_counts: HashMap<&[u8], [isize; 4]> = HashMap::default();
        for (version, text) in [base, ours, theirs, result].into_iter().enumerate() {
            for line in text.split(|byte| *byte == b'\n') {
                line_counts.entry(line).or_default()[version] += 1;
            }
        }

        let mut counts: HashMap<&[u8], WordCount> = HashMap::default();
        for (line, times) in line_counts {
            let times_written: isize =
                SIDES.iter().map(|side| (times[*side] - times[BASE]).max(0)).sum();
            for word in words(line) {
                let count = counts.entry(word).or_default();
                for (total, times) in count.in_version.iter_mut().zip(times) {
                    *total += times;
                }
                count.in_written_lines += times_written;
            }
        }
        Self(counts)
    }

    /// Returns how often a word occurs in the base, ours, theirs and the result.
    pub fn of_word(&self, word: &[u8]) -> [isize; 4] {
        self.0.get(word).copied().unwrap_or_default().in_version
    }

    /// Checks that each word's count has moved as both sides moved it, less whatever they both did.
    pub fn check(&self) -> Result<(), Fault> {
        let wrong = self.0.iter().filter(|(word, count)| count.is_lost() || count.is_back(word));
        match wrong.min_by_key(|(word, _)| **word) {
            Some((word, count)) if count.is_lost() => Err(Fault::about(Fault::ChangeLost, word)),
            Some((word, _)) => Err(Fault::about(Fault::DeletedIsBack, word)),
            None => Ok(()),
        }
    }
}

impl WordCount {
    fn is_lost(&self) -> bool {
        let [base, ours, theirs, result] = self.in_version;
        let lowest_expected = ours.min(theirs).min(ours + theirs - base);
        result < lowest_expected || base == 0 && result < ours.max(theirs)
    }

    fn is_back(&self, word: &[u8]) -> bool {
        let [base, ours, theirs, result] = self.in_version;
        let highest_expected = ours.max(theirs).max(ours + theirs - base);
        // One side may have removed or renamed an identifier everywhere, while the other used it anew.
        let is_gone_from_a_side = base > 0 && ours.min(theirs) == 0;
        let tolerated = || if looks_like_identifier(word) { 0 } else { self.in_written_lines };
        result > highest_expected || is_gone_from_a_side && result > tolerated()
    }
}

/// Whether a word is written as only identifiers are, as in `read_all` or `readAll`.
fn looks_like_identifier(word: &[u8]) -> bool {
    word.windows(2)
        .any(|pair| pair[1] == b'_' || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}
