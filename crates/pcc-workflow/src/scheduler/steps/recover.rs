//! Finds out what has come of a step whose process has died, so that nothing is lost or done twice.

use std::sync::Arc;

use pcc_core::error::Result;
use pcc_core::{Outcome, RunReport};
use pcc_repo::backlog::results::StepEnd;
use pcc_repo::backlog::{Step, Task};
use pcc_repo::state::runs::{self, State};
use pcc_repo::transaction::Transaction;
use pcc_run::{EventSink, manage};

use super::{Assignment, StepResult};

impl Assignment {
    /// Any other step than a run leaves nothing behind, or is seen in git when the sessions are next looked at.
    pub(super) async fn recover(&self, task: &Task, events: &EventSink) -> Result<StepResult> {
        // Beginning a transaction finishes or takes back what a killed command has left half done.
        drop(Transaction::begin(&self.project)?);
        let nothing = StepResult::new(task, StepEnd::Nothing);
        let Some(step @ (Step::Run | Step::Repair(_))) = &task.progress.step else {
            return Ok(nothing);
        };
        let Some(run) = self.collect_run(task, events).await? else { return Ok(nothing) };

        let session = self.session(task)?;
        let end = self.describe_run(session.as_ref(), &run, &self.terms(task)?, events).await?;
        Ok(match step {
            Step::Repair(Some(subject)) if run.repair => {
                self.end_of_repair(task, subject, run, end, events)
            }
            _ => StepResult { run: Some(run), ..StepResult::new(task, StepEnd::Run(end)) },
        })
    }

    /// Brings in the work of the task's run. Returns that run, unless it had not begun.
    async fn collect_run(&self, task: &Task, events: &EventSink) -> Result<Option<RunReport>> {
        let project = Arc::new(self.project.clone());
        for found in runs::unfinished(&project.state) {
            if Some(&found.report.name) == task.session() && found.state == State::Orphaned {
                events.note("collecting the work of its interrupted run");
                manage::wait_or_finish(&project, &found.report.id, events, || Ok(())).await?;
            }
        }

        // The run may also have ended just before the kill, or have been collected by `cleanup` since.
        let Some(session) = self.session(task)? else { return Ok(None) };
        let is_uncounted = |run: &RunReport| {
            run.outcome != Outcome::Running
                && run.agent.is_some() == task.is_for_an_agent()
                && !task.progress.runs.contains(&run.id)
        };
        Ok(runs::of_session(&project, &session)?.into_iter().find(is_uncounted))
    }
}
