//! What a forge reports, in a form that is the same for GitHub and GitLab.

use jiff::Timestamp;
use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::forge::address::Address;
use pcc_repo::state::pull_requests::{ChecksState, PullRequestState};

use super::client::Client;
use super::log_tail;

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub url: String,
    pub author: String,
    pub is_open: bool,
}

impl Issue {
    pub(super) fn not_found(address: &Address, number: u64) -> Error {
        Error::usage(format!("{} on {} has no issue #{number}", address.repository, address.host))
            .hint("check the number, and that the token may read the repository's issues")
    }

    /// Sorts issues oldest first. One that moved to the next page while the list was read is kept once.
    pub(super) fn in_order(mut issues: Vec<Self>) -> Vec<Self> {
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        issues
    }
}

/// A pull request, as its forge reports it.
#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    /// The pull request's id in GitHub's GraphQL API. It is empty on GitLab.
    pub(super) node_id: String,
    pub url: String,
    pub state: PullRequestState,
    /// The title, without the prefix that marks a draft on GitLab.
    pub title: String,
    pub body: String,
    pub base: String,
    pub head: Option<Oid>,
    /// The commit of the base branch that merged the pull request.
    pub merge_commit: Option<Oid>,
    /// Whether it conflicts with its base. This is false while the forge is still working that out.
    pub has_conflicts: bool,
}

/// The fields of a pull request that is to be opened.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

/// The current checks of a commit.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    /// The worst state among them, or `None` if the commit has none.
    pub state: Option<ChecksState>,
    /// The jobs that failed, by name. A cancelled job makes the state failing, but is not among these.
    pub failed: Vec<FailedJob>,
}

impl Checks {
    pub(super) fn new(state: Option<ChecksState>, mut failed: Vec<FailedJob>) -> Self {
        failed.sort_by(|one, other| (&one.name, &one.url).cmp(&(&other.name, &other.url)));
        Self { state, failed }
    }
}

/// A job, a check or a status that failed.
#[derive(Clone, Debug)]
pub struct FailedJob {
    pub name: String,
    pub url: Option<String>,
    /// The path of its log in the API, if it may have one.
    pub(super) log_path: Option<String>,
    /// What the forge says of the failure, for when there is no log.
    pub(super) summary: String,
}

impl FailedJob {
    pub(super) async fn log(&self, client: &Client) -> Result<String> {
        if let Some(path) = &self.log_path
            && let Some(log) = client.log_tail(path).await?
        {
            return Ok(log);
        }
        if self.summary.trim().is_empty() {
            return Ok("The job has no log and no summary.".to_owned());
        }
        Ok(log_tail::shortened_summary(&self.summary))
    }
}

/// Something that a person wrote on a pull request.
#[derive(Clone, Debug)]
pub struct ReviewComment {
    /// An id that never changes, and that no comment of any kind shares.
    pub id: String,
    pub author: String,
    /// Whether the author may push to the repository.
    pub has_write_access: bool,
    pub text: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The line that the comment is on, where the forge gives it.
    pub code: Option<String>,
}

impl ReviewComment {
    /// Sorts comments by the times that they come with. Those of one moment keep their order.
    pub(super) fn oldest_first(mut comments: Vec<(String, Self)>) -> Vec<Self> {
        comments.sort_by_cached_key(|(time, _)| time.parse::<Timestamp>().ok());
        comments.into_iter().map(|(_, comment)| comment).collect()
    }
}
