//! Tests what E2B, Daytona and Cloudflare are asked for, and what only they can do.

use serde_json::json;

use crate::support::needs::{clean_command, project_file};
use crate::support::places::ProviderService;
use crate::support::{Finished, World, eventually, needs};

on_remote_providers!([e2b, daytona] a_sandbox_is_closed_and_has_a_short_lease);
on_remote_providers!([e2b, daytona] a_pause_stops_the_clock_and_a_lapsed_lease_loses_nothing);
on_remote_providers!(vendors rent_counts_against_the_budget_and_time_can_be_added);

#[test]
fn the_vendors_own_sdks_accept_the_stand_ins() {
    let sdks = project_file("target/test-tools/vendor-sdks");
    leave_out_unless!(
        needs::from_setup("vendor-sdks", || sdks.exists()) && needs::provider("native")
    );
    for vendor in ["e2b", "daytona"] {
        let home = tempfile::tempdir().unwrap();
        let check = project_file("tests/stand_ins/sdk_check.py");
        Finished::of(
            clean_command("python3")
                .env("PYTHONPATH", &sdks)
                .env("HOME", home.path())
                .arg("-B")
                .arg(check)
                .arg(vendor),
        )
        .exits(0);
    }
}

#[test]
fn the_worker_serves_nobody_without_a_key() {
    use crate::support::places::ServerProcess;
    let (mut world, service) = or_leave_out!(World::with_remote_provider("cloudflare"));
    let serve = project_file("tests/stand_ins/cloudflare/serve.mjs");
    let keyless = ServerProcess::start(
        clean_command("node").arg(serve).arg("--dir").arg(service.folder.path()),
    );
    world.set(
        "PCC_CLOUDFLARE_URL",
        serde_json::from_str::<serde_json::Value>(&keyless.ready_line).unwrap()["url"]
            .as_str()
            .unwrap(),
    );
    world.sh(&[], "").refuses("has no key").says("wrangler secret put");
    world.set("PCC_CLOUDFLARE_URL", "http://worker.example");
    world.sh(&[], "").refuses("is not an https address");
    world.assert_untouched();
}

fn a_sandbox_is_closed_and_has_a_short_lease(world: World, service: &ProviderService) {
    world.start_paused(&["--cpus", "1", "--memory", "1g"], "", "");
    let asked = &service.state()["sandboxes"][0]["create"];
    let expected = match service.name {
        "e2b" => json!({
            "/network": { "allowPublicTraffic": false, "denyOut": ["0.0.0.0/0"] },
            "/timeout": 900, "/autoPause": true, "/cpuCount": 1, "/memoryMB": 1024, "/envVars": null,
        }),
        _ => json!({
            "/network_policy": { "block_all": true, "allow_cidrs": [] }, "/ports": null, "/secrets": [],
            "/lifecycle_policy/timeout_seconds": 900, "/lifecycle_policy/on_timeout": "pause", "/cores_max": 0.5, "/memory_max_mib": 1024,
            "/lifecycle_policy/idle_expiry_seconds": -1, "/lifecycle_policy/on_idle_timeout": null,
        }),
    };
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(asked.pointer(pointer).unwrap_or(&json!(null)), value, "{pointer}");
    }
    if service.name == "daytona" {
        service.trigger("expire-tokens");
    }
    assert_eq!(world.release()["outcome"], "success");
    world.assert_no_leftovers(service);
}

fn a_pause_stops_the_clock_and_a_lapsed_lease_loses_nothing(
    world: World,
    service: &ProviderService,
) {
    world.start_paused(&["--timeout", "25s"], "echo one > a.txt", "");
    service.trigger("expire");
    world.wait_for_log("job", "had paused the sandbox; waking it");
    world.wait_for_log("job", "reconnected");
    world.pcc(&["sandbox", "pause", "job"]).exits(0);
    let state = || world.pcc(&["sandbox", "list", "--json"]).run();
    eventually("its limit would have passed", || state()["duration_ms"].as_u64().unwrap() > 30_000);
    assert_eq!((&state()["state"], &state()["health"]), (&"running".into(), &"paused".into()));
    world.pcc(&["sandbox", "shell", "job", "--", "true"]).refuses("is paused");
    world.pcc(&["sandbox", "unpause", "job"]).exits(0);
    world.pcc(&["sandbox", "shell", "job", "--", "touch", "b.txt"]).exits(0);

    world.pcc(&["sandbox", "pause", "job"]).exits(0);
    let run = world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run();
    assert_eq!((&run["outcome"], &run["diffstat"]["files"]), (&"killed".into(), &2.into()));
    world.assert_no_leftovers(service);
}

fn rent_counts_against_the_budget_and_time_can_be_added(world: World, service: &ProviderService) {
    world.start_paused(&["--timeout", "10s"], "", "");
    world.pcc(&["sandbox", "extend", "job", "--by", "10m"]).exits(0).says("10m");
    eventually("its first limit has passed", || {
        world.pcc(&["sandbox", "list", "--json"]).run()["duration_ms"].as_u64().unwrap() > 16_000
    });
    let run = world.release();
    let hourly = if service.name == "cloudflare" {
        2.0 * 0.072 + 8.0 * 0.009
    } else {
        2.0 * 0.0504 + 4.0 * 0.0162
    };
    let share = run["sandbox_cost_usd"].as_f64().unwrap()
        / (hourly * run["duration_ms"].as_f64().unwrap() / 3.6e6);
    assert!(run["outcome"] == "success" && (0.9..1.2).contains(&share), "{run}");

    world.write(
        "../.config/git-pcc/prices.toml",
        format!("[rates]\n{} = {{ cpu = 1800, memory = 0 }}\n", service.name),
    );
    let run =
        world.sh(&["--json", "--run-budget", "2"], "echo one > a.txt; sleep 100").exits(1).run();
    assert_eq!(run["outcome"], "over_budget");
    world.pcc(&["config", "set", "budget.day", "1"]).exits(0);
    world.sh(&[], "").refuses("budget");
    world.assert_no_leftovers(service);
}
