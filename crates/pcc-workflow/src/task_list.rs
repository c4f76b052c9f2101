//! The tasks of one command as a front end takes them from the user, and how their texts become tasks to store.

use std::ffi::OsString;
use std::path::Path;

use pcc_agent::prompt;
use pcc_agent::tasks::{self, ListedTask, TaskDependency};
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, SessionName, lossy_path};
use pcc_repo::backlog::add::{Addition, NewTask};
use pcc_repo::backlog::{IssueLink, Origin, Rules, TaskWork};
use pcc_repo::coordination::claims;
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::session::plan::{self, Naming};
use pcc_run::{EventSink, Request, Task};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::run_request::{Work, nothing_to_run};

/// One task that was given as an argument, with the `--after` that follows it.
#[derive(Serialize, Deserialize)]
pub struct TaskArgument {
    pub text: String,
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskFile {
    /// Its real path, or `-` if it has none.
    path: String,
    text: String,
}

/// A task that was made from an issue.
#[derive(Serialize, Deserialize)]
pub struct IssueTask {
    pub(crate) prompt: String,
    pub(crate) title: String,
    pub(crate) link: IssueLink,
}

/// It is plain data, so it can be sent to a detached process.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskList {
    pub arguments: Vec<TaskArgument>,
    /// The tasks of the file come after those of the arguments.
    pub file: Option<TaskFile>,
    pub issues: Vec<IssueTask>,
    /// A prompt or a command, whose text is taken as it is.
    pub single: Work,
    /// The name of the only task. With several tasks, each one without a name gets this one and its number.
    pub name: Option<String>,
    /// What each task builds on, unless it names something itself.
    pub default_after: Vec<String>,
    /// What each task is expected to change, besides what it names itself.
    pub touches: Vec<String>,
    /// The branch or the commit that the tasks start from. By default it is `HEAD`.
    pub base: Option<String>,
}

impl TaskFile {
    /// Reads the file, which may be a pipe that only this process can read.
    pub fn read(project: &Project, path: &Path) -> Result<Self> {
        let path = project.find_file(path);
        let text = prompt::read_as("task", &path)?;
        let real_path =
            path.canonicalize().ok().filter(|real| path != Path::new("-") && real.is_file());
        Ok(Self { path: real_path.map_or("-".to_owned(), |path| lossy_path(&path)), text })
    }

    pub(crate) fn from_text(text: String) -> Self {
        Self { path: "-".to_owned(), text }
    }
}

/// Makes tasks to store from the texts of one command.
struct Reader<'a> {
    project: &'a Project,
    /// The secrets that the command names, none of which is stored.
    secrets: &'a [(String, SecretString)],
}

impl TaskList {
    /// Parses the tasks. They have no rules yet. `given` has the options of the command.
    pub(crate) fn parse(
        self,
        project: &Project,
        given: &Request,
        origin: Origin,
        events: &EventSink,
    ) -> Result<Addition> {
        let granted = given.group.granted_access(&given.options.grants, &project.settings)?;
        let reader = Reader { project, secrets: &granted.secrets };
        let mut tasks = Vec::new();
        for argument in &self.arguments {
            let mut task = tasks::from_argument(&argument.text)?;
            if let Some(name) = &argument.after {
                task.after = vec![TaskDependency::Named(name.clone())];
            }
            tasks.push(reader.listed_task(task, 0)?);
        }

        let mut ticked_titles = Vec::new();
        if let Some(TaskFile { text, .. }) = &self.file {
            let file = tasks::parse(text)?;
            for warning in &file.warnings {
                events.warn(warning);
            }
            let tasks_before_file = tasks.len();
            for task in file.tasks {
                tasks.push(reader.listed_task(task, tasks_before_file)?);
            }
            for line in file.done {
                ticked_titles.push(reader.task(Work::prompt(line).into_task()?)?.title);
            }
            // A file whose tasks are all ticked off still says something to the backlog.
            if tasks.is_empty() && (ticked_titles.is_empty() || origin == Origin::Batch) {
                return Err(Error::usage("the task file has no open task")
                    .hint("write one a line, or a Markdown list"));
            }
        }
        for IssueTask { prompt, title, link } in &self.issues {
            let task = Task::Agent { prompt: prompt.clone(), title: title.clone(), resume: false };
            tasks.push(NewTask { issue: Some(link.clone()), ..reader.task(task)? });
        }
        match self.single.clone().into_task()? {
            Task::Nothing if !tasks.is_empty() || self.file.is_some() => {}
            task => tasks.push(reader.task(task)?),
        }
        self.apply_defaults(project, &mut tasks)?;

        let (target, base) = starting_point(project, self.base.as_deref(), &origin)?;
        Ok(Addition {
            tasks,
            file: self.file.map(|file| file.path),
            ticked_titles,
            target,
            base,
            origin,
            rules: Rules::default(),
            attempts: 1,
        })
    }

    /// Gives the command's name, dependencies and paths to its tasks.
    fn apply_defaults(&self, project: &Project, tasks: &mut [NewTask]) -> Result<()> {
        let is_single = tasks.len() == 1;
        let touches = self.touches.iter().map(|text| claims::parse_expected(project, text, false));
        let touches = touches.collect::<Result<Vec<_>>>()?;
        for (task, number) in tasks.iter_mut().zip(1..) {
            if let Some(stem) = &self.name {
                let name = if is_single { stem.clone() } else { format!("{stem}-{number}") };
                task.name.get_or_insert(SessionName::parse(&name)?);
            }
            if task.after.is_empty() {
                task.after =
                    self.default_after.iter().cloned().map(TaskDependency::Named).collect();
            }
            task.touches.extend(touches.iter().cloned());
        }
        Ok(())
    }
}

/// Returns the tasks' target, and the commit that they start from unless that is to be the target's newest. The tasks of
/// a batch all start from one commit.
fn starting_point(
    project: &Project,
    base: Option<&str>,
    origin: &Origin,
) -> Result<(Option<RefName>, Option<Oid>)> {
    let plan = plan::plan(project, Naming::Suggested(SessionName::from_text("task")), base)?;
    if plan.target.is_none() && *origin != Origin::Batch {
        return Err(Error::usage(
            "a task needs a branch that it is meant for, and HEAD is detached",
        )
        .hint("switch to that branch, or name it with `git pcc task add --base BRANCH`"));
    }
    let follows_target =
        *origin != Origin::Batch && plan.target.as_ref().is_some_and(|(_, tip)| *tip == plan.start);
    Ok((plan.target.map(|(name, _)| name), if follows_target { None } else { Some(plan.start) }))
}

impl Reader<'_> {
    fn task(&self, task: Task) -> Result<NewTask> {
        let conceal = |text: &str| secrets::conceal(text, self.secrets);
        let conceal_word = |word: &OsString| {
            word.to_str().map_or_else(|| word.clone(), |text| conceal(text).into())
        };
        let work = match &task {
            Task::Agent { prompt, .. } => TaskWork::Prompt(conceal(prompt)),
            Task::Command(words) => TaskWork::Command(words.iter().map(conceal_word).collect()),
            _ => return Err(nothing_to_run()),
        };
        Ok(NewTask {
            work,
            title: task.title(&secrets::redactor_of(self.secrets)),
            name: None,
            after: Vec::new(),
            touches: Vec::new(),
            line: None,
            issue: None,
        })
    }

    /// `tasks_before_file` is how many tasks of the command come before the task's file.
    fn listed_task(&self, listed: ListedTask, tasks_before_file: usize) -> Result<NewTask> {
        let ListedTask { prompt, name, mut after, touches, line } = listed;
        for dependency in &mut after {
            if let TaskDependency::Open(index) = dependency {
                *index += tasks_before_file;
            }
        }
        let read = || {
            let touches =
                touches.iter().map(|text| claims::parse_expected(self.project, text, true));
            Ok(NewTask {
                name: name.as_deref().map(SessionName::parse).transpose()?,
                touches: touches.collect::<Result<_>>()?,
                after,
                line,
                ..self.task(Work::prompt(prompt).into_task()?)?
            })
        };
        read().map_err(|error| NewTask::add_line_to(line, error))
    }
}
