//! What a merge may do: the strategies that it may use, and its limits of size, depth and time.

use std::time::{Duration, Instant};

use super::{Limit, Strategy, Tier};
use crate::text::tokens;

pub const MAX_BYTES: usize = 8 << 20;
/// The most words and punctuation marks in a text. Each takes some hundreds of bytes in a syntax tree.
pub(super) const MAX_TOKENS: usize = 1_000_000;
pub const MAX_DEPTH: usize = 200;
pub const MAX_TIME: Duration = Duration::from_secs(5);

/// The strategies that a merge may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Safe,
    /// The safe strategies and the likely ones.
    Likely,
    /// The likely strategies, and further ways to keep both sides whole that only a check can justify.
    ForTesting,
    /// Exactly the strategies whose confidence is at least this.
    AtLeast(f64),
    AllButPolicy,
}

/// The allowed strategies and the deadline of one merge.
pub struct Rules {
    pub allowed: Allowed,
    pub deadline: Instant,
}

impl Rules {
    /// Starts the clock.
    pub fn new(allowed: Allowed) -> Self {
        Self { allowed, deadline: Instant::now() + MAX_TIME }
    }

    pub fn allow(&self, strategy: Strategy) -> bool {
        match self.allowed {
            Allowed::Safe => strategy.tier() == Some(Tier::Safe),
            Allowed::Likely | Allowed::ForTesting => strategy.tier().is_some(),
            Allowed::AtLeast(minimum) => strategy.confidence() >= minimum,
            Allowed::AllButPolicy => !strategy.is_policy(),
        }
    }

    pub fn is_for_testing(&self) -> bool {
        self.allowed == Allowed::ForTesting
    }

    pub fn allow_all<'a>(&self, strategies: impl IntoIterator<Item = &'a Strategy>) -> bool {
        strategies.into_iter().all(|strategy| self.allow(*strategy))
    }

    pub fn check_time(&self) -> Result<(), Limit> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(Limit::Time) }
    }
}

/// Whether a text has too many bytes or tokens to be parsed.
pub fn is_too_large(text: &[u8]) -> bool {
    let has_too_many_tokens = || text.len() > MAX_TOKENS && tokens(text).nth(MAX_TOKENS).is_some();
    text.len() > MAX_BYTES || has_too_many_tokens()
}
