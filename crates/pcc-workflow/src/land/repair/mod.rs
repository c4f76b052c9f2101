//! `land --fix`: gives a session that conflicts or fails its check to its agent. These are steps 4 and 5 of the ladder.
//!
//! Sessions that collide with each other take turns, and each lands before the next one's agent starts. Otherwise every
//! landing would undo the repairs of all the others. Sessions that do not collide are repaired at the same time.
//!
//! A landing for the backlog only plans each repair, and the scheduler runs it.

mod prompt;
mod request;
mod run;

use std::collections::BTreeSet;
use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use pcc_core::RunReport;
use pcc_core::error::Result;
use pcc_core::process::on_its_own_thread;
use pcc_repo::integration::rebase::resolutions::ResolvedFile;
use pcc_repo::notifications::{self, NotificationKind};
use pcc_repo::repairs::{RepairResult, RepairSubject};
use pcc_repo::state::live_agents::LiveAgents;

use super::driver::Driver;
use super::{Item, Outcome, PlannedRepair};

#[derive(Default)]
pub struct Repairs {
    /// The sessions that need their agent.
    pub waiting: BTreeSet<usize>,
    running: Vec<RunningRepair>,
}

struct RunningRepair {
    index: usize,
    subject: RepairSubject,
    run: LocalBoxFuture<'static, Result<RunReport>>,
}

impl Driver<'_> {
    /// Starts the agent of each waiting session whose turn it is. If another session has landed since a conflict was
    /// found, its session goes back to the queue first, since the conflict may have changed or be gone.
    pub(super) fn start_repairs(&mut self) {
        self.queue.record_landings();
        let mut at_work: Vec<_> = self.repairs.running.iter().map(|repair| repair.index).collect();
        for index in self.repairs.waiting.clone() {
            if at_work.len() >= self.checks.slots {
                break;
            }
            if at_work.iter().any(|other| self.collide(index, *other)) {
                continue;
            }
            self.repairs.waiting.remove(&index);
            if self.is_outdated(index)
                && self.queue.report.sessions[index].outcome == Outcome::Conflict
            {
                // The others wait for the next round, so that they are compared with the conflicts that it has then.
                return self.requeue(index);
            }
            match self.start_repair(index) {
                Ok(true) => at_work.push(index),
                Ok(false) => self.end(index),
                Err(error) => self.give_up_repair(index, &error.with_next_step()),
            }
        }
    }

    /// Whether landing one session is likely to undo the repair of the other.
    fn collide(&self, one: usize, other: usize) -> bool {
        let items = [one, other].map(|index| &self.queue.report.sessions[index]);
        let [first, second] = items.map(|item| item.name.to_string());
        let clashes = &self.queue.clashes;
        let tasks = [one, other].map(|index| {
            self.states[index].last_merge.as_ref().and_then(|merge| merge.session.attempt_of())
        });
        clashes.contains(&[first.clone(), second.clone()])
            || clashes.contains(&[second, first])
            || conflict_at_one_place(items)
            || (tasks[0].is_some() && tasks[0] == tasks[1])
    }

    /// Returns whether an agent was started. One that is already at work in the session gets a message instead.
    fn start_repair(&mut self, index: usize) -> Result<bool> {
        let project = self.project;
        let item = &self.queue.report.sessions[index];
        let Some(merge) = &self.states[index].last_merge else { return Ok(false) };
        let session = &merge.session;
        if self.queue.winner_over(session).is_some() {
            return Ok(false);
        }
        if item.repair_history.is_used_up() {
            let item = &mut self.queue.report.sessions[index];
            let text = item.repair_history.give_up(project);
            item.reason.get_or_insert_default().push_str(&format!("\n{text}"));
            return Ok(false);
        }
        let has_live_agent = LiveAgents::load(project).live_heartbeats(session).next().is_some();
        if has_live_agent || session.own_branch().is_none() {
            let message = prompt::message(item, merge);
            notifications::post_new(project, session, NotificationKind::Rebase, &message)?;
            self.queue.report.sessions[index].sent_back = true;
            return Ok(false);
        }

        // A repair adds commits that no task has made either, so these files are found before the first one.
        let files_of_others = match &item.repair_history.files_of_others {
            Some(files) => files.clone(),
            None => request::files_changed_outside_tasks(project, merge)?,
        };
        let planned = self.plan_repair(item, merge, &files_of_others)?;
        let item = &mut self.queue.report.sessions[index];
        item.repair_history.files_of_others = Some(files_of_others);
        if self.queue.request.is_for_backlog {
            item.planned_repair = Some(Box::new(planned));
            return Ok(false);
        }

        let is_redo = item.repair_history.is_redo_next();
        let purpose = if is_redo { "do its task again" } else { "repair it" };
        self.events.note(format!("{} goes to its agent, to {purpose}", item.name));
        let PlannedRepair { request, subject, .. } = planned;
        let project = project.clone();
        let watcher = self.options.watcher.clone();
        let name = item.name.clone();
        let thread = on_its_own_thread(async move || {
            run::run_repair(&project, &request, &watcher, &name).await
        });
        let run = thread.map(|ended| ended?).boxed_local();
        self.repairs.running.push(RunningRepair { index, subject, run });
        Ok(true)
    }

    /// Waits until an agent has ended, and sends its session on. Returns false if no agent is running.
    pub(super) async fn wait_for_a_repair(&mut self) -> bool {
        if self.repairs.running.is_empty() {
            return false;
        }
        let runs = self.repairs.running.iter_mut().map(|repair| &mut repair.run);
        let (result, position, _) = select_all(runs).await;
        let RunningRepair { index, subject, .. } = self.repairs.running.remove(position);
        match result {
            Ok(run) => self.handle_ended_repair(index, &subject, &run),
            Err(error) => self.give_up_repair(index, &error.with_next_step()),
        }
        true
    }

    fn handle_ended_repair(&mut self, index: usize, subject: &RepairSubject, run: &RunReport) {
        let item = &mut self.queue.report.sessions[index];
        let result =
            item.repair_history.record(self.project, subject, run, |text| self.events.warn(text));
        item.show_repair_history();
        match result {
            RepairResult::Accepted => {
                self.states[index].ladder_failures.clear();
                self.requeue(index);
            }
            RepairResult::NotAccepted(cause) => {
                self.events.note(format!("the run for {} was not accepted: {cause}", item.name));
                self.repairs.waiting.insert(index);
            }
            RepairResult::Abandoned(problem) => self.give_up_repair(index, &problem),
        }
    }

    fn give_up_repair(&mut self, index: usize, problem: &str) {
        let report = &mut self.queue.report;
        report.warnings.push(format!("{} was not fixed: {problem}", report.sessions[index].name));
        self.end(index);
    }

    /// Adds the files that an agent has resolved to those in the item of a session that has landed, and warns of
    /// any that it has taken out.
    pub(super) fn note_repaired_files(&mut self, index: usize) {
        let report = &mut self.queue.report;
        let item = &mut report.sessions[index];
        if item.outcome == Outcome::Landed {
            let mut resolutions = item.repair_history.files.clone();
            for ResolvedFile { path, tier } in &item.resolved {
                resolutions.add(Path::new(path), *tier);
            }
            item.resolved = resolutions.files();
        }
        let target = item.target.as_deref().unwrap_or("its target");
        for warning in item.repair_history.warnings(&item.name, target) {
            report.warn_once(warning);
        }
    }
}

/// Whether two sessions conflict with their target in the same definition, or in the same file if it has none.
fn conflict_at_one_place([one, other]: [&Item; 2]) -> bool {
    one.conflicts.iter().any(|conflict| {
        let mut others = other.conflicts.iter();
        others.any(|its| its.path == conflict.path && its.symbol == conflict.symbol)
    })
}
