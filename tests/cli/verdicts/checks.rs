//! Tests which checks a landing runs, and in which sandbox.

use serde_json::json;

use super::{first_session, land, outcomes, scripted_world, task, work};
use crate::support::http::{Response, Server};
use crate::support::{World, eventually, rows};

#[test]
fn a_failed_own_check_keeps_work_out_whatever_other_check_is_given() {
    let world = or_leave_out!(scripted_world());
    world.commit(".pcc.toml", "[land]\ncheck = 'true'\n");
    task(&world, "tidy", "touch bad", &["--check=test ! -e bad"]).exits(1);
    world.pcc(&["sandbox", "--name=tidy", "--", "ls"]).exits(0);
    world.assert_row("tidy", json!({ "work_state": "check_failed" }));
    for arguments in [
        &["--all"][..],
        &["--all", "--check=true"],
        &["--all", "--no-check"],
        &["--all", "--dry-run"],
        &["tidy"],
        &["tidy", "--check=true"],
    ] {
        assert_eq!(outcomes(&land(&world, arguments).exits(1)), ["tidy check_failed"]);
    }
    assert_eq!(outcomes(&land(&world, &["tidy", "--no-check"]).exits(0)), ["tidy landed"]);
}

#[test]
fn new_work_after_a_failed_check_is_checked_again() {
    let world = or_leave_out!(scripted_world());
    task(&world, "tidy", "touch bad", &["--check=test ! -e bad"]).exits(1);
    world.shell(&world.worktree("tidy"), "git mv bad good; git commit -qm Correct");
    world.assert_row("tidy", json!({ "work_state": "unchecked" }));
    assert_eq!(first_session(&land(&world, &["--all"]).exits(0))["check"]["passed"], true);
}

#[test]
fn the_shared_check_runs_as_well_as_the_own_one() {
    let world = or_leave_out!(scripted_world());
    task(&world, "one", "touch a", &["--check=test -e a"]).exits(0);
    world.assert_row("one", json!({ "work_state": "check_passed" }));
    world.git(&["config", "pcc.land.check", "test ! -e a"]);
    let session = first_session(&land(&world, &["--all"]).exits(1));
    assert_eq!(
        rows(&session["checks"], &["command", "passed"]),
        ["test -e a true", "test ! -e a false"]
    );
}

#[test]
fn every_command_of_a_list_must_pass() {
    let world = or_leave_out!(scripted_world());
    work(&world, "one", "touch a");
    let failing = |options: &[&str]| {
        let landing = land(&world, &[&["one"], options].concat()).exits(1);
        first_session(&landing)["check"]["command"].clone()
    };
    world.write(".pcc.toml", "[land]\ncheck = ['exit 1', 'true']\n");
    assert_eq!(failing(&[]), "exit 1");
    world.pcc(&["config", "set", "land.check", "exit 2", "true"]).exits(0);
    assert_eq!(failing(&[]), "exit 2");
    assert_eq!(failing(&["--check=exit 3", "--check=true"]), "exit 3");
    task(&world, "two", "touch b", &["--check=exit 4", "--check=true"]).exits(1).says("status 4");
}

#[test]
fn an_empty_value_clears_the_checks_before_it() {
    let world = or_leave_out!(scripted_world());
    work(&world, "one", "touch a");
    world.git(&["config", "--global", "pcc.land.check", "false"]);
    world.pcc(&["config", "set", "land.check", "", "true"]).exits(0);
    assert_eq!(first_session(&land(&world, &["one"]).exits(0))["check_commands"], json!(["true"]));
}

#[test]
fn the_own_check_keeps_its_hosts_and_the_shared_one_does_not_get_them() {
    let world = or_leave_out!(scripted_world());
    let server = Server::start(|_| Response::new(200, "text/plain", ""));
    let fetch = format!("curl -sf {}", server.url());
    task(&world, "one", "touch a", &["--allow-host", &server.address(), "--check", &fetch])
        .exits(0);
    world.commit("later", "1");
    land(&world, &["--all", "--check", &format!("! {fetch}")]).exits(0);
    assert_eq!(server.requests().len(), 2);
}

fn world_with_a_secret_task() -> Option<World> {
    let mut world = scripted_world()?;
    world.set("DB_PASSWORD", "made-up-password");
    let options = ["--secret=DB_PASSWORD", "--check=test ${#DB_PASSWORD} = 16"];
    task(&world, "secret", "touch a", &options).exits(0);
    Some(world)
}

#[test]
fn the_own_check_keeps_its_secrets_by_name_and_the_shared_one_does_not_get_them() {
    let world = or_leave_out!(world_with_a_secret_task());
    land(&world, &["--all", "--check=test -z \"$DB_PASSWORD\""]).exits(0);
    assert!(!world.has_on_disk("made-up-password"));
}

#[test]
fn a_secret_that_the_shell_put_into_a_check_is_neither_shown_nor_stored() {
    let mut world = or_leave_out!(scripted_world());
    world.set("DB_PASSWORD", "made-up-password");
    world.commit("test.sh", "true\n");
    let options = ["--secret=DB_PASSWORD", "--check=echo made-up-password"];
    let batch = task(&world, "t", "echo : > test.sh", &[&options[..], &["--attempts=2"]].concat());
    let comparison = world.pcc(&[&["compare", "t"], &options[..]].concat());
    for finished in [batch, comparison, land(&world, &[&["t"], &options[..]].concat())] {
        let said = finished.exits(0).all();
        assert!(!said.contains("made-up-password"), "{said}");
    }
    assert!(!world.has_on_disk("made-up-password"));
}

#[test]
fn a_pass_with_a_secret_says_nothing_of_another_value() {
    let mut world = or_leave_out!(world_with_a_secret_task());
    world.set("DB_PASSWORD", "another-made-up-password");
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(1)), ["secret check_failed"]);
}

#[test]
fn a_secret_that_is_no_longer_set_stops_only_its_session() {
    let mut world = or_leave_out!(world_with_a_secret_task());
    work(&world, "sound", "touch b");
    world.set("DB_PASSWORD", "");
    let landing = land(&world, &["--all"]).exits(1).says("DB_PASSWORD is not set");
    assert_eq!(outcomes(&landing), ["secret skipped", "sound landed"]);
}

/// Starts a task whose work is bad, and waits until its slow check is running.
fn start_a_slow_check(world: &World) -> std::process::Child {
    let check =
        format!("--check=if [ -e quick ]; then test ! -e bad; else {}; fi", world.endless());
    let batch = world.spawn(&["sandbox", "--name=slow", "--task=touch bad", &check]);
    let is_the_check = |process: &String| process.starts_with("sh -c while");
    eventually("the check runs", || world.processes().iter().any(is_the_check));
    batch
}

#[test]
fn work_whose_check_is_running_waits_for_it() {
    let world = or_leave_out!(scripted_world());
    let mut batch = start_a_slow_check(&world);
    let status = world.pcc(&["status"]);
    let landing = land(&world, &["--all", "--no-check"]);
    batch.kill().and(batch.wait()).unwrap();
    status.exits(0).says("checking");
    assert_eq!(outcomes(&landing.exits(1).says("its check is still running")), ["slow skipped"]);
}

#[test]
fn a_batch_that_is_killed_leaves_the_check_for_the_landing() {
    let world = or_leave_out!(scripted_world());
    let mut batch = start_a_slow_check(&world);
    batch.kill().and(batch.wait()).unwrap();
    world.assert_row("slow", json!({ "work_state": "unchecked" }));
    world.commit("quick", "");
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(1)), ["slow check_failed"]);
}

#[test]
fn a_check_that_crashes_fails_only_its_session() {
    let world = or_leave_out!(scripted_world());
    world.commit("run.sh", "true\n");
    world.git(&["config", "pcc.sandbox.pids", "40"]);
    work(&world, "leaky", "echo 'for i in $(seq 80); do sleep 5 & done; wait' > run.sh");
    work(&world, "sound", "seq 9 > a");
    let landing = land(&world, &["--all", "--check=sh run.sh"]).exits(1);
    assert_eq!(outcomes(&landing), ["leaky check_failed", "sound landed"]);
    assert_eq!(first_session(&landing)["name"], "leaky");
}

#[test]
fn a_new_session_does_not_inherit_the_check_of_a_removed_one() {
    let world = or_leave_out!(scripted_world());
    task(&world, "one", "touch a", &["--check=false"]).exits(1);
    world.pcc(&["remove", "--force", "one"]).exits(0);
    work(&world, "one", "touch b");
    assert_eq!(first_session(&land(&world, &["--all"]).exits(0))["check_commands"], json!([]));
}

#[test]
fn comparing_by_another_check_does_not_drop_the_own_one() {
    let world = or_leave_out!(scripted_world());
    task(&world, "t", "touch bad", &["--attempts=2", "--check=test ! -e bad"]).exits(1);
    world.pcc(&["compare", "t", "--check=true"]).exits(1).says("None has work that passes");
    assert_eq!(
        outcomes(&land(&world, &["t"]).exits(1)),
        ["t-try1 check_failed", "t-try2 check_failed"]
    );
}

#[test]
fn the_check_that_the_target_has_committed_runs() {
    for setup in [
        "git switch -qc old HEAD~",
        "git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -qu origin main; git reset -q --hard HEAD~",
    ] {
        let world = or_leave_out!(scripted_world());
        work(&world, "one", "touch bad");
        world.commit(".pcc.toml", "[land]\ncheck = 'test ! -e bad'\n");
        world.shell(&world.repo, setup);
        assert_eq!(outcomes(&land(&world, &["one"]).exits(1)), ["one check_failed"], "{setup}");
    }
}
