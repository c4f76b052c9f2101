//! Tests what the installed hooks and the MCP server do when they are called.

use std::fs;

use serde_json::json;

use crate::support::model::{Turn, bash, user_texts};
use crate::support::{Finished, World, assert_has, eventually};

#[test]
fn the_real_agent_fires_the_installed_hooks_and_reaches_the_server() {
    let mut world = World::new();
    let look = "echo x > made; git pcc status --json > ~/seen";
    let turns =
        vec![bash(look), Turn::Tool("mcp__pcc__get_my_session", json!({})), Turn::Say("done")];
    let model = or_leave_out!(world.local_agent(turns));
    world.pcc(&["install"]).exits(0);
    Finished::of(world.command("claude").args([
        "--dangerously-skip-permissions",
        "--worktree",
        "own",
        "-p",
        "go",
    ]))
    .exits(0);

    let seen: serde_json::Value =
        serde_json::from_slice(&fs::read(world.home.join("seen")).unwrap()).unwrap();
    assert_eq!(
        json!([seen["sessions"][1]["name"], seen["sessions"][1]["state"]]),
        json!(["own", "working"])
    );
    world.assert_row(
        "own",
        json!({ "state": "ended", "branch": "worktree-own", "dirty": true, "made_by_pcc": false }),
    );
    assert_has(&model.requests().last().unwrap().body, r#"\"branch\":\"worktree-own\""#);
    eventually("the turn is saved", || world.operations().len() > 1);
    assert_eq!(world.snapshot_file("refs/pcc/ops/2/own:made"), "x");

    world.pcc(&["start", "own", "--", "-p", "again"]).exits(0);
    assert!(user_texts(model.requests().last().unwrap()).contains(&"go".to_owned()));
    assert!(!world.repo.join(".git/pcc/plugin").exists());
}

#[test]
fn the_plugin_is_valid_and_works() {
    let mut world = World::new();
    let turns =
        vec![Turn::Tool("mcp__plugin_pcc_pcc__get_parallel_status", json!({})), Turn::Say("done")];
    let model = or_leave_out!(world.local_agent(turns));
    let plugin = concat!(env!("CARGO_MANIFEST_DIR"), "/hooks/claude");
    Finished::of(world.command("claude").args(["plugin", "validate", plugin]))
        .exits(0)
        .says("passed");
    Finished::of(world.command("claude").args([
        "--dangerously-skip-permissions",
        "--plugin-dir",
        plugin,
        "-p",
        "go",
    ]))
    .exits(0);
    assert_has(&model.requests().last().unwrap().body, r#"\"state\":\"working\""#);
}

#[test]
fn an_agent_is_alive_as_long_as_its_process_however_quiet() {
    let mut world = World::new();
    let folder = world.session("job", "mkdir sub");
    let mut agent = world
        .command("/bin/sh")
        .args(["-c", "read line"])
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    world.set("CLAUDE_PID", agent.id().to_string());
    for (event, state) in [
        ("SessionStart", "idle"),
        ("UserPromptSubmit", "working"),
        ("Notification", "needs_you"),
        ("SomethingNew", "needs_you"),
        ("PostToolUse", "working"),
        ("StopFailure", "idle"),
        ("SessionEnd", "ended"),
        ("PreToolUse", "working"),
    ] {
        world.event(&folder.join("sub"), event);
        world.assert_row("job", json!({ "state": state }));
    }
    world.shell(&world.repo, "touch -t 200101010000 .git/pcc/agents/*");
    world.assert_row("job", json!({ "state": "working" }));
    world.pcc(&["remove", "job"]).refuses("git pcc stop job");
    agent.kill().and_then(|()| agent.wait()).unwrap();
    world.pcc(&["remove", "job"]).exits(0);
}

#[test]
fn nothing_that_goes_wrong_in_a_hook_blocks_anyone() {
    let world = World::new();
    world.pcc(&["install", "--hooks"]).exits(0);
    world.session("job", "");
    let event = |id: &str, cwd: &str| {
        json!({ "hook_event_name": "Stop", "session_id": id, "cwd": cwd }).to_string().into_bytes()
    };
    let inputs = [
        b"".to_vec(),
        b"\xff\x00garbage".to_vec(),
        b"[]".to_vec(),
        br#"{"hook_event_name":7,"session_id":{}}"#.to_vec(),
        [&br#"{"x":"#[..], &b"[".repeat(1 << 20)].concat(),
        event("../../escape", "."),
        event("id", "/no/such/folder"),
        event("id", "/"),
    ];
    for input in inputs {
        assert_eq!(world.pcc_with_stdin(&["hook", "claude"], &input).exits(0).all(), "");
    }
    for args in
        [&["hook"][..], &["hook", "no-such-hook", "--flag"], &["hook", "claude", "--nonsense"]]
    {
        assert_eq!(world.pcc_with_stdin(args, b"{}").exits(0).all(), "");
    }
    world.assert_row("main", json!({ "state": "ready" }));

    let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let lock = fs::File::create(world.repo.join(".git/pcc/lock")).unwrap();
    lock.lock().unwrap();
    world.event(&world.repo, "PostToolUse");
    world.event(&world.repo, "Stop");
    world.commit("while-locked", "x");
    drop((database, lock));
    eventually("the snapshot follows", || !world.operations().is_empty());

    // The hooks' workers may still be making and deleting files there.
    let state = world.repo.join(".git/pcc");
    eventually("a file replaces the state's folder", || {
        fs::remove_dir_all(&state).and_then(|()| fs::write(&state, "\n")).is_ok()
    });
    world.event(&world.repo, "PostToolUse");
    world.commit("without-state", "x");
}

#[test]
fn the_installed_hook_works_with_either_program_and_is_silent_without_both() {
    let world = World::new();
    world.pcc(&["install", "--hooks"]).exits(0);
    let folder = world.session("job", "");
    let settings = fs::read(world.repo.join(".claude/settings.local.json")).unwrap();
    let settings: serde_json::Value = serde_json::from_slice(&settings).unwrap();
    let command = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    let fire = |name: &str| {
        let event = json!({ "hook_event_name": name, "session_id": "id", "cwd": folder });
        world.write("../event", event.to_string());
        let stdin = fs::File::open(world.home.join("event")).unwrap();
        let hook = Finished::of(world.command("/bin/sh").args(["-c", command]).stdin(stdin));
        assert_eq!(hook.exits(0).all(), "");
    };
    let bin = world.root.join("bin");

    // The snapshot is taken by the `git-pcc` that lies beside `git-pcc-hook`, which need not be on PATH.
    fs::rename(bin.join("git-pcc"), bin.join("away")).unwrap();
    fs::write(folder.join("file"), "x").unwrap();
    fire("UserPromptSubmit");
    fs::rename(bin.join("away"), bin.join("git-pcc")).unwrap();
    world.assert_row("job", json!({ "state": "working" }));
    eventually("the files are saved", || !world.operations().is_empty());
    assert_eq!(world.snapshot_file("refs/pcc/ops/1/job:file"), "x");

    fs::remove_file(bin.join("git-pcc-hook")).unwrap();
    fire("SessionEnd");
    world.assert_row("job", json!({ "state": "ended" }));

    fs::remove_file(bin.join("git-pcc")).unwrap();
    fire("PostToolUse");
}

#[test]
fn git_goes_on_with_the_binary_broken_or_gone_and_stops_only_for_a_refusal() {
    let world = World::new();
    world.pcc(&["install"]).exits(0);
    let program = world.root.join("bin/git-pcc");
    fs::remove_file(&program).unwrap();
    let script = "git switch -qc side; echo s > s; git add s; git commit -qm S; git switch -q main; git commit -q --allow-empty -m M; git merge -q --no-edit side";
    assert_eq!(world.shell(&world.repo, &format!("({script}) 2>&1")), "");
    world.write_script(&program, "exit 1");
    world.commit("broken", "x");
    world.write_script(&program, "echo refuse");
    Finished::of(world.command("git").args(["commit", "--allow-empty", "-m", "Refused"])).exits(1);
}

#[test]
fn a_commit_under_a_running_sandbox_gets_a_warning() {
    let world = or_leave_out!(World::on("native"));
    world.pcc(&["install", "--hooks"]).exits(0);
    world.start_paused(&[], "", "");
    assert_has(
        &world.shell(&world.worktree("job"), "git commit --allow-empty -m Mine 2>&1"),
        "a sandbox is at work on job",
    );
    world.release();
}
