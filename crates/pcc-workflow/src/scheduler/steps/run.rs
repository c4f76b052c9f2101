//! Runs a task's agent or command: for the first time, to go on after an interruption, or to fix a failed check.

use pcc_agent::Agent;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::ProcessId;
use pcc_core::{BranchName, CheckResult, Outcome, RunReport};
use pcc_repo::backlog::instructions::Source;
use pcc_repo::backlog::results::{RunEnd, RunEnding, StepEnd};
use pcc_repo::backlog::{Stage, Task, run_end};
use pcc_repo::integration::secrets;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{own_check, runs};
use pcc_repo::transaction::Transaction;
use pcc_run::check::environment::check_list;
use pcc_run::check::with_template_of;
use pcc_run::prepare::shared_budget_refusal;
use pcc_run::request::Placement;
use pcc_run::{EventSink, Request, RunReason, has_conversation};

use super::start_point::StartPoint;
use super::{Assignment, StepResult};
use crate::scheduler::terms::Terms;
use crate::watcher::launch_and_warn;

const WORK_SO_FAR: &str = "The work so far is committed.";

impl Assignment {
    pub(super) async fn run(&self, task: &Task, events: &EventSink) -> Result<StepResult> {
        let mut terms = self.terms(task)?;
        if let Some(end) = self.refusal_for_money(task, &mut terms, events).await? {
            return Ok(StepResult::new(task, end));
        }

        let request = match &self.session(task)? {
            Some(session) => {
                // The agent would be told that its work is committed, and the task could end without that work.
                if let Some(branch) = &task.progress.parked_on
                    && !self.is_merged_or_deleted(branch, session)?
                {
                    let reason = run_end::words_for_parked_work(branch);
                    return Ok(StepResult::new(task, StepEnd::NeedsUser(reason)));
                }
                self.record_check(session, &terms, ProcessId::current())?;
                self.request_to_go_on(task, &terms)?
            }
            None => self.first_request(task, &terms)?,
        };
        let request = with_instructions(request, task, &terms);
        let launched = launch_and_warn(&self.project, request, events).await;

        let session = self.session(task)?;
        if let Some(session) = &session {
            self.release_session(session, &terms);
        }
        let run = launched?;
        let end = self.describe_run(session.as_ref(), &run, &terms, events).await?;
        Ok(StepResult { run: Some(run), ..StepResult::new(task, StepEnd::Run(end)) })
    }

    /// Whether the user has merged a side branch into the session, or has deleted it.
    fn is_merged_or_deleted(&self, branch: &BranchName, session: &Session) -> Result<bool> {
        let repo = &self.project.repo;
        match (repo.branch_tip(branch)?, &session.checkout.head) {
            (Some(tip), Some(head)) => repo.is_ancestor(&tip, head),
            (tip, _) => Ok(tip.is_none()),
        }
    }

    /// Returns the end of the step if a budget allows no further run of an agent.
    pub(super) async fn refusal_for_money(
        &self,
        task: &Task,
        terms: &mut Terms,
        events: &EventSink,
    ) -> Result<Option<StepEnd>> {
        if !task.is_for_an_agent() {
            return Ok(None);
        }
        if let Some(refusal) = shared_budget_refusal(&self.project, &terms.request, events).await? {
            return Ok(Some(StepEnd::Trouble(refusal.with_next_step())));
        }
        let limited = terms.limit_to_what_is_left(&self.project, task);
        Ok(limited.err().map(|error| StepEnd::Refused(error.with_next_step())))
    }

    /// A run that has used up its own budget has failed. If the budget is that of all tasks, they wait for the user.
    pub(super) async fn describe_run(
        &self,
        session: Option<&Session>,
        run: &RunReport,
        terms: &Terms,
        events: &EventSink,
    ) -> Result<RunEnd> {
        let mut end = run_end::describe(&self.project, session, run)?;
        if let (Some(session), Some(issue)) = (session, &self.tasks[0].spec.issue) {
            Transaction::begin_without_recovery(&self.project)?
                .update_session(&session.checkout.git_dir, |meta| {
                    meta.closes_issue = Some(issue.number)
                })?;
        }
        if run.outcome == Outcome::OverBudget
            && run.parked_on.is_none()
            && let Some(refusal) = shared_budget_refusal(&self.project, &terms.request, events)
                .await
                .unwrap_or_else(Some)
        {
            end.ending = RunEnding::Trouble(refusal.with_next_step());
        }
        Ok(end)
    }

    fn first_request(&self, task: &Task, terms: &Terms) -> Result<Request> {
        let StartPoint { commit, target } = self.start_point(task)?;
        let name = task.session().unwrap_or(&task.spec.name).clone();
        Ok(Request {
            name: Some(name.clone()),
            placement: Some(Placement {
                name,
                target,
                attempt_of: task.spec.attempt_of.clone(),
                check: terms.check.clone(),
            }),
            base: Some(commit.to_string()),
            defers_checkout: !task.is_of_a_batch(),
            ..terms.request.clone()
        })
    }

    fn request_to_go_on(&self, task: &Task, terms: &Terms) -> Result<Request> {
        let request = Request { name: task.session().cloned(), ..terms.request.clone() };
        let is_only_for_instructions = !terms.instructions.is_empty()
            && (task.progress.cut_short.is_none() || task.progress.question.is_some());
        let (reason, feedback) =
            match (task.stage(), &task.progress.check, &task.progress.cut_short) {
                _ if !task.has_run_in_its_session() => return Ok(request),
                (Stage::ToFix, Some(check), _) => (RunReason::Check, failed_check_prompt(check)),
                _ if is_only_for_instructions => (RunReason::Continue, WORK_SO_FAR.to_owned()),
                (_, _, cause) => (RunReason::Continue, go_on_prompt(cause.as_deref())),
            };
        let agent = Agent::choose(request.options.agent.clone(), &self.project.settings)?;
        let resumes = agent == Agent::Claude
            && task.session().is_some_and(|name| has_conversation(&self.project, name));
        let feedback = if resumes || terms.earlier_instructions.is_empty() {
            feedback
        } else {
            let earlier = terms.earlier_instructions.join("\n\n");
            format!("In earlier runs you were also told the following.\n\n{earlier}\n\n{feedback}")
        };
        Ok(Request {
            task: request.task.clone().with_feedback(&feedback, resumes),
            reason,
            ..request
        })
    }

    /// Records the task's check with its session, where `land` and `status` find it. It may have changed since the first
    /// run, or have been lost with the database. `supervisor` is the process that is about to see to that check.
    pub(super) fn record_check(
        &self,
        session: &Session,
        terms: &Terms,
        supervisor: Option<ProcessId>,
    ) -> Result<()> {
        if terms.check.is_empty() {
            return Ok(());
        }
        let project = &self.project;
        let Request { options, group, .. } = &terms.request;
        let redactor = secrets::redactor_of(
            &group.granted_access(&options.grants, &project.settings)?.secrets,
        );
        let commands = terms.check.iter().map(|line| redactor.redact(line)).collect();
        let options = with_template_of(project, &runs::of_session(project, session)?, options);
        own_check::update(project, session, |own| {
            own.from_task = Some(check_list(commands, &options, &project.settings));
            own.supervisor = supervisor;
        })
    }

    /// Ends the time in which the session counts as being checked.
    pub(super) fn release_session(&self, session: &Session, terms: &Terms) {
        if !terms.check.is_empty() {
            own_check::update(&self.project, session, |own| own.supervisor = None)
                .or_log("cannot record the end of a check");
        }
    }
}

/// Adds the task's instructions to the end of a request's prompt.
fn with_instructions(mut request: Request, task: &Task, terms: &Terms) -> Request {
    if let pcc_run::Task::Agent { prompt, .. } = &mut request.task {
        for text in &terms.instructions {
            *prompt += &format!("\n\n{text}");
        }
    }
    if request.reason == RunReason::Continue {
        for instruction in &task.progress.instructions {
            match instruction.source {
                Source::Review | Source::Reviewer | Source::Comments => {
                    request.reason = RunReason::Review
                }
                Source::Job => request.reason = RunReason::Check,
                Source::Message | Source::Answer => {}
            }
        }
    }
    request
}

fn go_on_prompt(cause: Option<&str>) -> String {
    let cause = cause.unwrap_or("it was interrupted");
    format!(
        "The last turn did not finish the task: {cause}. Go on with the task; the work so far is committed."
    )
}

/// Returns the prompt that asks an agent to make a failed check pass.
fn failed_check_prompt(CheckResult { command, detail, output, .. }: &CheckResult) -> String {
    format!(
        "The work so far is committed, but it fails the check `{command}`: {}. Make it pass, without weakening the check. The end of its output:\n\n{output}",
        detail.as_deref().unwrap_or_default()
    )
}
