//! Unusual repositories work, or are refused before anything starts.

use std::path::Path;

use crate::support::needs::{self, need};
use crate::support::{World, assert_has};

on_each_provider!(submodules_are_checked_out_and_their_work_comes_back, a_chain_of_alternates);

#[track_caller]
fn assert_a_run_works(world: &World) {
    let script = "git status --short; git log --oneline; echo more >> README.md; git commit -qam More; git stash -q; echo new > new";
    world.sh(&[], script).exits(0).says("2 commits on pcc/job");
    assert_eq!(world.git(&["diff", "--name-only", "main...pcc/job"]), "README.md\nnew");
    world.git(&["fsck", "--strict"]);
}

/// Replaces the world's repository with a clone of it.
fn clone(world: &mut World, options: &[&str]) {
    for number in 1..4 {
        world.commit("dir/file", &format!("version {number}\n"));
    }
    world.git(&["config", "uploadpack.allowFilter", "true"]);
    let to = world.repo.with_added_extension("clone");
    world.git(
        &[
            &["clone", "-q"],
            options,
            &[&format!("file://{}", world.repo.display()), to.to_str().unwrap()],
        ]
        .concat(),
    );
    world.repo = to;
}

#[test]
fn sha_256() {
    leave_out_unless!(needs::provider("native"));
    let world = World::empty().using("native");
    world.init(&["--object-format=sha256"]);
    assert_a_run_works(&world);
    world.sh(&[], "for n in $(seq 200); do echo $n > f$n; done").exits(0);
}

#[test]
fn reftable() {
    leave_out_unless!(needs::provider("native"));
    let world = World::empty().using("native");
    let knows_it = world
        .command("git")
        .args(["init", "-q", "-b", "main", "--ref-format=reftable"])
        .output()
        .unwrap()
        .status
        .success();
    if need(knows_it, "git 2.45 or later") {
        world.commit("README.md", "hello\n");
        assert_a_run_works(&world);
    }
}

#[test]
fn shallow() {
    let mut world = or_leave_out!(World::on("native"));
    clone(&mut world, &["--depth=1"]);
    assert_a_run_works(&world);
}

#[test]
fn partial_and_sparse() {
    for filter in ["--filter=blob:none", "--filter=tree:0"] {
        let mut world = or_leave_out!(World::on("native"));
        clone(&mut world, &[filter, "--sparse"]);
        assert_a_run_works(&world);
        world.sh(&[], "grep 'version 3' dir/file; echo 4 > dir/file").exits(0);
        assert_eq!(world.show("pcc/job:dir/file"), "4");
    }
}

#[test]
fn a_partial_clone_without_its_remote_is_refused() {
    let mut world = or_leave_out!(World::on("native"));
    clone(&mut world, &["--filter=blob:none", "--sparse"]);
    world.git(&["remote", "set-url", "origin", world.root.join("gone").to_str().unwrap()]);
    world.sh(&[], "true").refuses("partial clone");
    world.assert_untouched();
}

fn a_chain_of_alternates(mut world: World) {
    for _ in 0..2 {
        let origin = world.repo.display().to_string();
        clone(&mut world, &["--reference", &origin]);
        world.commit("dir/file", "in the clone\n");
    }
    assert_a_run_works(&world);
    let quiet = world.sh(&[], "git log -p 2>&1 >/dev/null").exits(0);
    assert_eq!(quiet.stdout, "");
}

#[test]
fn bare_with_relative_hooks() {
    let mut world = or_leave_out!(World::on("native"));
    clone(&mut world, &["--bare"]);
    world.git(&["config", "core.hooksPath", ".hooks"]);
    assert_a_run_works(&world);
    assert_eq!(world.git(&["rev-parse", "--is-bare-repository"]), "true");
    assert_eq!(world.git_in(&world.worktree("job"), &["status", "--porcelain"]), "");
}

#[test]
fn a_detached_head_and_autocrlf() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["config", "core.autocrlf", "true"]);
    world.git(&["switch", "--detach"]);
    let next = format!("git diff {}...pcc/job", &world.git(&["rev-parse", "HEAD"])[..7]);
    world
        .sh(&[], r"grep -q $(printf '\r') README.md; printf 'a\r\n' > a")
        .exits(0)
        .says("1 file changed")
        .says(&next);
    assert_eq!(world.git(&["cat-file", "-s", "pcc/job:a"]), "2");
}

fn add_submodule(world: &World, to: &Path, name: &str) {
    let origin = world.home.join(name);
    world.write(origin.join("lib.txt"), format!("{name}\n"));
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Library"]] {
        world.git_in(&origin, args);
    }
    world.git_in(
        to,
        &[
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            "-q",
            origin.to_str().unwrap(),
            name,
        ],
    );
    world.git_in(to, &["commit", "-qm", "Add a submodule"]);
}

fn submodules_are_checked_out_and_their_work_comes_back(world: World) {
    let outer = world.repo.join("outer");
    let inner = outer.join("inner");
    add_submodule(&world, &world.repo, "outer");
    add_submodule(&world, &outer, "inner");
    world.git(&["commit", "-qam", "Move the submodule"]);
    world
        .sh(&[], "cat outer/lib.txt outer/inner/lib.txt; git status --short")
        .exits(0)
        .says("outer\ninner\n")
        .says("No changes");

    let run = world.sh(&["--json"], "echo committed > outer/lib.txt; git -C outer commit -qam In; echo dirty > outer/inner/lib.txt").exits(0).run();

    let branch = run["kept"][0]["reference"].as_str().unwrap();
    assert_eq!(
        world.git(&["rev-parse", "pcc/job:outer"]),
        world.git_in(&outer, &["rev-parse", branch])
    );
    assert_eq!(
        world.git_in(&outer, &["rev-parse", &format!("{branch}:inner")]),
        world.git_in(&inner, &["rev-parse", branch])
    );
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.sh(&[], "cat outer/lib.txt outer/inner/lib.txt").exits(0).says("committed\ndirty\n");
}

#[test]
fn files_put_into_an_uninitialised_submodule_are_kept() {
    let world = or_leave_out!(World::on("native"));
    add_submodule(&world, &world.repo, "lib");
    world.git(&["submodule", "deinit", "-q", "lib"]);
    let run =
        world.sh(&["--json"], "test -z \"$(ls -A lib)\"; echo work > lib/work").exits(0).run();
    assert_eq!(
        world.show(&format!("{}:lib/work", run["kept"][0]["reference"].as_str().unwrap())),
        "work"
    );
    assert_has(&world.git(&["ls-tree", "pcc/job", "lib"]), "160000");
}

#[test]
fn a_file_may_take_a_submodules_place() {
    let world = or_leave_out!(World::on("native"));
    add_submodule(&world, &world.repo, "lib");
    world.sh(&[], "rm -r lib; echo work > lib").exits(0);
    assert_eq!(world.show("pcc/job:lib"), "work");
}

#[test]
fn a_submodule_that_lacks_its_commit_is_refused() {
    let world = or_leave_out!(World::on("native"));
    add_submodule(&world, &world.repo, "lib");
    world.git(&["update-index", "--cacheinfo", &format!("160000,{},lib", "1".repeat(40))]);
    world.git(&["commit", "-qm", "Point ahead"]);
    world.sh(&[], "true").refuses("the submodule lib lacks commit 1111111");
    world.assert_untouched();
}
