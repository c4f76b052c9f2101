//! `git pcc review`: shows a session's work, and approves it or sends it back. `pcc_repo::views::review` has the report.
//!
//! `comments` makes one prompt of the user's comments, [`draft`] lets them write those between the lines of the diff, and
//! [`reviewer`] has a second agent read the work.

mod comments;
pub mod draft;
pub mod invariants;
pub mod reviewer;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::backlog::instructions::Source;
use pcc_repo::backlog::{Rules, StoredBacklog, observe};
use pcc_repo::integration::approval::{self, Comparison};
use pcc_repo::project::Project;
use pcc_repo::state::RepoState;
use pcc_repo::views::review::{Review, Reviews};
use pcc_run::EventSink;
use pcc_store::reviews::Change;
use serde::{Deserialize, Serialize};

use crate::steering::{self, Delivery, Recipient, Words};
pub use comments::{Comment, Comments, Line, Place};

/// Who is to look at a task's work once it has passed its check. `None` leaves a choice as it was.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ReviewRules {
    pub needs_approval: Option<bool>,
    pub has_reviewer: Option<bool>,
}

impl ReviewRules {
    pub(crate) fn apply_to(self, rules: Rules) -> Rules {
        Rules { needs_approval: self.needs_approval, has_reviewer: self.has_reviewer, ..rules }
    }
}

/// Returns the review of a session or a task, and records that the user has seen it.
pub fn show(project: &Project, name: &str) -> Result<Review> {
    let reviews = Reviews::load(project)?;
    let review = reviews.named(name)?;
    record_look(project, &reviews, &review)?;
    Ok(review)
}

/// Records that the user has seen a review. What an agent reads does not count.
pub fn record_look(project: &Project, reviews: &Reviews, review: &Review) -> Result<()> {
    match change_in(review) {
        Some(present) if project.agent.is_none() => {
            let session = reviews.session(&review.name)?;
            Comparison { project, session, present: &present }.record_look()
        }
        _ => Ok(()),
    }
}

/// Finds the commit that the user says they have read.
pub fn find_commit(project: &Project, revision: &str) -> Result<Oid> {
    project.repo.resolve(revision)?.ok_or_else(|| {
        Error::usage(format!("{revision:?} is not a commit"))
            .hint("give the one that `git pcc review` shows")
    })
}

fn change_in(review: &Review) -> Option<Change> {
    Some(Change { base: review.base.clone()?, tip: review.commit.clone()? })
}

/// Approves a session's work, unless that is no longer what the user has seen. `seen` is the commit that they were shown,
/// if the front end knows it.
pub fn approve(project: &Project, name: &str, seen: Option<&Oid>) -> Result<Review> {
    steering::require_user(project, "approve work")?;
    let reviews = Reviews::load(project)?;
    let session = reviews.session(name)?;
    if reviews.state.agents().unfinished_run(session).is_some() {
        return Err(Error::usage(format!("{name} has a run whose work is not on its branch yet"))
            .hint("review it once that has ended"));
    }
    let work = approval::own_work(project, reviews.state.branches(), session)?;
    if project.repo.tree_of(&work.base)? == project.repo.tree_of(&work.tip)? {
        return Err(Error::usage(format!("{name} has no committed change to approve"))
            .hint(format!("see `git pcc diff {name}`")));
    }
    let comparison = Comparison { project, session, present: &approval::change_of(&work) };
    comparison.require_seen(seen)?;
    comparison.approve()?;

    // A scheduler would notice the approval too, but only when it next looks at the sessions.
    if reviews.tasks.backlog.of_session(session).is_some() {
        StoredBacklog::open(project)?
            .update(|editor| observe::sessions(project, &RepoState::load(project)?, editor))?;
    }
    Reviews::load(project)?.named(name)
}

/// Gives the user's comments to a session's agent as one prompt, and takes back any approval. Their line numbers are those
/// of `seen`, or else of the change that the user last looked at.
pub fn request_changes(
    project: &Project,
    name: &str,
    comments: &Comments,
    seen: Option<&Oid>,
    events: &EventSink,
) -> Result<Delivery> {
    steering::require_user(project, "request changes")?;
    let reviews = Reviews::load(project)?;
    let session = reviews.session(name)?;
    let present =
        approval::change_of(&approval::own_work(project, reviews.state.branches(), session)?);
    let comparison = Comparison { project, session, present: &present };
    let prompt = comments.to_prompt(&project.repo, &comparison.change_in_mind(seen)?, events)?;
    let from = steering::place_of_user(project, &reviews.state)?;
    let words = Words {
        from: &from,
        source: Source::Review,
        text: steering::require_sendable(&prompt)?,
        interrupts: false,
    };

    comparison.reject()?;
    Recipient::of_session(project, &reviews.tasks.backlog, session).tell(&words, events)
}
