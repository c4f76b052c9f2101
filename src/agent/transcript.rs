//! Reads the file in which Claude Code keeps a conversation. Only ever reads it.

use std::fs;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem::find;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::claude;
use super::event::is_conversation_id;
use super::meter::{Meter, Order};
use super::prices::Prices;
use crate::model::decode;
use crate::process::bounded;

fn lines(path: &Path) -> impl Iterator<Item = Vec<u8>> {
    bounded::open(path).into_iter().flat_map(bounded::lines)
}

fn changed_at(file: &fs::Metadata) -> Option<jiff::Timestamp> {
    file.modified().ok()?.try_into().ok()
}

fn is_message(line: &[u8]) -> bool {
    find(line, br#""type":"user""#).or_else(|| find(line, br#""type":"assistant""#)).is_some()
}

/// Claude Code cannot resume a conversation in which nothing was said.
pub fn has_messages(path: &Path) -> bool {
    lines(path).any(|line| is_message(&line))
}

pub fn all_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
}

/// The first things that the user said.
pub fn prompts(path: &Path, most: usize) -> Vec<String> {
    let prompt = |line: Vec<u8>| {
        find(&line, br#""type":"user""#)?;
        let entry: Value = decode::json(&line).ok()?;
        let content = &entry["message"]["content"];
        let text = content.as_str().or(content[0]["text"].as_str())?;
        // Claude Code's own notes and slash commands are in tags.
        (entry["type"] == "user" && entry["isMeta"] != true && !text.starts_with('<'))
            .then(|| text.to_owned())
    };
    lines(path).filter_map(prompt).take(most).collect()
}

/// The name of the folder in which Claude Code keeps the conversations of a working folder.
pub fn folder_name(cwd: &Path) -> String {
    cwd.to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

pub fn folder(cwd: &Path) -> Option<PathBuf> {
    Some(claude::config_dir()?.join("projects").join(folder_name(cwd)))
}

/// The newest conversation that took place in a folder since a moment.
pub fn newest_in(cwd: &Path, since: Option<jiff::Timestamp>) -> Option<String> {
    // Names such as a.b and a-b share one folder.
    let its_own = format!(r#""cwd":{}"#, Value::from(cwd.to_str()?));
    let is_its_own = |path: &PathBuf| {
        lines(path)
            .find(|line| is_message(line))
            .is_some_and(|line| find(&line, its_own.as_bytes()).is_some())
    };
    let files = fs::read_dir(folder(cwd)?).ok()?.flatten();
    let mut files: Vec<_> =
        files.filter_map(|file| Some((changed_at(&file.metadata().ok()?)?, file.path()))).collect();
    files.sort();
    let (_, path) = files
        .iter()
        .rfind(|(at, path)| since.is_none_or(|since| *at >= since) && is_its_own(path))?;
    path.file_name()?
        .to_str()?
        .strip_suffix(".jsonl")
        .filter(|id| is_conversation_id(id))
        .map(str::to_owned)
}

/// A conversation's cost, as far as its transcript has been read. Claude Code writes its own total only
/// when it exits, so later responses are priced by their tokens.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    read_up_to: u64,
    dollars: f64,
    /// A response has a line for each of its parts. This is the last one's id and price.
    last: (String, f64),
    has_unknown_price: bool,
}

impl Tally {
    pub fn dollars(&self) -> Option<f64> {
        (self.read_up_to > 0 && !self.has_unknown_price).then_some(self.dollars)
    }

    pub fn catch_up(&mut self, transcript: &Path) {
        let Ok(mut file) = bounded::open(transcript) else { return };
        if file.metadata().is_ok_and(|found| found.len() < self.read_up_to) {
            *self = Self::default();
        }
        let _ = file.seek(SeekFrom::Start(self.read_up_to));
        let is_whole = |line: &Vec<u8>| line.ends_with(b"\n") || line.len() == bounded::MAX_LINE;
        for line in bounded::lines(file).take_while(is_whole) {
            self.read_up_to += line.len() as u64;
            self.count(&line);
        }
    }

    fn count(&mut self, line: &[u8]) {
        if find(line, br#""usage""#).or_else(|| find(line, br#""cost-state""#)).is_none() {
            return;
        }
        let entry: Value = decode::json(line).unwrap_or_default();
        if let Some(total) =
            entry["totalCostUSD"].as_f64().filter(|_| entry["type"] == "cost-state")
        {
            *self = Self { read_up_to: self.read_up_to, dollars: total, ..Self::default() };
        } else if entry["type"] == "assistant" && entry["message"]["model"] != "<synthetic>" {
            let mut meter = Meter::new();
            meter.take(&entry["message"]);
            let price = meter.model.as_deref().and_then(|model| Prices::at_hand().of(model));
            let (id, price) = (
                entry["message"]["id"].to_string(),
                price.map(|it| meter.cost(&Order::default(), it)),
            );
            self.has_unknown_price |= price.is_none();
            self.dollars +=
                price.unwrap_or(0.0) - if id == self.last.0 { self.last.1 } else { 0.0 };
            self.last = (id, price.unwrap_or(0.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_response_counts_once_and_the_agents_own_total_wins() {
        let (mut file, mut tally) = (tempfile::NamedTempFile::new().unwrap(), Tally::default());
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
            tally.catch_up(file.path());
            assert_eq!(tally.dollars(), dollars, "{text}");
        }
    }
}
