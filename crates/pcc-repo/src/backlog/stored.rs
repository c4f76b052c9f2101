//! Keeps a backlog in step with its journal. Each line of the journal is a list of changes that count all or not at
//! all. Any number of processes may read and write it.

use std::collections::HashSet;
use std::ops::Deref;

use jiff::SignedDuration;
use pcc_core::Clock;
use pcc_core::error::Result;
use pcc_store::{BacklogDir, Journal};

use super::editor::{Change, Editor};
use super::{Backlog, Dependency, HistoryEntry, Task, TaskId};
use crate::project::Project;

/// How long the history of a task that has landed or was cancelled is kept.
const RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The journal is written anew once it has this many more lines than the backlog has tasks.
const MAX_SPARE_LINES: usize = 200;

/// A backlog as it was last read from the journal.
pub struct StoredBacklog {
    pub dir: BacklogDir,
    clock: Clock,
    journal: Journal,
    backlog: Backlog,
    /// The history that has been added by any process since the backlog was opened, and has not been taken yet.
    new_history: Vec<(TaskId, HistoryEntry)>,
    has_changed: bool,
}

impl Deref for StoredBacklog {
    type Target = Backlog;

    fn deref(&self) -> &Backlog {
        &self.backlog
    }
}

impl StoredBacklog {
    /// Reads the backlog, which is empty if there is none. It creates nothing.
    pub fn open(project: &Project) -> Result<Self> {
        let dir = project.state.backlog_dir();
        let mut stored = Self {
            journal: dir.journal(),
            dir,
            clock: project.state.clock().clone(),
            backlog: Backlog::default(),
            new_history: Vec::new(),
            has_changed: false,
        };
        stored.refresh()?;
        Ok(stored)
    }

    /// Reads what other processes have changed.
    pub fn refresh(&mut self) -> Result<()> {
        let new = self.journal.read_new::<Vec<Change>>()?;
        let changes: Vec<Change> = new.lines.into_iter().flatten().collect();
        if new.replace_earlier {
            self.backlog = Backlog::default();
            self.has_changed = true;
        } else {
            self.remember(&changes);
        }
        for change in &changes {
            self.backlog.apply(change);
        }
        Ok(())
    }

    fn remember(&mut self, changes: &[Change]) {
        self.has_changed |= !changes.is_empty();
        for change in changes {
            if let Change::Note(id, entry) = change {
                self.new_history.push((*id, entry.clone()));
            }
        }
    }

    pub fn take_new_history(&mut self) -> Vec<(TaskId, HistoryEntry)> {
        std::mem::take(&mut self.new_history)
    }

    /// Returns whether any process has changed the backlog since the last call.
    pub fn take_change_flag(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Changes the newest state of the backlog, while no other process can. If `edit` fails, nothing is stored.
    pub fn update<T>(&mut self, edit: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let lock = self.dir.lock_journal()?;
        self.refresh()?;
        let mut editor = Editor::new(&mut self.backlog, self.clock.now());
        let mut result = edit(&mut editor);
        let changes = editor.changes;
        if changes.is_empty() {
            return result;
        }
        result = result.and_then(|value| self.journal.append(&changes, &lock).map(|()| value));
        if result.is_ok() {
            self.remember(&changes);
        } else {
            // The copy in memory has changes that the journal lacks.
            self.journal.forget();
        }
        result
    }

    /// Returns the backlog for changes that are only shown, and never stored.
    pub fn into_backlog(self) -> Backlog {
        self.backlog
    }

    /// Writes a long journal anew, with one line for each task. Of the tasks that were closed long ago, only those stay
    /// that a task file or another task may refer to.
    pub fn compact(&mut self) -> Result<()> {
        let lock = self.dir.lock_journal()?;
        self.refresh()?;
        if self.journal.line_count() < self.tasks.len() + MAX_SPARE_LINES {
            return Ok(());
        }
        let mut needed: HashSet<TaskId> =
            self.tasks.keys().next_back().copied().into_iter().collect();
        for dependency in self.tasks().flat_map(|task| &task.spec.after) {
            if let Dependency::Task(ids) = dependency {
                needed.extend(ids);
            }
        }

        let now = self.clock.now();
        let mut lines = vec![vec![Change::Control(self.control.clone().into())]];
        for Task { id, spec, progress, history } in self.tasks() {
            let is_old = progress.stage.is_closed()
                && history.last().is_none_or(|entry| now.duration_since(entry.at) > RETENTION);
            if is_old && spec.file.is_none() && !needed.contains(id) {
                continue;
            }
            let mut line = vec![
                Change::Spec(*id, Box::new(spec.clone())),
                Change::Progress(*id, Box::new(progress.clone())),
            ];
            if !is_old {
                line.extend(history.iter().map(|entry| Change::Note(*id, entry.clone())));
            }
            lines.push(line);
        }
        self.journal.replace(&lines, &lock)?;
        self.refresh()
    }
}
