//! Snapshots lie in a private store, which does not depend on what `git gc` leaves in the repository.

use std::os::unix::fs::PermissionsExt;

use crate::support::World;

/// Makes every file of the store look a day old, so that `cleanup` compacts it.
fn age_the_store(world: &World) {
    world.shell(&world.repo, "find .git/pcc-snapshots -type f -exec touch -d '1 day ago' {} +");
}

fn stored_objects(world: &World) -> String {
    world.git(&["--git-dir=.git/pcc-snapshots", "cat-file", "--batch-all-objects", "--batch"])
}

#[test]
fn a_removed_session_comes_back_after_all_its_history_has_been_pruned() {
    for is_packed in [false, true] {
        let world = World::new();
        world.commit("base", "rewritten later\n");
        let script = "echo committed > committed; git add .; git commit -qm Work
            echo staged > staged; git add staged; echo unstaged >> staged; echo UNTRACKED > untracked";
        let folder = world.session("job", script);
        if is_packed {
            world.collect_garbage();
        }
        let tip = world.git(&["rev-parse", "pcc/job"]);
        world.pcc(&["remove", "--force", "job"]).exits(0);
        assert_eq!(world.git(&["log", "--all", "--format=%s"]), "Write base\nWrite README.md");

        world.git(&["reset", "-q", "--hard", "HEAD^"]);
        for _ in 0..2 {
            world.collect_garbage();
            age_the_store(&world);
            world.pcc(&["cleanup"]).exits(0);
        }
        let stale = "cd .git/pcc-snapshots/linked; find . -type f -links 1";
        assert_eq!(world.shell(&world.repo, stale), "");
        world.pcc(&["undo"]).exits(0);

        assert!(!world.git(&["cat-file", "--batch-all-objects", "--batch"]).contains("UNTRACKED"));
        world.shell(&world.repo, "rm -rf .git/pcc-snapshots");
        world.collect_garbage();
        assert_eq!(world.git(&["rev-parse", "pcc/job"]), tip);
        assert_eq!(
            world.shell(&folder, "git show HEAD:base :staged; cat committed staged untracked"),
            "rewritten later\nstaged\ncommitted\nstaged\nunstaged\nUNTRACKED"
        );
    }
}

#[test]
fn an_undone_landing_and_an_earlier_turn_come_back_after_pruning() {
    let world = World::new();
    let folder = world.session("job", "echo one > file; git add file");
    let turn = world.end_turn(&folder);
    world.shell(&folder, "echo two > file; git commit -qam Two");
    world.commit("other", "other\n");
    world.pcc(&["land", "job"]).exits(0);
    let landed = world.git(&["rev-parse", "main"]);
    let undo = world.pcc(&["undo", "--json"]).exits(0).json()["operation"].to_string();
    world.collect_garbage();
    world.pcc(&["undo", &undo]).exits(0);
    assert_eq!(world.git(&["rev-parse", "main"]), landed);

    world.collect_garbage();
    world.pcc(&["undo", &turn]).exits(0);
    world.collect_garbage();
    assert_eq!(world.shell(&folder, "git status --porcelain; git show :file"), "A  file\none");
}

#[test]
fn a_snapshot_outlasts_the_history_that_a_shallow_or_borrowing_clone_lets_go() {
    let clones = [
        ("--depth 1 file://$HOME/repo", "git fetch -q --depth 1"),
        ("--shared repo", "git fetch -q; git repack -adq; rm .git/objects/info/alternates"),
    ];
    for (options, let_go) in clones {
        let mut world = World::new();
        world.commit("base", "old\n");
        world.shell(&world.home, &format!("git clone -q {options} clone"));
        world.git(&["commit", "-q", "--amend", "-m", "Rewritten"]);
        world.repo = world.home.join("clone");
        let folder = world.session("job", "echo work > work; git add work; git commit -qm Work");
        world.pcc(&["remove", "--force", "job"]).exits(0);

        let rewrite =
            "git fetch -q; git reset -q --hard origin/main; git reflog expire --expire=now --all";
        world.shell(&world.repo, &format!("{rewrite}; {let_go}"));
        world.collect_garbage();
        age_the_store(&world);
        world.pcc(&["cleanup"]).exits(0);
        world.pcc(&["undo"]).exits(0);
        world.collect_garbage();
        assert_eq!(world.shell(&folder, "git log -2 --format=%s"), "Work\nWrite base");
    }
}

#[test]
fn cleanup_moves_a_snapshot_that_the_earlier_release_took_later() {
    let world = World::new();
    let folder = world.session("job", "echo first > file");
    world.end_turn(&folder);
    world.write(folder.join("file"), "second\n");
    world.end_turn(&folder);
    // The earlier release finds no entries, and numbers its operations from 1 again.
    let as_released = "git fetch -q .git/pcc-snapshots refs/pcc/ops/2/job:refs/pcc/ops/1/job
        git --git-dir=.git/pcc-snapshots update-ref -d refs/pcc/ops/2/job";
    world.shell(&world.repo, as_released);
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.git(&["for-each-ref", "refs/pcc"]), "");
    assert_eq!([world.snapshot_file("1:file"), world.snapshot_file("2:file")], ["first", "second"]);
}

#[test]
fn an_expired_snapshot_leaves_the_disk_and_the_others_stay() {
    let world = World::new();
    world.session("old", "echo EXPIRED > file");
    world.pcc(&["remove", "--force", "old"]).exits(0);
    let mode =
        std::fs::metadata(world.repo.join(".git/pcc-snapshots")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
    assert!(stored_objects(&world).contains("EXPIRED"));
    world.shell(&world.repo, "PCC_SNAPSHOT_EXPIRY=1ms git pcc cleanup");
    world.session("new", "echo CURRENT > file");
    world.pcc(&["remove", "--force", "new"]).exits(0);

    age_the_store(&world);
    world.pcc(&["cleanup"]).exits(0);
    let objects = stored_objects(&world);
    assert!(objects.contains("CURRENT") && !objects.contains("EXPIRED"));
}

#[test]
fn show_gives_one_file_of_a_snapshot_byte_for_byte() {
    let world = World::new();
    world.session("job", r"mkdir src; printf 'caf\351\r\n\033[2J' > 'src/a b'; rm README.md");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    assert_eq!(
        world.pcc(&["show", "1"]).exits(0).stdout,
        "deleted   README.md\nadded     src/a b\n"
    );
    for args in [
        &["1", "./src/a b"][..],
        &["refs/pcc/ops/1/job:src/a b"],
        &["1:src/a b", "--session", "job"],
    ] {
        let shown = world.command("git-pcc").arg("show").args(args).output().unwrap();
        assert_eq!(shown.stdout, b"caf\xe9\r\n\x1b[2J");
    }
    world.pcc(&["show", "1", "src/ab"]).refuses("has no file src/ab").says("src/a b");
    world.pcc(&["show", "7"]).refuses("no operation 7");
    world.pcc(&["show", "refs/pcc/none"]).refuses("no snapshot or checkpoint");

    world.session("one", "echo 1 > file; git add file; git commit -qm One");
    world.session("two", "echo 2 > file; git add file; git commit -qm Two");
    world.commit("other", "other\n");
    world.pcc(&["rebase", "--all"]).exits(0);
    world.pcc(&["show", "2", "file"]).refuses("one, two");
    assert_eq!(world.pcc(&["show", "2", "file", "--session", "two"]).stdout, "2\n");
}

#[test]
fn the_store_moves_with_its_repository() {
    let mut world = World::new();
    world.session("job", "echo draft > draft");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.shell(&world.home, "cp -r repo moved; rm -rf repo");
    world.repo = world.home.join("moved");
    assert_eq!(world.snapshot_file("1:draft"), "draft");
    assert_eq!(world.snapshot_file("1:README.md"), "hello");
}
