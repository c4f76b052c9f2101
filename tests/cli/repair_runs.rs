//! Tests the sandbox of a repair through `land --fix`: how it starts, what each kind of agent may do in it, and that a
//! repair which fails leaves the session as it was.

use serde_json::{Value, json};

use crate::support::model::{Turn, bash};
use crate::support::{Finished, World, assert_has, eventually};

on_each_provider!(the_agent_starts_in_a_rebase_that_has_the_safe_resolutions);

/// Keeps both sides of the conflict in `list`.
const RESOLVE: &str = "sed -i '/^[<=>]\\{7\\}/d' list";
const WRITE_AGAIN: &str = "echo mine >> list; echo extra > extra";
const BOTH_SIDES: &str = "first\ntheirs\nmine";

/// Makes the session `job` with two commits. The first conflicts with `main` in `list`, and the second adds `extra`.
fn conflicting_job(world: &World) {
    world.commit("list", "first\n");
    world.commit("m.py", "import os\n");
    world.run_tasks_as_scripts();
    let task = "echo mine >> list; echo 'import re' >> m.py; git commit -qam Mine
        echo extra > extra; git add extra; git commit -qm Extra";
    world.pcc(&["sandbox", "--name=job", "--prompt", task]).exits(0);
    world.shell(
        &world.repo,
        "echo theirs >> list; echo 'import sys' >> m.py; git commit -qam Theirs",
    );
}

/// Makes the agent run this script, whatever its prompt is.
fn set_agent(world: &World, script: &str) {
    world.git(&["config", "pcc.agent.script.command", script]);
}

fn land_with_agent(world: &World, script: &str) -> Finished {
    set_agent(world, script);
    world.pcc(&["land", "job", "--fix", "--no-check", "--json"])
}

/// Returns the session's repairs, oldest first.
fn repairs(world: &World) -> Vec<Value> {
    let runs = world.pcc(&["sandbox", "list", "--all", "--json"]).json()["runs"].clone();
    runs.as_array().unwrap().iter().filter(|run| run["repair"] == true).cloned().collect()
}

fn the_agent_starts_in_a_rebase_that_has_the_safe_resolutions(world: World) {
    conflicting_job(&world);
    let target = world.git(&["rev-parse", "main"]);
    let look =
        "echo seen: $PCC_TASK $PCC_RUN_REASON $(git rev-parse main HEAD) $(git status --short)";
    land_with_agent(&world, &format!("{look}; {RESOLVE}; git add list; git rebase --continue"))
        .exits(0);

    world
        .pcc(&["sandbox", "logs", "job"])
        .says(&format!("seen: job conflict {target} {target} UU list M m.py\n"));
    assert_eq!(world.show("main:list"), BOTH_SIDES);
    assert_eq!(world.show("main:m.py").lines().count(), 3);
    assert_eq!(world.git(&["log", "-3", "--format=%s"]), "Extra\nMine\nTheirs");
    let [repair] = &repairs(&world)[..] else { panic!("there was not one repair") };
    assert_eq!((&repair["kept"], &repair["diffstat"]["insertions"]), (&json!([]), &json!(3)));
}

/// Asserts that one run of this agent lands the work of both sides.
#[track_caller]
fn assert_repairs(world: &World, script: &str) {
    let landed = land_with_agent(world, script);
    assert_eq!((landed.code, repairs(world).len()), (0, 1), "{script}\n{}", landed.all());
    let files = ["main:list", "main:extra"].map(|file| world.show(file));
    // A merge puts the session's side first.
    let list = files[0].replace("mine\ntheirs", "theirs\nmine");
    assert_eq!([&list, &files[1]], [BOTH_SIDES, "extra"], "{script}");
}

#[test]
fn every_way_to_resolve_a_rebase_ends_on_the_branch() {
    for script in [
        RESOLVE.to_owned(),
        format!("{RESOLVE}; git commit -qam Resolve"),
        format!("{RESOLVE}; git add list; git stash; git stash pop"),
        format!(
            "git rebase --abort; git rebase main; {RESOLVE}; git add -A; git rebase --continue"
        ),
        format!("git rebase --abort; git merge main; {RESOLVE}"),
        format!(
            "git rebase --abort; git reset --hard main; {WRITE_AGAIN}; echo 'import re' >> m.py"
        ),
        format!("git rebase main || {{ {RESOLVE}; git add -A; git rebase --continue; }}"),
    ] {
        let world = or_leave_out!(World::on("native"));
        conflicting_job(&world);
        assert_repairs(&world, &script);
    }
}

#[test]
fn work_that_is_written_again_without_an_abort_replaces_the_remaining_commits() {
    // The rebase stops at the first commit or at the second, and the last commit would conflict with the new work.
    for earlier_commit in [
        "true",
        "git commit -q --allow-empty -m Empty; touch extra; git add extra; git commit -qm Early",
    ] {
        for last_step in ["true", "git add -A; git commit -qm Again"] {
            let world = or_leave_out!(World::on("native"));
            world.commit("list", "first\n");
            world.run_tasks_as_scripts();
            let task = format!(
                "{earlier_commit}; echo draft >> list; git commit -qam Draft; sed -i s/draft/final/ list"
            );
            world.pcc(&["sandbox", "--name=job", "--prompt", &task]).exits(0);
            world.commit("list", "first\ntheirs\n");
            assert_repairs(&world, &format!("git reset --hard main; {WRITE_AGAIN}; {last_step}"));
        }
    }
}

#[test]
fn a_session_with_a_merge_of_its_own_starts_in_a_merge() {
    for script in [
        format!("git rev-parse MERGE_HEAD && {RESOLVE}"),
        format!("git rebase main || {{ {RESOLVE}; git add -A; git rebase --continue; }}"),
    ] {
        let world = or_leave_out!(World::on("native"));
        world.commit("list", "first\n");
        world.run_tasks_as_scripts();
        world.pcc(&["sandbox", "--name=job", "--prompt=echo mine >> list"]).exits(0);
        world.commit("between", "1\n");
        let merge =
            "git merge --no-commit main; echo extra > extra; git add extra; git commit -qm Merge";
        world.sh(&[], merge).exits(0);
        world.commit("list", "first\ntheirs\n");
        assert_repairs(&world, &script);
    }
}

/// Asserts that the session has this commit and no other files, and that its task does not count as failed.
#[track_caller]
fn assert_unchanged(world: &World, tip: &str) {
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), tip);
    assert_eq!(world.git_in(&world.worktree("job"), &["status", "--porcelain"]), "");
    world.assert_row("job", json!({ "work_state": null }));
}

#[test]
fn a_repair_that_fails_leaves_the_session_as_it_was() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let tip = world.git(&["rev-parse", "pcc/job"]);
    for (script, cause) in [
        ("true", "list has conflict markers"),
        ("git add -A; git rebase --continue", "list has conflict markers"),
        ("sed -i '/^[<>]\\{7\\}/d' list", "list has conflict markers"),
        ("git rebase --abort; echo 1 > draft", "the work is not on top of main"),
        ("git rebase --abort; git reset --hard main", "no work is left beyond what main has"),
        ("git checkout --theirs list; echo other > extra", "a later commit conflicts too"),
    ] {
        // The task is done again after two repairs, and that fails with its work half written.
        let agent =
            format!("if [ $PCC_RUN_REASON = task ]; then echo 1 > redone; exit 1; fi; {script}");
        land_with_agent(&world, &agent).exits(1);
        assert_unchanged(&world, &tip);

        let [.., repair, redo] = &repairs(&world)[..] else { panic!("{script}") };
        assert_has(repair["detail"].as_str().unwrap(), cause);
        assert_eq!((&repair["outcome"], &repair["end_commit"]), (&json!("failed"), &json!(tip)));
        let kept = |run: &Value, file: &str| {
            world.show(&format!("{}:{file}", run["kept"][0]["reference"].as_str().unwrap()))
        };
        assert_eq!(kept(redo, "redone"), "1");
        if script.contains("draft") {
            assert_eq!(kept(repair, "draft"), "1");
        }
    }
}

#[test]
fn a_conflict_without_markers_must_be_touched_and_lines_that_look_like_markers_may_stay() {
    let world = or_leave_out!(World::on("native"));
    world.commit("old", "1\n");
    world.run_tasks_as_scripts();
    let task = "echo 2 > old; printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' > sample";
    world.pcc(&["sandbox", "--name=job", "--prompt", task]).exits(0);
    world.shell(&world.repo, "git rm -q old; git commit -qm Remove");

    land_with_agent(&world, "true").exits(1);
    assert_has(
        repairs(&world)[0]["detail"].as_str().unwrap(),
        "the conflict in old is not resolved",
    );
    land_with_agent(&world, "rm old").exits(0);
    assert_eq!(world.git(&["ls-files"]), "README.md\nsample");
}

#[test]
fn a_repair_whose_supervisor_is_killed_is_kept_off_the_branch() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let tip = world.git(&["rev-parse", "pcc/job"]);
    set_agent(&world, "git add -A; git rebase --continue; echo waiting; sleep 100");
    let mut landing = world.spawn(&["land", "job", "--fix", "--no-check"]);
    world.wait_for_log("job", "waiting\n");
    landing.kill().unwrap();
    landing.wait().unwrap();

    let mut run = Value::Null;
    eventually("the run is recovered", || {
        run = world.pcc(&["cleanup", "--json"]).run();
        run["outcome"] == "recovered"
    });
    assert_unchanged(&world, &tip);
    let kept = run["kept"][0]["reference"].as_str().unwrap();
    assert_has(&world.show(&format!("{kept}:list")), "<<<<<<<");
}

#[test]
fn a_repair_keeps_uncommitted_files_and_can_be_undone() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let tip = world.git(&["rev-parse", "pcc/job"]);
    let worktree = world.worktree("job");
    world.write(worktree.join("notes"), "untracked\n");
    world.write(worktree.join("README.md"), "edited\n");

    // The check never passes, so the session is repaired and does not land.
    set_agent(&world, &format!("[ $PCC_RUN_REASON = conflict ] && {RESOLVE}"));
    world.pcc(&["land", "job", "--fix", "--check", "test ! -e extra"]).exits(1);
    assert_eq!(world.read(worktree.join("list")).trim_end(), BOTH_SIDES);
    let uncommitted = || world.git_in(&worktree, &["status", "--porcelain"]);
    assert_eq!(uncommitted(), " M README.md\n?? notes");

    world.collect_garbage();
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), tip);
    assert_eq!(world.read(worktree.join("list")), "first\nmine\n");
    assert_eq!(uncommitted(), " M README.md\n?? notes");
}

#[test]
fn a_commit_that_a_repair_took_in_is_not_the_sessions_own_work() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    set_agent(&world, &format!("[ $PCC_RUN_REASON = conflict ] && {RESOLVE}"));
    world.pcc(&["land", "job", "--fix", "--check", "test ! -e extra"]).exits(1);

    world.git(&["reset", "-q", "--hard", "main~"]);
    world.pcc(&["land", "job", "--no-check"]).exits(1).says("which is not its own work");
}

#[test]
fn a_repair_keeps_the_commit_that_the_target_has_moved_a_submodule_to() {
    let world = or_leave_out!(World::on("native"));
    let add = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m One
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Library";
    world.shell(&world.repo, add);
    conflicting_job(&world);
    world.shell(&world.repo, "git -C lib commit -q --allow-empty -m Two; git commit -qam Update");
    let updated = world.git(&["rev-parse", "main:lib"]);

    assert_repairs(&world, &format!("{RESOLVE}; git add -A; git rebase --continue"));
    assert_eq!(world.git(&["rev-parse", "main:lib"]), updated);
}

#[test]
fn claude_code_repairs_a_conflict_after_the_templates_set_up() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit("list", "first\n");
    world.write("../.config/git-pcc/templates/mine.toml", "setup = [\"cp list $HOME/at-set-up\"]");
    let server = or_leave_out!(world.agent(vec![
        bash("echo mine >> list; git commit -qam Mine"),
        Turn::Say("Done."),
        bash(format!("cp ~/at-set-up .; {RESOLVE}; git add -A; git rebase --continue")),
        Turn::Say("Repaired."),
    ]));
    world.pcc(&["sandbox", "--name=job", "--template=mine", "--prompt=Work"]).exits(0);
    world.session("other", "echo theirs >> list; git commit -qam Theirs");
    world.pcc(&["land", "other", "--no-check"]).exits(0);

    world.pcc(&["land", "job", "--fix", "--no-check"]).exits(0);
    assert_eq!(world.show("main:list"), BOTH_SIDES);
    assert_eq!(world.show("main:at-set-up"), "first\nmine");
    let heard = server.requests().pop().unwrap().body;
    assert_has(&heard, "pcc/other was merged into main");
    assert!(!heard.contains("git pcc"), "{heard}");
}
