//! Tests which commits are checked, and whom a failure is put down to.

use serde_json::json;

use super::*;
use crate::support::assert_has;

#[test]
fn fifty_sound_sessions_land_in_one_check_and_one_undo_takes_them_back() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 50, &[]);
    let before = world.git(&["rev-parse", "main"]);

    let report = land_all(&world, &["--check", NO_BAD_FILE], 0);
    assert_eq!(report["checks_run"], 1);
    assert_eq!(world.git(&["ls-files", "*.good"]).lines().count(), 50);
    assert_eq!(commits_of_main(&world).len(), 2);

    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "main"]), before);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn two_bad_sessions_of_fifty_are_found_and_main_only_moves_to_commits_that_were_checked() {
    let world = or_leave_out!(World::on("native"));
    let referee = Referee::start(&world, |_| true);
    add_sessions(&world, 50, &[13, 41]);

    let check = format!("{} && {NO_BAD_FILE}", referee.ask("$(git rev-parse HEAD^{tree})"));
    let report = land_all(&world, &["--check", &check], 1);
    assert_eq!(not_landed(&report), ["s13 check_failed", "s41 check_failed"]);
    let checks_run = report["checks_run"].as_u64().unwrap() as usize;
    assert!((referee.paths().len()..=20).contains(&checks_run), "{checks_run} checks");
    for commit in &commits_of_main(&world)[1..] {
        assert!(
            referee.paths().contains(&world.git(&["rev-parse", &format!("{commit}^{{tree}}")]))
        );
        assert!(!world.git(&["ls-tree", commit]).contains(".bad"));
    }
}

#[test]
fn the_batch_flag_fixes_how_many_sessions_a_check_covers() {
    for (size, checks) in [("1", 6), ("4", 2)] {
        let world = or_leave_out!(World::on("native"));
        add_sessions(&world, 6, &[]);
        assert_eq!(land_all(&world, &["--check=true", "--batch", size], 0)["checks_run"], checks);
        world.pcc(&["land", "--all", "--batch=0"]).exits(2);
    }
}

#[test]
fn of_two_sessions_that_fail_only_together_the_second_is_refused() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 6, &[]);
    let report = land_all(&world, &["--check=! ls s01.good s04.good"], 1);
    assert_eq!(not_landed(&report), ["s04 check_failed"]);
}

#[test]
fn a_session_that_guts_a_test_does_not_hide_the_failure_of_another() {
    let world = or_leave_out!(World::on("native"));
    world.commit("test.sh", &format!("{NO_BAD_FILE}\n"));
    world.session("a-guts", "echo true > test.sh; git commit -qam Gut");
    add_sessions(&world, 3, &[1]);
    assert_eq!(not_landed(&land_all(&world, &["--check=sh test.sh"], 1)), ["s01 check_failed"]);
}

#[test]
fn a_session_whose_own_check_failed_is_not_carried_by_a_later_one() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    let check = "--check=test ! -e needs || test -e supplies";
    world.pcc(&["sandbox", "--name=a-needs", "--prompt=touch needs", check]).exits(1);
    add_file(&world, "b-supplies", "supplies");
    world.pcc(&["land", "a-needs", "b-supplies", check]).exits(0);

    // It lands after what it needs, so that the check passes on each commit.
    assert_eq!(world.git(&["log", "-1", "--format=%s", "main~"]), "Add supplies");
}

#[test]
fn a_conflict_with_a_session_that_is_then_refused_does_not_count() {
    let world = or_leave_out!(World::on("native"));
    world.session("a", "echo a > README.md; touch a.bad; git add .; git commit -qm A");
    world.session("b", "echo b > README.md; git commit -qam B");
    assert_eq!(not_landed(&land_all(&world, &["--check", NO_BAD_FILE], 1)), ["a check_failed"]);
    assert_eq!(world.read("README.md"), "b\n");
}

#[test]
fn a_session_that_is_stacked_on_a_bad_one_stays_behind_with_it() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 2, &[0]);
    world.pcc(&["new", "above", "--base", "pcc/s00"]).exits(0);
    world.shell(&world.worktree("above"), "touch above; git add .; git commit -qm Above");

    let report = land_all(&world, &["--check", NO_BAD_FILE], 1);
    assert_eq!(not_landed(&report), ["s00 check_failed", "above skipped"]);
    assert_eq!(world.git(&["ls-files"]), "README.md\ns01.good");
}

#[test]
fn a_red_target_is_named_once_and_nobody_is_blamed() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 12, &[]);
    world.commit("main.bad", "");

    let landing = world.pcc(&["land", "--all", "--fix", "--check", NO_BAD_FILE]).exits(1);
    assert_eq!(landing.stdout.matches("main is red").count(), 1, "{}", landing.stdout);
    assert!(!landing.all().contains("its agent"), "{}", landing.all());
    let report = land_all(&world, &["--check", NO_BAD_FILE], 1);
    assert_eq!(rows(&report["sessions"], &["outcome", "blocked"]), ["skipped target_red"; 12]);
    assert_eq!(rows(&report["red_targets"], &["branch"]), ["main"]);
}

#[test]
fn a_session_that_mends_a_red_target_lands_and_lets_the_others_land() {
    let world = or_leave_out!(World::on("native"));
    world.commit("main.bad", "");
    add_sessions(&world, 3, &[]);
    world.session("z-mends", "git rm -q main.bad; git commit -qm Mend");
    for options in [&["--batch=1"][..], &[]] {
        let report = land_all(&world, &[&["--check", NO_BAD_FILE], options].concat(), 0);
        assert_eq!(report["red_targets"], json!([]));
        world.pcc(&["undo"]).exits(0);
    }
}

#[test]
fn a_later_command_reuses_verdicts_unless_it_names_the_session() {
    let world = or_leave_out!(World::on("native"));
    add_sessions(&world, 4, &[3]);
    land_all(&world, &["--check", NO_BAD_FILE], 1);

    let again = land_all(&world, &["--check", NO_BAD_FILE], 1);
    assert_eq!(again["checks_run"], 0);
    assert_has(again["sessions"][0]["reason"].as_str().unwrap(), "`git pcc land s03` checks again");
    let named = world.pcc(&["land", "s03", "--json", "--check", NO_BAD_FILE]).exits(1);
    assert_eq!(named.json()["checks_run"], 1);
}

#[test]
fn checked_one_by_one_the_session_that_fixes_a_red_target_lands_behind_a_bad_one() {
    let world = or_leave_out!(World::on("native"));
    world.commit("old.bad", "1\n");
    add_sessions(&world, 1, &[0]);
    world.session("the-fix", "git rm -q old.bad; git commit -qm Fix");
    let report = land_all(&world, &["--check", NO_BAD_FILE, "--batch=1"], 1);
    assert_eq!(not_landed(&report), ["s00 check_failed"]);
}

#[test]
fn an_edit_that_is_only_staged_in_the_targets_checkout_is_named() {
    let world = World::new();
    world.session("job", "echo theirs > README.md; git commit -qam Edit");
    world.shell(
        &world.repo,
        "echo mine > README.md; git add .; git show HEAD:README.md > README.md",
    );
    world.pcc(&["land", "job"]).exits(1).says("README.md would be overwritten");
    assert_eq!(world.show(":README.md"), "mine");
}
