//! How Codex is started, and what the lines of `codex exec --json` say.

use pcc_core::Event;
use pcc_core::terminal::excerpt;
use serde_json::Value;

use crate::stream::{Conclusion, said};

pub const PROGRAM: &str = "codex";

pub fn argv(base_url: &str, model: Option<&str>) -> Vec<String> {
    // Its built-in provider would use a WebSocket, which cannot be metered.
    let provider = format!(
        r#"model_providers.pcc={{name="git-pcc",base_url="{base_url}",env_key="OPENAI_API_KEY",wire_api="responses"}}"#
    );
    let fixed = [
        PROGRAM,
        "exec",
        "--json",
        "--dangerously-bypass-approvals-and-sandbox",
        "-c",
        "model_provider=pcc",
        "-c",
        &provider,
    ];
    fixed
        .map(str::to_owned)
        .into_iter()
        .chain(model.map(|name| format!("--model={name}")))
        .chain(["-".to_owned()])
        .collect()
}

pub fn read(event: &Value, conclusion: &mut Option<Conclusion>) -> Option<Event> {
    let item = &event["item"];
    let brief = |text: &Value| Some(excerpt(text.as_str()?, 200));
    match (event["type"].as_str()?, item["type"].as_str().unwrap_or_default()) {
        ("turn.completed", _) => *conclusion = Some(Conclusion::completed()),
        ("turn.failed", _) => *conclusion = Some(Conclusion::failed(&event["error"]["message"])),
        ("error", _) => return Some(Event::Warning { text: brief(&event["message"])? }),
        ("item.started", "command_execution") => {
            return Some(Event::Tool {
                name: "Shell".to_owned(),
                detail: brief(&item["command"])?,
            });
        }
        ("item.completed", "command_execution") if item["status"] == "failed" => {
            return Some(Event::ToolFailed { text: brief(&item["aggregated_output"])? });
        }
        ("item.completed", "file_change") => {
            return Some(Event::Tool {
                name: "Edit".to_owned(),
                detail: brief(&item["changes"][0]["path"])?,
            });
        }
        ("item.completed", "agent_message") => return said(item["text"].as_str()?),
        ("item.completed", "error") => {
            return Some(Event::Warning { text: brief(&item["message"])? });
        }
        _ => {}
    }
    None
}
