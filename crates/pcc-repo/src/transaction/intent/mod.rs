//! Write-ahead intents. A change of several steps describes itself in `pcc/underway/` before its first step, so that it
//! can be rolled back or completed if it is killed or fails halfway.
//!
//! Each kind of change has one deciding step, such as moving a branch, and its `recover` looks at whether that has
//! happened. Recovery may be interrupted too, and never overwrites work that it has not saved.

mod branch_update;
mod create_worktree;
mod recreating;
mod removing;
mod restoring;

use pcc_core::error::{Context, Result};
use pcc_core::process::LockedMarker;
use serde::{Deserialize, Serialize};

use super::Transaction;
use crate::oplog::{self, Entry};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

pub use branch_update::{BranchUpdate, PendingLogEntry};
pub use create_worktree::{CreateWorktree, PendingWorktree};
pub use recreating::Recreating;
pub use removing::Removing;
pub use restoring::{Autostash, Restoring};

/// The folder, in the state folder, that has a file for each intent.
pub(super) const FOLDER: &str = "underway";

/// A change that is about to be made. Intents are stored, so variants and fields are only ever added.
#[derive(Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Intent {
    #[serde(rename = "carrying")]
    Autostash(Autostash),
    #[serde(rename = "logging")]
    PendingLogEntry(PendingLogEntry),
    #[serde(rename = "making")]
    CreateWorktree(CreateWorktree),
    Recreating(Recreating),
    Removing(Removing),
    Restoring(Restoring),
    #[serde(rename = "shift")]
    BranchUpdate(BranchUpdate),
}

impl Intent {
    /// Rolls the change back or completes it, depending on how far it got.
    pub fn recover(&self, transaction: &Transaction) -> Result<()> {
        match self {
            Self::Autostash(intent) => intent.recover(transaction),
            Self::PendingLogEntry(intent) => intent.recover(transaction.project),
            Self::CreateWorktree(intent) => intent.recover(transaction),
            Self::Recreating(intent) => intent.recover(transaction),
            Self::Removing(intent) => intent.recover(transaction),
            Self::Restoring(intent) => intent.recover(transaction),
            Self::BranchUpdate(intent) => intent.recover(transaction.project),
        }
    }
}

/// An intent that has been written. Dropping it without calling [`Self::done`] leaves recovery to the next command.
pub struct IntentGuard {
    marker: LockedMarker,
    intent: Intent,
}

impl IntentGuard {
    pub(super) fn write(project: &Project, intent: Intent) -> Result<Self> {
        let dir = project.state.join(FOLDER);
        project.state.create()?;
        let json = serde_json::to_vec(&intent).context("cannot describe a change")?;
        let marker = LockedMarker::write(&dir, &json).on_path("write to", &dir)?;
        Ok(Self { marker, intent })
    }

    /// Deletes the intent, because its change is complete.
    pub fn done(self) {
        self.marker.remove();
    }

    /// Passes on the result of the change's steps, after calling `recover` if they failed. The intent stays on disk
    /// only if that fails too.
    pub fn finish<T>(
        self,
        result: Result<T>,
        recover: impl FnOnce(&Intent) -> Result<()>,
    ) -> Result<T> {
        if result.is_ok() || recover(&self.intent).is_ok() {
            self.done();
        }
        result
    }
}

/// Returns the log entry that has this ref, unless it was never written or has been deleted.
fn log_entry(project: &Project, reference: &str) -> Result<Option<Entry>> {
    Ok(oplog::entries_matching(project, reference)?.pop())
}

/// Returns the session of a worktree, if its files are there.
fn session_with_files(project: &Project, worktree_id: &str) -> Result<Option<Session>> {
    let mut sessions = Sessions::load(project)?.all.into_iter();
    Ok(sessions.find(|session| session.checkout.id == worktree_id && session.has_files()))
}
