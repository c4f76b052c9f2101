//! A stacked session's own work is what it added to its parent, whatever became of that.

use super::{METHODS, add, files, land, own_files, times_on};
use crate::support::World;

/// Makes a world in which the session `upper` changes the line that `lower` wrote.
fn stack() -> World {
    let world = World::new();
    world.session(
        "lower",
        &format!("echo draft > notes; git add notes; git commit -qm Draft\n{}", add("secret")),
    );
    world.pcc(&["new", "upper", "--base", "pcc/lower"]).exits(0);
    world.shell(&world.worktree("upper"), "echo final > notes; git commit -qam Finish");
    world
}

#[test]
fn every_command_sees_only_its_own_work_once_the_parent_is_squashed() {
    let world = stack();
    world.session("other", &add("other"));
    world.shell(&world.repo, "git merge -q --squash pcc/lower; git commit -qm Squash");
    world.pcc(&["forecast"]).exits(0);
    world.pcc(&["cleanup"]).exits(0);
    world.pcc(&["forecast"]).exits(0);
    assert_eq!(own_files(&world, "upper"), "notes");
    assert_eq!(land(&world, "upper", &[])["sessions"][0]["commits"], 1);
}

#[test]
fn a_real_conflict_is_still_forecast() {
    let world = stack();
    world.shell(&world.repo, "git merge -q --squash pcc/lower; git commit -qm Squash");
    world.session("rival", "echo rival > notes; git commit -qam Rival");
    world.pcc(&["forecast"]).exits(1).says("rival and upper: notes");
}

#[test]
fn what_the_parent_dropped_in_a_repair_does_not_land_with_it() {
    for method in METHODS {
        let world = stack();
        world.shell(
            &world.worktree("lower"),
            "git mv secret public; git commit -q --amend -m Repaired",
        );
        assert_eq!(own_files(&world, "upper"), "notes");
        world.shell(&world.repo, "git merge -q pcc/lower; git pcc cleanup");
        land(&world, "upper", method);
        assert_eq!(files(&world, "main"), "notes public", "{method:?}");
        assert_eq!(times_on(&world, "main", "Add secret"), 0, "{method:?}");
        assert_eq!(world.read("notes"), "final\n");
    }
}

#[test]
fn it_waits_for_a_parent_whose_branch_was_renamed() {
    let world = stack();
    world.git(&["branch", "-m", "pcc/lower", "feature/draft"]);
    world.pcc(&["land", "upper"]).exits(1).says("it builds on lower, which has not landed");
    world.pcc(&["land", "--all"]).exits(0);
    assert_eq!(world.read("notes"), "final\n");
}

#[test]
fn commits_of_the_branch_below_the_stack_are_never_its_own() {
    for update in ["git merge -q --no-edit main", "git rebase -q main"] {
        let world = stack();
        world.commit("theirs", "1");
        world.shell(&world.worktree("upper"), update);
        world.shell(&world.worktree("lower"), &add("more"));
        assert_eq!(own_files(&world, "upper"), "notes", "{update}");
        world.pcc(&["rebase", "upper"]).says("builds on commits of main that pcc/lower lacks");
        world.git(&["revert", "--no-edit", "HEAD"]);
        world.pcc(&["land", "--all", "--squash"]).exits(0);
        assert_eq!(files(&world, "main"), "more notes secret", "{update}");
        assert_eq!(world.read("notes"), "final\n");
    }
}

#[test]
fn an_edit_inside_its_copy_of_the_parents_commit_is_not_left_out() {
    let world = stack();
    world.commit("theirs", "1");
    world.shell(
        &world.worktree("upper"),
        "echo edited > secret; git commit -qa --fixup HEAD~; GIT_EDITOR=true git rebase -qi --autosquash main",
    );
    world.pcc(&["land", "--all", "--squash"]).exits(1).says("lower landed");
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.show("pcc/upper:secret"), "edited");
}
