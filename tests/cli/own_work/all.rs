//! `--all` takes agents' work, and no other worktree.

use serde_json::json;

use super::{add, files};
use crate::support::World;

fn with_a_foreign_worktree(folder: &str) -> World {
    let world = World::new();
    world.git(&["worktree", "add", "-q", "-b", "release", folder]);
    world.shell(&world.repo.join(folder), &add("backport"));
    world.session("mine", &add("mine"));
    world.commit("later", "1");
    world
}

#[test]
fn a_worktree_without_an_agent_is_listed_and_left_alone() {
    let world = with_a_foreign_worktree("../release");
    for command in ["rebase", "land"] {
        world
            .pcc(&[command, "--all"])
            .exits(0)
            .says("Left out, as they hold no agent's work: release\n");
        assert_eq!(world.pcc(&[command, "--all", "--json"]).json()["left_out"], json!(["release"]));
    }
    assert_eq!([files(&world, "main"), files(&world, "release")], ["later mine", "backport"]);
    world.pcc(&["land", "release"]).exits(0).says("release landed");
}

#[test]
fn one_in_which_an_agent_was_seen_lands() {
    let world = with_a_foreign_worktree("../release");
    world.event(&world.home.join("release"), "SessionStart");
    world.pcc(&["land", "--all"]).exits(0);
    assert_eq!(files(&world, "main"), "backport later mine");
}

#[test]
fn one_that_claude_code_made_lands() {
    let world = with_a_foreign_worktree(".claude/worktrees/release");
    world.pcc(&["land", "--all"]).exits(0);
    assert_eq!(files(&world, "main"), "backport later mine");
}

#[test]
fn a_branch_that_is_only_checked_out_in_a_session_is_left_alone() {
    let world = with_a_foreign_worktree("../release");
    world.git(&["worktree", "remove", "../release"]);
    world.session("look", "git switch -q release");
    world.session("own", &format!("git switch -qc feature\n{}", add("feature")));
    world.pcc(&["land", "--all"]).exits(0).says("no agent's work: look");
    assert_eq!(files(&world, "main"), "feature later mine");
}

#[test]
fn a_session_that_looks_at_an_older_commit_is_left_alone() {
    let world = World::new();
    world.session("one", &format!("{}{}git switch -q --detach HEAD~", add("a"), add("b")));
    world.pcc(&["land", "--all"]).exits(0).says("no agent's work: one");
}
