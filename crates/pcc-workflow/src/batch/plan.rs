//! Names the sessions of a batch, and finds what each task builds on. It changes nothing.

use std::collections::HashSet;

use pcc_core::error::{Error, Result};
use pcc_core::redact::Redactor;
use pcc_core::{SessionName, units};
use pcc_git::short_name;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::Task;

use super::{Job, Row};

/// What a task builds on.
#[derive(Clone, PartialEq)]
pub enum Dependency {
    /// The task at this index of the batch.
    Task(usize),
    Session(SessionName),
}

pub struct PlannedTask {
    pub task: Task,
    pub dependency: Option<Dependency>,
    /// The rows of the report, one for each attempt.
    pub rows: Vec<Row>,
}

/// Plans each job. It refuses names that are taken, and dependencies that are unknown or circular.
pub fn plan(
    project: &Project,
    jobs: Vec<Job>,
    attempts: u32,
    secrets: &Redactor,
) -> Result<Vec<PlannedTask>> {
    let sessions = Sessions::load(project)?;
    let titles: Vec<String> = jobs.iter().map(|job| job.task.title(secrets)).collect();
    let names = choose_names(TakenNames::load(project, &sessions, attempts)?, &jobs, &titles)?;

    let mut dependencies = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let Some(wanted) = &job.after else {
            dependencies.push(None);
            continue;
        };
        if let Some(other) = find_task(wanted, index, &jobs, &names, &titles) {
            dependencies.push(Some(Dependency::Task(other)));
        } else if let Some(session) = sessions.lookup(project, wanted)
            && session.checkout.branch.is_some()
        {
            dependencies.push(Some(Dependency::Session(session.name.clone())));
        } else {
            return Err(job.add_line_to(unknown_dependency(wanted, index, &names)));
        }
    }
    if let Some(index) = find_cycle(&dependencies) {
        let message =
            format!("{} would wait for itself, through its chain of `after`", names[index]);
        return Err(jobs[index].add_line_to(Error::usage(message).hint("take one `after` out")));
    }

    let mut planned = Vec::new();
    for (index, (job, dependency)) in jobs.into_iter().zip(dependencies).enumerate() {
        let after = match &dependency {
            Some(Dependency::Task(other)) => Some(names[*other].clone()),
            Some(Dependency::Session(name)) => Some(name.clone()),
            None => None,
        };
        let attempt_of = if attempts > 1 { Some(names[index].clone()) } else { None };
        let rows = attempt_names(&names[index], attempts)?
            .into_iter()
            .map(|name| {
                Row::waiting(name, titles[index].clone(), attempt_of.clone(), after.clone())
            })
            .collect();
        planned.push(PlannedTask { task: job.task, dependency, rows });
    }
    Ok(planned)
}

fn attempt_names(name: &SessionName, attempts: u32) -> Result<Vec<SessionName>> {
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
    fn load(project: &Project, sessions: &Sessions, attempts: u32) -> Result<Self> {
        let mut names = HashSet::new();
        for (branch, _) in project.repo.refs("refs/heads/pcc")? {
            names.insert(short_name(&branch).trim_start_matches("pcc/").to_lowercase());
        }
        for session in &sessions.all {
            names.insert(session.name.as_str().to_lowercase());
            if let Some(task) = session.attempt_of() {
                names.insert(task.as_str().to_lowercase());
            }
        }
        Ok(Self { names, attempts })
    }

    /// Reserves a task's name and the names of its attempts. Returns false if any of them is taken.
    fn reserve(&mut self, name: &SessionName) -> Result<bool> {
        let mut wanted = vec![name.as_str().to_lowercase()];
        for attempt in attempt_names(name, self.attempts)? {
            wanted.push(attempt.as_str().to_lowercase());
        }
        if wanted.iter().any(|name| self.names.contains(name)) {
            return Ok(false);
        }
        self.names.extend(wanted);
        Ok(true)
    }
}

/// Returns each job's name: the one that the user gave it, or else a free one that comes from its title.
fn choose_names(
    mut taken: TakenNames,
    jobs: &[Job],
    titles: &[String],
) -> Result<Vec<SessionName>> {
    for job in jobs {
        let Some(name) = &job.name else { continue };
        if jobs.iter().filter(|other| other.name.as_ref() == Some(name)).count() > 1 {
            let error = Error::usage(format!("several tasks are named {name}"));
            return Err(job.add_line_to(error.hint("give each its own name")));
        }
        if !taken.reserve(name)? {
            let error = Error::usage(format!("the name {name} is taken")).hint(format!(
                "choose another, or continue that session with `git pcc sandbox --name {name} --prompt …`"
            ));
            return Err(job.add_line_to(error));
        }
    }

    let mut names = Vec::new();
    for (job, title) in jobs.iter().zip(titles) {
        if let Some(name) = &job.name {
            names.push(name.clone());
            continue;
        }
        // A name that is too long for its attempts is accepted here, and refused when they are named.
        let from_title = SessionName::from_text(title);
        let free = from_title.and_alternatives().find(|name| taken.reserve(name).unwrap_or(true));
        names.push(free.unwrap_or(from_title));
    }
    Ok(names)
}

/// Finds the task that the job at `own_index` means by `wanted`, which is a name or a number.
fn find_task(
    wanted: &str,
    own_index: usize,
    jobs: &[Job],
    names: &[SessionName],
    titles: &[String],
) -> Option<usize> {
    if let Some(index) = names.iter().position(|name| name.as_str() == wanted) {
        return Some(index);
    }

    // A task is meant even if its name got a number because an earlier session has the plain one.
    let wanted_name = SessionName::from_text(wanted);
    for (index, job) in jobs.iter().enumerate() {
        let is_candidate = index != own_index && job.name.is_none();
        if is_candidate && SessionName::from_text(&titles[index]) == wanted_name {
            return Some(index);
        }
    }

    let number: usize = wanted.parse().ok()?;
    if (1..=jobs.len()).contains(&number) { Some(number - 1) } else { None }
}

fn unknown_dependency(wanted: &str, index: usize, names: &[SessionName]) -> Error {
    let known: Vec<_> = names.iter().map(SessionName::to_string).collect();
    let name = &names[index];
    Error::usage(format!("{name} is to follow {wanted:?}, which is no task and no session"))
        .hint(format!("the tasks are {}", units::format_short_list(&known)))
}

/// Returns a task that is part of a cycle. A chain that is longer than the batch must have entered one.
fn find_cycle(dependencies: &[Option<Dependency>]) -> Option<usize> {
    let next_task = |index: &usize| match dependencies[*index] {
        Some(Dependency::Task(other)) => Some(other),
        _ => None,
    };
    let count = dependencies.len();
    (0..count).find_map(|first| std::iter::successors(Some(first), next_task).nth(count))
}
