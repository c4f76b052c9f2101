//! Tests a landing whose target, or whose session, gets a new commit during a check.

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

#[test]
fn a_file_that_has_grown_much_is_checked_although_the_check_opens_none() {
    let world = or_leave_out!(World::on("native"));
    let check = "{ test ! -e s00.good || test -z \"$(find notes -size +5k)\"; }";
    let (landing, _) = land_while_main_moves(&world, "seq 1000 >> notes", check);
    assert!(landing.code == 1 && !world.repo.join("s00.good").exists(), "{}", landing.all());
}

/// Lands a session, and runs `script` in its worktree during the first check.
fn land_while_session_changes(world: &World, script: &str) -> Finished {
    add_sessions(world, 1, &[]);
    let mut command = world.command("/bin/sh");
    command.current_dir(world.worktree("s00"));
    command.args(["-ec", &format!("PATH=$PATH:/usr/bin:/bin; {script}")]);
    let command = Mutex::new(Some(command));
    let referee = Referee::start(world, move |_| {
        command.lock().unwrap().take().is_none_or(|mut once| once.status().unwrap().success())
    });
    world.pcc(&["land", "s00", "--check", &referee.ask("")])
}

#[test]
fn a_commit_that_is_amended_during_its_check_lands_as_amended() {
    let world = or_leave_out!(World::on("native"));
    land_while_session_changes(&world, "echo amended > s00.good; git commit -qa --amend --no-edit")
        .exits(0);
    assert_eq!(world.read("s00.good"), "amended\n");
}

#[test]
fn a_commit_that_is_added_during_the_check_stays_on_the_branch_with_a_warning() {
    let world = or_leave_out!(World::on("native"));
    land_while_session_changes(&world, "echo later > s00.good; git commit -qam Later")
        .exits(0)
        .says("without the commits that it gained during the check");
    assert_eq!([world.show("main:s00.good"), world.show("pcc/s00:s00.good")], ["s00", "later"]);
}

#[test]
fn a_session_that_is_removed_during_its_check_does_not_land() {
    let world = or_leave_out!(World::on("native"));
    let script = format!("cd {}; git pcc remove --force s00 >/dev/null 2>&1", world.repo.display());
    land_while_session_changes(&world, &script).exits(1).says("no session");
    assert!(!world.repo.join("s00.good").exists());
}
