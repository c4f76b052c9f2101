//! Words for a task's agent that come after its prompt, such as an answer or review comments. They are stored with the
//! task until a run has come to its end with them, so a crash repeats them and never loses them. It does no I/O.

use serde::{Deserialize, Serialize};

use super::{Editor, Stage, Task, TaskId};

/// It is stored, so fields and variants are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    pub source: Source,
    /// The text as the agent gets it, with a placeholder for each secret.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The user's `send`.
    Message,
    /// The user's answer to the agent's question.
    Answer,
    /// The user's request for changes.
    Review,
    /// The findings of a second agent.
    Reviewer,
    /// A job that has failed on the task's pull request.
    Job,
    /// The comments on the task's pull request.
    Comments,
}

impl Source {
    /// Returns what the agent is given, in words for the user.
    pub fn description(self) -> &'static str {
        match self {
            Self::Message => "your message",
            Self::Answer => "your answer",
            Self::Review => "your comments",
            Self::Reviewer => "the reviewer's findings",
            Self::Job => "the log of a failed job",
            Self::Comments => "the comments on its pull request",
        }
    }
}

impl Task {
    /// Whether there are words for its agent that no run has been given.
    pub fn has_new_instructions(&self) -> bool {
        self.progress.instructions.len() > self.progress.instructions_given
    }
}

impl Editor<'_> {
    /// Stores words for a task's agent. The task goes back to that agent as soon as no step is under way.
    pub fn instruct(&mut self, id: TaskId, instruction: Instruction) {
        self.change(id, |progress| progress.instructions.push(instruction));
        if self.task(id).progress.step.is_none() {
            self.return_to_agent_if_instructed(id);
        }
    }

    pub(super) fn return_to_agent_if_instructed(&mut self, id: TaskId) {
        let task = self.task(id);
        let Some(newest) = task.progress.instructions.last() else { return };
        if !task.has_new_instructions() {
            return;
        }
        let words = newest.source.description();
        match task.stage() {
            Stage::ToRun | Stage::ToFix | Stage::Proposed | Stage::Cancelled(_) => {}
            Stage::ToCleanUp | Stage::Landed => self.warn_of_unread_instructions(id),
            _ => {
                self.change(id, |progress| {
                    progress.retries_used = 0;
                    progress.restarts = 0;
                    progress.repairs.count = 0;
                    progress.repairs.last_run = None;
                    progress.cut_short = None;
                });
                self.move_to(id, Stage::ToRun, &format!("goes back to its agent, with {words}"));
            }
        }
    }

    /// Warns if a task that has landed has words that no run was given.
    pub(super) fn warn_of_unread_instructions(&mut self, id: TaskId) {
        let task = self.task(id);
        if task.has_new_instructions()
            && let Some(newest) = task.progress.instructions.last()
        {
            let words = newest.source.description();
            self.warn(id, &[format!("it landed before its agent got {words}")]);
        }
    }

    /// Puts aside the instructions with which a run has come to its end.
    pub(super) fn put_aside_given_instructions(&mut self, id: TaskId) {
        self.change(id, |progress| {
            let count = std::mem::take(&mut progress.instructions_given);
            let given = progress.instructions.drain(..count.min(progress.instructions.len()));
            let is_from_people =
                |words: &Instruction| !matches!(words.source, Source::Reviewer | Source::Job);
            progress.earlier_instructions.extend(given.filter(is_from_people));
        });
    }
}
