//! Puts a session's own work on another commit, in one merge or commit by commit. It writes objects,
//! and nothing else.
//!
//! The single three-way merge says what the result must be. A replay skips merge commits and meets each
//! change in another context, so it is only used where it ends with the same files.

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{CommitInfo, Repo};

use super::merger::Merger;
use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;

/// A commit that is to be made again.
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

/// Each commit and its copy, oldest first.
pub fn copy_all(repo: &Repo, commits: &[Picked], onto: &Oid) -> Result<Vec<(Oid, Oid)>> {
    let mut copies = Vec::<(Oid, Oid)>::new();
    for Picked { original, tree, message } in commits {
        let parent = copies.last().map_or(onto, |(_, new)| new);
        let copy = repo.copy_commit(original, tree, parent, message.as_deref())?;
        copies.push((original.clone(), copy));
    }
    Ok(copies)
}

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

    /// The tree with all of the work, or `None` after noting the conflicts.
    pub fn merge_whole(&mut self) -> Result<Option<Oid>> {
        let OwnWork { tip, onto, base, .. } = self.work;
        self.merger.conflicts.clear();
        let tree = if self.work.is_plain() {
            self.merger.merge(onto, tip, true)?
        } else {
            let theirs = self.repo.commit_with_parent(tip, base)?;
            self.merger.apply(&self.repo.tree_of(onto)?, base, &theirs, true)?
        };
        if let Some(tree) = &tree {
            self.merger.examine_clean_files([base, onto, tip], tree)?;
        }
        for conflict in &mut self.merger.conflicts {
            conflict.commit = Some(tip.clone());
        }
        Ok(tree)
    }

    /// Picks each commit but the merge commits. `whole` is what [`Self::merge_whole`] gave.
    pub fn replay(&mut self, whole: Option<&Oid>) -> Result<Replay> {
        self.merger.conflicts.clear();
        if let Some(whole) = whole
            && let Some(picked) = self.pick_without_merging(whole)?
        {
            return Ok(Replay { tree: Some(whole.clone()), picked });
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
            let is_all_of_it = *parent == self.work.base && commit.id == self.work.tip;
            let next = match whole {
                Some(whole) if is_all_of_it => Some(whole.clone()),
                _ if self.work.is_amended(&commit.id) => {
                    let amendment = self.repo.commit_with_parent(&commit.id, parent)?;
                    self.merger.apply(&tree, parent, &amendment, true)?
                }
                _ => self.merger.apply(&tree, parent, &commit.id, true)?,
            };
            let Some(next) = next else { return Ok(Replay { tree: None, picked }) };
            // A commit that was empty to begin with is kept, as git's rebase keeps it.
            if next != tree
                || !self.work.is_amended(&commit.id) && self.repo.tree_of(parent)? == commit.tree
            {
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
    /// and the last tree is `whole`, which is git's own merge of all the work.
    fn pick_without_merging(&self, whole: &Oid) -> Result<Option<Vec<Picked>>> {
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
        Ok(if tree == *whole { Some(picked) } else { None })
    }

    /// A merge commit that is not just what git makes of its parents, as when a conflict was resolved in it.
    pub fn merge_with_changes(&self) -> Result<Option<&Oid>> {
        let merges: Vec<_> = self.commits.iter().filter(|it| it.parents.len() > 1).collect();
        if merges.is_empty() {
            return Ok(None);
        }
        let pairs: Vec<_> = merges.iter().map(|it| (&it.parents[0], &it.parents[1])).collect();
        let remade =
            self.repo.scratch()?.repo.merge_trees(self.repo.home_checkout().as_deref(), &pairs)?;
        let mut both = merges.into_iter().zip(remade);
        let changed = both.find(|(it, remade)| it.parents.len() > 2 || remade.tree != it.tree);
        Ok(changed.map(|(it, _)| &it.id))
    }
}
