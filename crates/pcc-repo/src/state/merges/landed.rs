//! Loads the landings that are on record, and finds where a target has each of them now. It only reads.

use std::collections::HashSet;
use std::slice;

use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::{BranchName, Oid, RefName};
use pcc_git::{RangeFilter, ReflogEntry, Repo};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::copies;
use super::recorded::Merge;
use super::replay::MergeMethod;
use crate::project::Project;

/// How many of a branch's latest rebases and amendments are searched for one that rewrote a landing.
const MAX_REWRITES: usize = 50;
/// How a landing's entry in the target's reflog begins.
pub const LANDING_REASON: &str = "git-pcc: land";

/// The step by which a target took in a branch's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    /// The branch's commit that was merged.
    pub tip: Oid,
    pub how: MergeMethod,
    /// The target's commit before the step, where that is known.
    pub before: Option<Oid>,
    /// The target's commit after the step.
    pub commit: Oid,
}

/// A landing that git-pcc made or noticed, or that a pull request reported. It may have been undone since.
pub struct LandingRecord {
    pub landed: Landed,
    /// The remote's branch that a pull request was merged into, which may not have been fetched yet.
    pub remote_target: Option<BranchName>,
    /// Whether the branch was rewritten after this tip, so that its later form is what landed.
    pub was_rewritten: bool,
}

impl LandingRecord {
    /// Whether exactly this commit is what landed.
    pub(crate) fn is_landing_of(&self, tip: &Oid) -> bool {
        self.landed.tip == *tip && !self.was_rewritten
    }
}

/// A commit of a target, in whose history landings are looked for.
#[derive(Clone, Copy, Debug)]
pub struct TargetCommit<'a> {
    pub commit: &'a Oid,
    /// The full name of the local branch whose reflog tells how the target has moved.
    pub branch: &'a RefName,
}

/// Returns all records, however old, with the newest of each kind first. There are none if the database is damaged,
/// since `status` and `diff` must work without it.
pub fn load_records(project: &Project) -> Vec<LandingRecord> {
    read_records(project).or_log("cannot read the past landings").unwrap_or_default()
}

fn read_records(project: &Project) -> Result<Vec<LandingRecord>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let mut records = Vec::new();
    let mut tips_and_commits = HashSet::new();
    for (tip, stored) in store.landings()? {
        let tip = Oid::parse(&tip)?;
        tips_and_commits.insert((tip.clone(), stored.commit.clone()));
        records.push(LandingRecord {
            landed: Landed { tip, how: stored.how, before: stored.before, commit: stored.commit },
            remote_target: stored.remote_target.map(BranchName::from_short),
            was_rewritten: stored.was_rewritten,
        });
    }

    // A merge that was only noticed says less, so it is used only where no landing describes it.
    for (_, Merge { tip, how, commit, .. }) in store.merges()?.into_iter().rev() {
        if !tips_and_commits.contains(&(tip.clone(), commit.clone())) {
            let landed = Landed { tip, how, before: None, commit };
            records.push(LandingRecord { landed, remote_target: None, was_rewritten: false });
        }
    }
    Ok(records)
}

/// Returns each landing as its target has it now, or `None` where the target does not have it.
pub fn locate_all(project: &Project, queries: &[(&Landed, TargetCommit)]) -> Vec<Option<Landed>> {
    // A search that fails, as when `git gc` has deleted an undone landing, counts as finding nothing.
    let locate_uncached = |queries: &[&(&Landed, TargetCommit)]| {
        in_parallel(queries, |(landed, target)| locate(&project.repo, landed, *target).ok())
    };
    let found =
        project.state.cached("landings", queries, |query| format!("{query:?}"), locate_uncached);
    found.into_iter().map(Option::flatten).collect()
}

/// Returns the newest recorded landing of exactly this commit that the target has.
pub fn find_for_tip(
    project: &Project,
    records: &[LandingRecord],
    tip: &Oid,
    target: TargetCommit,
) -> Option<Landed> {
    let recorded = records.iter().filter(|record| record.is_landing_of(tip));
    let queries: Vec<_> = recorded.map(|record| (&record.landed, target)).collect();
    locate_all(project, &queries).into_iter().flatten().next()
}

/// Returns how each target took in a commit that is one of its ancestors.
pub fn describe_ancestors(
    project: &Project,
    queries: &[(&Oid, TargetCommit)],
) -> Vec<Option<Landed>> {
    let describe_uncached = |queries: &[&(&Oid, TargetCommit)]| {
        in_parallel(queries, |(tip, target)| describe_ancestor(&project.repo, tip, *target).ok())
    };
    project.state.cached(
        "merged-ancestors",
        queries,
        |query| format!("{query:?}"),
        describe_uncached,
    )
}

fn describe_ancestor(repo: &Repo, tip: &Oid, target: TargetCommit) -> Result<Landed> {
    let (how, commit) = match repo.merge_commit_of(tip, target.commit)? {
        Some(merge) => (MergeMethod::MergeCommit, merge),
        None => (MergeMethod::FastForward, tip.clone()),
    };
    let mut landed = Landed { tip: tip.clone(), how, before: None, commit };
    landed.before = target_commit_before(repo, &landed, target.branch)?;
    Ok(landed)
}

/// Looks for a landing in a target's history: as it was made, as a copy, or squashed together with other commits.
fn locate(repo: &Repo, landed: &Landed, target: TargetCommit) -> Result<Option<Landed>> {
    let before = target_commit_before(repo, landed, target.branch)?;
    let landed = Landed { before, ..landed.clone() };
    if repo.is_ancestor(&landed.commit, target.commit)? {
        return Ok(Some(landed));
    }
    if was_rewritten_on(repo, target.branch, &landed.commit)
        && let Some(copy) = find_copy(repo, &landed, target)?
    {
        return Ok(Some(copy));
    }
    find_later_squash(repo, &landed, target)
}

/// Looks at the commit that the target was left at when its history was rewritten. If that has all of the landing's
/// changes, it is returned as a squash.
fn find_later_squash(repo: &Repo, landed: &Landed, target: TargetCommit) -> Result<Option<Landed>> {
    let Some(before) = &landed.before else { return Ok(None) };
    let reflog = repo.reflog_of(target.branch);
    // One move of the target may have landed a whole batch, of which this landing is a part.
    let is_the_landing = |entry: &ReflogEntry| {
        entry.to == landed.commit
            || entry.reason.starts_with(LANDING_REASON)
                && repo.is_ancestor(&landed.commit, &entry.to).unwrap_or(false)
    };
    let mut since_landing =
        reflog.iter().skip_while(|entry| !is_the_landing(entry)).take(MAX_REWRITES);
    let has_landing = |tip: &Oid| repo.is_ancestor(&landed.commit, tip).unwrap_or(true);
    let Some(rewrite) = since_landing.find(|entry| !has_landing(&entry.to)) else {
        return Ok(None);
    };
    let commit = match since_landing.next() {
        // After `git reset --soft`, the next commit has the changes.
        Some(next) if rewrite.reason.starts_with("reset:") && next.adds_work() => &next.to,
        _ => &rewrite.to,
    };

    // The commit has the landing's changes if merging them in again changes nothing.
    let has_changes = repo.is_ancestor(commit, target.commit)?
        && repo.merge_with_base(before, commit, &landed.commit)? == Some(repo.tree_of(commit)?);
    if !has_changes || rewrite.reason == "git-pcc: undo" {
        return Ok(None);
    }
    let before = repo.merge_base(&landed.commit, commit)?;
    Ok(Some(Landed {
        tip: landed.tip.clone(),
        how: MergeMethod::Squash,
        before,
        commit: commit.clone(),
    }))
}

/// Returns the commit that the target `branch` was at before a landing, if that can be told.
fn target_commit_before(repo: &Repo, landed: &Landed, branch: &RefName) -> Result<Option<Oid>> {
    let Landed { tip, how, before, commit } = landed;
    if before.is_some() {
        return Ok(before.clone());
    }
    match how {
        MergeMethod::Squash | MergeMethod::MergeCommit => repo.resolve(&format!("{commit}^")),
        MergeMethod::Rebase => {
            let length = repo.count_commits(tip, slice::from_ref(commit))?;
            repo.resolve(&format!("{commit}~{length}"))
        }
        // Nothing in the history marks where a fast-forward began, so only the reflog can tell.
        MergeMethod::FastForward => {
            match repo.reflog_of(branch).into_iter().find(|entry| entry.to == *commit) {
                Some(entry) if !entry.adds_work() && !entry.ends_a_rebase() => Ok(entry.from),
                _ => Ok(None),
            }
        }
    }
}

/// Whether the branch had the commit when it was rebased, as by `git pull --rebase`, or amended.
fn was_rewritten_on(repo: &Repo, branch: &RefName, commit: &Oid) -> bool {
    let newest_first = repo.reflog_of(branch).into_iter().rev();
    let rewrites = newest_first.filter(|entry| entry.ends_a_rebase() || entry.is_amend());
    let mut earlier_tips = rewrites.take(MAX_REWRITES).filter_map(|entry| entry.from);
    earlier_tips.any(|tip| repo.is_ancestor(commit, &tip).unwrap_or(false))
}

/// Returns the landing in its rewritten form, if the target has a copy of every one of its commits.
fn find_copy(repo: &Repo, landed: &Landed, target: TargetCommit) -> Result<Option<Landed>> {
    let known: Vec<_> = landed.before.iter().chain([target.commit]).cloned().collect();
    let mut originals = repo.authored_commits_in_range(&landed.commit, &known, RangeFilter::All)?;
    // A rebase drops the merge commit that landed the work. A merge commit inside the work has no
    // copy either, and what was resolved in it may be gone, so such a landing is not recognised here.
    originals.pop_if(|last| landed.how == MergeMethod::MergeCommit && last.id == landed.commit);

    let copies = copies::find(repo, &originals, target.commit, &landed.commit)?;
    let Some(copies) = copies.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let (Some(first), Some(last)) = (copies.first(), copies.last()) else { return Ok(None) };
    Ok(Some(Landed {
        tip: landed.tip.clone(),
        how: if landed.how == MergeMethod::Squash {
            MergeMethod::Squash
        } else {
            MergeMethod::Rebase
        },
        before: first.parents.first().cloned(),
        commit: last.id.clone(),
    }))
}
