//! Splits a stream into lines in bounded memory.

/// Collects the chunks of a stream, and returns each line once it is complete.
pub struct LineSplitter {
    /// The start of the line that has not ended yet.
    partial: Vec<u8>,
    max_len: usize,
    /// Whether the current line has exceeded the limit, and is being dropped.
    is_overlong: bool,
}

impl LineSplitter {
    /// A line longer than `max_len` is dropped whole.
    pub fn new(max_len: usize) -> Self {
        Self { partial: Vec::new(), max_len, is_overlong: false }
    }

    /// Returns the lines that these bytes complete, without their line ends. Empty lines are dropped.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end]);
            if !std::mem::take(&mut self.is_overlong) && !self.partial.is_empty() {
                lines.push(std::mem::take(&mut self.partial));
            }
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes);
        lines
    }

    fn extend(&mut self, bytes: &[u8]) {
        self.is_overlong |= self.partial.len() + bytes.len() > self.max_len;
        if self.is_overlong {
            self.partial = Vec::new();
        } else {
            self.partial.extend(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_overlong_line_is_dropped_and_its_neighbours_kept() {
        let mut lines = super::LineSplitter::new(4);
        let found: Vec<_> = ["a", "b\n\ntoo ", "long", "\ncd\ne"]
            .iter()
            .flat_map(|piece| lines.push(piece.as_bytes()))
            .collect();
        assert_eq!(found, [b"ab", b"cd"]);
    }
}
