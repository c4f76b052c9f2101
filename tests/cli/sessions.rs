//! Tests how a run finds or makes its session.

use std::fs;

use crate::support::World;

on_each_provider!(a_dry_run_goes_through_every_step_and_leaves_nothing);

fn a_dry_run_goes_through_every_step_and_leaves_nothing(world: World) {
    let run = world
        .pcc(&["sandbox", "--dry-run", "--verbose", "--", "sh", "-c", "echo $((6 * 7))ran"])
        .exits(0);
    assert!(
        !run.says("read-tree")
            .says("pack-objects")
            .says("the dry run succeeded")
            .all()
            .contains("42ran")
    );
    world
        .pcc(&["sandbox", "--dry-run", "--prompt", "Go"])
        .exits(0)
        .says("a real run would stop here");
    world.assert_untouched();
}

#[test]
fn a_session_is_recorded_and_continued() {
    let world = or_leave_out!(World::on("native"));
    let first = world.sh(&["--json"], "echo 1 > count").exits(0).run();
    world.sh(&[], "echo 2 >> count").exits(0).says("continuing job");
    assert_eq!(world.show("pcc/job:count"), "1\n2");
    for (field, value) in [
        ("name", "job"),
        ("branch", "pcc/job"),
        ("provider", "native"),
        ("target", "main"),
        ("worktree", world.worktree("job").to_str().unwrap()),
    ] {
        assert_eq!(first[field], value);
    }
    let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
    let sql = "SELECT branch || ' ' || target || ' ' || (SELECT count(*) FROM runs) FROM sessions";
    assert_eq!(
        database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap(),
        "pcc/job refs/heads/main 2"
    );
    assert_eq!(world.snapshot_refs(), "");
}

#[test]
fn a_base_is_honoured_for_a_new_session_only() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["branch", "release"]);
    world.commit("newer", "x");
    world.sh(&["--base", "--help"], "true").refuses("is not a commit");
    world
        .sh(&["--base", "release"], "test ! -e newer; touch fix")
        .exits(0)
        .says("git diff release...pcc/job");
    world.sh(&["--base", "main"], "true").refuses("--base cannot apply");
}

#[test]
fn the_users_checked_out_branch_is_never_worked_on() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["switch", "-c", "pcc/job"]);
    world.sh(&[], "touch x").refuses("pcc/job is checked out");
    world.git(&["switch", "main"]);
    world.sh(&[], "touch x").exits(0);
    world.pcc(&["sandbox", "--name", "JOB", "--", "true"]).refuses("letter case");
}

#[test]
fn changes_that_the_sandbox_will_not_see_are_mentioned() {
    let world = or_leave_out!(World::on("native"));
    world.write("README.md", "unsaved");
    world.sh(&[], "grep hello README.md").exits(0).says("without the changes to 1 file");
}

#[test]
fn a_session_has_one_run_at_a_time() {
    let world = or_leave_out!(World::on("native"));
    world.start_paused(&[], "", "");
    world.sh(&[], "true").refuses("already has a run");
    world.sh(&["--detach"], "true").refuses("already has a run");
    assert_eq!(world.release()["outcome"], "success");
}

#[test]
fn a_deleted_worktree_or_database_is_made_again() {
    let world = or_leave_out!(World::on("native"));
    world.sh(&[], "touch one").exits(0);
    fs::remove_dir_all(world.worktree("job")).unwrap();
    fs::remove_dir_all(world.repo.join(".git/pcc")).unwrap();
    world.sh(&[], "touch two").refuses("is missing").says("git worktree remove");
    world.git(&["worktree", "remove", world.worktree("job").to_str().unwrap()]);
    world.sh(&[], "touch two").exits(0);
    assert!(
        ["README.md", "one", "two"].iter().all(|file| world.worktree("job").join(file).exists())
    );
}

#[test]
fn a_folder_in_the_way_is_left_alone() {
    let world = or_leave_out!(World::on("native"));
    world.write(world.worktree("job").join("mine"), "mine");
    world.sh(&[], "true").refuses("already exists");
    assert_eq!(world.git(&["branch", "--list", "pcc/*"]), "");
    world.git(&["config", "pcc.worktree.root", "~/trees"]);
    world.sh(&[], "true").exits(0);
    assert!(
        world.home.join("trees/job/README.md").exists()
            && world.worktree("job").join("mine").exists()
    );
}

#[test]
fn a_newer_or_corrupt_database_is_refused_untouched() {
    let world = or_leave_out!(World::on("native"));
    world.sh(&[], "true").exits(0);
    let path = world.repo.join(".git/pcc/state.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&path).unwrap();
    world.sh(&[], "true").refuses("newer git-pcc");
    assert_eq!(fs::read(&path).unwrap(), before);
    fs::write(&path, "not a database, though long enough to have been one").unwrap();
    world.pcc(&["sandbox", "list"]).refuses("move that file away");
}

#[test]
fn it_works_from_a_subfolder_from_elsewhere_and_from_inside_a_hook() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit("sub/file", "x");
    world.pcc(&["-C", "sub", "sandbox", "--name", "a", "--", "test", "-e", "sub/file"]).exits(0);
    world
        .pcc(&[
            "sandbox",
            "run",
            "--repo",
            world.worktree("a").to_str().unwrap(),
            "--name",
            "b",
            "--",
            "true",
        ])
        .exits(0);
    let index = fs::read(world.repo.join(".git/index")).unwrap();
    world.set("GIT_DIR", world.repo.join(".git"));
    world.set("GIT_INDEX_FILE", world.repo.join(".git/index"));
    world.sh(&[], "touch new").exits(0);
    assert_eq!(fs::read(world.repo.join(".git/index")).unwrap(), index);
    assert!(world.worktree("b").exists() && world.worktree("job").join("new").exists());
}

#[test]
fn a_worktree_that_was_moved_by_hand_keeps_its_index() {
    let world = or_leave_out!(World::on("native"));
    world.start_paused(&[], "touch work", "");
    let moved = world.home.join("moved");
    world.write(world.worktree("job").join("staged"), "mine");
    world.git_in(&world.worktree("job"), &["add", "staged"]);
    fs::rename(world.worktree("job"), &moved).unwrap();
    assert!(world.release()["parked_on"].is_string());
    world.sh(&[], "true").refuses("git worktree repair");
    world.git(&["worktree", "repair", moved.to_str().unwrap()]);
    world.sh(&[], "touch more").exits(0).says("without the last run's work");
    assert_eq!(world.git_in(&moved, &["status", "--porcelain"]), "A  staged");
    assert!(moved.join("more").exists());
}

#[test]
fn a_moved_repository_goes_on_and_a_copy_leaves_the_original_alone() {
    let mut world = or_leave_out!(World::on("native"));
    world.sh(&[], "touch one").exits(0);
    let parent = world.root.join("elsewhere");
    fs::create_dir(&parent).unwrap();
    for name in ["repo", "repo.pcc"] {
        fs::rename(world.home.join(name), parent.join(name)).unwrap();
    }
    world.repo = parent.join("repo");
    world.sh(&[], "touch two").exits(0);
    let worktree = world.worktree("job");
    fs::rename(&world.repo, parent.join("renamed")).unwrap();
    world.repo = parent.join("renamed");
    world.sh(&[], "touch three").exits(0);

    assert!(
        std::process::Command::new("cp")
            .arg("-a")
            .arg(&world.repo)
            .arg(parent.join("copy"))
            .status()
            .unwrap()
            .success()
    );
    world.repo = parent.join("copy");
    world.sh(&[], "touch four").refuses("belongs to another repository");
    assert_eq!(
        world.git_in(&worktree, &["ls-files", "--cached", "--others"]),
        "README.md\none\nthree\ntwo"
    );
}
