//! Finds a session that another clone has pushed, so that it is continued here and not begun again.

use pcc_core::error::Result;
use pcc_core::{Oid, SessionName};

use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::merges::landed;
use crate::state::tracked_branch::TrackedBranch;

pub struct PushedSession {
    /// The full name of its remote-tracking branch.
    pub branch: String,
    pub tip: Oid,
    /// The commit at which it left its target.
    pub base: Option<Oid>,
}

/// For a name that has no local branch. `base` is the branch that the user wants to start from, if they
/// named one, and `target` the branch that the work is meant for. Both are full names.
pub fn find(
    project: &Project,
    name: &SessionName,
    base: Option<&str>,
    target: Option<&str>,
) -> Result<Option<PushedSession>> {
    let mut settings = project.repo.config().entries();
    if !settings.any(|(key, _)| key.starts_with("remote.")) {
        return Ok(None);
    }
    let branches = project.repo.branches()?;
    let branch = match base {
        Some(base) => {
            Some(base.to_owned()).filter(|it| branches.name_on_remote(it) == name.branch())
        }
        None => branches.counterpart(&format!("refs/heads/{}", name.branch())),
    };
    let Some((tip, branch)) = branch.and_then(|it| Some((branches.tip(&it)?.clone(), it))) else {
        return Ok(None);
    };
    let line =
        TrackedBranch::of_branch(project, &branches, &name.branch(), Some(tip.clone()), target);
    let goal = line.target.as_ref().and_then(|it| branches.tip(it));
    let fork = goal.map(|goal| project.repo.merge_base(&tip, goal)).transpose()?.flatten();
    let (standings, _) =
        ahead_behind::of_lines(project, &branches, &landed::records(project), &[line])?;
    // A merged branch that nobody has deleted is no reason not to use its name again.
    let is_wanted = base.is_some() || standings[0].unmerged > 0;
    Ok(is_wanted.then_some(PushedSession { branch, tip, base: fork }))
}
