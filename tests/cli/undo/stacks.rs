//! The branches that `git rebase --update-refs` has moved go back with the session.

use crate::support::World;

/// The rebase of `high`, with `low` under it, has been finished by `conflicts`. Also returns the branches before that.
fn restacked() -> (World, String) {
    let world = World::new();
    world.commit("a.py", "import os\n");
    world.shell(
        &world.repo,
        "git switch -qc low; echo 'import sys' >> a.py; git commit -qam Low
        git switch -qc high; git commit -q --allow-empty -m High
        git switch -q main; echo 'import re' >> a.py; git commit -qam Main; git switch -q high",
    );
    let before = branches(&world);
    world.git_until_conflict("rebase --update-refs main");
    world.pcc(&["conflicts", "--apply", "--continue"]).exits(0);
    (world, before)
}

fn branches(world: &World) -> String {
    world.git(&["for-each-ref", "refs/heads"])
}

#[test]
fn undo_moves_them_back_and_the_rebase_can_be_finished_again() {
    let (world, before) = restacked();
    world.pcc(&["undo"]).exits(0).says("Moved low from");
    assert_eq!(branches(&world), before);
    world.pcc(&["conflicts", "--apply", "--continue"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "low^"]), world.git(&["rev-parse", "main"]));
}

#[test]
fn undoing_the_undo_moves_them_forward_again() {
    let (world, _) = restacked();
    let rebased = branches(&world);
    world.pcc(&["undo"]).exits(0);
    world.collect_garbage();
    world.pcc(&["undo", "2"]).exits(0);
    assert_eq!(branches(&world), rebased);
}

#[test]
fn a_later_commit_on_one_is_a_reason_to_refuse() {
    let (world, _) = restacked();
    world.shell(
        &world.repo,
        "git switch -q low; git commit -q --allow-empty -m More; git switch -q high",
    );
    let before = branches(&world);
    world.pcc(&["undo"]).refuses("low has later commits");
    assert_eq!(branches(&world), before);
}

#[test]
fn one_that_is_checked_out_is_a_reason_to_refuse() {
    let (world, _) = restacked();
    world.git(&["worktree", "add", "-q", "../low", "low"]);
    world.pcc(&["undo", "1"]).refuses("low has to move back too, but is checked out");
}

#[test]
fn a_killed_undo_leaves_the_stack_whole() {
    let (world, _) = restacked();
    let rebased = branches(&world);
    world.after_git("undo refs/heads/low", "kill -9 $PPID");
    world.pcc_directly(&["undo"]).exits(-1);
    world.pcc(&["status"]).exits(0);
    assert_eq!(branches(&world), rebased);
}
