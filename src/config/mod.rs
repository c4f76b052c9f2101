//! Settings: a flag beats the environment, which beats git config. Never runs git, and never prints.

use std::fmt::Display;

use crate::error::{Error, Result};
use crate::process::variable;

/// A setting, named as in git config after `pcc.`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(&'static str);

macro_rules! keys {
    ($($constant:ident = $name:literal,)*) => {
        $(pub const $constant: Key = Key($name);)*
        const KEYS: &[Key] = &[$($constant),*];
    };
}

keys! {
    PROVIDER = "sandbox.provider",
    TIMEOUT = "sandbox.timeout",
    MEMORY = "sandbox.memory",
    CPUS = "sandbox.cpus",
    PIDS = "sandbox.pids",
    NETWORK = "sandbox.network",
    ALLOW_HOST = "sandbox.allowHost",
    SHARE = "sandbox.share",
    SHARE_OBJECTS = "sandbox.shareObjects",
    SKIP_FILTERS = "sandbox.skipFilters",
    CHECKPOINT_INTERVAL = "sandbox.checkpointInterval",
    MAX_IMPORT = "sandbox.maxImport",
    MIN_FREE_DISK = "sandbox.minFreeDisk",
    DOCKER_IMAGE = "docker.image",
    DOCKER_NETWORK = "docker.network",
    DOCKER_RUNTIME = "docker.runtime",
    DOCKER_RUST_IMAGE = "docker.rustImage",
    AGENT_MODEL = "agent.model",
    AGENT_PATH = "agent.path",
    WORKTREE_ROOT = "worktree.root",
}

impl Key {
    /// `sandbox.allowHost` is `PCC_SANDBOX_ALLOW_HOST`.
    fn variables(self) -> Vec<String> {
        let mut name = String::from("PCC_");
        for letter in self.0.chars() {
            if letter.is_uppercase() || letter == '.' {
                name.push('_');
            }
            name.extend(letter.to_uppercase().filter(|letter| *letter != '.'));
        }
        std::iter::once(name)
            .chain((self == PROVIDER).then(|| "SANDBOX_PROVIDER".to_owned()))
            .collect()
    }
}

#[derive(Clone, Default)]
pub struct Settings {
    /// Git config entries under `pcc.`, weakest first.
    entries: Vec<(String, String)>,
}

impl Settings {
    pub fn new<'a>(git_config: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let ours = |(key, value): (&str, &str)| {
            Some((key.strip_prefix("pcc.")?.to_owned(), value.to_owned()))
        };
        Self { entries: git_config.into_iter().filter_map(ours).collect() }
    }

    /// The values from the strongest source that has any, and that source's name.
    fn lookup(&self, key: Key) -> (String, Vec<String>) {
        for name in key.variables() {
            if let Some(value) = variable(&name) {
                return (name, vec![value]);
            }
        }
        let matching = self.entries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key.0));
        (format!("git config pcc.{}", key.0), matching.map(|(_, value)| value.clone()).collect())
    }

    pub fn all<T, E: Display>(
        &self,
        key: Key,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>> {
        let (source, values) = self.lookup(key);
        values
            .iter()
            .map(|value| parse(value).map_err(|problem| invalid(&source, value, problem)))
            .collect()
    }

    /// The flag's value if there is one, else the setting's last.
    pub fn get<T, E: Display>(
        &self,
        flag: Option<T>,
        key: Key,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        if flag.is_some() {
            return Ok(flag);
        }
        let (source, values) = self.lookup(key);
        values
            .last()
            .map(|value| parse(value).map_err(|problem| invalid(&source, value, problem)))
            .transpose()
    }

    pub fn text(&self, flag: Option<String>, key: Key) -> Option<String> {
        flag.or_else(|| self.lookup(key).1.pop()).filter(|value| !value.is_empty())
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |(name, _): &(String, String)| {
            let distance =
                |known: &str| strsim::levenshtein(&name.to_lowercase(), &known.to_lowercase());
            // Leaving out the section is a likelier slip than its length suggests.
            let without_section = |key: &Key| {
                key.0.split_once('.').map_or(usize::MAX, |(_, leaf)| distance(leaf) + 1)
            };
            let nearest =
                KEYS.iter().min_by_key(|key| distance(key.0).min(without_section(key)))?;
            (distance(nearest.0) > 0).then(|| {
                format!("git config pcc.{name} is not a setting; the nearest is pcc.{}", nearest.0)
            })
        };
        self.entries.iter().filter_map(warning).collect()
    }
}

fn invalid(source: &str, value: &str, problem: impl Display) -> Error {
    Error::usage(format!("{source} is {value:?}: {problem}")).hint("correct it or unset it")
}

/// As git reads a boolean.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// A path, where a leading `~/` is the home folder.
pub fn path(text: &str) -> Result<std::path::PathBuf, &'static str> {
    match text.strip_prefix("~/") {
        Some(rest) => {
            std::env::home_dir().map(|home| home.join(rest)).ok_or("there is no home folder")
        }
        None if text.is_empty() => Err("expected a path"),
        None => Ok(text.into()),
    }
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

    #[test]
    fn every_setting_and_variable_is_documented() {
        let page = include_str!("../../docs/settings.md");
        for key in KEYS {
            assert!(page.contains(&format!("`{}`", key.0)), "{}", key.0);
        }
        assert_eq!(ALLOW_HOST.variables(), ["PCC_SANDBOX_ALLOW_HOST"]);
    }
}
