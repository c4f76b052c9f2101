//! Counts commits between many pairs of branches with two git commands in all.

use std::collections::{BTreeSet, HashMap};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Repo, range};

/// For each tip, a bit for each commit that it reaches, leaving out history that all of them share.
pub struct Graph(HashMap<Oid, Vec<u64>>);

impl Repo {
    pub fn graph<'a>(&self, tips: impl IntoIterator<Item = &'a Oid>) -> Result<Graph> {
        let tips: BTreeSet<&Oid> = tips.into_iter().collect();
        let mut listing = String::new();
        if tips.len() > 1 {
            let octopus = self.git(&["merge-base", "--octopus"]);
            let shared = tips.iter().fold(octopus, |git, tip| git.arg(tip.as_str())).ask()?;
            let shared = Vec::from_iter(shared.map(|id| Oid::from_output(&id)).transpose()?);
            let list = self.git(&["rev-list", "--parents", "--stdin"]);
            listing = list.input(range(tips.iter().copied(), &shared)).text()?;
        }
        let numbers: HashMap<&str, usize> =
            listing.lines().filter_map(|line| line.split(' ').next()).zip(0..).collect();
        let parents_in = |line: &str| {
            line.split(' ').skip(1).filter_map(|id| numbers.get(id).copied()).collect()
        };
        let parents: Vec<Vec<usize>> = listing.lines().map(parents_in).collect();
        let reach = |tip: &Oid| {
            let mut bits = vec![0u64; parents.len().div_ceil(64)];
            let mut pending: Vec<_> = numbers.get(tip.as_str()).copied().into_iter().collect();
            while let Some(commit) = pending.pop() {
                let word = commit / 64;
                let bit = 1 << (commit % 64);
                if bits[word] & bit == 0 {
                    bits[word] |= bit;
                    pending.extend(&parents[commit]);
                }
            }
            (tip.clone(), bits)
        };
        Ok(Graph(tips.into_iter().map(reach).collect()))
    }
}

impl Graph {
    /// `None` unless both are tips that the graph was given.
    pub fn is_ancestor(&self, ancestor: &Oid, tip: &Oid) -> Option<bool> {
        let has_both = self.0.contains_key(ancestor) && self.0.contains_key(tip);
        has_both.then(|| self.only_in(ancestor, &[tip]) == 0)
    }

    /// How many commits `tip` has that none of `others` has. All must be tips that the graph was given.
    pub fn only_in(&self, tip: &Oid, others: &[&Oid]) -> usize {
        let others: Vec<&Vec<u64>> = others.iter().map(|other| &self.0[other]).collect();
        let alone = |(word, bits): (usize, &u64)| {
            others.iter().fold(*bits, |bits, other| bits & !other[word])
        };
        self.0[tip].iter().enumerate().map(|word| alone(word).count_ones() as usize).sum()
    }
}
