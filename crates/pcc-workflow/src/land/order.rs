//! Chooses the sessions to land, and puts them in the forecast's order.

use std::collections::BTreeSet;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::coordination::forecast;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{RepoState, SessionView, agent_sessions};

use super::Request;
use crate::compare;

pub struct Chosen {
    pub order: Vec<SessionName>,
    /// Worktrees with unmerged commits that `--all` passes over, because no agent has worked in them.
    pub left_out: Vec<SessionName>,
}

pub fn choose(project: &Project, state: &RepoState, request: &Request) -> Result<Chosen> {
    let mut chosen: Vec<&Session> = Vec::new();
    let mut left_out = Vec::new();
    if request.all {
        for view in state.views().filter(|view| has_work_to_land(state, view)) {
            if agent_sessions::is_agent_session(project, state.agents(), view.session, view.branch)
            {
                chosen.push(view.session);
            } else {
                left_out.push(view.session.name.clone());
            }
        }
    } else if request.names.is_empty() {
        match state.sessions().current(project) {
            Some(current) if !current.checkout.is_main() => chosen.push(current),
            _ => {
                return Err(Error::usage("no session is named")
                    .hint("give a name from `git pcc status`, or --all"));
            }
        }
    }
    for name in &request.names {
        chosen.extend(state.sessions().find_or_attempts(project, name)?);
    }
    chosen.sort_by_key(|session| &session.name);
    chosen.dedup_by_key(|session| &session.name);

    let tasks: BTreeSet<_> =
        chosen.iter().map(|session| session.attempt_of().unwrap_or(&session.name)).collect();
    if request.message.is_some() && tasks.len() > 1 {
        let cause = format!("-m gives one message, and {} sessions are chosen", tasks.len());
        return Err(Error::usage(cause).hint("land them one at a time, or leave out -m"));
    }
    Ok(Chosen { order: put_in_order(project, state, chosen)?, left_out })
}

fn has_work_to_land(state: &RepoState, view: &SessionView) -> bool {
    if view.session.checkout.is_main() || view.branch.is_trunk(state.branches()) {
        return false;
    }
    let has_commits = view.ahead_behind.unmerged > 0 && !view.branch.is_where_it_began();
    has_commits || state.agents().unfinished_run(view.session).is_some()
}

fn put_in_order(
    project: &Project,
    state: &RepoState,
    mut chosen: Vec<&Session>,
) -> Result<Vec<SessionName>> {
    if chosen.len() < 2 {
        return Ok(chosen.iter().map(|session| session.name.clone()).collect());
    }
    let forecast = forecast::of_state(project, state, &[])?;
    chosen
        .sort_by_cached_key(|session| forecast.order.iter().position(|name| *name == session.name));

    let mut order: Vec<SessionName> = Vec::new();
    for session in &chosen {
        if order.contains(&session.name) {
            continue;
        }
        let Some(task) = session.attempt_of() else {
            order.push(session.name.clone());
            continue;
        };
        // The best attempt goes first, and the next is tried only if that one does not land.
        let attempts: Vec<_> =
            chosen.iter().copied().filter(|other| other.attempt_of() == Some(task)).collect();
        let ranked = compare::ranked(project, &attempts, &forecast)?;
        order.extend(ranked.into_iter().map(|attempt| attempt.name));
    }
    Ok(order)
}
