//! The backlog: the tasks that a repository's agents are to do, and how far each has come. It starts nothing;
//! `pcc_workflow::scheduler` does that.
//!
//! - `task` defines a [`Task`], and this file the [`Backlog`] of all of them.
//! - `editor` is the only way to change those, and `stored` writes its changes to the journal.
//! - [`results`] says how the end of a run, a check or a landing changes a task, and [`holds`] what keeps a task from
//!   its next step. Like `editor`, they do no I/O, and are told the time.
//! - [`instructions`] sends a task back to its agent with further words, and [`following`] acts on the state of its pull
//!   request. They do no I/O either.
//! - [`add`] stores new tasks, and [`commands`] cancels, retries, pauses and resumes them.
//! - [`observe`] notices what has happened to the tasks' sessions by other means, with help from [`run_end`].
//!   `rollbacks` notices landed work that has been taken off its target.
//! - [`view`] puts a task's state into the words that every front end shows.

pub mod add;
pub mod commands;
mod editor;
pub mod following;
pub mod holds;
pub mod instructions;
pub mod observe;
pub mod results;
mod rollbacks;
pub mod run_end;
mod stored;
mod task;
pub mod view;

use std::collections::{BTreeMap, HashSet};

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, RunId, SessionName, spelling};
use serde::{Deserialize, Serialize};

use crate::state::sessions::Session;

pub use editor::Editor;
pub use stored::StoredBacklog;
pub use task::*;

/// All tasks of a repository, and what applies to them together.
#[derive(Clone, Default)]
pub struct Backlog {
    tasks: BTreeMap<TaskId, Task>,
    pub control: Control,
}

/// What applies to the whole backlog. It is stored, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    pub pause: Option<Pause>,
    /// The limits and orders that `work` was given. They hold until no task is left to work on, however often it is
    /// started again.
    pub limits: Option<Limits>,
    pub red_targets: Vec<RedTarget>,
    /// How many times `work` has ended in any other way than by being killed.
    pub endings: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// When `work` was first started with them.
    pub since: jiff::Timestamp,
    pub budget: Budget,
    pub max_concurrent: Option<u32>,
    /// The goal of the tasks that join the backlog.
    #[serde(default)]
    pub goal: Option<Goal>,
    /// The check, the options and the retries of the tasks that join the backlog.
    #[serde(default)]
    pub rules: Rules,
}

/// Why the backlog starts no agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    /// The user has paused it, so nothing is checked or landed either.
    ByUser,
    /// No agent can work, for this reason, such as a bad key or a spent budget. The next `work` tries again.
    Trouble(String),
}

/// A target that fails the check without any task's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedTarget {
    pub target: RefName,
    /// The commit that failed. The target counts as red until it has moved.
    pub commit: Oid,
    pub command: String,
}

impl Backlog {
    /// Returns the tasks in the order in which they were added.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &Task> + Clone {
        self.tasks.values()
    }

    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id)
    }

    /// Returns the newest task of this name. A name can be used again once its task has landed or was cancelled.
    pub fn named(&self, name: &str) -> Option<&Task> {
        self.tasks().rfind(|task| task.spec.name.as_str() == name)
    }

    /// Finds a task by its own name or its session's, or fails with a hint.
    pub fn find(&self, name: &str) -> Result<&Task> {
        let has_session = |task: &&Task| task.session().is_some_and(|own| own.as_str() == name);
        self.named(name).or_else(|| self.tasks().rfind(has_session)).ok_or_else(|| {
            let names = self.tasks().map(|task| task.spec.name.as_str());
            let hint = spelling::suggestion(name, names);
            Error::usage(format!("no task is named {name:?}"))
                .hint(hint.as_deref().unwrap_or("see `git pcc task list`"))
        })
    }

    /// Returns the newest task that has had a session of this name.
    pub fn with_session(&self, session: &SessionName) -> Option<&Task> {
        self.tasks().rfind(|task| task.session() == Some(session))
    }

    /// Returns the task whose session this is.
    pub fn of_session(&self, session: &Session) -> Option<&Task> {
        self.with_session(&session.name).filter(|task| task.has_session(session))
    }

    /// Returns the tasks that this one builds on and that have not landed, each as the list of its attempts. One that
    /// another of them builds on is left out, since that has its work.
    pub fn unlanded_parents(&self, task: &Task) -> Vec<Vec<&Task>> {
        let mut parents = Vec::new();
        for dependency in &task.spec.after {
            let Dependency::Task(ids) = dependency else { continue };
            let attempts: Vec<_> = ids.iter().filter_map(|id| self.get(*id)).collect();
            if !attempts.is_empty() && !attempts.iter().any(|attempt| attempt.stage().has_landed())
            {
                parents.push(attempts);
            }
        }
        parents.sort_by_key(|attempts| attempts[0].id);
        parents.dedup_by_key(|attempts| attempts[0].id);
        let ids: Vec<_> = parents.iter().map(|attempts| attempts[0].id).collect();
        parents.retain(|attempts| {
            let own = attempts[0].id;
            !ids.iter().any(|other| *other != own && self.builds_on(*other, own))
        });
        parents
    }

    pub fn name_of(&self, dependency: &Dependency) -> Option<SessionName> {
        match dependency {
            Dependency::Session(name) => Some(name.clone()),
            Dependency::Task(ids) => {
                let spec = &self.get(*ids.first()?)?.spec;
                Some(spec.attempt_of.as_ref().unwrap_or(&spec.name).clone())
            }
        }
    }

    /// Whether a chain of dependencies leads from one task to another.
    pub fn builds_on(&self, task: TaskId, other: TaskId) -> bool {
        let mut seen = HashSet::new();
        let mut to_visit = vec![task];
        while let Some(next) = to_visit.pop() {
            for dependency in self.get(next).iter().flat_map(|task| &task.spec.after) {
                let Dependency::Task(parents) = dependency else { continue };
                if parents.contains(&other) {
                    return true;
                }
                to_visit.extend(parents.iter().filter(|parent| seen.insert(**parent)));
            }
        }
        false
    }

    /// Whether the user has cancelled or paused a task, so that its present step is to be stopped.
    pub fn is_withdrawn(&self, task: &Task) -> bool {
        !task.stage().is_open() || task.progress.is_paused || self.is_paused_by_user()
    }

    pub fn is_paused_by_user(&self) -> bool {
        self.control.pause == Some(Pause::ByUser)
    }

    pub fn owned_by<'a>(&'a self, owner: &'a RunId) -> impl Iterator<Item = &'a Task> + Clone {
        self.tasks().filter(move |task| task.progress.owner.as_ref() == Some(owner))
    }
}
