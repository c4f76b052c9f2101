//! Runs one command of a check on a commit, or finds that it has just judged the same tree, and stores the verdict.

use std::sync::Arc;
use std::time::Instant;

use jiff::SignedDuration;
use pcc_core::error::{Error, Result};
use pcc_core::network::Mode;
use pcc_core::{CheckResult, Event, Oid, Outcome, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::Provider;
use pcc_store::{Lock, Store, VerdictKey};
use tokio_util::sync::CancellationToken;

use super::reads::{FilesRead, ReadRecorder};
use super::{CheckStep, environment};
use crate::console::signals::Interrupts;
use crate::events::{EventSink, OutputTail};
use crate::lifecycle::{Used, Workload, register_without_session, with_sandbox};
use crate::prepare::Prepared;
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::Request;
use crate::run::Run;
use crate::supervise::Supervisor;

/// How many bytes of the end of a check's output are kept.
const MAX_OUTPUT: usize = 16 << 10;
/// How long a verdict is reused instead of a new run. The limit is for what no digest can cover, such as the packages
/// that an allowed host serves.
const MAX_VERDICT_AGE: SignedDuration = SignedDuration::from_hours(1);

/// The caller's choices for one run of a command.
#[derive(Clone, Default)]
pub struct Execution {
    /// Whether a stored failure is returned in place of a new run. A stored pass always is.
    pub reuses_failures: bool,
    /// How many times the caller has seen the command fail on these files.
    pub earlier_failures: u32,
    /// Whether to record which files the command reads.
    pub records_reads: bool,
    pub cancellation: CancellationToken,
}

/// What one run of a command has found.
pub struct Finding {
    pub result: CheckResult,
    /// What the command has read, if that was to be recorded and could be.
    pub files_read: Option<FilesRead>,
}

/// Runs one shell line on a commit. A failed check is a result; an error means that the commit could not be judged.
pub async fn run_check(
    project: &Project,
    step: &CheckStep,
    commit: &Oid,
    execution: &Execution,
    events: &EventSink,
) -> Result<Finding> {
    let request = Request {
        base: Some(commit.to_string()),
        cancellation: execution.cancellation.clone(),
        ..step.request.clone()
    };
    let output = OutputTail::default();
    let check_events = collecting_sink(&output, events.clone());
    let shared_project = Arc::new(project.clone());
    let mut check_run = CheckRun {
        project: &shared_project,
        line: &step.line,
        execution,
        events: &check_events,
        key: None,
        earlier_failures: execution.earlier_failures,
        is_offline: false,
        files_read: None,
    };

    let began = Instant::now();
    let mut failed_in_setup = false;
    let verdict = match with_sandbox(&shared_project, &request, &check_events, &mut check_run).await
    {
        Err(StartError::Setup(error)) => {
            failed_in_setup = true;
            Ok(Verdict::Aborted(error.with_next_step()))
        }
        verdict => verdict.map_err(StartError::into_error),
    };
    check_events.finish();
    if !matches!(verdict, Ok(Verdict::Passed | Verdict::Stored(_))) {
        // `git gc` may have taken part of the commit before it was pinned.
        project.repo.confirm_not_pruned(commit)?;
    }

    // A failure is stored only if it can be put down to the files, and not to a limit or to the network.
    let mut exit_code = None;
    let (failure, is_worth_storing) = match verdict? {
        Verdict::Stored(stored) => {
            let failures = if stored.passed { 0 } else { stored.failures };
            let result = CheckResult { commit: commit.clone(), reused: true, failures, ..stored };
            return Ok(Finding { result, files_read: None });
        }
        Verdict::Passed => (None, true),
        Verdict::Failed { reason, code } => {
            exit_code = code;
            (Some(reason), check_run.is_offline)
        }
        Verdict::Aborted(reason) => (Some(reason), false),
    };
    let key = check_run.key.expect("the key is made before any verdict is reached");
    let mut result = CheckResult {
        command: key.command.clone(),
        commit: commit.clone(),
        passed: failure.is_none(),
        exit_code,
        detail: failure,
        duration_ms: began.elapsed().as_millis() as u64,
        output: String::new(),
        reused: false,
        failed_in_setup,
        failures: check_run.earlier_failures,
    };
    if !result.passed {
        result.failures += 1;
        result.output = output.text();
    }
    if is_worth_storing {
        Store::open(&project.state)?.save_verdict(&key, &result)?;
    }
    Ok(Finding { result, files_read: check_run.files_read })
}

/// Returns a sink that keeps the end of the command's output, and passes git-pcc's own messages on to `outer`.
fn collecting_sink(output: &OutputTail, outer: EventSink) -> EventSink {
    output.sink(MAX_OUTPUT, move |event| match event {
        Event::Warning { text } => outer.warn(text),
        Event::Note { text } => outer.note(text),
        _ => {}
    })
}

enum Verdict {
    Passed,
    /// The command exited with an error.
    Failed {
        reason: String,
        code: Option<i32>,
    },
    /// The command did not come to its end, as after a timeout or a failed set-up. That counts as a failure too.
    Aborted(String),
    /// The same files have just been judged in the same kind of sandbox, so none was created.
    Stored(CheckResult),
}

/// The workload of a check. It has no session, and nothing that it writes is kept.
struct CheckRun<'a> {
    project: &'a Arc<Project>,
    line: &'a str,
    execution: &'a Execution,
    events: &'a EventSink,
    /// What the verdict is stored under, which depends on the provider that was tried last.
    key: Option<VerdictKey>,
    /// How many earlier runs have failed on the same files.
    earlier_failures: u32,
    /// Whether the sandbox may reach no host at all.
    is_offline: bool,
    files_read: Option<FilesRead>,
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
        let policy = &prepared.resolved.policy;
        self.is_offline = policy.mode != Mode::Open && policy.rules.is_empty();
        if !environment::is_fully_described(prepared, provider) {
            return Ok(None);
        }
        let Some(stored) = Store::open(&self.project.state)?.verdict(key, MAX_VERDICT_AGE)? else {
            return Ok(None);
        };

        if stored.passed || self.execution.reuses_failures {
            let verb = if stored.passed { "passed" } else { "failed" };
            self.events.note(format!("these files have already {verb} `{}`", key.command));
            return Ok(Some(Verdict::Stored(stored)));
        }
        self.earlier_failures = self.earlier_failures.max(stored.failures);
        Ok(None)
    }

    fn register(
        &mut self,
        prepared: &Prepared,
        provider: Box<dyn Provider>,
    ) -> Result<(Run, Lock)> {
        register_without_session(self.project, prepared, provider)
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<Verdict> {
        let supervisor = Supervisor { run, sandbox: &sandbox, prepared, events: self.events };
        let mut recorder = None;
        if self.execution.records_reads {
            recorder = ReadRecorder::start(run, prepared, &sandbox).await;
        }
        let report = supervisor.supervise(interrupts, |_| ()).await;
        if let Some(recorder) = recorder {
            self.files_read = recorder.finish().await;
        }
        Used::NothingToKeep(verdict_of(report))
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
        Outcome::Failed => Ok(Verdict::Failed { reason: details, code: report.exit_code }),
        Outcome::Timeout | Outcome::OutOfMemory => Ok(Verdict::Aborted(details)),
        // Tests can bring their sandbox down, for example by starting too many processes.
        Outcome::Crashed => Ok(Verdict::Aborted(ending.to_owned())),
        _ => Err(Error::environment(ending)),
    }
}
