//! Tests landed tasks whose target is reset or rewritten afterwards.

use super::{reason, scripted_world, states, task, task_file, work};
use crate::support::assert_has;

#[test]
fn a_task_waits_while_what_it_comes_after_is_off_the_target() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["echo 1 > a (name: a)"]), "--land"]).exits(0);
    let landed = world.git(&["rev-parse", "main"]);
    world.git(&["reset", "--hard", "HEAD~"]);
    world.pcc(&["task", "add", "touch b", "--name=b", "--after=a"]).exits(0);
    work(&world, &["--land"]).exits(1);
    assert_eq!(states(&world), ["a needs_you 1", "b waiting 0"]);
    assert_has(&reason(&world, "b"), "it builds on a, which is no longer on its target");
    assert_eq!(task(&world, "a")["next_command"], "git pcc task retry a");

    world.git(&["reset", "--hard", &landed]);
    assert_eq!(states(&world), ["a landed 1", "b queued 0"]);
    world.git(&["reset", "--hard", "HEAD~"]);
    world.pcc(&["task", "retry", "a"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["a landed 2", "b landed 1"]);
    assert_eq!(world.read("a"), "1\n");
}

#[test]
fn a_task_that_was_reset_away_can_be_retried_although_nothing_waits_for_it() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &["echo 1 > a (name: a)"]);
    work(&world, &[file, "--land"]).exits(0);
    world.git(&["reset", "--hard", "HEAD~"]);
    work(&world, &[file]).exits(0).says("no longer on main");
    world.pcc(&["task", "retry", "a"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(world.read("a"), "1\n");
}

#[test]
fn work_that_was_amended_or_squashed_is_still_on_the_target() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["seq 5 > a (name: a)"]), "--land"]).exits(0);
    world.pcc(&["task", "add", "touch b", "--name=b", "--after=a"]).exits(0);
    for rewrite in [
        "echo other > a; git commit -qa --amend --no-edit",
        "seq 2 6 > a; touch more; git add -A; git commit -q --amend -m Reworded",
    ] {
        world.shell(&world.repo, rewrite);
        assert_eq!(states(&world), ["a landed 1", "b queued 0"]);
    }
    world.pcc(&["task", "retry", "a"]).refuses("has landed");
    work(&world, &["--land"]).exits(0);
}

#[test]
fn a_task_without_work_does_not_land_with_the_commits_that_it_was_rebased_onto() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["true (name: idle)"]), "--land"]).exits(1);
    world.commit("mine", "1\n");
    world.pcc(&["rebase", "idle"]).exits(0);
    world.pcc(&["task", "retry", "idle"]).exits(0);
    work(&world, &[]).exits(1);
    assert_has(&reason(&world, "idle"), "changed nothing");

    world.git(&["commit", "--amend", "-m", "Reworded"]);
    world.pcc(&["status"]).exits(0);
    assert_eq!(states(&world), ["idle needs_you 2"]);
    world.pcc(&["remove", "idle"]).exits(0);
    assert_eq!(states(&world), ["idle cancelled 2"]);
}

#[test]
fn a_task_waits_while_what_it_comes_after_is_reverted() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["echo 1 > a (name: a)"]), "--land"]).exits(0);
    world.git(&["revert", "--no-edit", "HEAD"]);
    world.pcc(&["task", "add", "cp a b", "--name=b", "--after=a"]).exits(0);
    work(&world, &["--land"]).exits(1);
    assert_eq!(states(&world), ["a needs_you 1", "b waiting 0"]);

    world.pcc(&["task", "retry", "a"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(world.read("b"), "1\n");
}
