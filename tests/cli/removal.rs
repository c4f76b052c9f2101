//! Tests that `remove`, `cleanup`, snapshots and `undo` lose nothing.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::needs::need;
use crate::support::{Finished, World, assert_has, tree};

const COMMIT: &str = "echo work > work; git add work; git commit -qm Work";

/// A script that makes files differ from the last commit in every possible way.
const MESS: &str = r#"
    echo staged > both; git add both; echo unstaged > both
    echo new > added; git add added; echo later > intended; git add -N intended
    git rm -q removed; rm deleted; chmod +x README.md
    rm becomes-folder; mkdir becomes-folder; echo x > becomes-folder/inner
    rm -r becomes-link; ln -s /etc becomes-link
    git update-index --assume-unchanged overlooked; echo hidden > overlooked
    mkdir -p deep/er; printf 'a\r\nb\n\0' > 'deep/er/odd "name"
'; printf 'a\r\nb\r\n' > crlf.txt; printf 'keep\nsecret\n' > filtered.f; ln -s nowhere link
    echo key > private; chmod 600 private; git init -q tracked
    echo KEY=1 > .env; git init -q inner; echo x > inner/file; git -C inner add .; git -C inner commit -qm Inner
"#;

fn messy_world(options: &[&str]) -> World {
    let world = World::empty();
    world.init(options);
    world.git(&["config", "filter.strip.clean", "sed /secret/d"]);
    world.write(".gitattributes", "*.txt text\n*.f filter=strip\n");
    world.write(".gitignore", ".env\nnode_modules/\n");
    for name in [
        "both",
        "removed",
        "deleted",
        "becomes-folder",
        "becomes-link/passwd",
        "tracked/file",
        "notebook.f",
        "overlooked",
    ] {
        world.write(name, "old\n");
    }
    world.shell(&world.repo, "git add .; git commit -qm Files");
    world
}

#[test]
fn remove_refuses_work_and_names_it() {
    let world = World::new();
    world.session("dirty", "echo x > notes.txt");
    world.session("unmerged", COMMIT);
    world.session("loose", "git switch -q --detach; git commit -q --allow-empty -m Loose");
    world.session("hidden", "git update-index --skip-worktree README.md; echo x > README.md");
    world.session("locked", "git worktree lock --reason 'on a stick' .");
    world.session("outer", "git worktree add -q nested");
    world.session("empty", "");
    let dirty =
        world.pcc(&["remove", "dirty"]).exits(1).says("1 uncommitted file (dirty): notes.txt");
    assert!(!dirty.all().contains("unmerged"));
    world.pcc(&["remove", "unmerged"]).exits(1).says("1 unmerged commit, not on main").says("Work");
    world.pcc(&["remove", "loose"]).exits(1).says("1 unmerged commit");
    world.pcc(&["remove", "hidden"]).exits(1).says("README.md");
    world.pcc(&["remove", "locked"]).exits(1).says("on a stick");
    world.pcc(&["remove", "--force", "empty", "outer"]).refuses("nested lies inside");
    world.pcc_in(&world.worktree("dirty"), &["remove", "--force", ""]).refuses("no session");
    world.pcc(&["remove", "--force", "main"]).refuses("main checkout");
    world.pcc(&["remove", "--force", "--dry-run", "dirty"]).exits(0).says("Would remove dirty");
    assert_eq!((world.sessions().len(), world.operations().len()), (9, 0));
    world.pcc(&["undo"]).exits(1).says("nothing to undo");
    world.pcc(&["remove", "empty"]).exits(0);
    assert!(!world.worktree("empty").exists());
    assert_eq!(world.git(&["branch", "--list", "pcc/empty"]), "");
}

#[test]
fn undo_brings_back_every_byte_after_a_forced_removal_and_a_gc() {
    let has_reftable =
        Finished::of(World::empty().command("git").args(["init", "-q", "--ref-format=reftable"]))
            .code
            == 0;
    let mut formats: Vec<&[&str]> = vec![&[], &["--object-format=sha256"]];
    if need(has_reftable, "git 2.45 or later") {
        formats.push(&["--ref-format=reftable"]);
    }
    for options in formats {
        let world = messy_world(options);
        let folder = world.session(
            "job",
            &format!(
                "git commit -q --allow-empty -m Dropped; git reset -q HEAD~; {COMMIT}; {MESS}
                echo secret >> notebook.f; git add notebook.f; git init -q node_modules/dependency"
            ),
        );
        let dropped = world.git_in(&folder, &["rev-parse", "HEAD@{2}"]);
        let state = || {
            (tree(&folder, false), world.shell(&folder, "git status --porcelain=v2 --branch; git ls-files -sv; git -C inner log --oneline"))
        };
        let before = state();
        world.shell(&folder, "head -c 11000000 /dev/zero > node_modules/cache");

        world
            .pcc(&["remove", "--force", "job"])
            .exits(0)
            .says("can be made again: node_modules/")
            .says("kept for undo: .env, inner/, node_modules/dependency, tracked/.git")
            .says("30 days");
        assert!(!world.worktree("").exists());
        assert_eq!(world.git(&["branch", "--list", "pcc/*"]), "");
        world.collect_garbage();
        assert_eq!(world.snapshot_file("refs/pcc/ops/1/job:both"), "unstaged");
        world.git(&["--git-dir=.git/pcc-snapshots", "cat-file", "-e", &dropped]);

        world.pcc(&["undo", "--dry-run"]).exits(0).says("Would restore job");
        assert!(!folder.exists());
        world
            .pcc(&["undo"])
            .exits(0)
            .says("Restored job on pcc/job")
            .says("not back: node_modules/");
        assert_eq!(state(), before);
        world.assert_row("job", json!({ "target": "main", "ahead": 1, "made_by_pcc": true }));
        world.pcc(&["undo"]).exits(1);
        world.pcc(&["undo", "1"]).refuses("undone already");
        assert_eq!(world.operations()[1]["undone"], true);
    }
}

#[test]
fn a_removed_rebase_can_be_continued_even_under_a_new_name() {
    let world = World::new();
    world.session("job", "echo theirs > README.md; git commit -qam Theirs");
    world.commit("README.md", "ours\n");
    world.shell(
        &world.worktree("job"),
        "echo stashed > more; git add more; ! git rebase --autostash main",
    );
    world.assert_row("job", json!({ "branch": "pcc/job", "operation": "rebase", "ahead": 1 }));
    world.pcc(&["remove", "job"]).exits(1).says("an unfinished rebase");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.collect_garbage();
    let newer = world.session("job", COMMIT);

    world.pcc(&["undo"]).exits(0).says("as job-2 on pcc/job-2");
    let folder = world.worktree("job-2");
    assert_eq!(world.git_in(&folder, &["status", "--short"]), "UU README.md");
    world
        .shell(&folder, "echo both > README.md; git add -u; GIT_EDITOR=true git rebase --continue");
    assert_eq!(world.show("pcc/job-2:README.md"), "both");
    assert!(folder.join("more").exists() && newer.join("work").exists());
    assert_eq!(world.show("pcc/job:work"), "work");
}

#[test]
fn commits_that_exist_only_in_a_submodule_survive() {
    let world = World::new();
    world.git(&["config", "--global", "protocol.file.allow", "always"]);
    world.shell(
        &world.repo,
        "git clone -q . ../lib; git submodule -q add ../lib lib; git commit -qm Lib",
    );
    world.session("plain", "git submodule -q update --init");
    world.pcc(&["remove", "plain"]).exits(0);
    let folder = world.session(
        "job",
        &format!("git submodule -q update --init; cd lib; {COMMIT}; cd ..; git commit -qam Bump"),
    );
    world.git(&["merge", "-q", "pcc/job"]);
    world.pcc(&["cleanup"]).exits(0).says("Keeping job: a submodule");
    world.shell(&folder, "echo x > lib/dirty");
    world.pcc(&["remove", "job"]).exits(1).says("no remote has: lib").says("(dirty): lib");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(
        world.shell(&folder.join("lib"), "git log -1 --format=%s; git status --short"),
        "Work\n?? dirty"
    );
}

#[test]
fn cleanup_takes_only_our_own_finished_sessions() {
    let world = World::new();
    let commit = |name: &str| format!("echo x > {name}; git add .; git commit -qm {name}");
    for name in ["merged", "merged-dirty", "merged-busy", "unmerged", "deleted"] {
        world.session(name, &commit(name));
    }
    world.session("fresh", "");
    world.session("stale", r#"sed -i.old 's/"created_at":"..../"created_at":"2001/' "$(git rev-parse --git-dir)/pcc-origin.json""#);
    world.shell(&world.repo, &format!("git worktree add -q -b pcc/theirs ../theirs; git worktree add -q ../gone; rm -r ../gone; cd ../theirs; {}", commit("t")));
    world.git(&[
        "merge",
        "-q",
        "-m",
        "All",
        "pcc/merged",
        "pcc/merged-dirty",
        "pcc/merged-busy",
        "pcc/theirs",
    ]);
    fs::write(world.worktree("merged-dirty").join("more"), "x").unwrap();
    world.event(&world.worktree("merged-busy"), "SessionStart");
    fs::remove_dir_all(world.worktree("deleted")).unwrap();
    world.assert_row("deleted", json!({ "state": "missing", "ahead": 1 }));
    world.pcc(&["path", "deleted"]).refuses("is missing");

    let mut visitor = world.command("/bin/sh");
    visitor.current_dir(world.worktree("merged")).stdin(std::process::Stdio::piped());
    let mut visitor = visitor.spawn().unwrap();
    world.pcc(&["cleanup", "--dry-run"]).says("Keeping merged: a program is running in it");
    visitor.wait().unwrap();

    let before = world.names();
    world.pcc(&["cleanup", "--dry-run"]).exits(0).says("Would remove merged and its branch");
    assert_eq!(world.names(), before);
    world
        .pcc(&["cleanup", "--force"])
        .exits(0)
        .says("its branch pcc/deleted stays")
        .says("Keeping theirs: git-pcc did not make it");
    assert_eq!(
        world.names(),
        ["main", "fresh", "gone", "merged-busy", "merged-dirty", "theirs", "unmerged"]
    );
    assert_eq!(world.show("pcc/deleted:deleted"), "x");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.names(), before);

    world.pcc(&["remove", "gone"]).exits(0).says("its branch gone stays");
}

#[test]
fn a_turn_is_saved_without_touching_the_index_or_the_stash_and_can_be_gone_back_to() {
    let world = messy_world(&[]);
    let folder = world.session("job", &format!("{COMMIT}; {MESS}"));
    let state = || {
        (
            tree(&folder, false),
            world.shell(&folder, "git rev-parse HEAD; git diff --cached -- both added removed"),
        )
    };
    let index = fs::read(world.repo.join(".git/worktrees/job/index")).unwrap();
    let first = state();
    let turn = world.end_turn(&folder);
    assert_eq!(fs::read(world.repo.join(".git/worktrees/job/index")).unwrap(), index);
    assert_eq!(world.git(&["stash", "list"]), "");
    world.pcc_in(&folder, &["hook", "turn-ended"]).exits(0);
    assert_eq!(world.operations().len(), 1);
    world.pcc(&["undo"]).exits(1);

    world.shell(&folder, "git update-index --no-assume-unchanged overlooked; git reset -q --hard HEAD~; git clean -qfd; echo next > next");
    world.collect_garbage();
    let second = state();
    world.event(&folder, "UserPromptSubmit");
    world.pcc(&["undo", &turn]).refuses("at work");
    world.event(&folder, "SessionStart");
    let lock = world.repo.join(".git/worktrees/job/index.lock");
    fs::write(&lock, "").unwrap();
    world.pcc(&["undo", &turn]).refuses("index.lock");
    fs::remove_file(lock).unwrap();
    world.pcc(&["undo", &turn]).exits(0).says("`git pcc undo 3` brings it back");
    assert_eq!(state(), first);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(state(), second);

    world.shell(&folder, "echo crlf.txt >> .gitignore; echo precious > crlf.txt");
    world.pcc(&["undo", &turn]).refuses("crlf.txt is ignored now");
    world.pcc(&["undo", "99"]).refuses("no operation 99");
}

#[test]
fn large_files_are_left_out_of_a_turn_but_not_of_a_removal() {
    let mut world = World::new();
    world.set("PCC_SNAPSHOT_MAX_FILE_SIZE", "1k");
    let folder = world.session("job", "head -c 2000 /dev/zero > large; echo x > small");
    let turn = world.end_turn(&folder);
    assert_eq!(world.operations()[0]["left_out"], json!(["large"]));
    world.pcc(&["undo", &turn]).exits(0);
    world.shell(
        &folder,
        "mkdir many; for n in $(seq 12); do head -c 1000 /dev/zero > many/$n; done",
    );
    world.end_turn(&folder);
    assert_eq!(world.operations()[0]["left_out"], json!(["many/", "large"]));

    world.event(&folder, "SessionEnd");
    let before = tree(&folder, false);
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(tree(&folder, false), before);
    assert!(folder.join("large").exists());
}

#[test]
fn snapshots_expire_after_the_stated_time() {
    let mut world = messy_world(&[]);
    world.session("job", "echo KEY=expiring > .env");
    world.pcc(&["remove", "job"]).exits(0);
    world.pcc(&["cleanup"]).exits(0).says("Nothing to clean up");
    assert_has(&world.pcc(&["log"]).all(), "30 days");
    assert!(world.has_on_disk("KEY=expiring"));
    world.set("PCC_SNAPSHOT_EXPIRY", "1ms");
    world.pcc(&["cleanup"]).exits(0).says("1 expired snapshot");
    assert_eq!(world.snapshot_refs(), "");
    assert!(!world.has_on_disk("KEY=expiring"));
}

#[test]
fn a_removal_that_is_killed_at_any_moment_loses_nothing() {
    let world = messy_world(&[]);
    let folder = world.session("job", &format!("{COMMIT}; {MESS}"));
    let before = tree(&folder, false);
    // The kill comes later each time, until a removal finishes before it.
    for delay in (0..).step_by(7) {
        let mut child = world.spawn(&["remove", "--force", "job"]);
        std::thread::sleep(Duration::from_millis(delay));
        child.kill().unwrap();
        let has_finished = world.wait(child).code == 0;
        // Its last git may still be deleting the branch.
        crate::support::eventually("the session is back", || {
            folder.exists() || world.pcc(&["undo"]).code == 0
        });
        assert_eq!(world.names(), ["main", "job"], "after {delay} ms");
        assert_eq!(tree(&folder, false), before, "after {delay} ms");
        assert_eq!(world.show("pcc/job:work"), "work");
        if has_finished {
            break;
        }
    }
}

#[test]
fn going_back_says_what_it_takes_off_and_leaves_ignored_files_alone() {
    let world = World::new();
    let folder = world.session("job", "echo x > early");
    let turn = world.end_turn(&folder);
    world.shell(
        &folder,
        "echo secret > .gitignore; git add .; git commit -qm Ignore; echo key > secret",
    );
    let before = tree(&folder, false);
    world
        .pcc(&["undo", &turn])
        .exits(0)
        .says("takes 1 later commit off")
        .says("secret is no longer ignored");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(tree(&folder, false), before);
}

#[test]
fn a_moved_worktree_that_cleanup_took_for_deleted_is_reconnected() {
    let world = World::new();
    world.session("job", &format!("{COMMIT}; echo x > dirty"));
    let moved = world.home.join("elsewhere");
    fs::rename(world.worktree("job"), &moved).unwrap();
    world.pcc(&["cleanup"]).exits(0).says("Its folder was missing");
    world.pcc_in(&moved, &["status"]).refuses("git pcc undo");
    world.pcc(&["undo"]).exits(0).says("still missing");
    world.pcc_in(&moved, &["status"]).exits(0);
    world.assert_row("job", json!({ "worktree": moved, "ahead": 1, "dirty_files": 1 }));
}

#[test]
fn what_cannot_be_read_is_never_taken_for_absent() {
    let world = World::new().without_root();
    let folder = world.session("job", "mkdir hidden; echo x > hidden/file; chmod 0 hidden");
    world.pcc(&["remove", "--force", "job"]).refuses("hidden");
    world.shell(&folder, "chmod 700 hidden; echo x > closed; chmod 0 closed");
    world.end_turn(&folder);
    assert_eq!(world.operations()[0]["left_out"], json!(["closed"]));
    world.event(&folder, "SessionEnd");
    world.pcc(&["remove", "--force", "job"]).refuses("closed");
    world.shell(&world.home, "chmod 0 repo.pcc");
    world.pcc(&["cleanup"]).says("Keeping job: cannot read");
    world.shell(&world.home, "chmod 700 repo.pcc");
    assert_eq!(world.shell(&folder, "git status --short"), "?? closed\n?? hidden/");
}

#[test]
fn a_session_keeps_the_snapshots_of_its_last_fifty_turns() {
    let world = World::new();
    for turn in 1..=52 {
        world.write("notes", turn.to_string());
        world.pcc(&["hook", "turn-ended"]).exits(0);
    }
    let ids: Vec<u64> =
        world.operations().iter().map(|operation| operation["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, (3..=52).rev().collect::<Vec<_>>());
}
