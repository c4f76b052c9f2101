//! Cleans up a session when its agent exits, and finds the conversation of a session that was removed that way.

use std::path::PathBuf;

use pcc_agent::transcript;
use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_store::CreatedBy;

use crate::oplog::{self, Entry, Kind};
use crate::project::Project;
use crate::session::remove::{Inventory, require_removable};
use crate::session::sweep;
use crate::state::ahead_behind;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::transaction::snapshot;
use crate::transaction::trash;

/// What happened to a session when its agent exited.
pub enum ExitCleanup {
    /// The session was untouched, and its worktree has been deleted.
    Removed { is_resumable: bool },
    /// The session has work, or is in use, and stays.
    Stays {
        /// The work that keeps the session although git shows none, such as new ignored files.
        hidden_work: Option<String>,
        dirty_files: usize,
        unmerged: usize,
        target: Option<String>,
        session: Box<Session>,
    },
    /// It is the main checkout, or a session that is gone or that another agent is using.
    NothingToReport,
}

/// Deletes the session if `start` made it and it is untouched, and otherwise takes a snapshot of it. With
/// `was_made_for_agent`, an untouched session is deleted even if its metadata does not name `start` as its maker.
pub fn clean_up_after_exit(
    project: &Project,
    name: &SessionName,
    was_made_for_agent: bool,
) -> Result<ExitCleanup> {
    let transaction = Transaction::begin(project)?;
    sweep::delete_expired(project, false, &transaction)?;
    let sessions = Sessions::load(project)?;
    let agents = LiveAgents::load(project);
    let Some(session) = sessions
        .named(name)
        .filter(|session| session.checkout.is_present && !agents.is_busy(session))
    else {
        return Ok(ExitCleanup::NothingToReport);
    };

    let is_untouched = session.meta.as_ref().is_some_and(|meta| {
        (was_made_for_agent || meta.created_by == CreatedBy::Start)
            && meta.base == session.checkout.head
    });
    let is_clean = || {
        session
            .repo(project)
            .status(&session.checkout.path, true)
            .map(|status| status.dirty_count() == 0)
    };
    let mut hidden_work = None;
    if is_untouched
        && session.own_branch().is_some()
        && !session.is_current(project)
        && require_removable(project, &sessions, &agents, session).is_ok()
        && is_clean()?
    {
        let inventory = Inventory::take(project, session)?;
        hidden_work = sweep::hidden_work(session, &inventory);
        if inventory.obstacles.is_empty() && hidden_work.is_none() {
            let number = Some(transaction.next_operation()?);
            let earlier = || removal_on_exit(project, name)?.record.conversation;
            let conversation = agents.last_conversation(session).or_else(earlier);
            let is_resumable = conversation.is_some();
            let (_, entry) =
                inventory.remove(project, Kind::Exit, number, conversation, &transaction)?;
            drop(transaction);
            if let Some(entry) = &entry {
                trash::delete_folder(project, entry)?;
            }
            return Ok(ExitCleanup::Removed { is_resumable });
        }
    }
    drop(transaction);

    // An agent that was killed has run no hook for the end of its turn.
    snapshot::take_snapshot(project, Kind::Turn, session)?;
    if session.checkout.is_main() {
        return Ok(ExitCleanup::NothingToReport);
    }
    let counts = ahead_behind::for_sessions(
        project,
        &project.repo.branches()?,
        std::slice::from_ref(session),
    )?
    .remove(0);
    Ok(ExitCleanup::Stays {
        hidden_work,
        dirty_files: session.repo(project).status(&session.checkout.path, true)?.dirty_count(),
        unmerged: counts.unmerged,
        target: counts.target.as_deref().map(|name| pcc_git::short_name(name).to_owned()),
        session: Box::new(session.clone()),
    })
}

/// Returns the log's entry for the session's last removal, if that was the cleanup after its agent exited.
fn removal_on_exit(project: &Project, name: &SessionName) -> Option<Entry> {
    let mut entries = oplog::entries(project, Some(name)).ok()?.into_iter();
    entries
        .rfind(|entry| entry.record.removal.is_some())
        .filter(|entry| entry.record.kind == Kind::Exit)
}

/// Returns the id of the conversation that a session had when it was deleted on exit, if it can be resumed.
pub(super) fn conversation_of_removed_session(
    project: &Project,
    name: &SessionName,
) -> Option<(String, pcc_core::StoredPath)> {
    let (id, transcript) = removal_on_exit(project, name)?.record.conversation?;
    if transcript::has_messages(&transcript) { Some((id, transcript)) } else { None }
}

/// Returns the folder that keeps the sandbox conversation of a session that was deleted on exit.
pub fn sandbox_conversation_of_removed_session(
    project: &Project,
    name: &SessionName,
) -> Option<PathBuf> {
    removal_on_exit(project, name).map(|entry| trash::conversation_dir(project, &entry))
}
