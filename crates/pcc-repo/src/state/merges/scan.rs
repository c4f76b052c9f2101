//! Finds out where each tracked branch stands against its target, and which ones have been merged. It only reads.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};
use pcc_git::{Branches, ReachabilityGraph, ReflogSummary};
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::landed::{self, Landed, LandingRecord};
use super::recorded;
use super::stacks::{self, Unstacked};
use crate::project::Project;
use crate::state::ahead_behind::{self, AheadBehind};
use crate::state::own_work;
use crate::state::sessions::Session;
use crate::state::tracked_branch::TrackedBranch;

/// A branch as it was last seen unmerged. It is stored, so fields are only ever added.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub branch: BranchName,
    pub target: Option<RefName>,
    pub tip: Oid,
    /// The last commit that was made on it, once it has had any that its target lacked.
    pub work: Option<Oid>,
    pub at: Timestamp,
}

/// The branches of some sessions, and the other branches that are watched, each compared with its target.
pub struct MergeScan {
    pub branches: Branches,
    records: Vec<LandingRecord>,
    /// The sessions' branches in the sessions' order, and then the other branches.
    pub tracked: Vec<TrackedBranch>,
    /// How many of the tracked branches are those of sessions.
    pub sessions: usize,
    /// Where each tracked branch stands, in the same order.
    pub ahead_behind: Vec<AheadBehind>,
    pub graph: ReachabilityGraph,
    /// The branches as the database last saw them.
    pub(crate) last_seen: Vec<Watched>,
    /// The sessions whose target has changed, because the session that they were stacked on is merged.
    pub(crate) unstacked: Vec<Unstacked>,
}

impl MergeScan {
    /// Scans the branches of these sessions and all watched ones. `also` is one more branch to scan, with a target in
    /// place of its usual one.
    pub(in crate::state) fn take(
        project: &Project,
        sessions: &[Session],
        also: Option<(&BranchName, Option<RefName>)>,
    ) -> Result<Self> {
        let branches = project.repo.branches()?;
        let last_seen = load_watched(project);
        let mut tracked: Vec<_> = sessions
            .iter()
            .map(|session| TrackedBranch::for_session(project, &branches, session))
            .collect();
        track_other_branches(project, &branches, &last_seen, also, &mut tracked);
        Self::compare(project, branches, last_seen, tracked, sessions.len())
    }

    /// Scans one session, whose branch is then the first tracked one. The cost does not grow with the number of other
    /// sessions, unless it is stacked: then the watched branches show whether its parents are merged.
    pub fn of_session(project: &Project, branches: Branches, session: &Session) -> Result<Self> {
        let last_seen = load_watched(project);
        let mut tracked = vec![TrackedBranch::for_session(project, &branches, session)];
        if tracked[0].is_stacked {
            track_other_branches(project, &branches, &last_seen, None, &mut tracked);
        }
        Self::compare(project, branches, last_seen, tracked, 1)
    }

    fn compare(
        project: &Project,
        branches: Branches,
        last_seen: Vec<Watched>,
        mut tracked: Vec<TrackedBranch>,
        sessions: usize,
    ) -> Result<Self> {
        for branch in &mut tracked {
            complete_reflog_summary(project, &last_seen, branch);
        }
        let records = landed::load_records(project);
        let (mut ahead_behind, mut graph) =
            ahead_behind::for_branches(project, &branches, &records, &tracked)?;

        // Each round takes the sessions off one more merged session's branch.
        let mut unstacked = Vec::new();
        for _ in 0..tracked.len() {
            let retargeted = stacks::leave_merged_parents(&mut tracked, &ahead_behind, sessions);
            if retargeted.is_empty() {
                break;
            }
            unstacked.extend(retargeted);
            (ahead_behind, graph) =
                ahead_behind::for_branches(project, &branches, &records, &tracked)?;
        }
        Ok(Self { branches, records, tracked, sessions, ahead_behind, graph, last_seen, unstacked })
    }

    /// Makes later queries count these landings, which are planned but not on record. They come oldest first.
    pub fn assume_landed(&mut self, landings: impl DoubleEndedIterator<Item = Landed>) {
        let as_record =
            |landed| LandingRecord { landed, remote_target: None, was_rewritten: false };
        self.records.splice(0..0, landings.rev().map(as_record));
    }

    /// Builds the query for the own work of a tracked branch, as it would go onto a commit of its target.
    pub fn query<'a>(
        &'a self,
        project: &'a Project,
        index: usize,
        tip: &'a Oid,
        onto: &'a Oid,
    ) -> own_work::Query<'a> {
        own_work::Query::new(
            project,
            &self.branches,
            &self.records,
            &self.tracked[index],
            tip,
            onto,
        )
    }

    /// Returns a tracked branch in the form in which it is remembered, or `None` if it has no name or no commit.
    pub(crate) fn as_watched(&self, index: usize, now: Timestamp) -> Option<Watched> {
        let tracked = &self.tracked[index];
        let tip = tracked.tip.clone()?;
        let work = if self.ahead_behind[index].unmerged == 0 || tracked.is_where_it_began() {
            None
        } else if let ReflogSummary::Committed { last, .. } = &tracked.reflog {
            Some(last.clone())
        } else {
            Some(tip.clone())
        };
        Some(Watched {
            branch: tracked.branch.clone()?,
            target: tracked.target.clone(),
            tip,
            work,
            at: now,
        })
    }
}

/// Returns nothing if the database is damaged, since `status` must work without it.
fn load_watched(project: &Project) -> Vec<Watched> {
    match Store::open_existing(&project.state) {
        Ok(Some(store)) => store.watched_branches().unwrap_or_default(),
        Ok(None) | Err(_) => Vec::new(),
    }
}

/// Adds the watched branches, and `also`, unless they are tracked already with the same target.
fn track_other_branches(
    project: &Project,
    branches: &Branches,
    last_seen: &[Watched],
    also: Option<(&BranchName, Option<RefName>)>,
    tracked: &mut Vec<TrackedBranch>,
) {
    let watched_names = last_seen.iter().map(|watched| (&watched.branch, None));
    for (name, target) in watched_names.chain(also) {
        let known = tracked.iter().rfind(|other| other.branch.as_ref() == Some(name));
        if known.is_some_and(|known| target.is_none() || known.target == target) {
            continue;
        }
        let seen = last_seen.iter().find(|watched| watched.branch == *name);
        // A deleted branch is followed by its last known commit, for as long as that exists.
        let last_known_tip = || project.repo.resolve(seen?.tip.as_str()).ok()?;
        let tip = branches.local_or_remote_tip(name).cloned().or_else(last_known_tip);
        let target = target.or_else(|| seen?.target.clone());
        tracked.push(TrackedBranch::for_branch(project, branches, name, tip, target.as_ref()));
    }
}

/// Fills in from the database which commits were a branch's own, where its reflog does not show that.
fn complete_reflog_summary(project: &Project, last_seen: &[Watched], tracked: &mut TrackedBranch) {
    if matches!(tracked.reflog, ReflogSummary::Committed { .. }) {
        return;
    }
    let seen = last_seen.iter().find(|watched| Some(&watched.branch) == tracked.branch.as_ref());
    if let Some(Watched { work: Some(last), tip, .. }) = seen {
        // Its commits came from elsewhere, and only having seen them unmerged shows that they were its own.
        tracked.reflog =
            ReflogSummary::Committed { last: last.clone(), before_a_reset: Some(tip.clone()) };
    } else if !tracked.is_where_it_began() && tracked.reflog_entries(project).is_empty() {
        // Its reflog has expired, and only the record of a merge shows that the commits were its own.
        let events = recorded::stored(project).unwrap_or_default();
        let own_merge = events.into_iter().map(|event| event.merge).find(|merge| {
            Some(&merge.branch) == tracked.branch.as_ref()
                && Some(&merge.tip) == tracked.tip.as_ref()
        });
        if let Some(merge) = own_merge {
            tracked.reflog = ReflogSummary::Committed { last: merge.tip, before_a_reset: None };
        }
    }
}
