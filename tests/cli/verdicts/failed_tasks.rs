//! Work whose task failed lands only once someone has finished it, or has named it.

use serde_json::json;

use super::{land, outcomes, scripted_world, task};
use crate::support::World;

fn world_with_half_a_task() -> Option<World> {
    let world = scripted_world()?;
    task(&world, "job", "touch half; exit 1", &[]).exits(1);
    Some(world)
}

#[track_caller]
fn assert_is_held_back(world: &World) {
    world.assert_row("job", json!({ "work_state": "task_failed" }));
    assert_eq!(outcomes(&land(world, &["--all", "--no-check"]).exits(1)), ["job skipped"]);
}

#[test]
fn later_commands_do_not_finish_a_task() {
    let world = or_leave_out!(world_with_half_a_task());
    for command in ["ls", "touch formatted"] {
        world.sh(&[], command).exits(0);
        assert_is_held_back(&world);
    }
}

#[test]
fn catching_up_with_the_target_does_not_finish_a_task() {
    let world = or_leave_out!(world_with_half_a_task());
    for catch_up in ["git pcc rebase", "git rebase -q main", "git merge -q --no-edit main"] {
        world.commit("later", catch_up);
        world.shell(&world.worktree("job"), catch_up);
        assert_is_held_back(&world);
    }
}

#[test]
fn a_task_stays_failed_in_a_repository_without_reflogs() {
    let world = or_leave_out!(world_with_half_a_task());
    world.commit("later", "1");
    world.pcc(&["rebase", "job"]).exits(0);
    world.shell(&world.repo, "git config core.logAllRefUpdates false; rm -r .git/logs");
    assert_is_held_back(&world);
}

#[test]
fn an_agent_that_succeeds_finishes_a_task() {
    let world = or_leave_out!(world_with_half_a_task());
    world.pcc(&["sandbox", "--name=job", "--prompt=touch rest"]).exits(0);
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(0)), ["job landed"]);
}

#[test]
fn a_commit_of_the_users_finishes_a_task_for_good() {
    let world = or_leave_out!(world_with_half_a_task());
    world.shell(&world.worktree("job"), "touch rest; git add rest; git commit -qm Finish");
    world.sh(&[], "touch formatted").exits(0);
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(0)), ["job landed"]);
}

#[test]
fn a_named_session_lands_with_a_warning() {
    let world = or_leave_out!(world_with_half_a_task());
    world.pcc(&["land", "job"]).exits(0).says("job may be unfinished: its task failed");
}

#[test]
fn a_failing_command_that_changes_nothing_does_not_fail_the_task() {
    let world = or_leave_out!(scripted_world());
    task(&world, "job", "touch whole", &[]).exits(0);
    world.sh(&[], "grep missing whole").exits(1);
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(0)), ["job landed"]);
}

#[test]
fn a_task_stays_failed_when_its_session_is_removed_and_brought_back() {
    let world = or_leave_out!(world_with_half_a_task());
    world.commit("later", "1");
    world.pcc(&["rebase", "job"]).exits(0);
    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_is_held_back(&world);
}

#[test]
fn a_failure_comes_back_with_its_session_under_any_name() {
    for (script, state) in [("touch bad; exit 3", "task_failed"), ("touch bad", "check_failed")] {
        let world = or_leave_out!(scripted_world());
        task(&world, "job", script, &["--check=test ! -e bad"]).exits(1);
        world.pcc(&["remove", "--force", "job"]).exits(0);
        task(&world, "job", "touch good", &["--check=test -e good"]).exits(0);
        world.pcc(&["undo", "1"]).exits(0).says("job-2");
        let status = world.pcc(&["status", "--json"]).json();
        let states = crate::support::rows(&status["sessions"], &["name", "work_state"]);
        assert!(states.contains(&format!("job-2 {state}")), "{states:?}");
        land(&world, &["--all"]).exits(1);
        land(&world, &["job-2"]).exits(1);
        assert!(world.repo.join("good").exists() && !world.repo.join("bad").exists());
    }
}
