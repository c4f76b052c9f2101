//! Tests when a stored verdict replaces a check, and what is kept of an earlier release's checks.

use rusqlite::Connection;
use serde_json::json;

use super::{first_session, land, outcomes, scripted_world, task};
use crate::support::World;

fn database(world: &World) -> Connection {
    Connection::open(world.repo.join(".git/pcc/state.db")).unwrap()
}

/// Returns whether a landing with these options reuses the verdict that a task got, after
/// `meanwhile`.
fn is_reused(meanwhile: impl Fn(&World), options: &[&str]) -> Option<bool> {
    let world = scripted_world()?;
    task(&world, "one", "touch a", &["--check=test -e a"]).exits(0);
    meanwhile(&world);
    let landing = land(&world, &[&["one"], options].concat()).exits(0);
    Some(first_session(&landing)["check"]["reused"].as_bool().unwrap())
}

#[test]
fn a_pass_holds_for_another_commit_with_the_same_tree() {
    assert!(or_leave_out!(is_reused(|_| (), &["--merge"])));
}

#[test]
fn a_pass_does_not_hold_for_another_tree() {
    assert!(!or_leave_out!(is_reused(|world| world.commit("later", "1"), &[])));
}

#[test]
fn a_pass_does_not_hold_under_other_limits_or_hosts() {
    for option in ["--memory=1g", "--allow-host=localhost:9"] {
        assert!(!or_leave_out!(is_reused(|_| (), &[option])), "{option}");
    }
}

#[test]
fn a_pass_does_not_hold_once_it_is_old() {
    let age = |world: &World| {
        database(world).execute("UPDATE verdicts SET at_ms = at_ms - 7200000", []).unwrap();
    };
    assert!(!or_leave_out!(is_reused(age, &[])));
}

#[test]
fn a_pass_does_not_hold_once_its_template_has_changed() {
    let world = or_leave_out!(scripted_world());
    world.pcc(&["templates", "create", "shop", "--env", "STAGE=test"]).exits(0);
    task(&world, "one", "touch a", &["--template=shop", "--check=test $STAGE = test"]).exits(0);
    world.shell(&world.home, "sed -i 's/\"test\"/\"live\"/' .config/git-pcc/templates/shop.*");
    assert_eq!(outcomes(&land(&world, &["one"]).exits(1)), ["one check_failed"]);
}

#[test]
fn a_check_that_only_a_run_of_the_fourth_format_knew_is_kept_with_its_secret_and_verdict() {
    let mut world = or_leave_out!(scripted_world());
    world.set("DB_PASSWORD", "made-up-password");
    let options = ["--secret=DB_PASSWORD", "--check=test -n \"$DB_PASSWORD\" -a ! -e bad"];
    task(&world, "good", "touch a", &options).exits(0);
    task(&world, "bad", "touch bad", &options).exits(1);
    world.pcc(&["sandbox", "--name=good", "--", "ls"]).exits(0);
    let downgrade = "DROP TABLE own_checks; DROP TABLE verdicts; PRAGMA user_version = 4; \
        UPDATE runs SET report = json_remove(report, '$.changed_tests', '$.check.reused')";
    database(&world).execute_batch(downgrade).unwrap();

    world.assert_row("bad", json!({ "work_state": "check_failed" }));
    let session = first_session(&land(&world, &["good"]).exits(0));
    assert_eq!(session["check"]["passed"], true);
}
