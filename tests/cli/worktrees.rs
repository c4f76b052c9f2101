//! Tests `new`, `path`, `diff` and `status`, in usual and unusual repositories.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::{Finished, Terminal, World, assert_has};

const COMMIT: &str = "echo work > work; git add work; git commit -qm Work";

#[test]
fn thirty_two_new_sessions_at_once_all_succeed_with_ports_of_their_own() {
    let world = World::new();
    world.shell(&world.home, "mv repo origin; git clone -q origin repo");
    let made: Vec<Finished> = std::thread::scope(|scope| {
        let world = &world;
        let new = |number| {
            scope.spawn(move || {
                world.pcc(&["new", &format!("s{number}"), "--base", "origin/main", "--json"])
            })
        };
        (0..32)
            .map(new)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let ports: BTreeSet<u64> =
        made.into_iter().map(|new| new.exits(0).json()["port"].as_u64().unwrap() / 10).collect();
    assert_eq!((ports.len(), world.sessions().len()), (32, 33));
    for number in 0..32 {
        assert!(world.worktree(&format!("s{number}")).join("README.md").exists());
    }
    world.assert_row(
        "s31",
        json!({ "target": "origin/main", "dirty": false, "state": "ready", "merged": false }),
    );
}

#[test]
fn status_counts_commits_and_changes_and_is_the_same_everywhere() {
    let world = World::new();
    let ahead = world
        .session("ahead", &format!("{COMMIT}; mkdir sub; echo x > sub/new; echo y > README.md"));
    world.session("merged", "echo m > m; git add m; git commit -qm M");
    let follower = world.session("follower", "");
    world.git(&["merge", "-q", "pcc/merged"]);
    world.commit("later", "x");
    world.git_in(&follower, &["merge", "-q", "main"]);
    let standing = |ahead, behind, dirty, merged| json!({ "ahead": ahead, "behind": behind, "dirty": dirty, "merged": merged });
    world.assert_row("ahead", standing(1, 2, true, false));
    world.assert_row(
        "ahead",
        json!({ "branch": "pcc/ahead", "target": "main", "worktree": ahead, "dirty_files": 2 }),
    );
    world.assert_row("merged", standing(0, 1, false, true));
    world.assert_row("follower", standing(0, 0, false, false));
    world.assert_row("main", standing(0, 0, false, false));
    let seen_from = |dir| {
        let mut report = world.pcc_in(dir, &["list", "--json"]).exits(0).json();
        for row in report["sessions"].as_array_mut().unwrap() {
            row["is_current"] = json!(null);
        }
        report
    };
    let sub = ahead.join("sub");
    assert_eq!(seen_from(&world.repo), seen_from(&sub));
    assert_eq!(world.pcc_in(&sub, &["path"]).stdout, format!("{}\n", ahead.display()));
}

#[test]
fn worktrees_of_other_tools_are_sessions_whatever_their_names() {
    let world = World::new();
    world.git(&["worktree", "add", "-q", "-b", "feat/log-in", "../my work"]);
    world.git(&["worktree", "add", "-q", "--detach", "../other/main"]);
    assert_eq!(world.names(), ["main", "main-2", "my-work"]);
    for name in ["my-work", "my work", "feat/log-in", "../my work"] {
        assert_eq!(
            world.pcc(&["path", name]).stdout,
            format!("{}\n", world.home.join("my work").display())
        );
    }
    world.assert_row("main-2", json!({ "branch": null, "target": "main", "made_by_pcc": false }));
    world.pcc(&["new", "feat/x"]).refuses("cannot name a session").says("feat-x");
    world.pcc(&["new", "two words"]).refuses("cannot name a session").says("two-words");
    world.pcc(&["new", "my-work"]).refuses("exists");
    world.pcc(&["path", "my-wrok"]).refuses("no session").says("did you mean my-work?");
    assert_eq!(world.git(&["branch", "--list", "pcc/*"]), "");
}

#[test]
fn a_moved_repository_keeps_its_sessions_and_a_copy_leaves_them_alone() {
    let mut world = World::new();
    let folder = world.session("job", &format!("{COMMIT}; echo x > dirty"));
    world.git(&["worktree", "add", "-q", "../theirs"]);
    world.shell(&world.home, "cp -R repo copy");
    let copy = world.home.join("copy");
    assert_eq!(
        world.pcc_in(&copy, &["status", "--json"]).json()["sessions"][1]["state"],
        "missing"
    );
    world.pcc_in(&copy, &["remove", "--force", "job", "theirs"]).exits(0);
    assert_eq!(world.git_in(&folder, &["status", "--short"]), "?? dirty");

    for (script, place) in [
        ("mv repo renamed", "renamed"),
        ("mkdir all; mv renamed repo.pcc theirs all", "all/renamed"),
    ] {
        world.shell(&world.home, script);
        world.repo = world.home.join(place);
        world.assert_row("job", json!({ "state": "ready", "ahead": 1, "dirty": true }));
        world.assert_row("theirs", json!({ "state": "ready" }));
    }
    assert_eq!(
        world.git_in(&world.home.join("all/repo.pcc/job"), &["status", "--short"]),
        "?? dirty"
    );
}

#[test]
fn a_bare_repository_with_another_default_branch_works() {
    let mut world = World::new();
    world.shell(&world.home, "git -C repo branch -m develop; git clone -q --bare repo bare.git");
    world.repo = world.home.join("bare.git");
    assert_eq!(world.names(), [""; 0]);
    world.git(&["worktree", "add", "-q", "../develop", "develop"]);
    world.write("../develop/.pcc.toml", "worktree.copyFiles = '.pcc.toml'");
    let folder = world.session("job", &format!("rm .pcc.toml; {COMMIT}"));
    assert_eq!(folder, world.home.join("bare.pcc/job"));
    world.assert_row("job", json!({ "target": "develop", "ahead": 1 }));
    world.pcc(&["remove", "job"]).exits(1).says("not on develop");
    world.git_in(&world.home.join("develop"), &["merge", "-q", "pcc/job"]);
    world.pcc(&["cleanup"]).exits(0).says("Removed job");
    assert_eq!(world.names(), ["develop"]);
    world.pcc(&["undo"]).exits(0);
    world.assert_row("job", json!({ "merged": true, "dirty": false }));
    world.pcc(&["install"]).exits(0).says("--global");
}

#[test]
fn a_detached_or_unborn_head_gives_an_answer() {
    let world = World::empty();
    world.git(&["init", "-q", "-b", "trunk"]);
    world.write("first", "x");
    world.assert_row("main", json!({ "branch": "trunk", "head": null, "dirty": true }));
    world.pcc(&["diff"]).exits(0).says("+x");
    world.pcc(&["new", "job"]).refuses("no commits yet");
    world.commit("first", "x");
    world.shell(&world.repo, "git switch -q --detach; git commit -q --allow-empty -m Loose");
    world.session("job", COMMIT);
    world.assert_row("main", json!({ "branch": null, "ahead": 1 }));
    world.assert_row("job", json!({ "target": "trunk", "ahead": 2 }));
}

#[test]
fn sessions_need_no_database() {
    let world = World::new();
    let folder = world.session("job", &format!("{COMMIT}; echo x > dirty"));
    let database = world.repo.join(".git/pcc/state.db");
    fs::write(&database, "not a database".repeat(100)).unwrap();
    world.pcc(&["status"]).exits(0).says("job").says("move that file away");
    world.session("second", "");
    world.pcc(&["cleanup"]).refuses("move that file away");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    fs::remove_dir_all(world.repo.join(".git/pcc")).unwrap();
    world.assert_row("second", json!({ "target": "main", "made_by_pcc": true }));
    world.pcc(&["undo"]).exits(0);
    world.assert_row("job", json!({ "ahead": 1, "dirty": true }));
    assert!(folder.join("dirty").exists());
}

#[test]
fn diff_shows_commits_edits_and_new_files_but_not_the_targets_progress() {
    let world = World::new();
    let script = "echo edit >> README.md; printf 'new\\033]52;c;x\\007\\n' > ':new file'; printf '\\0\\1' > blob; git init -q inner";
    let folder = world.session("job", &format!("{COMMIT}; {script}"));
    world.commit("later", "x");
    let names = world.pcc(&["diff", "job", "--name-only"]).exits(0).stdout;
    assert_eq!(names, ":new file\nREADME.md\nblob\nwork\n");
    let only = world.pcc(&["diff", "job", "--json", "--", "*.md"]).json();
    assert_eq!(only["files"], json!([{ "path": "README.md", "insertions": 1, "deletions": 0 }]));
    assert_has(&world.git_in(&folder, &["status", "--short"]), "?? blob");
    world.shell(&world.repo, "git pcc diff job --binary | git apply");
    assert_eq!(fs::read(world.repo.join("blob")).unwrap(), b"\0\x01");

    let mut terminal = Terminal::run(
        world.command("git-pcc").args(["diff", "job"]).env("GIT_PAGER", "sed s/edit/paged/"),
        24,
        80,
    );
    assert_eq!(terminal.finish(), 0);
    assert_has(&terminal.raw(), "\x1b[32m+paged");
    assert_has(&terminal.raw(), "+new\\u{1b}]52");
}

#[test]
fn status_fits_its_terminal_and_covers_every_repository_when_asked() {
    let world = World::new();
    world.session("a-rather-long-name-for-a-session-über-日本語", "");
    for columns in [30, 80] {
        let mut terminal = Terminal::run(world.command("git-pcc").arg("status"), 24, columns);
        assert_eq!(terminal.finish(), 0);
        assert_has(&terminal.raw(), "\x1b[1mmain");
        let text = terminal.result();
        assert!(
            text.lines().all(|line| unicode_width::UnicodeWidthStr::width(line) <= columns.into()),
            "{text}"
        );
        assert_eq!(text.contains("BRANCH"), columns == 80, "{text}");
    }
    assert!(!world.pcc(&["status"]).says("über-日本語").stdout.contains('\x1b'));

    world.shell(&world.home, "git clone -q repo second; cd second; git pcc new elsewhere");
    let all = world.pcc_in(&world.home, &["status", "--all", "--json"]).exits(0).json();
    assert_eq!(all["sessions"].as_array().unwrap().len(), 4);
    assert_eq!(all["sessions"][3]["repository"], json!(world.home.join("second")));
    assert_ne!(all["sessions"][1]["port"], all["sessions"][3]["port"]);
}

#[test]
fn a_sandbox_run_shows_in_status_and_stop_keeps_its_work() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_WORKTREE_POST_CREATE", "echo > ran");
    world.session("local", "");
    world.start_paused(&[], "echo x > made", "");
    world.assert_row("job", json!({ "state": "sandbox", "sandboxed": true }));
    let only = world.pcc(&["status", "--sandbox-only", "--json"]).json();
    assert_eq!(
        only["sessions"].as_array().unwrap().iter().map(|row| &row["name"]).collect::<Vec<_>>(),
        ["job"]
    );
    world.pcc(&["remove", "--force", "job"]).refuses("at work");
    world.pcc(&["stop", "job"]).exits(0).says("was killed");
    world.assert_row("job", json!({ "state": "ended", "ahead": 1, "dirty": false }));

    // No command of the user's runs on what a sandbox wrote.
    world.pcc(&["new", "child", "--base", "pcc/job"]).exits(0).says("was not run");
    for (name, base) in [("grandchild", "pcc/child"), ("by-commit", "pcc/job~0")] {
        world.pcc(&["new", name, "--base", base]).exits(0).says("was not run");
    }
    assert!(
        world.worktree("local").join("ran").exists()
            && !world.worktree("child").join("ran").exists()
    );
}

#[test]
fn a_session_that_only_the_database_knows_keeps_its_target_and_is_not_cleaned_up() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["branch", "release"]);
    world.sh(&["--base", "release"], "echo x > made").exits(0);
    // The first release left its sessions without this file.
    fs::remove_file(world.repo.join(".git/worktrees/job/pcc-origin.json")).unwrap();
    world.git(&["branch", "-f", "release", "pcc/job"]);
    for _ in 0..2 {
        world.assert_row(
            "job",
            json!({ "target": "release", "merged": true, "sandboxed": true, "state": "ended" }),
        );
        world.pcc(&["cleanup"]).exits(0).says("Keeping job");
        world.sh(&[], "test -e made").exits(0);
    }
}
