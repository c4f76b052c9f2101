//! Finds commits that a session has rewritten after they had landed. Only what the rewrite changed is left to land.

use std::collections::HashSet;

use super::Query;
use super::excluded::base_with;
use crate::error::Result;
use crate::git::{RefMove, Repo};
use crate::model::Oid;
use crate::ops::Project;
use crate::ops::merges::landed::{self, Goal, Landed};
use crate::ops::merges::{replay, reverts};

/// How many of a branch's earlier forms are each searched for on the target, where no landing is on record.
const MAX_SEARCHES: usize = 10;

pub struct Amended {
    /// The commit as the branch has it.
    pub now: Oid,
    /// The form of it that has landed.
    pub landed: Oid,
}

/// The amended ones among the commits of the branch that none of `known` has, oldest first.
pub fn amended(query: Query, goal: Goal, known: &[Oid]) -> Result<Vec<Amended>> {
    let Query { project, line, tip, .. } = query;
    let mut amendments = line.moves(project);
    amendments.retain(RefMove::is_an_amendment);
    let mut found = Vec::new();
    if amendments.is_empty() {
        return Ok(found);
    }
    for commit in project.repo.commits_to_replay(tip, known)? {
        let mut form = &commit.id;
        for amendment in amendments.iter().rev() {
            let Some(earlier) = amendment.from.as_ref().filter(|_| amendment.to == *form) else {
                continue;
            };
            if landing_of(query, goal, earlier).is_some() {
                found.push(Amended { now: commit.id.clone(), landed: earlier.clone() });
                break;
            }
            form = earlier;
        }
    }
    Ok(found)
}

/// After a reset or an interactive rebase, nothing says which commit stands for a landed one, nor whether
/// the session has dropped that work on purpose. Nor is it certain that a commit has landed if only its
/// content says so. If that matters, this returns the earlier form of the branch that has landed.
pub fn beyond_recognition(query: Query, goal: Goal, base: &Oid) -> Result<Option<Oid>> {
    let Query { project, records, line, tip, onto, .. } = query;
    let repo = &project.repo;
    let left_behind = line.rewritten_tips(project);
    if left_behind.is_empty() {
        return Ok(None);
    }
    let is_held =
        |commit: &Oid| [tip, base].iter().any(|it| repo.is_ancestor(commit, it).unwrap_or(false));
    let mut searches_left = MAX_SEARCHES;
    for earlier in line.own_commits(project).iter().rev() {
        let recorded = Vec::from_iter(records.iter().filter(|it| it.landed.tip == *earlier));
        if recorded.is_empty() && !left_behind.contains(earlier) {
            continue;
        }
        let mut landing = landing_of(query, goal, earlier);
        let is_certain = landing.is_some();
        if !is_certain && searches_left > 0 {
            searches_left -= 1;
            let found = replay::search_all(project, &[(earlier, goal.commit)]).remove(0).landed();
            landing = found.filter(|it| !is_reverted(project, it, goal));
        }
        let Some(landing) = landing else { continue };
        if is_held(earlier)
            || is_held(&landing.commit)
            || recorded.iter().any(|it| is_held(&it.landed.commit))
        {
            return Ok(None);
        }
        let with_landing = base_with(repo, base, earlier)?;
        if change_the_same_files(repo, earlier, tip)?
            && repo.merge_on(base, onto, tip)? != repo.merge_on(&with_landing, onto, tip)?
        {
            return Ok(Some(earlier.clone()));
        }
        // A form that only seems to have landed may be what is left of an earlier one that did.
        if is_certain {
            break;
        }
    }
    Ok(None)
}

/// Whether two commits have both changed some file since they parted.
fn change_the_same_files(repo: &Repo, one: &Oid, other: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(one, other)? else { return Ok(false) };
    let paths = HashSet::<_>::from_iter(repo.changes(&fork, one)?.into_iter().map(|it| it.path));
    Ok(repo.changes(&fork, other)?.iter().any(|it| paths.contains(&it.path)))
}

/// How the goal has taken in a commit, in any form, unless it has reverted that.
fn landing_of(Query { project, records, .. }: Query, goal: Goal, commit: &Oid) -> Option<Landed> {
    let recorded = records.iter().filter(|it| it.landed.tip == *commit && !it.was_rewritten);
    let located =
        landed::locate_all(project, &Vec::from_iter(recorded.map(|it| (&it.landed, goal))));
    let landing = located.into_iter().flatten().next().or_else(|| {
        // `git gc` may have taken the earlier form.
        let is_there = project.repo.is_ancestor(commit, goal.commit).unwrap_or(false);
        is_there.then(|| landed::of_ancestors(project, &[(commit, goal)]).remove(0))?
    });
    landing.filter(|it| !is_reverted(project, it, goal))
}

fn is_reverted(project: &Project, landing: &Landed, goal: Goal) -> bool {
    let revert = reverts::find_all(project, &[(landing, goal.commit)]).remove(0);
    revert.is_some_and(|it| it.is_declared)
}
