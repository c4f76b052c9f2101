//! The intents of an undo and of git's own rebase. Both first save the session in the log, and if they are interrupted,
//! recovery rolls the session back to that entry.

use std::collections::HashSet;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::{OrLog, Result};
use pcc_git::{Checkout, remove_stale_staging};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::{Intent, IntentGuard, log_entry, session_with_files};
use crate::notifications;
use crate::oplog::{self, Entry, Kind, Record, other_branches};
use crate::project::Project;
use crate::state::sessions::Session;
use crate::transaction::Transaction;

/// An undo is about to restore a session to an earlier snapshot.
#[derive(Serialize, Deserialize)]
pub struct Restoring {
    /// The ref of the log entry that has the session from just before the undo.
    pub saved: String,
    /// The ref of the log entry that is being restored.
    pub wanted: String,
}

impl Restoring {
    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let Some((saved, session)) = entry_and_session(project, &self.saved)? else {
            return Ok(());
        };
        let Some(Entry { record: wanted, .. }) = log_entry(project, &self.wanted)? else {
            return Ok(());
        };
        remove_stale_staging(&session.checkout.path)?;
        if has_head_moved_on(&session.checkout, &saved.record, &wanted) {
            return Ok(());
        }

        let target = saved.record.after.as_ref().map_or(&wanted.snapshot, |after| &after.snapshot);
        let written_trees = [&target.files, &target.index];
        roll_back(transaction, &session, &saved, &written_trees, &HashSet::new())?;
        Ok(())
    }
}

/// Whether someone has switched the checkout to a branch or a commit at which the undo cannot have left it.
fn has_head_moved_on(checkout: &Checkout, saved: &Record, wanted: &Record) -> bool {
    let branch = checkout.branch.as_ref();
    let is_on_another_branch = branch.is_some() && branch != saved.branch_name();
    let known_heads =
        [saved.snapshot.head.as_ref(), saved.tip(), wanted.snapshot.head.as_ref(), wanted.tip()];
    is_on_another_branch || !known_heads.contains(&checkout.head.as_ref())
}

/// Git's own rebase is about to run, with the session's uncommitted work stashed around it.
#[derive(Serialize, Deserialize)]
pub struct Autostash {
    /// The ref of the log entry that has the session from just before the rebase.
    saved: String,
}

impl Autostash {
    /// Runs a step of git's rebase under this intent. `operation` is the number under which the session was saved. If
    /// the step fails, the session stays as git leaves it, for the user to see.
    pub fn around<T>(
        project: &Project,
        session: &Session,
        operation: u64,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let saved = oplog::session_reference(operation, &session.name);
        let intent = IntentGuard::write(project, Intent::Autostash(Self { saved }))?;
        intent.finish(step(), |_| Ok(()))
    }

    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let Some((saved, session)) = entry_and_session(project, &self.saved)? else {
            return Ok(());
        };
        let repo = session.repo(project);
        let checkout = &session.checkout;
        let Some(progress) = repo.recover_autostash(checkout)? else { return Ok(()) };

        let message = if progress.has_head_moved_since {
            format!(
                "A rebase was interrupted before it had put your uncommitted work back. `git pcc show {} PATH` gives each file.",
                self.saved
            )
        } else {
            // No tree has what a half-done pick has made of these files, so they cannot be told from later edits.
            let mut merged_paths = HashSet::new();
            let store = repo.snapshot_objects()?;
            if let Some(old_head) = &saved.record.snapshot.head {
                for commit in &progress.commits {
                    let changes = store.changes(old_head, commit)?;
                    merged_paths.extend(changes.into_iter().map(|change| change.path));
                }
            }
            let written_trees: Vec<_> = progress.commits.iter().collect();
            let recovery = roll_back(transaction, &session, &saved, &written_trees, &merged_paths)?;
            format!(
                "A rebase was interrupted, and has been rolled back. What was there is saved as {recovery}."
            )
        };
        repo.forget_autostash(checkout);
        self.tell_agent(project, &session, &message)
            .or_log("cannot tell an agent that a rebase was interrupted");
        Ok(())
    }

    fn tell_agent(&self, project: &Project, session: &Session, message: &str) -> Result<()> {
        let store = Store::open(&project.state)?;
        notifications::post(
            &store,
            session,
            &self.saved,
            notifications::NotificationKind::Rebase,
            None,
            message,
        )
    }
}

/// Returns a log entry and its session, if both exist and the session has its files.
fn entry_and_session(project: &Project, reference: &str) -> Result<Option<(Entry, Session)>> {
    let Some(entry) = log_entry(project, reference)? else { return Ok(None) };
    let session = session_with_files(project, &entry.record.worktree_id)?;
    Ok(session.map(|session| (entry, session)))
}

/// Rolls a session back to the entry `saved`, and returns the ref under which it has first saved what was there.
///
/// Edits that someone has made since are kept. A file is no such edit if it has its version from one of the
/// `written_trees` of the interrupted command, or is among the `overwritten` paths.
fn roll_back(
    transaction: &Transaction,
    session: &Session,
    saved: &Entry,
    written_trees: &[&Oid],
    overwritten: &HashSet<PathBuf>,
) -> Result<String> {
    let project = transaction.project;
    let repo = session.repo(project);
    let checkout = &session.checkout;

    let operation = transaction.next_operation()?;
    let mut now = oplog::capture_with_git_state(project, Kind::Recovery, session, Vec::new())?;
    repo.save_overwritten_files(checkout, &mut now.snapshot, &saved.record.snapshot)?;
    now.other_branches = other_branches::harmless_moves_back(project, &saved.record, &now)?;
    let tip = match saved.record.branch_name() {
        Some(branch) => repo.branch_tip(branch)?,
        None => None,
    };
    let recovery = transaction.log(operation, now, tip.as_slice())?;

    let snapshots = [&saved.record.snapshot, &recovery.record.snapshot];
    let snapshot =
        repo.snapshot_with_later_edits(&checkout.path, snapshots, written_trees, overwritten)?;
    let wanted = Record { snapshot, ..saved.record.clone() };
    oplog::with_commits_of(project, &[saved], || {
        transaction.restore_session(session, &recovery.record, tip.as_ref(), &wanted)
    })?;

    transaction.delete_log_entries([saved])?;
    Ok(recovery.reference())
}
