//! Every MCP tool, called by the official Python client.

use std::path::Path;

use serde_json::{Value, json};

use crate::claims::DB;
use crate::support::{Finished, World, needs};

/// Each call is a tool, its arguments, a JSON pointer into its result, and what must be there.
pub fn call(world: &World, dir: &Path, calls: &[(&str, Value, &str, Value)]) -> Option<Value> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let library = root.join("target/test-tools/mcp");
    needs::from_setup("mcp-client", || library.exists()).then_some(())?;
    let python = Finished::of(
        std::process::Command::new("python3").args(["-c", "import sys; print(sys.executable)"]),
    )
    .exits(0)
    .stdout;
    let asked =
        Value::from_iter(calls.iter().map(|(name, arguments, ..)| json!([name, arguments])));
    let mut client = world.command(python.trim());
    let report = Finished::of(
        client
            .current_dir(dir)
            .env("PYTHONPATH", library)
            .arg(root.join("tests/cli/mcp_client.py"))
            .arg(asked.to_string()),
    )
    .exits(0)
    .json();
    for (at, (name, _, pointer, wanted)) in calls.iter().enumerate() {
        assert_eq!(
            report["results"][at].pointer(pointer),
            Some(wanted),
            "{name}: {:#}",
            report["results"][at]
        );
    }
    Some(report["tools"].clone())
}

#[test]
fn each_tool_works_under_its_own_and_parallel_ccs_names() {
    let world = or_leave_out!(World::on("native"));
    world.commit("src/db.rs", DB);
    let a =
        world.session("a", "echo 'fn a() {}' >> src/db.rs; echo a > README.md; git commit -qam A");
    world.session(
        "b",
        "git pcc claim -x src/db.rs::close -m closing; echo 1 > b; git add b; git commit -qm B",
    );
    world.session("done", "echo 1 > done; git add done; git commit -qm Done");
    world.shell(&world.repo, "git merge -q pcc/done; echo 'fn m() {}' >> src/db.rs; echo m > README.md; git commit -qam M");
    let branches = json!({ "currentBranch": "pcc/a", "targetBranch": "main" });
    let calls = [
        ("get_my_session", json!({}), "/sessions/0/name", json!("a")),
        (
            "get_parallel_status",
            json!({ "repo_path": world.repo }),
            "/sessions/1/is_current",
            json!(true),
        ),
        (
            "claim_files",
            json!({ "files": ["src/db.rs::open"], "mode": "exclusive", "reason": null }),
            "/claims/0/symbol",
            json!("Store::open"),
        ),
        ("claim_files", json!({ "files": ["src"] }), "/conflicts/0/reason", json!("closing")),
        ("claim_files", json!({ "files": "src" }), "/is_error", json!(true)),
        (
            "claim_files",
            json!({ "files": ["src"], "repo_path": ["../other"] }),
            "/is_error",
            json!(true),
        ),
        (
            "claim_file",
            json!({ "filePath": "README.md", "mode": "SHARED", "reason": "docs", "ttlHours": 1 }),
            "/claimId",
            json!("3"),
        ),
        ("list_file_claims", json!({}), "/claims/0/mode", json!("advisory")),
        ("check_file_conflicts", json!({ "files": ["src/db.rs"] }), "/free", json!(false)),
        ("release_file", json!({ "claimId": "1" }), "/success", json!(false)),
        ("release_file", json!({ "claimId": "3" }), "/success", json!(true)),
        ("release_files", json!({ "file": "other" }), "/is_error", json!(true)),
        ("release_files", json!({}), "/released/0/symbol", json!("Store::open")),
        ("notify_when_merged", json!({ "branch": "b" }), "/merged", json!(false)),
        (
            "check_merge_status",
            json!({ "branch": "pcc/done" }),
            "/merge/how",
            json!("fast_forward"),
        ),
        ("get_merge_events", json!({ "limit": 5 }), "/merges/0/session", json!("done")),
        ("send_message", json!({ "to": "b", "text": "hello" }), "/to", json!(["b"])),
        (
            "propose_task",
            json!({ "prompt": "Close the store" }),
            "/tasks/0/proposed_by",
            json!("a"),
        ),
        ("list_tasks", json!({}), "/tasks/0/task", json!("Close the store")),
        ("check_conflicts", json!({}), "/resolvable/0/path", json!("src/db.rs")),
        ("detect_advanced_conflicts", branches, "/conflicts/0/path", json!("README.md")),
        (
            "rebase_assist",
            json!({ "targetBranch": "main", "checkOnly": true }),
            "/sessions/0/outcome",
            json!("conflict"),
        ),
        ("rebase_assist", json!({}), "/sessions/0/outcome", json!("stopped")),
        (
            "suggest_conflict_resolution",
            json!({ "conflictingFiles": ["README.md"] }),
            "/files/0/hunks/0/suggestions/0/text",
            json!("m\n"),
        ),
        ("get_auto_fix_suggestions", json!({ "filePath": "src/db.rs" }), "/files", json!([])),
        (
            "apply_auto_fix",
            json!({ "minConfidence": 0, "continue": true }),
            "/operation",
            Value::Null,
        ),
        (
            "conflict_history",
            json!({ "files": ["README.md"] }),
            "/history/0/strategy",
            json!("take_ours"),
        ),
        (
            "execute_in_sandbox",
            json!({ "command": "tail -n 1 src/db.rs; touch made", "name": "try" }),
            "/runs/0/diffstat/files",
            json!(1),
        ),
    ];
    let tools = or_leave_out!(call(&world, &a, &calls));
    assert!(
        tools.as_object().unwrap().keys().all(|tool| calls.iter().any(|(name, ..)| name == tool))
    );
    assert_eq!(
        (&tools["claim_files"]["required"], &tools["claim_files"]["properties"]["files"]["type"]),
        (&json!(["files"]), &json!("array"))
    );
}

#[test]
fn a_command_reaches_the_model_only_when_that_is_asked_for() {
    let mut world = or_leave_out!(World::on("native"));
    world.use_model(&crate::support::http::Server::saying("unused"));
    let command = "printenv ANTHROPIC_API_KEY";
    let outcome = "/runs/0/outcome";
    let asked = json!({ "command": command, "allow_model": true });
    let calls = [
        ("execute_in_sandbox", json!({ "command": command }), outcome, json!("failed")),
        ("execute_in_sandbox", asked, outcome, json!("success")),
    ];
    or_leave_out!(call(&world, &world.repo, &calls));
}
