//! Tracks which of Claude Code's tool calls its permission settings or hooks denied. Claude Code reports success even
//! when that kept it from doing any work.

use std::collections::HashMap;

use pcc_core::terminal::excerpt;
use serde_json::Value;

const EDITING_TOOLS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
const SHELL_TOOL: &str = "Bash";
/// How many calls are remembered, so that endless output cannot fill the memory.
const MAX_CALLS: usize = 10_000;

/// A tool call that ended with an error.
struct FailedCall {
    tool: String,
    message: String,
    /// How many results came before this one.
    position: usize,
    /// Whether the call was denied, rather than having failed by itself.
    is_denial: bool,
}

/// The tool calls of one run, as far as they show whether the agent was allowed to work.
#[derive(Default)]
pub struct Denials {
    /// The tool of each call that has no result yet, by the call's id.
    pending: HashMap<String, String>,
    /// The calls that failed, by their ids.
    failures: HashMap<String, FailedCall>,
    result_count: usize,
    has_any_success: bool,
    has_edited: bool,
    has_run_a_command: bool,
    /// Whether the agent has no tool that can change files.
    lacks_tools: bool,
}

fn can_change_files(tool: &str) -> bool {
    tool == SHELL_TOOL || EDITING_TOOLS.contains(&tool)
}

/// Returns a text field of an object, cut short so that hostile output cannot fill the memory.
fn short_field(value: &Value, key: &str) -> String {
    excerpt(value[key].as_str().unwrap_or_default(), 100)
}

impl Denials {
    /// Reads the list of tools in the `init` event. A tool that the settings deny outright is not in it.
    pub fn record_available_tools(&mut self, tools: &Value) {
        self.lacks_tools = tools
            .as_array()
            .is_some_and(|tools| !tools.iter().filter_map(Value::as_str).any(can_change_files));
    }

    /// Reads a block of a message, which may be a tool call or its result.
    pub fn record_block(&mut self, block: &Value) {
        if block["type"] == "tool_use" && self.pending.len() < MAX_CALLS {
            self.pending.insert(short_field(block, "id"), short_field(block, "name"));
        } else if block["type"] == "tool_result" {
            self.record_result(block);
        }
    }

    fn record_result(&mut self, block: &Value) {
        let id = short_field(block, "tool_use_id");
        let Some(tool) = self.pending.remove(&id) else { return };
        let position = self.result_count;
        self.result_count += 1;
        if block["is_error"] != true {
            self.has_any_success = true;
            self.has_edited |= EDITING_TOOLS.contains(&tool.as_str());
            self.has_run_a_command |= tool == SHELL_TOOL;
            return;
        }
        let text = result_text(block);
        // git-pcc's own hook denies an edit to what another session has claimed, and that is no fault.
        let is_a_claim = text.starts_with("git-pcc: ") || text.contains("hook error: git-pcc: ");
        // Claude Code's tool for questions needs a terminal, but the question reaches the user all the same.
        if is_a_claim || tool == "AskUserQuestion" || self.failures.len() >= MAX_CALLS {
            return;
        }
        let is_denial = text.contains("is disabled for this session");
        self.failures
            .insert(id, FailedCall { tool, message: excerpt(text, 120), position, is_denial });
    }

    /// Reads the `permission_denials` of a `result` event.
    pub fn record_denials(&mut self, denied: &Value) {
        for call in denied.as_array().into_iter().flatten() {
            if let Some(failure) = self.failures.get_mut(&short_field(call, "tool_use_id")) {
                failure.is_denial = true;
            }
        }
    }

    /// Says why the agent could not work, if a denial kept it from working. An agent that found another way, or that
    /// had already edited files when something such as `git push` was denied, has worked.
    pub fn blocking_denial(&self) -> Option<String> {
        if self.lacks_tools {
            return Some("Claude Code's settings deny Bash, Edit and Write".to_owned());
        }
        self.describe_first(|denial| {
            if can_change_files(&denial.tool) {
                !self.has_run_a_command
            } else {
                !self.has_any_success
            }
        })
    }

    /// Describes the first edit that was denied, if none succeeded. A shell command may have made it instead.
    pub fn denied_edit(&self) -> Option<String> {
        self.describe_first(|denial| EDITING_TOOLS.contains(&denial.tool.as_str()))
    }

    fn describe_first(&self, is_relevant: impl Fn(&FailedCall) -> bool) -> Option<String> {
        if self.has_edited {
            return None;
        }
        let denials = self.failures.values().filter(|call| call.is_denial && is_relevant(call));
        let first = denials.min_by_key(|call| call.position)?;
        Some(format!(
            "Claude Code's settings denied {}, so it could not do its work: {}",
            first.tool, first.message
        ))
    }
}

/// Returns the text of a tool's result, without the tags around an error.
pub fn result_text(block: &Value) -> &str {
    let content = &block["content"];
    let text = content.as_str().or_else(|| content[0]["text"].as_str()).unwrap_or("");
    text.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>")
}
