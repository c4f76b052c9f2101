//! How Gemini CLI is started, and what its `stream-json` lines say.

use pcc_core::Event;
use pcc_core::terminal::excerpt;
use serde_json::Value;

use crate::stream::{Conclusion, MAX_SAID, said};

pub const PROGRAM: &str = "gemini";
/// In a folder that it does not trust, it will not run tools unasked.
pub const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

/// Under the home folder. With a base address set, it does not choose the key by itself.
pub const SETTINGS: (&str, &str) =
    (".gemini/settings.json", r#"{"security":{"auth":{"selectedType":"gemini-api-key"}}}"#);

pub fn argv(model: Option<&str>) -> Vec<String> {
    let fixed = [PROGRAM, "--approval-mode=yolo", "--output-format=stream-json"];
    fixed
        .map(str::to_owned)
        .into_iter()
        .chain(model.map(|name| format!("--model={name}")))
        .collect()
}

/// Its words come in small pieces, which gather in `words` until something else happens.
pub fn read(event: &Value, words: &mut String, conclusion: &mut Option<Conclusion>) -> Vec<Event> {
    let brief = |text: &Value| excerpt(text.as_str().unwrap_or_default(), 200);
    let next = match event["type"].as_str().unwrap_or_default() {
        "message" => {
            words.extend(
                event["content"]
                    .as_str()
                    .filter(|_| event["role"] == "assistant" && words.len() < MAX_SAID),
            );
            return Vec::new();
        }
        "tool_use" => {
            let detail = ["command", "file_path", "pattern", "query"]
                .iter()
                .find_map(|key| event["parameters"].get(key));
            Some(Event::Tool {
                name: brief(&event["tool_name"]),
                detail: detail.map(brief).unwrap_or_default(),
            })
        }
        "tool_result" if event["status"] == "error" => {
            Some(Event::ToolFailed { text: brief(&event["error"]["message"]) })
        }
        "error" => Some(Event::Warning { text: brief(&event["message"]) }),
        "result" => {
            let is_done = event["status"] == "success";
            *conclusion = Some(if is_done {
                Conclusion::completed()
            } else {
                Conclusion::failed(&event["error"]["message"])
            });
            None
        }
        _ => None,
    };
    said(&std::mem::take(words)).into_iter().chain(next).collect()
}
