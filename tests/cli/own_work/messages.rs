//! Tests the commit messages and the authors of what lands.

use super::{METHODS, add, files, land};
use crate::support::World;

fn with_two_authors() -> World {
    let world = World::new();
    world.session(
        "cart",
        "touch a; git add a; git commit -qs -m 'Add the cart' -m 'It holds items.' -m 'Co-authored-by: Pair <pair@example.com>'
        touch b; git add b; git commit -qs --author 'Guest <guest@example.com>' -m 'Round the total'",
    );
    world
}

const CREDITS: &str = "Co-authored-by: Pair <pair@example.com>
Signed-off-by: Test User <user@example.com>
Co-authored-by: Guest <guest@example.com>";

#[test]
fn a_squash_has_each_trailer_once_and_credits_every_author() {
    let world = with_two_authors();
    land(&world, "cart", &["--squash"]);
    assert_eq!(
        world.git(&["log", "-1", "--format=%an%n%B"]),
        format!(
            "Test User\nAdd the cart\n\n* Add the cart\n\nIt holds items.\n\n* Round the total\n\n{CREDITS}"
        )
    );
}

#[test]
fn the_squash_of_one_persons_commits_is_theirs() {
    let world = World::new();
    world.session("cart", &format!("export GIT_AUTHOR_NAME=Guest\n{}{}", add("a"), add("b")));
    land(&world, "cart", &["--squash"]);
    assert_eq!(world.git(&["log", "-1", "--format=%an, %cn%(trailers)"]), "Guest, Test User");
}

#[test]
fn a_given_message_stays_text_and_keeps_the_credits() {
    let world = with_two_authors();
    let message = "--fix: $(ls) `ls`\n\n# Not a comment\n---\nNot a patch";
    land(&world, "cart", &["-m", message]);
    assert_eq!(world.git(&["log", "-1", "--format=%B"]), format!("{message}\n\n{CREDITS}"));
}

#[test]
fn a_given_message_names_a_merge_commit() {
    let world = with_two_authors();
    land(&world, "cart", &["--merge", "-m", "Take the cart"]);
    assert_eq!(world.git(&["log", "--merges", "--format=%B"]), "Take the cart");
}

#[test]
fn a_message_that_is_empty_or_for_several_sessions_is_refused() {
    let world = with_two_authors();
    world.session("other", &add("c"));
    world.pcc(&["land", "cart", "-m", " "]).refuses("the message is empty");
    world.pcc(&["land", "--all", "-m", "Both"]).refuses("2 sessions are chosen");
}

#[test]
fn files_that_an_agent_left_are_committed_under_its_task() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    world.pcc(&["sandbox", "--name=job", "--prompt=# Add the b file\ntouch b"]).exits(0);
    land(&world, "job", &[]);
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Add the b file");
}

#[test]
fn commit_msg_can_refuse_a_commit_from_a_sandbox() {
    let mut world = or_leave_out!(World::on("native"));
    let _github = world.github();
    world.sh(&[], &add("a")).exits(0);
    world.write_script(
        ".git/hooks/commit-msg",
        "grep -q '^feat: ' \"$1\" || { echo it needs a type; exit 1; }",
    );
    for method in METHODS {
        world.pcc(&[&["land", "job"], method].concat()).exits(1).says("it needs a type");
    }
    world.pcc(&["pr", "job"]).exits(1).says("it needs a type");
    world.pcc(&["pr", "job", "--no-verify"]).exits(0);
    assert_eq!(files(&world, "main"), "");
    land(&world, "job", &["-m", "feat: add a"]);
}

#[test]
fn commit_msg_rewords_each_commit_once() {
    for method in [&[][..], &["--merge"]] {
        let world = or_leave_out!(World::on("native"));
        world.write_script(".git/hooks/commit-msg", "printf '\\nTicket: 7\\n' >> \"$1\"");
        world.sh(&[], &add("a")).exits(0);
        world.shell(&world.worktree("job"), &add("b"));
        land(&world, "job", method);
        let messages = world.git(&["log", "-2", "--topo-order", "--no-merges", "--format=%B"]);
        assert_eq!(messages, "Add b\n\nTicket: 7\n\nAdd a\n\nTicket: 7", "{method:?}");
    }
}
