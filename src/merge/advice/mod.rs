//! Explains each conflict of a marked text, and suggests ways to settle it.
//!
//! The sides are read from the text as it is now. So an edit that someone has made outside the markers is
//! one that both sides made, and stays.

mod describe;
mod proposals;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

pub use describe::Kind;
use describe::Scene;
use proposals::Proposal;

use super::chunk::{BASE, OURS, THEIRS};
use super::diff::{is_word_byte, lines};
use super::marked::{Marked, Piece, contested, raw, taking};
use super::{
    Allowed, Declined, Fault, MAX_BYTES, MAX_TIME, Resolved, Rules, Strategy, check, guess,
    replace, within_limits,
};
use crate::syntax::{Language, Tree};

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
    /// Whether the merge driver would do it unasked.
    pub is_usual: bool,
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

/// One way to merge the whole text, in parts.
struct Candidate {
    proposals: Vec<(Proposal, Strategy, bool)>,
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

    /// The text with every conflict settled for ours, and for theirs.
    pub fn sides(&self) -> [Vec<u8>; 2] {
        let marked = self.parse(self.text);
        [OURS, THEIRS].map(|side| self.side_of(&marked.pieces, side))
    }

    /// Git ends a conflict's last line, even where the file's had no end.
    fn side_of(&self, pieces: &[Piece], side: usize) -> Vec<u8> {
        let mut text = taking(pieces, side);
        let was_ended = pieces.last().is_some_and(|last| {
            last.is_conflict()
                && !last.taking(side).is_empty()
                && last.raw.as_ptr_range().end == self.text.as_ptr_range().end
        });
        if was_ended && !self.stages[side].ends_with(b"\n") {
            text.truncate(text.len() - if text.ends_with(b"\r\n") { 2 } else { 1 });
        }
        text
    }

    /// Whether the text, once free of markers, parses no worse than the sides and has nothing doubled.
    pub fn vet(&self) -> Result<(), Fault> {
        let (language, deadline) = (Language::of(self.path), Instant::now() + MAX_TIME);
        let parse = |text| parse(language.as_ref(), text, deadline);
        match (self.stages.map(parse), parse(self.text)) {
            ([Some(base), Some(ours), Some(theirs)], Some(result)) => {
                check::check(&[base, ours, theirs], &result, false)
            }
            _ => Ok(()),
        }
    }

    /// What another version of the text has in place of each conflict.
    pub fn answers_in(&self, other: &[u8]) -> Vec<Answer> {
        let pieces = self.parse(self.text).pieces;
        // An editor, or git in the sandbox, may have changed the line ends.
        let with_ends = |ending| replace(&replace(other, b"\r\n", b"\n"), b"\n", ending);
        let other = match lines(self.text).iter().filter(|line| line.ends_with(b"\r\n")).count() {
            0 => with_ends(b"\n"),
            all if all == memchr::memchr_iter(b'\n', self.text).count() => with_ends(b"\r\n"),
            _ => other.to_vec(),
        };
        let found =
            proposals::divide(&pieces, &self.parse(&other).pieces, true, Instant::now() + MAX_TIME);
        found.into_iter().map(|it| (raw(&pieces[it.span]), it.text)).collect()
    }

    pub fn advise(self, answers: &[Answer]) -> Advice {
        let adviser = Adviser {
            file: self,
            marked: self.parse(self.text),
            deadline: Instant::now() + MAX_TIME,
        };
        if adviser.marked.has_strays || !adviser.marked.has_conflicts() {
            return Advice { hunks: Vec::new(), declined: None };
        }
        adviser.advise(answers)
    }
}

fn parse<'a>(
    language: Option<&'a Language>,
    text: &'a [u8],
    deadline: Instant,
) -> Option<Tree<'a>> {
    Tree::parse(language.filter(|_| text.len() <= MAX_BYTES)?, text, deadline)
}

fn least_sure(strategies: &BTreeSet<Strategy>) -> Strategy {
    let rank = |it: &Strategy| (it.is_default(), it.confidence());
    strategies
        .iter()
        .copied()
        .reduce(|one, other| if rank(&other) < rank(&one) { other } else { one })
        .unwrap_or(Strategy::Contains)
}

impl Adviser<'_> {
    fn advise(&self, answers: &[Answer]) -> Advice {
        let pieces = &self.marked.pieces;
        let [ours, theirs] = [OURS, THEIRS].map(|side| self.file.side_of(pieces, side));
        let texts = [self.file.stages[BASE], &ours, &theirs];
        let (usual, declined) = self.usual(texts);
        let bolder = self
            .merge(texts, Allowed::AllButPolicy)
            .map(|it| self.candidate(&it, Allowed::AllButPolicy));
        let candidates: Vec<Candidate> =
            [usual, bolder.ok(), Some(self.recalled(answers))].into_iter().flatten().collect();

        let (language, deadline) = (Language::of(self.file.path), Instant::now() + MAX_TIME);
        let trees = texts.map(|text| parse(language.as_ref(), text, deadline));
        let scene = Scene::new(pieces, texts, &trees, deadline);
        let conflicts: Vec<usize> =
            (0..pieces.len()).filter(|at| pieces[*at].is_conflict()).collect();
        let split =
            conflicts.windows(2).filter(|pair| scene.is_within_a_change(&(pair[0] + 1..pair[1])));
        let spans = (conflicts.iter().map(|at| *at..at + 1))
            .chain(split.map(|pair| pair[0]..pair[1] + 1))
            .chain(candidates.iter().flat_map(|it| &it.proposals).map(|(it, ..)| it.span.clone()));
        let offset = |at: usize| {
            pieces.get(at).map_or(self.file.text.len(), |it| {
                it.raw.as_ptr().addr() - self.file.text.as_ptr().addr()
            })
        };
        let hunk = |span: Range<usize>| {
            let about = scene.describe(&span);
            let [ours, theirs] =
                [OURS, THEIRS].map(|side| self.file.side_of(&pieces[span.clone()], side));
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

    fn merge(&self, texts: [&[u8]; 3], allowed: Allowed) -> Result<Resolved, Declined> {
        within_limits(
            self.file.path,
            texts,
            &self.marked.markers,
            &Rules { allowed, deadline: self.deadline },
        )
    }

    /// What is merged already hides what each side did there, so the original sides must agree.
    fn usual(&self, texts: [&[u8]; 3]) -> (Option<Candidate>, Option<Declined>) {
        let mut candidate = match self.merge(texts, Allowed::Usual) {
            Ok(resolved) => self.candidate(&resolved, Allowed::Usual),
            Err(declined) => return (None, Some(declined)),
        };
        if texts == self.file.stages || candidate.proposals.is_empty() {
            return (Some(candidate), None);
        }
        let original = match self.merge(self.file.stages, Allowed::Usual) {
            Ok(resolved) => resolved.text,
            Err(declined) => return (None, Some(declined)),
        };
        let telling = |pieces: &[Piece]| -> HashSet<Vec<u8>> {
            let with_words = contested(pieces)
                .into_iter()
                .filter(|line| line.iter().any(|byte| is_word_byte(*byte)));
            with_words.map(|line| line.trim_ascii().to_vec()).collect()
        };
        let doubtful = telling(&self.file.parse(&original).pieces);
        for (proposal, _, is_usual) in &mut candidate.proposals {
            let settled = &telling(&self.marked.pieces[proposal.span.clone()])
                - &telling(&self.file.parse(&proposal.text).pieces);
            *is_usual = settled.is_disjoint(&doubtful);
        }
        (Some(candidate), None)
    }

    fn candidate(&self, resolved: &Resolved, allowed: Allowed) -> Candidate {
        let pieces = &self.marked.pieces;
        let found = proposals::divide(
            pieces,
            &self.file.parse(&resolved.text).pieces,
            false,
            self.deadline,
        );
        // A merge names its strategies for the whole text, so each part is merged again with the rest settled.
        let on_its_own = |span: &Range<usize>| {
            let settled = |span| {
                taking(
                    &self
                        .file
                        .parse(
                            &proposals::made(pieces, &span, &found)
                                .unwrap_or_else(|| raw(&pieces[span])),
                        )
                        .pieces,
                    OURS,
                )
            };
            let (before, after) = (settled(0..span.start), settled(span.end..pieces.len()));
            let [ours, theirs] = [OURS, THEIRS].map(|side| {
                [&before[..], &self.file.side_of(&pieces[span.clone()], side), &after].concat()
            });
            let strategies =
                self.merge([self.file.stages[BASE], &ours, &theirs], allowed).ok()?.strategies;
            Some(&strategies & &resolved.strategies).filter(|shared| !shared.is_empty())
        };
        let needs_asking = || {
            found.len() > 1
                && resolved.strategies.len() > 1
                && Instant::now() + MAX_TIME / 2 < self.deadline
        };
        let named = |proposal: &Proposal| {
            let own = needs_asking().then(|| on_its_own(&proposal.span)).flatten();
            (
                proposal.clone(),
                least_sure(own.as_ref().unwrap_or(&resolved.strategies)),
                matches!(allowed, Allowed::Usual),
            )
        };
        Candidate { proposals: found.iter().map(named).collect() }
    }

    /// Those answers whose part of the text is still as it was.
    fn recalled(&self, answers: &[Answer]) -> Candidate {
        let (pieces, mut from) = (&self.marked.pieces, 0);
        let locate = |(old, new): &Answer| {
            let wanted = self.file.parse(old).pieces;
            let is_it =
                |run: &[Piece]| run.iter().map(|it| it.raw).eq(wanted.iter().map(|it| it.raw));
            let start = from + pieces[from..].windows(wanted.len().max(1)).position(is_it)?;
            from = start + wanted.len();
            Some((Proposal { span: start..from, text: new.clone() }, Strategy::Ai, false))
        };
        Candidate { proposals: answers.iter().filter_map(locate).collect() }
    }

    fn suggestions(
        &self,
        span: &Range<usize>,
        sides: &[Vec<u8>; 3],
        candidates: &[Candidate],
    ) -> Vec<Suggestion> {
        let of_candidate = |candidate: &Candidate| {
            let inside = Vec::from_iter(
                candidate.proposals.iter().filter(|(it, ..)| span.contains(&it.span.start)),
            );
            let text =
                proposals::made(&self.marked.pieces, span, inside.iter().map(|(it, ..)| it))?;
            Some(Suggestion {
                strategy: least_sure(&inside.iter().map(|(_, strategy, _)| *strategy).collect()),
                is_usual: inside.iter().all(|(.., is_usual)| *is_usual),
                is_partial: self.file.parse(&text).has_conflicts(),
                text,
            })
        };
        let mut all: Vec<Suggestion> = candidates.iter().filter_map(of_candidate).collect();
        // These were measured only where the structure had nothing to say.
        let has_structure = all.iter().any(|it| it.strategy.is_default());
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
            is_usual: false,
            is_partial: false,
        }));
        let rank =
            |it: &Suggestion| (it.is_usual, it.strategy == Strategy::Ai, it.strategy.confidence());
        all.sort_by(|one, other| {
            rank(other).partial_cmp(&rank(one)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let mut seen = HashSet::new();
        all.retain(|it| seen.insert(it.text.clone()));
        all
    }
}
