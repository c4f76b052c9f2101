//! The MCP tools and their schemas, as the server lists them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::record;
use crate::support::World;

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
    let listed = answers.find(|it| it["id"] == 2).unwrap();
    server.wait().unwrap();
    listed["result"]["tools"].as_array().unwrap().clone()
}

/// An alternative is a fact of its own, so that one more is an addition.
fn facts(place: &str, schema: &Value, all: &mut BTreeSet<String>) {
    for (keyword, value) in schema.as_object().unwrap() {
        let each = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        match keyword.as_str() {
            "description" | "required" => {}
            "properties" => {
                // In one fact, since one more of them is a break too.
                all.insert(format!(
                    "{place} requires {}",
                    schema.get("required").unwrap_or(&json!([]))
                ));
                let fields = value.as_object().unwrap().iter();
                fields.for_each(|(name, it)| facts(&format!("{place}.{name}"), it, all));
            }
            "items" => facts(&format!("{place}[]"), value, all),
            "anyOf" | "oneOf" => each.iter().for_each(|it| facts(place, it, all)),
            "type" | "enum" => all.extend(each.iter().map(|it| format!("{place} {keyword} {it}"))),
            _ => drop(all.insert(format!("{place} {keyword} {value}"))),
        }
    }
}

#[test]
fn every_tool_and_argument_is_as_recorded() {
    let mut all = BTreeSet::new();
    for tool in tools(&World::new()) {
        let name = tool["name"].as_str().unwrap();
        all.insert(format!("{name} only reads: {}", tool["annotations"]["readOnlyHint"]));
        facts(name, &tool["inputSchema"], &mut all);
    }
    record::check("mcp", &all);
}
