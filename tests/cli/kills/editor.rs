//! An editor that keeps saving tracked files while the workers' commands run.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;

use super::model::{Model, SESSIONS};

const MAX_PAUSE_MS: u64 = 40;

/// Returns the tracked file that the editor has open in a session, or in `main`. It edits that file nowhere else.
pub fn diary_of(name: &str) -> String {
    format!("diaries/{name}")
}

impl Model {
    pub fn save_files_until(&self, is_over: &AtomicBool, mut rng: Rng) {
        while !is_over.load(Ordering::Relaxed) {
            let file = match SESSIONS.get(rng.usize(..=SESSIONS.len())) {
                Some(name) => self.world.worktree(name).join(diary_of(name)),
                None => self.world.repo.join(diary_of("main")),
            };
            // Plain git may overwrite a file that is saved while it runs, so the editor waits for that alone.
            let beside_commands = self.command_lock.read().unwrap();
            if rng.bool() {
                self.save(&file, self.new_line(), |text| append(&file, text));
            } else {
                self.save(&file, self.new_line(), |text| self.replace_by_rename(&file, text));
            }
            drop(beside_commands);
            std::thread::sleep(Duration::from_millis(rng.u64(..MAX_PAUSE_MS)));
        }
    }

    fn replace_by_rename(&self, file: &Path, added: &str) -> Option<()> {
        let draft = self.world.root.join("draft");
        fs::write(&draft, fs::read_to_string(file).ok()? + added).ok()?;
        fs::rename(&draft, file).ok()
    }
}

pub fn append(file: &Path, text: &str) -> Option<()> {
    File::options().append(true).open(file).ok()?.write_all(text.as_bytes()).ok()
}
