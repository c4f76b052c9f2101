//! A request for a batch, as a front end takes it from the user, and how its texts become a list of jobs.

use pcc_agent::tasks::{self, ListedTask, TaskDependency};
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::{EventSink, RunOptions, Task, ToolServer};
use serde::{Deserialize, Serialize};

use super::{Batch, Job, Rules};
use crate::run_request::{Work, all_options, nothing_to_run};

/// One `--task`, with the `--after` that follows it.
#[derive(Serialize, Deserialize)]
pub struct TaskArgument {
    pub text: String,
    pub after: Option<String>,
}

/// A request to run several tasks, or one task with attempts, a check or a pull request. It is plain data, so it can
/// be sent to a detached process.
#[derive(Serialize, Deserialize)]
pub struct BatchRequest {
    pub task_arguments: Vec<TaskArgument>,
    /// The text of the task file. Its tasks come after those of the arguments.
    pub task_file: Option<String>,
    /// The prompt or the command, for a batch of a single task.
    pub single_task: Work,
    /// The name of the only task. With several tasks, each one without a name gets this one and its number.
    pub name: Option<String>,
    /// What each task builds on, unless it names something itself.
    pub default_after: Option<String>,
    /// The commit that the tasks start from. By default it is `HEAD`.
    pub base: Option<String>,
    pub dry_run: bool,
    #[serde(with = "all_options")]
    pub options: RunOptions,
    pub rules: Rules,
}

impl BatchRequest {
    /// Parses and names the tasks, and checks that they can run. Nothing is started.
    pub async fn plan(
        self,
        project: Project,
        tools: ToolServer,
        events: &EventSink,
    ) -> Result<Batch> {
        let mut jobs = self.parse_jobs(&project, events)?;
        self.apply_defaults(&mut jobs)?;

        let common = pcc_run::Request {
            base: self.base,
            dry_run: self.dry_run,
            tools: Some(tools),
            ..pcc_run::Request::new(Task::Nothing, self.options)
        };
        Batch::plan(project, jobs, common, self.rules, events).await
    }

    fn parse_jobs(&self, project: &Project, events: &EventSink) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for argument in &self.task_arguments {
            let mut task = tasks::from_argument(&argument.text)?;
            if let Some(name) = &argument.after {
                task.after = Some(TaskDependency::Named(name.clone()));
            }
            jobs.push(job_from_task(project, task, 0)?);
        }

        if let Some(text) = &self.task_file {
            let file = tasks::parse(text)?;
            for warning in &file.warnings {
                events.warn(warning);
            }
            let jobs_before_file = jobs.len();
            for task in file.tasks {
                jobs.push(job_from_task(project, task, jobs_before_file)?);
            }
            if jobs.is_empty() {
                return Err(Error::usage("the task file has no open task")
                    .hint("write one a line, or a Markdown list"));
            }
        }

        match self.single_task.clone().into_task()? {
            Task::Nothing if jobs.is_empty() => return Err(nothing_to_run()),
            Task::Nothing => {}
            task => jobs.push(Job { task, name: None, after: None, line: None }),
        }
        Ok(jobs)
    }

    /// Gives `--name` and the leading `--after` to the jobs that have none of their own.
    fn apply_defaults(&self, jobs: &mut [Job]) -> Result<()> {
        let is_single = jobs.len() == 1;
        for (job, number) in jobs.iter_mut().zip(1..) {
            if let Some(stem) = &self.name {
                let name = if is_single { stem.clone() } else { format!("{stem}-{number}") };
                job.name.get_or_insert(SessionName::parse(&name)?);
            }
            if job.after.is_none() {
                job.after = self.default_after.clone();
            }
        }
        Ok(())
    }
}

/// Converts a parsed task. `jobs_before_file` is how many jobs of the batch come before the task's file.
fn job_from_task(project: &Project, task: ListedTask, jobs_before_file: usize) -> Result<Job> {
    let after = match task.after {
        None => None,
        Some(TaskDependency::Named(name)) => Some(name),
        Some(TaskDependency::Open(index)) => Some((jobs_before_file + index + 1).to_string()),
        // The work of a ticked task is in its session if it still has one, and otherwise on the target.
        Some(TaskDependency::Done(name)) => {
            let sessions = Sessions::load(project)?;
            let has_session = sessions.all.iter().any(|session| session.name.as_str() == name);
            if has_session { Some(name) } else { None }
        }
    };

    let mut job =
        Job { task: Work::prompt(task.prompt).into_task()?, name: None, after, line: task.line };
    if let Some(name) = &task.name {
        job.name = Some(SessionName::parse(name).map_err(|error| job.add_line_to(error))?);
    }
    Ok(job)
}
