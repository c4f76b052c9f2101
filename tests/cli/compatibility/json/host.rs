//! Tours of the commands that need no sandbox.

use std::path::Path;

use serde_json::{Value, json};

use crate::compatibility::tour::Tour;
use crate::support::{World, eventually};

const LIBRARY: &str = "def price():\n    return 1\n\n\ndef total(cart):\n    return sum(cart)\n";

/// Makes a world whose sessions `a` and `b` conflict in one function, and each add another. `b`
/// also calls a function whose signature `a` has changed.
fn shop() -> World {
    let world = World::new();
    world.commit("lib.py", LIBRARY);
    let change = |name: &str, edits: &str| {
        let add = format!("printf '\\n\\ndef {name}():\\n    pass\\n' >> lib.py");
        world.session(name, &format!("sed -i {edits} lib.py; {add}; git commit -qam Change"))
    };
    change("a", "-e 's/return 1/return 2/' -e 's/total(cart)/total(cart, tax)/'");
    let b = change("b", "'s/return 1/return 3/'");
    world.shell(&b, "echo 'total([])' > use.py; git add .; git commit -qm Use");
    world
}

#[test]
fn sessions() {
    let mut world = World::new();
    let mut tour = Tour::default();
    world.set("PCC_SNAPSHOT_KEEP_IGNORED", "1k");
    world.commit(".gitignore", "*.log\nnode_modules\n");
    tour.call(&world, 0, "new a");
    world.git(&["config", "pcc.worktree.postCreate", "exit 1"]);
    tour.call(&world, 1, "new empty");
    world.git(&["config", "--rename-section", "pcc.worktree", "pcc.misspelt"]);
    let a = world.worktree("a");
    world.shell(&a, "echo 1 > one; git add .; git commit -qm One; echo 2 > two; echo 3 > small.log; mkdir node_modules; seq 999 > node_modules/large");
    world.event(&a, "SessionStart");
    tour.call(&world, 0, "status");
    world.event(&a, "SessionEnd");
    eventually("the turn has its snapshot", || !world.operations().is_empty());
    for line in ["status --all", "path a", "diff a", "stop a"] {
        tour.call(&world, 0, line);
    }
    tour.call(&world, 2, "path absent");
    tour.call(&world, 2, "status --absent");
    tour.call(&world, 1, "undo");
    tour.call(&world, 1, "remove a");
    tour.call(&world, 0, "remove --force a");
    world.session("a", "");
    std::fs::remove_dir_all(world.worktree("empty")).unwrap();
    std::fs::create_dir_all(world.repo.join(".git/pcc/runs/0123456789ab")).unwrap();
    for line in ["undo", "log", "cleanup", "stats"] {
        tour.call(&world, 0, line);
    }
    world.write(".git/pcc/runs/0123456789ab/manifest.json", "damaged");
    tour.call(&world, 1, "cleanup");
    std::fs::remove_dir_all(world.repo.join(".git/pcc/runs")).unwrap();

    world.write_script("../agent", "echo $$ > ~/agent.pid; exec /bin/sleep 600");
    world.git(&["config", "pcc.agent.path", "~/agent"]);
    let agent = world.spawn(&["start", "a"]);
    // Until `start` has recorded the agent, `stop` refuses.
    let read = |path: &Path| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok();
    eventually("the agent is recorded", || {
        let Some(pid) = read(&world.home.join("agent.pid")) else { return false };
        let records = world.repo.join(".git/pcc/agents").read_dir().into_iter().flatten().flatten();
        let records = records
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("json".as_ref()));
        records.filter_map(|path| read(&path)).any(|record| record["process"]["pid"] == pid)
    });
    assert!(tour.call(&world, 0, "stop a")["agents"][0].is_number());
    world.wait(agent);
    tour.check("sessions");
}

#[test]
fn coordination() {
    let world = shop();
    let mut tour = Tour::default();
    tour.call_in(&world, "a", 0, "claim -x lib.py::price 'docs/*' -m Pricing");
    tour.call_in(&world, "b", 1, "claim lib.py");
    tour.call_in(&world, "b", 1, "release lib.py");
    tour.call(&world, 0, "claims");
    tour.call_in(&world, "a", 0, "release");
    tour.call_in(&world, "a", 0, "send b Hello");
    tour.call(&world, 1, "forecast");
    tour.call(&world, 0, "inbox --all b");
    tour.call_in(&world, "b", 1, "conflicts");
    tour.call_in(&world, "b", 0, "subscribe a");
    tour.call(&world, 0, "merges --subscriptions");
    tour.call_in(&world, "b", 0, "subscribe --cancel a");
    tour.call_in(&world, "b", 1, "subscribe --cancel a");
    tour.call(&world, 1, "merges --check a");
    world.shell(&world.repo, "git clone -q --bare . ../remote; git remote add origin ../remote");
    for (name, watch) in [("a", "merges --watch --once"), ("b", "watch-merges --once")] {
        world.git_in(&world.home.join("remote"), &["branch", "-f", "main", &format!("pcc/{name}")]);
        tour.call(&world, 0, watch);
    }
    for line in ["merges", "merges --check b", "merge-status --branch b", "subscribe b"] {
        tour.call(&world, 0, line);
    }
    tour.check("coordination");
}

#[test]
fn upstreams_and_other_worktrees() {
    let mut world = World::new();
    let mut tour = Tour::default();
    let _github = world.github();
    world.session("one", "touch a; git add a; git commit -qm One");
    world.git(&["worktree", "add", "-q", "-b", "release", "../release"]);
    world.shell(&world.home.join("release"), "touch b; git add b; git commit -qm Release");
    world.commit("pushed", "1");
    world.shell(&world.repo, "git push -qu origin main; git reset -q --hard HEAD^");
    tour.call(&world, 0, "land --all --push");
    tour.call(&world, 0, "rebase --all");
    tour.check("upstreams");
}

#[test]
fn integration() {
    let world = shop();
    let mut tour = Tour::default();
    world.session("c", "printf '\\n\\ndef c():\\n    pass\\n' >> lib.py; git commit -qam C");
    world.session("d", "printf '\\n\\ndef d():\\n    pass\\n' >> lib.py; git commit -qam D");
    tour.call(&world, 0, "forecast c");
    tour.call(&world, 0, "land --dry-run a");
    tour.call(&world, 1, "land a b c");
    tour.call(&world, 0, "undo");
    tour.call(&world, 0, "log");
    world.git(&["merge", "-q", "pcc/a"]);
    tour.call(&world, 1, "rebase --all --check");
    tour.call(&world, 1, "rebase --all");
    world.git_until_conflict("merge pcc/b");
    tour.call(&world, 0, "status");
    tour.call(&world, 1, "conflicts");
    tour.call(&world, 0, "conflicts --apply --min-confidence 0");
    tour.call(&world, 0, "conflicts --history");
    for (name, text) in [("base", "{}"), ("ours", r#"{"a": 1}"#), ("theirs", r#"{"b": 1}"#)] {
        world.write(name, text);
    }
    tour.call(&world, 0, "merge-file base ours theirs --path a.json");
    tour.call(&world, 1, "merge-file base ours theirs --path a.unknown");
    tour.check("integration");
}

#[test]
fn showing_a_snapshot() {
    let mut tour = Tour::default();
    let world = World::new();
    world.session("job", "echo draft > draft");
    world.pcc(&["remove", "--force", "job"]).exits(0);
    tour.call(&world, 0, "show 1");
    tour.call(&world, 0, "show 1 draft");
    tour.check("show");
}

#[test]
fn undoing_beside_other_work() {
    let mut world = World::new();
    let mut tour = Tour::default();
    world.set("PCC_SNAPSHOT_KEEP_IGNORED", "1k");
    world.commit(".gitignore", "*.env\n");
    world.write("large.env", "1".repeat(2000));
    world.git(&["config", "pcc.worktree.copyFiles", "large.env"]);
    world.session("removed", "");
    let own = world.session("own", "touch a; git add a; git commit -qm Own");
    let agents = world.session("agents", "");
    world.commit("later", "1");
    world.shell(&world.repo, "git pcc remove removed; git pcc rebase own");
    world.shell(&agents, "CLAUDE_CODE_SESSION_ID=made-up git pcc rebase");
    world.shell(&own, "echo more > a");
    tour.call(&world, 0, "undo");
    tour.call(&world, 0, "undo");
    tour.check("undo");
}

#[test]
fn pull_requests() {
    let mut world = shop();
    let mut tour = Tour::default();
    let github = world.github();
    let check_runs = json!({ "check_runs": [{ "name": "test", "conclusion": "failure" }] });
    github.answer("GET /check-runs", usize::MAX, 200, check_runs);
    world.session("empty", "");
    tour.call(&world, 1, "pr a empty");
    tour.call(&world, 0, "pr --refresh");
    tour.call(&world, 0, "status");
    tour.check("pull-requests");
}

#[test]
fn set_up() {
    let world = World::new();
    let mut tour = Tour::default();
    world.commit("Cargo.toml", "");
    world.write(".pcc.toml", "worktree.postCreate = 'true'\n");
    let every_field = "--description Mine --image debian --setup a --input b --finish c --env D=e --allow-host npm";
    for line in [
        "config approve",
        "config set budget.day 5",
        "config get budget.day",
        "config list",
        "budget",
        "config unset sandbox.memory",
        &format!("templates create mine {every_field}"),
        "templates list",
        "templates suggest",
        "templates show mine",
        "templates show rust",
        "templates show python-3.12-fastapi",
        "templates export mine",
        "templates export rust",
        "templates export mine --output mine.toml",
        "templates export rust --output rust.toml",
        "templates delete mine",
        "templates import mine.toml",
        "templates import rust.toml --name copy",
        "install",
        "uninstall",
    ] {
        tour.call(&world, 0, line);
    }
    tour.call(&world, 1, "config get agent.model");
    tour.check("set-up");
}
