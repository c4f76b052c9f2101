//! Names new tasks. A task's session gets the same name, so neither may be in use.

use std::collections::HashSet;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_git::short_name;

use super::{Addition, NewTask};
use crate::backlog::{Backlog, Origin, TaskId};
use crate::project::Project;
use crate::state::sessions::Sessions;

pub fn of_attempts(name: &SessionName, attempts: u32) -> Result<Vec<SessionName>> {
    if attempts == 1 {
        return Ok(vec![name.clone()]);
    }
    (1..=attempts).map(|number| SessionName::parse(&format!("{name}-try{number}"))).collect()
}

/// The names that a new task cannot have. They are in lower case, since some file systems ignore case.
struct TakenNames {
    names: HashSet<String>,
    attempts: u32,
}

impl TakenNames {
    fn load(
        project: &Project,
        sessions: &Sessions,
        backlog: &Backlog,
        attempts: u32,
    ) -> Result<Self> {
        let mut names = HashSet::new();
        for (branch, _) in project.repo.refs("refs/heads/pcc")? {
            names.insert(short_name(&branch).trim_start_matches("pcc/").to_lowercase());
        }
        for session in &sessions.all {
            let own_names = [&session.name].into_iter().chain(session.attempt_of());
            names.extend(own_names.map(|name| name.as_str().to_lowercase()));
        }
        for task in backlog.tasks().filter(|task| !task.stage().is_closed()) {
            names.insert(task.spec.name.as_str().to_lowercase());
        }
        Ok(Self { names, attempts })
    }

    /// Reserves a task's name and the names of its attempts. Returns false if any of them is taken.
    fn reserve(&mut self, name: &SessionName) -> Result<bool> {
        let mut wanted = vec![name.as_str().to_lowercase()];
        for attempt in of_attempts(name, self.attempts)? {
            wanted.push(attempt.as_str().to_lowercase());
        }
        if wanted.iter().any(|name| self.names.contains(name)) {
            return Ok(false);
        }
        self.names.extend(wanted);
        Ok(true)
    }
}

/// Returns each task's name: the one that it has or was given, or else a free one that comes from its title.
pub fn choose(
    project: &Project,
    sessions: &Sessions,
    addition: &Addition,
    known: &[Option<TaskId>],
    backlog: &Backlog,
) -> Result<Vec<SessionName>> {
    let mut taken = TakenNames::load(project, sessions, backlog, addition.attempts)?;
    for (task, known) in addition.tasks.iter().zip(known) {
        let Some(name) = &task.name else { continue };
        if addition.tasks.iter().filter(|other| other.name.as_ref() == Some(name)).count() > 1 {
            let error = Error::usage(format!("several tasks are named {name}"));
            return Err(NewTask::add_line_to(task.line, error.hint("give each its own name")));
        }
        if known.is_none() && !taken.reserve(name)? {
            let hint = match sessions.named(name) {
                Some(_) => format!(
                    "choose another, or continue that session with `git pcc sandbox --name {name} --prompt …`"
                ),
                None => "choose another; `git pcc task list` and `git branch` show those in use"
                    .to_owned(),
            };
            let error = Error::usage(format!("the name {name} is taken")).hint(hint);
            return Err(NewTask::add_line_to(task.line, error));
        }
    }
    // The backlog's list is easier to read if a name that nobody chose is not used twice.
    let is_listed = |id: TaskId| addition.origin != Origin::Batch || known.contains(&Some(id));
    let listed = backlog.tasks().filter(|task| is_listed(task.id));
    taken.names.extend(listed.map(|task| task.spec.name.as_str().to_lowercase()));

    let mut names = Vec::new();
    for (task, known) in addition.tasks.iter().zip(known) {
        let stored_name = known.and_then(|id| backlog.get(id)).map(|stored| &stored.spec.name);
        if let Some(name) = stored_name.or(task.name.as_ref()) {
            names.push(name.clone());
            continue;
        }
        // A name that is too long for its attempts is accepted here, and refused when they are named.
        let from_title = match &task.issue {
            Some(issue) => SessionName::parse(&format!("issue-{}", issue.number))?,
            None => SessionName::from_text(&task.title),
        };
        let free = from_title.and_alternatives().find(|name| taken.reserve(name).unwrap_or(true));
        names.push(free.unwrap_or(from_title));
    }
    Ok(names)
}
