//! What has been saved, and so must be found again. Work only ever adds lines, and no two lines are the same.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use crate::support::World;

pub const SESSIONS: [&str; 4] = ["ann", "bob", "cy", "dee"];
pub const NOTES: usize = 8;
pub const LINE: &str = "saved-line-";

pub struct Model {
    pub world: World,
    seed: u64,
    count: AtomicUsize,
    pub lines: Mutex<BTreeSet<String>>,
    pub commits: Mutex<BTreeSet<String>>,
    /// How long each command took when it last succeeded, so that blows fall within it on any machine.
    pub times: Mutex<HashMap<String, Duration>>,
    /// Git itself can overwrite an edit that comes between its look at a file and its writing of it. So a tracked
    /// file is edited only between git-pcc's commands, though before any has mended what a kill left.
    pub commands: RwLock<()>,
    history: Mutex<Vec<String>>,
}

impl Model {
    pub fn new(world: World, seed: u64) -> Self {
        for number in 0..NOTES {
            world.write(format!("notes/{number}"), "a first line\n".repeat(number * 500 + 1));
        }
        world.shell(&world.repo, "git config gc.auto 0; git add -A; git commit -qm Begin");
        SESSIONS[..2].iter().for_each(|name| drop(world.session(name, "true")));
        Self {
            world,
            seed,
            count: AtomicUsize::new(0),
            lines: Mutex::default(),
            commits: Mutex::default(),
            times: Mutex::default(),
            commands: RwLock::default(),
            history: Mutex::default(),
        }
    }

    pub fn new_line(&self) -> String {
        format!("{LINE}{:05}", self.count.fetch_add(1, Ordering::Relaxed))
    }

    pub fn record(&self, event: String) {
        self.history.lock().unwrap().push(event);
    }

    /// Keeps a copy of the world, which is all there is to go on when the timing cannot be repeated.
    #[track_caller]
    pub fn require(&self, is_so: bool, problem: impl FnOnce() -> String) {
        if !is_so {
            let root = &self.world.root;
            let history = self.history.lock().unwrap().join("\n");
            let copy = root.with_added_extension("failed");
            let _ = std::process::Command::new("cp").arg("-a").args([root, &copy]).status();
            panic!("{history}\nseed {}, kept in {}: {}", self.seed, copy.display(), problem());
        }
    }
}
