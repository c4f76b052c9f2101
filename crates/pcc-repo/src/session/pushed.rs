//! Finds a session that another clone has pushed, so that it is continued here and not begun again.

use pcc_core::error::Result;
use pcc_core::{Oid, RefName, SessionName};

use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::merges::landed;
use crate::state::tracked_branch::TrackedBranch;

/// A session that exists only as a remote's branch.
pub struct PushedSession {
    /// The full name of its remote-tracking branch.
    pub branch: RefName,
    pub tip: Oid,
    /// The commit at which it left its target.
    pub base: Option<Oid>,
}

/// Finds the pushed session of a name that has no local branch. `base` is the branch that the user wants to start
/// from, if they named one, and `target` is the branch that the work is meant for.
pub fn find(
    project: &Project,
    name: &SessionName,
    base: Option<&RefName>,
    target: Option<&RefName>,
) -> Result<Option<PushedSession>> {
    let mut settings = project.repo.config().entries();
    if !settings.any(|(key, _)| key.starts_with("remote.")) {
        return Ok(None);
    }
    let branches = project.repo.branches()?;
    let branch = match base {
        Some(base) if branches.name_on_remote(base) == name.branch() => Some(base.to_owned()),
        Some(_) => None,
        None => branches.counterpart(&name.branch().to_ref()),
    };
    let Some(branch) = branch else { return Ok(None) };
    let Some(tip) = branches.tip(&branch).cloned() else { return Ok(None) };

    let tracked =
        TrackedBranch::for_branch(project, &branches, &name.branch(), Some(tip.clone()), target);
    let fork = match tracked.target.as_ref().and_then(|target| branches.tip(target)) {
        Some(target_tip) => project.repo.merge_base(&tip, target_tip)?,
        None => None,
    };
    let (counts, _) =
        ahead_behind::for_branches(project, &branches, &landed::load_records(project), &[tracked])?;
    // A merged branch that nobody has deleted does not keep its name from being used for a new session.
    if base.is_none() && counts[0].unmerged == 0 {
        return Ok(None);
    }
    Ok(Some(PushedSession { branch, tip, base: fork }))
}
