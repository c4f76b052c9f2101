//! Explains each conflict of a file that has markers, and suggests ways to resolve it.
//!
//! The merge of the original sides gives a suggestion for each conflict that is still as git wrote it. For any
//! other, the sides are read from the text as it is now. Either way, an edit that someone has made stays.
//!
//! `candidates` merges the file in several ways, `proposals` divides each result among the conflicts, `suggestions`
//! ranks what that gives for one conflict, and `describe` says what each side did there.

mod candidates;
mod describe;
mod proposals;
mod suggestions;

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use crate::analysis::reparse;
use crate::markers::{MarkedText, Piece, count_inner_markers, raw_text, text_taking_side};
use crate::model::{
    Allowed, BASE, Declined, Fault, MAX_TIME, Rules, SIDES, Strategy, is_too_large,
};
use crate::syntax::{Language, Tree};
use crate::text::{count_newlines, is_blank, offset_in, to_crlf, to_lf};
use crate::verify;
use candidates::Candidate;
use describe::Describer;
use proposals::NewWords;

pub use describe::ConflictKind;
pub use suggestions::Suggestion;

/// A file that git has left in conflict.
#[derive(Clone, Copy)]
pub struct ConflictedFile<'a> {
    pub path: &'a Path,
    /// The base, ours and theirs, as the index has them.
    pub stages: [&'a [u8]; 3],
    /// The file as it is now.
    pub text: &'a [u8],
    pub marker_size: usize,
}

/// A part of a text with markers, and what an agent put in its place.
pub type Answer = (Vec<u8>, Vec<u8>);

/// One conflict, or several that have to be resolved together.
pub struct Hunk {
    /// The range of the hunk in the file, with its markers.
    pub bytes: Range<usize>,
    /// The definition that the hunk is in.
    pub symbol: Option<String>,
    pub kind: ConflictKind,
    /// What ours did there and what theirs did, in words.
    pub summaries: [String; 2],
    /// The texts of the base, ours and theirs.
    pub sides: [Vec<u8>; 3],
    /// The ways to resolve the hunk, the best first.
    pub suggestions: Vec<Suggestion>,
}

#[derive(Default)]
pub struct Advice {
    /// This is empty if any marker is out of place.
    pub hunks: Vec<Hunk>,
    /// Why the structural merge has nothing that it would do unasked.
    pub declined: Option<Declined>,
}

impl<'a> ConflictedFile<'a> {
    fn parse<'b>(&self, text: &'b [u8]) -> MarkedText<'b> {
        MarkedText::parse(text, self.marker_size, self.stages)
    }

    pub fn has_markers(&self) -> bool {
        let marked = self.parse(self.text);
        marked.has_conflicts() || marked.has_stray_markers
    }

    /// Returns why a text that has no whole conflict does not look finished.
    pub fn unfinished_reason(&self) -> Option<&'static str> {
        let [base, ours, theirs] =
            self.stages.map(|text| count_inner_markers(text, self.marker_size));
        let most_explained_by_sides = (ours + theirs).saturating_sub(base).max(ours).max(theirs);
        if count_inner_markers(self.text, self.marker_size) > most_explained_by_sides {
            Some("it has a marker line that neither side has")
        } else if is_blank(self.text) && !SIDES.iter().any(|side| is_blank(self.stages[*side])) {
            Some("it is empty")
        } else {
            None
        }
    }

    /// Returns the text with every conflict resolved for ours, and with every conflict resolved for theirs.
    pub fn sides(&self) -> [Vec<u8>; 2] {
        let marked = self.parse(self.text);
        SIDES.map(|side| self.text_of_side(&marked.pieces, side, true))
    }

    /// Returns one side of some pieces. Git gives a conflict's last line a line ending even where the file had none,
    /// so that is removed again if the pieces `end_the_file`.
    fn text_of_side(&self, pieces: &[Piece], side: usize, end_the_file: bool) -> Vec<u8> {
        let mut text = text_taking_side(pieces, side);
        let ends_in_conflict = pieces
            .last()
            .is_some_and(|last| last.is_conflict() && !last.text_taking(side).is_empty());
        if end_the_file && ends_in_conflict && !self.stages[side].ends_with(b"\n") {
            text.truncate(text.len() - if text.ends_with(b"\r\n") { 2 } else { 1 });
        }
        text
    }

    /// Checks that the text, once free of markers, parses no worse than the sides and has nothing doubled.
    pub fn verify_resolution(&self) -> Result<(), Fault> {
        let [base, ours, theirs] = self.stages;
        match parse_versions(self.path, [base, ours, theirs, self.text]) {
            [Some(base), Some(ours), Some(theirs), Some(result)] => {
                verify::check_tree(&[base, ours, theirs], &result, false)
            }
            _ => Ok(()),
        }
    }

    /// Gives another version the line endings of the file on disk, which git and editors may have converted.
    fn with_same_line_endings(&self, other: &[u8]) -> Vec<u8> {
        let crlf_count = memchr::memmem::find_iter(self.text, b"\r\n").count();
        if crlf_count == 0 {
            to_lf(other)
        } else if crlf_count == count_newlines(self.text) {
            to_crlf(&to_lf(other))
        } else {
            other.to_vec()
        }
    }

    /// Returns what another version of the text has in place of each conflict.
    pub fn answers_in(&self, other: &[u8]) -> Vec<Answer> {
        let pieces = self.parse(self.text).pieces;
        let other = self.with_same_line_endings(other);
        let other_pieces = self.parse(&other).pieces;
        proposals::divide(&pieces, &other_pieces, NewWords::Allowed, Instant::now() + MAX_TIME)
            .into_iter()
            .map(|proposal| (raw_text(&pieces[proposal.span]), proposal.text))
            .collect()
    }

    /// Returns the symbol and the kind of each conflict, without the work of merging for suggestions.
    pub fn symbols_and_kinds(self) -> Vec<(Option<String>, ConflictKind)> {
        let Some(adviser) = Adviser::new(self) else { return Vec::new() };
        adviser.hunks(&[]).into_iter().map(|hunk| (hunk.symbol, hunk.kind)).collect()
    }

    /// Explains each conflict. `pristine` is the file as git wrote it, if that is known.
    pub fn advise(self, pristine: Option<&[u8]>, answers: &[Answer]) -> Advice {
        let Some(adviser) = Adviser::new(self) else { return Advice::default() };
        let (candidates, declined) = adviser.candidates(pristine, answers);
        Advice { hunks: adviser.hunks(&candidates), declined }
    }
}

/// Parses each text by editing the tree of the first, since they mostly agree. A tree is `None` if a text is too large,
/// the file has no grammar, or time runs out.
fn parse_versions<'a, const N: usize>(path: &Path, texts: [&'a [u8]; N]) -> [Option<Tree<'a>>; N] {
    if texts.into_iter().any(is_too_large) {
        return texts.map(|_| None);
    }
    let rules = Rules::new(Allowed::Safe);
    let first =
        Language::of(path).and_then(|language| Tree::parse(language, texts[0], rules.deadline));
    texts.map(|text| reparse(first.as_ref()?, text, &rules).ok())
}

/// A file with whole conflicts, parsed. A *span* is a range of its pieces.
struct Adviser<'a> {
    file: ConflictedFile<'a>,
    marked: MarkedText<'a>,
    /// Ours and theirs, as the text has them now.
    current_sides: [Vec<u8>; 2],
    deadline: Instant,
}

impl<'a> Adviser<'a> {
    /// Returns `None` if the file has no conflict, or a marker is out of place.
    fn new(file: ConflictedFile<'a>) -> Option<Self> {
        let marked = file.parse(file.text);
        if marked.has_stray_markers || !marked.has_conflicts() {
            return None;
        }
        let current_sides = SIDES.map(|side| file.text_of_side(&marked.pieces, side, true));
        Some(Self { file, marked, current_sides, deadline: Instant::now() + MAX_TIME })
    }

    /// Returns the base, and the sides as the text has them now.
    fn current_texts(&self) -> [&[u8]; 3] {
        let [ours, theirs] = &self.current_sides;
        [self.file.stages[BASE], ours, theirs]
    }

    fn hunks(&self, candidates: &[Candidate]) -> Vec<Hunk> {
        let pieces = &self.marked.pieces;
        let texts = self.current_texts();
        let deadline = Instant::now() + MAX_TIME;
        let trees = parse_versions(self.file.path, texts);
        let describer = Describer::new(pieces, texts, &trees, deadline);

        let conflicts: Vec<usize> =
            (0..pieces.len()).filter(|index| pieces[*index].is_conflict()).collect();
        let mut spans: Vec<_> = conflicts.iter().map(|index| *index..index + 1).collect();
        for pair in conflicts.windows(2) {
            if describer.is_added_by_both_sides(&(pair[0] + 1..pair[1])) {
                spans.push(pair[0]..pair[1] + 1);
            }
        }
        spans
            .extend(candidates.iter().flatten().map(|resolution| resolution.proposal.span.clone()));
        join_overlapping(spans).iter().map(|span| self.hunk(span, &describer, candidates)).collect()
    }

    fn hunk(&self, span: &Range<usize>, describer: &Describer, candidates: &[Candidate]) -> Hunk {
        let pieces = &self.marked.pieces;
        let description = describer.describe(span);
        let [ours, theirs] = SIDES.map(|side| {
            self.file.text_of_side(&pieces[span.clone()], side, span.end == pieces.len())
        });
        let sides = [description.base, ours, theirs];
        let suggestions = self.suggestions(span, &sides, candidates);

        let is_version =
            suggestions.iter().any(|suggestion| suggestion.strategy == Strategy::HigherVersion);
        let start_of = |index: usize| {
            pieces
                .get(index)
                .map_or(self.file.text.len(), |piece| offset_in(self.file.text, piece.raw))
        };
        Hunk {
            bytes: start_of(span.start)..start_of(span.end),
            symbol: description.symbol,
            kind: if is_version { ConflictKind::Version } else { description.kind },
            summaries: description.summaries,
            sides,
            suggestions,
        }
    }
}

/// Sorts spans, and joins those that overlap.
fn join_overlapping(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    let mut joined: Vec<Range<usize>> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.start < last.end => last.end = last.end.max(span.end),
            _ => joined.push(span),
        }
    }
    joined
}
