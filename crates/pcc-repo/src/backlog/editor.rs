//! Changes a backlog in memory, and keeps a list of the changes for the journal. It does no I/O.

use std::ops::Deref;

use jiff::Timestamp;
use pcc_core::terminal::excerpt;
use serde::{Deserialize, Serialize};

use super::{Backlog, Control, HistoryEntry, Progress, Stage, Task, TaskId, TaskSpec};

const MAX_NOTE_CHARS: usize = 1000;

/// One change, as the journal stores it. Variants are only ever added.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    /// Adds a task, or replaces what it asks for.
    Spec(TaskId, Box<TaskSpec>),
    Progress(TaskId, Box<Progress>),
    Note(TaskId, HistoryEntry),
    Control(Box<Control>),
}

impl Backlog {
    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::Spec(id, spec) => {
                let spec = TaskSpec::clone(spec);
                match self.tasks.get_mut(id) {
                    Some(task) => task.spec = spec,
                    None => {
                        let progress = Progress::default();
                        self.tasks
                            .insert(*id, Task { id: *id, spec, progress, history: Vec::new() });
                    }
                }
            }
            Change::Progress(id, progress) => {
                if let Some(task) = self.tasks.get_mut(id) {
                    task.progress = Progress::clone(progress);
                }
            }
            Change::Note(id, entry) => {
                if let Some(task) = self.tasks.get_mut(id) {
                    task.history.push(entry.clone());
                }
            }
            Change::Control(control) => self.control = Control::clone(control),
        }
    }
}

/// A backlog that is being changed at one moment. Reading it shows the changes so far.
pub struct Editor<'a> {
    backlog: &'a mut Backlog,
    pub now: Timestamp,
    pub(super) changes: Vec<Change>,
}

impl Deref for Editor<'_> {
    type Target = Backlog;

    fn deref(&self) -> &Backlog {
        self.backlog
    }
}

impl<'a> Editor<'a> {
    pub fn new(backlog: &'a mut Backlog, now: Timestamp) -> Self {
        Self { backlog, now, changes: Vec::new() }
    }

    fn record(&mut self, change: Change) {
        self.backlog.apply(&change);
        self.changes.push(change);
    }

    /// Returns a task whose id has come from this backlog.
    ///
    /// # Panics
    /// If there is no such task.
    pub fn task(&self, id: TaskId) -> &Task {
        &self.backlog.tasks[&id]
    }

    pub fn add(&mut self, spec: TaskSpec) -> TaskId {
        let id = TaskId(self.tasks.last_key_value().map_or(1, |(last, _)| last.0 + 1));
        self.record(Change::Spec(id, Box::new(spec)));
        id
    }

    pub fn change_spec(&mut self, id: TaskId, change: impl FnOnce(&mut TaskSpec)) {
        let mut spec = self.task(id).spec.clone();
        change(&mut spec);
        if spec != self.task(id).spec {
            self.record(Change::Spec(id, Box::new(spec)));
        }
    }

    pub fn change(&mut self, id: TaskId, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.task(id).progress.clone();
        change(&mut progress);
        if progress == self.task(id).progress {
            return;
        }
        // Only the last of a task's successive states needs to be stored.
        self.changes.pop_if(|last| matches!(last, Change::Progress(other, _) if *other == id));
        self.record(Change::Progress(id, Box::new(progress)));
    }

    /// Moves a task to a stage, which ends any delay, and adds the note to its history.
    pub fn move_to(&mut self, id: TaskId, stage: Stage, note: &str) {
        self.change(id, |progress| {
            progress.stage = stage;
            progress.delay = None;
            progress.notified_of = None;
        });
        self.note(id, note);
        if self.task(id).stage().has_landed() {
            self.warn_of_unread_instructions(id);
        }
    }

    /// Adds a line to a task's history.
    pub fn note(&mut self, id: TaskId, text: &str) {
        let text = excerpt(&join_lines(text), MAX_NOTE_CHARS);
        self.record(Change::Note(id, HistoryEntry { at: self.now, text }));
    }

    pub fn change_control(&mut self, change: impl FnOnce(&mut Control)) {
        let mut control = self.control.clone();
        change(&mut control);
        if control != self.control {
            self.record(Change::Control(control.into()));
        }
    }
}

/// Makes one line of several, with punctuation between them where they have none.
fn join_lines(text: &str) -> String {
    let mut joined = String::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if joined.ends_with(['.', ':', ';', ',', '?', '!']) {
            joined += " ";
        } else if !joined.is_empty() {
            joined += if line.starts_with(char::is_uppercase) { ". " } else { "; " };
        }
        joined += line;
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::join_lines;

    #[test]
    fn the_lines_of_a_note_do_not_run_together() {
        assert_eq!(
            join_lines("it conflicts in:\n  c.txt\na resolution failed\n\nIts agent gave up"),
            "it conflicts in: c.txt; a resolution failed. Its agent gave up"
        );
    }
}
