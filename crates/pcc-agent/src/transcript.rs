//! Reads the files in which Claude Code keeps its conversations. It never writes them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem::find;
use pcc_core::decode;
use pcc_core::process::bounded;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use walkdir::WalkDir;

use crate::claude;
use crate::event::is_conversation_id;
use crate::meter::{Meter, ModelRequest};
use crate::prices::Prices;

fn lines(path: &Path) -> impl Iterator<Item = Vec<u8>> {
    bounded::open_regular_file(path).into_iter().flat_map(bounded::lines)
}

fn changed_at(file: &fs::Metadata) -> Option<jiff::Timestamp> {
    file.modified().ok()?.try_into().ok()
}

fn is_message(line: &[u8]) -> bool {
    find(line, br#""type":"user""#).or_else(|| find(line, br#""type":"assistant""#)).is_some()
}

/// Whether anything was said in a conversation. Claude Code cannot resume one in which nothing was.
pub fn has_messages(path: &Path) -> bool {
    lines(path).any(|line| is_message(&line))
}

/// Lists the transcripts in a folder.
pub fn all_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
}

/// Returns the first things that the user said.
pub fn prompts(path: &Path, limit: usize) -> Vec<String> {
    let read_prompt = |line: Vec<u8>| {
        find(&line, br#""type":"user""#)?;
        let entry: Value = decode::json(&line).ok()?;
        let content = &entry["message"]["content"];
        let text = content.as_str().or(content[0]["text"].as_str())?;
        // Claude Code's own notes and slash commands are in tags.
        let is_from_the_user =
            entry["type"] == "user" && entry["isMeta"] != true && !text.starts_with('<');
        if is_from_the_user { Some(text.to_owned()) } else { None }
    };
    lines(path).filter_map(read_prompt).take(limit).collect()
}

/// Returns the name of the folder in which Claude Code keeps the conversations of a working folder.
pub fn folder_name(cwd: &Path) -> String {
    cwd.to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

/// Returns the path of the folder that [`folder_name`] names.
pub fn folder(cwd: &Path) -> Option<PathBuf> {
    Some(claude::config_dir()?.join("projects").join(folder_name(cwd)))
}

/// Returns the working folder in which a conversation began. Claude Code resumes it only there.
pub fn working_folder(path: &Path) -> Option<PathBuf> {
    let first_message: Value = decode::json(&lines(path).find(|line| is_message(line))?).ok()?;
    Some(first_message["cwd"].as_str()?.into())
}

/// Returns the id of the newest conversation that took place in a working folder since a time.
pub fn newest_in(cwd: &Path, since: Option<jiff::Timestamp>) -> Option<String> {
    // Working folders such as a.b and a-b share one folder of transcripts, so the first message must name this one.
    let cwd_field = format!(r#""cwd":{}"#, Value::from(cwd.to_str()?));
    let took_place_here = |path: &Path| {
        let first_message = lines(path).find(|line| is_message(line));
        first_message.is_some_and(|line| find(&line, cwd_field.as_bytes()).is_some())
    };

    let entries = fs::read_dir(folder(cwd)?).ok()?.flatten();
    let mut oldest_first: Vec<_> = entries
        .filter_map(|entry| Some((changed_at(&entry.metadata().ok()?)?, entry.path())))
        .collect();
    oldest_first.sort();
    let (_, path) = oldest_first.iter().rfind(|(changed_at, path)| {
        since.is_none_or(|since| *changed_at >= since) && took_place_here(path)
    })?;

    let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
    if is_conversation_id(id) { Some(id.to_owned()) } else { None }
}

/// A conversation's cost, as far as its transcript has been read. Claude Code writes its own total only when it exits,
/// so later responses are priced by their tokens. This is stored between hook calls.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ConversationCost {
    /// How many bytes of the transcript have been read.
    read_up_to: u64,
    dollars: f64,
    /// The id and the cost of the last response. A response has a line for each of its parts, and a later line replaces
    /// an earlier one.
    #[serde(rename = "last")]
    last_response: (String, f64),
    has_unknown_price: bool,
    /// The cost of each subagent, by the file name of its own transcript.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    subagents: BTreeMap<String, Self>,
    /// The time of the first response after Claude Code's last total. That total includes what
    /// subagents spent before this time.
    #[serde(default)]
    counting_since: Option<jiff::Timestamp>,
}

impl ConversationCost {
    /// Returns the cost with that of the subagents, or `None` if nothing has been read or a model has no price.
    pub fn dollars(&self) -> Option<f64> {
        let parts = || self.subagents.values().chain([self]);
        if self.read_up_to == 0 || parts().any(|part| part.has_unknown_price) {
            return None;
        }
        Some(parts().map(|part| part.dollars).sum())
    }

    /// Adds what has been written to the transcript, and to its subagents' transcripts, since the last call.
    pub fn update_from(&mut self, transcript: &Path) {
        self.read_new_lines(transcript, None);
        let Some(since) = self.counting_since else { return };
        let folder = transcript.with_extension("").join("subagents");
        for file in WalkDir::new(folder).into_iter().flatten() {
            if file.path().extension().is_some_and(|ending| ending == "jsonl") {
                let name = file.file_name().to_string_lossy().into_owned();
                let tally = self.subagents.entry(name).or_default();
                tally.read_new_lines(file.path(), Some(since));
            }
        }
    }

    /// Reads the complete lines that are new in one file. Responses before `counted_until` are skipped, since a total
    /// already includes them.
    fn read_new_lines(&mut self, transcript: &Path, counted_until: Option<jiff::Timestamp>) {
        let Ok(mut file) = bounded::open_regular_file(transcript) else { return };
        if file.metadata().is_ok_and(|found| found.len() < self.read_up_to) {
            *self = Self::default();
        }
        if let Err(error) = file.seek(SeekFrom::Start(self.read_up_to)) {
            tracing::debug!(%error, ?transcript, "cannot read on in a transcript");
            return;
        }
        let is_whole =
            |line: &Vec<u8>| line.ends_with(b"\n") || line.len() == bounded::MAX_LINE_BYTES;
        for line in bounded::lines(file).take_while(is_whole) {
            self.read_up_to += line.len() as u64;
            self.count_line(&line, counted_until);
        }
    }

    fn count_line(&mut self, line: &[u8], counted_until: Option<jiff::Timestamp>) {
        if find(line, br#""usage""#).or_else(|| find(line, br#""cost-state""#)).is_none() {
            return;
        }
        let entry: Value = decode::json(line).unwrap_or_default();
        let written_at = entry["timestamp"].as_str().and_then(|time| time.parse().ok());
        if entry["type"] == "cost-state" {
            if let Some(total) = entry["totalCostUSD"].as_f64() {
                *self = Self { read_up_to: self.read_up_to, dollars: total, ..Self::default() };
            }
        } else if entry["type"] == "assistant" && entry["message"]["model"] != "<synthetic>" {
            let is_counted = written_at.zip(counted_until).is_some_and(|(at, until)| at < until);
            if !is_counted {
                self.counting_since = self.counting_since.or(written_at);
                self.add_response(&entry["message"]);
            }
        }
    }

    fn add_response(&mut self, message: &Value) {
        let prices = Prices::current_or_built_in();
        let mut meter = Meter::new();
        meter.read_message(message);
        let price = meter.model.as_deref().and_then(|model| prices.for_model(model));
        self.has_unknown_price |= price.is_none();
        let cost = price.map_or(0.0, |price| meter.cost(&ModelRequest::default(), price, prices));
        let id = message["id"].to_string();

        let (last_id, last_cost) = &self.last_response;
        if id == *last_id {
            self.dollars -= last_cost;
        }
        self.dollars += cost;
        self.last_response = (id, cost);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn subagents_count_until_a_total_includes_them() {
        let folder = tempfile::tempdir().unwrap();
        let main = folder.path().join("id.jsonl");
        let subagent = folder.path().join("id/subagents/agent-a.jsonl");
        fs::create_dir_all(subagent.parent().unwrap()).unwrap();
        let response = |second: u32| {
            let usage = serde_json::json!({ "input_tokens": 1_000_000 });
            serde_json::json!({
                "type": "assistant",
                "timestamp": format!("2026-01-01T00:00:0{second}Z"),
                "message": { "id": second, "model": "claude-haiku-4-5", "usage": usage },
            })
        };
        let total = serde_json::json!({ "type": "cost-state", "totalCostUSD": 7.5 });
        let mut tally = ConversationCost::default();
        for (path, line, dollars) in [
            (&main, response(1), 1.0),
            (&subagent, response(2), 2.0),
            (&main, total, 7.5),
            (&main, response(3), 8.5),
            (&subagent, response(4), 9.5),
        ] {
            let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
            writeln!(file, "{line}").unwrap();
            tally.update_from(&main);
            assert_eq!(tally.dollars(), Some(dollars), "{line}");
        }
    }

    #[test]
    fn each_response_counts_once_and_the_agents_own_total_wins() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut tally = ConversationCost::default();
        let said = |id: &str, model: &str| {
            let usage = r#"{"input_tokens":1000000}"#;
            format!(
                r#"{{"type":"assistant","message":{{"id":"{id}","model":"{model}","usage":{usage}}}}}"#
            )
        };
        let known = |id| said(id, "claude-haiku-4-5");
        for (text, dollars) in [
            (known("a") + "\n" + &known("a") + "\n", Some(1.0)),
            (known("b"), Some(1.0)),
            ("\n".to_owned(), Some(2.0)),
            (said("c", "unheard-of") + "\n", None),
            ("{\"type\":\"cost-state\",\"totalCostUSD\":7.5}\n".to_owned(), Some(7.5)),
            (known("d") + "\n", Some(8.5)),
        ] {
            file.write_all(text.as_bytes()).unwrap();
            tally.update_from(file.path());
            assert_eq!(tally.dollars(), dollars, "{text}");
        }
    }
}
