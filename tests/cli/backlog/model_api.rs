//! Tests the real Claude Code in a backlog, against a model API that has limits, fails, or goes silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use jiff::Timestamp;
use rustix::process::Signal;

use super::{kill, reason, states, task, task_file, wait_for, work};
use crate::support::http::Server;
use crate::support::model::{TURN_COST, Turn, bash, respond, serve_by, user_texts};
use crate::support::{World, assert_has, eventually};

/// Returns the turn of a model that runs each prompt as a shell line.
fn obedient(prompt: &str, position: usize) -> Turn {
    if position == 0 { bash(prompt) } else { Turn::Say("Done.") }
}

#[test]
fn a_usage_limit_holds_every_task_until_its_reset_and_outlasts_the_scheduler() {
    let mut world = or_leave_out!(World::on("native"));
    let reset = Timestamp::now().as_second() + 7200;
    let server = or_leave_out!(world.agent(vec![
        Turn::UsageLimit(reset),
        bash("touch $PCC_TASK"),
        Turn::Say("Done.")
    ]));
    world.use_a_subscription();
    let file = task_file(&world, &["One", "Two"]);
    let scheduler = world.spawn(&["work", file, "--land", "--max-concurrent=1"]);
    wait_for(&world, "one", "waiting");
    assert_eq!(task(&world, "one")["retry_at"], Timestamp::from_second(reset).unwrap().to_string());
    assert_has(&reason(&world, "two"), "the usage limit is reached; going on at");
    kill(&world, scheduler, Signal::KILL).says("in 2h");

    work(&world, &["--detach"]).exits(0);
    world.pcc(&["task", "cancel", "two"]).exits(0);
    assert_eq!(
        (states(&world), server.requests().len()),
        (vec!["one waiting 1".to_owned(), "two cancelled 0".to_owned()], 1)
    );
    world.pcc(&["task", "resume"]).exits(0);
    wait_for(&world, "one", "landed");
    eventually("it has ended", || world.pcc(&["task", "report"]).code == 0);
}

#[test]
fn an_api_that_cannot_be_reached_fails_no_task() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(
        world.agent_on(serve_by(|_, position| obedient("touch $PCC_TASK", position)))
    );
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.set("ANTHROPIC_BASE_URL", format!("http://{closed}"));
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    let scheduler =
        world.spawn(&["work", task_file(&world, &["One", "Two"]), "--land", "--max-concurrent=1"]);
    wait_for(&world, "one", "waiting");
    assert_has(&reason(&world, "one"), "the model API is not available");
    kill(&world, scheduler, Signal::INT).exits(1);
    assert_eq!(task(&world, "two")["runs"], 0);

    world.use_model(&server);
    work(&world, &[]).exits(0);
}

#[test]
fn a_bad_key_pauses_the_backlog_after_one_run() {
    let mut world = or_leave_out!(World::on("native"));
    let is_valid = Arc::new(AtomicBool::new(false));
    let calls = AtomicUsize::new(0);
    let script = {
        let is_valid = is_valid.clone();
        move |_: &str, _| match is_valid.load(SeqCst) {
            true => obedient("touch $PCC_TASK", calls.fetch_add(1, SeqCst) % 2),
            false => Turn::Status(401),
        }
    };
    let _server = or_leave_out!(world.agent_on(serve_by(script)));
    world.git(&["config", "pcc.notify.command", "/bin/cat >> ../events"]);
    work(&world, &[task_file(&world, &["One", "Two"]), "--land", "--max-concurrent=1"]).exits(1);
    assert_eq!(states(&world), ["one waiting 1", "two waiting 0"]);
    assert_has(&reason(&world, "two"), "the backlog is paused");
    assert_has(&world.read("../events"), r#""event":"paused""#);

    is_valid.store(true, SeqCst);
    work(&world, &[]).exits(0);
    world.set("ANTHROPIC_API_KEY", "");
    world.pcc(&["task", "add", "Three"]).exits(0);
    work(&world, &[]).refuses("no credential");
}

#[test]
fn a_spent_budget_pauses_the_backlog_however_often_it_is_started() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent_on(serve_by(obedient)));
    let file = task_file(&world, &["touch d", "touch b", "touch c"]);
    let budget = format!("--budget={}", TURN_COST * 3.5);
    for _ in 0..2 {
        work(&world, &[file, "--land", "--max-concurrent=1", &budget]).exits(1).says("is used up");
        assert_eq!(states(&world), ["touch-d landed 1", "touch-b landed 1", "touch-c waiting 0"]);
        assert_eq!(server.requests().len(), 4);
    }
    let report = work(&world, &["--budget=1"]).exits(0).json();
    crate::support::model::assert_cost(&report["cost_usd"], 6);
}

#[test]
fn a_tasks_own_budget_fails_it_alone() {
    let mut world = or_leave_out!(World::on("native"));
    let script = |prompt: &str, position| {
        if prompt == "Loop" { bash("date >> log") } else { obedient(prompt, position) }
    };
    let _server = or_leave_out!(world.agent_on(serve_by(script)));
    world.pcc(&["task", "add", "Loop", &format!("--budget={}", TURN_COST * 1.5)]).exits(0);
    world.pcc(&["task", "add", "touch b"]).exits(0);
    work(&world, &["--land"]).exits(1);
    world.pcc(&["task", "retry", "loop"]).exits(0);
    work(&world, &[]).exits(1).says("is used up");
    assert_eq!(states(&world), ["loop failed 1", "touch-b landed 1"]);
}

#[test]
fn a_stalled_agent_is_continued_and_a_long_command_is_no_stall() {
    let mut world = or_leave_out!(World::on("native"));
    let calls = AtomicUsize::new(0);
    let is_over = Arc::new(AtomicBool::new(false));
    let server = Server::start({
        let is_over = is_over.clone();
        move |request| {
            let turn = match calls.fetch_add(1, SeqCst) {
                0 => bash("sleep 14; touch built"),
                1 => {
                    eventually("the test is over", || is_over.load(SeqCst));
                    Turn::Say("Too late.")
                }
                _ => Turn::Say("Done."),
            };
            respond(&turn, request)
        }
    });
    let server = or_leave_out!(world.agent_on(server));
    world.git(&["config", "pcc.agent.stallTimeout", "10s"]);
    work(&world, &[task_file(&world, &["Build"]), "--land"]).exits(0).says("its agent stalled");
    is_over.store(true, SeqCst);
    assert!(states(&world) == ["build landed 2"] && world.repo.join("built").exists());
    let heard = user_texts(server.requests().last().unwrap()).join("\n");
    assert!(heard.contains("Build") && heard.contains("Go on with the task"), "{heard}");
}

#[test]
fn an_answer_by_resume_is_checked_and_then_lands() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![
        Turn::Say("Should the answer be 41 or 42?"),
        bash("echo 41 > answer"),
        Turn::Say("Done."),
        bash("echo 42 > answer"),
        Turn::Say("Done."),
    ]));
    let check = "! [ -e answer ] || grep -q 42 answer";
    world
        .pcc(&["work", task_file(&world, &["Answer"]), "--land", "--check", check])
        .exits(1)
        .says("git pcc answer answer");
    world.pcc(&["sandbox", "resume", "answer", "--prompt", "Guess"]).exits(1).says("check failed");
    world.pcc(&["sandbox", "resume", "answer", "--prompt", "The other"]).exits(0);
    work(&world, &[]).exits(0);
    assert_eq!(
        (states(&world), world.read("answer")),
        (vec!["answer landed 3".to_owned()], "42\n".to_owned())
    );
}

#[test]
fn an_agent_in_a_sandbox_proposes_a_task_and_does_not_read_the_others_prompts() {
    let mut world = or_leave_out!(World::on("native"));
    let proposal =
        serde_json::json!({ "task": "Add tests", "touches": ["tests/"], "after_mine": true });
    let server = or_leave_out!(world.agent(vec![
        Turn::Tool("mcp__pcc__propose_task", proposal),
        Turn::Tool("mcp__pcc__list_tasks", serde_json::json!({})),
        bash("touch a"),
        Turn::Say("Done."),
    ]));
    world.pcc(&["task", "add", "A private plan", "--name=other"]).exits(0);
    world.pcc(&["task", "pause", "other"]).exits(0);
    work(&world, &[task_file(&world, &["Work"]), "--land"]).exits(1);
    assert_eq!(states(&world), ["other waiting 0", "work landed 1", "add-tests needs_you 0"]);
    assert_eq!(task(&world, "add-tests")["after"][0], "work");
    let last = server.requests().pop().unwrap().body;
    assert!(last.contains("proposed_by") && !last.contains("A private plan"));
}
