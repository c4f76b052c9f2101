//! Collects the ways to resolve one hunk, and ranks them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;

use super::candidates::{Candidate, least_certain};
use super::{Adviser, proposals};
use crate::model::{OURS, Strategy, THEIRS, Tier};
use crate::text::split_lines;
use crate::text_merge::policy_resolutions;

/// One way to resolve a hunk.
pub struct Suggestion {
    /// The least certain of the strategies that the suggestion takes.
    pub strategy: Strategy,
    pub text: Vec<u8>,
    /// The merge driver would apply a safe suggestion unasked.
    pub tier: Option<Tier>,
    /// Whether the text still has markers, around fewer lines.
    pub is_partial: bool,
}

/// How good a suggestion is. The fields are compared in order, and greater is better.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    is_safe: bool,
    is_from_agent: bool,
    is_likely_and_complete: bool,
    is_likely: bool,
    confidence: f64,
}

impl Suggestion {
    fn without_tier(strategy: Strategy, text: Vec<u8>) -> Self {
        Self { strategy, text, tier: None, is_partial: false }
    }

    fn rank(&self) -> Rank {
        let is_likely = self.tier == Some(Tier::Likely);
        Rank {
            is_safe: self.tier == Some(Tier::Safe),
            is_from_agent: self.strategy == Strategy::Ai,
            is_likely_and_complete: is_likely && !self.is_partial,
            is_likely,
            // Suggestions that have a tier stay in the order in which they were made.
            confidence: if self.tier.is_some() { 0.0 } else { self.strategy.confidence() },
        }
    }
}

impl Adviser<'_> {
    /// Returns the suggestions for a span, the best first and each text once. `sides` are its base, ours and theirs.
    pub(super) fn suggestions(
        &self,
        span: &Range<usize>,
        sides: &[Vec<u8>; 3],
        candidates: &[Candidate],
    ) -> Vec<Suggestion> {
        let mut suggestions: Vec<Suggestion> = candidates
            .iter()
            .filter_map(|candidate| self.suggestion_from(candidate, span))
            .collect();

        // The other policies were measured only where the structure had nothing to say.
        let has_structural = suggestions.iter().any(|suggestion| suggestion.tier.is_some());
        for (strategy, text) in policy_resolutions(sides) {
            if strategy == Strategy::TakeOurs || !has_structural {
                suggestions.push(Suggestion::without_tier(strategy, text));
            }
        }
        suggestions.push(Suggestion::without_tier(Strategy::TakeTheirs, sides[THEIRS].clone()));
        if !sides[OURS].is_empty() && !sides[THEIRS].is_empty() {
            let text = self.ours_then_theirs(span, sides);
            suggestions.push(Suggestion::without_tier(Strategy::KeepBoth, text));
        }

        suggestions
            .sort_by(|one, other| other.rank().partial_cmp(&one.rank()).unwrap_or(Ordering::Equal));
        let mut seen = HashSet::new();
        suggestions.retain(|suggestion| seen.insert(suggestion.text.clone()));
        suggestions
    }

    /// Returns what a candidate does to a span, if it does anything there.
    fn suggestion_from(&self, candidate: &Candidate, span: &Range<usize>) -> Option<Suggestion> {
        let inside: Vec<_> = candidate
            .iter()
            .filter(|resolution| span.contains(&resolution.proposal.span.start))
            .collect();
        let text = proposals::apply(
            &self.marked.pieces,
            span,
            inside.iter().map(|resolution| &resolution.proposal),
        )?;
        let tiers: Option<Vec<Tier>> = inside.iter().map(|resolution| resolution.tier).collect();
        Some(Suggestion {
            strategy: least_certain(&inside.iter().map(|resolution| resolution.strategy).collect()),
            tier: tiers.into_iter().flatten().max(),
            is_partial: self.file.parse(&text).has_conflicts(),
            text,
        })
    }

    fn ours_then_theirs(&self, span: &Range<usize>, sides: &[Vec<u8>; 3]) -> Vec<u8> {
        let mut text = sides[OURS].clone();
        if !text.ends_with(b"\n") {
            let last_piece = split_lines(self.marked.pieces[span.end - 1].raw);
            let is_crlf = last_piece.first().is_some_and(|line| line.ends_with(b"\r\n"));
            text.extend_from_slice(if is_crlf { b"\r\n" } else { b"\n" });
        }
        text.extend(&sides[THEIRS]);
        text
    }
}
