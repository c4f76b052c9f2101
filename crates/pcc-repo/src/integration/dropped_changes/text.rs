//! Tells from the lines and words of a file how much of one side's edit an agent's version has kept. White space does
//! not count, and nor does the place: what was moved to another of the agent's files is kept.

use std::collections::HashSet;

use pcc_merge::line_merge_preferring_ours;

use super::Loss;

/// A resolution may replace this many of the lines that a side added to a file, or more if it keeps at least half.
const MAX_LINES_REPLACED: usize = 5;
/// How the lines begin that a resolution can make unnecessary, and that a linter then wants removed.
const IMPORT_OPENINGS: [&str; 6] = ["import ", "from ", "use ", "using ", "#include", "require "];

/// The lines that the agent has written, or moved to another file, in all files together.
#[derive(Default)]
pub struct NewText {
    lines: HashSet<Vec<u8>>,
    words: HashSet<Vec<u8>>,
}

impl NewText {
    /// Adds the lines of a file that neither side's version of it has.
    pub fn add(&mut self, written: &[u8], sides: [&[u8]; 2]) {
        let [one, other] = sides.map(lines_of);
        for line in lines_of(written) {
            if !one.contains(line) && !other.contains(line) {
                self.words.extend(words_of(line).map(<[u8]>::to_vec));
                self.lines.insert(line.to_vec());
            }
        }
    }
}

/// One side's edit to a file, and the agent's version of that file. A file that is not there is empty.
pub struct Edit<'a> {
    pub base: &'a [u8],
    pub side: &'a [u8],
    pub result: &'a [u8],
    pub new_text: &'a NewText,
}

impl Edit<'_> {
    /// Whether the side's version and the result both seem empty, as files do that are too large to be read.
    pub fn is_unreadable(&self) -> bool {
        self.side.is_empty() && self.result.is_empty()
    }

    /// Whether the side has added lines, and the agent has put all of them into other files.
    pub fn were_added_lines_moved(&self) -> bool {
        let added = self.added_lines();
        !added.is_empty() && added.iter().all(|line| self.new_text.lines.contains(*line))
    }

    /// Judges a result that the agent has edited or merged.
    pub fn loss(&self) -> Option<Loss> {
        let in_result = lines_of(self.result);
        let is_gone =
            |line: &&[u8]| !in_result.contains(line) && !self.new_text.lines.contains(*line);
        let is_import = |line: &[u8]| {
            IMPORT_OPENINGS.iter().any(|opening| line.starts_with(opening.as_bytes()))
        };
        let has_undone_lines =
            lines_of(&self.merged_again()).into_iter().filter(is_gone).any(|line| !is_import(line));

        let replaced = self.replaced_line_count();
        if has_undone_lines || replaced > MAX_LINES_REPLACED.max(self.added_lines().len() / 2) {
            Some(Loss::Dropped)
        } else if replaced > 0 {
            Some(Loss::Replaced)
        } else {
            None
        }
    }

    /// Judges a result that is just the other side's version.
    pub fn loss_where_other_side_was_taken(&self) -> Option<Loss> {
        if self.were_added_lines_moved() {
            return None;
        }
        let [in_base, in_side, in_result] = [self.base, self.side, self.result].map(lines_of);
        if in_side.difference(&in_base).all(|line| in_result.contains(line))
            && in_base.difference(&in_side).all(|line| !in_result.contains(line))
        {
            return None;
        }
        // What both sides have only added can always be kept, unless each wrote the one line of a new file.
        let have_both_only_added =
            in_base.is_subset(&in_side) && in_base.is_subset(&in_result) && in_side.len() > 1;
        if have_both_only_added || lines_of(&self.merged_again()) != in_result {
            return Some(Loss::Dropped);
        }
        self.loss().or(Some(Loss::Replaced))
    }

    /// Merges the side into the result once more. That changes it only where it has the base's lines, and the side has
    /// others.
    fn merged_again(&self) -> Vec<u8> {
        line_merge_preferring_ours([self.base, self.result, self.side])
            .unwrap_or_else(|| self.result.to_vec())
    }

    fn added_lines(&self) -> HashSet<&[u8]> {
        &lines_of(self.side) - &lines_of(self.base)
    }

    /// Counts the added lines with a word that the side has brought into the file, and that the result lacks.
    fn replaced_line_count(&self) -> usize {
        let known: HashSet<_> = words_of(self.base).chain(words_of(self.result)).collect();
        let is_lost = |word: &[u8]| !known.contains(word) && !self.new_text.words.contains(word);
        self.added_lines().into_iter().filter(|line| words_of(line).any(is_lost)).count()
    }
}

fn lines_of(text: &[u8]) -> HashSet<&[u8]> {
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).collect()
}

fn words_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_separator =
        |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_';
    text.split(is_separator).filter(|word| !word.is_empty())
}
