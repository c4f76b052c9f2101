//! Finds commits that a session has rewritten after they had landed. Only what the rewrite changed is left to land.
//!
//! A [`Query`] asks about the commit `tip` of a session's branch, which `tracked` describes. The work is to go on top of
//! the commit `onto`, and `records` are the landings that git-pcc has stored. A `destination` is `onto` together with
//! the name of its branch.
//!
//! A [`Landed`] names two commits. Its `tip` is the branch's commit that was merged, and its `commit` is what that
//! became on the target. In the graphs of this folder, `A` is such a `tip`, `S` is its `commit`, and `A'` is a
//! rewritten `A`.

use std::slice;

use pcc_core::Oid;
use pcc_core::error::{OrLog, Result};
use pcc_git::{CommitInfo, ReflogEntry, Repo};

use super::Query;
use super::excluded::combine_bases;
use crate::project::Project;
use crate::state::merges::copies::{copy_key, copy_keys};
use crate::state::merges::landed::{self, Landed, TargetCommit};
use crate::state::merges::reverts;

/// A commit that was amended after it had landed.
pub struct Amended {
    /// The commit as the branch has it now.
    pub current: Oid,
    /// The earlier form of it that has landed.
    pub landed: Oid,
}

/// Returns the branch's commits that were amended after they had landed, oldest first. It skips the commits that
/// `left_out` reaches. The caller adds each landed form to the base, so that only the amendment lands.
///
/// ```text
/// o---S     the target, where S is the landing of A
/// |\
/// | A       only in the branch's reflog
///  \
///   A'      the branch, after `git commit --amend`
/// ```
pub fn amended_commits(
    query: Query,
    destination: TargetCommit,
    left_out: &[Oid],
) -> Result<Vec<Amended>> {
    let Query { project, tracked, tip, .. } = query;
    let mut amendments = tracked.reflog_entries(project);
    amendments.retain(ReflogEntry::is_amend);
    let mut found = Vec::new();
    if amendments.is_empty() {
        return Ok(found);
    }
    for commit in project.repo.commits_in_range(tip, left_out)? {
        if let Some(landed) = landed_earlier_form(query, destination, &commit.id, &amendments) {
            found.push(Amended { current: commit.id, landed });
        }
    }
    Ok(found)
}

/// Follows a commit back through the branch's amendments, and returns the first of its earlier forms that has landed.
fn landed_earlier_form(
    query: Query,
    destination: TargetCommit,
    commit: &Oid,
    amendments: &[ReflogEntry],
) -> Option<Oid> {
    let mut form = commit;
    for amendment in amendments.iter().rev() {
        if amendment.to == *form
            && let Some(earlier) = &amendment.from
        {
            if proven_landing(query, destination, earlier).is_some() {
                return Some(earlier.clone());
            }
            form = earlier;
        }
    }
    None
}

/// Returns a former tip of the branch that has landed, if the branch has been rewritten since and that affects what
/// lands. `landings` are those of its former tips, newest first, and `base` is where its own work starts so far.
///
/// ```text
/// o---S     the target, where S is the landing of A
/// |\
/// | A       only in the branch's reflog
///  \
///   B       the branch, after `git reset` and a new commit
/// ```
///
/// Nothing says whether `B` stands for `A`, nor whether what it lacks of `A` was dropped on purpose. So the caller adds
/// `A` to the base, and lands the difference only if the user confirms that with `--onto`.
pub fn landed_tip_before_rewrite(
    query: Query,
    landings: &[Landed],
    base: &Oid,
) -> Result<Option<Oid>> {
    let Query { project, tip, onto, .. } = query;
    let repo = &project.repo;
    for landing in landings {
        // The branch builds on this landing, which settles the older ones too.
        if is_accounted_for(query, landing, base) {
            return Ok(None);
        }
        // The branch may have been reset to begin other work. An older landing can still be related.
        let former_tip = &landing.tip;
        if !are_related_work(repo, former_tip, tip)? {
            continue;
        }
        let base_with_landing = combine_bases(repo, base, former_tip)?;
        let result_ignoring_it = repo.merge_with_base(base, onto, tip)?;
        let result_counting_it = repo.merge_with_base(&base_with_landing, onto, tip)?;
        if result_ignoring_it != result_counting_it {
            return Ok(Some(former_tip.clone()));
        }
    }
    Ok(None)
}

/// Whether the branch or its base contains a landing: the commit that was merged, or any that it became on the target.
fn is_accounted_for(
    Query { project, records, tip, .. }: Query,
    landing: &Landed,
    base: &Oid,
) -> bool {
    let is_contained = |commit: &Oid| {
        is_known_ancestor(&project.repo, commit, tip)
            || is_known_ancestor(&project.repo, commit, base)
    };
    // A record has the target's commit as it first was, which differs if the target has been rebased since.
    let mut its_records = records.iter().filter(|record| record.landed.tip == landing.tip);
    is_contained(&landing.tip)
        || is_contained(&landing.commit)
        || its_records.any(|record| is_contained(&record.landed.commit))
}

/// Whether, since two tips diverged, both have changed one file, or one has a copy of a commit of the other.
fn are_related_work(repo: &Repo, former: &Oid, present: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(former, present)? else { return Ok(false) };
    let former_paths = repo.paths_that_differ(&fork, former)?;
    let commits_since_fork = |tip| repo.authored_commits_of_tips([tip], slice::from_ref(&fork));
    let former_keys = copy_keys(&commits_since_fork(former)?);
    Ok(repo.changes(&fork, present)?.iter().any(|change| former_paths.contains(&change.path))
        || repo.renames(former, present)?.iter().any(|(old, _)| former_paths.contains(old))
        || commits_since_fork(present)?
            .iter()
            .any(|commit| former_keys.contains(&copy_key(commit))))
}

/// Returns the newest of `commits` that `git rebase` made from a commit that had landed, if such copies change
/// anything. The caller then lands the session only if the user confirms that with `--onto`.
///
/// ```text
/// o---S---T        the target, where S is the squash of A, and T changes that work
///  \       \
///   A       A'     the branch, before and after `git rebase`
/// ```
///
/// Git does not recognise `S` as `A`, so it applies `A` again. Landing `A'` would take back what `T` did.
pub fn newest_reapplied_commit(
    query: Query,
    landings: &[Landed],
    commits: &[CommitInfo],
) -> Result<Option<Oid>> {
    let Query { project, tracked, tip, .. } = query;
    let repo = &project.repo;
    let reflog = tracked.reflog_entries(project);
    for landing in landings {
        let has_moved_onto_the_landing = is_known_ancestor(repo, &landing.commit, tip)
            && !is_known_ancestor(repo, &landing.tip, tip);
        let rebased_the_landed_commits = |entry: &ReflogEntry| {
            entry.is_git_rebase()
                && entry
                    .from
                    .as_ref()
                    .is_some_and(|from| is_known_ancestor(repo, &landing.tip, from))
        };
        if !has_moved_onto_the_landing || !reflog.iter().any(rebased_the_landed_commits) {
            continue;
        }

        let originals =
            repo.authored_commits_of_tips([&landing.tip], slice::from_ref(&landing.commit))?;
        let landed_keys = copy_keys(&originals);
        let mut copies = repo.authored_commits(commits)?;
        copies
            .retain(|commit| commit.parents.len() == 1 && landed_keys.contains(&copy_key(commit)));
        // Copies that cancel each other out leave the files as they were before the first.
        if let (Some(first), Some(last)) = (copies.first(), copies.last())
            && repo.tree_of(&first.parents[0])? != last.tree
        {
            return Ok(Some(last.id.clone()));
        }
    }
    Ok(None)
}

/// Returns the landing of a commit that is on record, or that the destination has as an ancestor. Equal content is no
/// proof, so it is not tried here. A landing that the destination has reverted does not count.
pub fn proven_landing(query: Query, destination: TargetCommit, commit: &Oid) -> Option<Landed> {
    let Query { project, records, .. } = query;
    let mut landing = landed::find_for_tip(project, records, commit, destination);
    if landing.is_none() && is_known_ancestor(&project.repo, commit, destination.commit) {
        landing = landed::describe_ancestors(project, &[(commit, destination)]).remove(0);
    }
    landing.filter(|landing| !is_reverted(project, landing, destination))
}

/// Whether the destination has reverted a landing with a commit that says so.
pub fn is_reverted(project: &Project, landing: &Landed, destination: TargetCommit) -> bool {
    let revert = reverts::find_all(project, &[(landing, destination.commit)]).remove(0);
    revert.is_some_and(|revert| revert.is_declared)
}

/// Whether `descendant` reaches `commit`. A commit from a reflog or a record may have been pruned by `git gc`, which
/// makes the test fail. That counts as no, since git prunes nothing that a branch reaches.
pub fn is_known_ancestor(repo: &Repo, commit: &Oid, descendant: &Oid) -> bool {
    repo.is_ancestor(commit, descendant).or_trace("cannot test an old commit's ancestry")
        == Some(true)
}
