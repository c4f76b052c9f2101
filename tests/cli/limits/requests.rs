//! Tests the limits on what agents on the host send, and on what GitHub answers.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{MIB, command, nested, pcc_with_input_file, pcc_with_memory_cap, write_sparse_file};
use crate::claims::DB;
use crate::support::http::{Response, Server};
use crate::support::{World, assert_has};

#[test]
fn a_claim_is_refused_for_its_length_its_braces_or_its_number() {
    let world = World::new();
    write_sparse_file(&world, "huge.rs", 4096 * MIB);
    for (target, cause) in [
        ("a".repeat(1001), "longer than 1,000 bytes"),
        ("{a,b}".repeat(190), "cannot be claimed"),
        ("{a,b}".repeat(6) + &"*a".repeat(100), "more than 8,000 characters"),
        ("huge.rs::main".to_owned(), "over 8 MiB"),
    ] {
        pcc_with_memory_cap(&world, &["claim", &target]).refuses(cause);
    }
    pcc_with_memory_cap(&world, &["claim", "a", "-m", &"a".repeat(1001)])
        .refuses("1,000 characters");
    pcc_with_memory_cap(&world, &[&["claim"][..], &vec!["a"; 50_001]].concat())
        .refuses("50000 claims");
    assert_eq!(world.pcc(&["claims", "--json"]).json()["claims"], json!([]));
}

/// Returns a world in which another session has claimed `Store::open`, and a function that gives
/// the hook's answer to an edit there.
fn claimed() -> (World, impl Fn(&World, &str) -> String) {
    let world = World::new();
    world.commit("db.rs", DB);
    world.session("holder", "git pcc claim -x db.rs::open");
    let answer = |world: &World, fields: &str| {
        let start = r#""hook_event_name":"PreToolUse","session_id":"a","tool_name":"Edit""#;
        let cwd = json!(world.repo);
        let input = format!(r#"{{"file_path":"db.rs",{fields}}}"#);
        world.write("../event", format!(r#"{{{start},"cwd":{cwd},"tool_input":{input}}}"#));
        let run = pcc_with_input_file(world, &["hook", "claude"], "../event").exits(0);
        assert_eq!(run.stderr, "");
        run.stdout
    };
    (world, answer)
}

#[test]
fn a_hook_lets_pass_an_event_that_is_too_large_deep_or_full() {
    let (world, answer) = claimed();
    let with = |more: &str| {
        answer(&world, &format!(r#""old_string":" 1","new_string":" 3","more":{more}"#))
    };
    assert_has(&with(&format!("[{}0]", "0,".repeat(190_000))), "deny");
    assert_eq!(with(&format!("[{}0]", "[0],".repeat(4 << 20))), "");
    assert_eq!(with(&nested(100_000)), "");
    assert_eq!(pcc_with_input_file(&world, &["hook", "claude"], "/dev/zero").exits(0).all(), "");
}

#[test]
fn an_edit_too_large_to_work_out_counts_as_one_of_the_whole_file() {
    let (world, answer) = claimed();
    let edits = |count, new: &str| {
        let edit = json!({ "old_string": "2", "new_string": new, "replace_all": true });
        answer(&world, &format!(r#""edits":{}"#, json!(vec![edit; count])))
    };
    assert!(!edits(100, "2").contains("deny"));
    assert_has(&edits(101, "2"), "deny");
    // The edited text would take a thousand gigabytes.
    assert_has(&edits(4, &"2".repeat(1000)), "deny");
}

#[test]
fn the_mcp_server_refuses_a_long_request_and_answers_the_next() {
    let world = World::new();
    let mut server =
        command(&world, &["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |id: u8, method: &str, params: &str| {
        let line =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        input.write_all((line + "\n").as_bytes()).unwrap();
        let answer: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        assert_eq!(answer["id"], id, "{answer}");
        answer
    };
    let client = r#""capabilities":{},"clientInfo":{"name":"a","version":"1"}"#;
    ask(1, "initialize", &format!(r#"{{"protocolVersion":"2025-06-18",{client}}}"#));
    let claim = |files| format!(r#"{{"name":"claim_files","arguments":{{"files":[{files}"a"]}}}}"#);

    let refused = ask(2, "tools/call", &claim("[0],".repeat(3 << 20)));

    assert_eq!(refused["error"]["code"], -32600);
    assert_eq!(ask(3, "tools/call", &claim(String::new()))["result"]["isError"], false);
    drop(input);
    assert!(server.wait().unwrap().success());
}

#[test]
fn a_huge_answer_from_github_is_refused() {
    let mut world = World::new();
    world.github();
    let server = Server::start(|_| Response::new(200, "application/json", " ".repeat(33 << 20)));
    world.git(&["config", "pcc.github.api", &format!("{}/api/v3", server.url())]);
    world.session("one", "echo a > a; git add a; git commit -qm A");
    let run = pcc_with_memory_cap(&world, &["pr", "one"]).says("larger than 32 MiB");
    assert_ne!(run.code, 0);
}
