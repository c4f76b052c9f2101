//! Finds landings that their target has since reverted as a whole. A landing of which only a part
//! was changed or removed still stands. It only reads.
//!
//! ```text
//! o---S---T---R---U     the target, where S is the landing and R its revert
//! ```
//!
//! The revert is in effect at `R` and `U`. It would end at a later commit that has the changes of `S` again.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_git::{AuthoredCommit, Change, RangeFilter, Repo};
use serde::{Deserialize, Serialize};

use super::landed::{self, Landed, LandingRecord, TargetCommit};
use crate::project::Project;

/// How many of the commits after a landing are tried as its revert, besides those that say that they are one.
const MAX_TRIES: usize = 500;
/// How people begin the subject of a commit that takes a change back, in lower case.
const REVERT_PREFIXES: [&str; 9] = [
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

/// A landing that its target has reverted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Revert {
    pub landed: Landed,
    /// The commit after which the target had none of the landing's changes.
    pub commit: Oid,
    /// Whether that commit says that it is a revert. If not, the work may have been removed for good.
    pub is_declared: bool,
}

/// What is known of one branch's landings on one target.
pub struct BranchQuery<'a> {
    /// The commit of the target at which the reverts must be in effect.
    pub goal: TargetCommit<'a>,
    /// The commits that the branch has been at with work of its own.
    pub own: Vec<Oid>,
    /// One of the `own` commits that the target has as it is, after a merge commit or a fast-forward.
    pub ancestor: Option<Oid>,
    /// A landing that was found on the target by its content, and not by a record.
    pub found: Option<Landed>,
}

/// Returns, for each query, the branch's landings that were reverted and have not landed again.
pub fn find_for_branches(
    project: &Project,
    records: &[LandingRecord],
    queries: &[BranchQuery],
) -> Vec<Vec<Revert>> {
    let landings = landings_of(project, records, queries);
    let to_check: Vec<_> = landings
        .iter()
        .map(|found| (&found.landed, queries[found.query_index].goal.commit))
        .collect();
    let reverts = find_all(project, &to_check);

    let mut reverts_by_query = vec![Vec::new(); queries.len()];
    for (landing, revert) in landings.iter().zip(&reverts) {
        let Some(revert) = revert else { continue };
        // The work is back if the branch has a landing after this revert that still stands. If git cannot tell which
        // came first, the revert is reported, so that the session is kept.
        let has_landed_again = landings.iter().zip(&reverts).any(|(other, others_revert)| {
            other.query_index == landing.query_index
                && others_revert.is_none()
                && project.repo.is_ancestor(&revert.commit, &other.landed.commit).unwrap_or(false)
        });
        if !has_landed_again {
            reverts_by_query[landing.query_index].push(revert.clone());
        }
    }
    reverts_by_query
}

/// A landing of the branch that one of the queries is about.
struct BranchLanding {
    query_index: usize,
    landed: Landed,
}

/// Returns each landing of a query's branch that its target has. The recorded ones are looked up first, and the query's
/// `ancestor` and `found` add one only where no record describes it.
fn landings_of(
    project: &Project,
    records: &[LandingRecord],
    queries: &[BranchQuery],
) -> Vec<BranchLanding> {
    let mut indexes = Vec::new();
    let mut recorded = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        for record in records {
            if !record.was_rewritten && query.own.contains(&record.landed.tip) {
                indexes.push(index);
                recorded.push((&record.landed, query.goal));
            }
        }
    }
    let mut landings = with_query_indexes(indexes, landed::locate_all(project, &recorded));

    let mut indexes = Vec::new();
    let mut ancestors = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        let is_known = |tip: &Oid| {
            landings.iter().any(|known| known.query_index == index && known.landed.tip == *tip)
        };
        if let Some(ancestor) = &query.ancestor
            && !is_known(ancestor)
        {
            indexes.push(index);
            ancestors.push((ancestor, query.goal));
        }
        if let Some(found) = &query.found
            && !is_known(&found.tip)
        {
            landings.push(BranchLanding { query_index: index, landed: found.clone() });
        }
    }
    landings.extend(with_query_indexes(indexes, landed::describe_ancestors(project, &ancestors)));
    landings
}

/// Pairs each landing that was found with the index of its query.
fn with_query_indexes(indexes: Vec<usize>, landings: Vec<Option<Landed>>) -> Vec<BranchLanding> {
    let pairs = indexes.into_iter().zip(landings);
    pairs
        .filter_map(|(query_index, landed)| Some(BranchLanding { query_index, landed: landed? }))
        .collect()
}

/// Returns, for each landing and a commit of the target that has it, the revert that is in effect at that commit.
pub fn find_all(project: &Project, wanted: &[(&Landed, &Oid)]) -> Vec<Option<Revert>> {
    let repo = &project.repo;
    let find_uncached = |wanted: &[&(&Landed, &Oid)]| {
        // One cheap comparison rules out most landings. If it fails, each is examined.
        let suspected = may_be_reverted(repo, wanted).unwrap_or_else(|_| vec![true; wanted.len()]);
        let jobs: Vec<_> = wanted.iter().zip(suspected).collect();
        // The cache takes `None` for a failure, and `Some(None)` for a landing that still stands.
        in_parallel(&jobs, |((landed, target_tip), is_suspected)| {
            if !is_suspected {
                return Some(None);
            }
            find(repo, landed, target_tip).or_trace("cannot search for a revert")
        })
    };
    let results =
        project.state.cached("reverts", wanted, |pair| format!("{pair:?}"), find_uncached);
    results.into_iter().map(Option::flatten).collect()
}

fn paths(changes: &[Change]) -> BTreeSet<&PathBuf> {
    changes.iter().map(|change| &change.path).collect()
}

/// Returns, for each landing, whether every file that it changed has been changed again since.
fn may_be_reverted(repo: &Repo, wanted: &[&(&Landed, &Oid)]) -> Result<Vec<bool>> {
    let mut diffs = Vec::new();
    for (landed, target_tip) in wanted {
        diffs.push((landed.before.as_ref().unwrap_or(&landed.commit), &landed.commit));
        diffs.push((&landed.commit, *target_tip));
    }
    let changes = repo.changes_for_pairs(&diffs)?;
    let were_all_changed_again = |[by_landing, since]: &[Vec<Change>; 2]| {
        !by_landing.is_empty() && paths(by_landing).is_subset(&paths(since))
    };
    let (changes_by_landing, _) = changes.as_chunks();
    Ok(changes_by_landing.iter().map(were_all_changed_again).collect())
}

/// Returns the revert of a landing that is in effect at `target_tip`. It follows the target from the landing on, since a
/// revert may itself have been reverted.
fn find(repo: &Repo, landed: &Landed, target_tip: &Oid) -> Result<Option<Revert>> {
    let Some(before) = &landed.before else { return Ok(None) };
    let candidates = possible_reverts(repo, before, &landed.commit, target_tip)?;
    if candidates.is_empty() {
        return Ok(None);
    }

    // Each candidate is merged with a commit that reverts the landing, and with one that repeats it.
    let scratch = repo.scratch()?;
    let reverting = scratch.repo.commit_with_parent(before, &landed.commit)?;
    let repeating = scratch.repo.commit_with_parent(&landed.commit, before)?;
    let pairs: Vec<_> = candidates
        .iter()
        .flat_map(|commit| [(&commit.id, &reverting), (&commit.id, &repeating)])
        .collect();
    let merges = scratch.repo.merge_trees(repo.home_checkout().as_deref(), &pairs)?;
    let (merges_by_candidate, _) = merges.as_chunks::<2>();

    let landed_commits = repo.first_parent_commits(&landed.commit, before, &BTreeSet::new())?;
    let landed_ids: Vec<&Oid> = landed_commits.iter().map(|commit| &commit.id).collect();
    // A landing of several commits may be reverted one commit at a time. These are those that no message has named.
    let mut not_yet_named = landed_ids.clone();
    let mut revert: Option<Revert> = None;
    for (commit, [reverted, repeated]) in candidates.iter().zip(merges_by_candidate) {
        // A commit lacks the landing if reverting that would change nothing, and has it if repeating would.
        let lacks_landing = reverted.is_clean && reverted.tree == commit.tree;
        let has_landing = repeated.is_clean && repeated.tree == commit.tree;
        // If a revert met a conflict, only its message shows what it is.
        let says_it_reverts =
            |id: &Oid| commit.message.contains(&format!("reverts commit {}", id.short()));

        if let Some(earlier) = &revert {
            // The revert ends if the changes are back, or if it is reverted itself.
            if has_landing || says_it_reverts(&earlier.commit) {
                revert = None;
                not_yet_named = landed_ids.clone();
            }
            continue;
        }
        not_yet_named.retain(|id| !says_it_reverts(id));
        if !has_landing && (lacks_landing || not_yet_named.is_empty()) {
            revert = Some(Revert {
                landed: landed.clone(),
                commit: commit.id.clone(),
                is_declared: calls_itself_a_revert(commit),
            });
        }
    }
    Ok(revert)
}

/// Returns the commits after a landing that call themselves a revert, or that change some of its files, oldest
/// first.
fn possible_reverts(
    repo: &Repo,
    before: &Oid,
    after: &Oid,
    target_tip: &Oid,
) -> Result<Vec<AuthoredCommit>> {
    let mut later = repo.authored_commits_in_range(
        target_tip,
        slice::from_ref(after),
        RangeFilter::AncestryPath,
    )?;
    later.retain(|commit| !commit.is_merge());
    let mut diffs = vec![(before, after)];
    diffs.extend(later.iter().take(MAX_TRIES).map(|commit| (&commit.parents[0], &commit.id)));
    let changes = repo.changes_for_pairs(&diffs)?;

    // The first diff is the landing's. Commits beyond `MAX_TRIES` have none, and are kept only for their message.
    let landed_paths = paths(&changes[0]);
    let mut changes_of_later = changes[1..].iter();
    later.retain(|commit| {
        let touches_landed_files = changes_of_later
            .next()
            .is_some_and(|changes| !paths(changes).is_disjoint(&landed_paths));
        touches_landed_files || calls_itself_a_revert(commit)
    });
    Ok(later)
}

fn calls_itself_a_revert(commit: &AuthoredCommit) -> bool {
    let subject = commit.subject().to_lowercase();
    // A subject may begin with a type or a ticket, as in "fix: revert the limit".
    let mut beginnings = subject.splitn(2, [':', ']']).map(str::trim_start);
    beginnings.any(|text| REVERT_PREFIXES.iter().any(|word| text.starts_with(word)))
        || commit.message.contains("reverts commit ")
}
