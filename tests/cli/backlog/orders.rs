//! Tests which goal, check and options a task gets from `work`, and what `work` says of them.

use rustix::process::Signal;

use super::{kill, scripted_world, states, task, task_file, wait_for, work};

const CHECK: &str = "! [ -e bad ]";

#[test]
fn new_tasks_get_the_orders_of_the_unfinished_backlog() {
    let world = or_leave_out!(scripted_world());
    let hangs = format!("echo started; {} (name: slow)", world.endless());
    let file = task_file(&world, &[hangs]);
    let scheduler = world.spawn(&["work", file, "--land", "--check", CHECK, "--retries=0"]);
    world.wait_for_log("slow", "started\n");
    world.pcc(&["task", "add", "touch bad", "--name=added"]).exits(0);
    wait_for(&world, "added", "failed");
    kill(&world, scheduler, Signal::KILL);

    world.pcc(&["task", "pause", "slow"]).exits(0);
    world.write("../NEW.md", "- [ ] echo 1 > bad (name: bad)\n- [ ] touch good (name: good)\n");
    work(&world, &["--task-file=../NEW.md"]).exits(1);
    assert_eq!(states(&world)[1..], ["added failed 1", "bad failed 1", "good landed 1"]);
    assert!(!world.repo.join("bad").exists());
}

#[test]
fn an_added_task_gets_the_newest_orders_and_not_those_of_the_process_that_runs_it() {
    let world = or_leave_out!(scripted_world());
    let hangs = format!("echo started; {} (name: slow)", world.endless());
    let scheduler = world.spawn(&["work", task_file(&world, &[hangs]), "--land"]);
    world.wait_for_log("slow", "started\n");
    work(&world, &["--check", CHECK, "--retries=0", "--detach"]).exits(0);
    world.pcc(&["task", "add", "touch bad", "--name=added"]).exits(0);
    wait_for(&world, "added", "failed");
    world.pcc(&["task", "cancel", "slow"]).exits(0);
    world.wait(scheduler).exits(1);
    assert!(!world.repo.join("bad").exists());
}

#[test]
fn a_failed_task_passes_on_its_check_and_a_finished_backlog_nothing() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &["touch bad (name: a)"]);
    work(&world, &[file, "--land", "--check", CHECK, "--retries=0"]).exits(1);
    world.pcc(&["task", "add", "touch b", "--name=b"]).exits(0);
    work(&world, &[]).exits(1);
    assert_eq!(states(&world), ["a failed 1", "b ready 1"]);
    assert_eq!(task(&world, "b")["check"]["command"], CHECK);

    world.pcc(&["task", "cancel", "a", "b"]).exits(0);
    world.pcc(&["task", "add", "touch bad", "--name=c"]).exits(0);
    work(&world, &[]).exits(0);
    world.pcc(&["task", "show", "c"]).exits(0).says("c ready").says("no check has run");
}

#[test]
fn a_detached_work_with_nothing_to_do_gives_its_final_report() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["touch a"]), "--land"]).exits(0);
    let finished = world.pcc(&["work", "--detach"]).exits(0).says("1 landed");
    world.pcc(&["task", "add", "touch b", "--name=b"]).exits(0);
    world.pcc(&["task", "pause", "b"]).exits(0);
    let held = world.pcc(&["work", "--detach"]).exits(1).says("Next: git pcc task resume b");
    assert!(!(finished.all() + &held.all()).contains("in the background"));
}

#[test]
fn a_task_that_waits_for_a_red_target_says_how_to_go_on() {
    let world = or_leave_out!(scripted_world());
    world.commit("bad", "");
    work(&world, &[task_file(&world, &["touch a"]), "--land", "--check", CHECK]).exits(1);
    world.pcc(&["task", "list"]).exits(0).says("main is red").says("Next: git pcc work");
}
