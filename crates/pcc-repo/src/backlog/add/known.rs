//! Recognises the tasks of a task file that the backlog has already, so that giving the file again repeats nothing.

use std::collections::HashSet;

use pcc_core::{RunId, units};

use super::{Addition, NewTask};
use crate::backlog::{Backlog, Editor, Origin, Stage, Task, TaskId};
use crate::project::Project;

/// How alike two first lines must be, from 0 to 1, for a name to mean the same task after that has ended.
const MIN_LIKENESS: f64 = 0.5;

/// Returns the stored task that each given one is, if any. No stored task is returned twice.
pub fn recognise(project: &Project, addition: &Addition, backlog: &Backlog) -> Vec<Option<TaskId>> {
    let mut known = vec![None; addition.tasks.len()];
    if addition.file.is_none() || addition.attempts > 1 {
        return known;
    }
    let live_owners = project.state.backlog_dir().live_owners();
    let mut candidates: Vec<&Task> =
        backlog.tasks().filter(|task| is_candidate(addition, task, &live_owners)).collect();
    candidates.sort_by_key(|task| matches!(task.stage(), Stage::Cancelled(_)));

    // The surest signs go first, so that an edited task cannot take the place of an unchanged one.
    let has_same_text = |given: &NewTask, task: &Task| given.work == task.spec.work;
    let has_same_name = |given: &NewTask, task: &Task| {
        given.name.is_some()
            && is_from_same_file(addition, task)
            && (!task.stage().is_closed()
                || strsim::normalized_levenshtein(&given.title, &task.spec.title) >= MIN_LIKENESS)
    };
    let has_same_first_line = |given: &NewTask, task: &Task| {
        given.title == task.spec.title && is_from_same_file(addition, task)
    };
    type Sign<'a> = &'a dyn Fn(&NewTask, &Task) -> bool;
    let signs: [Sign; 3] = [&has_same_text, &has_same_name, &has_same_first_line];
    for sign in signs {
        for (given, known) in addition.tasks.iter().zip(&mut known) {
            let is_meant = |task: &&Task| {
                given.name.as_ref().is_none_or(|name| *name == task.spec.name) && sign(given, task)
            };
            if given.line.is_some()
                && known.is_none()
                && let Some(position) = candidates.iter().position(is_meant)
            {
                *known = Some(candidates.remove(position).id);
            }
        }
    }
    known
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

/// Cancels the waiting tasks that the file has ticked off since, and returns a warning about those that it has lost.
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
            && task.stage().is_open()
            && !task.has_started()
            && !listed.contains(&task.id)
    };
    let (ticked, missing): (Vec<&Task>, Vec<&Task>) = editor
        .tasks()
        .filter(is_left_out)
        .partition(|task| addition.ticked_titles.contains(&task.spec.title));
    let missing: Vec<_> = missing.iter().map(|task| task.spec.name.to_string()).collect();
    for id in ticked.iter().map(|task| task.id).collect::<Vec<_>>() {
        editor.cancel(id, "it is ticked off in its task file");
    }

    if missing.is_empty() || addition.origin == Origin::Batch {
        return Vec::new();
    }
    vec![format!(
        "the task file no longer has {}, which the backlog keeps; `git pcc task cancel NAME` takes one out",
        units::format_short_list(&missing)
    )]
}
