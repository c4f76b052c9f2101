//! Which branches have been merged, and how; and subscriptions to that.

use jiff::Timestamp;
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName};
use pcc_git::{Branches, ReflogSummary, short_name};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::background;
use crate::project::Project;
use crate::state::ahead_behind::Landing;
use crate::state::merges::replay::{self, How};
use crate::state::merges::scan;
pub use crate::state::merges::scan::MergeScan;
use crate::state::sessions::Sessions;

/// Of one session.
const MAX_SUBSCRIPTIONS: usize = 1000;

/// Stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Merge {
    pub branch: String,
    pub session: Option<SessionName>,
    pub target: String,
    pub how: How,
    /// The branch's commit that was merged.
    pub tip: Oid,
    /// The target's commit with which it was.
    pub commit: Oid,
    pub detected_at: Timestamp,
}

#[derive(Clone, Serialize)]
pub struct Event {
    pub id: i64,
    #[serde(flatten)]
    pub merge: Merge,
}

#[derive(Serialize)]
pub struct Check {
    pub branch: String,
    pub target: Option<String>,
    pub merged: bool,
    /// It could not be shown to be merged, yet merging it would change nothing.
    pub probably_merged: bool,
    /// It was merged, and its target has reverted that.
    pub reverted: bool,
    pub unmerged_commits: usize,
    pub merge: Option<Merge>,
}

#[derive(Serialize)]
pub struct Subscription {
    pub session: SessionName,
    pub branch: String,
    pub since: Timestamp,
}

impl Merge {
    /// False once its target has been moved back past it.
    pub fn is_still_there(&self, project: &Project, branches: &Branches) -> bool {
        branches
            .local_or_remote_tip(&self.target)
            .is_none_or(|tip| project.repo.is_ancestor(&self.commit, tip).unwrap_or(false))
    }
}

/// Returns the merges that nothing had noticed before.
pub fn reconcile(project: &Project, roster: &Sessions) -> Result<Vec<Event>> {
    MergeScan::take(project, &roster.all, None)?.record(project, roster)
}

/// Oldest first.
pub(crate) fn stored(project: &Project) -> Result<Vec<Event>> {
    let all = Store::open_existing(&project.state)?.map(|store| store.merges()).transpose()?;
    Ok(all.into_iter().flatten().map(|(id, merge)| Event { id, merge }).collect())
}

/// The newest, oldest first.
pub fn events(project: &Project, branch: Option<&str>, most: usize) -> Result<Vec<Event>> {
    reconcile(project, &Sessions::load(project)?)?;
    let mut all = stored(project)?;
    all.retain(|Event { merge, .. }| {
        branch.is_none_or(|it| {
            merge.branch == it || merge.session.as_ref().is_some_and(|name| name.as_str() == it)
        })
    });
    Ok(all.split_off(all.len().saturating_sub(most)))
}

/// The id of the newest event so far.
pub fn last_id(project: &Project) -> Result<i64> {
    Ok(stored(project)?.last().map_or(0, |it| it.id))
}

/// Fetches, and returns the events after that one, with the reason if the fetch failed.
pub fn poll(project: &Project, after: i64) -> Result<(Vec<Event>, Option<Error>)> {
    // A branch is noted before the fetch too, since that may prune it.
    reconcile(project, &Sessions::load(project)?)?;
    let failure = project.repo.fetch_all_remotes().err();
    let mut all = events(project, None, usize::MAX)?;
    all.retain(|it| it.id > after);
    Ok((all, failure))
}

/// The branch that a name stands for: itself, a session's, or one that has been deleted since it was seen.
fn branch_named(project: &Project, roster: &Sessions, name: &str) -> Result<String> {
    let branches = project.repo.branches()?;
    let name = short_name(name);
    let store = Store::open_existing(&project.state)?;
    let watched: Vec<scan::Watched> =
        store.map(|store| store.watched()).transpose()?.unwrap_or_default();
    let past = stored(project)?;
    let is_known = |it: &String| {
        branches.local_or_remote_tip(it).is_some()
            || watched.iter().any(|seen| seen.branch == *it)
            || past.iter().any(|event| event.merge.branch == *it)
    };
    let of_session = roster
        .all
        .iter()
        .find(|it| it.name.as_str() == name)
        .and_then(|it| it.checkout.branch.clone());
    [Some(name.to_owned()), of_session, Some(format!("pcc/{name}"))]
        .into_iter()
        .flatten()
        .find(is_known)
        .ok_or_else(|| {
            Error::usage(format!(
                "there is no branch or session named {name:?}, and none was seen before"
            ))
            .hint(
                "see `git branch --all`; a branch that is only on a remote needs `git fetch` first",
            )
        })
}

fn look_at(
    project: &Project,
    roster: &Sessions,
    name: &str,
    target: Option<&str>,
) -> Result<(Check, Option<scan::Watched>)> {
    let branch = branch_named(project, roster, name)?;
    let full_name = |name: &str| {
        project.repo.full_branch_name(name)?.ok_or_else(|| {
            Error::usage(format!("the target {name:?} is not a branch"))
                .hint("see `git branch --all`")
        })
    };
    let target = target.map(full_name).transpose()?;
    let survey = MergeScan::take(project, &roster.all, Some((&branch, target.clone())))?;
    survey.record(project, roster)?;
    let at = survey
        .tracked
        .iter()
        .rposition(|it| it.branch.as_ref() == Some(&branch))
        .unwrap_or_default();
    let line = &survey.tracked[at];
    let standing = &survey.ahead_behind[at];
    let goal = standing.target.as_ref().and_then(|name| Some((name, survey.branches.tip(name)?)));
    let describe =
        |landing: &Landing| scan::describe(project, roster, &survey.branches, &branch, landing);
    let is_this_one = |merge: &Merge| {
        let is_there = || {
            goal.filter(|_| target.is_some()).is_none_or(|(_, goal)| {
                project.repo.is_ancestor(&merge.commit, goal).unwrap_or(false)
            })
        };
        merge.branch == branch
            && line.tip.as_ref().is_none_or(|tip| *tip == merge.tip && !line.is_where_it_began())
            && merge.is_still_there(project, &survey.branches)
            && is_there()
    };
    let mut merge = standing.landing.as_ref().map(describe).transpose()?;
    if merge.is_none() && standing.unmerged == 0 {
        merge = stored(project)?.into_iter().map(|it| it.merge).rfind(is_this_one);
    }
    let is_a_remotes = line.base.is_none()
        && matches!(
            line.reflog,
            ReflogSummary::Unknown | ReflogSummary::NothingCommitted { made_at: None }
        );
    if merge.is_none()
        && standing.unmerged == 0
        && standing.ahead == 0
        && is_a_remotes
        && let Some((tip, (on, _))) = line.tip.as_ref().zip(goal)
    {
        // A remote's branch has no reflog of its commits, but a merge commit shows that it had some.
        merge = Some(describe(&Landing {
            on: on.clone(),
            tip: tip.clone(),
            work: tip.clone(),
            replayed: None,
        })?)
        .filter(|it| it.how == How::MergeCommit);
    }
    let is_doubtful = standing.unmerged > 0 && standing.behind > 0 && !standing.is_reverted;
    let doubtful = if is_doubtful { line.tip.as_ref().zip(goal) } else { None };
    let check = Check {
        target: merge
            .as_ref()
            .map(|it| it.target.clone())
            .or(standing.target.as_deref().map(|name| short_name(name).to_owned())),
        merged: merge.is_some(),
        probably_merged: doubtful
            .map_or(Ok(false), |(tip, (_, goal))| replay::adds_nothing(&project.repo, tip, goal))?,
        reverted: standing.is_reverted,
        unmerged_commits: standing.unmerged,
        branch,
        merge,
    };
    Ok((check, survey.watched(at)))
}

pub fn check(project: &Project, name: &str, target: Option<&str>) -> Result<Check> {
    let roster = Sessions::load(project)?;
    look_at(&project.with_snapshots()?, &roster, name, target).map(|(check, _)| check)
}

/// The current session is told once, when the branch is merged. If it has been already, the answer says so.
pub fn subscribe(project: &Project, name: &str, target: Option<&str>) -> Result<Check> {
    let roster = Sessions::load(project)?;
    let worktree = &roster.find(project, None)?.checkout.id;
    let (check, watched) = look_at(project, &roster, name, target)?;
    if let Some(watched) = watched.filter(|_| !check.merged) {
        let store = Store::open(&project.state)?;
        if store.subscriptions()?.iter().filter(|it| it.worktree == *worktree).count()
            >= MAX_SUBSCRIPTIONS
        {
            return Err(Error::usage(format!(
                "a session may have {MAX_SUBSCRIPTIONS} subscriptions"
            ))
            .hint("end some with `git pcc subscribe --cancel BRANCH`"));
        }
        store.atomically(|| {
            store
                .watch(&check.branch, &watched)
                .and_then(|()| store.subscribe(worktree, &check.branch))
        })?;
        project.state.stamp(background::SUBSCRIBED, Timestamp::now());
    }
    Ok(check)
}

/// False if there was no such subscription.
pub fn unsubscribe(project: &Project, name: &str) -> Result<bool> {
    let roster = Sessions::load(project)?;
    Store::open(&project.state)?.unsubscribe(
        &roster.find(project, None)?.checkout.id,
        &branch_named(project, &roster, name)?,
    )
}

pub fn subscriptions(project: &Project) -> Result<Vec<Subscription>> {
    let roster = Sessions::load(project)?;
    reconcile(project, &roster)?;
    let all = Store::open_existing(&project.state)?
        .map(|store| store.subscriptions())
        .transpose()?
        .into_iter()
        .flatten();
    Ok(all
        .filter_map(|it| {
            Some(Subscription {
                session: roster.with_id(&it.worktree, it.at)?.name.clone(),
                branch: it.branch,
                since: it.at,
            })
        })
        .collect())
}
