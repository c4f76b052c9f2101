//! Tests that a backlog which an earlier release has stored is read whole, and can be worked on.

use std::fs;
use std::path::PathBuf;

use pcc_repo::backlog::{Progress, TaskSpec};
use serde_json::Value;

use super::record::is_recording;
use crate::backlog::{scripted_world, states, task, task_file, work};
use crate::support::needs::project_file;

/// A file in this folder is never changed. A new stored field or variant gets a new file.
fn fixtures() -> PathBuf {
    project_file("tests/cli/compatibility/journals")
}

/// Leaves tasks in most stages, and returns their journal.
fn make_journal() -> Option<String> {
    let world = scripted_world()?;
    let file = task_file(
        &world,
        &[
            "touch a (name: lands) (touches: a, docs/*.md)",
            "touch bad (name: fails)",
            "echo 'Which one?' (name: asks)",
            "touch b (name: next) (after: lands)",
        ],
    );
    world.pcc(&["task", "add", "--file", "../TODO.md"]).exits(0);
    world.pcc(&["task", "pause", "next"]).exits(0);
    work(
        &world,
        &[file, "--land", "--check", "! [ -e bad ]", "--retries=1", "--budget=5", "--timeout=2m"],
    )
    .exits(1);
    world.pcc(&["task", "add", "touch c", "--name=dropped", "--budget=1", "--check=true"]).exits(0);
    world.pcc(&["task", "cancel", "dropped"]).exits(0);
    Some(
        world
            .read(".git/pcc-backlog/tasks.jsonl")
            .replace(world.root.to_str().unwrap(), "/fixture"),
    )
}

/// Whether `new` has all that `old` has.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, value)| new.get(key).is_some_and(|other| keeps(value, other)))
        }
        _ => old == new,
    }
}

#[test]
fn a_stored_backlog_opens_whole_and_goes_on() {
    let first = fixtures().join("1.jsonl");
    if is_recording() && !first.exists() {
        fs::create_dir_all(fixtures()).unwrap();
        fs::write(&first, or_leave_out!(make_journal())).unwrap();
    }
    for fixture in fs::read_dir(fixtures()).unwrap() {
        let text = fs::read_to_string(fixture.unwrap().path()).unwrap();
        for line in text.lines() {
            for change in serde_json::from_str::<Vec<Value>>(line).unwrap() {
                let again = |stored: &Value| match (change.get("spec"), change.get("progress")) {
                    (Some(_), _) => serde_json::json!(
                        serde_json::from_value::<TaskSpec>(stored.clone()).unwrap()
                    ),
                    _ => serde_json::json!(
                        serde_json::from_value::<Progress>(stored.clone()).unwrap()
                    ),
                };
                if let Some(pair) = change.get("spec").or(change.get("progress")) {
                    assert!(keeps(&pair[1], &again(&pair[1])), "a part of this is lost: {change}");
                }
            }
        }

        let world = or_leave_out!(scripted_world());
        world.write(".git/pcc-backlog/tasks.jsonl", text);
        world.pcc(&["task", "resume", "next"]).exits(0);
        work(&world, &[]).exits(0);
        // The sessions of the two that had stopped are not a part of the fixture.
        let expected = [
            "lands landed 1",
            "fails cancelled 2",
            "asks cancelled 1",
            "next landed 1",
            "dropped cancelled 0",
        ];
        assert_eq!(states(&world), expected);
        assert_eq!(task(&world, "fails")["check"]["command"], "! [ -e bad ]");
    }
}
