//! Writes the lines of Claude Code's `stream-json` input. Whatever is written there counts as the user's own words.

use serde_json::json;

/// Returns the line with a run's prompt, which may be one of Claude Code's slash commands.
pub fn prompt_line(text: &str) -> String {
    format!("{}\n", json!({ "type": "user", "message": { "role": "user", "content": text } }))
}

/// Returns the line with a later message. Claude Code repeats `id`, a UUID, once the message is in the conversation.
pub fn message_line(id: &str, text: &str) -> String {
    let mut line =
        json!({ "type": "user", "uuid": id, "message": { "role": "user", "content": text } });
    if text.starts_with('/') {
        // Otherwise "/clear the cache first" would be run as a command, and would erase the conversation.
        line["client_composed"] = true.into();
    }
    format!("{line}\n")
}

/// Returns the line that stops the present response or tool call, as Esc does at a terminal.
pub fn interrupt_line(id: &str) -> String {
    let request = json!({ "subtype": "interrupt" });
    format!("{}\n", json!({ "type": "control_request", "request_id": id, "request": request }))
}
