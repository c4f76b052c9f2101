//! Converts the lines of Gemini CLI's `stream-json` output to events.

use pcc_core::Event;
use pcc_core::terminal::excerpt;
use serde_json::Value;

use super::output::{AgentResult, MAX_MESSAGE_CHARS, message_event, tool_output_event};

/// Reads one line. The agent's messages come in small pieces, which are collected in `pending_message` until something
/// else happens. The last line is stored in `result`.
pub fn read(
    line: &Value,
    pending_message: &mut String,
    result: &mut Option<AgentResult>,
) -> Vec<Event> {
    let shorten = |text: &Value| excerpt(text.as_str().unwrap_or_default(), 200);
    let next = match line["type"].as_str().unwrap_or_default() {
        "message" => {
            let is_wanted =
                line["role"] == "assistant" && pending_message.len() < MAX_MESSAGE_CHARS;
            if is_wanted && let Some(content) = line["content"].as_str() {
                pending_message.push_str(content);
            }
            return Vec::new();
        }
        "tool_use" => {
            let detail = ["command", "file_path", "pattern", "query"]
                .iter()
                .find_map(|key| line["parameters"].get(key));
            Some(Event::Tool {
                name: shorten(&line["tool_name"]),
                detail: detail.map(shorten).unwrap_or_default(),
            })
        }
        "tool_result" if line["status"] == "error" => {
            Some(Event::ToolFailed { text: shorten(&line["error"]["message"]) })
        }
        "tool_result" => line["output"].as_str().and_then(tool_output_event),
        "error" => Some(Event::Warning { text: shorten(&line["message"]) }),
        "result" => {
            let is_done = line["status"] == "success";
            *result = Some(if is_done {
                AgentResult::completed()
            } else {
                AgentResult::failed(&line["error"]["message"])
            });
            None
        }
        _ => None,
    };
    message_event(&std::mem::take(pending_message)).into_iter().chain(next).collect()
}
