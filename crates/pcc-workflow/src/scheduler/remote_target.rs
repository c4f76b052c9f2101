//! Finds and fetches the remote's copy of a branch, on which a pull request builds. It moves no local branch.

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid, RefName};
use pcc_repo::hook_trust;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::tracked_branch;

pub struct RemoteTarget {
    /// Its name on the remote.
    pub branch: BranchName,
    pub tip: Oid,
}

/// Fetches the remote's copy of a session's target.
pub fn fetch_for(project: &Project, session: &Session) -> Result<RemoteTarget> {
    let target = tracked_branch::target(project, &project.repo.branches()?, session);
    let target = target.ok_or_else(|| Error::environment("it has no target"))?;
    fetch(project, &target)?.ok_or_else(|| {
        Error::environment(format!("{} is on no remote", target.short())).hint("push that branch")
    })
}

/// Fetches the remote's copy of a branch. Returns `None` if it has none.
pub fn fetch(project: &Project, name: &RefName) -> Result<Option<RemoteTarget>> {
    let branches = project.repo.branches()?;
    let tracking =
        if name.local_branch().is_some() { branches.counterpart(name) } else { Some(name.clone()) };
    let Some(tracking) = tracking else { return Ok(None) };
    let Some((remote, branch)) = branches.split_remote_branch(&tracking) else { return Ok(None) };
    hook_trust::repo_for_hook(project, "reference-transaction")
        .fetch_branch(remote, &branch, &tracking)?;
    Ok(project.repo.resolve(&tracking)?.map(|tip| RemoteTarget { branch, tip }))
}
