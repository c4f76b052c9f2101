//! Carries out the scheduler's steps. Each runs on a thread of its own, and says what has come of it. None of them writes
//! to the backlog.

mod check;
mod landing;
mod pull_request;
mod recover;
mod repair;
mod review;
mod run;
mod start_point;

use std::sync::{Arc, Mutex};

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, SessionName};
use pcc_repo::backlog::results::StepEnd;
use pcc_repo::backlog::{Budget, StoredBacklog, Task, TaskId};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_run::{EventSink, Request};

use super::next::Action;
use super::terms::Terms;
use crate::land::PlannedRepair;
use crate::watcher::{Watcher, with_events};

pub use check::run_and_confirm;
pub use repair::follow_target;
pub use start_point::free_session_name;

/// The name under which the events of landings are shown.
const QUEUE_LABEL: &str = "landing";

/// What a step is given.
pub struct Assignment {
    pub project: Project,
    /// What all runs of this process share, with the token that stops this step alone.
    pub common: Request,
    pub budget: Option<Budget>,
    pub watcher: Watcher,
    pub action: Action,
    /// The action's tasks, as they were when it began.
    pub tasks: Vec<Task>,
    /// The attempts at the task that a new one is to be stacked on. It is empty if there is none.
    pub parent: Vec<Task>,
    pub planned_repair: Option<PlannedRepair>,
    /// A copy of the backlog that a landing reads again just before it moves a target.
    pub backlog: Arc<Mutex<StoredBacklog>>,
}

/// What has come of a step for one task.
pub struct StepResult {
    pub id: TaskId,
    pub end: StepEnd,
    pub run: Option<RunReport>,
    pub planned_repair: Option<PlannedRepair>,
    /// What the user should know about the task.
    pub warnings: Vec<String>,
}

impl StepResult {
    pub fn new(task: &Task, end: StepEnd) -> Self {
        Self { id: task.id, end, run: None, planned_repair: None, warnings: Vec::new() }
    }
}

impl Assignment {
    /// An error means that none of the tasks has got any further.
    pub async fn carry_out(self) -> Result<Vec<StepResult>> {
        let task = &self.tasks[0];
        let label = match self.action {
            Action::Land(_) => &SessionName::parse(QUEUE_LABEL)?,
            _ => &task.spec.name,
        };
        let step = async |events: &EventSink| {
            Ok(match self.action {
                Action::Recover(_) => vec![self.recover(task, events).await?],
                Action::Run(_) => vec![self.run(task, events).await?],
                Action::Check(_) => vec![StepResult::new(task, self.check(task, events).await?)],
                Action::Review(_) => vec![StepResult::new(task, self.review(task, events).await?)],
                Action::CatchUp(_) => vec![self.catch_up(task)?],
                Action::Repair(_) => vec![self.repair(task, events).await?],
                Action::Land(_) => self.land(events).await?,
                Action::Publish(_) => {
                    vec![StepResult::new(task, self.publish(task, events).await?)]
                }
                Action::CleanUp(_) => self.tasks.iter().map(|task| self.clean_up(task)).collect(),
            })
        };
        with_events(&self.watcher, label, step).await
    }

    fn terms(&self, task: &Task) -> Result<Terms> {
        Terms::of(&self.project, task, &self.common, self.budget.as_ref())
    }

    /// Returns the task's session, if it has been made and is still there.
    fn session(&self, task: &Task) -> Result<Option<Session>> {
        let sessions = Sessions::load(&self.project)?;
        Ok(sessions.all.into_iter().find(|session| task.has_session(session)))
    }

    fn existing_session(&self, task: &Task) -> Result<Session> {
        self.session(task)?.ok_or_else(|| Error::environment("its session is gone"))
    }
}
