//! Tests how `git pcc land` spends checks and agent runs.

mod batches;
mod dropped_work;
mod flakes;
mod moving_target;
mod repairs;
mod slots;

use serde_json::Value;

use crate::support::referee::Referee;
use crate::support::{World, rows};

/// A check that fails on any commit with a file whose name ends in `.bad`.
const NO_BAD_FILE: &str = "! ls *.bad";

/// Makes a session that has committed one new file.
fn add_file(world: &World, session: &str, file: &str) {
    world.session(
        session,
        &format!("echo {session} > {file}; git add .; git commit -qm 'Add {file}'"),
    );
}

/// Makes the sessions `s00`, `s01` and so on. Those at the positions in `bad` fail [`NO_BAD_FILE`].
fn add_sessions(world: &World, count: usize, bad: &[usize]) {
    for number in 0..count {
        let name = format!("s{number:02}");
        let ending = if bad.contains(&number) { "bad" } else { "good" };
        add_file(world, &name, &format!("{name}.{ending}"));
    }
}

/// Runs `git pcc land --all --json` with more options, asserts its exit status, and returns its report.
#[track_caller]
fn land_all(world: &World, options: &[&str], status: i32) -> Value {
    world.pcc(&[&["land", "--all", "--json"], options].concat()).exits(status).json()
}

/// Returns the name and the outcome of each session that did not land.
fn not_landed(report: &Value) -> Vec<String> {
    let mut outcomes = rows(&report["sessions"], &["name", "outcome"]);
    outcomes.retain(|row| !row.ends_with(" landed"));
    outcomes
}

/// Returns each commit that `main` has pointed to, oldest first.
fn commits_of_main(world: &World) -> Vec<String> {
    world.git(&["reflog", "--format=%H", "main"]).lines().rev().map(str::to_owned).collect()
}
