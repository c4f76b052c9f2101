//! The forms into which every agent's output is converted: its messages, and its final result.

use pcc_core::Event;
use serde::Deserialize;
use serde_json::Value;

/// How many characters of one message of the agent are kept.
pub const MAX_MESSAGE_CHARS: usize = 16 * 1024;
/// How many bytes of the end of one command's output are kept.
const MAX_TOOL_OUTPUT_BYTES: usize = 16 * 1024;

/// Returns the event for something that the agent said, unless that is blank.
pub fn message_event(text: &str) -> Option<Event> {
    let text: String = text.trim().chars().take(MAX_MESSAGE_CHARS).collect();
    if text.is_empty() { None } else { Some(Event::Said { text }) }
}

/// Returns the event with the end of what a command has printed, unless that is blank.
pub fn tool_output_event(text: &str) -> Option<Event> {
    let text = text.trim_end();
    match text.ceil_char_boundary(text.len().saturating_sub(MAX_TOOL_OUTPUT_BYTES)) {
        _ if text.is_empty() => None,
        0 => Some(Event::ToolOutput { text: text.to_owned() }),
        start => Some(Event::ToolOutput { text: format!("…{}", &text[start..]) }),
    }
}

/// Claude Code's `result` event, or another agent's ending in the same terms.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AgentResult {
    pub(super) is_error: bool,
    pub(super) terminal_reason: Option<String>,
    pub(super) stop_reason: Option<String>,
    pub(super) api_error_status: Option<u16>,
    /// The agent's last answer, or the text of its error.
    pub(super) result: Option<String>,
    pub(super) errors: Vec<String>,
    /// The cost of the whole conversation, which includes earlier runs if it was resumed.
    pub total_cost_usd: Option<f64>,
}

impl AgentResult {
    pub(super) fn completed() -> Self {
        Self { terminal_reason: Some("completed".to_owned()), ..Self::default() }
    }

    pub(super) fn failed(message: &Value) -> Self {
        Self { is_error: true, result: message.as_str().map(str::to_owned), ..Self::default() }
    }
}
