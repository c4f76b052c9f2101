//! Lets a session ask to be told when a branch is merged.

use jiff::Timestamp;
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_store::Store;
use serde::Serialize;

use super::check::{Check, check_and_describe, resolve_branch};
use crate::coordination::background;
use crate::project::Project;
use crate::state::RepoState;
use crate::state::sessions::Sessions;

/// How many subscriptions one session may have.
const MAX_SUBSCRIPTIONS: usize = 1000;

#[derive(Serialize)]
pub struct Subscription {
    pub session: SessionName,
    pub branch: String,
    pub since: Timestamp,
}

/// Has the current session told once, when the branch is merged. If it has been already, the answer says so.
pub fn subscribe(project: &Project, name: &str, target: Option<&str>) -> Result<Check> {
    let sessions = Sessions::load(project)?;
    let worktree = sessions.find(project, None)?.checkout.id.clone();
    let (check, watched) = check_and_describe(project, sessions, name, target)?;
    if !check.merged
        && let Some(watched) = watched
    {
        let store = Store::open(&project.state)?;
        let existing = store.subscriptions()?;
        if existing.iter().filter(|other| other.worktree == worktree).count() >= MAX_SUBSCRIPTIONS {
            return Err(Error::usage(format!(
                "a session may have {MAX_SUBSCRIPTIONS} subscriptions"
            ))
            .hint("end some with `git pcc subscribe --cancel BRANCH`"));
        }
        store.in_transaction(|| {
            store.watch_branch(&check.branch, &watched)?;
            store.subscribe(&worktree, &check.branch)
        })?;
        project.state.save_timestamp(background::SUBSCRIBED_FILE, project.now());
    }
    Ok(check)
}

/// Cancels a subscription of the current session. Returns false if there was none.
pub fn unsubscribe(project: &Project, name: &str) -> Result<bool> {
    let sessions = Sessions::load(project)?;
    let store = Store::open(&project.state)?;
    let worktree = &sessions.find(project, None)?.checkout.id;
    store.unsubscribe(worktree, &resolve_branch(project, &sessions, name)?)
}

/// Returns the subscriptions of all sessions whose branch is still unmerged.
pub fn subscriptions(project: &Project) -> Result<Vec<Subscription>> {
    let state = RepoState::load(project)?;
    super::record(project, &state)?;
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };

    let mut subscriptions = Vec::new();
    for stored in store.subscriptions()? {
        if let Some(session) = state.sessions().with_worktree_id(&stored.worktree, stored.at) {
            let session = session.name.clone();
            subscriptions.push(Subscription { session, branch: stored.branch, since: stored.at });
        }
    }
    Ok(subscriptions)
}
