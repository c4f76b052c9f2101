//! Tells where the commits on a session's branch came from. A rebase by plain git gives other people's
//! commits new ids, so commits are known here by their author, date and message.

use std::collections::HashSet;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{AuthoredCommit, CommitInfo, RangeFilter, ReflogEntry, Repo};

use super::Query;
use crate::project::Project;
use crate::state::merges::copies::{self, Identity, identity};
use crate::state::sessions::{Session, Sessions};

/// How many of a target's latest positions are searched for commits that it no longer has.
const MAX_POSITIONS: usize = 1000;

/// The commits that were made on a branch with this reflog.
fn made_on(repo: &Repo, moves: &[ReflogEntry]) -> Result<HashSet<Identity>> {
    let (runs, commits): (Vec<_>, Vec<_>) =
        moves.iter().filter(|it| it.adds_work()).partition(|it| it.is_sandbox_run());
    let mut made = repo.authored_commits_by_id(commits.iter().map(|it| &it.to))?;
    for run in runs {
        made.extend(repo.authored_commits_of_tips([&run.to], run.from.as_slice())?);
    }
    Ok(made.iter().map(identity).collect())
}

/// Those of `commits` that are also among the commits of `tips` that `onto` lacks.
fn shared_with<'a>(
    repo: &Repo,
    commits: &[CommitInfo],
    tips: impl IntoIterator<Item = &'a Oid>,
    onto: &Oid,
) -> Result<Vec<AuthoredCommit>> {
    let theirs = repo.authored_commits_of_tips(tips, slice::from_ref(onto))?;
    if theirs.is_empty() {
        return Ok(theirs);
    }
    let theirs = HashSet::<_>::from_iter(theirs.iter().map(identity));
    let mut shared = repo.authored_commits(commits)?;
    shared.retain(|it| !it.is_merge() && theirs.contains(&identity(it)));
    Ok(shared)
}

/// The newest of `commits` that the session only began on, or took in from its target, and that the
/// destination does not have: one that was undone or dropped, or that is another branch's.
pub fn abandoned(query: Query, commits: &[CommitInfo]) -> Result<Option<Oid>> {
    let Query { project, branches, records, line, tip, onto, .. } = query;
    let repo = &project.repo;
    let mut sources = line.fork_points.clone();
    if !line.is_the_trunk(branches) {
        for (name, _) in line.goals(branches) {
            sources.extend(
                repo.reflog_of(&name).into_iter().rev().take(MAX_POSITIONS).map(|it| it.to),
            );
        }
    }
    let mut suspects = shared_with(repo, commits, &sources, onto)?;
    if suspects.is_empty() {
        return Ok(None);
    }
    let moves = line.moves(project);
    let last_of_others = moves.iter().position(|it| Some(&it.to) == line.taken_over_at.as_ref());
    let mut own = made_on(repo, &moves[last_of_others.map_or(0, |at| at + 1)..])?;
    let own_tips = line.own_commits(project);
    for landed in records.iter().map(|it| &it.landed).filter(|it| own_tips.contains(&it.tip)) {
        if let Some(before) = &landed.before {
            own.extend(
                repo.authored_commits_of_tips([&landed.commit], slice::from_ref(before))?
                    .iter()
                    .map(identity),
            );
        }
    }
    suspects.retain(|it| {
        !own.contains(&identity(it)) && !repo.is_ancestor(&it.id, onto).unwrap_or(false)
    });
    // One that the target has only rewritten is there already.
    let copies = copies::find(repo, &suspects, onto, tip)?;
    Ok(suspects.into_iter().zip(copies).rfind(|(_, copy)| copy.is_none()).map(|(it, _)| it.id))
}

/// The other sessions whose sandboxes made some of `commits`, as when this one has merged their branches.
pub fn other_authors<'a>(
    project: &Project,
    roster: &'a Sessions,
    session: &Session,
    commits: &[CommitInfo],
    onto: &Oid,
) -> Result<Vec<&'a Session>> {
    let repo = &project.repo;
    let others: Vec<_> =
        roster.all.iter().filter(|it| it.name != session.name && it.is_sandboxed()).collect();
    let shared =
        shared_with(repo, commits, others.iter().filter_map(|it| it.checkout.head.as_ref()), onto)?;
    let mut authors = Vec::new();
    if shared.is_empty() {
        return Ok(authors);
    }
    let made_by = |it: &Session| {
        let branch = it.checkout.branch.as_ref().map(|name| format!("refs/heads/{name}"));
        made_on(repo, &branch.map(|name| repo.reflog_of(&name)).unwrap_or_default())
    };
    // Two attempts at one task may make the very same commit.
    let mut own = made_by(session)?;
    if !session.is_sandboxed() {
        // A cherry-pick is made here, and is still a sandbox's work.
        own.clear();
    }
    for other in others {
        let made = made_by(other)?;
        if shared.iter().map(identity).any(|it| made.contains(&it) && !own.contains(&it)) {
            authors.push(other);
        }
    }
    Ok(authors)
}

/// Whether pushing `tip` in place of a remote's branch would drop a commit that was fetched from there.
pub fn drops_fetched_work(repo: &Repo, tracking: &str, tip: &Oid, base: &Oid) -> Result<bool> {
    let moves = repo.reflog_of(tracking);
    let Some(present) = moves.last().map(|it| &it.to) else { return Ok(false) };
    let kept = HashSet::<_>::from_iter(
        repo.authored_commits_in_range(tip, slice::from_ref(base), RangeFilter::All)?
            .iter()
            .map(identity),
    );
    for fetch in moves.iter().filter(|it| it.reason != "update by push") {
        let known: Vec<_> = fetch.from.iter().chain([tip, base]).cloned().collect();
        let fetched = repo.authored_commits_of_tips([&fetch.to], &known)?;
        if fetched.iter().any(|it| !it.is_merge() && !kept.contains(&identity(it)))
            && repo.is_ancestor(&fetch.to, present)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
