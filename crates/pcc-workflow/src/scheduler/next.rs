//! Decides which steps to start. This is a pure function of the stored backlog and the time.

use jiff::Timestamp;
use pcc_core::RunId;
use pcc_repo::backlog::holds::{Hold, Holds};
use pcc_repo::backlog::{Backlog, Editor, Goal, Stage, Step, Task, TaskId};

/// How many tasks may be in the landing queue before new ones wait, unless there are more slots than that.
const MAX_IN_THE_QUEUE: usize = 16;

/// A step to start.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Finds out what has come of a step whose process has died.
    Recover(TaskId),
    Run(TaskId),
    Check(TaskId),
    /// Has a second agent read the task's work.
    Review(TaskId),
    /// Rebases a task onto the base of its pull request, or plans its repair if that conflicts.
    CatchUp(TaskId),
    /// Runs the repair that was last planned for the task.
    Repair(TaskId),
    /// Lands tasks that have one goal and one set of shared rules, and plans the repairs of those that cannot.
    Land(Vec<TaskId>),
    Publish(TaskId),
    /// Removes the sessions of tasks that have landed.
    CleanUp(Vec<TaskId>),
}

/// What the decision depends on besides the backlog.
pub struct Situation<'a> {
    /// The process that decides. It touches no task of another.
    pub owner: &'a RunId,
    /// How many agents and checks of single tasks may run at once.
    pub slots: usize,
    /// Whether a repair is planned for a task. A plan is not stored, since the next landing makes it again.
    pub has_planned_repair: &'a dyn Fn(TaskId) -> bool,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub actions: Vec<Action>,
    /// The earliest time at which a task that waits may go on.
    pub wake_at: Option<Timestamp>,
    /// Whether a step is under way, starts now, or may start later without the user.
    pub can_move: bool,
}

/// Returns the steps to start now.
///
/// Work that is nearest to landing gets a free slot first. Landings, publishing and cleanup take no slot, and only one of
/// them is under way at a time. No new task starts while the queue is long: it would start from an ever older commit,
/// and each session makes every landing slower.
pub fn next(backlog: &Backlog, situation: &Situation) -> Decision {
    let mut decision = Decision::default();
    let mut holds = Holds::new(backlog, situation.now);
    let mut free_slots = situation.slots;
    let mut with_the_queue = 0;
    let mut idle = Vec::new();
    for task in backlog.owned_by(situation.owner) {
        let Some(step) = &task.progress.step else {
            if task.stage().is_open() {
                idle.push(task);
            }
            continue;
        };
        decision.can_move = true;
        if task.progress.is_orphaned {
            decision.actions.push(Action::Recover(task.id));
        }
        with_the_queue +=
            usize::from(matches!(step, Step::Land | Step::CatchUp | Step::Publish | Step::CleanUp));
        if takes_a_slot(task.stage())
            || matches!(step, Step::Run | Step::Check | Step::Review | Step::Repair(_))
        {
            free_slots = free_slots.saturating_sub(1);
        }
    }

    idle.sort_by_key(|task| urgency(task));
    let mut for_the_queue = Vec::new();
    for task in idle {
        let is_queue_full =
            with_the_queue + for_the_queue.len() >= situation.slots.max(MAX_IN_THE_QUEUE);
        if takes_a_slot(task.stage()) && (free_slots == 0 || (is_queue_full && !task.has_started()))
        {
            continue;
        }
        if let Some(hold) = holds.on(task) {
            decision.can_move |= hold.may_end_by_itself();
            if let Hold::Delay(delay) = hold {
                decision.wake_at = decision.wake_at.into_iter().chain([delay.until]).min();
            }
            continue;
        }
        decision.can_move = true;
        if takes_a_slot(task.stage()) {
            free_slots -= 1;
        }
        match task.stage() {
            Stage::ToRun | Stage::ToFix => {
                holds.assume_started(task);
                decision.actions.push(Action::Run(task.id));
            }
            Stage::ToCheck => decision.actions.push(Action::Check(task.id)),
            Stage::ToReview => decision.actions.push(Action::Review(task.id)),
            // Its pull request is polled, which is no step.
            Stage::ToMerge => {}
            Stage::ToRepair(_) if (situation.has_planned_repair)(task.id) => {
                decision.actions.push(Action::Repair(task.id));
            }
            _ => for_the_queue.push(task),
        }
    }
    if with_the_queue == 0 {
        decision.actions.extend(next_for_the_queue(for_the_queue));
    }
    decision
}

/// A task that needs a repair keeps its slot while that is planned, so that its agent starts before the target moves on.
fn takes_a_slot(stage: &Stage) -> bool {
    stage.needs_an_agent() || *stage == Stage::ToCheck
}

/// Returns a rank by which the most urgent task sorts first.
fn urgency(task: &Task) -> u8 {
    match task.stage() {
        Stage::ToCheck | Stage::ToReview => 0,
        Stage::ToRepair(_) => 1,
        _ if task.has_started() => 2,
        _ => 3,
    }
}

fn next_for_the_queue(mut tasks: Vec<&Task>) -> Option<Action> {
    tasks.sort_by_key(|task| (*task.stage() != Stage::ToCleanUp, task.id));
    let first = *tasks.first()?;
    let ids_where = |is_wanted: &dyn Fn(&Task) -> bool| {
        tasks.iter().filter(|task| is_wanted(task)).map(|task| task.id).collect()
    };
    Some(match first.stage() {
        Stage::ToCleanUp => Action::CleanUp(ids_where(&|task| *task.stage() == Stage::ToCleanUp)),
        Stage::ToPublish => Action::Publish(first.id),
        _ if first.spec.goal == Goal::PullRequest => Action::CatchUp(first.id),
        _ => Action::Land(ids_where(&|task| {
            matches!(task.stage(), Stage::ToLand | Stage::ToRepair(_))
                && task.spec.goal == first.spec.goal
                && task.spec.shared_rules == first.spec.shared_rules
        })),
    })
}

impl Action {
    pub fn tasks(&self) -> &[TaskId] {
        match self {
            Self::Land(ids) | Self::CleanUp(ids) => ids,
            Self::Recover(id)
            | Self::Run(id)
            | Self::Check(id)
            | Self::Review(id)
            | Self::CatchUp(id)
            | Self::Repair(id)
            | Self::Publish(id) => std::slice::from_ref(id),
        }
    }

    /// Records that the step begins. This must be stored before it does.
    pub fn begin(&self, editor: &mut Editor) {
        for id in self.tasks().iter().copied() {
            let task = editor.task(id);
            let (step, note) = match self {
                Self::Recover(_) => (task.progress.step.clone(), None),
                // An obstacle has been noted once, however often the step is tried.
                Self::Run(_)
                    if task
                        .progress
                        .delay
                        .as_ref()
                        .is_some_and(|delay| delay.interruption.is_none()) =>
                {
                    (Some(Step::Run), None)
                }
                Self::Run(_) if task.progress.runs.is_empty() => (Some(Step::Run), Some("started")),
                Self::Run(_) if *task.stage() == Stage::ToFix => {
                    (Some(Step::Run), Some("is being fixed by its agent"))
                }
                Self::Run(_) => (Some(Step::Run), Some("goes on")),
                Self::Check(_) => (Some(Step::Check), None),
                Self::Repair(_) if task.progress.repairs.is_redo_next() => (
                    Some(Step::Repair(None)),
                    Some("is being done again, on its target's newest commit"),
                ),
                Self::Repair(_) => {
                    (Some(Step::Repair(None)), Some("is being repaired by its agent"))
                }
                Self::Review(_) => (Some(Step::Review), None),
                Self::CatchUp(_) => (Some(Step::CatchUp), None),
                Self::Land(_) => (Some(Step::Land), None),
                Self::Publish(_) => (Some(Step::Publish), None),
                Self::CleanUp(_) => (Some(Step::CleanUp), None),
            };
            editor.change(id, |progress| {
                progress.step = step;
                progress.is_orphaned = false;
                if matches!(self, Self::Run(_)) {
                    progress.instructions_given = progress.instructions.len();
                }
            });
            if let Some(note) = note {
                editor.note(id, note);
            }
        }
    }
}
