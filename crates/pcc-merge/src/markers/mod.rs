//! Conflict markers. This file writes them as git does, and `parse` reads a text that has them.

mod parse;

use std::time::Instant;

use crate::model::{BASE, Chunk, Merged, OURS, THEIRS};
use crate::text::{Hunk, diff_hunks, split_lines, without_byte_order_mark};

pub use parse::{
    MarkedText, Piece, conflicted_lines, count_inner_markers, raw_text, text_taking_side,
};

/// Git joins conflicts that have no more than this many lines between them.
pub const MAX_LINES_BETWEEN_JOINED_CONFLICTS: usize = 3;
/// The length of a marker, unless the `conflict-marker-size` attribute sets another.
pub const DEFAULT_MARKER_SIZE: usize = 7;

/// A value of git's `merge.conflictStyle`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ConflictStyle {
    #[default]
    Merge,
    Diff3,
    ZealousDiff3,
}

/// How conflicts are written.
#[derive(Clone)]
pub struct Markers {
    pub style: ConflictStyle,
    /// How many times the character of a marker is repeated.
    pub size: usize,
    /// The labels of the base, ours and theirs.
    pub labels: [String; 3],
}

impl Markers {
    /// Returns a merged text with markers around its conflicts, which must consist of whole lines.
    pub(crate) fn render(&self, merged: &Merged, line_ending: &[u8], deadline: Instant) -> Vec<u8> {
        let mut output = Vec::new();
        for chunk in &merged.chunks {
            match chunk {
                Chunk::Clean(text) => output.extend(text),
                Chunk::Conflict(versions) => {
                    let ours = split_lines(&versions[OURS]);
                    let theirs = split_lines(&versions[THEIRS]);
                    let mut next_line = 0;
                    for part in self.narrow_conflict(&ours, &theirs, deadline) {
                        output.extend(ours[next_line..part.old.start].concat());
                        next_line = part.old.end;
                        self.write_conflict(
                            [&versions[BASE], &ours[part.old].concat(), &theirs[part.new].concat()],
                            line_ending,
                            &mut output,
                        );
                    }
                    output.extend(ours[next_line..].concat());
                }
            }
        }
        output
    }

    /// Returns the parts in which the sides differ, as narrowly as the style allows. There is always at least one.
    fn narrow_conflict(&self, ours: &[&[u8]], theirs: &[&[u8]], deadline: Instant) -> Vec<Hunk> {
        let whole = Hunk { old: 0..ours.len(), new: 0..theirs.len() };
        let max_lines_between = match self.style {
            ConflictStyle::Merge => MAX_LINES_BETWEEN_JOINED_CONFLICTS,
            ConflictStyle::ZealousDiff3 => usize::MAX,
            ConflictStyle::Diff3 => return vec![whole],
        };

        let mut parts: Vec<Hunk> = Vec::new();
        for hunk in diff_hunks(ours, theirs, deadline) {
            match parts.last_mut() {
                Some(last) if hunk.old.start - last.old.end <= max_lines_between => {
                    last.extend_over(&hunk);
                }
                _ => parts.push(hunk),
            }
        }
        if parts.is_empty() { vec![whole] } else { parts }
    }

    /// Writes one conflict, given the texts of its base, ours and theirs.
    pub(crate) fn write_conflict(
        &self,
        versions: [&[u8]; 3],
        line_ending: &[u8],
        output: &mut Vec<u8>,
    ) {
        let mut write_section = |character: u8, label: Option<&str>, text: &[u8]| {
            output.extend(std::iter::repeat_n(character, self.size));
            if let Some(label) = label {
                output.push(b' ');
                output.extend(label.as_bytes());
            }
            output.extend(line_ending);
            output.extend(text);
            if !text.is_empty() && !text.ends_with(b"\n") {
                output.extend(line_ending);
            }
        };

        write_section(b'<', Some(&self.labels[OURS]), versions[OURS]);
        if self.style != ConflictStyle::Merge {
            write_section(b'|', Some(&self.labels[BASE]), versions[BASE]);
        }
        write_section(b'=', None, versions[THEIRS]);
        write_section(b'>', Some(&self.labels[THEIRS]), b"");
    }

    /// Returns how many lines of ours and theirs are between markers.
    pub(crate) fn count_conflicted_lines(&self, text: &[u8]) -> usize {
        let mut count = 0;
        let mut last_marker = b'>';
        for line in split_lines(without_byte_order_mark(text)) {
            let (start, rest) = line.split_at(self.size.min(line.len()));
            let is_marker = start.iter().all(|byte| *byte == start[0])
                && rest.first().is_some_and(u8::is_ascii_whitespace);
            let may_come_next = matches!(
                (last_marker, line[0]),
                (b'>', b'<') | (b'<', b'|') | (b'<' | b'|', b'=') | (b'=', b'>')
            );
            if is_marker && may_come_next {
                last_marker = line[0];
            } else if matches!(last_marker, b'<' | b'=') {
                count += 1;
            }
        }
        count
    }
}
