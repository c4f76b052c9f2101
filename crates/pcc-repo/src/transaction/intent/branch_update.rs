//! The intents of moving a branch: one for its checkout's files, and one for the log entries that announce the move.

use std::collections::HashSet;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid};
use pcc_git::{CheckoutTrees, remove_stale_staging};
use serde::{Deserialize, Serialize};

use super::session_with_files;
use crate::oplog::{BranchMove, snapshots};
use crate::project::Project;

/// A branch and its checkout move together. The files go first, since git can refuse that step as a whole, and the
/// branch follows by compare-and-swap. So the move has happened once the branch has moved, and is rolled back before.
#[derive(Clone, Serialize, Deserialize)]
pub struct BranchUpdate {
    pub worktree_id: String,
    pub branch: BranchMove,
    pub before: CheckoutTrees,
    pub after: CheckoutTrees,
}

impl BranchUpdate {
    /// Describes a move that leaves uncommitted work as it is.
    pub fn new(worktree_id: &str, branch: BranchMove) -> Self {
        let before = CheckoutTrees::of_commit(&branch.from);
        let after = CheckoutTrees::of_commit(&branch.to);
        Self { worktree_id: worktree_id.to_owned(), branch, before, after }
    }

    pub(in crate::transaction) fn recover(&self, project: &Project) -> Result<()> {
        let BranchMove { branch, from, to } = &self.branch;
        let Some(session) = session_with_files(project, &self.worktree_id)? else { return Ok(()) };
        let checkout = &session.checkout;
        if checkout.branch.as_ref() != Some(branch) || checkout.operation_in_progress().is_some() {
            return Ok(());
        }
        let Some(tip) = &checkout.head else { return Ok(()) };
        remove_stale_staging(&checkout.path)?;

        let repo = session.repo(project);
        let has_moved = tip == to || (repo.is_ancestor(to, tip)? && !repo.is_ancestor(to, from)?);
        if has_moved {
            return Ok(());
        }
        let committed_since: HashSet<_> =
            repo.changes(from, tip)?.into_iter().map(|change| change.path).collect();
        repo.roll_back_switch(checkout, [&self.before, &self.after], &committed_since)
    }
}

/// Log entries that announce a branch's move. They are deleted unless the move follows, so that `undo` never finds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingLogEntry {
    references: Vec<String>,
    branch: BranchName,
    from: Oid,
}

impl PendingLogEntry {
    pub fn new(references: Vec<String>, branch_move: &BranchMove) -> Self {
        Self { references, branch: branch_move.branch.clone(), from: branch_move.from.clone() }
    }

    pub(super) fn recover(&self, project: &Project) -> Result<()> {
        if project.repo.branch_tip(&self.branch)?.as_ref() == Some(&self.from) {
            snapshots::open(project)?.delete_refs(&self.references)?;
        }
        Ok(())
    }
}
