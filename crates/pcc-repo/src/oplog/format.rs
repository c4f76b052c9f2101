//! Defines what an entry of the operation log holds, and how it is written as a commit. These types are stored as JSON
//! in the commit's message, so fields and variants are only ever added.

use std::path::PathBuf;

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::{BranchName, Oid, SessionName, StoredPath};
use pcc_git::{InProgressOp, SequencerState, Snapshot};
use serde::{Deserialize, Serialize};

use super::refs::{landing_reference, session_reference};
use crate::project::Project;

/// How the subject begins of the commit that has a session's files, untracked and unfiltered, before an operation.
pub(super) const SNAPSHOT_SUBJECT: &str = "git-pcc: snapshot of";
/// The subject of the commit that has them after the operation.
pub(super) const RESULT_SUBJECT: &str = "git-pcc: result";

/// The kind of operation for which a session was saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Remove,
    Cleanup,
    /// An untouched worktree was removed when its agent exited.
    Exit,
    Stop,
    /// An agent was about to begin a turn.
    BeforeTurn,
    /// An agent had ended a turn.
    Turn,
    /// A session was restored to an earlier snapshot.
    Restore,
    Undo,
    /// Conflicts were resolved.
    Resolve,
    Rebase,
    Land,
    /// An interrupted command was rolled back. The entry has what that command had left.
    Recovery,
    /// A later release wrote the entry.
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// Whether someone asks for such an operation, so that an `undo` without a number may choose it.
    pub fn is_explicitly_requested(self) -> bool {
        use Kind::*;
        matches!(self, Remove | Cleanup | Restore | Resolve | Rebase | Land)
    }

    /// Whether it is the snapshot before or after an agent's turn.
    pub(crate) fn is_turn_snapshot(self) -> bool {
        matches!(self, Self::BeforeTurn | Self::Turn)
    }
}

/// A session as it was just before an operation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub kind: Kind,
    pub at: Timestamp,
    pub session: SessionName,
    pub worktree: StoredPath,
    pub worktree_id: String,
    /// The branch's name, and its commit if it has one.
    pub branch: Option<(BranchName, Option<Oid>)>,
    pub is_detached: bool,
    /// The name of the git operation that was in progress, such as "merge".
    pub operation: Option<String>,
    pub sandboxed: bool,
    pub snapshot: Snapshot,
    pub dirty_files: usize,
    pub removal: Option<Removal>,
    /// The operation that this one undid, or whose snapshot it restored.
    pub undoes: Option<u64>,
    /// The id and the transcript of the conversation that a later `start` resumes.
    pub conversation: Option<(String, StoredPath)>,
    pub unfinished: Option<SavedGitState>,
    /// How a landing moved its target. A landing leaves the session itself as it is.
    pub moved: Option<BranchMove>,
    /// The commit at which a rebase or an undo left the branch.
    pub new_head: Option<Oid>,
    /// The session as the operation left it. Whatever differs from this is later work.
    #[serde(default)]
    pub after: Option<SessionState>,
    /// The branches besides the session's own that an undo moved.
    #[serde(default)]
    pub other_branches: Vec<BranchMove>,
    /// If an agent asked for the operation, the id of the worktree in which it did.
    #[serde(default)]
    pub agent: Option<String>,
}

/// A session's files, its branch's commit, and the merge or rebase that has stopped in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionState {
    pub snapshot: Snapshot,
    /// The branch's commit, or HEAD if there is no branch.
    pub tip: Option<Oid>,
    pub stop: Option<InProgressOp>,
}

/// The move of a local branch from one commit to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct BranchMove {
    pub branch: BranchName,
    pub from: Oid,
    pub to: Oid,
}

impl BranchMove {
    /// Returns the move that undoes this one.
    pub(crate) fn reversed(&self) -> Self {
        Self { branch: self.branch.clone(), from: self.to.clone(), to: self.from.clone() }
    }
}

/// Git's own state, which is saved for an operation whose `undo` also brings back a merge or rebase in progress.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedGitState {
    /// The merge or rebase that was in progress, if there was one, and where it had stopped.
    pub stop: Option<InProgressOp>,
    /// The unmerged versions of files, and git's own files for that merge or rebase.
    #[serde(rename = "pause")]
    pub sequencer: SequencerState,
    /// The paths that the operation changed. While git stays stopped there, `undo` restores only these.
    pub paths: Vec<StoredPath>,
}

/// What a removal did with the files that a snapshot cannot hold. Paths are relative to the worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Removal {
    /// Whether the worktree's folder existed. Otherwise only its git directory was removed.
    pub had_folder: bool,
    /// Ignored files, large untracked files and inner repositories, which are moved to the trash for `undo`.
    pub kept: Vec<StoredPath>,
    /// Tracked files that are moved to the trash too, since a filter may keep part of them from git.
    pub filtered: Vec<StoredPath>,
    /// Ignored files that are deleted for good.
    pub deleted: Vec<StoredPath>,
    /// Those of the deleted paths that were unchanged copies from the main checkout, and that `undo` copies again.
    #[serde(default)]
    pub copies: Vec<StoredPath>,
}

/// One session's part in one operation. The entries of an operation on several sessions share its number.
#[derive(Clone)]
pub struct Entry {
    pub number: u64,
    /// The snapshot's commit, whose message has the record.
    pub commit: Oid,
    pub record: Record,
}

impl Entry {
    /// Returns the entry's ref in the snapshot store.
    pub fn reference(&self) -> String {
        if self.record.moved.is_some() {
            landing_reference(self.number, &self.record.session)
        } else {
            session_reference(self.number, &self.record.session)
        }
    }
}

impl Record {
    pub(crate) fn branch_name(&self) -> Option<&BranchName> {
        let (name, _) = self.branch.as_ref()?;
        Some(name)
    }

    pub(crate) fn branch_tip(&self) -> Option<&Oid> {
        let (_, tip) = self.branch.as_ref()?;
        tip.as_ref()
    }

    /// Returns the branch's commit, or HEAD if there is no branch.
    pub fn tip(&self) -> Option<&Oid> {
        if self.branch.is_some() { self.branch_tip() } else { self.snapshot.head.as_ref() }
    }

    /// Returns the session's state before the operation.
    pub fn state(&self) -> SessionState {
        SessionState {
            snapshot: self.snapshot.clone(),
            tip: self.tip().cloned(),
            stop: self.unfinished.as_ref().and_then(|unfinished| unfinished.stop.clone()),
        }
    }

    /// Returns the files that were too large or unreadable to be saved, and the caches and copies that were deleted.
    pub fn left_out(&self) -> impl Iterator<Item = &StoredPath> {
        let deleted = self.removal.iter().flat_map(|removal| &removal.deleted);
        self.snapshot.skipped.iter().chain(deleted)
    }

    /// Writes the record as a commit whose parents keep every object that it names, and the commits in `keep`.
    pub(crate) fn write_commit(&self, project: &Project, keep: &[Oid]) -> Result<Oid> {
        let json = serde_json::to_string(self).context("cannot describe a snapshot")?;
        let message = format!("{SNAPSHOT_SUBJECT} {}\n\n{json}\n", self.session);

        let mut parents = keep.to_vec();
        if self.is_detached {
            parents.extend(self.branch_tip().cloned());
        }
        if let Some(unfinished) = &self.unfinished {
            parents.push(unfinished.sequencer.commit.clone());
        }
        for BranchMove { from, to, .. } in self.moved.iter().chain(&self.other_branches) {
            parents.extend([from.clone(), to.clone()]);
        }
        if let Some(SessionState { snapshot, tip, .. }) = &self.after {
            let subject = format!("{RESULT_SUBJECT}\n");
            parents.push(project.repo.commit_snapshot(snapshot, tip.as_slice(), &subject)?);
        }
        project.repo.commit_snapshot(&self.snapshot, &parents, &message)
    }
}

/// Converts paths to the type in which a record stores them.
pub fn to_stored_paths(paths: Vec<PathBuf>) -> Vec<StoredPath> {
    paths.into_iter().map(StoredPath).collect()
}
