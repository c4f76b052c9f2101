//! Runs one command of a check on a commit, or finds that it has just passed the same tree, and stores the verdict.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use jiff::SignedDuration;
use pcc_core::error::{Error, Result};
use pcc_core::{Check, Event, Oid, Outcome, SessionName};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::Provider;
use pcc_store::{SessionRecord, Store, VerdictKey};

use super::environment;
use crate::prepare::Prepared;
use crate::provider_fallback::{ProviderFallback, StartError};
use crate::signals::Interrupts;
use crate::supervise::Supervisor;
use crate::{EventSink, Request, Run};

/// How many bytes of the end of a check's output are kept.
const MAX_OUTPUT: usize = 16 << 10;
/// How long a pass stands in for a new run. The limit is for what no digest can cover, such as the packages that an
/// allowed host serves.
const MAX_VERDICT_AGE: SignedDuration = SignedDuration::from_hours(1);

/// Fails if the commit could not be judged.
pub async fn check(
    project: &Project,
    request: &Request,
    line: &str,
    commit: &Oid,
    notes: &EventSink,
) -> Result<Check> {
    let request = Request { base: Some(commit.to_string()), ..request.clone() };
    let output = Arc::new(Mutex::new(String::new()));
    let feed = collecting_feed(output.clone(), notes.clone());
    let judged = judge(&Arc::new(project.clone()), &request, line, &feed).await;
    feed.finish();
    if !judged.as_ref().is_ok_and(|(_, check)| check.passed) {
        // `git gc` may have taken part of the commit before it was pinned.
        project.repo.confirm_not_pruned(commit)?;
    }
    let (key, mut check) = judged?;
    if !check.passed {
        check.output = std::mem::take(&mut *output.lock().unwrap_or_else(PoisonError::into_inner));
    }
    if !check.reused {
        Store::open(&project.state)?.save_verdict(&key, &check)?;
    }
    Ok(check)
}

/// A feed that keeps the end of the command's output, and passes git-pcc's own messages on.
fn collecting_feed(output: Arc<Mutex<String>>, notes: EventSink) -> EventSink {
    EventSink::new(move |entry| match &entry.event {
        Event::Stdout { text } | Event::Stderr { text } => {
            let mut kept = output.lock().unwrap_or_else(PoisonError::into_inner);
            *kept += text;
            let surplus = kept.ceil_char_boundary(kept.len().saturating_sub(MAX_OUTPUT));
            kept.drain(..surplus);
        }
        Event::Warning { text } => notes.warn(text),
        Event::Note { text } => notes.note(text),
        _ => {}
    })
}

/// Tries one provider after another until one starts a sandbox. The check that it returns has no output yet.
async fn judge(
    project: &Arc<Project>,
    request: &Request,
    line: &str,
    feed: &EventSink,
) -> Result<(VerdictKey, Check)> {
    let began = Instant::now();
    let mut attempts = ProviderFallback::default();
    loop {
        let (prepared, provider) = attempts.next(project, request, feed).await?;
        let commit = prepared.plan.start.clone();
        let key = VerdictKey {
            tree: project.repo.tree_of(&commit)?,
            command: prepared.redactor.text(line),
            environment: environment::digest(&prepared, &*provider),
        };
        // A failure is never reused, so that trying again gets past a flaky test.
        if environment::is_fully_described(&prepared, &*provider)
            && let Some(earlier) = Store::open(&project.state)?.verdict(&key, MAX_VERDICT_AGE)?
            && earlier.passed
        {
            feed.note(format!("these files have already passed `{}`", key.command));
            return Ok((key, Check { commit, reused: true, ..earlier }));
        }
        let run = sessionless_run(project, &prepared, provider)?;
        // Its folder has no manifest, so `cleanup` knows that it holds no work.
        let _owner = project.state.lock().and_then(|_turn| run.dir.create())?;
        let ended = run_to_the_end(&run, &prepared, attempts.interrupts()?, feed).await;
        let destroyed = run.provider.destroy(&run.dir.id).await;
        if let Err(error) = destroyed.and_then(|()| runs::discard(project, &run.dir)) {
            feed.warn_of_leftovers(error);
        }
        let failure = match ended {
            Ok(failure) => failure,
            Err(StartError::Setup(error)) => Some(error.sentence()),
            Err(unready) => {
                attempts.fall_back(unready, &run, &prepared, feed)?;
                continue;
            }
        };
        let check = Check {
            command: key.command.clone(),
            commit,
            passed: failure.is_none(),
            detail: failure,
            duration_ms: began.elapsed().as_millis() as u64,
            output: String::new(),
            reused: false,
        };
        return Ok((key, check));
    }
}

fn sessionless_run(
    project: &Arc<Project>,
    prepared: &Prepared,
    provider: Box<dyn Provider>,
) -> Result<Run> {
    let name = SessionName::from_folder("check");
    let nobody = SessionRecord {
        branch: name.branch(),
        name,
        worktree: prepared.plan.root.clone(),
        target: None,
        base: prepared.plan.start.clone(),
    };
    let manifest = prepared.manifest(&nobody, &*provider);
    Run::prepared(project.clone(), manifest, provider, prepared)
}

/// Why the commit did not pass, or `None` if it did.
async fn run_to_the_end(
    run: &Run,
    prepared: &Prepared,
    interrupts: &mut Interrupts,
    feed: &EventSink,
) -> Result<Option<String>, StartError> {
    // A landing's commit is on no branch yet, and `git gc` could take it.
    runs::pin(&run.project, &run.manifest)?;
    let ready = run.start(prepared, interrupts, feed).await?;
    let supervisor = Supervisor { run, ready: &ready, prepared, feed };
    let report = supervisor.supervise(interrupts, |_| ()).await;
    let words = [report.detail, report.hint].into_iter().flatten().collect::<Vec<_>>().join("; ");
    let ending = format!("the check {}: {words}", report.outcome.words());
    let ending = ending.trim_end_matches([':', ' ']);
    match report.outcome {
        Outcome::Success => Ok(None),
        Outcome::Failed | Outcome::Timeout | Outcome::OutOfMemory => Ok(Some(words)),
        // Tests can bring their sandbox down, for example by starting too many processes.
        Outcome::Crashed => Ok(Some(ending.to_owned())),
        _ => Err(Error::environment(ending).into()),
    }
}
