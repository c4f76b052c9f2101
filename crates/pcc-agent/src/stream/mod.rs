//! Reads an agent's JSON output, and judges how the agent ended. Whatever it does not know is ignored. There is a
//! module for each agent's format.

mod api_errors;
mod claude;
mod codex;
mod denials;
mod gemini;
mod liveness;
mod output;
mod turns;

use pcc_core::terminal::excerpt;
use pcc_core::{Event, Interruption, Outcome, decode};
use serde_json::Value;
use tokio::sync::watch;

use crate::{Agent, question};
use api_errors::ApiErrors;
use denials::Denials;
pub use liveness::Liveness;
use liveness::LivenessTracker;
pub use output::AgentResult;
pub(crate) use output::MAX_MESSAGE_CHARS;
pub use turns::{Background, Turns};

/// For how many earlier turns of one run the closing words are kept.
const MAX_EARLIER_TURNS: usize = 10;

/// Reads the output of one agent, line by line.
#[derive(Default)]
pub struct OutputReader {
    agent: Agent,
    /// The start of a message that Gemini CLI is still sending.
    pending_message: String,
    /// The workspace's path, with a slash at its end. It is removed from paths, to keep them short.
    workspace: String,
    /// The agent's last result. A background task can make one process give several.
    pub last_result: Option<AgentResult>,
    denials: Denials,
    api_errors: ApiErrors,
    liveness_tracker: LivenessTracker,
    liveness: watch::Sender<Liveness>,
    turns: watch::Sender<Turns>,
    /// What the agent has asked with a tool, or at the end of an earlier turn. A message that arrives later may be about
    /// something else, so it does not count as the answer.
    pub question: Option<String>,
    /// The last words of the turns after which a message has made the agent go on.
    pub earlier_closing_words: Vec<String>,
}

impl OutputReader {
    pub fn new(agent: Agent, workspace: &std::path::Path) -> Self {
        Self { agent, workspace: format!("{}/", workspace.display()), ..Self::default() }
    }

    /// Converts one line to events. A line that is not JSON is shown as the agent's stderr.
    pub fn read_line(&mut self, line: &str) -> Vec<Event> {
        let Ok(event) = decode::json::<Value>(line.as_bytes()) else {
            return vec![Event::Stderr { text: excerpt(line, 500) + "\n" }];
        };
        match self.agent {
            Agent::Codex => codex::read(&event, &mut self.last_result),
            Agent::Gemini => gemini::read(&event, &mut self.pending_message, &mut self.last_result),
            _ => {
                self.track_claude_state(&event);
                self.api_errors.record(&event);
                self.liveness.send_replace(self.liveness_tracker.record(&event));
                claude::read(event, &self.workspace, &mut self.last_result)
            }
        }
    }

    /// Returns a channel with the state of Claude Code's conversation.
    pub fn watch_turns(&self) -> watch::Receiver<Turns> {
        self.turns.subscribe()
    }

    /// Returns a channel whose value changes with each sign of life from Claude Code.
    pub fn watch_liveness(&self) -> watch::Receiver<Liveness> {
        self.liveness.subscribe()
    }

    /// Returns the trouble at the model API on which Claude Code ended, and when that will be over if it is known.
    pub fn interruption(&self) -> Option<(Interruption, Option<jiff::Timestamp>)> {
        self.api_errors.interruption(self.last_result.as_ref()?)
    }

    /// Says why Claude Code's settings kept it from working, if they did.
    pub fn blocking_denial(&self) -> Option<String> {
        self.denials.blocking_denial()
    }

    /// Says why Claude Code could not edit any file with its own tools, if its settings denied that.
    pub fn denied_edit(&self) -> Option<String> {
        self.denials.denied_edit()
    }

    fn keep_closing_words(&mut self) {
        let finished = self.last_result.as_ref().filter(|result| !result.is_error);
        let words = finished.and_then(|result| output::message_event(result.result.as_ref()?));
        let Some(Event::Said { text }) = words else { return };
        self.question = self.question.take().or_else(|| question::find(&text));
        if !self.earlier_closing_words.contains(&text)
            && self.earlier_closing_words.len() < MAX_EARLIER_TURNS
        {
            self.earlier_closing_words.push(text);
        }
    }

    /// Follows Claude Code's turns, questions and denied tool calls.
    fn track_claude_state(&mut self, event: &Value) {
        self.turns.send_modify(|turns| turns.record(event));
        if event["isReplay"] == true {
            self.keep_closing_words();
        }
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant" | "user"), _) => {
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    self.denials.record_block(block);
                    let tool = block["name"].as_str().unwrap_or_default();
                    if let Some(asked) = question::in_tool_call(tool, &block["input"]) {
                        self.question = Some(asked);
                    }
                }
            }
            (Some("system"), Some("init")) => self.denials.record_available_tools(&event["tools"]),
            (Some("result"), _) => self.denials.record_denials(&event["permission_denials"]),
            _ => {}
        }
    }
}

/// Decides how an agent ended, and returns the outcome with its explanation. The exit status alone misleads: it is 0
/// after an interrupt, and after a prompt that a hook blocked.
pub fn outcome_of(exit_code: i32, reader: &OutputReader) -> (Outcome, Option<String>) {
    let title = reader.agent.display_name();
    let Some(result) = &reader.last_result else {
        return (
            Outcome::Crashed,
            Some(format!("{title} ended with status {exit_code} and no result")),
        );
    };
    let message = result.result.as_ref().or(result.errors.first()).filter(|text| !text.is_empty());
    // The cause is often on a later line, as for a prompt that a hook has blocked.
    let message =
        message.map(|text| excerpt(&text.split_whitespace().collect::<Vec<_>>().join(" "), 300));
    match (result.terminal_reason.as_deref(), result.is_error, exit_code) {
        (Some("completed"), false, 0) => match reader.blocking_denial() {
            Some(obstacle) => (Outcome::Failed, Some(excerpt(&obstacle, 300))),
            None => (Outcome::Success, None),
        },
        (Some("completed"), false, _) => (
            Outcome::Crashed,
            Some(format!("{title} ended with status {exit_code} after its last result")),
        ),
        (Some("max_turns"), ..) => (Outcome::MaxTurns, message),
        (Some("budget_exhausted"), ..) => (Outcome::OverBudget, message),
        (Some("api_error"), ..) if matches!(result.api_error_status, Some(401 | 403)) => {
            (Outcome::AuthFailed, message)
        }
        (Some("api_error"), ..) => (Outcome::ApiError, message),
        (Some("aborted_tools" | "aborted_streaming"), ..) => (Outcome::Interrupted, None),
        (None, false, _) => (
            Outcome::Failed,
            message.or(Some(
                "Claude Code took no turn; a hook may have blocked the prompt".to_owned(),
            )),
        ),
        (reason, ..) => (Outcome::Failed, message.or(reason.map(|reason| excerpt(reason, 80)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(exit_code: i32, results: &[&str]) -> Outcome {
        let mut reader = OutputReader::default();
        for fields in results {
            reader.read_line(&format!(r#"{{"subtype":"success",{fields},"type":"result"}}"#));
        }
        outcome_of(exit_code, &reader).0
    }

    #[test]
    fn only_a_completed_last_result_with_status_zero_is_success() {
        let completed = r#""is_error":false,"terminal_reason":"completed","api_error_status":null"#;
        let refused = r#""is_error":true,"terminal_reason":"api_error","api_error_status":401"#;
        assert_eq!(outcome(0, &[completed]), Outcome::Success);
        assert_eq!(outcome(137, &[completed]), Outcome::Crashed);
        assert_eq!(outcome(0, &[]), Outcome::Crashed);
        assert_eq!(outcome(1, &[completed, refused]), Outcome::AuthFailed);
        assert_eq!(
            outcome(0, &[r#""is_error":true,"terminal_reason":"aborted_tools""#]),
            Outcome::Interrupted
        );
        assert_eq!(outcome(0, &[r#""is_error":false,"num_turns":0"#]), Outcome::Failed);
    }

    #[test]
    fn gemini_is_read_as_its_manual_describes() {
        let mut reader = OutputReader::new(Agent::Gemini, "/workspace".as_ref());
        let lines = [
            r#"{"type":"message","role":"user","content":"Go"}"#,
            r#"{"type":"message","role":"assistant","content":"Let me ","delta":true}"#,
            r#"{"type":"message","role":"assistant","content":"look.","delta":true}"#,
            r#"{"type":"tool_use","tool_name":"run_shell_command","parameters":{"command":"ls"}}"#,
            r#"{"type":"result","status":"success"}"#,
        ];
        let tool = Event::Tool { name: "run_shell_command".to_owned(), detail: "ls".to_owned() };
        assert_eq!(
            lines.iter().flat_map(|line| reader.read_line(line)).collect::<Vec<_>>(),
            [output::message_event("Let me look.").unwrap(), tool]
        );
        assert_eq!(outcome_of(0, &reader).0, Outcome::Success);
        reader.read_line(r#"{"type":"result","status":"error","error":{"message":"no quota"}}"#);
        assert_eq!(outcome_of(0, &reader), (Outcome::Failed, Some("no quota".to_owned())));
    }

    #[test]
    fn unknown_events_and_odd_shapes_are_ignored() {
        let lines = [
            r#"{"type":"new"}"#,
            "[1]",
            r#"{"type":"assistant","message":{"content":[{"type":"text"},3]}}"#,
        ];
        assert!(lines.iter().all(|line| OutputReader::default().read_line(line).is_empty()));
    }
}
