//! Tests checks and their verdicts, and what stops a session from landing.

mod changed_tests;
mod checks;
mod failed_tasks;
mod stored;
mod tiers;
mod without_a_check;

use serde_json::Value;

use crate::support::{Finished, World, rows};

/// Makes a world with sandboxes, whose agent runs each task as a shell line.
fn scripted_world() -> Option<World> {
    let world = World::on("native")?;
    world.run_tasks_as_scripts();
    Some(world)
}

/// Runs one task in a new session of this name.
fn task(world: &World, name: &str, script: &str, options: &[&str]) -> Finished {
    world.pcc(&[&["sandbox", "--name", name, "--task", script], options].concat())
}

/// Makes a session by hand, and commits what the script leaves in it.
fn work(world: &World, name: &str, script: &str) {
    world.session(name, &format!("{script}; git add -A; git commit -qm 'Work on {name}'"));
}

fn land(world: &World, arguments: &[&str]) -> Finished {
    world.pcc(&[&["land", "--json"], arguments].concat())
}

/// Returns each session's name and outcome, sorted by name.
fn outcomes(landing: &Finished) -> Vec<String> {
    let mut found = rows(&landing.json()["sessions"], &["name", "outcome"]);
    found.sort();
    found
}

fn first_session(landing: &Finished) -> Value {
    landing.json()["sessions"][0].clone()
}
