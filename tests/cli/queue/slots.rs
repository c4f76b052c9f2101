//! Tests what goes on beside a check: other checks, the report of outcomes, and another landing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::support::{Terminal, eventually};

/// Starts a referee that keeps each request for the path `held` waiting until the returned flag is set.
fn holding_referee(world: &World, held: &'static str) -> (Referee, Arc<AtomicBool>) {
    let is_released = Arc::new(AtomicBool::new(false));
    let flag = is_released.clone();
    let referee = Referee::start(world, move |request| {
        eventually("it is released", || request.path != held || flag.load(Ordering::Relaxed));
        true
    });
    (referee, is_released)
}

/// The path by which a check says how many sessions its commit has.
const COUNT: &str = "$(ls | grep -c ^s)";

#[test]
fn four_slots_check_four_prefixes_at_once_and_a_failure_among_them_spoils_no_other() {
    let world = or_leave_out!(World::on("native"));
    let arrived = AtomicUsize::new(0);
    let referee = Referee::start(&world, move |_| {
        arrived.fetch_add(1, Ordering::Relaxed);
        eventually("four checks run", || arrived.load(Ordering::Relaxed) >= 4);
        true
    });
    add_sessions(&world, 8, &[2]);

    let check = format!("{} && {NO_BAD_FILE}", referee.ask(COUNT));
    let report = land_all(&world, &["--check", &check, "--batch=1", "--max-concurrent=4"], 1);
    assert_eq!(not_landed(&report), ["s02 check_failed"]);
    let mut first_checks = referee.paths()[..4].to_vec();
    first_checks.sort();
    assert_eq!(first_checks, ["1", "2", "3", "4"]);
    world.assert_no_sandbox();
}

#[test]
fn an_outcome_is_shown_while_a_later_check_runs_and_so_is_the_progress() {
    let world = or_leave_out!(World::on("native"));
    let (referee, is_released) = holding_referee(&world, "/2");
    add_sessions(&world, 2, &[]);

    let mut command = world.command("git-pcc");
    command.env("TERM", "xterm").args([
        "land",
        "--all",
        "--batch=1",
        "--check",
        &referee.ask(COUNT),
    ]);
    let mut terminal = Terminal::run(&mut command, 40, 200);
    terminal.wait_for("s00 landed");
    terminal.wait_for("sessions done, 1 check running");
    is_released.store(true, Ordering::Relaxed);
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn another_landing_goes_ahead_during_a_check_and_the_first_is_then_checked_with_it() {
    let world = or_leave_out!(World::on("native"));
    let (referee, is_released) = holding_referee(&world, "/1");
    add_sessions(&world, 2, &[]);

    let first = world.spawn(&["land", "s00", "--check", &referee.ask(COUNT)]);
    eventually("the check runs", || referee.paths() == ["1"]);
    world.pcc(&["land", "s01"]).exits(0);
    is_released.store(true, Ordering::Relaxed);
    world.wait(first).exits(0);
    assert_eq!(referee.paths(), ["1", "2"]);
    assert_eq!(world.git(&["ls-files", "*.good"]), "s00.good\ns01.good");
}

#[test]
fn an_interrupt_stops_every_check_and_keeps_what_has_landed() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 4, &[]);
    let check = format!("test ! -e s01.good || {{ {}; }}", world.endless());
    let landing =
        world.spawn(&["land", "--all", "--batch=1", "--max-concurrent=3", "--check", &check]);
    eventually("the first has landed", || world.repo.join("s00.good").exists());

    let id = rustix::process::Pid::from_child(&landing);
    rustix::process::kill_process(id, rustix::process::Signal::INT).unwrap();
    let landing = world.wait(landing).says("interrupted");
    assert!(landing.code != 0 && !landing.all().contains("check failed"), "{}", landing.all());
    assert_eq!(world.git(&["ls-files", "*.good"]), "s00.good");
    world.assert_no_sandbox();
}
