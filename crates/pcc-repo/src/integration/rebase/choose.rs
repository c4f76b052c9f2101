//! Chooses the sessions to rebase, their order, and the commit that each goes onto.

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName};
use pcc_git::short_name;

use super::Request;
use crate::project::Project;
use crate::state::RepoState;
use crate::state::live_agents::LiveAgents;
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::{Session, Sessions};
use crate::state::{agent_sessions, pull_requests};

pub struct Chosen {
    /// Positions in the roster. A stacked session comes after its parent.
    pub positions: Vec<usize>,
    /// Worktrees that `--all` passes over.
    pub left_out: Vec<SessionName>,
}

pub fn sessions(project: &Project, state: &RepoState, request: &Request) -> Result<Chosen> {
    let roster = state.sessions();
    let survey = state.scan();
    let mut chosen = Chosen { positions: Vec::new(), left_out: Vec::new() };
    if request.all {
        for (at, session) in roster.all.iter().enumerate() {
            let line = &survey.tracked[at];
            if session.checkout.is_main() || line.is_the_trunk(&survey.branches) {
                continue;
            }
            if agent_sessions::is_in(project, state.agents(), session, line) {
                chosen.positions.push(at);
            } else {
                chosen.left_out.push(session.name.clone());
            }
        }
    } else {
        let mut names: Vec<_> = request.names.iter().map(|it| Some(it.as_str())).collect();
        if names.is_empty() {
            names.push(None);
        }
        for name in names {
            let found = roster.find(project, name)?;
            chosen.positions.extend(roster.all.iter().position(|it| it.name == found.name));
        }
    }
    let depth = |at: usize| {
        let parents = std::iter::successors(Some(at), |at| parent_of(survey, *at));
        parents.take(survey.tracked.len()).count()
    };
    chosen.positions.sort_by_cached_key(|at| (depth(*at), &roster.all[*at].name));
    chosen.positions.dedup();
    Ok(chosen)
}

/// The position of the session whose branch is this one's target.
pub fn parent_of(survey: &MergeScan, at: usize) -> Option<usize> {
    let target = survey.tracked[at].target.as_deref()?.strip_prefix("refs/heads/")?;
    let mut sessions = survey.tracked[..survey.sessions].iter();
    sessions
        .position(|it| it.branch.as_deref() == Some(target) && !it.is_the_trunk(&survey.branches))
}

/// The full name and the commit of the branch that a session goes onto. The survey is of that session alone.
pub fn goal(
    project: &Project,
    survey: &MergeScan,
    session: &Session,
    request: &Request,
) -> Result<(String, Oid)> {
    let branches = &survey.branches;
    let line = &survey.tracked[0];
    let (name, commit) = line
        .target
        .as_ref()
        .and_then(|target| branches.newest_copy(&survey.graph, target))
        .ok_or_else(|| Error::usage("it has no target").hint("name one with --onto"))?;
    // A branch that was pushed by other means may have a pull request too. A landing's own rebases
    // were not asked for by name, and so take it to have one.
    let own_name = line.branch.as_ref().map(|it| format!("refs/heads/{it}"));
    let is_pushed = own_name.is_some_and(|it| branches.counterpart(&it).is_some());
    let is_under_review =
        pull_requests::is_open_for(project, session)? || request.part_of.is_some() && is_pushed;
    if !is_under_review || branches.split_remote_branch(&name).is_some() {
        return Ok((name, commit.clone()));
    }
    // Commits that only the local target has would become part of the pull request.
    let pushed = branches.counterpart(&name).and_then(|it| Some((branches.tip(&it)?.clone(), it)));
    let (commit, name) = pushed.ok_or_else(|| {
        let target = short_name(&name);
        Error::environment(format!("it has a pull request, and {target} has not been pushed"))
            .hint(format!("push {target} first, or move it all the same with --onto {target}"))
    })?;
    Ok((name, commit))
}
