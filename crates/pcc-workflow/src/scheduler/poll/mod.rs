//! Asks the forge about the pull requests of the backlog's tasks, again and again. `news` reads one of them, and
//! `pcc_repo::backlog::following` decides what comes of that.
//!
//! A poll is no step: it is not stored, so that a pull request which waits for days does not fill the journal.

mod news;
mod prompts;

use std::future::pending;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use jiff::{SignedDuration, Timestamp};
use pcc_core::config;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::on_its_own_thread;
use pcc_repo::backlog::following::PullRequestNews;
use pcc_repo::backlog::{Backlog, Editor, Stage, Task};
use pcc_repo::project::Project;
use pcc_run::EventSink;

use crate::forge;

/// The wait for each pull request just after something has happened to one. It grows to `pr.pollInterval`.
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_secs(1);

/// What a poll has found, with each task as it was when the poll began.
pub struct Polled(Vec<(Task, PullRequestNews)>);

#[derive(Default)]
pub struct Poller {
    under_way: Option<LocalBoxFuture<'static, Polled>>,
    /// It is `None` before the first poll.
    next_poll_at: Option<Timestamp>,
}

fn followed(backlog: &Backlog) -> impl Iterator<Item = &Task> {
    backlog.tasks().filter(|task| {
        let is_paused = task.progress.is_paused || backlog.is_paused_by_user();
        task.follows_a_pull_request() && !is_paused
    })
}

impl Poller {
    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    /// A pull request that needs the user is asked about once, and after that only together with others.
    pub fn is_due(&self, backlog: &Backlog, now: Timestamp) -> bool {
        match self.next_poll_at {
            _ if self.is_under_way() => false,
            None => followed(backlog).next().is_some(),
            Some(time) => {
                time <= now && followed(backlog).any(|task| *task.stage() == Stage::ToMerge)
            }
        }
    }

    pub fn start(&mut self, project: &Project, backlog: &Backlog) {
        let project = project.clone();
        let tasks = followed(backlog).cloned().collect();
        let thread = on_its_own_thread(async move || poll(&project, tasks).await);
        let polled = thread
            .map(|ended| ended.or_log("cannot ask about the pull requests").unwrap_or_default());
        self.under_way = Some(polled.map(Polled).boxed_local());
    }

    /// Waits for the end of the poll that is under way, or for ever if none is.
    pub async fn finish(&mut self) -> Polled {
        let Some(poll) = &mut self.under_way else { return pending().await };
        let polled = poll.await;
        self.under_way = None;
        polled
    }

    /// Applies what a poll has found to the tasks that have not moved on meanwhile, and plans the next poll.
    pub fn apply(
        &mut self,
        project: &Project,
        Polled(found): Polled,
        editor: &mut Editor,
    ) -> Result<()> {
        let max_repairs = project.settings.value(None, config::PR_MAX_REPAIRS)?;
        let count = found.len().max(1) as i32;
        for (before, news) in found {
            let is_as_it_was = |task: &Task| {
                task.follows_a_pull_request() && task.history.last() == before.history.last()
            };
            if editor.get(before.id).is_some_and(is_as_it_was) {
                editor.follow_pull_request(before.id, news, max_repairs);
            }
        }

        // The wait grows with the number of pull requests, so that the rate of calls does not.
        let longest = project.settings.value(None, config::PR_POLL_INTERVAL)?;
        let longest = SignedDuration::try_from(longest).unwrap_or(SignedDuration::from_hours(1));
        let of_pull_requests = editor.tasks().filter(|task| task.progress.pull_request.is_some());
        let last_event =
            of_pull_requests.filter_map(|task| task.history.last()).map(|entry| entry.at).max();
        let quiet_time = last_event.map_or(longest, |time| editor.now.duration_since(time).abs());
        self.next_poll_at =
            Some(editor.now + (SHORTEST_WAIT + quiet_time / 4).min(longest) * count);
        Ok(())
    }
}

async fn poll(project: &Project, tasks: Vec<Task>) -> Vec<(Task, PullRequestNews)> {
    let events = EventSink::new(|_| ());
    let forge = forge::connect(project, &events).await;
    let mut found = Vec::new();
    for task in tasks {
        let news = match &forge {
            Ok(forge) => news::read(project, &**forge, &task).await,
            Err(error) => Err(error.clone()),
        };
        found.push((
            task,
            news.unwrap_or_else(|error| PullRequestNews::Unknown(error.with_next_step())),
        ));
    }
    events.finish();
    found
}
