//! Finds landings of a session's branch by their content, where no record names them. It writes git objects, and
//! changes nothing else.
//!
//! The note at the top of `rewritten` explains the words of a query and of a landing.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{RangeFilter, ReflogEntry};

use super::Query;
use super::rewritten::{is_reverted, proven_landing};
use crate::state::merges::copies;
use crate::state::merges::landed::{self, Landed, TargetCommit};
use crate::state::merges::replay::{self, LandingSearch};

/// How many of a branch's newest commits are each tried as the end of a squash that nobody recorded.
const MAX_SQUASH_ENDS: usize = 200;
/// How many commits before the end of such a squash are each tried as the end of a landing that it takes back.
const MAX_TAKEN_BACK: usize = 20;
/// How many of the tips that a branch had before it was rewritten are each searched for.
const MAX_FORMER_TIPS: usize = 20;

/// What the destination's own history shows of the branch.
#[derive(Default)]
pub struct Unrecorded {
    /// Whether any of the destination's commits changed only files that the branch changed too. If none did, it has no
    /// copy of the branch's commits, and the search for those is skipped.
    pub may_have_copies: bool,
    /// The landing that includes the most of the branch's commits.
    pub landed: Option<Landed>,
    /// Whether the branch has gone on to revert a part of that landing, and has added nothing.
    pub is_partly_taken_back: bool,
    /// The landings of tips that the branch had before it was rewritten, newest first.
    pub of_former_tips: Vec<Landed>,
}

/// Searches the destination for landings of the branch. `fork` is the newest commit that the two share, and
/// `own_commits` are those that were made on the branch.
pub fn find(
    query: Query,
    destination: TargetCommit,
    fork: &Oid,
    own_commits: &[Oid],
) -> Result<Unrecorded> {
    let Query { project, tracked, tip, onto, .. } = query;
    let mut found = Unrecorded {
        of_former_tips: landings_of_former_tips(query, destination, own_commits)?,
        ..Unrecorded::default()
    };
    if fork == tip {
        return Ok(found);
    }
    let search = if fork == onto {
        LandingSearch::NoCandidates
    } else {
        replay::search_one(project, tip, onto)
    };
    found.may_have_copies = !matches!(search, LandingSearch::NoCandidates);
    found.landed = search.landed();
    // A branch that has merged its target may have the squash of its earlier commits in its own history.
    if found.landed.is_none() && (found.may_have_copies || tracked.has_made_merge_commit(project)) {
        found.landed = newest_landed_ancestor(query)?;
    }
    if let Some(landed) = &found.landed
        && let Some(earlier) = landing_taken_back(query, destination, landed)?
    {
        found.landed = Some(earlier);
        found.is_partly_taken_back = true;
    }
    Ok(found)
}

/// Returns the real landing, if `apparent` is of a commit that only reverts landed work. Such a commit appears to
/// have landed, since merging it adds nothing.
///
/// ```text
/// o---X---Y     the destination, where X and Y are the landing of A, one change each
///  \
///   A---R       the branch, where R takes back the second change
/// ```
///
/// Merging `R` into `o` gives the files of `X`, so `X` looks like its landing. But the real landing is that of `A`, and
/// `R` has yet to land.
fn landing_taken_back(
    query: Query,
    destination: TargetCommit,
    apparent: &Landed,
) -> Result<Option<Landed>> {
    let Query { project, records, onto, .. } = query;
    let repo = &project.repo;
    let ancestors = repo.first_parent_commits(&apparent.tip, onto, &BTreeSet::new())?;
    for (distance, ancestor) in ancestors.iter().enumerate().skip(1) {
        let mut landing = landed::find_for_tip(project, records, &ancestor.id, destination);
        if landing.is_none() && distance <= MAX_TAKEN_BACK {
            landing = replay::search_one(project, &ancestor.id, onto).landed();
        }
        let Some(landing) = landing else { continue };
        // If the ancestor landed before the apparent landing, the apparent one may well be real.
        if !repo.is_ancestor(&apparent.commit, &landing.commit)? {
            continue;
        }
        let with_later_commits =
            repo.merge_with_base(&landing.tip, &landing.commit, &apparent.tip)?;
        if with_later_commits != Some(repo.tree_of(&landing.commit)?) {
            return Ok(Some(landing));
        }
    }
    Ok(None)
}

/// Returns the landings of the tips that a rewritten branch once had, newest first. The search ends at the first
/// that is proven, since that one covers the tips before it.
fn landings_of_former_tips(
    query: Query,
    destination: TargetCommit,
    own_commits: &[Oid],
) -> Result<Vec<Landed>> {
    let Query { project, records, tracked, tip, onto, .. } = query;
    let reflog = tracked.reflog_entries(project);
    let mut landings = Vec::new();
    if !reflog.iter().any(ReflogEntry::is_rewrite) {
        return Ok(landings);
    }
    let mut seen = HashSet::new();
    let mut searches_left = MAX_FORMER_TIPS;
    for former in own_commits.iter().rev().filter(|commit| seen.insert(*commit)) {
        if let Some(landing) = proven_landing(query, destination, former) {
            landings.push(landing);
            break;
        }
        // A commit that the branch still has is no former tip. The test fails for one that `git gc` has pruned, which
        // cannot be searched for either.
        let is_searchable = matches!(project.repo.is_ancestor(former, tip), Ok(false));
        if searches_left == 0 || !is_searchable {
            continue;
        }
        searches_left -= 1;
        let Some(found) = replay::search_one(project, former, onto).landed() else {
            continue;
        };

        // The same change is someone else's if it came from another branch, or after this one had rewritten it.
        let is_from_other_branch = records.iter().any(|record| {
            record.landed.commit == found.commit && !own_commits.contains(&record.landed.tip)
        });
        let mut later_entries = reflog.iter().skip_while(|entry| entry.to != *former).skip(1);
        let rewrite = later_entries.find(|entry| entry.is_rewrite());
        let targets_commits =
            project.repo.first_parent_commits(&found.commit, former, &BTreeSet::new())?;
        let landed_at = targets_commits.first().map(|commit| commit.time);
        let came_after_rewrite = rewrite.is_some_and(|rewrite| Some(rewrite.time) < landed_at);
        if !is_from_other_branch
            && !came_after_rewrite
            && !is_reverted(project, &found, destination)
        {
            landings.push(found);
        }
    }
    Ok(landings)
}

/// Returns the landing of the newest commit below the tip at which a squash or a rebase merge ended. This finds the
/// landing of a branch that has gone on committing since.
fn newest_landed_ancestor(Query { project, tip, onto, .. }: Query) -> Result<Option<Landed>> {
    let commits = project.repo.first_parent_commits(tip, onto, &BTreeSet::new())?;
    let ends: Vec<_> =
        commits.iter().skip(1).take(MAX_SQUASH_ENDS).map(|commit| (&commit.id, onto)).collect();
    Ok(replay::search_all(project, &ends).into_iter().find_map(LandingSearch::landed))
}

/// Whether only equal content says that a landing is the branch's, and the branch has since reverted one of its
/// changes, which git's own merge would keep.
///
/// ```text
/// o---S        the destination, where S makes the same change as A
///  \
///   A---R      the branch, where R takes that change back
/// ```
///
/// If `S` is the squash of `A`, landing `R` should remove the change. If someone else made `S`, it should stay.
pub fn may_be_coincidence(
    Query { project, tracked, tip, .. }: Query,
    landed: &Landed,
) -> Result<bool> {
    let repo = &project.repo;
    if landed.tip == *tip || !tracked.own_commits(project).contains(&landed.tip) {
        return Ok(false);
    }

    let time_of_oldest = |tip: &Oid, since: &Oid| -> Result<_> {
        let newest_first = repo.first_parent_commits(tip, since, &BTreeSet::new())?;
        Ok(newest_first.last().map(|commit| commit.time))
    };
    let before = landed.before.as_ref().unwrap_or(&landed.commit);
    let landed_at = time_of_oldest(&landed.commit, before)?;
    let branch_continued_at = time_of_oldest(tip, &landed.tip)?;
    // The landing is real if the commit was still the branch's tip when it landed, or if the branch has taken it in.
    if landed_at < branch_continued_at || repo.is_ancestor(&landed.commit, tip)? {
        return Ok(false);
    }

    // It is real too if it has a copy of one of the branch's commits.
    let originals = repo.authored_commits_in_range(
        &landed.tip,
        slice::from_ref(&landed.commit),
        RangeFilter::All,
    )?;
    if copies::find(repo, &originals, &landed.commit, before)?.iter().any(Option::is_some) {
        return Ok(false);
    }

    // The doubt matters only if git's own merge gives other files than one that takes the landing for real.
    let git_merge =
        repo.merge_trees(repo.home_checkout().as_deref(), &[(&landed.commit, tip)])?.remove(0);
    Ok(git_merge.is_clean
        && repo.merge_with_base(&landed.tip, &landed.commit, tip)? != Some(git_merge.tree))
}
