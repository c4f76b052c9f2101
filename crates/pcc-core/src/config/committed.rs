//! Reads `.pcc.toml`. Whoever can commit to the repository wrote it, so it is not trusted.

use std::io::ErrorKind;
use std::path::Path;

use super::KeyInfo;
use crate::decode;
use crate::error::{Error, Result};
use crate::process::bounded;
use crate::terminal::excerpt;

pub const FILE: &str = ".pcc.toml";
/// Each value of a list repeats its key, and each unknown key is compared with every known one.
const MAX_VALUES: usize = 1000;
const MAX_KEY: usize = 200;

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
            _ => Self::parse(
                &bounded::file(&path, bounded::MAX_CONFIG)
                    .map_err(|error| Error::usage(error.to_string()))?,
            ),
        };
        read().map_err(|error| {
            error.during(format_args!("cannot use {}", path.display())).hint("correct that file")
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let table: toml::Table = decode::toml(bytes).map_err(Error::usage)?;
        let mut file = Self::default();
        table.into_iter().try_for_each(|(name, value)| file.flatten(name, value))?;
        Ok(file)
    }

    fn flatten(&mut self, name: String, value: toml::Value) -> Result<()> {
        if name.len() > MAX_KEY {
            let shown = excerpt(&name, 40);
            return Err(Error::usage(format!("the key {shown:?} is longer than {MAX_KEY} bytes")));
        }
        let text = match value {
            toml::Value::Table(table) => {
                return table
                    .into_iter()
                    .try_for_each(|(key, it)| self.flatten(format!("{name}.{key}"), it));
            }
            toml::Value::Array(list) => {
                return list.into_iter().try_for_each(|item| self.flatten(name.clone(), item));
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

    /// The entries that apply only once the user has approved exactly these.
    pub fn guarded(&self) -> Vec<(&'static str, &str)> {
        let known =
            self.entries.iter().filter_map(|(name, value)| Some((KeyInfo::named(name)?, value)));
        known
            .filter(|(key, value)| key.needs_approval(value))
            .map(|(key, value)| (key.name, value.as_str()))
            .collect()
    }

    pub(super) fn values(&self, key: KeyInfo) -> Vec<String> {
        let named = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.name));
        let values = named.map(|(_, value)| value.clone());
        values.filter(|value| self.is_approved || !key.needs_approval(value)).collect()
    }
}
