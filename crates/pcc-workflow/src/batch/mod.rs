//! Runs many tasks from one command, each in a session of its own, a few at a time. No task's failure touches
//! another's work.

mod plan;
mod report;
mod request;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::{blocking, on_its_own_thread, without_blocking};
use pcc_core::{Oid, Outcome, RefName, SessionName, config, units};
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::state::{own_check, runs, work_state};
use pcc_run::check::Checker;
use pcc_run::prepare::prepare;
use pcc_run::request::Placement;
use pcc_run::{EventSink, Request, Task};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SetOnce};

use crate::{compare, publish};
use plan::{Dependency, PlannedTask};

pub use report::{Report, Row, State};
pub use request::{BatchRequest, TaskArgument};
pub use worker::{Update, Watcher};
pub(crate) use worker::{Worker, follow_up};

const MAX_SESSIONS: usize = 1000;

/// How often a task looks whether the session that it builds on is ready.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// One task of a batch, as the user gave it.
pub struct Job {
    pub task: Task,
    pub name: Option<SessionName>,
    /// What it builds on: a task's name or number, or a session.
    pub after: Option<String>,
    /// Its line in the task file, if it came from one.
    pub line: Option<usize>,
}

impl Job {
    /// Puts the task's line in front of an error about it.
    fn add_line_to(&self, error: Error) -> Error {
        match self.line {
            Some(line) => error.during(format_args!("line {line} of the task file")),
            None => error,
        }
    }
}

/// How the tasks of a batch are run and judged.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    pub attempts: Option<u32>,
    /// The shell lines that each task's work must pass.
    pub check: Vec<String>,
    pub retries: u32,
    pub max_concurrent: Option<u32>,
    pub fail_fast: bool,
    /// If this is set, each task that succeeds gets a draft pull request.
    pub pull_requests: Option<PullRequestRules>,
}

/// What a batch's pull requests may publish besides the work itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PullRequestRules {
    pub includes_prompt: bool,
    pub includes_unpushed: bool,
}

/// Where a task's session begins.
#[derive(Clone)]
struct StartPoint {
    commit: Oid,
    /// The full name of the branch that the work is meant for.
    target: Option<RefName>,
}

/// A batch that is planned and ready to run.
pub struct Batch {
    project: Project,
    /// What all of its runs have in common.
    common: Request,
    rules: Rules,
    checker: Checker,
    start: StartPoint,
    tasks: Vec<PlannedTask>,
    slots: Semaphore,
    /// Each task's chosen session, once it is over.
    results: Vec<SetOnce<Option<SessionName>>>,
}

impl Batch {
    /// Plans the jobs, and refuses now whatever would stop every task. Nothing is started.
    pub async fn plan(
        project: Project,
        jobs: Vec<Job>,
        common: Request,
        rules: Rules,
        events: &EventSink,
    ) -> Result<Self> {
        let attempts = rules.attempts.unwrap_or(1);
        let count = jobs.len() * attempts as usize;
        if !(1..=MAX_SESSIONS).contains(&count) {
            return Err(Error::usage(format!("there are {count} tasks to run"))
                .hint(format!("give from 1 to {MAX_SESSIONS}, attempts included")));
        }

        let task = jobs[0].task.clone();
        let max_concurrent =
            project.settings.value(rules.max_concurrent, config::SANDBOX_MAX_CONCURRENT)?;
        let checker = Checker::new(&project, &rules.check, &common)?;
        if rules.pull_requests.is_some() {
            publish::check_access(&project).await?;
        }
        let (prepared, provider) = prepare(
            &Arc::new(project.clone()),
            Request { task, ..common.clone() },
            &mut Vec::new(),
            events,
        )
        .await?;
        let tasks = plan::plan(&project, jobs, attempts, &prepared.redactor)?;

        for warning in project.settings.warnings().iter().chain(&prepared.warnings) {
            events.warn(warning);
        }
        events.note(format!(
            "{} from {}, {} at a time, on {}: {}",
            units::count_noun(count, "run"),
            prepared.plan.start.short(),
            count.min(max_concurrent as usize),
            provider.kind().name(),
            provider.describe()
        ));
        for note in prepared.notes_before_start(&project, provider.kind().name(), count) {
            events.note(note);
        }

        Ok(Self {
            start: StartPoint {
                commit: prepared.plan.start.clone(),
                target: prepared.plan.target.clone().map(|(name, _)| name),
            },
            results: tasks.iter().map(|_| SetOnce::new()).collect(),
            slots: Semaphore::new(max_concurrent as usize),
            project,
            common,
            rules,
            checker,
            tasks,
        })
    }

    /// Returns the report as it is before anything has run.
    pub fn outline(&self) -> Report {
        Report::new(
            self.tasks.iter().flat_map(|task| task.rows.clone()).collect(),
            self.common.dry_run,
        )
    }

    /// Runs every task. Each attempt works on a thread of its own, so that its waits hold up no other. The calling
    /// thread only schedules them.
    pub async fn run(&self, watcher: &Watcher, events: &EventSink) -> Result<Report> {
        self.common.group.start_batch()?;
        let tasks = join_all((0..self.tasks.len()).map(|index| self.run_task(index, watcher)));
        let rows = without_blocking(tasks).await;
        let mut report = Report::new(rows.concat(), false);
        let has_commits = |row: &&Row| row.is_chosen && row.commit_count > 0;
        let names: Vec<_> =
            report.tasks.iter().filter(has_commits).map(|row| row.name.to_string()).collect();

        if let Some(rules) = self.rules.pull_requests
            && !names.is_empty()
        {
            let options = publish::Options {
                includes_prompt: rules.includes_prompt,
                includes_unpushed: rules.includes_unpushed,
                ..publish::Options::default()
            };
            let published = tokio::select! {
                biased;
                reason = self.common.group.until_stopped() => Err(Error::environment(reason)),
                published = publish::publish(&self.project, &names, &options, events) => published,
            };
            report.published =
                published.unwrap_or_else(|error| publish::Report::all_refused(&names, &error));
        }
        Ok(report)
    }

    /// Runs all attempts at one task, and publishes its result to the tasks that build on it.
    async fn run_task(&self, index: usize, watcher: &Watcher) -> Vec<Row> {
        let planned = &self.tasks[index];
        let start = self.wait_for_start_point(index).await;
        let attempts = planned
            .rows
            .iter()
            .map(|row| self.run_attempt(&planned.task, row.clone(), &start, watcher));
        let mut rows = join_all(attempts).await;

        let best = self.choose_best(&mut rows).await;
        for row in &mut rows {
            row.is_chosen = Some(&row.name) == best.as_ref();
        }
        if best.is_none() && self.rules.fail_fast {
            self.common.group.stop("another task failed");
        }
        self.results[index].set(best).or_log("cannot record the result of a task");
        rows
    }

    /// Chooses the session that is the task's result. An attempt that loses for weakening tests gets that as its reason.
    async fn choose_best(&self, rows: &mut [Row]) -> Option<SessionName> {
        let mut done: Vec<_> = rows
            .iter()
            .filter(|row| row.state == State::Done)
            .map(|row| row.name.clone())
            .collect();
        let started: Vec<_> =
            rows.iter().filter(|row| row.runs > 0).map(|row| row.name.to_string()).collect();
        if started.len() > 1 && !done.is_empty() {
            let project = self.project.clone();
            let ranked = blocking(move || compare::compare(&project, &started)).await;
            let ranked = ranked.or_log("cannot rank the attempts").unwrap_or_default();
            done.sort_by_key(|name| ranked.iter().position(|attempt| attempt.name == *name));
            for attempt in
                ranked.iter().filter(|attempt| attempt.is_outranked_for_its_tests(&ranked))
            {
                done.retain(|name| *name != attempt.name);
                if let Some(row) = rows.iter_mut().find(|row| row.name == attempt.name) {
                    row.reason.get_or_insert_with(|| compare::WEAKENS_TESTS.to_owned());
                }
            }
        }
        done.into_iter().next()
    }

    /// Waits for what the task builds on, and returns where the task begins.
    async fn wait_for_start_point(&self, index: usize) -> Result<StartPoint> {
        let planned = &self.tasks[index];
        let failed = || {
            Error::environment(format!(
                "it builds on {}, which did not succeed",
                planned.rows[0].after.as_ref().map_or("", SessionName::as_str)
            ))
        };
        let dependency = match &planned.dependency {
            None => return Ok(self.start.clone()),
            Some(Dependency::Task(other)) => {
                self.results[*other].wait().await.clone().ok_or_else(failed)?
            }
            Some(Dependency::Session(name)) => name.clone(),
        };
        let mut has_waited = false;
        loop {
            let project = self.project.clone();
            let name = dependency.clone();
            match blocking(move || dependency_progress(&project, &name, has_waited)).await? {
                Progress::AtWork => {}
                Progress::Failed => return Err(failed()),
                Progress::Ready(start) => return Ok(start),
            }
            let stopped = self.common.group.until_stopped();
            if let Ok(reason) = tokio::time::timeout(POLL_INTERVAL, stopped).await {
                return Err(Error::environment(reason));
            }
            has_waited = true;
        }
    }

    /// Runs one attempt once a slot is free, and returns its finished row.
    async fn run_attempt(
        &self,
        task: &Task,
        mut row: Row,
        start: &Result<StartPoint>,
        watcher: &Watcher,
    ) -> Row {
        let label = row.name.clone();
        let _slot = self.slots.acquire().await;
        let outcome = async {
            let StartPoint { commit, target } = start.clone()?;
            // Attempts change the same code, so their claims would block each other.
            let tools = if row.attempt_of.is_none() { self.common.tools } else { None };
            let request = Request {
                task: task.clone(),
                placement: Some(Placement {
                    name: row.name.clone(),
                    target,
                    attempt_of: row.attempt_of.clone(),
                    check: self.rules.check.clone(),
                }),
                base: Some(commit.to_string()),
                tools,
                ..self.common.clone()
            };
            self.run_on_own_thread(request, &mut row, watcher).await
        };
        if let Err(error) = outcome.await {
            row.set_state(
                if row.runs == 0 { State::NotStarted } else { State::Failed },
                Some(error.with_next_step()),
            );
        }

        // The batch must stop before this slot goes to the next task.
        if row.state != State::Done && row.attempt_of.is_none() && self.rules.fail_fast {
            self.common.group.stop("another task failed");
        }
        watcher(&label, Update::Ended(&row));
        row
    }

    async fn run_on_own_thread(
        &self,
        request: Request,
        row: &mut Row,
        watcher: &Watcher,
    ) -> Result<()> {
        let project = self.project.clone();
        let checker = self.checker.clone();
        let retries = self.rules.retries;
        let watcher = watcher.clone();
        let mut copy = row.clone();
        let work = async move || {
            let worker = Worker { project: &project, watcher: &watcher, label: copy.name.clone() };
            let result = worker.run_and_check(&request, &checker, retries, &mut copy).await;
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
    Ready(StartPoint),
}

/// Returns how far a session has come. How its last run ended counts only if the task has waited for that run.
fn dependency_progress(
    project: &Project,
    name: &SessionName,
    has_waited: bool,
) -> Result<Progress> {
    let sessions = Sessions::load(project)?;
    let session = sessions.find(project, Some(name.as_str()))?;
    let live_agents = LiveAgents::load(project);
    let is_running =
        live_agents.unfinished_run(session).is_some_and(|run| run.state == runs::State::Running);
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
        Some(tip) => Progress::Ready(StartPoint { commit: tip, target: Some(branch.to_ref()) }),
        None => Progress::Failed,
    })
}
