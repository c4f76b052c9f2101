//! Stores new tasks: all of one command, or none of them.
//!
//! `known` recognises the tasks of a file that the backlog has already, `names` names the others, and `dependencies`
//! finds what each builds on.

mod dependencies;
mod known;
mod names;

use pcc_agent::tasks::TaskDependency;
use pcc_core::claim::Target;
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, SessionName};

use super::{
    Editor, Goal, IssueLink, Origin, Rules, Stage, Task, TaskId, TaskSpec, TaskWork, observe,
    rollbacks,
};
use crate::project::Project;
use crate::state::RepoState;

/// How many tasks one command may add, attempts included.
pub const MAX_TASKS: usize = 1000;
/// How many proposals may wait for the user at a time.
const MAX_PROPOSALS: usize = 50;

/// One task, as the user or an agent gave it.
#[derive(Clone)]
pub struct NewTask {
    pub work: TaskWork,
    pub title: String,
    pub name: Option<SessionName>,
    /// An index refers to the list that this task is in.
    pub after: Vec<TaskDependency>,
    pub touches: Vec<Target>,
    /// Its line in the task file, if it came from one.
    pub line: Option<usize>,
    pub issue: Option<IssueLink>,
}

/// The tasks of one command, and what they have in common.
#[derive(Clone)]
pub struct Addition {
    pub tasks: Vec<NewTask>,
    /// The task file's real path, or `-` for one that has none.
    pub file: Option<String>,
    /// The titles of the tasks that are ticked off in that file.
    pub ticked_titles: Vec<String>,
    pub target: Option<RefName>,
    pub base: Option<Oid>,
    pub origin: Origin,
    pub rules: Rules,
    pub attempts: u32,
}

pub struct Added {
    /// Each of the given tasks and attempts, in their order, whether or not it is new.
    pub ids: Vec<TaskId>,
    pub new_count: usize,
    pub warnings: Vec<String>,
}

impl Addition {
    /// Counts the ticked lines of the file that have this title.
    fn count_ticked(&self, title: &str) -> usize {
        self.ticked_titles.iter().filter(|ticked| *ticked == title).count()
    }
}

impl NewTask {
    /// Puts the task's line in front of an error about it.
    pub fn add_line_to(line: Option<usize>, error: Error) -> Error {
        match line {
            Some(line) => error.during(format_args!("line {line} of the task file")),
            None => error,
        }
    }
}

/// Adds the tasks that the backlog does not have yet. The caller must discard the changes if this fails.
pub fn add(project: &Project, addition: &Addition, editor: &mut Editor) -> Result<Added> {
    let count = addition.tasks.len() * addition.attempts as usize;
    if count > MAX_TASKS {
        return Err(Error::usage(format!("there are {count} tasks to run"))
            .hint(format!("give from 1 to {MAX_TASKS}, attempts included")));
    }
    let state = RepoState::load(project)?;
    observe::sessions(project, &state, editor)?;

    let target_tip = addition.target.as_ref().and_then(|target| state.branches().tip(target));
    let known = known::recognise(project, addition, target_tip, editor);
    let names = names::choose(project, state.sessions(), addition, &known, editor)?;
    let mut warnings = known::follow_file(addition, &known, editor);

    let mut ids_of_each = Vec::new();
    let mut new_count = 0;
    for ((task, name), known) in addition.tasks.iter().zip(&names).zip(&known) {
        ids_of_each.push(match known {
            Some(id) => {
                if known::was_ticked_off(editor.task(*id)) {
                    editor.retry_or_start_afresh(*id, state.sessions());
                }
                warnings.extend(update_known(addition, task, *id, editor));
                warnings.extend(warn_of_landing(project, addition, target_tip, editor.task(*id)));
                vec![*id]
            }
            None => {
                warnings.extend(warn_of_reused_name(addition, name, editor));
                new_count += addition.attempts as usize;
                add_new(addition, task, name, editor)?
            }
        });
    }
    dependencies::link(project, state.sessions(), addition, &names, &ids_of_each, editor)?;
    Ok(Added { ids: ids_of_each.concat(), new_count, warnings })
}

fn add_new(
    addition: &Addition,
    task: &NewTask,
    name: &SessionName,
    editor: &mut Editor,
) -> Result<Vec<TaskId>> {
    let is_a_proposal = matches!(addition.origin, Origin::Agent(_));
    let is_proposed = |task: &&Task| *task.stage() == Stage::Proposed;
    if is_a_proposal && editor.tasks().filter(is_proposed).count() >= MAX_PROPOSALS {
        return Err(Error::usage(format!("{MAX_PROPOSALS} proposals wait for the user already"))
            .hint("mention this one in your answer instead"));
    }

    let has_attempts = addition.attempts > 1;
    let mut ids = Vec::new();
    for attempt_name in names::of_attempts(name, addition.attempts)? {
        let id = editor.add(TaskSpec {
            name: attempt_name,
            title: task.title.clone(),
            work: task.work.clone(),
            after: Vec::new(),
            touches: task.touches.clone(),
            target: addition.target.clone(),
            base: addition.base.clone(),
            attempt_of: has_attempts.then(|| name.clone()),
            file: if task.line.is_some() && !has_attempts { addition.file.clone() } else { None },
            ticked_namesakes: addition.count_ticked(&task.title),
            issue: task.issue.clone(),
            origin: addition.origin.clone(),
            goal: Goal::Ready,
            own_rules: addition.rules.clone(),
            shared_rules: Rules::default(),
        });
        if is_a_proposal {
            editor.move_to(id, Stage::Proposed, "was proposed");
        } else {
            editor.note(id, "was added");
        }
        ids.push(id);
    }
    Ok(ids)
}

/// Gives a known task its new text, unless it has started. Returns a warning if that is too late, or if it is
/// only a guess that the line is this task.
fn update_known(
    addition: &Addition,
    given: &NewTask,
    id: TaskId,
    editor: &mut Editor,
) -> Option<String> {
    let task = editor.task(id);
    let has_new_text = task.spec.work != given.work;
    let has_started = task.has_started();
    let has_passed = task.stage().has_passed();
    let name = task.spec.name.clone();
    let old_title = task.spec.title.clone();
    editor.change_spec(id, |spec| {
        if spec.file == addition.file {
            spec.ticked_namesakes = addition.count_ticked(&given.title);
        }
        if !has_started {
            spec.work = given.work.clone();
            spec.title.clone_from(&given.title);
            spec.touches.clone_from(&given.touches);
        }
        if addition.origin == Origin::Batch && !has_started {
            spec.base.clone_from(&addition.base);
        }
        if addition.rules != Rules::default() && !has_passed {
            spec.own_rules = addition.rules.clone();
        }
        // The file now belongs to the backlog, so `work` may land what a batch has finished.
        if spec.origin == Origin::Batch && addition.origin == Origin::User {
            spec.origin = Origin::User;
        }
    });
    if has_new_text && !has_started {
        let source = if given.issue.is_some() { "its issue" } else { "the task file" };
        editor.note(id, &format!("has its new text from {source}"));
    }

    let line = given.line?;
    if has_new_text && has_started {
        Some(format!(
            "line {line} has changed since {name} started, and is not run again; to run it as a new task, end it with a new (name: NAME)"
        ))
    } else if given.name.is_none() && given.title != old_title {
        Some(format!(
            "line {line} is taken for an edit of {name}, and replaces {old_title:?}; to run that too, put it back in the file"
        ))
    } else {
        None
    }
}

/// Returns a warning if a known task has landed, but not on this target, or is no longer there.
fn warn_of_landing(
    project: &Project,
    addition: &Addition,
    target_tip: Option<&Oid>,
    task: &Task,
) -> Option<String> {
    if !task.stage().has_landed() {
        return None;
    }
    let name = &task.spec.name;
    let target = addition.target.as_ref()?.short();
    if task.spec.target != addition.target {
        return Some(format!(
            "{name} has landed on another branch, and {target} has that work too, so it is not run again; to run it as a new task, end its line with a new (name: NAME)"
        ));
    }
    (!rollbacks::is_work_in(project, task, target_tip?)?).then(|| {
        format!(
            "{name} had landed, but its work is no longer on {target}; `git pcc task retry {name}` runs it again"
        )
    })
}

/// Returns a warning if a new task has the name of one that has landed on the same target.
fn warn_of_reused_name(addition: &Addition, name: &SessionName, editor: &Editor) -> Option<String> {
    let earlier = editor.named(name.as_str())?;
    let is_confusing = addition.origin != Origin::Batch
        && earlier.stage().has_landed()
        && earlier.spec.target == addition.target;
    is_confusing.then(|| {
        format!(
            "a task named {name} has landed already ({:?}), and this is a new one; `git pcc task cancel {name}` takes it out",
            earlier.spec.title
        )
    })
}
