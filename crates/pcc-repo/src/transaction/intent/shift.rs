//! Moves a branch and its checkout together. The files go first, since git can refuse that step whole, and the branch
//! follows by compare-and-swap. So the move has happened once the branch has, and is taken back before that.

use std::collections::HashSet;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{CheckoutTrees, remove_stale_staging};
use serde::{Deserialize, Serialize};

use super::{Intent, session_with_a_folder};
use crate::oplog::{BranchMove, snapshots};
use crate::project::Project;

#[derive(Clone, Serialize, Deserialize)]
pub struct BranchUpdate {
    pub worktree_id: String,
    pub branch: BranchMove,
    pub before: CheckoutTrees,
    pub after: CheckoutTrees,
}

impl BranchUpdate {
    /// One that leaves uncommitted work as it is.
    pub fn of(worktree_id: &str, branch: BranchMove) -> Self {
        let before = CheckoutTrees::of_commit(&branch.from);
        let after = CheckoutTrees::of_commit(&branch.to);
        Self { worktree_id: worktree_id.to_owned(), branch, before, after }
    }

    /// The caller has made sure that git will not refuse to move the files.
    pub fn by(self, project: &Project, steps: impl FnOnce() -> Result<()>) -> Result<()> {
        Intent::Shift(self.clone()).note(project)?.end(steps(), |_| self.mend(project))
    }

    pub fn mend(&self, project: &Project) -> Result<()> {
        let BranchMove { branch, from, to } = &self.branch;
        let session = session_with_a_folder(project, &self.worktree_id)?.filter(|it| {
            it.checkout.branch.as_ref() == Some(branch)
                && it.checkout.operation_in_progress().is_none()
        });
        let Some((tip, session)) = session.and_then(|it| Some((it.checkout.head.clone()?, it)))
        else {
            return Ok(());
        };
        remove_stale_staging(&session.checkout.path)?;
        let repo = session.repo(project);
        if tip == *to || repo.is_ancestor(to, &tip)? && !repo.is_ancestor(to, from)? {
            return Ok(());
        }
        let committed: HashSet<_> =
            repo.changes(from, &tip)?.into_iter().map(|it| it.path).collect();
        repo.roll_back_switch(&session.checkout, [&self.before, &self.after], &committed)
    }
}

/// Entries of the log that announce a move, and that `undo` must not find unless it follows.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingLogEntry {
    references: Vec<String>,
    branch: String,
    from: Oid,
}

impl PendingLogEntry {
    pub fn of(references: &[String], BranchMove { branch, from, .. }: &BranchMove) -> Self {
        Self { references: references.to_vec(), branch: branch.clone(), from: from.clone() }
    }

    pub fn before<T>(self, project: &Project, steps: impl FnOnce() -> Result<T>) -> Result<T> {
        Intent::Logging(self.clone()).note(project)?.end(steps(), |_| self.mend(project))
    }

    pub fn mend(&self, project: &Project) -> Result<()> {
        match project.repo.branch_tip(&self.branch)?.as_ref() == Some(&self.from) {
            true => snapshots::open(project)?.delete_refs(&self.references),
            false => Ok(()),
        }
    }
}
