//! Runs the repair that a landing has planned for a task.

use std::path::Path;

use pcc_core::RunReport;
use pcc_core::error::{Error, Result};
use pcc_repo::backlog::results::{RunEnd, RunEnding, StepEnd};
use pcc_repo::backlog::{Goal, Task};
use pcc_repo::project::Project;
use pcc_repo::repairs::{RepairResult, RepairSubject};
use pcc_run::{EventSink, Request};

use super::{Assignment, StepResult};
use crate::land::PlannedRepair;
use crate::watcher::launch_and_warn;

/// Moves a plan to its target's newest commit. Returns `None` if the conflict may have changed or be gone, so that only
/// another landing can tell what the agent is to do.
pub fn follow_target(
    project: &Project,
    task: &Task,
    mut plan: PlannedRepair,
) -> Result<Option<PlannedRepair>> {
    let repo = &project.repo;
    let (Some(session), Some(repair)) = (task.session(), &mut plan.request.repair) else {
        return Ok(None);
    };
    let (Some(tip), Some(onto)) =
        (repo.branch_tip(&session.branch())?, repo.branch_tip(&plan.target)?)
    else {
        return Ok(None);
    };
    if tip != plan.tip {
        return Ok(None);
    }
    // The base of a pull request is on the remote, and has just been fetched.
    if task.spec.goal == Goal::PullRequest {
        return Ok(Some(plan));
    }
    if onto != repair.onto {
        let changed = repo.paths_that_differ(&repair.onto, &onto)?;
        let conflicted = plan.subject.conflicted_paths.iter().map(Path::new);
        let mut planned_for =
            conflicted.chain(repair.resolved_files.iter().map(|(path, _)| path.as_path()));
        if planned_for.any(|path| changed.contains(path)) {
            return Ok(None);
        }
    }
    repair.onto = onto.clone();
    plan.subject.onto = onto;
    Ok(Some(plan))
}

impl Assignment {
    pub(super) async fn repair(&self, task: &Task, events: &EventSink) -> Result<StepResult> {
        let plan = self
            .planned_repair
            .as_ref()
            .ok_or_else(|| Error::environment("no repair is planned"))?;
        let mut terms = self.terms(task)?;
        if let Some(end) = self.refusal_for_money(task, &mut terms, events).await? {
            return Ok(StepResult::new(task, end));
        }
        let Request { task: repair_task, reason, repair, name, options, .. } = plan.request.clone();
        let mut request =
            Request { task: repair_task, reason, repair, name, ..terms.request.clone() };
        // The plan may continue a conversation, which only the agent that began it can.
        request.options.agent = options.agent.or(request.options.agent);

        let run = launch_and_warn(&self.project, request, events).await?;
        let end = self.describe_run(self.session(task)?.as_ref(), &run, &terms, events).await?;
        Ok(self.end_of_repair(task, &plan.subject, run, end, events))
    }

    /// A repair counts against the task's tries only if its agent has had its chance.
    pub(super) fn end_of_repair(
        &self,
        task: &Task,
        subject: &RepairSubject,
        run: RunReport,
        mut end: RunEnd,
        events: &EventSink,
    ) -> StepResult {
        let is_cut_short = matches!(
            end.ending,
            RunEnding::Interrupted
                | RunEnding::Stopped
                | RunEnding::Api { .. }
                | RunEnding::Trouble(_)
        );
        if is_cut_short && run.is_failed_repair() {
            return StepResult { run: Some(run), ..StepResult::new(task, StepEnd::Run(end)) };
        }

        let mut history = task.progress.repairs.clone();
        let result = history.record(&self.project, subject, &run, |text| events.warn(text));
        let is_accepted = matches!(result, RepairResult::Accepted);
        end.ending = match result {
            RepairResult::Accepted => RunEnding::Finished,
            RepairResult::NotAccepted(cause) => RunEnding::Failed(cause),
            RepairResult::Abandoned(problem) => {
                RunEnding::NotDelivered(format!("it was not repaired: {problem}"))
            }
        };
        StepResult {
            run: Some(run),
            ..StepResult::new(task, StepEnd::Repair { run: end, history, is_accepted })
        }
    }
}
