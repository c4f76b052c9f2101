//! Compares what git shows now with what was last seen, stores each merge once, and tells those whom it concerns.

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::Result;
use pcc_core::{Oid, name_of};
use pcc_git::{Branches, ReachabilityGraph, ReflogSummary, short_name};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::landed::{self, Record};
use super::replay::How;
use super::stacks::{self, Unstacked};
use crate::coordination::merges::{Event, Merge};
use crate::notifications;
use crate::project::Project;
use crate::state::ahead_behind::{self, AheadBehind, Landing};
use crate::state::live_agents::LiveAgents;
use crate::state::own_work;
use crate::state::sessions::{Session, Sessions};
use crate::state::tracked_branch::TrackedBranch;

/// After this, `git gc` may have taken a deleted branch's commits.
const GIVE_UP: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A branch as it was last seen unmerged. Stored, so fields are only ever added.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub branch: String,
    pub target: Option<String>,
    pub tip: Oid,
    /// The last commit that was made on it, once it has had any that its target lacked.
    pub work: Option<Oid>,
    pub at: Timestamp,
}

pub struct MergeScan {
    pub branches: Branches,
    records: Vec<Record>,
    /// The sessions' first, in their order, and then those of other branches.
    pub tracked: Vec<TrackedBranch>,
    /// How many of the lines are sessions'.
    pub sessions: usize,
    pub ahead_behind: Vec<AheadBehind>,
    pub graph: ReachabilityGraph,
    watched: Vec<Watched>,
    /// The sessions whose target has changed, because the one that they were stacked on is merged.
    unstacked: Vec<Unstacked>,
}

fn line_of(
    project: &Project,
    branches: &Branches,
    branch: &str,
    seen: Option<&Watched>,
    target: Option<String>,
) -> TrackedBranch {
    let known = || project.repo.resolve(seen?.tip.as_str()).ok()?;
    let tip = branches.local_or_remote_tip(branch).cloned().or_else(known);
    TrackedBranch::of_branch(
        project,
        branches,
        branch,
        tip,
        target.or_else(|| seen?.target.clone()).as_deref(),
    )
}

impl MergeScan {
    /// `also` is a branch to look at whether or not it is watched, with a target in place of its usual one.
    pub fn take(
        project: &Project,
        sessions: &[Session],
        also: Option<(&str, Option<String>)>,
    ) -> Result<Self> {
        let branches = project.repo.branches()?;
        // `status` must work without a sound database.
        let store = Store::open_existing(&project.state).ok().flatten();
        let watched: Vec<Watched> =
            store.and_then(|store| store.watched().ok()).unwrap_or_default();
        let mut lines: Vec<TrackedBranch> =
            sessions.iter().map(|it| TrackedBranch::of(project, &branches, it)).collect();
        for (branch, target) in watched.iter().map(|it| (&*it.branch, None)).chain(also) {
            let seen = watched.iter().find(|it| it.branch == branch);
            match lines.iter().rposition(|line| line.branch.as_deref() == Some(branch)) {
                Some(at) if target.is_none() || lines[at].target == target => {}
                _ => lines.push(line_of(project, &branches, branch, seen, target)),
            }
        }
        for line in
            lines.iter_mut().filter(|line| !matches!(line.reflog, ReflogSummary::Committed { .. }))
        {
            // Its commits came from elsewhere, and only having seen them unmerged shows that they were its own.
            let seen = watched.iter().find(|it| Some(&it.branch) == line.branch.as_ref());
            if let Some((last, tip)) = seen.and_then(|it| Some((it.work.clone()?, it.tip.clone())))
            {
                line.reflog = ReflogSummary::Committed { last, before_a_reset: Some(tip) };
            } else if !line.is_where_it_began() && line.moves(project).is_empty() {
                // Its reflog has expired, and only the record of a merge shows that the commits were its own.
                let is_its = |it: &Merge| {
                    Some(&it.branch) == line.branch.as_ref() && Some(&it.tip) == line.tip.as_ref()
                };
                let merges = crate::coordination::merges::stored(project).unwrap_or_default();
                if let Some(event) = merges.into_iter().find(|it| is_its(&it.merge)) {
                    line.reflog =
                        ReflogSummary::Committed { last: event.merge.tip, before_a_reset: None };
                }
            }
        }
        let records = landed::records(project);
        let (mut standings, mut graph) =
            ahead_behind::of_lines(project, &branches, &records, &lines)?;
        let mut unstacked = Vec::new();
        // Each round takes the sessions off one more merged session's branch.
        for _ in 0..lines.len() {
            let moved = stacks::leave_merged_parents(&mut lines, &standings, sessions.len());
            if moved.is_empty() {
                break;
            }
            unstacked.extend(moved);
            (standings, graph) = ahead_behind::of_lines(project, &branches, &records, &lines)?;
        }
        Ok(Self {
            branches,
            records,
            tracked: lines,
            sessions: sessions.len(),
            ahead_behind: standings,
            graph,
            watched,
            unstacked,
        })
    }

    /// Asks for the own work of the line at a position, as it would go onto a commit of its target.
    pub fn query<'a>(
        &'a self,
        project: &'a Project,
        at: usize,
        tip: &'a Oid,
        onto: &'a Oid,
    ) -> own_work::Query<'a> {
        own_work::Query::new(project, &self.branches, &self.records, &self.tracked[at], tip, onto)
    }

    pub fn watched(&self, at: usize) -> Option<Watched> {
        let line = &self.tracked[at];
        let standing = &self.ahead_behind[at];
        let branch = line.branch.clone()?;
        let tip = line.tip.clone()?;
        let work = match &line.reflog {
            _ if standing.unmerged == 0 || line.is_where_it_began() => None,
            ReflogSummary::Committed { last, .. } => Some(last.clone()),
            _ => Some(tip.clone()),
        };
        Some(Watched { branch, target: line.target.clone(), tip, work, at: Timestamp::now() })
    }

    /// The roster has the sessions that it was taken of. Returns the merges that nothing had noticed before.
    pub fn record(&self, project: &Project, roster: &Sessions) -> Result<Vec<Event>> {
        for unstacked in &self.unstacked {
            unstacked.record(project, roster, self)?;
        }
        let mut landed = Vec::new();
        let mut moved = Vec::new();
        for (at, (line, standing)) in self.tracked.iter().zip(&self.ahead_behind).enumerate() {
            let is_the_first =
                self.tracked.iter().position(|it| it.branch == line.branch) == Some(at);
            let Some(branch) =
                line.branch.as_ref().filter(|_| is_the_first && !line.is_the_trunk(&self.branches))
            else {
                continue;
            };
            let seen = self.watched.iter().find(|it| it.branch == *branch);
            let is_new = |now: &Watched| {
                now.work.is_some()
                    && seen.is_none_or(|seen| *now != Watched { at: now.at, ..seen.clone() })
            };
            match &standing.landing {
                Some(landing) => landed.push((branch, landing, seen.is_some())),
                None => moved.extend(self.watched(at).filter(is_new).map(|it| (it, standing))),
            }
        }
        let is_lost = |it: &&Watched| {
            self.branches.local_or_remote_tip(&it.branch).is_none()
                && Timestamp::now().duration_since(it.at) > GIVE_UP
        };
        if landed.is_empty() && moved.is_empty() && !self.watched.iter().any(|it| is_lost(&it)) {
            return Ok(Vec::new());
        }
        let store = Store::open(&project.state)?;
        let mut events = Vec::new();
        for (it, standing) in &moved {
            store.watch(&it.branch, it)?;
            // It was merged before, and that has been taken back.
            for Event { id, merge } in crate::coordination::merges::stored(project)? {
                if merge.branch == it.branch
                    && merge.tip == it.tip
                    && (standing.is_reverted || !merge.is_still_there(project, &self.branches))
                {
                    store.delete_merge(id)?;
                }
            }
        }
        self.watched.iter().filter(is_lost).try_for_each(|it| store.stop_watching(&it.branch))?;
        for (branch, landing, is_watched) in landed {
            if is_watched || !store.has_merge(branch, &landing.work)? {
                events.extend(self.announce(
                    project,
                    roster,
                    &store,
                    describe(project, roster, &self.branches, branch, landing)?,
                    &landing.work,
                )?);
            }
        }
        Ok(events)
    }

    fn announce(
        &self,
        project: &Project,
        roster: &Sessions,
        store: &Store,
        merge: Merge,
        work: &Oid,
    ) -> Result<Option<Event>> {
        let is_its = |session: &Session| session.checkout.branch.as_ref() == Some(&merge.branch);
        let needs_it = |(session, line): &(&Session, &TrackedBranch)| {
            let targets = line
                .target
                .iter()
                .flat_map(|name| [Some(name.clone()), self.branches.counterpart(name)])
                .flatten();
            let is_for_the_same = Vec::from_iter(targets)
                .iter()
                .any(|name| [&merge.target, &merge.branch].contains(&&short_name(name).to_owned()));
            is_its(session)
                || is_for_the_same
                    && line.tip.as_ref().is_some_and(|tip| {
                        let known = self.graph.is_ancestor(&merge.commit, tip);
                        !known
                            .or_else(|| project.repo.is_ancestor(&merge.commit, tip).ok())
                            .unwrap_or(true)
                    })
        };
        let mut readers: Vec<&Session> = roster
            .all
            .iter()
            .zip(&self.tracked)
            .filter(needs_it)
            .map(|(session, _)| session)
            .collect();
        let presence = LiveAgents::load(project);
        // Edits from before the merge must not turn into claims after it.
        crate::coordination::claims::automatic::catch_up(&project.state, None)?;
        store.atomically(|| {
            let id = store.add_merge(&merge.branch, work, &merge)?;
            let subscriptions =
                store.subscriptions()?.into_iter().filter(|it| it.branch == merge.branch);
            readers.retain(|_| id.is_some());
            readers.extend(subscriptions.filter_map(|it| roster.with_id(&it.worktree, it.at)));
            for reader in readers {
                let next = if is_its(reader) {
                    "That is your branch, and your claims have ended."
                } else if presence.run(reader).is_some() {
                    "Your sandbox keeps the older files; your branch can be rebased after this run."
                } else {
                    "When your work is at a good point, catch up with `git pcc rebase`."
                };
                let text = format!(
                    "{} was merged into {} ({}, {}). {next}",
                    merge.branch,
                    merge.target,
                    name_of(merge.how).replace('_', " "),
                    merge.commit.short()
                );
                notifications::post(
                    store,
                    reader,
                    &format!("merge {} {work} {}", merge.branch, merge.commit),
                    notifications::Kind::Merge,
                    None,
                    &text,
                )?;
            }
            if id.is_some() {
                let holder = roster.all.iter().find(|it| is_its(it)).map(|it| &*it.checkout.id);
                store.delete_claims_of(holder, Some(&merge.branch))?;
            }
            store
                .stop_watching(&merge.branch)
                .map(|()| id.map(|id| Event { id, merge: merge.clone() }))
        })
    }
}

pub fn describe(
    project: &Project,
    roster: &Sessions,
    branches: &Branches,
    branch: &str,
    landing: &Landing,
) -> Result<Merge> {
    let (how, commit) = match (&landing.replayed, branches.tip(&landing.on)) {
        (Some(landed), _) => (landed.how, landed.commit.clone()),
        (None, goal) => {
            match goal
                .map(|goal| project.repo.merge_commit_of(&landing.tip, goal))
                .transpose()?
                .flatten()
            {
                Some(commit) => (How::MergeCommit, commit),
                None => (How::FastForward, landing.tip.clone()),
            }
        }
    };
    Ok(Merge {
        branch: branch.to_owned(),
        session: roster
            .all
            .iter()
            .find(|it| it.checkout.branch.as_deref() == Some(branch))
            .map(|it| it.name.clone()),
        target: short_name(&landing.on).to_owned(),
        how,
        tip: landing.tip.clone(),
        commit,
        detected_at: Timestamp::now(),
    })
}
