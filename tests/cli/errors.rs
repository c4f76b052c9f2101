//! Errors from git, the system and the arguments each name a step that fits their cause.

use crate::support::{Finished, World};

#[test]
fn a_mistake_in_the_arguments_names_the_help_of_its_command() {
    let world = World::new();
    world.pcc(&["stauts"]).refuses("stauts").says("did you mean").says("status");
    world.pcc(&["-C", ".", "config", "set"]).refuses("<KEY>").says("see `git pcc config set -h`");
    world.pcc(&["config"]).refuses("list, get, set").says("see `git pcc config -h`");
    let error = &world.pcc(&["remove", "--json"]).exits(2).json()["error"];
    assert_eq!(error["hint"], "see `git pcc remove -h`");
}

#[test]
fn gits_complaints_get_the_step_that_cures_them() {
    let world = World::new();
    world.write(".git/config.lock", "");
    world
        .pcc(&["config", "set", "claims.enforce", "warn"])
        .refuses("lock")
        .says("remove the .lock file");
    world.session("job", "echo broken > $(git rev-parse --git-path index)");
    world.pcc(&["diff", "job"]).refuses("index").says("`git fsck`");
    world.shell(&world.repo, "rm .git/config.lock; git remote add origin ../absent");
    world.pcc(&["merges", "--watch", "--once"]).exits(1).says("`git ls-remote`");
    world.write(".git/config", "[broken");
    Finished::of(world.command("git-pcc").arg("status"))
        .refuses("bad config")
        .says("correct that setting");
}

#[test]
fn the_systems_errors_get_the_step_that_cures_them() {
    let mut world = World::new().without_root();
    world.shell(&world.repo, "chmod 500 .git");
    world.pcc(&["new", "job"]).refuses("Permission denied").says("`ls -ld`");
    world.shell(&world.repo, "chmod 700 .git; touch .git/pcc");
    world.pcc(&["claim", "README.md"]).refuses(".git/pcc").says("what is in the way");
    world.shell(&world.repo, "rm .git/pcc");
    world.set("TMPDIR", world.root.join("absent"));
    world.pcc(&["diff"]).refuses("temporary folder").says("set TMPDIR");
}
