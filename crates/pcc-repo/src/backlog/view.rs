//! Puts each task's state into the words that `task list`, `status`, the dashboard and MCP all show. It stores nothing.

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::Result;
use pcc_core::terminal::excerpt;
use pcc_core::{CheckResult, Oid, RunId, SessionName, units};
use serde::{Deserialize, Serialize};

use super::holds::{Hold, Holds};
use super::{
    Backlog, Editor, Goal, HistoryEntry, Origin, Pause, Stage, Step, StoredBacklog, Task, TaskWork,
    observe,
};
use crate::project::Project;
use crate::state::RepoState;

const MAX_DETAIL_CHARS: usize = 120;
/// How long a task that has landed or was cancelled stays in the usual list.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The next command of a task that needs nothing but a scheduler.
pub const WORK: &str = "git pcc work";
/// What a report gives as the reason for a pause that only `task resume` ends.
pub const PAUSED_BY_USER: &str = "you paused it";

/// A task's state, as users and scripts know it. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    NeedsYou,
    Failed,
    Running,
    Checking,
    /// It waits for a limit, the network, the landing queue, or something else that its reason names.
    Waiting,
    /// It has not started, and its turn will come.
    Queued,
    Ready,
    Landed,
    Cancelled,
}

/// One task in a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: SessionName,
    pub state: State,
    pub reason: Option<String>,
    /// What its agent waits for the user to answer.
    #[serde(default)]
    pub question: Option<String>,
    /// Whether all that it waits for is the user's approval.
    #[serde(default)]
    pub awaits_review: bool,
    /// The session that it has, or had until it landed.
    pub session: Option<SessionName>,
    /// How many times its agent has run.
    pub runs: usize,
    /// The commit with which it landed, or else its session's last.
    pub commit: Option<Oid>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    /// The first line of its prompt.
    pub task: String,
    pub after: Vec<SessionName>,
    pub touches: Vec<String>,
    pub target: Option<String>,
    pub goal: Goal,
    /// The session whose agent has proposed it, until the user accepts it.
    pub proposed_by: Option<SessionName>,
    /// When it will be tried again.
    pub retry_at: Option<Timestamp>,
    pub pull_request: Option<String>,
    /// The address of the issue that it was made from.
    #[serde(default)]
    pub issue: Option<String>,
    pub warnings: Vec<String>,
    /// The command with which the user can help it on.
    pub next_command: Option<String>,
    /// When something last happened to it.
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub tasks: Vec<Row>,
    /// Whether a process is working on tasks.
    pub is_working: bool,
    /// Why the backlog is paused, if it is.
    pub paused: Option<String>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
}

/// All that is known of one task.
#[derive(Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub row: Row,
    pub prompt: String,
    pub check: Option<CheckResult>,
    pub run_ids: Vec<RunId>,
    pub history: Vec<HistoryEntry>,
}

impl State {
    pub fn needs_the_user(self) -> bool {
        matches!(self, Self::NeedsYou | Self::Failed)
    }

    /// Returns the name that people are shown.
    pub fn label(self) -> String {
        pcc_core::variant_name(self).replace('_', " ")
    }
}

impl Row {
    /// Returns the one line that says most about it: why it is in its state, or else what it is for.
    pub fn short_detail(&self) -> String {
        let reason = self.reason.as_deref().and_then(|reason| reason.lines().next());
        match (self.state, reason, &self.commit) {
            (State::Landed, _, Some(commit)) => format!("{} {}", commit.short(), self.task),
            (_, Some(reason), _) => excerpt(reason, MAX_DETAIL_CHARS),
            _ => self.task.clone(),
        }
    }

    /// Whether the task has come as far as it is allowed to.
    pub fn has_reached_its_goal(&self) -> bool {
        self.state == State::Landed || self.state == State::Ready && !self.goal.lands()
    }
}

impl Report {
    /// Returns the report of only some of its tasks.
    pub fn only(&self, is_wanted: impl Fn(&Row) -> bool) -> Self {
        let tasks = self.tasks.iter().filter(|row| is_wanted(row)).cloned().collect();
        Self::new(tasks, self.is_working, self.paused.clone())
    }

    fn new(tasks: Vec<Row>, is_working: bool, paused: Option<String>) -> Self {
        Self {
            is_working,
            paused,
            cost_usd: units::total_cost(tasks.iter().map(|row| row.cost_usd)),
            sandbox_cost_usd: units::total_cost(tasks.iter().map(|row| row.sandbox_cost_usd)),
            tasks,
        }
    }

    /// Counts the tasks in each state, as in "47 landed, 2 need you, 1 failed".
    pub fn summary(&self) -> String {
        use State::*;
        let mut parts = Vec::new();
        for state in
            [Landed, Ready, Running, Checking, Waiting, Queued, NeedsYou, Failed, Cancelled]
        {
            match self.tasks.iter().filter(|row| row.state == state).count() {
                0 => {}
                count @ 2.. if state == NeedsYou => parts.push(format!("{count} need you")),
                count => parts.push(format!("{count} {}", state.label())),
            }
        }
        if parts.is_empty() { "no tasks".to_owned() } else { parts.join(", ") }
    }
}

/// A backlog as it stands at one moment, with the processes that work on it.
pub struct View {
    pub backlog: Backlog,
    live_owners: Vec<RunId>,
    now: Timestamp,
}

impl View {
    /// Reads the backlog, and looks at its tasks' sessions.
    pub fn load(project: &Project) -> Result<Self> {
        let view = Self::read(project)?;
        if view.has_sessions() {
            view.observe(project, &RepoState::load(project)?)
        } else {
            Ok(view)
        }
    }

    /// Does the first half of [`Self::load`], for a caller that is about to load the repository's state anyway.
    pub fn read(project: &Project) -> Result<Self> {
        let stored = StoredBacklog::open(project)?;
        let live_owners = stored.dir.live_owners();
        Ok(Self::of(stored.into_backlog(), live_owners, project.now()))
    }

    /// Does the second half. `state` must be newer than this view, or it would lack a session that was just made.
    pub fn observe(mut self, project: &Project, state: &RepoState) -> Result<Self> {
        if self.has_sessions() {
            observe::sessions(project, state, &mut Editor::new(&mut self.backlog, self.now))?;
        }
        Ok(self)
    }

    fn has_sessions(&self) -> bool {
        self.backlog.tasks().any(|task| task.session().is_some())
    }

    /// Whether a living process works on this task.
    pub fn has_live_owner(&self, task: &Task) -> bool {
        task.progress.owner.as_ref().is_some_and(|owner| self.live_owners.contains(owner))
    }

    pub fn of(backlog: Backlog, live_owners: Vec<RunId>, now: Timestamp) -> Self {
        Self { backlog, live_owners, now }
    }

    /// Reports the tasks that `is_wanted` chooses.
    pub fn report(&self, is_wanted: impl Fn(&Task) -> bool) -> Report {
        let rows = Rows::new(&self.backlog, &self.live_owners, self.now);
        let tasks: Vec<_> = self
            .backlog
            .tasks()
            .filter(|task| is_wanted(task))
            .map(|task| rows.row(task))
            .collect();
        let paused = self.backlog.control.pause.as_ref().map(|pause| match pause {
            Pause::ByUser => PAUSED_BY_USER.to_owned(),
            Pause::Trouble(reason) => reason.clone(),
        });
        Report::new(tasks, !self.live_owners.is_empty(), paused)
    }

    /// Reports all tasks, except those that landed or were cancelled long ago.
    pub fn recent(&self) -> Report {
        self.report(|task| self.is_recent(task))
    }

    pub fn is_recent(&self, task: &Task) -> bool {
        let is_recent = |entry: &HistoryEntry| self.now.duration_since(entry.at) < RECENT;
        !task.stage().is_closed() || task.history.last().is_some_and(is_recent)
    }

    pub fn details(&self, name: &str) -> Result<Details> {
        Ok(self.details_of(self.backlog.find(name)?))
    }

    pub fn details_of(&self, task: &Task) -> Details {
        Details {
            row: Rows::new(&self.backlog, &self.live_owners, self.now).row(task),
            prompt: match &task.spec.work {
                TaskWork::Prompt(prompt) => prompt.clone(),
                TaskWork::Command(words) => words.join(" ".as_ref()).to_string_lossy().into_owned(),
            },
            check: task.progress.check.clone(),
            run_ids: task.progress.runs.clone(),
            history: task.history.clone(),
        }
    }
}

/// Makes the rows of one backlog.
pub struct Rows<'a> {
    backlog: &'a Backlog,
    holds: Holds<'a>,
    live_owners: &'a [RunId],
    now: Timestamp,
}

impl<'a> Rows<'a> {
    pub fn new(backlog: &'a Backlog, live_owners: &'a [RunId], now: Timestamp) -> Self {
        Self { backlog, holds: Holds::new(backlog, now), live_owners, now }
    }

    pub fn row(&self, task: &'a Task) -> Row {
        let Task { spec, progress, .. } = task;
        let (state, reason) = self.state_of(task);
        Row {
            name: spec.name.clone(),
            state,
            reason,
            question: task.question().map(str::to_owned),
            awaits_review: *task.stage() == Stage::ToApprove,
            issue: spec.issue.as_ref().map(|issue| issue.url.clone()),
            session: if progress.is_rolled_back { None } else { progress.session.clone() },
            runs: progress.runs.len(),
            commit: progress.commit.clone(),
            cost_usd: progress.cost_usd.map(units::round_cost),
            sandbox_cost_usd: progress.sandbox_cost_usd.map(units::round_cost),
            task: spec.title.clone(),
            after: spec
                .after
                .iter()
                .filter_map(|dependency| self.backlog.name_of(dependency))
                .collect(),
            touches: spec.touches.iter().map(ToString::to_string).collect(),
            target: spec.target.as_ref().map(|target| target.short().to_owned()),
            goal: spec.goal,
            proposed_by: match (&spec.origin, task.stage()) {
                (Origin::Agent(session), Stage::Proposed) => Some(session.clone()),
                _ => None,
            },
            retry_at: progress.delay.as_ref().map(|delay| delay.until).filter(|at| *at > self.now),
            pull_request: progress.pull_request.clone(),
            warnings: progress.warnings.clone(),
            next_command: next_command(task, state).or_else(|| self.command_that_frees(task)),
            updated_at: task.history.last().map(|entry| entry.at),
        }
    }

    /// Returns the command that an open task waits for, if it waits for one.
    fn command_that_frees(&self, task: &'a Task) -> Option<String> {
        if !task.stage().is_open() {
            return None;
        }
        match self.holds.on(task) {
            Some(Hold::Dependency(Some(other))) if matches!(other.stage(), Stage::Cancelled(_)) => {
                Some(format!("git pcc task retry {}", other.spec.name))
            }
            None
            | Some(Hold::Delay(_) | Hold::RedTarget(_) | Hold::BacklogPaused(Pause::Trouble(_))) => {
                self.live_owners.is_empty().then(|| WORK.to_owned())
            }
            Some(_) => None,
        }
    }

    fn state_of(&self, task: &'a Task) -> (State, Option<String>) {
        let with = |state, reason: &str| (state, Some(reason.to_owned()));
        let progress = &task.progress;
        match (task.stage(), &task.spec.origin) {
            (Stage::Proposed, Origin::Agent(session)) => {
                return with(State::NeedsYou, &format!("the agent of {session} has proposed it"));
            }
            (Stage::Ready, _) => {
                let url = progress.pull_request.as_ref();
                return (State::Ready, url.map(|url| format!("its pull request is {url}")));
            }
            (Stage::ToApprove, _) if !progress.tests_changed_to_pass.is_empty() => {
                let tests = units::format_short_list(&progress.tests_changed_to_pass);
                let reason = format!(
                    "it waits for your review, since its agent changed {tests} to pass the check"
                );
                return with(State::NeedsYou, &reason);
            }
            (Stage::ToApprove, _) => return with(State::NeedsYou, "it waits for your review"),
            (Stage::ToCleanUp | Stage::Landed, _) => return (State::Landed, None),
            (Stage::NeedsYou(stop), _) => return with(State::NeedsYou, &stop.reason),
            (Stage::Failed(stop), _) => return with(State::Failed, &stop.reason),
            (Stage::Cancelled(stop), _) => return with(State::Cancelled, &stop.reason),
            _ => {}
        }

        let has_live_owner =
            progress.owner.as_ref().is_some_and(|owner| self.live_owners.contains(owner));
        match (&progress.step, task.stage()) {
            (None, _) => {}
            (Some(_), _) if !has_live_owner => {
                return with(State::Waiting, "it was interrupted; `git pcc work` goes on with it");
            }
            (Some(_), _) if progress.is_orphaned => {
                return with(State::Waiting, "it was interrupted, and is about to go on");
            }
            (Some(Step::Run), Stage::ToFix) => {
                return with(State::Running, "its agent is fixing the check");
            }
            (Some(Step::Run), _) => return (State::Running, None),
            (Some(Step::Repair(_)), _) => return with(State::Running, "its agent is repairing it"),
            (Some(Step::Check), _) => return (State::Checking, None),
            (Some(Step::Review), _) => return with(State::Checking, "the reviewer is reading it"),
            (Some(Step::CatchUp), _) => {
                return with(State::Checking, "its pull request is being brought up to date");
            }
            (Some(Step::Land | Step::CleanUp), _) => {
                return with(State::Checking, "it is being landed");
            }
            (Some(Step::Publish), _) => {
                return with(State::Waiting, "its pull request is being opened");
            }
        }
        if let Some(delay) = progress.delay.as_ref().filter(|delay| delay.is_exhausted()) {
            return with(State::NeedsYou, &delay.reason);
        }
        if let Some(hold) = self.holds.on(task) {
            let (state, reason) = describe_hold(task, &hold, self.now);
            return (state, Some(reason));
        }

        let on_the_forge;
        let next = match task.stage() {
            _ if !task.has_started() && self.live_owners.is_empty() => {
                return with(State::Queued, "`git pcc work` starts it");
            }
            _ if !task.has_started() => {
                return with(State::Queued, "it starts when a slot is free");
            }
            Stage::ToCheck => "its work is to be checked",
            Stage::ToFix => "its agent is to fix the check",
            Stage::ToLand => "it is in the landing queue",
            Stage::ToRepair(_) => "its agent is to repair it",
            Stage::ToPublish => "its pull request is to be opened",
            Stage::ToReview => "the reviewer is to read it",
            Stage::ToMerge => {
                let url = progress.pull_request.as_deref().unwrap_or("its pull request");
                let waits_for = progress.following.waits_for.as_deref().unwrap_or("a merge");
                on_the_forge = format!("{url} waits for {waits_for}");
                &on_the_forge
            }
            _ => "its agent is to go on",
        };
        let hint = if has_live_owner { "" } else { "; `git pcc work` goes on with it" };
        (State::Waiting, Some(format!("{next}{hint}")))
    }
}

/// Returns the state of a task that something holds, and the reason.
pub fn describe_hold(task: &Task, hold: &Hold, now: Timestamp) -> (State, String) {
    let in_turn = if task.has_started() { State::Waiting } else { State::Queued };
    let reason = match hold {
        Hold::Paused => "you paused it".to_owned(),
        Hold::BacklogPaused(Pause::ByUser) => "you paused the backlog".to_owned(),
        Hold::BacklogPaused(Pause::Trouble(reason)) => format!("the backlog is paused: {reason}"),
        Hold::Delay(delay) => {
            let when = units::format_coming_time(delay.until, now);
            format!("{}; going on {when}", delay.reason)
        }
        Hold::RedTarget(red) => {
            format!(
                "{} is red: it fails `{}` without any task; fix that first",
                red.target.short(),
                red.command
            )
        }
        Hold::Outside(wait) => wait.reason.clone(),
        Hold::Dependency(None) => "it builds on a task that is missing from the backlog".to_owned(),
        Hold::Dependency(Some(other)) => {
            let name = other.spec.attempt_of.as_ref().unwrap_or(&other.spec.name);
            let problem = match other.stage() {
                _ if other.progress.is_rolled_back => "is no longer on its target",
                Stage::Ready => "has not landed",
                Stage::NeedsYou(_) | Stage::Proposed | Stage::ToApprove => "needs you",
                Stage::Cancelled(_) => "was cancelled",
                Stage::Failed(_) => "did not succeed",
                _ => return (in_turn, format!("it comes after {name}")),
            };
            format!("it builds on {name}, which {problem}")
        }
        Hold::Overlap(other, path) => {
            return (in_turn, format!("it takes turns with {}, in {path}", other.spec.name));
        }
    };
    (State::Waiting, reason)
}

fn next_command(task: &Task, state: State) -> Option<String> {
    let name = &task.spec.name;
    let session = task.session().unwrap_or(name);
    Some(match task.stage() {
        Stage::Proposed => format!("git pcc task resume {name}"),
        _ if task.progress.is_paused => format!("git pcc task resume {name}"),
        Stage::NeedsYou(_) if task.progress.is_rolled_back => format!("git pcc task retry {name}"),
        Stage::NeedsYou(_) if let Some(branch) = &task.progress.parked_on => format!(
            "git -C \"$(git pcc path {session})\" merge --no-overwrite-ignore {branch} && git pcc task retry {name}"
        ),
        Stage::ToApprove => format!("git pcc review {session}"),
        _ if task.question().is_some() => format!("git pcc answer {session} TEXT"),
        Stage::NeedsYou(stop) if *stop.retry_at == Stage::ToReview => {
            format!("git pcc task retry {name}")
        }
        Stage::NeedsYou(stop) if stop.retry_at.needs_an_agent() && task.is_for_an_agent() => {
            format!("git pcc sandbox resume {session} --prompt TEXT")
        }
        Stage::NeedsYou(stop) if *stop.retry_at == Stage::ToLand => {
            format!("git pcc review {session}")
        }
        _ if state.needs_the_user() => format!("git pcc task retry {name}"),
        Stage::Ready if task.progress.pull_request.is_none() => format!("git pcc land {session}"),
        _ => return None,
    })
}
