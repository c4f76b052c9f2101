//! Commits inside a submodule come along, or the session stops.

use super::{add, land, publish};
use crate::support::World;

/// The session `one` points the submodule `lib` at a commit that only its own worktree has.
fn with_a_commit_in_a_submodule() -> World {
    let world = World::new();
    world.shell(
        &world.repo,
        &format!(
            "git config --global protocol.file.allow always; git init -q ../lib; (cd ../lib; {})
            git submodule -q add \"$PWD/../lib\" lib; git commit -qm Library",
            add("first")
        ),
    );
    world.session(
        "one",
        &format!(
            "git submodule -q update --init; (cd lib; {}); git commit -qam Use",
            add("second")
        ),
    );
    world
}

#[test]
fn the_main_checkout_has_the_commit_after_the_session_is_gone() {
    let world = with_a_commit_in_a_submodule();
    world.pcc(&["land", "one"]).exits(0).says("git submodule update");
    world.pcc(&["remove", "--force", "one"]).exits(0);
    world.shell(&world.repo, "git -C lib gc -q --prune=now; git submodule -q update --no-fetch");
    assert_eq!(world.read("lib/second"), "second\n");
}

#[test]
fn the_session_stops_where_the_commit_would_have_no_place() {
    let world = with_a_commit_in_a_submodule();
    world.git(&["submodule", "-q", "deinit", "lib"]);
    world.pcc(&["land", "one"]).exits(1).says("of the submodule lib is only in this session");
}

#[test]
fn a_pointer_is_pushed_only_after_its_commit() {
    let world = with_a_commit_in_a_submodule();
    publish(&world, "origin");
    world.pcc(&["land", "one", "--push"]).exits(1).says("of the submodule lib is on no remote");
    world.shell(&world.worktree("one").join("lib"), "git push -q origin HEAD:refs/heads/second");
    land(&world, "one", &["--push"]);
}

#[test]
fn a_landing_does_not_rebase_another_session_away_from_its_submodule() {
    let world = with_a_commit_in_a_submodule();
    world.session("two", &format!("git submodule -q update --init; {}", add("own")));
    land(&world, "one", &[]);
    world.shell(&world.worktree("two"), "echo more >> own; git commit -qam More");
    let pointer = world.git(&["rev-parse", "main:lib"]);
    world.git(&["submodule", "-q", "update"]);
    land(&world, "two", &[]);
    assert_eq!(world.git(&["rev-parse", "main:lib"]), pointer);
}

#[test]
fn a_check_sees_the_commit_that_only_the_session_has() {
    let mut world = with_a_commit_in_a_submodule();
    leave_out_unless!(crate::support::needs::provider("native"));
    world.set("SANDBOX_PROVIDER", "native");
    world.pcc(&["land", "one", "--check=test -e lib/second"]).exits(0);
}
