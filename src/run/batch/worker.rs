//! Sees one session through: its run, again after a rate limit, its check, and again after that has failed.

use std::sync::Arc;

use super::{Row, State};
use crate::error::{Error, Result};
use crate::model::{Check, Entry, RunReport, SessionName, units};
use crate::ops::{Project, compare};
use crate::run::check::Checker;
use crate::run::{Feed, Request, Task, launch};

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
    let resume =
        last.resumable && last.agent.as_deref() == Some(crate::agent::Agent::Claude.name());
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
    async fn with_feed<T>(&self, work: impl AsyncFnOnce(&Feed) -> T) -> T {
        let (watcher, label) = (self.watcher.clone(), self.label.clone());
        let feed = Feed::new(move |entry| watcher(&label, Update::Event(entry)));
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
        let (mut request, mut pauses) = (first.clone(), 0..MAX_PAUSES);
        loop {
            request.crew.clearance().await.map_err(Error::environment)?;
            let (run, goes_on) = self
                .with_feed(async |feed| {
                    let run = launch(self.project.clone(), request.clone(), feed, |_| ()).await?;
                    let pause = pauses
                        .next()
                        .filter(|_| run.rate_limited && run.parked_on.is_none())
                        .map(|earlier| request.crew.pause(earlier));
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

    pub async fn work(
        &self,
        first: &Request,
        checker: Option<&Checker>,
        retries: u32,
        row: &mut Row,
    ) -> Result<()> {
        let mut request = first.clone();
        for retries_left in (0..=retries).rev() {
            let mut run = self.persist(&request, |run| row.add(run)).await?;
            if !run.is_good() {
                let words = Vec::from_iter(
                    [&run.detail, &run.hint].into_iter().flatten().map(String::as_str),
                )
                .join("; ");
                row.end(State::Failed, Some(words).filter(|it| !it.is_empty()));
                return Ok(());
            }
            row.end(State::Done, None);
            let Some((checker, commit)) = checker.zip(run.end_commit.clone()) else { break };
            let check = self
                .with_feed(async |feed| {
                    (
                        feed.note("checking its work"),
                        checker.check(self.project, &commit, None, feed).await,
                    )
                        .1
                })
                .await?;
            compare::note_check(self.project, &mut run, &check)?;
            (row.check, row.last_run) = (Some(check.clone()), Some(run.clone()));
            if check.passed {
                break;
            }
            row.end(State::CheckFailed, check.detail.clone());
            if retries_left > 0 {
                request = follow_up(first, &run, &complaint(&check));
            }
        }
        Ok(())
    }
}

fn complaint(Check { command, detail, output, .. }: &Check) -> String {
    format!(
        "The work so far is committed, but it fails the check `{command}`: {}. Make it pass, without weakening the check. The end of its output:\n\n{output}",
        detail.as_deref().unwrap_or_default()
    )
}
