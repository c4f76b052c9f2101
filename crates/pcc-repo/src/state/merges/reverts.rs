//! Finds landings that their target has since reverted as a whole. A landing of which only a part
//! was changed or removed still stands. It only reads.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_git::{AuthoredCommit, Change, RangeFilter, Repo};
use serde::{Deserialize, Serialize};

use super::landed::{self, Goal, Landed, Record};
use crate::project::Project;

/// How many of the commits after a landing are tried as its revert, besides those that say that they are one.
const MAX_TRIES: usize = 500;
/// How people begin the subject of a commit that takes a change back, in lower case.
const WORDS: [&str; 9] = [
    "revert",
    "undo",
    "back out",
    "backed out",
    "backout",
    "roll back",
    "rolled back",
    "rollback",
    "take back",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Revert {
    pub landed: Landed,
    /// The commit after which the target had none of the landing's changes.
    pub commit: Oid,
    /// Whether that commit says that it is a revert. If not, the work may have been removed for good.
    pub is_declared: bool,
}

/// What is known of one branch's landings on one target.
pub struct Query<'a> {
    pub goal: Goal<'a>,
    /// The commits that the branch has been at with work of its own.
    pub own: Vec<Oid>,
    /// One of those that is an ancestor of the goal.
    pub ancestor: Option<Oid>,
    /// A landing that was found on the goal by other means than a record.
    pub found: Option<Landed>,
}

/// For each query, the branch's landings that were reverted and have not landed again.
pub fn of_branches(project: &Project, records: &[Record], queries: &[Query]) -> Vec<Vec<Revert>> {
    let landings = landings_of(project, records, queries);
    let wanted: Vec<_> = landings.iter().map(|(at, it)| (it, queries[*at].goal.commit)).collect();
    let reverts = find_all(project, &wanted);
    let mut pending = vec![Vec::new(); queries.len()];
    for ((at, _), revert) in landings.iter().zip(&reverts) {
        let Some(revert) = revert else { continue };
        let has_landed_again = landings.iter().zip(&reverts).any(|((other, later), its_revert)| {
            other == at
                && its_revert.is_none()
                && project.repo.is_ancestor(&revert.commit, &later.commit).unwrap_or(false)
        });
        if !has_landed_again {
            pending[*at].push(revert.clone());
        }
    }
    pending
}

/// Each landing that a goal has, with the position of its query.
fn landings_of(project: &Project, records: &[Record], queries: &[Query]) -> Vec<(usize, Landed)> {
    let mut recorded = Vec::new();
    for (at, query) in queries.iter().enumerate() {
        let own =
            records.iter().filter(|it| !it.was_rewritten && query.own.contains(&it.landed.tip));
        recorded.extend(own.map(|it| (at, (&it.landed, query.goal))));
    }
    let (positions, wanted): (Vec<_>, Vec<_>) = recorded.into_iter().unzip();
    let located = positions.into_iter().zip(landed::locate_all(project, &wanted));
    let mut landings: Vec<_> = located.filter_map(|(at, it)| Some((at, it?))).collect();

    let mut ancestors = Vec::new();
    for (at, query) in queries.iter().enumerate() {
        let is_new = |tip: &Oid| !landings.iter().any(|(of, it)| *of == at && it.tip == *tip);
        if let Some(ancestor) = query.ancestor.as_ref().filter(|tip| is_new(tip)) {
            ancestors.push((at, (ancestor, query.goal)));
        }
        if let Some(found) = query.found.as_ref().filter(|it| is_new(&it.tip)) {
            landings.push((at, found.clone()));
        }
    }
    let (positions, wanted): (Vec<_>, Vec<_>) = ancestors.into_iter().unzip();
    let described = positions.into_iter().zip(landed::of_ancestors(project, &wanted));
    landings.extend(described.filter_map(|(at, it)| Some((at, it?))));
    landings
}

/// For each landing and a commit of the target that has it, the revert that is in effect there.
pub fn find_all(project: &Project, wanted: &[(&Landed, &Oid)]) -> Vec<Option<Revert>> {
    let repo = &project.repo;
    let work = |wanted: &[&(&Landed, &Oid)]| {
        // One git command rules out most of them. If it fails, each is looked at alone.
        let suspects = suspects(repo, wanted).unwrap_or_else(|_| vec![true; wanted.len()]);
        in_parallel(
            &wanted.iter().zip(suspects).collect::<Vec<_>>(),
            |((landed, goal), is_suspect)| {
                if *is_suspect { find(repo, landed, goal).ok() } else { Some(None) }
            },
        )
    };
    let found = project.state.cached("reverts", wanted, |it| format!("{it:?}"), work);
    found.into_iter().map(Option::flatten).collect()
}

fn paths(changes: &[Change]) -> BTreeSet<&PathBuf> {
    changes.iter().map(|it| &it.path).collect()
}

/// Whether every file that each landing changed has been changed again since.
fn suspects(repo: &Repo, wanted: &[&(&Landed, &Oid)]) -> Result<Vec<bool>> {
    let spans = wanted.iter().flat_map(|(it, goal)| {
        [(it.before.as_ref().unwrap_or(&it.commit), &it.commit), (&it.commit, *goal)]
    });
    let changes = repo.changes_for_pairs(&Vec::from_iter(spans))?;
    let is_suspect = |[landed, since]: &[Vec<Change>; 2]| {
        !landed.is_empty() && paths(landed).is_subset(&paths(since))
    };
    Ok(changes.as_chunks().0.iter().map(is_suspect).collect())
}

/// Follows the target from the landing on, since a revert may itself have been reverted.
fn find(repo: &Repo, landed: &Landed, goal: &Oid) -> Result<Option<Revert>> {
    let Some(before) = &landed.before else { return Ok(None) };
    let candidates = candidates(repo, before, &landed.commit, goal)?;
    if candidates.is_empty() {
        return Ok(None);
    }
    let scratch = repo.scratch()?;
    let reverting = scratch.repo.commit_with_parent(before, &landed.commit)?;
    let repeating = scratch.repo.commit_with_parent(&landed.commit, before)?;
    let pairs = candidates.iter().flat_map(|it| [(&it.id, &reverting), (&it.id, &repeating)]);
    let merges =
        scratch.repo.merge_trees(repo.home_checkout().as_deref(), &Vec::from_iter(pairs))?;

    let landings_commits = repo.first_parent_commits(&landed.commit, before, &BTreeSet::new())?;
    let mut not_yet_named: Vec<_> = landings_commits.iter().map(|it| &it.id).collect();
    let mut revert: Option<Revert> = None;
    for (commit, merges) in candidates.iter().zip(merges.as_chunks::<2>().0) {
        // A commit lacks the landing if reverting that would change nothing, and has it if repeating would.
        let [lacks_it, has_it] = merges.each_ref().map(|it| it.is_clean && it.tree == commit.tree);
        // Where a revert met a conflict, only its message shows what it is.
        let names = |id: &Oid| commit.message.contains(&format!("reverts commit {}", id.short()));
        match &revert {
            Some(earlier) if has_it || names(&earlier.commit) => {
                revert = None;
                not_yet_named = landings_commits.iter().map(|it| &it.id).collect::<Vec<_>>();
            }
            Some(_) => {}
            None => {
                not_yet_named.retain(|id| !names(id));
                if !has_it && (lacks_it || not_yet_named.is_empty()) {
                    let is_declared = speaks_of_a_revert(commit);
                    revert = Some(Revert {
                        landed: landed.clone(),
                        commit: commit.id.clone(),
                        is_declared,
                    });
                }
            }
        }
    }
    Ok(revert)
}

/// The later commits that speak of a revert, or that change some of the landing's files. Oldest first.
fn candidates(repo: &Repo, before: &Oid, after: &Oid, goal: &Oid) -> Result<Vec<AuthoredCommit>> {
    let mut later =
        repo.authored_commits_in_range(goal, slice::from_ref(after), RangeFilter::AncestryPath)?;
    later.retain(|it| !it.is_merge());
    let steps = later.iter().take(MAX_TRIES).map(|it| (&it.parents[0], &it.id));
    let changes =
        repo.changes_for_pairs(&[(before, after)].into_iter().chain(steps).collect::<Vec<_>>())?;
    let landings_paths = paths(&changes[0]);
    let mut of_later = changes[1..].iter();
    later.retain(|commit| {
        let touches_it = of_later.next().is_some_and(|it| !paths(it).is_disjoint(&landings_paths));
        touches_it || speaks_of_a_revert(commit)
    });
    Ok(later)
}

fn speaks_of_a_revert(commit: &AuthoredCommit) -> bool {
    let subject = commit.subject().to_lowercase();
    // A subject may begin with a type or a ticket, as in "fix: revert the limit".
    let mut beginnings = subject.splitn(2, [':', ']']).map(str::trim_start);
    beginnings.any(|text| WORDS.iter().any(|word| text.starts_with(word)))
        || commit.message.contains("reverts commit ")
}
