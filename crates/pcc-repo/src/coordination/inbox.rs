//! Reads a session's notifications for `git pcc inbox`, after recording the merges that it is to hear of.

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_store::Store;
use serde::Serialize;

use super::merges;
use crate::notifications::{Notification, deliver};
use crate::project::Project;
use crate::state::RepoState;

/// The report of `inbox`.
#[derive(Serialize)]
pub struct Inbox {
    pub session: SessionName,
    pub messages: Vec<Notification>,
}

/// Delivers the notifications of the named session, or of the current one.
pub fn inbox(project: &Project, name: Option<&str>, includes_read: bool) -> Result<Inbox> {
    let state = RepoState::load(project)?;
    let session = state.sessions().find(project, name)?;
    merges::record(project, &state)?;
    let checkout = &session.checkout;
    let messages = match Store::open_existing(&project.state)? {
        Some(store) => deliver(&store, &checkout.id, &checkout.git_dir, includes_read, usize::MAX)?,
        None => Vec::new(),
    };
    Ok(Inbox { session: session.name.clone(), messages })
}
