//! Tests `git pcc demo` and `git pcc doctor`.

use serde_json::Value;

use crate::support::model::{KEY, Turn};
use crate::support::{World, assert_has, remove_file_if_present};

on_each_provider!(doctor_passes_a_working_machine);

#[test]
fn the_demo_needs_no_key_and_leaves_nothing() {
    let world = or_leave_out!(World::on("native"));
    let demo =
        world.pcc(&["demo", "--provider", "native"]).exits(0).says("scripts, not real agents");
    demo.says("2 commits on pcc/builder")
        .says("reading a file of yours: blocked")
        .says("sleepy timed out")
        .says("--allow-host example.invalid")
        .says("goes back to its agent, since the check `sh check.sh` failed")
        .says("its agent asks: Should prices be shown in euros or in dollars?")
        .says("7 landed, 1 needs you");
    assert!(!world.has_on_disk("discounted"));
    world.assert_untouched();
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

fn doctor_passes_a_working_machine(mut world: World) {
    let _server = or_leave_out!(world.agent(vec![Turn::Say("unused")]));
    let doctor = world.pcc(&["doctor", "--json"]).exits(0);
    for name in ["git", "repository", world.provider, "provider", "image", "agent", "credentials"] {
        assert_eq!(check(&doctor.json(), name)["status"], "ok", "{name}");
    }
    assert!(!doctor.says("(Claude Code)").all().contains(KEY));
    world.assert_untouched();
}

#[test]
fn doctor_gives_a_fix_for_each_thing_that_is_missing() {
    let mut world = World::empty();
    world.set("DOCKER_HOST", format!("unix://{}/absent.sock", world.root.display()));
    remove_file_if_present(world.root.join("bin/bwrap"));
    world.write_script(
        world.root.join("bin/bwrap"),
        "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    let report = world.pcc(&["doctor", "--json"]).exits(1).json();
    for name in ["repository", "docker", "native", "provider", "credentials"] {
        assert!(
            check(&report, name)["status"] != "ok" && check(&report, name)["fix"].is_string(),
            "{name}"
        );
    }
    assert_has(check(&report, "native")["detail"].as_str().unwrap(), "uid map");
}
