//! Merges a marked text in several ways, and finds which part of each result stands for which conflict.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::time::Instant;

use super::proposals::{self, Proposal};
use super::{Adviser, Answer};
use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::is_word_byte;
use crate::marked::{Piece, contested, raw, taking};
use crate::{Allowed, Declined, MAX_TIME, Resolved, Rules, Strategy, Tier, within_limits};

pub struct Part {
    pub proposal: Proposal,
    pub strategy: Strategy,
    pub tier: Option<Tier>,
}

/// One way to merge a text, and the tier of what it gives.
#[derive(Clone, Copy)]
struct Way {
    allowed: Allowed,
    tier: Option<Tier>,
    /// Where both sides added something at one place and nothing decides the order, ours usually goes first.
    puts_theirs_first: bool,
}

/// The best first.
const WAYS: [Way; 4] = [
    Way { allowed: Allowed::Safe, tier: Some(Tier::Safe), puts_theirs_first: false },
    Way { allowed: Allowed::Likely, tier: Some(Tier::Likely), puts_theirs_first: false },
    Way { allowed: Allowed::Likely, tier: Some(Tier::Likely), puts_theirs_first: true },
    Way { allowed: Allowed::AllButPolicy, tier: None, puts_theirs_first: false },
];

/// The changes that one way of merging makes to the text, in order.
pub type Candidate = Vec<Part>;

pub fn least_sure(strategies: &BTreeSet<Strategy>) -> Strategy {
    let rank =
        |it: &Strategy| (it.tier() == Some(Tier::Safe), it.tier().is_some(), it.confidence());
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
            .map(|(old, new)| (self.file.parse(old).pieces, new.clone(), Strategy::Ai, None));
        let mut all = vec![self.located(answered)];
        let mut declined = None;
        let pristine = pristine.map(|text| self.file.parse(text).pieces);
        for way in WAYS {
            match self.candidate(texts, pristine.as_deref(), way) {
                Ok(mut candidate) => {
                    // The other order is worth offering only where the order may matter.
                    candidate.retain(|it| {
                        !way.puts_theirs_first || it.strategy == Strategy::BothInserted
                    });
                    all.push(candidate);
                }
                Err(why) if way.allowed == Allowed::Safe => declined = Some(why),
                Err(_) => {}
            }
        }
        (all, declined)
    }

    fn merge(&self, [base, ours, theirs]: [&[u8]; 3], way: Way) -> Result<Resolved, Declined> {
        let texts = if way.puts_theirs_first { [base, theirs, ours] } else { [base, ours, theirs] };
        let rules = Rules { allowed: way.allowed, deadline: self.deadline };
        let resolved = within_limits(self.file.path, texts, &self.marked.markers, &rules)?;
        // The markers of what is left would have the sides the wrong way round.
        if way.puts_theirs_first && !resolved.is_clean {
            return Err(Declined::NothingGained);
        }
        Ok(resolved)
    }

    fn candidate(
        &self,
        texts: [&[u8]; 3],
        pristine: Option<&[Piece]>,
        way: Way,
    ) -> Result<Candidate, Declined> {
        let pieces = &self.marked.pieces;
        let mut original = self.merge(self.file.stages, way)?;
        original.text = self.file.with_its_line_ends(&original.text);
        let of_pristine = pristine.into_iter().flat_map(|pristine| {
            let parts = self.divided(pristine, &original, way).into_iter();
            parts.map(|it| {
                (pristine[it.proposal.span].to_vec(), it.proposal.text, it.strategy, it.tier)
            })
        });
        let mut parts = self.located(of_pristine);
        let is_untouched = pristine.is_some_and(|pristine| is_alike(pristine, pieces));
        let Some(as_edited) = (!is_untouched).then(|| self.merge(texts, way).ok()).flatten() else {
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
        for mut part in self.divided(pieces, &as_edited, way) {
            let Proposal { span, text } = &part.proposal;
            let settled = &telling(&pieces[span.clone()]) - &telling(&self.file.parse(text).pieces);
            if !settled.is_disjoint(&doubtful) {
                part.tier = None;
            }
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

    fn divided(&self, pieces: &[Piece], resolved: &Resolved, way: Way) -> Candidate {
        let found = proposals::divide(
            pieces,
            &self.file.parse(&resolved.text).pieces,
            false,
            self.deadline,
        );
        // A merge names its strategies for the whole text, so each part is merged again with the other parts made.
        let on_its_own = |span: &Range<usize>| {
            let with = |side| {
                let settled = |span| {
                    let text = proposals::made(pieces, &span, &found)
                        .unwrap_or_else(|| raw(&pieces[span]));
                    taking(&self.file.parse(&text).pieces, side)
                };
                let before = settled(0..span.start);
                let after = settled(span.end..pieces.len());
                let own = self.file.side_of(&pieces[span.clone()], side, after.is_empty());
                [before, own, after].concat()
            };
            let strategies = self
                .merge([self.file.stages[BASE], &with(OURS), &with(THEIRS)], way)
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
            Part { proposal: proposal.clone(), strategy, tier: way.tier }
        };
        found.iter().map(part).collect()
    }

    /// Of changes that were made to an earlier state of the text, those whose part of it is still as it was.
    fn located<'b>(
        &self,
        changes: impl Iterator<Item = (Vec<Piece<'b>>, Vec<u8>, Strategy, Option<Tier>)>,
    ) -> Candidate {
        let pieces = &self.marked.pieces;
        let mut from = 0;
        let locate = |(old, text, strategy, tier): (Vec<Piece>, _, _, _)| {
            let start = from
                + pieces[from..].windows(old.len().max(1)).position(|run| is_alike(run, &old))?;
            from = start + old.len();
            Some(Part { proposal: Proposal { span: start..from, text }, strategy, tier })
        };
        changes.filter_map(locate).collect()
    }
}
