//! Applies what `git pcc work` was told to the stored tasks, and makes them those of its process. It does no I/O.

use pcc_core::error::Result;
use pcc_core::{Interruption, RunId};
use pcc_repo::backlog::{Budget, Editor, Goal, Limits, Origin, Pause, Rules, Stage, Task, TaskId};

use crate::scheduler::terms::updated_rules;

/// What one `git pcc work` asks for. What it leaves out stays as each task has it stored, or else as the unfinished
/// backlog has it.
#[derive(Default)]
pub struct Orders {
    pub goal: Option<Goal>,
    pub rules: Rules,
    pub budget_usd: Option<f64>,
    pub max_concurrent: Option<u32>,
}

impl Orders {
    /// Gives the orders to the backlog, and has it try again whatever had stopped it.
    pub fn give_to_all(&self, editor: &mut Editor, live_owners: &[RunId]) -> Result<()> {
        let mut limits = editor.control.limits.clone().unwrap_or_else(|| first_limits(editor));
        limits.budget.usd = self.budget_usd.or(limits.budget.usd);
        limits.max_concurrent = self.max_concurrent.or(limits.max_concurrent);
        limits.goal = self.goal.or(limits.goal);
        limits.rules = updated_rules(&self.rules, &limits.rules)?;
        editor.change_control(|control| {
            control.pause.take_if(|pause| matches!(pause, Pause::Trouble(_)));
            control.red_targets.clear();
            control.limits = Some(limits);
        });

        let is_meant = |task: &&Task| {
            let is_left_by_its_batch =
                task.stage().is_open() && !has_owner_among(task, live_owners);
            !task.stage().is_closed()
                && !task.stage().has_landed()
                && (!task.is_of_a_batch() || is_left_by_its_batch)
        };
        for id in editor.tasks().filter(is_meant).map(|task| task.id).collect::<Vec<_>>() {
            self.give_to(id, editor)?;
            // A usage limit lasts until its time, however often `work` is started.
            editor.change(id, |progress| {
                progress
                    .delay
                    .take_if(|delay| delay.interruption != Some(Interruption::UsageLimit));
            });
        }
        Ok(())
    }

    fn give_to(&self, id: TaskId, editor: &mut Editor) -> Result<()> {
        let task = editor.task(id);
        let limits = editor.control.limits.as_ref();
        let mut rules = updated_rules(&self.rules, &task.spec.shared_rules)?;
        if let Some(limits) = limits {
            rules = updated_rules(&rules, &limits.rules)?;
        }
        let has_new_check = rules.check != task.spec.shared_rules.check;
        let goal = self.goal.or(given_goal(task)).or(limits.and_then(|limits| limits.goal));
        // Only the user can say which of several attempts is to go further.
        let goal = if task.spec.attempt_of.is_some() {
            task.spec.goal
        } else {
            goal.unwrap_or(task.spec.goal)
        };
        let has_new_review = rules.needs_approval != task.spec.shared_rules.needs_approval
            || rules.has_reviewer != task.spec.shared_rules.has_reviewer;
        let has_new_goal = goal != task.spec.goal;
        let has_started = task.has_started();
        editor.change_spec(id, |spec| {
            if spec.origin == Origin::Batch {
                spec.origin = Origin::User;
                spec.base.take_if(|_| !has_started && spec.target.is_some());
            }
            spec.shared_rules = rules;
            spec.goal = goal;
        });

        let task = editor.task(id);
        let is_past_its_check = matches!(
            task.stage(),
            Stage::Ready
                | Stage::ToLand
                | Stage::ToRepair(_)
                | Stage::ToPublish
                | Stage::ToReview
                | Stage::ToApprove
                | Stage::ToMerge
        );
        // A landing runs the whole check anyway.
        let stage =
            if has_new_check && !goal.lands() { Stage::ToCheck } else { task.stage_after_check() };
        let is_landing = goal.lands() && matches!(task.stage(), Stage::ToLand | Stage::ToRepair(_));
        let has_new_orders = has_new_goal || has_new_check || has_new_review;
        if is_past_its_check && has_new_orders && !is_landing {
            editor.move_to(id, stage, "has a new goal, check or review");
        }
        Ok(())
    }
}

/// Returns the limits of a backlog that has none yet. A task that was retried after the last `work` ended still has
/// that one's orders, and passes them on. One that waits for the user passes on only its check.
fn first_limits(editor: &Editor) -> Limits {
    let has_orders =
        |task: &&Task| given_goal(task).is_some() || task.spec.shared_rules != Rules::default();
    let mut unfinished = editor.tasks().filter(|task| !task.stage().is_closed()).filter(has_orders);
    let open = unfinished.clone().rfind(|task| task.stage().is_open());
    let rules = match (open, unfinished.next_back()) {
        (Some(task), _) => task.spec.shared_rules.clone(),
        (None, Some(task)) => {
            Rules { check: task.spec.shared_rules.check.clone(), ..Rules::default() }
        }
        (None, None) => Rules::default(),
    };
    Limits {
        since: editor.now,
        budget: Budget { id: RunId::random(), usd: None },
        max_concurrent: None,
        goal: open.and_then(given_goal),
        rules,
    }
}

/// Returns the goal that a flag has given a task. No flag gives the one that each task begins with.
fn given_goal(task: &Task) -> Option<Goal> {
    (task.spec.goal != Goal::Ready).then_some(task.spec.goal)
}

/// Makes this process the owner of each unfinished task that has no living one. Returns whether there was any.
pub fn adopt(editor: &mut Editor, owner: &RunId, live_owners: &[RunId]) -> Result<bool> {
    let ids: Vec<_> =
        editor.tasks().filter(|task| is_to_adopt(task, live_owners)).map(|task| task.id).collect();
    for id in ids.iter().copied() {
        // The task gets what it lacks from the backlog, whose orders may be newer than those of this process.
        Orders::default().give_to(id, editor)?;
        editor.change(id, |progress| {
            progress.owner = Some(owner.clone());
            progress.is_orphaned = progress.step.is_some();
        });
    }
    Ok(!ids.is_empty())
}

pub fn is_to_adopt(task: &Task, live_owners: &[RunId]) -> bool {
    (task.stage().is_open() || task.progress.step.is_some()) && !has_owner_among(task, live_owners)
}

fn has_owner_among(task: &Task, owners: &[RunId]) -> bool {
    task.progress.owner.as_ref().is_some_and(|owner| owners.contains(owner))
}
