//! Tells a Claude Code that is stuck from one that is busy.

use std::collections::HashSet;

use serde_json::Value;

/// How many unanswered tool calls are remembered.
const MAX_OPEN_CALLS: usize = 1000;

/// The signs of life in Claude Code's output. Two values are equal if nothing has happened between them.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Liveness {
    events_seen: u64,
    /// Whether a tool or a background task is running, which may well be silent for a long time.
    pub is_running_a_tool: bool,
}

/// Keeps a [`Liveness`] up to date.
#[derive(Default)]
pub struct LivenessTracker {
    events_seen: u64,
    /// The ids of the tool calls that have no result yet.
    open_calls: HashSet<String>,
    has_background_tasks: bool,
}

impl LivenessTracker {
    pub fn record(&mut self, event: &Value) -> Liveness {
        // The API sends pings also while a response makes no progress.
        if event["event"]["type"] != "ping" {
            self.events_seen += 1;
        }
        if event["subtype"] == "background_tasks_changed" {
            self.has_background_tasks =
                event["tasks"].as_array().is_some_and(|tasks| !tasks.is_empty());
        }
        if event["type"] == "user" {
            for block in event["message"]["content"].as_array().into_iter().flatten() {
                self.open_calls.remove(block["tool_use_id"].as_str().unwrap_or_default());
            }
        } else if event["type"] == "result" {
            self.open_calls.clear();
        }
        for block in event["message"]["content"].as_array().into_iter().flatten() {
            if block["type"] == "tool_use"
                && self.open_calls.len() < MAX_OPEN_CALLS
                && let Some(id) = block["id"].as_str()
            {
                self.open_calls.insert(id.chars().take(100).collect());
            }
        }
        Liveness {
            events_seen: self.events_seen,
            is_running_a_tool: self.has_background_tasks || !self.open_calls.is_empty(),
        }
    }
}
