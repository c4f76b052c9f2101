//! Finds a squash or a rebase merge by making it again: some commits of the target must give exactly the tree that
//! merging the branch into their parent gives. This test never takes an unmerged branch for a merged one.
//!
//! ```text
//! o---T---S---U     the target, whose `target_tip` is U
//!  \
//!   A---B           the branch, whose `tip` is B
//! ```
//!
//! If merging `B` into `T` gives the tree of `S`, then `S` is the squash of the branch. A rebase merge is found in the
//! same way, with several commits in the place of `S`.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_git::{Change, CommitInfo, Repo, TreeMerge};
use pcc_merge::Allowed;
use serde::{Deserialize, Serialize};

use super::landed::Landed;
use crate::merging::unmerged::{self, Resolution};
use crate::project::Project;

/// How many ranges of the target's commits are tried. The oldest are, since a branch is usually merged soon.
const MAX_TRIES: usize = 2000;
/// How many conflicting merges are tried with the structural merge.
const MAX_STRUCTURAL_TRIES: usize = 20;

/// How many of the target's commits that delete one of the branch's files are examined for renames.
const MAX_RENAME_SEARCHES: usize = 20;

/// The way in which a branch was merged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    MergeCommit,
    FastForward,
    /// A squash, or a rebase of a single commit, which looks the same.
    Squash,
    Rebase,
}

/// What a target's history shows of a branch.
#[derive(Clone, Serialize, Deserialize)]
pub enum LandingSearch {
    Found(Landed),
    NotFound,
    /// None of the target's commits changed only files that the branch changed, so no part of it is there.
    NoCandidates,
}

impl LandingSearch {
    pub fn landed(self) -> Option<Landed> {
        if let Self::Found(landed) = self { Some(landed) } else { None }
    }
}

/// Searches for the landing of each pair of a branch's tip and a target's tip, neither of which has the other.
pub fn search_all(project: &Project, pairs: &[(&Oid, &Oid)]) -> Vec<LandingSearch> {
    // A search that fails, as in a shallow clone, counts as not merged.
    let search_uncached = |pairs: &[&(&Oid, &Oid)]| {
        in_parallel(pairs, |(tip, target_tip)| {
            search(&project.repo, tip, target_tip).or_trace("cannot search for a squash")
        })
    };
    let key = |(tip, target_tip): &(&Oid, &Oid)| format!("{tip} {target_tip}");
    let results = project.state.cached("squashes", pairs, key, search_uncached);
    results.into_iter().map(|result| result.unwrap_or(LandingSearch::NotFound)).collect()
}

/// Like [`search_all`], for one pair.
pub(crate) fn search_one(project: &Project, tip: &Oid, target_tip: &Oid) -> LandingSearch {
    search_all(project, &[(tip, target_tip)]).remove(0)
}

/// Returns the target's commits that changed only the branch's `paths`, under whichever names those files now have.
/// They are newest first. With `follows_renames`, the search is made once more if some of the files have new names.
fn commits_within_paths(
    repo: &Repo,
    tip: &Oid,
    target_tip: &Oid,
    mut paths: BTreeSet<PathBuf>,
    follows_renames: bool,
) -> Result<Vec<CommitInfo>> {
    let mut commits = repo.first_parent_commits(target_tip, tip, &paths)?;
    commits.retain(|commit| !commit.parents.is_empty());
    let diffs: Vec<_> = commits.iter().map(|commit| (&commit.parents[0], &commit.id)).collect();
    let changes = repo.changes_for_pairs(&diffs)?;

    if follows_renames {
        let is_deletion = |change: &Change| change.new_mode == 0 && paths.contains(&change.path);
        let deleting =
            commits.iter().zip(&changes).filter(|(_, changes)| changes.iter().any(is_deletion));
        let mut new_names = Vec::new();
        for (commit, _) in deleting.take(MAX_RENAME_SEARCHES) {
            for (old, new) in repo.renames(&commit.parents[0], &commit.id)? {
                if paths.contains(&old) && !paths.contains(&new) {
                    new_names.push(new);
                }
            }
        }
        if !new_names.is_empty() {
            paths.extend(new_names);
            return commits_within_paths(repo, tip, target_tip, paths, false);
        }
    }

    let within_paths = commits
        .into_iter()
        .zip(changes)
        .filter(|(_, changes)| changes.iter().all(|change| paths.contains(&change.path)));
    Ok(within_paths.map(|(commit, _)| commit).collect())
}

/// Consecutive commits of the target, which together may be the branch's landing.
struct CommitRange<'a> {
    /// The parent of the first commit.
    before: &'a Oid,
    last: &'a CommitInfo,
    length: usize,
}

/// Returns the ranges of up to `max_length` consecutive candidates, those that end earliest first.
fn consecutive_ranges(candidates: &[CommitInfo], max_length: usize) -> Vec<CommitRange<'_>> {
    let by_id: HashMap<_, _> = candidates.iter().map(|commit| (&commit.id, commit)).collect();
    let parent_of = |commit: &&CommitInfo| by_id.get(&commit.parents[0]).copied();
    let mut ranges = Vec::new();
    for last in candidates.iter().rev() {
        for (index, first) in
            std::iter::successors(Some(last), parent_of).take(max_length).enumerate()
        {
            if ranges.len() == MAX_TRIES {
                return ranges;
            }
            ranges.push(CommitRange { before: &first.parents[0], last, length: index + 1 });
        }
    }
    ranges
}

fn search(repo: &Repo, tip: &Oid, target_tip: &Oid) -> Result<LandingSearch> {
    let paths = repo.paths_changed_in_range(tip, target_tip)?;
    if paths.is_empty() {
        return Ok(LandingSearch::NoCandidates);
    }
    let candidates = commits_within_paths(repo, tip, target_tip, paths, true)?;
    if candidates.is_empty() {
        return Ok(LandingSearch::NoCandidates);
    }
    // A rebase merge makes at most as many commits as the branch has.
    let branch_length = repo.count_commits(tip, std::slice::from_ref(target_tip))?;
    let ranges = consecutive_ranges(&candidates, branch_length);

    // The branch is merged once into each commit at which a range starts.
    let starts: BTreeSet<&Oid> = ranges.iter().map(|range| range.before).collect();
    let pairs: Vec<_> = starts.iter().map(|start| (*start, tip)).collect();
    let scratch = repo.scratch()?;
    let merges = scratch.repo.merge_trees(repo.home_checkout().as_deref(), &pairs)?;
    let merges: HashMap<&Oid, TreeMerge> = starts.into_iter().zip(merges).collect();

    let mut structural_tries = 0;
    for CommitRange { before, last, length } in ranges {
        let merge = &merges[before];
        let gives_same_tree = if merge.is_clean {
            merge.tree == last.tree
        } else if length == 1 && structural_tries < MAX_STRUCTURAL_TRIES {
            // git-pcc's structural merge may have resolved the conflict when the branch landed.
            structural_tries += 1;
            resolves_to(&scratch.repo, merge, &last.tree)?
        } else {
            false
        };
        // A range that changes nothing is no landing, although a branch that adds nothing would match it.
        if !gives_same_tree || repo.tree_of(before)? == last.tree {
            continue;
        }
        // A branch that was made again after its merge was reverted has the same changes, and is meant to land again.
        // So a branch that is newer than the match counts as landed only while the target still has its changes.
        let branch_commits = repo.first_parent_commits(tip, target_tip, &BTreeSet::new())?;
        let is_branch_older = branch_commits.first().is_none_or(|newest| newest.time <= last.time);
        if is_branch_older || adds_nothing(repo, tip, target_tip)? {
            return Ok(LandingSearch::Found(Landed {
                tip: tip.clone(),
                how: if length == 1 { MergeMethod::Squash } else { MergeMethod::Rebase },
                before: Some(before.clone()),
                commit: last.id.clone(),
            }));
        }
    }
    Ok(LandingSearch::NotFound)
}

/// Whether the structural merge resolves a merge's conflicts to exactly this tree, using likely resolutions too.
fn resolves_to(repo: &Repo, merge: &TreeMerge, tree: &Oid) -> Result<bool> {
    let mut texts = Vec::new();
    for file in &merge.unmerged {
        let Resolution::Resolved { entry, text } =
            unmerged::resolve_file(repo, merge, file, Allowed::Likely)
        else {
            return Ok(false);
        };
        texts.push((entry, text));
    }
    Ok(!texts.is_empty() && repo.tree_with_contents(&merge.tree, &texts)? == *tree)
}

/// Whether the branch has changes, and merging it would add none of them. That may be chance, so it is never a
/// reason to delete anything.
pub fn adds_nothing(repo: &Repo, tip: &Oid, target_tip: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(tip, target_tip)? else { return Ok(false) };
    let scratch = repo.scratch()?;
    let merge =
        scratch.repo.merge_trees(repo.home_checkout().as_deref(), &[(target_tip, tip)])?.remove(0);
    Ok(merge.is_clean
        && merge.tree == repo.tree_of(target_tip)?
        && repo.tree_of(&fork)? != repo.tree_of(tip)?)
}
