//! The work of a run that nobody watches is kept, and the next command collects it.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::support::places::{ProviderService, VENDOR_KEY};
use crate::support::{World, assert_has, eventually};

on_remote_providers!([e2b] each_command_that_shows_sessions_collects_a_run_that_has_ended);
on_remote_providers!([e2b] each_command_that_needs_the_work_collects_it_first);
on_remote_providers!([e2b] a_command_that_needs_the_work_waits_for_its_follower);
on_remote_providers!([e2b] a_dry_run_collects_nothing_and_a_failure_stops_no_command);
on_remote_providers!([e2b] a_run_whose_secret_is_not_at_hand_waits_until_its_work_is_needed);
on_remote_providers!([cloudflare] an_ended_run_is_saved_and_not_billed_and_is_collected_weeks_later);
on_remote_providers!([cloudflare] the_work_of_a_killed_supervisor_outlasts_the_deadline);
on_remote_providers!([cloudflare] a_follower_that_slept_through_the_end_collects_when_it_wakes);
on_remote_providers!([cloudflare] a_limit_that_the_user_sets_is_printed_and_holds);

const DAY: u64 = 24 * 3600;

fn each_command_that_shows_sessions_collects_a_run_that_has_ended(
    world: World,
    service: &ProviderService,
) {
    let commands: [&[&str]; 4] = [&[], &["status", "--json"], &["sandbox", "list"], &["forecast"]];
    for (number, command) in commands.into_iter().enumerate() {
        world.end_a_run_unwatched(&[], &format!("echo chatter; echo {number} > file"));
        let ended = world.pcc(command).exits(0);
        assert_has(&ended.stderr, "job succeeded");
        assert!(!ended.stdout.contains("job succeeded") && !ended.stderr.contains("chatter\n"));
        assert_eq!(world.show("pcc/job:file"), number.to_string(), "{command:?}");
    }
    assert_has(&world.pcc(&["sandbox", "logs", "job"]).stdout, "chatter\n");

    world.end_a_run_unwatched(&[], "echo last > file");
    let elsewhere = world.pcc_in(&world.home, &["status", "--all"]).exits(0);
    assert_has(&elsewhere.stderr, "job succeeded");

    world.end_a_run_unwatched(&[], "echo tool > file");
    let call = [("get_parallel_status", json!({}), "/sessions/0/run_state", json!(null))];
    or_leave_out!(crate::mcp::call(&world, &world.repo, &call));
    assert_eq!(world.show("pcc/job:file"), "tool");
    world.assert_no_leftovers(service);
}

fn each_command_that_needs_the_work_collects_it_first(world: World, service: &ProviderService) {
    world.end_a_run_unwatched(&[], "echo one > a.txt");
    assert_has(&world.pcc(&["diff", "job"]).exits(0).stdout, "+one");

    world.end_a_run_unwatched(&[], "echo two > b.txt");
    world.pcc(&["sandbox", "download", "pcc/job", "b.txt", "-o", "../copy"]).exits(0);
    assert_eq!(world.show("pcc/job:b.txt"), world.read("../copy/b.txt").trim());

    world.end_a_run_unwatched(&[], "echo three > c.txt");
    assert_eq!(world.sh(&[], "cat c.txt").exits(0).stdout, "three\n");

    world.end_a_run_unwatched(&[], "echo four > d.txt");
    world.pcc(&["land", "--all", "--no-check"]).exits(0);
    assert_eq!(world.show("main:d.txt"), "four");

    world.end_a_run_unwatched(&[], "echo five > e.txt");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.show("pcc/job:e.txt"), "five");
    world.assert_no_leftovers(service);
}

fn a_command_that_needs_the_work_waits_for_its_follower(world: World, service: &ProviderService) {
    // The supervisor has seen the end, and is delayed for five seconds when it destroys the
    // sandbox.
    service.inject_fault(
        json!({ "method": "DELETE", "path": "/sandboxes/", "status": 429, "retry_after": 5 }),
    );
    world.sh(&["--walk-away"], "echo one > a.txt").exits(0);
    eventually("the follower is held up", || {
        service.state()["requests"]
            .as_array()
            .unwrap()
            .iter()
            .any(|request| request["status"] == 429)
    });
    world.pcc(&["land", "job", "--no-check"]).exits(0);
    assert_eq!(world.show("main:a.txt"), "one");
    world.assert_no_leftovers(service);
}

fn a_dry_run_collects_nothing_and_a_failure_stops_no_command(
    mut world: World,
    service: &ProviderService,
) {
    world.end_a_run_unwatched(&[], "echo one > a.txt");
    let requests = || service.state()["requests"].as_array().unwrap().len();
    let before = requests();
    world.pcc(&["land", "--all", "--dry-run"]);
    world.pcc(&["remove", "--force", "--dry-run", "job"]);
    world.pcc(&["rebase", "--all", "--check"]);
    assert_eq!(requests(), before);

    world.set("E2B_API_KEY", "");
    world.pcc(&["status"]).exits(0).says("cannot tell whether job has ended").says("E2B_API_KEY");
    world.set("E2B_API_KEY", VENDOR_KEY);
    service.proxy.is_down.store(true, SeqCst);
    world.pcc(&["status"]).exits(0).says("cannot tell whether job has ended");
    service.proxy.is_down.store(false, SeqCst);

    service.trigger("expire");
    service.inject_fault(json!({ "method": "POST", "path": "/connect$", "status": 400 }));
    world.pcc(&["status"]).exits(0).says("its work stays there").says("to collect");
    // A second command does not wait for the same failure again.
    let before = requests();
    world.assert_row("job", json!({ "run_state": "to_collect" }));
    assert_eq!(requests(), before);
    assert_eq!(world.pcc(&["sandbox", "list", "--json"]).run()["awaits_collection"], true);

    assert_has(&world.pcc(&["diff", "job"]).exits(0).stdout, "+one");
    world.assert_no_leftovers(service);
}

fn a_run_whose_secret_is_not_at_hand_waits_until_its_work_is_needed(
    mut world: World,
    service: &ProviderService,
) {
    world.set("TOKEN", "a-made-up-secret");
    world.end_a_run_unwatched(&["--secret", "TOKEN"], "echo one > a.txt");
    world.set("TOKEN", "");
    world.pcc(&["status"]).exits(0).says("its secret TOKEN cannot be read here").says("to collect");
    world.set("TOKEN", "a-made-up-secret");
    world.pcc(&["status"]).exits(0).says("job succeeded");
    assert_eq!(world.show("pcc/job:a.txt"), "one");
    world.assert_no_leftovers(service);
}

fn advance_vendor_clock(service: &ProviderService, seconds: u64) {
    service.control("POST", "advance", json!({ "seconds": seconds }));
}

fn wait_until_no_container_runs(service: &ProviderService) {
    eventually("the container has stopped", || service.state()["sandboxes"] == json!([]));
}

fn assert_nothing_stored(world: &World, service: &ProviderService) {
    world.assert_no_leftovers(service);
    assert_eq!(service.control("GET", "storage", json!({})), json!([]));
}

fn an_ended_run_is_saved_and_not_billed_and_is_collected_weeks_later(
    world: World,
    service: &ProviderService,
) {
    let script = "echo one > a.txt; git add -A; git commit -qm One; head -c 3000000 /dev/urandom > b.bin; echo said";
    world.end_a_run_unwatched(&["--timeout", "8h"], script);
    advance_vendor_clock(service, 180);
    wait_until_no_container_runs(service);
    advance_vendor_clock(service, 45 * DAY);
    // A 404 that is not the Worker's own, as when its route is switched off, does not mean that the work is gone.
    service.inject_fault(json!({ "method": "GET", "path": "/sandboxes/", "status": 404 }));
    world.pcc(&["status"]).exits(0).says("cannot tell whether job has ended");
    // The sandbox is restored for this shell, and saved again when that lease ends.
    assert_eq!(world.pcc(&["sandbox", "shell", "job", "--", "cat", "a.txt"]).stdout, "one\n");
    advance_vendor_clock(service, 3600);
    wait_until_no_container_runs(service);

    let manifest =
        world.repo.join(format!(".git/pcc/runs/{}/manifest.json", world.sandbox_records()[0]));
    let mut recorded: serde_json::Value = serde_json::from_str(&world.read(&manifest)).unwrap();
    recorded["report"]["started_at"] = "2020-01-01T00:00:00Z".into();
    world.write(&manifest, recorded.to_string());
    let run = world.pcc(&["sandbox", "list", "--json"]).exits(0).run();
    assert_eq!((&run["outcome"], &run["commit_count"]), (&"success".into(), &2.into()), "{run}");
    assert_eq!(world.git(&["cat-file", "-s", "pcc/job:b.bin"]), "3000000");
    assert_has(&world.pcc(&["sandbox", "logs", "job"]).stdout, "said\njob succeeded");
    // It ran for a few minutes of its eight hours.
    let hours_charged = run["sandbox_cost_usd"].as_f64().unwrap() / (2.0 * 0.072 + 8.0 * 0.009);
    assert!((0.01..0.1).contains(&hours_charged), "{run}");
    assert_nothing_stored(&world, service);
}

fn the_work_of_a_killed_supervisor_outlasts_the_deadline(world: World, service: &ProviderService) {
    world.start_paused(&[], "echo one > a.txt", "");
    world.kill_the_supervisor();
    advance_vendor_clock(service, 45 * DAY);
    wait_until_no_container_runs(service);
    world.pcc(&["cleanup"]).exits(0).says("job was recovered");
    assert_eq!(world.show("pcc/job:a.txt"), "one");
    assert_nothing_stored(&world, service);
}

fn a_follower_that_slept_through_the_end_collects_when_it_wakes(
    world: World,
    service: &ProviderService,
) {
    world.sh(&["--walk-away"], "echo begun; sleep 3; echo one > a.txt; echo over").exits(0);
    world.wait_for_log("job", "begun\n");
    service.proxy.is_down.store(true, SeqCst);
    service.proxy.cut();
    eventually("it is saved", || {
        advance_vendor_clock(service, 20);
        service.state()["sandboxes"] == json!([])
    });
    service.proxy.is_down.store(false, SeqCst);
    // Plain git sees the work, so no command has collected it.
    eventually("the work is in", || world.git(&["ls-tree", "pcc/job"]).contains("a.txt"));
    let log = world.pcc(&["sandbox", "logs", "job"]).says("job succeeded").stdout;
    let output: Vec<_> = log.lines().filter(|line| ["begun", "over"].contains(line)).collect();
    assert_eq!(output, ["begun", "over"], "{log}");
    assert_nothing_stored(&world, service);
}

fn a_limit_that_the_user_sets_is_printed_and_holds(mut world: World, service: &ProviderService) {
    world.set("PCC_REMOTE_KEEP", "2d");
    assert_has(&world.end_a_run_unwatched(&[], "touch a").stdout, "Collect it by");
    let stored = || service.control("GET", "storage", json!({})).to_string();
    advance_vendor_clock(service, 2 * DAY);
    assert_has(&stored(), "archive/");
    advance_vendor_clock(service, DAY);
    assert!(!stored().contains("archive/"));
    world.pcc(&["status"]).exits(0).says("job crashed").says("not collected in the time");
    assert_nothing_stored(&world, service);
}

#[test]
fn a_worker_that_saves_nothing_is_refused_by_name() {
    use crate::support::http::{Response, Server};
    let released = Server::start(|_| Response::new(200, "application/json", r#"{"protocol":1}"#));
    let mut world = World::new().using("cloudflare");
    world.set("PCC_CLOUDFLARE_URL", released.url());
    world.set("CLOUDFLARE_SANDBOX_API_KEY", VENDOR_KEY);
    world.sh(&["--walk-away"], "").refuses("is too old").says("wrangler deploy");
    world.assert_untouched();
}
