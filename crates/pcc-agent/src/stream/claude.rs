//! Converts the lines of Claude Code's `stream-json` output to events.

use pcc_core::Event;
use pcc_core::terminal::excerpt;
use serde_json::Value;

use super::denials::result_text;
use super::output::{AgentResult, message_event, tool_output_event};
use crate::tool::main_argument;

/// Reads one line. `workspace` is removed from the start of paths, and a `result` line is stored in `result`.
pub fn read(line: Value, workspace: &str, result: &mut Option<AgentResult>) -> Vec<Event> {
    let text = |key: &str| excerpt(line[key].as_str().unwrap_or("?"), 80);
    match (line["type"].as_str(), line["subtype"].as_str()) {
        (Some(role @ ("assistant" | "user")), _) => {
            let blocks = line["message"]["content"].as_array().into_iter().flatten();
            let has_run_a_command = line["tool_use_result"]["stdout"].is_string();
            let mut events = Vec::new();
            for block in blocks {
                events.extend(read_block(block, role, workspace));
                if block["type"] == "tool_result"
                    && (has_run_a_command || block["is_error"] == true)
                {
                    events.extend(tool_output_event(result_text(block)));
                }
            }
            events
        }
        (Some("system"), Some("init")) => {
            let version = text("claude_code_version");
            let model = text("model");
            let mut events =
                vec![Event::Note { text: format!("Claude Code {version} on {model}") }];
            if line["permissionMode"].as_str().is_some_and(|mode| mode != "bypassPermissions") {
                let text = "Claude Code's settings forbid skipping permissions, so its usual tools are allowed by name";
                events.push(Event::Warning { text: text.to_owned() });
            }
            events
        }
        (Some("system"), Some("api_retry")) => {
            let error = text("error");
            let attempt = line["attempt"].as_u64().unwrap_or(0);
            let max_retries = line["max_retries"].as_u64().unwrap_or(0);
            vec![Event::Warning {
                text: format!("model API: {error}; retry {attempt} of {max_retries}"),
            }]
        }
        (Some("result"), _) => {
            *result = serde_json::from_value(line).ok();
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// Converts one block of a message: text, a tool call, or the result of one.
fn read_block(block: &Value, role: &str, workspace: &str) -> Option<Event> {
    match block["type"].as_str()? {
        "text" if role == "assistant" => message_event(block["text"].as_str()?),
        "tool_use" => {
            let detail = main_argument(&block["input"]);
            let detail = excerpt(detail.strip_prefix(workspace).unwrap_or(detail), 200);
            Some(Event::Tool { name: excerpt(block["name"].as_str()?, 60), detail })
        }
        "tool_result" if block["is_error"] == true => {
            let text = result_text(block);
            // This is what Claude Code tells its model after an interrupt.
            if text.starts_with("The user doesn't want to proceed") {
                return None;
            }
            let first_lines: Vec<&str> =
                text.lines().filter(|line| !line.trim().is_empty()).take(2).collect();
            Some(Event::ToolFailed { text: excerpt(&first_lines.join(": "), 200) })
        }
        _ => None,
    }
}
