//! Splits a stream into lines in bounded memory.

pub struct Lines {
    partial: Vec<u8>,
    max_len: usize,
    overlong: bool,
}

impl Lines {
    /// A line longer than `max_len` is dropped whole.
    pub fn new(max_len: usize) -> Self {
        Self { partial: Vec::new(), max_len, overlong: false }
    }

    /// The lines that these bytes complete, without their ends.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end]);
            if !std::mem::take(&mut self.overlong) && !self.partial.is_empty() {
                lines.push(std::mem::take(&mut self.partial));
            }
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes);
        lines
    }

    fn extend(&mut self, bytes: &[u8]) {
        self.overlong |= self.partial.len() + bytes.len() > self.max_len;
        if self.overlong {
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
        let mut lines = super::Lines::new(4);
        let found: Vec<_> = ["a", "b\n\ntoo ", "long", "\ncd\ne"]
            .iter()
            .flat_map(|piece| lines.push(piece.as_bytes()))
            .collect();
        assert_eq!(found, [b"ab", b"cd"]);
    }
}
