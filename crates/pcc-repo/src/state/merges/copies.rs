//! Finds the copies that a rebase or a cherry-pick has made of commits. Such a copy keeps the author,
//! the date and the message, whatever conflicts were resolved in it. That is a likeness and no proof,
//! so each caller has further evidence before it leaves out anyone's work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{AuthoredCommit, Change, RangeFilter, Repo};

/// Returns, for each original, its copy among the commits of `goal` that `known` lacks. Merge commits have none.
pub fn find(
    repo: &Repo,
    originals: &[AuthoredCommit],
    goal: &Oid,
    known: &Oid,
) -> Result<Vec<Option<AuthoredCommit>>> {
    let mut by_identity: HashMap<_, Vec<AuthoredCommit>> = HashMap::new();
    let oldest_first =
        repo.authored_commits_in_range(goal, slice::from_ref(known), RangeFilter::All)?;
    // Each list is filled newest first and searched from its end, so an original gets the oldest copy that is left.
    for commit in oldest_first.into_iter().rev() {
        if commit.parents.len() == 1 {
            by_identity.entry(identity(&commit)).or_default().push(commit);
        }
    }

    let mut copies = Vec::new();
    for original in originals {
        let mut copy = None;
        if let Some(candidates) = by_identity.get_mut(&identity(original))
            && original.parents.len() == 1
            && let Some(index) = position_of_copy(repo, original, candidates)?
        {
            copy = Some(candidates.remove(index));
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// What all copies of a commit have in common: the author, the author date and the message.
pub type Identity = [String; 3];

pub fn identity(commit: &AuthoredCommit) -> Identity {
    [&commit.author, &commit.author_time, &commit.message].map(String::clone)
}

pub fn identities(commits: &[AuthoredCommit]) -> HashSet<Identity> {
    commits.iter().map(identity).collect()
}

/// Returns the position of the last candidate that changes no file which the original did not change.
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
