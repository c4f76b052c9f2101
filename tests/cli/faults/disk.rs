//! Fills up the disk, which is a small tmpfs in a mount namespace of the test's own.

use std::fs;
use std::process::Command;

use super::trial::{Trial, native, try_each};
use super::{is_long, scenarios, seed};
use crate::support::{Finished, needs};

/// This variable is set in the process that runs on the small disk.
const INSIDE: &str = "PCC_TEST_SMALL_DISK";
const SIZE: u64 = 24 << 20;
const HINTS: &[&str] = &["free some", "has room"];

/// Returns whether this process has its scratch folders on the small disk. If not, it first runs
/// the current test again in a process that does.
fn is_on_a_small_disk() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    if needs::need(cfg!(target_os = "linux"), "Linux") && needs::provider("native") {
        let disk = tempfile::tempdir().unwrap();
        let mut rerun = Command::new("bwrap");
        rerun
            .args(["--dev-bind", "/", "/", "--size", &SIZE.to_string(), "--tmpfs"])
            .arg(disk.path());
        rerun.arg(std::env::current_exe().unwrap());
        rerun.args(["--exact", std::thread::current().name().unwrap()]);
        Finished::of(rerun.env(INSIDE, "1").env("TMPDIR", disk.path())).exits(0).says("1 passed");
    }
    false
}

/// Runs the command with only so many disk blocks free, checks the result, and returns whether it
/// succeeded.
fn try_with_room(trial: &mut Trial, blocks: usize) -> bool {
    trial.reset();
    let root = &trial.world.root;
    let filler = trial.world.root.join("filler");
    let disk = rustix::fs::statvfs(root).unwrap();
    fs::write(&filler, vec![1; (disk.f_bavail as usize - blocks) * disk.f_frsize as usize])
        .unwrap();
    let mut command = trial.command();
    // Some machines have their temporary files on the same disk, and some do not.
    if blocks % 2 == 1 {
        command.env("TMPDIR", root);
    }
    let finished = Finished::of(command.env("PCC_SANDBOX_MIN_FREE_DISK", "1k"));
    fs::remove_file(filler).unwrap();
    trial.check_result(&format!("{blocks} blocks free"), &finished, HINTS);
    finished.code == 0
}

#[test]
fn a_full_disk() {
    if !is_on_a_small_disk() {
        return;
    }
    try_each(scenarios::ALL, native, |trial| {
        assert!(!try_with_room(trial, 0), "{} needs no room", trial.scenario.name);
        let mut blocks = 0;
        let mut successes = 0;
        while successes < if is_long() { 4 } else { 1 } {
            let jitter = seed(&format!("{} {blocks}", trial.scenario.name));
            blocks += if is_long() { 1 + blocks / 100 } else { 6 + blocks + jitter % (6 + blocks) };
            successes += usize::from(try_with_room(trial, blocks));
        }
    });
}
