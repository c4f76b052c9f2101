//! Finds the branches besides a session's own that an undo has to move back: those that `git rebase --update-refs` has
//! moved.

use std::collections::BTreeMap;

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid};

use super::format::{BranchMove, Record};
use crate::project::Project;

/// Returns the moves that put those branches where they were at the time of a record. A branch that has been deleted
/// stays deleted.
pub(crate) fn moves_back(project: &Project, wanted: &Record) -> Result<Vec<BranchMove>> {
    let mut earlier_tips = BTreeMap::new();
    for BranchMove { branch, from, .. } in &wanted.other_branches {
        earlier_tips.entry(branch.clone()).or_insert_with(|| from.clone());
    }
    if let Some(unfinished) = &wanted.unfinished
        && unfinished.stop.is_some()
    {
        let store = project.repo.snapshot_objects()?;
        for (branch, tip) in store.branches_to_update(&unfinished.sequencer) {
            // What the record itself says of a branch takes precedence.
            earlier_tips.entry(branch).or_insert(tip);
        }
    }

    let mut moves = Vec::new();
    for (branch, earlier_tip) in earlier_tips {
        if let Some(tip) = project.repo.branch_tip(&branch)?
            && tip != earlier_tip
            && wanted.branch_name() != Some(&branch)
        {
            moves.push(BranchMove { branch, from: tip, to: earlier_tip });
        }
    }
    Ok(moves)
}

/// Whether the branch of a move has commits that neither the rebase nor an undo of it has put there.
pub(crate) fn has_later_commits(
    project: &Project,
    move_back: &BranchMove,
    wanted: &Record,
    now: &Record,
) -> Result<bool> {
    let mut known: Vec<Oid> = Vec::new();
    known.extend(now.snapshot.head.clone());
    known.push(move_back.to.clone());
    known.extend(wanted.other_branches.iter().map(|earlier_move| earlier_move.to.clone()));
    if let Some(after) = &wanted.after {
        known.extend(after.snapshot.head.clone());
    }
    Ok(project.repo.count_commits(&move_back.from, &known)? > 0)
}

/// Refuses a branch that is checked out. Moving it would make the files of its worktree look like uncommitted changes.
pub(crate) fn require_not_checked_out(project: &Project, branch: &BranchName) -> Result<()> {
    let Some(worktree) = project.repo.worktree_of(branch)? else { return Ok(()) };
    let folder = worktree.path.display();
    Err(Error::environment(format!(
        "{branch} has to move back too, but is checked out in {folder}"
    ))
    .hint("run `git switch --detach` there, and try again"))
}

/// Returns those of the moves back that drop nobody's commits and move no branch that is checked out. Recovery after a
/// kill makes only these.
pub fn harmless_moves_back(
    project: &Project,
    wanted: &Record,
    now: &Record,
) -> Result<Vec<BranchMove>> {
    let mut harmless = Vec::new();
    for move_back in moves_back(project, wanted)? {
        if project.repo.worktree_of(&move_back.branch)?.is_none()
            && !has_later_commits(project, &move_back, wanted, now)?
        {
            harmless.push(move_back);
        }
    }
    Ok(harmless)
}
