//! Budgets, prices and `stats`.

use serde_json::{Value, json};

use crate::support::model::{TURN_COST, Turn, assert_cost, bash, serve_by};
use crate::support::{World, assert_has, eventually, rows};

fn today(world: &World) -> Value {
    world.pcc(&["budget", "--json"]).exits(0).json()["budgets"][2].clone()
}

#[test]
fn four_runs_pass_their_budget_by_less_than_one_response_and_keep_their_work() {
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
fn a_subscription_is_held_to_its_budget_by_claude_code_itself() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("true")]));
    world.set("ANTHROPIC_API_KEY", "");
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up-token");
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

    let (stats, fields) = (
        world.pcc(&["stats", "--json"]).exits(0).json(),
        [
            "runs",
            "succeeded",
            "worktrees_made",
            "worktrees_cleaned",
            "conflicts_resolved",
            "landed",
        ],
    );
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
