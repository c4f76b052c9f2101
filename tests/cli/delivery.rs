//! Work arrives whole, wherever the sandbox left it and whatever the user did meanwhile.

use std::fs;

use serde_json::Value;

use crate::kept::kept;
use crate::support::{World, assert_has};

#[test]
fn every_kind_of_uncommitted_change_is_committed_but_ignored_files() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "*.log\n");
    world.write(".git/info/exclude", "mine\n");
    world.write(world.home.join(".config/git/ignore"), "global\n");
    let script = "rm README.md; touch new a.log forced.log mine global; chmod +x new; git add -f forced.log; touch $(git rev-parse --git-path index.lock)";
    world.sh(&[], script).exits(0);
    assert_eq!(
        world.git(&["ls-tree", "--format=%(objectmode) %(path)", "pcc/job"]),
        "100644 .gitignore\n100644 forced.log\n100755 new"
    );
}

#[test]
fn nested_repositories_arrive_as_files() {
    let world = or_leave_out!(World::on("native"));
    let script = "git init -q added; echo 1 > added/a; git -C added add .; git -C added commit -qm A; git add added; git commit -qm Oops
        git init -q loose/deep; git init -q loose; echo 2 > loose/deep/b";
    world.sh(&[], script).exits(0);
    assert_eq!(
        world.git(&["ls-tree", "-r", "--name-only", "pcc/job"]),
        "README.md\nadded/a\nloose/deep/b"
    );
}

#[test]
fn stashes_side_branches_and_inner_worktrees_are_kept() {
    let world = or_leave_out!(World::on("native"));
    let script = "for n in 1 2; do echo stash$n > README.md; git stash -q; done
        git checkout -qb idea; echo idea > idea; git add .; git commit -qm Idea; git checkout -q -
        git worktree add -q .claude/worktrees/w; echo inner > .claude/worktrees/w/inner
        git checkout -qb renamed; echo main > work";
    let run = world.sh(&["--json"], script).exits(0).run();
    world.git(&["gc", "-q", "--prune=now"]);
    for (what, file, content) in [
        ("stash@{1}", "README.md", "stash1"),
        ("stash@{0}", "README.md", "stash2"),
        ("branch idea", "idea", "idea"),
        ("worktree", "inner", "inner"),
    ] {
        assert_eq!(world.show(&format!("{}:{file}", kept(&run, what))), content);
    }
    assert_eq!(run["kept"].as_array().unwrap().len(), 4);
    assert_eq!(world.git(&["ls-tree", "-r", "--name-only", "pcc/job"]), "README.md\nwork");
}

#[test]
fn conflict_markers_and_a_wandering_head_stay_off_the_branch() {
    for (last_step, what) in [
        ("! git rebase main", "unfinished"),
        ("! git merge main", "unfinished"),
        ("git checkout -q main", "away from"),
    ] {
        let world = or_leave_out!(World::on("native"));
        world.sh(&[], "true").exits(0);
        world.commit("README.md", "theirs\n");
        let script =
            format!("echo ours > README.md; git commit -qam Ours; {last_step}; echo notes > notes");
        let run = world.sh(&["--json"], &script).exits(0).run();
        assert_eq!(world.git(&["log", "--format=%s", "main..pcc/job"]), "Ours");
        assert_eq!(world.show(&format!("{}:notes", kept(&run, what))), "notes");
    }
}

#[test]
fn a_reset_in_the_sandbox_loses_no_earlier_commit() {
    let world = or_leave_out!(World::on("native"));
    world.sh(&[], "echo earlier > earlier").exits(0);
    let run = world.sh(&["--json"], "git reset -q --hard main").exits(0).run();
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), world.git(&["rev-parse", "main"]));
    assert_eq!(world.show(&format!("{}:earlier", kept(&run, "before the run rewrote"))), "earlier");
}

/// Runs a job that writes `file` and `.env`, with `meanwhile` done on the host before it ends.
fn with_interference(meanwhile: impl Fn(&World)) -> Option<(World, Value)> {
    let world = World::on("native")?;
    world.commit(".gitignore", ".env\n");
    world.start_paused(
        &[],
        "echo agent > README.md; echo agent > file; echo agent > .env; git add -f .env",
        "",
    );
    meanwhile(&world);
    let run = world.release();
    world.assert_no_sandbox();
    Some((world, run))
}

#[track_caller]
fn assert_parked(world: &World, run: &Value, cause: &str) {
    assert_has(run["detail"].as_str().unwrap_or_else(|| panic!("{run:#}")), cause);
    assert_eq!(world.show(&format!("{}:file", run["parked_on"].as_str().unwrap())), "agent");
}

#[test]
fn the_users_files_in_the_worktree_are_never_overwritten() {
    for name in ["README.md", "file", ".env"] {
        let (world, run) = or_leave_out!(with_interference(
            |world| world.write(world.worktree("job").join(name), "mine")
        ));
        assert_parked(&world, &run, name);
        let summary = world.pcc(&["sandbox", "logs", "job"]).stdout;
        let merge =
            summary.lines().find_map(|line| line.trim().strip_prefix("Next: git -C ")).unwrap();
        assert!(
            !world
                .command("git")
                .arg("-C")
                .args(merge.split(' '))
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_eq!(fs::read_to_string(world.worktree("job").join(name)).unwrap(), "mine");
        assert_eq!(world.git(&["rev-parse", "pcc/job"]), world.git(&["rev-parse", "main"]));
    }
}

#[test]
fn the_users_other_files_in_the_worktree_are_no_obstacle() {
    let (world, run) = or_leave_out!(with_interference(
        |world| world.write(world.worktree("job").join("notes"), "mine")
    ));
    assert_eq!(run["parked_on"], Value::Null);
    assert_eq!(world.git_in(&world.worktree("job"), &["status", "--porcelain"]), "?? notes");
}

#[test]
fn a_branch_that_the_user_moved_or_took_is_left_alone() {
    let commit = |world: &World| {
        drop(world.git_in(&world.worktree("job"), &["commit", "--allow-empty", "-m", "Mine"]))
    };
    let (world, run) = or_leave_out!(with_interference(commit));
    assert_parked(&world, &run, "moved during the run");
    assert_eq!(world.git(&["log", "-1", "--format=%s", "pcc/job"]), "Mine");

    let take = |world: &World| {
        drop([world.git(&["worktree", "remove", "job"]), world.git(&["switch", "pcc/job"])])
    };
    let (world, run) = or_leave_out!(with_interference(take));
    assert_parked(&world, &run, "now checked out in");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn pruning_on_the_host_does_not_break_a_run() {
    let prune = |world: &World| {
        world.git(&["worktree", "remove", "job"]);
        world.git(&["branch", "-D", "pcc/job"]);
        world.git(&["reset", "--hard", "HEAD^"]);
        world.git(&["reflog", "expire", "--expire=now", "--all"]);
        world.git(&["gc", "-q", "--prune=now"]);
    };
    let (world, run) = or_leave_out!(with_interference(prune));
    assert_parked(&world, &run, "deleted during the run");
    world.git(&["fsck", "--strict"]);
}

#[test]
fn a_checkpoint_holds_what_the_agent_later_throws_away() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "100ms");
    world.start_paused(
        &[],
        "echo draft > draft",
        "test -z \"$(git diff --cached)\"; git clean -fq",
    );
    let id = world.pcc(&["sandbox", "list", "--json"]).run()["id"].as_str().unwrap().to_owned();
    world.wait_for_checkpoint("draft");
    assert_eq!(world.release()["outcome"], "success");
    world.collect_garbage();
    // A last checkpoint may have been taken after the draft was deleted.
    let drafts = ["checkpoint", "checkpoint.1"]
        .map(|name| world.pcc(&["show", &format!("refs/pcc/runs/{id}/{name}"), "draft"]).stdout);
    assert!(drafts.contains(&"draft\n".to_owned()), "{drafts:?}");

    let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
    database
        .execute(
            "UPDATE runs SET report = json_set(report, '$.started_at', '2020-01-01T00:00:00Z')",
            [],
        )
        .unwrap();
    world.pcc(&["cleanup"]).exits(0).says("checkpoints and logs of 1 old run");
    assert_eq!(world.snapshot_refs(), "");
}

#[test]
fn an_instant_edit_that_keeps_the_size_is_not_missed() {
    let world = or_leave_out!(World::on("native"));
    for word in ["jello", "cello", "mello", "bello"] {
        world.sh(&[], &format!("printf {word} 1<> README.md")).exits(0);
        assert_eq!(world.show("pcc/job:README.md"), word);
    }
    world.sh(&[], "git commit -q --allow-empty -m Empty").exits(0).says("1 commit");
}

#[test]
fn files_folders_and_links_may_change_places() {
    let world = or_leave_out!(World::on("native"));
    for path in ["to-link/a", "to-file/a", "to-folder", "staged", "a b*", "untracked"] {
        world.commit(path, "old\n");
    }
    let steps = [
        ("echo new > staged; git add staged", "M\tstaged"),
        (
            "echo new > 'a b*'; git rm -q --cached untracked; echo untracked > .gitignore",
            "A\t.gitignore\nM\ta b*\nD\tuntracked",
        ),
        (
            "rm -r to-file to-folder; touch to-file; mkdir to-folder; touch to-folder/a",
            "A\tto-file\nD\tto-file/a\nD\tto-folder\nA\tto-folder/a",
        ),
        ("rm -r to-link; ln -s to-folder to-link", "A\tto-link\nD\tto-link/a"),
    ];
    for (script, changes) in steps {
        world.sh(&[], script).exits(0);
        assert_eq!(
            world.git(&["diff", "--name-status", "--no-renames", "pcc/job^", "pcc/job"]),
            changes
        );
    }
}

#[test]
fn a_task_that_begins_with_a_parenthesis_is_the_subject_of_its_commit() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    let task = "(true) && touch login";
    world.pcc(&["sandbox", "--name", "job", "--task", task]).exits(0);
    assert_eq!(world.git(&["log", "-1", "--format=%s", "pcc/job"]), task);
}
