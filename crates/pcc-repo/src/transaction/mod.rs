//! The only way to move a branch or to change a session. A kill at any moment loses nothing.
//!
//! A [`Transaction`] holds the repository lock, and begins by recovering from commands that were interrupted. A change
//! of several steps then writes an [`Intent`], saves the session in the operation log, and moves the branch only if it
//! still has the expected commit. `clippy.toml` forbids the underlying functions everywhere else.
//!
//! docs/architecture.md gives the order in which the locks are taken.

#![allow(clippy::disallowed_methods, reason = "this is the one module that may call them")]

pub mod intent;
mod log;
mod recovery;
mod restore;
pub mod snapshot;
pub mod target;
pub(crate) mod trash;

use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid};
use pcc_git::Repo;
use pcc_store::{Lock, SessionMeta};

use crate::project::Project;
use intent::{Intent, IntentGuard};

pub(crate) use recovery::recover_if_needed;

/// How long a command that only reads waits for the repository lock before it goes on without it.
const READER_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// The right to change a repository's branches and sessions. Dropping it releases the repository lock.
///
/// The lock is not reentrant, so a function that is given a transaction must never begin another.
pub struct Transaction<'a> {
    project: &'a Project,
    _lock: Lock,
}

impl<'a> Transaction<'a> {
    /// Waits for the repository lock, and then recovers from any command that was interrupted.
    pub fn begin(project: &'a Project) -> Result<Self> {
        let transaction = Self::begin_without_recovery(project)?;
        transaction.recover_and_log_failures();
        Ok(transaction)
    }

    /// Only waits for the lock. This is for a hook, which may be running inside the very git that recovery would wait
    /// for, and for a caller that reports what [`Self::recover`] returns.
    pub fn begin_without_recovery(project: &'a Project) -> Result<Self> {
        Ok(Self { project, _lock: project.state.lock()? })
    }

    /// Does the same for a command that must not wait long. Returns `None` if another command keeps the lock.
    pub fn begin_unless_busy(project: &'a Project) -> Option<Self> {
        Some(Self { project, _lock: project.state.lock_within(READER_LOCK_TIMEOUT)? })
    }

    pub fn project(&self) -> &'a Project {
        self.project
    }

    /// Runs the steps of a change under a written intent. If they fail, the change is rolled back or completed at
    /// once. If the process is killed, the next command does that.
    pub fn with_intent<T>(&self, intent: Intent, steps: impl FnOnce() -> Result<T>) -> Result<T> {
        self.write_intent(intent)?.finish(steps(), |intent| intent.recover(self))
    }

    /// Writes the intent of a change that goes on after this transaction has ended.
    pub fn write_intent(&self, intent: Intent) -> Result<IntentGuard> {
        IntentGuard::write(self.project, intent)
    }

    /// Moves a branch if it is still at `from`. Without `from`, the branch must not exist. No hook runs.
    pub fn move_branch(
        &self,
        branch: &BranchName,
        from: Option<&Oid>,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        self.project.repo.move_branch(branch, from, to, reason)
    }

    pub fn create_branch(&self, branch: &BranchName, at: &Oid, reason: &str) -> Result<()> {
        self.project.repo.create_branch(branch, at, reason)
    }

    /// Deletes a branch if it is still at `expected`.
    pub fn delete_branch(&self, branch: &BranchName, expected: &Oid) -> Result<()> {
        self.project.repo.delete_branch(branch, expected)
    }

    /// Adds a worktree that has no files yet, and returns its git directory.
    pub fn add_worktree(&self, repo: &Repo, folder: &Path, revision: &str) -> Result<PathBuf> {
        repo.add_worktree(folder, revision)
    }

    /// Deletes a worktree without saving it, so this is only for one that holds no work.
    pub fn delete_unused_worktree(&self, folder: &Path) -> Result<()> {
        self.project.repo.remove_worktree(folder)
    }

    /// Changes the metadata of the session that has this git directory, if it has any.
    pub fn update_session(
        &self,
        git_dir: &Path,
        change: impl FnOnce(&mut SessionMeta),
    ) -> Result<()> {
        SessionMeta::update(git_dir, self.project.state.clock(), change)
    }

    /// Writes the metadata that `change` makes of the session's present metadata, and returns it.
    pub fn replace_session(
        &self,
        git_dir: &Path,
        change: impl FnOnce(Option<SessionMeta>) -> SessionMeta,
    ) -> Result<SessionMeta> {
        SessionMeta::replace(git_dir, self.project.state.clock(), change)
    }

    /// Records that a session is being rebased onto a commit, which is therefore not its own work.
    pub fn add_fork_point(&self, git_dir: &Path, commit: &Oid) -> Result<()> {
        self.update_session(git_dir, |meta| meta.add_fork_point(commit))
    }
}
