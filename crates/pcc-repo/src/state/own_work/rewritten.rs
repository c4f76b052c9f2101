//! Finds commits that a session has rewritten after they had landed. Only what the rewrite changed is left to land.

use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{CommitInfo, ReflogEntry, Repo};

use super::Query;
use super::excluded::combine_bases;
use crate::project::Project;
use crate::state::merges::copies::{identities, identity};
use crate::state::merges::landed::{self, Landed, TargetCommit};
use crate::state::merges::reverts;

/// A commit that was amended after it had landed.
pub struct Amended {
    /// The commit as the branch has it now.
    pub current: Oid,
    /// The earlier form of it that has landed.
    pub landed: Oid,
}

/// Returns the branch's commits that were amended after they had landed, oldest first. Commits that `known` reaches
/// are skipped.
pub fn amended_commits(query: Query, goal: TargetCommit, known: &[Oid]) -> Result<Vec<Amended>> {
    let Query { project, tracked, tip, .. } = query;
    let mut amendments = tracked.reflog_entries(project);
    amendments.retain(ReflogEntry::is_amend);
    let mut found = Vec::new();
    if amendments.is_empty() {
        return Ok(found);
    }
    for commit in project.repo.commits_in_range(tip, known)? {
        // Follow the commit back through its amendments, until one of its earlier forms has landed.
        let mut form = &commit.id;
        for amendment in amendments.iter().rev() {
            if amendment.to != *form {
                continue;
            }
            let Some(earlier) = &amendment.from else { continue };
            if certain_landing(query, goal, earlier).is_some() {
                found.push(Amended { current: commit.id.clone(), landed: earlier.clone() });
                break;
            }
            form = earlier;
        }
    }
    Ok(found)
}

/// Returns a landed former tip of the branch, if the branch has been rewritten since and that affects what lands.
///
/// After a reset or an interactive rebase, nothing says which commit stands for a landed one, nor whether the session
/// dropped that work on purpose. It is also uncertain that a commit has landed if only its content says so.
pub fn landed_tip_before_rewrite(
    query: Query,
    landings: &[Landed],
    base: &Oid,
) -> Result<Option<Oid>> {
    let Query { project, records, tip, onto, .. } = query;
    let repo = &project.repo;
    let is_in_history = |commit: &Oid| {
        [tip, base].iter().any(|descendant| repo.is_ancestor(commit, descendant).unwrap_or(false))
    };
    for landing in landings {
        let former_tip = &landing.tip;
        let mut its_records = records.iter().filter(|record| record.landed.tip == *former_tip);
        if is_in_history(former_tip)
            || is_in_history(&landing.commit)
            || its_records.any(|record| is_in_history(&record.landed.commit))
        {
            break;
        }
        if !are_related_work(repo, former_tip, tip)? {
            continue;
        }
        let if_not_landed = repo.merge_with_base(base, onto, tip)?;
        let if_landed = repo.merge_with_base(&combine_bases(repo, base, former_tip)?, onto, tip)?;
        if if_not_landed != if_landed {
            return Ok(Some(former_tip.clone()));
        }
    }
    Ok(None)
}

/// Whether two tips have changed a file in common, or have a commit's identity in common, since they diverged.
fn are_related_work(repo: &Repo, former: &Oid, present: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(former, present)? else { return Ok(false) };
    let paths = repo.paths_that_differ(&fork, former)?;
    let commits = |tip| repo.authored_commits_of_tips([tip], slice::from_ref(&fork));
    let former_commits = identities(&commits(former)?);
    Ok(repo.changes(&fork, present)?.iter().any(|change| paths.contains(&change.path))
        || repo.renames(former, present)?.iter().any(|(old, _)| paths.contains(old))
        || commits(present)?.iter().any(|commit| former_commits.contains(&identity(commit))))
}

/// Returns the newest commit that `git rebase` made from a commit that had landed, if such copies change anything.
///
/// Git does not recognise a squash, and applies its commits again wherever the target has changed them since.
pub fn newest_reapplied_commit(
    query: Query,
    landings: &[Landed],
    commits: &[CommitInfo],
) -> Result<Option<Oid>> {
    let Query { project, tracked, tip, .. } = query;
    let repo = &project.repo;
    let is_ancestor = |commit: &Oid, of: &Oid| repo.is_ancestor(commit, of).unwrap_or(false);
    let reflog = tracked.reflog_entries(project);
    for landing in landings {
        if !is_ancestor(&landing.commit, tip) || is_ancestor(&landing.tip, tip) {
            continue;
        }
        let was_rebased_by_git = reflog.iter().any(|entry| {
            entry.is_git_rebase()
                && entry.from.as_ref().is_some_and(|from| is_ancestor(&landing.tip, from))
        });
        if !was_rebased_by_git {
            continue;
        }

        let landed =
            repo.authored_commits_of_tips([&landing.tip], slice::from_ref(&landing.commit))?;
        let landed = identities(&landed);
        let mut copies = repo.authored_commits(commits)?;
        copies.retain(|commit| commit.parents.len() == 1 && landed.contains(&identity(commit)));
        if let (Some(first), Some(last)) = (copies.first(), copies.last())
            && repo.tree_of(&first.parents[0])? != last.tree
        {
            return Ok(Some(last.id.clone()));
        }
    }
    Ok(None)
}

/// Returns the landing of a commit that a record or the goal's ancestry proves, unless the goal has reverted it.
pub fn certain_landing(query: Query, goal: TargetCommit, commit: &Oid) -> Option<Landed> {
    let Query { project, records, .. } = query;
    let mut landing = landed::find_for_tip(project, records, commit, goal);
    // The test of ancestry fails if `git gc` has pruned the commit.
    if landing.is_none() && project.repo.is_ancestor(commit, goal.commit).unwrap_or(false) {
        landing = landed::describe_ancestors(project, &[(commit, goal)]).remove(0);
    }
    landing.filter(|landing| !is_reverted(project, landing, goal))
}

/// Whether the goal has reverted a landing with a commit that says so.
pub fn is_reverted(project: &Project, landing: &Landed, goal: TargetCommit) -> bool {
    let revert = reverts::find_all(project, &[(landing, goal.commit)]).remove(0);
    revert.is_some_and(|revert| revert.is_declared)
}
