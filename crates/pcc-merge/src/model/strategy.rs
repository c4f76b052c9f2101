//! The ways in which a conflict can be resolved, and how often each gave what a project's authors committed.
//! `docs/merging.md` says what each one does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A way to resolve a conflict. The variants are in order from the most trusted, and a variant's tier follows from its
/// position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    SeparateParts,
    Imports,
    BothAdded,
    NeighbouringMembers,
    NeighbouringStatements,
    AddedBesideRemoved,
    Moved,
    Contains,
    Reformatted,
    Prose,
    // From here on, the strategies are only likely.
    BothInserted,
    RelatedEdits,
    Arguments,
    SameLine,
    Wrapped,
    MovedElsewhere,
    AdjacentLines,
    Words,
    BothRemoved,
    AddedInRemoved,
    // From here on, the strategies have no tier.
    Operands,
    BothReplaced,
    CommentAndCode,
    // From here on, the strategies are a choice of policy.
    HigherVersion,
    KeepDeleted,
    TakeOurs,
    // From here on, only `git pcc conflicts` offers them.
    TakeTheirs,
    KeepBoth,
    Regenerate,
    AsEdited,
    Ai,
}

/// How far a resolution can be trusted. It follows from the rule that made it, and not from any measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// The two sides' changes are independent.
    Safe,
    /// The resolution keeps both sides' changes whole, and only their meaning tells whether they work together.
    Likely,
}

impl Tier {
    /// Returns the tier of a resolution, which is that of its weakest strategy.
    pub fn of(strategies: &BTreeSet<Strategy>) -> Option<Self> {
        strategies.last().map_or(Some(Self::Safe), |weakest| weakest.tier())
    }
}

/// For each strategy, how many files of the corpus it resolved as their authors did, and how many it resolved in all.
static MEASURED: LazyLock<BTreeMap<Strategy, (u32, u32)>> = LazyLock::new(|| {
    toml::from_str(include_str!("confidence.toml")).expect("confidence.toml is valid")
});

/// A few lucky files must not let `--min-confidence` take a strategy that may drop a change for a certain one.
const FEWEST_FILES_WITHOUT_A_TIER: u32 = 10;

/// How well a strategy did on the corpus of real merges.
#[derive(Clone, Copy, Serialize)]
pub struct Measured {
    /// How many files it resolved as their authors did.
    pub right: u32,
    /// How many files it resolved.
    pub of: u32,
}

impl Measured {
    /// Returns the share of files that were right, from 0 to 1.
    pub fn share(self) -> f64 {
        f64::from(self.right) / f64::from(self.of)
    }
}

impl Strategy {
    /// Returns `None` for a strategy that may drop a change, or put it where it does not belong.
    pub fn tier(self) -> Option<Tier> {
        if self < Self::BothInserted {
            Some(Tier::Safe)
        } else if self < Self::Operands {
            Some(Tier::Likely)
        } else {
            None
        }
    }

    /// Whether the strategy drops a change or ignores the text's structure, so that only a person can say if it is
    /// right.
    pub fn is_policy(self) -> bool {
        self >= Self::HigherVersion
    }

    /// Returns `None` if the corpus never called for the strategy, or too seldom to vouch for one that has no tier.
    pub fn measured(self) -> Option<Measured> {
        let measured = MEASURED.get(&self).map(|&(right, of)| Measured { right, of });
        measured
            .filter(|measured| self.tier().is_some() || measured.of >= FEWEST_FILES_WITHOUT_A_TIER)
    }

    /// Returns the measured share of right resolutions, which is 0 without a measurement.
    pub fn confidence(self) -> f64 {
        self.measured().map_or(0.0, Measured::share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_each_measured_figure() {
        let page = include_str!("../../../../docs/merging.md");
        assert!(MEASURED.len() > 15);
        for (strategy, (matched, resolved)) in MEASURED.iter() {
            let name = format!("| `{}` |", serde_json::json!(strategy).as_str().unwrap());
            let row = page.lines().find(|line| line.starts_with(&name));
            assert!(
                row.is_some_and(|row| row.ends_with(&format!("| {matched} of {resolved} |"))),
                "{name}"
            );
        }
    }
}
