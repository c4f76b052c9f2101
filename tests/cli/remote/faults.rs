//! Tests a provider that refuses, fails, drops the connection or loses the sandbox.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use crate::support::needs::clean_command;
use crate::support::places::{ProviderService, VENDOR_KEY};
use crate::support::{Finished, World, assert_has, eventually, kubectl};

on_remote_providers!([kubernetes, docker_remote, e2b, daytona, cloudflare] cut_streams_lose_and_repeat_nothing);
on_remote_providers!([kubernetes, docker_remote, e2b, daytona, cloudflare] a_vanished_sandbox_leaves_its_last_checkpoint);
on_remote_providers!([kubernetes, docker_remote, e2b, daytona, cloudflare] a_long_outage_leaves_the_work_for_cleanup);
on_remote_providers!(vendors refusals_are_named_and_only_safe_requests_are_repeated);
on_remote_providers!(vendors a_failed_destroy_is_left_for_cleanup);
on_remote_providers!([e2b, daytona] a_key_revoked_in_mid_run_keeps_the_checkpoint_and_the_sandbox);

const LINES: usize = 400_000;

fn cut_streams_lose_and_repeat_nothing(world: World, service: &ProviderService) {
    let script = "echo begun >&2; n=0; while [ $n -lt 40 ]; do seq ${n}0001 $((n + 1))0000; n=$((n + 1)); sleep 0.15; done; echo done > done.txt";
    let child = world.spawn(&["sandbox", "--name", "job", "--", "sh", "-ec", script]);
    let said = || std::fs::read_to_string(world.root.join("stderr")).unwrap();
    eventually("it has begun", || said().contains("begun"));
    for cuts in 1..=3 {
        std::thread::sleep(Duration::from_millis(170));
        service.proxy.cut();
        eventually("it is back", || {
            said().matches("reconnected").count() >= cuts || said().contains(" after ")
        });
    }
    let ended = world.wait(child).exits(0).says("reconnected; nothing was lost");
    assert!(ended.stdout.lines().map(|line| line.parse::<usize>().unwrap()).eq(1..=LINES));
    assert_eq!(world.show("pcc/job:done.txt"), "done");
    world.assert_no_leftovers(service);
}

fn start_with_a_checkpoint(world: &mut World) -> String {
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.start_paused(
        &[],
        "echo one > a.txt; git add -A; git commit -qm One; echo two > b.txt",
        "",
    );
    world.wait_for_checkpoint("b.txt");
    world.pcc(&["sandbox", "list", "--json"]).run()["id"].as_str().unwrap().to_owned()
}

fn a_vanished_sandbox_leaves_its_last_checkpoint(mut world: World, service: &ProviderService) {
    let name = format!("pcc-{}", start_with_a_checkpoint(&mut world));
    match service.name {
        "kubernetes" => drop(kubectl(&["delete", "pod", &name]).exits(0)),
        "docker-remote" => {
            drop(Finished::of(clean_command("docker").args(["rm", "-fv", &name])).exits(0))
        }
        _ => service.trigger("vanish"),
    }
    world
        .pcc(&["sandbox", "collect", "job"])
        .exits(1)
        .says("job crashed")
        .says("vanished")
        .says("its last checkpoint");
    assert_eq!(
        (world.show("pcc/job:b.txt"), world.git(&["log", "-1", "--format=%s", "pcc/job~"])),
        ("two".into(), "One".into())
    );
    world.pcc(&["land", "--all"]);
    assert_eq!(world.git(&["rev-list", "--count", "main"]), "1");
    world.assert_no_leftovers(service);
}

/// Asserts that the supervisor has given up for this cause, and that the sandbox is still there.
fn assert_kept_for_cleanup(world: &World, cause: &str) {
    eventually("it has given up", || {
        world.pcc(&["sandbox", "logs", "job"]).stdout.contains("job could not")
    });
    let shown = world
        .pcc(&["sandbox", "logs", "job"])
        .says("could not be imported")
        .says(cause)
        .says("git pcc cleanup")
        .stdout;
    let checkpoint = shown.split_whitespace().find(|word| word.ends_with("/checkpoint")).unwrap();
    assert_eq!(world.snapshot_file(&format!("{checkpoint}:b.txt")), "two");
    world.pcc(&["cleanup"]).exits(1);
    assert_eq!(world.sandbox_records().len(), 1);
}

fn a_long_outage_leaves_the_work_for_cleanup(mut world: World, service: &ProviderService) {
    world.set("PCC_REMOTE_PATIENCE", "1s");
    start_with_a_checkpoint(&mut world);
    service.proxy.is_down.store(true, SeqCst);
    service.proxy.cut();
    assert_kept_for_cleanup(&world, "its files are kept in its sandbox");
    service.proxy.is_down.store(false, SeqCst);
    world.pcc(&["cleanup"]).exits(0).says("job was recovered");
    assert_eq!(world.show("pcc/job:b.txt"), "two");
    world.assert_no_leftovers(service);
}

fn a_key_revoked_in_mid_run_keeps_the_checkpoint_and_the_sandbox(
    mut world: World,
    service: &ProviderService,
) {
    start_with_a_checkpoint(&mut world);
    for method in ["GET", "POST"] {
        service
            .inject_fault(json!({ "method": method, "path": ".", "status": 401, "times": 1000 }));
    }
    service.proxy.cut();
    assert_kept_for_cleanup(&world, "refused the key (401)");
    service.clear_faults();
    world.pcc(&["cleanup"]).exits(0).says("job was recovered");
    world.assert_no_leftovers(service);
}

fn refusals_are_named_and_only_safe_requests_are_repeated(
    mut world: World,
    service: &ProviderService,
) {
    let (method, path) = service.create_request();
    let fault = |status: u16, more: serde_json::Value| {
        let mut fault = json!({ "method": method, "path": path, "status": status });
        fault.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        service.inject_fault(fault);
    };
    let answered = |status: u16| {
        let all = service.state()["requests"].as_array().unwrap().clone();
        all.iter()
            .filter(|request| request["status"] == status && request["method"] == method)
            .map(|request| request["time"].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    fault(429, json!({ "retry_after": 2, "times": 2 }));
    world.sh(&["--dry-run"], "").exits(0).says("(429)").says("trying again in 2");
    assert!(matches!(answered(429)[..], [first, second] if second - first >= 2.0));
    fault(429, json!({ "retry_after": 600 }));
    world.sh(&[], "").refuses("is limiting requests or sandboxes (429)").says("try again in 10m");

    // The first request takes effect before it fails, and the retry must not make a second sandbox.
    fault(503, json!({ "after": true }));
    world.sh(&["--dry-run"], "").exits(0).says("failed (503)");
    fault(503, json!({ "times": 100 }));
    world.sh(&[], "").refuses("failed (503)");
    service.clear_faults();
    fault(500, json!({ "after": true, "times": 100 }));
    world.sh(&[], "").refuses("failed (500)");
    assert_eq!((answered(500).len(), world.remote_leftovers(service, &[])), (1, vec![]));
    service.clear_faults();

    let variable = if service.name == "cloudflare" {
        "CLOUDFLARE_SANDBOX_API_KEY".to_owned()
    } else {
        format!("{}_API_KEY", service.name.to_uppercase())
    };
    world.set(&variable, "another-made-up-key");
    assert!(
        !world
            .sh(&[], "")
            .refuses("refused the key (401)")
            .says(&variable)
            .all()
            .contains("made-up")
    );
    world.set(&variable, "");
    world.sh(&[], "").refuses("there is no key");
    world.assert_untouched();
    world.set(&variable, VENDOR_KEY);
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.remote_leftovers(service, &[]), [""; 0]);
}

fn a_failed_destroy_is_left_for_cleanup(world: World, service: &ProviderService) {
    service.inject_fault(
        json!({ "method": "DELETE", "path": "/sandboxes/", "status": 500, "times": 100 }),
    );
    for name in ["one", "two", "three", "four"] {
        let ended = world.pcc(&["sandbox", "--name", name, "--", "touch", name]).exits(0);
        assert_has(&ended.says("cannot destroy the sandbox").stderr, "run `git pcc cleanup`");
        assert_eq!(world.show(&format!("pcc/{name}:{name}")), "");
    }
    world.pcc(&["cleanup"]).exits(1).says("may still have a sandbox").says("(500)");
    // Without their records, three sandboxes are found by their label, which takes two pages.
    for id in &world.sandbox_records()[1..] {
        std::fs::remove_file(world.repo.join(format!(".git/pcc/remote/{id}.json"))).unwrap();
    }
    service.clear_faults();
    let mut stranger = World::new().using(service.name);
    stranger.configure_service(service);
    assert_eq!(stranger.pcc(&["cleanup", "--json"]).exits(0).json()["removed"], json!([]));
    assert_eq!(
        world.pcc(&["cleanup", "--json"]).exits(0).json()["removed"].as_array().unwrap().len(),
        4
    );
    world.assert_no_leftovers(service);
}
