//! Tests where a session's work goes when branches are renamed, ambiguous, or from another clone.

use serde_json::json;

use super::{add, files, land, own_files, publish};
use crate::support::World;

#[test]
fn a_renamed_target_is_followed() {
    let world = World::new();
    world.git(&["branch", "develop"]);
    world.pcc(&["new", "one", "--base", "develop"]).exits(0);
    world.shell(&world.worktree("one"), &add("a"));
    world.shell(&world.repo, "git branch -m develop dev; git branch -m dev next");
    land(&world, "one", &[]);
    assert_eq!([files(&world, "next"), files(&world, "main")], ["a", ""]);
}

#[test]
fn a_default_branch_that_only_one_side_renamed_keeps_its_upstream() {
    let world = World::new();
    let mate = publish(&world, "origin");
    world.session("one", &add("a"));
    world.shell(&world.repo, "git remote set-head origin main; git branch -m main trunk");
    world.shell(&mate, &(add("theirs") + "git push -q"));
    land(&world, "one", &["--push"]);
    assert_eq!(files(&world, "origin/main"), "a theirs");
    world.assert_row("one", json!({ "target": "trunk", "merged": true }));
}

#[test]
fn a_topic_branch_is_not_pushed_to_the_branch_that_it_tracks() {
    let world = World::new();
    publish(&world, "origin");
    world.git(&["switch", "-qc", "topic", "origin/main"]);
    world.session("one", &add("a"));
    world.pcc(&["land", "one", "--push"]).exits(1).says("topic has no upstream");
    assert_eq!(files(&world, "origin/main"), "");
}

#[test]
fn a_branch_comes_before_a_tag_of_its_name() {
    let world = World::new();
    world.shell(
        &world.repo,
        &format!("git tag release; git switch -qc release\n{}git switch -q main", add("fix")),
    );
    world.pcc(&["new", "one", "--base", "release"]).exits(0);
    world.shell(&world.worktree("one"), &add("a"));
    land(&world, "one", &[]);
    assert_eq!([files(&world, "refs/heads/release"), files(&world, "main")], ["a fix", ""]);

    world.session("two", &add("b"));
    world.pcc(&["rebase", "two", "--onto", "release"]).exits(0);
    assert_eq!(files(&world, "pcc/two"), "a b fix");
}

#[test]
fn a_release_that_a_session_began_on_does_not_reach_main() {
    let world = World::new();
    world.shell(
        &world.repo,
        &format!("git switch -qc release\n{}git tag v1; git switch -q main", add("old")),
    );
    world.pcc(&["new", "one", "--base", "v1"]).exits(0);
    world.shell(&world.worktree("one"), &add("a"));
    world.pcc(&["land", "--all"]).exits(1).says("is not its own work");
}

#[test]
fn onto_another_branch_go_only_the_sessions_own_commits() {
    let world = World::new();
    world.git(&["branch", "release"]);
    world.commit("unreleased", "1");
    world.session("one", &add("fix"));
    land(&world, "one", &[]);
    land(&world, "one", &["--onto", "release"]);
    assert_eq!(files(&world, "release"), "fix");
}

#[test]
fn a_session_from_another_clone_is_continued_and_lands_whole() {
    for base in [&[][..], &["--base", "origin/pcc/cart"]] {
        let world = World::new();
        let mate = publish(&world, "origin");
        world.shell(
            &mate,
            &format!("git switch -qc pcc/cart\n{}git push -q origin pcc/cart", add("a")),
        );
        world.git(&["fetch", "-q"]);
        world.pcc(&[&["new", "cart"], base].concat()).exits(0).says("Continuing origin/pcc/cart");
        assert_eq!(own_files(&world, "cart"), "a");
        world.assert_row("cart", json!({ "target": "main", "merged": false, "sandboxed": true }));
        world.pcc(&["land", "--all"]).exits(0);
        world.pcc(&["cleanup"]).exits(0);
        assert_eq!((files(&world, "main"), world.names().len()), ("a".to_owned(), 1));

        world.commit("later", "1");
        world.pcc(&["new", "cart"]).exits(0);
        assert_eq!(files(&world, "pcc/cart"), "a later", "a merged branch is not continued");
    }
}

#[test]
fn a_sandbox_names_the_branch_that_its_session_was_renamed_to() {
    let world = or_leave_out!(World::on("native"));
    world.session("job", &add("a"));
    world.git(&["branch", "-m", "pcc/job", "feature/shop"]);
    world.sh(&[], "true").refuses("is on feature/shop now");
}

#[test]
fn the_mark_of_a_sandbox_outlives_the_set_up_of_its_session() {
    let world = or_leave_out!(World::on("native"));
    let sandbox =
        "git pcc sandbox --name job -- sh -c 'mkdir .claude; echo {} > .claude/settings.json'";
    world.git(&["config", "pcc.worktree.postCreate", &format!("cd $PCC_SOURCE; {sandbox}")]);
    world.shell(&world.repo, "git pcc new job");
    world.pcc(&["land", "job"]).exits(1).says("--trust");
}
