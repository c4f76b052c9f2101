//! Distinguishes the sessions that `--all` means from worktrees that the user keeps for other purposes, such as a
//! release branch or someone's pull request.

use pcc_git::ReflogSummary;

use super::live_agents::LiveAgents;
use super::sessions::Session;
use super::tracked_branch::TrackedBranch;
use crate::project::Project;

/// Whether git-pcc made the session for the work that it holds, or an agent was seen in it.
pub fn is_agent_session(
    project: &Project,
    agents: &LiveAgents,
    session: &Session,
    tracked: &TrackedBranch,
) -> bool {
    if !session.was_created_by_git_pcc() {
        let is_made_by_claude_code =
            session.checkout.path.parent().is_some_and(|dir| dir.ends_with(".claude/worktrees"));
        return agents.activity(session).is_some()
            || session.is_sandboxed()
            || is_made_by_claude_code;
    }
    session.own_branch().is_some()
        || was_committed_here(project, session, tracked)
        || is_on_own_branch_renamed(project, session, tracked)
}

/// Whether the last commit of what is checked out was made in this worktree. It was not if the user has checked out
/// an older commit, or a branch to which nothing was committed here.
fn was_committed_here(project: &Project, session: &Session, tracked: &TrackedBranch) -> bool {
    let ReflogSummary::Committed { last, .. } = &tracked.reflog else { return false };
    let ReflogSummary::Committed { last: last_in_worktree, .. } =
        project.repo.reflog_summary(&session.checkout.git_dir, None)
    else {
        return false;
    };
    *last == last_in_worktree && (tracked.branch.is_some() || tracked.tip.as_ref() == Some(last))
}

fn is_on_own_branch_renamed(project: &Project, session: &Session, tracked: &TrackedBranch) -> bool {
    let Some(branch) = &tracked.branch else { return false };
    let original_ref = session.name.branch().to_ref();
    project.repo.renamed_to(&original_ref) == Some(branch.to_ref())
}
