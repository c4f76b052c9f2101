//! Drives the landing queue: each session's combined tree is checked in a sandbox before its target moves.

use futures_util::StreamExt;
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RunReport, config};
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_repo::state::sessions::Sessions;
use pcc_run::check::{CheckStep, Checker, own_choices};
use pcc_run::{EventSink, Request, RunOptions, Task};

use super::{Candidate, FixRequest, Outcome, Queue, Report};
use crate::batch::{Watcher, Worker, follow_up};
use crate::compare::checks::check_with_target_tests;
use crate::{compare, land};

/// How often a session is made again because its target moved during its check.
const MAX_TRIES: usize = 5;

pub struct Options {
    /// The shell lines of `--check`, which take the place of `land.check`.
    pub check: Vec<String>,
    pub fix: bool,
    /// For the sandboxes of checks and of agents that mend.
    pub common: Request,
    pub watcher: Watcher,
}

struct Driver<'a> {
    project: &'a Project,
    options: &'a Options,
    queue: Queue<'a>,
    request: &'a land::Request,
    has_warned: bool,
    /// Whether commits of targets pass, for each command that has judged one during this landing.
    known: Vec<(Oid, CheckStep, bool)>,
    /// The first error that kept a check from reaching a verdict.
    first_error: Option<Error>,
    feed: &'a EventSink,
}

pub async fn land(
    project: &Project,
    request: &land::Request,
    options: &Options,
    feed: &EventSink,
) -> Result<Report> {
    project.settings.check()?;
    let shared_commands = own_check::shared_commands(project, &options.check);
    // An empty command is refused before anything is done.
    Checker::new(project, &shared_commands, &options.common)?;
    if !request.dry_run && !request.skips_checks {
        options.common.group.private(&options.common.options.grants, &project.settings)?;
        check_attempts_tests(project, request, &shared_commands, &options.common, feed).await?;
    }
    let queue = Queue::open(project, request, &|text| feed.note(text))?;
    options.common.group.share()?;
    let mut driver = Driver {
        project,
        options,
        queue,
        request,
        has_warned: false,
        known: Vec::new(),
        first_error: None,
        feed,
    };
    driver.pass(|_| true).await;
    let mut failure = None;
    if options.fix && !request.dry_run && options.common.group.stopped().await.is_none() {
        failure = driver.fix().await.err();
    }
    // If no check could run at all, the cause lies in the environment rather than in any session.
    let has_changed_nothing = driver.queue.report.operation.is_none();
    if has_changed_nothing && driver.known.is_empty() {
        failure = failure.or(driver.first_error);
    }
    let mut report = driver.queue.close();
    match failure {
        Some(error) if has_changed_nothing && options.common.group.stopped().await.is_none() => {
            return Err(error);
        }
        failure => report.warnings.extend(failure.map(|error| error.sentence())),
    }
    Ok(report)
}

/// Holds each attempt that the landing chooses among to the target's tests, since that decides their order.
async fn check_attempts_tests(
    project: &Project,
    request: &land::Request,
    shared_commands: &[String],
    like: &Request,
    feed: &EventSink,
) -> Result<()> {
    let roster = Sessions::load(project)?;
    let mut sessions = Vec::new();
    for session in &roster.all {
        let Some(task) = session.attempt_of() else { continue };
        let is_chosen = request.all || request.names.iter().any(|name| name == task.as_str());
        if is_chosen && session.checkout.head.is_some() {
            sessions.push(session);
        }
    }
    if sessions.len() < 2 {
        return Ok(());
    }
    like.group.share()?;
    for mut attempt in compare::measure(project, &sessions)? {
        let checked = async {
            let checker = Checker::of_own(project, &attempt.own_check, like)?;
            let checker = checker.with_shared(project, shared_commands, &attempt.runs, like)?;
            check_with_target_tests(project, &mut attempt, &checker, feed).await
        };
        if let Err(error) = checked.await {
            if like.group.stopped().await.is_some() {
                break;
            }
            feed.warn(format!("{} could not be checked: {}", attempt.name, error.sentence()));
        }
    }
    Ok(())
}

impl Driver<'_> {
    /// Gives each session that is due its turn, until the landing is interrupted.
    async fn pass(&mut self, is_due: impl Fn(&land::Item) -> bool) {
        for at in 0..self.queue.report.sessions.len() {
            if self.options.common.group.stopped().await.is_some() {
                break;
            }
            if is_due(&self.queue.report.sessions[at])
                && let Err(error) = self.take_turn(at).await
            {
                let reason = format!("it could not be checked: {}", error.sentence());
                self.queue.report.sessions[at].end(Outcome::Skipped, Some(reason));
                self.first_error.get_or_insert(error);
            }
        }
    }

    /// Fails if the session could not be checked.
    async fn take_turn(&mut self, at: usize) -> Result<()> {
        for _ in 0..MAX_TRIES {
            let Some(candidate) = self.queue.candidate(at) else { return Ok(()) };
            if !self.passes(at, &candidate).await? || self.queue.land(at, candidate) {
                return Ok(());
            }
        }
        self.queue.report.sessions[at]
            .end(Outcome::Skipped, Some("its target kept moving; try again".to_owned()));
        Ok(())
    }

    /// The session's own check, and then the commands that apply to every session.
    fn checker_for(&self, candidate: &Candidate) -> Result<Checker> {
        if self.request.skips_checks {
            return Ok(Checker::default());
        }
        let like = &self.options.common;
        let own = Checker::of_own(
            self.project,
            &own_check::load(self.project, &candidate.session)?,
            like,
        )?;
        let moves = &candidate.moves;
        let shared = own_check::shared_commands_on(
            self.project,
            &self.options.check,
            &moves.branch,
            &moves.from,
        )?;
        own.with_shared(self.project, &shared, &candidate.runs, like)
    }

    /// Whether the candidate may land. If not, its item says why.
    async fn passes(&mut self, at: usize, candidate: &Candidate) -> Result<bool> {
        let Candidate { session, moves, .. } = candidate;
        let checker = self.checker_for(candidate)?;
        if !self.queue.admits(at, candidate, &checker.lines())? {
            return Ok(false);
        }
        if self.request.dry_run || self.request.skips_checks {
            return Ok(true);
        }
        if checker.commands.is_empty() {
            if !std::mem::replace(&mut self.has_warned, true) {
                self.feed.warn("nothing checks the work before it lands; give --check COMMAND, or set land.check");
            }
            return Ok(true);
        }
        if let Err(error) = checker.read_secrets(self.project) {
            let reason = format!("its own check cannot run: {}", error.sentence());
            self.queue.report.sessions[at].end(Outcome::Skipped, Some(reason));
            return Ok(false);
        }
        self.feed.note(format!("checking {} with {}", moves.branch, session.name));
        let results = checker.run(self.project, &moves.to, self.feed).await?;
        for (command, result) in checker.commands.iter().zip(&results) {
            self.known.push((moves.to.clone(), command.clone(), result.passed));
        }
        let item = &mut self.queue.report.sessions[at];
        item.check = results.last().cloned();
        item.checks.clone_from(&results);
        let Some((command, failure)) =
            checker.commands.iter().zip(&results).find(|(_, result)| !result.passed)
        else {
            return Ok(true);
        };
        let mut reason = format!(
            "together with {}, it fails the check `{}`: {}",
            moves.branch,
            failure.command,
            failure.detail.as_deref().unwrap_or_default()
        );
        match self.target_passes(candidate, command).await {
            Ok(true) => {}
            Ok(false) => reason += &format!("; {} fails it without this session too", moves.branch),
            Err(error) => {
                self.feed.warn(format!("{} could not be checked alone: {error}", moves.branch))
            }
        }
        self.queue.report.sessions[at].end(Outcome::CheckFailed, Some(reason));
        Ok(false)
    }

    /// Whether the candidate's target passes a command without the session's work.
    async fn target_passes(&mut self, candidate: &Candidate, command: &CheckStep) -> Result<bool> {
        let moves = &candidate.moves;
        let known = self
            .known
            .iter()
            .find(|(commit, it, _)| *commit == moves.from && it.is_same_as(command));
        if let Some((.., passed)) = known {
            return Ok(*passed);
        }
        self.feed.note(format!("checking {} alone", moves.branch));
        let passed = command.run(self.project, &moves.from, self.feed).await?.passed;
        self.known.push((moves.from.clone(), command.clone(), passed));
        Ok(passed)
    }

    /// Each agent has one run, and then its session, and any that waited for it, has another turn.
    async fn fix(&mut self) -> Result<()> {
        let errands = self.queue.send_back()?;
        let at_once = self.project.settings.value(None, config::MAX_CONCURRENT)?;
        let mend = async |errand: &FixRequest| (errand.at, self.mend(errand).await);
        let ended: Vec<_> = futures_util::stream::iter(&errands)
            .map(mend)
            .buffered(at_once as usize)
            .collect()
            .await;
        for (at, run) in ended {
            let report = &mut self.queue.report;
            let problem = run.as_ref().map_or_else(
                |error| Some(error.sentence()),
                |run| (!run.is_good()).then(|| format!("its agent {}", run.outcome.words())),
            );
            report.warnings.extend(
                problem.map(|problem| {
                    format!("{} was not mended: {problem}", report.sessions[at].name)
                }),
            );
            (report.sessions[at].sent_back, report.sessions[at].fix) = (run.is_ok(), run.ok());
        }
        let is_any_mended = self
            .queue
            .report
            .sessions
            .iter()
            .any(|it| it.fix.as_ref().is_some_and(RunReport::is_good));
        self.pass(|it| {
            it.fix
                .as_ref()
                .map_or(is_any_mended && it.outcome == Outcome::Skipped, RunReport::is_good)
        })
        .await;
        Ok(())
    }

    async fn mend(
        &self,
        FixRequest { at, prompt, runs, own_check }: &FixRequest,
    ) -> Result<RunReport> {
        let name = self.queue.report.sessions[*at].name.clone();
        let common = &self.options.common;
        let earlier = runs.iter().rfind(|run| run.agent.is_some());
        // The agent gets the hosts and secrets of its task again, without which it could not run the check.
        let choices = match &own_check.from_task {
            Some(list) => own_choices(list, &common.options)?,
            None => common.options.clone(),
        };
        let last_template = runs.iter().rev().find_map(|run| run.template.clone());
        let choices = RunOptions {
            agent: earlier.and_then(|run| run.agent.clone()),
            template: choices.template.clone().or(last_template),
            ..choices
        };
        let task = |prompt| Task::Agent {
            prompt,
            title: "Mend what keeps it from landing".to_owned(),
            resume: false,
        };
        let request = Request {
            task: task(prompt.clone()),
            name: Some(name.clone()),
            options: choices,
            ..common.clone()
        };
        let request = match earlier {
            Some(run) => follow_up(
                &Request {
                    task: task(format!("The work on this branch was for this task: {}", run.task)),
                    ..request
                },
                run,
                prompt,
            ),
            None => request,
        };
        Worker { project: self.project, watcher: &self.options.watcher, label: name }
            .persist(&request, drop)
            .await
    }
}
