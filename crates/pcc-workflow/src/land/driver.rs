//! The main loop of a landing. It does the cheapest thing that is left: first checks, then the resolution of conflicts,
//! and last the runs of agents.

use std::collections::{BTreeSet, HashMap, HashSet};

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName, config};
use pcc_repo::hook_trust;
use pcc_repo::project::Project;
use pcc_repo::repairs::RepairHistory;
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::own_check;
use pcc_run::check::Checker;
use pcc_run::{EventSink, Request};

use super::batch_size::FailureRate;
use super::checks::{Checks, StepId};
use super::queue::Queue;
use super::repair::Repairs;
use super::session_state::SessionState;
use super::{Outcome, Progress, Report, attempts};
use crate::land;
use crate::watcher::{Watcher, unwatched};

/// How a landing checks its candidates, and fixes those that fail.
pub struct Options {
    /// The shell lines of `--check`, which take the place of `land.check`.
    pub check: Vec<String>,
    /// How many sessions one check covers. Without this, the number follows from how many have failed.
    pub batch: Option<u32>,
    /// How many checks, and how many agents, run at once, in place of `sandbox.maxConcurrent`.
    pub max_concurrent: Option<u32>,
    /// Whether a session that fails or conflicts is given to its agent, and then tried again.
    pub fix: bool,
    /// The options for the sandboxes of checks and of agents that fix.
    pub common: Request,
    /// Is told of the runs that `fix` starts.
    pub watcher: Watcher,
    pub on_progress: Box<dyn Fn(Progress)>,
    /// What the backlog knows of each session that it has chosen.
    pub tasks: HashMap<SessionName, LandingTask>,
}

/// The task of a session that the backlog lands.
pub struct LandingTask {
    /// The prompt of its agent. A command has none, and cannot be repaired.
    pub prompt: Option<String>,
    pub repairs: RepairHistory,
    /// Says whether the user has meanwhile cancelled or paused it, written to its agent, or no longer approves.
    pub is_withdrawn: Box<dyn Fn() -> bool>,
}

impl Options {
    /// Returns the options of a plain `git pcc land` that nobody watches.
    pub fn new(common: Request) -> Self {
        Self {
            check: Vec::new(),
            batch: None,
            max_concurrent: None,
            fix: false,
            common,
            watcher: unwatched(),
            on_progress: Box::new(|_| ()),
            tasks: HashMap::new(),
        }
    }
}

/// One landing in progress. Sessions are known by their positions in the report, which give their order.
pub(super) struct Driver<'a> {
    pub project: &'a Project,
    pub options: &'a Options,
    pub events: &'a EventSink,
    pub queue: Queue<'a>,
    pub checks: Checks<'a>,
    pub repairs: Repairs,
    pub states: Vec<SessionState>,

    /// The sessions that are to be tried.
    pub pending: BTreeSet<usize>,
    /// The sessions that are tried again after another has landed, such as their parent.
    set_aside: BTreeSet<usize>,
    /// The sessions whose conflicts may be resolved without an agent.
    resolvable: BTreeSet<usize>,

    pub failure_rate: FailureRate,
    /// The size of each batch, if it is fixed.
    pub batch_limit: Option<usize>,
    /// Whether the user has chosen the number of slots, so that all are used even for checks that may not be needed.
    pub fills_slots: bool,
    /// How many times in a row a target has moved before a batch could land on it.
    pub overtakings: usize,
    /// The size of the batch that this has just happened to, and which is to be made again.
    pub overtaken_batch_size: Option<usize>,
    /// The commits of targets that fail a command which they should pass.
    pub red_targets: HashSet<(Oid, StepId)>,
    pub has_warned_of_no_check: bool,
    /// The first error that kept a check from reaching a verdict.
    pub first_error: Option<Error>,
}

/// Lands the sessions of a request.
pub async fn land(
    project: &Project,
    request: &land::Request,
    options: &Options,
    events: &EventSink,
) -> Result<Report> {
    let settings = &project.settings;
    settings.require_valid_file()?;
    let shared_lines = own_check::shared_commands(project, &options.check);
    // An empty command is refused before anything is done.
    Checker::new(project, &shared_lines, &options.common)?;
    let slots = settings.value(options.max_concurrent, config::SANDBOX_MAX_CONCURRENT)?;
    let chosen_slots =
        settings.explicit_value(options.max_concurrent, config::SANDBOX_MAX_CONCURRENT)?;
    if !request.dry_run && !request.skips_checks {
        let common = &options.common;
        common.group.granted_access(&common.options.grants, settings)?;
        attempts::check_with_their_targets_tests(project, request, &shared_lines, common, events)
            .await?;
    }

    let mut queue = Queue::open(project, request, &shared_lines)?;
    for item in &mut queue.report.sessions {
        if let Some(task) = options.tasks.get(&item.name) {
            item.repair_history = task.repairs.clone();
            item.show_repair_history();
        }
    }
    options.common.group.start_batch()?;
    let positions = 0..queue.report.sessions.len();
    let mut driver = Driver {
        project,
        options,
        events,
        queue,
        // Whoever names a session asks for it to be checked again.
        checks: Checks::new(project, events, slots as usize, request.is_unattended()),
        repairs: Repairs::default(),
        states: positions.clone().map(|_| SessionState::default()).collect(),
        pending: positions.collect(),
        set_aside: BTreeSet::new(),
        resolvable: BTreeSet::new(),
        failure_rate: FailureRate::default(),
        batch_limit: options.batch.map(|size| size as usize),
        fills_slots: chosen_slots.is_some(),
        overtakings: 0,
        overtaken_batch_size: None,
        red_targets: HashSet::new(),
        // `work` says this once, when it starts.
        has_warned_of_no_check: request.is_for_backlog,
        first_error: None,
    };
    driver.run().await;
    driver.finish().await
}

impl Driver<'_> {
    async fn run(&mut self) {
        while !self.is_interrupted().await {
            let can_move_again = self.set_aside.iter().filter(|index| self.is_outdated(**index));
            for index in can_move_again.copied().collect::<Vec<_>>() {
                self.set_aside.remove(&index);
                self.requeue(index);
            }

            if !self.pending.is_empty() {
                self.land_pending().await;
            } else if let Some(index) = self.resolvable.pop_first() {
                if !self.is_outdated(index) {
                    self.resolve_conflicts(index).await;
                }
                self.requeue(index);
            } else {
                self.start_repairs();
                if self.pending.is_empty() && !self.wait_for_a_repair().await {
                    break;
                }
            }
        }
        // The agents have been interrupted too, and are saving their work.
        while self.wait_for_a_repair().await {}
    }

    /// Whether the landing's checks and runs have been told to stop.
    pub async fn is_interrupted(&self) -> bool {
        self.options.common.group.stop_reason().await.is_some()
    }

    /// Whether another session has landed since this one was last tried.
    pub fn is_outdated(&self, index: usize) -> bool {
        self.states[index].landings_before < self.queue.landed.len()
    }

    pub fn requeue(&mut self, index: usize) {
        self.queue.report.sessions[index].reset();
        self.pending.insert(index);
    }

    /// Sends a session on, by the outcome that it has just been given.
    pub fn decide_next_step(&mut self, index: usize) {
        self.pending.remove(&index);
        self.states[index].landings_before = self.queue.landed.len();
        let item = &self.queue.report.sessions[index];
        let may_fix = self.options.fix && !self.queue.request.dry_run;
        match (item.outcome, item.blocked) {
            (_, Some(Blocked::Interrupted)) => self.requeue(index),
            (_, Some(Blocked::ParentNotLanded | Blocked::TargetRed)) => {
                self.set_aside.insert(index);
            }
            // It may hold commits of a session that is about to be repaired.
            (_, Some(Blocked::UnfinishedWork)) if may_fix => {
                self.set_aside.insert(index);
            }
            (Outcome::Conflict, _) if self.can_resolve_conflicts(index) => {
                self.resolvable.insert(index);
            }
            (Outcome::Conflict | Outcome::CheckFailed, _) => {
                self.explain_ladder_failures(index);
                if may_fix {
                    self.repairs.waiting.insert(index);
                } else {
                    self.end(index);
                }
            }
            _ => self.end(index),
        }
    }

    /// Announces a session's outcome. That of an attempt which did not land is held back until the end, since another
    /// attempt may yet take its place.
    pub fn end(&mut self, index: usize) {
        self.note_repaired_files(index);
        let item = &self.queue.report.sessions[index];
        let is_an_attempt = || {
            self.queue.sessions.get(self.project).is_ok_and(|sessions| {
                sessions.named(&item.name).is_some_and(|session| session.attempt_of().is_some())
            })
        };
        if matches!(item.outcome, Outcome::Landed | Outcome::WouldLand) || !is_an_attempt() {
            self.states[index].has_ended = true;
            (self.options.on_progress)(Progress::Ended(item));
        }
    }

    /// Closes the queue, and announces the outcomes that are left.
    async fn finish(mut self) -> Result<Report> {
        for index in 0..self.states.len() {
            if !self.states[index].has_ended {
                self.note_repaired_files(index);
            }
        }
        let is_interrupted = self.is_interrupted().await;
        let mut report = self.queue.close();
        report.warnings.extend(hook_trust::warning(self.project));
        report.checks_run = self.checks.run_count;
        report.flaky_checks = self.checks.flaky_lines();
        for line in report.flaky_checks.clone() {
            report.warn_once(format!(
                "the check `{line}` is flaky: it failed, and then passed on the same files"
            ));
        }

        // If no check could run at all, the cause lies in the environment rather than in any session.
        if report.operation.is_none()
            && !self.checks.has_judged_anything()
            && !is_interrupted
            && let Some(error) = self.first_error
        {
            return Err(error);
        }
        for (item, state) in report.sessions.iter().zip(&self.states) {
            if !state.has_ended {
                (self.options.on_progress)(Progress::Ended(item));
            }
        }
        Ok(report)
    }
}
