//! One word for how a session stands, from its agent, its last run and its branch.

use pcc_core::Outcome;

use crate::state::pull_requests::Checks;
use crate::state::runs::{self, Found};
use crate::state::work_state::WorkState;
use crate::views::status::{Row, RunState, State};

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Its agent waits for an answer.
    NeedsYou,
    /// Its run has lost its supervisor.
    CutOff,
    /// Its run, its check or its pull request's checks failed.
    Failed,
    /// A rebase or a merge has stopped, and no agent is at work on it.
    Stuck,
    Missing,
    /// Its run was walked away from, and has ended.
    ToCollect,
    /// Its run succeeded, and the work has not been merged.
    Done,
    Idle,
    Working,
    Sandbox,
    /// Its run has succeeded, and its check is running.
    Checking,
    /// Its run goes on, or has ended, with nothing here to follow it.
    Away,
    Paused,
    /// The user ended its run.
    Stopped,
    Ended,
    Ready,
    Merged,
}

impl Phase {
    pub(super) fn of(row: &Row, run: Option<&Found>) -> Self {
        let is_unfinished = |state| run.is_some_and(|run| run.state == state);
        let pull_request = row.pull_request.as_ref().filter(|it| it.state.is_open());
        let has_failed =
            matches!(row.work_state, Some(WorkState::TaskFailed | WorkState::CheckFailed));
        match row.state {
            State::NeedsYou => Self::NeedsYou,
            State::Working => Self::Working,
            // The row and the run were read at two moments, between which it may have begun or ended.
            State::Sandbox => match row.run_state {
                Some(RunState::Paused) => Self::Paused,
                Some(RunState::Away) => Self::Away,
                Some(RunState::ToCollect) => Self::ToCollect,
                _ => Self::Sandbox,
            },
            _ if is_unfinished(runs::State::Running) => Self::Sandbox,
            _ if is_unfinished(runs::State::Orphaned) => Self::CutOff,
            State::Missing => Self::Missing,
            _ if row.operation.is_some_and(|it| it != "bisection") => Self::Stuck,
            _ if pull_request.is_some_and(|it| it.checks == Some(Checks::Failing)) => Self::Failed,
            State::Idle => Self::Idle,
            _ if row.merged && !row.dirty => Self::Merged,
            state => match run.map(|run| &run.report) {
                Some(run) if matches!(run.outcome, Outcome::Killed | Outcome::Interrupted) => {
                    Self::Stopped
                }
                _ if row.work_state == Some(WorkState::Checking) => Self::Checking,
                _ if has_failed => Self::Failed,
                Some(run) if run.is_good() => Self::Done,
                Some(_) => Self::Failed,
                None if state == State::Ready => Self::Ready,
                None => Self::Ended,
            },
        }
    }

    pub fn needs_the_user(self) -> bool {
        self <= Self::Missing
    }

    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Working | Self::Sandbox | Self::Checking | Self::Away)
    }

    pub fn has_a_sandbox(self) -> bool {
        matches!(self, Self::Sandbox | Self::Away | Self::Paused | Self::ToCollect)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::NeedsYou => "needs you",
            Self::CutOff => "cut off",
            Self::Failed => "failed",
            Self::Stuck => "stuck",
            Self::Missing => "missing",
            Self::ToCollect => "to collect",
            Self::Done => "done",
            Self::Idle => "idle",
            Self::Working => "working",
            Self::Sandbox => "running",
            Self::Checking => "checking",
            Self::Away => "away",
            Self::Paused => "paused",
            Self::Stopped => "stopped",
            Self::Ended => "ended",
            Self::Ready => "ready",
            Self::Merged => "merged",
        }
    }
}
