//! Explains each conflict of a marked text, and suggests ways to settle it.
//!
//! The merge of the original sides gives a suggestion for each conflict that is still as git wrote it. For any
//! other, the sides are read from the text as it is now. Either way, an edit that someone has made stays.

mod candidates;
mod describe;
mod proposals;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::lines;
use crate::marked::{Marked, Piece, dividers, raw, taking};
use crate::structure::reparse;
use crate::syntax::{Language, Tree};
use crate::{
    Allowed, Declined, Fault, MAX_TIME, Rules, Strategy, Tier, check, guess, is_too_large, replace,
};
use candidates::{Candidate, least_sure};
use describe::Scene;

pub use describe::Kind;

#[derive(Clone, Copy)]
pub struct Conflicted<'a> {
    pub path: &'a Path,
    /// Base, ours, theirs.
    pub stages: [&'a [u8]; 3],
    /// The file as it is now.
    pub text: &'a [u8],
    pub marker_size: usize,
}

/// Part of a marked text, and what an agent put in its place.
pub type Answer = (Vec<u8>, Vec<u8>);

pub struct Suggestion {
    /// The least sure of those that it takes.
    pub strategy: Strategy,
    pub text: Vec<u8>,
    /// The merge driver would make a safe one unasked.
    pub tier: Option<Tier>,
    /// Whether it still has markers, around fewer lines.
    pub is_partial: bool,
}

pub struct Hunk {
    pub bytes: Range<usize>,
    pub symbol: Option<String>,
    pub kind: Kind,
    /// Ours, then theirs.
    pub did: [String; 2],
    /// Base, ours, theirs.
    pub sides: [Vec<u8>; 3],
    /// The best first.
    pub suggestions: Vec<Suggestion>,
}

pub struct Advice {
    /// None if any marker is out of place.
    pub hunks: Vec<Hunk>,
    /// Why the structural merge has nothing that it would do unasked.
    pub declined: Option<Declined>,
}

struct Adviser<'a> {
    file: Conflicted<'a>,
    marked: Marked<'a>,
    deadline: Instant,
}

impl<'a> Conflicted<'a> {
    fn parse<'b>(&self, text: &'b [u8]) -> Marked<'b> {
        Marked::parse(text, self.marker_size, self.stages)
    }

    pub fn has_markers(&self) -> bool {
        let marked = self.parse(self.text);
        marked.has_conflicts() || marked.has_strays
    }

    /// Why a text without whole markers does not look finished.
    pub fn leftover(&self) -> Option<&'static str> {
        let [base, ours, theirs] = self.stages.map(|it| dividers(it, self.marker_size));
        if dividers(self.text, self.marker_size)
            > (ours + theirs).saturating_sub(base).max(ours).max(theirs)
        {
            return Some("it has a marker line that neither side has");
        }
        let is_empty = |text: &[u8]| text.trim_ascii().is_empty();
        (is_empty(self.text) && !self.stages[OURS..].iter().any(|it| is_empty(it)))
            .then_some("it is empty")
    }

    /// The text with every conflict settled for ours, and for theirs.
    pub fn sides(&self) -> [Vec<u8>; 2] {
        let marked = self.parse(self.text);
        [OURS, THEIRS].map(|side| self.side_of(&marked.pieces, side, true))
    }

    /// Git ends a conflict's last line, even where the file's had no end.
    fn side_of(&self, pieces: &[Piece], side: usize, ends_the_text: bool) -> Vec<u8> {
        let mut text = taking(pieces, side);
        let was_ended = ends_the_text
            && pieces
                .last()
                .is_some_and(|last| last.is_conflict() && !last.taking(side).is_empty());
        if was_ended && !self.stages[side].ends_with(b"\n") {
            text.truncate(text.len() - if text.ends_with(b"\r\n") { 2 } else { 1 });
        }
        text
    }

    /// Whether the text, once free of markers, parses no worse than the sides and has nothing doubled.
    pub fn vet(&self) -> Result<(), Fault> {
        let language = Language::of(self.path);
        let [base, ours, theirs] = self.stages;
        match parse(language, [base, ours, theirs, self.text]) {
            [Some(base), Some(ours), Some(theirs), Some(result)] => {
                check::check(&[base, ours, theirs], &result, false)
            }
            _ => Ok(()),
        }
    }

    /// Git and editors convert them, so another version may have other line ends than the file on disk.
    fn with_its_line_ends(&self, other: &[u8]) -> Vec<u8> {
        let with_ends = |ending| replace(&replace(other, b"\r\n", b"\n"), b"\n", ending);
        match lines(self.text).iter().filter(|line| line.ends_with(b"\r\n")).count() {
            all if all > 0 && all == memchr::memchr_iter(b'\n', self.text).count() => {
                with_ends(b"\r\n")
            }
            0 => with_ends(b"\n"),
            _ => other.to_vec(),
        }
    }

    /// What another version of the text has in place of each conflict.
    pub fn answers_in(&self, other: &[u8]) -> Vec<Answer> {
        let pieces = self.parse(self.text).pieces;
        let other = self.with_its_line_ends(other);
        let found =
            proposals::divide(&pieces, &self.parse(&other).pieces, true, Instant::now() + MAX_TIME);
        found.into_iter().map(|it| (raw(&pieces[it.span]), it.text)).collect()
    }

    /// The symbol and the kind of each conflict, without the work of finding suggestions.
    pub fn places(self) -> Vec<(Option<String>, Kind)> {
        self.advise_by(|_, _| Default::default())
            .hunks
            .into_iter()
            .map(|it| (it.symbol, it.kind))
            .collect()
    }

    /// `pristine` is the file as git wrote it, if that is known.
    pub fn advise(self, pristine: Option<&[u8]>, answers: &[Answer]) -> Advice {
        self.advise_by(|adviser, texts| adviser.candidates(texts, pristine, answers))
    }

    fn advise_by(
        self,
        merge: impl FnOnce(&Adviser, [&[u8]; 3]) -> (Vec<Candidate>, Option<Declined>),
    ) -> Advice {
        let adviser = Adviser {
            file: self,
            marked: self.parse(self.text),
            deadline: Instant::now() + MAX_TIME,
        };
        if adviser.marked.has_strays || !adviser.marked.has_conflicts() {
            return Advice { hunks: Vec::new(), declined: None };
        }
        adviser.advise(merge)
    }
}

/// Each from the first, since they mostly agree. `None` for a text that is too large, or has no grammar.
fn parse<'a, const N: usize>(
    language: Option<&'a Language>,
    texts: [&'a [u8]; N],
) -> [Option<Tree<'a>>; N] {
    let rules = Rules::new(Allowed::Safe);
    let language = language.filter(|_| texts.iter().all(|text| !is_too_large(text)));
    let first = language.and_then(|language| Tree::parse(language, texts[0], rules.deadline));
    texts.map(|text| reparse(first.as_ref()?, text, &rules))
}

impl Adviser<'_> {
    fn advise(
        &self,
        merge: impl FnOnce(&Adviser, [&[u8]; 3]) -> (Vec<Candidate>, Option<Declined>),
    ) -> Advice {
        let pieces = &self.marked.pieces;
        let [ours, theirs] = [OURS, THEIRS].map(|side| self.file.side_of(pieces, side, true));
        let texts = [self.file.stages[BASE], &ours, &theirs];
        let (candidates, declined) = merge(self, texts);

        let language = Language::of(self.file.path);
        let deadline = Instant::now() + MAX_TIME;
        let trees = parse(language, texts);
        let scene = Scene::new(pieces, texts, &trees, deadline);
        let conflicts: Vec<usize> =
            (0..pieces.len()).filter(|at| pieces[*at].is_conflict()).collect();
        let split =
            conflicts.windows(2).filter(|pair| scene.is_within_a_change(&(pair[0] + 1..pair[1])));
        let spans = conflicts
            .iter()
            .map(|at| *at..at + 1)
            .chain(split.map(|pair| pair[0]..pair[1] + 1))
            .chain(candidates.iter().flatten().map(|it| it.proposal.span.clone()));
        let offset = |at: usize| {
            pieces.get(at).map_or(self.file.text.len(), |it| {
                it.raw.as_ptr().addr() - self.file.text.as_ptr().addr()
            })
        };
        let hunk = |span: Range<usize>| {
            let about = scene.describe(&span);
            let [ours, theirs] = [OURS, THEIRS].map(|side| {
                self.file.side_of(&pieces[span.clone()], side, span.end == pieces.len())
            });
            let sides = [about.base, ours, theirs];
            let suggestions = self.suggestions(&span, &sides, &candidates);
            let is_a_version = suggestions.iter().any(|it| it.strategy == Strategy::HigherVersion);
            Hunk {
                bytes: offset(span.start)..offset(span.end),
                symbol: about.symbol,
                kind: if is_a_version { Kind::Version } else { about.kind },
                did: about.did,
                sides,
                suggestions,
            }
        };
        Advice {
            hunks: proposals::joined(spans.collect()).into_iter().map(hunk).collect(),
            declined,
        }
    }

    fn suggestions(
        &self,
        span: &Range<usize>,
        sides: &[Vec<u8>; 3],
        candidates: &[Candidate],
    ) -> Vec<Suggestion> {
        let of_candidate = |candidate: &Candidate| {
            let inside: Vec<_> =
                candidate.iter().filter(|it| span.contains(&it.proposal.span.start)).collect();
            let text =
                proposals::made(&self.marked.pieces, span, inside.iter().map(|it| &it.proposal))?;
            Some(Suggestion {
                strategy: least_sure(&inside.iter().map(|it| it.strategy).collect()),
                tier: inside
                    .iter()
                    .map(|it| it.tier)
                    .collect::<Option<Vec<_>>>()
                    .and_then(|all| all.into_iter().max()),
                is_partial: self.file.parse(&text).has_conflicts(),
                text,
            })
        };
        let mut all: Vec<Suggestion> = candidates.iter().filter_map(of_candidate).collect();
        // These were measured only where the structure had nothing to say.
        let has_structure = all.iter().any(|it| it.tier.is_some());
        let guesses = guess::guesses(sides)
            .into_iter()
            .filter(|(it, _)| *it == Strategy::TakeOurs || !has_structure);
        let joint = (!sides[OURS].ends_with(b"\n")).then(|| {
            lines(self.marked.pieces[span.end - 1].raw)
                .first()
                .map_or(&b"\n"[..], |line| if line.ends_with(b"\r\n") { b"\r\n" } else { b"\n" })
        });
        let both = (!sides[OURS].is_empty() && !sides[THEIRS].is_empty()).then(|| {
            (Strategy::KeepBoth, [&sides[OURS], joint.unwrap_or_default(), &sides[THEIRS]].concat())
        });
        let plain = guesses.chain([(Strategy::TakeTheirs, sides[THEIRS].clone())]).chain(both);
        all.extend(plain.map(|(strategy, text)| Suggestion {
            strategy,
            text,
            tier: None,
            is_partial: false,
        }));
        // Likely ones stay in the order in which they were made, but for those that leave a conflict.
        let rank = |it: &Suggestion| {
            let confidence = if it.tier.is_some() { 0.0 } else { it.strategy.confidence() };
            let is_likely = it.tier == Some(Tier::Likely);
            (
                it.tier == Some(Tier::Safe),
                it.strategy == Strategy::Ai,
                is_likely && !it.is_partial,
                is_likely,
                confidence,
            )
        };
        all.sort_by(|one, other| {
            rank(other).partial_cmp(&rank(one)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let mut seen = HashSet::new();
        all.retain(|it| seen.insert(it.text.clone()));
        all
    }
}
