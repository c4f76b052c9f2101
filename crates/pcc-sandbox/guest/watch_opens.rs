//! Finds out which of a list of files and folders no process opens for a while.
//!
//! The host sends the paths, each followed by a NUL, and then one more NUL. The guest answers `wire::WATCHING`, and
//! watches until its input is closed. Then it prints a byte for each path: `wire::UNOPENED` if it is sure that nothing
//! opened the file, or any file below the folder, and `wire::MAYBE_OPENED` if not.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::best_effort::BestEffort;
use crate::os::inotify::{Inotify, O_NONBLOCK, WatchId};
use crate::wire;

/// A file or a folder that needs a watch.
struct Target {
    /// The place in the host's list of the path that it belongs to.
    position: usize,
    path: PathBuf,
    /// A file whose opening must fire the watch: the file itself, or one in the folder.
    test_file: PathBuf,
}

pub fn run() -> io::Result<()> {
    let paths = read_paths()?;
    // Listing a folder opens it, so all are listed before the first watch is added.
    let mut targets = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        find_targets(position, path, &mut targets)?;
    }
    let mut inotify = Inotify::new()?;
    let mut watches: Vec<(WatchId, Target)> = Vec::new();
    for target in targets {
        watches.push((inotify.watch(&target.path)?, target));
    }
    print(&[wire::WATCHING])?;

    inotify.collect_events_until_readable(&io::stdin())?;
    let (fired, silent): (Vec<_>, Vec<_>) =
        watches.iter().partition(|(watch, _)| inotify.has_fired(*watch));
    let mut answers = vec![wire::UNOPENED; paths.len()];
    for (_, target) in fired {
        answers[target.position] = wire::MAYBE_OPENED;
    }

    // Some file systems accept a watch and report nothing, so silence counts only if the watch fires when it is tried.
    for (watch, target) in silent {
        // The flag is for a named pipe that may have taken the file's place, which would make this wait for ever.
        let opened = OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(&target.test_file);
        opened.ignore_failure("the watch then stays silent");
        inotify.collect_events()?;
        if !inotify.has_fired(*watch) {
            answers[target.position] = wire::MAYBE_OPENED;
        }
    }
    print(&answers)
}

fn read_paths() -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in io::stdin().lock().split(0) {
        let path = path?;
        if path.is_empty() {
            return Ok(paths);
        }
        paths.push(OsString::from_vec(path).into());
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Adds a file itself to `targets`. For a folder, it adds each folder in that tree that has a file.
fn find_targets(position: usize, path: &Path, targets: &mut Vec<Target>) -> io::Result<()> {
    if !fs::metadata(path)?.is_dir() {
        targets.push(Target { position, path: path.to_owned(), test_file: path.to_owned() });
        return Ok(());
    }
    let mut any_file = None;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            find_targets(position, &entry.path(), targets)?;
        } else if entry.file_type()?.is_file() {
            any_file = Some(entry.path());
        } else {
            return Err(io::Error::other("a folder with links or special files cannot be watched"));
        }
    }
    if let Some(test_file) = any_file {
        targets.push(Target { position, path: path.to_owned(), test_file });
    }
    Ok(())
}

fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()
}
