//! Where a branch's commits stand against the branch that they are meant for, and whether they have been merged.

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Branches, ReachabilityGraph, ReflogSummary};

use super::merges::landed::{self, Goal, Landed, Record};
use super::merges::{replay, reverts};
use super::own_work::{OwnWork, Query};
use super::sessions::Session;
use super::tracked_branch::TrackedBranch;
pub use super::tracked_branch::{target, tip};
use crate::project::Project;

#[derive(Default)]
pub struct AheadBehind {
    /// Its full name.
    pub target: Option<String>,
    pub ahead: usize,
    pub behind: usize,
    /// Commits that are neither on the target nor on its local or remote counterpart, in any form.
    pub unmerged: usize,
    /// It made commits, and all of them have been merged. A new branch has merged nothing.
    pub landing: Option<Landing>,
    /// All of its commits were merged, but the target has reverted a landing of them.
    pub is_reverted: bool,
}

pub struct Landing {
    /// The full name of the branch that has the work.
    pub on: String,
    /// The commit that was merged.
    pub tip: Oid,
    /// The last commit that was made on the branch. It stays the same when the branch catches up with its target.
    pub work: Oid,
    /// `None` if the commits themselves are there.
    pub replayed: Option<Landed>,
}

impl AheadBehind {
    pub fn is_merged(&self) -> bool {
        self.landing.is_some()
    }
}

/// A line whose commits are not on a goal as they are, but may be there in another form.
struct Doubt<'a> {
    at: usize,
    landing: Landing,
    goal: &'a Oid,
    /// Whether the goal has commits that could be a squash of it.
    may_be_squashed: bool,
}

/// In the sessions' order.
pub fn of(
    project: &Project,
    branches: &Branches,
    sessions: &[Session],
) -> Result<Vec<AheadBehind>> {
    let lines: Vec<_> =
        sessions.iter().map(|it| TrackedBranch::of(project, branches, it)).collect();
    Ok(of_lines(project, branches, &landed::records(project), &lines)?.0)
}

/// The graph has the lines' tips and their targets'.
pub fn of_lines(
    project: &Project,
    branches: &Branches,
    records: &[Record],
    lines: &[TrackedBranch],
) -> Result<(Vec<AheadBehind>, ReachabilityGraph)> {
    let goals: Vec<_> = lines.iter().map(|line| line.goals(branches)).collect();
    let tips = lines.iter().filter_map(|line| line.tip.as_ref());
    let graph =
        project.repo.reachability_graph(tips.chain(goals.iter().flatten().map(|(_, tip)| *tip)))?;
    let mut standings = Vec::new();
    let mut doubts = Vec::new();
    for (at, (line, goals)) in lines.iter().zip(&goals).enumerate() {
        let mut standing = AheadBehind { target: line.target.clone(), ..AheadBehind::default() };
        if let Some((tip, (_, goal))) = line.tip.as_ref().zip(goals.first()) {
            standing.ahead = graph.count_exclusive_commits(tip, &[goal]);
            standing.behind = graph.count_exclusive_commits(goal, &[tip]);
            standing.unmerged = graph.count_exclusive_commits(
                tip,
                &goals.iter().map(|(_, tip)| *tip).collect::<Vec<_>>(),
            );
            if let Some((merged, work)) = work_of(line, standing.unmerged == 0)
                && !line.is_the_trunk(branches)
            {
                for (on, goal) in goals {
                    let landing = Landing {
                        on: on.clone(),
                        tip: merged.clone(),
                        work: work.clone(),
                        replayed: None,
                    };
                    // What a reset left behind may have been collected since.
                    let is_there = if merged == tip {
                        graph.count_exclusive_commits(tip, &[goal]) == 0
                    } else {
                        project.repo.is_ancestor(merged, goal).unwrap_or(false)
                    };
                    if is_there {
                        standing.landing.get_or_insert(landing);
                    } else {
                        let may_be_squashed =
                            merged != tip || graph.count_exclusive_commits(goal, &[tip]) > 0;
                        doubts.push(Doubt { at, landing, goal, may_be_squashed });
                    }
                }
            }
        }
        standings.push(standing);
    }
    let targets: Vec<_> =
        lines.iter().map(|it| it.local_target(branches).unwrap_or_default()).collect();
    doubts.retain(|it| !standings[it.at].is_merged());
    find_recorded(project, branches, records, &targets, &mut doubts);
    find_squashed(project, branches, records, lines, &mut doubts);
    for Doubt { at, landing, .. } in doubts.into_iter().filter(|it| it.landing.replayed.is_some()) {
        standings[at].unmerged = 0;
        standings[at].landing.get_or_insert(landing);
    }
    take_back_reverted(project, branches, records, (lines, &targets), &graph, &mut standings)?;
    Ok((standings, graph))
}

/// The commit that must be on the target for a line to count as merged, and the last one that was made on it.
fn work_of(line: &TrackedBranch, is_on_the_target: bool) -> Option<(&Oid, &Oid)> {
    if line.is_where_it_began() {
        return None;
    }
    let tip = line.tip.as_ref()?;
    match &line.reflog {
        ReflogSummary::Committed { last, before_a_reset: Some(earlier) } if is_on_the_target => {
            Some((earlier, last))
        }
        ReflogSummary::Committed { last, .. } => Some((tip, last)),
        ReflogSummary::Unknown if line.base.is_some() => Some((tip, tip)),
        ReflogSummary::Unknown | ReflogSummary::NothingCommitted { .. } => {
            (!is_on_the_target).then_some((tip, tip))
        }
    }
}

/// `targets` has the local target of each line.
fn find_recorded(
    project: &Project,
    branches: &Branches,
    records: &[Record],
    targets: &[String],
    doubts: &mut [Doubt],
) {
    let mut recorded = Vec::new();
    let mut wanted = Vec::new();
    for (number, doubt) in doubts.iter().enumerate() {
        for record in
            records.iter().filter(|it| it.landed.tip == doubt.landing.tip && !it.was_rewritten)
        {
            recorded.push((number, record));
            wanted.push((&record.landed, Goal { commit: doubt.goal, branch: &targets[doubt.at] }));
        }
    }
    for ((number, record), located) in
        recorded.into_iter().zip(landed::locate_all(project, &wanted))
    {
        let landing = &mut doubts[number].landing;
        // What a pull request reported holds before its commit has been fetched.
        let is_reported = record.remote_target == Some(branches.name_on_remote(&landing.on));
        if landing.replayed.is_none() {
            landing.replayed = located.or_else(|| is_reported.then(|| record.landed.clone()));
        }
    }
}

fn find_squashed(
    project: &Project,
    branches: &Branches,
    records: &[Record],
    lines: &[TrackedBranch],
    doubts: &mut [Doubt],
) {
    let settled: Vec<_> =
        doubts.iter().filter(|it| it.landing.replayed.is_some()).map(|it| it.at).collect();
    let mut open: Vec<_> =
        doubts.iter_mut().filter(|it| it.may_be_squashed && !settled.contains(&it.at)).collect();
    let pairs: Vec<_> = open.iter().map(|it| (&it.landing.tip, it.goal)).collect();
    let found = replay::search_all(project, &pairs);
    for (doubt, search) in open.iter_mut().zip(found) {
        let Some(landed) = search.landed() else { continue };
        // A branch that has only taken something out of its landed work seems to be all there.
        let query =
            Query::new(project, branches, records, &lines[doubt.at], &landed.tip, doubt.goal);
        let has_more_to_land = match OwnWork::find(query) {
            Ok(work) => work.is_some_and(|work| work.takes_back_landed_work()),
            // Such a session is kept, and `land` names the error.
            Err(_) => true,
        };
        if !has_more_to_land {
            doubt.landing.replayed = Some(landed);
        }
    }
}

/// A merged line is unmerged again while its target has reverted work that the line still holds.
fn take_back_reverted(
    project: &Project,
    branches: &Branches,
    records: &[Record],
    (lines, targets): (&[TrackedBranch], &[String]),
    graph: &ReachabilityGraph,
    standings: &mut [AheadBehind],
) -> Result<()> {
    let mut positions = Vec::new();
    let mut queries = Vec::new();
    for (at, (line, standing)) in lines.iter().zip(&*standings).enumerate() {
        let Some(landing) = &standing.landing else { continue };
        let Some((_, commit)) = branches.newest_copy(graph, &landing.on) else { continue };
        let own = line.own_commits(project);
        let merged = if own.contains(&landing.tip) { &landing.tip } else { &landing.work };
        positions.push(at);
        queries.push(reverts::Query {
            goal: Goal { commit, branch: &targets[at] },
            ancestor: landing.replayed.is_none().then(|| merged.clone()),
            found: landing.replayed.clone(),
            own: own.into_iter().chain([landing.tip.clone()]).collect(),
        });
    }
    for (at, reverts) in positions.into_iter().zip(reverts::of_branches(project, records, &queries))
    {
        let Some(tip) = &lines[at].tip else { continue };
        for revert in reverts.iter().filter(|it| it.is_declared) {
            let Landed { tip: landed_tip, before, commit, .. } = &revert.landed;
            let has = |commit| project.repo.is_ancestor(commit, tip).unwrap_or(false);
            if (has(landed_tip) || has(commit)) && !has(&revert.commit) {
                let standing = &mut standings[at];
                standing.landing = None;
                standing.is_reverted = true;
                let reverted = project.repo.count_commits(commit, before.as_slice())?;
                standing.unmerged = standing.ahead.max(reverted);
            }
        }
    }
    Ok(())
}
