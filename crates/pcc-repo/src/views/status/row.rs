//! One session's row in the status report, and how its [`Phase`] follows from the rest of the row.

use jiff::Timestamp;
use pcc_core::{BranchName, Oid, SessionName};
use serde::Serialize;

use crate::state::pull_requests::{self, ChecksState};
use crate::state::runs;
use crate::state::work_state::WorkState;
use crate::views::phase::Phase;

/// Who is in a session. Scripts wait for these values, so they stay as coarse as they are. People see the [`Phase`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working,
    NeedsYou,
    Idle,
    /// A run is under way.
    Sandbox,
    Ended,
    /// No agent has been seen in it.
    Ready,
    /// Its folder is gone.
    Missing,
}

/// The state of a run whose work has not been collected. It is separate from [`State`], whose values scripts wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Paused,
    /// It was walked away from, and nothing follows it. Only its provider knows whether it has ended.
    Away,
    /// It was walked away from and has ended, and its work could not be collected yet.
    ToCollect,
    /// It has lost its supervisor.
    Orphaned,
}

/// All that `status` reports about one session.
#[derive(Serialize)]
pub struct Row {
    pub name: SessionName,
    pub branch: Option<BranchName>,
    pub worktree: String,
    pub target: Option<String>,
    /// The state that every view shows. The next three fields are details of it.
    pub phase: Phase,
    pub state: State,
    pub run_state: Option<RunState>,
    /// The state of its task and its own check. It is absent while a run lasts, and once the work is merged.
    pub work_state: Option<WorkState>,
    /// What its agent waits for the user to answer.
    pub question: Option<String>,
    pub dirty: bool,
    pub ahead: usize,
    pub behind: usize,
    pub merged: bool,
    /// Whether its work had landed, and the target has reverted that.
    pub reverted: bool,
    /// The number of changed and untracked paths. It is absent where git could not tell.
    pub dirty_files: Option<usize>,
    pub head: Option<Oid>,
    /// An unfinished rebase, merge, cherry-pick, revert or bisection.
    pub operation: Option<&'static str>,
    pub created_at: Option<Timestamp>,
    pub last_activity: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub port: Option<u16>,
    /// The main checkout's folder.
    pub repository: String,
    pub is_main: bool,
    pub is_current: bool,
    pub made_by_pcc: bool,
    pub sandboxed: bool,
    /// Its pull request, as the forge last reported it.
    pub pull_request: Option<pull_requests::PullRequestStatus>,
}

impl Row {
    /// Derives the phase from the other fields, and from the last run unless a local agent came after it.
    pub(super) fn derive_phase(&self, last_run: Option<&runs::FoundRun>) -> Phase {
        match (self.state, self.run_state) {
            _ if self.question.is_some() => return Phase::NeedsYou,
            (State::NeedsYou, _) => return Phase::NeedsYou,
            (State::Working, _) => return Phase::Working,
            (_, Some(RunState::Paused)) => return Phase::Paused,
            (_, Some(RunState::Away)) => return Phase::Away,
            (_, Some(RunState::ToCollect)) => return Phase::ToCollect,
            (_, Some(RunState::Orphaned)) => return Phase::Orphaned,
            (State::Sandbox, _) => return Phase::Running,
            _ => {}
        }

        // The run was read a moment after the row's other fields, and may have begun in between.
        match last_run.map(|run| run.state) {
            Some(runs::State::Running) => return Phase::Running,
            Some(runs::State::Orphaned) => return Phase::Orphaned,
            Some(runs::State::Ended) | None => {}
        }

        if self.state == State::Missing {
            Phase::Missing
        } else if self.operation.is_some_and(|operation| operation != "bisection") {
            Phase::Stuck
        } else if self.has_failing_pull_request() {
            Phase::CheckFailed
        } else if self.state == State::Idle {
            Phase::Idle
        } else if self.merged && !self.dirty {
            Phase::Merged
        } else {
            self.phase_of_finished_work(last_run)
        }
    }

    fn phase_of_finished_work(&self, last_run: Option<&runs::FoundRun>) -> Phase {
        let after_run = last_run.map(|run| Phase::after_run(&run.report));
        match (after_run, self.work_state) {
            (Some(Phase::Stopped), _) => Phase::Stopped,
            (_, Some(WorkState::Checking)) => Phase::Checking,
            (Some(failure @ (Phase::Crashed | Phase::Failed)), _) => failure,
            (_, Some(WorkState::TaskFailed)) => Phase::Failed,
            (_, Some(WorkState::CheckFailed)) => Phase::CheckFailed,
            (Some(_), Some(WorkState::CheckPassed)) => Phase::Passed,
            (Some(_), _) => Phase::Done,
            (None, _) if self.state == State::Ready => Phase::Ready,
            (None, _) => Phase::Ended,
        }
    }

    fn has_failing_pull_request(&self) -> bool {
        self.pull_request.as_ref().is_some_and(|pull_request| {
            pull_request.state.is_open() && pull_request.checks == Some(ChecksState::Failing)
        })
    }
}
