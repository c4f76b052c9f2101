//! `land --fix`: gives a session that conflicts or fails its check to its agent. These are steps 4 and 5 of the ladder.
//!
//! Sessions that collide with each other take turns, and each lands before the next one's agent starts. Otherwise every
//! landing would undo the repairs of all the others. Sessions that do not collide are repaired at the same time.

mod prompt;
mod request;
mod withdrawn;

use std::collections::BTreeSet;
use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use pcc_core::RunReport;
use pcc_core::error::Result;
use pcc_core::process::on_its_own_thread;
use pcc_repo::integration::rebase::resolutions::{ResolvedFile, Tier};
use pcc_repo::notifications::{self, NotificationKind};
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::Session;
use pcc_run::Repair;
use pcc_store::Store;

use super::driver::Driver;
use super::{Item, Outcome, Report};
use crate::batch::Worker;
pub use withdrawn::Rewrite;

/// How many times an agent repairs a session, before it is told to do its task again.
const MAX_REPAIRS: usize = 2;

#[derive(Default)]
pub struct Repairs {
    /// The sessions that need their agent.
    pub waiting: BTreeSet<usize>,
    running: Vec<RunningRepair>,
}

struct RunningRepair {
    index: usize,
    repair: Option<Repair>,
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
        if item.repairs > MAX_REPAIRS {
            self.hand_over_to_user(index);
            return Ok(false);
        }
        let has_live_agent = LiveAgents::load(project).live_heartbeats(session).next().is_some();
        if has_live_agent || session.own_branch().is_none() {
            self.tell_agent(session, &prompt::message(item, merge))?;
            self.queue.report.sessions[index].sent_back = true;
            return Ok(false);
        }

        let is_redo = item.repairs == MAX_REPAIRS;
        // A repair adds commits that no task has made either, so these files are found before the first one.
        let files_of_others = match &self.states[index].files_of_others {
            Some(files) => files.clone(),
            None => request::files_changed_outside_tasks(project, merge)?,
        };
        let request = self.repair_request(item, merge, is_redo, &files_of_others)?;
        let purpose = if is_redo { "do its task again" } else { "repair it" };
        self.events.note(format!("{} goes to its agent, to {purpose}", item.name));

        let repair = request.repair.clone();
        let project = project.clone();
        let watcher = self.options.watcher.clone();
        let label = item.name.clone();
        let thread = on_its_own_thread(async move || {
            let worker = Worker { project: &project, watcher: &watcher, label };
            worker.run_with_retry(&request, drop).await
        });
        let run = thread.map(|ended| ended?).boxed_local();
        self.states[index].files_of_others = Some(files_of_others);
        self.repairs.running.push(RunningRepair { index, repair, run });
        Ok(true)
    }

    fn tell_agent(&self, session: &Session, text: &str) -> Result<()> {
        let store = Store::open(&self.project.state)?;
        let key = uuid::Uuid::new_v4().to_string();
        notifications::post(&store, session, &key, NotificationKind::Rebase, None, text)
    }

    /// Waits until an agent has ended, and sends its session on. Returns false if no agent is running.
    pub(super) async fn wait_for_a_repair(&mut self) -> bool {
        if self.repairs.running.is_empty() {
            return false;
        }
        let runs = self.repairs.running.iter_mut().map(|repair| &mut repair.run);
        let (result, position, _) = select_all(runs).await;
        let RunningRepair { index, repair, .. } = self.repairs.running.remove(position);
        match result {
            Ok(run) => self.handle_ended_repair(index, repair.as_ref(), run),
            Err(error) => self.give_up_repair(index, &error.with_next_step()),
        }
        true
    }

    fn handle_ended_repair(&mut self, index: usize, repair: Option<&Repair>, run: RunReport) {
        let item = &mut self.queue.report.sessions[index];
        item.sent_back = true;
        item.repairs += 1;
        item.fix = Some(run.clone());

        let has_moved_branch = run.end_commit.as_ref().is_some_and(|end| *end != run.start_commit);
        if let Some(side_branch) = &run.parked_on {
            let problem = format!(
                "{}; the repair is on the branch {side_branch}, or put the worktree in order and use --fix again",
                run.detail.as_deref().unwrap_or_default()
            );
            self.give_up_repair(index, &problem);
        } else if run.is_ok_so_far() && has_moved_branch {
            let tier = if item.repairs > MAX_REPAIRS { Tier::Redone } else { Tier::Repaired };
            let state = &mut self.states[index];
            for conflict in &item.conflicts {
                state.repaired_files.add(Path::new(&conflict.path), tier);
            }
            state.ladder_failures.clear();
            match repair.map(|repair| Rewrite::of(self.project, repair, &run)).transpose() {
                Ok(rewrite) => state.rewrites.extend(rewrite),
                Err(error) => self.events.warn(format!(
                    "cannot tell what the repair of {} has taken out: {error}",
                    item.name
                )),
            }
            self.requeue(index);
        } else if is_worth_another_run(&run) {
            let cause = cause_of_failure(&run);
            self.events.note(format!("the run for {} was not accepted: {cause}", item.name));
            self.repairs.waiting.insert(index);
        } else {
            self.give_up_repair(index, &format!("its agent {}", run.outcome.description()));
        }
    }

    /// Ends a session whose redo has not landed either. That redo is worth less than the work which it replaced.
    fn hand_over_to_user(&mut self, index: usize) {
        let item = &mut self.queue.report.sessions[index];
        let mut text =
            "\nIts agent could neither repair it nor do its task again, so it needs you."
                .to_owned();
        let rewrites = &mut self.states[index].rewrites;
        if item.fix.as_ref().is_some_and(|redo| redo.is_ok_so_far())
            && let Some(redo) = rewrites.last()
        {
            match redo.take_back(self.project) {
                Ok(taken_back) => {
                    text += &format!(" {taken_back}");
                    rewrites.pop();
                }
                Err(error) => text += &format!(" Its branch keeps the new attempt: {error}"),
            }
        }
        if let Some(run) = item.fix.as_ref().filter(|run| !run.is_ok_so_far()) {
            text += &format!("\nThe last run was not accepted: {}", cause_of_failure(run));
        }
        item.reason.get_or_insert_default().push_str(&text);
    }

    fn give_up_repair(&mut self, index: usize, problem: &str) {
        let report = &mut self.queue.report;
        report.warnings.push(format!("{} was not fixed: {problem}", report.sessions[index].name));
        self.end(index);
    }

    /// Adds the files that an agent has resolved to those in the item of a session that has landed, and warns of
    /// any that it has taken out.
    pub(super) fn note_repaired_files(&mut self, index: usize) {
        let Report { sessions, warnings, .. } = &mut self.queue.report;
        let item = &mut sessions[index];
        let rewrites = self.states[index].rewrites.drain(..);
        warnings.extend(rewrites.flat_map(|rewrite| rewrite.warnings(item)));
        if item.outcome == Outcome::Landed {
            let mut resolutions = self.states[index].repaired_files.clone();
            for ResolvedFile { path, tier } in &item.resolved {
                resolutions.add(Path::new(path), *tier);
            }
            item.resolved = resolutions.files();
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

/// Returns the last thing that went wrong in a run.
fn cause_of_failure(run: &RunReport) -> String {
    let lines = run.detail.iter().flat_map(|detail| detail.lines());
    let cause = lines.take_while(|line| !line.starts_with(run.branch.as_str())).last();
    cause.map_or_else(|| format!("it {}", run.outcome.description()), str::to_owned)
}

/// Whether a run came to nothing because of the agent itself, and not because of a key, a budget or the user.
fn is_worth_another_run(run: &RunReport) -> bool {
    use pcc_core::Outcome::{Crashed, Failed, MaxTurns, OutOfMemory, Success, Timeout};
    matches!(run.outcome, Success | Failed | MaxTurns | Crashed | OutOfMemory | Timeout)
}
