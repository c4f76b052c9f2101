//! Tests when `land --fix` starts which agent, and what it tells it.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;
use crate::support::{assert_has, eventually};

/// An agent that adds its task's name to the target's version of each file that conflicts.
const APPEND_NAME: &str = r#"for file in $(git diff --name-only --diff-filter=U); do
    echo "$(git show main:$file) $PCC_TASK" > $file
done"#;

pub(super) fn set_agent(world: &World, script: &str) {
    world.git(&["config", "pcc.agent.script.command", script]);
    world.git(&["config", "pcc.agent.name", "script"]);
}

/// Makes sessions that each add their name to the only line of a file.
fn collide_in(world: &World, file: &str, names: &[&str]) {
    world.commit(file, "start\n");
    for name in names {
        world.session(name, &format!("echo start {name} > {file}; git commit -qam 'Add {name}'"));
    }
}

fn count_repairs(report: &Value) -> u64 {
    report["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["repairs"].as_u64().unwrap())
        .sum()
}

#[test]
fn sessions_that_all_change_one_line_land_in_one_call_with_one_repair_for_all_but_the_first() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "line", &["a", "b", "c", "d", "e", "f"]);
    set_agent(&world, APPEND_NAME);

    let report = land_all(&world, &["--fix", "--check=true"], 0);
    assert_eq!(world.read("line"), "start a b c d e f\n");
    assert_eq!(count_repairs(&report), 5);
    assert_eq!(report["sessions"][5]["resolved"], json!([{ "path": "line", "tier": "repaired" }]));
}

#[test]
fn sessions_that_do_not_collide_with_each_other_are_repaired_at_the_same_time() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "one", &["a", "b", "c"]);
    collide_in(&world, "two", &["x", "y", "z"]);
    let arrived = AtomicUsize::new(0);
    let referee = Referee::start(&world, move |_| {
        arrived.fetch_add(1, Ordering::Relaxed);
        eventually("two agents run", || arrived.load(Ordering::Relaxed) >= 2);
        true
    });
    set_agent(&world, &format!("{} || exit; {APPEND_NAME}", referee.ask("$PCC_TASK")));

    let report = land_all(&world, &["--fix", "--no-check", "--max-concurrent=4"], 0);
    assert_eq!([world.read("one"), world.read("two")], ["start a b c\n", "start x y z\n"]);
    assert_eq!(count_repairs(&report), 4);
}

#[test]
fn after_two_failed_repairs_the_task_is_done_again_from_the_new_target() {
    let world = or_leave_out!(World::on("native"));
    world.commit("line", "start\n");
    world.run_tasks_as_scripts();
    world.pcc(&["sandbox", "--name=job", "--prompt=echo start mine > line"]).exits(0);
    world.commit("line", "start theirs\n");
    let redo = "cat > prompt; echo \"$(cat line) mine\" > line";
    set_agent(&world, &format!("[ $PCC_RUN_REASON = task ] || exit 0; {redo}"));

    let report = land_all(&world, &["--fix", "--no-check"], 0);
    assert_eq!((count_repairs(&report), world.read("line").as_str()), (3, "start theirs mine\n"));
    assert_eq!(report["sessions"][0]["resolved"], json!([{ "path": "line", "tier": "redone" }]));
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "echo start mine > line");
    let prompt = world.read("prompt");
    assert!(prompt.starts_with("echo start mine > line\n"), "{prompt}");
    assert_has(&prompt, "-start\n+start mine\n");
}

#[test]
fn a_session_that_no_run_mends_goes_to_the_user_and_holds_up_no_other() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "line", &["a", "b", "c"]);
    let tip = world.git(&["rev-parse", "pcc/b"]);
    set_agent(&world, &format!("[ $PCC_TASK != b ] || exit 1; {APPEND_NAME}"));

    let report = land_all(&world, &["--fix", "--no-check"], 1);
    assert_eq!((not_landed(&report), count_repairs(&report)), (vec!["b conflict".to_owned()], 4));
    assert_has(report["sessions"][1]["reason"].as_str().unwrap(), "needs you");
    assert_eq!(
        (world.git(&["rev-parse", "pcc/b"]), world.read("line")),
        (tip, "start a c\n".into())
    );
}

#[test]
fn the_agent_is_told_what_has_landed_and_of_no_command_that_its_sandbox_lacks() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "line", &["a", "b"]);
    set_agent(&world, &format!("cat > prompt; {APPEND_NAME}"));
    land_all(&world, &["--fix", "--no-check"], 0);

    let prompt = world.read("prompt");
    assert_has(&prompt, "it conflicts with main in line");
    assert_has(&prompt, "- Add a");
    assert!(!prompt.contains("git pcc"), "{prompt}");
}

#[test]
fn a_stacked_session_follows_its_repaired_parent_without_a_run_of_its_own() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "line", &["a", "b"]);
    world.git(&["merge", "-q", "pcc/a"]);
    world.pcc(&["new", "above", "--base", "pcc/b"]).exits(0);
    world.shell(&world.worktree("above"), "touch above; git add .; git commit -qm Above");
    set_agent(&world, APPEND_NAME);

    let report = land_all(&world, &["--fix", "--check=true"], 0);
    assert_eq!((count_repairs(&report), world.read("line").as_str()), (1, "start a b\n"));
    assert_eq!(world.git(&["log", "-3", "--format=%s"]), "Above\nAdd b\nAdd a");
}

#[test]
fn the_landing_lock_is_free_while_an_agent_runs() {
    let world = or_leave_out!(World::on("native"));
    collide_in(&world, "line", &["a", "b"]);
    add_file(&world, "other", "other");
    let mut land_other = world.command("git-pcc");
    land_other.args(["land", "other"]);
    let land_other = std::sync::Mutex::new(land_other);
    let referee = Referee::start(&world, move |_| {
        land_other.lock().unwrap().output().unwrap().status.success()
    });
    set_agent(&world, &format!("{} || exit; {APPEND_NAME}", referee.ask("")));

    world.pcc(&["land", "a", "b", "--fix", "--no-check"]).exits(0);
    assert_eq!(world.git(&["log", "-3", "--format=%s"]), "Add b\nAdd other\nAdd a");
}

#[test]
fn an_agent_that_changes_nothing_gets_no_faulty_clean_merge_onto_the_target() {
    let world = or_leave_out!(World::on("native"));
    let body = "def one():\n    return 1\n\n\ndef two():\n    return 2\n";
    world.commit("m.py", body);
    let definition = |value: u8| format!("def new():\n    return {value}\n");
    let folder = world.session("job", "true");
    world.write(folder.join("m.py"), format!("{}\n\n{body}", definition(3)));
    world.git_in(&folder, &["commit", "-qam", "New"]);
    world.commit("m.py", &format!("{body}\n\n{}", definition(4)));
    set_agent(&world, "true");

    assert_eq!(not_landed(&land_all(&world, &["--fix", "--check=true"], 1)), ["job conflict"]);
}
