//! Reads a text that has conflict markers, as git wrote it and as someone may have edited it since.

use std::collections::HashSet;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::lines;
use crate::{BYTE_ORDER_MARK, Markers, Style, replace};

const USUAL_SIZE: usize = 7;
/// With more lines of `=======` than this, a conflict is not worth telling apart.
const MAX_SEPARATORS: usize = 20;

/// A line outside the markers, or a whole conflict.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub raw: &'a [u8],
    /// Base, ours, theirs. The base is empty unless the style shows it.
    pub sides: Option<[&'a [u8]; 3]>,
}

pub struct Marked<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// As the first conflict has them.
    pub markers: Markers,
    /// Whether it has markers that belong to no whole conflict, and that neither side had.
    pub has_strays: bool,
}

/// The sign and the length of a marker.
fn marker(line: &[u8], size: usize) -> Option<(u8, usize)> {
    let sign = *line.first().filter(|sign| b"<|=>".contains(sign))?;
    let len = line.iter().take_while(|byte| **byte == sign).count();
    let is_alone = line[len..].trim_ascii().is_empty();
    ((len == size || len >= USUAL_SIZE) && (is_alone || sign != b'=' && line[len] == b' '))
        .then_some((sign, len))
}

fn brackets<'a>(lines: impl IntoIterator<Item = &'a [u8]>, size: usize) -> Vec<&'a [u8]> {
    let is_one = |line: &&[u8]| matches!(marker(line, size), Some((b'<' | b'>', _)));
    lines.into_iter().filter(is_one).map(<[u8]>::trim_ascii_end).collect()
}

/// How many lines look like the markers between a conflict's parts.
pub fn dividers(text: &[u8], size: usize) -> usize {
    lines(text)
        .iter()
        .filter(|line| matches!(marker(line, size), Some((b'=' | b'|', len)) if len == size))
        .count()
}

/// The lines that open a conflict although the sides have the same line, as a page with an example of a conflict does.
fn lookalikes(all: &[&[u8]], size: usize, content: &HashSet<&[u8]>) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut opened = None;
    for (at, line) in all.iter().enumerate() {
        let is_content = || content.contains(line.trim_ascii_end());
        match marker(line, size) {
            Some((b'<', _)) if opened.is_none_or(|(_, was_content)| was_content) => {
                opened = Some((at, is_content()))
            }
            Some((b'>', _)) if is_content() => {
                opened = opened.filter(|(_, was_content)| !was_content)
            }
            Some((b'>', _)) => found.extend(opened.take().map(|(at, _)| at)),
            _ => {}
        }
    }
    found
}

impl<'a> Marked<'a> {
    /// `stages` are the base, ours and theirs, which tell markers from lines that only look like them.
    pub fn parse(text: &'a [u8], size: usize, stages: [&[u8]; 3]) -> Self {
        let of_sides = [OURS, THEIRS].map(|side| brackets(lines(stages[side]), size));
        let content: HashSet<&[u8]> = of_sides.iter().flatten().copied().collect();
        let mut all = lines(text);
        if let Some(rest) = all
            .first()
            .and_then(|line| line.strip_prefix(BYTE_ORDER_MARK))
            .filter(|rest| marker(rest, size).is_some())
        {
            all.splice(..1, [&text[..BYTE_ORDER_MARK.len()], rest]);
        }
        let starts: Vec<usize> = [0]
            .into_iter()
            .chain(all.iter().scan(0, |at, line| {
                *at += line.len();
                Some(*at)
            }))
            .collect();
        let between = |from: usize, to: usize| &text[starts[from]..starts[to]];
        // Where the sides differ in such lines, one may stand inside the conflict.
        let opening = match !content.is_empty() && of_sides[0] == of_sides[1] {
            true => lookalikes(&all, size, &content),
            false => HashSet::new(),
        };
        let sign_at = |at: usize| {
            marker(all[at], size)
                .filter(|_| opening.contains(&at) || !content.contains(all[at].trim_ascii_end()))
        };
        let mut pieces = Vec::new();
        let mut markers = None;
        let mut at = 0;
        // The sizes for which no closing marker is left, so that the search for one is not repeated.
        let mut unclosed = HashSet::new();
        while at < all.len() {
            let mut conflict = || {
                let (b'<', len) = sign_at(at)? else { return None };
                let is = |sign: u8| move |line: &usize| sign_at(*line) == Some((sign, len));
                let next = || (at + 1..all.len()).find(|line| is(b'>')(line) || is(b'<')(line));
                let Some(end) = (!unclosed.contains(&len)).then(next).flatten() else {
                    unclosed.insert(len);
                    return None;
                };
                let bar = Some(end).filter(is(b'>')).map(|end| (at..end).find(is(b'|')))?;
                let sides = |middle: usize| {
                    let base = bar.map_or(&[][..], |bar| between(bar + 1, middle));
                    [base, between(at + 1, bar.unwrap_or(middle)), between(middle + 1, end)]
                };
                let ways: Vec<_> = (bar.unwrap_or(at)..end).filter(is(b'=')).map(sides).collect();
                let label = |line: usize| {
                    String::from_utf8_lossy(all[line][len..].trim_ascii()).into_owned()
                };
                let found = Markers {
                    style: if bar.is_some() { Style::ZealousDiff3 } else { Style::Merge },
                    size: len,
                    labels: [bar.map(label).unwrap_or_default(), label(at), label(end)],
                };
                Some((the_true_one(ways, stages)?, end, found))
            };
            let (sides, end) = match conflict() {
                Some((sides, end, found)) => {
                    markers.get_or_insert(found);
                    (Some(sides), end)
                }
                None => (None, at),
            };
            pieces.push(Piece { raw: between(at, end + 1), sides });
            at = end + 1;
        }
        let has_strays = [OURS, THEIRS].into_iter().any(|side| {
            brackets(lines(&taking(&pieces, side)), size).len()
                > of_sides[0].len().max(of_sides[1].len())
        });
        let markers =
            markers.unwrap_or(Markers { style: Style::Merge, size, labels: Default::default() });
        Self { pieces, markers, has_strays }
    }

    pub fn has_conflicts(&self) -> bool {
        self.pieces.iter().any(Piece::is_conflict)
    }
}

/// Of the ways to divide a conflict, the only one, or the only one whose parts the sides really have.
fn the_true_one<'a>(mut ways: Vec<[&'a [u8]; 3]>, stages: [&[u8]; 3]) -> Option<[&'a [u8]; 3]> {
    if (2..=MAX_SEPARATORS).contains(&ways.len()) {
        let plain = |text: &[u8]| replace(text, b"\r\n", b"\n");
        let stages = stages.map(plain);
        ways.retain(|way| {
            [BASE, OURS, THEIRS].into_iter().all(|side| {
                memchr::memmem::find(&stages[side], plain(way[side]).trim_ascii_end()).is_some()
            })
        });
    }
    ways.pop().filter(|_| ways.is_empty())
}

impl<'a> Piece<'a> {
    pub fn is_conflict(&self) -> bool {
        self.sides.is_some()
    }

    pub fn taking(&self, side: usize) -> &'a [u8] {
        self.sides.map_or(self.raw, |sides| sides[side])
    }
}

/// The text with every conflict settled for one side.
pub fn taking(pieces: &[Piece], side: usize) -> Vec<u8> {
    pieces.iter().map(|piece| piece.taking(side)).collect::<Vec<_>>().concat()
}

pub fn raw(pieces: &[Piece]) -> Vec<u8> {
    pieces.iter().map(|piece| piece.raw).collect::<Vec<_>>().concat()
}

/// The lines of ours and theirs that stand between markers.
pub fn contested<'a>(pieces: &[Piece<'a>]) -> Vec<&'a [u8]> {
    let sides = pieces.iter().filter_map(|piece| piece.sides);
    sides.flat_map(|sides| [OURS, THEIRS].map(|side| lines(sides[side]))).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, ours: &str, theirs: &str) -> (String, String, bool) {
        let marked = Marked::parse(text.as_bytes(), 7, ["", ours, theirs].map(str::as_bytes));
        assert_eq!(raw(&marked.pieces), text.as_bytes());
        let side = |side| String::from_utf8(taking(&marked.pieces, side)).unwrap();
        (side(OURS), side(THEIRS), marked.has_strays)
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
