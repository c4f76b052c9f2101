//! Answers whether one branch has been merged, even if it has been deleted since.

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, RefName};
use pcc_git::{ReflogSummary, short_name};
use pcc_store::Store;
use serde::Serialize;

use crate::project::Project;
use crate::state::RepoState;
use crate::state::ahead_behind::Landing;
use crate::state::merges::recorded::{self, Merge};
use crate::state::merges::replay::{self, MergeMethod};
use crate::state::merges::scan::Watched;
use crate::state::sessions::Sessions;

/// Whether a branch has been merged.
#[derive(Serialize)]
pub struct Check {
    pub branch: BranchName,
    pub target: Option<String>,
    pub merged: bool,
    /// It could not be shown to be merged, yet merging it would change nothing.
    pub probably_merged: bool,
    /// It was merged, and its target has reverted that.
    pub reverted: bool,
    pub unmerged_commits: usize,
    pub merge: Option<Merge>,
}

/// Checks the branch or session of this name against `target`, or else against its usual target.
pub fn check(project: &Project, name: &str, target: Option<&str>) -> Result<Check> {
    let sessions = Sessions::load(project)?;
    let (check, _) = check_and_describe(&project.with_snapshots()?, sessions, name, target)?;
    Ok(check)
}

/// Also returns the branch in the form in which a subscription watches it.
pub(super) fn check_and_describe(
    project: &Project,
    sessions: Sessions,
    name: &str,
    target: Option<&str>,
) -> Result<(Check, Option<Watched>)> {
    let branch = resolve_branch(project, &sessions, name)?;
    let named_target = target.map(|name| full_target_name(project, name)).transpose()?;
    let state = RepoState::with_branch(project, sessions, &branch, named_target.clone())?;
    super::record(project, &state)?;

    let scan = state.scan();
    let index = scan.tracked.iter().rposition(|tracked| tracked.branch.as_ref() == Some(&branch));
    let index = index.unwrap_or_default();
    let ahead_behind = &scan.ahead_behind[index];
    let merge = find_merge(project, &state, index, &branch, named_target.is_some())?;

    let mut probably_merged = false;
    if ahead_behind.unmerged > 0
        && ahead_behind.behind > 0
        && !ahead_behind.is_reverted
        && let Some(tip) = &scan.tracked[index].tip
        && let Some(target_tip) =
            ahead_behind.target.as_ref().and_then(|name| scan.branches.tip(name))
    {
        probably_merged = replay::adds_nothing(&project.repo, tip, target_tip)?;
    }
    let target = match &merge {
        Some(merge) => Some(merge.target.to_string()),
        None => ahead_behind.target.as_deref().map(|name| short_name(name).to_owned()),
    };
    let check = Check {
        branch,
        target,
        merged: merge.is_some(),
        probably_merged,
        reverted: ahead_behind.is_reverted,
        unmerged_commits: ahead_behind.unmerged,
        merge,
    };
    Ok((check, scan.as_watched(index, project.now())))
}

/// Looks for the merge of a tracked branch: in the scan, then among the stored merges, and then in the history alone.
fn find_merge(
    project: &Project,
    state: &RepoState,
    index: usize,
    branch: &BranchName,
    is_target_named: bool,
) -> Result<Option<Merge>> {
    let branches = state.branches();
    let tracked = &state.scan().tracked[index];
    let ahead_behind = &state.scan().ahead_behind[index];
    let describe = |landing| Merge::describe(project, state.sessions(), branches, branch, landing);
    if let Some(landing) = &ahead_behind.landing {
        return describe(landing).map(Some);
    }
    if ahead_behind.unmerged > 0 {
        return Ok(None);
    }

    let target_tip = ahead_behind.target.as_ref().and_then(|name| branches.tip(name));
    let is_current = |merge: &Merge| {
        let is_on_named_target = || {
            target_tip
                .is_none_or(|tip| project.repo.is_ancestor(&merge.commit, tip).unwrap_or(false))
        };
        merge.branch == *branch
            && tracked
                .tip
                .as_ref()
                .is_none_or(|tip| *tip == merge.tip && !tracked.is_where_it_began())
            && merge.is_still_there(project, branches)
            && (!is_target_named || is_on_named_target())
    };
    let mut stored = recorded::stored(project)?.into_iter().map(|event| event.merge);
    if let Some(merge) = stored.rfind(is_current) {
        return Ok(Some(merge));
    }

    // A remote's branch has no reflog of its commits, but a merge commit shows that it had some.
    let is_remote_branch = tracked.base.is_none()
        && matches!(
            tracked.reflog,
            ReflogSummary::Unknown | ReflogSummary::NothingCommitted { made_at: None }
        );
    if is_remote_branch
        && ahead_behind.ahead == 0
        && target_tip.is_some()
        && let (Some(tip), Some(target)) = (&tracked.tip, &ahead_behind.target)
    {
        let landing =
            Landing { on: target.clone(), tip: tip.clone(), work: tip.clone(), replayed: None };
        let merge = Merge::describe(project, state.sessions(), branches, branch, &landing)?;
        if merge.how == MergeMethod::MergeCommit {
            return Ok(Some(merge));
        }
    }
    Ok(None)
}

fn full_target_name(project: &Project, name: &str) -> Result<RefName> {
    project.repo.full_branch_name(name)?.ok_or_else(|| {
        Error::usage(format!("the target {name:?} is not a branch")).hint("see `git branch --all`")
    })
}

/// Returns the branch that a name stands for: itself, a session's, or one that has been deleted since it was seen.
pub(super) fn resolve_branch(
    project: &Project,
    sessions: &Sessions,
    name: &str,
) -> Result<BranchName> {
    let name = short_name(name);
    let branches = project.repo.branches()?;
    let watched: Vec<Watched> = match Store::open_existing(&project.state)? {
        Some(store) => store.watched_branches()?,
        None => Vec::new(),
    };
    let events = recorded::stored(project)?;
    let is_known = |branch: &BranchName| {
        branches.local_or_remote_tip(branch).is_some()
            || watched.iter().any(|seen| seen.branch == *branch)
            || events.iter().any(|event| event.merge.branch == *branch)
    };

    let session = sessions.all.iter().find(|session| session.name.as_str() == name);
    let session_branch = session.and_then(|session| session.checkout.branch.clone());
    let candidates = [
        Some(BranchName::from_short(name)),
        session_branch,
        Some(BranchName::from_short(format!("pcc/{name}"))),
    ];
    candidates.into_iter().flatten().find(is_known).ok_or_else(|| {
        Error::usage(format!(
            "there is no branch or session named {name:?}, and none was seen before"
        ))
        .hint("see `git branch --all`; a branch that is only on a remote needs `git fetch` first")
    })
}
