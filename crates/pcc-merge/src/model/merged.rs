//! A merged text while it is being built: clean chunks, the conflicts between them, and the strategies used.

use std::collections::BTreeSet;

use super::{OURS, Strategy, THEIRS};

#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Clean(Vec<u8>),
    /// The texts of the base, ours and theirs.
    Conflict([Vec<u8>; 3]),
}

#[derive(Clone, Default)]
pub struct Merged {
    pub chunks: Vec<Chunk>,
    pub strategies: BTreeSet<Strategy>,
}

impl Merged {
    /// Returns a text without conflicts that one strategy made.
    pub fn resolved_by(strategy: Strategy, text: &[u8]) -> Self {
        Self { chunks: vec![Chunk::Clean(text.to_vec())], strategies: BTreeSet::from([strategy]) }
    }

    /// Returns a text that is one conflict from start to end.
    pub fn conflict(versions: [&[u8]; 3]) -> Self {
        let mut merged = Self::default();
        merged.push_conflict(versions);
        merged
    }

    /// Returns a text that has no chunks yet.
    pub fn with_strategies(strategies: BTreeSet<Strategy>) -> Self {
        Self { chunks: Vec::new(), strategies }
    }

    /// Appends clean text.
    pub fn push(&mut self, text: &[u8]) {
        match self.chunks.last_mut() {
            Some(Chunk::Clean(last)) => last.extend_from_slice(text),
            _ => self.chunks.push(Chunk::Clean(text.to_vec())),
        }
    }

    pub fn push_conflict(&mut self, versions: [&[u8]; 3]) {
        self.chunks.push(Chunk::Conflict(versions.map(<[u8]>::to_vec)));
    }

    pub fn push_chunk(&mut self, chunk: Chunk) {
        match chunk {
            Chunk::Clean(text) => self.push(&text),
            conflict => self.chunks.push(conflict),
        }
    }

    pub fn append(&mut self, other: Self) {
        self.strategies.extend(other.strategies);
        for chunk in other.chunks {
            self.push_chunk(chunk);
        }
    }

    pub fn is_clean(&self) -> bool {
        self.chunks.iter().all(|chunk| matches!(chunk, Chunk::Clean(_)))
    }

    /// Returns the text with every conflict resolved in favour of one side.
    pub fn text_taking(&self, side: usize) -> Vec<u8> {
        let mut text = Vec::new();
        for chunk in &self.chunks {
            text.extend_from_slice(match chunk {
                Chunk::Clean(text) => text,
                Chunk::Conflict(versions) => &versions[side],
            });
        }
        text
    }

    /// Widens each conflict to whole lines, and joins conflicts that share a line.
    pub fn widen_conflicts_to_lines(self) -> Self {
        let mut widened = Self::with_strategies(self.strategies);
        // This is the conflict whose last line has not been completed yet.
        let mut unfinished: Option<[Vec<u8>; 3]> = None;
        for chunk in self.chunks {
            match (chunk, unfinished.take()) {
                (Chunk::Clean(text), None) => widened.push(&text),
                (Chunk::Clean(text), Some(mut versions)) => {
                    let line_end = end_of_shared_line(&versions, &text);
                    for version in &mut versions {
                        version.extend_from_slice(&text[..line_end.unwrap_or(text.len())]);
                    }
                    if let Some(line_end) = line_end {
                        widened.chunks.push(Chunk::Conflict(versions));
                        widened.chunks.push(Chunk::Clean(text[line_end..].to_vec()));
                    } else {
                        unfinished = Some(versions);
                    }
                }
                (Chunk::Conflict(continuations), earlier) => {
                    let mut versions = earlier.unwrap_or_else(|| {
                        let line_start = widened.take_unfinished_line();
                        [line_start.clone(), line_start.clone(), line_start]
                    });
                    for (version, continuation) in versions.iter_mut().zip(continuations) {
                        version.extend(continuation);
                    }
                    unfinished = Some(versions);
                }
            }
        }
        widened.chunks.extend(unfinished.map(Chunk::Conflict));
        widened
    }

    /// Removes and returns the clean text after the last newline.
    fn take_unfinished_line(&mut self) -> Vec<u8> {
        let Some(Chunk::Clean(text)) = self.chunks.last_mut() else { return Vec::new() };
        text.split_off(memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1))
    }

    /// Returns how many bytes of ours and theirs are in conflicts.
    pub fn conflict_size(&self) -> usize {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Clean(_) => 0,
            Chunk::Conflict(versions) => versions[OURS].len() + versions[THEIRS].len(),
        };
        self.chunks.iter().map(size).sum()
    }

    /// Removes a line ending from the end of the text if all its versions have one, and returns whether they did.
    pub fn strip_final_line_ending(&mut self, line_ending: &[u8]) -> bool {
        self.chunks.retain(|chunk| *chunk != Chunk::Clean(Vec::new()));
        let texts = match self.chunks.last_mut() {
            Some(Chunk::Clean(text)) => std::slice::from_mut(text),
            Some(Chunk::Conflict(versions)) => &mut versions[..],
            None => return false,
        };
        if !texts.iter().all(|text| text.ends_with(line_ending)) {
            return false;
        }
        for text in texts {
            text.truncate(text.len() - line_ending.len());
        }
        true
    }
}

/// Returns how much of the text after a conflict belongs to the conflict's last line, or `None` if that line goes
/// on beyond this text.
fn end_of_shared_line(conflict: &[Vec<u8>; 3], following: &[u8]) -> Option<usize> {
    if conflict.iter().all(|version| version.is_empty() || version.ends_with(b"\n")) {
        return Some(0);
    }
    memchr::memchr(b'\n', following).map(|newline| newline + 1)
}
