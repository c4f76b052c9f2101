//! Reads `.pcc.toml`. Whoever can commit to the repository wrote it, so it is not trusted.

use std::io::ErrorKind;
use std::path::Path;

use super::KeyInfo;
use crate::decode;
use crate::error::{Error, Result};
use crate::process::bounded;
use crate::terminal::excerpt;

/// The name of the settings file at the root of a repository.
pub const COMMITTED_FILE: &str = ".pcc.toml";
/// The table that describes the project's sandboxes. Its keys are not settings, and apply only as a whole.
pub const ENVIRONMENT_TABLE: &str = "environment";
/// The most values that a file may have. Without a limit, a small file could be costly: each value of a list repeats
/// its key, and each unknown key is compared with every known one.
const MAX_VALUES: usize = 1000;
const MAX_KEY_BYTES: usize = 200;

/// The contents of a `.pcc.toml`.
#[derive(Clone, Default)]
pub struct CommittedSettings {
    /// The dotted keys and their values as text. A list has one entry for each of its values.
    pub(super) entries: Vec<(String, String)>,
    /// The value of [`ENVIRONMENT_TABLE`], as it was written. Its values are among the entries too.
    environment: Option<toml::Value>,
    /// Whether the user has approved the entries that need it.
    pub is_approved: bool,
}

impl CommittedSettings {
    /// Reads the file of a checkout. A missing file holds no settings.
    pub fn read(checkout: &Path) -> Result<Self> {
        let path = checkout.join(COMMITTED_FILE);
        let read = || match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            // A link could make an error message quote one of the user's private files.
            Ok(metadata) if !metadata.is_file() => Err(Error::usage("it is not a plain file")),
            _ => match bounded::read_file(&path, bounded::MAX_CONFIG_BYTES) {
                Ok(bytes) => Self::parse(&bytes),
                Err(error) => Err(Error::usage(error.to_string())),
            },
        };
        read().map_err(|error| {
            error.during(format_args!("cannot use {}", path.display())).hint("correct that file")
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let table: toml::Table = decode::toml(bytes).map_err(Error::usage)?;
        let mut file =
            Self { environment: table.get(ENVIRONMENT_TABLE).cloned(), ..Self::default() };
        for (name, value) in table {
            file.add_entries(name, value)?;
        }
        Ok(file)
    }

    /// Adds an entry for each plain value in a TOML value, which may be a table or a list.
    fn add_entries(&mut self, name: String, value: toml::Value) -> Result<()> {
        if name.len() > MAX_KEY_BYTES {
            let shown = excerpt(&name, 40);
            return Err(Error::usage(format!(
                "the key {shown:?} is longer than {MAX_KEY_BYTES} bytes"
            )));
        }
        let text = match value {
            toml::Value::Table(table) => {
                for (key, inner) in table {
                    self.add_entries(format!("{name}.{key}"), inner)?;
                }
                return Ok(());
            }
            toml::Value::Array(list) => {
                for item in list {
                    self.add_entries(name.clone(), item)?;
                }
                return Ok(());
            }
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => number.to_string(),
            toml::Value::Boolean(flag) => flag.to_string(),
            toml::Value::Datetime(time) => time.to_string(),
        };
        if self.entries.len() == MAX_VALUES {
            return Err(Error::usage(format!("it has more than {MAX_VALUES} values")));
        }
        self.entries.push((name, text));
        Ok(())
    }

    /// Returns the entries that apply only once the user has approved exactly these.
    pub fn entries_needing_approval(&self) -> Vec<(&str, &str)> {
        let mut entries = Vec::new();
        for (name, value) in &self.entries {
            if is_in_environment(name) {
                entries.push((name.as_str(), value.as_str()));
            } else if let Some(key) = KeyInfo::named(name)
                && key.needs_approval(value)
            {
                entries.push((key.name, value.as_str()));
            }
        }
        entries
    }

    pub fn has_environment(&self) -> bool {
        self.environment.is_some()
    }

    /// Returns the table `[environment]`, unless it still needs approval. An empty one needs none.
    pub fn environment(&self) -> Option<&toml::Value> {
        let is_empty = !self.entries.iter().any(|(name, _)| is_in_environment(name));
        if self.is_approved || is_empty { self.environment.as_ref() } else { None }
    }

    /// Returns the values of a setting, without those that still need approval.
    pub(super) fn values(&self, key: KeyInfo) -> Vec<String> {
        let named = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.name));
        let values = named.map(|(_, value)| value.clone());
        values.filter(|value| self.is_approved || !key.needs_approval(value)).collect()
    }
}

/// Whether a dotted key is the table `[environment]`, or lies in it.
pub(super) fn is_in_environment(key: &str) -> bool {
    key.split('.').next() == Some(ENVIRONMENT_TABLE)
}
