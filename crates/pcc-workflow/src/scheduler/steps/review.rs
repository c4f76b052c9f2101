//! Has a second agent read a task's work, and keeps work from its goal that the user has not approved.

use pcc_core::error::Result;
use pcc_repo::backlog::Task;
use pcc_repo::backlog::results::StepEnd;
use pcc_repo::integration::approval;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_run::EventSink;

use super::Assignment;
use crate::review::reviewer::{Reading, prompt_for_author};

impl Assignment {
    pub(super) async fn review(&self, task: &Task, events: &EventSink) -> Result<StepEnd> {
        let mut terms = self.terms(task)?;
        if let Some(end) = self.refusal_for_money(task, &mut terms, events).await? {
            return Ok(end);
        }
        let reading = Reading {
            project: &self.project,
            session: &self.existing_session(task)?,
            task: terms.request.task.prompt(),
            tells_the_author: true,
        };
        events.note("a second agent reads its work");
        let (run, findings) = reading.run(terms.request.clone(), events).await?;
        Ok(StepEnd::Review {
            run: self.describe_run(None, &run, &terms, events).await?,
            findings: findings.as_deref().map(prompt_for_author),
        })
    }
}

/// Whether the task needs an approval that its work, as it is now, does not have.
pub(super) fn lacks_approval(project: &Project, task: &Task, session: &Session) -> Result<bool> {
    Ok(task.needs_approval()
        && !approval::is_approved(project, &project.repo.branches()?, session)?)
}
