//! Asserts that the commands show everything that `make.sh` has stored in a fixture.

use serde_json::{Value, json};

use crate::support::model::assert_cost;
use crate::support::{World, rows};

/// Runs `git pcc LINE --json`, which must succeed, and returns its report.
fn report(world: &World, line: &str) -> Value {
    world.pcc(&line.split(' ').chain(["--json"]).collect::<Vec<_>>()).exits(0).json()
}

#[track_caller]
fn assert_rows(list: &Value, fields: &str, wanted: &[&str]) {
    let found = rows(list, &fields.split(' ').collect::<Vec<_>>());
    assert_eq!(found, wanted, "This is a break: what was stored no longer reads the same");
}

pub fn assert_sessions_and_runs(world: &World) {
    let sessions = &report(world, "status")["sessions"];
    assert_rows(
        sessions,
        "name target ahead merged made_by_pcc sandboxed cost_usd",
        &[
            "main null 0 false false false null",
            "job side 1 false true true 0.0113",
            "open main 1 false true false null",
            "shipped main 1 true true false null",
        ],
    );
    let pull_requests = json!([sessions[2]["pull_request"], sessions[3]["pull_request"]]);
    assert_rows(&pull_requests, "number state", &["1 draft", "2 merged"]);
    assert_eq!(pull_requests[0]["checks"], "failing");

    let runs = &report(world, "sandbox list --all")["runs"];
    assert_rows(runs, "name agent task outcome commit_count", &["job small Do the job success 1"]);
    assert_eq!(runs[0]["end_commit"], world.git(&["rev-parse", "pcc/job"]));
    let id = runs[0]["id"].as_str().unwrap();
    let kept = runs[0]["kept"][0]["reference"].as_str().unwrap();
    assert_eq!(world.show(&format!("{kept}^3:aside.txt")), "aside");
    assert_eq!(world.snapshot_file(&format!("refs/pcc/runs/{id}/checkpoint:work.txt")), "work");
    world.pcc(&["sandbox", "logs", "job"]).exits(0).says("provider native").says("job succeeded");

    // Without its own record, a session has the target that the database knows.
    std::fs::remove_file(world.repo.join(".git/worktrees/job/pcc-origin.json")).unwrap();
    world.assert_row("job", json!({ "target": "side" }));
}

/// Asserts the stored checks, which have had tables of their own since the fifth format.
pub fn assert_own_checks(world: &World) {
    world.assert_row("open", json!({ "work_state": "check_passed" }));
    let attempts = &report(world, "compare open")["attempts"];
    assert_rows(&json!([attempts[0]["check"]]), "command passed", &["test -e open.txt true"]);
}

pub fn assert_coordination(world: &World) {
    assert_rows(
        &report(world, "claims")["claims"],
        "session path symbol form mode reason",
        &["main docs/*.md null glob advisory null", "open shop.py price file exclusive New prices"],
    );
    world.pcc(&["claim", "shop.py"]).exits(1).says("New prices");
    let inbox = report(world, "inbox --all open")["messages"].as_array().unwrap().clone();
    let messages = inbox.into_iter().filter(|message| message["kind"] == "message").collect();
    assert_rows(&messages, "from text", &["main Mind the price"]);
    assert_rows(
        &report(world, "merges")["merges"],
        "branch target",
        &["pcc/landed main", "pcc/shipped main"],
    );
    assert_rows(
        &report(world, "merges --subscriptions")["subscriptions"],
        "session branch",
        &["main pcc/open"],
    );
    // This branch is gone, and known only as it was last seen.
    world.pcc(&["merges", "--check", "pcc/removed"]).exits(1).says("1 commit that main lacks");
    assert_rows(
        &report(world, "conflicts --history")["history"],
        "path symbol ours theirs ending strategy undo",
        &["shop.py price main side applied take_ours 1"],
    );
}

/// Asserts what is stored outside the repository: spending, statistics and templates.
pub fn assert_user_level_data(world: &World) {
    // This is the cost of one response, plus the reservation for the one that never came.
    assert_eq!(report(world, "budget")["budgets"][2]["spent_usd"], 0.031668);
    let providers = &report(world, "stats --months 1000")["providers"];
    assert_rows(providers, "name runs succeeded", &["native 1 1"]);
    assert_cost(&providers[0]["model_usd"], 1);
    assert_rows(
        &json!([report(world, "templates show shop")]),
        "description setup inputs env allow_hosts",
        &["The shop [make deps] [Makefile] {STAGE:test} [npm]"],
    );
}

pub fn assert_the_log_can_be_undone(world: &World) {
    assert_rows(
        &report(world, "log")["operations"],
        "id kind session undone",
        &[
            "10 remove removed false",
            "9 remove busy false",
            "8 stop busy false",
            "7 exit untouched false",
            "6 undo open false",
            "5 restore open true",
            "4 turn open false",
            "3 cleanup landed false",
            "2 rebase open false",
            "2 land landed false",
            "1 resolve main false",
        ],
    );
    assert_eq!(report(world, "undo")["undone"], 10);
    let contents = "git status -s --ignored; cat removed.txt staged.txt loose.txt kept.log";
    assert_eq!(
        world.shell(&world.worktree("removed"), contents),
        "A  staged.txt\n?? loose.txt\n!! kept.log\nremoved\nstaged\nloose\nignored"
    );
    report(world, "undo 4");
    assert_eq!(world.read(world.worktree("open").join("draft.txt")), "draft\n");
    report(world, "undo 2");
    assert_eq!(world.git(&["log", "-1", "--format=%s", "main"]), "Merge side");
}
