//! What a settings file of Claude Code's says about the model API. Only ever reads it.

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use serde_json::{Map, Value};

use crate::claude;

#[derive(Default)]
pub struct ClaudeSettings {
    pub path: PathBuf,
    values: Map<String, Value>,
}

impl ClaudeSettings {
    /// A file that is missing holds no settings. One that cannot be read is an error.
    pub fn read(path: PathBuf) -> Result<Self> {
        match claude::settings(&path) {
            Ok(values) => Ok(Self { path, values }),
            Err(problem) => {
                Err(Error::environment(format!("cannot read {}: {problem}", path.display()))
                    .hint("correct that file; it may say which model API to use"))
            }
        }
    }

    /// The user's own `settings.json`.
    pub fn of_the_user() -> Result<Self> {
        match claude::config_dir() {
            Some(dir) => Self::read(dir.join("settings.json")),
            None => Ok(Self::default()),
        }
    }

    /// The value of a variable under `env`, unless it is empty.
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

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.as_str().filter(|text| !text.trim().is_empty())
    }
}
