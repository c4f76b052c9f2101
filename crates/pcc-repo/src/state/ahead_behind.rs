//! Compares each branch with its target: how far ahead and behind it is, and whether its work has been merged.
//!
//! Ancestry is tried first. A branch that is no ancestor of its target may still have been rebased or squashed onto it,
//! which the recorded landings and then a search can show. Last, a merged branch counts as unmerged again if the target
//! has reverted its work.

use pcc_core::error::Result;
use pcc_core::{Oid, RefName};
use pcc_git::{Branches, ReachabilityGraph, ReflogSummary};

use super::merges::landed::{self, Landed, LandingRecord, TargetCommit};
use super::merges::{replay, reverts};
use super::own_work::{OwnWork, Query};
use super::sessions::Session;
use super::tracked_branch::TrackedBranch;
pub use super::tracked_branch::{target, tip};
use crate::project::Project;

/// How one branch compares with its target.
#[derive(Clone, Default)]
pub struct AheadBehind {
    /// The target's full name.
    pub target: Option<RefName>,
    pub ahead: usize,
    pub behind: usize,
    /// How many commits are neither on the target nor on its local or remote counterpart, in any form.
    pub unmerged: usize,
    /// Where the work landed, if the branch made commits and all of them have been merged. A new branch has merged
    /// nothing.
    pub landing: Option<Landing>,
    /// Whether all of its commits were merged, but the target has reverted a landing of them.
    pub is_reverted: bool,
}

/// Where and how a branch's work has been merged.
#[derive(Clone)]
pub struct Landing {
    /// The full name of the branch that has the work.
    pub on: RefName,
    /// The commit that was merged.
    pub tip: Oid,
    /// The last commit that was made on the branch. It stays the same when the branch catches up with its target.
    pub work: Oid,
    /// The rebase or squash that brought the work there, or `None` if the commits themselves are there.
    pub replayed: Option<Landed>,
}

impl AheadBehind {
    pub fn is_merged(&self) -> bool {
        self.landing.is_some()
    }
}

/// The work of a branch that is no ancestor of a target, but may be there in another form.
struct PossibleLanding<'a> {
    /// The branch's position among the tracked branches.
    index: usize,
    /// What the landing would be. Its `replayed` is set once it has been found.
    landing: Landing,
    target_tip: &'a Oid,
    /// Whether the target has commits that could be a squash of the work.
    may_be_squashed: bool,
}

impl PossibleLanding<'_> {
    fn is_found(&self) -> bool {
        self.landing.replayed.is_some()
    }
}

/// The commits by which a branch's work is recognised.
struct BranchWork<'a> {
    /// The commit that must be on the target for the branch to count as merged.
    commit_to_merge: &'a Oid,
    /// The last commit that was made on the branch.
    last_own_commit: &'a Oid,
}

/// Compares each session's branch with its target. The results are in the sessions' order.
pub fn for_sessions(
    project: &Project,
    branches: &Branches,
    sessions: &[Session],
) -> Result<Vec<AheadBehind>> {
    let tracked: Vec<_> = sessions
        .iter()
        .map(|session| TrackedBranch::for_session(project, branches, session))
        .collect();
    let (results, _graph) =
        for_branches(project, branches, &landed::load_records(project), &tracked)?;
    Ok(results)
}

/// Compares each tracked branch with its target. It also returns the graph of all their tips and their targets' tips.
pub fn for_branches(
    project: &Project,
    branches: &Branches,
    records: &[LandingRecord],
    tracked: &[TrackedBranch],
) -> Result<(Vec<AheadBehind>, ReachabilityGraph)> {
    let targets: Vec<_> = tracked.iter().map(|branch| branch.target_tips(branches)).collect();
    let branch_tips = tracked.iter().filter_map(|branch| branch.tip.as_ref());
    let target_tips = targets.iter().flatten().map(|(_, tip)| *tip);
    let graph = project.repo.reachability_graph(branch_tips.chain(target_tips))?;
    let local_targets =
        tracked.iter().map(|branch| branch.local_target(branches).unwrap_or_default()).collect();
    let comparison =
        Comparison { project, branches, records, tracked, local_targets, graph: &graph };

    let mut results = Vec::new();
    let mut possible = Vec::new();
    for (index, targets) in targets.iter().enumerate() {
        results.push(comparison.compare_by_ancestry(index, targets, &mut possible));
    }

    possible.retain(|candidate| !results[candidate.index].is_merged());
    comparison.find_recorded_landings(&mut possible);
    comparison.find_unrecorded_landings(&mut possible);
    for found in possible.into_iter().filter(PossibleLanding::is_found) {
        let result = &mut results[found.index];
        result.unmerged = 0;
        result.landing.get_or_insert(found.landing);
    }

    comparison.mark_reverted(&mut results)?;
    Ok((results, graph))
}

/// What every step of comparing some branches with their targets needs.
struct Comparison<'a> {
    project: &'a Project,
    branches: &'a Branches,
    records: &'a [LandingRecord],
    tracked: &'a [TrackedBranch],
    /// For each tracked branch, the full name of its target's local branch, or an empty string if there is none.
    local_targets: Vec<RefName>,
    graph: &'a ReachabilityGraph,
}

impl Comparison<'_> {
    /// Compares one branch with `targets`, which are its target and that target's counterpart. For each of those that
    /// lacks the branch's commits, it adds an entry to `possible`.
    fn compare_by_ancestry<'t>(
        &self,
        index: usize,
        targets: &[(RefName, &'t Oid)],
        possible: &mut Vec<PossibleLanding<'t>>,
    ) -> AheadBehind {
        let graph = self.graph;
        let branch = &self.tracked[index];
        let mut result = AheadBehind { target: branch.target.clone(), ..AheadBehind::default() };
        let Some(tip) = &branch.tip else { return result };
        let target_tips: Vec<&Oid> = targets.iter().map(|(_, tip)| *tip).collect();
        let Some(first_target_tip) = target_tips.first() else { return result };
        result.ahead = graph.count_exclusive_commits(tip, &[first_target_tip]);
        result.behind = graph.count_exclusive_commits(first_target_tip, &[tip]);
        result.unmerged = graph.count_exclusive_commits(tip, &target_tips);

        let Some(work) = find_work(branch, result.unmerged) else { return result };
        if branch.is_trunk(self.branches) {
            return result;
        }
        let was_reset = work.commit_to_merge != tip;
        for (target, target_tip) in targets {
            let landing = Landing {
                on: target.clone(),
                tip: work.commit_to_merge.clone(),
                work: work.last_own_commit.clone(),
                replayed: None,
            };
            let is_ancestor = if was_reset {
                // `git gc` may since have deleted what the reset left behind.
                self.project.repo.is_ancestor(work.commit_to_merge, target_tip).unwrap_or(false)
            } else {
                graph.count_exclusive_commits(tip, &[target_tip]) == 0
            };
            if is_ancestor {
                result.landing.get_or_insert(landing);
            } else {
                let may_be_squashed =
                    was_reset || graph.count_exclusive_commits(target_tip, &[tip]) > 0;
                possible.push(PossibleLanding { index, landing, target_tip, may_be_squashed });
            }
        }
        result
    }

    /// Finds those of the possible landings that are on record, and that the target still has.
    fn find_recorded_landings(&self, possible: &mut [PossibleLanding]) {
        let mut matches = Vec::new();
        let mut to_locate = Vec::new();
        for (position, candidate) in possible.iter().enumerate() {
            let target = TargetCommit {
                commit: candidate.target_tip,
                branch: &self.local_targets[candidate.index],
            };
            for record in self.records {
                if record.is_landing_of(&candidate.landing.tip) {
                    matches.push((position, record));
                    to_locate.push((&record.landed, target));
                }
            }
        }

        let locations = landed::locate_all(self.project, &to_locate);
        for ((position, record), location) in matches.into_iter().zip(locations) {
            let landing = &mut possible[position].landing;
            if landing.replayed.is_some() {
                continue;
            }
            if location.is_some() {
                landing.replayed = location;
            } else if record.remote_target == Some(self.branches.name_on_remote(&landing.on)) {
                // What a pull request reported holds before its commit has been fetched.
                landing.replayed = Some(record.landed.clone());
            }
        }
    }

    /// Searches the targets for squashes of the branches for which no record was found.
    fn find_unrecorded_landings(&self, possible: &mut [PossibleLanding]) {
        let Self { project, branches, records, tracked, .. } = *self;
        let found = possible.iter().filter(|candidate| candidate.is_found());
        let merged_branches: Vec<usize> = found.map(|candidate| candidate.index).collect();
        let mut remaining: Vec<_> = possible.iter_mut().collect();
        remaining.retain(|candidate| {
            candidate.may_be_squashed && !merged_branches.contains(&candidate.index)
        });

        let tips_and_targets: Vec<_> = remaining
            .iter()
            .map(|candidate| (&candidate.landing.tip, candidate.target_tip))
            .collect();
        let searches = replay::search_all(project, &tips_and_targets);
        for (candidate, search) in remaining.into_iter().zip(searches) {
            let Some(landed) = search.landed() else { continue };
            // A branch that has only taken something out of its landed work seems to be all there.
            let branch = &tracked[candidate.index];
            let query =
                Query::new(project, branches, records, branch, &landed.tip, candidate.target_tip);
            let has_more_to_land = match OwnWork::find(query) {
                Ok(work) => work.is_some_and(|work| work.takes_back_landed_work()),
                // Such a session is kept, and `land` names the error.
                Err(_) => true,
            };
            if !has_more_to_land {
                candidate.landing.replayed = Some(landed);
            }
        }
    }

    /// Marks a merged branch as unmerged again while its target has reverted work that the branch still holds.
    fn mark_reverted(&self, results: &mut [AheadBehind]) -> Result<()> {
        let project = self.project;
        let mut indexes = Vec::new();
        let mut queries = Vec::new();
        for (index, result) in results.iter().enumerate() {
            if let Some(landing) = &result.landing
                && let Some(query) = self.revert_query(index, landing)
            {
                indexes.push(index);
                queries.push(query);
            }
        }

        let reverts_by_branch = reverts::find_for_branches(project, self.records, &queries);
        for (index, reverts) in indexes.into_iter().zip(reverts_by_branch) {
            let Some(tip) = &self.tracked[index].tip else { continue };
            let branch_has = |commit| project.repo.is_ancestor(commit, tip).unwrap_or(false);
            for revert in reverts.iter().filter(|revert| revert.is_declared) {
                let landed = &revert.landed;
                let has_reverted_work = branch_has(&landed.tip) || branch_has(&landed.commit);
                if has_reverted_work && !branch_has(&revert.commit) {
                    let reverted_commits =
                        project.repo.count_commits(&landed.commit, landed.before.as_slice())?;
                    let result = &mut results[index];
                    result.landing = None;
                    result.is_reverted = true;
                    result.unmerged = result.ahead.max(reverted_commits);
                }
            }
        }
        Ok(())
    }

    /// Returns the query for reverts of a merged branch's work, unless the branch that it landed on is gone.
    fn revert_query(&self, index: usize, landing: &Landing) -> Option<reverts::BranchQuery<'_>> {
        let (_, target_tip) = self.branches.newest_copy(self.graph, &landing.on)?;
        let own_commits = self.tracked[index].own_commits(self.project);
        let merged = if own_commits.contains(&landing.tip) { &landing.tip } else { &landing.work };
        Some(reverts::BranchQuery {
            goal: TargetCommit { commit: target_tip, branch: &self.local_targets[index] },
            ancestor: if landing.replayed.is_none() { Some(merged.clone()) } else { None },
            found: landing.replayed.clone(),
            own: own_commits.into_iter().chain([landing.tip.clone()]).collect(),
        })
    }
}

/// Returns the work of a branch that has `unmerged_commits` which its target lacks, or `None` if it has done none.
fn find_work(branch: &TrackedBranch, unmerged_commits: usize) -> Option<BranchWork<'_>> {
    if branch.is_where_it_began() {
        return None;
    }
    let tip = branch.tip.as_ref()?;
    let is_on_target = unmerged_commits == 0;
    let whole_branch = BranchWork { commit_to_merge: tip, last_own_commit: tip };
    match &branch.reflog {
        // A reset onto the target merges nothing, so what counts is where the branch was before that.
        ReflogSummary::Committed { last, before_a_reset: Some(earlier_tip) } if is_on_target => {
            Some(BranchWork { commit_to_merge: earlier_tip, last_own_commit: last })
        }
        ReflogSummary::Committed { last, .. } => {
            Some(BranchWork { commit_to_merge: tip, last_own_commit: last })
        }
        ReflogSummary::Unknown if branch.base.is_some() => Some(whole_branch),
        ReflogSummary::Unknown | ReflogSummary::NothingCommitted { .. } => {
            if is_on_target {
                None
            } else {
                Some(whole_branch)
            }
        }
    }
}
