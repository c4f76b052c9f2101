//! Takes one session of a batch to its end. It runs the task and its check, and runs the task again after a rate
//! limit or a failed check.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_core::{CheckResult, LogEntry, RunReport, SessionName, units};
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_run::check::{Checker, record_verdict};
use pcc_run::{EventSink, Request, RunReason, Task, launch};

use super::{Row, State};
use crate::compare;
use crate::compare::checks::check_with_target_tests;

/// How often one task waits out a rate limit before it fails.
const MAX_RATE_LIMIT_PAUSES: u32 = 5;

const PROMPT_AFTER_RATE_LIMIT: &str =
    "A rate limit cut the last turn short. Go on with the task; the work so far is committed.";

/// Progress of one session.
pub enum Update<'a> {
    Event(&'a LogEntry),
    Ended(&'a Row),
}

/// A callback for the progress of each session, under the name that it was planned with. Any thread may call it.
pub type Watcher = Arc<dyn Fn(&SessionName, Update) + Send + Sync>;

/// Runs the agent of one session, and reports its events under `label`.
pub struct Worker<'a> {
    pub project: &'a Project,
    pub watcher: &'a Watcher,
    pub label: SessionName,
}

/// Returns the request for a session's next run. An agent that keeps no conversation gets its task again.
pub fn follow_up(first: &Request, last: &RunReport, feedback: &str) -> Request {
    let resume = last.resumable && last.agent.as_deref() == Some(pcc_agent::Agent::Claude.name());
    let task = match &first.task {
        Task::Agent { prompt, title, .. } => Task::Agent {
            prompt: if resume { feedback.to_owned() } else { format!("{prompt}\n\n{feedback}") },
            title: title.clone(),
            resume,
        },
        other => other.clone(),
    };
    Request { task, name: Some(last.name.clone()), placement: None, base: None, ..first.clone() }
}

impl Worker<'_> {
    async fn with_events<T>(&self, work: impl AsyncFnOnce(&EventSink) -> T) -> T {
        let watcher = self.watcher.clone();
        let label = self.label.clone();
        let events = EventSink::new(move |entry| watcher(&label, Update::Event(entry)));
        let result = work(&events).await;
        events.finish();
        result
    }

    /// Runs the request, and gives each run to `on_run_ended`. A rate limit pauses every run of the group, and then
    /// this one continues.
    pub async fn run_with_retry(
        &self,
        first: &Request,
        mut on_run_ended: impl FnMut(RunReport),
    ) -> Result<RunReport> {
        let mut request = first.clone();
        let mut pauses = 0;
        loop {
            request.group.wait_for_backoff().await.map_err(Error::environment)?;
            let (run, should_retry) = self
                .with_events(async |events| self.run_once(&request, pauses, events).await)
                .await?;
            on_run_ended(run.clone());
            if !should_retry {
                return Ok(run);
            }
            pauses += 1;
            // A repair that was cut short has left nothing on the branch, so it is started again as it was.
            if first.repair.is_none() {
                let next = follow_up(first, &run, PROMPT_AFTER_RATE_LIMIT);
                request = Request { reason: RunReason::Continue, ..next };
            }
        }
    }

    /// Returns the run, and whether it hit a rate limit and is to be repeated after the group's pause.
    async fn run_once(
        &self,
        request: &Request,
        earlier_pauses: u32,
        events: &EventSink,
    ) -> Result<(RunReport, bool)> {
        let run = launch(self.project.clone(), request.clone(), events, |_| ()).await?;
        if !run.kept.is_empty() || run.kept_files.is_some() {
            events.warn(format!(
                "some of its work is kept off the branch; `git pcc sandbox logs {}` names it",
                run.id
            ));
        }

        let should_retry =
            run.rate_limited && run.parked_on.is_none() && earlier_pauses < MAX_RATE_LIMIT_PAUSES;
        if should_retry {
            let pause = units::format_duration(request.group.start_backoff(earlier_pauses));
            events.warn(format!("the model API limits the rate; going on in {pause}"));
        }
        Ok((run, should_retry))
    }

    /// Runs a task and its check. The session counts as being checked until this returns.
    pub(super) async fn run_and_check(
        &self,
        first: &Request,
        checker: &Checker,
        retries: u32,
        row: &mut Row,
    ) -> Result<()> {
        let result = self.run_until_it_passes(first, checker, retries, row).await;
        if row.runs == 0 || checker.commands.is_empty() {
            return result;
        }
        let unmarked = self.session(row).and_then(|session| {
            own_check::update(self.project, &session, |own| own.supervisor = None)
        });
        result.and(unmarked)
    }

    fn session(&self, row: &Row) -> Result<Session> {
        Sessions::load(self.project)?.find(self.project, Some(row.name.as_str())).cloned()
    }

    async fn run_until_it_passes(
        &self,
        first: &Request,
        checker: &Checker,
        retries: u32,
        row: &mut Row,
    ) -> Result<()> {
        let mut request = first.clone();
        for _ in 0..=retries {
            let run = self.run_with_retry(&request, |run| row.add_run(run)).await?;
            if !run.is_ok_so_far() {
                row.set_state(State::Failed, failure_reason(&run));
                return Ok(());
            }
            row.set_state(State::Done, None);
            let check =
                self.with_events(async |events| self.check(checker, &run, row, events).await);
            let Some(check) = check.await? else { break };
            row.check = Some(check.clone());
            row.last_run = Some(RunReport { check: Some(check.clone()), ..run.clone() });
            if check.passed {
                break;
            }
            row.set_state(State::CheckFailed, check.detail.clone());
            let next = follow_up(first, &run, &failed_check_prompt(&check));
            request = Request { reason: RunReason::Check, ..next };
        }
        Ok(())
    }

    /// Checks a run's work and records the verdict. Returns `None` if the task has no check.
    async fn check(
        &self,
        checker: &Checker,
        run: &RunReport,
        row: &Row,
        events: &EventSink,
    ) -> Result<Option<CheckResult>> {
        if checker.commands.is_empty() {
            return Ok(None);
        }
        let Some(commit) = &run.end_commit else { return Ok(None) };
        events.note("checking its work");
        let Some(check) = checker.run(self.project, commit, events).await?.pop() else {
            return Ok(None);
        };
        let session = self.session(row)?;
        record_verdict(self.project, &session, &check)?;
        if row.attempt_of.is_some() {
            for mut attempt in compare::measure(self.project, &[&session])? {
                check_with_target_tests(self.project, &mut attempt, checker, events).await?;
            }
        }
        Ok(Some(check))
    }
}

fn failure_reason(run: &RunReport) -> Option<String> {
    let parts: Vec<&str> = run.detail.iter().chain(&run.hint).map(String::as_str).collect();
    let reason = parts.join("; ");
    if reason.is_empty() { None } else { Some(reason) }
}

/// Returns the prompt that asks an agent to make a failed check pass.
fn failed_check_prompt(CheckResult { command, detail, output, .. }: &CheckResult) -> String {
    format!(
        "The work so far is committed, but it fails the check `{command}`: {}. Make it pass, without weakening the check. The end of its output:\n\n{output}",
        detail.as_deref().unwrap_or_default()
    )
}
