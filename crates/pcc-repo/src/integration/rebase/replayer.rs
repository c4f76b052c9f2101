//! Puts a session's own work on another commit, in one merge or commit by commit. It writes objects,
//! and nothing else.
//!
//! The single three-way merge says what the result must be. A replay skips merge commits and meets each
//! change in another context, so it is only used where it ends with the same files.

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{CommitInfo, Repo};

use super::merger::{ChangeSource, Merger};
use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;

/// A commit that is to be copied with a new tree.
pub struct Picked {
    pub original: Oid,
    pub tree: Oid,
    /// Its new message, if a hook has changed that.
    pub message: Option<String>,
}

/// What came of picking the commits one by one.
pub struct Replay {
    /// The last tree, unless there were conflicts.
    pub tree: Option<Oid>,
    /// The commits so far, without those whose changes were there already.
    pub picked: Vec<Picked>,
}

/// Copies the picked commits on top of `onto`. Returns each original with its copy, oldest first.
pub fn copy_all(repo: &Repo, commits: &[Picked], onto: &Oid) -> Result<Vec<(Oid, Oid)>> {
    let mut copies = Vec::<(Oid, Oid)>::new();
    for Picked { original, tree, message } in commits {
        let parent = copies.last().map_or(onto, |(_, previous_copy)| previous_copy);
        let copy = repo.copy_commit(original, tree, parent, message.as_deref())?;
        copies.push((original.clone(), copy));
    }
    Ok(copies)
}

/// Computes in memory what one session's own work gives on top of its new base.
pub struct Replayer<'a> {
    repo: Repo,
    work: &'a OwnWork,
    /// The commits of the own work, oldest first.
    commits: &'a [CommitInfo],
    pub merger: Merger<'a>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        project: &'a Project,
        session: &'a Session,
        work: &'a OwnWork,
        commits: &'a [CommitInfo],
    ) -> Self {
        Self { repo: session.repo(project), work, commits, merger: Merger::new(project, session) }
    }

    /// Merges all of the work in one three-way merge. Returns the tree, or `None` after recording the conflicts.
    pub fn merge_at_once(&mut self) -> Result<Option<Oid>> {
        let OwnWork { tip, onto, base, .. } = self.work;
        self.merger.conflicts.clear();
        let tree = if self.work.has_usual_merge_base() {
            self.merger.merge(onto, tip, ChangeSource::Commit)?
        } else {
            self.merger.carry_over(base, tip, onto)?
        };
        if let Some(tree) = &tree {
            self.merger.examine_clean_files([base, onto, tip], tree)?;
        }
        for conflict in &mut self.merger.conflicts {
            conflict.commit = Some(tip.clone());
        }
        Ok(tree)
    }

    /// Picks each commit except the merge commits. `merged_tree` is what [`Self::merge_at_once`] gave.
    pub fn replay(&mut self, merged_tree: Option<&Oid>) -> Result<Replay> {
        self.merger.conflicts.clear();
        if let Some(merged_tree) = merged_tree
            && let Some(picked) = self.pick_without_merging(merged_tree)?
        {
            return Ok(Replay { tree: Some(merged_tree.clone()), picked });
        }

        let mut tree = self.repo.tree_of(&self.work.onto)?;
        let mut picked = Vec::new();
        for commit in self.commits {
            let parent = match &commit.parents[..] {
                [parent] => parent,
                // The first commit of another history cannot be picked.
                [] => return Ok(Replay { tree: None, picked }),
                _ => continue,
            };
            let is_only_commit = *parent == self.work.base && commit.id == self.work.tip;
            let is_amended = self.work.is_amended(&commit.id);
            let next = if is_only_commit && merged_tree.is_some() {
                merged_tree.cloned()
            } else if is_amended {
                let amendment = self.repo.commit_with_parent(&commit.id, parent)?;
                self.merger.apply(&tree, parent, &amendment, ChangeSource::Commit)?
            } else {
                self.merger.apply(&tree, parent, &commit.id, ChangeSource::Commit)?
            };
            let Some(next) = next else { return Ok(Replay { tree: None, picked }) };

            // A commit that was empty to begin with is kept, as git's rebase keeps it.
            if next != tree || (!is_amended && self.repo.tree_of(parent)? == commit.tree) {
                picked.push(Picked {
                    original: commit.id.clone(),
                    tree: next.clone(),
                    message: None,
                });
            }
            tree = next;
        }
        Ok(Replay { tree: Some(tree), picked })
    }

    /// Picks the commits by copying the files that each one changes, which needs no git process.
    ///
    /// Returns `None`, so that git merges each commit, unless every file is found just as the commit's parent has it
    /// and the last tree is `merged_tree`, which is git's own merge of all the work.
    fn pick_without_merging(&self, merged_tree: &Oid) -> Result<Option<Vec<Picked>>> {
        let mut tree = self.repo.tree_of(&self.work.onto)?;
        let mut picked = Vec::new();
        for commit in self.commits {
            let [parent] = &commit.parents[..] else { return Ok(None) };
            if self.work.is_amended(&commit.id) {
                return Ok(None);
            }
            let changes = self.repo.changes(parent, &commit.id)?;
            let next = self.repo.tree_with_changes(&tree, changes.iter())?;
            if self.repo.changes(&tree, &next)? != changes {
                return Ok(None);
            }
            picked.push(Picked { original: commit.id.clone(), tree: next.clone(), message: None });
            tree = next;
        }
        Ok(if tree == *merged_tree { Some(picked) } else { None })
    }

    /// Finds a merge commit that is not just what git makes of its parents, as when a conflict was resolved in it.
    pub(super) fn find_merge_with_own_changes(&self) -> Result<Option<&Oid>> {
        let merges: Vec<_> =
            self.commits.iter().filter(|commit| commit.parents.len() > 1).collect();
        if merges.is_empty() {
            return Ok(None);
        }
        let parents: Vec<_> =
            merges.iter().map(|merge| (&merge.parents[0], &merge.parents[1])).collect();
        let scratch = self.repo.scratch()?;
        let repeated = scratch.repo.merge_trees(self.repo.home_checkout().as_deref(), &parents)?;
        for (merge, repeated) in merges.into_iter().zip(repeated) {
            // A merge of more than two parents is not repeated, and so is taken to have changes.
            if merge.parents.len() > 2 || repeated.tree != merge.tree {
                return Ok(Some(&merge.id));
            }
        }
        Ok(None)
    }
}
