//! Recognises the tasks of a task file that the backlog has already, so that giving the file again repeats nothing.

use std::collections::{HashMap, HashSet};

use pcc_core::{Oid, RunId, units};

use super::{Addition, NewTask};
use crate::backlog::{Backlog, Editor, Origin, Stage, Task, TaskId, rollbacks};
use crate::project::Project;

/// How alike two first lines must be, from 0 to 1, for a name to mean the same task after that has ended.
const MIN_LIKENESS_WITH_NAME: f64 = 0.5;
/// How alike they must be for a line without a name to be an edit of a task that its file has lost.
const MIN_LIKENESS_WITHOUT_NAME: f64 = 0.75;
/// The reason that is stored when a task is cancelled by its checkbox.
const TICKED_OFF: &str = "it is ticked off in its task file";

/// Returns the stored task that each given one is, if any. No stored task is returned twice. `target_tip` is the newest
/// commit of the branch that the given tasks are meant for.
pub fn recognise(
    project: &Project,
    addition: &Addition,
    target_tip: Option<&Oid>,
    backlog: &Backlog,
) -> Vec<Option<TaskId>> {
    // A task that was made from an issue is known by that issue.
    let of_same_issue = |given: &NewTask| {
        let is_same = |task: &&Task| task.spec.issue == given.issue && !is_cancelled(task);
        if given.issue.is_some() {
            backlog.tasks().rfind(is_same).map(|task| task.id)
        } else {
            None
        }
    };
    let known: Vec<_> = addition.tasks.iter().map(of_same_issue).collect();
    if addition.file.is_none() || addition.attempts > 1 {
        return known;
    }
    let live_owners = project.state.backlog_dir().live_owners();
    let mut candidates: Vec<&Task> =
        backlog.tasks().filter(|task| is_candidate(addition, task, &live_owners)).collect();
    candidates.sort_by_key(|task| is_cancelled(task));
    let mut search = Search { project, addition, target_tip, candidates, known };

    // The surest signs go first, so that an edited task cannot take the place of an unchanged one.
    search.pair(|given, task| given.name.is_some() && given.work == task.spec.work);
    search.pair(|given, task| given.name.is_some() && is_meant_by_name(addition, given, task));
    search.set_aside_ticked_tasks();
    search.pair(|given, task| given.work == task.spec.work);
    search.pair(|given, task| given.title == task.spec.title && is_from_same_file(addition, task));
    if addition.origin != Origin::Batch {
        search.pair_edited_lines();
    }
    search.known
}

/// The pairing of given tasks with stored ones, as far as it has come.
struct Search<'a> {
    project: &'a Project,
    addition: &'a Addition,
    target_tip: Option<&'a Oid>,
    /// The stored tasks that no line has been found for yet.
    candidates: Vec<&'a Task>,
    known: Vec<Option<TaskId>>,
}

impl Search<'_> {
    /// Pairs each line that is left with the first task that has this sign, and that has its name if it gives one.
    fn pair(&mut self, sign: impl Fn(&NewTask, &Task) -> bool) {
        for (index, given) in self.addition.tasks.iter().enumerate() {
            let is_meant = |task: &&Task| {
                given.name.as_ref().is_none_or(|name| *name == task.spec.name)
                    && sign(given, task)
                    && self.counts_for_target(task)
            };
            if given.line.is_some()
                && self.known[index].is_none()
                && let Some(position) = self.candidates.iter().position(is_meant)
            {
                self.known[index] = Some(self.candidates.remove(position).id);
            }
        }
    }

    /// A task that is meant for another branch counts only if it has landed, and this branch has its work too.
    fn counts_for_target(&self, task: &Task) -> bool {
        let has_its_work = |tip| rollbacks::is_work_in(self.project, task, tip) == Some(true);
        task.spec.target == self.addition.target
            || task.stage().has_landed() && self.target_tip.is_some_and(has_its_work)
    }

    /// Takes out the tasks whose own lines are ticked, so that an open line with the same words is another task. A line
    /// that was ticked already while a task was open is not that task's.
    fn set_aside_ticked_tasks(&mut self) {
        let addition = self.addition;
        let mut tasks = self.candidates.clone();
        tasks.retain(|task| {
            addition.ticked_titles.contains(&task.spec.title)
                && (task.has_started() || is_from_same_file(addition, task))
                && self.counts_for_target(task)
        });
        tasks.sort_by_key(|task| (task.spec.ticked_namesakes, !task.has_started()));

        let mut lines_taken: HashMap<&str, usize> = HashMap::new();
        for task in tasks {
            let taken = lines_taken.entry(&task.spec.title).or_default();
            *taken = task.spec.ticked_namesakes.max(*taken) + 1;
            if *taken <= addition.count_ticked(&task.spec.title) {
                self.candidates.retain(|other| other.id != task.id);
            }
        }
    }

    /// Pairs the lines without a name with the tasks that the file has lost, those that are most alike first.
    fn pair_edited_lines(&mut self) {
        let addition = self.addition;
        self.candidates.retain(|task| {
            is_from_same_file(addition, task)
                && !is_cancelled(task)
                && !addition.ticked_titles.contains(&task.spec.title)
        });
        let mut pairs = Vec::new();
        for (index, given) in addition.tasks.iter().enumerate() {
            if given.line.is_some() && given.name.is_none() && self.known[index].is_none() {
                let all = self.candidates.iter().map(|task| (likeness(given, task), index, *task));
                pairs.extend(all.filter(|(likeness, ..)| *likeness >= MIN_LIKENESS_WITHOUT_NAME));
            }
        }
        pairs.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
        for (_, index, task) in pairs {
            if self.known[index].is_none()
                && !self.known.contains(&Some(task.id))
                && self.counts_for_target(task)
            {
                self.known[index] = Some(task.id);
            }
        }
    }
}

/// Whether a line that has a stored task's name is that task, and not a new use of the name.
fn is_meant_by_name(addition: &Addition, given: &NewTask, task: &Task) -> bool {
    let is_alike = || likeness(given, task) >= MIN_LIKENESS_WITH_NAME;
    if is_from_same_file(addition, task) {
        !task.stage().is_closed() || is_alike()
    } else {
        addition.origin != Origin::Batch && task.stage().has_landed() && is_alike()
    }
}

fn likeness(given: &NewTask, task: &Task) -> f64 {
    strsim::normalized_levenshtein(&given.title, &task.spec.title)
}

fn is_cancelled(task: &Task) -> bool {
    matches!(task.stage(), Stage::Cancelled(_))
}

pub fn was_ticked_off(task: &Task) -> bool {
    matches!(task.stage(), Stage::Cancelled(stop) if stop.reason == TICKED_OFF)
}

/// A batch skips what is finished, and takes over what an earlier batch has left open. Whatever else it is given, the
/// user means to run again. The backlog keeps each task as it is, until the user retries it.
fn is_candidate(addition: &Addition, task: &Task, live_owners: &[RunId]) -> bool {
    if task.spec.attempt_of.is_some() || !task.is_for_an_agent() {
        return false;
    }
    let stage = task.stage();
    if addition.origin != Origin::Batch {
        return !task.is_of_a_batch() || task.spec.file.is_some() && stage.stop().is_none();
    }
    let is_abandoned = task.is_of_a_batch()
        && stage.is_open()
        && task.progress.owner.as_ref().is_none_or(|owner| !live_owners.contains(owner));
    task.spec.file.is_some()
        && task.spec.target == addition.target
        && (*stage == Stage::Ready || stage.has_landed() || is_abandoned)
}

fn is_from_same_file(addition: &Addition, task: &Task) -> bool {
    task.spec.file == addition.file && addition.file.as_deref() != Some("-")
}

/// Cancels the waiting and the stopped tasks that the file has ticked off since. Returns warnings about the stopped
/// ones, and about those that the file has lost.
pub fn follow_file(
    addition: &Addition,
    known: &[Option<TaskId>],
    editor: &mut Editor,
) -> Vec<String> {
    if addition.file.is_none() {
        return Vec::new();
    }
    let listed: HashSet<_> = known.iter().flatten().collect();
    let is_left_out = |task: &&Task| {
        is_from_same_file(addition, task)
            && task.spec.target == addition.target
            && !listed.contains(&task.id)
    };
    let mut ticked = Vec::new();
    let mut missing = Vec::new();
    let mut warnings = Vec::new();
    for task in editor.tasks().filter(is_left_out) {
        let name = &task.spec.name;
        let is_ticked = addition.ticked_titles.contains(&task.spec.title);
        let is_waiting = task.stage().is_open() && !task.has_started();
        let has_stopped = matches!(task.stage(), Stage::Failed(_) | Stage::NeedsYou(_));
        if is_waiting && is_ticked {
            ticked.push(task.id);
        } else if is_waiting {
            missing.push(name.to_string());
        } else if is_ticked && has_stopped && !task.is_of_a_batch() && !task.progress.is_rolled_back
        {
            ticked.push(task.id);
            warnings.push(format!(
                "{name} is ticked off, so it is cancelled and its work does not land; `git pcc task retry {name}` takes it up again"
            ));
        }
    }
    for id in ticked {
        editor.cancel(id, TICKED_OFF);
    }

    if !missing.is_empty() && addition.origin != Origin::Batch {
        warnings.push(format!(
            "the task file no longer has {}, which the backlog keeps; `git pcc task cancel NAME` takes one out",
            units::format_short_list(&missing)
        ));
    }
    warnings
}
