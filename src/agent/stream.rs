//! Reads Claude Code's `stream-json` output, and judges how it ended. Ignores what it does not know.

use serde::Deserialize;
use serde_json::Value;

use crate::model::terminal::excerpt;
use crate::model::{Event, Outcome};

const MAX_SAID: usize = 16 * 1024;

/// The `result` event.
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

#[derive(Default)]
pub struct Reader {
    /// With a slash at its end. Taken off paths, to keep them short.
    workspace: String,
    /// The last one: a background task can make one process give several.
    pub conclusion: Option<Conclusion>,
}

impl Reader {
    pub fn new(workspace: &std::path::Path) -> Self {
        Self { workspace: format!("{}/", workspace.display()), conclusion: None }
    }

    pub fn read(&mut self, line: &str) -> Vec<Event> {
        let Ok(event) = serde_json::from_str::<Value>(line) else {
            return vec![Event::Stderr { text: excerpt(line, 500) + "\n" }];
        };
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        let text = |key: &str| excerpt(event[key].as_str().unwrap_or("?"), 80);
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant" | "user"), _) => {
                blocks.filter_map(|block| self.block(block, &event["type"])).collect()
            }
            (Some("system"), Some("init")) => {
                vec![Event::Note {
                    text: format!(
                        "Claude Code {} on {}",
                        text("claude_code_version"),
                        text("model")
                    ),
                }]
            }
            (Some("system"), Some("api_retry")) => {
                let number = |key: &str| event[key].as_u64().unwrap_or(0);
                let (attempt, most) = (number("attempt"), number("max_retries"));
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
            "text" if speaker == "assistant" => {
                let text: String = block["text"].as_str()?.trim().chars().take(MAX_SAID).collect();
                (!text.is_empty()).then_some(Event::Said { text })
            }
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
                let content = &block["content"];
                let text = content.as_str().or_else(|| content[0]["text"].as_str()).unwrap_or("");
                let text = text
                    .trim_start_matches("<tool_use_error>")
                    .trim_end_matches("</tool_use_error>");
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
pub fn judge(exit_code: i32, conclusion: Option<&Conclusion>) -> (Outcome, Option<String>) {
    let Some(end) = conclusion else {
        return (
            Outcome::Crashed,
            Some(format!("Claude Code ended with status {exit_code} and no result")),
        );
    };
    let said = end.result.as_ref().or(end.errors.first()).filter(|text| !text.is_empty());
    let said = said.map(|text| excerpt(text, 300));
    match (end.terminal_reason.as_deref(), end.is_error, exit_code) {
        (Some("completed"), false, 0) => (Outcome::Success, None),
        (Some("completed"), false, _) => (
            Outcome::Crashed,
            Some(format!("Claude Code ended with status {exit_code} after its last result")),
        ),
        (Some("max_turns"), ..) => (Outcome::MaxTurns, said),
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
        judge(exit_code, reader.conclusion.as_ref()).0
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
    fn unknown_events_and_odd_shapes_are_passed_over() {
        let lines = [
            r#"{"type":"new"}"#,
            "[1]",
            r#"{"type":"assistant","message":{"content":[{"type":"text"},3]}}"#,
        ];
        assert!(lines.iter().all(|line| Reader::default().read(line).is_empty()));
    }
}
