//! A disk that fills up: a small tmpfs, in a mount namespace of the test's own.

use std::fs;
use std::process::Command;

use super::trial::{Trial, native, try_each};
use super::{is_long, scenes, seed};
use crate::support::{Finished, needs};

const INSIDE: &str = "PCC_TEST_SMALL_DISK";
const SIZE: u64 = 24 << 20;
const HINTS: &[&str] = &["free some", "has room"];

/// False in the test's first process, which has by then run it again with its scratch folders on a small disk.
fn is_on_a_small_disk() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    if needs::need(cfg!(target_os = "linux"), "Linux") && needs::provider("native") {
        let disk = tempfile::tempdir().unwrap();
        let mut again = Command::new("bwrap");
        again
            .args(["--dev-bind", "/", "/", "--size", &SIZE.to_string(), "--tmpfs"])
            .arg(disk.path());
        again.arg(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]);
        Finished::of(again.env(INSIDE, "1").env("TMPDIR", disk.path())).exits(0).says("1 passed");
    }
    false
}

/// Whether the command succeeded with that many blocks free.
fn try_with_room(trial: &mut Trial, blocks: usize) -> bool {
    trial.start_again();
    let root = &trial.world.root;
    let filler = trial.world.root.join("filler");
    let disk = rustix::fs::statvfs(root).unwrap();
    fs::write(&filler, vec![1; (disk.f_bavail as usize - blocks) * disk.f_frsize as usize])
        .unwrap();
    let mut command = trial.command();
    // Some machines have their temporary files on the same disk, and some do not.
    command.envs((blocks % 2 == 1).then_some(("TMPDIR", root)));
    let ended = Finished::of(command.env("PCC_SANDBOX_MIN_FREE_DISK", "1k"));
    fs::remove_file(filler).unwrap();
    trial.judge(&format!("{blocks} blocks free"), &ended, HINTS);
    ended.code == 0
}

#[test]
fn a_full_disk() {
    if !is_on_a_small_disk() {
        return;
    }
    try_each(scenes::ALL, native, |trial| {
        assert!(!try_with_room(trial, 0), "{} needs no room", trial.scene.name);
        let mut blocks = 0;
        let mut successes = 0;
        while successes < if is_long() { 4 } else { 1 } {
            let chance = seed(&format!("{} {blocks}", trial.scene.name));
            blocks += if is_long() { 1 + blocks / 100 } else { 6 + blocks + chance % (6 + blocks) };
            successes += usize::from(try_with_room(trial, blocks));
        }
    });
}
