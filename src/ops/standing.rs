//! Where a branch's commits stand against the branch that they are meant for, and whether they have been merged.

use std::path::Path;

use super::Project;
use super::merges::replay::{self, Replayed};
use super::roster::Session;
use crate::error::Result;
use crate::git::{Branches, Graph, Past};
use crate::model::Oid;
use crate::store::{LandingRecord, Store};

#[derive(Default)]
pub struct Standing {
    /// Its full name.
    pub target: Option<String>,
    pub ahead: usize,
    pub behind: usize,
    /// Commits that are neither on the target nor on its local or remote counterpart, in any form.
    pub unmerged: usize,
    /// It made commits, and all of them have been merged. A new branch has merged nothing.
    pub landing: Option<Landing>,
}

pub struct Landing {
    /// The full name of the branch that has the work.
    pub on: String,
    /// The commit that was merged.
    pub tip: Oid,
    /// The last commit that was made on the branch. It stays the same when the branch catches up with its target.
    pub work: Oid,
    /// `None` if the commits themselves are there.
    pub replayed: Option<Replayed>,
}

/// A session's work, or another branch.
pub struct Line {
    pub branch: Option<String>,
    pub tip: Option<Oid>,
    pub target: Option<String>,
    /// The commit that it began at, if that is known.
    pub base: Option<Oid>,
    pub past: Past,
}

impl Standing {
    pub fn is_merged(&self) -> bool {
        self.landing.is_some()
    }
}

/// The full name of the branch that a session's work is meant for.
pub fn target(project: &Project, branches: &Branches, session: &Session) -> Option<String> {
    let from_database = || {
        session.own_branch().filter(|_| !session.is_ours())?;
        Store::open_existing(&project.state).ok()??.session(&session.name).ok()??.target
    };
    let recorded =
        session.origin.as_ref().and_then(|origin| origin.target.clone()).or_else(from_database);
    target_of(branches, session.checkout.branch.as_deref(), recorded)
}

pub fn target_of(
    branches: &Branches,
    branch: Option<&str>,
    recorded: Option<String>,
) -> Option<String> {
    let wanted =
        recorded.filter(|name| branches.tip(name).is_some()).or(branches.default.clone())?;
    if is_named(branch, &wanted) { branches.counterpart(&wanted) } else { Some(wanted) }
}

fn is_named(branch: Option<&str>, full_name: &str) -> bool {
    branch.is_some() && full_name.strip_prefix("refs/heads/") == branch
}

/// During a rebase HEAD is anywhere, and the branch still has the work.
pub fn tip<'a>(branches: &'a Branches, session: &'a Session) -> Option<&'a Oid> {
    let of_branch = session.checkout.branch.as_ref().and_then(|branch| branches.local_tip(branch));
    of_branch.or(session.checkout.head.as_ref())
}

/// A branch that follows a remote's of the same name began with that one's work, which is its own.
pub fn past(project: &Project, branches: &Branches, git_dir: &Path, branch: Option<&str>) -> Past {
    let follows_a_remote =
        branch.is_some_and(|name| branches.counterpart(&format!("refs/heads/{name}")).is_some());
    match project.repo.past(git_dir, branch) {
        Past::NothingCommitted { .. } if follows_a_remote => {
            Past::NothingCommitted { made_at: None }
        }
        past => past,
    }
}

impl Line {
    pub fn of(project: &Project, branches: &Branches, session: &Session) -> Self {
        let checkout = &session.checkout;
        Self {
            branch: checkout.branch.clone(),
            tip: tip(branches, session).cloned(),
            target: target(project, branches, session),
            base: session.origin.as_ref().and_then(|origin| origin.base.clone()),
            past: past(project, branches, &checkout.git_dir, checkout.branch.as_deref()),
        }
    }

    pub fn is_where_it_began(&self) -> bool {
        self.tip == self.base
            || matches!(&self.past, Past::NothingCommitted { made_at } if *made_at == self.tip)
    }

    /// Whether it is the branch that the others are meant for, and its target is only its own upstream.
    pub fn is_the_trunk(&self, branches: &Branches) -> bool {
        self.target
            .as_ref()
            .and_then(|name| branches.counterpart(name))
            .is_some_and(|name| is_named(self.branch.as_deref(), &name))
    }

    /// The target and its counterpart, with their tips.
    fn goals<'a>(&self, branches: &'a Branches) -> Vec<(String, &'a Oid)> {
        let counterpart = self
            .target
            .as_ref()
            .and_then(|name| branches.counterpart(name))
            .filter(|_| !self.is_the_trunk(branches));
        self.target
            .clone()
            .into_iter()
            .chain(counterpart)
            .filter_map(|name| Some((branches.tip(&name)?, name)))
            .map(|(tip, name)| (name, tip))
            .collect()
    }

    /// The commit that must be on the target for it to count as merged, and the last one that was made on it.
    fn work(&self, is_on_the_target: bool) -> Option<(&Oid, &Oid)> {
        let tip = self.tip.as_ref().filter(|_| !self.is_where_it_began())?;
        match &self.past {
            Past::Committed { last, before_a_reset: Some(earlier) } if is_on_the_target => {
                Some((earlier, last))
            }
            Past::Committed { last, .. } => Some((tip, last)),
            Past::Unknown if self.base.is_some() => Some((tip, tip)),
            Past::Unknown | Past::NothingCommitted { .. } => {
                (!is_on_the_target).then_some((tip, tip))
            }
        }
    }
}

/// In the sessions' order.
pub fn of(project: &Project, branches: &Branches, sessions: &[Session]) -> Result<Vec<Standing>> {
    of_lines(
        project,
        branches,
        &Vec::from_iter(sessions.iter().map(|it| Line::of(project, branches, it))),
    )
    .map(|(all, _)| all)
}

/// The graph has the lines' tips and their targets'.
pub fn of_lines(
    project: &Project,
    branches: &Branches,
    lines: &[Line],
) -> Result<(Vec<Standing>, Graph)> {
    let goals: Vec<_> = lines.iter().map(|line| line.goals(branches)).collect();
    let graph = project.repo.graph(
        lines
            .iter()
            .filter_map(|line| line.tip.as_ref())
            .chain(goals.iter().flatten().map(|(_, tip)| *tip)),
    )?;
    let store = std::cell::LazyCell::new(|| Store::open_existing(&project.state).ok().flatten());
    let recorded = |tip: &Oid, on: &str, goal: &Oid| {
        let is_there = |it: &LandingRecord<_>| {
            it.remote_target.as_ref().is_some_and(|name| on.ends_with(&format!("/{name}")))
                || project.repo.is_ancestor(&it.commit, goal).unwrap_or(false)
        };
        store.as_ref()?.landings(tip).ok()?.into_iter().find(is_there).map(|it| (it.how, it.commit))
    };
    let (mut standings, mut doubtful) = (Vec::new(), Vec::new());
    for (line, goals) in lines.iter().zip(&goals) {
        let mut standing = Standing { target: line.target.clone(), ..Standing::default() };
        if let Some((tip, (_, goal))) = line.tip.as_ref().zip(goals.first()) {
            (standing.ahead, standing.behind) =
                (graph.only_in(tip, &[goal]), graph.only_in(goal, &[tip]));
            standing.unmerged =
                graph.only_in(tip, &Vec::from_iter(goals.iter().map(|(_, tip)| *tip)));
            let work = line.work(standing.unmerged == 0).filter(|_| !line.is_the_trunk(branches));
            for ((merged, work), (on, goal)) in
                work.into_iter().flat_map(|work| goals.iter().map(move |goal| (work, goal)))
            {
                let landing = Landing {
                    on: on.clone(),
                    tip: merged.clone(),
                    work: work.clone(),
                    replayed: None,
                };
                // What a reset left behind may have been collected since.
                let is_there = if merged == tip {
                    graph.only_in(tip, &[goal]) == 0
                } else {
                    project.repo.is_ancestor(merged, goal).unwrap_or(false)
                };
                if is_there {
                    standing.landing.get_or_insert(landing);
                } else if let Some(replayed) = recorded(merged, on, goal) {
                    standing.unmerged = 0;
                    standing.landing.get_or_insert(Landing { replayed: Some(replayed), ..landing });
                } else if standing.landing.is_none()
                    && (merged != tip || graph.only_in(goal, &[tip]) > 0)
                {
                    doubtful.push((standings.len(), landing, (merged, *goal)));
                }
            }
        }
        standings.push(standing);
    }
    let found = replay::find_all(project, &Vec::from_iter(doubtful.iter().map(|(.., pair)| *pair)));
    for ((at, landing, _), replayed) in
        doubtful.into_iter().zip(found).filter(|(_, it)| it.is_some())
    {
        standings[at].unmerged = 0;
        standings[at].landing.get_or_insert(Landing { replayed, ..landing });
    }
    Ok((standings, graph))
}
