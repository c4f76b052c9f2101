//! Converts the lines of `codex exec --json` to events.

use pcc_core::Event;
use pcc_core::terminal::excerpt;
use serde_json::Value;

use super::output::{AgentResult, message_event, tool_output_event};

/// Reads one line. The end of a turn is stored in `result`.
pub fn read(line: &Value, result: &mut Option<AgentResult>) -> Vec<Event> {
    let mut events = Vec::from_iter(main_event(line, result));
    if line["type"] == "item.completed" {
        events.extend(line["item"]["aggregated_output"].as_str().and_then(tool_output_event));
    }
    events
}

fn main_event(line: &Value, result: &mut Option<AgentResult>) -> Option<Event> {
    let item = &line["item"];
    let shorten = |text: &Value| Some(excerpt(text.as_str()?, 200));
    match (line["type"].as_str()?, item["type"].as_str().unwrap_or_default()) {
        ("turn.completed", _) => *result = Some(AgentResult::completed()),
        ("turn.failed", _) => *result = Some(AgentResult::failed(&line["error"]["message"])),
        ("error", _) => return Some(Event::Warning { text: shorten(&line["message"])? }),
        ("item.started", "command_execution") => {
            return Some(Event::Tool {
                name: "Shell".to_owned(),
                detail: shorten(&item["command"])?,
            });
        }
        ("item.completed", "command_execution") if item["status"] == "failed" => {
            return Some(Event::ToolFailed { text: shorten(&item["aggregated_output"])? });
        }
        ("item.completed", "file_change") => {
            return Some(Event::Tool {
                name: "Edit".to_owned(),
                detail: shorten(&item["changes"][0]["path"])?,
            });
        }
        ("item.completed", "agent_message") => return message_event(item["text"].as_str()?),
        ("item.completed", "error") => {
            return Some(Event::Warning { text: shorten(&item["message"])? });
        }
        _ => {}
    }
    None
}
