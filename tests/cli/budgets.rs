//! Tests budgets, prices and `git pcc stats`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use crate::support::http::{Request, Server};
use crate::support::model::{TURN_COST, Turn, assert_cost, bash, respond, serve_by};
use crate::support::{Terminal, World, assert_has, eventually, rows};

fn today(world: &World) -> Value {
    world.pcc(&["budget", "--json"]).exits(0).json()["budgets"][2].clone()
}

#[test]
fn four_runs_with_even_costs_exceed_their_budget_by_less_than_one_response_and_keep_their_work() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("echo more >> notes; sleep 1")]));
    let tasks = ["a", "b", "c", "d"].map(|name| format!("--task=Work on {name}"));
    let command = [&["sandbox", "--json", "--budget=0.5"].map(String::from)[..], &tasks].concat();
    let done = world
        .pcc(&command)
        .exits(1)
        .says("50% of the budget is spent")
        .says("the budget of $0.50 is used up")
        .json();

    let spent = server.requests().len() as f64 * TURN_COST;
    assert!((0.5..0.5 + TURN_COST).contains(&spent), "{spent}");
    assert_cost(&done["cost_usd"], server.requests().len() as u32);
    assert_eq!(rows(&done["runs"], &["outcome"]), ["over_budget"; 4]);
    let kept: usize = rows(&done["runs"], &["branch"])
        .iter()
        .map(|branch| world.show(&format!("{branch}:notes")).lines().count())
        .sum();
    assert_eq!(kept, server.requests().len());
    world.assert_no_sandbox();
}

/// Returns the arguments of a command that runs four tasks under one budget.
fn four_tasks(budget: &str) -> Vec<&str> {
    vec!["sandbox", "--json", "--budget", budget, "--task=A", "--task=B", "--task=C", "--task=D"]
}

fn costing(usage: Value, turn: Turn) -> Turn {
    Turn::Using(usage, turn.into())
}

#[test]
fn tasks_ask_at_once_and_a_budget_is_exceeded_only_by_responses_under_way() {
    let mut world = or_leave_out!(World::on("native"));
    // No request is answered until all four are there, and each then costs $2, far more than expected.
    let all_asked = Barrier::new(4);
    let server = or_leave_out!(world.agent_on(serve_by(move |_, _| {
        all_asked.wait();
        costing(json!({ "input_tokens": 0, "output_tokens": 100_000 }), bash("true"))
    })));

    let done = world.pcc(&four_tasks("2")).exits(1).json();

    assert_eq!(rows(&done["runs"], &["outcome"]), ["over_budget"; 4]);
    assert_eq!(server.requests().len(), 4);
    assert_eq!(today(&world)["model_usd"], 8.0);
}

#[test]
fn a_request_that_waits_for_the_budget_says_why() {
    let mut world = or_leave_out!(World::on("native"));
    let stderr = world.root.join("stderr");
    let _server = or_leave_out!(world.agent_on(serve_by(move |_, _| {
        let reason = "responses in progress are expected to use up the budget of $0.04";
        eventually("the other task waits", || {
            std::fs::read_to_string(&stderr).unwrap().contains(reason)
        });
        Turn::Say("Done.")
    })));
    let run = world.spawn(&["sandbox", "--budget=0.04", "--task=A", "--task=B"]);
    // Both tasks end without a change, so neither is done.
    world.wait(run).exits(1).says("waiting, since").says("changed nothing");
}

#[test]
fn a_long_prompt_counts_at_its_higher_price() {
    let mut world = or_leave_out!(World::on("native"));
    let long = costing(json!({ "input_tokens": 400_000, "output_tokens": 0 }), bash("true"));
    let server = or_leave_out!(world.agent(vec![long]));
    let run = world.pcc(&["sandbox", "--json", "--model=haiku", "--budget=0.25", "--prompt=Go"]);
    assert_eq!(run.exits(1).run()["outcome"], "over_budget");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn runs_with_a_subscription_share_their_budget() {
    let mut world = or_leave_out!(World::on("native"));
    // Each response costs $0.25.
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 5_000 });
    let server = or_leave_out!(world.agent(vec![costing(usage, bash("echo more >> notes"))]));
    world.use_a_subscription();

    let done = world.pcc(&four_tasks("2")).exits(1).says("the budget of $2.00 is used up").json();

    let spent = server.requests().len() as f64 * 0.25;
    assert!((2.0..2.0 + 4.0 * 0.25).contains(&spent), "{spent}");
    assert_eq!(done["cost_usd"], spent);
    assert_eq!(today(&world)["model_usd"], spent);
    assert_eq!(rows(&done["runs"], &["outcome"]), ["over_budget"; 4]);
    assert!(
        server.requests().iter().all(|request| request.headers.contains_key("accept-encoding"))
    );
}

#[test]
fn a_subscriptions_subagents_count_while_they_work_and_at_the_users_prices() {
    let mut world = or_leave_out!(World::on("native"));
    let asked = Arc::new(AtomicUsize::new(0));
    let by_the_subagent = asked.clone();
    let server = Server::start(move |request| {
        let turn = if request.headers.contains_key("x-claude-code-agent-id") {
            by_the_subagent.fetch_add(1, SeqCst);
            costing(json!({ "input_tokens": 0, "output_tokens": 1_000 }), bash("true"))
        } else {
            let task =
                json!({ "description": "Help", "prompt": "Help", "run_in_background": false });
            costing(json!({ "input_tokens": 0, "output_tokens": 0 }), Turn::Tool("Agent", task))
        };
        respond(&turn, request)
    });
    let _server = or_leave_out!(world.agent_on(server));
    world.use_a_subscription();
    // Claude Code itself takes each response for a cent, and would not stop for a long time.
    let prices = "[models]\nclaude-sonnet-5-6 = { input = 0, output = 1000 }\n";
    world.write(world.home.join(".config/git-pcc/prices.toml"), prices);

    let run = world.pcc(&["sandbox", "--json", "--budget=2.5", "--prompt=Go"]).exits(1).run();

    assert_eq!(run["outcome"], "over_budget");
    assert_eq!(asked.load(SeqCst), 3);
    assert_eq!(run["cost_usd"], 3.0);
}

#[test]
fn a_subscription_at_the_terminal_is_held_to_its_budget() {
    let mut world = or_leave_out!(World::on("native"));
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 5_000 });
    let server = or_leave_out!(world.agent(vec![costing(usage, bash("true"))]));
    world.use_a_subscription();
    let start = ["pcc", "start", "--sandbox", "--budget=0.6", "job"];
    let mut terminal = Terminal::run(world.command("git").args(start), 30, 100);
    terminal.wait_for("bypass permissions on");

    terminal.enter("a question");

    world.wait_for_log("job", "the budget of $0.60 is used up");
    let for_the_work = |request: &&Request| request.body.contains(r#""name":"Bash""#);
    assert_eq!(server.requests().iter().filter(for_the_work).count(), 3);
    assert!((0.75..0.85).contains(&today(&world)["model_usd"].as_f64().unwrap()));
}

#[test]
fn a_locked_ledger_does_not_hold_up_a_timeout_and_loses_no_spending() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![bash("touch made; sleep 600")]));
    assert_eq!(today(&world)["spent_usd"], 0.0);
    let ledger = rusqlite::Connection::open(world.ledger()).unwrap();
    ledger.execute_batch("BEGIN IMMEDIATE").unwrap();

    let run = world.spawn(&["sandbox", "--name=job", "--timeout=8s", "--task=Go"]);
    world.wait_for_log("job", "timed out");
    ledger.execute_batch("COMMIT").unwrap();

    world.wait(run).exits(1);
    assert_eq!(world.show("pcc/job:made"), "");
    assert_cost(&today(&world)["model_usd"], 1);
}

#[test]
fn a_days_budget_holds_across_repositories() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("true")]));
    world.pcc(&["config", "set", "--global", "budget.day", "0.04"]).exits(0);
    world
        .pcc(&["sandbox", "--prompt=Go", "--run-budget=0.02"])
        .exits(1)
        .says("this run's budget of $0.02 is used up");
    world.git(&["clone", "-q", ".", "../second"]);
    let again = || world.pcc(&["-C", "../second", "sandbox", "--prompt=Go"]);
    again().exits(1).says("$0.02 is left of today's budget").says("ran out of budget");
    again().refuses("today's budget of $0.04 is used up");
    assert_eq!((server.requests().len(), &today(&world)["left_usd"]), (4, &json!(0.0)));
    assert_cost(&today(&world)["model_usd"], 4);
}

#[test]
fn a_response_that_a_killed_supervisor_never_saw_counts_at_its_most() {
    let mut world = or_leave_out!(World::on("native"));
    let never = |_: &str, _| (std::thread::park(), Turn::Say("late")).1;
    let server = or_leave_out!(world.agent_on(serve_by(never)));
    let mut run = world.spawn(&["sandbox", "--prompt=Go"]);
    eventually("the request is under way", || server.requests().len() == 1);
    assert_eq!(today(&world)["spent_usd"], 0.0);
    run.kill().and(run.wait()).unwrap();
    let asked: Value = serde_json::from_str(&server.requests()[0].body).unwrap();
    assert!(
        today(&world)["spent_usd"].as_f64().unwrap()
            > asked["max_tokens"].as_f64().unwrap() * 20.0 / 1e6
    );
}

#[test]
fn a_resumed_subscription_pays_only_for_its_new_responses() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("true")]));
    world.use_a_subscription();
    world
        .pcc(&["sandbox", "--name=job", "--prompt=Go", "--budget=0.02"])
        .exits(1)
        .says("ran out of budget");
    world
        .pcc(&["sandbox", "resume", "job", "--prompt=Go", "--budget=0.03"])
        .exits(1)
        .says("ran out of budget");
    // A subscription's default model costs half as much.
    assert_eq!(server.requests().len(), 10);
    assert_cost(&today(&world)["model_usd"], 5);
}

#[test]
fn an_unknown_model_is_dear_until_the_user_prices_it() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    let run = ["sandbox", "--json", "--prompt=Go", "--model=home-made"];
    world.pcc(&run).exits(0).says("the model home-made has no price");
    assert!(today(&world)["model_usd"].as_f64().unwrap() > 3.0 * TURN_COST);

    let prices = world.home.join(".config/git-pcc/prices.toml");
    world.write(
        &prices,
        "[models]\nhome-made = { input = 0, output = 1000 }\n[providers]\nnative = 3600\n",
    );
    let priced = world.pcc(&run).exits(0).says("estimate: $").run();
    assert!(
        priced["cost_usd"] == 0.2 && priced["sandbox_cost_usd"].as_f64().unwrap() > 0.1,
        "{priced}"
    );
    world
        .pcc(&["sandbox", "--budget=1", "--", "sleep", "60"])
        .exits(1)
        .says("ran out of budget")
        .says("for the sandbox");

    world.write(&prices, "[models]\nhome-made = 3\n");
    world.pcc(&run).refuses("prices.toml: line 2");
    world.pcc(&["sandbox", "--budget=-1", "--prompt=Go"]).refuses("US dollars");
}

#[test]
fn stats_counts_each_month_provider_and_repository() {
    let world = or_leave_out!(World::on("native"));
    world.commit("a.py", "import os\n");
    world.sh(&[], "echo 'import re' >> a.py").exits(0);
    world.commit("a.py", "import os\nimport sys\n");
    world.pcc(&["sandbox", "--", "false"]).exits(1);
    world.pcc(&["land", "job"]).exits(0);
    world.pcc(&["remove", "job"]).exits(0);

    let stats = world.pcc(&["stats", "--json"]).exits(0).json();
    let fields = [
        "runs",
        "succeeded",
        "worktrees_made",
        "worktrees_cleaned",
        "conflicts_resolved",
        "landed",
    ];
    assert_eq!(
        (rows(&stats["months"], &fields), rows(&stats["providers"], &["name", "runs"])),
        (vec!["2 1 2 1 1 1".to_owned()], vec!["native 2".to_owned()])
    );
    assert_has(
        &world.pcc(&["stats", "--csv"]).exits(0).stdout,
        &format!("\"repository\",\"{}\",2,1,", world.repo.display()),
    );
    world.pcc(&["stats"]).exits(0).says("████████████");
    assert_eq!(world.pcc(&["stats", "--month=2001-01", "--json"]).json()["months"], json!([]));
    world.pcc(&["stats", "--month=May"]).refuses("2026-03");
}
