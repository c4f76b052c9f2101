//! Looks up settings. A flag overrides the environment, which overrides git config, which overrides `.pcc.toml`. This
//! module never runs git, and never prints.

mod committed;
mod keys;
pub mod user_dirs;
mod values;

use std::fmt::Display;

use committed::is_in_environment;
pub use committed::{COMMITTED_FILE, CommittedSettings, ENVIRONMENT_TABLE};
pub use keys::*;
pub use values::{parse_boolean, parse_pair, parse_path};

use crate::error::{Error, Result};
use crate::process::env_var;

/// Where the value of a setting came from.
#[derive(Clone, PartialEq)]
pub enum SettingSource {
    /// The environment variable of this name.
    Variable(String),
    GitConfig,
    /// The repository's `.pcc.toml`.
    Committed,
    Default,
}

impl SettingSource {
    /// Returns a number that is higher for a source that overrides another.
    pub fn precedence(&self) -> u8 {
        match self {
            Self::Variable(_) => 3,
            Self::GitConfig => 2,
            Self::Committed => 1,
            Self::Default => 0,
        }
    }
}

/// The settings of one repository, from git config and `.pcc.toml`. The environment is read at each lookup.
#[derive(Clone)]
pub struct Settings {
    /// The git config entries under `pcc.`, without that prefix. A later entry overrides an earlier one.
    entries: Vec<(String, String)>,
    /// The contents of `.pcc.toml`, or the reason why it cannot be used.
    pub committed: Result<CommittedSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new([])
    }
}

impl Settings {
    /// Takes the `pcc.` entries from all of git config.
    pub fn new<'a>(git_config: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let without_prefix = |(key, value): (&str, &str)| {
            Some((key.strip_prefix("pcc.")?.to_owned(), value.to_owned()))
        };
        let entries = git_config.into_iter().filter_map(without_prefix).collect();
        Self { entries, committed: Ok(CommittedSettings::default()) }
    }

    /// Fails if `.pcc.toml` is broken. This is for commands that would do the wrong thing without what the file was
    /// meant to say.
    pub fn require_valid_file(&self) -> Result<&CommittedSettings> {
        self.committed.as_ref().map_err(Clone::clone)
    }

    /// Returns a setting's values as text, from the strongest source that has any. Only a list has more than one.
    pub fn lookup(&self, key: impl Into<KeyInfo>) -> (SettingSource, Vec<String>) {
        let key: KeyInfo = key.into();
        let (source, mut values) = self.strongest_source(key);
        if !key.is_list() {
            values.drain(..values.len().saturating_sub(1));
        }
        (source, values)
    }

    fn strongest_source(&self, key: KeyInfo) -> (SettingSource, Vec<String>) {
        for name in key.environment_variables() {
            if let Some(value) = env_var(&name) {
                return (SettingSource::Variable(name), vec![value]);
            }
        }

        let matching = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.name));
        let from_git_config: Vec<String> = matching.map(|(_, value)| value.clone()).collect();
        if !from_git_config.is_empty() {
            return (SettingSource::GitConfig, from_git_config);
        }

        if let Ok(file) = &self.committed {
            let from_file = file.values(key);
            if !from_file.is_empty() {
                return (SettingSource::Committed, from_file);
            }
        }

        (SettingSource::Default, key.default.map(str::to_owned).into_iter().collect())
    }

    /// Returns every value of a list, parsed.
    pub fn all<T>(&self, key: Key<T>) -> Result<Vec<T>> {
        let (source, values) = self.lookup(key);
        values
            .iter()
            .map(|value| {
                (key.parse)(value)
                    .map_err(|problem| invalid_value_error(*key, &source, value, problem))
            })
            .collect()
    }

    /// Returns the flag's value, or one that the user or the repository has set. It never returns the default.
    pub fn explicit_value<T>(&self, flag: Option<T>, key: Key<T>) -> Result<Option<T>> {
        let (source, _) = self.lookup(key);
        if flag.is_some() || source == SettingSource::Default {
            return Ok(flag);
        }
        Ok(self.all(key)?.pop())
    }

    /// Returns the flag's value, or one that has been set, or else the default.
    pub fn value<T>(&self, flag: Option<T>, key: Key<T>) -> Result<T> {
        if let Some(value) = flag {
            return Ok(value);
        }
        self.all(key)?.pop().ok_or_else(|| Error::usage(format!("pcc.{} is not set", key.name)))
    }

    /// Returns the value of a text setting as [`Self::value`] does, or `None` if it is unset or empty.
    pub fn text(&self, flag: Option<String>, key: Key<String>) -> Option<String> {
        let (_, mut values) = self.lookup(key);
        flag.or(values.pop()).filter(|value| !value.is_empty())
    }

    /// Returns the value of `pcc.agent.NAME.FIELD`, which only git config can set.
    pub fn agent_setting(&self, name: &str, field: &str) -> Option<&str> {
        let entry =
            self.entries.iter().rfind(|(key, _)| split_agent_key(key) == Some((name, field)));
        entry.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// Describes each key that is not a setting, and the settings that are ignored until they are approved.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, _) in &self.entries {
            if KeyInfo::named(name).is_none() && split_agent_key(name).is_none() {
                warnings.push(unknown_key_warning("git config", "pcc.", name));
            }
        }

        if let Ok(file) = &self.committed {
            for (name, _) in &file.entries {
                if KeyInfo::named(name).is_none() && !is_in_environment(name) {
                    warnings.push(unknown_key_warning("in .pcc.toml,", "", name));
                }
            }
            let mut ignored = Vec::new();
            for (name, _) in file.entries_needing_approval() {
                ignored.push(if is_in_environment(name) { "[environment]" } else { name });
            }
            ignored.dedup();
            if !file.is_approved && !ignored.is_empty() {
                warnings.push(format!(
                    "{COMMITTED_FILE} sets {}, which is ignored until you read it and run `git pcc config approve`",
                    ignored.join(" and ")
                ));
            }
        }

        warnings.dedup();
        warnings
    }
}

fn unknown_key_warning(place: &str, prefix: &str, name: &str) -> String {
    let section = name.split('.').next().unwrap_or_default().to_lowercase();
    if strsim::levenshtein(&section, ENVIRONMENT_TABLE) <= 2 {
        return format!(
            "{place} {prefix}{name} is not a setting; the table is [{ENVIRONMENT_TABLE}], in {COMMITTED_FILE}"
        );
    }
    let nearest = KeyInfo::nearest(name).name;
    format!("{place} {prefix}{name} is not a setting; the nearest is {prefix}{nearest}")
}

/// Splits `agent.NAME.FIELD` into the agent's name and the field, if an agent has such a field.
fn split_agent_key(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("agent.")?
        .rsplit_once('.')
        .filter(|(_, field)| ["command", "api", "path"].contains(field))
}

fn invalid_value_error(
    key: KeyInfo,
    source: &SettingSource,
    value: &str,
    problem: impl Display,
) -> Error {
    let source = match source {
        SettingSource::Variable(name) => name.clone(),
        SettingSource::Committed => format!("{} in {COMMITTED_FILE}", key.name),
        SettingSource::GitConfig | SettingSource::Default => format!("git config pcc.{}", key.name),
    };
    Error::usage(format!("{source} is {value:?}: {problem}")).hint("correct it or unset it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_names_the_nearest() {
        let config = [
            ("pcc.sandbox.timout", "1"),
            ("pcc.provider", "x"),
            ("pcc.sandbox.allowhost", "a"),
            ("core.x", ""),
        ];
        assert_eq!(
            Settings::new(config).warnings(),
            [
                "git config pcc.sandbox.timout is not a setting; the nearest is pcc.sandbox.timeout",
                "git config pcc.provider is not a setting; the nearest is pcc.sandbox.provider",
            ]
        );
    }
}
