//! Tests that `cleanup` never loses remote work.

use serde_json::json;

use crate::support::needs::clean_command;
use crate::support::places::{ProviderService, VENDOR_KEY};
use crate::support::{Finished, World, model};

on_remote_providers!([kubernetes, docker_pool, daytona, cloudflare] work_that_cannot_be_imported_stays_within_reach);
on_remote_providers!([e2b] a_copy_leaves_a_run_to_the_original_and_a_move_keeps_it);
on_remote_providers!([e2b] a_missing_key_another_account_or_a_passing_error_gives_nothing_up);
on_remote_providers!([daytona] a_forgotten_sandbox_is_destroyed_with_its_secret);
on_remote_providers!([daytona] a_paused_orphan_pays_no_rent_and_a_wrong_guest_is_named);
on_remote_providers!([docker_pool] a_pool_that_was_stopped_still_has_its_files);

fn work_that_cannot_be_imported_stays_within_reach(mut world: World, service: &ProviderService) {
    world.set("PCC_SANDBOX_MAX_IMPORT", "20k");
    let script =
        "head -c 100000 /dev/urandom > large.bin; rm ../kit/guest; chmod 0 .. || true; kill -9 -1";
    let ended =
        world.sh(&[], script).exits(1).says("over the import limit").says("sandbox download job");
    assert!(!ended.all().contains("Collect it by"));
    if service.name == "cloudflare" {
        assert_eq!(service.state()["sandboxes"], json!([]), "it is saved, and no longer billed");
    }
    world.pcc(&["sandbox", "download", "job", "*", "-o", "../copy"]).exits(0);
    assert_eq!(std::fs::read(world.home.join("copy/large.bin")).unwrap().len(), 100_000);
    world.pcc(&["cleanup"]).exits(1);
    world.set("PCC_SANDBOX_MAX_IMPORT", "1m");
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.git(&["cat-file", "-s", "pcc/job:large.bin"]), "100000");
    world.assert_no_leftovers(service);
}

fn a_copy_leaves_a_run_to_the_original_and_a_move_keeps_it(
    mut world: World,
    service: &ProviderService,
) {
    world.pcc(&["config", "set", "providers.enable", "e2b"]).exits(0);
    world.start_paused(&[], "echo one > a.txt", "");
    Finished::of(clean_command("cp").arg("-a").arg(&world.repo).arg(world.home.join("copy")))
        .exits(0);
    world.pcc(&["-C", "../copy", "cleanup"]);
    assert_eq!(
        world.pcc(&["sandbox", "shell", "job", "--", "cat", "a.txt"]).exits(0).stdout,
        "one\n"
    );

    world.kill_the_supervisor();
    // Only its label is left to find it by.
    std::fs::remove_file(
        world.repo.join(format!(".git/pcc/remote/{}.json", world.sandbox_records()[0])),
    )
    .unwrap();
    let moved = world.home.join("moved");
    std::fs::rename(std::mem::replace(&mut world.repo, moved.clone()), moved).unwrap();
    world.pcc(&["cleanup"]).says("job was recovered");
    assert_eq!(
        (world.show("pcc/job:a.txt"), world.remote_leftovers(service, &[])),
        ("one".into(), vec![])
    );
}

fn a_missing_key_another_account_or_a_passing_error_gives_nothing_up(
    mut world: World,
    service: &ProviderService,
) {
    world
        .sh(&["--walk-away"], "until [ -e /tmp/go ]; do sleep 0.1; done; echo said; touch a")
        .exits(0)
        .says("costs up to $");
    world.kill_the_supervisor();
    world.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]).exits(0);
    world.wait_until_job_has_ended();
    world.set("E2B_API_KEY", "");
    world.pcc(&["cleanup", "--force"]).exits(1).says("set E2B_API_KEY; or to delete its work");

    world.set("E2B_API_KEY", "the-key-of-another-account");
    service.inject_fault(
        json!({ "method": "GET", "path": "/sandboxes/", "status": 404, "times": 100 }),
    );
    world.pcc(&["cleanup"]).exits(1).says("started with another");
    service.clear_faults();

    world.set("E2B_API_KEY", VENDOR_KEY);
    service.trigger("expire");
    service.inject_fault(
        json!({ "method": "POST", "path": "/connect$", "status": 429, "retry_after": 120 }),
    );
    world.pcc(&["cleanup"]).exits(1).says("its work stays there");
    world.pcc(&["cleanup"]).exits(0).says("said\n").says("job succeeded");
    world.assert_no_leftovers(service);
}

fn a_forgotten_sandbox_is_destroyed_with_its_secret(mut world: World, service: &ProviderService) {
    world.set("ANTHROPIC_API_KEY", model::KEY);
    world.set("ANTHROPIC_BASE_URL", "https://model.test");
    world.git(&["config", "pcc.agent.idle.command", "sleep 100"]);
    world.git(&["config", "pcc.agent.idle.api", "anthropic"]);
    world
        .pcc(&["sandbox", "--name", "job", "--walk-away", "--agent", "idle", "-p", "Wait"])
        .exits(0);
    world.kill_the_supervisor();
    world.set("DAYTONA_API_KEY", "");
    world.pcc(&["sandbox", "kill", "job"]).refuses("there is no key");
    world.pcc(&["cleanup", "--force"]).says("and was deleted").says("and any secret");
    assert_eq!((world.remote_leftovers(service, &[]).len(), world.sandbox_records().len()), (2, 0));
    world.set("DAYTONA_API_KEY", VENDOR_KEY);
    world.pcc(&["cleanup"]).exits(0);
    world.assert_no_leftovers(service);
}

fn a_paused_orphan_pays_no_rent_and_a_wrong_guest_is_named(
    mut world: World,
    service: &ProviderService,
) {
    world.start_paused(&[], "touch a", "");
    world.pcc(&["sandbox", "pause", "job"]).exits(0);
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.kill_the_supervisor();
    let paid = std::fs::read_to_string(
        world.repo.join(format!(".git/pcc/runs/{}/rent.json", world.sandbox_records()[0])),
    )
    .unwrap();
    let charged =
        world.pcc(&["cleanup", "--json"]).exits(0).run()["sandbox_cost_usd"].as_f64().unwrap();
    assert!(
        charged > 0.0 && (charged - paid.parse::<f64>().unwrap()).abs() < 1e-6,
        "{charged} for {paid}"
    );
    world.set("PCC_REMOTE_GUEST", "/bin/true");
    world.sh(&[], "").refuses("guest does not run").says("pcc.remote.guest");
    world.assert_no_leftovers(service);
}

fn a_pool_that_was_stopped_still_has_its_files(world: World, service: &ProviderService) {
    world.start_paused(&[], "echo one > a.txt", "");
    Finished::of(clean_command("docker").arg("stop").args(world.pool_containers())).exits(0);
    world.pcc(&["sandbox", "collect", "job"]).exits(1).says("job crashed");
    assert_eq!(world.show("pcc/job:a.txt"), "one");
    world.assert_no_leftovers(service);
}
