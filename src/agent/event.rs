//! What Claude Code tells a hook, and what that says of the agent. Unknown events and fields are passed over.

use std::path::PathBuf;

use serde::Deserialize;

use crate::model::Activity;

#[derive(Deserialize)]
pub struct Event {
    hook_event_name: String,
    session_id: String,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<PathBuf>,
    source: Option<String>,
    notification_type: Option<String>,
    /// Set when a subagent acts.
    agent_id: Option<String>,
}

/// Whether an id is safe as a file name and as an argument.
pub fn is_conversation_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=100).contains(&id.len()) && !id.starts_with('-') && id.bytes().all(is_allowed)
}

impl Event {
    pub fn conversation(&self) -> Option<&str> {
        is_conversation_id(&self.session_id).then_some(&self.session_id)
    }

    /// `None` for an event that says nothing of it.
    pub fn activity(&self, before: Option<Activity>) -> Option<Activity> {
        match &*self.hook_event_name {
            "SessionStart" if self.source.as_deref() == Some("compact") => {
                before.or(Some(Activity::Working))
            }
            "SessionStart" | "Stop" | "StopFailure" => Some(Activity::Idle),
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

    pub fn ends_a_turn(&self) -> bool {
        matches!(&*self.hook_event_name, "Stop" | "StopFailure" | "SessionEnd")
    }
}
