//! Opens or updates a task's pull request, and brings its branch up to date with the base of that.

use std::collections::BTreeSet;

use pcc_agent::Agent;
use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, StoredPath, config, units};
use pcc_repo::backlog::Task;
use pcc_repo::backlog::results::{LandingEnd, StepEnd};
use pcc_repo::integration::approval;
use pcc_repo::integration::rebase::{self, Outcome, SessionReport};
use pcc_repo::repairs::{RepairHistory, RepairSubject};
use pcc_repo::state::manifest::RepairTerms;
use pcc_repo::state::own_work::OwnWork;
use pcc_repo::state::sessions::Session;
use pcc_run::{EventSink, Repair, RepairStart, Request, RunReason, has_conversation};

use super::review::lacks_approval;
use super::{Assignment, StepResult};
use crate::land::PlannedRepair;
use crate::publish;
use crate::scheduler::remote_target::{self, RemoteTarget};

impl Assignment {
    pub(super) async fn publish(&self, task: &Task, events: &EventSink) -> Result<StepEnd> {
        let project = &self.project;
        let session = self.existing_session(task)?;
        if lacks_approval(project, task, &session)? {
            return Ok(StepEnd::NotApproved);
        }
        if !task.spec.after.is_empty() && self.has_merged_work_below(&session)? {
            let reason = "what it builds on has been merged".to_owned();
            return Ok(landing_end(task, LandingEnd::NeedsRepair { reason, paths: Vec::new() }));
        }

        let names = [session.name.to_string()];
        let mut report =
            publish::publish(project, &names, &publish::Options::default(), events).await?;
        match (report.pull_requests.pop(), report.refused.pop()) {
            (Some(published), _) => Ok(StepEnd::Published(published.seen.url)),
            (None, refusal) => {
                let reason = refusal.map(|refusal| refusal.reason).unwrap_or_default();
                Err(Error::environment(format!("it cannot be pushed: {reason}")))
            }
        }
    }

    /// Whether the branch still has commits that its target has in another form, which a pull request would show again.
    fn has_merged_work_below(&self, session: &Session) -> Result<bool> {
        let work = approval::own_work(&self.project, &self.project.repo.branches()?, session)?;
        Ok(!work.has_usual_merge_base() && work.fork != work.onto)
    }

    /// Rebases the session onto the remote's copy of its target. If that conflicts, it plans a repair.
    pub(super) fn catch_up(&self, task: &Task) -> Result<StepResult> {
        let project = &self.project;
        let session = self.existing_session(task)?;
        let target = remote_target::fetch_for(project, &session)?;
        let request = rebase::Request {
            names: vec![session.name.to_string()],
            never_stops: true,
            ..rebase::Request::default()
        };
        let report = rebase::rebase(project, &request)?.sessions.remove(0);
        match (report.outcome, report.blocked) {
            (Outcome::Skipped, Some(blocked)) if blocked.is_temporary() => {
                Err(Error::environment(report.reason.unwrap_or_default()))
            }
            (Outcome::Conflict | Outcome::Skipped, _) => {
                self.plan_repair(task, &session, target, report)
            }
            _ => {
                let tip = project.repo.branch_tip(&session.name.branch())?;
                let tip = tip.ok_or_else(|| Error::environment("its branch is gone"))?;
                Ok(StepResult::new(task, StepEnd::CaughtUp(tip)))
            }
        }
    }

    fn plan_repair(
        &self,
        task: &Task,
        session: &Session,
        target: RemoteTarget,
        report: SessionReport,
    ) -> Result<StepResult> {
        let project = &self.project;
        let paths: BTreeSet<_> =
            report.conflicts.into_iter().map(|conflict| conflict.path).collect();
        let paths = Vec::from_iter(paths);
        let reason = match report.reason {
            Some(reason) => format!("it cannot be rebased onto {}: {reason}", target.branch),
            None => format!(
                "it conflicts with {} in {}",
                target.branch,
                units::format_short_list(&paths)
            ),
        };
        let max_repairs = project.settings.value(None, config::PR_MAX_REPAIRS)?;
        if let Some(refusal) = task.progress.following.refusal(max_repairs, &reason) {
            return Ok(StepResult::new(task, landing_end(task, LandingEnd::NeedsUser(refusal))));
        }

        let work = approval::own_work(project, &project.repo.branches()?, session)?;
        let repair = self.repair_onto(&target, &work)?;
        let request = self.terms(task)?.request;
        let resumes = Agent::choose(request.options.agent.clone(), &project.settings)?
            == Agent::Claude
            && has_conversation(project, &session.name);
        let prompt = repair_prompt(&reason, &target.branch, &repair.start);
        let plan = PlannedRepair {
            request: Request {
                task: request.task.clone().with_feedback(&prompt, resumes),
                name: Some(session.name.clone()),
                reason: RunReason::Conflict,
                repair: Some(repair),
                ..request
            },
            subject: RepairSubject {
                base: work.base,
                onto: target.tip,
                conflicted_paths: paths.clone(),
            },
            tip: work.tip,
            target: target.branch,
        };
        let end = landing_end(task, LandingEnd::NeedsRepair { reason, paths });
        Ok(StepResult { planned_repair: Some(plan), ..StepResult::new(task, end) })
    }

    fn repair_onto(&self, target: &RemoteTarget, work: &OwnWork) -> Result<Repair> {
        let repo = &self.project.repo;
        let commits = work.commits(repo)?;
        let is_linear = commits.iter().all(|commit| commit.parents.len() == 1);
        let upstream =
            if is_linear { rebase::upstream_for_git(repo, work, &commits)? } else { None };
        let changed = repo.paths_that_differ(&work.base, &work.tip)?;
        Ok(Repair {
            onto: target.tip.clone(),
            start: upstream.map_or(RepairStart::Merge, |upstream| RepairStart::Rebase { upstream }),
            terms: RepairTerms {
                base: work.base.clone(),
                files_to_keep: changed.into_iter().map(StoredPath).collect(),
            },
            resolved_files: Vec::new(),
            must_change_clean_result: false,
        })
    }
}

/// The repairs of a pull request have a limit of their own, and none of them is a redo.
fn landing_end(task: &Task, end: LandingEnd) -> StepEnd {
    let mut history: RepairHistory = task.progress.repairs.clone();
    history.count = 0;
    StepEnd::Landing { end, history }
}

fn repair_prompt(reason: &str, target: &BranchName, start: &RepairStart) -> String {
    let (operation, last_step) = match start {
        RepairStart::Merge => ("A merge of", "commit"),
        _ => ("A rebase onto", "run `git rebase --continue` until it is done"),
    };
    format!(
        "Your pull request cannot be merged: {reason}. {operation} {target}'s newest commit has been started for you. If \
         `git status` shows that it has stopped, resolve the conflicts, `git add` the files, and {last_step}. Keep both your \
         changes and {target}'s."
    )
}
