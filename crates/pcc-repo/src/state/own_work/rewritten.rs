//! Finds commits that a session has rewritten after they had landed. Only what the rewrite changed is left to land.

use std::collections::HashSet;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{CommitInfo, ReflogEntry, Repo};

use super::Query;
use super::excluded::base_with;
use crate::project::Project;
use crate::state::merges::copies::identity;
use crate::state::merges::landed::{self, Goal, Landed};
use crate::state::merges::reverts;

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
    amendments.retain(ReflogEntry::is_amend);
    let mut found = Vec::new();
    if amendments.is_empty() {
        return Ok(found);
    }
    for commit in project.repo.commits_in_range(tip, known)? {
        let mut form = &commit.id;
        for amendment in amendments.iter().rev() {
            if amendment.to != *form {
                continue;
            }
            let Some(earlier) = &amendment.from else { continue };
            if certain_landing(query, goal, earlier).is_some() {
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
/// content says so. If that matters, this returns the former tip of the branch that has landed.
pub fn beyond_recognition(query: Query, landings: &[Landed], base: &Oid) -> Result<Option<Oid>> {
    let Query { project, records, tip, onto, .. } = query;
    let repo = &project.repo;
    let is_held =
        |commit: &Oid| [tip, base].iter().any(|it| repo.is_ancestor(commit, it).unwrap_or(false));
    for landing in landings {
        let former = &landing.tip;
        let mut recorded = records.iter().filter(|it| it.landed.tip == *former);
        if is_held(former)
            || is_held(&landing.commit)
            || recorded.any(|it| is_held(&it.landed.commit))
        {
            break;
        }
        if are_forms_of_one_work(repo, former, tip)?
            && repo.merge_with_base(base, onto, tip)?
                != repo.merge_with_base(&base_with(repo, base, former)?, onto, tip)?
        {
            return Ok(Some(former.clone()));
        }
    }
    Ok(None)
}

/// Whether two tips have a file or a commit in common since they parted, as against being unrelated work.
fn are_forms_of_one_work(repo: &Repo, former: &Oid, present: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(former, present)? else { return Ok(false) };
    let paths = repo.paths_that_differ(&fork, former)?;
    let commits = |tip| repo.authored_commits_of_tips([tip], slice::from_ref(&fork));
    let former_commits = HashSet::<_>::from_iter(commits(former)?.iter().map(identity));
    Ok(repo.changes(&fork, present)?.iter().any(|it| paths.contains(&it.path))
        || repo.renames(former, present)?.iter().any(|(old, _)| paths.contains(old))
        || commits(present)?.iter().any(|it| former_commits.contains(&identity(it))))
}

/// Git's own rebase does not know a squash, and applies its commits again wherever the target has changed them
/// since. This returns the newest of such copies, if they change anything.
pub fn repeated(query: Query, landings: &[Landed], commits: &[CommitInfo]) -> Result<Option<Oid>> {
    let Query { project, line, tip, .. } = query;
    let repo = &project.repo;
    let has = |commit: &Oid, holder: &Oid| repo.is_ancestor(commit, holder).unwrap_or(false);
    let moves = line.moves(project);
    for landing in landings.iter().filter(|it| has(&it.commit, tip) && !has(&it.tip, tip)) {
        let mut rebases = moves.iter().filter(|it| it.is_git_rebase());
        if !rebases.any(|it| it.from.as_ref().is_some_and(|from| has(&landing.tip, from))) {
            continue;
        }
        let landed =
            repo.authored_commits_of_tips([&landing.tip], slice::from_ref(&landing.commit))?;
        let landed = HashSet::<_>::from_iter(landed.iter().map(identity));
        let mut copies = repo.authored_commits(commits)?;
        copies.retain(|it| it.parents.len() == 1 && landed.contains(&identity(it)));
        if let Some((first, last)) = copies.first().zip(copies.last())
            && repo.tree_of(&first.parents[0])? != last.tree
        {
            return Ok(Some(last.id.clone()));
        }
    }
    Ok(None)
}

/// How the goal has taken in a commit, by its records or its ancestry, unless it has reverted that.
pub fn certain_landing(
    Query { project, records, .. }: Query,
    goal: Goal,
    commit: &Oid,
) -> Option<Landed> {
    let landing = landed::of_tip(project, records, commit, goal).or_else(|| {
        // `git gc` may have taken the earlier form.
        let is_there = project.repo.is_ancestor(commit, goal.commit).unwrap_or(false);
        is_there.then(|| landed::of_ancestors(project, &[(commit, goal)]).remove(0))?
    });
    landing.filter(|it| !is_reverted(project, it, goal))
}

pub fn is_reverted(project: &Project, landing: &Landed, goal: Goal) -> bool {
    let revert = reverts::find_all(project, &[(landing, goal.commit)]).remove(0);
    revert.is_some_and(|it| it.is_declared)
}
