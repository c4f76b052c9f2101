//! Puts a session back as the log has it from just before an undo, or git's own rebase, that was cut off.

use std::collections::HashSet;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::remove_stale_staging;
use pcc_store::{Lock, Store};
use serde::{Deserialize, Serialize};

use super::{Intent, IntentGuard, log_entry, session_with_files};
use crate::notifications;
use crate::oplog::{self, Entry, Kind};
use crate::project::Project;
use crate::state::sessions::Session;
use crate::transaction::Transaction;

/// Both name entries of the log.
#[derive(Serialize, Deserialize)]
pub struct Restoring {
    pub saved: String,
    pub wanted: String,
}

impl Restoring {
    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let Some((saved, session)) = saved_session(project, &self.saved)? else { return Ok(()) };
        let Some(Entry { record: wanted, .. }) = log_entry(project, &self.wanted)? else {
            return Ok(());
        };
        let Session { checkout, .. } = &session;
        remove_stale_staging(&checkout.path)?;
        let heads = [&saved.record, &wanted].map(|it| [it.snapshot.head.as_ref(), it.tip()]);
        let is_on_its_branch = checkout
            .branch
            .as_ref()
            .is_none_or(|it| saved.record.branch.as_ref().is_some_and(|(branch, _)| branch == it));
        if !is_on_its_branch || !heads.as_flattened().contains(&checkout.head.as_ref()) {
            return Ok(());
        }
        let target = saved.record.after.as_ref().map_or(&wanted.snapshot, |after| &after.snapshot);
        let others = [&target.files, &target.index];
        roll_back(transaction, &session, &saved, &others, &HashSet::new()).map(drop)
    }
}

/// Git's own rebase, and the uncommitted work that is set aside around it.
#[derive(Serialize, Deserialize)]
pub struct Autostash {
    saved: String,
}

impl Autostash {
    /// A failure is left as git leaves it, for the user to see.
    pub fn around<T>(
        project: &Project,
        session: &Session,
        saved_as: u64,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let saved = oplog::reference(saved_as, &session.name, false);
        IntentGuard::write(project, Intent::Autostash(Self { saved }))?.finish(step(), |_| Ok(()))
    }

    pub(super) fn recover(&self, transaction: &Transaction) -> Result<()> {
        let project = transaction.project;
        let Some((saved, session)) = saved_session(project, &self.saved)? else { return Ok(()) };
        let repo = session.repo(project);
        let checkout = &session.checkout;
        let Some(reached) = repo.recover_autostash(checkout)? else { return Ok(()) };
        let text = if reached.has_head_moved_since {
            format!(
                "A rebase was cut off before it had put your uncommitted work back. `git pcc show {} PATH` gives each file.",
                self.saved
            )
        } else {
            // No tree has what a half-done pick has made of these.
            let mut merged = HashSet::new();
            let store = repo.snapshot_objects()?;
            for (head, other) in saved.record.snapshot.head.iter().cycle().zip(&reached.commits) {
                merged.extend(store.changes(head, other)?.into_iter().map(|it| it.path));
            }
            let others = Vec::from_iter(&reached.commits);
            let found = roll_back(transaction, &session, &saved, &others, &merged)?;
            format!(
                "A rebase was cut off, and has been taken back. What was there is saved as {found}."
            )
        };
        repo.forget_autostash(checkout);
        let _ = Store::open(&project.state).and_then(|store| {
            notifications::post(
                &store,
                &session,
                &self.saved,
                notifications::Kind::Rebase,
                None,
                &text,
            )
        });
        Ok(())
    }
}

fn saved_session(project: &Project, reference: &str) -> Result<Option<(Entry, Session)>> {
    let Some(saved) = log_entry(project, reference)? else { return Ok(None) };
    Ok(session_with_files(project, &saved.record.worktree_id)?.map(|session| (saved, session)))
}

/// Returns the ref under which it has saved what was there.
fn roll_back(
    transaction: &Transaction,
    session: &Session,
    saved: &Entry,
    others: &[&Oid],
    overwritten: &HashSet<PathBuf>,
) -> Result<String> {
    let project = transaction.project;
    let repo = session.repo(project);
    let number = transaction.next_operation()?;
    let mut now = oplog::whole(project, Kind::Recovery, session, Vec::new())?;
    repo.save_overwritten_files(&session.checkout, &mut now.snapshot, &saved.record.snapshot)?;
    now.other_branches = oplog::other_branches::harmless_moves_back(project, &saved.record, &now)?;
    let branch = saved.record.branch.as_ref();
    let tip = branch.map(|(name, _)| repo.branch_tip(name)).transpose()?.flatten();
    let now = transaction.log(number, now, tip.as_slice())?;
    let snapshots = [&saved.record.snapshot, &now.record.snapshot];
    let snapshot =
        repo.snapshot_with_later_edits(&session.checkout.path, snapshots, others, overwritten)?;
    let wanted = oplog::Record { snapshot, ..saved.record.clone() };
    oplog::with_commits_of(project, &[saved], || {
        transaction.restore_session(session, &now.record, tip.as_ref(), &wanted)
    })?;
    transaction.delete_log_entries([saved]).map(|()| now.reference())
}
