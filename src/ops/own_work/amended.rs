//! Finds commits that were amended after they had landed. Only what the amendment changed is left to land.

use std::slice;

use super::Query;
use crate::error::Result;
use crate::git::RefMove;
use crate::model::Oid;
use crate::ops::merges::landed::{self, Goal};
use crate::ops::merges::reverts;

pub struct Amended {
    /// The commit as the branch has it.
    pub now: Oid,
    /// The form of it that has landed.
    pub landed: Oid,
}

/// Among the commits of the branch that none of `known` has, oldest first.
pub fn find(query: Query, goal: Goal, known: &[Oid]) -> Result<Vec<Amended>> {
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
            if has_landed(query, goal, earlier) {
                found.push(Amended { now: commit.id.clone(), landed: earlier.clone() });
                break;
            }
            form = earlier;
        }
    }
    Ok(found)
}

/// Whether the goal has taken in a commit, in any form, and has not reverted that.
fn has_landed(Query { project, records, .. }: Query, goal: Goal, commit: &Oid) -> bool {
    let recorded = records.iter().filter(|it| it.landed.tip == *commit && !it.was_rewritten);
    let located =
        landed::locate_all(project, &Vec::from_iter(recorded.map(|it| (&it.landed, goal))));
    let landing = located.into_iter().flatten().next().or_else(|| {
        // `git gc` may have taken the earlier form.
        let is_there = project.repo.is_ancestor(commit, goal.commit).unwrap_or(false);
        is_there.then(|| landed::of_ancestors(project, &[(commit, goal)]).remove(0))?
    });
    landing.is_some_and(|landing| {
        let revert =
            reverts::find_all(project, slice::from_ref(&(&landing, goal.commit))).remove(0);
        revert.is_none_or(|it| !it.is_declared)
    })
}
