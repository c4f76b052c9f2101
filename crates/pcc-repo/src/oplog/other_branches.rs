//! Finds the branches besides a session's own that go back with it: those that `git rebase --update-refs` has moved.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::oplog::{BranchMove, Record};
use crate::project::Project;

/// The moves that put those branches where they were at the time of a record. One that has been deleted stays so.
pub(crate) fn moves_back(project: &Project, wanted: &Record) -> Result<Vec<BranchMove>> {
    let mut earlier: Vec<_> =
        wanted.other_branches.iter().map(|it| (it.branch.clone(), it.from.clone())).collect();
    if let Some(unfinished) = wanted.unfinished.as_ref().filter(|it| it.stop.is_some()) {
        earlier.extend(project.repo.snapshot_objects()?.branches_to_update(&unfinished.pause));
    }
    // The sort is stable, so what the record itself says of a branch is what stays.
    earlier.sort_by(|one, other| one.0.cmp(&other.0));
    earlier.dedup_by(|one, other| one.0 == other.0);
    let mut moves = Vec::new();
    for (branch, to) in earlier {
        let is_own = wanted.branch.as_ref().is_some_and(|(own, _)| *own == branch);
        if let Some(from) = project.repo.branch_tip(&branch)?.filter(|tip| *tip != to && !is_own) {
            moves.push(BranchMove { branch, from, to });
        }
    }
    Ok(moves)
}

/// Whether a branch has commits that neither the rebase nor an undo of it has put there.
pub(crate) fn has_later_commits(
    project: &Project,
    moved: &BranchMove,
    wanted: &Record,
    now: &Record,
) -> Result<bool> {
    let mut known: Vec<Oid> = now.snapshot.head.iter().chain([&moved.to]).cloned().collect();
    known.extend(wanted.other_branches.iter().map(|it| it.to.clone()));
    known.extend(wanted.after.as_ref().and_then(|after| after.snapshot.head.clone()));
    Ok(project.repo.count_commits(&moved.from, &known)? > 0)
}

/// Moving such a branch would make the files of its worktree look like uncommitted changes.
pub(crate) fn check_not_checked_out(
    project: &Project,
    BranchMove { branch, .. }: &BranchMove,
) -> Result<()> {
    let Some(worktree) = project.repo.worktree_of(branch)? else { return Ok(()) };
    let folder = worktree.path.display();
    Err(Error::environment(format!(
        "{branch} has to move back too, but is checked out in {folder}"
    ))
    .hint("run `git switch --detach` there, and try again"))
}

/// For recovery after a kill: the moves back that take nobody's work off a branch or from under a worktree.
pub fn harmless_moves_back(
    project: &Project,
    wanted: &Record,
    now: &Record,
) -> Result<Vec<BranchMove>> {
    let mut harmless = Vec::new();
    for moved in moves_back(project, wanted)? {
        if project.repo.worktree_of(&moved.branch)?.is_none()
            && !has_later_commits(project, &moved, wanted, now)?
        {
            harmless.push(moved);
        }
    }
    Ok(harmless)
}
