//! A landing that was reverted is unmerged again.

use super::{add, files, land, own_files};
use crate::support::World;

/// Each way to merge the session `pay`, with the way to revert that.
const LANDINGS: [(&str, &str); 7] = [
    ("git pcc land pay", "git revert --no-edit HEAD HEAD~"),
    ("git commit -q --allow-empty -m Other; git pcc land pay", "git revert --no-edit HEAD HEAD~"),
    ("git pcc land pay --squash", "git revert --no-edit HEAD"),
    ("git pcc land pay --merge", "git revert --no-edit -m1 HEAD"),
    ("git merge -q pcc/pay", "git revert -n HEAD HEAD~; git commit -qm 'Back out payments'"),
    ("git merge -q --no-ff --no-edit pcc/pay", "git revert --no-edit -m1 HEAD"),
    ("git merge -q --squash pcc/pay; git commit -qm Payments", "git revert --no-edit HEAD"),
];

fn after(script: &str) -> World {
    let world = World::new();
    world.session("pay", &(add("pay") + &add("refund")));
    world.shell(&world.repo, script);
    world
}

#[test]
fn cleanup_keeps_it_and_it_lands_again_only_by_name() {
    for (merge, revert) in LANDINGS {
        let world = after(&format!("{merge}; {revert}"));
        world.pcc(&["merges", "--check", "pay"]).exits(1).says("has reverted its landing");
        world.pcc(&["status"]).exits(0).says("reverted");
        world.pcc(&["cleanup"]).exits(0);
        assert_eq!(own_files(&world, "pay"), "pay refund", "{merge}");
        world.pcc(&["land", "--all"]).exits(1).says("its landing was reverted");
        assert_eq!(files(&world, "main"), "", "{merge}");
        world.pcc(&["land", "pay"]).exits(0).says("brings back the work");
        assert_eq!(files(&world, "main"), "pay refund", "{merge}");
        world.pcc(&["cleanup"]).exits(0);
        assert_eq!(world.names(), ["main"], "{merge}");
    }
}

#[test]
fn its_fix_lands_together_with_the_reverted_work() {
    for (merge, revert) in LANDINGS {
        let world = after(&format!("{merge}; {revert}"));
        world.shell(&world.worktree("pay"), &add("fix"));
        land(&world, "pay", &[]);
        assert_eq!(files(&world, "main"), "fix pay refund", "{merge}");
    }
}

#[test]
fn the_command_that_an_agent_gets_for_a_failed_check_keeps_the_reverted_work() {
    let world = or_leave_out!(World::on("native"));
    let session = world.session("pay", &(add("pay") + &add("refund")));
    world.event(&session, "SessionStart");
    world.shell(&world.repo, "git pcc land pay; git revert --no-edit HEAD HEAD~");
    world.pcc(&["land", "pay", "--fix", "--check=test ! -e pay || test -e fix"]).exits(1);
    let told = world.told(&session);
    let command = told.split("Run `").nth(1).and_then(|rest| rest.split('`').next()).unwrap();
    world.shell(&session, &format!("{command}\n{}", add("fix")));
    land(&world, "pay", &[]);
    assert_eq!(files(&world, "main"), "fix pay refund");
}

#[test]
fn a_rebase_keeps_the_reverted_work() {
    for (merge, revert) in LANDINGS {
        let world = after(&format!("{merge}; {revert}"));
        world.pcc(&["rebase", "pay"]).exits(0).says("2 commits");
        assert_eq!(files(&world, "pcc/pay"), "pay refund", "{merge}");
    }
}

#[test]
fn a_session_that_caught_up_before_the_revert_is_unmerged_too() {
    let world = after("git pcc land pay --squash; git pcc rebase pay; git revert --no-edit HEAD");
    world.pcc(&["merges", "--check", "pay"]).exits(1);
    world.shell(&world.worktree("pay"), &add("fix"));
    land(&world, "pay", &[]);
    assert_eq!(files(&world, "main"), "fix pay refund");
}

#[test]
fn a_revert_of_the_revert_or_of_one_part_leaves_it_merged() {
    for later in [
        "git revert --no-edit HEAD HEAD~; git revert --no-edit HEAD HEAD~",
        "git revert --no-edit HEAD",
    ] {
        let world = after(&format!("git pcc land pay; {later}"));
        world.pcc(&["merges", "--check", "pay"]).exits(0);
    }
}

#[test]
fn a_revert_is_still_seen_after_the_same_lines_were_changed_again() {
    let world = World::new();
    world.session("one", "echo one >> README.md; git commit -qam One");
    world.shell(&world.repo, "git pcc land one --squash; git revert --no-edit HEAD");
    world.commit("README.md", "hello\ntwo\n");
    world.pcc(&["merges", "--check", "one"]).exits(1).says("has reverted");
}

#[test]
fn work_that_was_removed_without_a_word_comes_back_only_when_asked_for() {
    let world =
        after("git pcc land pay --squash; git rm -q pay refund; git commit -qm 'Drop payments'");
    world.pcc(&["merges", "--check", "pay"]).exits(0);
    world.shell(&world.worktree("pay"), &add("fix"));
    world.pcc(&["land", "pay"]).exits(1).says("has removed all that it landed earlier");
    land(&world, "pay", &["--onto", "main"]);
    assert_eq!(files(&world, "main"), "fix pay refund");
}

#[test]
fn a_commit_that_only_mentions_undoing_is_no_revert() {
    let world = after(
        "git pcc land pay; cat pay refund > undo; git rm -q pay refund; git add undo; git commit -qm 'Move both to the undo module'",
    );
    world.pcc(&["merges", "--check", "pay"]).exits(0);
}

#[test]
fn the_rebase_after_another_landing_does_not_hide_the_revert() {
    let world = after("git pcc land pay; git revert --no-edit HEAD HEAD~");
    world.session("other", &add("other"));
    land(&world, "other", &[]);
    world.pcc(&["rebase", "--all"]).says("was reverted");
    world.pcc(&["land", "--all"]).exits(1).says("its landing was reverted");
    world.shell(&world.worktree("pay"), &add("fix"));
    world.pcc(&["land", "--all"]).exits(0).says("brings back the work");
}

#[test]
fn it_is_seen_after_the_reflogs_have_expired() {
    let (merge, revert) = LANDINGS[0];
    let world = after(&format!("{merge}; {revert}; git reflog expire --expire=now --all"));
    land(&world, "pay", &[]);
    assert_eq!(files(&world, "main"), "pay refund");
}
