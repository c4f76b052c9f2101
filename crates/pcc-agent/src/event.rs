//! Reads what Claude Code tells a hook, and what that says about the agent. Unknown events and fields are ignored.

use std::path::PathBuf;

use pcc_core::terminal::excerpt;
use pcc_core::{Activity, decode};
use serde::Deserialize;
use serde_json::json;

use crate::tool::{ToolCall, ToolStage};

/// The JSON that Claude Code gives a hook on stdin.
#[derive(Deserialize)]
pub struct HookEvent {
    hook_event_name: String,
    session_id: String,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<PathBuf>,
    /// Why a session started, such as `startup` or `compact`.
    source: Option<String>,
    notification_type: Option<String>,
    /// The text of a notification.
    message: Option<String>,
    /// The id of the subagent that acts, if one does.
    agent_id: Option<String>,
    #[serde(flatten)]
    pub tool: ToolCall,
}

/// Whether an id is safe as a file name and as an argument.
pub fn is_conversation_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=100).contains(&id.len()) && !id.starts_with('-') && id.bytes().all(is_allowed)
}

impl HookEvent {
    /// Parses a hook's input, which may begin with a byte order mark.
    pub fn parse(input: &[u8]) -> Option<Self> {
        decode::json(input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input)).ok()
    }

    /// Returns whether the event comes before or after a tool call, or `None` if it is about no tool.
    pub fn tool_stage(&self) -> Option<ToolStage> {
        match &*self.hook_event_name {
            "PreToolUse" => Some(ToolStage::Before),
            "PostToolUse" => Some(ToolStage::After),
            _ => None,
        }
    }

    /// Returns the files that the event's tool is about to write, or has written.
    pub fn written_files(&self) -> Vec<PathBuf> {
        if self.tool_stage().is_some() { self.tool.written_files() } else { Vec::new() }
    }

    /// Whether a hook's context gets to the model, and to the main agent rather than a passing subagent.
    pub fn reaches_the_agent(&self) -> bool {
        self.agent_id.is_none()
            && (self.tool_stage().is_some()
                || matches!(&*self.hook_event_name, "SessionStart" | "UserPromptSubmit"))
    }

    /// Returns the hook output that adds a text to what the model sees.
    pub fn context_response(&self, text: &str) -> String {
        json!({ "hookSpecificOutput": { "hookEventName": self.hook_event_name, "additionalContext": text } }).to_string()
    }

    /// Returns the hook output that denies the tool call.
    pub fn denial_response(&self, reason: &str) -> String {
        let output = json!({ "hookEventName": self.hook_event_name, "permissionDecision": "deny", "permissionDecisionReason": reason });
        json!({ "hookSpecificOutput": output }).to_string()
    }

    /// Returns the conversation's id, if it is safe to use.
    pub fn conversation(&self) -> Option<&str> {
        if is_conversation_id(&self.session_id) { Some(&self.session_id) } else { None }
    }

    /// Returns what the agent is doing after this event, given what it was doing before, or `None` if the event does
    /// not say.
    pub fn activity(&self, before: Option<Activity>) -> Option<Activity> {
        match &*self.hook_event_name {
            "SessionStart" if self.source.as_deref() == Some("compact") => {
                before.or(Some(Activity::Working))
            }
            "SessionStart" | "Stop" | "StopFailure" => Some(Activity::Idle),
            "PreToolUse" if self.tool.question().is_some() => Some(Activity::NeedsYou),
            // A subagent in the background goes on after the turn has ended.
            "PreToolUse" | "PostToolUse" | "PostToolUseFailure"
                if self.agent_id.is_some() && before == Some(Activity::Idle) =>
            {
                before
            }
            "UserPromptSubmit" | "PreToolUse" | "PostToolUse" | "PostToolUseFailure" => {
                Some(Activity::Working)
            }
            "PermissionRequest" => Some(Activity::NeedsYou),
            "Notification" => match self.notification_type.as_deref() {
                Some("permission_prompt" | "elicitation_dialog") | None => Some(Activity::NeedsYou),
                Some("idle_prompt") => Some(Activity::Idle),
                Some(_) => None,
            },
            "SessionEnd" => Some(Activity::Ended),
            _ => None,
        }
    }

    /// Returns what the agent waits for the user to answer after this event, given what it waited for before.
    pub fn question(&self, before: Option<String>) -> Option<String> {
        let activity_before = before.as_ref().map(|_| Activity::NeedsYou);
        match self.activity(activity_before) {
            None => before,
            // A notification follows the event that has the question itself, and says less.
            Some(Activity::NeedsYou) if self.hook_event_name == "Notification" => {
                before.or_else(|| Some(excerpt(self.message.as_deref()?, 200)))
            }
            Some(Activity::NeedsYou) => {
                self.tool.question().or_else(|| self.tool.request_for_permission())
            }
            Some(_) => None,
        }
    }

    pub fn begins_a_turn(&self) -> bool {
        self.hook_event_name == "UserPromptSubmit"
    }

    pub fn ends_a_turn(&self) -> bool {
        matches!(&*self.hook_event_name, "Stop" | "StopFailure" | "SessionEnd")
    }
}
