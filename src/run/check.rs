//! Judges a commit by a command, in a sandbox of its own. Nothing comes back but the status and the output.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::attempts::{Attempts, Unready};
use super::supervise::Supervisor;
use super::{Choices, Feed, Request, Run, Task};
use crate::config;
use crate::error::{Error, Result};
use crate::model::{Check, Event, Oid, Outcome, RunReport, SessionName};
use crate::ops::compare::{self, Attempt};
use crate::ops::{Project, runs};
use crate::store::SessionRecord;

/// Of the end of its output.
const MAX_OUTPUT: usize = 16 << 10;

/// A command, with the choices and the crew that each check by it has.
pub struct Checker(Request);

impl Checker {
    pub(super) fn new(line: &str, like: &Request) -> Result<Self> {
        if line.trim().is_empty() {
            return Err(Error::usage("the check is empty, and would pass anything")
                .hint("give --check a shell line"));
        }
        let choices = Choices { run_budget: None, ..like.choices.clone() };
        Ok(Self(Request {
            crew: like.crew.clone(),
            ..Request::new(Task::Check(line.to_owned()), choices)
        }))
    }

    /// Unless a template is chosen, it has that of the run whose work this is. Fails if the commit was not judged.
    pub(super) async fn check(
        &self,
        project: &Project,
        commit: &Oid,
        work_of: Option<&RunReport>,
        notes: &Feed,
    ) -> Result<Check> {
        let mut request = Request { base: Some(commit.to_string()), ..self.0.clone() };
        let chosen = project.settings.text(request.choices.template.take(), config::TEMPLATE);
        request.choices.template = chosen.or(work_of.and_then(|run| run.template.clone()));
        let (began, output) = (Instant::now(), Arc::new(Mutex::new(String::new())));
        let (kept, notes) = (output.clone(), notes.clone());
        let feed = Feed::new(move |entry| match &entry.event {
            Event::Stdout { text } | Event::Stderr { text } => {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                *kept += text;
                let surplus = kept.ceil_char_boundary(kept.len().saturating_sub(MAX_OUTPUT));
                kept.drain(..surplus);
            }
            Event::Warning { text } => notes.warn(text),
            Event::Note { text } => notes.note(text),
            _ => {}
        });
        let ended = run(Arc::new(project.clone()), request, &feed).await;
        feed.finish();
        if !matches!(ended, Ok((_, None))) {
            // `git gc` may have taken part of the commit before it was pinned.
            project.repo.confirm(commit)?;
        }
        let ((command, detail), output) =
            (ended?, std::mem::take(&mut *output.lock().unwrap_or_else(PoisonError::into_inner)));
        Ok(Check {
            command,
            commit: commit.clone(),
            passed: detail.is_none(),
            duration_ms: began.elapsed().as_millis() as u64,
            output: if detail.is_some() { output } else { String::new() },
            detail,
        })
    }
}

/// The command as it may be shown, and why it did not pass.
async fn run(
    project: Arc<Project>,
    request: Request,
    feed: &Feed,
) -> Result<(String, Option<String>)> {
    let mut attempts = Attempts::default();
    loop {
        if let Some(judged) = attempt(&project, &request, &mut attempts, feed).await? {
            return Ok(judged);
        }
    }
}

/// `None` if another provider is to be tried.
async fn attempt(
    project: &Arc<Project>,
    request: &Request,
    attempts: &mut Attempts,
    feed: &Feed,
) -> Result<Option<(String, Option<String>)>> {
    let (prepared, provider) = attempts.next(project, request, feed).await?;
    let (name, plan) = (SessionName::from_folder("check"), &prepared.plan);
    let nobody = SessionRecord {
        branch: name.branch(),
        name,
        worktree: plan.root.clone(),
        target: None,
        base: plan.start.clone(),
    };
    let manifest = prepared.manifest(&nobody, &*provider);
    let (run, interrupts) =
        (Run::prepared(project.clone(), manifest, provider, &prepared)?, attempts.interrupts()?);
    // Its folder has no manifest, so `cleanup` knows that it holds no work.
    let _owner = project.state.lock().and_then(|_turn| run.dir.create())?;
    let judge = async {
        // A landing's commit is on no branch yet, and `git gc` could take it.
        runs::pin(project, &run.manifest)?;
        let ready = run.start(&prepared, interrupts, feed).await?;
        let (report, _) = Supervisor { run: &run, ready: &ready, prepared: &prepared, feed }
            .supervise(interrupts, |_| ())
            .await;
        let words = Vec::from_iter([report.detail, report.hint].into_iter().flatten()).join("; ");
        match report.outcome {
            Outcome::Success => Ok(None),
            Outcome::Failed | Outcome::Timeout | Outcome::OutOfMemory => Ok(Some(words)),
            outcome => Err(Unready::Other(Error::environment(
                format!("the check {}: {words}", outcome.words()).trim_end_matches([':', ' ']),
            ))),
        }
    };
    let judged = judge.await;
    let destroyed = run.provider.destroy(&run.dir.id).await;
    if let Err(error) = destroyed.and_then(|()| runs::discard(project, &run.dir)) {
        feed.warn_of_leftovers(error);
    }
    let command = if let Task::Check(line) = &prepared.request.task {
        prepared.redactor.text(line)
    } else {
        String::new()
    };
    match judged {
        Ok(detail) => Ok(Some((command, detail))),
        Err(Unready::Setup(failure)) => Ok(Some((command, Some(failure.sentence())))),
        Err(unready) => attempts.fall_back(unready, &run, &prepared, feed).map(|()| None),
    }
}

/// Runs the check on each attempt that has no result of it for its commit. Without a line, the one that any has had.
pub async fn compare(
    project: &Project,
    names: &[String],
    line: Option<String>,
    choices: Choices,
    feed: &Feed,
) -> Result<Vec<Attempt>> {
    let mut attempts = compare::compare(project, names)?;
    let earlier =
        attempts.iter().find_map(|it| Some(it.last_run.as_ref()?.check.as_ref()?.command.clone()));
    let Some(line) = line.or(earlier).or(project.settings.text(None, config::LAND_CHECK)) else {
        return Ok(attempts);
    };
    let checker = Checker::new(&line, &Request::new(Task::Nothing, choices))?;
    for attempt in
        attempts.iter_mut().filter(|it| it.check.as_ref().is_none_or(|check| check.command != line))
    {
        feed.note(format!("checking {}", attempt.name));
        let check =
            checker.check(project, &attempt.commit, attempt.last_run.as_ref(), feed).await?;
        attempt
            .last_run
            .iter_mut()
            .filter(|run| run.outcome != Outcome::Running)
            .try_for_each(|run| compare::note_check(project, run, &check))?;
        attempt.check = Some(check);
    }
    compare::rank(&mut attempts);
    Ok(attempts)
}
