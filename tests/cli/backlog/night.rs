//! A whole night with the real Claude Code: dependencies, shared files, a broken check, a usage limit, an outage and two
//! kills.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::Value;

use super::{assert_main_was_always_green, kill, states, task_file, work};
use crate::support::http::{Request, Server};
use crate::support::model::{Turn, bash, respond, user_texts};
use crate::support::{World, eventually, rows};

on_each_provider!(twelve_tasks_land_through_limits_outages_and_kills);

const CHECK: &str = r#"set -e
! grep -q '^[<>]\{7\}' CHANGELOG.md
for file in part-*; do
    [ -e "$file" ] || continue
    for needed in $(cat "$file"); do [ -e "$needed" ] || { echo "$file lacks $needed"; exit 1; }; done
done
"#;
/// The task that first names a part which does not exist.
const CARELESS: u32 = 5;
/// The task in whose run the first scheduler is killed.
const INTERRUPTED: u32 = 3;

fn parent_of(number: u32) -> Option<u32> {
    if number > 4 && number.is_multiple_of(2) { Some(number - 4) } else { None }
}

#[derive(Default)]
struct Model {
    requests: usize,
    limit_resets_at: Option<i64>,
    /// How many requests have met the usage limit, and the outage.
    limited: usize,
    failed: usize,
    /// Whether a request is being left without an answer, so that the scheduler can be killed in mid-run.
    is_hanging: bool,
    conversations: BTreeMap<u32, BTreeSet<String>>,
}

impl Model {
    /// Returns `None` for the one request that gets no answer.
    fn turn(&mut self, request: &Request) -> Option<Turn> {
        let texts = user_texts(request);
        let prompt = texts.iter().find_map(|text| text.strip_prefix("Write part ")).unwrap();
        let number: u32 = prompt.split_whitespace().next().unwrap().parse().unwrap();
        self.conversations
            .entry(number)
            .or_default()
            .insert(request.headers["x-claude-code-session-id"].clone());
        // A kill may have come before a command had run, and then a model would give it again.
        let has_run_a_command = texts.iter().any(|text| text == "written");
        if number == INTERRUPTED && has_run_a_command && !self.is_hanging {
            self.is_hanging = true;
            return None;
        }

        self.requests += 1;
        let now = Timestamp::now().as_second();
        if self.requests == 12 {
            self.limit_resets_at = Some(now + 8);
        }
        if let Some(reset) = self.limit_resets_at.filter(|reset| now < *reset) {
            self.limited += 1;
            return Some(Turn::UsageLimit(reset));
        }
        if self.requests >= 20 && self.failed < 3 {
            self.failed += 1;
            return Some(Turn::Status(503));
        }

        let needed = parent_of(number).map(|parent| format!("part-{parent}")).unwrap_or_default();
        Some(if !has_run_a_command {
            let needed = if number == CARELESS { "part-99" } else { &needed };
            bash(format!(
                "echo {needed} > part-{number}; grep -qxe '- Part {number}' CHANGELOG.md || echo '- Part {number}' >> CHANGELOG.md; echo written"
            ))
        } else if request.body.contains("lacks part-99")
            && !texts.iter().any(|text| text == "mended")
        {
            bash(format!("echo {needed} > part-{number}; echo mended"))
        } else {
            Turn::Say("Done.")
        })
    }
}

fn twelve_tasks_land_through_limits_outages_and_kills(mut world: World) {
    let model = Arc::new(Mutex::new(Model::default()));
    let killed = world.root.join("killed");
    let server = Server::start({
        let (model, killed) = (model.clone(), killed.clone());
        move |request| {
            let turn = model.lock().unwrap().turn(request);
            if turn.is_none() {
                eventually("the scheduler is killed", || killed.exists());
            }
            respond(&turn.unwrap_or(Turn::Status(500)), request)
        }
    });
    let _server = or_leave_out!(world.agent_on(server));
    world.use_a_subscription();
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    world.commit("CHANGELOG.md", "# Changelog\n\n- Start\n");
    world.commit("check.sh", CHECK);
    let task_of = |number| {
        let after =
            parent_of(number).map(|parent| format!(" (after: part-{parent})")).unwrap_or_default();
        format!("Write part {number} (name: part-{number}){after}")
    };
    let file = task_file(&world, &(1..=12).map(task_of).collect::<Vec<_>>());

    let scheduler =
        world.spawn(&["work", file, "--land", "--check", "sh check.sh", "--max-concurrent=3"]);
    eventually("an agent is in mid-run", || model.lock().unwrap().is_hanging);
    kill(&world, scheduler, Signal::KILL);
    world.write(killed, "");

    let scheduler = world.spawn(&["work"]);
    for count in [2, 4, 6] {
        eventually("more have landed", || {
            world.show("main:CHANGELOG.md").matches("- Part").count() >= count
        });
    }
    kill(&world, scheduler, Signal::KILL);
    let report: Value = work(&world, &[file]).exits(0).json();

    assert_eq!(rows(&report["tasks"], &["state"]), ["landed"; 12], "{:?}", states(&world));
    let changelog = world.read("CHANGELOG.md");
    assert!(
        (1..=12).all(|number| changelog.matches(&format!("- Part {number}\n")).count() == 1),
        "{changelog}"
    );
    assert_main_was_always_green(&world);
    world.pcc(&["task", "show", "part-5"]).says("goes back to its agent");

    let model = model.lock().unwrap();
    assert!(model.limited > 0 && model.failed == 3);
    assert_eq!(model.conversations[&INTERRUPTED].len(), 1, "its conversation was not continued");
    assert_eq!(model.conversations[&CARELESS].len(), 1, "its conversation was not continued");
    assert_eq!(world.names(), ["main"]);
    world.assert_no_sandbox();
}
