//! Finds what keeps a task from its next step. The scheduler starts only tasks that nothing holds, and every view says
//! what holds the others. It does no I/O.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::claim::Target;
use pcc_core::{Interruption, RunId};

use super::{Backlog, Delay, Dependency, OutsideWait, Pause, RedTarget, Stage, Step, Task, TaskId};

pub enum Hold<'a> {
    /// The user has paused this task.
    Paused,
    BacklogPaused(&'a Pause),
    /// Its own last step has failed, or the model API has told another task to wait.
    Delay(&'a Delay),
    RedTarget(&'a RedTarget),
    Outside(&'a OutsideWait),
    /// It builds on this task, which has not come far enough. It is `None` for a task that is missing from the journal.
    Dependency(Option<&'a Task>),
    /// It would change the same path as this task, whose turn it is.
    Overlap(&'a Task, String),
}

/// What holds the tasks of a backlog at one moment.
pub struct Holds<'a> {
    backlog: &'a Backlog,
    now: Timestamp,
    /// The longest wait for the model API that the tasks of each process have met.
    api_waits: HashMap<Option<&'a RunId>, &'a Delay>,
    /// The tasks that have started, and whose work has neither landed nor come to an end.
    under_way: Vec<&'a Task>,
    /// Of the tasks that have conflicted in the same files, the one that is repaired and landed next.
    repair_turns: Vec<&'a Task>,
}

impl<'a> Holds<'a> {
    pub fn new(backlog: &'a Backlog, now: Timestamp) -> Self {
        let mut holds = Self {
            backlog,
            now,
            api_waits: HashMap::new(),
            under_way: Vec::new(),
            repair_turns: Vec::new(),
        };
        let last_answer = backlog.tasks().filter_map(|task| task.progress.last_answered_at).max();
        for task in backlog.tasks().filter(|task| task.stage().is_open()) {
            if let Some(delay) = &task.progress.delay
                && delay.until > now
                && concerns_all_tasks(delay, last_answer)
            {
                let longest = holds.api_waits.entry(task.progress.owner.as_ref()).or_insert(delay);
                if delay.until > longest.until {
                    *longest = delay;
                }
            }
            let is_stuck = task.progress.is_paused || task.has_exhausted_its_delays();
            let is_at_work = task.stage().is_under_way() && !task.stage().has_landed();
            if task.has_started() && is_at_work && !is_stuck {
                holds.under_way.push(task);
            }
        }
        holds.choose_repair_turns();
        holds
    }

    /// Landing one of several tasks that conflict in a file would undo the repairs of the others, so they take turns.
    fn choose_repair_turns(&mut self) {
        let mut conflicted = self.under_way.clone();
        conflicted.retain(|task| {
            let can_go_on = !task.stage().needs_an_agent()
                || task.progress.step.is_some()
                || self.backlog.control.pause.is_none();
            has_conflicted(task) && can_go_on
        });
        conflicted.sort_by_key(|task| !is_repair_under_way(task));
        for task in conflicted {
            if self.turn_that_covers(task, &task.progress.conflicted_paths).is_none() {
                self.repair_turns.push(task);
            }
        }
    }

    /// Returns another task whose turn it is to be repaired in one of these files.
    fn turn_that_covers(&self, task: &Task, paths: &[String]) -> Option<(&'a Task, String)> {
        let mut others = self.repair_turns.iter().filter(|other| other.id != task.id);
        others.find_map(|other| {
            let shared =
                other.progress.conflicted_paths.iter().find(|path| paths.contains(path))?;
            (other.spec.target == task.spec.target).then(|| (*other, shared.clone()))
        })
    }

    /// Takes note that a task is about to start, so that those which overlap with it wait.
    pub fn assume_started(&mut self, task: &'a Task) {
        self.under_way.push(task);
    }

    /// Returns what keeps an open task from its next step, if anything does.
    pub fn on(&self, task: &'a Task) -> Option<Hold<'a>> {
        let stage = task.stage();
        let progress = &task.progress;
        let control = &self.backlog.control;
        if *stage == Stage::ToCleanUp {
            return None;
        }
        if progress.is_paused {
            return Some(Hold::Paused);
        }
        match &control.pause {
            Some(pause @ Pause::ByUser) => return Some(Hold::BacklogPaused(pause)),
            Some(pause) if stage.needs_an_agent() && !task.is_of_a_batch() => {
                return Some(Hold::BacklogPaused(pause));
            }
            _ => {}
        }

        let is_landing_next = matches!(stage, Stage::ToLand | Stage::ToRepair(_));
        if (is_landing_next || !task.has_started())
            && let Some(hold) = self.by_dependency(task).or_else(|| self.by_red_target(task))
        {
            return Some(hold);
        }
        if let Some(wait) = &progress.outside_wait {
            return Some(Hold::Outside(wait));
        }
        let own_delay = progress.delay.as_ref().filter(|delay| delay.until > self.now);
        let api_wait = self.api_waits.get(&progress.owner.as_ref()).copied();
        match (own_delay, api_wait) {
            (_, Some(delay)) if stage.needs_an_agent() && !task.has_exhausted_its_delays() => {
                return Some(Hold::Delay(delay));
            }
            (Some(delay), _) => return Some(Hold::Delay(delay)),
            _ => {}
        }

        let overlap = if is_landing_next {
            self.overlap_with_a_repair(task)
        } else if task.has_started() {
            None
        } else {
            self.overlap_with_work_under_way(task)
        };
        overlap.map(|(other, path)| Hold::Overlap(other, path))
    }

    fn by_red_target(&self, task: &Task) -> Option<Hold<'a>> {
        let mut red_targets = self.backlog.control.red_targets.iter();
        let red = red_targets.find(|red| Some(&red.target) == task.spec.target.as_ref())?;
        if task.is_of_a_batch() { None } else { Some(Hold::RedTarget(red)) }
    }

    fn by_dependency(&self, task: &Task) -> Option<Hold<'a>> {
        let unfinished = task.spec.after.iter().find_map(|dependency| match dependency {
            Dependency::Task(ids) => self.by_attempts(task, ids),
            Dependency::Session(_) => None,
        });
        // A session can be stacked on only one other.
        unfinished.or_else(|| match &self.backlog.unlanded_parents(task)[..] {
            [first, _, ..] => Some(Hold::Dependency(first.first().copied())),
            _ => None,
        })
    }

    /// A task that is to land waits until what it builds on has landed. Any other starts from the best attempt at that,
    /// once all have ended.
    fn by_attempts(&self, task: &Task, ids: &[TaskId]) -> Option<Hold<'a>> {
        let attempts: Vec<_> = ids.iter().filter_map(|id| self.backlog.get(*id)).collect();
        if attempts.iter().any(|attempt| attempt.stage().has_landed()) {
            return None;
        }
        if let Some(open) = attempts.iter().find(|attempt| attempt.stage().is_under_way()) {
            return Some(Hold::Dependency(Some(open)));
        }
        match attempts.iter().find(|attempt| attempt.stage().has_passed()) {
            Some(_) if !task.spec.goal.lands() => None,
            passed => Some(Hold::Dependency(passed.or(attempts.first()).copied())),
        }
    }

    fn overlap_with_work_under_way(&self, task: &Task) -> Option<(&'a Task, String)> {
        if task.spec.touches.is_empty() {
            return None;
        }
        let is_rival = |other: &&&Task| {
            other.spec.target == task.spec.target
                && (task.spec.attempt_of.is_none() || other.spec.attempt_of != task.spec.attempt_of)
        };
        self.under_way.iter().filter(is_rival).find_map(|other| {
            let changed = other.progress.changed_paths.iter();
            let changed: Vec<_> = changed.map(|path| Target::file(Path::new(path), None)).collect();
            let mut taken = other.spec.touches.iter().chain(&changed);
            let shared =
                taken.find(|taken| task.spec.touches.iter().any(|own| own.overlaps(taken)))?;
            Some((*other, shared.to_string()))
        })
    }

    /// A task waits for its turn to be repaired, and does not land in a file that another is being repaired in.
    fn overlap_with_a_repair(&self, task: &Task) -> Option<(&'a Task, String)> {
        if self.repair_turns.iter().any(|other| other.id == task.id) {
            return None;
        }
        if has_conflicted(task) {
            return self.turn_that_covers(task, &task.progress.conflicted_paths);
        }
        let turn = self.turn_that_covers(task, &task.progress.changed_paths);
        turn.filter(|(other, _)| is_repair_under_way(other))
    }
}

impl Hold<'_> {
    /// Whether it can end with time, or by something at work outside the backlog. A hold that another task causes ends
    /// only if that task can move.
    pub fn may_end_by_itself(&self) -> bool {
        match self {
            Self::Delay(delay) => !delay.is_exhausted(),
            Self::Outside(wait) => wait.may_end,
            _ => false,
        }
    }
}

/// A limit holds for every task. An outage does too, unless the API has answered another task since it began.
fn concerns_all_tasks(delay: &Delay, last_answer: Option<Timestamp>) -> bool {
    match delay.interruption {
        Some(Interruption::Outage) => last_answer <= Some(delay.since),
        interruption => interruption.is_some(),
    }
}

fn has_conflicted(task: &Task) -> bool {
    matches!(task.stage(), Stage::ToLand | Stage::ToRepair(_))
        && !task.progress.conflicted_paths.is_empty()
}

/// Whether a conflicted task's agent is repairing it, or has done so.
fn is_repair_under_way(task: &Task) -> bool {
    *task.stage() == Stage::ToLand || matches!(task.progress.step, Some(Step::Repair(_)))
}
