//! Adds tasks to the backlog, and cancels, retries, pauses and resumes them. It starts nothing.

use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::process::wait_until;
use pcc_core::{SessionName, units};
use pcc_repo::backlog::commands::{self, Command, Selection};
use pcc_repo::backlog::view::{Report, View};
use pcc_repo::backlog::{Backlog, Origin, StoredBacklog, TaskId, add};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::tracked_branch;
use pcc_run::{EventSink, Request, RunOptions, Task};

use crate::review::ReviewRules;
use crate::scheduler::terms;
use crate::task_list::TaskList;

/// How long a command waits for the scheduler to stop a task's run and to save its work.
const MAX_WAIT_FOR_STOP: Duration = Duration::from_secs(120);

/// A request to store tasks.
#[derive(Default)]
pub struct AddRequest {
    pub list: TaskList,
    /// The shell lines that the work of each must pass, besides the check for all tasks.
    pub check: Vec<String>,
    pub retries: Option<u32>,
    pub review: ReviewRules,
    /// Their `budget` is the most that each task may cost.
    pub options: RunOptions,
}

/// The tasks that a command has named, and how many of them are new to the backlog.
pub struct Added {
    pub report: Report,
    pub new_count: usize,
}

/// Stores the tasks. If an agent has given the command, they are only proposals.
pub fn add(project: &Project, request: AddRequest, events: &EventSink) -> Result<Added> {
    if project.agent.is_some() {
        let sessions = Sessions::load(project)?;
        if !request.check.is_empty() || request.options != RunOptions::default() {
            return Err(Error::usage(
                "an agent can only propose a task, which has no check or options of its own",
            )
            .hint("leave those out; the user gives them to `git pcc work`"));
        }
        return propose(project, sessions.find(project, None)?, request.list, events);
    }

    request.options.resolve(&project.settings)?;
    let given = Request::new(Task::Nothing, request.options);
    let mut addition = request.list.parse(project, &given, Origin::User, events)?;
    let rules = terms::to_rules(project, &request.check, request.retries, &given)?;
    addition.rules = request.review.apply_to(rules);
    addition.rules.max_cost_usd = given.options.budget;
    store(project, &addition, events)
}

/// Stores tasks that a session's agent suggests. They are for that session's target, and wait until the user accepts them.
pub fn propose(
    project: &Project,
    session: &Session,
    mut list: TaskList,
    events: &EventSink,
) -> Result<Added> {
    if !session.checkout.is_main() {
        let target = tracked_branch::target(project, &project.repo.branches()?, session);
        list.base = target.map(|target| target.to_string());
    }
    let given = Request::new(Task::Nothing, RunOptions::default());
    let mut addition = list.parse(project, &given, Origin::Agent(session.name.clone()), events)?;
    // A proposal must not change or cancel the tasks that the user has given from a file.
    addition.file = None;
    store(project, &addition, events)
}

fn store(project: &Project, addition: &add::Addition, events: &EventSink) -> Result<Added> {
    let added =
        StoredBacklog::open(project)?.update(|editor| add::add(project, addition, editor))?;
    for warning in added.warnings {
        events.warn(warning);
    }
    let report = View::read(project)?.report(|task| added.ids.contains(&task.id));
    Ok(Added { report, new_count: added.new_count })
}

/// Carries out a command, and reports the tasks that it was for. If it stops any, it returns once their work is saved.
pub fn command(
    project: &Project,
    command: Command,
    selection: Selection,
    events: &EventSink,
) -> Result<Report> {
    let is_for_all = matches!(selection, Selection::All);
    let ids = commands::apply(project, command, selection)?;
    let is_meant = |id: TaskId| ids.contains(&id) || is_for_all && command == Command::Pause;
    if matches!(command, Command::Cancel | Command::Pause) {
        wait_until_stopped(project, &is_meant, events)?;
    }
    Ok(View::load(project)?
        .report(|task| ids.contains(&task.id) || is_meant(task.id) && task.stage().is_open()))
}

fn wait_until_stopped(
    project: &Project,
    is_meant: &dyn Fn(TaskId) -> bool,
    events: &EventSink,
) -> Result<()> {
    use pcc_repo::backlog::Step::{Check, Repair, Review, Run};
    let mut backlog = StoredBacklog::open(project)?;
    let at_work = |backlog: &StoredBacklog| -> Vec<String> {
        let live_owners = backlog.dir.live_owners();
        let tasks = backlog.tasks().filter(|task| {
            is_meant(task.id)
                && backlog.is_withdrawn(task)
                && matches!(task.progress.step, Some(Run | Repair(_) | Check | Review))
                && task.progress.owner.as_ref().is_some_and(|owner| live_owners.contains(owner))
        });
        tasks.map(|task| task.spec.name.to_string()).collect()
    };
    let names = at_work(&backlog);
    if names.is_empty() {
        return Ok(());
    }
    events.note(format!("stopping {}, and saving the work", units::format_short_list(&names)));
    if !wait_until(MAX_WAIT_FOR_STOP, || backlog.refresh().is_ok() && at_work(&backlog).is_empty())
    {
        events.warn("it has been told to stop, but has not yet; see `git pcc sandbox list`");
    }
    Ok(())
}

/// Cancels the unfinished task that a name stands for, and returns its name. `stop` and `remove` use this, since a task
/// that waits has no run to stop, and may have no session yet.
pub fn cancel_if_unfinished(
    project: &Project,
    name: &str,
    session: Option<&Session>,
) -> Result<Option<SessionName>> {
    let mut backlog = StoredBacklog::open(project)?;
    let find = |backlog: &Backlog| {
        let task = match session {
            Some(session) => backlog.of_session(session)?,
            None => backlog.named(name)?,
        };
        (task.stage().is_open() && !task.stage().has_landed())
            .then(|| (task.id, task.spec.name.clone()))
    };
    if find(&backlog).is_none() {
        return Ok(None);
    }
    backlog.update(|editor| {
        let Some((id, name)) = find(editor) else { return Ok(None) };
        editor.cancel(id, "you stopped it");
        Ok(Some(name))
    })
}
