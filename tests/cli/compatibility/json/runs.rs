//! Tours of the commands that start or reach a sandbox.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::compatibility::tour::Tour;
use crate::support::model::{Turn, bash};
use crate::support::needs::clean_command;
use crate::support::places::{IMAGE, has_test_image};
use crate::support::referee::Referee;
use crate::support::{Finished, Terminal, World, assert_has};

#[test]
fn commands() {
    let mut world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    world.set("API_TOKEN", "a-made-up-secret");
    world.pcc(&["claim", "-x", "README.md", "-m", "Mine"]).exits(0);
    world.pcc(&["templates", "create", "plain", "--setup", "true"]).exits(0);
    // The proxy refuses the host before it looks it up.
    let fills_every_list = "echo 1 > stashed; git stash -qu; echo $API_TOKEN > README.md; mkdir .claude; echo {} > .claude/settings.json; git ls-remote https://refused.invalid/a; exit 3";
    tour.call(
        &world,
        1,
        &format!(
            "sandbox --name wild --template plain --secret API_TOKEN -- sh -c '{fills_every_list}'"
        ),
    );
    tour.call(&world, 0, "sandbox run --name quiet -- sh -c 'echo one | tee one'");
    tour.call(&world, 0, "sandbox-run --dry-run");
    for alias in ["sandbox ", "sandbox-"] {
        tour.call(&world, 0, &format!("{alias}logs quiet"));
        tour.call(&world, 0, &format!("{alias}download quiet --output '../{alias}files'"));
    }
    tour.call(&world, 0, "sandbox-kill --session-id quiet");
    world.start_paused(&[], "echo 1 > one", "");
    tour.call(&world, 0, "sandbox list");
    tour.call(&world, 0, "status");
    tour.call(&world, 0, "stop job");
    tour.call(&world, 0, "sandbox kill job");
    tour.call(&world, 0, "stats");
    let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
    let long_ago =
        "UPDATE runs SET report = json_set(report, '$.started_at', '2000-01-01T00:00:00Z')";
    database.execute(long_ago, []).unwrap();
    tour.call(&world, 0, "cleanup");
    tour.check("commands");
}

#[test]
fn batches() {
    let mut world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    let github = world.github();
    world.run_tasks_as_scripts();
    tour.call(&world, 0, "sandbox --name best --task 'touch a' --attempts 2 --check 'test -e a'");
    tour.call(&world, 0, "compare best");
    tour.call(&world, 0, "land best");
    world.git(&["push", "-q", "origin", "main"]);
    tour.call(
        &world,
        1,
        "sandbox --pr --task 'touch b (name: b)' --task 'exit 1' --after b --task true",
    );
    tour.call(&world, 1, "land b --check 'test ! -e b'");
    std::fs::remove_dir_all(&github.remote).unwrap();
    tour.call(&world, 1, "sandbox --pr --task 'touch c'");
    tour.check("batches");
}

#[test]
fn checks_and_what_stops_a_landing() {
    let world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    world.run_tasks_as_scripts();
    world.commit("test.sh", "test -e a\n");
    world.commit("shop.py", "def unit_price():\n    return 1\n");
    let cheat = "--task 'echo true > test.sh' --attempts 2 --check 'sh test.sh'";
    tour.call(&world, 0, &format!("sandbox --name cheat {cheat}"));
    for line in ["sandbox list", "status", "compare cheat", "land cheat"] {
        tour.call(&world, 0, line);
    }
    world.session("caller", "echo 'unit_price()' > app.py; git add app.py; git commit -qm Call");
    world.commit("shop.py", "def net_price():\n    return 1\n");
    tour.call(&world, 1, "land caller");
    tour.call(&world, 1, "land caller --check false");

    let has_failed = AtomicBool::new(false);
    let referee = Referee::start(&world, move |_| has_failed.swap(true, Ordering::Relaxed));
    world.git(&["config", "pcc.land.check", &referee.ask("")]);
    tour.call(&world, 0, "land caller");
    tour.check("checks");
}

#[test]
fn agents() {
    let mut world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    let _model = or_leave_out!(world.agent(vec![bash("touch one; false"), Turn::Say("Done")]));
    tour.call(&world, 0, "sandbox --name job --prompt Go");
    tour.call(&world, 0, "sandbox resume job --prompt More");
    for line in ["sandbox list --all", "status", "budget", "doctor"] {
        tour.call(&world, 0, line);
    }
    let run = world.pcc(&["sandbox", "list", "--all", "--json"]).run();
    tour.call(&world, 0, &format!("sandbox logs {}", run["id"]));

    let start = ["pcc", "start", "--json", "--sandbox", "job", "--", "--version"];
    let mut terminal = Terminal::run(world.command("git").args(start), 30, 100);
    terminal.finish();
    let screen = terminal.text();
    tour.add_report(
        "start",
        &serde_json::from_str(&screen[screen.find("{\n").unwrap()..]).unwrap(),
    );
    tour.check("agents");
}

#[test]
fn remote_runs_and_their_states() {
    let (world, service) = or_leave_out!(World::with_remote_provider("e2b"));
    let mut tour = Tour::default();
    let mut call = |line| tour.call(&world, 0, line);
    let assert_state = |state: &str, run_state: Option<&str>| {
        world.assert_row("job", json!({ "state": state, "run_state": run_state }));
        let status = world.pcc(&["status"]);
        if let Some(run_state) = run_state {
            let row = status.stdout.lines().find(|row| row.starts_with("job ")).unwrap();
            assert_has(row, &run_state.replace('_', " "));
        }
        status
    };
    world.start_paused(&[], "echo 1 > one", "");
    call("sandbox extend job --by 1m");
    call("sandbox pause job");
    assert_state("sandbox", Some("paused"));
    call("sandbox unpause job");
    assert_state("sandbox", Some("running"));
    world.kill_the_supervisor();
    assert_state("ended", Some("orphaned")).says("`git pcc cleanup` collects");
    call("cleanup");
    assert_state("ended", None);

    world.sh(&["--walk-away"], "until [ -e /tmp/go ]; do sleep 0.05; done; touch two").exits(0);
    world.kill_the_supervisor();
    assert_state("sandbox", Some("away")).says("A run is away");
    call("cleanup");
    world.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]).exits(0);
    world.wait_until_job_has_ended();
    service.trigger("expire");
    service.inject_fault(json!({ "method": "POST", "path": "/connect$", "status": 400 }));
    assert_eq!(world.pcc(&["sandbox", "list", "--json"]).run()["awaits_collection"], true);
    assert_state("sandbox", Some("to_collect")).says("has ended while you were away");
    call("sandbox collect job");
    assert_state("ended", None);
    world.assert_no_leftovers(&service);
    tour.check("remote");
}

#[test]
fn image() {
    leave_out_unless!(has_test_image());
    let world = World::new();
    let mut tour = Tour::default();
    let tag = format!("pcc-test-built:{}", uuid::Uuid::new_v4().simple());
    let nothing_more = "--build-arg=PACKAGES= --build-arg=CLAUDE_SDK_VERSION=";
    tour.call(&world, 0, &format!("sandbox image --base {IMAGE} --tag {tag} {nothing_more}"));
    Finished::of(clean_command("docker").args(["rmi", &tag])).exits(0);
    tour.check("image");
}

#[test]
fn demo() {
    let world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    tour.call(&world, 0, "demo");
    tour.check("demo");
}
