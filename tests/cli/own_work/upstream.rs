//! Tests a target and its remote: fast-forwarding, `land --push`, forks and open pull requests.

use super::{METHODS, add, files, land, own_files, publish, times_on};
use crate::support::World;

/// The session `one` has a commit, and a teammate has pushed another, which has been fetched.
fn behind() -> World {
    let world = World::new();
    let mate = publish(&world, "origin");
    world.session("one", &add("mine"));
    world.shell(&mate, &(add("theirs") + "git push -q"));
    world.git(&["fetch", "-q"]);
    world
}

#[test]
fn a_target_that_is_behind_is_fast_forwarded_first() {
    for method in METHODS {
        let world = behind();
        world.pcc(&["rebase", "one"]).exits(0);
        assert_eq!(own_files(&world, "one"), "mine");
        let before = world.git(&["for-each-ref", "refs/heads"]);
        world
            .pcc(&["land", "one", "--dry-run"])
            .exits(0)
            .says("Would fast-forward main to origin/main");
        assert_eq!(world.git(&["for-each-ref", "refs/heads"]), before);
        land(&world, "one", method);
        assert_eq!(world.git(&["diff", "--name-only", "origin/main", "main"]), "mine");
        assert_eq!(world.git(&["status", "--porcelain"]), "");
        world.git(&["push", "-q"]);
    }
}

#[test]
fn a_file_in_the_way_of_the_fast_forward_stops_the_landing() {
    let world = behind();
    world.write("theirs", "my own draft");
    world
        .pcc(&["land", "one"])
        .exits(1)
        .says("main is behind origin/main, and cannot be fast-forwarded");
    assert_eq!(
        (files(&world, "main"), world.read("theirs")),
        (String::new(), "my own draft".to_owned())
    );
}

#[test]
fn a_diverged_target_is_named_and_takes_only_own_work() {
    let world = behind();
    world.session("two", &format!("{}git rebase -q origin/main", add("second")));
    world.commit("local", "1");
    world.pcc(&["land", "one", "--push"]).exits(1).says("main and origin/main have diverged");
    world.pcc(&["land", "one"]).exits(0).says("main and origin/main have diverged");
    for command in ["land", "rebase"] {
        world
            .pcc(&[command, "two"])
            .exits(1)
            .says("it builds on commits of origin/main that main lacks");
    }
    world.git(&["pull", "-q", "--rebase"]);
    land(&world, "two", &["--squash"]);
    assert_eq!(files(&world, "main"), "local mine second theirs");
    assert_eq!(
        [times_on(&world, "main", "Add theirs"), times_on(&world, "main", "Add mine")],
        [1, 1]
    );
}

#[test]
fn work_that_the_remote_squashed_does_not_land_on_a_diverged_target_again() {
    let world = behind();
    let mate = world.home.join("origin-mate");
    world.shell(&mate, "git fetch -q ../repo pcc/one; git merge -q --squash FETCH_HEAD; git commit -qm Squash; git push -q");
    world.git(&["fetch", "-q"]);
    world.commit("local", "1");
    world.shell(&world.worktree("one"), &add("more"));
    world.pcc(&["land", "one"]).exits(1).says("some of its commits are on origin/main already");
}

#[test]
fn push_starts_again_when_the_remote_moves_meanwhile() {
    let world = World::new();
    let mate = publish(&world, "origin");
    world.session("one", &add("mine"));
    world.shell(&mate, &format!("{}git push -q\n{}", add("first"), add("second")));
    // The teammate pushes again between the fetch and the push.
    let race = format!("/bin/rm $0; unset GIT_DIR; git -C '{}' push -q", mate.display());
    world.write_script(".git/hooks/pre-rebase", &race);
    let report = land(&world, "one", &["--push"]);
    assert_eq!(report["pushed"][0]["upstream"], "origin/main");
    let pushed = world.git(&["-C", "../origin.git", "log", "--format=%s", "main"]);
    assert_eq!(pushed, "Add mine\nAdd second\nAdd first\nWrite README.md");
    assert_eq!(world.git(&["status", "-sb"]), "## main...origin/main");
}

#[test]
fn a_refused_push_lands_nothing() {
    let world = World::new();
    publish(&world, "origin");
    world.session("one", &add("mine"));
    world.write_script("../origin.git/hooks/pre-receive", "echo main is protected; exit 1");
    world.pcc(&["land", "one", "--push"]).exits(1).says("main is protected");
    assert_eq!(files(&world, "main"), "");
    world.pcc(&["merges", "--check", "one"]).exits(1);
}

#[test]
fn push_sends_an_earlier_landing_or_says_why_not() {
    let world = World::new();
    publish(&world, "origin");
    world.session("one", &add("mine"));
    land(&world, "one", &[]);
    assert_eq!(files(&world, "origin/main"), "");
    world.write_script(".git/hooks/pre-push", "/bin/rm $0; echo not now; exit 1");
    world.pcc(&["land", "--all", "--push"]).exits(1).says("not now");
    world.pcc(&["land", "--all", "--push"]).exits(0).says("Pushed main to origin/main");
    assert_eq!(files(&world, "origin/main"), "mine");
}

#[test]
fn a_fork_follows_upstream_and_pushes_to_its_own_remote() {
    let world = World::new();
    publish(&world, "origin");
    let owner = publish(&world, "upstream");
    world.git(&["config", "remote.pushDefault", "origin"]);
    world.session("one", &add("a"));
    world.session("two", &add("b"));
    world.shell(&owner, "git pull -q --no-ff --no-rebase --no-edit ../repo pcc/one; git push -q");
    world.git(&["fetch", "-q", "upstream"]);
    world.pcc(&["merges", "--check", "one"]).exits(0).says("upstream/main");
    land(&world, "two", &["--push"]);
    assert_eq!([files(&world, "origin/main"), files(&world, "upstream/main")], ["a b", "a"]);
}

#[test]
fn an_open_pull_request_is_not_moved_onto_unpushed_commits() {
    let mut world = World::new();
    let _github = world.github();
    world.session("review", &add("a"));
    world.session("other", &add("b"));
    world.pcc(&["pr", "review"]).exits(0);
    land(&world, "other", &[]);
    world.pcc(&["rebase", "--all"]).exits(0).says("review is up to date with origin/main");
    assert_eq!(files(&world, "pcc/review"), "a");
    world.git(&["push", "-q", "origin", "main"]);
    world.pcc(&["rebase", "review"]).exits(0);
    assert_eq!(files(&world, "pcc/review"), "a b");
}

#[test]
fn a_pull_request_does_not_publish_another_sessions_landing() {
    let mut world = World::new();
    let github = world.github();
    world.commit("plan", "1");
    world.session("review", &add("a"));
    world.session("other", &add("b"));
    land(&world, "other", &[]);
    world.session("follow-up", "echo more >> b; git commit -qam More");
    world.pcc(&["pr", "follow-up"]).exits(1).says("would also show 2 commits of main");
    let before = world.git(&["rev-parse", "pcc/review"]);
    world.pcc(&["pr", "review"]).exits(1).says("Write plan").says("--include-unpushed");
    assert_eq!(world.git(&["rev-parse", "pcc/review"]), before);
    world
        .pcc(&["pr", "review", "--include-unpushed"])
        .exits(0)
        .says("review was rebased")
        .says("also shows 1 commit of main");
    assert_eq!(
        world.git_in(&github.remote, &["log", "--format=%s", "main..pcc/review"]),
        "Add a\nWrite plan"
    );
}

#[test]
fn a_shallow_fetch_is_not_called_a_divergence() {
    let world = World::new();
    let mate = publish(&world, "origin");
    world.session("one", &add("mine"));
    world.shell(&mate, &(add("first") + &add("second") + "git push -q"));
    world.git(&["fetch", "-q", "--depth=1"]);
    world.pcc(&["land", "one", "--push"]).exits(1).says("git fetch --unshallow");
    world.git(&["fetch", "-q", "--unshallow"]);
    land(&world, "one", &["--push"]);
    assert_eq!(files(&world, "origin/main"), "first mine second");
}

#[test]
fn an_edit_that_git_status_hides_is_not_overwritten() {
    for flag in ["assume-unchanged", "skip-worktree"] {
        let world = World::new();
        world.session("one", "echo theirs >> README.md; git commit -qam Theirs");
        world.git(&["update-index", &format!("--{flag}"), "README.md"]);
        world.write("README.md", "my own draft");
        world.pcc(&["land", "one"]).exits(1).says("README.md").says(&format!("--no-{flag}"));
        assert_eq!(world.read("README.md"), "my own draft");
    }
}
