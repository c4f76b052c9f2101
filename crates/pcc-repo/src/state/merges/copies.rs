//! Finds the copies that a rebase or a cherry-pick has made of commits. Such a copy keeps the author,
//! the date and the message, whatever conflicts were resolved in it. That is a likeness and no proof,
//! so each caller has further evidence before it leaves out anyone's work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{AuthoredCommit, Change, RangeFilter, Repo};

/// Returns, for each original, its copy among the commits that `search_tip` reaches and `skip` does not. No copy is
/// given to two originals, and merge commits have none.
pub fn find(
    repo: &Repo,
    originals: &[AuthoredCommit],
    search_tip: &Oid,
    skip: &Oid,
) -> Result<Vec<Option<AuthoredCommit>>> {
    let mut by_key: HashMap<_, Vec<AuthoredCommit>> = HashMap::new();
    let oldest_first =
        repo.authored_commits_in_range(search_tip, slice::from_ref(skip), RangeFilter::All)?;
    // Each list is filled newest first and searched from its end, so an original gets the oldest copy that is left.
    for commit in oldest_first.into_iter().rev() {
        if commit.parents.len() == 1 {
            by_key.entry(copy_key(&commit)).or_default().push(commit);
        }
    }

    let mut copies = Vec::new();
    for original in originals {
        let mut copy = None;
        if let Some(candidates) = by_key.get_mut(&copy_key(original))
            && original.parents.len() == 1
            && let Some(index) = position_of_copy(repo, original, candidates)?
        {
            copy = Some(candidates.remove(index));
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// What all copies of a commit have in common, although their ids differ.
#[derive(PartialEq, Eq, Hash)]
pub struct CopyKey {
    author: String,
    author_time: String,
    message: String,
}

pub fn copy_key(commit: &AuthoredCommit) -> CopyKey {
    CopyKey {
        author: commit.author.clone(),
        author_time: commit.author_time.clone(),
        message: commit.message.clone(),
    }
}

pub fn copy_keys(commits: &[AuthoredCommit]) -> HashSet<CopyKey> {
    commits.iter().map(copy_key).collect()
}

/// Returns the position of the last candidate that changes no file which the original did not change. Two
/// different commits can share a key, as when a script makes both within a second.
fn position_of_copy(
    repo: &Repo,
    original: &AuthoredCommit,
    candidates: &[AuthoredCommit],
) -> Result<Option<usize>> {
    let commits = [original].into_iter().chain(candidates);
    let diffs: Vec<_> = commits.map(|commit| (&commit.parents[0], &commit.id)).collect();
    let paths_of = |changes: Vec<Change>| -> BTreeSet<_> {
        changes.into_iter().map(|change| change.path).collect()
    };
    let changed_paths: Vec<_> = repo.changes_for_pairs(&diffs)?.into_iter().map(paths_of).collect();
    let originals_paths = &changed_paths[0];
    Ok(changed_paths[1..].iter().rposition(|paths| paths.is_subset(originals_paths)))
}
