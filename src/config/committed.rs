//! Reads `.pcc.toml`. Whoever can commit to the repository wrote it, so it is not trusted.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::Key;
use crate::error::{Context, Error, Result};
use crate::model::decode;

pub const FILE: &str = ".pcc.toml";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Committed {
    /// One for each value of a list.
    pub(super) entries: Vec<(String, String)>,
    pub is_approved: bool,
}

impl Committed {
    pub fn read(checkout: &Path) -> Result<Self> {
        let path = checkout.join(FILE);
        let read = || match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            // A link could make an error message quote one of the user's private files.
            Ok(found) if !found.is_file() => Err(Error::usage("it is not a plain file")),
            Ok(found) if found.len() > MAX_BYTES => Err(Error::usage("it is larger than 1 MiB")),
            _ => {
                let mut bytes = Vec::new();
                File::open(&path)
                    .and_then(|mut file| file.read_to_end(&mut bytes))
                    .context("reading")?;
                Self::parse(&bytes)
            }
        };
        read().map_err(|error| {
            error.during(format_args!("cannot use {}", path.display())).hint("correct that file")
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let table: toml::Table = decode::toml(bytes).map_err(Error::usage)?;
        let mut file = Self::default();
        table.into_iter().for_each(|(name, value)| file.flatten(name, value));
        Ok(file)
    }

    fn flatten(&mut self, name: String, value: toml::Value) {
        let text = match value {
            toml::Value::Table(table) => {
                return table
                    .into_iter()
                    .for_each(|(key, it)| self.flatten(format!("{name}.{key}"), it));
            }
            toml::Value::Array(list) => {
                return list.into_iter().for_each(|item| self.flatten(name.clone(), item));
            }
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => number.to_string(),
            toml::Value::Boolean(flag) => flag.to_string(),
            toml::Value::Datetime(time) => time.to_string(),
        };
        self.entries.push((name, text));
    }

    /// The entries that apply only once the user has approved exactly these.
    pub fn guarded(&self) -> Vec<(&'static str, &str)> {
        let known =
            self.entries.iter().filter_map(|(name, value)| Some((Key::named(name)?, value)));
        known
            .filter(|(key, value)| key.needs_approval(value))
            .map(|(key, value)| (key.name, value.as_str()))
            .collect()
    }

    pub(super) fn values(&self, key: Key) -> Vec<String> {
        let named = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.name));
        let values = named.map(|(_, value)| value.clone());
        values.filter(|value| self.is_approved || !key.needs_approval(value)).collect()
    }
}
