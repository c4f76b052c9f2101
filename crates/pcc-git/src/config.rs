//! The user's git configuration, which is read once with `git config --list`.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::Process;

use crate::command::{GitCommand, git_process, records, split_once};

/// Git's configuration at one moment.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The keys and values, of which a later one overrides an earlier one. Section and variable names are in
    /// lower case.
    entries: Vec<(String, String)>,
}

impl Config {
    /// Reads the configuration that applies in a git directory.
    pub(crate) fn read(git_dir: &Path) -> Result<Self> {
        Self::list(git_process().env("GIT_DIR", git_dir).current_dir(git_dir))
    }

    /// Reads the system and global configuration.
    pub fn outside_a_repository() -> Result<Self> {
        Self::list(git_outside_a_repository())
    }

    fn list(git: Process) -> Result<Self> {
        let output = GitCommand::new(git, &["config", "--list", "-z"]).bytes()?;
        let mut entries = Vec::new();
        for record in records(&output) {
            let (key, value) = split_once(record, b'\n');
            // A key without "=" is true.
            let value = if record.contains(&b'\n') { value } else { b"true" };
            let key = String::from_utf8_lossy(key).into_owned();
            entries.push((key, String::from_utf8_lossy(value).into_owned()));
        }
        Ok(Self { entries })
    }

    /// Returns every key with its value, from the lowest precedence to the highest.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Returns every value of a key, from the lowest precedence to the highest.
    pub fn get_all<'a>(&'a self, key: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.entries().filter(move |(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Returns the value of a key that takes precedence.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries().rfind(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Whether any key begins with a prefix, such as `hook.`.
    pub(crate) fn has_key_with_prefix(&self, prefix: &str) -> bool {
        self.entries().any(|(key, _)| key.starts_with(prefix))
    }

    /// Returns a copy in which one key is overridden.
    pub(crate) fn with_override(&self, key: &str, value: &str) -> Self {
        let mut config = self.clone();
        config.entries.push((key.to_owned(), value.to_owned()));
        config
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_true)
    }

    /// Returns the names of the configured clean and smudge filters.
    pub fn filter_names(&self) -> BTreeSet<&str> {
        self.entries()
            .filter_map(|(key, _)| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0))
            .collect()
    }

    /// Returns the names of the remotes that have a URL.
    pub(crate) fn remotes(&self) -> Vec<&str> {
        self.entries()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
            .collect()
    }

    /// Returns the remote from which a partial clone fetches missing objects.
    pub(crate) fn promisor_remote(&self) -> Option<&str> {
        if let Some(remote) = self.get("extensions.partialclone") {
            return Some(remote);
        }
        let mut enabled = self.entries().filter(|(_, value)| is_true(value));
        enabled.find_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".promisor"))
    }
}

/// Returns a git process that sees no repository, and so only the system and global configuration.
pub(crate) fn git_outside_a_repository() -> Process {
    git_process().current_dir(Path::new("/"))
}

/// Whether a value is one of git's words for false.
pub(crate) fn is_false(value: &str) -> bool {
    ["false", "no", "off", "0", ""].iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// Whether a value is one of git's words for true.
pub(crate) fn is_true(value: &str) -> bool {
    ["true", "yes", "on", "1"].iter().any(|word| word.eq_ignore_ascii_case(value))
}
