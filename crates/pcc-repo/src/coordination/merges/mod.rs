//! Which branches have been merged, and how; and subscriptions to that.

mod check;
mod record;
mod subscriptions;

use pcc_core::error::{Error, Result};

use crate::project::Project;
use crate::state::merges::recorded;

pub use crate::state::merges::recorded::{Event, Merge};
pub use check::{Check, check};
pub use record::{reconcile, record, record_in};
pub use subscriptions::{Subscription, subscribe, subscriptions, unsubscribe};

/// Returns the newest `limit` merges, oldest first. `name` limits them to one branch or session.
pub fn events(project: &Project, name: Option<&str>, limit: usize) -> Result<Vec<Event>> {
    reconcile(project)?;
    let mut events = recorded::stored(project)?;
    if let Some(name) = name {
        events.retain(|Event { merge, .. }| {
            merge.branch.as_str() == name
                || merge.session.as_ref().is_some_and(|session| session.as_str() == name)
        });
    }
    Ok(events.split_off(events.len().saturating_sub(limit)))
}

/// Returns the id of the newest event so far.
pub fn last_id(project: &Project) -> Result<i64> {
    Ok(recorded::stored(project)?.last().map_or(0, |event| event.id))
}

/// Fetches all remotes. Returns the events after the one with the id `after`, and the error if the fetch failed.
pub fn poll(project: &Project, after: i64) -> Result<(Vec<Event>, Option<Error>)> {
    // Branches are recorded before the fetch too, since that may prune them.
    reconcile(project)?;
    let fetch_error = project.repo.fetch_all_remotes().err();
    let mut events = events(project, None, usize::MAX)?;
    events.retain(|event| event.id > after);
    Ok((events, fetch_error))
}
