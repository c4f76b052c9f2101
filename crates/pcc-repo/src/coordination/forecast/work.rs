//! Each session's work as one commit, and the pairs of commits that are to be merged.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_core::process::in_parallel;
use pcc_git::{Change, Repo, Scratch, short_name};

use crate::oplog::checkpoints::WorkSoFar;
use crate::project::Project;
use crate::state::merges::scan::MergeScan;
use crate::state::own_work::OwnWork;
use crate::state::sessions::{Session, Sessions};

/// A session that has something to merge.
pub struct Work<'a> {
    pub session: &'a Session,
    /// With its uncommitted and untracked files, or its sandbox's last checkpoint.
    pub commit: Oid,
    pub tip: Oid,
    /// Whether it is on the branch that the others are meant for.
    pub is_the_trunk: bool,
    /// The target's name and tip, and where the two parted.
    pub target: Option<(String, Oid, Oid)>,
    /// The same for its counterpart, if each of the two has commits that the other lacks.
    pub diverged: Option<(String, Oid, Oid)>,
    /// Where its own work begins, if that is not where it left its target.
    own_base: Option<Oid>,
}

impl Work<'_> {
    pub fn targets(&self) -> impl Iterator<Item = &(String, Oid, Oid)> + Clone {
        self.target.iter().chain(&self.diverged)
    }
}

/// One of the two in a merge.
#[derive(Clone)]
pub struct MergeSide {
    pub name: String,
    /// The commit since which its changes are its own, and its last one.
    pub span: (Oid, Oid),
}

pub type Changes = BTreeMap<(Oid, Oid), Vec<Change>>;

pub fn gather<'a>(
    project: &Project,
    sessions: &'a [Session],
    survey: &MergeScan,
    so_far: &WorkSoFar,
    scratch: &Scratch,
    warnings: &mut Vec<String>,
) -> Result<Vec<Work<'a>>> {
    let look = |at: &usize| -> Result<_> {
        let session = &sessions[*at];
        let line = &survey.tracked[*at];
        let standing = &survey.ahead_behind[*at];
        let repo = session.repo(project);
        let checkout = &session.checkout;
        let Some(tip) = line.tip.clone() else { return Ok(None) };
        let checkpoint = so_far.checkpoint(session).cloned();
        // Half a rebase is nobody's work, and its markers would conflict with everything.
        let has_files = checkout.is_present
            && !checkout.is_unpopulated()
            && checkout.operation_in_progress().is_none()
            && checkpoint.is_none();
        let progress = has_files.then(|| repo.wip_commit(checkout, scratch)).transpose()?.flatten();
        if standing.unmerged == 0 && progress.is_none() && checkpoint.is_none() {
            return Ok(None);
        }
        let with_fork = |(name, goal): &(String, &Oid)| {
            let is_behind = survey.graph.count_exclusive_commits(goal, &[&tip]) > 0;
            let fork = if is_behind { repo.merge_base(&tip, goal).ok()?? } else { (*goal).clone() };
            Some((short_name(name).to_owned(), (*goal).clone(), fork))
        };
        let newest = standing
            .target
            .as_ref()
            .and_then(|name| survey.branches.newest_copy(&survey.graph, name));
        let other = newest.as_ref().and_then(|(name, goal)| {
            let name = survey
                .branches
                .counterpart(name)
                .filter(|_| !line.is_the_trunk(&survey.branches))?;
            Some((
                survey
                    .branches
                    .tip(&name)
                    .filter(|other| survey.graph.count_exclusive_commits(other, &[goal]) > 0)?,
                name,
            ))
        });
        let mut target = None;
        let mut own_base = None;
        if let Some((name, goal)) = &newest {
            if survey.graph.count_exclusive_commits(goal, &[&tip]) == 0 {
                target = with_fork(&(name.clone(), goal));
            } else if let Some(own) = OwnWork::find(survey.query(project, *at, &tip, goal))? {
                own_base = (!own.is_plain()).then_some(own.base);
                target = Some((short_name(name).to_owned(), (*goal).clone(), own.fork));
            }
        }
        // Against the counterpart, too, only a plain merge can be foreseen.
        let other = if own_base.is_none() { other } else { None };
        let diverged = other.and_then(|(goal, name)| with_fork(&(name, goal)));
        let is_the_trunk = line.target.is_none() || line.is_the_trunk(&survey.branches);
        Ok(Some((
            Work {
                session,
                is_the_trunk,
                commit: checkpoint.unwrap_or(tip.clone()),
                tip,
                target,
                diverged,
                own_base,
            },
            progress,
        )))
    };
    let mut found = Vec::new();
    for (session, looked) in
        sessions.iter().zip(in_parallel(&Vec::from_iter(0..sessions.len()), look))
    {
        match looked {
            Ok(work) => found.extend(work),
            Err(error) => {
                warnings.push(format!("{} is left out: {}", session.name, error.sentence()))
            }
        }
    }
    let mut commits = scratch
        .repo
        .write_wip_commits(&found.iter().filter_map(|(_, it)| it.as_ref()).collect::<Vec<_>>())?
        .into_iter();
    Ok(found
        .into_iter()
        .map(|(work, progress)| Work {
            commit: progress.and_then(|_| commits.next()).unwrap_or(work.commit),
            ..work
        })
        .collect())
}

impl Work<'_> {
    /// The work and another commit, made so that git merges them on the work's own base.
    fn on_own_base(
        &self,
        scratch: &Repo,
        base: &Oid,
        name: &str,
        other: &Oid,
    ) -> Result<[MergeSide; 2]> {
        let party = |name: &str, commit| {
            Ok(MergeSide {
                name: name.to_owned(),
                span: (base.clone(), scratch.commit_with_parent(commit, base)?),
            })
        };
        Ok([party(self.session.name.as_str(), &self.commit)?, party(name, other)?])
    }

    /// If the branch holds more than its own work, that work alone on top of its target, unless the two conflict.
    fn as_it_would_land(&self, scratch: &Repo) -> Result<Option<MergeSide>> {
        let Some((base, (_, goal, _))) = self.own_base.as_ref().zip(self.target.as_ref()) else {
            return Ok(None);
        };
        let Some(tree) = scratch.merge_with_base(base, goal, &self.commit)? else {
            return Ok(None);
        };
        let span = (goal.clone(), scratch.commit_with_parent(&tree, goal)?);
        Ok(Some(MergeSide { name: self.session.name.to_string(), span }))
    }
}

/// Each work with its target, and with each other. A target, or the trunk, comes second in its pair.
pub fn pairs(
    repo: &Repo,
    scratch: &Repo,
    survey: &MergeScan,
    works: &[Work],
    is_wanted: impl Fn(&Session) -> bool,
) -> Result<Vec<[MergeSide; 2]>> {
    let moved = works.iter().map(|it| it.as_it_would_land(scratch)).collect::<Result<Vec<_>>>()?;
    let party = |at: usize, since: Option<&Oid>| {
        let work = &works[at];
        let since = since.or(work.target.as_ref().map(|(.., fork)| fork)).unwrap_or(&work.tip);
        MergeSide {
            name: work.session.name.to_string(),
            span: (since.clone(), work.commit.clone()),
        }
    };
    let mut pairs = Vec::new();
    for (at, work) in works.iter().enumerate() {
        for (name, goal, fork) in
            work.targets().filter(|(_, goal, fork)| goal != fork && is_wanted(work.session))
        {
            pairs.push(match &work.own_base {
                Some(base) => work.on_own_base(scratch, base, name, goal)?,
                None => [
                    party(at, Some(fork)),
                    MergeSide { name: name.clone(), span: (fork.clone(), goal.clone()) },
                ],
            });
        }
        for (next, other) in works
            .iter()
            .enumerate()
            .skip(at + 1)
            .filter(|(_, it)| is_wanted(it.session) || is_wanted(work.session))
        {
            // One that is stacked on the other shares commits with it, which are neither's change.
            let own = |known: &[&Oid]| survey.graph.count_exclusive_commits(&work.tip, known);
            let is_alongside = work.target.as_ref().zip(other.target.as_ref()).is_some_and(
                |((_, goal, _), (_, other_goal, _))| {
                    goal == other_goal && own(&[goal, &other.tip]) == own(&[goal])
                },
            );
            let shared = if is_alongside { None } else { repo.merge_base(&work.tip, &other.tip)? };
            let is_its_target = work.is_the_trunk
                && other.target.as_ref().is_some_and(|(_, goal, _)| *goal == work.commit);
            if (is_alongside || shared.is_some()) && !is_its_target {
                let sides = if work.is_the_trunk { [next, at] } else { [at, next] };
                // One that is stacked on the other is compared with it as it is.
                let is_stacked = work.target.as_ref().map(|(name, ..)| name)
                    != other.target.as_ref().map(|(name, ..)| name);
                let own_side = |at: usize| if is_stacked { None } else { moved[at].clone() };
                pairs.push(
                    sides.map(|at| own_side(at).unwrap_or_else(|| party(at, shared.as_ref()))),
                );
            }
        }
    }
    Ok(pairs)
}

/// Each wanted work with another session's, or else with the commit of that name.
pub fn pairs_with(
    project: &Project,
    scratch: &Repo,
    roster: &Sessions,
    works: &[Work],
    is_wanted: impl Fn(&Session) -> bool,
    name: &str,
) -> Result<Vec<[MergeSide; 2]>> {
    let session = roster
        .all
        .iter()
        .find(|it| it.name.as_str() == name || it.checkout.branch.as_deref() == Some(name));
    let work = session.and_then(|session| works.iter().find(|it| it.session.name == session.name));
    let tip = session.map_or_else(
        || project.repo.resolve_preferring_branch(name),
        |it| Ok(it.checkout.head.clone()),
    )?;
    let tip = tip.ok_or_else(|| {
        Error::usage(format!("{name:?} is neither a session nor a commit"))
            .hint("see `git branch --all`")
    })?;
    let mut pairs = Vec::new();
    for own in works.iter().filter(|it| is_wanted(it.session)) {
        if let Some((base, (_, goal, _))) = own.own_base.as_ref().zip(own.target.as_ref())
            && *goal == tip
        {
            pairs.push(own.on_own_base(scratch, base, name, work.map_or(&tip, |it| &it.commit))?);
            continue;
        }
        pairs.extend(project.repo.merge_base(&own.tip, &tip)?.map(|fork| {
            let other = MergeSide {
                name: name.to_owned(),
                span: (fork.clone(), work.map_or(&tip, |it| &it.commit).clone()),
            };
            [
                MergeSide { name: own.session.name.to_string(), span: (fork, own.commit.clone()) },
                other,
            ]
        }));
    }
    Ok(pairs)
}

pub fn changes(repo: &Repo, pairs: &[[MergeSide; 2]]) -> Result<Changes> {
    let spans: BTreeSet<&(Oid, Oid)> = pairs.iter().flatten().map(|it| &it.span).collect();
    let changes =
        repo.changes_for_pairs(&spans.iter().map(|(from, to)| (from, to)).collect::<Vec<_>>())?;
    Ok(spans.into_iter().cloned().zip(changes).collect())
}

/// False only where git cannot find a conflict: both began at one commit, and changed different files. A
/// deletion may be half of a folder's renaming, which concerns files that the other adds.
pub fn may_conflict([one, other]: &[MergeSide; 2], changes: &Changes) -> bool {
    let [ones, others] = [one, other].map(|it| &changes[&it.span]);
    let lies_in = |all: &[Change], outer: &[Change]| {
        let outer: HashSet<&Path> = outer.iter().map(|it| &*it.path).collect();
        all.iter().any(|it| it.path.ancestors().any(|path| outer.contains(path)))
    };
    one.span.0 != other.span.0
        || ones.iter().chain(others).any(|it| it.new_mode == 0)
        || lies_in(ones, others)
        || lies_in(others, ones)
}
