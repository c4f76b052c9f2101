//! What came of each task of a batch.

use pcc_core::{Check, RunReport, SessionName, units};
use serde::Serialize;

use crate::publish;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Done,
    Failed,
    CheckFailed,
    NotStarted,
}

/// One session: a task, or one attempt at it.
#[derive(Clone, Serialize)]
pub struct Row {
    pub name: SessionName,
    pub task: String,
    pub attempt_of: Option<SessionName>,
    pub after: Option<SessionName>,
    pub state: State,
    pub reason: Option<String>,
    /// Whether it is the task's result: it is done, and no other attempt ranks higher.
    pub is_chosen: bool,
    /// These five count every run, retries included.
    pub runs: usize,
    pub commit_count: usize,
    pub duration_ms: u64,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    pub check: Option<Check>,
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
    /// Each session's last.
    pub runs: Vec<RunReport>,
    pub cost_usd: Option<f64>,
    pub sandbox_cost_usd: Option<f64>,
    #[serde(flatten)]
    pub published: publish::Report,
}

impl Row {
    pub(super) fn add(&mut self, run: RunReport) {
        self.name = run.name.clone();
        self.runs += 1;
        self.commit_count += run.commit_count;
        self.duration_ms += run.duration_ms;
        self.cost_usd = units::total_cost([self.cost_usd, run.cost_usd]);
        self.sandbox_cost_usd = units::total_cost([self.sandbox_cost_usd, run.sandbox_cost_usd]);
        self.check = None;
        self.earlier_runs.extend(self.last_run.replace(run));
    }

    pub(super) fn end(&mut self, state: State, reason: Option<String>) {
        (self.state, self.reason) = (state, reason);
    }
}

impl Report {
    pub fn of(tasks: Vec<Row>, dry_run: bool) -> Self {
        Self {
            dry_run,
            runs: tasks.iter().filter_map(|it| it.last_run.clone()).collect(),
            cost_usd: units::total_cost(tasks.iter().map(|it| it.cost_usd)),
            sandbox_cost_usd: units::total_cost(tasks.iter().map(|it| it.sandbox_cost_usd)),
            published: publish::Report::default(),
            tasks,
        }
    }

    /// Every task has a result.
    pub fn is_good(&self) -> bool {
        let has_a_result = |row: &Row| {
            row.is_chosen
                || row.attempt_of.is_some()
                    && self.tasks.iter().any(|it| it.is_chosen && it.attempt_of == row.attempt_of)
        };
        self.dry_run || self.tasks.iter().all(has_a_result) && self.published.is_good()
    }
}
