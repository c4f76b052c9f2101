//! What a landing remembers of each session from one try to the next.

use pcc_core::{BranchName, Oid, RunReport};
use pcc_git::Unmerged;
use pcc_repo::integration::rebase::resolutions::{KnownResolution, PartialMerge};
use pcc_repo::state::sessions::Session;

#[derive(Default)]
pub struct SessionState {
    /// Whether its outcome is final, and has been announced.
    pub has_ended: bool,
    /// How many sessions had landed when its present outcome was found.
    pub landings_before: usize,
    pub last_merge: Option<LastMerge>,
    /// The resolutions that regenerating and testing have found.
    pub known_resolutions: Vec<KnownResolution>,
    /// The conflicts that regenerating and testing have been tried on, with or without success.
    pub tried_conflicts: Vec<Unmerged>,
    /// Why that last failed, in words.
    pub ladder_failures: Vec<String>,
    /// How many checks have been spent on testing resolutions.
    pub trial_checks: usize,
}

/// The last merge of a session with its target.
pub struct LastMerge {
    pub session: Session,
    /// The session's runs, oldest first.
    pub runs: Vec<RunReport>,
    pub tip: Oid,
    /// The commit with the files from which the session's own work starts.
    pub base: Oid,
    pub target: BranchName,
    /// The target's commit.
    pub onto: Oid,
    /// How far the merge got, if it has conflicts.
    pub partial: Option<PartialMerge>,
    /// The git command by which an agent takes in the target, if a plain rebase would drop or repeat some work.
    pub merge_command: Option<String>,
    /// The commit after which git's rebase picks just the session's own commits, if it can.
    pub rebase_upstream: Option<Oid>,
}
