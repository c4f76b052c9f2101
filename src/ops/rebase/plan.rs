//! Replays a session's commits and uncommitted work in memory. It writes objects, and nothing else.

use std::collections::BTreeSet;

use super::Conflict;
use crate::error::{Error, Result};
use crate::git::{Checkout, Link, Repo, Tracked};
use crate::model::{Oid, lossy_path};
use crate::ops::Project;
use crate::ops::merges::{self, replay};
use crate::ops::resolution::{self, Verdict};
use crate::ops::roster::Session;

/// How many of its commits are each tried as the end of an earlier squash.
const MAX_SQUASH_ENDS: usize = 50;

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
    pub trees: Option<(Oid, Oid)>,
    pub resolved: BTreeSet<String>,
    pub conflicts: Vec<Conflict>,
}

struct Replayer<'a> {
    project: &'a Project,
    session: &'a Session,
    repo: Repo,
    resolved: BTreeSet<String>,
    conflicts: Vec<Conflict>,
}

impl Replayer<'_> {
    /// The tree with what `commit` changed since `base`, or `None` after noting the conflicts.
    fn apply(
        &mut self,
        tree: &Oid,
        base: &Oid,
        commit: &Oid,
        is_committed: bool,
    ) -> Result<Option<Oid>> {
        // Git 2.39 cannot be told a merge's base, so "ours" gets it as a parent.
        let ours = self.repo.commit_tree(tree, &[base], "git-pcc: rebase\n")?;
        // A sandbox's attributes could choose any of the user's drivers.
        let attributes = if self.session.is_sandboxed() {
            self.project.repo.home_checkout()
        } else {
            Some(self.session.checkout.path.clone())
        };
        let merge = self.repo.merge_trees(attributes.as_deref(), &[(&ours, commit)])?.remove(0);
        if merge.is_clean {
            return Ok(Some(merge.tree));
        }
        let rules = self.repo.merge_rules(
            &self.session.checkout,
            &Vec::from_iter(merge.unmerged.iter().map(|it| &*it.path)),
        )?;
        let (mut texts, mut left) = (Vec::new(), Vec::from_iter(resolution::pathless(&merge)));
        for (file, rules) in merge.unmerged.iter().zip(rules) {
            match resolution::judge(&self.repo, &merge, file)? {
                Verdict::Resolved(..) if rules.has_another_driver => {
                    left.push((lossy_path(&file.path), None, "content".to_owned()))
                }
                Verdict::Resolved(entry, text) => texts.push((entry, text)),
                Verdict::Left(all) => left.extend(all),
            }
        }
        let commit = is_committed.then(|| commit.clone());
        self.conflicts.extend(left.into_iter().map(|(path, symbol, kind)| Conflict {
            path,
            symbol,
            kind,
            commit: commit.clone(),
        }));
        if !self.conflicts.is_empty() {
            return Ok(None);
        }
        self.resolved.extend(texts.iter().map(|(entry, _)| lossy_path(&entry.path)));
        self.repo.tree_with(&merge.tree, &texts).map(Some)
    }

    /// A rebase leaves merge commits out, and with them whatever was changed in one.
    fn check_merges(&self, merges: &[&Link]) -> Result<()> {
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

/// `rewritten` is where it left a session's branch that has been rebased since.
pub fn plan(
    project: &Project,
    session: &Session,
    tip: &Oid,
    onto: &Oid,
    rewritten: Option<Oid>,
) -> Result<Plan> {
    let repo = session.repo(project);
    let without = Vec::from_iter(landed_tips(project, tip, onto)?.into_iter().chain(rewritten));
    let all = repo.commits_to_replay(tip, onto, &without)?;
    let (picks, merges): (Vec<&Link>, Vec<&Link>) = all.iter().partition(|it| it.parents.len() < 2);
    if picks.iter().any(|it| it.parents.is_empty()) {
        return Err(Error::environment("it has history that the new base does not share")
            .hint("merge it instead"));
    }
    let mut replayer = Replayer {
        project,
        session,
        repo: repo.clone(),
        resolved: BTreeSet::new(),
        conflicts: Vec::new(),
    };
    if !merges.is_empty() {
        replayer.check_merges(&merges)?;
    }
    let (now, mut tree, mut commits) =
        (repo.tracked(&session.checkout)?, Some(repo.tree_of(onto)?), Vec::new());
    for pick in &picks {
        let Some(before) = tree else { break };
        tree = replayer.apply(&before, &pick.parents[0], &pick.id, true)?;
        if let Some(tree) = &tree
            && (*tree != before || repo.tree_of(&pick.parents[0])? == pick.tree)
        {
            commits.push((pick.id.clone(), tree.clone()));
        }
    }
    let mut carry = |onto: Option<Oid>, base: &Oid, work: &Oid| {
        if *work == repo.tree_of(base)? {
            return Ok((onto, base.clone()));
        }
        let commit = repo.commit_tree(work, &[base], "git-pcc: uncommitted work\n")?;
        Ok((
            onto.map(|tree| replayer.apply(&tree, base, &commit, false)).transpose()?.flatten(),
            commit,
        ))
    };
    let (index, staged) = carry(tree, tip, &now.index)?;
    let (files, _) = carry(index.clone(), &staged, &now.files)?;
    let own = repo.count_commits(tip, std::slice::from_ref(onto))?;
    let has_left_some_out =
        own > repo.count_commits(tip, &[&without[..], std::slice::from_ref(onto)].concat())?;
    let upstream =
        if has_left_some_out { picks.first().map_or(tip, |it| &it.parents[0]) } else { onto };
    Ok(Plan {
        dropped: own - if files.is_some() { commits.len() } else { picks.len() },
        upstream: upstream.clone(),
        passed: picks.iter().map(|it| it.tree.clone()).collect(),
        commits,
        now,
        trees: index.zip(files),
        resolved: replayer.resolved,
        conflicts: replayer.conflicts,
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
        let last = self.trees.as_ref().map_or(onto, |(_, files)| files);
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
