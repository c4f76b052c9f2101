//! What each side changed, by lines, and which of those changes touch one of the other side's.
//!
//! Changes that touch are what git reports as a conflict. Here they form a *contest*. The structural merge answers for
//! every change in a contest, while changes that lie apart are combined as git would combine them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{hunks, lines, squeezed_hash};

/// A line that is longer than this is not followed to another place.
const MAX_LINE_BYTES: usize = 500;

/// Whole lines of an old text that became whole lines of a new one.
pub struct LineChange {
    pub old_rows: Range<usize>,
    pub new_rows: Range<usize>,
    pub old_bytes: Range<usize>,
    pub new_bytes: Range<usize>,
    /// The number of the contest that it is in.
    pub contest: Option<usize>,
}

pub fn line_changes(old: &[u8], new: &[u8], deadline: Instant) -> Vec<LineChange> {
    let old_lines = lines(old);
    let new_lines = lines(new);
    let bytes = |text: &[u8], lines: &[&[u8]], rows: &Range<usize>| {
        let start = |row: usize| {
            lines.get(row).map_or(text.len(), |line| line.as_ptr().addr() - text.as_ptr().addr())
        };
        start(rows.start)..start(rows.end)
    };
    let changes = hunks(&old_lines, &new_lines, deadline).into_iter().map(|hunk| LineChange {
        old_bytes: bytes(old, &old_lines, &hunk.old),
        new_bytes: bytes(new, &new_lines, &hunk.new),
        old_rows: hunk.old,
        new_rows: hunk.new,
        contest: None,
    });
    changes.collect()
}

/// Tells where the lines of one text stand in another.
pub struct LineMap<'a> {
    old: &'a [u8],
    pub changes: Vec<LineChange>,
    /// Where each changed line of the new text begins, unless several have its text. Such a line may have been moved.
    moved: HashMap<&'a [u8], Option<usize>>,
}

impl<'a> LineMap<'a> {
    pub fn between(old: &'a [u8], new: &'a [u8], deadline: Instant) -> Self {
        let changes = line_changes(old, new, deadline);
        let mut moved = HashMap::new();
        for line in changes.iter().flat_map(|change| lines(&new[change.new_bytes.clone()])) {
            let start = line.as_ptr().addr() - new.as_ptr().addr();
            moved.entry(line).and_modify(|it| *it = None).or_insert(Some(start));
        }
        Self { old, changes, moved }
    }

    /// Where a byte of the old text stands in the new one, unless its line was changed.
    pub fn follow(&self, byte: usize) -> Option<usize> {
        let count = self.changes.partition_point(|change| change.old_bytes.start <= byte);
        let Some(last) = self.changes[..count].last() else { return Some(byte) };
        if let Some(distance) = byte.checked_sub(last.old_bytes.end) {
            return Some(last.new_bytes.end + distance);
        }
        let near = byte.saturating_sub(MAX_LINE_BYTES)..self.old.len().min(byte + MAX_LINE_BYTES);
        let start = memchr::memrchr(b'\n', &self.old[near.start..byte])
            .map_or(near.start, |at| near.start + at + 1);
        let end =
            memchr::memchr(b'\n', &self.old[byte..near.end]).map_or(near.end, |at| byte + at + 1);
        Some((*self.moved.get(&self.old[start..end])?)? + byte - start)
    }
}

pub struct Edits<'a> {
    texts: [&'a [u8]; 3],
    /// Of ours, then of theirs.
    changes: [Vec<LineChange>; 2],
    /// The lines that ours wrote, and those that theirs did.
    written: [OnceCell<Vec<Range<usize>>>; 2],
    /// The lines before and after each change that both sides made alike.
    pub common: Vec<[&'a [u8]; 2]>,
    /// False if git found a conflict only because it lined the versions up in another way.
    pub has_contests: bool,
}

impl<'a> Edits<'a> {
    pub fn of(texts: [&'a [u8]; 3], deadline: Instant) -> Self {
        let mut changes =
            [OURS, THEIRS].map(|side| line_changes(texts[BASE], texts[side], deadline));
        let mut all: Vec<(usize, &mut LineChange)> = Vec::new();
        for (side, own) in [OURS, THEIRS].into_iter().zip(&mut changes) {
            all.extend(own.iter_mut().map(|change| (side, change)));
        }
        all.sort_by_key(|(_, change)| change.old_rows.start);
        let mut common = Vec::new();
        let mut contests = 0;
        let mut rest = &mut all[..];
        while !rest.is_empty() {
            let mut end = rest[0].1.old_rows.end;
            let mut count = 0;
            while let Some((_, next)) = rest.get(count).filter(|(_, it)| it.old_rows.start <= end) {
                end = end.max(next.old_rows.end);
                count += 1;
            }
            let group;
            (group, rest) = rest.split_at_mut(count);
            let new =
                |(side, change): &(usize, &mut LineChange)| &texts[*side][change.new_bytes.clone()];
            match &*group {
                [_] => {}
                [one, other] if one.1.old_rows == other.1.old_rows && new(one) == new(other) => {
                    common.push([&texts[BASE][one.1.old_bytes.clone()], new(one)]);
                }
                _ => {
                    for (_, change) in group {
                        change.contest = Some(contests);
                    }
                    contests += 1;
                }
            }
        }
        Self { texts, changes, written: Default::default(), common, has_contests: contests > 0 }
    }

    pub fn by(&self, side: usize) -> &[LineChange] {
        &self.changes[side - 1]
    }

    /// A side's changes that have lines in a range of its own text, or that removed lines from inside that range.
    pub fn in_new(&self, side: usize, range: &Range<usize>) -> &[LineChange] {
        overlapping(self.by(side), range, |change| &change.new_bytes)
    }

    /// A side's changes that had lines in a range of the base, or that added lines inside that range.
    pub fn in_old(&self, side: usize, range: &Range<usize>) -> &[LineChange] {
        overlapping(self.by(side), range, |change| &change.old_bytes)
    }

    /// Whether a side wrote the line that holds a byte of its text, and did more to it than change its white space.
    pub fn is_new(&self, side: usize, byte: usize) -> bool {
        let written = self.written[side - 1].get_or_init(|| self.lines_written_by(side));
        let count = written.partition_point(|line| line.start <= byte);
        written[..count].last().is_some_and(|line| line.contains(&byte))
    }

    fn lines_written_by(&self, side: usize) -> Vec<Range<usize>> {
        let text = self.texts[side];
        let mut written = Vec::new();
        for change in self.by(side) {
            let old = lines(&self.texts[BASE][change.old_bytes.clone()]);
            let mut unmatched: HashMap<u64, usize> = HashMap::new();
            for line in old {
                *unmatched.entry(squeezed_hash(line)).or_default() += 1;
            }
            for line in lines(&text[change.new_bytes.clone()]) {
                let start = line.as_ptr().addr() - text.as_ptr().addr();
                match unmatched.get_mut(&squeezed_hash(line)) {
                    Some(count @ 1..) => *count -= 1,
                    _ => written.push(start..start + line.len()),
                }
            }
        }
        written
    }

    /// Whether a side's change to a range of the base touches one of the other side's.
    pub fn is_contested(&self, side: usize, old: &Range<usize>) -> bool {
        !self.has_contests || self.in_old(side, old).iter().any(|change| change.contest.is_some())
    }
}

fn overlapping<'a>(
    changes: &'a [LineChange],
    range: &Range<usize>,
    bytes: impl Fn(&LineChange) -> &Range<usize>,
) -> &'a [LineChange] {
    let first = changes.partition_point(|change| bytes(change).end <= range.start);
    let count = changes[first..].partition_point(|change| bytes(change).start < range.end);
    &changes[first..first + count]
}
