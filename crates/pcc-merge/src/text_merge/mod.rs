//! Merges text whose structure is unknown or gave no answer: a file without a grammar, a comment, a string, or
//! code that the structural merge has refused. Unlike `line_merge`, it tries strategies on the lines that conflict.

mod hunk;
pub mod insertions;
mod policy;
pub mod touching_lines;

use std::collections::HashSet;
use std::ops::Range;

use crate::model::{
    BASE, Merged, OURS, PerSide, Rules, SIDES, Strategy, THEIRS, VERSIONS, side_to_take,
};
use crate::syntax::VOCABULARY;
use crate::text::{Hunk, contains_bytes, diff_hunks, has_words, split_lines};

pub use policy::{apply_policies, policy_resolutions};
use touching_lines::SharedLines;

/// What kind of text is merged, which decides how readily changes to neighbouring lines are combined.
#[derive(Clone, Copy, PartialEq)]
pub enum LineMergeMode {
    /// Code whose structure has been considered already, so that neighbouring changes stay in conflict.
    Code,
    /// A string, or another literal of a language.
    Literal,
    /// A file, or a part of one, of which nothing is known.
    Unknown,
    /// Text for people, in which no line affects another.
    Prose,
}

pub fn merge(texts: [&[u8]; 3], mode: LineMergeMode, rules: &Rules) -> Merged {
    // A part of a file may end in the middle of a line, and a line added after it must not seem to change that one.
    if texts.iter().all(|text| !text.is_empty() && !text.ends_with(b"\n")) {
        let line_ending: &[u8] = if contains_bytes(texts[OURS], b"\r\n") { b"\r\n" } else { b"\n" };
        let completed = texts.map(|text| [text, line_ending].concat());
        let mut merged = merge_whole_lines(completed.each_ref().map(Vec::as_slice), mode, rules);
        if merged.strip_final_line_ending(line_ending) {
            return merged;
        }
    }
    merge_whole_lines(texts, mode, rules)
}

/// A hunk of the diff from the base to one side.
struct SideHunk {
    side: usize,
    hunk: Hunk,
}

fn merge_whole_lines(texts: [&[u8]; 3], mode: LineMergeMode, rules: &Rules) -> Merged {
    let lines = texts.map(split_lines);
    let mut changes = Vec::new();
    for side in SIDES {
        let hunks = diff_hunks(&lines[BASE], &lines[side], rules.deadline);
        changes.extend(hunks.into_iter().map(|hunk| SideHunk { side, hunk }));
    }
    changes.sort_by_key(|change| (change.hunk.old.start, change.hunk.old.end));

    let mut merged = Merged::default();
    let mut next_line = 0;
    let mut remaining = &changes[..];
    while !remaining.is_empty() {
        let group = HunkGroup::at_start_of(remaining, &lines);
        remaining = &remaining[group.changes.len()..];
        merged.push(&lines[BASE][next_line..group.in_base.start].concat());
        merged.append(group.merge(mode, rules));
        next_line = group.in_base.end;
    }
    merged.push(&lines[BASE][next_line..].concat());
    merged
}

/// Hunks that overlap or touch in the base.
struct HunkGroup<'a> {
    lines: &'a [Vec<&'a [u8]>; 3],
    changes: &'a [SideHunk],
    in_base: Range<usize>,
}

impl<'a> HunkGroup<'a> {
    fn at_start_of(changes: &'a [SideHunk], lines: &'a [Vec<&'a [u8]>; 3]) -> Self {
        let mut in_base = changes[0].hunk.old.clone();
        let mut count = 0;
        while let Some(next) = changes.get(count)
            && next.hunk.old.start <= in_base.end
        {
            in_base.end = in_base.end.max(next.hunk.old.end);
            count += 1;
        }
        Self { lines, changes: &changes[..count], in_base }
    }

    fn new_lines(&self, change: &SideHunk) -> &'a [&'a [u8]] {
        &self.lines[change.side][change.hunk.new.clone()]
    }

    /// Returns the group's part of the base, with the changes of the given sides applied.
    fn text_with_changes_of(&self, sides: &[usize]) -> Vec<u8> {
        let mut text = Vec::new();
        let mut next_line = self.in_base.start;
        for change in self.changes.iter().filter(|change| sides.contains(&change.side)) {
            text.extend(self.lines[BASE][next_line..change.hunk.old.start].concat());
            text.extend(self.new_lines(change).concat());
            next_line = change.hunk.old.end;
        }
        text.extend(self.lines[BASE][next_line..self.in_base.end].concat());
        text
    }

    fn merge(&self, mode: LineMergeMode, rules: &Rules) -> Merged {
        let versions = VERSIONS.map(|version| self.text_with_changes_of(&[version]));
        let versions = versions.each_ref().map(Vec::as_slice);
        if let Some(side) = side_to_take(&versions) {
            let mut merged = Merged::default();
            merged.push(versions[side]);
            return merged;
        }

        // A comment that a tool obeys is not prose.
        let is_prose = mode == LineMergeMode::Prose
            && !SIDES.iter().any(|side| has_directive(versions[*side]));
        let mut resolutions = hunk::resolutions(versions, is_prose, rules.deadline);
        if mode == LineMergeMode::Unknown {
            for (strategy, _) in &mut resolutions {
                if *strategy == Strategy::Contains {
                    *strategy = Strategy::AdjacentLines;
                }
            }
        }
        if let Some((strategy, text)) = self.keep_both_changes(versions, mode) {
            let strategy = if is_prose { Strategy::Prose } else { strategy };
            let safer = resolutions.iter().take_while(|(other, _)| *other == Strategy::Contains);
            resolutions.insert(safer.count(), (strategy, text));
        }

        if is_prose
            && rules.is_for_testing()
            && !self.lines[BASE].is_empty()
            && let Some(text) =
                touching_lines::merge(versions, SharedLines::AllowFew, rules.deadline)
        {
            resolutions.push((Strategy::AdjacentLines, text));
        }

        match resolutions.into_iter().find(|(strategy, _)| rules.allow(*strategy)) {
            Some((strategy, text)) => Merged::resolved_by(strategy, &text),
            None => Merged::conflict(versions),
        }
    }

    /// Returns the text with both sides' changes next to each other, if they only touch or are both insertions.
    fn keep_both_changes(
        &self,
        versions: [&[u8]; 3],
        mode: LineMergeMode,
    ) -> Option<(Strategy, Vec<u8>)> {
        if mode == LineMergeMode::Code {
            return None;
        }
        let is_prose = mode == LineMergeMode::Prose;
        if self.changes_only_touch(is_prose) {
            if self.adds_row_in_old_format() || self.both_wrote_same_line() {
                return None;
            }
            return Some((Strategy::AdjacentLines, self.text_with_changes_of(&SIDES)));
        }

        let has_base = !self.lines[BASE].is_empty();
        if self.in_base.is_empty() && (has_base || mode == LineMergeMode::Unknown) {
            let text = insertions::join_lines(versions[OURS], versions[THEIRS], is_prose)?;
            return Some((Strategy::BothInserted, text));
        }
        None
    }

    /// Whether no two hunks overlap. Outside prose, a hunk must also not both change lines and add more.
    fn changes_only_touch(&self, is_prose: bool) -> bool {
        let only_touch = |pair: &[SideHunk]| {
            let first = &pair[0].hunk.old;
            let second = &pair[1].hunk.old;
            first.end <= second.start && !(first.is_empty() && second.is_empty())
        };
        let changes_and_adds = |SideHunk { hunk, .. }: &SideHunk| {
            !hunk.old.is_empty() && hunk.old.len() < hunk.new.len()
        };
        self.changes.windows(2).all(only_touch)
            && (is_prose || !self.changes.iter().any(changes_and_adds))
    }

    /// Whether both sides wrote the same line, each in a different place.
    fn both_wrote_same_line(&self) -> bool {
        let mut written = PerSide::<HashSet<&[u8]>>::default();
        for change in self.changes {
            for line in self.new_lines(change).iter().filter(|line| has_words(line)) {
                let line = line.trim_ascii();
                written[change.side].insert(line.strip_suffix(b",").unwrap_or(line));
            }
        }
        !written[OURS].is_disjoint(&written[THEIRS])
    }

    /// Whether one side rewrote the rows of a table, perhaps for other columns, and a row like the old ones was added.
    fn adds_row_in_old_format(&self) -> bool {
        let mut hunks = self.changes.iter().map(|change| &change.hunk);
        let Some(rewrite) = hunks.find(|hunk| hunk.old.len() > 1 && !hunk.new.is_empty()) else {
            return false;
        };
        let old_rows = &self.lines[BASE][rewrite.old.clone()];
        let insertions = self.changes.iter().filter(|change| change.hunk.old.is_empty());
        let added_rows: Vec<_> = insertions.flat_map(|change| self.new_lines(change)).collect();

        b",;|\t".iter().any(|&separator| {
            let count_in = |row: &[u8]| memchr::memchr_iter(separator, row.trim_ascii()).count();
            let old_count = count_in(old_rows[0]);
            old_count > 0
                && old_rows.iter().all(|row| count_in(row) == old_count)
                && added_rows.iter().any(|row| count_in(row) == old_count)
        })
    }
}

/// Whether a comment has an instruction for a tool, such as a linter.
fn has_directive(comment: &[u8]) -> bool {
    VOCABULARY.directives.iter().any(|directive| contains_bytes(comment, directive))
}
