//! Merges a marked text in several ways, and finds which part of each result stands for which conflict.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::time::Instant;

use super::proposals::{self, Proposal};
use super::{Adviser, Answer};
use crate::merge::chunk::{BASE, OURS, THEIRS};
use crate::merge::diff::is_word_byte;
use crate::merge::marked::{Piece, contested, raw, taking};
use crate::merge::{Allowed, Declined, MAX_TIME, Resolved, Rules, Strategy, within_limits};

pub struct Part {
    pub proposal: Proposal,
    pub strategy: Strategy,
    pub is_usual: bool,
}

/// One way to merge the text, in order.
pub type Candidate = Vec<Part>;

pub fn least_sure(strategies: &BTreeSet<Strategy>) -> Strategy {
    let rank = |it: &Strategy| (it.is_default(), it.confidence());
    let least = strategies
        .iter()
        .copied()
        .reduce(|one, other| if rank(&other) < rank(&one) { other } else { one });
    least.unwrap_or(Strategy::Contains)
}

/// Labels and the conflict style do not count.
fn is_alike(one: &[Piece], other: &[Piece]) -> bool {
    let is_same = |(one, other): (&Piece, &Piece)| {
        one.is_conflict() == other.is_conflict()
            && [OURS, THEIRS].into_iter().all(|side| one.taking(side) == other.taking(side))
    };
    one.len() == other.len() && one.iter().zip(other).all(is_same)
}

impl Adviser<'_> {
    /// `texts` are the base, and the sides as the marked text has them now.
    pub fn candidates(
        &self,
        texts: [&[u8]; 3],
        pristine: Option<&[u8]>,
        answers: &[Answer],
    ) -> (Vec<Candidate>, Option<Declined>) {
        let answered = answers
            .iter()
            .map(|(old, new)| (self.file.parse(old).pieces, new.clone(), Strategy::Ai, false));
        let (mut all, mut declined) = (vec![self.located(answered)], None);
        let pristine = pristine.map(|text| self.file.parse(text).pieces);
        for allowed in [Allowed::Usual, Allowed::AllButPolicy] {
            match self.candidate(texts, pristine.as_deref(), allowed) {
                Ok(candidate) => all.push(candidate),
                Err(why) => {
                    declined = declined.or(matches!(allowed, Allowed::Usual).then_some(why))
                }
            }
        }
        (all, declined)
    }

    fn merge(&self, texts: [&[u8]; 3], allowed: Allowed) -> Result<Resolved, Declined> {
        within_limits(
            self.file.path,
            texts,
            &self.marked.markers,
            &Rules { allowed, deadline: self.deadline },
        )
    }

    fn candidate(
        &self,
        texts: [&[u8]; 3],
        pristine: Option<&[Piece]>,
        allowed: Allowed,
    ) -> Result<Candidate, Declined> {
        let (pieces, mut original) = (&self.marked.pieces, self.merge(self.file.stages, allowed)?);
        original.text = self.file.with_its_line_ends(&original.text);
        let of_pristine = pristine.into_iter().flat_map(|pristine| {
            let parts = self.divided(pristine, &original, allowed).into_iter();
            parts.map(|it| {
                (pristine[it.proposal.span].to_vec(), it.proposal.text, it.strategy, it.is_usual)
            })
        });
        let mut parts = self.located(of_pristine);
        let is_untouched = pristine.is_some_and(|pristine| is_alike(pristine, pieces));
        let Some(as_edited) = (!is_untouched).then(|| self.merge(texts, allowed).ok()).flatten()
        else {
            return Ok(parts);
        };
        // What is merged already hides what each side did there, so the original sides must not object.
        let telling = |pieces: &[Piece]| -> HashSet<Vec<u8>> {
            let with_words = contested(pieces)
                .into_iter()
                .filter(|line| line.iter().any(|byte| is_word_byte(*byte)));
            with_words.map(|line| line.trim_ascii().to_vec()).collect()
        };
        let doubtful = telling(&self.file.parse(&original.text).pieces);
        for mut part in self.divided(pieces, &as_edited, allowed) {
            let Proposal { span, text } = &part.proposal;
            part.is_usual &= (&telling(&pieces[span.clone()])
                - &telling(&self.file.parse(text).pieces))
                .is_disjoint(&doubtful);
            if parts
                .iter()
                .all(|it| it.proposal.span.end <= span.start || span.end <= it.proposal.span.start)
            {
                parts.push(part);
            }
        }
        parts.sort_by_key(|it| it.proposal.span.start);
        Ok(parts)
    }

    fn divided(&self, pieces: &[Piece], resolved: &Resolved, allowed: Allowed) -> Candidate {
        let found = proposals::divide(
            pieces,
            &self.file.parse(&resolved.text).pieces,
            false,
            self.deadline,
        );
        // A merge names its strategies for the whole text, so each part is merged again with the rest settled.
        let on_its_own = |span: &Range<usize>| {
            let settled = |span| {
                let text =
                    proposals::made(pieces, &span, &found).unwrap_or_else(|| raw(&pieces[span]));
                taking(&self.file.parse(&text).pieces, OURS)
            };
            let (before, after) = (settled(0..span.start), settled(span.end..pieces.len()));
            let with = |side| {
                [
                    &before[..],
                    &self.file.side_of(&pieces[span.clone()], side, after.is_empty()),
                    &after,
                ]
                .concat()
            };
            let strategies = self
                .merge([self.file.stages[BASE], &with(OURS), &with(THEIRS)], allowed)
                .ok()?
                .strategies;
            Some(&strategies & &resolved.strategies).filter(|shared| !shared.is_empty())
        };
        let needs_asking = || {
            found.len() > 1
                && resolved.strategies.len() > 1
                && Instant::now() + MAX_TIME / 2 < self.deadline
        };
        let part = |proposal: &Proposal| {
            let own = needs_asking().then(|| on_its_own(&proposal.span)).flatten();
            let strategy = least_sure(own.as_ref().unwrap_or(&resolved.strategies));
            Part {
                proposal: proposal.clone(),
                strategy,
                is_usual: matches!(allowed, Allowed::Usual),
            }
        };
        found.iter().map(part).collect()
    }

    /// Of changes that were made to an earlier state of the text, those whose part of it is still as it was.
    fn located<'b>(
        &self,
        changes: impl Iterator<Item = (Vec<Piece<'b>>, Vec<u8>, Strategy, bool)>,
    ) -> Candidate {
        let (pieces, mut from) = (&self.marked.pieces, 0);
        let locate = |(old, text, strategy, is_usual): (Vec<Piece>, _, _, _)| {
            let start = from
                + pieces[from..].windows(old.len().max(1)).position(|run| is_alike(run, &old))?;
            from = start + old.len();
            Some(Part { proposal: Proposal { span: start..from, text }, strategy, is_usual })
        };
        changes.filter_map(locate).collect()
    }
}
