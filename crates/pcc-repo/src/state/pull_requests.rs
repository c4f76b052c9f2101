//! Reads the stored records of sessions' pull requests, as they were last seen. It never calls the forge.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{BranchName, RunId, SessionName};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::sessions::Session;
use crate::forge::address::Address;
use crate::project::Project;

/// The state of a pull request on its forge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Draft,
    Open,
    Merged,
    Closed,
}

impl PullRequestState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Draft | Self::Open)
    }
}

/// The worst of a commit's current checks and statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChecksState {
    Passing,
    Pending,
    Failing,
}

/// A pull request as `--json` shows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PullRequestStatus {
    pub name: SessionName,
    pub branch: BranchName,
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub checks: Option<ChecksState>,
    /// The names of the jobs that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_jobs: Vec<String>,
    pub seen_at: Timestamp,
}

/// The stored record of a pull request. Older records must still load, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct PullRequestRecord {
    /// Which pull request it is, and its state when the forge was last asked.
    #[serde(flatten)]
    pub seen: PullRequestStatus,
    pub address: Address,
    /// The id of the pull requests that were published together. Those of one group link to each other. It has the
    /// form of a run's id, but names no run.
    pub group: RunId,
    /// The batch that the session came from. The pull requests of one batch link to each other too.
    pub batch: Option<RunId>,
    pub pushed_at: Timestamp,
}

impl PullRequestRecord {
    /// Whether this is the session's pull request, and not that of an earlier session with the same branch.
    pub fn belongs_to(&self, session: &Session) -> bool {
        session.checkout.branch.as_ref() == Some(&self.seen.branch)
            && session.created_at().is_none_or(|created_at| created_at <= self.pushed_at)
    }
}

/// Returns all records, oldest first.
pub fn load_all(project: &Project) -> Result<Vec<PullRequestRecord>> {
    match Store::open_existing(&project.state)? {
        Some(store) => store.pull_requests(),
        None => Ok(Vec::new()),
    }
}

/// Returns the record of the session's pull request, whatever its state.
pub fn find_for(project: &Project, session: &Session) -> Result<Option<PullRequestRecord>> {
    Ok(load_all(project)?.into_iter().find(|record| record.belongs_to(session)))
}

/// Whether the session's pull request was open when it was last seen.
pub fn is_open_for(project: &Project, session: &Session) -> Result<bool> {
    Ok(load_all(project)?
        .iter()
        .any(|record| record.belongs_to(session) && record.seen.state.is_open()))
}
