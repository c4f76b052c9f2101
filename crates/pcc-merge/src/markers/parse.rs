//! Reads a text that has conflict markers, as git wrote it and as someone may have edited it since.

use std::collections::HashSet;
use std::ops::Range;

use super::{ConflictStyle, DEFAULT_MARKER_SIZE, Markers};
use crate::model::{OURS, PerSide, SIDES, THEIRS, VERSIONS};
use crate::text::{BYTE_ORDER_MARK, contains_bytes, is_blank, offset_in, split_lines, to_lf};

/// With more lines of `=======` than this in one conflict, the true one is not searched for.
const MAX_SEPARATORS: usize = 20;

/// A line outside the markers, or a whole conflict.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The bytes as they are in the text, with any markers.
    pub raw: &'a [u8],
    /// The base, ours and theirs of a conflict. The base is empty unless the style shows it.
    versions: Option<[&'a [u8]; 3]>,
}

impl<'a> Piece<'a> {
    pub fn is_conflict(&self) -> bool {
        self.versions.is_some()
    }

    /// Returns one side of a conflict, or the line if this is no conflict.
    pub fn text_taking(&self, side: usize) -> &'a [u8] {
        self.versions.map_or(self.raw, |versions| versions[side])
    }
}

/// A text, divided into its conflicts and its other lines.
pub struct MarkedText<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// The style, size and labels of the first conflict.
    pub markers: Markers,
    /// Whether the text has markers that belong to no whole conflict, and that neither side had.
    pub has_stray_markers: bool,
}

impl<'a> MarkedText<'a> {
    /// `stages` are the base, ours and theirs, which tell markers from lines that only look like them.
    pub fn parse(text: &'a [u8], size: usize, stages: [&[u8]; 3]) -> Self {
        let lookalikes = PerSide::from_fn(|side| outer_markers(stages[side], size));
        let mut parser = ConflictParser::new(text, size, stages, &lookalikes);

        let mut pieces = Vec::new();
        let mut first_markers = None;
        let mut line = 0;
        while line < parser.lines.len() {
            if let Some(conflict) = parser.conflict_at(line) {
                let raw = parser.text_of_lines(line..conflict.last_line + 1);
                pieces.push(Piece { raw, versions: Some(conflict.versions) });
                first_markers.get_or_insert(conflict.markers);
                line = conflict.last_line + 1;
            } else {
                pieces.push(Piece { raw: parser.lines[line], versions: None });
                line += 1;
            }
        }

        let most_lookalikes = lookalikes[OURS].len().max(lookalikes[THEIRS].len());
        let has_stray_markers = SIDES.into_iter().any(|side| {
            outer_markers(&text_taking_side(&pieces, side), size).len() > most_lookalikes
        });
        let markers = first_markers.unwrap_or(Markers {
            style: ConflictStyle::Merge,
            size,
            labels: Default::default(),
        });
        Self { pieces, markers, has_stray_markers }
    }

    pub fn has_conflicts(&self) -> bool {
        self.pieces.iter().any(Piece::is_conflict)
    }
}

/// Returns the text with every conflict resolved in favour of one side.
pub fn text_taking_side(pieces: &[Piece], side: usize) -> Vec<u8> {
    pieces.iter().map(|piece| piece.text_taking(side)).collect::<Vec<_>>().concat()
}

/// Returns the text with its markers.
pub fn raw_text(pieces: &[Piece]) -> Vec<u8> {
    pieces.iter().map(|piece| piece.raw).collect::<Vec<_>>().concat()
}

/// Returns the lines of ours and theirs that are between markers.
pub fn conflicted_lines<'a>(pieces: &[Piece<'a>]) -> Vec<&'a [u8]> {
    let mut lines = Vec::new();
    for versions in pieces.iter().filter_map(|piece| piece.versions) {
        lines.extend(split_lines(versions[OURS]));
        lines.extend(split_lines(versions[THEIRS]));
    }
    lines
}

/// Returns how many lines look like the `|||||||` and `=======` between the parts of a conflict.
pub fn count_inner_markers(text: &[u8], size: usize) -> usize {
    let markers = split_lines(text).into_iter().filter_map(|line| Marker::parse(line, size));
    markers.filter(|marker| matches!(marker.character, b'=' | b'|') && marker.len == size).count()
}

/// Returns the lines that look like the `<<<<<<<` and `>>>>>>>` around a conflict.
fn outer_markers(text: &[u8], size: usize) -> Vec<&[u8]> {
    let is_outer_marker = |line: &&[u8]| {
        Marker::parse(line, size).is_some_and(|marker| matches!(marker.character, b'<' | b'>'))
    };
    split_lines(text).into_iter().filter(is_outer_marker).map(<[u8]>::trim_ascii_end).collect()
}

/// The repeated character at the start of a marker line.
#[derive(Clone, Copy, PartialEq)]
struct Marker {
    character: u8,
    len: usize,
}

impl Marker {
    fn parse(line: &[u8], size: usize) -> Option<Self> {
        let character = *line.first().filter(|byte| b"<|=>".contains(byte))?;
        let len = line.iter().take_while(|byte| **byte == character).count();
        let has_marker_length = len == size || len >= DEFAULT_MARKER_SIZE;
        let has_label = character != b'=' && line.get(len) == Some(&b' ');
        if has_marker_length && (has_label || is_blank(&line[len..])) {
            Some(Self { character, len })
        } else {
            None
        }
    }
}

struct ParsedConflict<'a> {
    versions: [&'a [u8]; 3],
    last_line: usize,
    markers: Markers,
}

struct ConflictParser<'a, 's> {
    text: &'a [u8],
    size: usize,
    stages: [&'s [u8]; 3],
    lines: Vec<&'a [u8]>,
    /// The lines of the sides' own content that look like markers, as in a page with an example of a conflict.
    lookalikes: HashSet<&'s [u8]>,
    /// The numbers of the lines that open a real conflict, even if they are among the lookalikes.
    real_openings: HashSet<usize>,
    /// The marker lengths for which no closing marker is left, so that the search for one is not repeated.
    unclosed_lengths: HashSet<usize>,
}

impl<'a, 's> ConflictParser<'a, 's> {
    fn new(
        text: &'a [u8],
        size: usize,
        stages: [&'s [u8]; 3],
        lookalikes: &PerSide<Vec<&'s [u8]>>,
    ) -> Self {
        let mut lines = split_lines(text);
        if let Some(rest) = lines.first().and_then(|line| line.strip_prefix(BYTE_ORDER_MARK))
            && Marker::parse(rest, size).is_some()
        {
            lines.splice(..1, [&text[..BYTE_ORDER_MARK.len()], rest]);
        }

        let mut parser = Self {
            text,
            size,
            stages,
            lines,
            lookalikes: lookalikes.iter().flatten().copied().collect(),
            real_openings: HashSet::new(),
            unclosed_lengths: HashSet::new(),
        };
        // Where the sides differ in their lookalikes, one of those may be inside the conflict.
        if !parser.lookalikes.is_empty() && lookalikes[OURS] == lookalikes[THEIRS] {
            parser.real_openings = parser.find_real_openings();
        }
        parser
    }

    fn is_lookalike(&self, line: usize) -> bool {
        self.lookalikes.contains(self.lines[line].trim_ascii_end())
    }

    /// Returns the opening markers that are closed by a marker which neither side has.
    fn find_real_openings(&self) -> HashSet<usize> {
        let mut openings = HashSet::new();
        let mut opening: Option<usize> = None;
        for (line, text) in self.lines.iter().enumerate() {
            let Some(marker) = Marker::parse(text, self.size) else { continue };
            let is_surely_open = opening.is_some_and(|opening| !self.is_lookalike(opening));
            match marker.character {
                b'<' if !is_surely_open => opening = Some(line),
                b'>' if !self.is_lookalike(line) => openings.extend(opening.take()),
                b'>' if !is_surely_open => opening = None,
                _ => {}
            }
        }
        openings
    }

    fn marker_at(&self, line: usize) -> Option<Marker> {
        let marker = Marker::parse(self.lines[line], self.size)?;
        let is_content = self.is_lookalike(line) && !self.real_openings.contains(&line);
        if is_content { None } else { Some(marker) }
    }

    fn text_of_lines(&self, lines: Range<usize>) -> &'a [u8] {
        let start_of = |line: usize| {
            self.lines.get(line).map_or(self.text.len(), |line| offset_in(self.text, line))
        };
        &self.text[start_of(lines.start)..start_of(lines.end)]
    }

    /// Returns the conflict that starts on a line, if a whole one does.
    fn conflict_at(&mut self, first_line: usize) -> Option<ParsedConflict<'a>> {
        let Marker { character: b'<', len } = self.marker_at(first_line)? else { return None };
        if self.unclosed_lengths.contains(&len) {
            return None;
        }
        let is_marker =
            |line: usize, character: u8| self.marker_at(line) == Some(Marker { character, len });
        let next_outer_marker = (first_line + 1..self.lines.len())
            .find(|line| is_marker(*line, b'>') || is_marker(*line, b'<'));
        let Some(last_line) = next_outer_marker else {
            self.unclosed_lengths.insert(len);
            return None;
        };
        if !is_marker(last_line, b'>') {
            return None;
        }

        let base_marker = (first_line..last_line).find(|line| is_marker(*line, b'|'));
        let split_at_separator = |separator: usize| {
            let base = base_marker.map_or(&[][..], |line| self.text_of_lines(line + 1..separator));
            let ours = self.text_of_lines(first_line + 1..base_marker.unwrap_or(separator));
            [base, ours, self.text_of_lines(separator + 1..last_line)]
        };
        let splits = (base_marker.unwrap_or(first_line)..last_line)
            .filter(|line| is_marker(*line, b'='))
            .map(split_at_separator);
        let versions = self.only_valid_split(splits.collect())?;

        let label = |line: usize| {
            String::from_utf8_lossy(self.lines[line][len..].trim_ascii()).into_owned()
        };
        let markers = Markers {
            style: if base_marker.is_some() {
                ConflictStyle::ZealousDiff3
            } else {
                ConflictStyle::Merge
            },
            size: len,
            labels: [
                base_marker.map(label).unwrap_or_default(),
                label(first_line),
                label(last_line),
            ],
        };
        Some(ParsedConflict { versions, last_line, markers })
    }

    /// Returns the only way to split a conflict, or the only one whose parts the three versions really have.
    fn only_valid_split(&self, mut splits: Vec<[&'a [u8]; 3]>) -> Option<[&'a [u8]; 3]> {
        if (2..=MAX_SEPARATORS).contains(&splits.len()) {
            let stages = self.stages.map(to_lf);
            splits.retain(|split| {
                VERSIONS.into_iter().all(|version| {
                    contains_bytes(&stages[version], to_lf(split[version]).trim_ascii_end())
                })
            });
        }
        match splits[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, ours: &str, theirs: &str) -> (String, String, bool) {
        let marked = MarkedText::parse(text.as_bytes(), 7, ["", ours, theirs].map(str::as_bytes));
        assert_eq!(raw_text(&marked.pieces), text.as_bytes());
        let side = |side| String::from_utf8(text_taking_side(&marked.pieces, side)).unwrap();
        (side(OURS), side(THEIRS), marked.has_stray_markers)
    }

    #[test]
    fn markers_are_told_from_lines_that_look_like_them() {
        for (text, ours, theirs) in [
            ("a\n<<<<<<< x\nb\n=======\nc\n>>>>>>> y\nd", "a\nb\nd", "a\nc\nd"),
            ("<<<<<<< x\r\nb\r\n||||||| z\r\nq\r\n=======\r\n>>>>>>> y\r\n", "b\r\n", ""),
            ("\u{feff}<<<<<<< x\nb\n=======\nc\n>>>>>>> y\n", "\u{feff}b\n", "\u{feff}c\n"),
            ("<<<<<<< x\nA\n=======\nb\n=======\nc\n>>>>>>> y\n", "A\n=======\nb\n", "c\n"),
            (
                "<<<<<<< x\nb\n||||||| z\n<<<<<<<<< 1\n=========\n>>>>>>>>> 2\n=======\nc\n>>>>>>> y\n",
                "b\n",
                "c\n",
            ),
            (
                "<<<<<<< sample\n<<<<<<< x\nb\n=======\nc\n>>>>>>> y\n",
                "<<<<<<< sample\nb\n",
                "<<<<<<< sample\nc\n",
            ),
            (
                "<<<<<<< x\n=======\n>>>>>>> z\n<<<<<<< x\nb\n=======\nc\n>>>>>>> y\n",
                "<<<<<<< x\n=======\n>>>>>>> z\nb\n",
                "<<<<<<< x\n=======\n>>>>>>> z\nc\n",
            ),
        ] {
            assert_eq!(parse(text, ours, theirs), (ours.into(), theirs.into(), false), "{text}");
        }
    }

    #[test]
    fn half_a_conflict_is_noticed() {
        for text in ["<<<<<<< x\nb\n=======\nc\n", "b\n>>>>>>> y\n", "<<<<<<< x\nb\n>>>>>>> y\n"] {
            assert_eq!(parse(text, "b\n", "c\n"), (text.into(), text.into(), true));
        }
    }
}
