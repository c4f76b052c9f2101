//! The one state that every view shows for a session. `status`, its JSON, the dashboard and MCP all take it from here.

use pcc_core::{Outcome, RunReport};
use serde::Serialize;

/// The state of a session, from its agent, its last run, its check and its branch. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Its local agent waits for an answer, or its task cannot go on without the user.
    NeedsYou,
    /// Its run has lost its supervisor.
    Orphaned,
    /// The program or the sandbox of its last run died.
    Crashed,
    /// Its task or its last run failed in any other way, or the work is parked on another branch.
    Failed,
    /// Its own check failed, or the checks of its pull request did.
    CheckFailed,
    /// A rebase or a merge has stopped, and no agent is working on it.
    Stuck,
    /// Its folder is gone.
    Missing,
    /// Its walked-away run has ended, and the work could not be collected yet.
    ToCollect,
    /// Its run succeeded, and its check passed.
    Passed,
    /// Its run succeeded, and no check has judged the work.
    Done,
    /// Its local agent has finished a turn.
    Idle,
    /// Its local agent is in a turn.
    Working,
    /// A run is under way in a sandbox.
    Running,
    /// Its run has succeeded, and its check is running.
    Checking,
    /// Its task waits for its next step, or for something that the task names.
    Waiting,
    /// Its run was walked away from. Only the provider knows whether it has ended.
    Away,
    /// The user paused its run.
    Paused,
    /// The user ended its run.
    Stopped,
    /// Its local agent has exited.
    Ended,
    /// No agent has been seen in it.
    Ready,
    /// Its work is on its target.
    Merged,
}

impl Phase {
    /// Returns the phase that a run leaves its session in, before any check is considered.
    pub(super) fn after_run(run: &RunReport) -> Self {
        match run.outcome {
            Outcome::Killed | Outcome::Interrupted => Self::Stopped,
            Outcome::Crashed | Outcome::OutOfMemory => Self::Crashed,
            _ if run.is_ok_so_far() => Self::Done,
            _ => Self::Failed,
        }
    }

    /// Whether it says how the last run or check has ended, and not what is happening now.
    pub(super) fn is_the_result_of_a_run(self) -> bool {
        self.has_succeeded()
            || matches!(self, Self::Crashed | Self::Failed | Self::CheckFailed | Self::Stopped)
    }

    pub fn needs_the_user(self) -> bool {
        self <= Self::Missing
    }

    pub fn has_succeeded(self) -> bool {
        matches!(self, Self::Passed | Self::Done)
    }

    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Working | Self::Running | Self::Checking | Self::Away)
    }

    pub fn has_a_sandbox(self) -> bool {
        matches!(self, Self::Running | Self::Away | Self::Paused | Self::ToCollect)
    }

    /// Returns the name that people are shown, which is the one in JSON with spaces for underscores.
    pub fn label(self) -> String {
        pcc_core::variant_name(self).replace('_', " ")
    }
}
