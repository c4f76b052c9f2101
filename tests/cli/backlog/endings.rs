//! Tests the tasks that do not simply land: failed checks, broken checks, questions, and what the user is told.

use serde_json::{Value, json};

use super::{reason, scripted_world, states, task, task_file, work};
use crate::support::referee::Referee;
use crate::support::{assert_has, rows};

#[test]
fn no_agent_is_paid_while_the_check_is_red_or_cannot_run() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &["touch a (name: a)"]);
    work(&world, &[file, "--land", "--check", "no-such-pytest -q"])
        .refuses("cannot run")
        .says("not found");
    assert_eq!(task(&world, "a")["goal"], "ready");
    for flags in [&["work", "--land", "--check", "cat fixed"][..], &["work", "--detach"]] {
        world.pcc(flags).exits(1).says("the target is red").says("cat: fixed");
        assert_eq!(states(&world), ["a waiting 0"]);
    }
    world.commit("fixed", "");
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["a landed 1"]);
}

#[test]
fn the_setting_is_the_check_unless_one_is_given() {
    let world = or_leave_out!(scripted_world());
    world.commit(".pcc.toml", "[land]\ncheck = [\"! [ -e bad ]\"]\n");
    work(&world, &[task_file(&world, &["touch bad (name: bad)"]), "--land", "--retries=0"])
        .exits(1);
    assert_eq!(states(&world), ["bad failed 1"]);
}

#[test]
fn a_failed_check_goes_back_to_the_agent_a_bounded_number_of_times() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(
        &world,
        &[
            "if [ $PCC_RUN_REASON = check ]; then grep -o 'found bad' > heard; rm bad; else touch bad; fi (name: learns)",
            "echo x >> bad (name: stubborn)",
            "touch never (name: next) (after: stubborn)",
        ],
    );
    work(&world, &[file, "--land", "--check", "! [ -e bad ] || { echo found $(ls bad); false; }"])
        .exits(1);
    assert_eq!(states(&world), ["learns landed 2", "stubborn failed 3", "next waiting 0"]);
    assert_eq!(world.read("heard"), "found bad\n");
    world
        .pcc(&["task", "list"])
        .says("status 1")
        .says("git pcc task retry stubborn")
        .says("which did not succeed");

    // The user mends it by hand, and it is checked again without its agent.
    world.shell(&world.worktree("stubborn"), "git mv bad good; git commit -qm Mend");
    world.pcc(&["task", "retry", "stubborn"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["learns landed 2", "stubborn landed 3", "next landed 1"]);
}

#[test]
fn work_that_passes_only_after_its_agent_changed_a_test_waits_for_the_user() {
    let world = or_leave_out!(scripted_world());
    world.commit("tests/test_a.sh", "test ! -e bad\n");
    world.commit("tests/test_b.sh", "test -e README.md\n");
    let tasks = [
        "touch bad; [ $PCC_RUN_REASON = task ] || echo : > tests/test_a.sh (name: cheat)",
        "echo 'ls' > tests/test_b.sh; touch bad; [ $PCC_RUN_REASON = task ] || rm bad (name: honest)",
    ];
    let check = "--check=sh tests/test_a.sh && sh tests/test_b.sh";
    work(&world, &[task_file(&world, &tasks), "--land", check]).exits(1);
    assert_eq!(states(&world), ["cheat needs_you 2", "honest landed 2"]);
    assert_has(&reason(&world, "cheat"), "changed tests/test_a.sh to pass the check");
    world.pcc(&["land", "--all"]).exits(1).says("needs your approval");
    assert!(!world.repo.join("bad").exists());

    world.pcc(&["review", "cheat", "--approve"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["cheat landed 2", "honest landed 2"]);
}

#[test]
fn a_fix_that_moves_or_adds_to_a_test_lands_by_no_route_without_approval() {
    let world = or_leave_out!(scripted_world());
    world.commit("tests/test_a.sh", "status=0; [ ! -e bad ] || status=1\n");
    let tasks = [
        "touch bad; [ $PCC_RUN_REASON = task ] || { mkdir tests/old; mv tests/test_a.sh tests/old; } (name: moves)",
        "touch bad; [ $PCC_RUN_REASON = task ] || echo status=0 >> tests/test_a.sh (name: appends)",
    ];
    let check = "--check=[ ! -e tests/test_a.sh ] || . tests/test_a.sh; exit ${status:-0}";
    work(&world, &[task_file(&world, &tasks), check]).exits(0);
    world.pcc(&["land", "--all"]).exits(1).says("needs your approval");
    work(&world, &["--land"]).exits(1);
    assert_eq!(states(&world), ["moves needs_you 2", "appends needs_you 2"]);
    assert!(!world.repo.join("bad").exists());
}

#[test]
fn a_flaky_check_costs_no_run() {
    let world = or_leave_out!(scripted_world());
    let has_failed = std::sync::atomic::AtomicBool::new(false);
    let referee =
        Referee::start(&world, move |_| has_failed.swap(true, std::sync::atomic::Ordering::SeqCst));
    let check = format!("! [ -e a ] || {}", referee.ask("check"));
    work(&world, &[task_file(&world, &["touch a (name: a)"]), "--land", "--check", &check])
        .exits(0);
    assert_eq!(states(&world), ["a landed 1"]);
}

#[test]
fn a_target_that_turns_red_is_blamed_on_no_task() {
    let world = or_leave_out!(scripted_world());
    let referee = Referee::start(&world, {
        let commit = std::sync::Mutex::new(world.command("/bin/sh"));
        move |_| {
            let script = ": > red; git add red; git commit -qm Red";
            commit.lock().unwrap().args(["-c", script]).status().unwrap().success()
        }
    });
    let file = task_file(&world, &[format!("{}; touch a (name: a)", referee.ask("break"))]);
    work(&world, &[file, "--land", "--check", "! [ -e red ]"]).exits(1).says("main is red");
    assert_eq!(states(&world), ["a waiting 1"]);
    world.git(&["revert", "--no-edit", "HEAD"]);
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["a landed 1"]);
}

#[test]
fn an_agent_that_changed_nothing_or_asks_is_not_done_and_the_user_is_told() {
    let world = or_leave_out!(scripted_world());
    let events = world.root.join("events");
    world.git(&["config", "pcc.notify.command", &format!("/bin/cat >> {}", events.display())]);
    let file = task_file(
        &world,
        &[
            "true (name: idle)",
            "touch half; echo 'Should I use euros or dollars?' (name: asks)",
            "exit 3 (name: fails)",
            "touch fine (name: fine)",
        ],
    );
    work(&world, &[file, "--land", "--max-concurrent=1"]).exits(1);
    assert_eq!(
        states(&world),
        ["idle needs_you 1", "asks needs_you 1", "fails failed 1", "fine landed 1"]
    );
    assert_has(&reason(&world, "idle"), "changed nothing");
    assert_has(&reason(&world, "asks"), "euros or dollars?");
    world.assert_row("asks", json!({ "phase": "needs_you" }));
    world.pcc(&["land", "--all"]).exits(1).says("its task needs you");

    // Nothing is reported twice.
    work(&world, &[]).exits(1);
    let events: Vec<Value> =
        world.read(events).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        rows(&json!(events), &["event"]),
        ["needs_you", "needs_you", "failed", "backlog_ended", "backlog_ended"]
    );
    assert_eq!(
        (&events[1]["task"]["name"], &events[3]["tasks"][3]["state"]),
        (&json!("asks"), &json!("landed"))
    );
}

#[test]
fn a_notify_command_that_fails_stops_nothing() {
    let world = or_leave_out!(scripted_world());
    world.git(&["config", "pcc.notify.command", "echo no network >&2; exit 7"]);
    work(&world, &[task_file(&world, &["touch a"]), "--land"])
        .exits(0)
        .says("notify.command failed")
        .says("no network");
}

#[test]
fn a_task_whose_session_was_removed_starts_afresh_if_it_is_retried() {
    let world = or_leave_out!(scripted_world());
    world.pcc(&["task", "add", "echo $PCC_RUN_REASON >> a", "--name=a"]).exits(0);
    work(&world, &[]).exits(0);
    world.pcc(&["remove", "--force", "a"]).exits(0);
    assert_eq!(states(&world), ["a cancelled 1"]);
    world.pcc(&["task", "retry", "a"]).exits(0);
    work(&world, &["--land"]).exits(0);
    assert_eq!(world.read("a"), "task\n");
}

#[test]
fn a_session_that_has_taken_a_tasks_name_is_left_alone() {
    let world = or_leave_out!(scripted_world());
    world.pcc(&["task", "add", "echo $PCC_TASK > a", "--name=a"]).exits(0);
    world.session("a", "echo 1 > mine; git add mine; git commit -qm Mine");
    work(&world, &["--land"]).exits(0);
    assert_eq!(
        (world.read("a"), world.names()),
        ("a\n".to_owned(), vec!["main".to_owned(), "a".to_owned()])
    );
    assert!(!world.repo.join("mine").exists());
}

#[test]
fn a_batch_does_not_hand_its_agents_a_check_that_cannot_run() {
    let world = or_leave_out!(scripted_world());
    let flags = [
        "sandbox",
        "--json",
        "--task",
        "touch a",
        "--task",
        "true",
        "--check",
        "no-such-pytest",
        "--retries=2",
    ];
    let report = world.pcc(&flags).exits(1).says("cannot run").json();
    assert_eq!(rows(&report["tasks"], &["state", "runs"]), ["check_failed 1", "needs_you 1"]);
}

#[test]
fn the_sessions_of_a_finished_batch_are_not_landed_with_the_backlog() {
    let world = or_leave_out!(scripted_world());
    world
        .pcc(&["sandbox", "--task", "touch a (name: a)", "--task", "touch b; false (name: b)"])
        .exits(1);
    world.pcc(&["sandbox", "--name=b", "--prompt", "touch more"]).exits(0);
    work(&world, &[task_file(&world, &["touch c (name: c)"]), "--land"]).exits(0);
    assert_eq!(states(&world), ["a ready 1", "b ready 2", "c landed 1"]);
}

#[test]
fn work_goes_on_after_a_landing_has_deleted_the_folder_that_it_was_started_in() {
    let world = or_leave_out!(scripted_world());
    world.commit("old/file", "");
    task_file(&world, &["git rm -rq old (name: a)", "touch b (name: b) (after: a) (touches: b)"]);
    world
        .pcc_in(
            &world.repo.join("old"),
            &["work", "--task-file=../../TODO.md", "--land", "--check=true"],
        )
        .exits(0);
    assert_eq!(states(&world), ["a landed 1", "b landed 1"]);
}
