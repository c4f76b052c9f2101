//! Defines why a run is started, and how a repair catches up with its target before its agent starts.

use std::path::PathBuf;

use pcc_core::Oid;
use pcc_repo::state::manifest::RepairTerms;
use serde::{Deserialize, Serialize};

/// Why an agent is run. The agent finds it in `PCC_RUN_REASON`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunReason {
    /// It is given a task.
    #[default]
    Task,
    /// Its work conflicts with the target.
    Conflict,
    /// Its work has failed a check.
    Check,
    /// A reviewer has asked for changes.
    Review,
    /// It goes on with an earlier run, as after a rate limit.
    Continue,
}

impl RunReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Conflict => "conflict",
            Self::Check => "check",
            Self::Review => "review",
            Self::Continue => "continue",
        }
    }
}

/// The request that a run of an existing session starts on its target's newest commit.
///
/// If the run does not end with finished work on top of `onto`, the session stays as it was. The report's `end_commit`
/// is then its `start_commit`, and its `detail` says why.
#[derive(Clone, Debug)]
pub struct Repair {
    /// The target's newest commit, which the sandbox has under the target's name.
    pub onto: Oid,
    pub start: RepairStart,
    pub terms: RepairTerms,
    /// Blobs of the host's repository, each of which takes the place of its path whenever that conflicts.
    pub resolved_files: Vec<(PathBuf, Oid)>,
    /// Whether git's clean result is known to be wrong, so that the repair fails if the agent leaves it as it is.
    pub must_change_clean_result: bool,
}

/// What git does in the sandbox of a repair, before the agent starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepairStart {
    /// It rebases the commits that come after `upstream` onto the target.
    Rebase { upstream: Oid },
    /// It merges the target into the branch.
    Merge,
    /// It resets the branch to the target, so that the task is done again.
    Redo,
}
