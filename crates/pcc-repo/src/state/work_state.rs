//! Says whether a session's task succeeded and what its own check made of the work. It only reads.

use std::collections::HashMap;

use pcc_core::error::Result;
use pcc_core::{CheckResult, Oid, Outcome, RunReport, SessionName};
use pcc_store::{OwnCheck, Store};
use serde::Serialize;

use super::sessions::Session;
use super::{own_check, runs};
use crate::project::Project;

/// How the reflog's reasons begin for the git commands that make new work.
const COMMIT_REASONS: [&str; 5] = ["commit:", "commit (amend):", "cherry-pick:", "revert:", "am:"];

/// How a session's task and its own check have turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkState {
    TaskFailed,
    Checking,
    CheckFailed,
    CheckPassed,
    /// The session has a check of its own, which has not run on its newest commit.
    Unchecked,
}

/// Who has committed on a branch. Rebasing it, or merging another branch in, is no new work.
#[derive(Default)]
struct NewWork {
    /// Whether the user has, or an agent of theirs that works in the worktree.
    on_the_host: bool,
    in_a_sandbox: bool,
}

/// Returns the run that left the session's task unfinished, unless an agent or the user has taken the work further since.
/// `runs` are the session's, oldest first.
pub fn failed_run<'a>(
    project: &Project,
    session: &Session,
    runs: &'a [RunReport],
) -> Option<&'a RunReport> {
    let is_decisive = |run: &&RunReport| {
        let has_changed_files = run.end_commit.as_ref().is_some_and(|end| *end != run.start_commit);
        // A command cannot say that a task is done, and one that only looks cannot leave it half done.
        let bears_on_the_task =
            run.agent.is_some() || run.outcome != Outcome::Success && has_changed_files;
        bears_on_the_task && run.parked_on.is_none() && !run.is_failed_repair()
    };
    let run = runs.iter().rfind(is_decisive)?;
    if run.outcome == Outcome::Success {
        return None;
    }

    let left_at = run.end_commit.as_ref().unwrap_or(&run.start_commit);
    if is_taken_further(project, session, left_at) { None } else { Some(run) }
}

/// Returns the question on which a session's last run ended, unless someone has taken the work further by hand.
pub fn open_question<'a>(
    project: &Project,
    session: &Session,
    run: &'a RunReport,
) -> Option<&'a str> {
    let question = run.question.as_deref()?;
    let left_at = run.end_commit.as_ref().unwrap_or(&run.start_commit);
    if is_taken_further(project, session, left_at) { None } else { Some(question) }
}

/// Whether the user, or an agent of theirs in the worktree, has committed since the session was at this commit.
pub fn is_taken_further(project: &Project, session: &Session, commit: &Oid) -> bool {
    new_work_since(project, session, commit).on_the_host
}

/// Returns the failure of the session's own check, unless someone has committed since. The commit that failed may have
/// been rebased.
pub fn failed_check<'a>(
    project: &Project,
    session: &Session,
    own_check: &'a OwnCheck,
) -> Option<&'a CheckResult> {
    let check = own_check.verdict.as_ref().filter(|check| !check.passed)?;
    let new_work = new_work_since(project, session, &check.commit);
    if new_work.on_the_host || new_work.in_a_sandbox { None } else { Some(check) }
}

/// Whether a living process runs the session's check, or a run that the check is to follow.
pub fn is_being_checked(own_check: &OwnCheck) -> bool {
    own_check.supervisor.as_ref().is_some_and(|process| process.is_alive() == Some(true))
}

/// Returns who has committed on the session's branch since it was last at `commit`. If the reflog does not go back that
/// far, all of it counts.
fn new_work_since(project: &Project, session: &Session, commit: &Oid) -> NewWork {
    let mut found = NewWork::default();
    let Some(branch) = &session.checkout.branch else { return found };
    let reflog = project.repo.reflog_of(&branch.to_ref());
    for entry in reflog.iter().rev().take_while(|entry| entry.to != *commit) {
        found.on_the_host |= COMMIT_REASONS.iter().any(|prefix| entry.reason.starts_with(prefix));
        found.in_a_sandbox |= entry.is_sandbox_run();
    }
    found
}

/// Returns the state of each session whose task has failed or that has a check of its own.
pub fn for_sessions<'a>(
    project: &Project,
    sessions: impl IntoIterator<Item = &'a Session>,
) -> Result<HashMap<SessionName, WorkState>> {
    let mut states = HashMap::new();
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(states) };
    for session in sessions {
        let own_check = own_check::load_from(&store, session)?;
        let runs = runs::of_session_in(&store, session)?;
        let head = session.checkout.head.as_ref();
        let has_head_passed = own_check
            .verdict
            .as_ref()
            .is_some_and(|check| check.passed && Some(&check.commit) == head);
        let state = if failed_run(project, session, &runs).is_some() {
            WorkState::TaskFailed
        } else if is_being_checked(&own_check) {
            WorkState::Checking
        } else if failed_check(project, session, &own_check).is_some() {
            WorkState::CheckFailed
        } else if has_head_passed {
            WorkState::CheckPassed
        } else if own_check.lists().next().is_some() {
            WorkState::Unchecked
        } else {
            continue;
        };
        states.insert(session.name.clone(), state);
    }
    Ok(states)
}
