//! Finds the copies that a rebase or a cherry-pick has made of commits. Such a copy keeps the author,
//! the date and the message, whatever conflicts were resolved in it. That is a likeness and no proof,
//! so each caller has further evidence before it leaves out anyone's work.

use std::collections::{BTreeSet, HashMap};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{AuthoredCommit, Change, RangeFilter, Repo};

/// For each original, its copy among the commits of `goal` that `known` lacks. Merge commits have none.
pub fn find(
    repo: &Repo,
    originals: &[AuthoredCommit],
    goal: &Oid,
    known: &Oid,
) -> Result<Vec<Option<AuthoredCommit>>> {
    let mut by_identity: HashMap<_, Vec<AuthoredCommit>> = HashMap::new();
    // Newest first, so that the oldest is taken first from the end.
    for commit in repo
        .authored_commits_in_range(goal, slice::from_ref(known), RangeFilter::All)?
        .into_iter()
        .rev()
    {
        if commit.parents.len() == 1 {
            by_identity.entry(identity(&commit)).or_default().push(commit);
        }
    }
    let mut copies = Vec::new();
    for original in originals {
        let mut copy = None;
        if let Some(alike) = by_identity.get_mut(&identity(original))
            && original.parents.len() == 1
            && let Some(at) = position_of_copy(repo, original, alike)?
        {
            copy = Some(alike.remove(at));
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// What all copies of a commit have in common.
pub type Identity = [String; 3];

pub fn identity(commit: &AuthoredCommit) -> Identity {
    [&commit.author, &commit.author_time, &commit.message].map(String::clone)
}

/// A copy changes no file that its original did not change.
fn position_of_copy(
    repo: &Repo,
    original: &AuthoredCommit,
    alike: &[AuthoredCommit],
) -> Result<Option<usize>> {
    let steps = [original].into_iter().chain(alike).map(|it| (&it.parents[0], &it.id));
    let paths =
        |changes: Vec<Change>| changes.into_iter().map(|it| it.path).collect::<BTreeSet<_>>();
    let changed: Vec<_> =
        repo.changes_for_pairs(&Vec::from_iter(steps))?.into_iter().map(paths).collect();
    Ok(changed[1..].iter().rposition(|paths| paths.is_subset(&changed[0])))
}
