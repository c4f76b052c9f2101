//! Tests which provider a run gets, and what `doctor` says of each.

use serde_json::json;

use crate::support::places::ProviderService;
use crate::support::{World, assert_has, eventually, rows};

/// Makes a world that can reach both E2B and Daytona, and has chosen neither.
fn world() -> Option<(World, ProviderService, ProviderService)> {
    let e2b = ProviderService::start("e2b")?;
    let daytona = ProviderService::start("daytona")?;
    let mut world = World::new();
    world.configure_service(&e2b);
    world.configure_service(&daytona);
    Some((world, e2b, daytona))
}

#[test]
fn code_goes_only_where_the_user_has_enabled() {
    let (world, e2b, daytona) = or_leave_out!(world());
    world.commit(".pcc.toml", "[sandbox]\nprovider = 'e2b'\n[providers]\nprimary = 'e2b'\nfallback = ['e2b']\nenable = ['e2b']\n");
    world.pcc(&["config", "set", "providers.never", "docker", "native"]).exits(0);
    world.sh(&[], "").refuses("no provider that you allow").says("git pcc config approve");
    world.pcc(&["cleanup"]).exits(0);
    let checks = world.pcc(&["doctor", "--json"]).exits(1).json();
    assert!(
        rows(&checks["checks"], &["name", "is_off", "fix"])
            .contains(&"e2b true git config --add pcc.providers.enable e2b".to_owned())
    );
    assert_eq!((&e2b.state()["requests"], &daytona.state()["requests"]), (&json!([]), &json!([])));

    world.pcc(&["config", "set", "providers.enable", "daytona"]).exits(0);
    let run = world.sh(&["--json", "--timeout", "2h"], "touch a").exits(0).run();
    assert_eq!(run["provider"], "daytona");
    assert_has(
        run["provider_reason"].as_str().unwrap(),
        "auto: it is the cheapest that can be had, at about $0.33 for 2h",
    );
    world.sh(&["--gpus", "1"], "").refuses("daytona: it offers no GPU");
    world.sh(&["--provider", "native"], "").refuses("pcc.providers.never rules it out");
    world.pcc(&["config", "set", "providers.enable", "aws"]).refuses("expected one of");
    assert_eq!(e2b.state()["requests"], json!([]));
}

#[test]
fn a_fallback_is_reported_and_comes_only_before_the_program_starts() {
    let (mut world, e2b, daytona) = or_leave_out!(world());
    world.pcc(&["config", "set", "providers.primary", "e2b"]).exits(0);
    world.pcc(&["config", "set", "providers.fallback", "cloudflare,daytona"]).exits(0);
    e2b.inject_fault(json!({ "method": "POST", "path": "/sandboxes$", "status": 500, "times": 3 }));
    let ended =
        world.sh(&["--json"], "touch a").exits(0).says("warning: e2b could not start a sandbox");
    assert_eq!(
        (&ended.run()["provider"], &ended.run()["name"]),
        (&"daytona".into(), &"job".into())
    );
    ended
        .says("provider daytona (fallback: e2b: E2B failed (500)")
        .says("cloudflare: no Cloudflare Worker is set");
    world
        .pcc(&["land", "job", "--check", "test -e a"])
        .exits(0)
        .says("e2b could not start a sandbox");
    world.sh(&["--provider", "e2b"], "").refuses("E2B failed (500)");

    let asked_of_daytona = daytona.state()["requests"].as_array().unwrap().len();
    world.start_paused(&[], "", "");
    e2b.trigger("vanish");
    let run = world.pcc(&["sandbox", "collect", "job", "--json"]).exits(1).run();
    assert_eq!((&run["provider"], &run["outcome"]), (&"e2b".into(), &"crashed".into()));
    assert_eq!(daytona.state()["requests"].as_array().unwrap().len(), asked_of_daytona);

    world.set("E2B_API_KEY", "wrong");
    let checks = rows(
        &world.pcc(&["doctor", "--json"]).json()["checks"],
        &["name", "status", "detail", "fix"],
    )
    .join("\n");
    for line in [
        "e2b warning E2B refused the key (401)",
        "check that E2B_API_KEY is current",
        "daytona ok Daytona at",
        "provider ok runs use daytona",
        "kubernetes ok not enabled",
    ] {
        assert_has(&checks, line);
    }
    assert_eq!(
        (world.remote_leftovers(&e2b, &[]), world.remote_leftovers(&daytona, &[])),
        (vec![], vec![])
    );
}

#[test]
fn an_interrupt_between_two_providers_sends_the_code_to_neither() {
    let (world, e2b, daytona) = or_leave_out!(world());
    world.pcc(&["config", "set", "providers.primary", "e2b"]).exits(0);
    world.pcc(&["config", "set", "providers.fallback", "daytona"]).exits(0);
    e2b.inject_fault(json!({ "method": "POST", "path": "/sandboxes$", "status": 400 }));
    daytona.inject_fault(
        json!({ "method": "GET", "path": "search", "status": 429, "retry_after": 50 }),
    );
    let child = world.spawn(&["sandbox", "--", "true"]);
    eventually("it waits for Daytona", || daytona.state()["requests"] != json!([]));
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    world.wait(child).exits(2).says("interrupted");
    assert_eq!(rows(&daytona.state()["requests"], &["method", "status"]), ["GET 429"]);
    world.assert_untouched();
}
