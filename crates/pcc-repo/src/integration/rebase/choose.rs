//! Chooses the sessions to rebase, their order, and the commit that each goes onto.

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, SessionName};

use super::Request;
use crate::project::Project;
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::Session;
use crate::state::{RepoState, SessionView, agent_sessions, pull_requests};

/// The sessions that a request selects.
pub struct Chosen {
    /// Their positions in the list of sessions. A stacked session comes after its parent.
    pub positions: Vec<usize>,
    /// The worktrees that `--all` skips, because they hold no agent's work.
    pub left_out: Vec<SessionName>,
}

/// Returns the sessions that a request selects, in the order in which they are rebased.
pub fn sessions(project: &Project, state: &RepoState, request: &Request) -> Result<Chosen> {
    let sessions = state.sessions();
    let mut positions = Vec::new();
    let mut left_out = Vec::new();
    if request.all {
        for (position, SessionView { session, branch, .. }) in state.views().enumerate() {
            if session.checkout.is_main() || branch.is_trunk(state.branches()) {
                continue;
            }
            if agent_sessions::is_agent_session(project, state.agents(), session, branch) {
                positions.push(position);
            } else {
                left_out.push(session.name.clone());
            }
        }
    } else {
        let mut named = Vec::new();
        if request.names.is_empty() {
            named.push(sessions.find(project, None)?);
        }
        for name in &request.names {
            named.push(sessions.find(project, Some(name))?);
        }
        for wanted in named {
            positions.extend(sessions.all.iter().position(|session| session.name == wanted.name));
        }
    }

    positions.sort_by_cached_key(|&position| {
        (depth_in_stack(state.scan(), position), &sessions.all[position].name)
    });
    positions.dedup();
    Ok(Chosen { positions, left_out })
}

/// Counts a session and the sessions below it in its stack.
fn depth_in_stack(scan: &MergeScan, position: usize) -> usize {
    let stack = std::iter::successors(Some(position), |&child| parent_of(scan, child));
    // The bound ends a stack whose targets form a circle.
    stack.take(scan.tracked.len()).count()
}

/// Returns the position of the session whose branch is the target of the session at `position`.
pub fn parent_of(scan: &MergeScan, position: usize) -> Option<usize> {
    let target = scan.tracked[position].target.as_ref()?.local_branch()?;
    scan.tracked[..scan.sessions].iter().position(|tracked| {
        tracked.branch.as_ref() == Some(&target) && !tracked.is_trunk(&scan.branches)
    })
}

/// Returns the full name and the commit of the branch that a session is rebased onto. The scan is of that session alone.
pub fn new_base(
    project: &Project,
    scan: &MergeScan,
    session: &Session,
    request: &Request,
) -> Result<(RefName, Oid)> {
    let branches = &scan.branches;
    let tracked = &scan.tracked[0];
    let newest_target =
        tracked.target.as_ref().and_then(|target| branches.newest_copy(&scan.graph, target));
    let Some((target, target_tip)) = newest_target else {
        return Err(Error::usage("it has no target").hint("name one with --onto"));
    };

    // A branch that was pushed by other means may have a pull request too. A landing's own rebases
    // were not asked for by name, and so take it to have one.
    let is_pushed = match &tracked.branch {
        Some(branch) => branches.counterpart(&branch.to_ref()).is_some(),
        None => false,
    };
    let is_under_review =
        pull_requests::is_open_for(project, session)? || (request.part_of.is_some() && is_pushed);
    if !is_under_review || branches.split_remote_branch(&target).is_some() {
        return Ok((target, target_tip.clone()));
    }

    // Commits that only the local target has would become part of the pull request.
    if let Some(remote_target) = branches.counterpart(&target)
        && let Some(remote_tip) = branches.tip(&remote_target)
    {
        return Ok((remote_target, remote_tip.clone()));
    }
    let target = target.short();
    Err(Error::environment(format!("it has a pull request, and {target} has not been pushed"))
        .hint(format!("push {target} first, or move it all the same with --onto {target}")))
}
