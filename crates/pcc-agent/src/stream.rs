//! Reads an agent's JSON output, and judges how it ended. Ignores what it does not know.

use pcc_core::terminal::excerpt;
use pcc_core::{Event, Outcome, decode};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::denials::{Denials, error_text};
use crate::{Agent, codex, gemini};

pub(super) const MAX_SAID: usize = 16 * 1024;

/// Claude Code's `result` event, or another agent's ending in its terms.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Conclusion {
    is_error: bool,
    terminal_reason: Option<String>,
    api_error_status: Option<u16>,
    result: Option<String>,
    errors: Vec<String>,
    /// Counts earlier runs of a resumed conversation too.
    pub total_cost_usd: Option<f64>,
}

impl Conclusion {
    pub(super) fn completed() -> Self {
        Self { terminal_reason: Some("completed".to_owned()), ..Self::default() }
    }

    pub(super) fn failed(message: &Value) -> Self {
        Self { is_error: true, result: message.as_str().map(str::to_owned), ..Self::default() }
    }

    pub fn is_rate_limited(&self) -> bool {
        matches!(self.api_error_status, Some(429 | 529))
    }
}

pub(super) fn said(text: &str) -> Option<Event> {
    let text: String = text.trim().chars().take(MAX_SAID).collect();
    (!text.is_empty()).then_some(Event::Said { text })
}

#[derive(Default)]
pub struct Reader {
    agent: Agent,
    words: String,
    /// With a slash at its end. Taken off paths, to keep them short.
    workspace: String,
    /// The last one: a background task can make one process give several.
    pub conclusion: Option<Conclusion>,
    denials: Denials,
    /// Whether the last turn has its result, and no other has begun.
    is_between_turns: bool,
    /// Whether there are background tasks, and all of them are shell commands.
    has_only_background_commands: bool,
    lingering: watch::Sender<bool>,
}

impl Reader {
    pub fn new(agent: Agent, workspace: &std::path::Path) -> Self {
        Self { agent, workspace: format!("{}/", workspace.display()), ..Self::default() }
    }

    pub fn read(&mut self, line: &str) -> Vec<Event> {
        let Ok(event) = decode::json::<Value>(line.as_bytes()) else {
            return vec![Event::Stderr { text: excerpt(line, 500) + "\n" }];
        };
        match self.agent {
            Agent::Codex => Vec::from_iter(codex::read(&event, &mut self.conclusion)),
            Agent::Gemini => gemini::read(&event, &mut self.words, &mut self.conclusion),
            _ => {
                self.track(&event);
                self.read_claude(event)
            }
        }
    }

    /// True while Claude Code has given its answer, and stays only for commands in the background.
    pub fn lingering(&self) -> watch::Receiver<bool> {
        self.lingering.subscribe()
    }

    /// Why Claude Code's settings kept it from working, if they did.
    pub fn obstacle(&self) -> Option<String> {
        self.denials.obstacle()
    }

    /// Why Claude Code could not edit any file with its own tools, if its settings denied that.
    pub fn denied_edit(&self) -> Option<String> {
        self.denials.denied_edit()
    }

    fn track(&mut self, event: &Value) {
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant" | "user"), _) => {
                self.is_between_turns = false;
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    self.denials.note_block(block);
                }
            }
            (Some("system"), Some("init")) => {
                self.is_between_turns = false;
                self.denials.note_tools(&event["tools"]);
            }
            (Some("system"), Some("background_tasks_changed")) => {
                self.has_only_background_commands =
                    event["tasks"].as_array().is_some_and(|tasks| {
                        !tasks.is_empty() && tasks.iter().all(|it| it["task_type"] == "local_bash")
                    });
            }
            (Some("result"), _) => {
                self.is_between_turns = true;
                self.denials.note_denied(&event["permission_denials"]);
            }
            _ => {}
        }
        self.lingering.send_replace(self.is_between_turns && self.has_only_background_commands);
    }

    fn read_claude(&mut self, event: Value) -> Vec<Event> {
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        let text = |key: &str| excerpt(event[key].as_str().unwrap_or("?"), 80);
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant" | "user"), _) => {
                blocks.filter_map(|block| self.block(block, &event["type"])).collect()
            }
            (Some("system"), Some("init")) => {
                let version = text("claude_code_version");
                let mut events = vec![Event::Note {
                    text: format!("Claude Code {version} on {}", text("model")),
                }];
                if event["permissionMode"].as_str().is_some_and(|it| it != "bypassPermissions") {
                    let text = "Claude Code's settings forbid skipping permissions, so its usual tools are allowed by name";
                    events.push(Event::Warning { text: text.to_owned() });
                }
                events
            }
            (Some("system"), Some("api_retry")) => {
                let number = |key: &str| event[key].as_u64().unwrap_or(0);
                let attempt = number("attempt");
                let most = number("max_retries");
                vec![Event::Warning {
                    text: format!("model API: {}; retry {attempt} of {most}", text("error")),
                }]
            }
            (Some("result"), _) => {
                self.conclusion = serde_json::from_value(event).ok();
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn block(&self, block: &Value, speaker: &Value) -> Option<Event> {
        match block["type"].as_str()? {
            "text" if speaker == "assistant" => said(block["text"].as_str()?),
            "tool_use" => {
                let keys = [
                    "command",
                    "file_path",
                    "notebook_path",
                    "pattern",
                    "url",
                    "query",
                    "description",
                    "skill",
                ];
                let detail = keys.iter().find_map(|key| block["input"][key].as_str()).unwrap_or("");
                let detail = excerpt(detail.strip_prefix(&self.workspace).unwrap_or(detail), 200);
                Some(Event::Tool { name: excerpt(block["name"].as_str()?, 60), detail })
            }
            "tool_result" if block["is_error"] == true => {
                let text = error_text(block);
                if text.starts_with("The user doesn't want to proceed") {
                    // What Claude Code tells its model after an interrupt.
                    return None;
                }
                let start: Vec<&str> =
                    text.lines().filter(|line| !line.trim().is_empty()).take(2).collect();
                Some(Event::ToolFailed { text: excerpt(&start.join(": "), 200) })
            }
            _ => None,
        }
    }
}

/// The exit status alone misleads: it is 0 after an interrupt, and after a prompt that a hook blocked.
pub fn judge(exit_code: i32, reader: &Reader) -> (Outcome, Option<String>) {
    let title = reader.agent.title();
    let Some(end) = &reader.conclusion else {
        return (
            Outcome::Crashed,
            Some(format!("{title} ended with status {exit_code} and no result")),
        );
    };
    let said = end.result.as_ref().or(end.errors.first()).filter(|text| !text.is_empty());
    // The cause is often on a later line, as for a prompt that a hook has blocked.
    let said =
        said.map(|text| excerpt(&text.split_whitespace().collect::<Vec<_>>().join(" "), 300));
    match (end.terminal_reason.as_deref(), end.is_error, exit_code) {
        (Some("completed"), false, 0) => match reader.obstacle() {
            Some(obstacle) => (Outcome::Failed, Some(excerpt(&obstacle, 300))),
            None => (Outcome::Success, None),
        },
        (Some("completed"), false, _) => (
            Outcome::Crashed,
            Some(format!("{title} ended with status {exit_code} after its last result")),
        ),
        (Some("max_turns"), ..) => (Outcome::MaxTurns, said),
        (Some("budget_exhausted"), ..) => (Outcome::OverBudget, said),
        (Some("api_error"), ..) if matches!(end.api_error_status, Some(401 | 403)) => {
            (Outcome::AuthFailed, said)
        }
        (Some("api_error"), ..) => (Outcome::ApiError, said),
        (Some("aborted_tools" | "aborted_streaming"), ..) => (Outcome::Interrupted, None),
        (None, false, _) => (
            Outcome::Failed,
            said.or(Some(
                "Claude Code took no turn; a hook may have blocked the prompt".to_owned(),
            )),
        ),
        (reason, ..) => (Outcome::Failed, said.or(reason.map(|reason| excerpt(reason, 80)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(exit_code: i32, results: &[&str]) -> Outcome {
        let mut reader = Reader::default();
        for fields in results {
            reader.read(&format!(r#"{{"subtype":"success",{fields},"type":"result"}}"#));
        }
        judge(exit_code, &reader).0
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
        let mut reader = Reader::new(Agent::Gemini, "/workspace".as_ref());
        let lines = [
            r#"{"type":"message","role":"user","content":"Go"}"#,
            r#"{"type":"message","role":"assistant","content":"Let me ","delta":true}"#,
            r#"{"type":"message","role":"assistant","content":"look.","delta":true}"#,
            r#"{"type":"tool_use","tool_name":"run_shell_command","parameters":{"command":"ls"}}"#,
            r#"{"type":"result","status":"success"}"#,
        ];
        let tool = Event::Tool { name: "run_shell_command".to_owned(), detail: "ls".to_owned() };
        assert_eq!(
            lines.iter().flat_map(|line| reader.read(line)).collect::<Vec<_>>(),
            [said("Let me look.").unwrap(), tool]
        );
        assert_eq!(judge(0, &reader).0, Outcome::Success);
        reader.read(r#"{"type":"result","status":"error","error":{"message":"no quota"}}"#);
        assert_eq!(judge(0, &reader), (Outcome::Failed, Some("no quota".to_owned())));
    }

    #[test]
    fn unknown_events_and_odd_shapes_are_passed_over() {
        let lines = [
            r#"{"type":"new"}"#,
            "[1]",
            r#"{"type":"assistant","message":{"content":[{"type":"text"},3]}}"#,
        ];
        assert!(lines.iter().all(|line| Reader::default().read(line).is_empty()));
    }
}
