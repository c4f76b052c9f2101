//! Tests runs that continue while this machine is disconnected.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use serde_json::json;

use crate::support::model::{self, KEY, Turn, assert_cost, bash};
use crate::support::needs::{clean_command, project_file};
use crate::support::places::{ProviderService, ServerProcess};
use crate::support::{World, assert_has, eventually, kubectl};

on_remote_providers!([kubernetes, e2b, daytona, cloudflare] an_agent_finishes_with_no_host_and_is_collected);
on_remote_providers!([docker_remote, e2b] a_command_is_followed_stopped_or_timed_out);

fn an_agent_finishes_with_no_host_and_is_collected(mut world: World, service: &ProviderService) {
    or_leave_out!(world.install_claude());
    let (go_on, gate) = mpsc::channel::<()>();
    let gate = std::sync::Mutex::new(gate);
    let server = model::serve_by(move |_, position| {
        match position {
        0 => (gate.lock().unwrap().recv(), bash("env | cut -c1-60 | sed 's/made-up-key/…/' > seen.txt; git add -A; git commit -qm Look; touch over.txt")).1,
        _ => Turn::Say("All done"),
    }
    });
    world.use_model(&server);
    let port_forward;
    let address = if service.name == "kubernetes" {
        let mut cluster = clean_command(project_file("scripts/cluster"));
        port_forward = ServerProcess::start(cluster.args(["expose", &server.port.to_string()]));
        port_forward.ready_line.clone()
    } else {
        service.control("POST", "route", json!({ "host": "model.test", "port": server.port }));
        format!("model.test:{}", server.port)
    };
    world.set("ANTHROPIC_BASE_URL", format!("http://{address}"));

    let run = world
        .pcc(&["sandbox", "--name", "job", "--walk-away", "--json", "--prompt", "Work"])
        .exits(0)
        .run();
    assert_eq!(run["collect_by"], json!(null));
    world.kill_the_supervisor();
    if service.name == "kubernetes" {
        let name = format!("pcc-{}", run["id"].as_str().unwrap());
        let pod = kubectl(&["get", "pod", &name, "-ojson"]);
        let policy = kubectl(&["get", "networkpolicy", &name, "-ojson"]);
        let (host, port) = address.split_once(':').unwrap();
        let opening = json!([{ "to": [{ "ipBlock": { "cidr": format!("{host}/32") } }], "ports": [{ "port": port.parse::<u16>().unwrap(), "protocol": "TCP" }] }]);
        assert!(
            !pod.stdout.contains(KEY) && policy.json()["spec"]["egress"] == opening,
            "{}",
            policy.stdout
        );
    }
    world.pcc(&["cleanup"]).exits(0).says("job is still at work");
    world.pcc(&["remove", "--force", "job"]).refuses("at work");

    service.proxy.is_down.store(true, SeqCst);
    service.proxy.cut();
    go_on.send(()).unwrap();
    eventually("the agent has had its last answer", || server.requests().len() == 2);
    service.proxy.is_down.store(false, SeqCst);
    world.wait_until_job_has_ended();
    if ["e2b", "daytona"].contains(&service.name) {
        service.trigger("expire");
    } else if service.name == "cloudflare" {
        service.control("POST", "advance", json!({ "seconds": 4 * 24 * 3600 }));
        eventually("its container has stopped", || service.state()["sandboxes"] == json!([]));
    }

    let run = world.pcc(&["cleanup", "--json"]).exits(0).run();
    assert_eq!(
        (&run["outcome"], &run["commit_count"], &run["resumable"]),
        (&"success".into(), &2.into(), &true.into()),
        "{run}"
    );
    assert_cost(&run["cost_usd"], 2);
    assert_cost(&world.pcc(&["stats", "--json"]).json()["providers"][0]["model_usd"], 2);
    assert!(server.requests().iter().all(|request| request.headers["x-api-key"] == KEY));
    assert_eq!(
        world.show("pcc/job:seen.txt").contains("sk-…-0123456789"),
        service.name == "kubernetes"
    );
    assert_has(&world.pcc(&["sandbox", "logs", "job"]).stdout, "All done");
    assert!(!world.has_on_disk(KEY));
    world.assert_no_leftovers(service);
}

fn a_command_is_followed_stopped_or_timed_out(world: World, service: &ProviderService) {
    let start = |options: &[&str], script| {
        world
            .sh(&[&["--walk-away"], options].concat(), script)
            .exits(0)
            .says("no longer needs this machine")
    };
    let collect = |code| world.pcc(&["sandbox", "collect", "job", "--json"]).exits(code).run();
    start(&[], "echo one > a.txt; exit 3");
    assert_eq!((&collect(1)["exit_code"], world.show("pcc/job:a.txt")), (&3.into(), "one".into()));

    start(&[], "echo two > b.txt; echo waiting; sleep 100");
    world.wait_for_log("job", "waiting");
    world.kill_the_supervisor();
    assert_eq!(
        world.pcc(&["sandbox", "kill", "job", "--json"]).exits(0).run()["outcome"],
        "killed"
    );

    start(&["--timeout", "3s"], "echo three > c.txt; sleep 100");
    assert_eq!(collect(1)["outcome"], "timeout");
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "a.txt\nb.txt\nc.txt");
    world.assert_no_leftovers(service);
}

#[test]
fn the_guest_is_sent_once() {
    let (mut world, _place) = or_leave_out!(World::with_remote_provider("e2b"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    let script = "ls -i ../kit/guest > first; until [ -e /tmp/go ]; do sleep 0.05; done; ls -i ../kit/guest > last";
    world.sh(&["--walk-away"], script).exits(0);
    world.wait_for_checkpoint("first");
    assert_eq!(world.release()["outcome"], "success");
    assert_eq!(world.show("pcc/job:first"), world.show("pcc/job:last"));
}

#[test]
fn what_needs_this_machine_is_refused_before_anything_is_made() {
    let (mut world, service) = or_leave_out!(World::with_remote_provider("e2b"));
    world.use_model(&model::serve(vec![Turn::Say("Unused")]));
    let refused = |world: &World, args: &[&str], cause| {
        world.pcc(&[&["sandbox", "--walk-away"], args].concat()).refuses(cause)
    };
    refused(&world, &["-p", "Work"], "a model API on localhost");
    world.set("ANTHROPIC_BASE_URL", "https://model.test");
    refused(&world, &["-p", "Work", "--provider", "native"], "runs on this machine");
    refused(&world, &["-p", "Work", "--provider", "docker-remote"], "nowhere to hold a key");
    refused(&world, &["-p", "Work", "--network", "open"], "--network open needs this machine");
    refused(
        &world,
        &["-p", "Work", "--allow-host", "localhost:5432"],
        "localhost needs this machine",
    );
    refused(&world, &["--task", "One", "--task", "Two"], "cannot be used with --task");
    world.assert_untouched();
    assert_eq!(service.state()["requests"], json!([]));
}
