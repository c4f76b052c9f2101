//! Tests that a command's stdout is passed on exactly, unless it goes to a terminal.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Output, Stdio};

use crate::support::{Finished, Terminal, World, assert_has, eventually};

on_each_provider!(every_byte_arrives, a_slow_reader_gets_the_end);

const AWKWARD: &[u8] = b"a,b\r\n1,caf\xe9\r\n\x1b[31mred\x1b]0;title\x07\x00\xff no final newline";

fn output(world: &World, args: &[&str]) -> Output {
    world.command("git-pcc").arg("sandbox").args(args).output().unwrap()
}

fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn commit_data(world: &World, bytes: &[u8]) {
    world.write("data", bytes);
    world.git(&["add", "data"]);
    world.git(&["commit", "-qm", "Add data"]);
}

fn every_byte_arrives(world: World) {
    let bytes = [&random_bytes(5 << 20), AWKWARD].concat();
    commit_data(&world, &bytes);
    let run = output(&world, &["--name=job", "--", "cat", "data"]);
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    assert!(run.stdout == bytes, "{} of {} bytes", run.stdout.len(), bytes.len());
    let log = world.pcc(&["sandbox", "logs", "job"]).exits(0).says("no final newline");
    assert!(!log.stdout.contains('\x1b'));
}

fn a_slow_reader_gets_the_end(world: World) {
    // This is more than a pipe holds, and little enough for the command to end before any is read.
    let bytes = random_bytes(400 << 10);
    commit_data(&world, &bytes);
    let mut command = world.command("git-pcc");
    command.args(["sandbox", "--", "cat", "data"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut run = command.spawn().unwrap();
    eventually("the run has ended", || {
        world.pcc(&["sandbox", "list", "--json"]).run()["outcome"] == "success"
    });
    let mut received = Vec::new();
    run.stdout.take().unwrap().read_to_end(&mut received).unwrap();
    assert!(run.wait().unwrap().success());
    assert!(received == bytes, "{} of {} bytes", received.len(), bytes.len());
}

#[test]
fn a_terminal_gets_cleaned_text() {
    let world = or_leave_out!(World::on("native"));
    commit_data(&world, AWKWARD);
    let mut command = world.command("git-pcc");
    let mut terminal = Terminal::run(command.args(["sandbox", "--", "cat", "data"]), 24, 80);
    terminal.wait_for("succeeded");
    assert_has(&terminal.raw(), "no final newline");
    assert!(!terminal.raw().contains("\x1b]0;title"));
}

#[test]
fn a_command_in_a_running_sandbox_is_exact_too() {
    let world = or_leave_out!(World::on("native"));
    commit_data(&world, AWKWARD);
    world.start_paused(&[], "", "");
    assert_eq!(output(&world, &["shell", "job", "--", "cat", "data"]).stdout, AWKWARD);
    world.release();
}

#[test]
fn a_secret_is_blanked_aloud_and_fails_a_run_whose_binary_output_it_damages() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("TOKEN", "made-up-secret-value");
    let print = |format: &str| world.sh(&["--secret=TOKEN"], &format!("printf '{format}' $TOKEN"));

    let text = print("is %s\\r\\nmade-up").exits(0).says("the secret TOKEN was replaced");
    assert_eq!(text.stdout, "is [redacted]\r\nmade-up");

    let binary = print("\\0%s").exits(1).says("damaged");
    assert_eq!(binary.stdout, "\0[redacted]");
    assert_eq!(print("\\0%.4s").exits(0).stdout, "\0made");
}

#[test]
fn binary_output_that_cannot_go_to_stdout_is_named() {
    let world = or_leave_out!(World::on("native"));
    let run = world.sh(&["--json"], "printf 'a\\0b'").exits(0).says("stdout held binary data");
    assert_eq!(run.run()["outcome"], "success");
    world.sh(&["--detach"], "printf 'a\\0b'").exits(0);
    world.pcc(&["sandbox", "logs", "--follow", "job"]).says("stdout held binary data");
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let world = or_leave_out!(World::on("native"));
    leave_out_unless!(crate::support::needs::need(fs::exists("/dev/full").unwrap(), "/dev/full"));
    let mut command = world.command("git-pcc");
    command.args(["sandbox", "--", "echo", "words"]).stdout(File::create("/dev/full").unwrap());
    Finished::of(&mut command).exits(2).says("cannot write the result");
}
