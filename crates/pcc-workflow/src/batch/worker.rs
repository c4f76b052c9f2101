//! Sees one session through: its run, again after a rate limit, its check, and again after that has failed.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_core::{Check, Entry, RunReport, SessionName, units};
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_run::check::{Checker, record_verdict};
use pcc_run::{EventSink, Request, Task, launch};

use super::{Row, State};
use crate::compare;
use crate::compare::checks::check_with_target_tests;

const MAX_PAUSES: u32 = 5;

pub enum Update<'a> {
    Event(&'a Entry),
    Ended(&'a Row),
}

/// Is told of each session under the name that it was planned with, from any thread.
pub type Watcher = Arc<dyn Fn(&SessionName, Update) + Send + Sync>;

pub struct Worker<'a> {
    pub project: &'a Project,
    pub watcher: &'a Watcher,
    pub label: SessionName,
}

/// The next run of a session. An agent that keeps no conversation gets its task again.
pub fn follow_up(first: &Request, last: &RunReport, news: &str) -> Request {
    let resume = last.resumable && last.agent.as_deref() == Some(pcc_agent::Agent::Claude.name());
    let task = match &first.task {
        Task::Agent { prompt, title, .. } => Task::Agent {
            prompt: if resume { news.to_owned() } else { format!("{prompt}\n\n{news}") },
            title: title.clone(),
            resume,
        },
        other => other.clone(),
    };
    Request { task, name: Some(last.name.clone()), placing: None, base: None, ..first.clone() }
}

impl Worker<'_> {
    async fn with_feed<T>(&self, work: impl AsyncFnOnce(&EventSink) -> T) -> T {
        let watcher = self.watcher.clone();
        let label = self.label.clone();
        let feed = EventSink::new(move |entry| watcher(&label, Update::Event(entry)));
        let result = work(&feed).await;
        feed.finish();
        result
    }

    /// Each run is given to `ended`. A rate limit pauses the whole crew, and then this run goes on.
    pub async fn persist(
        &self,
        first: &Request,
        mut ended: impl FnMut(RunReport),
    ) -> Result<RunReport> {
        let mut request = first.clone();
        let mut pauses = 0..MAX_PAUSES;
        loop {
            request.group.clearance().await.map_err(Error::environment)?;
            let (run, goes_on) = self
                .with_feed(async |feed| {
                    let run = launch(self.project.clone(), request.clone(), feed, |_| ()).await?;
                    if !run.kept.is_empty() || run.kept_files.is_some() {
                        feed.warn(format!(
                            "some of its work is kept off the branch; `git pcc sandbox logs {}` names it",
                            run.id
                        ));
                    }
                    let pause = pauses
                        .next()
                        .filter(|_| run.rate_limited && run.parked_on.is_none())
                        .map(|earlier| request.group.pause(earlier));
                    pause.inspect(|wait| {
                        feed.warn(format!(
                            "the model API limits the rate; going on in {}",
                            units::duration(*wait)
                        ))
                    });
                    Result::Ok((run, pause.is_some()))
                })
                .await?;
            ended(run.clone());
            if !goes_on {
                return Ok(run);
            }
            request = follow_up(
                first,
                &run,
                "A rate limit cut the last turn short. Go on with the task; the work so far is committed.",
            );
        }
    }

    /// Runs a task and its check. The session counts as being checked until this returns.
    pub(super) async fn work(
        &self,
        first: &Request,
        checker: &Checker,
        retries: u32,
        row: &mut Row,
    ) -> Result<()> {
        let worked = self.run_until_it_passes(first, checker, retries, row).await;
        if row.runs == 0 || checker.commands.is_empty() {
            return worked;
        }
        let released = self.session(row).and_then(|session| {
            own_check::update(self.project, &session, |own| own.supervisor = None)
        });
        worked.and(released)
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
            let run = self.persist(&request, |run| row.add(run)).await?;
            if !run.is_good() {
                let words = [&run.detail, &run.hint]
                    .into_iter()
                    .flatten()
                    .map(String::as_str)
                    .collect::<Vec<_>>()
                    .join("; ");
                row.end(State::Failed, Some(words).filter(|it| !it.is_empty()));
                return Ok(());
            }
            row.end(State::Done, None);
            let check = self.with_feed(async |feed| self.check(checker, &run, row, feed).await);
            let Some(check) = check.await? else { break };
            row.check = Some(check.clone());
            row.last_run = Some(RunReport { check: Some(check.clone()), ..run.clone() });
            if check.passed {
                break;
            }
            row.end(State::CheckFailed, check.detail.clone());
            request = follow_up(first, &run, &complaint(&check));
        }
        Ok(())
    }

    /// Judges a run's work and records the verdict. It is `None` if the task has no check.
    async fn check(
        &self,
        checker: &Checker,
        run: &RunReport,
        row: &Row,
        feed: &EventSink,
    ) -> Result<Option<Check>> {
        if checker.commands.is_empty() {
            return Ok(None);
        }
        let Some(commit) = &run.end_commit else { return Ok(None) };
        feed.note("checking its work");
        let Some(check) = checker.run(self.project, commit, feed).await?.pop() else {
            return Ok(None);
        };
        let session = self.session(row)?;
        record_verdict(self.project, &session, &check)?;
        if row.attempt_of.is_some() {
            for mut attempt in compare::measure(self.project, &[&session])? {
                check_with_target_tests(self.project, &mut attempt, checker, feed).await?;
            }
        }
        Ok(Some(check))
    }
}

fn complaint(Check { command, detail, output, .. }: &Check) -> String {
    format!(
        "The work so far is committed, but it fails the check `{command}`: {}. Make it pass, without weakening the check. The end of its output:\n\n{output}",
        detail.as_deref().unwrap_or_default()
    )
}
