//! Differences between two sequences, and the ways in which texts are compared.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Instant;

use foldhash::{HashMap, HashMapExt};
use pcc_core::sequence::shared_ends;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Past the deadline the hunks are still right, but wider than they need be.
pub fn hunks<T: Eq + Hash>(old: &[T], new: &[T], deadline: Instant) -> Vec<Hunk> {
    let (start, end) = shared_ends(old, new);
    let old = &old[start..old.len() - end];
    let new = &new[start..new.len() - end];
    // Numbers are quicker to compare than lines.
    let mut numbers = HashMap::with_capacity(old.len());
    let [old, new] = [old, new].map(|items| {
        items
            .iter()
            .map(|item| {
                let next = numbers.len();
                *numbers.entry(item).or_insert(next)
            })
            .collect::<Vec<_>>()
    });
    let mut hunks = Vec::<Hunk>::new();
    let mut at = (start, start);
    for step in capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(deadline)) {
        let next = (at.0 + step.old_range().len(), at.1 + step.new_range().len());
        match hunks.last_mut() {
            _ if step.tag() == DiffTag::Equal => {}
            Some(last) if last.old.end == at.0 => (last.old.end, last.new.end) = next,
            _ => hunks.push(Hunk { old: at.0..next.0, new: at.1..next.1 }),
        }
        at = next;
    }
    hunks
}

/// The places of the items that no hunk touches, in the old sequence and in the new.
pub fn unchanged(hunks: &[Hunk], old_len: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut at = (0, 0);
    for hunk in hunks {
        pairs.extend((at.0..hunk.old.start).zip(at.1..));
        at = (hunk.old.end, hunk.new.end);
    }
    pairs.extend((at.0..old_len).zip(at.1..));
    pairs
}

/// Each with its line end.
pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::with_capacity(line_ends(text) + 1);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        lines.push(&text[start..=end]);
        start = end + 1;
    }
    lines.extend((start < text.len()).then(|| &text[start..]));
    lines
}

pub fn line_ends(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// Words, and each other character that is not white space.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let runs = text.chunk_by(|one, next| is_word_byte(*one) && is_word_byte(*next));
    runs.filter(|run| !run[0].is_ascii_whitespace())
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    tokens(text).filter(|token| is_word_byte(token[0]))
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Equal for texts that differ only in white space.
pub fn squeezed_hash(text: &[u8]) -> u64 {
    let mut kept = vec![0; text.len()];
    let mut len = 0;
    // Without a branch, which would often be mispredicted.
    for byte in text {
        kept[len] = *byte;
        len += usize::from(!byte.is_ascii_whitespace());
    }
    hash_of(&kept[..len])
}

pub fn is_subsequence<T: PartialEq>(
    part: impl IntoIterator<Item = T>,
    whole: impl IntoIterator<Item = T>,
) -> bool {
    let mut whole = whole.into_iter();
    part.into_iter().all(|wanted| whole.any(|item| item == wanted))
}

/// A text's tokens, in no order.
pub struct Bag(Vec<u64>);

impl Bag {
    pub fn of(text: &[u8]) -> Self {
        let mut hashes: Vec<u64> = words(text).map(hash_of).collect();
        hashes.sort_unstable();
        Self(hashes)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// From 0, with no word in common, to 1.
    pub fn likeness(&self, other: &Self) -> f64 {
        let mut rest = other.0.iter().peekable();
        let mut shared = 0;
        for hash in &self.0 {
            while rest.next_if(|it| *it < hash).is_some() {}
            shared += usize::from(rest.next_if_eq(&hash).is_some());
        }
        2.0 * shared as f64 / (self.len() + other.len()).max(1) as f64
    }
}
