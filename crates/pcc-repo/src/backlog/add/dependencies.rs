//! Finds what each given task builds on, and refuses dependencies that are unknown or circular.

use pcc_agent::tasks::TaskDependency;
use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, units};

use super::{Addition, NewTask};
use crate::backlog::{Backlog, Dependency, Editor, Origin, Stage, TaskId};
use crate::project::Project;
use crate::state::sessions::Sessions;

/// Stores the dependencies of each given task that has not started. `names` and `ids` are in the tasks' order.
pub fn link(
    project: &Project,
    sessions: &Sessions,
    addition: &Addition,
    names: &[SessionName],
    ids: &[Vec<TaskId>],
    editor: &mut Editor,
) -> Result<()> {
    for (index, task) in addition.tasks.iter().enumerate() {
        if editor.task(ids[index][0]).has_started() {
            continue;
        }
        let elsewhere = |name: &str| find_elsewhere(project, sessions, addition, editor, name);
        let mut after = Vec::new();
        for wanted in &task.after {
            after.extend(match wanted {
                TaskDependency::Open(other) => Some(Dependency::Task(ids[*other].clone())),
                // The work of a ticked task is in its session if it still has one, and otherwise on the target.
                TaskDependency::Done(name) => sessions
                    .all
                    .iter()
                    .find(|session| session.name.as_str() == name)
                    .and_then(|_| elsewhere(name)),
                TaskDependency::Named(name) => {
                    let listed = find_in_list(name, index, &addition.tasks, names);
                    let found = listed.map(|other| Dependency::Task(ids[other].clone()));
                    let unknown = || NewTask::add_line_to(task.line, unknown(name, index, names));
                    Some(found.or_else(|| elsewhere(name)).ok_or_else(unknown)?)
                }
            });
        }
        for id in &ids[index] {
            editor.change_spec(*id, |spec| spec.after.clone_from(&after));
        }
    }

    for (index, task) in addition.tasks.iter().enumerate() {
        if editor.builds_on(ids[index][0], ids[index][0]) {
            let message =
                format!("{} would wait for itself, through its chain of `after`", names[index]);
            let error = Error::usage(message).hint("take one `after` out");
            return Err(NewTask::add_line_to(task.line, error));
        }
    }
    Ok(())
}

/// Finds the task that the one at `own_index` means by `wanted`, which is a name or a number.
fn find_in_list(
    wanted: &str,
    own_index: usize,
    tasks: &[NewTask],
    names: &[SessionName],
) -> Option<usize> {
    if let Some(index) = names.iter().position(|name| name.as_str() == wanted) {
        return Some(index);
    }

    // A task is meant even if its name got a number because an earlier session has the plain one.
    let wanted_name = SessionName::from_text(wanted);
    for (index, task) in tasks.iter().enumerate() {
        let is_candidate = index != own_index && task.name.is_none();
        if is_candidate && SessionName::from_text(&task.title) == wanted_name {
            return Some(index);
        }
    }

    let number: usize = wanted.parse().ok()?;
    if (1..=tasks.len()).contains(&number) { Some(number - 1) } else { None }
}

/// Finds a stored task or a session. A batch may build on the session of a task that has ended in any way.
fn find_elsewhere(
    project: &Project,
    sessions: &Sessions,
    addition: &Addition,
    backlog: &Backlog,
    name: &str,
) -> Option<Dependency> {
    let session =
        sessions.lookup(project, name).filter(|session| session.checkout.branch.is_some());
    let task = backlog.named(name).filter(|task| match session {
        None => true,
        Some(_) if addition.origin == Origin::Batch => task.stage().is_open(),
        Some(session) => task.has_session(session) && !matches!(task.stage(), Stage::Cancelled(_)),
    });
    match task {
        Some(task) => Some(Dependency::Task(vec![task.id])),
        None => session.map(|session| Dependency::Session(session.name.clone())),
    }
}

fn unknown(wanted: &str, index: usize, names: &[SessionName]) -> Error {
    let known: Vec<_> = names.iter().map(SessionName::to_string).collect();
    let name = &names[index];
    let hint = match &known[..] {
        [_] => "see `git pcc task list` and `git pcc status`".to_owned(),
        _ => format!("the tasks are {}", units::format_short_list(&known)),
    };
    Error::usage(format!("{name} is to follow {wanted:?}, which is no task and no session"))
        .hint(hint)
}
