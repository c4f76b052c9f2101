//! Drives the landing queue: each session's combined tree is checked in a sandbox before its target moves.

use futures_util::StreamExt;
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RunReport, config};
use pcc_repo::project::Project;
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::own_check;
use pcc_repo::state::sessions::Sessions;
use pcc_run::check::{CheckStep, Checker, recorded_options};
use pcc_run::{EventSink, Request, Task};

use super::candidate::Candidate;
use super::fix::FixRequest;
use super::queue::Queue;
use super::{Outcome, Report};
use crate::batch::{Watcher, Worker, follow_up};
use crate::compare::checks::check_with_target_tests;
use crate::{compare, land};

/// How many times a session's candidate is made, while its target keeps moving during the check.
const MAX_TRIES: usize = 5;

/// How a landing checks its candidates, and fixes those that fail.
pub struct Options {
    /// The shell lines of `--check`, which take the place of `land.check`.
    pub check: Vec<String>,
    /// Whether a session that fails or conflicts is given to its agent, and then tried again.
    pub fix: bool,
    /// The options for the sandboxes of checks and of agents that fix.
    pub common: Request,
    pub watcher: Watcher,
}

/// Whether a commit passed one command of a check.
struct Verdict {
    commit: Oid,
    command: CheckStep,
    passed: bool,
}

/// One landing in progress: its queue, and what its checks have found.
struct Driver<'a> {
    project: &'a Project,
    options: &'a Options,
    queue: Queue<'a>,
    request: &'a land::Request,
    has_warned_of_no_check: bool,
    /// The verdicts so far, which save checking a target alone after a failure.
    verdicts: Vec<Verdict>,
    /// The first error that kept a check from reaching a verdict.
    first_error: Option<Error>,
    events: &'a EventSink,
}

/// Lands the sessions of a request.
pub async fn land(
    project: &Project,
    request: &land::Request,
    options: &Options,
    events: &EventSink,
) -> Result<Report> {
    project.settings.require_valid_file()?;
    let shared_commands = own_check::shared_commands(project, &options.check);
    // An empty command is refused before anything is done.
    Checker::new(project, &shared_commands, &options.common)?;
    if !request.dry_run && !request.skips_checks {
        options.common.group.granted_access(&options.common.options.grants, &project.settings)?;
        check_attempts_tests(project, request, &shared_commands, &options.common, events).await?;
    }

    let queue =
        Queue::open(project, request, || events.note("waiting for another landing".to_owned()))?;
    options.common.group.start_batch()?;
    let mut driver = Driver {
        project,
        options,
        queue,
        request,
        has_warned_of_no_check: false,
        verdicts: Vec::new(),
        first_error: None,
        events,
    };

    driver.land_each(|_| true).await;
    driver.queue.record_landings();
    let mut failure = None;
    if options.fix && !request.dry_run && !is_interrupted(&options.common).await {
        failure = driver.fix_and_retry().await.err();
    }

    // If no check could run at all, the cause lies in the environment rather than in any session.
    let has_changed_nothing = driver.queue.report.operation.is_none();
    if has_changed_nothing && driver.verdicts.is_empty() {
        failure = failure.or(driver.first_error);
    }
    let mut report = driver.queue.close();
    if let Some(error) = failure {
        if has_changed_nothing && !is_interrupted(&options.common).await {
            return Err(error);
        }
        report.warnings.push(error.with_next_step());
    }
    Ok(report)
}

/// Whether the landing's checks and runs have been told to stop.
async fn is_interrupted(common: &Request) -> bool {
    common.group.stop_reason().await.is_some()
}

/// Runs the target's tests on each attempt that the landing chooses among, since that decides their order.
async fn check_attempts_tests(
    project: &Project,
    request: &land::Request,
    shared_commands: &[String],
    common: &Request,
    events: &EventSink,
) -> Result<()> {
    let sessions = Sessions::load(project)?;
    let mut attempts = Vec::new();
    for session in &sessions.all {
        let Some(task) = session.attempt_of() else { continue };
        let is_chosen = request.all || request.names.iter().any(|name| name == task.as_str());
        if is_chosen && session.checkout.head.is_some() {
            attempts.push(session);
        }
    }
    if attempts.len() < 2 {
        return Ok(());
    }

    common.group.start_batch()?;
    for mut attempt in compare::measure(project, &attempts)? {
        let checked = async {
            let checker = Checker::for_own_check(project, &attempt.own_check, common)?;
            let checker = checker.with_shared(project, shared_commands, &attempt.runs, common)?;
            check_with_target_tests(project, &mut attempt, &checker, events).await
        };
        if let Err(error) = checked.await {
            if is_interrupted(common).await {
                break;
            }
            events.warn(format!(
                "{} could not be checked: {}",
                attempt.name,
                error.with_next_step()
            ));
        }
    }
    Ok(())
}

impl Driver<'_> {
    /// Tries to land each session for which `is_due` holds, until the landing is interrupted.
    async fn land_each(&mut self, is_due: impl Fn(&land::Item) -> bool) {
        for index in 0..self.queue.report.sessions.len() {
            if is_interrupted(&self.options.common).await {
                break;
            }
            if is_due(&self.queue.report.sessions[index])
                && let Err(error) = self.check_and_land(index).await
            {
                let reason = format!("it could not be checked: {}", error.with_next_step());
                self.queue.report.sessions[index].skip(Blocked::CheckUnavailable, reason);
                self.first_error.get_or_insert(error);
            }
        }
    }

    /// Checks and lands one session. An error means that it could not be checked.
    async fn check_and_land(&mut self, index: usize) -> Result<()> {
        for _ in 0..MAX_TRIES {
            let Some(candidate) = self.queue.candidate(index) else { return Ok(()) };
            if !self.may_land(index, &candidate).await? {
                return Ok(());
            }
            let is_finished = self.queue.land(index, candidate);
            if is_finished {
                return Ok(());
            }
        }
        self.queue.report.sessions[index]
            .skip(Blocked::BranchMoved, "its target kept moving; try again".to_owned());
        Ok(())
    }

    /// Returns the session's own check, followed by the commands that apply to every session.
    fn checker_for(&self, candidate: &Candidate) -> Result<Checker> {
        if self.request.skips_checks {
            return Ok(Checker::default());
        }
        let common = &self.options.common;
        let own_check = own_check::load(self.project, &candidate.session)?;
        let own = Checker::for_own_check(self.project, &own_check, common)?;
        let target_move = &candidate.target_move;
        let shared = own_check::shared_commands_on(
            self.project,
            &self.options.check,
            &target_move.branch,
            &target_move.from,
        )?;
        own.with_shared(self.project, &shared, &candidate.runs, common)
    }

    /// Whether the candidate may land. If not, its item says why.
    async fn may_land(&mut self, index: usize, candidate: &Candidate) -> Result<bool> {
        let checker = self.checker_for(candidate)?;
        if !self.queue.admits(index, candidate, &checker.lines())? {
            return Ok(false);
        }
        if self.request.dry_run || self.request.skips_checks {
            return Ok(true);
        }
        if checker.commands.is_empty() {
            if !self.has_warned_of_no_check {
                self.has_warned_of_no_check = true;
                self.events.warn("nothing checks the work before it lands; give --check COMMAND, or set land.check");
            }
            return Ok(true);
        }
        if let Err(error) = checker.read_secrets(self.project) {
            let reason = format!("its own check cannot run: {}", error.with_next_step());
            self.queue.report.sessions[index].skip(Blocked::CheckUnavailable, reason);
            return Ok(false);
        }
        self.run_check(index, candidate, &checker).await
    }

    /// Runs the check on the candidate's commit, and returns whether it passed. The session's item gets the results.
    async fn run_check(
        &mut self,
        index: usize,
        candidate: &Candidate,
        checker: &Checker,
    ) -> Result<bool> {
        let Candidate { session, target_move, .. } = candidate;
        self.queue.record_landings();
        self.events.note(format!("checking {} with {}", target_move.branch, session.name));
        let results = checker.run(self.project, &target_move.to, self.events).await?;
        for (command, result) in checker.commands.iter().zip(&results) {
            self.verdicts.push(Verdict {
                commit: target_move.to.clone(),
                command: command.clone(),
                passed: result.passed,
            });
        }

        let item = &mut self.queue.report.sessions[index];
        item.check = results.last().cloned();
        item.checks.clone_from(&results);
        let first_failure =
            checker.commands.iter().zip(&results).find(|(_, result)| !result.passed);
        let Some((command, failure)) = first_failure else { return Ok(true) };

        let target = &target_move.branch;
        let mut reason = format!(
            "together with {target}, it fails the check `{}`: {}",
            failure.command,
            failure.detail.as_deref().unwrap_or_default()
        );
        match self.target_passes(candidate, command).await {
            Ok(true) => {}
            Ok(false) => reason.push_str(&format!("; {target} fails it without this session too")),
            Err(error) => self.events.warn(format!("{target} could not be checked alone: {error}")),
        }
        self.queue.report.sessions[index].end(Outcome::CheckFailed, Some(reason));
        Ok(false)
    }

    /// Whether the candidate's target passes a command without the session's work.
    async fn target_passes(&mut self, candidate: &Candidate, command: &CheckStep) -> Result<bool> {
        let target_move = &candidate.target_move;
        let is_same = |verdict: &&Verdict| {
            verdict.commit == target_move.from && verdict.command.is_same_as(command)
        };
        if let Some(verdict) = self.verdicts.iter().find(is_same) {
            return Ok(verdict.passed);
        }
        self.events.note(format!("checking {} alone", target_move.branch));
        let passed = command.run(self.project, &target_move.from, self.events).await?.passed;
        self.verdicts.push(Verdict {
            commit: target_move.from.clone(),
            command: command.clone(),
            passed,
        });
        Ok(passed)
    }

    /// Gives each failed session's agent one run. Then that session, and any that was skipped, is tried again.
    async fn fix_and_retry(&mut self) -> Result<()> {
        let requests = self.queue.send_back()?;
        let max_concurrent = self.project.settings.value(None, config::SANDBOX_MAX_CONCURRENT)?;
        let results: Vec<_> = futures_util::stream::iter(&requests)
            .map(|request| self.run_agent(request))
            .buffered(max_concurrent as usize)
            .collect()
            .await;

        let report = &mut self.queue.report;
        for (request, result) in requests.iter().zip(results) {
            let item = &mut report.sessions[request.index];
            let problem = match &result {
                Ok(run) if run.is_ok_so_far() => None,
                Ok(run) => Some(format!("its agent {}", run.outcome.description())),
                Err(error) => Some(error.with_next_step()),
            };
            if let Some(problem) = problem {
                report.warnings.push(format!("{} was not fixed: {problem}", item.name));
            }
            item.sent_back = result.is_ok();
            item.fix = result.ok();
        }

        let is_any_fixed = report
            .sessions
            .iter()
            .filter_map(|item| item.fix.as_ref())
            .any(RunReport::is_ok_so_far);
        self.land_each(|item| match &item.fix {
            Some(run) => run.is_ok_so_far(),
            None => is_any_fixed && item.outcome == Outcome::Skipped,
        })
        .await;
        Ok(())
    }

    /// Runs an agent on a session in a sandbox, continuing its earlier conversation if it has one.
    async fn run_agent(&self, fix: &FixRequest) -> Result<RunReport> {
        let name = self.queue.report.sessions[fix.index].name.clone();
        let common = &self.options.common;
        let last_agent_run = fix.runs.iter().rfind(|run| run.agent.is_some());

        // The agent gets the hosts and secrets of its task again, without which it could not run the check.
        let mut run_options = match &fix.own_check.from_task {
            Some(list) => recorded_options(list, &common.options)?,
            None => common.options.clone(),
        };
        run_options.agent = last_agent_run.and_then(|run| run.agent.clone());
        if run_options.template.is_none() {
            run_options.template = fix.runs.iter().rev().find_map(|run| run.template.clone());
        }

        let request_with_prompt = |prompt| Request {
            task: Task::Agent {
                prompt,
                title: "Fix what keeps it from landing".to_owned(),
                resume: false,
            },
            name: Some(name.clone()),
            options: run_options,
            ..common.clone()
        };
        let request = match last_agent_run {
            Some(run) => {
                let original_task =
                    format!("The work on this branch was for this task: {}", run.task);
                follow_up(&request_with_prompt(original_task), run, &fix.prompt)
            }
            None => request_with_prompt(fix.prompt.clone()),
        };
        let worker = Worker { project: self.project, watcher: &self.options.watcher, label: name };
        worker.run_with_retry(&request, drop).await
    }
}
