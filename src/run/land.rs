//! Drives the landing queue: each session's combined tree is checked in a sandbox before its target moves.

use std::collections::HashMap;

use futures_util::StreamExt;

use super::batch::{Watcher, Worker, follow_up};
use super::check::Checker;
use super::{Choices, Feed, Request, Task};
use crate::config;
use crate::error::Result;
use crate::model::{Oid, RunReport, units};
use crate::ops::Project;
use crate::ops::land::{self, Candidate, Errand, Outcome, Queue, Report};

/// How often a session is made again because its target moved during its check.
const MAX_TRIES: usize = 5;

pub struct Options {
    pub check: Option<String>,
    pub fix: bool,
    /// For the sandboxes of checks and of agents that mend.
    pub common: Request,
    pub watcher: Watcher,
}

struct Driver<'a> {
    project: &'a Project,
    options: &'a Options,
    queue: Queue<'a>,
    /// Without one, each session has the check that its last run had.
    checker: Option<Checker>,
    has_warned: bool,
    /// Whether commits of targets pass, by the check's command.
    known: HashMap<(Oid, String), bool>,
    feed: &'a Feed,
}

pub async fn land(
    project: &Project,
    request: &land::Request,
    options: &Options,
    feed: &Feed,
) -> Result<Report> {
    project.settings.check()?;
    let line = options.check.clone().or(project.settings.text(None, config::LAND_CHECK));
    let checker = line.map(|line| Checker::new(&line, &options.common)).transpose()?;
    let queue = Queue::open(project, request, &|text| feed.note(text))?;
    options.common.crew.share()?;
    let mut driver =
        Driver { project, options, checker, has_warned: false, known: HashMap::new(), queue, feed };
    let mut stopped = driver.pass(|_| true).await;
    if options.fix && !request.dry_run && stopped.is_ok() {
        stopped = driver.fix().await;
    }
    let has_landed = driver.queue.report.operation.is_some();
    let mut report = driver.queue.close();
    match stopped {
        Err(error) if !has_landed && options.common.crew.stopped().await.is_none() => {
            return Err(error);
        }
        stopped => report.warnings.extend(stopped.err().map(|error| error.sentence())),
    }
    Ok(report)
}

impl Driver<'_> {
    /// Fails if the queue cannot go on.
    async fn pass(&mut self, is_due: impl Fn(&land::Item) -> bool) -> Result<()> {
        for at in 0..self.queue.report.sessions.len() {
            if self.options.common.crew.stopped().await.is_some() {
                break;
            } else if is_due(&self.queue.report.sessions[at]) {
                self.take_turn(at).await?;
            }
        }
        Ok(())
    }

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

    async fn passes(
        &mut self,
        at: usize,
        Candidate { session, moves, runs, .. }: &Candidate,
    ) -> Result<bool> {
        if self.queue.report.dry_run {
            return Ok(true);
        }
        let earlier = runs.iter().rev().find_map(|run| run.check.as_ref());
        let own = earlier.map(|it| Checker::new(&it.command, &self.options.common)).transpose()?;
        let Some(checker) = self.checker.as_ref().or(own.as_ref()) else {
            if !std::mem::replace(&mut self.has_warned, true) {
                self.feed.warn("nothing checks the work before it lands; give --check COMMAND, or set land.check");
            }
            return Ok(true);
        };
        let item = &mut self.queue.report.sessions[at];
        self.feed.note(format!("checking {} with {}", moves.branch, session.name));
        let check = checker.check(self.project, &moves.to, runs.last(), self.feed).await;
        let check =
            check.inspect_err(|error| item.end(Outcome::Skipped, Some(error.message.clone())))?;
        let [before, after] =
            [&moves.from, &moves.to].map(|it| (it.clone(), check.command.clone()));
        self.known.insert(after, check.passed);
        let (passed, detail) = (check.passed, check.detail.clone().unwrap_or_default());
        item.check = Some(check);
        if !passed {
            item.end(
                Outcome::CheckFailed,
                Some(format!("together with {}, it fails the check: {detail}", moves.branch)),
            );
            if !self.known.contains_key(&before) {
                self.feed.note(format!("checking {} alone", moves.branch));
                let alone =
                    checker.check(self.project, &moves.from, runs.last(), self.feed).await?;
                self.known.insert(before.clone(), alone.passed);
            }
            if !self.known[&before] {
                item.reason.iter_mut().for_each(|reason| {
                    *reason += &format!("; {} fails it without this session too", moves.branch)
                });
            }
        }
        Ok(passed)
    }

    /// Each agent has one run, and then its session, and any that waited for it, has another turn.
    async fn fix(&mut self) -> Result<()> {
        let (errands, at_once) = (
            self.queue.send_back()?,
            self.project.settings.value(None, config::MAX_CONCURRENT, units::parse_count)?,
        );
        let mend = async |errand: &Errand| (errand.at, self.mend(errand).await);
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
        .await
    }

    async fn mend(&self, Errand { at, prompt, last_run }: &Errand) -> Result<RunReport> {
        let (name, common) = (self.queue.report.sessions[*at].name.clone(), &self.options.common);
        let earlier = last_run.as_ref().filter(|run| run.agent.is_some());
        let (agent, template) = (
            earlier.and_then(|run| run.agent.clone()),
            last_run.as_ref().and_then(|run| run.template.clone()),
        );
        let choices = Choices {
            agent,
            template: common.choices.template.clone().or(template),
            ..common.choices.clone()
        };
        let task = |prompt| Task::Agent {
            prompt,
            title: "Mend what keeps it from landing".to_owned(),
            resume: false,
        };
        let request = Request {
            task: task(prompt.clone()),
            name: Some(name.clone()),
            choices,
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
