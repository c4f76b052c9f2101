//! `git pcc work`: works through the backlog until nothing can move. One process of a repository does so at a time, and
//! any other follows it.
//!
//! It stores its tasks and its `orders`, has `preflight` look at the targets, and then turns the scheduler. `notify` tells
//! the user of what needs them.

mod notify;
mod orders;
mod preflight;
#[cfg(test)]
mod test_simulation;

use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::{CheckResult, RunId, SessionName, config, scratch_dir};
use pcc_repo::backlog::holds::Holds;
use pcc_repo::backlog::view::{self, State, View};
use pcc_repo::backlog::{
    Backlog, Editor, Goal, Origin, RedTarget, Stage, StoredBacklog, Task, add, observe,
};
use pcc_repo::project::Project;
use pcc_repo::state::RepoState;
use pcc_run::{EventSink, Request, RunOptions, ToolServer};
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use crate::cleanup;
use crate::review::ReviewRules;
use crate::run_request::all_options;
use crate::scheduler::{Scheduler, terms};
use crate::steering;
use crate::task_list::TaskList;
use crate::watcher::{Update, Watcher};
use notify::Notifier;
use orders::{Orders, is_to_adopt};
use preflight::Preflight;

/// How often a process that follows another looks at the journal.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

/// It is plain data, so it can be sent to a detached process.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkRequest {
    /// The tasks to add first.
    pub tasks: Option<TaskList>,
    pub goal: Option<Goal>,
    /// The shell lines that the work of every task must pass, in place of `land.check`.
    pub check: Vec<String>,
    pub retries: Option<u32>,
    pub review: ReviewRules,
    pub max_concurrent: Option<u32>,
    #[serde(with = "all_options")]
    pub options: RunOptions,
}

/// The report with which `work` ends. The last one is stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub backlog: view::Report,
    /// When the backlog was first worked on after it had last been finished.
    pub since: Option<Timestamp>,
    /// It is `None` while the work goes on.
    pub ended_at: Option<Timestamp>,
    /// The check that a target failed before any task was started.
    pub failed_check: Option<CheckResult>,
}

impl Report {
    /// Whether each task has reached its goal. One that the user has cancelled, or has not accepted, has none.
    pub fn is_good(&self) -> bool {
        let has_no_goal =
            |row: &view::Row| row.state == State::Cancelled || row.proposed_by.is_some();
        self.backlog.tasks.iter().all(|row| row.has_reached_its_goal() || has_no_goal(row))
    }
}

/// A `work` whose tasks and orders are stored.
pub struct Work {
    project: Project,
    backlog: StoredBacklog,
    /// What all of its runs share.
    common: Request,
    /// The lock of the repository's one scheduler. It is `None` while another process has it.
    lock: Option<Lock>,
    /// How many times a `work` had ended when the orders were stored.
    endings_before: u64,
    since: Option<Timestamp>,
    failed_check: Option<CheckResult>,
}

impl Work {
    /// Stores the request, and fails for what would stop every task. No agent is started.
    pub async fn begin(
        project: Project,
        request: WorkRequest,
        tools: ToolServer,
        events: &EventSink,
    ) -> Result<Self> {
        if request.review.needs_approval == Some(false) {
            steering::require_user(&project, "do without the review")?;
        }
        request.options.resolve(&project.settings)?;
        let common =
            Request { tools: Some(tools), ..Request::new(pcc_run::Task::Nothing, request.options) };
        let orders = Orders {
            goal: request.goal,
            rules: request.review.apply_to(terms::to_rules(
                &project,
                &request.check,
                request.retries,
                &common,
            )?),
            budget_usd: common.options.budget,
            max_concurrent: request.max_concurrent,
        };
        let addition = request
            .tasks
            .map(|list| list.parse(&project, &common, Origin::User, events))
            .transpose()?;

        let mut backlog = StoredBacklog::open(&project)?;
        let dir = backlog.dir.clone();
        let (lock, before_orders) = backlog.update(|editor| {
            if let Some(addition) = &addition {
                let added = add::add(&project, addition, editor)?;
                let known = added.ids.len() - added.new_count;
                if known > 0 {
                    events.note(format!(
                        "{known} of the file's {} tasks are in the backlog already",
                        added.ids.len()
                    ));
                }
                for warning in added.warnings {
                    events.warn(warning);
                }
            }
            let before_orders = Backlog::clone(editor);
            orders.give_to_all(editor, &dir.live_owners())?;
            // A scheduler gives up its lock only while it holds the journal's, so it cannot miss these changes.
            Ok((dir.try_lock_scheduler(), before_orders))
        })?;
        backlog.take_new_history();

        let mut work = Self {
            endings_before: backlog.control.endings,
            since: backlog.control.limits.as_ref().map(|limits| limits.since),
            project,
            backlog,
            common,
            lock,
            failed_check: None,
        };
        if work.is_following() {
            events.note("another `git pcc work` is running, and takes these tasks and options too");
        } else if let Err(error) = work.look_before_starting(events).await {
            work.take_back_orders(&before_orders).or_log("cannot take back the options of `work`");
            return Err(error);
        }
        Ok(work)
    }

    /// Whether another process works on the backlog.
    pub fn is_following(&self) -> bool {
        self.lock.is_none()
    }

    /// Returns the names of the tasks that may move.
    pub fn open_task_names(&self) -> impl Iterator<Item = &SessionName> {
        self.backlog.tasks().filter(|task| task.stage().is_open()).map(|task| &task.spec.name)
    }

    /// Whether [`Self::run`] will end at once, since a target is red or no task can move.
    pub fn has_nothing_to_do(&self) -> Result<bool> {
        if self.is_following() || self.has_red_target() {
            return Ok(self.has_red_target());
        }
        let mut backlog = Backlog::clone(&self.backlog);
        let state = RepoState::load(&self.project)?;
        let mut editor = Editor::new(&mut backlog, self.project.now());
        observe::sessions(&self.project, &state, &mut editor)?;
        observe::outside_waits(&self.project, &state, &mut editor)?;

        let holds = Holds::new(&backlog, self.project.now());
        let can_move = |task: &Task| {
            task.progress.step.is_some()
                || task.follows_a_pull_request()
                || task.stage().is_open()
                    && holds.on(task).is_none_or(|hold| hold.may_end_by_itself())
        };
        Ok(!backlog.tasks().any(can_move))
    }

    /// Whether a target is red, so that no task will be started.
    fn has_red_target(&self) -> bool {
        self.failed_check.is_some()
    }

    fn preflight<'a>(&'a self, events: &'a EventSink) -> Preflight<'a> {
        Preflight { project: &self.project, backlog: &self.backlog, common: &self.common, events }
    }

    async fn look_before_starting(&mut self, events: &EventSink) -> Result<()> {
        self.preflight(events)
            .require_agents_can_start(slots(&self.project, &self.backlog)?)
            .await?;
        self.common.detected = self.preflight(events).detect().await?;
        let preflight = self.preflight(events);
        let Some((target, failure)) = preflight.find_red_target().await? else { return Ok(()) };

        let red =
            RedTarget { target, commit: failure.commit.clone(), command: failure.command.clone() };
        self.failed_check = Some(failure);
        self.backlog.update(|editor| {
            editor.change_control(|control| control.red_targets.push(red));
            Ok(())
        })
    }

    /// Gives the backlog and its tasks their earlier orders again, so that a check or an option that does not work is not kept.
    fn take_back_orders(&mut self, before: &Backlog) -> Result<()> {
        self.backlog.update(|editor| {
            editor.change_control(|control| control.limits.clone_from(&before.control.limits));
            for task in before.tasks().filter(|task| !task.stage().is_closed()) {
                let Some(now) = editor.get(task.id) else { continue };
                if *task.stage() == Stage::Ready && now.stage().is_open() {
                    editor.move_to(task.id, Stage::Ready, "keeps its earlier goal and check");
                }
                editor.change_spec(task.id, |spec| {
                    spec.goal = task.spec.goal;
                    spec.shared_rules = task.spec.shared_rules.clone();
                });
            }
            Ok(())
        })
    }

    /// Reports the backlog as it is now.
    pub fn report(&self) -> Result<Report> {
        let view = View::load(&self.project)?;
        let backlog = view.report(|task| view.is_recent(task) && !task.is_of_a_batch());
        Ok(Report {
            backlog,
            since: self.since,
            ended_at: None,
            failed_check: self.failed_check.clone(),
        })
    }

    /// Works, or follows the process that does, until nothing can move or this one is interrupted.
    pub async fn run(mut self, watcher: &Watcher, events: &EventSink) -> Result<Report> {
        if self.is_following() && !self.follow(watcher, events).await? {
            return Ok(Report { ended_at: Some(self.project.now()), ..self.report()? });
        }

        let mut notifier = Notifier::start(&self.project, events);
        let worked = if self.has_red_target() {
            self.end_with(|_| true).map(drop)
        } else {
            self.lead(&mut notifier, watcher, events).await
        };
        // This waits until the end, since the git commands of a killed `work` may outlive it for a moment.
        scratch_dir::remove_abandoned();
        let report = Report { ended_at: Some(self.project.now()), ..self.report()? };
        self.backlog.dir.save_report(&report).or_log("cannot store the report");
        notifier.finish(&report.backlog);
        worked.map(|()| report)
    }

    /// Shows what the other process does until it has gone. Returns true if it was killed, so that this one takes over.
    async fn follow(&mut self, watcher: &Watcher, events: &EventSink) -> Result<bool> {
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            let _journal_lock = self.backlog.dir.lock_journal()?;
            self.backlog.refresh()?;
            show_history(&mut self.backlog, watcher);
            if self.backlog.control.endings != self.endings_before {
                return Ok(false);
            }
            self.lock = self.backlog.dir.try_lock_scheduler();
            if !self.is_following() {
                break;
            }
        }
        events.note("the other `git pcc work` has gone, so this one takes over");
        self.look_before_starting(events).await?;
        Ok(true)
    }

    async fn lead(
        &mut self,
        notifier: &mut Notifier,
        watcher: &Watcher,
        events: &EventSink,
    ) -> Result<()> {
        self.common.group.start_batch()?;
        self.backlog.compact().or_log("cannot shorten the backlog's journal");
        if self.backlog.tasks().any(|task| task.progress.step.is_some()) {
            cleanup::remove_abandoned_checks(&self.project, events).await;
        }
        let mut scheduler =
            Scheduler::new(&self.project, self.common.clone())?.following_pull_requests();
        let result = self.turn_until_nothing_moves(&mut scheduler, notifier, watcher).await;
        if result.is_err() {
            scheduler.abandon().await;
        }
        result
    }

    async fn turn_until_nothing_moves(
        &mut self,
        scheduler: &mut Scheduler,
        notifier: &mut Notifier,
        watcher: &Watcher,
    ) -> Result<()> {
        loop {
            self.adopt_tasks(scheduler)?;
            let slots = slots(&self.project, &scheduler.backlog)?;
            let can_move = scheduler.start_steps(slots, watcher).await?;
            show_history(&mut scheduler.backlog, watcher);
            notifier.report_problems(&mut scheduler.backlog)?;
            if can_move {
                scheduler.wait().await?;
                continue;
            }

            // Another process may have added or resumed a task just now.
            let is_stopped = self.common.group.stop_reason().await.is_some();
            let live_owners = self.backlog.dir.live_owners();
            let has_ended = self.end_with(|editor| {
                let has_news = editor.tasks().any(|task| is_to_adopt(task, &live_owners))
                    || scheduler.can_move_in(editor, slots);
                is_stopped || !has_news
            })?;
            if has_ended {
                return Ok(());
            }
            scheduler.backlog.refresh()?;
        }
    }

    fn adopt_tasks(&self, scheduler: &mut Scheduler) -> Result<()> {
        let Scheduler { backlog, owner, .. } = scheduler;
        let own: &[RunId] = std::slice::from_ref(owner);
        if !backlog.tasks().any(|task| is_to_adopt(task, own)) {
            return Ok(());
        }
        let dir = backlog.dir.clone();
        if backlog.update(|editor| orders::adopt(editor, owner, &dir.live_owners()))? {
            scheduler.observe_again();
        }
        Ok(())
    }

    /// Records the end of this `work` and gives up its lock, if `may_end` agrees. Returns whether it has.
    fn end_with(&mut self, may_end: impl FnOnce(&Editor) -> bool) -> Result<bool> {
        self.backlog.update(|editor| {
            if !may_end(editor) {
                return Ok(false);
            }
            let is_finished =
                !editor.tasks().any(|task| task.stage().is_open() && !task.is_of_a_batch());
            editor.change_control(|control| {
                control.endings += 1;
                control.limits.take_if(|_| is_finished);
            });
            self.lock = None;
            Ok(true)
        })
    }
}

fn slots(project: &Project, backlog: &StoredBacklog) -> Result<usize> {
    let given = backlog.control.limits.as_ref().and_then(|limits| limits.max_concurrent);
    Ok(project.settings.value(given, config::SANDBOX_MAX_CONCURRENT)? as usize)
}

fn show_history(backlog: &mut StoredBacklog, watcher: &Watcher) {
    for (id, entry) in backlog.take_new_history() {
        if let Some(task) = backlog.get(id).filter(|task| !task.is_of_a_batch()) {
            watcher(&task.spec.name, Update::History(&entry));
        }
    }
}

/// Returns the report with which `work` has last ended, if it ever has.
pub fn last_report(project: &Project) -> Result<Option<Report>> {
    project.state.backlog_dir().last_report()
}
