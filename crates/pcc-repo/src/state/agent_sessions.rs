//! Tells the sessions that `--all` means from worktrees that the user keeps for other purposes, such as
//! a release branch or someone's pull request.

use pcc_git::ReflogSummary;

use super::live_agents::LiveAgents;
use super::sessions::Session;
use super::tracked_branch::TrackedBranch;
use crate::project::Project;

/// Whether git-pcc made the session for the work that it holds, or an agent was seen in it.
pub fn is_in(
    project: &Project,
    presence: &LiveAgents,
    session: &Session,
    line: &TrackedBranch,
) -> bool {
    let is_claude_codes =
        session.checkout.path.parent().is_some_and(|it| it.ends_with(".claude/worktrees"));
    if !session.is_ours() {
        return presence.activity(session).is_some() || session.is_sandboxed() || is_claude_codes;
    }
    let own_name = format!("refs/heads/{}", session.name.branch());
    let present_name = line.branch.as_ref().map(|it| format!("refs/heads/{it}"));
    // The user may have checked out an older commit in it, or a branch to which nothing was committed there.
    let was_worked_on_here =
        || match (&line.reflog, project.repo.reflog_summary(&session.checkout.git_dir, None)) {
            (
                ReflogSummary::Committed { last, .. },
                ReflogSummary::Committed { last: last_here, .. },
            ) => *last == last_here && (line.branch.is_some() || line.tip.as_ref() == Some(last)),
            _ => false,
        };
    session.own_branch().is_some()
        || was_worked_on_here()
        || present_name.is_some() && project.repo.renamed_to(&own_name) == present_name
}
