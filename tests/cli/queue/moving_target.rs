//! Tests a landing whose target gets a new commit during each of its checks.

use std::sync::Mutex;

use super::*;
use crate::support::Finished;

on_each_provider!(commits_to_a_file_that_the_check_does_not_read_do_not_starve_it);

/// Lands a session with a check that ends in `last_step`. Each time it runs, `script` is first run and committed in
/// the main checkout. Returns the landing, and how often the check ran.
fn land_while_main_moves(world: &World, script: &str, last_step: &str) -> (Finished, usize) {
    world.commit("notes", "first\n");
    add_sessions(world, 1, &[]);
    let mut command = world.command("/bin/sh");
    command.args([
        "-ec",
        &format!("PATH=$PATH:/usr/bin:/bin; {script}; git add .; git commit -qm Meanwhile"),
    ]);
    let command = Mutex::new(command);
    let referee =
        Referee::start(world, move |_| command.lock().unwrap().status().unwrap().success());

    let check = format!("{} && {last_step}", referee.ask(""));
    (world.pcc(&["land", "s00", "--check", &check]), referee.paths().len())
}

fn commits_to_a_file_that_the_check_does_not_read_do_not_starve_it(world: World) {
    let (landing, checks) = land_while_main_moves(&world, "echo more >> notes", "cat s00.good");
    landing.exits(0).says("its pass stands");
    assert_eq!((checks, world.read("notes").as_str()), (2, "first\nmore\nmore\n"));
}

#[test]
fn a_commit_to_a_file_that_the_check_reads_is_checked() {
    for reads_notes in ["cat notes", "git show HEAD:notes"] {
        let world = or_leave_out!(World::on("native"));
        let check = format!("{{ test ! -e s00.good || test $({reads_notes} | wc -l) -lt 3; }}");
        let (landing, _) = land_while_main_moves(&world, "echo more >> notes", &check);
        assert!(landing.code == 1 && !world.repo.join("s00.good").exists(), "{}", landing.all());
    }
}

#[test]
fn a_new_file_is_checked_although_the_check_opens_none() {
    let world = or_leave_out!(World::on("native"));
    let script = "touch $(ls | wc -l).new";
    let (landing, _) = land_while_main_moves(&world, script, "! ls 3.new s00.good");
    assert!(landing.code == 1 && !world.repo.join("s00.good").exists(), "{}", landing.all());
}
