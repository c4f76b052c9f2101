//! The candidates that wait for a check, each built on the one before it, and divided into batches.
//!
//! ```text
//! target ── a ── b ── c ── d ── e
//!           └─ batch ─┘    └────┘
//! ```
//!
//! Checking `c` judges the prefix `a b c`. If it passes, the target moves to `c`. If it fails, the batch is divided
//! further, until the first link fails by itself.

use std::collections::HashSet;

use pcc_core::Oid;

use super::candidate::Candidate;
use super::checks::{Job, StepId};

pub struct Link {
    /// The session's position in the report.
    pub index: usize,
    pub candidate: Candidate,
    /// The tree of the candidate's commit.
    pub tree: Oid,
    /// The commands that the session must pass.
    pub steps: Vec<StepId>,
    /// The lines of those commands that apply to every session.
    pub shared_lines: Vec<String>,
    /// Whether it must be a batch by itself, so that it cannot hide another session's failure.
    pub is_checked_apart: bool,
    pub ends_batch: bool,
    /// The sessions that were tried on top of this link and got none of their own, as after a conflict. What was found
    /// of them holds only if this link lands.
    pub stopped_behind: Vec<usize>,
}

impl Link {
    /// Returns the job that runs all of the session's commands on its candidate.
    pub fn job(&self) -> Job {
        let commit = self.candidate.target_move.to.clone();
        Job { commit, tree: self.tree.clone(), steps: self.steps.clone() }
    }
}

/// Returns the jobs that must pass for these links to land together, each with its link's position. A command runs on
/// the last link that it applies to, so sessions that have the same check need only one job.
pub fn jobs_for_prefix(links: &[Link]) -> Vec<(usize, Job)> {
    let mut covered = HashSet::new();
    let mut jobs = Vec::new();
    for (position, link) in links.iter().enumerate().rev() {
        let mut job = link.job();
        job.steps.retain(|step| covered.insert(*step));
        if !job.steps.is_empty() {
            jobs.push((position, job));
        }
    }
    jobs.reverse();
    jobs
}

/// Returns the position just after the batch that starts at `start`, if that batch is complete.
pub fn batch_end(links: &[Link], start: usize) -> Option<usize> {
    let last = links[start..].iter().position(|link| link.ends_batch)?;
    Some(start + last + 1)
}
