//! Compares the MCP tools and their schemas, as the server lists them, with their record.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::record;
use crate::support::World;

/// Starts the MCP server, and returns its answer to `tools/list`.
fn tools(world: &World) -> Vec<Value> {
    let mut command = world.command("git-pcc");
    let mut server =
        command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    let lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut answers = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let listed = answers.find(|answer| answer["id"] == 2).unwrap();
    server.wait().unwrap();
    listed["result"]["tools"].as_array().unwrap().clone()
}

/// Adds the facts of a JSON schema to `all`. Each alternative is a fact of its own, so that a new
/// one counts as an addition and not as a change.
fn add_facts(path: &str, schema: &Value, all: &mut BTreeSet<String>) {
    for (keyword, value) in schema.as_object().unwrap() {
        let alternatives = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        match keyword.as_str() {
            "description" | "required" => {}
            "properties" => {
                // The required fields are a single fact, since requiring one more is a break too.
                let required = schema.get("required").cloned().unwrap_or(json!([]));
                all.insert(format!("{path} requires {required}"));
                for (name, field) in value.as_object().unwrap() {
                    add_facts(&format!("{path}.{name}"), field, all);
                }
            }
            "items" => add_facts(&format!("{path}[]"), value, all),
            "anyOf" | "oneOf" => {
                for alternative in alternatives {
                    add_facts(path, alternative, all);
                }
            }
            "type" | "enum" => {
                for alternative in alternatives {
                    all.insert(format!("{path} {keyword} {alternative}"));
                }
            }
            _ => {
                all.insert(format!("{path} {keyword} {value}"));
            }
        }
    }
}

#[test]
fn every_tool_and_argument_is_as_recorded() {
    let mut all = BTreeSet::new();
    for tool in tools(&World::new()) {
        let name = tool["name"].as_str().unwrap();
        all.insert(format!("{name} only reads: {}", tool["annotations"]["readOnlyHint"]));
        add_facts(name, &tool["inputSchema"], &mut all);
    }
    record::check("mcp", &all);
}
