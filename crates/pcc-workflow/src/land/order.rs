//! Chooses the sessions to land, and puts them in the forecast's order, with those that could hide a failure last.

use std::collections::{BTreeSet, HashSet};

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::coordination::forecast;
use pcc_repo::integration::changed_tests;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{RepoState, SessionView, agent_sessions, own_check, work_state};

use super::Request;
use crate::compare;

pub struct Chosen {
    pub order: Vec<SessionName>,
    /// Worktrees with unmerged commits that `--all` passes over, because no agent has worked in them.
    pub left_out: Vec<SessionName>,
    /// The pairs that the forecast says conflict with each other, or break each other.
    pub clashes: HashSet<[String; 2]>,
}

pub fn choose(
    project: &Project,
    state: &RepoState,
    request: &Request,
    shared_lines: &[String],
) -> Result<Chosen> {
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
    if chosen.len() < 2 {
        let order = chosen.iter().map(|session| session.name.clone()).collect();
        return Ok(Chosen { order, left_out, clashes: HashSet::new() });
    }

    let forecast = forecast::of_state(project, state, &[])?;
    let mut order = put_in_order(project, &forecast, chosen)?;
    if !request.skips_checks {
        put_suspects_last(project, state, shared_lines, &mut order)?;
    }
    Ok(Chosen { order, left_out, clashes: forecast.clashing_pairs().cloned().collect() })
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
    forecast: &forecast::Report,
    mut chosen: Vec<&Session>,
) -> Result<Vec<SessionName>> {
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
        let ranked = compare::ranked(project, &attempts, forecast)?;
        order.extend(ranked.into_iter().map(|attempt| attempt.name));
    }
    Ok(order)
}

/// Moves to the end each session that weakens tests or has failed its own check, with the sessions that are stacked on
/// it. The others then meet the target's tests as they are, and can share one check. Attempts keep their ranking.
fn put_suspects_last(
    project: &Project,
    state: &RepoState,
    shared_lines: &[String],
    order: &mut [SessionName],
) -> Result<()> {
    let mut last_names = HashSet::new();
    let mut last_branches = HashSet::new();
    for name in order.iter() {
        let Some(view) = state.views().find(|view| view.session.name == *name) else { continue };
        let follows_a_suspect =
            view.branch.parent().is_some_and(|parent| last_branches.contains(parent));
        if view.session.attempt_of().is_none()
            && (follows_a_suspect || is_suspect(project, state, &view, shared_lines)?)
        {
            last_names.insert(name.clone());
            last_branches.extend(view.branch.branch.as_ref().map(|branch| branch.to_ref()));
        }
    }
    order.sort_by_key(|name| last_names.contains(name));
    Ok(())
}

fn is_suspect(
    project: &Project,
    state: &RepoState,
    view: &SessionView,
    shared_lines: &[String],
) -> Result<bool> {
    let own_check = own_check::load(project, view.session)?;
    let lines = [&own_check.commands(), shared_lines].concat();
    if lines.is_empty() {
        return Ok(false);
    }
    if work_state::failed_check(project, view.session, &own_check).is_some() {
        return Ok(true);
    }

    let target_tip = view.branch.target.as_ref().and_then(|name| state.branches().tip(name));
    let (Some(tip), Some(target_tip)) = (&view.branch.tip, target_tip) else { return Ok(false) };
    let Some(fork) = project.repo.merge_base(tip, target_tip)? else { return Ok(false) };
    Ok(!changed_tests::find(&project.repo, &fork, tip, &lines)?.is_empty())
}
