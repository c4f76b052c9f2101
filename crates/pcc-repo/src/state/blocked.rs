//! The reasons why a session cannot be landed or rebased now, in a form that a caller can act on.

use pcc_core::error::Error;
use serde::Serialize;

/// Why a session was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocked {
    /// The command was interrupted before it came to this session.
    Interrupted,
    /// An agent, a run, a check or another git command is at work in the session.
    Busy,
    /// Its branch or its target moved while git-pcc worked on it.
    BranchMoved,
    /// It is stacked on a session that has not landed.
    ParentNotLanded,
    /// The work of its last run is still in a sandbox.
    RunNotCollected,
    /// A merge, a rebase or the like has stopped in it.
    OperationInProgress,
    /// Its task failed, or it holds commits of a session whose task or check failed.
    UnfinishedWork,
    /// A sandbox has changed files that tools on the host obey.
    NeedsTrust,
    /// It weakens tests that another attempt at its task keeps.
    WeakensTests,
    /// The checkout that has its target cannot be updated.
    TargetDirty,
    /// Its target fails the check without it, so the check says nothing about the session.
    TargetRed,
    /// Its check could not be run, and so gave no verdict.
    CheckUnavailable,
    /// Anything else, which the message names.
    Other,
}

impl Blocked {
    /// Whether the reason goes away by itself, so that trying again later can succeed. Otherwise someone has to act.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Interrupted | Self::Busy | Self::BranchMoved | Self::ParentNotLanded)
    }

    /// Pairs this reason with the words for the user.
    pub fn because(self, cause: impl Into<String>, hint: impl Into<String>) -> Refusal {
        self.with(Error::environment(cause).hint(hint))
    }

    /// Pairs this reason with an error that has the words for the user.
    pub fn with(self, error: Error) -> Refusal {
        Refusal { blocked: self, error }
    }
}

/// A reason for skipping a session, and the message that explains it.
#[derive(Debug)]
pub struct Refusal {
    pub blocked: Blocked,
    pub error: Error,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Blocked::Other.with(error)
    }
}
