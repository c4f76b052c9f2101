//! Tests that a repair or a redo loses the work of neither side.

use super::repairs::set_agent;
use super::*;
use crate::support::{Finished, assert_has};

const RESOLVE: &str = "sed -i '/^[<=>]\\{7\\}/d' list; git add -A; git rebase --continue";

/// Makes the session `job`, which conflicts with `main` in the last line of `list`. Each side also changes another
/// line of that file, and adds a file. The session then gets a commit that no task has made.
fn conflicting_job(world: &World) {
    world.commit("list", "a\nb\nc\nd\ne\nf\ng\nh\n");
    world.run_tasks_as_scripts();
    let task = "sed -i s/a/A/ list; echo mine >> list; echo 1 > feature";
    world.pcc(&["sandbox", "--name=job", "--prompt", task]).exits(0);
    world.shell(&world.worktree("job"), "echo 2 > by-hand; git add .; git commit -qm 'By hand'");
    let theirs = "sed -i s/d/D/ list; echo theirs >> list; seq 100 130 > landed; git add .";
    world.shell(&world.repo, &format!("{theirs}; git commit -qm Theirs"));
}

/// Lands the session with an agent that runs one script for a repair, and another for a redo.
fn land(world: &World, repair: &str, redo: &str, check: &str) -> Finished {
    let agent =
        format!("cat > ~/prompt; if [ $PCC_RUN_REASON = task ]; then {redo}; else {repair}; fi");
    set_agent(world, &agent);
    world.pcc(&["land", "job", "--fix", "--check", check])
}

#[test]
fn a_repair_that_drops_changes_of_either_side_does_not_reach_the_branch() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let before = world.git(&["rev-parse", "main", "pcc/job"]);
    let of_main = "it undoes changes that main has made to";
    let of_job = "it drops changes that the session has made to";
    for (script, cause) in [
        ("git rebase --abort; git merge -s ours main", format!("{of_main} landed")),
        ("git rebase --abort; git reset --soft main", format!("{of_main} landed")),
        ("git checkout --theirs list", format!("{of_main} list")),
        ("git checkout --ours list", format!("{of_job} list")),
        (&format!("echo TODO > landed; {RESOLVE}"), format!("{of_main} landed")),
        ("git rebase --skip", format!("{of_job} feature")),
        (
            "git rebase --abort; git reset --hard main; echo mine >> list",
            format!("{of_job} by-hand"),
        ),
    ] {
        land(&world, script, "exit 1", "true").exits(1).says(&cause);
        assert_eq!(world.git(&["rev-parse", "main", "pcc/job"]), before, "{script}");
    }
}

#[test]
fn the_next_repair_is_told_why_and_may_take_a_change_out_in_a_commit_of_its_own() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let repair = format!(
        "grep -q 'not accepted: it drops' ~/prompt || {{ git rebase --skip; exit; }}; {RESOLVE}; git rm feature"
    );
    land(&world, &repair, "exit 1", "true")
        .exits(0)
        .says("taken out the session's earlier changes to feature; `git pcc show 1 FILE`");
    assert_eq!(world.git(&["ls-files"]), "README.md\nby-hand\nlanded\nlist");
    assert_eq!(world.pcc(&["show", "1", "feature"]).stdout, "1\n");
}

#[test]
fn a_repair_may_put_back_a_line_that_the_target_removed_and_move_a_file_that_it_added() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    world.shell(&world.repo, "sed -i /f/d list; git commit -qam Unused");
    let repair = format!("{RESOLVE}; sed -i 's/^e$/e\\nf/' list; mkdir new; git mv landed new");
    land(&world, &repair, "exit 1", "true").exits(0);
    assert_eq!(world.read("list"), "A\nb\nc\nD\ne\nf\ng\nh\ntheirs\nmine\n");
}

#[test]
fn a_redo_gets_every_prompt_and_must_keep_what_no_task_made() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    world.pcc(&["sandbox", "--name=job", "--prompt=echo 4 > second"]).exits(0);
    let redo = "echo again >> list; cp ~/prompt .";
    land(&world, "true", redo, "true").exits(1).says("session has made to by-hand");

    let landing = land(&world, "true", &format!("{redo}; echo 2 > by-hand"), "true");
    landing.exits(0).says("taken out the session's earlier changes to feature, list, second;");
    assert_has(&world.read("prompt"), "And after that: echo 4 > second");
    assert_has(&world.read("prompt"), "wherever they still fit:\n- by-hand\n");
}

#[test]
fn a_redo_that_does_not_land_gives_the_branch_its_earlier_work_back() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    let tip = world.git(&["rev-parse", "pcc/job"]);
    land(&world, "true", "echo 2 > by-hand; touch junk.bad", NO_BAD_FILE)
        .exits(1)
        .says("Its branch has its earlier work again; `git pcc undo 2`");
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), tip);
    world.pcc(&["undo", "2"]).exits(0);
    assert!(world.worktree("job").join("junk.bad").exists());
}

#[test]
fn undo_takes_back_the_landing_and_not_a_repair_in_the_middle_of_it() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    add_file(&world, "first", "first");
    let before = world.git(&["rev-parse", "main"]);
    set_agent(&world, RESOLVE);
    land_all(&world, &["--fix", "--no-check"], 0);

    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "main"]), before);
}

#[test]
fn a_repair_that_an_uncommitted_edit_keeps_off_the_branch_is_named() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    world.write(world.worktree("job").join("list"), "draft\n");
    land(&world, RESOLVE, "exit 1", "true").exits(1).says("the repair is on the branch pcc/job-");
    assert_eq!(world.read(world.worktree("job").join("list")), "draft\n");
}

/// Lands a session whose version of `file` conflicts with the target's, with an agent that runs `repair`.
fn repair_file(world: &World, [base, ours, theirs]: [&str; 3], repair: &str) -> Finished {
    world.commit("file", base);
    world.write(world.session("job", "touch own").join("file"), theirs);
    world.shell(&world.worktree("job"), "git add .; git commit -qm Mine");
    world.commit("file", ours);
    world.run_tasks_as_scripts();
    world.git(&["config", "pcc.merge.structural", "false"]);
    land(world, repair, "exit 1", "true")
}

#[test]
fn one_side_may_be_chosen_where_both_changed_a_line_but_not_where_both_only_added() {
    let take_own = "git checkout --theirs file";
    let world = or_leave_out!(World::on("native"));
    repair_file(&world, ["v=0\n", "v=1\n", "v=2\n"], take_own)
        .exits(0)
        .says("has replaced changes that main had made to file");

    let world = or_leave_out!(World::on("native"));
    repair_file(&world, ["a\n", "a\nours\n", "a\ntheirs\n"], take_own)
        .exits(1)
        .says("it undoes changes that main has made to file");
}

#[test]
fn a_repair_that_keeps_both_sides_in_any_form_gets_no_warning() {
    for repair in
        ["echo 'x = [ one,two ]' > file", "echo 'x = [two]' > file; echo 'x = [one]' > elsewhere"]
    {
        let world = or_leave_out!(World::on("native"));
        let landing =
            repair_file(&world, ["x = []\n", "x = [one]\n", "x = [two]\n"], repair).exits(0);
        assert!(!landing.all().contains("has replaced"), "{}", landing.all());
    }
}

#[test]
fn an_import_that_the_resolution_does_not_need_may_be_removed() {
    let world = or_leave_out!(World::on("native"));
    let sides = ["a\nb\nc\nx = 0\n", "import math\na\nb\nc\nx = math.pi\n", "a\nb\nc\nx = 2\n"];
    repair_file(&world, sides, "printf 'a\\nb\\nc\\nx = 6.28\\n' > file").exits(0);
}

#[test]
fn a_redo_must_keep_a_commit_by_hand_in_a_file_that_the_task_changed_too() {
    let world = or_leave_out!(World::on("native"));
    conflicting_job(&world);
    world.shell(&world.worktree("job"), "echo human >> feature; git commit -qam 'More by hand'");
    land(&world, "true", "echo 2 > by-hand; echo again >> list", "true")
        .exits(1)
        .says("it drops changes that the session has made to feature");
}
