//! Turns each session's work, committed or not, into one commit, and finds the branches that it is to be merged with.

use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::{Oid, RefName};
use pcc_git::{Repo, Scratch, short_name};

use crate::oplog::checkpoints::LatestCheckpoints;
use crate::project::Project;
use crate::state::merges::scan::MergeScan;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;

/// A session that has something to merge.
pub struct Work<'a> {
    pub session: &'a Session,
    /// A commit that also has the session's uncommitted and untracked files, or else its sandbox's last checkpoint.
    pub commit: Oid,
    /// The last commit of the session's branch.
    pub tip: Oid,
    /// Whether the session is on the branch that the others are to land on.
    pub is_the_trunk: bool,
    pub target: Option<Target>,
    /// The target's counterpart, if each of the two has commits that the other lacks.
    pub diverged_counterpart: Option<Target>,
    /// The commit at which the session's own work begins, if that is not its fork point.
    pub own_base: Option<Oid>,
}

/// A branch that a session's work is to be merged with.
pub struct Target {
    pub name: String,
    pub tip: Oid,
    /// The last commit that the branch and the session have in common.
    pub fork_point: Oid,
}

impl Work<'_> {
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.target.iter().chain(&self.diverged_counterpart)
    }

    pub fn target_name(&self) -> Option<&str> {
        self.target.as_ref().map(|target| target.name.as_str())
    }
}

/// Returns the work of each session that has any. A session that cannot be read is left out with a warning.
pub fn gather<'a>(
    project: &Project,
    sessions: &'a [Session],
    scan: &MergeScan,
    so_far: &LatestCheckpoints,
    scratch: &Scratch,
    warnings: &mut Vec<String>,
) -> Result<Vec<Work<'a>>> {
    let read_session = |&(index, session): &(usize, &'a Session)| -> Result<_> {
        let Some(tip) = &scan.tracked[index].tip else { return Ok(None) };
        let checkpoint = so_far.checkpoint(session);
        let mut wip = None;
        if checkpoint.is_none() && has_usable_files(session) {
            wip = session.repo(project).wip_commit(&session.checkout, scratch)?;
        }
        if scan.ahead_behind[index].unmerged == 0 && wip.is_none() && checkpoint.is_none() {
            return Ok(None);
        }

        let mut work = committed_work(project, scan, index, session, tip)?;
        if let Some(checkpoint) = checkpoint {
            work.commit = checkpoint.clone();
        }
        Ok(Some((work, wip)))
    };
    let numbered: Vec<_> = sessions.iter().enumerate().collect();

    let mut works = Vec::new();
    let mut wip_by_work = Vec::new();
    for (session, result) in sessions.iter().zip(in_parallel(&numbered, read_session)) {
        match result {
            Ok(Some((work, wip))) => {
                if let Some(wip) = wip {
                    wip_by_work.push((works.len(), wip));
                }
                works.push(work);
            }
            Ok(None) => {}
            Err(error) => {
                warnings.push(format!("{} is left out: {}", session.name, error.with_next_step()))
            }
        }
    }

    let all_wip: Vec<_> = wip_by_work.iter().map(|(_, wip)| wip).collect();
    for ((index, _), commit) in wip_by_work.iter().zip(scratch.repo.write_wip_commits(&all_wip)?) {
        works[*index].commit = commit;
    }
    Ok(works)
}

/// Whether the files in a session's worktree are its work. Those of a stopped rebase are not, and their conflict
/// markers would conflict with everything.
fn has_usable_files(session: &Session) -> bool {
    let checkout = &session.checkout;
    checkout.is_present && !checkout.is_unpopulated() && checkout.operation_in_progress().is_none()
}

/// Returns the work on a session's branch, which ends at `tip`. `index` is the session's place in the scan.
fn committed_work<'a>(
    project: &Project,
    scan: &MergeScan,
    index: usize,
    session: &'a Session,
    tip: &Oid,
) -> Result<Work<'a>> {
    let tracked = &scan.tracked[index];
    let is_on_trunk = tracked.is_trunk(&scan.branches);
    let mut work = Work {
        session,
        commit: tip.clone(),
        tip: tip.clone(),
        is_the_trunk: is_on_trunk || tracked.target.is_none(),
        target: None,
        diverged_counterpart: None,
        own_base: None,
    };
    let Some(target_ref) = &scan.ahead_behind[index].target else { return Ok(work) };
    let Some((target_ref, target_tip)) = scan.branches.newest_copy(&scan.graph, target_ref) else {
        return Ok(work);
    };

    let repo = session.repo(project);
    if scan.graph.count_exclusive_commits(target_tip, &[tip]) == 0 {
        work.target = plain_target(&repo, scan, tip, &target_ref, target_tip);
    } else if let Some(own) = OwnWork::find(scan.query(project, index, tip, target_tip))? {
        if !own.has_usual_merge_base() {
            work.own_base = Some(own.base);
        }
        let name = short_name(&target_ref).to_owned();
        work.target = Some(Target { name, tip: target_tip.clone(), fork_point: own.fork });
    }

    // Only a plain merge can be forecast against the counterpart.
    if !is_on_trunk
        && work.own_base.is_none()
        && let Some(counterpart) = scan.branches.counterpart(&target_ref)
        && let Some(counterpart_tip) = scan.branches.tip(&counterpart)
        && scan.graph.count_exclusive_commits(counterpart_tip, &[target_tip]) > 0
    {
        work.diverged_counterpart = plain_target(&repo, scan, tip, &counterpart, counterpart_tip);
    }
    Ok(work)
}

/// Returns a branch as a target whose fork point is its merge base with `session_tip`, or `None` if they have none.
fn plain_target(
    repo: &Repo,
    scan: &MergeScan,
    session_tip: &Oid,
    branch_ref: &RefName,
    branch_tip: &Oid,
) -> Option<Target> {
    let fork_point = if scan.graph.count_exclusive_commits(branch_tip, &[session_tip]) == 0 {
        branch_tip.clone()
    } else {
        repo.merge_base(session_tip, branch_tip).or_trace("cannot find a merge base")??
    };
    Some(Target { name: short_name(branch_ref).to_owned(), tip: branch_tip.clone(), fork_point })
}
