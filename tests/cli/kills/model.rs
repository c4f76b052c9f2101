//! Records the work that has been saved, and that must therefore be found after any kill. Work only
//! ever adds lines, and no two lines are the same.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use super::editor::diary_of;
use crate::support::{World, ignore_failure};

/// The names of the sessions that workers use. The first two exist from the start.
pub const SESSIONS: [&str; 4] = ["ann", "bob", "cy", "dee"];
/// How many tracked files there are under `notes/`, which all workers edit.
pub const NOTE_FILES: usize = 8;
/// The start of every line that a worker writes. A unique number follows it.
pub const LINE_PREFIX: &str = "saved-line-";

/// The world of one seed, and what its workers have done in it.
pub struct Model {
    pub world: World,
    seed: u64,
    next_line_number: AtomicUsize,
    /// The lines that are known to have been written to a file.
    pub lines: Mutex<BTreeSet<String>>,
    /// The ids of the commits that workers have made.
    pub commits: Mutex<BTreeSet<String>>,
    /// The files that workers have made, with their whole paths.
    pub files: Mutex<BTreeSet<PathBuf>>,
    /// The names of files that a plain commit took along from a move that git-pcc had under way in that checkout. If that
    /// move is rolled back before git has moved its branch, the file is in the commit and not in the checkout.
    pub files_taken_along: Mutex<BTreeSet<String>>,
    /// The names of the tasks that are known to have been stored.
    pub tasks: Mutex<Vec<String>>,
    /// How long each command took when it last succeeded, so that kills fall within its run time on
    /// any machine.
    pub durations: Mutex<HashMap<String, Duration>>,
    /// Each git-pcc command holds this for reading, and an edit of a shared note holds it for
    /// writing, since git itself can overwrite an edit that comes between checking a file and
    /// writing it. An edit can still come before any command has recovered from a kill.
    pub command_lock: RwLock<()>,
    /// The log of events that a failure prints.
    history: Mutex<Vec<String>>,
}

impl Model {
    pub fn new(world: World, seed: u64) -> Self {
        for number in 0..NOTE_FILES {
            world.write(format!("notes/{number}"), "a first line\n".repeat(number * 500 + 1));
        }
        for name in SESSIONS.into_iter().chain(["main"]) {
            world.write(diary_of(name), "a first line\n");
        }
        world.shell(&world.repo, "git config gc.auto 0; git add -A; git commit -qm Begin");
        for name in &SESSIONS[..2] {
            world.session(name, "true");
        }
        Self {
            world,
            seed,
            next_line_number: AtomicUsize::new(0),
            lines: Mutex::default(),
            commits: Mutex::default(),
            files: Mutex::default(),
            files_taken_along: Mutex::default(),
            tasks: Mutex::default(),
            durations: Mutex::default(),
            command_lock: RwLock::default(),
            history: Mutex::default(),
        }
    }

    /// Returns a line that has not been used before.
    pub fn new_line(&self) -> String {
        format!("{LINE_PREFIX}{:05}", self.next_line_number.fetch_add(1, Ordering::Relaxed))
    }

    pub fn record(&self, event: String) {
        self.history.lock().unwrap().push(event);
    }

    /// Fails the test unless the condition holds. A copy of the world is kept, since the timing
    /// cannot be repeated.
    #[track_caller]
    pub fn require(&self, condition: bool, problem: impl FnOnce() -> String) {
        if !condition {
            let root = &self.world.root;
            let history = self.history.lock().unwrap().join("\n");
            let copy = root.with_added_extension("failed");
            let copied = std::process::Command::new("cp").arg("-a").args([root, &copy]).status();
            ignore_failure(copied, "the problem below matters more than the copy");
            panic!("{history}\nseed {}, kept in {}: {}", self.seed, copy.display(), problem());
        }
    }
}
