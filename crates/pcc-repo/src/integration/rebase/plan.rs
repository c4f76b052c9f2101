//! Replays a session's commits and uncommitted work in memory. It writes objects, and nothing else.

use std::collections::BTreeSet;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Checkout, CheckoutTrees, CommitInfo, Repo, TrackedTrees};

use super::Conflict;
use super::merger::Resolutions;
use super::replayer::{Picked, Replay, Replayer};
use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;

pub struct Plan {
    /// Each commit that is kept, with its new tree.
    pub commits: Vec<Picked>,
    /// The tree of each commit to be replayed, as it is now.
    pub passed: Vec<Oid>,
    /// Those that the new base has already, in some form.
    pub dropped: usize,
    /// The commit after which git's own rebase would begin, if there are conflicts and it can be used.
    pub upstream: Option<Oid>,
    pub now: TrackedTrees,
    /// The new index and files, unless there are conflicts.
    pub trees: Option<CheckoutTrees>,
    pub resolutions: Resolutions,
    pub conflicts: Vec<Conflict>,
    /// What is wrong with the files that git merges without a conflict.
    pub faults: Vec<Conflict>,
}

pub fn plan(
    project: &Project,
    session: &Session,
    work: &OwnWork,
    own: &[CommitInfo],
) -> Result<Plan> {
    let OwnWork { tip, onto, .. } = work;
    let repo = session.repo(project);
    let now = repo.tracked_trees(&session.checkout)?;
    let mut replayer = Replayer::new(project, session, work, own);
    let Replay { tree, picked: commits } = faithful_replay(&mut replayer, own)?;
    let mut carry = |onto: Option<Oid>, base: &Oid, work: &Oid| {
        if *work == repo.tree_of(base)? {
            return Ok((onto, base.clone()));
        }
        let commit = repo.commit_as_git_pcc(work, &[base], "git-pcc: uncommitted work\n")?;
        Ok((
            onto.map(|tree| replayer.merger.apply(&tree, base, &commit, false))
                .transpose()?
                .flatten(),
            commit,
        ))
    };
    let (index, staged) = carry(tree, tip, &now.index)?;
    let (files, _) = carry(index.clone(), &staged, &now.files)?;
    let picks: Vec<_> = own.iter().filter(|it| it.parents.len() == 1).collect();
    let kept = if files.is_some() { commits.len() } else { picks.len() };
    Ok(Plan {
        dropped: repo.count_commits(tip, slice::from_ref(onto))?.saturating_sub(kept),
        upstream: if files.is_some() { None } else { upstream_for_git(&repo, work, own)? },
        passed: picks.iter().map(|it| it.tree.clone()).collect(),
        commits,
        now,
        trees: index.zip(files).map(|(index, files)| CheckoutTrees { index, files }),
        resolutions: replayer.merger.resolutions,
        conflicts: replayer.merger.conflicts,
        faults: replayer.merger.faults,
    })
}

/// Fails if a rebase would not keep what the session holds.
fn faithful_replay(replayer: &mut Replayer, commits: &[CommitInfo]) -> Result<Replay> {
    let merge_instead = |cause: String| {
        Err(Error::environment(cause)
            .hint("run `git merge` with its target in its worktree instead"))
    };
    if commits.iter().any(|it| it.parents.is_empty()) {
        return merge_instead("it has history that the new base does not share".to_owned());
    }
    let whole = replayer.merge_whole()?;
    let replay = replayer.replay(whole.as_ref())?;
    if whole.is_some() && replay.tree == whole {
        return Ok(replay);
    }
    if let Some(merge) = replayer.merge_with_changes()? {
        return merge_instead(format!(
            "its merge commit {} has changes of its own, which a rebase would drop",
            merge.short()
        ));
    }
    if whole.is_some() && replay.tree.is_some() {
        return merge_instead("a rebase would give other files than a merge does".to_owned());
    }
    Ok(replay)
}

/// The commit after which git's own rebase picks just the session's own commits, if there is one.
fn upstream_for_git(repo: &Repo, work: &OwnWork, own: &[CommitInfo]) -> Result<Option<Oid>> {
    let picks = |commits: &[CommitInfo]| {
        commits
            .iter()
            .filter(|it| it.parents.len() == 1)
            .map(|it| it.id.clone())
            .collect::<BTreeSet<_>>()
    };
    if own.iter().any(|it| work.is_amended(&it.id)) {
        return Ok(None);
    }
    let start = own.first().map_or(Some(&work.tip), |it| it.parents.first());
    for upstream in [&work.onto].into_iter().chain(start) {
        let mut gits = picks(&repo.commits_in_range(&work.tip, slice::from_ref(upstream))?);
        // Git drops these by itself, since picking them changes nothing.
        gits.retain(|id| !work.cherry_picked().contains(id));
        if gits == picks(own) {
            return Ok(Some(upstream.clone()));
        }
    }
    Ok(None)
}

impl Plan {
    /// `stops` says that git's own rebase will run. That writes every commit's files in turn, over ignored ones too,
    /// keeps no staged version of a file that the new base has changed, and resets files that are marked assume-unchanged.
    pub fn check_nothing_is_lost(
        &self,
        repo: &Repo,
        checkout: &Checkout,
        (tip, onto): (&Oid, &Oid),
        stops: bool,
    ) -> Result<()> {
        let last = self.trees.as_ref().map_or(onto, |it| &it.files);
        for tree in self.passed.iter().filter(|_| stops).chain([last]) {
            if let Some(path) = repo.untracked_in_the_way(checkout, &self.now, tree)? {
                return Err(Error::environment(format!(
                    "{} is not tracked, and would be overwritten",
                    path.display()
                ))
                .hint("commit it, or move it away"));
            }
        }
        let Some(fork) = repo.merge_base(tip, onto)?.filter(|_| stops) else { return Ok(()) };
        if let Some(path) = repo.edited_assume_unchanged_file(checkout)? {
            return Err(Error::environment(format!(
                "{} has edits that `git status` hides, which cannot be kept through a conflict",
                path.display()
            ))
            .hint("show them with `git update-index --no-assume-unchanged FILE`, and try again"));
        }
        let paths = |from, to| repo.paths_that_differ(from, to);
        let partly_staged =
            &paths(tip, &self.now.index)? & &paths(&self.now.index, &self.now.files)?;
        partly_staged.intersection(&paths(&fork, onto)?).next().map_or(Ok(()), |path| {
            Err(Error::environment(format!(
                "{} is partly staged, which cannot be kept through a conflict",
                path.display()
            ))
            .hint("commit it, stage all of it, or unstage it"))
        })
    }
}
