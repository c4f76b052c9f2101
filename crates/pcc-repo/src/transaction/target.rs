//! Moves a target and its checkout together, one landing at a time.

use pcc_core::error::{Error, Result};
use pcc_git::Repo;
use pcc_store::Lock;

use super::intent::BranchUpdate;
use crate::oplog::BranchMove;
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

const LOCK: &str = "land.lock";
/// In which the first release noted a move that was under way.
const EARLIER_NOTE: &str = "landing.json";

/// Held by the one process that may move targets.
pub struct Turn(#[expect(dead_code, reason = "held until dropped")] Lock);

pub fn try_turn(project: &Project) -> Option<Turn> {
    project.state.try_lock_named(LOCK).map(Turn)
}

pub fn wait_for_turn(project: &Project, note: &dyn Fn(String)) -> Result<Turn> {
    project.state.create()?;
    let wait = || {
        (note("waiting for another landing".to_owned()), project.state.lock_named(LOCK)).1.map(Turn)
    };
    let turn = try_turn(project).map_or_else(wait, Ok)?;
    // The landing that this one waited for may have been killed.
    let _settled = project.turn()?;
    if let Some(cut_off) = project.state.load::<BranchMove>(EARLIER_NOTE).ok().flatten() {
        if let Some((session, _)) = holder(project, &cut_off.branch)? {
            BranchUpdate::of(&session.checkout.id, cut_off).mend(project)?;
        }
        let _ = std::fs::remove_file(project.state.join(EARLIER_NOTE));
    }
    Ok(turn)
}

fn holder(project: &Project, branch: &str) -> Result<Option<(Session, Repo)>> {
    let is_on_it = |it: &Session| {
        it.checkout.branch.as_deref() == Some(branch)
            && it.checkout.is_present
            && !it.checkout.is_unpopulated()
    };
    Ok(Sessions::load(project)?
        .all
        .into_iter()
        .find(is_on_it)
        .map(|it| (it.clone(), it.repo(project))))
}

/// Fails if the checkout that has the branch could not follow it.
pub fn check_checkout(
    project: &Project,
    BranchMove { branch, from, to }: &BranchMove,
) -> Result<()> {
    let Some((session, repo)) = holder(project, branch)? else { return Ok(()) };
    let root = &session.checkout.path;
    if let Some(operation) = session.checkout.operation_in_progress() {
        return Err(Error::environment(format!(
            "a {operation} of {branch} is under way in {}",
            root.display()
        ))
        .hint("finish or abort that first"));
    }
    session.require_a_free_index()?;
    repo.uncommitted_in_the_way(root, &repo.changes(from, to)?)?.map_or(Ok(()), |path| {
        Err(Error::environment(format!(
            "your uncommitted {} would be overwritten",
            root.join(path).display()
        ))
        .hint("commit it, or move it away"))
    })
}

/// False if something else has moved the branch, and nothing was changed.
pub fn advance(project: &Project, wanted: &BranchMove, reason: &str, _: &Turn) -> Result<bool> {
    let BranchMove { branch, from, to } = wanted;
    let is_still_there = || Result::Ok(project.repo.branch_tip(branch)?.as_ref() == Some(from));
    if !is_still_there()? {
        return Ok(false);
    }
    check_checkout(project, wanted)?;
    let move_branch = || project.repo.move_branch_with_hooks(branch, from, to, reason);
    let moved = match holder(project, branch)? {
        None => move_branch(),
        Some((Session { checkout, .. }, repo)) => {
            let root = &checkout.path;
            let in_context =
                |it: Error| it.during(format_args!("{} cannot be updated", root.display()));
            repo.check_worktree_update(root, from, to, &repo.changes(from, to)?)
                .map_err(in_context)?;
            BranchUpdate::of(&checkout.id, wanted.clone()).by(project, || {
                repo.update_worktree(root, from, to)
                    .map_err(in_context)
                    .and_then(|()| move_branch())
            })
        }
    };
    match moved {
        Err(_) if !is_still_there()? => Ok(false),
        moved => moved.map(|()| true),
    }
}
