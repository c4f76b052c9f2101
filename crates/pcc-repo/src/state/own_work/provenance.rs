//! Tells where the commits on a session's branch came from. A plain `git rebase` gives other people's commits new
//! ids, so commits are compared here by their [`CopyKey`], which all copies of a commit share.

use std::collections::HashSet;
use std::slice;

use pcc_core::error::Result;
use pcc_core::{Oid, RefName};
use pcc_git::{AuthoredCommit, CommitInfo, RangeFilter, ReflogEntry, Repo};

use super::Query;
use super::rewritten::is_known_ancestor;
use crate::project::Project;
use crate::state::merges::copies::{self, CopyKey, copy_key, copy_keys};
use crate::state::sessions::{Session, Sessions};

/// How many of a target's latest positions are searched for commits that it no longer has.
const MAX_POSITIONS: usize = 1000;

/// Returns the keys of the commits that were made on a branch with this reflog.
fn keys_of_commits_made_on(repo: &Repo, reflog: &[ReflogEntry]) -> Result<HashSet<CopyKey>> {
    // The entry of a sandbox's run may add many commits. Any other entry adds one.
    let (runs, commits): (Vec<_>, Vec<_>) =
        reflog.iter().filter(|entry| entry.adds_work()).partition(|entry| entry.is_sandbox_run());
    let mut made = repo.authored_commits_by_id(commits.iter().map(|entry| &entry.to))?;
    for run in runs {
        let known: Vec<Oid> =
            run.from.clone().into_iter().chain(run.new_base_of_sandbox_run()).collect();
        made.extend(repo.authored_commits_of_tips([&run.to], &known)?);
    }
    Ok(copy_keys(&made))
}

/// Returns those of `commits` that are, or are copies of, a commit which one of `tips` has and `onto` lacks.
fn shared_commits<'a>(
    repo: &Repo,
    commits: &[CommitInfo],
    tips: impl IntoIterator<Item = &'a Oid>,
    onto: &Oid,
) -> Result<Vec<AuthoredCommit>> {
    let theirs = repo.authored_commits_of_tips(tips, slice::from_ref(onto))?;
    if theirs.is_empty() {
        return Ok(theirs);
    }
    let theirs = copy_keys(&theirs);
    let mut shared = repo.authored_commits(commits)?;
    shared.retain(|commit| !commit.is_merge() && theirs.contains(&copy_key(commit)));
    Ok(shared)
}

/// Returns the newest of `commits` that is not the session's own work and that the destination lacks.
///
/// The session only began on such a commit, or took it in from its target. It has since been undone or dropped
/// there, or it belongs to another branch. The caller asks the user before it lands or publishes such a commit.
///
/// ```text
/// o---T        the destination, which was at F once and has been reset since
///  \
///   F---B      the branch, which began on F
/// ```
pub fn newest_foreign_commit(query: Query, commits: &[CommitInfo]) -> Result<Option<Oid>> {
    let Query { project, branches, tracked, tip, onto, .. } = query;
    let repo = &project.repo;
    // Foreign commits come from where the branch began or was rebased to, and from where its target has ever been.
    let mut sources = tracked.fork_points.clone();
    if !tracked.is_trunk(branches) {
        for (target, _) in tracked.target_tips(branches) {
            let newest_first = repo.reflog_of(&target).into_iter().rev();
            sources.extend(newest_first.take(MAX_POSITIONS).map(|entry| entry.to));
        }
    }
    let mut foreign = shared_commits(repo, commits, &sources, onto)?;
    if foreign.is_empty() {
        return Ok(None);
    }

    let own = keys_of_own_commits(query)?;
    foreign.retain(|commit| {
        !own.contains(&copy_key(commit)) && !is_known_ancestor(repo, &commit.id, onto)
    });
    // A commit that the target has only rewritten is there already.
    let copies = copies::find(repo, &foreign, onto, tip)?;
    let newest_without_copy = foreign.into_iter().zip(copies).rfind(|(_, copy)| copy.is_none());
    Ok(newest_without_copy.map(|(commit, _)| commit.id))
}

/// Returns the keys of the commits that the session made, and of those that its landings made.
fn keys_of_own_commits(Query { project, records, tracked, .. }: Query) -> Result<HashSet<CopyKey>> {
    let repo = &project.repo;
    let reflog = tracked.reflog_entries(project);
    // What was on the branch before the session switched to it is someone else's.
    let taken_over =
        reflog.iter().position(|entry| Some(&entry.to) == tracked.taken_over_at.as_ref());
    let first_own_entry = taken_over.map_or(0, |index| index + 1);
    let mut own = keys_of_commits_made_on(repo, &reflog[first_own_entry..])?;

    let own_tips = tracked.own_commits(project);
    for landing in records.iter().map(|record| &record.landed) {
        if own_tips.contains(&landing.tip)
            && let Some(before) = &landing.before
        {
            let landed =
                repo.authored_commits_of_tips([&landing.commit], slice::from_ref(before))?;
            own.extend(copy_keys(&landed));
        }
    }
    Ok(own)
}

/// Returns the other sessions whose sandboxes made some of `commits`, as when this session has merged their
/// branches.
pub fn other_sandbox_authors<'a>(
    project: &Project,
    sessions: &'a Sessions,
    session: &Session,
    commits: &[CommitInfo],
    onto: &Oid,
) -> Result<Vec<&'a Session>> {
    let repo = &project.repo;
    let others: Vec<_> = sessions
        .all
        .iter()
        .filter(|other| other.name != session.name && other.is_sandboxed())
        .collect();
    let their_tips = others.iter().filter_map(|other| other.checkout.head.as_ref());
    let shared = shared_commits(repo, commits, their_tips, onto)?;
    let mut authors = Vec::new();
    if shared.is_empty() {
        return Ok(authors);
    }

    let made_by = |session: &Session| match &session.checkout.branch {
        Some(branch) => keys_of_commits_made_on(repo, &repo.reflog_of(&branch.to_ref())),
        None => keys_of_commits_made_on(repo, &[]),
    };
    // Two attempts at one task may make the very same commit.
    let mut own = made_by(session)?;
    if !session.is_sandboxed() {
        // A cherry-pick counts as made on this branch, but is still the other sandbox's work.
        own.clear();
    }
    for other in others {
        let made = made_by(other)?;
        let is_only_theirs = |key: CopyKey| made.contains(&key) && !own.contains(&key);
        if shared.iter().map(copy_key).any(is_only_theirs) {
            authors.push(other);
        }
    }
    Ok(authors)
}

/// Whether pushing `tip` in place of a remote's branch would drop a commit that was fetched from there.
/// `tracking` is the remote-tracking ref of that branch, and `base` is the tip of the branch that the work is meant for.
pub fn drops_fetched_work(repo: &Repo, tracking: &RefName, tip: &Oid, base: &Oid) -> Result<bool> {
    let reflog = repo.reflog_of(tracking);
    let Some(remote_tip) = reflog.last().map(|entry| &entry.to) else { return Ok(false) };
    let to_push = repo.authored_commits_in_range(tip, slice::from_ref(base), RangeFilter::All)?;
    let kept = copy_keys(&to_push);
    for fetch in reflog.iter().filter(|entry| entry.reason != "update by push") {
        let not_new: Vec<_> = fetch.from.iter().chain([tip, base]).cloned().collect();
        let fetched = repo.authored_commits_of_tips([&fetch.to], &not_new)?;
        // What the remote's branch has itself dropped since is not lost by this push.
        if fetched.iter().any(|commit| !commit.is_merge() && !kept.contains(&copy_key(commit)))
            && repo.is_ancestor(&fetch.to, remote_tip)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
