//! Finds a squash or a rebase merge by making it again: some commits of the target must be exactly what
//! merging the branch into their parent gives. That cannot take a branch for merged that is not.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_git::{CommitInfo, Repo, TreeMerge};
use pcc_merge::Allowed;
use serde::{Deserialize, Serialize};

use super::landed::Landed;
use crate::merging::resolution::{self, Verdict};
use crate::project::Project;

/// The oldest are tried, since a merge is mostly soon after its branch.
const MAX_TRIES: usize = 2000;
const MAX_STRUCTURAL_TRIES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    MergeCommit,
    FastForward,
    /// Also a rebase of a single commit, which looks the same.
    Squash,
    Rebase,
}

/// What a target's history shows of a branch.
#[derive(Clone, Serialize, Deserialize)]
pub enum Search {
    Found(Landed),
    NotFound,
    /// None of the target's commits changed only files that the branch changed, so no part of it is there.
    NoCandidates,
}

impl Search {
    pub fn landed(self) -> Option<Landed> {
        if let Self::Found(landed) = self { Some(landed) } else { None }
    }
}

/// For each pair of a branch's tip and a target's tip, neither of which has the other.
pub fn search_all(project: &Project, pairs: &[(&Oid, &Oid)]) -> Vec<Search> {
    // One that fails, as in a shallow clone, counts as not merged.
    let work = |pairs: &[&(&Oid, &Oid)]| {
        in_parallel(pairs, |(tip, goal)| search(&project.repo, tip, goal).ok())
    };
    let found =
        project.state.cached("squashes", pairs, |(tip, goal)| format!("{tip} {goal}"), work);
    found.into_iter().map(|it| it.unwrap_or(Search::NotFound)).collect()
}

/// The target's commits that changed nothing but what the branch did, under whichever names those files now have.
fn candidates(
    repo: &Repo,
    tip: &Oid,
    goal: &Oid,
    mut paths: BTreeSet<PathBuf>,
    follows_renames: bool,
) -> Result<Vec<CommitInfo>> {
    let mut links = repo.first_parent_commits(goal, tip, &paths)?;
    links.retain(|link| !link.parents.is_empty());
    let changes = repo.changes_for_pairs(
        &links.iter().map(|link| (&link.parents[0], &link.id)).collect::<Vec<_>>(),
    )?;
    let deleting = links.iter().zip(&changes).filter(|(_, all)| {
        follows_renames && all.iter().any(|it| it.new_mode == 0 && paths.contains(&it.path))
    });
    let renames = deleting
        .take(MAX_STRUCTURAL_TRIES)
        .map(|(link, _)| repo.renames(&link.parents[0], &link.id))
        .collect::<Result<Vec<_>>>()?;
    let new_names: Vec<_> = renames
        .into_iter()
        .flatten()
        .filter(|(old, new)| paths.contains(old) && !paths.contains(new))
        .collect();
    if !new_names.is_empty() {
        paths.extend(new_names.into_iter().map(|(_, new)| new));
        return candidates(repo, tip, goal, paths, false);
    }
    let fitting = links
        .into_iter()
        .zip(changes)
        .filter(|(_, all)| all.iter().all(|it| paths.contains(&it.path)));
    Ok(fitting.map(|(link, _)| link).collect())
}

fn search(repo: &Repo, tip: &Oid, goal: &Oid) -> Result<Search> {
    let paths = repo.paths_changed_in_range(tip, goal)?;
    let links =
        if paths.is_empty() { Vec::new() } else { candidates(repo, tip, goal, paths, true)? };
    if links.is_empty() {
        return Ok(Search::NoCandidates);
    }
    let own = repo.count_commits(tip, std::slice::from_ref(goal))?;
    let by_id = HashMap::<_, _>::from_iter(links.iter().map(|it| (&it.id, it)));
    // Each is a last commit, the commit before a run that ends in it, and that run's length.
    let runs = links.iter().rev().flat_map(|last| {
        let run = std::iter::successors(Some(last), |link| by_id.get(&link.parents[0]).copied());
        run.take(own).zip(1..).map(move |(first, length)| (last, &first.parents[0], length))
    });
    let runs: Vec<(&CommitInfo, &Oid, usize)> = runs.take(MAX_TRIES).collect();
    let starts =
        Vec::from_iter(runs.iter().map(|(_, start, _)| (*start, tip)).collect::<BTreeSet<_>>());
    let scratch = repo.scratch()?;
    let merges = scratch.repo.merge_trees(repo.home_checkout().as_deref(), &starts)?;
    let merges: HashMap<&Oid, TreeMerge> =
        starts.iter().map(|(start, _)| *start).zip(merges).collect();
    let mut structural_tries = 0..MAX_STRUCTURAL_TRIES;
    for (last, start, length) in runs {
        let merge = &merges[start];
        let is_it = match merge.is_clean {
            true => merge.tree == last.tree,
            false => {
                length == 1
                    && structural_tries.next().is_some()
                    && resolves_to(&scratch.repo, merge, &last.tree)?
            }
        };
        // A branch that was made again after a merge was reverted has the same changes, and means to land again.
        let is_older = || {
            Result::<_>::Ok(
                repo.first_parent_commits(tip, goal, &BTreeSet::new())?
                    .first()
                    .is_none_or(|it| it.time <= last.time),
            )
        };
        if is_it
            && repo.tree_of(start)? != last.tree
            && (is_older()? || adds_nothing(repo, tip, goal)?)
        {
            return Ok(Search::Found(Landed {
                tip: tip.clone(),
                how: if length == 1 { How::Squash } else { How::Rebase },
                before: Some(start.clone()),
                commit: last.id.clone(),
            }));
        }
    }
    Ok(Search::NotFound)
}

/// Whether the structural merge makes this tree of it, with likely resolutions too.
fn resolves_to(repo: &Repo, merge: &TreeMerge, tree: &Oid) -> Result<bool> {
    let mut texts = Vec::new();
    for file in &merge.unmerged {
        let Verdict::Resolved(entry, text) = resolution::judge(repo, merge, file, Allowed::Likely)?
        else {
            return Ok(false);
        };
        texts.push((entry, text));
    }
    Ok(!texts.is_empty() && repo.tree_with_contents(&merge.tree, &texts)? == *tree)
}

/// Whether merging the branch would add nothing. That may be chance, so nothing is deleted for it.
pub fn adds_nothing(repo: &Repo, tip: &Oid, goal: &Oid) -> Result<bool> {
    let Some(fork) = repo.merge_base(tip, goal)? else { return Ok(false) };
    let merge = repo
        .scratch()?
        .repo
        .merge_trees(repo.home_checkout().as_deref(), &[(goal, tip)])?
        .remove(0);
    Ok(merge.is_clean
        && merge.tree == repo.tree_of(goal)?
        && repo.tree_of(&fork)? != repo.tree_of(tip)?)
}
