//! Counts the commits between many pairs of branches from one walk.

use std::collections::{BTreeSet, HashMap};

use pcc_core::Oid;
use pcc_core::error::Result;

use super::walk::WalkOptions;
use crate::repo::Repo;

/// Which commits each of some tips reaches. The history that all of them share is left out.
pub struct ReachabilityGraph {
    /// For each tip, a bit set with a bit for each commit.
    reachable: HashMap<Oid, Vec<u64>>,
}

impl Repo {
    /// Walks the history of some tips down to a commit that all of them reach.
    pub fn reachability_graph<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<ReachabilityGraph> {
        let tips: BTreeSet<&Oid> = tips.into_iter().collect();
        let mut commits = Vec::new();
        if tips.len() > 1 {
            let shared = self.common_ancestor(tips.iter().copied())?;
            commits = self.walk(tips.iter().copied(), shared.as_slice(), WalkOptions::default())?;
        }

        // From here on, a commit is known by its position in the list.
        let positions: HashMap<&Oid, usize> =
            commits.iter().map(|commit| &commit.id).zip(0..).collect();
        let mut parents: Vec<Vec<usize>> = Vec::new();
        for commit in &commits {
            parents
                .push(commit.parents.iter().filter_map(|id| positions.get(id).copied()).collect());
        }

        let mut reachable = HashMap::new();
        for tip in tips {
            reachable.insert(tip.clone(), reachable_from(positions.get(tip).copied(), &parents));
        }
        Ok(ReachabilityGraph { reachable })
    }
}

/// Returns the bit set of the commits that one reaches. A tip without a position is part of the shared history.
fn reachable_from(tip: Option<usize>, parents: &[Vec<usize>]) -> Vec<u64> {
    let mut bits = vec![0u64; parents.len().div_ceil(64)];
    let mut pending: Vec<usize> = tip.into_iter().collect();
    while let Some(commit) = pending.pop() {
        let word = commit / 64;
        let bit = 1 << (commit % 64);
        if bits[word] & bit == 0 {
            bits[word] |= bit;
            pending.extend(&parents[commit]);
        }
    }
    bits
}

impl ReachabilityGraph {
    /// Whether `tip` reaches `ancestor`. Returns `None` unless both are tips that the graph was given.
    pub fn is_ancestor(&self, ancestor: &Oid, tip: &Oid) -> Option<bool> {
        if !self.reachable.contains_key(ancestor) || !self.reachable.contains_key(tip) {
            return None;
        }
        Some(self.count_exclusive_commits(ancestor, &[tip]) == 0)
    }

    /// Counts the commits that `tip` reaches and none of `others` does. All must be tips that the graph was given.
    pub fn count_exclusive_commits(&self, tip: &Oid, others: &[&Oid]) -> usize {
        let mut exclusive = self.reachable[tip].clone();
        for other in others {
            for (word, other_word) in exclusive.iter_mut().zip(&self.reachable[other]) {
                *word &= !other_word;
            }
        }
        exclusive.iter().map(|word| word.count_ones() as usize).sum()
    }
}
