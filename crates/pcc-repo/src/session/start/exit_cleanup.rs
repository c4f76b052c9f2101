//! Tidies a session when its agent has gone, and finds the conversation of one that was tidied away.

use std::path::PathBuf;

use pcc_agent::transcript;
use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_store::CreatedBy;

use crate::oplog::{self, Entry, Kind, trash};
use crate::project::Project;
use crate::session::remove::{Inventory, check_removable};
use crate::session::sweep;
use crate::state::ahead_behind;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};

pub enum ExitCleanup {
    /// It was untouched, and its worktree has gone.
    Removed { is_resumable: bool },
    Stays {
        /// What keeps it although git shows no work, such as new ignored files.
        hidden_work: Option<String>,
        dirty_files: usize,
        unmerged: usize,
        target: Option<String>,
        session: Box<Session>,
    },
    /// The main checkout, or a session that is gone or that another agent has.
    NothingToSay,
}

/// `was_made_for_it` lets an untouched worktree go that `start` is not on record as having made.
pub fn leave(project: &Project, name: &SessionName, was_made_for_it: bool) -> Result<ExitCleanup> {
    let turn = project.turn()?;
    sweep::expire(project, false, &turn)?;
    let roster = Sessions::load(project)?;
    let presence = LiveAgents::load(project);
    let Some(session) =
        roster.named(name).filter(|it| it.checkout.is_present && !presence.is_busy(it))
    else {
        return Ok(ExitCleanup::NothingToSay);
    };
    let may_go = session.meta.as_ref().is_some_and(|origin| {
        (was_made_for_it || origin.created_by == CreatedBy::Start)
            && origin.base == session.checkout.head
    });
    let is_clean = || {
        session.repo(project).status(&session.checkout.path, true).map(|it| it.dirty_count() == 0)
    };
    let mut hidden_work = None;
    if may_go
        && session.own_branch().is_some()
        && !session.is_current(project)
        && check_removable(project, &roster, &presence, session).is_ok()
        && is_clean()?
    {
        let inventory = Inventory::take(project, session)?;
        hidden_work = sweep::hidden_work(session, &inventory);
        if inventory.obstacles.is_empty() && hidden_work.is_none() {
            let number = Some(oplog::next_number(project, &turn)?);
            let earlier = || parted(project, name)?.record.conversation;
            let conversation = presence.last_conversation(session).or_else(earlier);
            let is_resumable = conversation.is_some();
            let (_, entry) = inventory.remove(project, Kind::Exit, number, conversation, &turn)?;
            drop(turn);
            return entry
                .iter()
                .try_for_each(|entry| trash::delete_folder(project, entry))
                .map(|()| ExitCleanup::Removed { is_resumable });
        }
    }
    drop(turn);
    // An agent that was killed fired no hook.
    oplog::take_snapshot(project, Kind::Turn, session)?;
    if session.checkout.is_main() {
        return Ok(ExitCleanup::NothingToSay);
    }
    let standing =
        ahead_behind::of(project, &project.repo.branches()?, std::slice::from_ref(session))?
            .remove(0);
    Ok(ExitCleanup::Stays {
        hidden_work,
        dirty_files: session.repo(project).status(&session.checkout.path, true)?.dirty_count(),
        unmerged: standing.unmerged,
        target: standing.target.as_deref().map(|name| pcc_git::short_name(name).to_owned()),
        session: Box::new(session.clone()),
    })
}

/// The log's entry for a session whose untouched worktree went when its agent left.
fn parted(project: &Project, name: &SessionName) -> Option<Entry> {
    let mut entries = oplog::entries(project, Some(name)).ok()?.into_iter();
    entries
        .rfind(|entry| entry.record.removal.is_some())
        .filter(|entry| entry.record.kind == Kind::Exit)
}

pub(super) fn parted_conversation(
    project: &Project,
    wanted: Option<&str>,
    name: &SessionName,
) -> Option<String> {
    let (id, transcript) = parted(project, wanted.map(|_| name)?)?.record.conversation?;
    transcript::has_messages(&transcript).then_some(id)
}

/// Where the conversation of such a session's sandbox is kept.
pub fn parted_sandbox_conversation(project: &Project, name: &SessionName) -> Option<PathBuf> {
    parted(project, name).map(|entry| trash::conversation_dir(project, &entry))
}
