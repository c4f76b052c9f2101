//! Moves a target and its checkout together. The files go first, since git can refuse that step whole; the branch
//! follows by compare-and-swap. A note on disk lets the next landing put back files whose branch never followed.

use crate::error::{Error, Result};
use crate::git::Repo;
use crate::ops::Project;
use crate::ops::journal::Move;
use crate::ops::roster::{Roster, Session};
use crate::store::Lock;

const LOCK: &str = "land.lock";
const INTENT: &str = "landing.json";

/// Held by the one process that may move targets.
pub struct Turn(#[expect(dead_code, reason = "held until dropped")] Lock);

pub fn try_turn(project: &Project) -> Option<Turn> {
    project.state.try_lock_named(LOCK).map(Turn)
}

pub(super) fn wait_for_turn(project: &Project, note: &dyn Fn(String)) -> Result<Turn> {
    project.state.create()?;
    let wait = || {
        (note("waiting for another landing".to_owned()), project.state.lock_named(LOCK)).1.map(Turn)
    };
    let turn = try_turn(project).map_or_else(wait, Ok)?;
    if let Some(cut_off) = project.state.load::<Move>(INTENT).ok().flatten() {
        put_files_back(project, &cut_off).map_err(|error| {
            error.during("a landing was cut off, and its files cannot be put back").hint(format!(
                "take back your later edits to them and try again; or, as they passed its check, finish it with `git update-ref refs/heads/{} {}`",
                cut_off.branch, cut_off.to
            ))
        })?;
    }
    Ok(turn)
}

fn holder(project: &Project, branch: &str) -> Result<Option<(Session, Repo)>> {
    let is_on_it = |it: &Session| {
        it.checkout.branch.as_deref() == Some(branch)
            && it.checkout.is_present
            && !it.checkout.is_unfilled()
    };
    Ok(Roster::load(project)?
        .sessions
        .into_iter()
        .find(is_on_it)
        .map(|it| (it.clone(), it.repo(project))))
}

fn put_files_back(project: &Project, Move { branch, from, to }: &Move) -> Result<()> {
    if project.repo.branch_tip(branch)?.as_ref() == Some(from)
        && let Some((session, repo)) = holder(project, branch)?
    {
        repo.update_worktree(&session.checkout.path, to, from, &[])?;
    }
    forget_intent(project);
    Ok(())
}

fn forget_intent(project: &Project) {
    let _ = std::fs::remove_file(project.state.join(INTENT));
}

/// Fails if the checkout that has the branch could not follow it.
pub fn check_checkout(project: &Project, Move { branch, from, to }: &Move) -> Result<()> {
    let Some((session, repo)) = holder(project, branch)? else { return Ok(()) };
    let root = &session.checkout.path;
    if let Some(operation) = session.checkout.operation() {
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
pub fn advance(project: &Project, wanted: &Move, reason: &str, _: &Turn) -> Result<bool> {
    let Move { branch, from, to } = wanted;
    let is_still_there = || Result::Ok(project.repo.branch_tip(branch)?.as_ref() == Some(from));
    if !is_still_there()? {
        return Ok(false);
    }
    check_checkout(project, wanted)?;
    if let Some((session, repo)) = holder(project, branch)? {
        let changes = repo.changes(from, to)?;
        project.state.save(INTENT, wanted)?;
        repo.update_worktree(&session.checkout.path, from, to, &changes).map_err(|error| {
            forget_intent(project);
            error.during(format_args!("{} cannot be updated", session.checkout.path.display()))
        })?;
    }
    let moved = project.repo.move_branch_with_hooks(branch, from, to, reason);
    put_files_back(project, wanted)?;
    match moved {
        Err(_) if !is_still_there()? => Ok(false),
        moved => moved.map(|()| true),
    }
}
