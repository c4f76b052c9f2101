//! The lines that each side changed, and which of those changes touch a change of the other side.
//!
//! Changes that touch are what git reports as a conflict, so a group of them is called a *line conflict*. The
//! structural merge must justify every change in a line conflict. Changes that lie apart are combined as git would
//! combine them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use crate::model::{BASE, PerSide, SIDES};
use crate::text::{Hunk, diff_hunks, hash_without_whitespace, offset_in, split_lines};

/// A line that is longer than this is not followed to another place.
const MAX_LINE_BYTES: usize = 500;

/// Whole lines of an old text that became whole lines of a new one.
pub struct LineChange {
    pub old_rows: Range<usize>,
    pub new_rows: Range<usize>,
    pub old_bytes: Range<usize>,
    pub new_bytes: Range<usize>,
    /// The number of the line conflict that this change is in.
    pub line_conflict: Option<usize>,
}

pub fn diff_line_changes(old: &[u8], new: &[u8], deadline: Instant) -> Vec<LineChange> {
    let old_lines = split_lines(old);
    let new_lines = split_lines(new);
    let byte_range = |text: &[u8], lines: &[&[u8]], rows: &Range<usize>| {
        let start_of = |row: usize| lines.get(row).map_or(text.len(), |line| offset_in(text, line));
        start_of(rows.start)..start_of(rows.end)
    };
    let to_change = |hunk: Hunk| LineChange {
        old_bytes: byte_range(old, &old_lines, &hunk.old),
        new_bytes: byte_range(new, &new_lines, &hunk.new),
        old_rows: hunk.old,
        new_rows: hunk.new,
        line_conflict: None,
    };
    diff_hunks(&old_lines, &new_lines, deadline).into_iter().map(to_change).collect()
}

/// Maps offsets in an old text to offsets in a new one.
pub struct LineMap<'a> {
    old: &'a [u8],
    pub changes: Vec<LineChange>,
    /// The offset of each changed line of the new text, which may have been moved there. It is `None` for a line
    /// that occurs several times.
    changed_lines: HashMap<&'a [u8], Option<usize>>,
}

impl<'a> LineMap<'a> {
    pub fn between(old: &'a [u8], new: &'a [u8], deadline: Instant) -> Self {
        let changes = diff_line_changes(old, new, deadline);
        let mut changed_lines = HashMap::new();
        for line in changes.iter().flat_map(|change| split_lines(&new[change.new_bytes.clone()])) {
            changed_lines
                .entry(line)
                .and_modify(|offset| *offset = None)
                .or_insert(Some(offset_in(new, line)));
        }
        Self { old, changes, changed_lines }
    }

    /// Returns where a byte of the old text is in the new one, unless its line was changed.
    pub fn new_offset(&self, offset: usize) -> Option<usize> {
        let count = self.changes.partition_point(|change| change.old_bytes.start <= offset);
        let Some(last_change) = self.changes[..count].last() else { return Some(offset) };
        if let Some(distance) = offset.checked_sub(last_change.old_bytes.end) {
            return Some(last_change.new_bytes.end + distance);
        }

        let earliest = offset.saturating_sub(MAX_LINE_BYTES);
        let latest = self.old.len().min(offset + MAX_LINE_BYTES);
        let line_start = memchr::memrchr(b'\n', &self.old[earliest..offset])
            .map_or(earliest, |newline| earliest + newline + 1);
        let line_end = memchr::memchr(b'\n', &self.old[offset..latest])
            .map_or(latest, |newline| offset + newline + 1);
        let new_line_start = self.changed_lines.get(&self.old[line_start..line_end]).copied()??;
        Some(new_line_start + offset - line_start)
    }
}

/// The changes that ours and theirs made to the lines of the base.
pub struct SideChanges<'a> {
    texts: [&'a [u8]; 3],
    changes: PerSide<Vec<LineChange>>,
    /// The byte ranges of the lines that each side wrote.
    written_lines: PerSide<OnceCell<Vec<Range<usize>>>>,
    /// The old and the new text of each change that both sides made alike.
    pub identical_changes: Vec<[&'a [u8]; 2]>,
    /// This is false if git found a conflict only because it aligned the versions in another way.
    pub has_line_conflicts: bool,
}

impl<'a> SideChanges<'a> {
    pub fn new(texts: [&'a [u8]; 3], deadline: Instant) -> Self {
        let mut sorted = Vec::new();
        for side in SIDES {
            let changes = diff_line_changes(texts[BASE], texts[side], deadline);
            sorted.extend(changes.into_iter().map(|change| (side, change)));
        }
        sorted.sort_by_key(|(_, change)| change.old_rows.start);

        let new_text = |side: usize, change: &LineChange| &texts[side][change.new_bytes.clone()];
        let mut changes = PerSide::<Vec<LineChange>>::default();
        let mut identical_changes = Vec::new();
        let mut conflict_count = 0;
        let mut sorted = sorted.into_iter().peekable();
        while let Some((side, first)) = sorted.next() {
            let mut end = first.old_rows.end;
            let mut group = vec![(side, first)];
            while let Some((side, next)) = sorted.next_if(|(_, next)| next.old_rows.start <= end) {
                end = end.max(next.old_rows.end);
                group.push((side, next));
            }

            let mut line_conflict = None;
            if let [(side, one), (other_side, other)] = &group[..]
                && one.old_rows == other.old_rows
                && new_text(*side, one) == new_text(*other_side, other)
            {
                identical_changes.push([&texts[BASE][one.old_bytes.clone()], new_text(*side, one)]);
            } else if group.len() > 1 {
                line_conflict = Some(conflict_count);
                conflict_count += 1;
            }
            for (side, change) in group {
                changes[side].push(LineChange { line_conflict, ..change });
            }
        }

        Self {
            texts,
            changes,
            written_lines: PerSide::default(),
            identical_changes,
            has_line_conflicts: conflict_count > 0,
        }
    }

    pub fn made_by(&self, side: usize) -> &[LineChange] {
        &self.changes[side]
    }

    /// Returns a side's changes that have lines in a range of its own text, or that removed lines from that range.
    pub fn in_side_range(&self, side: usize, range: &Range<usize>) -> &[LineChange] {
        overlapping(self.made_by(side), range, |change| &change.new_bytes)
    }

    /// Returns a side's changes that had lines in a range of the base, or that added lines inside that range.
    pub fn in_base_range(&self, side: usize, range: &Range<usize>) -> &[LineChange] {
        overlapping(self.made_by(side), range, |change| &change.old_bytes)
    }

    /// Whether a side wrote the line at an offset of its text, and did more to it than change its white space.
    pub fn is_on_new_line(&self, side: usize, offset: usize) -> bool {
        let written = self.written_lines[side].get_or_init(|| self.lines_written_by(side));
        let count = written.partition_point(|line| line.start <= offset);
        written[..count].last().is_some_and(|line| line.contains(&offset))
    }

    fn lines_written_by(&self, side: usize) -> Vec<Range<usize>> {
        let text = self.texts[side];
        let mut written = Vec::new();
        for change in self.made_by(side) {
            let mut unmatched: HashMap<u64, usize> = HashMap::new();
            for old_line in split_lines(&self.texts[BASE][change.old_bytes.clone()]) {
                *unmatched.entry(hash_without_whitespace(old_line)).or_default() += 1;
            }
            for line in split_lines(&text[change.new_bytes.clone()]) {
                let start = offset_in(text, line);
                match unmatched.get_mut(&hash_without_whitespace(line)) {
                    Some(count @ 1..) => *count -= 1,
                    _ => written.push(start..start + line.len()),
                }
            }
        }
        written
    }

    /// Whether a side's change to a range of the base touches a change of the other side.
    pub fn is_in_line_conflict(&self, side: usize, in_base: &Range<usize>) -> bool {
        !self.has_line_conflicts
            || self.in_base_range(side, in_base).iter().any(|change| change.line_conflict.is_some())
    }
}

fn overlapping<'a>(
    changes: &'a [LineChange],
    range: &Range<usize>,
    bytes_of: impl Fn(&LineChange) -> &Range<usize>,
) -> &'a [LineChange] {
    let first = changes.partition_point(|change| bytes_of(change).end <= range.start);
    let count = changes[first..].partition_point(|change| bytes_of(change).start < range.end);
    &changes[first..first + count]
}
