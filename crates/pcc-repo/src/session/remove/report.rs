//! Defines what a removal is asked to do, and what it reports of each session.

use pcc_core::{BranchName, CommitSummary, SessionName};
use serde::Serialize;

/// What a removal is asked to do.
pub struct Request<'a> {
    /// The sessions, each by its name, branch or folder.
    pub names: &'a [String],
    /// Whether a session is removed in spite of its [`Obstacle`]s.
    pub force: bool,
    pub dry_run: bool,
}

/// A reason why a session is not removed, unless `--force` is given.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Obstacle {
    Dirty { count: usize, paths: Vec<String> },
    Unmerged { count: usize, target: Option<String>, commits: Vec<CommitSummary> },
    InProgress { operation: &'static str },
    Locked { reason: String },
    SubmoduleCommits { submodules: Vec<String> },
}

/// A session that was removed, or would be in a dry run.
#[derive(Serialize)]
pub struct Removed {
    pub name: SessionName,
    pub worktree: String,
    pub branch: Option<BranchName>,
    pub branch_deleted: bool,
    /// Why a branch that was to be deleted is still there.
    pub branch_error: Option<String>,
    /// Whether its folder was gone already, so that only git's record of it was removed.
    pub was_missing: bool,
    /// The number to give to `git pcc undo`. A dry run has none.
    pub operation: Option<u64>,
    /// The obstacles that `--force` overrode. The work that they name is now only in the snapshot.
    pub forced: Vec<Obstacle>,
    /// Ignored files, large untracked files and inner repositories, which `undo` brings back.
    pub ignored_kept: Vec<String>,
    /// Large caches, and large copies from the main checkout that nobody had changed.
    pub ignored_deleted: Vec<String>,
}

/// A session that was not removed, with the reasons.
#[derive(Serialize)]
pub struct Refused {
    pub name: SessionName,
    pub obstacles: Vec<Obstacle>,
}

/// What a removal has done, or would do in a dry run.
#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub removed: Vec<Removed>,
    pub refused: Vec<Refused>,
    /// The tasks that were named in place of sessions, since they have none yet.
    pub cancelled_tasks: Vec<SessionName>,
}
