//! Tests a scheduler that is killed, stopped, followed, or told to stop a task.

use std::process::Stdio;

use rustix::process::Signal;

use super::{kill, scripted_world, states, task, task_file, use_scripted_agent, wait_for, work};
use crate::support::referee::Referee;
use crate::support::{World, eventually, rows};

on_each_provider!(a_killed_run_goes_on_with_its_files_and_its_permission);

/// Returns a task that does the first half of its work and then hangs, and does the second half when it is continued.
fn half_and_half(world: &World, name: &str) -> String {
    format!(
        "echo $PCC_RUN_REASON >> $PCC_TASK; [ $PCC_RUN_REASON = continue ] || {{ echo half done; {}; }} (name: {name})",
        world.endless()
    )
}

fn a_killed_run_goes_on_with_its_files_and_its_permission(world: World) {
    use_scripted_agent(&world);
    let file = task_file(
        &world,
        &[
            "echo 1 >> first (name: first)".to_owned(),
            half_and_half(&world, "second") + " (after: first)",
            "touch third (name: third) (after: second)".to_owned(),
        ],
    );
    let scheduler = world.spawn(&["work", file, "--land", "--check", "true"]);
    world.wait_for_log("second", "half done\n");
    kill(&world, scheduler, Signal::KILL);
    assert_eq!(states(&world), ["first landed 1", "second waiting 0", "third queued 0"]);
    let status = world.pcc(&["status"]).exits(0).says("`git pcc work` collects its work");
    assert!(!status.all().contains("git pcc cleanup"));

    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["first landed 1", "second landed 2", "third landed 1"]);
    assert_eq!([world.read("first"), world.read("second")], ["1\n", "task\ncontinue\n"]);
    world.assert_no_sandbox();
}

#[test]
fn a_closed_terminal_saves_the_work_and_reports() {
    let world = or_leave_out!(scripted_world());
    let scheduler =
        world.spawn(&["work", task_file(&world, &[half_and_half(&world, "a")]), "--land"]);
    world.wait_for_log("a", "half done\n");
    kill(&world, scheduler, Signal::HUP).exits(1).says("Next: git pcc work");
    assert_eq!(world.show("pcc/a:a"), "task");
    world.assert_no_sandbox();
    work(&world, &[]).exits(0);
    assert_eq!(world.read("a"), "task\ncontinue\n");
}

#[test]
fn a_kill_just_after_the_target_has_moved_lands_nothing_twice() {
    let world = or_leave_out!(scripted_world());
    let hook = "[ $1 = committed ] && grep -q refs/heads/main && [ -s ../pid ] && kill -9 $(/bin/cat ../pid) && : > ../pid; true";
    world.write_script(
        ".git/hooks/reference-transaction",
        &hook.replace("../pid", &format!("{}/pid", world.root.display())),
    );
    let scheduler =
        world.spawn(&["work", task_file(&world, &["sleep 1; echo 1 >> log (name: a)"]), "--land"]);
    world.write(world.root.join("pid"), scheduler.id().to_string());
    world.wait(scheduler).exits(-1);

    work(&world, &[]).exits(0);
    assert_eq!(
        (states(&world), world.read("log")),
        (vec!["a landed 1".to_owned()], "1\n".to_owned())
    );
    assert_eq!(
        (world.names(), world.git(&["status", "--short"])),
        (vec!["main".to_owned()], String::new())
    );
}

#[test]
fn the_temporary_files_of_a_killed_landing_are_deleted() {
    for command in ["work", "cleanup"] {
        let mut world = or_leave_out!(scripted_world());
        let temporary = world.root.join("tmp");
        std::fs::create_dir(&temporary).unwrap();
        world.set("TMPDIR", temporary.clone());
        let count_files = || std::fs::read_dir(&temporary).unwrap().count();
        // This hook is given its message in a temporary file.
        let pid = world.root.join("pid");
        let hook = format!(
            "until [ -s {0} ]; do sleep 0.1; done; /bin/rm $0; kill -9 $(/bin/cat {0})",
            pid.display()
        );
        world.write_script(".git/hooks/commit-msg", &hook);
        let scheduler = world.spawn(&["work", task_file(&world, &["touch a"]), "--land"]);
        world.write(pid, scheduler.id().to_string());
        world.wait(scheduler).exits(-1);
        assert!(count_files() > 0);

        world.pcc(&[command]).exits(0);
        assert_eq!(count_files(), 0, "after {command}");
    }
}

#[test]
fn a_killed_check_is_run_again_and_leaves_no_sandbox() {
    let world = or_leave_out!(scripted_world());
    let has_hung = std::sync::atomic::AtomicBool::new(false);
    let referee =
        Referee::start(&world, move |_| has_hung.swap(true, std::sync::atomic::Ordering::SeqCst));
    let check = format!("! [ -e a ] || {} || {}", referee.ask("check"), world.endless());
    let scheduler = world.spawn(&[
        "work",
        task_file(&world, &["touch a (name: a)"]),
        "--land",
        "--check",
        &check,
    ]);
    eventually("its check hangs", || !referee.paths().is_empty());
    kill(&world, scheduler, Signal::KILL);
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["a landed 1"]);
    world.assert_no_sandbox();
}

#[test]
fn tasks_are_added_paused_and_cancelled_while_a_detached_scheduler_works() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &[half_and_half(&world, "a"), half_and_half(&world, "b")]);
    work(&world, &[file, "--land", "--detach"]).exits(0);
    world.wait_for_log("a", "half done\n");
    world.wait_for_log("b", "half done\n");
    world.pcc(&["task", "add", "touch c", "--name=c"]).exits(0);
    wait_for(&world, "c", "landed");

    world.pcc(&["task", "pause", "a"]).exits(0).says("you paused it");
    assert_eq!(world.show("pcc/a:a"), "task");
    world.pcc(&["task", "resume", "a"]).exits(0);
    wait_for(&world, "a", "landed");

    let follower = world.spawn(&["work"]);
    eventually("it follows", || {
        world.read(world.root.join("stderr")).contains("another `git pcc work` is running")
    });
    world.pcc(&["task", "cancel", "b"]).exits(0);
    world.wait(follower).exits(0).says("was cancelled");
    assert_eq!(states(&world), ["a landed 2", "b cancelled 1", "c landed 1"]);
    assert_eq!(world.show("pcc/b:b"), "task");
    world.assert_no_sandbox();
}

#[test]
fn a_follower_takes_over_from_a_scheduler_that_is_killed() {
    let world = or_leave_out!(scripted_world());
    let mut first = world.command("git-pcc");
    let first = first.args(["work", task_file(&world, &[half_and_half(&world, "a")]), "--land"]);
    let mut first = first.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    world.wait_for_log("a", "half done\n");
    let follower = world.spawn(&["work"]);
    eventually("it follows", || {
        world.read(world.root.join("stderr")).contains("another `git pcc work` is running")
    });
    first.kill().unwrap();
    first.wait().unwrap();
    world.wait(follower).exits(0).says("takes over");
    assert_eq!(states(&world), ["a landed 2"]);
}

#[test]
fn a_killed_batch_goes_on_from_the_same_command_and_repeats_nothing() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(
        &world,
        &[
            "touch a (name: a)".to_owned(),
            half_and_half(&world, "b"),
            "touch c (name: c)".to_owned(),
        ],
    );
    let command = ["sandbox", "--json", file, "--max-concurrent=1"];
    let batch = world.spawn(&command);
    world.wait_for_log("b", "half done\n");
    kill(&world, batch, Signal::KILL);
    assert_eq!(states(&world), ["a ready 1", "b waiting 0", "c queued 0"]);

    let report = world.pcc(&command).exits(0).json();
    assert_eq!(
        rows(&report["tasks"], &["name", "state", "runs"]),
        ["a done 0", "b done 2", "c done 1"]
    );
    assert_eq!(world.show("pcc/b:b"), "task\ncontinue");
}

#[test]
fn the_waiting_tasks_of_a_detached_batch_can_be_stopped() {
    let world = or_leave_out!(scripted_world());
    let hangs = format!("echo started; {}", world.endless());
    let tasks = ["--task", &hangs, "--task", "touch b", "--task", "touch c"];
    world
        .pcc(&[&["sandbox", "--name=job", "--max-concurrent=1", "--detach"], &tasks[..]].concat())
        .exits(0);
    world.wait_for_log("job-1", "started\n");
    world.pcc(&["stop", "job-2"]).exits(0);
    world.pcc(&["stop", "job-1"]).exits(0);
    wait_for(&world, "job-3", "ready");
    assert_eq!(states(&world), ["job-1 cancelled 1", "job-2 cancelled 0", "job-3 ready 1"]);
}

#[test]
fn a_commit_in_a_running_tasks_worktree_costs_neither_its_files_nor_the_agents_work() {
    let world = or_leave_out!(scripted_world());
    let script = "[ $PCC_RUN_REASON = task ] || exit 0; echo paused; until [ -e /tmp/go ]; do sleep 0.05; done; touch feature";
    let scheduler =
        world.spawn(&["work", task_file(&world, &[format!("{script} (name: job)")]), "--land"]);
    world.wait_for_log("job", "paused\n");
    world.shell(&world.worktree("job"), "touch notes; git add notes; git commit -qam Notes");
    world.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]);
    world.wait(scheduler).exits(1);

    world.pcc(&["task", "retry", "job"]).exits(0);
    work(&world, &[]).exits(1);
    assert_eq!(states(&world), ["job needs_you 1"]);
    world.pcc(&["land", "--all"]).exits(1);

    let next = task(&world, "job")["next_command"].as_str().unwrap().to_owned();
    world.shell(&world.repo, &format!("export GIT_EDITOR=:; {next}"));
    work(&world, &[]).exits(0);
    assert_eq!(world.shell(&world.repo, "git ls-files | xargs"), "README.md feature notes");
}
