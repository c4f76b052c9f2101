//! Merges a text with markers in several ways, and finds which part of each result stands for which conflict.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::time::Instant;

use super::proposals::{NewWords, Proposal};
use super::{Adviser, Answer, proposals};
use crate::markers::{Piece, conflicted_lines, raw_text, text_taking_side};
use crate::model::{Allowed, BASE, Declined, MAX_TIME, Rules, SIDES, Strategy, Tier};
use crate::resolve::{Resolved, merge_within_limits};
use crate::text::{has_words, ranges_overlap};

/// A proposal, with how it was made.
pub struct RatedProposal {
    pub proposal: Proposal,
    pub strategy: Strategy,
    pub tier: Option<Tier>,
}

/// The changes that one way of merging makes to the text, in order.
pub type Candidate = Vec<RatedProposal>;

/// A change that was made for an earlier state of the text, and the pieces that it replaced there.
struct EarlierChange<'a> {
    replaced: Vec<Piece<'a>>,
    text: Vec<u8>,
    strategy: Strategy,
    tier: Option<Tier>,
}

/// One way to merge a text, and the tier of what it gives.
#[derive(Clone, Copy)]
struct Attempt {
    allowed: Allowed,
    tier: Option<Tier>,
    /// Where both sides added something at one place and nothing decides the order, ours usually goes first.
    puts_theirs_first: bool,
}

/// The ways to merge, the best first.
const ATTEMPTS: [Attempt; 4] = [
    Attempt { allowed: Allowed::Safe, tier: Some(Tier::Safe), puts_theirs_first: false },
    Attempt { allowed: Allowed::Likely, tier: Some(Tier::Likely), puts_theirs_first: false },
    Attempt { allowed: Allowed::Likely, tier: Some(Tier::Likely), puts_theirs_first: true },
    Attempt { allowed: Allowed::AllButPolicy, tier: None, puts_theirs_first: false },
];

/// Returns the strategy with the weakest tier, and among those the lowest confidence.
pub fn least_certain(strategies: &BTreeSet<Strategy>) -> Strategy {
    let certainty = |strategy: &Strategy| {
        (strategy.tier() == Some(Tier::Safe), strategy.tier().is_some(), strategy.confidence())
    };
    let least = strategies.iter().min_by(|one, other| {
        certainty(one).partial_cmp(&certainty(other)).unwrap_or(Ordering::Equal)
    });
    least.copied().unwrap_or(Strategy::Contains)
}

/// Whether two runs of pieces are the same, but for the labels and the style of their markers.
fn have_same_content(one: &[Piece], other: &[Piece]) -> bool {
    let is_same = |(one, other): (&Piece, &Piece)| {
        one.is_conflict() == other.is_conflict()
            && SIDES.into_iter().all(|side| one.text_taking(side) == other.text_taking(side))
    };
    one.len() == other.len() && one.iter().zip(other).all(is_same)
}

/// Returns the lines between markers that have words, trimmed.
fn significant_conflicted_lines<'a>(pieces: &[Piece<'a>]) -> HashSet<&'a [u8]> {
    conflicted_lines(pieces)
        .into_iter()
        .filter(|line| has_words(line))
        .map(<[u8]>::trim_ascii)
        .collect()
}

impl Adviser<'_> {
    /// Returns the candidates, starting with an agent's answers, and the reason if the safe merge gave none.
    pub(super) fn candidates(
        &self,
        pristine: Option<&[u8]>,
        answers: &[Answer],
    ) -> (Vec<Candidate>, Option<Declined>) {
        let answered = answers.iter().map(|(old, new)| EarlierChange {
            replaced: self.file.parse(old).pieces,
            text: new.clone(),
            strategy: Strategy::Ai,
            tier: None,
        });
        let mut candidates = vec![self.locate_in_current_text(answered)];

        let mut declined = None;
        let pristine = pristine.map(|text| self.file.parse(text).pieces);
        for attempt in ATTEMPTS {
            match self.candidate(pristine.as_deref(), attempt) {
                Ok(mut candidate) => {
                    // The other order is worth offering only where the order may matter.
                    if attempt.puts_theirs_first {
                        candidate.retain(|rated| rated.strategy == Strategy::BothInserted);
                    }
                    candidates.push(candidate);
                }
                Err(reason) if attempt.allowed == Allowed::Safe => declined = Some(reason),
                Err(_) => {}
            }
        }
        (candidates, declined)
    }

    fn merge(
        &self,
        [base, ours, theirs]: [&[u8]; 3],
        attempt: Attempt,
    ) -> Result<Resolved, Declined> {
        let texts =
            if attempt.puts_theirs_first { [base, theirs, ours] } else { [base, ours, theirs] };
        let rules = Rules { allowed: attempt.allowed, deadline: self.deadline };
        let resolved = merge_within_limits(self.file.path, texts, &self.marked.markers, &rules)?;
        // The markers of what is left would have the sides the wrong way round.
        if attempt.puts_theirs_first && !resolved.is_clean {
            return Err(Declined::NothingGained);
        }
        Ok(resolved)
    }

    fn candidate(
        &self,
        pristine: Option<&[Piece]>,
        attempt: Attempt,
    ) -> Result<Candidate, Declined> {
        let mut original = self.merge(self.file.stages, attempt)?;
        original.text = self.file.with_same_line_endings(&original.text);

        let mut candidate = Vec::new();
        if let Some(pristine) = pristine {
            let changes =
                self.divide_result(pristine, &original, attempt).into_iter().map(|rated| {
                    EarlierChange {
                        replaced: pristine[rated.proposal.span].to_vec(),
                        text: rated.proposal.text,
                        strategy: rated.strategy,
                        tier: rated.tier,
                    }
                });
            candidate = self.locate_in_current_text(changes);
            if have_same_content(pristine, &self.marked.pieces) {
                return Ok(candidate);
            }
        }
        if let Ok(as_edited) = self.merge(self.current_texts(), attempt) {
            self.add_proposals_for_edited_text(&mut candidate, &as_edited, &original, attempt);
        }
        Ok(candidate)
    }

    /// Adds what the merge of the text as it is now proposes, wherever the candidate has no proposal yet.
    fn add_proposals_for_edited_text(
        &self,
        candidate: &mut Candidate,
        as_edited: &Resolved,
        original: &Resolved,
        attempt: Attempt,
    ) {
        let pieces = &self.marked.pieces;
        let unresolved_in_original =
            significant_conflicted_lines(&self.file.parse(&original.text).pieces);
        for mut rated in self.divide_result(pieces, as_edited, attempt) {
            let Proposal { span, text } = &rated.proposal;
            // What is merged already hides what each side did there, so the original sides must not object.
            let before = significant_conflicted_lines(&pieces[span.clone()]);
            let after = significant_conflicted_lines(&self.file.parse(text).pieces);
            if before.difference(&after).any(|line| unresolved_in_original.contains(line)) {
                rated.tier = None;
            }
            if !candidate.iter().any(|earlier| ranges_overlap(&earlier.proposal.span, span)) {
                candidate.push(rated);
            }
        }
        candidate.sort_by_key(|rated| rated.proposal.span.start);
    }

    /// Divides a merged text into changes to some pieces, and finds the strategy of each.
    fn divide_result(&self, pieces: &[Piece], resolved: &Resolved, attempt: Attempt) -> Candidate {
        let resolved_pieces = self.file.parse(&resolved.text).pieces;
        let proposals =
            proposals::divide(pieces, &resolved_pieces, NewWords::SuggestMove, self.deadline);
        let is_ambiguous = proposals.len() > 1 && resolved.strategies.len() > 1;

        let mut candidate = Vec::new();
        for proposal in &proposals {
            // A merge names its strategies for the whole text, so each part is merged again on its own.
            let mut strategies = BTreeSet::new();
            if is_ambiguous
                && Instant::now() + MAX_TIME / 2 < self.deadline
                && let Ok(alone) = self.merge_only_span(pieces, &proposal.span, &proposals, attempt)
            {
                strategies = &alone.strategies & &resolved.strategies;
            }
            let strategy = least_certain(if strategies.is_empty() {
                &resolved.strategies
            } else {
                &strategies
            });
            candidate.push(RatedProposal {
                proposal: proposal.clone(),
                strategy,
                tier: attempt.tier,
            });
        }
        candidate
    }

    /// Merges the text with all the proposals applied that lie outside one span.
    fn merge_only_span(
        &self,
        pieces: &[Piece],
        span: &Range<usize>,
        proposals: &[Proposal],
        attempt: Attempt,
    ) -> Result<Resolved, Declined> {
        let [before, after] = [0..span.start, span.end..pieces.len()].map(|outside| {
            proposals::apply(pieces, &outside, proposals)
                .unwrap_or_else(|| raw_text(&pieces[outside]))
        });
        let [ours, theirs] = SIDES.map(|side| {
            let before = text_taking_side(&self.file.parse(&before).pieces, side);
            let after = text_taking_side(&self.file.parse(&after).pieces, side);
            let inside = self.file.text_of_side(&pieces[span.clone()], side, after.is_empty());
            [before, inside, after].concat()
        });
        self.merge([self.file.stages[BASE], &ours, &theirs], attempt)
    }

    /// Returns those of the changes whose part of the text is still as it was.
    fn locate_in_current_text<'b>(
        &self,
        changes: impl Iterator<Item = EarlierChange<'b>>,
    ) -> Candidate {
        let pieces = &self.marked.pieces;
        let mut candidate = Vec::new();
        let mut search_start = 0;
        for EarlierChange { replaced, text, strategy, tier } in changes {
            let mut runs = pieces[search_start..].windows(replaced.len().max(1));
            let Some(distance) = runs.position(|run| have_same_content(run, &replaced)) else {
                continue;
            };
            let span = search_start + distance..search_start + distance + replaced.len();
            search_start = span.end;
            candidate.push(RatedProposal { proposal: Proposal { span, text }, strategy, tier });
        }
        candidate
    }
}
