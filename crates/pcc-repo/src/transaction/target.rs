//! Moves a target branch together with the checkout that has it, one landing at a time.
//!
//! A target moves under the [`LandLock`] alone. The transaction ends once the move has been logged, because a push or
//! the user's hooks may take long, and may run git-pcc themselves.

use std::slice;

use pcc_core::BranchName;
use pcc_core::error::{Error, Result};
use pcc_git::{ConcurrentEdits, Snapshot};
use pcc_store::Lock;

use super::Transaction;
use super::intent::{BranchUpdate, Intent, IntentGuard, PendingLogEntry};
use crate::hook_trust;
use crate::merging::text::clean_line_merge;
use crate::oplog::{self, BranchMove, Record};
use crate::project::Project;
use crate::state::SessionCache;
use crate::state::sessions::{Session, Sessions};

const LOCK: &str = "land.lock";

/// The lock that a process holds while it moves a target. It is never held while a check or an agent runs.
pub struct LandLock(#[expect(dead_code, reason = "held until dropped")] Lock);

impl LandLock {
    /// Returns `None` if another process is moving a target.
    pub fn try_acquire(project: &Project) -> Option<Self> {
        project.state.try_lock_named(LOCK).map(Self)
    }

    /// Waits until no other process is moving a target.
    pub fn acquire(project: &Project) -> Result<Self> {
        project.state.create()?;
        project.state.lock_named(LOCK).map(Self)
    }
}

/// A move of a target that is about to be made.
pub struct TargetMove<'a> {
    pub branch_move: &'a BranchMove,
    /// The message for the branch's reflog.
    pub reason: &'a str,
    /// Whether it brings a sandbox's work for which the user has not given `--trust`.
    pub brings_untrusted_work: bool,
    pub sessions: &'a SessionCache,
    pub lock: &'a LandLock,
}

/// Whether a target was moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advance {
    Moved,
    /// Something else has moved the branch, here or on its remote, and nothing was changed.
    Overtaken,
}

impl Transaction<'_> {
    /// Logs the landings of a batch as a part of `operation`, and moves the target past all of them at once. Each record
    /// has its own part of that move. The log entries stay only if the target moves.
    ///
    /// `push` is called just before the local branch moves, so that a refused push leaves nothing to roll back.
    pub fn land(
        self,
        operation: u64,
        records: Vec<Record>,
        target_move: &TargetMove,
        push: Option<&mut dyn FnMut() -> Result<Advance>>,
    ) -> Result<Advance> {
        let project = self.project;
        let branch_move = target_move.branch_move;
        let references =
            records.iter().map(|record| oplog::landing_reference(operation, &record.session));
        let pending = PendingLogEntry::new(references.collect(), branch_move);
        let intent = self.write_intent(Intent::PendingLogEntry(pending))?;
        let mut entries = Vec::new();
        for record in records {
            entries.push(self.log(operation, record, &[])?);
        }
        drop(self);

        let advance = project.repo.with_commits_from_store_since(
            slice::from_ref(&branch_move.to),
            slice::from_ref(&branch_move.from),
            || match push {
                Some(push) => push_and_advance(project, target_move, push),
                None => advance(project, target_move),
            },
        );
        if !matches!(advance, Ok(Advance::Moved)) {
            Transaction::begin(project)?.delete_log_entries(&entries)?;
        }
        intent.done();
        advance
    }

    /// Brings a target up to its upstream. This is not logged, since it puts no session's work anywhere.
    pub fn fast_forward_target(self, target_move: &TargetMove) -> Result<Advance> {
        let project = self.project;
        drop(self);
        advance(project, target_move)
    }

    /// Moves a target back for `undo`, or forward again. Returns the files that someone saved meanwhile.
    pub fn restore_target(
        &self,
        branch_move: &BranchMove,
        _: &LandLock,
    ) -> Result<ConcurrentEdits> {
        let project = self.project;
        let BranchMove { branch, from, to } = branch_move;
        let move_branch = || move_with_hooks(project, branch_move, "git-pcc: undo");
        let sessions = Sessions::load(project)?;
        let Some(holder) = holder_of(&sessions, branch) else {
            move_branch()?;
            return Ok(ConcurrentEdits::default());
        };

        let repo = holder.repo(project);
        let checkout = &holder.checkout;
        if checkout.head.as_ref() != Some(from) {
            return Err(Error::environment(format!("{branch} has just moved"))
                .hint("look at it, and try again"));
        }
        repo.check_worktree_update(&checkout.path, from, to, &repo.changes(from, to)?)
            .map_err(|error| cannot_update(holder, error))?;

        let update = BranchUpdate::new(&checkout.id, branch_move.clone());
        self.with_intent(Intent::BranchUpdate(update), || {
            let edits = repo.restore_snapshot(
                checkout,
                &Snapshot::of_commit(from),
                &Snapshot::of_commit(to),
                clean_line_merge,
            )?;
            move_branch()?;
            Ok(edits)
        })
    }
}

/// Fails if the checkout that has the branch could not follow its move.
pub fn check_checkout(
    project: &Project,
    sessions: &Sessions,
    branch_move: &BranchMove,
) -> Result<()> {
    let BranchMove { branch, from, to } = branch_move;
    let Some(holder) = holder_of(sessions, branch) else { return Ok(()) };
    let root = &holder.checkout.path;
    if let Some(operation) = holder.checkout.operation_in_progress() {
        let cause = format!("a {operation} of {branch} is in progress in {}", root.display());
        return Err(Error::environment(cause).hint("finish or abort that first"));
    }
    holder.require_unlocked_index()?;

    let repo = holder.repo(project);
    if let Some(path) = repo.uncommitted_in_the_way(root, &repo.changes(from, to)?)? {
        let cause = format!("your uncommitted {} would be overwritten", root.join(path).display());
        return Err(Error::environment(cause).hint("commit it, or move it away"));
    }
    Ok(())
}

/// Returns the session whose files show a branch.
fn holder_of<'a>(sessions: &'a Sessions, branch: &BranchName) -> Option<&'a Session> {
    sessions
        .all
        .iter()
        .find(|session| session.checkout.branch.as_deref() == Some(branch) && session.has_files())
}

fn move_with_hooks(project: &Project, branch_move: &BranchMove, reason: &str) -> Result<()> {
    let BranchMove { branch, from, to } = branch_move;
    hook_trust::repo_for_hook(project, "reference-transaction")
        .move_branch_with_hooks(branch, from, to, reason)
}

fn cannot_update(holder: &Session, error: Error) -> Error {
    error.during(format_args!("{} cannot be updated", holder.checkout.path.display()))
}

fn is_overtaken(project: &Project, branch_move: &BranchMove) -> Result<bool> {
    Ok(project.repo.branch_tip(&branch_move.branch)?.as_ref() != Some(&branch_move.from))
}

fn push_and_advance(
    project: &Project,
    target_move: &TargetMove,
    push: &mut dyn FnMut() -> Result<Advance>,
) -> Result<Advance> {
    let branch_move = target_move.branch_move;
    check_checkout(project, &*target_move.sessions.get(project)?, branch_move)?;
    if is_overtaken(project, branch_move)? || push()? == Advance::Overtaken {
        return Ok(Advance::Overtaken);
    }

    let cause = format!("it was pushed, but the local {} could not follow", branch_move.branch);
    match advance(project, target_move) {
        Ok(Advance::Moved) => Ok(Advance::Moved),
        Ok(Advance::Overtaken) => {
            Err(Error::environment(format!("{cause}, as that has just moved"))
                .hint("run `git pull --rebase` there"))
        }
        Err(error) => Err(error.during(cause)),
    }
}

fn advance(project: &Project, target_move: &TargetMove) -> Result<Advance> {
    if target_move.brings_untrusted_work {
        hook_trust::note_untrusted_work(project)?;
    }
    let branch_move = target_move.branch_move;
    if is_overtaken(project, branch_move)? {
        return Ok(Advance::Overtaken);
    }
    let sessions = target_move.sessions.get(project)?;
    check_checkout(project, &sessions, branch_move)?;

    let BranchMove { branch, from, to } = branch_move;
    let move_branch = || move_with_hooks(project, branch_move, target_move.reason);
    let result = match holder_of(&sessions, branch) {
        None => move_branch(),
        Some(holder) => {
            let repo = holder.repo(project);
            let root = &holder.checkout.path;
            let changes = repo.changes(from, to)?;
            if !repo.is_clean_at(root, &changes) {
                repo.check_worktree_update(root, from, to, &changes)
                    .map_err(|error| cannot_update(holder, error))?;
            }

            let update = BranchUpdate::new(&holder.checkout.id, branch_move.clone());
            let intent = IntentGuard::write(project, Intent::BranchUpdate(update.clone()))?;
            let result = repo
                .update_worktree(root, from, to)
                .map_err(|error| cannot_update(holder, error))
                .and_then(|()| move_branch());
            intent.finish(result, |_| update.recover(project))
        }
    };

    match result {
        Ok(()) => Ok(Advance::Moved),
        Err(_) if is_overtaken(project, branch_move)? => Ok(Advance::Overtaken),
        Err(error) => Err(error),
    }
}
