//! Replays a session's commits and uncommitted work in memory. It writes objects, and nothing else.

use std::collections::BTreeSet;

use super::Conflict;
use super::merger::Resolutions;
use super::replayer::{OwnWork, Replayer};
use crate::error::{Error, Result};
use crate::git::{Checkout, Repo, Tracked, Trees};
use crate::model::Oid;
use crate::ops::Project;
use crate::ops::roster::Session;

pub struct Plan {
    /// Each commit that is kept, with its new tree.
    pub commits: Vec<(Oid, Oid)>,
    /// The tree of each commit to be replayed, as it is now.
    pub passed: Vec<Oid>,
    /// Those that the new base has already, in some form.
    pub dropped: usize,
    /// The commit after which git's own rebase would begin.
    pub upstream: Oid,
    pub now: Tracked,
    /// The new index and files, unless there are conflicts.
    pub trees: Option<Trees>,
    pub resolutions: Resolutions,
    pub conflicts: Vec<Conflict>,
}

pub fn plan(
    project: &Project,
    session: &Session,
    tip: &Oid,
    onto: &Oid,
    own_work: &OwnWork,
) -> Result<Plan> {
    let repo = session.repo(project);
    let mut replayer = Replayer::new(project, session);
    let (now, (tree, commits)) =
        (repo.tracked(&session.checkout)?, replayer.pick_all(own_work, onto)?);
    let mut carry = |onto: Option<Oid>, base: &Oid, work: &Oid| {
        if *work == repo.tree_of(base)? {
            return Ok((onto, base.clone()));
        }
        let commit = repo.commit_tree(work, &[base], "git-pcc: uncommitted work\n")?;
        Ok((
            onto.map(|tree| replayer.merger.apply(&tree, base, &commit, false))
                .transpose()?
                .flatten(),
            commit,
        ))
    };
    let (index, staged) = carry(tree, tip, &now.index)?;
    let (files, _) = carry(index.clone(), &staged, &now.files)?;
    let own = repo.count_commits(tip, std::slice::from_ref(onto))?;
    let (upstream, picks) = (own_work.begins_after.as_ref().unwrap_or(onto), &own_work.picks);
    Ok(Plan {
        dropped: own - if files.is_some() { commits.len() } else { picks.len() },
        upstream: upstream.clone(),
        passed: picks.iter().map(|it| it.tree.clone()).collect(),
        commits,
        now,
        trees: index.zip(files).map(|(index, files)| Trees { index, files }),
        resolutions: replayer.merger.resolutions,
        conflicts: replayer.merger.conflicts,
    })
}

impl Plan {
    /// `stops` says that git's own rebase will run. That writes every commit's files in turn, over ignored ones too,
    /// and keeps no staged version of a file that the new base has changed.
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
        let paths = |from, to| {
            Result::<BTreeSet<_>>::Ok(
                repo.changes(from, to)?.into_iter().map(|it| it.path).collect(),
            )
        };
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
