//! Finds commits that a session has rewritten after they had landed. Only what the rewrite changed is left to land.

use std::collections::HashSet;
use std::slice;

use super::Query;
use super::excluded::base_with;
use crate::error::Result;
use crate::git::RefMove;
use crate::model::Oid;
use crate::ops::merges::landed::{self, Goal, Landed};
use crate::ops::merges::reverts;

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
/// the session has dropped that work on purpose. If that matters, this returns the base that has the landing.
pub fn beyond_recognition(query: Query, goal: Goal, base: &Oid) -> Result<Option<Oid>> {
    let Query { project, records, line, tip, onto, .. } = query;
    let repo = &project.repo;
    let moves = line.moves(project);
    let rewrites = moves
        .iter()
        .filter(|it| it.reason.starts_with("reset:") || it.reason.contains("(finish): "));
    let left_behind = Vec::from_iter(rewrites.filter_map(|it| it.from.as_ref()));
    if left_behind.is_empty() {
        return Ok(None);
    }
    let is_held =
        |commit: &Oid| [tip, base].iter().any(|it| repo.is_ancestor(commit, it).unwrap_or(false));
    let paths = |from: &Oid, to: &Oid| {
        Result::Ok(HashSet::<_>::from_iter(repo.changes(from, to)?.into_iter().map(|it| it.path)))
    };
    for earlier in line.own_commits(project).iter().rev() {
        let recorded = Vec::from_iter(records.iter().filter(|it| it.landed.tip == *earlier));
        if recorded.is_empty() && !left_behind.contains(&earlier) {
            continue;
        }
        let Some(landing) = landing_of(query, goal, earlier) else { continue };
        if is_held(earlier)
            || is_held(&landing.commit)
            || recorded.iter().any(|it| is_held(&it.landed.commit))
        {
            return Ok(None);
        }
        let with_landing = base_with(repo, base, earlier)?;
        let is_other_work = paths(base, &with_landing)?.is_disjoint(&paths(base, tip)?);
        let matters = !is_other_work
            && repo.merge_on(base, onto, tip)? != repo.merge_on(&with_landing, onto, tip)?;
        return Ok(matters.then_some(with_landing));
    }
    Ok(None)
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
    landing.filter(|landing| {
        let revert = reverts::find_all(project, slice::from_ref(&(landing, goal.commit))).remove(0);
        revert.is_none_or(|it| !it.is_declared)
    })
}
