//! Landings that are on record, and where a target has each of them now. It only reads.

use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_git::{RangeFilter, Repo};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::copies;
use super::recorded::Merge;
use super::replay::How;
use crate::project::Project;

/// How many of a branch's latest rebases and amendments are searched for one that rewrote a landing.
const MAX_REWRITES: usize = 50;

/// The step by which a target took in a branch's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    /// The branch's commit that was merged.
    pub tip: Oid,
    pub how: How,
    /// The target's commit before the step, where that is known.
    pub before: Option<Oid>,
    /// The target's commit after the step.
    pub commit: Oid,
}

/// A landing that git-pcc made or noticed, or that a pull request reported. It may have been undone since.
pub struct Record {
    pub landed: Landed,
    /// The remote's branch that a pull request was merged into, which may not have been fetched yet.
    pub remote_target: Option<String>,
    /// The branch was rewritten after this tip, and its later form is what landed.
    pub was_rewritten: bool,
}

/// A commit of a target.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    pub commit: &'a Oid,
    /// The full name of the local branch whose reflog tells how the target has moved.
    pub branch: &'a str,
}

/// All records, however old, with the newest of each kind first. There are none if the database is
/// damaged, since `status` and `diff` must work without it.
pub fn records(project: &Project) -> Vec<Record> {
    read_records(project).unwrap_or_else(|error| {
        tracing::warn!("cannot read the past landings: {error}");
        Vec::new()
    })
}

fn read_records(project: &Project) -> Result<Vec<Record>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let mut records = Vec::new();
    for (tip, it) in store.landings()? {
        records.push(Record {
            landed: Landed {
                tip: Oid::parse(&tip)?,
                how: it.how,
                before: it.before,
                commit: it.commit,
            },
            remote_target: it.remote_target,
            was_rewritten: it.was_rewritten,
        });
    }
    let made = std::collections::HashSet::<_>::from_iter(
        records.iter().map(|it| (it.landed.tip.clone(), it.landed.commit.clone())),
    );
    for (_, Merge { tip, how, commit, .. }) in store.merges()?.into_iter().rev() {
        if !made.contains(&(tip.clone(), commit.clone())) {
            let landed = Landed { tip, how, before: None, commit };
            records.push(Record { landed, remote_target: None, was_rewritten: false });
        }
    }
    Ok(records)
}

/// Each landing as its goal has it now, or `None` where the goal does not have it.
pub fn locate_all(project: &Project, wanted: &[(&Landed, Goal)]) -> Vec<Option<Landed>> {
    // One that fails, as when `git gc` has taken an undone landing, counts as not there.
    let work = |wanted: &[&(&Landed, Goal)]| {
        in_parallel(wanted, |(landed, goal)| locate(&project.repo, landed, *goal).ok())
    };
    let found = project.state.cached("landings", wanted, |it| format!("{it:?}"), work);
    found.into_iter().map(Option::flatten).collect()
}

/// The newest recorded landing of exactly this commit that the goal has.
pub fn of_tip(project: &Project, records: &[Record], tip: &Oid, goal: Goal) -> Option<Landed> {
    let recorded = records.iter().filter(|it| it.landed.tip == *tip && !it.was_rewritten);
    let wanted: Vec<_> = recorded.map(|it| (&it.landed, goal)).collect();
    locate_all(project, &wanted).into_iter().flatten().next()
}

/// How each goal took in a commit that is one of its ancestors.
pub fn of_ancestors(project: &Project, wanted: &[(&Oid, Goal)]) -> Vec<Option<Landed>> {
    let describe = |(tip, goal): &&(&Oid, Goal)| {
        let (how, commit) = match project.repo.merge_commit_of(tip, goal.commit).ok()? {
            Some(merge) => (How::MergeCommit, merge),
            None => (How::FastForward, (*tip).clone()),
        };
        let landed = Landed { tip: (*tip).clone(), how, before: None, commit };
        Some(Landed { before: before(&project.repo, &landed, goal.branch).ok()?, ..landed })
    };
    let work = |wanted: &[&(&Oid, Goal)]| in_parallel(wanted, describe);
    project.state.cached("merged-ancestors", wanted, |it| format!("{it:?}"), work)
}

fn locate(repo: &Repo, landed: &Landed, goal: Goal) -> Result<Option<Landed>> {
    let landed = Landed { before: before(repo, landed, goal.branch)?, ..landed.clone() };
    if repo.is_ancestor(&landed.commit, goal.commit)? {
        return Ok(Some(landed));
    }
    if was_rewritten_on(repo, goal.branch, &landed.commit)
        && let Some(copy) = copy_of(repo, &landed, goal)?
    {
        return Ok(Some(copy));
    }
    folded_into(repo, &landed, goal)
}

/// The commit that the target was left at when its history was tidied, if that has all of the landing's changes.
fn folded_into(repo: &Repo, landed: &Landed, goal: Goal) -> Result<Option<Landed>> {
    let Some(before) = &landed.before else { return Ok(None) };
    let moves = repo.reflog_of(goal.branch);
    let mut later = moves.iter().skip_while(|it| it.to != landed.commit).take(MAX_REWRITES);
    let Some(rewrite) = later.find(|it| !repo.is_ancestor(&landed.commit, &it.to).unwrap_or(true))
    else {
        return Ok(None);
    };
    // After `git reset --soft`, the next commit has the changes.
    let next = later.next().filter(|it| rewrite.reason.starts_with("reset:") && it.adds_work());
    let commit = &next.unwrap_or(rewrite).to;
    let has_it = repo.is_ancestor(commit, goal.commit)?
        && repo.merge_with_base(before, commit, &landed.commit)? == Some(repo.tree_of(commit)?);
    if !has_it || rewrite.reason == "git-pcc: undo" {
        return Ok(None);
    }
    let before = repo.merge_base(&landed.commit, commit)?;
    Ok(Some(Landed { tip: landed.tip.clone(), how: How::Squash, before, commit: commit.clone() }))
}

/// The target's commit before a landing.
fn before(repo: &Repo, landed: &Landed, branch: &str) -> Result<Option<Oid>> {
    let Landed { tip, how, before, commit } = landed;
    match how {
        _ if before.is_some() => Ok(before.clone()),
        How::Squash | How::MergeCommit => repo.resolve(&format!("{commit}^")),
        How::Rebase => {
            let length = repo.count_commits(tip, slice::from_ref(commit))?;
            repo.resolve(&format!("{commit}~{length}"))
        }
        // Nothing in the history marks where a fast-forward began.
        How::FastForward => {
            let step = repo.reflog_of(branch).into_iter().find(|it| it.to == *commit);
            Ok(step.filter(|it| !it.adds_work() && !it.ends_a_rebase()).and_then(|it| it.from))
        }
    }
}

/// Whether the branch had the commit when it was rebased, as by `git pull --rebase`, or amended.
fn was_rewritten_on(repo: &Repo, branch: &str, commit: &Oid) -> bool {
    let moves = repo.reflog_of(branch).into_iter().rev();
    let rewrites = moves.filter(|it| it.ends_a_rebase() || it.is_amend());
    let mut earlier_tips = rewrites.take(MAX_REWRITES).filter_map(|it| it.from);
    earlier_tips.any(|tip| repo.is_ancestor(commit, &tip).unwrap_or(false))
}

/// The landing in its rewritten form, if the goal has a copy of every one of its commits.
fn copy_of(repo: &Repo, landed: &Landed, goal: Goal) -> Result<Option<Landed>> {
    let known: Vec<_> = landed.before.iter().chain([goal.commit]).cloned().collect();
    let mut originals = repo.authored_commits_in_range(&landed.commit, &known, RangeFilter::All)?;
    // A rebase drops the merge commit that landed the work. A merge commit inside the work has no
    // copy either, and what was resolved in it may be gone, so such a landing is not recognised here.
    originals.pop_if(|it| landed.how == How::MergeCommit && it.id == landed.commit);
    let copies = copies::find(repo, &originals, goal.commit, &landed.commit)?;
    let Some(copies) = copies.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    Ok(copies.first().zip(copies.last()).map(|(first, last)| Landed {
        tip: landed.tip.clone(),
        how: if landed.how == How::Squash { How::Squash } else { How::Rebase },
        before: first.parents.first().cloned(),
        commit: last.id.clone(),
    }))
}
