//! A clock that jumps, through libfaketime. As in a real jump, files keep their times and timers run on.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::scenes;
use super::trial::{Trial, native, try_each};
use crate::support::{Finished, World, needs, rows};

const BACK: &str = "-400d";
const AHEAD: &str = "+400d";

/// The library, and the semaphore that its processes share. That goes with the process that made it, which a detached
/// run would outlive, so a `faketime` of our own holds one until this program ends.
fn library() -> Option<&'static [String; 2]> {
    static HOLDER: LazyLock<Option<(Child, [String; 2])>> = LazyLock::new(|| {
        let mut faketime = Command::new("faketime");
        faketime.args(["-m", "-f", "+0", "sh", "-c", "printenv LD_PRELOAD FAKETIME_SHARED; cat"]);
        let mut holder = faketime.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut lines = BufReader::new(holder.stdout.take()?).lines();
        Some((holder, [lines.next()?.ok()?, lines.next()?.ok()?]))
    });
    needs::provide("faketime");
    let found = HOLDER.as_ref().map(|(_, values)| values);
    (needs::need(found.is_some(), "faketime") && needs::provider("native")).then_some(found?)
}

fn with_a_clock([library, shared]: &[String; 2]) -> World {
    let mut world = native();
    world.set("FAKETIME_SHARED", shared);
    set_clock(&world, "+0");
    world.set("LD_PRELOAD", library);
    world.set("FAKETIME_TIMESTAMP_FILE", world.root.join("clock"));
    for name in ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"] {
        world.set(name, "1");
    }
    world
}

fn set_clock(world: &World, offset: &str) {
    world.write(world.root.join("clock.new"), offset);
    std::fs::rename(world.root.join("clock.new"), world.root.join("clock")).unwrap();
}

#[test]
fn before_a_command_and_its_undoing() {
    let library = or_leave_out!(library());
    try_each(
        scenes::ALL,
        || with_a_clock(library),
        |trial| {
            let undo = |trial: &Trial| (trial.world.pcc(&["undo"]).code, trial.state());
            let undone = undo(trial);
            for offset in [BACK, AHEAD] {
                trial.start_again();
                set_clock(&trial.world, offset);
                let ended = trial.run();
                trial.judge(offset, &ended, &[]);
                assert_eq!(undo(trial), undone, "undo after {} at {offset}", trial.scene.name);
            }
        },
    );
}

#[test]
fn in_the_middle_of_a_run() {
    let library = or_leave_out!(library());
    for offset in [BACK, AHEAD] {
        let world = with_a_clock(library);
        world.start_paused(&[], "echo one > before", "echo two > after");
        set_clock(&world, offset);
        world.pcc(&["cleanup"]).exits(0);
        let run = world.release();
        assert_eq!(run["outcome"], "success", "{offset}");
        let changed = world.git(&["diff", "--name-only", "main...pcc/job"]);
        assert_eq!(changed, "after\nbefore", "{offset}: {run}");
        world.assert_no_sandbox();
    }
}

#[test]
fn the_last_run_is_the_last_whatever_its_date() {
    let world = with_a_clock(or_leave_out!(library()));
    world.sh(&[], "touch first").exits(0);
    set_clock(&world, BACK);
    world.sh(&[], "touch half; false").exits(1);
    let runs = world.pcc(&["sandbox", "list", "--all", "--json"]).exits(0).json();
    assert_eq!(rows(&runs["runs"], &["outcome"]), ["success", "failed"]);
    world.pcc(&["land", "--all"]).exits(1).says("its last run");
}

#[test]
fn a_message_arrives_after_the_clock_is_put_back() {
    let world = with_a_clock(or_leave_out!(library()));
    let ours = world.session("ours", "true");
    let theirs = world.home.join("theirs");
    world.git(&["worktree", "add", "-q", theirs.to_str().unwrap()]);
    set_clock(&world, BACK);
    for (name, folder) in [("ours", ours), ("theirs", theirs)] {
        world.pcc(&["send", name, "Still there?"]).exits(0);
        world.pcc_in(&folder, &["inbox"]).exits(0).says("Still there?");
    }
}

#[test]
fn cleanup_keeps_all_work_when_the_clock_leaps_ahead() {
    let world = with_a_clock(or_leave_out!(library()));
    world.session("committed", "git commit -q --allow-empty -m Work");
    world.session("dirty", "echo work > work");
    world.session("empty", "true");
    set_clock(&world, AHEAD);
    Finished::of(world.command("git-pcc").arg("cleanup")).exits(0);
    assert_eq!(world.names(), ["main", "committed", "dirty"]);
}
