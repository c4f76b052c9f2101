//! Splits a text into lines, tokens and words, and compares texts by those.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Returns the lines of a text, each with its line ending.
pub fn split_lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::with_capacity(count_newlines(text) + 1);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        lines.push(&text[start..=end]);
        start = end + 1;
    }
    if start < text.len() {
        lines.push(&text[start..]);
    }
    lines
}

/// Returns the text before the first newline.
pub fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
}

pub fn count_newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// Returns the white space before an offset, if nothing else precedes the offset on its line.
pub fn indent_before(text: &[u8], offset: usize) -> Option<&[u8]> {
    let width = text[..offset].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
    let start = offset - width;
    if start == 0 || text[start - 1] == b'\n' { Some(&text[start..offset]) } else { None }
}

/// Returns where `part`, which must be a slice of `text`, starts in it.
pub fn offset_in(text: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

pub fn contains_bytes(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}

pub fn is_blank(text: &[u8]) -> bool {
    text.trim_ascii().is_empty()
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

pub fn has_words(text: &[u8]) -> bool {
    text.iter().copied().any(is_word_byte)
}

/// Returns the words of a text, and each other character that is not white space.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let runs = text.chunk_by(|byte, next| is_word_byte(*byte) && is_word_byte(*next));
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

/// Returns a hash that is equal for texts that differ only in white space.
pub fn hash_without_whitespace(text: &[u8]) -> u64 {
    let mut kept = vec![0; text.len()];
    let mut len = 0;
    // This loop has no branch, because a branch here would often be mispredicted.
    for byte in text {
        kept[len] = *byte;
        len += usize::from(!byte.is_ascii_whitespace());
    }
    hash_of(&kept[..len])
}

/// The words of a text without their order, as sorted hashes.
pub struct WordBag(Vec<u64>);

impl WordBag {
    pub fn new(text: &[u8]) -> Self {
        let mut hashes: Vec<u64> = words(text).map(hash_of).collect();
        hashes.sort_unstable();
        Self(hashes)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the share of words that two texts have in common, from 0 to 1 (the Dice coefficient).
    pub fn similarity(&self, other: &Self) -> f64 {
        let mut remaining = other.0.iter().peekable();
        let mut shared = 0;
        for hash in &self.0 {
            while remaining.next_if(|other_hash| *other_hash < hash).is_some() {}
            shared += usize::from(remaining.next_if_eq(&hash).is_some());
        }
        2.0 * shared as f64 / (self.len() + other.len()).max(1) as f64
    }
}
