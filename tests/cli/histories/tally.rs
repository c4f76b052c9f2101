//! Adds up what happened in all histories, which shows what a run has and has not tried.

use std::collections::BTreeMap;
use std::fmt;

use super::failure::Invariant;

/// How often each event occurred, and which seeds broke which invariant.
#[derive(Default)]
pub struct Tally {
    pub histories: u64,
    pub events: BTreeMap<String, usize>,
    pub failed_seeds: BTreeMap<Invariant, Vec<u64>>,
}

impl Tally {
    pub fn add(&mut self, seed: u64, events: Vec<String>, broken: Option<Invariant>) {
        self.histories += 1;
        for event in events {
            *self.events.entry(event).or_default() += 1;
        }
        if let Some(invariant) = broken {
            let seeds = self.failed_seeds.entry(invariant).or_default();
            seeds.push(seed);
            seeds.sort();
        }
    }

    pub fn failures(&self) -> usize {
        self.failed_seeds.values().map(Vec::len).sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (event, count) in &self.events {
            writeln!(out, "{count:>7}  {event}")?;
        }
        writeln!(out, "{} of {} histories failed.", self.failures(), self.histories)?;
        for (invariant, seeds) in &self.failed_seeds {
            writeln!(out, "{:>7}  {invariant:?}, with the seeds {seeds:?}", seeds.len())?;
        }
        Ok(())
    }
}
