//! What really happens to the simulation's tasks, which is kept apart from what the backlog believes.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use pcc_core::{CheckResult, Interruption, Oid, RunId};
use pcc_repo::backlog::results::{CheckEnd, LandingEnd, MAX_RESTARTS, RunEnd, RunEnding, StepEnd};
use pcc_repo::backlog::{Backlog, Dependency, Editor, RedTarget, Stage, Task, TaskId};
use pcc_repo::repairs::MAX_REPAIRS;

use crate::scheduler::next::Action;

#[derive(Default)]
struct Truth {
    /// Whether its agent has finished, and a check has judged the work since.
    is_checked: bool,
    has_landed: bool,
    /// Whether the user has approved its work since an agent last changed that.
    is_approved: bool,
    readings: u32,
    /// What it has used of each limit on tries, since the user last retried it.
    failed_checks: u32,
    breakdowns: u32,
    repairs: usize,
}

#[derive(Default)]
pub struct World {
    rng: Rng,
    /// Whether nothing ever fails.
    pub is_calm: bool,
    tasks: HashMap<TaskId, Truth>,
    planned_repairs: HashSet<TaskId>,
    /// What has come of each run whose process was killed.
    orphans: HashMap<TaskId, StepEnd>,
    /// How many more runs the budget pays for, if there is one.
    runs_left: Option<u32>,
    /// Whether this process has been told that no agent can work.
    has_reported_trouble: bool,
    /// The task that has met a usage limit, and when that ends.
    usage_limit: Option<(TaskId, Timestamp)>,
}

fn commit() -> Oid {
    Oid::parse(&"1".repeat(40)).unwrap()
}

fn check_result(passed: bool) -> CheckResult {
    CheckResult {
        command: "make".to_owned(),
        commit: commit(),
        passed,
        exit_code: None,
        detail: None,
        duration_ms: 0,
        output: String::new(),
        reused: false,
        failed_in_setup: false,
        failures: 0,
    }
}

impl World {
    pub fn new(mut rng: Rng, is_calm: bool) -> Self {
        let runs_left = (!is_calm && rng.u8(..5) == 0).then(|| rng.u32(..15));
        Self { rng, is_calm, runs_left, ..Self::default() }
    }

    fn truth(&mut self, id: TaskId) -> &mut Truth {
        self.tasks.entry(id).or_default()
    }

    pub fn has_landed(&self, id: TaskId) -> bool {
        self.tasks.get(&id).is_some_and(|truth| truth.has_landed)
    }

    pub fn has_planned_repair(&self, id: TaskId) -> bool {
        self.planned_repairs.contains(&id)
    }

    pub fn give_new_tries(&mut self, id: TaskId) {
        let truth = self.truth(id);
        *truth = Truth {
            is_checked: truth.is_checked,
            has_landed: truth.has_landed,
            is_approved: truth.is_approved,
            readings: truth.readings,
            ..Truth::default()
        };
    }

    pub fn forget_the_process(&mut self) {
        self.planned_repairs.clear();
        self.has_reported_trouble = false;
    }

    pub fn forget_the_limit(&mut self) {
        self.usage_limit = None;
    }

    /// Returns a number below 100. The lowest ones stand for failures, which a calm world never has.
    fn roll(&mut self) -> u8 {
        if self.is_calm { 99 } else { self.rng.u8(..100) }
    }

    /// Notices the landings that a kill has kept the backlog from hearing of, as a look at git does.
    pub fn observe(&self, editor: &mut Editor) {
        let is_unheard_of = |task: &&Task| {
            task.progress.step.is_none() && self.has_landed(task.id) && !task.stage().has_landed()
        };
        for id in editor.tasks().filter(is_unheard_of).map(|task| task.id).collect::<Vec<_>>() {
            editor.move_to(id, Stage::ToCleanUp, "landed");
        }
    }

    /// Asserts that a step may start.
    pub fn start(&mut self, action: &Action, backlog: &Backlog, now: Timestamp) {
        if matches!(action, Action::Recover(_) | Action::CleanUp(_)) {
            return;
        }
        for id in action.tasks() {
            let task = backlog.get(*id).unwrap();
            let name = &task.spec.name;
            assert!(!backlog.is_withdrawn(task), "{name} is cancelled or paused");
            assert!(!self.has_landed(*id), "{name} has landed already");
            self.assert_its_dependencies_are_met(task);
            if task.has_new_instructions() {
                self.give_new_tries(*id);
            }
            match action {
                Action::Land(_) => {
                    assert!(task.spec.goal.lands(), "{name} may not land");
                    assert!(self.truth(*id).is_checked, "{name} is not checked");
                    assert!(task.progress.instructions.is_empty(), "{name} has words unheard");
                }
                Action::Run(_) | Action::Repair(_) => {
                    self.assert_its_agent_may_run(task, backlog, now)
                }
                _ => {}
            }
        }
        if let Action::Repair(id) = action {
            self.planned_repairs.remove(id);
        }
    }

    fn assert_its_dependencies_are_met(&mut self, task: &Task) {
        for dependency in &task.spec.after {
            let Dependency::Task(ids) = dependency else { continue };
            let parent = self.truth(ids[0]);
            let is_met = parent.has_landed
                || !task.spec.goal.lands() && (parent.is_checked || task.has_started());
            assert!(is_met, "{} starts before what it builds on", task.spec.name);
        }
    }

    fn assert_its_agent_may_run(&mut self, task: &Task, backlog: &Backlog, now: Timestamp) {
        let name = &task.spec.name;
        assert!(
            !self.has_reported_trouble,
            "{name} runs although the budget is spent or the key is bad"
        );
        if let Some((limited, until)) = self.usage_limit
            && backlog.get(limited).unwrap().stage().is_open()
        {
            assert!(now >= until, "{name} runs before the usage limit has ended");
        }
        let truth = self.truth(task.id);
        assert!(truth.failed_checks <= task.max_retries(), "{name} is fixed too often");
        assert!(truth.breakdowns <= MAX_RESTARTS, "{name} is restarted too often");
        assert!(truth.repairs <= MAX_REPAIRS, "{name} is repaired too often");

        if !task.has_started() {
            for other in backlog
                .tasks()
                .filter(|other| other.progress.step.is_some() && !backlog.is_withdrawn(other))
            {
                let shares_a_path =
                    other.spec.touches.iter().any(|path| task.spec.touches.contains(path));
                let is_stuck = other.has_exhausted_its_delays() || other.stage().has_landed();
                assert!(!shares_a_path || is_stuck, "{name} runs beside {}", other.spec.name);
            }
        }
    }

    /// Ends a step without telling the backlog. A run or a landing may have got all the way.
    pub fn kill(&mut self, action: &Action, backlog: &Backlog, now: Timestamp) {
        let has_got_all_the_way = self.rng.bool();
        match action {
            Action::Run(id) | Action::Repair(id) if has_got_all_the_way => {
                let known = (self.has_reported_trouble, self.usage_limit);
                let (_, end) = self.end(action, backlog, now).remove(0);
                (self.has_reported_trouble, self.usage_limit) = known;
                self.orphans.insert(*id, end);
            }
            Action::Run(id) | Action::Repair(id) => {
                self.orphans.insert(*id, StepEnd::Run(run_end(RunEnding::Interrupted, None, now)));
            }
            Action::Land(ids) => {
                for id in ids {
                    self.truth(*id).has_landed =
                        has_got_all_the_way && !backlog.is_withdrawn(backlog.get(*id).unwrap());
                }
            }
            _ => {}
        }
    }

    pub fn end(
        &mut self,
        action: &Action,
        backlog: &Backlog,
        now: Timestamp,
    ) -> Vec<(TaskId, StepEnd)> {
        let mut ends = Vec::new();
        for id in action.tasks() {
            let task = backlog.get(*id).unwrap();
            let end = match action {
                Action::Recover(_) => self.orphans.remove(id).unwrap_or(StepEnd::Nothing),
                Action::CleanUp(_) => StepEnd::CleanedUp,
                _ if backlog.is_withdrawn(task) => StepEnd::Nothing,
                _ if self.roll() < 5 => StepEnd::Obstacle("the engine is down".to_owned()),
                Action::Run(_) | Action::Repair(_) => self.run(task, now),
                Action::Check(_) => StepEnd::Check(self.check(task)),
                Action::Land(_) if task.has_new_instructions() => StepEnd::Nothing,
                Action::Land(_) if task.needs_approval() && !self.truth(*id).is_approved => {
                    StepEnd::NotApproved
                }
                Action::Land(_) => self.land(task),
                Action::Review(_) => self.review(task, now),
                Action::Publish(_) | Action::CatchUp(_) => {
                    unreachable!("no goal is a pull request")
                }
            };
            ends.push((*id, end));
        }
        ends
    }

    fn run(&mut self, task: &Task, now: Timestamp) -> StepEnd {
        if self.runs_left == Some(0) {
            self.has_reported_trouble = true;
            return StepEnd::Trouble("the budget is used up".to_owned());
        }
        self.runs_left = self.runs_left.map(|left| left - 1);
        let api = |interruption, retry_at| RunEnding::Api { interruption, retry_at, detail: None };
        self.truth(task.id).is_approved = false;
        let is_repair = matches!(task.stage(), Stage::ToRepair(_));
        let ending = match self.roll() {
            0..4 => {
                let until = now + SignedDuration::from_mins(self.rng.i64(1..300));
                self.usage_limit = Some((task.id, until));
                api(Interruption::UsageLimit, Some(until))
            }
            4..8 => api(Interruption::RateLimit, None),
            8..16 => api(Interruption::Outage, None),
            16 => {
                self.has_reported_trouble = true;
                RunEnding::Trouble("the key is bad".to_owned())
            }
            17 => RunEnding::Stopped,
            roll if is_repair => return self.repair(task, roll > 50, now),
            18..21 => RunEnding::Question("Which one?".to_owned()),
            21..24 => RunEnding::Failed("it timed out".to_owned()),
            24..45 => {
                self.truth(task.id).breakdowns += 1;
                RunEnding::Broken("its agent stalled".to_owned())
            }
            _ => RunEnding::Finished,
        };
        if is_repair {
            return StepEnd::Run(run_end(ending, None, now));
        }
        self.truth(task.id).is_checked = false;
        let paths = if self.roll() < 3 { Vec::new() } else { vec![self.random_path()] };
        StepEnd::Run(run_end(ending, Some(paths), now))
    }

    fn repair(&mut self, task: &Task, is_accepted: bool, now: Timestamp) -> StepEnd {
        self.truth(task.id).repairs += 1;
        let mut history = task.progress.repairs.clone();
        history.count += 1;
        let ending = if is_accepted {
            RunEnding::Finished
        } else {
            RunEnding::Failed("markers are left".to_owned())
        };
        StepEnd::Repair { run: run_end(ending, None, now), history, is_accepted }
    }

    fn review(&mut self, task: &Task, now: Timestamp) -> StepEnd {
        let truth = self.truth(task.id);
        truth.readings += 1;
        assert!(truth.readings == 1, "{} is read by a reviewer again", task.spec.name);
        let findings = (self.roll() < 50).then(|| "It divides by zero.".to_owned());
        StepEnd::Review { run: run_end(RunEnding::Finished, None, now), findings }
    }

    /// Lets the user approve the work as it is now.
    pub fn approve(&mut self, id: TaskId, editor: &mut Editor) {
        self.truth(id).is_approved = true;
        editor.approve(id, &commit());
    }

    fn random_path(&mut self) -> String {
        self.rng.char('a'..='e').to_string()
    }

    fn check(&mut self, task: &Task) -> CheckEnd {
        let roll = self.roll();
        let truth = self.truth(task.id);
        truth.is_checked = roll >= 30;
        match roll {
            0 => CheckEnd::CannotRun(check_result(false)),
            1..30 => {
                truth.failed_checks += 1;
                CheckEnd::Failed(check_result(false))
            }
            30..33 => CheckEnd::BaseIsRed(check_result(false)),
            _ => CheckEnd::Passed(Some(check_result(true))),
        }
    }

    fn land(&mut self, task: &Task) -> StepEnd {
        let history = task.progress.repairs.clone();
        let end = match self.roll() {
            0 => {
                let target = task.spec.target.clone().unwrap();
                LandingEnd::TargetRed(RedTarget {
                    target,
                    commit: commit(),
                    command: "make".to_owned(),
                })
            }
            1..3 => LandingEnd::NeedsUser("it needs --trust".to_owned()),
            3..45 if history.is_used_up() => {
                LandingEnd::NeedsUser("its agent could not repair it".to_owned())
            }
            roll @ 3..45 => {
                self.planned_repairs.insert(task.id);
                let paths = if roll < 15 { Vec::new() } else { vec![self.random_path()] };
                LandingEnd::NeedsRepair { reason: "it conflicts".to_owned(), paths }
            }
            _ => {
                self.truth(task.id).has_landed = true;
                LandingEnd::Landed { commit: commit(), operation: Some(1) }
            }
        };
        StepEnd::Landing { end, history }
    }
}

fn run_end(ending: RunEnding, changed_paths: Option<Vec<String>>, now: Timestamp) -> RunEnd {
    RunEnd {
        parked_on: None,
        changed_tests: Vec::new(),
        id: RunId::random(),
        ending,
        session_created_at: Some(now),
        commit: None,
        changed_paths,
        cost_usd: Some(1.0),
        sandbox_cost_usd: None,
        warnings: Vec::new(),
        undelivered_messages: Vec::new(),
    }
}
