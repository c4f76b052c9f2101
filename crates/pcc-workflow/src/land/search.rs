//! Checks the chain batch by batch, lands each prefix that passes, and narrows a failure down to one session.
//!
//! Only the first batch is ever decided. Later ones are checked ahead of time where slots are free, and their verdicts
//! wait until it is their turn.

use std::time::Duration;

use pcc_core::error::Error;
use pcc_core::units;
use pcc_repo::state::blocked::Blocked;
use pcc_repo::transaction::target::Advance;

use super::Progress;
use super::chain::{Link, batch_end, jobs_for_prefix};
use super::checks::{Job, Verdict};
use super::driver::Driver;

/// Unless the user has chosen the number of slots, a batch is checked ahead of time only if all before it are at least
/// this likely to pass. Otherwise too many checks would be wasted.
const MIN_CHANCE_TO_SPECULATE: f64 = 0.75;
/// How many times in a row a batch is made and checked again because its target has moved.
const MAX_OVERTAKINGS: usize = 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

impl Driver<'_> {
    /// Tries each pending session, until none is left or the landing is interrupted.
    pub(super) async fn land_pending(&mut self) {
        while !self.is_interrupted().await {
            let Some(end) = self.complete_batch(0).await else { break };
            let jobs = jobs_for_prefix(&self.queue.chain[..end]);
            if self.overtakings > 0 {
                for (_, job) in &jobs {
                    self.checks.carry_over_passes(job);
                }
            }
            match self.first_link_that_does_not_pass(end) {
                Some(0) => self.examine_first_link().await,
                Some(position) => self.divide_batch(position),
                None if jobs.iter().all(|(_, job)| self.checks.what_is_left_of(job).is_none()) => {
                    self.land_prefix(end);
                }
                None => {
                    self.start_checks().await;
                    self.wait_for_a_check().await;
                }
            }
        }
        self.checks.stop().await;
        self.discard_chain();
    }

    /// Makes links until the batch that starts at `start` is complete, and returns the position after its last link.
    /// Returns `None` if no session is left for it.
    async fn complete_batch(&mut self, start: usize) -> Option<usize> {
        if let Some(end) = batch_end(&self.queue.chain, start) {
            return Some(end);
        }
        let waiting = self.queue.chain.len() - start + self.pending.len();
        let size = self.batch_limit.unwrap_or_else(|| self.failure_rate.batch_size(waiting));
        let size = self.overtaken_batch_size.take().unwrap_or(size);

        let mut end = start;
        while end - start < size {
            if end == self.queue.chain.len() && !self.extend_chain().await {
                break;
            }
            if self.queue.chain[end].is_checked_apart {
                end = end.max(start + 1);
                break;
            }
            end += 1;
        }
        if end == start || self.is_interrupted().await {
            return None;
        }
        self.queue.chain[end - 1].ends_batch = true;
        Some(end)
    }

    /// Returns the position of the first link before `end` on which a command has failed, or could not run.
    fn first_link_that_does_not_pass(&self, end: usize) -> Option<usize> {
        let links = &self.queue.chain[..end];
        links.iter().position(|link| self.checks.first_setback(&link.job()).is_some())
    }

    /// Divides the links up to one that does not pass into shorter batches.
    fn divide_batch(&mut self, last: usize) {
        let lengths = match self.checks.first_setback(&self.queue.chain[last].job()) {
            Some((step, Verdict::Failed(_))) if self.is_target_known_to_be_red(step) => {
                return self.set_aside_for_red_target(step);
            }
            Some((_, Verdict::Failed(_))) => {
                let checks = if self.fills_slots { self.checks.slots } else { 1 };
                self.failure_rate.split(last + 1, checks)
            }
            // Any one of the sessions may be what keeps the check from running.
            _ => (1..=last).collect(),
        };
        for length in lengths.into_iter().chain([last + 1]) {
            self.queue.chain[length - 1].ends_batch = true;
        }
    }

    /// Starts the jobs of the first batch, and in free slots those of later batches. Any other job is cancelled.
    async fn start_checks(&mut self) {
        let mut wanted: Vec<(usize, Job)> = Vec::new();
        let mut start = 0;
        while wanted.len() < self.checks.slots && self.is_worth_checking_after(start) {
            let Some(end) = self.complete_batch(start).await else { break };
            if self.first_link_that_does_not_pass(end).is_some() {
                break;
            }
            for (position, job) in jobs_for_prefix(&self.queue.chain[start..end]) {
                wanted.extend(self.checks.what_is_left_of(&job).map(|job| (start + position, job)));
            }
            start = end;
        }

        let jobs: Vec<_> = wanted.iter().map(|(_, job)| job.clone()).collect();
        self.checks.cancel_all_but(&jobs);
        self.queue.record_landings();
        for (position, job) in wanted {
            if self.checks.start(job) {
                let links = &self.queue.chain[..=position];
                let names: Vec<_> =
                    links.iter().map(|link| link.candidate.session.name.to_string()).collect();
                let target = &links[0].candidate.target_move.branch;
                self.events
                    .note(format!("checking {target} with {}", units::format_short_list(&names)));
            }
        }
    }

    /// Whether to check a batch while this many links before it have yet to land.
    fn is_worth_checking_after(&self, links: usize) -> bool {
        self.fills_slots || self.failure_rate.chance_that_all_pass(links) >= MIN_CHANCE_TO_SPECULATE
    }

    async fn wait_for_a_check(&mut self) {
        while self.checks.running_count() > 0
            && !self.checks.wait_for_a_job_within(PROGRESS_INTERVAL).await
        {
            (self.options.on_progress)(Progress::Checking {
                ended: self.states.iter().filter(|state| state.has_ended).count(),
                total: self.states.len(),
                running: self.checks.running_count(),
            });
        }
        (self.options.on_progress)(Progress::CheckEnded);
    }

    /// Moves the target past the first links, whose check has passed.
    fn land_prefix(&mut self, length: usize) {
        let is_withdrawn = |link: &&Link| {
            self.options
                .tasks
                .get(&link.candidate.session.name)
                .is_some_and(|task| (task.is_withdrawn)())
        };
        if let Some(index) =
            self.queue.chain[..length].iter().find(is_withdrawn).map(|link| link.index)
        {
            self.discard_chain();
            self.pending.remove(&index);
            return;
        }
        match self.queue.first_withdrawn_session(length) {
            Ok(None) => {}
            Ok(Some(name)) => {
                self.events.note(format!("{name} has changed, so the landing starts again"));
                return self.discard_chain();
            }
            Err(error) => return self.handle_refused_move(length, error),
        }
        self.note_passed_checks(length);
        match self.queue.move_target(length) {
            Ok(Advance::Moved) => {
                self.overtakings = 0;
                self.failure_rate.good += length;
                for link in self.queue.chain.drain(..length).collect::<Vec<_>>() {
                    self.queue.note_landed(link.index, link.candidate);
                    for index in [link.index].into_iter().chain(link.stopped_behind) {
                        self.decide_next_step(index);
                    }
                }
            }
            Ok(Advance::Overtaken) => self.start_again(length),
            Err(error) => self.handle_refused_move(length, error),
        }
    }

    /// Gives each of the first links' sessions the results of its commands, on whichever link those ran.
    fn note_passed_checks(&mut self, length: usize) {
        let links = &self.queue.chain[..length];
        let jobs = jobs_for_prefix(links);
        for link in links {
            let result_of = |step: &_| {
                let (_, job) = jobs.iter().find(|(_, job)| job.steps.contains(step))?;
                match self.checks.verdict(&job.tree, *step)? {
                    Verdict::Passed(result) => Some(result.clone()),
                    Verdict::Failed(_) | Verdict::Unavailable(_) => None,
                }
            };
            let item = &mut self.queue.report.sessions[link.index];
            item.checks = link.steps.iter().filter_map(result_of).collect();
            item.check = item.checks.last().cloned();
        }
    }

    /// Sends all links back to the queue, since their target has moved while the first ones were checked.
    fn start_again(&mut self, length: usize) {
        self.overtakings += 1;
        self.checks.records_reads = true;
        let target = self.queue.chain[0].candidate.target_move.branch.clone();
        let batch: Vec<_> = self.queue.chain[..length].iter().map(|link| link.index).collect();
        self.discard_chain();
        if self.overtakings < MAX_OVERTAKINGS {
            self.events
                .note(format!("{target} has moved, so the landing starts from its new commit"));
            self.overtaken_batch_size = Some(length);
            return;
        }

        self.overtakings = 0;
        for index in batch {
            self.queue.report.sessions[index]
                .skip(Blocked::BranchMoved, "its target kept moving; try again".to_owned());
            self.decide_next_step(index);
        }
    }

    /// A hook or the remote may object to only one session of a batch, so from here on each is tried by itself.
    fn handle_refused_move(&mut self, length: usize, error: Error) {
        let index = self.queue.chain[0].index;
        self.discard_chain();
        if length > 1 {
            self.batch_limit = Some(1);
        } else {
            self.queue.report.sessions[index].refuse(&error.into());
            self.decide_next_step(index);
        }
    }

    /// Sends every session that is in the chain, or was tried on top of it, back to the queue.
    pub(super) fn discard_chain(&mut self) {
        for link in std::mem::take(&mut self.queue.chain) {
            for index in [link.index].into_iter().chain(link.stopped_behind) {
                self.requeue(index);
            }
        }
    }
}
