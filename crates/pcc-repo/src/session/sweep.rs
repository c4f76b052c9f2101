//! Removes the sessions that git-pcc made and that hold no work, and deletes the records that have expired. This is
//! the part of `cleanup` that concerns sessions. It never removes a worktree that git-pcc did not make.

use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::working_directories;
use pcc_core::{SessionName, files};
use pcc_store::{CreatedBy, Store, session_meta};
use serde::Serialize;

use super::remove::{Inventory, Obstacle, Removed, require_removable};
use crate::coordination::{background, merges};
use crate::oplog::{self, Entry, Kind, snapshots};
use crate::project::Project;
use crate::state::live_agents::{self, LiveAgents};
use crate::state::sessions::Session;
use crate::state::{RepoState, SessionView};
use crate::transaction::{Transaction, trash};

/// How long an empty session from `new` or `sandbox` is kept after its last use, since it may be about to be used.
const EMPTY_SESSION_GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(24);
const HAS_UNMERGED_COMMITS: &str = "it has unmerged commits";

/// A session that was not removed, with the reason.
#[derive(Serialize)]
pub struct KeptSession {
    pub name: SessionName,
    pub reason: String,
}

/// What a sweep has done, or would do in a dry run.
#[derive(Default, Serialize)]
pub struct Report {
    pub sessions_removed: Vec<Removed>,
    pub sessions_kept: Vec<KeptSession>,
    pub snapshots_expired: usize,
}

/// What is to be done with one session.
enum Decision<'a> {
    Remove(Box<Inventory<'a>>),
    Keep { reason: String },
}

/// Removes every session that holds no work. A failure with one session is added to `problems`, and the sweep goes on.
pub fn sweep(project: &Project, dry_run: bool, problems: &mut Vec<Error>) -> Result<Report> {
    let _dashboards_paused = background::pause_dashboards(&project.state)?;
    let _refresh_paused = background::pause_refresh(&project.state)?;
    let transaction = Transaction::begin(project)?;
    if !dry_run {
        // A hook of the earlier release may have taken a snapshot since the first command of this one.
        snapshots::migrate(project)?;
    }
    let mut report = Report {
        snapshots_expired: delete_expired(project, dry_run, &transaction)?,
        ..Report::default()
    };

    let state = RepoState::load(project)?;
    // These show a shell, a server, or an agent that no hook has reported.
    let working_directories: Vec<_> =
        working_directories().into_iter().map(|(_, dir)| dir).collect();
    let mut operation = None;
    if !dry_run {
        // Merges are recorded while their sessions are still there to be named. A damaged database is reported elsewhere.
        merges::record_in(&transaction, &state).or_trace("cannot record merges before a cleanup");
        operation = Some(transaction.next_operation()?);
    }

    let mut entries: Vec<Entry> = Vec::new();
    for view in state.views().filter(|view| !view.session.checkout.is_main()) {
        match decide(project, &state, view, &working_directories) {
            Ok(Decision::Remove(inventory)) => {
                match inventory.remove(project, Kind::Cleanup, operation, None, &transaction) {
                    Ok((removed, entry)) => {
                        report.sessions_removed.push(removed);
                        entries.extend(entry);
                    }
                    Err(error) => problems.push(error),
                }
            }
            Ok(Decision::Keep { reason }) => {
                report.sessions_kept.push(KeptSession { name: view.session.name.clone(), reason });
            }
            Err(error) => problems.push(error),
        }
    }
    drop(transaction);

    if !dry_run && let Err(error) = snapshots::compact_every(project, Duration::ZERO) {
        problems.push(error);
    }
    for entry in &entries {
        if let Err(error) = trash::delete_folder(project, entry) {
            problems.push(error);
        }
    }
    Ok(report)
}

/// Decides whether a session is removed. It takes an inventory, which is slow, only if nothing else keeps the session.
fn decide<'a>(
    project: &Project,
    state: &RepoState,
    view: SessionView<'a>,
    working_directories: &[PathBuf],
) -> Result<Decision<'a>> {
    let session = view.session;
    if let Some(reason) = quick_reason_to_keep(project, state, view, working_directories) {
        return Ok(Decision::Keep { reason });
    }

    let mut inventory = Inventory::take(project, session)?;
    if !session.checkout.is_present && session.checkout.branch.is_some() {
        // Only git's record of the folder is left to remove, and unmerged commits stay on their branch.
        let is_unmerged = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Unmerged { .. });
        if inventory.obstacles.iter().any(is_unmerged) {
            inventory.obstacles.retain(|obstacle| !is_unmerged(obstacle));
            inventory.deletes_branch = false;
        }
    }
    Ok(match reason_to_keep(project, state.agents(), session, &inventory) {
        Some(reason) => Decision::Keep { reason },
        None => Decision::Remove(Box::new(inventory)),
    })
}

/// Returns a reason to keep a session that can be found without reading its files.
fn quick_reason_to_keep(
    project: &Project,
    state: &RepoState,
    view: SessionView,
    working_directories: &[PathBuf],
) -> Option<String> {
    let session = view.session;
    let checkout = &session.checkout;
    if !session.was_created_by_git_pcc() {
        return Some("git-pcc did not make it".to_owned());
    }
    if let Err(error) = require_removable(project, state.sessions(), state.agents(), session) {
        let is_busy = state.agents().is_busy(session);
        return Some(if is_busy { "it is in use".to_owned() } else { error.with_next_step() });
    }
    if session.is_current(project) {
        return Some("you are in it".to_owned());
    }
    if !checkout.is_present {
        return None;
    }
    if working_directories.iter().any(|dir| dir.starts_with(&checkout.path)) {
        return Some("a program is running in it".to_owned());
    }
    let has_left_its_base = session.meta.as_ref().is_some_and(|meta| meta.base != checkout.head);
    if has_left_its_base && view.ahead_behind.unmerged > 0 {
        return Some(HAS_UNMERGED_COMMITS.to_owned());
    }
    None
}

/// Returns a reason to keep a session whose inventory has been taken.
fn reason_to_keep(
    project: &Project,
    agents: &LiveAgents,
    session: &Session,
    inventory: &Inventory,
) -> Option<String> {
    if let Some(obstacle) = inventory.obstacles.first() {
        return Some(describe_obstacle(obstacle));
    }
    if !session.checkout.is_present || inventory.ahead_behind.is_merged() {
        return None;
    }
    if let Some(work) = hidden_work(session, inventory) {
        return Some(format!("it has {work}"));
    }
    if is_in_grace_period(project, agents, session) {
        return Some("it is empty, but was used in the last day".to_owned());
    }
    None
}

fn describe_obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Dirty { .. } => "it has uncommitted changes".to_owned(),
        Obstacle::Unmerged { .. } => HAS_UNMERGED_COMMITS.to_owned(),
        Obstacle::InProgress { operation } => format!("a {operation} is in progress in it"),
        Obstacle::Locked { .. } => "it is locked".to_owned(),
        Obstacle::SubmoduleCommits { .. } => {
            "a submodule has commits that no remote has".to_owned()
        }
    }
}

/// Whether a session that `start` did not make was used within [`EMPTY_SESSION_GRACE_PERIOD`].
fn is_in_grace_period(project: &Project, agents: &LiveAgents, session: &Session) -> bool {
    if session.meta.as_ref().is_none_or(|meta| meta.created_by == CreatedBy::Start) {
        return false;
    }
    let mut uses: Vec<_> = agents.heartbeats(session).map(|heartbeat| heartbeat.at).collect();
    uses.extend(session.created_at());
    uses.extend(session_meta::last_use(&session.checkout.git_dir));
    let Some(last_use) = uses.into_iter().max() else { return false };
    project.now().duration_since(last_use) < EMPTY_SESSION_GRACE_PERIOD
}

/// Names something that was done in a session and that neither its branch nor `git status` shows.
pub(crate) fn hidden_work(session: &Session, inventory: &Inventory) -> Option<String> {
    if !inventory.commits_on_no_branch.is_empty() {
        return Some("commits that are on no branch".to_owned());
    }
    // The ignored files that the worktree's template made are not the session's work.
    let ready_at = match &session.meta {
        Some(meta) => meta.initialized_at.unwrap_or(meta.created_at),
        None => Timestamp::MIN,
    };
    for path in &inventory.contents.ignored {
        if files::has_changed_since(&session.checkout.path.join(path), ready_at) {
            return Some(format!("new ignored files, such as {}", path.display()));
        }
    }
    None
}

/// Deletes the log entries, notifications and agents' records that have expired. Returns how many log entries have.
pub(crate) fn delete_expired(
    project: &Project,
    dry_run: bool,
    transaction: &Transaction,
) -> Result<usize> {
    let entries = oplog::entries(project, None)?;
    let expired = oplog::expired(project, &entries)?;
    if dry_run {
        return Ok(expired.len());
    }

    for entry in entries.iter().filter(|entry| entry.record.removal.is_some()) {
        trash::finish_removal(transaction, entry)?;
    }
    transaction.delete_log_entries(expired.iter().copied())?;

    let cutoff = oplog::expiry_cutoff(project)?;
    // A damaged database is reported elsewhere.
    delete_old_notifications(project, cutoff).or_trace("cannot delete old notifications");
    for heartbeat in project.state.agent_heartbeats() {
        if heartbeat.at < cutoff && !live_agents::is_alive(&heartbeat) {
            project.state.delete_agent(&heartbeat.key);
            if let Some(conversation) = &heartbeat.agent.conversation {
                project.state.delete_conversation_cost(conversation);
            }
        }
    }
    Ok(expired.len())
}

fn delete_old_notifications(project: &Project, cutoff: Timestamp) -> Result<()> {
    if let Some(store) = Store::open_existing(&project.state)? {
        store.delete_notifications_before(cutoff)?;
    }
    Ok(())
}
