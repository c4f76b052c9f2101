//! Finds the commits that are a session's own, and makes their changes again on another base, with the
//! structural merge. It writes objects, and nothing else.

use std::collections::BTreeSet;

use super::merger::Merger;
use crate::error::{Error, Result};
use crate::git::{Link, Repo};
use crate::model::Oid;
use crate::ops::Project;
use crate::ops::merges::{self, replay};
use crate::ops::roster::Session;

/// How many of its commits are each tried as the end of an earlier squash.
const MAX_SQUASH_ENDS: usize = 50;

/// A commit, and its new tree.
pub type Picked = (Oid, Oid);

/// The commits that a base lacks in any form, oldest first.
pub struct OwnWork {
    pub picks: Vec<Link>,
    merges: Vec<Link>,
    /// Where they begin, if commits before that have landed in another form.
    pub begins_after: Option<Oid>,
}

impl OwnWork {
    /// `without` are more commits whose work `onto` has.
    pub fn of(project: &Project, tip: &Oid, onto: &Oid, mut without: Vec<Oid>) -> Result<Self> {
        let repo = &project.repo;
        without.extend(landed_tips(project, tip, onto)?);
        let (picks, merges): (Vec<Link>, _) = repo
            .commits_to_replay(tip, onto, &without)?
            .into_iter()
            .partition(|it| it.parents.len() < 2);
        let all = repo.count_commits(tip, std::slice::from_ref(onto))?;
        without.push(onto.clone());
        let has_left_some_out = without.len() > 1 && all > repo.count_commits(tip, &without)?;
        let start = picks.first().map_or(Some(tip), |it| it.parents.first());
        Ok(Self { begins_after: start.filter(|_| has_left_some_out).cloned(), picks, merges })
    }

    /// Fails if it would bring along commits that it only began on, and that have since been amended, undone or
    /// abandoned. Whether its own work needs them is for the user to say.
    pub fn check_footing(&self, project: &Project, session: &Session, target: &str) -> Result<()> {
        let is_taken = |id: &&Oid| self.picks.iter().chain(&self.merges).any(|it| it.id == **id);
        let Some(footing) = session.origin.iter().flat_map(|it| &it.footings).rfind(is_taken)
        else {
            return Ok(());
        };
        if project.repo.refs_with(footing)?.iter().any(|name| !name.contains("/pcc/")) {
            return Ok(());
        }
        let id = footing.short();
        Err(Error::environment(format!("it began on {id}, which is not its own work and is not on {target}"))
            .hint(format!("take that along with --onto {target}, or leave it out with `git rebase --onto {target} {id}` in its worktree")))
    }
}

/// Each commit and its copy, oldest first.
pub fn copy_all(repo: &Repo, commits: &[Picked], onto: &Oid) -> Result<Vec<(Oid, Oid)>> {
    let mut copies = Vec::<(Oid, Oid)>::new();
    for (old, tree) in commits {
        copies.push((
            old.clone(),
            repo.copy_commit(old, tree, copies.last().map_or(onto, |(_, new)| new))?,
        ));
    }
    Ok(copies)
}

pub struct Replayer<'a> {
    project: &'a Project,
    repo: Repo,
    pub merger: Merger<'a>,
}

impl<'a> Replayer<'a> {
    pub fn new(project: &'a Project, session: &'a Session) -> Self {
        Self { project, repo: session.repo(project), merger: Merger::new(project, session) }
    }

    /// The last tree, unless there are conflicts, and the commits that are kept.
    pub fn pick_all(&mut self, work: &OwnWork, onto: &Oid) -> Result<(Option<Oid>, Vec<Picked>)> {
        if work.picks.iter().any(|it| it.parents.is_empty()) {
            return Err(Error::environment("it has history that the new base does not share")
                .hint("merge it instead"));
        } else if !work.merges.is_empty() {
            self.check_merges(&work.merges)?;
        }
        let (mut tree, mut commits) = (Some(self.repo.tree_of(onto)?), Vec::new());
        for pick in &work.picks {
            let Some(before) = tree else { break };
            tree = self.merger.apply(&before, &pick.parents[0], &pick.id, true)?;
            if let Some(tree) = &tree
                && (*tree != before || self.repo.tree_of(&pick.parents[0])? == pick.tree)
            {
                commits.push((pick.id.clone(), tree.clone()));
            }
        }
        Ok((tree, commits))
    }

    /// All of the work in one step.
    pub fn merge_whole(&mut self, work: &OwnWork, tip: &Oid, onto: &Oid) -> Result<Option<Oid>> {
        match &work.begins_after {
            Some(base) => self.merger.apply(&self.repo.tree_of(onto)?, base, tip, true),
            None => self.merger.merge(onto, tip, true),
        }
    }

    /// A rebase leaves merge commits out, and with them whatever was changed in one.
    fn check_merges(&self, merges: &[Link]) -> Result<()> {
        let pairs = Vec::from_iter(merges.iter().map(|it| (&it.parents[0], &it.parents[1])));
        let scratch = self.repo.scratch()?;
        for (link, again) in merges
            .iter()
            .zip(scratch.repo.merge_trees(self.project.repo.home_checkout().as_deref(), &pairs)?)
        {
            // Its conflicts come up again in the rebase.
            let is_its_own = |change: &crate::git::Change| {
                again.unmerged.iter().all(|it| it.path != change.path)
            };
            if link.parents.len() > 2
                || scratch.repo.changes(&again.tree, &link.tree)?.iter().any(is_its_own)
            {
                return Err(Error::environment(format!(
                    "its merge commit {} has changes of its own, which a rebase would drop",
                    link.id.short()
                ))
                .hint("merge the target into it instead"));
            }
        }
        Ok(())
    }
}

/// Commits whose work `onto` has through a squash or a rebase merge, which replaying would only conflict with.
fn landed_tips(project: &Project, tip: &Oid, onto: &Oid) -> Result<Vec<Oid>> {
    let own = project.repo.first_parents(tip, onto, &BTreeSet::new())?;
    let ends = Vec::from_iter(own.iter().take(MAX_SQUASH_ENDS).map(|it| (&it.id, onto)));
    let found = ends
        .iter()
        .zip(replay::find_all(project, &ends))
        .find(|(_, it)| it.is_some())
        .map(|((end, _), _)| (*end).clone());
    // One that it is stacked on may have gone on after it left.
    let recorded = merges::stored(project)?
        .into_iter()
        .rev()
        .take(MAX_SQUASH_ENDS)
        .map(|it| it.merge)
        .filter(|it| matches!(it.how, replay::How::Squash | replay::How::Rebase));
    let is_there = |it: &merges::Merge| {
        project.repo.is_ancestor(&it.commit, onto).unwrap_or(false)
            && project.repo.resolve(it.tip.as_str()).is_ok_and(|it| it.is_some())
    };
    Ok(found.into_iter().chain(recorded.filter(is_there).map(|it| it.tip)).collect())
}
