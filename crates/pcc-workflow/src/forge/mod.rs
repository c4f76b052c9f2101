//! The clients for GitHub and GitLab, behind one trait. They know nothing of sessions, and never run git.
//!
//! GitLab's merge requests are called pull requests here too. All text that a forge returns was written by others.

mod client;
mod github;
mod gitlab;
pub mod invariants;
mod log_tail;
mod remote;
mod ssh;
mod types;

use async_trait::async_trait;
use pcc_core::error::Result;
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_repo::forge::address::{Address, ForgeKind};
use pcc_repo::forge::token;
use pcc_repo::project::Project;
use pcc_run::EventSink;
use secrecy::SecretString;

use client::Client;
pub(crate) use remote::locate;
pub use types::{Checks, FailedJob, Issue, Proposal, Pull, ReviewComment};

/// One repository on a forge. Every call waits out a rate limit of up to five minutes.
#[async_trait(?Send)]
pub trait Forge: Send + Sync {
    fn address(&self) -> &Address;

    /// Returns a redactor of the token that this client uses.
    fn token_redactor(&self) -> &Redactor;

    /// Returns an issue. It fails if there is none with this number, or if the number is a pull request's.
    async fn issue(&self, number: u64) -> Result<Issue>;

    /// Returns all open issues that have a label, oldest first.
    async fn open_issues_labelled(&self, label: &str) -> Result<Vec<Issue>>;

    async fn pull(&self, number: u64) -> Result<Pull>;

    /// Returns the checks of the pull request's head. Superseded runs, retried jobs, older pipelines and jobs that are
    /// allowed to fail do not count.
    async fn checks(&self, pull: &Pull) -> Result<Checks>;

    /// Returns at most about 8 KB of plain text that shows why a job failed: the end of its log without the runner's
    /// clean-up, or its summary if it has no log.
    async fn job_log(&self, job: &FailedJob) -> Result<String>;

    /// Returns the comments on lines, the bodies of reviews and the conversation's comments, oldest first.
    ///
    /// It leaves out pending and dismissed reviews, the bodies of approvals, resolved threads, system notes, empty
    /// texts and bots. It fails if an author's permission cannot be found out.
    async fn review_comments(&self, pull: &Pull) -> Result<Vec<ReviewComment>>;

    /// Returns the branch's open pull request, if it has one.
    async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>>;

    /// Opens a pull request, and returns it with `true`. If the branch turns out to have one already, it returns that
    /// one with `false`.
    async fn create(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)>;

    /// Changes a pull request's title, body and base. Only the fields that differ are sent, and a draft stays one.
    async fn edit(&self, pull: Pull, title: &str, body: &str, base: &str) -> Result<Pull>;

    /// Marks a draft as ready for review.
    async fn mark_ready(&self, pull: &mut Pull) -> Result<()>;
}

/// Returns a client for the forge of the remote that sessions are pushed to. It does not call the forge.
pub async fn connect(project: &Project, events: &EventSink) -> Result<Box<dyn Forge>> {
    let project = project.clone();
    let (_, address) = blocking(move || locate(&project)).await?;
    connect_to(address, events).await
}

/// Returns a client for an address, with the user's token for its host.
pub(crate) async fn connect_to(address: Address, events: &EventSink) -> Result<Box<dyn Forge>> {
    let token_address = address.clone();
    let token = blocking(move || token::find_token(&token_address)).await?;
    with_token(address, token, events)
}

/// Returns a client that uses the given token.
pub fn with_token(
    address: Address,
    token: SecretString,
    events: &EventSink,
) -> Result<Box<dyn Forge>> {
    let client = Client::new(address, token, events)?;
    Ok(match client.address.kind {
        ForgeKind::GitHub => Box::new(github::GitHub::new(client)),
        ForgeKind::GitLab => Box::new(gitlab::GitLab::new(client)),
    })
}
