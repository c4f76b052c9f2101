//! Tests many tasks from one command: their order, failures, attempts, checks and rate limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::http::{Response, Server};
use crate::support::model::{Turn, bash, serve_by, user_texts};
use crate::support::{Finished, World, assert_has, eventually, rows};

on_each_provider!(a_failure_harms_only_what_builds_on_it, an_interrupt_keeps_all_work);

fn batch(world: &World, options: &[&str], tasks: &[&str]) -> Finished {
    world.run_tasks_as_scripts();
    let tasks = tasks.iter().flat_map(|task| ["--task", task]);
    world.pcc(
        &["sandbox", "--json"]
            .into_iter()
            .chain(options.iter().copied())
            .chain(tasks)
            .collect::<Vec<_>>(),
    )
}

fn states(batch: &Finished) -> Vec<String> {
    rows(&batch.json()["tasks"], &["name", "state"])
}

fn a_failure_harms_only_what_builds_on_it(world: World) {
    let tasks = [
        "cp a b (name: b) (after: a)",
        "echo 1 > a (name: a)",
        "touch half; exit 3 (name: c)",
        "true (name: d) (after: 3)",
    ];
    let done = batch(&world, &[], &tasks).exits(1).says("it builds on c, which did not succeed");
    assert_eq!(states(&done), ["b done", "a done", "c failed", "d not_started"]);
    assert_eq!((world.show("pcc/b:b"), world.show("pcc/c:half")), ("1".to_owned(), String::new()));
    world.assert_row("b", json!({ "target": "pcc/a", "ahead": 1 }));
    world.assert_no_sandbox();
}

fn an_interrupt_keeps_all_work(world: World) {
    world.run_tasks_as_scripts();
    let task = format!("echo $PCC_SESSION > mine; echo ready; {}", world.endless());
    let command = world.spawn(&[
        "sandbox",
        "--json",
        "--name=t",
        "--max-concurrent=2",
        "--task",
        &task,
        "--task",
        &task,
        "--task",
        &task,
    ]);
    for name in ["t-1", "t-2"] {
        world.wait_for_log(name, "ready\n");
    }
    kill_process_group(Pid::from_child(&command), Signal::INT).unwrap();
    let done = world.wait(command).exits(1);
    assert_eq!(
        (states(&done), rows(&done.json()["runs"], &["outcome"])),
        (
            ["t-1 failed", "t-2 failed", "t-3 not_started"].map(String::from).into(),
            vec!["interrupted".to_owned(); 2]
        )
    );
    assert_eq!([world.show("pcc/t-1:mine"), world.show("pcc/t-2:mine")], ["t-1", "t-2"]);
    world.assert_no_sandbox();
}

#[test]
fn fail_fast_stops_the_others_with_their_work() {
    let world = or_leave_out!(World::on("native"));
    let seen = Arc::new(AtomicUsize::new(0));
    let gate = Server::start(move |request| {
        Response::new(
            if seen.fetch_add(usize::from(request.path == "/set"), SeqCst) > 0 { 200 } else { 404 },
            "text/plain",
            "",
        )
    });
    let slow = format!("touch kept; curl -s {}/set; {} (name: slow)", gate.url(), world.endless());
    let failing =
        format!("until curl -sf {}; do sleep 0.1; done; exit 1 (name: failing)", gate.url());
    let done = batch(
        &world,
        &["--fail-fast", "--max-concurrent=2", "--allow-host", &gate.address()],
        &[&slow, &failing, "true (name: late)"],
    )
    .exits(1);
    assert_eq!(
        states(&done.says("another task failed")),
        ["slow failed", "failing failed", "late not_started"]
    );
    world.show("pcc/slow:kept");
}

#[test]
fn fifty_tasks_arrive_with_no_more_than_sixteen_at_once() {
    let world = or_leave_out!(World::on("native"));
    let now = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let peak = most.clone();
    let counter = Server::start(move |_| {
        peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        eventually("sixteen run together", || peak.load(SeqCst) >= 16);
        now.fetch_sub(1, SeqCst);
        Response::new(200, "text/plain", "")
    });
    world.write(
        "../tasks",
        (1..=50)
            .map(|number| format!("echo {number} > number; curl -sf {}\n", counter.url()))
            .collect::<String>(),
    );
    batch(
        &world,
        &["--task-file", "../tasks", "--max-concurrent=16", "--allow-host", &counter.address()],
        &[],
    )
    .exits(0);
    assert!(
        (1..=50).all(|number| world.show(&format!("pcc/echo-{number}-number-curl:number"))
            == number.to_string())
    );
    assert_eq!(most.load(SeqCst), 16);
    world.assert_no_sandbox();
}

#[test]
fn a_task_file_is_read_as_people_save_it_and_mistakes_start_nothing() {
    let world = or_leave_out!(World::on("native"));
    let list = "\u{feff}# Plan\r\n\r\n- [ ] Add café\r\n- [x] Old\r\n- [ ] Add café (after: 1)";
    world.write("../tasks.md", list.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let planned = batch(&world, &["--dry-run", "--task-file", "../tasks.md"], &[]).exits(0).json();
    assert_eq!(
        rows(&planned["tasks"], &["name", "after", "task"]),
        ["add-café null Add café", "add-café-2 add-café Add café"]
    );
    for (tasks, cause) in [
        (&["x (name: a) (after: b)", "y (name: b) (after: a)"][..], "would wait for itself"),
        (&["x (after: nobody)"], "no task and no session"),
        (&["x (name: a)", "y (name: A)"], "the name A is taken"),
        (&[" "], "a task is empty"),
    ] {
        batch(&world, &[], tasks).refuses(cause);
    }
    batch(&world, &["--agent=claude"], &["x"]).refuses("no credential");
    batch(&world, &["--prompt=x"], &["x"]).refuses("cannot be used with");
    world.assert_untouched();
}

#[test]
fn a_detached_batch_goes_on_after_a_running_session() {
    let world = or_leave_out!(World::on("native"));
    world.start_paused(&[], "", "echo 1 > first");
    assert_eq!(
        states(
            &batch(&world, &["--detach", "--after", "job"], &["cp first second (name: next)"])
                .exits(0)
        ),
        ["next waiting"]
    );
    world.release();
    eventually("the next has ended", || world.row("next")["state"] == "ended");
    assert_eq!(world.show("pcc/next:second"), "1");
}

#[test]
fn the_best_attempt_lands_and_the_others_can_be_brought_back() {
    let world = or_leave_out!(World::on("native"));
    let task = "case $PCC_SESSION in *1) seq 9 > ok;; *2) seq 1 > bad;; *3) seq 2 > ok;; *4) seq 1 > ok; echo 1 > README.md;; esac (name: fix)";
    world.session("other", "echo 2 > README.md");
    batch(&world, &["--attempts=5", "--check", "! [ -e bad ]"], &[task]).exits(0);
    let ranked = || {
        rows(
            &world.pcc(&["compare", "fix", "--json"]).exits(0).json()["attempts"],
            &["name", "conflicts"],
        )
    };
    assert_eq!(ranked(), ["fix-try3 0", "fix-try1 0", "fix-try4 1", "fix-try2 0", "fix-try5 0"]);
    world
        .pcc(&["compare", "fix-try1", "--check", "grep 9 ok"])
        .exits(0)
        .says("git pcc land fix-try1");

    let landed = world.pcc(&["land", "fix", "--json"]).exits(0).json();
    assert_eq!(
        (world.read("ok").lines().count(), landed["archived"].as_array().unwrap().len()),
        (9, 4)
    );
    assert_eq!(world.names(), ["main", "fix-try1", "other"]);
    world.collect_garbage();
    world.pcc(&["undo"]).exits(0);
    assert!(ranked().len() == 5 && !world.repo.join("ok").exists());
}

#[test]
fn a_failing_check_goes_back_to_the_same_conversation() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![
        bash("echo 41 > answer"),
        Turn::Say("Done."),
        bash("echo 42 > answer"),
        Turn::Say("Mended.")
    ]));
    let check = "echo found $(cat answer); grep -q 42 answer";
    let done = world
        .pcc(&["sandbox", "--json", "--prompt", "Answer", "--check", check, "--retries=3"])
        .exits(0)
        .json();
    assert_eq!(rows(&done["tasks"], &["state", "runs", "commit_count"]), ["done 2 2"]);
    let heard = user_texts(server.requests().last().unwrap()).join("\n");
    assert_has(&heard, "Answer");
    assert_has(&heard, "found 41");
    world
        .pcc(&["sandbox", "--prompt", "Answer", "--check", check])
        .exits(1)
        .says("check failed")
        .says("found 41");
}

#[test]
fn a_rate_limit_pauses_and_the_run_goes_on() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = [bash("touch first"), Turn::Status(429), bash("touch second"), Turn::Say("Done.")];
    let _server = or_leave_out!(world.agent_on(serve_by(move |_, at| turns[at].clone())));
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    let done =
        world.pcc(&["sandbox", "--json", "--task", "Work"]).exits(0).says("going on in 1s").json();
    assert_eq!(rows(&done["tasks"], &["state", "runs"]), ["done 2"]);
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/work"]), "first\nsecond");
}
