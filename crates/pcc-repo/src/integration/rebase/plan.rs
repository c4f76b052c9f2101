//! Plans a rebase by replaying a session's commits and uncommitted work in memory. It writes objects, and nothing else.

use std::collections::BTreeSet;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Checkout, CheckoutTrees, CommitInfo, Repo, TrackedTrees};

use super::Conflict;
use super::merger::{ChangeSource, Merger};
use super::replayer::{Picked, Replay, Replayer};
use super::resolutions::Resolutions;
use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;

/// What rebasing one session would give.
pub struct Plan {
    /// Each commit that is kept, with its new tree.
    pub commits: Vec<Picked>,
    /// The tree of each commit to be replayed, as it is before the rebase.
    original_trees: Vec<Oid>,
    /// How many commits the new base has already, in some form.
    pub dropped: usize,
    /// The commit after which git's own rebase would begin, if there are conflicts and it can be used.
    pub upstream: Option<Oid>,
    /// The index and the tracked files before the rebase.
    pub now: TrackedTrees,
    /// The new index and files, unless there are conflicts.
    pub trees: Option<CheckoutTrees>,
    pub resolutions: Resolutions,
    pub conflicts: Vec<Conflict>,
    /// What is wrong with the files that git merges without a conflict.
    pub faults: Vec<Conflict>,
}

/// Plans the rebase of a session's own work, whose commits are `own_commits`, oldest first.
pub fn plan(
    project: &Project,
    session: &Session,
    work: &OwnWork,
    own_commits: &[CommitInfo],
) -> Result<Plan> {
    let OwnWork { tip, onto, .. } = work;
    let repo = session.repo(project);
    let now = repo.tracked_trees(&session.checkout)?;
    let mut replayer = Replayer::new(project, session, work, own_commits);
    let replay = replay_without_loss(&mut replayer, own_commits)?;
    let mut merger = replayer.merger;

    // The staged changes, and then the unstaged ones, are replayed like two more commits.
    let staged = commit_if_changed(&repo, &now.index, tip)?;
    let new_index = replay_uncommitted(&mut merger, replay.tree, tip, &staged)?;
    let unstaged = commit_if_changed(&repo, &now.files, &staged)?;
    let new_files = replay_uncommitted(&mut merger, new_index.clone(), &staged, &unstaged)?;
    let trees = new_index.zip(new_files).map(|(index, files)| CheckoutTrees { index, files });

    let original_trees: Vec<_> = pickable(own_commits).map(|commit| commit.tree.clone()).collect();
    let has_conflicts = trees.is_none();
    let kept = if has_conflicts { original_trees.len() } else { replay.picked.len() };
    let dropped = repo.count_commits(tip, slice::from_ref(onto))?.saturating_sub(kept);
    let upstream = if has_conflicts { upstream_for_git(&repo, work, own_commits)? } else { None };
    Ok(Plan {
        commits: replay.picked,
        original_trees,
        dropped,
        upstream,
        now,
        trees,
        resolutions: merger.resolutions,
        conflicts: merger.conflicts,
        faults: merger.faults,
    })
}

/// Returns a new commit of `tree` on top of `parent`, or `parent` itself if it has that tree already.
fn commit_if_changed(repo: &Repo, tree: &Oid, parent: &Oid) -> Result<Oid> {
    if *tree == repo.tree_of(parent)? {
        return Ok(parent.clone());
    }
    repo.commit_as_git_pcc(tree, &[parent], "git-pcc: uncommitted work\n")
}

/// Returns `tree` with the changes from `parent` to `commit`. Like `tree`, the result is `None` after a conflict.
fn replay_uncommitted(
    merger: &mut Merger,
    tree: Option<Oid>,
    parent: &Oid,
    commit: &Oid,
) -> Result<Option<Oid>> {
    let Some(tree) = tree else { return Ok(None) };
    if commit == parent {
        return Ok(Some(tree));
    }
    merger.apply(&tree, parent, commit, ChangeSource::UncommittedWork)
}

/// Returns the commits that a rebase picks, which are those with exactly one parent.
fn pickable(commits: &[CommitInfo]) -> impl Iterator<Item = &CommitInfo> {
    commits.iter().filter(|commit| commit.parents.len() == 1)
}

/// Replays the commits, and fails if a rebase would not keep what the session holds.
fn replay_without_loss(replayer: &mut Replayer, commits: &[CommitInfo]) -> Result<Replay> {
    let merge_instead = |cause: String| {
        Error::environment(cause).hint("run `git merge` with its target in its worktree instead")
    };
    if commits.iter().any(|commit| commit.parents.is_empty()) {
        return Err(merge_instead("it has history that the new base does not share".to_owned()));
    }

    let merged_tree = replayer.merge_at_once()?;
    let replay = replayer.replay(merged_tree.as_ref())?;
    if merged_tree.is_some() && replay.tree == merged_tree {
        return Ok(replay);
    }
    if let Some(merge) = replayer.find_merge_with_own_changes()? {
        return Err(merge_instead(format!(
            "its merge commit {} has changes of its own, which a rebase would drop",
            merge.short()
        )));
    }
    if merged_tree.is_some() && replay.tree.is_some() {
        return Err(merge_instead("a rebase would give other files than a merge does".to_owned()));
    }
    Ok(replay)
}

/// Returns the commit after which git's own rebase picks just the session's own commits, if there is one.
pub fn upstream_for_git(
    repo: &Repo,
    work: &OwnWork,
    own_commits: &[CommitInfo],
) -> Result<Option<Oid>> {
    if own_commits.iter().any(|commit| work.is_amended(&commit.id)) {
        return Ok(None);
    }
    let own_picks: BTreeSet<_> = pickable(own_commits).map(|commit| &commit.id).collect();
    let before_own_commits = match own_commits.first() {
        Some(oldest) => oldest.parents.first(),
        None => Some(&work.tip),
    };

    for upstream in [&work.onto].into_iter().chain(before_own_commits) {
        let range = repo.commits_in_range(&work.tip, slice::from_ref(upstream))?;
        let mut git_picks: BTreeSet<_> = pickable(&range).map(|commit| &commit.id).collect();
        // Git drops these by itself, since picking them changes nothing.
        git_picks.retain(|id| !work.cherry_picked().contains(id));
        if git_picks == own_picks {
            return Ok(Some(upstream.clone()));
        }
    }
    Ok(None)
}

impl Plan {
    /// Fails if following the plan would lose any of the checkout's uncommitted work.
    ///
    /// Git's own rebase, which is used to stop at a conflict, can lose more. It writes every commit's files in turn,
    /// over ignored ones too, keeps no staged version of a file that the new base has changed, and resets files that
    /// are marked assume-unchanged.
    pub fn require_nothing_is_lost(
        &self,
        repo: &Repo,
        checkout: &Checkout,
        tip: &Oid,
        onto: &Oid,
        uses_git_rebase: bool,
    ) -> Result<()> {
        let mut written_trees = Vec::new();
        if uses_git_rebase {
            written_trees.extend(&self.original_trees);
        }
        written_trees.push(self.trees.as_ref().map_or(onto, |trees| &trees.files));
        for tree in written_trees {
            if let Some(path) = repo.untracked_in_the_way(checkout, &self.now, tree)? {
                return Err(Error::environment(format!(
                    "{} is not tracked, and would be overwritten",
                    path.display()
                ))
                .hint("commit it, or move it away"));
            }
        }

        let Some(merge_base) = repo.merge_base(tip, onto)? else { return Ok(()) };
        if !uses_git_rebase {
            return Ok(());
        }
        if let Some(path) = repo.edited_assume_unchanged_file(checkout)? {
            return Err(Error::environment(format!(
                "{} has edits that `git status` hides, which cannot be kept through a conflict",
                path.display()
            ))
            .hint("show them with `git update-index --no-assume-unchanged FILE`, and try again"));
        }

        let staged = repo.paths_that_differ(tip, &self.now.index)?;
        let unstaged = repo.paths_that_differ(&self.now.index, &self.now.files)?;
        let changed_by_new_base = repo.paths_that_differ(&merge_base, onto)?;
        let mut partly_staged = staged.intersection(&unstaged);
        if let Some(path) = partly_staged.find(|path| changed_by_new_base.contains(*path)) {
            return Err(Error::environment(format!(
                "{} is partly staged, which cannot be kept through a conflict",
                path.display()
            ))
            .hint("commit it, stage all of it, or unstage it"));
        }
        Ok(())
    }
}
