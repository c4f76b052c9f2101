//! Combines changes that touch and do not overlap, where a change of indentation is no change to a line. That keeps
//! what one side put before, after or among the lines that the other side replaced or wrapped in a block.
//!
//! Nothing here shows that the result works, so it is only ever proposed for testing.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Instant;

use crate::model::{BASE, OURS, PerSide, SIDES, THEIRS, other_side, side_to_take};
use crate::text::{diff_hunks, has_words, is_blank, offset_in, split_lines, unchanged_pairs};

/// A shorter line, such as `else:`, is written by both sides by chance.
const MIN_TELLING_LINE_BYTES: usize = 12;

/// Whether a line that both sides wrote may be in the result twice.
#[derive(Clone, Copy, PartialEq)]
pub enum SharedLines {
    Refuse,
    /// It may, if most of what each side wrote is its own.
    AllowFew,
}

/// A line that is not blank.
#[derive(Clone, Copy)]
struct Line<'a> {
    blank_lines_above: &'a [u8],
    indent: &'a [u8],
    /// The rest of the line, with its line ending.
    content: &'a [u8],
}

/// One side's replacement of some of the base's lines. Either range may be empty.
struct Edit {
    side: usize,
    old: Range<usize>,
    new: Range<usize>,
}

/// Merges three texts of whole lines. Returns `None` if the changes overlap, or have no certain place.
pub fn merge(texts: [&[u8]; 3], shared: SharedLines, deadline: Instant) -> Option<Vec<u8>> {
    let merger = Merger::new(texts, deadline);
    if merger.would_double_lines(shared) || !merger.edits.windows(2).all(|pair| merger.fit(pair)) {
        return None;
    }
    let mut text = merger.write()?;
    text.extend(longest_changed(texts.map(blank_lines_at_end)));
    Some(text)
}

struct Merger<'a> {
    lines: [Vec<Line<'a>>; 3],
    /// For each line of the base, its index on a side that still has it.
    kept: PerSide<Vec<Option<usize>>>,
    /// The edits are in the order of the result. One that both sides made is listed once.
    edits: Vec<Edit>,
}

impl<'a> Merger<'a> {
    fn new(texts: [&'a [u8]; 3], deadline: Instant) -> Self {
        let lines = texts.map(lines_of);
        let contents =
            lines.each_ref().map(|lines| lines.iter().map(|line| line.content).collect::<Vec<_>>());

        let mut kept = PerSide::from_fn(|_| vec![None; lines[BASE].len()]);
        let mut edits = Vec::new();
        for side in SIDES {
            let hunks = diff_hunks(&contents[BASE], &contents[side], deadline);
            for (in_base, in_side) in unchanged_pairs(&hunks, lines[BASE].len()) {
                kept[side][in_base] = Some(in_side);
            }
            edits.extend(hunks.into_iter().map(|hunk| Edit { side, old: hunk.old, new: hunk.new }));
        }

        let mut merger = Self { lines, kept, edits: Vec::new() };
        edits.sort_by_key(|edit| (edit.old.start, edit.old.end, merger.rank_at_one_place(edit)));
        edits.dedup_by_key(|edit| (edit.old.clone(), &contents[edit.side][edit.new.clone()]));
        merger.edits = edits;
        merger
    }

    fn new_lines(&self, edit: &Edit) -> &[Line<'a>] {
        &self.lines[edit.side][edit.new.clone()]
    }

    /// Returns by how much a side has indented a line of the base further, if it still has that line.
    fn indent_change(&self, side: usize, in_base: usize) -> Option<isize> {
        let in_side = (*self.kept[side].get(in_base)?)?;
        let width = |version: usize, index: usize| self.lines[version][index].indent.len() as isize;
        Some(width(side, in_side) - width(BASE, in_base))
    }

    /// Returns [`Self::indent_change`] for the lines above and below an edit. The text's edges count as unchanged.
    fn indent_changes_around(&self, side: usize, old: &Range<usize>) -> [isize; 2] {
        let above = old.start.checked_sub(1).and_then(|index| self.indent_change(side, index));
        [above.unwrap_or(0), self.indent_change(side, old.end).unwrap_or(0)]
    }

    /// Orders insertions at one place. One that continues the block above comes first, as does one that closes a block
    /// around old lines. One that opens such a block comes last. So the other side's lines stay outside a new block.
    fn rank_at_one_place(&self, edit: &Edit) -> (isize, isize) {
        let [above, below] = self.indent_changes_around(edit.side, &edit.old);
        let depth = self.new_lines(edit).first().map_or(0, |line| line.indent.len() as isize);
        ((below - above).signum(), above.min(below) - depth)
    }

    /// Whether two edits that follow each other can both be made.
    fn fit(&self, pair: &[Edit]) -> bool {
        let [first, second] = pair else { return true };
        if first.side == second.side || first.old.end < second.old.start {
            return true;
        }
        // What stands next to deleted lines may belong to them, and so does what is indented below replaced ones.
        let removed = &self.lines[BASE][first.old.clone()];
        let least_indent = removed.iter().map(|line| line.indent.len()).min();
        let continues_removed_lines = least_indent
            .zip(self.new_lines(second).first())
            .is_some_and(|(least, line)| line.indent.len() > least);
        first.old.end == second.old.start
            && !first.new.is_empty()
            && !second.new.is_empty()
            && !continues_removed_lines
    }

    fn would_double_lines(&self, shared: SharedLines) -> bool {
        let mut written = PerSide::<HashSet<&[u8]>>::default();
        for edit in &self.edits {
            let contents = self.new_lines(edit).iter().map(|line| line.content.trim_ascii());
            written[edit.side].extend(contents.filter(|content| has_words(content)));
        }
        let common: Vec<_> = written[OURS].intersection(&written[THEIRS]).collect();
        match shared {
            SharedLines::Refuse => common.iter().any(|line| line.len() >= MIN_TELLING_LINE_BYTES),
            SharedLines::AllowFew => {
                !common.is_empty() && written.iter().any(|lines| lines.len() <= common.len())
            }
        }
    }

    fn write(&self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        let mut next_line = 0;
        let mut previous: Option<&Edit> = None;
        for edit in &self.edits {
            for index in next_line..edit.old.start {
                self.write_old_line(index, &mut text)?;
            }
            // The side that wrote the lines above may have ended them with a blank line.
            let above = previous.filter(|previous| previous.old.end == edit.old.start);
            let gap = above.and_then(|above| self.lines[above.side].get(above.new.end));
            self.write_edit(edit, gap.map_or(b"", |line| line.blank_lines_above), &mut text)?;
            next_line = edit.old.end;
            previous = Some(edit);
        }
        for index in next_line..self.lines[BASE].len() {
            self.write_old_line(index, &mut text)?;
        }
        Some(text)
    }

    fn write_old_line(&self, index: usize, text: &mut Vec<u8>) -> Option<()> {
        let versions = [
            self.lines[BASE][index],
            self.lines[OURS][self.kept[OURS][index]?],
            self.lines[THEIRS][self.kept[THEIRS][index]?],
        ];
        let indents = versions.map(|line| line.indent);
        text.extend(longest_changed(versions.map(|line| line.blank_lines_above)));
        text.extend(indents[side_to_take(&indents)?]);
        text.extend(versions[BASE].content);
        Some(())
    }

    /// Returns how much further inserted lines must be indented. At the edge of a new block they stay outside it.
    /// Returns `None` beside a line that has left its block, or if the lines continue one that is inside the new block.
    fn shift_of_insertion(&self, edit: &Edit) -> Option<isize> {
        let [above, below] = self.indent_changes_around(other_side(edit.side), &edit.old);
        if above == below {
            return Some(above);
        }
        let next = self.lines[BASE].get(edit.old.end).or(self.lines[BASE].first())?;
        let is_deeper = self.new_lines(edit).first()?.indent.len() > next.indent.len();
        if above.min(below) < 0 || above > below && is_deeper {
            None
        } else {
            Some(above.min(below))
        }
    }

    /// Writes an edit's lines, indented further if the other side has put that place inside a new block.
    fn write_edit(&self, edit: &Edit, least_gap: &[u8], text: &mut Vec<u8>) -> Option<()> {
        let other = other_side(edit.side);
        let mut changes = edit.old.clone().filter_map(|index| self.indent_change(other, index));
        let shift = match changes.next() {
            Some(shift) if changes.all(|change| change == shift) => shift,
            Some(_) => return None,
            None if edit.old.is_empty() => self.shift_of_insertion(edit)?,
            None => 0,
        };
        let mut indents = self.lines[other].iter().filter_map(|line| line.indent.first());
        let filler = indents.next().copied().unwrap_or(b' ');

        for (number, line) in self.new_lines(edit).iter().enumerate() {
            let needs_gap = number == 0 && least_gap.len() > line.blank_lines_above.len();
            text.extend(if needs_gap { least_gap } else { line.blank_lines_above });
            let mut indent = line.indent.to_vec();
            indent.resize(indent.len().checked_add_signed(shift)?, filler);
            text.extend(indent);
            text.extend(line.content);
        }
        Some(())
    }
}

fn lines_of(text: &[u8]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut previous_end = 0;
    for line in split_lines(text).into_iter().filter(|line| !is_blank(line)) {
        let start = offset_in(text, line);
        let (indent, content) = line.split_at(line.len() - line.trim_ascii_start().len());
        lines.push(Line { blank_lines_above: &text[previous_end..start], indent, content });
        previous_end = start + line.len();
    }
    lines
}

fn blank_lines_at_end(text: &[u8]) -> &[u8] {
    let end = lines_of(text).last().map(|line| offset_in(text, line.content) + line.content.len());
    &text[end.unwrap_or(0)..]
}

/// Merges the versions of some blank lines.
fn longest_changed(versions: [&[u8]; 3]) -> &[u8] {
    let longer = if versions[THEIRS].len() > versions[OURS].len() { THEIRS } else { OURS };
    versions[side_to_take(&versions).unwrap_or(longer)]
}
