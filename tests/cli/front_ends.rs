//! What the front ends have in common: the failure log, the one state of a session, and the detached process.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::support::{Finished, World, assert_has, eventually};

const FAILURE_LOG: &str = ".git/pcc/failures.jsonl";

/// Returns the entries of the failure log, each as `source: message`.
fn failures(world: &World) -> Vec<String> {
    let text = std::fs::read_to_string(world.repo.join(FAILURE_LOG)).unwrap_or_default();
    let describe = |line| {
        let failure: Value = serde_json::from_str(line).unwrap();
        format!("{}: {}", failure["source"].as_str().unwrap(), failure["message"].as_str().unwrap())
    };
    text.lines().filter(|line| !line.is_empty()).map(describe).collect()
}

fn run_claude_hook(world: &World, dir: &Path, input: &str) -> Finished {
    let file = world.root.join("event.json");
    world.write(&file, input);
    let mut hook = world.command("git-pcc");
    Finished::of(
        hook.args(["hook", "claude"]).current_dir(dir).stdin(std::fs::File::open(file).unwrap()),
    )
}

/// Sends one request to a new MCP server, and returns its result.
fn ask_mcp(world: &World, method: &str, params: Value) -> Value {
    let mut command = world.command("git-pcc");
    let mut server =
        command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": method, "params": params }),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    let lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut answers = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let answer = answers.find(|answer| answer["id"] == 2).unwrap();
    server.wait().unwrap();
    assert!(answer["error"].is_null(), "{answer}");
    answer["result"].clone()
}

fn call_tool(world: &World, name: &str, arguments: Value) -> Value {
    let result = ask_mcp(world, "tools/call", json!({ "name": name, "arguments": arguments }));
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

#[test]
fn a_failing_hook_exits_0_in_silence_and_is_logged() {
    let world = World::new();
    let hook =
        run_claude_hook(&world, &world.repo, "{ not json, with a-secret-of-the-event").exits(0);
    assert_eq!(hook.all().trim(), "");
    assert_eq!(failures(&world), ["hook claude: cannot parse the event from Claude Code"]);
}

#[test]
fn a_hook_that_succeeds_or_is_outside_a_repository_logs_nothing() {
    let world = World::new();
    for event in ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"] {
        world.event(&world.repo, event);
    }
    world.pcc(&["hook", "pre-commit"]).exits(0);

    let outside = world.root.join("outside");
    std::fs::create_dir(&outside).unwrap();
    assert_eq!(run_claude_hook(&world, &outside, "{ not json").exits(0).all().trim(), "");
    world.pcc_in(&outside, &["hook", "turn-ended"]).exits(0);

    assert_eq!(failures(&world), [""; 0]);
    assert_eq!(outside.read_dir().unwrap().count(), 0);
}

#[test]
fn a_failing_background_refresh_is_logged() {
    let world = World::new();
    world.session("feature", "");
    let lock = world.repo.join(".git/pcc/looking.lock");
    eventually("a folder takes the place of the lock", || {
        std::fs::create_dir(&lock).is_ok() || std::fs::remove_file(&lock).is_err()
    });

    world.pcc_in(&world.repo.join(".git"), &["hook", "look-around"]).exits(0);
    let logged = failures(&world).join("\n");
    assert_has(&logged, "hook look-around: ");
    assert_has(&logged, "looking.lock");
}

#[test]
fn an_error_of_the_mcp_server_is_logged_without_secrets_or_escapes() {
    let mut world = World::new();
    world.set("SHOP_TOKEN", "made-up-token-123456");

    // The error about the database quotes its path, and with that the token and an escape sequence.
    let renamed = world.root.join("shop-\x1b[31mmade-up-token-123456");
    std::fs::rename(&world.repo, &renamed).unwrap();
    world.repo = renamed;
    std::fs::create_dir_all(world.repo.join(".git/pcc/state.db")).unwrap();

    let result = call_tool(&world, "claim_files", json!({ "files": ["README.md"] }));
    assert_has(result["error"]["message"].as_str().unwrap(), "made-up-token-123456");

    let logged = failures(&world).join("\n");
    assert_has(&logged, "mcp: claim_files: cannot use the database");
    assert_has(&logged, "shop-[redacted]");
    assert!(!logged.contains("made-up-token") && !logged.contains('\x1b'), "{logged}");
}

#[test]
fn every_view_tells_a_pass_from_a_failed_check_from_a_crash() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    let task = |name, script, check| {
        world.pcc(&["sandbox", "--name", name, "--task", script, "--check", check])
    };
    task("first", "echo 1 > one", "test -e one").exits(0);
    task("second", "echo 2 > two", "test -e one").exits(1);
    task("third", "echo 3 > three; exit 3", "true").exits(1);
    world.pcc(&["sandbox", "--name", "fourth", "--", "touch", "four"]).exits(0);
    world.sh(&[], &format!("kill -9 $PPID; {}", world.endless())).exits(1);

    let table = world.pcc(&["status"]).exits(0).stdout;
    let json = world.pcc(&["status", "--json"]).exits(0).json();
    let from_mcp = call_tool(&world, "get_parallel_status", json!({}));
    let mut dashboard = Dashboard::open(&world, &[]);
    for (name, phase) in [
        ("first", "passed"),
        ("second", "check_failed"),
        ("third", "failed"),
        ("fourth", "done"),
        ("job", "crashed"),
    ] {
        for report in [&json, &from_mcp] {
            let rows = report["sessions"].as_array().unwrap();
            let row = rows.iter().find(|row| row["name"] == name).unwrap();
            assert_eq!([&row["phase"], &row["state"]], [phase, "ended"], "{name}");
        }

        let shown = format!("{name} {} ", phase.replace('_', " "));
        assert_has(&table.split_whitespace().collect::<Vec<_>>().join(" "), &shown);
        dashboard.wait_for(&shown);
    }
    dashboard.quit();
}

#[test]
fn parallel_ccs_tool_names_can_be_called_but_are_not_listed() {
    let world = World::new();
    let tools = ask_mcp(&world, "tools/list", json!({}));
    let listed: Vec<_> =
        tools["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert!(listed.contains(&&json!("claim_files")));

    for (name, arguments, field, expected) in [
        ("claim_file", json!({ "filePath": "README.md" }), "claimId", json!("1")),
        ("release_file", json!({ "claimId": "1" }), "success", json!(true)),
        ("detect_advanced_conflicts", json!({}), "has_conflicts", json!(false)),
        ("get_auto_fix_suggestions", json!({}), "files", json!([])),
    ] {
        assert!(!listed.contains(&&json!(name)), "{name} is listed");
        assert_eq!(call_tool(&world, name, arguments)[field], expected, "{name}");
    }
}

#[test]
fn mcp_gets_a_runs_output_and_can_leave_a_run_that_outlives_the_server() {
    let world = or_leave_out!(World::on("native"));
    let ended = call_tool(&world, "execute_in_sandbox", json!({ "command": "echo $((6 * 7))out" }));
    assert_eq!(ended["runs"][0]["outcome"], "success");
    assert_has(ended["output"].as_str().unwrap(), "42out");

    let command = "until [ -e /tmp/go ]; do sleep 0.05; done; echo late > file";
    let arguments = json!({ "command": command, "name": "job", "detach": true });
    assert_eq!(call_tool(&world, "execute_in_sandbox", arguments)["runs"][0]["outcome"], "running");
    assert_eq!(world.release()["outcome"], "success");
    assert_eq!(world.show("pcc/job:file"), "late");
}

#[test]
fn detach_reports_early_errors_and_then_leaves_a_batch_to_finish() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    world
        .pcc(&["sandbox", "--detach", "--base", "no-such-commit", "--", "true"])
        .refuses("no-such-commit");

    let args = [
        "sandbox",
        "--detach",
        "--name",
        "job",
        "--task",
        "echo 1 > one",
        "--check",
        "test -e one",
    ];
    world.pcc(&args).exits(0).says("They go on in the background");
    eventually("the check has passed", || {
        let status = world.pcc(&["status", "--json"]).json();
        status["sessions"].as_array().unwrap().iter().any(|row| row["phase"] == "passed")
    });
    assert_eq!(world.show("pcc/job:one"), "1");
}
