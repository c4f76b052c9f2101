//! Settings: a flag beats the environment, then come git config and `.pcc.toml`. Never runs git, and
//! never prints.

mod committed;
mod keys;
pub mod user_dirs;
mod values;

use std::fmt::Display;

pub use committed::{Committed, FILE};
pub use keys::*;
pub use values::{boolean, pair, path};

use crate::error::{Error, Result};
use crate::process::variable;

#[derive(Clone, PartialEq)]
pub enum Source {
    Variable(String),
    GitConfig,
    Committed,
    Default,
}

impl Source {
    pub fn strength(&self) -> u8 {
        match self {
            Self::Variable(_) => 3,
            Self::GitConfig => 2,
            Self::Committed => 1,
            Self::Default => 0,
        }
    }
}

#[derive(Clone)]
pub struct Settings {
    /// Git config entries under `pcc.`, weakest first.
    entries: Vec<(String, String)>,
    pub committed: Result<Committed>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new([])
    }
}

impl Settings {
    pub fn new<'a>(git_config: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let ours = |(key, value): (&str, &str)| {
            Some((key.strip_prefix("pcc.")?.to_owned(), value.to_owned()))
        };
        let entries = git_config.into_iter().filter_map(ours).collect();
        Self { entries, committed: Ok(Committed::default()) }
    }

    /// For commands that would do the wrong thing without what a broken `.pcc.toml` was meant to say.
    pub fn check(&self) -> Result<&Committed> {
        self.committed.as_ref().map_err(Clone::clone)
    }

    /// The values from the strongest source that has any. Only a list has more than one.
    pub fn lookup(&self, key: impl Into<KeyInfo>) -> (Source, Vec<String>) {
        let key: KeyInfo = key.into();
        let from_variable =
            |name: String| variable(&name).map(|value| (Source::Variable(name), vec![value]));
        let matching = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.name));
        let (source, mut values) = key
            .variables()
            .into_iter()
            .filter_map(from_variable)
            .chain([
                (Source::GitConfig, matching.map(|(_, value)| value.clone()).collect()),
                (
                    Source::Committed,
                    self.committed.iter().flat_map(|file| file.values(key)).collect(),
                ),
            ])
            .find(|(_, values)| !values.is_empty())
            .unwrap_or((Source::Default, key.default.map(str::to_owned).into_iter().collect()));
        if !key.is_list() {
            values.drain(..values.len().saturating_sub(1));
        }
        (source, values)
    }

    /// Every value of a list, parsed.
    pub fn all<T>(&self, key: Key<T>) -> Result<Vec<T>> {
        let (source, values) = self.lookup(key);
        values
            .iter()
            .map(|value| {
                (key.parse)(value).map_err(|problem| invalid(*key, &source, value, problem))
            })
            .collect()
    }

    /// The flag's value, or one that the user or the repository has set.
    pub fn get<T>(&self, flag: Option<T>, key: Key<T>) -> Result<Option<T>> {
        if flag.is_some() || self.lookup(key).0 == Source::Default {
            return Ok(flag);
        }
        Ok(self.all(key)?.pop())
    }

    /// The same, or else the key's default.
    pub fn value<T>(&self, flag: Option<T>, key: Key<T>) -> Result<T> {
        let unset = || Error::usage(format!("pcc.{} is not set", key.name));
        flag.map_or_else(|| self.all(key)?.pop().ok_or_else(unset), Ok)
    }

    pub fn text(&self, flag: Option<String>, key: Key<String>) -> Option<String> {
        flag.or_else(|| self.lookup(key).1.pop()).filter(|value| !value.is_empty())
    }

    /// `agent.NAME.FIELD`, which only git config can set.
    pub fn of_agent(&self, name: &str, field: &str) -> Option<&str> {
        let entry = self.entries.iter().rfind(|(key, _)| agent_field(key) == Some((name, field)));
        entry.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn warnings(&self) -> Vec<String> {
        let unknown = |entries: &[(String, String)], place: &str, prefix: &str| {
            let names = entries.iter().map(|(name, _)| name).filter(|name| {
                KeyInfo::named(name).is_none() && (prefix.is_empty() || agent_field(name).is_none())
            });
            let warning = |name: &String| {
                let nearest = KeyInfo::nearest(name).name;
                format!("{place} {prefix}{name} is not a setting; the nearest is {prefix}{nearest}")
            };
            names.map(warning).collect::<Vec<_>>()
        };
        let mut warnings = unknown(&self.entries, "git config", "pcc.");
        if let Ok(file) = &self.committed {
            warnings.extend(unknown(&file.entries, "in .pcc.toml,", ""));
            let mut waiting: Vec<&str> = file.guarded().iter().map(|(name, _)| *name).collect();
            waiting.dedup();
            if !file.is_approved && !waiting.is_empty() {
                warnings.push(format!(
                    "{FILE} sets {}, which is ignored until you read it and run `git pcc config approve`",
                    waiting.join(" and ")
                ));
            }
        }
        warnings.dedup();
        warnings
    }
}

fn agent_field(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("agent.")?
        .rsplit_once('.')
        .filter(|(_, field)| ["command", "api", "path"].contains(field))
}

fn invalid(key: KeyInfo, source: &Source, value: &str, problem: impl Display) -> Error {
    let source = match source {
        Source::Variable(name) => name.clone(),
        Source::Committed => format!("{} in {FILE}", key.name),
        Source::GitConfig | Source::Default => format!("git config pcc.{}", key.name),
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
