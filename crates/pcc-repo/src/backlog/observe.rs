//! Brings tasks up to date with what has happened outside the backlog. The user may land or remove a task's session, give
//! its agent a follow-up, claim a file or fix a red target at any time.

use std::collections::HashMap;

use pcc_core::claim::Mode;
use pcc_core::error::Result;
use pcc_core::{BranchName, Claim, Oid, SessionName};
use pcc_git::ReflogEntry;

use super::results::{CheckEnd, FINISHED_UNCHECKED};
use super::{Dependency, Editor, OutsideWait, Stage, Stop, Task, TaskId, rollbacks, run_end};
use crate::coordination::claims;
use crate::integration::approval;
use crate::project::Project;
use crate::state::merges::recorded::{self, Merge};
use crate::state::work_state::{self, WorkState};
use crate::state::{RepoState, SessionView, runs};

/// Updates the tasks that have a session, and no step under way.
pub fn sessions(project: &Project, state: &RepoState, editor: &mut Editor) -> Result<()> {
    let views: HashMap<&SessionName, SessionView> =
        state.views().map(|view| (&view.session.name, view)).collect();
    let mut present = Vec::new();
    let mut gone = Vec::new();
    for task in editor.tasks().filter(|task| task.progress.step.is_none()) {
        let Some(name) = task.session() else { continue };
        match views.get(name).filter(|view| task.has_session(view.session)) {
            Some(view) => present.push((task.id, *view)),
            None if *task.stage() == Stage::ToCleanUp || task.stage().is_closed() => {}
            None if task.progress.is_rolled_back => {}
            None => gone.push(task.id),
        }
    }

    for (id, view) in present {
        // `undo` may have brought back the session of a task that was rolled back, which then has its work again.
        if editor.task(id).progress.is_rolled_back {
            editor.change(id, |progress| progress.is_rolled_back = false);
        }
        count_follow_ups(project, &view, id, editor)?;
        follow_landing(project, state, &view, id, editor)?;
        follow_approval(project, state, &view, id, editor)?;
    }
    if !gone.is_empty() {
        let merges = recorded::stored(project)?;
        for id in gone {
            let task = editor.task(id);
            let is_of_task = |merge: &&Merge| {
                merge.session.as_ref() == task.session()
                    && !task.progress.changed_paths.is_empty()
                    && task.progress.session_created_at.is_some_and(|at| at <= merge.detected_at)
            };
            let merge = merges.iter().map(|event| &event.merge).rfind(is_of_task);
            follow_removal(id, merge.map(|merge| merge.commit.clone()), editor);
        }
    }
    rollbacks::follow_dependencies(project, state, editor);
    Ok(())
}

/// Counts the runs that the user has started in the task's session. The last of them decides where the task stands.
fn count_follow_ups(
    project: &Project,
    view: &SessionView,
    id: TaskId,
    editor: &mut Editor,
) -> Result<()> {
    for run in runs::of_session(project, view.session)? {
        let task = editor.task(id);
        let has_ended = run.outcome != pcc_core::Outcome::Running;
        if run.agent.is_none() || !has_ended || task.progress.runs.contains(&run.id) {
            continue;
        }
        let is_decisive = !run.repair && !task.stage().is_closed() && !task.stage().has_landed();
        let end = run_end::describe(project, Some(view.session), &run)?;
        editor.count_run(id, &end);
        if !is_decisive {
            continue;
        }
        editor.move_to(id, Stage::ToRun, "was given a follow-up");
        editor.change(id, |progress| progress.retries_used = 0);
        editor.end_run(id, end.ending);
        match run.check {
            _ if *editor.task(id).stage() != Stage::ToCheck => {}
            Some(check) if check.passed => editor.end_check(id, CheckEnd::Passed(Some(check))),
            Some(check) => editor.end_check(id, CheckEnd::Failed(check)),
            None => {}
        }
        editor.return_to_agent_if_instructed(id);
        // Nothing may go on by itself with what was only ever a session of a batch.
        let task = editor.task(id);
        match task.stage() {
            stage if !task.is_of_a_batch() || !stage.is_open() => {}
            Stage::ToCheck => editor.move_to(id, Stage::Ready, FINISHED_UNCHECKED),
            stage => {
                let stop = Stop::new("its follow-up did not succeed", stage.clone());
                editor.move_to(id, Stage::Failed(stop), "failed in its follow-up");
            }
        }
    }
    Ok(())
}

/// Notices a landing that the backlog has not heard of, and one that has been undone.
fn follow_landing(
    project: &Project,
    state: &RepoState,
    view: &SessionView,
    id: TaskId,
    editor: &mut Editor,
) -> Result<()> {
    let task = editor.task(id);
    let landing = view.ahead_behind.landing.as_ref();
    match (task.stage().has_landed(), landing, &view.session.checkout.branch) {
        // A branch without work of its own counts as merged too, if it was rebased onto commits that were then rewritten.
        (false, Some(landing), Some(branch)) if has_work(project, task, branch) => {
            let merge =
                Merge::describe(project, state.sessions(), state.branches(), branch, landing)?;
            // Only a landing that the task was allowed to make is cleaned up after.
            let was_its_goal = *task.stage() == Stage::ToLand || task.follows_a_pull_request();
            let stage = if was_its_goal { Stage::ToCleanUp } else { Stage::Landed };
            mark_as_landed(id, stage, merge.commit, editor);
        }
        // The local target need not have what was merged on the forge.
        (true, None, _) if task.progress.pull_request.is_some() => {}
        (true, None, _) if view.ahead_behind.unmerged > 0 && !view.ahead_behind.is_reverted => {
            let target = view.ahead_behind.target.as_ref();
            let target_tip = target.and_then(|target| state.branches().tip(target));
            if let Some((commit, target_tip)) = task.progress.commit.as_ref().zip(target_tip)
                && !project.repo.is_ancestor(commit, target_tip).unwrap_or(false)
            {
                let reason = "its landing was undone";
                editor
                    .change(id, |progress| progress.commit.clone_from(&view.session.checkout.head));
                editor.move_to(id, Stage::NeedsYou(Stop::new(reason, Stage::ToCheck)), reason);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Whether a task's agent has changed anything, or someone has committed on its branch.
fn has_work(project: &Project, task: &Task, branch: &BranchName) -> bool {
    !task.progress.changed_paths.is_empty()
        || project.repo.reflog_of(&branch.to_ref()).iter().any(ReflogEntry::adds_work)
}

/// Notices that a task which waits for the user's approval has one that still holds.
fn follow_approval(
    project: &Project,
    state: &RepoState,
    view: &SessionView,
    id: TaskId,
    editor: &mut Editor,
) -> Result<()> {
    if *editor.task(id).stage() == Stage::ToApprove
        && let Some(head) = &view.session.checkout.head
        && approval::is_approved(project, state.branches(), view.session)?
    {
        editor.approve(id, head);
    }
    Ok(())
}

fn mark_as_landed(id: TaskId, stage: Stage, commit: Oid, editor: &mut Editor) {
    let note = format!("landed as {}", commit.short());
    editor.change(id, |progress| progress.commit = Some(commit));
    editor.move_to(id, stage, &note);
}

fn follow_removal(id: TaskId, landed_as: Option<Oid>, editor: &mut Editor) {
    if let Some(commit) = landed_as {
        mark_as_landed(id, Stage::Landed, commit, editor);
    } else if !editor.task(id).has_run_in_its_session() {
        // The name had been chosen, but the session was never made.
        editor.change(id, |progress| progress.session = None);
    } else {
        let stop = Stop::new("its session was removed", Stage::ToRun);
        editor.move_to(id, Stage::Cancelled(stop), "was cancelled, since its session was removed");
    }
}

/// Updates what the open tasks wait for outside the backlog, and forgets the red targets that have moved.
pub fn outside_waits(project: &Project, state: &RepoState, editor: &mut Editor) -> Result<()> {
    editor.change_control(|control| {
        control.red_targets.retain(|red| state.branches().tip(&red.target) == Some(&red.commit));
    });

    let is_idle = |task: &&Task| task.stage().is_open() && task.progress.step.is_none();
    let may_meet_claims = |task: &Task| !task.has_started() && !task.spec.touches.is_empty();
    let claims = if editor.tasks().filter(is_idle).any(may_meet_claims) {
        claims::list(project, None, &[])?
    } else {
        Vec::new()
    };

    let mut waits = Vec::new();
    for task in editor.tasks().filter(is_idle) {
        let wait = match task.session() {
            Some(session) => wait_for_users_run(state, session),
            None => wait_for_sessions(project, state, task)?
                .or_else(|| wait_for_claim(state, &claims, task)),
        };
        if wait != task.progress.outside_wait {
            waits.push((task.id, wait));
        }
    }
    for (id, wait) in waits {
        if let Some(wait) = &wait {
            editor.note(id, &format!("waits: {}", wait.reason));
        }
        editor.change(id, |progress| progress.outside_wait = wait);
    }
    Ok(())
}

fn is_running(state: &RepoState, name: &SessionName) -> bool {
    let run =
        state.sessions().named(name).and_then(|session| state.agents().unfinished_run(session));
    run.is_some_and(|run| run.state == runs::State::Running)
}

fn wait_for_users_run(state: &RepoState, session: &SessionName) -> Option<OutsideWait> {
    let reason = "another command has a run in its session".to_owned();
    is_running(state, session).then_some(OutsideWait { reason, may_end: true })
}

/// How the last run of a session ended counts only if the task has waited for that run.
fn wait_for_sessions(
    project: &Project,
    state: &RepoState,
    task: &Task,
) -> Result<Option<OutsideWait>> {
    for dependency in &task.spec.after {
        let Dependency::Session(name) = dependency else { continue };
        let wait = |problem: &str, may_end| {
            Ok(Some(OutsideWait {
                reason: format!("it builds on {name}, which {problem}"),
                may_end,
            }))
        };
        let Some(view) = state.views().find(|view| view.session.name == *name) else {
            if has_been_merged(project, &name.branch())? {
                continue;
            }
            return wait("has been removed", false);
        };
        if view.ahead_behind.is_merged() {
            continue;
        }
        let work_state = work_state::for_sessions(project, [view.session])?.remove(name);
        if is_running(state, name) || work_state == Some(WorkState::Checking) {
            return wait("is still at work", true);
        }
        let last_run = runs::of_session(project, view.session)?.pop();
        let has_failed = work_state == Some(WorkState::CheckFailed)
            || last_run.is_some_and(|run| !run.is_ok_so_far());
        if has_failed && task.progress.outside_wait.is_some() {
            return wait("did not succeed", false);
        }
        if task.spec.goal.lands() {
            return wait("has not landed", false);
        }
    }
    Ok(None)
}

fn has_been_merged(project: &Project, branch: &BranchName) -> Result<bool> {
    Ok(recorded::stored(project)?.iter().any(|event| event.merge.branch == *branch))
}

/// An exclusive claim holds a task for as long as it lasts, and any other while its holder is at work.
fn wait_for_claim(state: &RepoState, claims: &[Claim], task: &Task) -> Option<OutsideWait> {
    claims.iter().filter(|claim| !claim.stale).find_map(|claim| {
        if !task.spec.touches.iter().any(|touched| touched.overlaps(&claim.target)) {
            return None;
        }
        let holder = state.sessions().named(&claim.session)?;
        let may_end = is_running(state, &holder.name) || state.agents().is_mid_turn(holder);
        let reason = format!("{} has claimed {}", claim.session, claim.target);
        (may_end || claim.mode == Mode::Exclusive).then_some(OutsideWait { reason, may_end })
    })
}
