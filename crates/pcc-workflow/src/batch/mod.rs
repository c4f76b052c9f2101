//! `git pcc sandbox --task`: runs the tasks of one command, each in a session of its own, a few at a time. They are stored
//! in the backlog like any others, and this process has a scheduler for them alone.

mod report;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::FutureExt;
use pcc_core::error::{Context, Error, Result};
use pcc_core::{Event, Interruption, LogEntry, RunReport, config, units};
use pcc_repo::backlog::add::{self, Addition};
use pcc_repo::backlog::holds::Holds;
use pcc_repo::backlog::{Backlog, Budget, Editor, Origin, Stage, StoredBacklog, Task, TaskId};
use pcc_repo::project::Project;
use pcc_run::prepare::prepare;
use pcc_run::{EventSink, Request, RunOptions, ToolServer};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use crate::publish;
use crate::run_request::all_options;
use crate::scheduler::{Scheduler, terms};
use crate::task_list::TaskList;
use crate::watcher::{Update, Watcher};

pub use report::{Report, Row, State};

/// After this many tries, a model API that has never answered is taken to be misconfigured, and not to have an outage.
const MAX_TRIES_WITHOUT_ANSWER: u32 = 4;

/// A request to run several tasks, or one task with attempts, a check or a pull request. It is plain data, so it can
/// be sent to a detached process.
#[derive(Serialize, Deserialize)]
pub struct BatchRequest {
    pub tasks: TaskList,
    pub dry_run: bool,
    #[serde(with = "all_options")]
    pub options: RunOptions,
    pub rules: Rules,
}

/// How the tasks of a batch are run and judged.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    pub attempts: Option<u32>,
    /// The shell lines that each task's work must pass.
    pub check: Vec<String>,
    pub retries: Option<u32>,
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

/// What has come of a request before anything runs.
pub struct Plan {
    /// The report as it is now.
    pub outline: Report,
    /// It is `None` for a dry run.
    pub batch: Option<Batch>,
}

/// A batch whose tasks are stored, and ready to run.
pub struct Batch {
    project: Project,
    scheduler: Scheduler,
    rules: Rules,
    slots: usize,
    ids: Vec<TaskId>,
    /// The runs of each task, oldest first.
    runs: HashMap<TaskId, Vec<RunReport>>,
}

impl BatchRequest {
    /// Stores the tasks, after refusing whatever would stop them all. Nothing is started.
    pub async fn plan(
        self,
        project: Project,
        tools: ToolServer,
        events: &EventSink,
    ) -> Result<Plan> {
        let Self { tasks, dry_run, options, rules } = self;
        let common =
            Request { tools: Some(tools), ..Request::new(pcc_run::Task::Nothing, options) };
        let base = tasks.base.clone();
        let mut addition = tasks.parse(&project, &common, Origin::Batch, events)?;
        addition.attempts = rules.attempts.unwrap_or(1);
        addition.rules = terms::to_rules(&project, &rules.check, rules.retries, &common)?;
        addition.rules.batch_budget =
            Some(Budget { id: common.batch_id(), usd: common.options.budget });
        let slots =
            project.settings.value(rules.max_concurrent, config::SANDBOX_MAX_CONCURRENT)? as usize;
        if rules.pull_requests.is_some() {
            publish::check_access(&project).await?;
        }

        // The tasks are first added to a copy, so that a refusal leaves nothing behind.
        let mut copy = StoredBacklog::open(&project)?.into_backlog();
        let added = add::add(&project, &addition, &mut Editor::new(&mut copy, project.now()))?;
        let to_run =
            added.ids.iter().filter_map(|id| copy.get(*id)).filter(|task| task.stage().is_open());
        if let Some(first) = to_run.clone().next() {
            let request = terms::Terms::of(&project, first, &common, None)?.request;
            announce(&project, Request { base, dry_run, ..request }, to_run.count(), slots, events)
                .await?;
        }
        for warning in &added.warnings {
            events.warn(warning);
        }
        if dry_run {
            return Ok(Plan { outline: Report::outline(&copy, &added.ids, true), batch: None });
        }

        let mut scheduler = Scheduler::new(&project, common)?;
        let ids = store(&project, &addition, &mut scheduler)?;
        let outline = Report::outline(&scheduler.backlog, &ids, false);
        Ok(Plan {
            outline,
            batch: Some(Batch { project, scheduler, rules, slots, ids, runs: HashMap::new() }),
        })
    }
}

/// Fails if the first run could not start, and otherwise says what is about to happen.
async fn announce(
    project: &Project,
    first: Request,
    count: usize,
    slots: usize,
    events: &EventSink,
) -> Result<()> {
    let (prepared, provider) =
        prepare(&Arc::new(project.clone()), first, &mut Vec::new(), events).await?;
    for warning in project.settings.warnings().iter().chain(&prepared.warnings) {
        events.warn(warning);
    }
    events.note(format!(
        "{} from {}, {} at a time, on {}: {}",
        units::count_noun(count, "run"),
        prepared.plan.start.short(),
        count.min(slots),
        provider.kind().name(),
        provider.describe()
    ));
    for note in prepared.notes_before_start(project, provider.kind().name(), count) {
        events.note(note);
    }
    Ok(())
}

fn store(project: &Project, addition: &Addition, scheduler: &mut Scheduler) -> Result<Vec<TaskId>> {
    let Scheduler { backlog, owner, .. } = scheduler;
    backlog.compact()?;
    backlog.update(|editor| {
        let ids = add::add(project, addition, editor)?.ids;
        for id in ids.iter().copied() {
            if editor.task(id).stage().is_open() && editor.task(id).is_of_a_batch() {
                editor.change(id, |progress| {
                    progress.owner = Some(owner.clone());
                    progress.is_orphaned = progress.step.is_some();
                    progress.delay = None;
                });
            }
        }
        Ok(ids)
    })
}

impl Batch {
    /// Runs every task. `on_ended` is told of each session once it has come to its end.
    pub async fn run(
        mut self,
        watcher: &Watcher,
        on_ended: &dyn Fn(&Row),
        events: &EventSink,
    ) -> Result<Report> {
        let group = self.scheduler.common.group.clone();
        group.start_batch()?;
        let mut ctrl_c = signal(SignalKind::interrupt()).context("cannot catch signals")?;
        let mut announced = HashSet::new();
        if let Err(error) = self.turn_until_nothing_moves(watcher, on_ended, &mut announced).await {
            self.scheduler.abandon().await;
            return Err(error);
        }

        // What a shutdown or a closed terminal has stopped stays in the backlog, so that it can go on.
        let stop_reason = group.stop_reason().await;
        let is_given_up =
            ctrl_c.recv().now_or_never().is_some() || self.rules.fail_fast && self.has_a_failure();
        let mut rows = self.final_rows(stop_reason);
        self.cancel_what_is_left(
            &rows,
            stop_reason.is_some() && is_given_up,
            stop_reason.is_none(),
        )?;
        for (id, row) in self.ids.iter().zip(&rows) {
            if !announced.contains(id) {
                on_ended(row);
            }
        }

        report::mark_chosen(&self.project, &self.tasks(), &mut rows);
        let mut report = Report::new(rows, false);
        self.publish(&mut report, events).await;
        Ok(report)
    }

    fn tasks(&self) -> Vec<&Task> {
        self.ids.iter().filter_map(|id| self.scheduler.backlog.get(*id)).collect()
    }

    fn row(&self, task: &Task) -> Row {
        Row::of(&self.scheduler.backlog, task, self.runs.get(&task.id).map_or(&[], Vec::as_slice))
    }

    async fn turn_until_nothing_moves(
        &mut self,
        watcher: &Watcher,
        on_ended: &dyn Fn(&Row),
        announced: &mut HashSet<TaskId>,
    ) -> Result<()> {
        let group = self.scheduler.common.group.clone();
        loop {
            if self.rules.fail_fast && self.has_a_failure() {
                group.stop("another task failed");
            }
            if self.is_api_unreachable() {
                group.stop("the model API has never answered");
            } else {
                self.show_waits(watcher);
            }
            for task in self.tasks() {
                if !task.stage().is_open()
                    && task.progress.step.is_none()
                    && announced.insert(task.id)
                {
                    on_ended(&self.row(task));
                }
            }

            if !self.scheduler.start_steps(self.slots, watcher).await? {
                return Ok(());
            }
            for (id, run) in self.scheduler.wait().await? {
                self.runs.entry(id).or_default().push(run);
            }
        }
    }

    /// Shows why a task has begun to wait for the model API. The rest of its history is plain from its events.
    fn show_waits(&mut self, watcher: &Watcher) {
        for (id, entry) in self.scheduler.backlog.take_new_history() {
            if self.ids.contains(&id)
                && let Some(task) = self.scheduler.backlog.get(id)
                && task.progress.step.is_none()
                && task.progress.delay.is_some()
                && task.history.last() == Some(&entry)
            {
                let event = Event::Warning { text: format!("it {}", entry.text) };
                watcher(
                    &task.spec.name,
                    Update::Event(&LogEntry { elapsed_ms: 0, cost_usd: None, event }),
                );
            }
        }
    }

    /// Whether some task has come to nothing, in all of its attempts.
    fn has_a_failure(&self) -> bool {
        let tasks = self.tasks();
        let has_failed = |task: &&Task| task.stage().stop().is_some();
        tasks
            .chunk_by(|one, next| report::are_for_one_task(one, next))
            .any(|attempts| attempts.iter().all(has_failed))
    }

    fn is_api_unreachable(&self) -> bool {
        let tasks = self.tasks();
        let mut delays = tasks.iter().filter_map(|task| task.progress.delay.as_ref());
        delays.any(|delay| {
            delay.interruption == Some(Interruption::Outage)
                && delay.count >= MAX_TRIES_WITHOUT_ANSWER
        }) && tasks.iter().all(|task| {
            task.progress.last_answered_at.is_none() && task.progress.changed_paths.is_empty()
        })
    }

    /// Returns each task's row, once nothing more will be started.
    fn final_rows(&self, stop_reason: Option<&str>) -> Vec<Row> {
        let backlog: &Backlog = &self.scheduler.backlog;
        let holds = Holds::new(backlog, self.project.now());
        let row_of = |task| {
            let mut row = self.row(task);
            if task.stage().is_open() && !task.stage().has_landed() {
                row.end_unfinished(task, holds.on(task).as_ref(), stop_reason, self.project.now());
            }
            row
        };
        self.tasks().into_iter().map(row_of).collect()
    }

    /// Takes the tasks out of the backlog that nobody means to go on with: all of them if the batch was given up, and
    /// otherwise those that build on something that has failed.
    fn cancel_what_is_left(
        &mut self,
        rows: &[Row],
        is_given_up: bool,
        has_run_out: bool,
    ) -> Result<()> {
        self.scheduler.backlog.update(|editor| {
            for (id, row) in self.ids.iter().zip(rows) {
                let Some(task) = editor.get(*id).filter(|task| task.is_of_a_batch()) else {
                    continue;
                };
                let is_stranded = has_run_out && !task.has_started() && !editor.is_withdrawn(task);
                if task.stage().is_open() && (is_given_up || is_stranded) {
                    editor.cancel(*id, row.reason.as_deref().unwrap_or("its batch has ended"));
                }
            }
            Ok(())
        })
    }

    async fn publish(&self, report: &mut Report, events: &EventSink) {
        let Some(rules) = self.rules.pull_requests else { return };
        let is_to_publish = |(task, row): &(&Task, &Row)| {
            row.is_chosen
                && *task.stage() == Stage::Ready
                && !task.progress.changed_paths.is_empty()
        };
        let rows = self.tasks().into_iter().zip(&report.tasks).filter(is_to_publish);
        let names: Vec<_> = rows.map(|(_, row)| row.name.to_string()).collect();
        if names.is_empty() {
            return;
        }

        let options = publish::Options {
            includes_prompt: rules.includes_prompt,
            includes_unpushed: rules.includes_unpushed,
            ..publish::Options::default()
        };
        let published = tokio::select! {
            biased;
            reason = self.scheduler.common.group.until_stopped() => Err(Error::environment(reason)),
            published = publish::publish(&self.project, &names, &options, events) => published,
        };
        report.published =
            published.unwrap_or_else(|error| publish::Report::all_refused(&names, &error));
    }
}
