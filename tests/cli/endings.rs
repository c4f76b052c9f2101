//! However a run ends, its work is kept and its sandbox is removed.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::support::http::Server;
use crate::support::model::{Turn, bash};
use crate::support::{World, assert_has, eventually, ignore_failure, remove_file_if_present};

on_each_provider!(
    a_timeout,
    ctrl_c,
    sandbox_kill,
    out_of_memory,
    an_agent_crash,
    kill_9_and_cleanup,
    a_command_that_kills_the_guest,
    a_command_that_freezes_the_guest_and_ignores_the_interrupt,
);

const WORK: &str =
    "echo one > committed && git add committed && git commit -qm Work && echo two > dirty";
const RUN: [&str; 6] = ["sandbox", "--json", "--name", "job", "--prompt", "Go"];

/// Sets up an agent that commits, leaves a dirty file and a daemon, and then runs `last`.
fn working_agent(world: &mut World, last: &str) -> Option<Server> {
    let daemon = format!("setsid {} >/dev/null 2>&1 &", world.endless());
    world.agent(vec![
        bash(format!("{WORK}; {daemon}")),
        bash(format!(": last step; {last}")),
        Turn::Say("Done."),
    ])
}

fn stalling_agent(world: &mut World) -> Option<Server> {
    let last = world.endless();
    working_agent(world, &last)
}

fn stalled_command(world: &World) -> std::process::Child {
    let script = format!("{WORK}; echo ready; {}", world.endless());
    let child = world.spawn(&["sandbox", "--name", "job", "--", "sh", "-c", &script]);
    world.wait_for_log("job", "ready\n");
    child
}

#[track_caller]
fn assert_kept(world: &World, run: &Value, outcome: &str) {
    assert_eq!(run["outcome"], outcome, "{run:#}");
    assert_eq!(world.git(&["log", "-1", "--format=%s", "pcc/job^"]), "Work");
    assert_eq!(std::fs::read_to_string(world.worktree("job").join("dirty")).unwrap(), "two\n");
    assert_eq!(world.git_in(&world.worktree("job"), &["status", "--porcelain"]), "");
    assert_eq!(world.pcc(&["sandbox", "list", "--json"]).run()["outcome"], outcome);
    world.assert_no_sandbox();
}

fn a_timeout(mut world: World) {
    let _server = or_leave_out!(stalling_agent(&mut world));
    let run = world.pcc(&[&RUN[..], &["--timeout", "18s"]].concat()).exits(1);
    assert_has(&run.stderr, "9s have passed; the run stops in 9s");
    assert_has(&run.stderr, "15s have passed; the run stops in 3s");
    assert_kept(&world, &run.run(), "timeout");
}

fn ctrl_c(mut world: World) {
    let _server = or_leave_out!(stalling_agent(&mut world));
    let child = world.spawn(&RUN);
    world.wait_for_log("job", "last step");
    // Ctrl-C is pressed again and again while the work is being saved, as an impatient user would.
    eventually("the run ends", || {
        let sent = kill_process_group(Pid::from_child(&child), Signal::INT);
        ignore_failure(sent, "the run may have ended");
        std::fs::metadata(world.root.join("stdout")).unwrap().len() > 0
    });
    let run = world.wait(child).exits(1).run();
    assert_eq!(run["resumable"], true);
    assert_kept(&world, &run, "interrupted");
}

fn sandbox_kill(mut world: World) {
    let _server = or_leave_out!(stalling_agent(&mut world));
    assert_eq!(world.pcc(&[&RUN[..], &["--detach"]].concat()).exits(0).run()["outcome"], "running");
    world.wait_for_log("job", "last step");
    assert_kept(&world, &world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run(), "killed");
    world.pcc(&["sandbox-kill", "--session-id", "job"]).exits(0).says("already ended");
}

fn out_of_memory(mut world: World) {
    // Each of these processes is smaller than the agent, so the agent is what gets killed.
    let hogs =
        "for n in $(seq 30); do perl -e '$all .= \"x\" x 1e6 for 1..20; sleep 60' & done; wait";
    let _server = or_leave_out!(working_agent(&mut world, hogs));
    let run = world.pcc(&[&RUN[..], &["--memory", "400m"]].concat()).exits(1).says("--memory");
    assert_kept(&world, &run.run(), "out_of_memory");
}

fn an_agent_crash(mut world: World) {
    let _server = or_leave_out!(working_agent(&mut world, "kill -9 $PPID"));
    assert_kept(&world, &world.pcc(&RUN).exits(1).run(), "crashed");
}

fn kill_9_and_cleanup(mut world: World) {
    let server = or_leave_out!(stalling_agent(&mut world));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "200ms");
    let child = world.spawn(&RUN);
    world.wait_for_log("job", "last step");
    world.wait_for_checkpoint("dirty");
    world.pcc(&["cleanup"]).exits(0).says("Nothing to clean up");

    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    world.wait(child);

    eventually("the sandbox's programs stop", || world.processes().is_empty());
    assert_eq!(world.pcc(&["sandbox", "list", "--json"]).run()["state"], "orphaned");
    world.pcc(&RUN).refuses("was interrupted").says("git pcc cleanup");
    world.pcc(&["cleanup", "--dry-run"]).exits(0).says("Would recover job");
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), world.git(&["rev-parse", "main"]));
    assert_kept(&world, &world.pcc(&["cleanup", "--json"]).exits(0).run(), "recovered");
    assert_eq!(server.requests().len(), 2);
    world.pcc(&["sandbox", "resume", "job", "--prompt", "Go on"]).exits(0).says("Done.");
}

fn a_command_that_kills_the_guest(world: World) {
    let run =
        world.sh(&["--json"], &format!("{WORK}; kill -9 $PPID; {}", world.endless())).exits(1);
    assert_kept(&world, &run.run(), "crashed");
}

fn a_command_that_freezes_the_guest_and_ignores_the_interrupt(world: World) {
    world
        .sh(
            &["--detach"],
            &format!(
                "{WORK}; trap '' INT; echo ready; sleep 1; kill -STOP $PPID; {}",
                world.endless()
            ),
        )
        .exits(0);
    eventually("the guest is frozen", || {
        world.processes().iter().any(|line| line.starts_with("sh -c while"))
    });
    assert_kept(&world, &world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run(), "killed");
}

#[test]
fn a_failing_command_keeps_its_work_and_its_status() {
    let world = or_leave_out!(World::on("native"));
    let run = world.sh(&["--json"], &format!("{WORK}; exit 7")).exits(1).run();
    assert_eq!(run["exit_code"], 7);
    assert_kept(&world, &run, "failed");
    assert_eq!(
        world.pcc(&["sandbox", "--json", "--", "no-such-program"]).exits(1).run()["exit_code"],
        127
    );
}

#[test]
fn a_nearly_full_disk_stops_the_run() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_MIN_FREE_DISK", "900t");
    assert_eq!(world.sh(&["--json"], &world.endless()).exits(1).run()["outcome"], "disk_full");
}

#[test]
fn kill_9_at_any_moment_loses_nothing_and_leaves_nothing() {
    let world = or_leave_out!(World::on("native"));
    let began = std::time::Instant::now();
    world.sh(&[], WORK).exits(0);
    let whole_run = began.elapsed();
    for step in 0..24 {
        let name = format!("job{step}");
        let child = world.spawn(&[
            "sandbox",
            "--name",
            &name,
            "--",
            "sh",
            "-c",
            &format!("{WORK}; echo written"),
        ]);
        std::thread::sleep(whole_run * step / 20);
        let sent = kill_process(Pid::from_child(&child), Signal::KILL);
        ignore_failure(sent, "the run may have ended");
        let was_written = world.wait(child).stdout.contains("written");
        eventually("its git has finished", || world.processes().is_empty());
        world.pcc(&["cleanup"]).exits(0);
        world.assert_no_sandbox();
        // Whatever state the kill left the session in, another run must work in it.
        let check = if was_written {
            "test -e README.md -a -e committed -a -e dirty"
        } else {
            "test -e README.md"
        };
        world.pcc(&["sandbox", "--name", &name, "--", "sh", "-c", check]).exits(0);
        assert_eq!(world.git_in(&world.worktree(&name), &["status", "--porcelain"]), "");
    }
    assert_eq!(world.git(&["branch", "--list", "pcc/*"]).lines().count(), 25);
    world.git(&["fsck", "--strict"]);
}

#[test]
fn work_is_recovered_without_the_database() {
    let world = or_leave_out!(World::on("native"));
    let child = stalled_command(&world);
    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    world.wait(child);
    for file in ["state.db", "state.db-wal", "state.db-shm"] {
        remove_file_if_present(world.repo.join(".git/pcc").join(file));
    }
    assert_kept(
        &world,
        &world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run(),
        "recovered",
    );
}

#[test]
fn a_reader_that_never_reads_does_not_hold_up_the_saving() {
    let world = or_leave_out!(World::on("native"));
    let mut command = world.command("git-pcc");
    command.args(["sandbox", "--name", "job", "--", "sh", "-c", &format!("{WORK}; yes")]);
    let mut child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    world.wait_for_log("job", "y\ny\n");
    assert_kept(&world, &world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run(), "killed");
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_closed_pipe_stops_a_command() {
    let world = or_leave_out!(World::on("native"));
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = world.command("git-pcc");
    command
        .args(["sandbox", "--name", "job", "--", "sh", "-c", &format!("{WORK}; yes")])
        .stdout(closed);
    crate::support::Finished::of(&mut command).exits(1);
    assert_kept(&world, &world.pcc(&["sandbox", "list", "--json"]).run(), "interrupted");
}

#[test]
fn ctrl_z_does_not_take_the_run_out_of_reach() {
    let world = or_leave_out!(World::on("native"));
    let child = stalled_command(&world);
    kill_process(Pid::from_child(&child), Signal::TSTP).unwrap();
    world.wait_for_log("job", "cannot be suspended");
    assert_kept(&world, &world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run(), "killed");
    world.wait(child).exits(1);
}
