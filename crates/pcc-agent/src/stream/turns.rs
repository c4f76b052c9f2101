//! Follows the turns of Claude Code's conversation: whether one is under way, and which messages they have taken in.

use serde_json::Value;

/// How many ids of messages are remembered. The sandbox chooses them, so there could be any number.
const MAX_MESSAGE_IDS: usize = 1000;

/// Where Claude Code's conversation stands.
#[derive(Clone, Default)]
pub struct Turns {
    pub has_begun: bool,
    /// Whether the last turn has its result, and no other has begun.
    pub is_between_turns: bool,
    pub background: Background,
    /// The ids of the last messages from stdin that have entered the conversation.
    pub message_ids: Vec<String>,
}

/// What Claude Code has running in the background.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Background {
    #[default]
    Nothing,
    OnlyCommands,
    /// A subagent or the like, whose end begins another turn.
    Agents,
}

impl Turns {
    /// Whether Claude Code has given its answer, and stays only for commands in the background.
    pub fn is_lingering(&self) -> bool {
        self.is_between_turns && self.background == Background::OnlyCommands
    }

    pub(super) fn record(&mut self, event: &Value) {
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant" | "user"), _) | (Some("system"), Some("init")) => {
                self.has_begun = true;
                self.is_between_turns = false;
            }
            (Some("system"), Some("background_tasks_changed")) => {
                let tasks = event["tasks"].as_array().map(Vec::as_slice).unwrap_or_default();
                self.background = match tasks {
                    [] => Background::Nothing,
                    _ if tasks.iter().all(|task| task["task_type"] == "local_bash") => {
                        Background::OnlyCommands
                    }
                    _ => Background::Agents,
                };
            }
            (Some("result"), _) => self.is_between_turns = true,
            _ => {}
        }

        if event["isReplay"] == true
            && let Some(id) = event["uuid"].as_str()
        {
            if self.message_ids.len() == MAX_MESSAGE_IDS {
                self.message_ids.remove(0);
            }
            self.message_ids.push(id.chars().take(100).collect());
        }
    }
}
