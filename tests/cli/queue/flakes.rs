//! Tests checks that fail now and then whatever the commit is.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::*;

#[test]
fn a_failure_that_does_not_recur_is_reported_as_a_flake_and_blames_nobody() {
    let world = or_leave_out!(World::on("native"));
    let has_failed = AtomicBool::new(false);
    let referee = Referee::start(&world, move |_| has_failed.swap(true, Ordering::Relaxed));
    add_sessions(&world, 1, &[]);

    let check = referee.ask("");
    let landing =
        world.pcc(&["land", "s00", "--json", "--check", &check]).exits(0).says("is flaky");
    assert_eq!(landing.json()["flaky_checks"], json!([check]));
}

#[test]
fn a_check_that_fails_one_time_in_five_refuses_few_sound_sessions_and_lets_no_bad_one_in() {
    let mut refused = 0;
    for (seed, batch) in [(1, "--batch=1"), (2, "--batch=5"), (3, "--batch=20")] {
        let world = or_leave_out!(World::on("native"));
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        let referee = Referee::start(&world, move |_| random.lock().unwrap().u8(..5) > 0);
        add_sessions(&world, 22, &[4, 17]);

        let check = format!("{} && {NO_BAD_FILE}", referee.ask(""));
        let report = land_all(&world, &["--check", &check, batch, "--max-concurrent=1"], 1);
        assert_eq!(world.git(&["log", "--format=%s", "--grep=.bad"]), "");
        refused += not_landed(&report).len() - 2;
    }
    assert!(refused <= 3, "{refused} of 60 sound sessions were refused");
}
