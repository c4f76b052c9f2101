//! How the end of a step changes its task. These are all the ways in which a task moves on by itself. They do no I/O.

use jiff::{SignedDuration, Timestamp};
use pcc_core::{BranchName, CheckResult, Interruption, Oid, RunId, units};

use super::instructions::{Instruction, Source};
use super::{Delay, Editor, Goal, Pause, RedTarget, Stage, Stop, TaskId};
use crate::repairs::RepairHistory;

/// How many times a task is continued after its agent has stalled or its sandbox has crashed.
pub const MAX_RESTARTS: u32 = 3;
/// How many times in a row the model API may fail one task while it answers others.
const MAX_LONE_FAILURES: u32 = 8;
/// How many times in a row the model API may be unavailable before the backlog is paused. That is about eight hours.
const MAX_OUTAGES: u32 = 100;
/// The longest wait that the model API may ask for. A weekly limit needs seven days.
const MAX_WAIT: SignedDuration = SignedDuration::from_hours(8 * 24);

/// What the history says of a task that has no check.
pub(super) const FINISHED_UNCHECKED: &str = "was finished, and no check has run on its work";

/// What a step has come to.
#[derive(Clone, Debug)]
pub enum StepEnd {
    Run(RunEnd),
    /// A repair's run has ended by itself, and counts as one of the session's repairs.
    Repair {
        run: RunEnd,
        history: RepairHistory,
        is_accepted: bool,
    },
    Check(CheckEnd),
    /// A second agent has read the work. `findings` has the words for its author, if there are any.
    Review {
        run: RunEnd,
        findings: Option<String>,
    },
    /// Its work is not what the user has approved, so it was neither landed nor pushed.
    NotApproved,
    /// Its branch has been rebased onto the base of its pull request, to this commit.
    CaughtUp(Oid),
    Landing {
        end: LandingEnd,
        history: RepairHistory,
    },
    /// The task has the pull request at this address.
    Published(String),
    CleanedUp,
    /// The step cannot be done until the user has acted on this reason.
    NeedsUser(String),
    /// The step could not be done, for a reason that may go away.
    Obstacle(String),
    /// No agent can work, for this reason.
    Trouble(String),
    /// The step cannot be done, for a reason that will not go away.
    Refused(String),
    /// The step was stopped or not needed, and has changed nothing.
    Nothing,
}

/// What the backlog needs to know of a run that has ended.
#[derive(Clone, Debug)]
pub struct RunEnd {
    pub id: RunId,
    pub ending: RunEnding,
    pub session_created_at: Option<Timestamp>,
    pub commit: Option<Oid>,
    /// The files that the session's work changes, with that of earlier runs. It is `None` after a repair.
    pub changed_paths: Option<Vec<String>>,
    /// The side branch that has its work, if that could not be put on the session's.
    pub parked_on: Option<BranchName>,
    /// The existing tests that this very run has changed or deleted.
    pub changed_tests: Vec<String>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    pub warnings: Vec<String>,
    /// The user's messages that did not reach its agent.
    pub undelivered_messages: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunEnding {
    Finished,
    Question(String),
    /// Its scheduler was stopped or killed, or its task was paused.
    Interrupted,
    /// The user has stopped this very run.
    Stopped,
    /// The model API has a limit, an overload or an outage.
    Api {
        interruption: Interruption,
        retry_at: Option<Timestamp>,
        detail: Option<String>,
    },
    /// Its agent has stalled, or its sandbox has crashed.
    Broken(String),
    /// No agent can work, for this reason, such as a bad key or a spent budget.
    Trouble(String),
    /// Its work is safe, but has not reached its branch.
    NotDelivered(String),
    Failed(String),
}

#[derive(Clone, Debug)]
pub enum CheckEnd {
    /// The result is that of the last command. There is none if the task has no check.
    Passed(Option<CheckResult>),
    Failed(CheckResult),
    /// The shell cannot run the command, with or without the task's work.
    CannotRun(CheckResult),
    /// The commit that the task started from fails too, so the result says nothing about its work.
    BaseIsRed(CheckResult),
}

#[derive(Clone, Debug)]
pub enum LandingEnd {
    Landed {
        commit: Oid,
        operation: Option<u64>,
    },
    /// It conflicts with its target in these files or, if there are none, fails the check together with it.
    NeedsRepair {
        reason: String,
        paths: Vec<String>,
    },
    TargetRed(RedTarget),
    NeedsUser(String),
}

/// Returns the delay after this many failures in a row. It doubles each time.
fn backoff(first_seconds: i64, max_seconds: i64, count: u32) -> SignedDuration {
    SignedDuration::from_secs((first_seconds << (count - 1).min(20)).min(max_seconds))
}

impl Editor<'_> {
    /// Records the end of the step that a task was taking.
    pub fn end_step(&mut self, id: TaskId, end: StepEnd) {
        self.apply_end(id, end);
        self.return_to_agent_if_instructed(id);
    }

    fn apply_end(&mut self, id: TaskId, end: StepEnd) {
        self.change(id, |progress| {
            progress.step = None;
            progress.is_orphaned = false;
        });
        match &end {
            StepEnd::Run(run) | StepEnd::Repair { run, .. } => self.count_run(id, run),
            StepEnd::Review { run, .. } => self.count_cost(id, run),
            _ => {}
        }
        if let StepEnd::Run(run) = &end
            && matches!(run.ending, RunEnding::Finished | RunEnding::Question(_))
        {
            self.put_aside_given_instructions(id);
        }
        // A task that was cancelled meanwhile stays so, unless its work has reached the target.
        let has_landed = matches!(end, StepEnd::Landing { end: LandingEnd::Landed { .. }, .. });
        if !self.task(id).stage().is_open() && !has_landed {
            return;
        }

        match end {
            StepEnd::Run(run) => self.end_run(id, run.ending),
            StepEnd::Repair { run, history, is_accepted } => {
                self.change(id, |progress| progress.repairs = history);
                self.end_repair(id, run.ending, is_accepted);
            }
            StepEnd::Check(end) => self.end_check(id, end),
            StepEnd::Review { run, findings } => self.end_review(id, run.ending, findings),
            StepEnd::NotApproved => {
                self.move_to(id, Stage::ToApprove, "has changed, and waits for your review");
            }
            StepEnd::CaughtUp(commit) => {
                self.change(id, |progress| progress.commit = Some(commit));
                self.move_to(id, Stage::ToCheck, "was rebased onto the base of its pull request");
            }
            StepEnd::Landing { end, history } => {
                self.change(id, |progress| progress.repairs = history);
                self.end_landing(id, end);
            }
            StepEnd::Published(url) => {
                self.change(id, |progress| progress.pull_request = Some(url.clone()));
                self.move_to(id, Stage::ToMerge, &format!("has the pull request {url}"));
            }
            StepEnd::CleanedUp => self.change(id, |progress| {
                progress.stage = Stage::Landed;
                progress.landing_operation = None;
                progress.changed_paths.clear();
                progress.repairs = RepairHistory::default();
            }),
            StepEnd::NeedsUser(reason) => self.need_user(id, reason, self.task(id).stage().clone()),
            StepEnd::Obstacle(reason) => self.meet_obstacle(id, reason),
            StepEnd::Trouble(reason) => self.meet_trouble(id, reason),
            StepEnd::Refused(reason) => self.fail(id, reason, self.task(id).stage().clone()),
            StepEnd::Nothing => {}
        }
    }

    pub(super) fn count_run(&mut self, id: TaskId, run: &RunEnd) {
        let is_of_a_batch = self.task(id).is_of_a_batch();
        self.change(id, |progress| {
            progress.runs.push(run.id.clone());
            progress.session_created_at = run.session_created_at.or(progress.session_created_at);
            progress.commit = run.commit.clone().or(progress.commit.take());
            if let Some(paths) = &run.changed_paths {
                progress.changed_paths.clone_from(paths);
            }
            progress.parked_on.clone_from(&run.parked_on);
            if progress.stage == Stage::ToFix {
                progress.tests_changed_to_pass.extend_from_slice(&run.changed_tests);
                progress.tests_changed_to_pass.sort();
                progress.tests_changed_to_pass.dedup();
            }
            progress.question = None;
            if !is_of_a_batch {
                let texts = run.undelivered_messages.iter().cloned();
                let messages = texts.map(|text| Instruction { source: Source::Message, text });
                // They are older than any words that were stored for the next run.
                let position = progress.instructions_given.min(progress.instructions.len());
                progress.instructions.splice(position..position, messages);
            }
        });
        self.count_cost(id, run);
        self.warn(id, &run.warnings);
    }

    fn count_cost(&mut self, id: TaskId, run: &RunEnd) {
        let now = self.now;
        self.change(id, |progress| {
            progress.cost_usd = units::total_cost([progress.cost_usd, run.cost_usd]);
            progress.sandbox_cost_usd =
                units::total_cost([progress.sandbox_cost_usd, run.sandbox_cost_usd]);
            if matches!(run.ending, RunEnding::Finished | RunEnding::Question(_)) {
                progress.last_answered_at = Some(now);
            }
        });
    }

    /// Adds to what the user should know about a task's work.
    pub fn warn(&mut self, id: TaskId, warnings: &[String]) {
        for warning in warnings {
            if !self.task(id).progress.warnings.contains(warning) {
                self.change(id, |progress| progress.warnings.push(warning.clone()));
            }
        }
    }

    pub(super) fn end_run(&mut self, id: TaskId, ending: RunEnding) {
        let task = self.task(id);
        let stage = task.stage().clone();
        let has_changed_nothing = task.is_for_an_agent() && task.progress.changed_paths.is_empty();
        let may_restart = !task.is_of_a_batch() && task.progress.restarts < MAX_RESTARTS;
        let cut_short = match &ending {
            RunEnding::Finished => None,
            RunEnding::Question(_) => Some("it ended on a question, which nobody has answered"),
            RunEnding::Api { interruption, .. } => Some(interruption.description()),
            RunEnding::Broken(reason) | RunEnding::Failed(reason) => Some(reason.as_str()),
            _ => Some("it was interrupted"),
        };
        self.change(id, |progress| progress.cut_short = cut_short.map(str::to_owned));

        match ending {
            RunEnding::Finished if has_changed_nothing => {
                let reason = "its agent changed nothing";
                self.change(id, |progress| {
                    progress.cut_short = Some("it changed nothing".to_owned())
                });
                self.need_user(id, reason.to_owned(), Stage::ToRun);
            }
            RunEnding::Finished => self.change(id, |progress| {
                progress.stage = Stage::ToCheck;
                progress.check = None;
                progress.delay = None;
            }),
            RunEnding::Question(question) => {
                self.need_user(id, format!("its agent asks: {question}"), stage);
                self.change(id, |progress| progress.question = Some(question));
            }
            RunEnding::Interrupted => self.note(id, "was interrupted, and its work is kept"),
            RunEnding::Stopped => {
                let stop = Stop::new("its run was stopped", stage);
                self.move_to(id, Stage::Cancelled(stop), "was stopped, and its work is kept");
            }
            RunEnding::Api { interruption, retry_at, detail } => {
                self.wait_for_api(id, interruption, retry_at, detail);
            }
            RunEnding::Broken(reason) if may_restart => {
                self.change(id, |progress| progress.restarts += 1);
                self.note(id, &format!("will be continued: {reason}"));
            }
            RunEnding::Trouble(reason) => self.meet_trouble(id, reason),
            RunEnding::NotDelivered(reason) => self.need_user(id, reason, stage),
            RunEnding::Broken(reason) | RunEnding::Failed(reason) => self.fail(id, reason, stage),
        }
    }

    /// A repair that was not accepted goes back to the landing queue too, which decides what its agent is asked next.
    fn end_repair(&mut self, id: TaskId, ending: RunEnding, is_accepted: bool) {
        // A landing checks the work itself, and a pull request does not.
        let mut next_stage = Stage::ToLand;
        if self.task(id).spec.goal == Goal::PullRequest {
            next_stage = Stage::ToCheck;
            self.change(id, |progress| progress.following.repairs += 1);
        }
        match ending {
            _ if is_accepted => self.move_to(id, next_stage, "was repaired by its agent"),
            RunEnding::NotDelivered(reason) => self.need_user(id, reason, next_stage),
            RunEnding::Failed(reason) | RunEnding::Broken(reason) => {
                self.change(id, |progress| progress.delay = None);
                self.note(id, &format!("was not repaired: {reason}"));
            }
            _ => self.note(id, "was not repaired"),
        }
    }

    /// The reviewer reads a task's work only once, so its findings go back to the author at most once.
    fn end_review(&mut self, id: TaskId, ending: RunEnding, findings: Option<String>) {
        match ending {
            RunEnding::Finished | RunEnding::Question(_) => {
                self.change(id, |progress| progress.has_had_its_reviewer = true);
                let found = if findings.is_some() { "has findings" } else { "found nothing" };
                let note = format!("was read by the reviewer, who {found}");
                self.move_to(id, self.task(id).stage_after_check(), &note);
                if let Some(text) = findings {
                    self.instruct(id, Instruction { source: Source::Reviewer, text });
                }
            }
            RunEnding::Interrupted | RunEnding::Stopped => {}
            RunEnding::Api { interruption, retry_at, detail } => {
                self.wait_for_api(id, interruption, retry_at, detail);
            }
            RunEnding::Trouble(reason) => self.meet_trouble(id, reason),
            RunEnding::Broken(reason)
            | RunEnding::Failed(reason)
            | RunEnding::NotDelivered(reason) => {
                self.need_user(id, format!("its reviewer failed: {reason}"), Stage::ToReview);
            }
        }
    }

    /// Lets a task go on whose work the user has approved at this commit.
    pub fn approve(&mut self, id: TaskId, commit: &Oid) {
        let task = self.task(id);
        if *task.stage() != Stage::ToApprove {
            return;
        }
        let is_checked = task.progress.commit.as_ref() == Some(commit) || task.spec.goal.lands();
        let stage = if is_checked { task.spec.goal.last_stage() } else { Stage::ToCheck };
        self.change(id, |progress| progress.commit = Some(commit.clone()));
        self.move_to(id, stage, "is approved");
    }

    pub(super) fn end_check(&mut self, id: TaskId, end: CheckEnd) {
        let task = self.task(id);
        let next_stage = task.stage_after_check();
        let goal = task.spec.goal;
        let may_retry = task.is_for_an_agent() && task.progress.retries_used < task.max_retries();
        let result = match &end {
            CheckEnd::Passed(result) => result.clone(),
            CheckEnd::Failed(result)
            | CheckEnd::CannotRun(result)
            | CheckEnd::BaseIsRed(result) => Some(result.clone()),
        };
        self.change(id, |progress| progress.check = result);

        let describe = |CheckResult { command, detail, .. }: &CheckResult, problem: &str| {
            format!("the check `{command}` {problem}: {}", detail.as_deref().unwrap_or_default())
        };
        match end {
            CheckEnd::Passed(None) => self.move_to(id, next_stage, FINISHED_UNCHECKED),
            CheckEnd::Passed(Some(_)) => {
                self.move_to(id, next_stage, "passed its check");
            }
            CheckEnd::Failed(result) if may_retry => {
                self.change(id, |progress| progress.retries_used += 1);
                let note = format!("goes back to its agent, since {}", describe(&result, "failed"));
                self.move_to(id, Stage::ToFix, &note);
            }
            CheckEnd::Failed(result) => self.fail(id, describe(&result, "failed"), Stage::ToCheck),
            CheckEnd::CannotRun(result) => {
                let problem = "cannot run, with or without its work";
                self.fail(id, describe(&result, problem), Stage::ToCheck);
            }
            // The landing checks it again, on the target as that is by then.
            CheckEnd::BaseIsRed(result) if goal.lands() => {
                let problem = "fails without its work too";
                self.move_to(id, next_stage, &describe(&result, problem));
            }
            CheckEnd::BaseIsRed(result) => {
                self.need_user(id, describe(&result, "fails without its work too"), Stage::ToCheck);
            }
        }
    }

    fn end_landing(&mut self, id: TaskId, end: LandingEnd) {
        match end {
            LandingEnd::Landed { commit, operation } => {
                let note = format!("landed as {}", commit.short());
                self.change(id, |progress| {
                    progress.commit = Some(commit);
                    progress.landing_operation = operation;
                });
                self.move_to(id, Stage::ToCleanUp, &note);
            }
            LandingEnd::NeedsRepair { reason, paths } if self.task(id).is_for_an_agent() => {
                if !matches!(self.task(id).stage(), Stage::ToRepair(_)) {
                    self.note(id, &format!("goes back to its agent: {reason}"));
                }
                self.change(id, |progress| {
                    progress.stage = Stage::ToRepair(reason);
                    progress.conflicted_paths = paths;
                });
            }
            LandingEnd::NeedsRepair { reason, .. } | LandingEnd::NeedsUser(reason) => {
                let is_published = self.task(id).progress.pull_request.is_some();
                let retry_at = match self.task(id).spec.goal {
                    Goal::PullRequest if is_published => Stage::ToMerge,
                    Goal::PullRequest => Stage::ToPublish,
                    _ => Stage::ToLand,
                };
                self.need_user(id, reason, retry_at);
            }
            LandingEnd::TargetRed(red) => {
                let note = format!("waits for {} to pass `{}`", red.target.short(), red.command);
                self.change_control(|control| {
                    control.red_targets.retain(|known| known.target != red.target);
                    control.red_targets.push(red);
                });
                self.move_to(id, Stage::ToLand, &note);
            }
        }
    }

    pub(super) fn need_user(&mut self, id: TaskId, reason: String, retry_at: Stage) {
        let note = format!("needs you: {reason}");
        self.move_to(id, Stage::NeedsYou(Stop::new(reason, retry_at)), &note);
    }

    fn fail(&mut self, id: TaskId, reason: String, retry_at: Stage) {
        let note = format!("failed: {reason}");
        self.move_to(id, Stage::Failed(Stop::new(reason, retry_at)), &note);
    }

    /// A batch may have another key and budget than the backlog, so its trouble is its own.
    fn meet_trouble(&mut self, id: TaskId, reason: String) {
        if self.task(id).is_of_a_batch() {
            return self.fail(id, reason, self.task(id).stage().clone());
        }
        self.note(id, &format!("waits, and the backlog is paused: {reason}"));
        self.change_control(|control| {
            control.pause.get_or_insert(Pause::Trouble(reason));
        });
    }

    /// Returns when the task's present series of failures of this kind began, and its length with one more.
    fn next_in_series(&self, id: TaskId, is_at_api: bool) -> (Timestamp, u32) {
        match &self.task(id).progress.delay {
            Some(delay) if delay.interruption.is_some() == is_at_api => {
                (delay.since, delay.count + 1)
            }
            _ => (self.now, 1),
        }
    }

    fn meet_obstacle(&mut self, id: TaskId, reason: String) {
        let task = self.task(id);
        if task.is_of_a_batch() {
            return self.fail(id, reason, task.stage().clone());
        }
        // Such a task has nothing of its own that could be at fault, so all others would meet the same obstacle.
        let is_like_any_other = !task.has_started()
            && task.spec.own_rules.options.is_null()
            && task.spec.after.is_empty()
            && self
                .tasks()
                .filter(|other| other.stage().is_open())
                .all(|other| other.spec.target == task.spec.target);

        let (since, count) = self.next_in_series(id, false);
        let until = self.now + backoff(1, 600, count);
        let delay = Delay { interruption: None, reason: reason.clone(), since, until, count };
        if delay.is_exhausted() && is_like_any_other {
            self.change(id, |progress| progress.delay = None);
            return self.meet_trouble(id, reason);
        }
        if self.task(id).progress.delay.as_ref().is_none_or(|earlier| earlier.reason != reason) {
            self.note(id, &format!("will be tried again: {reason}"));
        }
        self.change(id, |progress| progress.delay = Some(delay));
    }

    fn wait_for_api(
        &mut self,
        id: TaskId,
        interruption: Interruption,
        retry_at: Option<Timestamp>,
        detail: Option<String>,
    ) {
        let (since, count) = self.next_in_series(id, true);
        let reason = match (interruption, detail) {
            (Interruption::Outage, Some(detail)) => {
                format!("{} ({detail})", interruption.description())
            }
            _ => interruption.description().to_owned(),
        };
        if interruption == Interruption::Outage
            && count > MAX_LONE_FAILURES
            && self.last_answer_to_others(id)
                > Some(self.now - SignedDuration::from_mins(5)).max(Some(since))
        {
            let reason =
                format!("the model API keeps failing it, although it answers others: {reason}");
            return self.fail(id, reason, self.task(id).stage().clone());
        }
        if count > MAX_OUTAGES {
            self.change(id, |progress| progress.delay = None);
            return self.meet_trouble(id, reason);
        }

        // A time that has passed already would have the agent ask again without any pause.
        let asked_for = retry_at.map(|time| time.min(self.now + MAX_WAIT));
        let until = match asked_for {
            Some(time) if count == 1 => time.max(self.now + SignedDuration::from_secs(1)),
            Some(time) => time.max(self.now + backoff(1, 300, count)),
            None => self.now + backoff(5, 300, count),
        };
        let when = units::format_coming_time(until, self.now);
        self.note(id, &format!("waits, since {reason}; going on {when}"));
        let delay = Delay { interruption: Some(interruption), reason, since, until, count };
        self.change(id, |progress| progress.delay = Some(delay));
    }

    fn last_answer_to_others(&self, id: TaskId) -> Option<Timestamp> {
        let others = self.tasks().filter(|task| task.id != id);
        others.filter_map(|task| task.progress.last_answered_at).max()
    }
}
