//! Takes the stored tasks of one process from step to step. `git pcc work` and `git pcc sandbox --task` each have a loop
//! around a [`Scheduler`].
//!
//! - `next` decides what to start, as a pure function. The scheduler stores that each step begins, and then starts it.
//! - `steps` carries the steps out, by the [`terms`] of each task.
//! - `poll` asks a forge about the tasks' pull requests, whose bases `remote_target` fetches.
//! - `pcc_repo::backlog::results` says what each step's end does to its task.

pub(crate) mod next;
mod poll;
mod remote_target;
mod steps;
pub(crate) mod terms;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::on_its_own_thread;
use pcc_core::{RunId, RunReport};
use pcc_repo::backlog::results::StepEnd;
use pcc_repo::backlog::{Backlog, Editor, Stage, Step, StoredBacklog, TaskId, observe};
use pcc_repo::project::Project;
use pcc_repo::state::RepoState;
use pcc_run::Request;
use pcc_store::Lock;
use tokio_util::sync::CancellationToken;

use crate::land::PlannedRepair;
use crate::watcher::Watcher;
use next::{Action, Decision, Situation};
use poll::{Polled, Poller};
use steps::{Assignment, StepResult};

pub(crate) use steps::run_and_confirm;

/// How often the journal is looked at for the changes of other processes.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How often the sessions are looked at, which takes a few git commands.
const OBSERVATION_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// The same while a task waits for something outside the backlog.
const OBSERVATION_INTERVAL_WHILE_WAITING: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Scheduler {
    project: Project,
    pub backlog: StoredBacklog,
    /// The id by which tasks belong to this process.
    pub owner: RunId,
    /// What all of its runs share.
    pub common: Request,
    running: FuturesUnordered<LocalBoxFuture<'static, (Action, Result<Vec<StepResult>>)>>,
    /// What stops the step of each task that has one to itself.
    cancellations: HashMap<TaskId, CancellationToken>,
    planned_repairs: HashMap<TaskId, PlannedRepair>,
    backlog_for_landings: Arc<Mutex<StoredBacklog>>,
    /// It is `None` unless this scheduler follows the backlog's pull requests.
    poller: Option<Poller>,
    wake_at: Option<Timestamp>,
    /// When the sessions were last looked at. It is `None` if they must be before anything else starts.
    observed_at: Option<Timestamp>,
    _owner_lock: Lock,
}

impl Scheduler {
    pub fn new(project: &Project, common: Request) -> Result<Self> {
        let owner = RunId::random();
        let backlog = StoredBacklog::open(project)?;
        Ok(Self {
            _owner_lock: backlog.dir.lock_owner(&owner)?,
            project: project.clone(),
            backlog,
            owner,
            common,
            running: FuturesUnordered::new(),
            cancellations: HashMap::new(),
            planned_repairs: HashMap::new(),
            backlog_for_landings: Arc::new(Mutex::new(StoredBacklog::open(project)?)),
            poller: None,
            wake_at: None,
            observed_at: None,
        })
    }

    /// Has this scheduler follow the pull requests of all tasks.
    pub fn following_pull_requests(self) -> Self {
        Self { poller: Some(Poller::default()), ..self }
    }

    /// Has the sessions looked at before anything else starts.
    pub fn observe_again(&mut self) {
        self.observed_at = None;
    }

    /// Starts the steps whose turn it is. Returns whether any task is moving, or may do so later without the user.
    pub async fn start_steps(&mut self, slots: usize, watcher: &Watcher) -> Result<bool> {
        self.stop_withdrawn_steps();
        if self.common.group.stop_reason().await.is_some() {
            self.wake_at = None;
            return Ok(!self.running.is_empty());
        }

        let Self { project, backlog, owner, planned_repairs, observed_at, .. } = self;
        let decision = backlog.update(|editor| {
            let mut turn = Turn { project, owner, slots, planned_repairs };
            let mut decision = turn.decide(editor);
            if needs_observation(editor, &decision, *observed_at) {
                let state = RepoState::load(project)?;
                observe::sessions(project, &state, editor)?;
                observe::outside_waits(project, &state, editor)?;
                *observed_at = Some(editor.now);
                decision = turn.decide(editor);
            }
            while turn.drop_outdated_plans(editor, &decision) {
                decision = turn.decide(editor);
            }
            decision.actions.retain(|action| turn.begin(action, editor));
            Ok(decision)
        })?;

        self.wake_at = decision.wake_at;
        for action in decision.actions {
            self.start(action, watcher);
        }
        if let Some(poller) = &mut self.poller
            && poller.is_due(&self.backlog, self.project.now())
        {
            poller.start(&self.project, &self.backlog);
        }
        Ok(decision.can_move || self.poller.as_ref().is_some_and(Poller::is_under_way))
    }

    /// Whether a task of this process could move in a newer state of the backlog than it has read.
    pub fn can_move_in(&self, editor: &Editor, slots: usize) -> bool {
        let situation = Situation {
            owner: &self.owner,
            slots,
            has_planned_repair: &|_| false,
            now: editor.now,
        };
        next::next(editor, &situation).can_move
    }

    fn stop_withdrawn_steps(&self) {
        for (id, cancellation) in &self.cancellations {
            if self.backlog.get(*id).is_none_or(|task| self.backlog.is_withdrawn(task)) {
                cancellation.cancel();
            }
        }
    }

    fn start(&mut self, action: Action, watcher: &Watcher) {
        let tasks: Vec<_> =
            action.tasks().iter().filter_map(|id| self.backlog.get(*id).cloned()).collect();
        let cancellation = CancellationToken::new();
        if let Action::Run(id) | Action::Check(id) | Action::Review(id) | Action::Repair(id) =
            action
        {
            self.cancellations.insert(id, cancellation.clone());
        }
        let parent = self.backlog.unlanded_parents(&tasks[0]).pop().unwrap_or_default();
        let assignment = Assignment {
            project: self.project.clone(),
            common: Request { cancellation, ..self.common.clone() },
            budget: self.backlog.control.limits.as_ref().map(|limits| limits.budget.clone()),
            watcher: watcher.clone(),
            action: action.clone(),
            parent: parent.into_iter().cloned().collect(),
            planned_repair: self.planned_repairs.remove(&tasks[0].id),
            backlog: self.backlog_for_landings.clone(),
            tasks,
        };
        let mut thread =
            on_its_own_thread(async move || assignment.carry_out().await).boxed_local();
        // The thread is spawned by the first poll, which must not wait until this process next has nothing to do.
        let step = match (&mut thread).now_or_never() {
            Some(ended) => std::future::ready(ended).boxed_local(),
            None => thread,
        };
        self.running
            .push(step.map(|ended| (action, ended.and_then(|results| results))).boxed_local());
    }

    /// Waits until a step ends, another process changes the backlog, or a wait is over. Returns the runs that have ended.
    pub async fn wait(&mut self) -> Result<Vec<(TaskId, RunReport)>> {
        self.backlog.take_change_flag();
        loop {
            tokio::select! {
                Some((action, results)) = self.running.next() => return self.end(&action, results).await,
                Some(polled) = OptionFuture::from(self.poller.as_mut().map(Poller::finish)) => {
                    return self.end_poll(polled).map(|()| Vec::new());
                }
                () = tokio::time::sleep(POLL_INTERVAL) => {}
            }
            self.backlog.refresh()?;
            // The clock is read each time, since a timer stands still while the machine sleeps.
            let now = self.project.now();
            let is_stopped = self.common.group.stop_reason().await.is_some();
            let has_work = if is_stopped {
                self.running.is_empty()
            } else {
                self.wake_at.is_some_and(|time| time <= now)
                    || is_observation_due(&self.backlog, self.observed_at, now)
                    || self.poller.as_ref().is_some_and(|poller| poller.is_due(&self.backlog, now))
            };
            if self.backlog.take_change_flag() || has_work {
                return Ok(Vec::new());
            }
        }
    }

    fn end_poll(&mut self, polled: Polled) -> Result<()> {
        let Self { project, backlog, poller: Some(poller), .. } = self else { return Ok(()) };
        backlog.update(|editor| poller.apply(project, polled, editor))
    }

    async fn end(
        &mut self,
        action: &Action,
        results: Result<Vec<StepResult>>,
    ) -> Result<Vec<(TaskId, RunReport)>> {
        let cancellation = self.cancellations.remove(&action.tasks()[0]);
        let was_stopped = cancellation.is_some_and(|cancellation| cancellation.is_cancelled())
            || self.common.group.stop_reason().await.is_some();
        if results.is_err() || matches!(action, Action::Recover(_)) {
            self.observe_again();
        }

        let Self { project, backlog, planned_repairs, observed_at, .. } = self;
        backlog.update(|editor| {
            let mut runs = Vec::new();
            let results = results.unwrap_or_else(|error| results_of_error(editor, action, &error));
            for StepResult { id, mut end, run, planned_repair, warnings } in results {
                // The journal may have been deleted meanwhile.
                if editor.get(id).is_none() {
                    continue;
                }
                // A step that is stopped may fail in any way.
                if was_stopped && matches!(end, StepEnd::Obstacle(_)) {
                    end = StepEnd::Nothing;
                }
                if run.is_none() {
                    forget_unmade_session(project, editor, id);
                }
                editor.warn(id, &warnings);
                editor.end_step(id, end);
                // An earlier approval may still hold.
                if *editor.task(id).stage() == Stage::ToApprove {
                    *observed_at = None;
                }
                planned_repairs.extend(planned_repair.map(|plan| (id, plan)));
                runs.extend(run.map(|run| (id, run)));
            }
            Ok(runs)
        })
    }

    /// Stops all steps after an error of the scheduler's own, and waits until their work is saved. The next scheduler
    /// finds out what has come of them.
    pub async fn abandon(&mut self) {
        self.common.group.stop("its scheduler has failed");
        while self.running.next().await.is_some() {}
    }
}

fn results_of_error(backlog: &Backlog, action: &Action, error: &Error) -> Vec<StepResult> {
    let tasks = action.tasks().iter().filter_map(|id| backlog.get(*id));
    tasks.map(|task| StepResult::new(task, StepEnd::Obstacle(error.with_next_step()))).collect()
}

/// Gives up the name that was chosen for a session which was never made, so that the task counts as not started.
fn forget_unmade_session(project: &Project, editor: &mut Editor, id: TaskId) {
    let task = editor.task(id);
    if !task.has_run_in_its_session()
        && task
            .session()
            .is_some_and(|name| matches!(project.repo.branch_tip(&name.branch()), Ok(None)))
    {
        editor.change(id, |progress| progress.session = None);
    }
}

fn is_observation_due(backlog: &Backlog, observed_at: Option<Timestamp>, now: Timestamp) -> bool {
    let waits_for_outside = !backlog.control.red_targets.is_empty()
        || backlog
            .tasks()
            .any(|task| task.stage().is_open() && task.progress.outside_wait.is_some());
    let interval =
        if waits_for_outside { OBSERVATION_INTERVAL_WHILE_WAITING } else { OBSERVATION_INTERVAL };
    observed_at.is_none_or(|time| now.duration_since(time).abs() >= interval)
}

/// The sessions are also looked at before giving up, and before a task starts that a claim or a session may hold.
fn needs_observation(editor: &Editor, decision: &Decision, observed_at: Option<Timestamp>) -> bool {
    let may_be_held = |action: &Action| {
        let task = editor.task(action.tasks()[0]);
        !task.has_started() && (!task.spec.touches.is_empty() || !task.spec.after.is_empty())
    };
    let is_anything_open = editor.tasks().any(|task| task.stage().is_open());
    (!decision.can_move && is_anything_open)
        || decision.actions.iter().any(may_be_held)
        || is_observation_due(editor, observed_at, editor.now)
}

/// One decision of a scheduler, which is made while no other process can change the backlog.
struct Turn<'a> {
    project: &'a Project,
    owner: &'a RunId,
    slots: usize,
    planned_repairs: &'a mut HashMap<TaskId, PlannedRepair>,
}

impl Turn<'_> {
    fn decide(&self, editor: &Editor) -> Decision {
        let has_planned_repair = &|id| self.planned_repairs.contains_key(&id);
        next::next(
            editor,
            &Situation {
                owner: self.owner,
                slots: self.slots,
                has_planned_repair,
                now: editor.now,
            },
        )
    }

    /// Brings the plans of the repairs that are about to start up to date. Returns whether any had to be dropped.
    fn drop_outdated_plans(&mut self, editor: &Editor, decision: &Decision) -> bool {
        let count = self.planned_repairs.len();
        for action in &decision.actions {
            if let Action::Repair(id) = action
                && let Some(plan) = self.planned_repairs.remove(id)
            {
                let followed = steps::follow_target(self.project, editor.task(*id), plan);
                let followed = followed.or_log("cannot bring a repair up to date").flatten();
                self.planned_repairs.extend(followed.map(|plan| (*id, plan)));
            }
        }
        self.planned_repairs.len() < count
    }

    /// Stores that a step begins, with all that is needed to recover it. Returns false if it cannot.
    fn begin(&self, action: &Action, editor: &mut Editor) -> bool {
        action.begin(editor);
        match *action {
            Action::Run(id) if editor.task(id).session().is_none() => {
                match steps::free_session_name(self.project, editor.task(id)) {
                    Ok(name) => editor.change(id, |progress| progress.session = Some(name)),
                    Err(error) => {
                        editor.end_step(id, StepEnd::Obstacle(error.with_next_step()));
                        return false;
                    }
                }
            }
            Action::Repair(id) => {
                let subject = self.planned_repairs.get(&id).map(|plan| plan.subject.clone());
                editor.change(id, |progress| progress.step = Some(Step::Repair(subject)));
            }
            _ => {}
        }
        true
    }
}
