//! A merged text as it is put together: settled runs, conflicts between them, and the strategies used.

use std::collections::BTreeSet;

use crate::Strategy;

pub const BASE: usize = 0;
pub const OURS: usize = 1;
pub const THEIRS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Clean(Vec<u8>),
    /// Base, ours, theirs.
    Conflict([Vec<u8>; 3]),
}

#[derive(Clone, Default)]
pub struct Merged {
    pub chunks: Vec<Chunk>,
    pub used: BTreeSet<Strategy>,
}

pub fn other(side: usize) -> usize {
    OURS + THEIRS - side
}

/// The side to take, unless both changed it in different ways.
pub fn pick<T: PartialEq>([base, ours, theirs]: &[T; 3]) -> Option<usize> {
    if ours == theirs || base == theirs { Some(OURS) } else { (base == ours).then_some(THEIRS) }
}

impl Merged {
    /// A text without conflicts that one strategy made.
    pub fn by(strategy: Strategy, text: &[u8]) -> Self {
        Self { chunks: vec![Chunk::Clean(text.to_vec())], used: BTreeSet::from([strategy]) }
    }

    pub fn push(&mut self, text: &[u8]) {
        match self.chunks.last_mut() {
            Some(Chunk::Clean(last)) => last.extend_from_slice(text),
            _ => self.chunks.push(Chunk::Clean(text.to_vec())),
        }
    }

    pub fn push_conflict(&mut self, sides: [&[u8]; 3]) {
        self.chunks.push(Chunk::Conflict(sides.map(<[u8]>::to_vec)));
    }

    pub fn append(&mut self, other: Self) {
        self.used.extend(other.used);
        for chunk in other.chunks {
            match chunk {
                Chunk::Clean(text) => self.push(&text),
                conflict => self.chunks.push(conflict),
            }
        }
    }

    pub fn is_clean(&self) -> bool {
        self.chunks.iter().all(|chunk| matches!(chunk, Chunk::Clean(_)))
    }

    /// The text with every conflict settled for one side.
    pub fn taking(&self, side: usize) -> Vec<u8> {
        let mut text = Vec::new();
        for chunk in &self.chunks {
            text.extend_from_slice(match chunk {
                Chunk::Clean(text) => text,
                Chunk::Conflict(sides) => &sides[side],
            });
        }
        text
    }

    /// Widens each conflict to whole lines, joining those that share one.
    pub fn in_whole_lines(self) -> Self {
        let mut out = Self { used: self.used, chunks: Vec::new() };
        let mut open: Option<[Vec<u8>; 3]> = None;
        let is_whole = |sides: &[Vec<u8>; 3]| {
            sides.iter().all(|side| side.is_empty() || side.ends_with(b"\n"))
        };
        for chunk in self.chunks {
            match (chunk, open.take()) {
                (Chunk::Clean(text), None) => out.push(&text),
                (Chunk::Clean(text), Some(mut sides)) => {
                    let end = if is_whole(&sides) {
                        Some(0)
                    } else {
                        memchr::memchr(b'\n', &text).map(|at| at + 1)
                    };
                    sides.iter_mut().for_each(|side| {
                        side.extend_from_slice(&text[..end.unwrap_or(text.len())])
                    });
                    match end {
                        Some(end) => out
                            .chunks
                            .extend([Chunk::Conflict(sides), Chunk::Clean(text[end..].to_vec())]),
                        None => open = Some(sides),
                    }
                }
                (Chunk::Conflict(more), earlier) => {
                    let mut sides = earlier.unwrap_or_else(|| {
                        let start = match out.chunks.last_mut() {
                            Some(Chunk::Clean(text)) => {
                                text.split_off(memchr::memrchr(b'\n', text).map_or(0, |at| at + 1))
                            }
                            _ => Vec::new(),
                        };
                        [start.clone(), start.clone(), start]
                    });
                    sides.iter_mut().zip(more).for_each(|(side, more)| side.extend(more));
                    open = Some(sides);
                }
            }
        }
        out.chunks.extend(open.map(Chunk::Conflict));
        out
    }

    /// The bytes of ours and theirs that are in conflicts.
    pub fn conflict_size(&self) -> usize {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Clean(_) => 0,
            Chunk::Conflict(sides) => sides[OURS].len() + sides[THEIRS].len(),
        };
        self.chunks.iter().map(size).sum()
    }

    /// Takes a line end off the end of the text, if all its versions have it.
    pub fn drop_ending(&mut self, ending: &[u8]) -> bool {
        self.chunks.retain(|chunk| *chunk != Chunk::Clean(Vec::new()));
        let texts = match self.chunks.last_mut() {
            Some(Chunk::Clean(text)) => std::slice::from_mut(text),
            Some(Chunk::Conflict(sides)) => &mut sides[..],
            None => return false,
        };
        let has_it = texts.iter().all(|text| text.ends_with(ending));
        texts
            .iter_mut()
            .filter(|_| has_it)
            .for_each(|text| text.truncate(text.len() - ending.len()));
        has_it
    }
}
