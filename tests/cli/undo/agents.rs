//! An `undo` without a number takes back the caller's own operation, and never another's.

use std::path::Path;

use serde_json::json;

use super::{BEFORE_THE_REBASE, behind_main, subjects};
use crate::support::model::{Turn, bash};
use crate::support::{Finished, World};

fn as_an_agent(world: &World, folder: &Path, args: &[&str]) -> Finished {
    let mut command = world.command("git-pcc");
    Finished::of(command.env("CLAUDE_CODE_SESSION_ID", "any").current_dir(folder).args(args))
}

/// The user removes a session, and then the real Claude Code rebases another in this turn.
fn assert_the_users_undo_passes_over(rebase: Turn, tool: &str) {
    let mut world = World::new();
    let _server = or_leave_out!(world.local_agent(vec![rebase, Turn::Say("Done")]));
    let folder = behind_main(&world);
    world.session("mistake", "");
    world.pcc(&["install"]).exits(0);
    world.pcc(&["remove", "mistake"]).exits(0);
    world.pcc(&["start", "job", "--", "-p", "Catch up", "--allowedTools", tool]).exits(0);
    assert!(folder.join("added").exists());

    world.pcc(&["undo"]).exits(0).says("Restored mistake").says("Skipped what others asked for");
    world.pcc(&["undo"]).exits(1).says("nothing to undo");
    assert!(folder.join("added").exists());
    let rebase =
        world.operations().into_iter().find(|operation| operation["kind"] == "rebase").unwrap();
    assert_eq!(rebase["by_agent"], true);
    world.pcc(&["undo", &rebase["id"].to_string()]).exits(0);
    assert_eq!(subjects(&world, "pcc/job"), BEFORE_THE_REBASE);
}

#[test]
fn a_rebase_through_mcp_is_passed_over() {
    let tool = "mcp__pcc__rebase_assist";
    assert_the_users_undo_passes_over(Turn::Tool(tool, json!({})), tool);
}

#[test]
fn a_rebase_in_the_agents_shell_is_passed_over() {
    assert_the_users_undo_passes_over(bash("git pcc rebase"), "Bash");
}

#[test]
fn an_agent_takes_back_its_own_operation_and_neither_the_users_nor_another_agents() {
    let world = World::new();
    let other = world.session("other", "");
    let folder = behind_main(&world);
    world.session("unwanted", "");
    as_an_agent(&world, &folder, &["rebase"]).exits(0);
    as_an_agent(&world, &other, &["rebase"]).exits(0);
    world.pcc(&["remove", "unwanted"]).exits(0);

    let report = as_an_agent(&world, &folder, &["undo", "--json"]).exits(0).json();
    assert_eq!((&report["undone"], &report["passed_over"]), (&json!(1), &json!([3, 2])));
    assert_eq!(subjects(&world, "pcc/job"), BEFORE_THE_REBASE);
}
