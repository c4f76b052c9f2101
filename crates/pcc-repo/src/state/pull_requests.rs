//! The pull requests of sessions, as they were last seen. It only reads, and never calls GitHub.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{RunId, SessionName};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::sessions::Session;
use crate::github::address::Address;
use crate::project::Project;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Draft,
    Open,
    Merged,
    Closed,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Draft | Self::Open)
    }
}

/// The worst of a commit's current checks and statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    Passing,
    Pending,
    Failing,
}

/// As `--json` shows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PullRequestStatus {
    pub name: SessionName,
    pub branch: String,
    pub number: u64,
    pub url: String,
    pub state: State,
    pub checks: Option<Checks>,
    pub seen_at: Timestamp,
}

/// Stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub seen: PullRequestStatus,
    pub address: Address,
    /// Those that share either of these link to each other.
    pub group: RunId,
    pub batch: Option<RunId>,
    pub pushed_at: Timestamp,
}

impl Record {
    /// An earlier session may have had the same branch.
    pub fn is_of(&self, session: &Session) -> bool {
        session.checkout.branch.as_ref() == Some(&self.seen.branch)
            && session.created_at().is_none_or(|made| made <= self.pushed_at)
    }
}

/// Oldest first.
pub fn stored(project: &Project) -> Result<Vec<Record>> {
    Ok(Store::open_existing(&project.state)?
        .map(|store| store.pull_requests())
        .transpose()?
        .unwrap_or_default())
}

/// Whether the session's pull request was open when it was last seen.
pub fn is_open_for(project: &Project, session: &Session) -> Result<bool> {
    Ok(stored(project)?.iter().any(|it| it.is_of(session) && it.seen.state.is_open()))
}
