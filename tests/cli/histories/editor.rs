//! An editor that keeps saving a file while a command runs.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::model::Fate;
use super::oracle::Mark;

/// The file that the editor saves. No commit changes it, so no command needs to rewrite it. That
/// matters because git itself can overwrite an edit to a file that it is checking out.
pub const FILE: &str = "notes.txt";
const PAUSE: Duration = Duration::from_millis(3);

/// Runs `command`, and from `delay` on appends numbered lines to the file. Returns those lines too, each with its fate.
pub fn save_during<T>(
    file: &Path,
    prefix: &str,
    delay: Duration,
    command: impl FnOnce() -> T,
) -> (T, Vec<(Mark, Fate)>) {
    let has_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let editor = scope.spawn(|| {
            let mut saved = Vec::new();
            thread::sleep(delay);
            while !has_ended.load(Ordering::Relaxed) {
                let mark = format!("{prefix}-{}", saved.len());
                // The folder is gone while, and after, its session is removed.
                if let Ok(mut opened) = File::options().append(true).open(file) {
                    opened.write_all(format!("{mark}\n").as_bytes()).unwrap();
                    // If the folder was moved away between the opening and the writing, the save may have missed it.
                    saved.push((mark, if file.exists() { Fate::Wanted } else { Fate::Undecided }));
                }
                thread::sleep(PAUSE);
            }
            saved
        });
        let result = command();
        has_ended.store(true, Ordering::Relaxed);
        (result, editor.join().unwrap())
    })
}
