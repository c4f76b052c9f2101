//! Writes conflicts as git does, and measures those of a text.

use std::time::Instant;

use crate::chunk::{BASE, Chunk, Merged, OURS, THEIRS};
use crate::diff::{Hunk, hunks, lines};

/// Git joins conflicts that have no more than this many lines between them.
const MAX_SHARED: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Merge,
    Diff3,
    ZealousDiff3,
}

#[derive(Clone)]
pub struct Markers {
    pub style: Style,
    pub size: usize,
    /// Base, ours, theirs.
    pub labels: [String; 3],
}

impl Markers {
    /// The conflicts must be of whole lines.
    pub fn write(&self, merged: &Merged, line_end: &[u8], deadline: Instant) -> Vec<u8> {
        let mut out = Vec::new();
        for chunk in &merged.chunks {
            match chunk {
                Chunk::Clean(text) => out.extend(text),
                Chunk::Conflict(sides) => {
                    let ours = lines(&sides[OURS]);
                    let theirs = lines(&sides[THEIRS]);
                    let mut done = 0;
                    for part in self.parts(&ours, &theirs, deadline) {
                        out.extend(ours[done..part.old.start].concat());
                        done = part.old.end;
                        self.write_one(
                            [&sides[BASE], &ours[part.old].concat(), &theirs[part.new].concat()],
                            line_end,
                            &mut out,
                        );
                    }
                    out.extend(ours[done..].concat());
                }
            }
        }
        out
    }

    /// What differs between the sides, as narrowly as the style allows. Never nothing.
    fn parts(&self, ours: &[&[u8]], theirs: &[&[u8]], deadline: Instant) -> Vec<Hunk> {
        let mut parts: Vec<Hunk> = Vec::new();
        for hunk in hunks(ours, theirs, deadline).into_iter().filter(|_| self.style != Style::Diff3)
        {
            match parts.last_mut() {
                Some(last)
                    if self.style != Style::Merge
                        || hunk.old.start - last.old.end <= MAX_SHARED =>
                {
                    (last.old.end, last.new.end) = (hunk.old.end, hunk.new.end);
                }
                _ => parts.push(hunk),
            }
        }
        if parts.is_empty() {
            vec![Hunk { old: 0..ours.len(), new: 0..theirs.len() }]
        } else {
            parts
        }
    }

    pub(crate) fn write_one(&self, sides: [&[u8]; 3], line_end: &[u8], out: &mut Vec<u8>) {
        let label = |side: usize| format!(" {}", self.labels[side]);
        let base = (self.style != Style::Merge).then(|| (b'|', label(BASE), sides[BASE]));
        let sections = [
            Some((b'<', label(OURS), sides[OURS])),
            base,
            Some((b'=', String::new(), sides[THEIRS])),
            Some((b'>', label(THEIRS), &[][..])),
        ];
        for (sign, label, text) in sections.into_iter().flatten() {
            let closing = if text.is_empty() || text.ends_with(b"\n") { &[] } else { line_end };
            out.extend(
                [&vec![sign; self.size], label.as_bytes(), line_end, text, closing].concat(),
            );
        }
    }

    /// How many lines of ours and theirs stand between markers.
    pub fn conflicted_lines(&self, text: &[u8]) -> usize {
        let mut count = 0;
        let mut section = b'>';
        for line in lines(text.strip_prefix(crate::BYTE_ORDER_MARK).unwrap_or(text)) {
            let (signs, rest) = line.split_at(self.size.min(line.len()));
            let is_a_marker = signs.iter().all(|sign| *sign == signs[0])
                && rest.first().is_some_and(u8::is_ascii_whitespace);
            match (section, line[0]) {
                (b'>', b'<') | (b'<', b'|') | (b'<' | b'|', b'=') | (b'=', b'>') if is_a_marker => {
                    section = line[0]
                }
                _ => count += usize::from(b"<=".contains(&section)),
            }
        }
        count
    }
}
