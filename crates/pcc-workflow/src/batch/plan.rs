//! Gives each task of a batch its sessions' names, and finds what it builds on. Changes nothing.

use std::collections::HashSet;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_core::redact::Redactor;
use pcc_git::short_name;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_run::Task;

use super::{Job, Row, State};

#[derive(Clone, PartialEq)]
pub enum After {
    /// By its place in the batch.
    Task(usize),
    Session(SessionName),
}

pub struct Planned {
    pub task: Task,
    pub after: Option<After>,
    /// One for each attempt.
    pub rows: Vec<Row>,
}

impl Job {
    /// Puts the task's line in front of an error about it.
    pub fn locate(&self, error: Error) -> Error {
        match self.line {
            Some(line) => error.during(format_args!("line {line} of the task file")),
            None => error,
        }
    }
}

fn attempt_names(name: &SessionName, attempts: u32) -> Result<Vec<SessionName>> {
    match attempts {
        1 => Ok(vec![name.clone()]),
        _ => (1..=attempts)
            .map(|number| SessionName::parse(&format!("{name}-try{number}")))
            .collect(),
    }
}

fn names(
    project: &Project,
    roster: &Sessions,
    jobs: &[Job],
    attempts: u32,
    secrets: &Redactor,
) -> Result<Vec<SessionName>> {
    let branches = project
        .repo
        .refs("refs/heads/pcc")?
        .into_iter()
        .map(|(name, _)| short_name(&name).trim_start_matches("pcc/").to_owned());
    let sessions = roster
        .all
        .iter()
        .flat_map(|it| [Some(&it.name), it.attempt_of()])
        .flatten()
        .map(SessionName::to_string);
    let mut taken: HashSet<String> =
        branches.chain(sessions).map(|name| name.to_lowercase()).collect();
    let mut take = |name: &SessionName| {
        let wanted: Vec<_> = attempt_names(name, attempts)?
            .iter()
            .chain([name])
            .map(|it| it.as_str().to_lowercase())
            .collect();
        let is_free = wanted.iter().all(|it| !taken.contains(it));
        taken.extend(wanted.into_iter().filter(|_| is_free));
        Result::Ok(is_free)
    };
    for job in jobs {
        let Some(name) = &job.name else { continue };
        if jobs.iter().filter(|other| other.name.as_ref() == Some(name)).count() > 1 {
            let error = Error::usage(format!("several tasks are named {name}"));
            return Err(job.locate(error.hint("give each its own name")));
        } else if !take(name)? {
            let hint = format!(
                "choose another, or go on in that session with `git pcc sandbox --name {name} --prompt …`"
            );
            return Err(job.locate(Error::usage(format!("the name {name} is taken")).hint(hint)));
        }
    }
    let name_of = |job: &Job| {
        let derived = SessionName::from_text(&job.task.title(secrets));
        job.name
            .clone()
            .or_else(|| derived.and_alternatives().find(|name| take(name).unwrap_or(true)))
            .unwrap_or(derived)
    };
    Ok(jobs.iter().map(name_of).collect())
}

pub fn plan(
    project: &Project,
    jobs: Vec<Job>,
    attempts: u32,
    secrets: &Redactor,
) -> Result<Vec<Planned>> {
    let roster = Sessions::load(project)?;
    let names = names(project, &roster, &jobs, attempts, secrets)?;
    let find = |at: usize, wanted: &String| {
        // A task is meant even if it got a number because an earlier session has its name.
        let is_it = |other: &usize| {
            let usual = SessionName::from_text(&jobs[*other].task.title(secrets));
            *other != at
                && (names[*other].as_str() == wanted
                    || jobs[*other].name.is_none() && usual == SessionName::from_text(wanted))
        };
        let by_number = || {
            wanted
                .parse::<usize>()
                .ok()
                .filter(|number| (1..=jobs.len()).contains(number))
                .map(|number| number - 1)
        };
        let exact = names.iter().position(|name| name.as_str() == wanted);
        let session = || {
            roster
                .lookup(project, wanted)
                .filter(|it| it.checkout.branch.is_some())
                .map(|it| After::Session(it.name.clone()))
        };
        exact
            .or_else(|| (0..jobs.len()).find(is_it))
            .or_else(by_number)
            .map(After::Task)
            .or_else(session)
            .ok_or_else(|| {
                let known: Vec<_> = names.iter().map(SessionName::to_string).collect();
                Error::usage(format!(
                    "{} is to follow {wanted:?}, which is no task and no session",
                    names[at]
                ))
                .hint(format!("the tasks are {}", pcc_core::units::some_of(&known)))
            })
    };
    let after = jobs
        .iter()
        .enumerate()
        .map(|(at, job)| {
            job.after.as_ref().map(|it| find(at, it)).transpose().map_err(|error| job.locate(error))
        })
        .collect::<Result<Vec<_>>>()?;
    let below =
        |at: &usize| if let Some(After::Task(other)) = after[*at] { Some(other) } else { None };
    if let Some(at) =
        (0..jobs.len()).find_map(|at| std::iter::successors(Some(at), below).nth(jobs.len()))
    {
        let message = format!("{} would wait for itself, through its chain of `after`", names[at]);
        return Err(jobs[at].locate(Error::usage(message).hint("take one `after` out")));
    }
    let planned = |((job, name), after): ((Job, &SessionName), Option<After>)| {
        let row = |own| Row {
            name: own,
            task: job.task.title(secrets),
            attempt_of: (attempts > 1).then(|| name.clone()),
            after: after.clone().map(|it| match it {
                After::Task(at) => names[at].clone(),
                After::Session(name) => name,
            }),
            state: State::Waiting,
            reason: None,
            is_chosen: false,
            runs: 0,
            commit_count: 0,
            duration_ms: 0,
            cost_usd: None,
            sandbox_cost_usd: None,
            check: None,
            last_run: None,
            earlier_runs: Vec::new(),
        };
        Ok(Planned {
            rows: attempt_names(name, attempts)?.into_iter().map(row).collect(),
            task: job.task,
            after,
        })
    };
    jobs.into_iter().zip(&names).zip(after).map(planned).collect()
}
