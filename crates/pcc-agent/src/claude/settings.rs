//! Reads Claude Code's settings files, above all for what they say about the model API. It never writes them.

use std::path::{Path, PathBuf};

use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::process::bounded;
use serde_json::{Map, Value};

use super::config_dir;

/// The variables that send Claude Code to a cloud's own API, which the host cannot relay, each with the cloud's name.
pub const CLOUD_VARIABLES: [(&str, &str); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude Platform on AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

/// Reads a settings file as plain JSON, with or without a byte order mark. A file that is missing or blank holds no settings.
pub fn read_settings(file: &Path) -> Result<Map<String, Value>, String> {
    let bytes = match bounded::read_file(file, bounded::MAX_FILE_BYTES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        result => result.map_err(|error| error.to_string())?,
    };
    let text = decode::lossy(&bytes);
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_str(&text).map_err(|error| error.to_string())
}

/// The contents of one settings file.
#[derive(Default)]
pub struct ClaudeSettings {
    pub path: PathBuf,
    values: Map<String, Value>,
}

impl ClaudeSettings {
    /// Reads a file. One that is missing holds no settings, and one that cannot be read is an error.
    pub fn read(path: PathBuf) -> Result<Self> {
        match read_settings(&path) {
            Ok(values) => Ok(Self { path, values }),
            Err(problem) => {
                Err(Error::environment(format!("cannot read {}: {problem}", path.display()))
                    .hint("correct that file; it may say which model API to use"))
            }
        }
    }

    /// Reads the user's own `settings.json`.
    pub fn read_user_file() -> Result<Self> {
        match config_dir() {
            Some(dir) => Self::read(dir.join("settings.json")),
            None => Ok(Self::default()),
        }
    }

    /// Returns the value of a variable under `env`, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        match self.values.get("env")?.get(name)? {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
            _ => None,
        }
    }

    /// Whether `env` sets the variable to nothing, which hides the shell's value from Claude Code.
    pub fn clears(&self, name: &str) -> bool {
        self.values.get("env").is_some_and(|env| env[name] == "")
    }

    /// Returns a top-level setting, if it is text and not blank.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.as_str().filter(|text| !text.trim().is_empty())
    }
}
