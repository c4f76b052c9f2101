//! Checks a task's work by itself, and finds out whether a failure is its agent's to fix.

use pcc_core::error::{Error, Result};
use pcc_core::process::ProcessId;
use pcc_core::{CheckResult, Oid};
use pcc_repo::backlog::Task;
use pcc_repo::backlog::results::{CheckEnd, StepEnd};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_run::EventSink;
use pcc_run::check::{CheckStep, Checker, Execution, record_verdict};
use tokio_util::sync::CancellationToken;

use super::Assignment;
use crate::compare::{self, checks::check_with_target_tests};
use crate::scheduler::terms::Terms;

/// Runs a command until it passes, or has failed so often that it is not just flaky. Returns the last result.
pub async fn run_and_confirm(
    project: &Project,
    step: &CheckStep,
    commit: &Oid,
    cancellation: &CancellationToken,
    events: &EventSink,
) -> Result<CheckResult> {
    let mut execution = Execution { cancellation: cancellation.clone(), ..Execution::default() };
    loop {
        let result = step.execute(project, commit, &execution, events).await?.result;
        if result.passed
            || result.could_not_run()
            || result.failures >= step.failures_to_confirm(project, false)?
        {
            return Ok(result);
        }
        events.note(format!("running `{}` again, to confirm its failure", step.shown()));
        execution.earlier_failures = result.failures;
    }
}

impl Assignment {
    pub(super) async fn check(&self, task: &Task, events: &EventSink) -> Result<StepEnd> {
        let terms = self.terms(task)?;
        let checker = terms.checker(&self.project)?;
        if checker.commands.is_empty() {
            return Ok(StepEnd::Check(CheckEnd::Passed(None)));
        }
        let session = self.existing_session(task)?;
        self.record_check(&session, &terms, ProcessId::current())?;
        events.note("checking its work");
        let end = self.judge_and_record(task, &session, &terms, &checker, events).await;
        self.release_session(&session, &terms);
        Ok(StepEnd::Check(end?))
    }

    async fn judge_and_record(
        &self,
        task: &Task,
        session: &Session,
        terms: &Terms,
        checker: &Checker,
        events: &EventSink,
    ) -> Result<CheckEnd> {
        let project = &self.project;
        let end = self.judge(task, session, terms, checker, events).await?;
        // A failure that the work is not to blame for must not keep the session from the landing queue.
        if let CheckEnd::Passed(Some(result))
        | CheckEnd::Failed(result)
        | CheckEnd::CannotRun(result) = &end
        {
            record_verdict(project, session, result)?;
        }
        if task.spec.attempt_of.is_some() {
            for mut attempt in compare::measure(project, &[session])? {
                check_with_target_tests(project, &mut attempt, checker, events).await?;
            }
        }
        Ok(end)
    }

    async fn judge(
        &self,
        task: &Task,
        session: &Session,
        terms: &Terms,
        checker: &Checker,
        events: &EventSink,
    ) -> Result<CheckEnd> {
        let commit =
            session.checkout.head.as_ref().ok_or_else(|| Error::environment("it has no commit"))?;
        let shared_lines =
            Checker::new(&self.project, &terms.shared_check, &terms.request)?.lines();
        let mut last_result = None;
        for step in &checker.commands {
            let result = self.run_step(task, step, commit, events).await?;
            if result.passed {
                last_result = Some(result);
                continue;
            }

            // A task's own check may well need its work, so it says nothing that the base fails that.
            let is_shared = shared_lines.iter().any(|line| line == step.shown());
            let base = session.meta.as_ref().and_then(|meta| meta.base.as_ref());
            let may_be_at_fault = is_shared || result.could_not_run();
            let (true, Some(base)) = (may_be_at_fault, base) else {
                return Ok(CheckEnd::Failed(result));
            };
            events.note("checking the commit that it started from");
            let without_work = self.run_step(task, step, base, events).await?;
            return Ok(if result.could_not_run() && without_work.could_not_run() {
                CheckEnd::CannotRun(result)
            } else if is_shared && !without_work.passed {
                CheckEnd::BaseIsRed(result)
            } else {
                CheckEnd::Failed(result)
            });
        }
        Ok(CheckEnd::Passed(last_result))
    }

    /// A batch reports each failure as it comes, since the user is there to judge it.
    async fn run_step(
        &self,
        task: &Task,
        step: &CheckStep,
        commit: &Oid,
        events: &EventSink,
    ) -> Result<CheckResult> {
        let cancellation = &self.common.cancellation;
        if !task.is_of_a_batch() {
            return run_and_confirm(&self.project, step, commit, cancellation, events).await;
        }
        let execution = Execution { cancellation: cancellation.clone(), ..Execution::default() };
        Ok(step.execute(&self.project, commit, &execution, events).await?.result)
    }
}
