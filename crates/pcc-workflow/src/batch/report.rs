//! The report of a batch, which has a row for each of its sessions.

use jiff::Timestamp;
use pcc_core::{CheckResult, RunReport, SessionName, units};
use pcc_repo::backlog::holds::Hold;
use pcc_repo::backlog::{Backlog, Stage, Task, TaskId, run_end, view};
use pcc_repo::project::Project;
use serde::{Deserialize, Serialize};

use crate::{compare, publish};

/// How far one session of a batch has come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Done,
    Failed,
    CheckFailed,
    /// Its agent has changed nothing, or has ended on a question.
    NeedsYou,
    NotStarted,
}

/// One session: a task, or one attempt at it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub name: SessionName,
    pub task: String,
    pub attempt_of: Option<SessionName>,
    pub after: Option<SessionName>,
    pub state: State,
    pub reason: Option<String>,
    /// Whether it is the task's result: it is done, and no other attempt ranks higher.
    pub is_chosen: bool,
    /// The number of runs. This and the next four fields count every run, retries included.
    pub runs: usize,
    pub commit_count: usize,
    pub duration_ms: u64,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    pub check: Option<CheckResult>,
    #[serde(skip)]
    pub last_run: Option<RunReport>,
    /// The runs before the last, whose kept work the summary names too.
    #[serde(skip)]
    pub earlier_runs: Vec<RunReport>,
}

#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub tasks: Vec<Row>,
    /// The last run of each session.
    pub runs: Vec<RunReport>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    #[serde(flatten)]
    pub published: publish::Report,
}

impl Row {
    /// Describes a task as it stands. `runs` are those that this batch has started for it.
    pub(super) fn of(backlog: &Backlog, task: &Task, runs: &[RunReport]) -> Self {
        let Task { spec, progress, .. } = task;
        let failed_check = progress.check.as_ref().filter(|check| !check.passed);
        let (state, reason) = match (task.stage(), failed_check) {
            (stage, _) if stage.has_passed() && runs.is_empty() => {
                (State::Done, Some("an earlier command has done it".to_owned()))
            }
            (stage, _) if stage.has_passed() => (State::Done, None),
            (Stage::Failed(stop), Some(check)) if *stop.retry_at == Stage::ToCheck => (
                State::CheckFailed,
                if check.could_not_run() {
                    Some(stop.reason.clone())
                } else {
                    check.detail.clone()
                },
            ),
            (Stage::NeedsYou(stop), _) if runs.last().is_some_and(RunReport::is_ok_so_far) => {
                (State::NeedsYou, Some(stop.reason.clone()))
            }
            (stage, _) => match stage.stop() {
                Some(stop) if runs.is_empty() => (State::NotStarted, Some(stop.reason.clone())),
                Some(stop) => (State::Failed, Some(stop.reason.clone())),
                None => (State::Waiting, None),
            },
        };

        let mut earlier_runs = runs.to_vec();
        let last_run =
            earlier_runs.pop().map(|run| RunReport { check: progress.check.clone(), ..run });
        Self {
            name: task.session().unwrap_or(&spec.name).clone(),
            task: spec.title.clone(),
            attempt_of: spec.attempt_of.clone(),
            after: spec.after.first().and_then(|dependency| backlog.name_of(dependency)),
            state,
            reason,
            is_chosen: false,
            runs: runs.len(),
            commit_count: runs.iter().map(|run| run.commit_count).sum(),
            duration_ms: runs.iter().map(|run| run.duration_ms).sum(),
            cost_usd: units::total_cost(runs.iter().map(|run| run.cost_usd)),
            sandbox_cost_usd: units::total_cost(runs.iter().map(|run| run.sandbox_cost_usd)),
            check: progress.check.clone(),
            last_run,
            earlier_runs,
        }
    }

    /// Says why a task is still open at the end of its batch.
    pub(super) fn end_unfinished(
        &mut self,
        task: &Task,
        hold: Option<&Hold>,
        stop_reason: Option<&str>,
        now: Timestamp,
    ) {
        self.state = if self.runs == 0 { State::NotStarted } else { State::Failed };
        self.reason = match (&self.last_run, stop_reason, hold) {
            (Some(run), _, _) if !run.is_ok_so_far() => Some(run_end::failure_reason(run)),
            (_, Some(reason), _) => Some(reason.to_owned()),
            (_, _, hold) => hold.map(|hold| view::describe_hold(task, hold, now).1),
        };
    }
}

pub(super) fn are_for_one_task(one: &Task, other: &Task) -> bool {
    one.spec.attempt_of.is_some() && one.spec.attempt_of == other.spec.attempt_of
}

/// Marks the session that is each task's result. An attempt that loses for weakening tests gets that as its reason.
pub(super) fn mark_chosen(project: &Project, tasks: &[&Task], rows: &mut [Row]) {
    for attempts in tasks.chunk_by(|one, next| are_for_one_task(one, next)) {
        let choice = compare::choose_best(project, attempts);
        for row in rows.iter_mut() {
            row.is_chosen |= choice.best.as_ref() == Some(&row.name);
            if choice.weakening.contains(&row.name) {
                row.reason.get_or_insert_with(|| compare::WEAKENS_TESTS.to_owned());
            }
        }
    }
}

impl Report {
    /// Returns the report as it is before anything has run.
    pub(super) fn outline(backlog: &Backlog, ids: &[TaskId], dry_run: bool) -> Self {
        let tasks = ids.iter().filter_map(|id| backlog.get(*id));
        Self::new(tasks.map(|task| Row::of(backlog, task, &[])).collect(), dry_run)
    }

    pub fn new(tasks: Vec<Row>, dry_run: bool) -> Self {
        Self {
            dry_run,
            runs: tasks.iter().filter_map(|row| row.last_run.clone()).collect(),
            cost_usd: units::total_cost(tasks.iter().map(|row| row.cost_usd)),
            sandbox_cost_usd: units::total_cost(tasks.iter().map(|row| row.sandbox_cost_usd)),
            published: publish::Report::default(),
            tasks,
        }
    }

    /// Returns whether every task has a result, and has the pull request that was asked for.
    pub fn is_good(&self) -> bool {
        let has_a_result = |row: &Row| {
            let is_chosen_sibling =
                |other: &Row| other.is_chosen && other.attempt_of == row.attempt_of;
            row.is_chosen || (row.attempt_of.is_some() && self.tasks.iter().any(is_chosen_sibling))
        };
        self.dry_run || self.tasks.iter().all(has_a_result) && self.published.is_success()
    }
}
