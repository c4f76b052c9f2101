//! The report of a batch, which has a row for each of its sessions.

use pcc_core::{CheckResult, RunReport, SessionName, units};
use serde::{Deserialize, Serialize};

use crate::publish;

/// How far one session of a batch has come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Done,
    Failed,
    CheckFailed,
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
    pub(super) fn waiting(
        name: SessionName,
        task: String,
        attempt_of: Option<SessionName>,
        after: Option<SessionName>,
    ) -> Self {
        Self {
            name,
            task,
            attempt_of,
            after,
            state: State::Waiting,
            reason: None,
            is_chosen: false,
            runs: 0,
            commit_count: 0,
            duration_ms: 0,
            cost_usd: None,
            sandbox_cost_usd: None,
            check: None,
            last_run: None,
            earlier_runs: Vec::new(),
        }
    }

    pub(super) fn add_run(&mut self, run: RunReport) {
        self.name = run.name.clone();
        self.runs += 1;
        self.commit_count += run.commit_count;
        self.duration_ms += run.duration_ms;
        self.cost_usd = units::total_cost([self.cost_usd, run.cost_usd]);
        self.sandbox_cost_usd = units::total_cost([self.sandbox_cost_usd, run.sandbox_cost_usd]);
        self.check = None;
        self.earlier_runs.extend(self.last_run.replace(run));
    }

    pub(super) fn set_state(&mut self, state: State, reason: Option<String>) {
        self.state = state;
        self.reason = reason;
    }
}

impl Report {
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
