//! Runs one command of a check on a commit, or finds that it has just passed the same tree, and stores the verdict.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use jiff::SignedDuration;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{CheckResult, Event, Oid, Outcome, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_repo::transaction::Transaction;
use pcc_sandbox::Provider;
use pcc_store::{Lock, Store, VerdictKey};

use super::environment;
use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::lifecycle::{Used, Workload, with_sandbox};
use crate::prepare::Prepared;
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::Request;
use crate::run::Run;
use crate::supervise::Supervisor;

/// How many bytes of the end of a check's output are kept.
const MAX_OUTPUT: usize = 16 << 10;
/// How long a pass is reused instead of a new run. The limit is for what no digest can cover, such as the packages
/// that an allowed host serves.
const MAX_VERDICT_AGE: SignedDuration = SignedDuration::from_hours(1);

/// Runs one shell line on a commit. A failed check is a result; an error means that the commit could not be judged.
pub async fn run_check(
    project: &Project,
    request: &Request,
    line: &str,
    commit: &Oid,
    events: &EventSink,
) -> Result<CheckResult> {
    let request = Request { base: Some(commit.to_string()), ..request.clone() };
    let output = Arc::new(Mutex::new(String::new()));
    let check_events = collecting_sink(output.clone(), events.clone());
    let judged = judge(&Arc::new(project.clone()), &request, line, commit, &check_events).await;
    check_events.finish();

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

/// Returns a sink that keeps the end of the command's output, and passes git-pcc's own messages on to `outer`.
fn collecting_sink(output: Arc<Mutex<String>>, outer: EventSink) -> EventSink {
    EventSink::new(move |entry| match &entry.event {
        Event::Stdout { text } | Event::Stderr { text } => {
            let mut kept = output.lock().unwrap_or_else(PoisonError::into_inner);
            *kept += text;
            let surplus = kept.ceil_char_boundary(kept.len().saturating_sub(MAX_OUTPUT));
            kept.drain(..surplus);
        }
        Event::Warning { text } => outer.warn(text),
        Event::Note { text } => outer.note(text),
        _ => {}
    })
}

/// Returns the check, which has no output yet, and the key under which it is stored.
async fn judge(
    project: &Arc<Project>,
    request: &Request,
    line: &str,
    commit: &Oid,
    events: &EventSink,
) -> Result<(VerdictKey, CheckResult)> {
    let began = Instant::now();
    let mut check_run = CheckRun { project, line, events, key: None };
    let verdict = match with_sandbox(project, request, events, &mut check_run).await {
        Ok(verdict) => verdict,
        Err(StartError::Setup(error)) => Verdict::Failed(error.with_next_step()),
        Err(error) => return Err(error.into_error()),
    };

    let key = check_run.key.expect("the key is made before any verdict is reached");
    let commit = commit.clone();
    let failure = match verdict {
        Verdict::PassedEarlier(earlier) => {
            return Ok((key, CheckResult { commit, reused: true, ..earlier }));
        }
        Verdict::Passed => None,
        Verdict::Failed(reason) => Some(reason),
    };
    let check = CheckResult {
        command: key.command.clone(),
        commit,
        passed: failure.is_none(),
        detail: failure,
        duration_ms: began.elapsed().as_millis() as u64,
        output: String::new(),
        reused: false,
    };
    Ok((key, check))
}

enum Verdict {
    Passed,
    /// The same files have just passed in the same kind of sandbox, so none was created.
    PassedEarlier(CheckResult),
    /// The commit did not pass, for this reason.
    Failed(String),
}

/// The workload of a check. It has no session, and nothing that it writes is kept.
struct CheckRun<'a> {
    project: &'a Arc<Project>,
    line: &'a str,
    events: &'a EventSink,
    /// What the verdict is stored under, which depends on the provider that was tried last.
    key: Option<VerdictKey>,
}

impl Workload for CheckRun<'_> {
    type Output = Verdict;

    fn before_sandbox(
        &mut self,
        prepared: &Prepared,
        provider: &dyn Provider,
    ) -> Result<Option<Verdict>> {
        let key = self.key.insert(VerdictKey {
            tree: self.project.repo.tree_of(&prepared.plan.start)?,
            command: prepared.redactor.redact(self.line),
            environment: environment::digest(prepared, provider),
        });
        // A failure is never reused, so that trying again gets past a flaky test.
        if environment::is_fully_described(prepared, provider)
            && let Some(earlier) =
                Store::open(&self.project.state)?.verdict(key, MAX_VERDICT_AGE)?
            && earlier.passed
        {
            self.events.note(format!("these files have already passed `{}`", key.command));
            return Ok(Some(Verdict::PassedEarlier(earlier)));
        }
        Ok(None)
    }

    fn register(
        &mut self,
        prepared: &Prepared,
        provider: Box<dyn Provider>,
    ) -> Result<(Run, Lock)> {
        let manifest = prepared.check_manifest(&*provider, self.project.now());
        let run = prepared.new_run(self.project.clone(), manifest, provider)?;
        // The manifest is not saved in the folder, so `cleanup` knows that the folder holds no work.
        let transaction = Transaction::begin_without_recovery(self.project)?;
        let owner = run.folder.dir().create()?;
        drop(transaction);

        // A landing's commit is on no branch yet, and `git gc` could prune it.
        if let Err(error) = runs::pin(self.project, &run.manifest) {
            self.unregister(&run, prepared).or_log("cannot remove the folder of a check");
            return Err(error);
        }
        Ok((run, owner))
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<Verdict> {
        let supervisor = Supervisor { run, sandbox: &sandbox, prepared, events: self.events };
        Used::NothingToKeep(verdict_of(supervisor.supervise(interrupts, |_| ()).await))
    }

    fn unregister(&self, run: &Run, _prepared: &Prepared) -> Result<()> {
        runs::discard(self.project, run.folder.dir())
    }
}

/// Fails if the command ended for a reason that says nothing about the commit, such as an interrupt.
fn verdict_of(report: RunReport) -> Result<Verdict> {
    let details = [report.detail, report.hint].into_iter().flatten().collect::<Vec<_>>().join("; ");
    let ending = format!("the check {}: {details}", report.outcome.description());
    let ending = ending.trim_end_matches([':', ' ']);
    match report.outcome {
        Outcome::Success => Ok(Verdict::Passed),
        Outcome::Failed | Outcome::Timeout | Outcome::OutOfMemory => Ok(Verdict::Failed(details)),
        // Tests can bring their sandbox down, for example by starting too many processes.
        Outcome::Crashed => Ok(Verdict::Failed(ending.to_owned())),
        _ => Err(Error::environment(ending)),
    }
}
