//! One task: what is to be done, and how far it has come. All of it is stored, so fields and variants are only ever
//! added.

use std::ffi::OsString;

use jiff::Timestamp;
use pcc_core::claim::Target;
use pcc_core::{BranchName, CheckResult, Interruption, Oid, RefName, RunId, SessionName};
use serde::{Deserialize, Serialize};

use super::following::Following;
use super::instructions::Instruction;
use crate::repairs::{RepairHistory, RepairSubject};
use crate::state::sessions::Session;

/// After this many tries in a row, an obstacle is taken not to go away by itself.
pub const MAX_OBSTACLES: u32 = 5;

/// A task's place in the backlog. Unlike its name, it is never that of another task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    pub spec: TaskSpec,
    pub progress: Progress,
    /// What has happened to it, oldest first.
    pub history: Vec<HistoryEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub text: String,
}

/// What the user has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: SessionName,
    /// The first line of its prompt, without any secret.
    pub title: String,
    pub work: TaskWork,
    pub after: Vec<Dependency>,
    /// What it is expected to change.
    pub touches: Vec<Target>,
    /// The branch that its work is meant for.
    pub target: Option<RefName>,
    /// The commit that it starts from, if that is not its target's newest.
    pub base: Option<Oid>,
    pub attempt_of: Option<SessionName>,
    /// The task file that it came from.
    pub file: Option<String>,
    /// How many ticked lines of that file had the same title, when the file last had this task as an open one.
    #[serde(default)]
    pub ticked_namesakes: usize,
    /// The issue that it was made from, and that its landing or its pull request closes.
    #[serde(default)]
    pub issue: Option<IssueLink>,
    pub origin: Origin,
    pub goal: Goal,
    /// The rules that it was added with.
    pub own_rules: Rules,
    /// The rules that `work` was given for all tasks. Its own rules come first.
    pub shared_rules: Rules,
}

/// An issue on the repository's forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssueLink {
    pub number: u64,
    pub url: String,
}

/// What a task's run is given. A placeholder stands for each secret in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskWork {
    Prompt(String),
    Command(Vec<OsString>),
}

/// What a task builds on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    /// One task, or all attempts at one, of which the best counts.
    Task(Vec<TaskId>),
    Session(SessionName),
}

/// Who has added a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    User,
    /// `git pcc sandbox --task`, which works on its own tasks. `work` takes over those that it leaves unfinished.
    Batch,
    /// The agent of this session.
    Agent(SessionName),
}

/// How far the user has allowed a task to go. No goal accepts files that `land` needs `--trust` for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// Checked work on its session's branch.
    Ready,
    PullRequest,
    Land,
    LandAndPush,
}

/// How a task is run and judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// The shell lines that its work must pass, with a placeholder for each secret.
    pub check: Vec<String>,
    /// How many times a failed check goes back to the agent.
    pub retries: Option<u32>,
    /// The options of its sandboxes. They say where each secret is read from, and never hold its value.
    pub options: serde_json::Value,
    /// Whether its command may call the model API.
    pub allows_model: bool,
    /// The budget of the batch that added it.
    pub batch_budget: Option<Budget>,
    /// The most that all its runs may cost together, in dollars.
    pub max_cost_usd: Option<f64>,
    /// Whether its work goes no further than its check until the user has approved it. `None` leaves that open.
    pub needs_approval: Option<bool>,
    /// Whether a second agent reads its work once it has passed. `None` leaves that open.
    pub has_reviewer: Option<bool>,
}

/// A spending limit that several runs share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The id under which the ledger counts those runs.
    pub id: RunId,
    /// The limit that a flag has given. Without one, the setting `budget.batch` applies.
    pub usd: Option<f64>,
}

/// How far a task has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub stage: Stage,
    /// The step that is under way. It is stored before it begins, so that a later process knows where to look.
    pub step: Option<Step>,
    /// Whether the process that began that step has died.
    pub is_orphaned: bool,
    /// The process that works on it, or last did.
    pub owner: Option<RunId>,
    pub is_paused: bool,
    /// The failures that have put off its next step.
    pub delay: Option<Delay>,
    /// What it waits for outside the backlog.
    pub outside_wait: Option<OutsideWait>,

    pub session: Option<SessionName>,
    /// When that session was made, which tells it from a later one of the same name.
    pub session_created_at: Option<Timestamp>,
    /// Its session's last commit or, once it has landed, the target's.
    pub commit: Option<Oid>,
    /// The first of the files that its work changes.
    pub changed_paths: Vec<String>,
    /// The files in which it has conflicted with its target.
    pub conflicted_paths: Vec<String>,

    /// Its agent's runs, oldest first.
    pub runs: Vec<RunId>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    /// When one of its runs last ended without trouble at the model API.
    pub last_answered_at: Option<Timestamp>,
    /// Why its last run ended before its agent had finished.
    pub cut_short: Option<String>,
    /// The side branch that has its last run's work, if that could not be put on its own.
    pub parked_on: Option<BranchName>,
    /// The last result of its check.
    pub check: Option<CheckResult>,
    /// The existing tests that its agent changed after it was told to make the check pass.
    pub tests_changed_to_pass: Vec<String>,
    pub retries_used: u32,
    /// How many times it was continued after a stall or a crash.
    pub restarts: u32,
    pub repairs: RepairHistory,
    /// The question on which its agent's last run ended.
    pub question: Option<String>,
    /// What its agent is to be told, until a run has come to its end with that.
    pub instructions: Vec<Instruction>,
    /// How many of those its last run was given.
    pub instructions_given: usize,
    /// What people have told it in earlier runs. An agent that cannot resume its conversation is told that again.
    pub earlier_instructions: Vec<Instruction>,
    /// Whether a second agent has read its work.
    pub has_had_its_reviewer: bool,

    /// The number of its landing in the operation log, until its session has been cleaned up.
    pub landing_operation: Option<u64>,
    /// Whether it had landed and its session was gone, when its work was taken off its target.
    pub is_rolled_back: bool,
    pub pull_request: Option<String>,
    pub following: Following,
    /// What the user should know about its work.
    pub warnings: Vec<String>,
    /// The problem that `notify.command` has last been told of.
    pub notified_of: Option<String>,
}

/// What a task needs next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// An agent has proposed it, and it waits for the user to accept it.
    Proposed,
    #[default]
    ToRun,
    ToCheck,
    /// Its agent is to make the check pass.
    ToFix,
    /// A second agent is to read its work.
    ToReview,
    /// It waits for the user to approve its work.
    ToApprove,
    ToLand,
    /// It cannot be merged, for this reason, and is to be brought together with its target.
    ToRepair(String),
    ToPublish,
    /// Its pull request is followed until that is merged.
    ToMerge,
    Ready,
    /// It has landed, and its session is still to be removed.
    ToCleanUp,
    Landed,
    NeedsYou(Stop),
    Failed(Stop),
    Cancelled(Stop),
}

/// Why a task goes no further.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: String,
    /// The stage that `task retry` puts it back to.
    pub retry_at: Box<Stage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Run,
    Check,
    Review,
    Land,
    /// Its pull request is being brought up to date with its base.
    CatchUp,
    /// The subject is known once the repair's run is about to start.
    Repair(Option<RepairSubject>),
    Publish,
    CleanUp,
}

/// A series of failures that are no fault of the task, and the time before which its step is not tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// The trouble at the model API. It is `None` for any other obstacle, such as a sandbox that does not start.
    pub interruption: Option<Interruption>,
    pub reason: String,
    pub since: Timestamp,
    pub until: Timestamp,
    pub count: u32,
}

/// A wait for something that is no task, such as a claim or a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutsideWait {
    pub reason: String,
    /// Whether something is at work there, so that the wait may end without the user.
    pub may_end: bool,
}

impl Goal {
    pub fn lands(self) -> bool {
        matches!(self, Self::Land | Self::LandAndPush)
    }

    /// Returns the stage of a task whose work has passed its check and any review.
    pub fn last_stage(self) -> Stage {
        match self {
            Self::Ready => Stage::Ready,
            Self::PullRequest => Stage::ToPublish,
            Self::Land | Self::LandAndPush => Stage::ToLand,
        }
    }
}

impl Stop {
    pub fn new(reason: impl Into<String>, retry_at: Stage) -> Self {
        Self { reason: reason.into(), retry_at: Box::new(retry_at) }
    }
}

impl Stage {
    /// Whether a step is left that needs nothing from the user.
    pub fn is_open(&self) -> bool {
        use Stage::*;
        self.needs_an_agent() || matches!(self, ToCheck | ToLand | ToPublish | ToMerge | ToCleanUp)
    }

    /// Whether the next step is a run of an agent.
    pub fn needs_an_agent(&self) -> bool {
        matches!(self, Self::ToRun | Self::ToFix | Self::ToReview | Self::ToRepair(_))
    }

    pub fn has_landed(&self) -> bool {
        matches!(self, Self::ToCleanUp | Self::Landed)
    }

    /// Whether its work may still change before anyone outside has seen it. That of a pull request may wait for days.
    pub fn is_under_way(&self) -> bool {
        self.is_open() && *self != Self::ToMerge
    }

    /// Whether its agent has finished, and its work has passed its check.
    pub fn has_passed(&self) -> bool {
        matches!(self, Self::ToLand | Self::ToPublish | Self::ToMerge | Self::Ready)
            || self.has_landed()
    }

    /// Whether nothing is left to do or to decide.
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Landed | Self::Cancelled(_))
    }

    pub fn stop(&self) -> Option<&Stop> {
        match self {
            Self::NeedsYou(stop) | Self::Failed(stop) | Self::Cancelled(stop) => Some(stop),
            _ => None,
        }
    }
}

impl Delay {
    /// Whether the user is asked to step in. The step is still tried now and then, while there is other work.
    pub fn is_exhausted(&self) -> bool {
        self.interruption.is_none() && self.count >= MAX_OBSTACLES
    }
}

impl Task {
    pub fn stage(&self) -> &Stage {
        &self.progress.stage
    }

    pub fn session(&self) -> Option<&SessionName> {
        self.progress.session.as_ref()
    }

    /// Whether this is the task's session, and not a later one of the same name.
    pub fn has_session(&self, session: &Session) -> bool {
        let created_at = self.progress.session_created_at;
        self.session() == Some(&session.name)
            && created_at.is_none_or(|time| session.created_at() == Some(time))
    }

    pub fn has_run_in_its_session(&self) -> bool {
        self.progress.session_created_at.is_some()
    }

    pub fn has_started(&self) -> bool {
        self.progress.session.is_some() || self.progress.step.is_some()
    }

    pub fn is_of_a_batch(&self) -> bool {
        self.spec.origin == Origin::Batch
    }

    pub fn is_for_an_agent(&self) -> bool {
        matches!(self.spec.work, TaskWork::Prompt(_))
    }

    pub fn has_exhausted_its_delays(&self) -> bool {
        self.progress.delay.as_ref().is_some_and(Delay::is_exhausted)
    }

    /// Returns the question that its agent waits for the user to answer.
    pub fn question(&self) -> Option<&str> {
        match self.stage() {
            Stage::NeedsYou(_) => self.progress.question.as_deref(),
            _ => None,
        }
    }

    /// Whether its work waits for the user's approval before it goes on to its goal.
    pub fn needs_approval(&self) -> bool {
        if self.spec.goal.lands() {
            self.needs_approval_to_land()
        } else {
            self.chosen_review() == Some(true)
        }
    }

    /// Whether its work may land only with the user's approval, whatever its goal is. Unless the user has chosen, that is so
    /// if its check may pass merely because the tests were changed.
    pub fn needs_approval_to_land(&self) -> bool {
        self.chosen_review().unwrap_or(!self.progress.tests_changed_to_pass.is_empty())
    }

    /// Returns whether the user has given `--review` or `--no-review`, if either.
    fn chosen_review(&self) -> Option<bool> {
        self.spec.own_rules.needs_approval.or(self.spec.shared_rules.needs_approval)
    }

    /// Returns its next stage once its work has passed its check.
    pub fn stage_after_check(&self) -> Stage {
        let has_reviewer = self.spec.own_rules.has_reviewer.or(self.spec.shared_rules.has_reviewer);
        if has_reviewer == Some(true)
            && self.is_for_an_agent()
            && !self.progress.has_had_its_reviewer
        {
            Stage::ToReview
        } else if self.needs_approval() {
            Stage::ToApprove
        } else {
            self.spec.goal.last_stage()
        }
    }

    /// Returns how many times a failed check goes back to its agent.
    pub fn max_retries(&self) -> u32 {
        const DEFAULT: u32 = 2;
        let given = self.spec.own_rules.retries.or(self.spec.shared_rules.retries);
        given.unwrap_or(if self.is_of_a_batch() { 0 } else { DEFAULT })
    }
}
