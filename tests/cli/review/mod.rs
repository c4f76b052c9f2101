//! Tests `git pcc review`, and the backlog's `--review` and `--reviewer`.

mod approval;
mod comments;
mod report;
mod reviewer;

use serde_json::Value;

use crate::support::World;

/// An agent that first runs its task as a shell line. In each later run it adds its reason and its prompt to the file
/// `told`, and takes its own side of any conflict.
const AGENT: &str = r#"prompt=$(cat); case $PCC_REVIEWER$PCC_RUN_REASON in
    1review) eval "$(echo "$prompt" | sed -n 's/^> .*reviewer: //p' | head -n 1)" ;;
    task) eval "$(echo "$prompt" | head -n 1)" ;;
    conflict) echo both > a.txt; git add a.txt; git rebase --continue ;;
    *) printf '[%s]\n%s\n' "$PCC_RUN_REASON" "$prompt" >> told; echo Changed. ;; esac"#;

pub fn use_listening_agent(world: &World) {
    world.git(&["config", "pcc.agent.listener.command", AGENT]);
    world.git(&["config", "pcc.agent.name", "listener"]);
}

pub fn listening_world() -> Option<World> {
    let world = World::on("native")?;
    use_listening_agent(&world);
    world.commit("a.txt", "one\ntwo\nthree\nfour\nfive\nsix\nseven\n");
    Some(world)
}

pub fn add(world: &World, name: &str, line: &str) {
    world.pcc(&["task", "add", "--name", name, line]).exits(0);
}

pub fn review(world: &World, name: &str) -> Value {
    world.pcc(&["review", name, "--json"]).exits(0).json()
}
