//! Makes the clock jump, through libfaketime. As in a real jump, files keep their times and timers
//! run on.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::scenarios;
use super::trial::{Trial, native, try_each};
use crate::support::{Finished, World, needs, rows};

const BACK: &str = "-400d";
const AHEAD: &str = "+400d";

/// The values of the environment variables that load libfaketime.
struct Faketime {
    library: String,
    /// The name of the semaphore that its processes share.
    semaphore: String,
    /// The semaphore is deleted when the process that made it exits, and a detached run would
    /// outlive that. So this `faketime` process holds it until the tests end.
    _holder: Child,
}

/// Returns libfaketime's settings, or `None` if the machine lacks it or the native provider.
fn faketime() -> Option<&'static Faketime> {
    static FAKETIME: LazyLock<Option<Faketime>> = LazyLock::new(|| {
        let mut command = Command::new("faketime");
        command.args(["-m", "-f", "+0", "sh", "-c", "printenv LD_PRELOAD FAKETIME_SHARED; cat"]);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut lines = BufReader::new(holder.stdout.take()?).lines();
        let library = lines.next()?.ok()?;
        let semaphore = lines.next()?.ok()?;
        Some(Faketime { library, semaphore, _holder: holder })
    });
    needs::provide("faketime");
    if !needs::need(FAKETIME.is_some(), "faketime") || !needs::provider("native") {
        return None;
    }
    FAKETIME.as_ref()
}

fn world_with_fake_clock(faketime: &Faketime) -> World {
    let mut world = native();
    world.set("FAKETIME_SHARED", &faketime.semaphore);
    set_clock(&world, "+0");
    world.set("LD_PRELOAD", &faketime.library);
    world.set("FAKETIME_TIMESTAMP_FILE", world.root.join("clock"));
    for name in ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"] {
        world.set(name, "1");
    }
    world
}

/// Sets how far the clock is from the real time. The file is renamed into place, so that no process
/// reads half of it.
fn set_clock(world: &World, offset: &str) {
    world.write(world.root.join("clock.new"), offset);
    std::fs::rename(world.root.join("clock.new"), world.root.join("clock")).unwrap();
}

#[test]
fn before_a_command_and_its_undoing() {
    let faketime = or_leave_out!(faketime());
    try_each(
        scenarios::ALL,
        || world_with_fake_clock(faketime),
        |trial| {
            let undo = |trial: &Trial| (trial.world.pcc(&["undo"]).code, trial.state());
            let undone = undo(trial);
            for offset in [BACK, AHEAD] {
                trial.reset();
                set_clock(&trial.world, offset);
                let finished = trial.run();
                trial.check_result(offset, &finished, &[]);
                assert_eq!(undo(trial), undone, "undo after {} at {offset}", trial.scenario.name);
            }
        },
    );
}

#[test]
fn in_the_middle_of_a_run() {
    let faketime = or_leave_out!(faketime());
    for offset in [BACK, AHEAD] {
        let world = world_with_fake_clock(faketime);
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
    let world = world_with_fake_clock(or_leave_out!(faketime()));
    world.sh(&[], "touch first").exits(0);
    set_clock(&world, BACK);
    world.sh(&[], "touch half; false").exits(1);
    let runs = world.pcc(&["sandbox", "list", "--all", "--json"]).exits(0).json();
    assert_eq!(rows(&runs["runs"], &["outcome"]), ["success", "failed"]);
    world.pcc(&["land", "--all"]).exits(1).says("its last run");
}

#[test]
fn a_message_arrives_after_the_clock_is_put_back() {
    let world = world_with_fake_clock(or_leave_out!(faketime()));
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
    let world = world_with_fake_clock(or_leave_out!(faketime()));
    world.session("committed", "git commit -q --allow-empty -m Work");
    world.session("dirty", "echo work > work");
    world.session("empty", "true");
    set_clock(&world, AHEAD);
    Finished::of(world.command("git-pcc").arg("cleanup")).exits(0);
    assert_eq!(world.names(), ["main", "committed", "dirty"]);
}
