//! Many tasks from one command, each in a session of its own, a few at a time. No task's failure touches
//! another's work.

mod plan;
mod report;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pcc_core::error::{Error, Result};
use pcc_core::process::{blocking, on_its_own_thread, without_blocking};
use pcc_core::{Oid, Outcome, SessionName, config, units};
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::state::{own_check, runs, work_state};
use pcc_run::check::Checker;
use pcc_run::prepare::prepare;
use pcc_run::request::Placing;
use pcc_run::{EventSink, Request, Task};
use tokio::sync::{Semaphore, SetOnce};

use crate::{compare, publish};
use plan::{After, Planned};

pub use report::{Report, Row, State};
pub use worker::{Update, Watcher};
pub(crate) use worker::{Worker, follow_up};

const MAX_SESSIONS: usize = 1000;

pub struct Job {
    pub task: Task,
    pub name: Option<SessionName>,
    /// A task's name or number, or a session.
    pub after: Option<String>,
    /// Its line in the task file, if it came from one.
    pub line: Option<usize>,
}

#[derive(Default)]
pub struct Rules {
    pub attempts: Option<u32>,
    /// The shell lines that each task's work must pass.
    pub check: Vec<String>,
    pub retries: u32,
    pub max_concurrent: Option<u32>,
    pub fail_fast: bool,
    pub pull_requests: Option<publish::Options>,
}

/// A commit to start from, and the full name of the branch that the work is meant for.
type Start = (Oid, Option<String>);

pub struct Batch {
    project: Project,
    /// What all of its runs have in common.
    common: Request,
    rules: Rules,
    checker: Checker,
    start: Start,
    tasks: Vec<Planned>,
    slots: Semaphore,
    /// Each task's chosen session, once it is over.
    results: Vec<SetOnce<Option<SessionName>>>,
}

impl Batch {
    /// Refuses now whatever would stop every task. Starts nothing.
    pub async fn plan(
        project: Project,
        jobs: Vec<Job>,
        common: Request,
        rules: Rules,
        feed: &EventSink,
    ) -> Result<Self> {
        let attempts = rules.attempts.unwrap_or(1);
        let first = jobs.first().map(|job| job.task.clone());
        let count = jobs.len() * attempts as usize;
        let task = first.filter(|_| count <= MAX_SESSIONS).ok_or_else(|| {
            Error::usage(format!("there are {count} tasks to run"))
                .hint(format!("give from 1 to {MAX_SESSIONS}, attempts included"))
        })?;
        let at_once = project.settings.value(rules.max_concurrent, config::MAX_CONCURRENT)?;
        let checker = Checker::new(&project, &rules.check, &common)?;
        if rules.pull_requests.is_some() {
            publish::check_access(&project).await?;
        }
        let (prepared, provider) = prepare(
            &Arc::new(project.clone()),
            Request { task, ..common.clone() },
            &mut Vec::new(),
            feed,
        )
        .await?;
        let tasks = plan::plan(&project, jobs, attempts, &prepared.redactor)?;
        project
            .settings
            .warnings()
            .iter()
            .chain(&prepared.warnings)
            .for_each(|warning| feed.warn(warning));
        feed.note(format!(
            "{} from {}, {} at a time, on {}: {}",
            units::count(count, "run"),
            prepared.plan.start.short(),
            count.min(at_once as usize),
            provider.name(),
            provider.describe()
        ));
        prepared
            .outlook(&project, provider.name(), count)
            .into_iter()
            .for_each(|note| feed.note(note));
        Ok(Self {
            start: (
                prepared.plan.start.clone(),
                prepared.plan.target.clone().map(|(name, _)| name),
            ),
            results: tasks.iter().map(|_| SetOnce::new()).collect(),
            slots: Semaphore::new(at_once as usize),
            project,
            common,
            rules,
            checker,
            tasks,
        })
    }

    /// As it stands before anything has run.
    pub fn outline(&self) -> Report {
        Report::of(self.tasks.iter().flat_map(|it| it.rows.clone()).collect(), self.common.dry_run)
    }

    /// Each attempt works on a thread of its own, so that its waits hold up no other. This one only schedules them.
    pub async fn run(&self, watcher: &Watcher, feed: &EventSink) -> Result<Report> {
        self.common.group.share()?;
        let tasks = join_all((0..self.tasks.len()).map(|at| self.task(at, watcher)));
        let rows = without_blocking(tasks).await;
        let mut report = Report::of(rows.concat(), false);
        let has_commits = |row: &&Row| row.is_chosen && row.commit_count > 0;
        let names: Vec<_> =
            report.tasks.iter().filter(has_commits).map(|it| it.name.to_string()).collect();
        if let Some(options) = self.rules.pull_requests.as_ref().filter(|_| !names.is_empty()) {
            let published = tokio::select! {
                biased;
                reason = self.common.group.until_stopped() => Err(Error::environment(reason)),
                published = publish::publish(&self.project, &names, options, feed) => published,
            };
            report.published =
                published.unwrap_or_else(|error| publish::Report::refusing(&names, &error));
        }
        Ok(report)
    }

    async fn task(&self, at: usize, watcher: &Watcher) -> Vec<Row> {
        let planned = &self.tasks[at];
        let start = self.start_of(at).await;
        let mut rows = join_all(
            planned
                .rows
                .iter()
                .map(|row| self.attempt(&planned.task, row.clone(), &start, watcher)),
        )
        .await;
        let best = self.best_of(&mut rows).await;
        rows.iter_mut().for_each(|row| row.is_chosen = Some(&row.name) == best.as_ref());
        if best.is_none() && self.rules.fail_fast {
            self.common.group.stop("another task failed");
        }
        let _ = self.results[at].set(best);
        rows
    }

    /// The session that is the task's result. An attempt that is passed over for its tests gets that as its reason.
    async fn best_of(&self, rows: &mut [Row]) -> Option<SessionName> {
        let mut done: Vec<_> =
            rows.iter().filter(|it| it.state == State::Done).map(|it| it.name.clone()).collect();
        let started: Vec<_> =
            rows.iter().filter(|it| it.runs > 0).map(|it| it.name.to_string()).collect();
        if started.len() > 1 && !done.is_empty() {
            let project = self.project.clone();
            let ranked =
                blocking(move || compare::compare(&project, &started)).await.unwrap_or_default();
            done.sort_by_key(|name| ranked.iter().position(|it| it.name == *name));
            for attempt in ranked.iter().filter(|it| it.is_outranked_for_its_tests(&ranked)) {
                done.retain(|name| *name != attempt.name);
                if let Some(row) = rows.iter_mut().find(|row| row.name == attempt.name) {
                    row.reason.get_or_insert_with(|| compare::WEAKENS_TESTS.to_owned());
                }
            }
        }
        done.into_iter().next()
    }

    /// Waits for what the task builds on.
    async fn start_of(&self, at: usize) -> Result<Start> {
        let planned = &self.tasks[at];
        let failed = || {
            Error::environment(format!(
                "it builds on {}, which did not succeed",
                planned.rows[0].after.as_ref().map_or("", SessionName::as_str)
            ))
        };
        let below = match &planned.after {
            None => return Ok(self.start.clone()),
            Some(After::Task(other)) => {
                self.results[*other].wait().await.clone().ok_or_else(failed)?
            }
            Some(After::Session(name)) => name.clone(),
        };
        let mut has_waited = false;
        loop {
            let project = self.project.clone();
            let name = below.clone();
            match blocking(move || progress_of(&project, &name, has_waited)).await? {
                Progress::AtWork => {}
                Progress::Failed => return Err(failed()),
                Progress::Ready(start) => return Ok(start),
            }
            let stopped = self.common.group.until_stopped();
            if let Ok(reason) = tokio::time::timeout(Duration::from_millis(500), stopped).await {
                return Err(Error::environment(reason));
            }
            has_waited = true;
        }
    }

    async fn attempt(
        &self,
        task: &Task,
        mut row: Row,
        start: &Result<Start>,
        watcher: &Watcher,
    ) -> Row {
        let label = row.name.clone();
        let _slot = self.slots.acquire().await;
        let worked = async {
            let (commit, target) = start.clone()?;
            let request = Request {
                task: task.clone(),
                placing: Some(Placing {
                    name: row.name.clone(),
                    target,
                    attempt_of: row.attempt_of.clone(),
                    check: self.rules.check.clone(),
                }),
                base: Some(commit.to_string()),
                // Attempts change the same code, and would be in each other's way.
                tools: self.common.tools.filter(|_| row.attempt_of.is_none()),
                ..self.common.clone()
            };
            self.work(request, &mut row, watcher).await
        };
        if let Err(error) = worked.await {
            row.end(
                if row.runs == 0 { State::NotStarted } else { State::Failed },
                Some(error.sentence()),
            );
        }
        // Before its slot goes to the next task.
        if row.state != State::Done && row.attempt_of.is_none() && self.rules.fail_fast {
            self.common.group.stop("another task failed");
        }
        watcher(&label, Update::Ended(&row));
        row
    }

    async fn work(&self, request: Request, row: &mut Row, watcher: &Watcher) -> Result<()> {
        let project = self.project.clone();
        let checker = self.checker.clone();
        let retries = self.rules.retries;
        let watcher = watcher.clone();
        let mut copy = row.clone();
        let work = async move || {
            let worker = Worker { project: &project, watcher: &watcher, label: copy.name.clone() };
            let result = worker.work(&request, &checker, retries, &mut copy).await;
            (result, copy)
        };
        let (result, updated) = on_its_own_thread(work).await?;
        *row = updated;
        result
    }
}

/// How far the session has come that a task builds on.
enum Progress {
    AtWork,
    Failed,
    Ready(Start),
}

/// How its last run ended counts only if the task has waited for that run.
fn progress_of(project: &Project, name: &SessionName, has_waited: bool) -> Result<Progress> {
    let roster = Sessions::load(project)?;
    let session = roster.find(project, Some(name.as_str()))?;
    let presence = LiveAgents::load(project);
    let is_running = presence.run(session).is_some_and(|run| run.state == runs::State::Running);
    let check = own_check::load(project, session)?;
    if is_running || work_state::is_being_checked(&check) {
        return Ok(Progress::AtWork);
    }
    if has_waited {
        let outcome = runs::find(project, name.as_str())?.report.outcome;
        if outcome != Outcome::Success || check.verdict.is_some_and(|verdict| !verdict.passed) {
            return Ok(Progress::Failed);
        }
    }
    let Some(branch) = &session.checkout.branch else { return Ok(Progress::Failed) };
    Ok(match project.repo.branch_tip(branch)? {
        Some(tip) => Progress::Ready((tip, Some(format!("refs/heads/{branch}")))),
        None => Progress::Failed,
    })
}
