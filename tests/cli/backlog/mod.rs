//! Tests the backlog: `git pcc task`, `work` and `plan`.

mod endings;
mod files;
mod interruptions;
mod landing;
mod model_api;
mod night;
mod orders;
mod plans;
mod rollbacks;
mod stored;

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::support::{Finished, World, eventually, rows};

/// An agent that runs the first line of its task as a shell line, whatever it is told besides.
const AGENT: &str = r#"read -r line; eval "${line#The work on this branch was for this task: }""#;

/// Makes a world on the native provider, whose tasks are shell lines.
pub fn scripted_world() -> Option<World> {
    let world = World::on("native")?;
    use_scripted_agent(&world);
    Some(world)
}

pub fn use_scripted_agent(world: &World) {
    world.git(&["config", "pcc.agent.line.command", AGENT]);
    world.git(&["config", "pcc.agent.name", "line"]);
}

/// Writes the tasks to a file outside the repository, and returns the flag that names it.
pub fn task_file(world: &World, tasks: &[impl AsRef<str>]) -> &'static str {
    let lines = tasks.iter().map(|task| format!("- [ ] {}\n", task.as_ref()));
    world.write("../TODO.md", lines.collect::<String>());
    "--task-file=../TODO.md"
}

pub fn work(world: &World, flags: &[&str]) -> Finished {
    world.pcc(&[&["work", "--json"], flags].concat())
}

/// Returns each task's name, state and number of runs.
pub fn states(world: &World) -> Vec<String> {
    rows(
        &world.pcc(&["task", "list", "--json"]).exits(0).json()["tasks"],
        &["name", "state", "runs"],
    )
}

pub fn task(world: &World, name: &str) -> Value {
    world.pcc(&["task", "show", name, "--json"]).exits(0).json()["tasks"][0].clone()
}

pub fn reason(world: &World, name: &str) -> String {
    task(world, name)["reason"].as_str().unwrap_or_default().to_owned()
}

#[track_caller]
pub fn wait_for(world: &World, name: &str, state: &str) {
    eventually(&format!("{name} is {state}"), || {
        let shown = world.pcc(&["task", "show", name, "--json"]);
        shown.code == 0 && shown.json()["tasks"][0]["state"] == state
    });
}

pub fn kill(world: &World, scheduler: Child, signal: Signal) -> Finished {
    kill_process_group(Pid::from_child(&scheduler), signal).unwrap();
    world.wait(scheduler)
}

/// Asserts that a shell line passes at each commit that main has pointed to since it had the file `check.sh`.
#[track_caller]
pub fn assert_main_was_always_green(world: &World) {
    let commits = world.git(&["reflog", "--format=%H", "main"]);
    let mut count = 0;
    for commit in commits.lines() {
        if world.git(&["ls-tree", "--name-only", commit, "check.sh"]).is_empty() {
            continue;
        }
        let folder = format!("../at-{count}");
        world.shell(
            &world.repo,
            &format!(
                "mkdir {folder}; git archive {commit} | tar -xC {folder}; cd {folder}; sh check.sh"
            ),
        );
        count += 1;
    }
    assert!(count > 1, "main has not moved");
}
