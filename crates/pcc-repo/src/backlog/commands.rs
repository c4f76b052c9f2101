//! The user's commands for stored tasks: cancel, retry, pause and resume. Each changes only the journal, which a running
//! scheduler reads.

use pcc_core::error::{Error, Result};

use super::{
    Editor, Pause, Progress, Stage, Stop, StoredBacklog, Task, TaskId, observe, rollbacks,
};
use crate::project::Project;
use crate::state::RepoState;
use crate::state::sessions::Sessions;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Cancel,
    Retry,
    Pause,
    /// Ends a pause and any wait for a limit, and accepts a task that an agent has proposed.
    Resume,
}

/// The tasks that a command is for.
pub enum Selection<'a> {
    Named(&'a [String]),
    /// Every task that the command applies to. For a pause and its end, that is the backlog as a whole.
    All,
}

/// Carries out a command for all the selected tasks, or for none of them. Returns those tasks.
pub fn apply(project: &Project, command: Command, selection: Selection) -> Result<Vec<TaskId>> {
    StoredBacklog::open(project)?.update(|editor| {
        let state = RepoState::load(project)?;
        observe::sessions(project, &state, editor)?;
        let ids = match selection {
            Selection::Named(names) => {
                let mut ids = Vec::new();
                for name in names {
                    let id = editor.find(name)?.id;
                    if command == Command::Retry {
                        rollbacks::follow(project, &state, id, editor);
                    }
                    require_applicable(project, command, editor.task(id))?;
                    ids.push(id);
                }
                ids
            }
            Selection::All => select_all(command, editor),
        };
        for id in &ids {
            match command {
                Command::Cancel => editor.cancel(*id, "you cancelled it"),
                Command::Retry => editor.retry_or_start_afresh(*id, state.sessions()),
                Command::Pause => editor.pause(*id),
                Command::Resume => editor.resume(*id),
            }
        }
        Ok(ids)
    })
}

fn select_all(command: Command, editor: &mut Editor) -> Vec<TaskId> {
    match command {
        Command::Pause => editor.change_control(|control| control.pause = Some(Pause::ByUser)),
        Command::Resume => editor.change_control(|control| control.pause = None),
        Command::Cancel | Command::Retry => {}
    }
    let applies = |task: &&Task| match (command, task.stage()) {
        (Command::Cancel, stage) => {
            !stage.is_closed() && !stage.has_landed() && *stage != Stage::Ready
        }
        (Command::Retry, Stage::Failed(_) | Stage::NeedsYou(_)) => !task.is_of_a_batch(),
        (Command::Retry, _) => task.has_exhausted_its_delays(),
        (Command::Resume, _) => task.progress.is_paused || task.progress.delay.is_some(),
        (Command::Pause, _) => false,
    };
    editor.tasks().filter(applies).map(|task| task.id).collect()
}

fn require_applicable(project: &Project, command: Command, task: &Task) -> Result<()> {
    let name = &task.spec.name;
    let refuse =
        |problem: &str, hint: &str| Err(Error::usage(format!("{name} {problem}")).hint(hint));
    let stage = task.stage();
    let is_proposed = *stage == Stage::Proposed
        || stage.stop().is_some_and(|stop| *stop.retry_at == Stage::Proposed);
    match (command, stage) {
        (_, stage) if stage.has_landed() => {
            refuse("has landed", "`git pcc log` lists what `git pcc undo` can take back")
        }
        (Command::Retry | Command::Resume, _) if is_proposed && project.agent.is_some() => {
            refuse("is a proposal, which only the user can accept", "tell the user of it")
        }
        (Command::Retry, Stage::ToApprove) => {
            refuse("waits for your review", &format!("see `git pcc review {name}`"))
        }
        (Command::Retry, Stage::Ready) => refuse(
            "is ready",
            &format!("give it more to do with `git pcc sandbox resume {name} --prompt TEXT`"),
        ),
        (Command::Retry, _) if task.progress.step.is_some() && stage.is_open() => {
            refuse("is under way", &format!("see `git pcc task show {name}`"))
        }
        (Command::Pause | Command::Resume, _) if task.question().is_some() => {
            refuse("waits for your answer", &format!("give it with `git pcc answer {name} TEXT`"))
        }
        (Command::Pause | Command::Resume, stage) if stage.stop().is_some() => {
            refuse("has ended", &format!("`git pcc task retry {name}` takes it up again"))
        }
        _ => Ok(()),
    }
}

impl Editor<'_> {
    pub fn cancel(&mut self, id: TaskId, reason: &str) {
        let retry_at = match self.task(id).stage() {
            Stage::Cancelled(_) => return,
            Stage::NeedsYou(stop) | Stage::Failed(stop) => Stage::clone(&stop.retry_at),
            stage => stage.clone(),
        };
        let note = format!("was cancelled: {reason}");
        self.move_to(id, Stage::Cancelled(Stop::new(reason, retry_at)), &note);
    }

    /// Puts a task back to where it stopped, with all its tries.
    pub fn retry(&mut self, id: TaskId) {
        let task = self.task(id);
        let stage = match task.stage().stop().map_or(task.stage(), |stop| &stop.retry_at) {
            Stage::Proposed => Stage::ToRun,
            Stage::Ready | Stage::ToReview => Stage::ToCheck,
            _ if task.has_new_instructions() => Stage::ToRun,
            stage => stage.clone(),
        };
        self.change(id, |progress| {
            progress.is_paused = false;
            progress.outside_wait = None;
            progress.retries_used = 0;
            progress.restarts = 0;
            progress.repairs.count = 0;
            progress.repairs.last_run = None;
            progress.question = None;
            progress.following.repairs = 0;
            progress.following.failed_jobs = None;
            progress.following.silent_since = None;
        });
        self.move_to(id, stage, "is to be tried again");
    }

    /// Retries a task, from its beginning if it has no session any more.
    pub(super) fn retry_or_start_afresh(&mut self, id: TaskId, sessions: &Sessions) {
        self.retry(id);
        let task = self.task(id);
        if task.progress.step.is_none()
            && !sessions.all.iter().any(|session| task.has_session(session))
        {
            self.start_afresh(id);
        }
    }

    /// Forgets all of a task's work, since its session is gone. What that has cost still counts.
    fn start_afresh(&mut self, id: TaskId) {
        self.change(id, |progress| {
            *progress = Progress {
                runs: std::mem::take(&mut progress.runs),
                instructions: std::mem::take(&mut progress.instructions),
                cost_usd: progress.cost_usd,
                sandbox_cost_usd: progress.sandbox_cost_usd,
                ..Progress::default()
            };
        });
    }

    pub fn pause(&mut self, id: TaskId) {
        if !self.task(id).progress.is_paused {
            self.change(id, |progress| progress.is_paused = true);
            self.note(id, "was paused");
        }
    }

    pub fn resume(&mut self, id: TaskId) {
        self.change(id, |progress| progress.is_paused = false);
        match self.task(id).stage().clone() {
            Stage::Proposed => self.move_to(id, Stage::ToRun, "was accepted"),
            stage => self.move_to(id, stage, "was resumed"),
        }
    }
}
