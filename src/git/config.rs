//! The user's git configuration, read once.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Git, LOCAL_VARIABLES, records, split_once};
use crate::error::Result;
use crate::process::Process;

/// Entries, weakest first, with section and variable names in lower case.
#[derive(Clone, Debug, Default)]
pub struct Config(Vec<(String, String)>);

impl Config {
    pub(super) fn read(git_dir: &Path) -> Result<Self> {
        Self::list(
            Process::new("git")
                .without_env(LOCAL_VARIABLES)
                .env("GIT_DIR", git_dir)
                .current_dir(git_dir),
        )
    }

    /// The system and global configuration.
    pub fn outside_a_repository() -> Result<Self> {
        Self::list(Process::new("git").without_env(LOCAL_VARIABLES).current_dir(Path::new("/")))
    }

    fn list(git: Process) -> Result<Self> {
        let output = Git::new(git, &["config", "--list", "-z"]).run()?;
        let entry = |record: &[u8]| {
            // A key without "=" is true.
            let (key, value) = if record.contains(&b'\n') {
                split_once(record, b'\n')
            } else {
                (record, &b"true"[..])
            };
            (String::from_utf8_lossy(key).into_owned(), String::from_utf8_lossy(value).into_owned())
        };
        Ok(Self(records(&output).map(entry).collect()))
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries().rfind(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_true)
    }

    /// The names of the configured clean and smudge filters.
    pub fn filters(&self) -> BTreeSet<&str> {
        self.entries()
            .filter_map(|(key, _)| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0))
            .collect()
    }

    /// The remote that a partial clone fetches missing objects from.
    pub(super) fn promisor(&self) -> Option<&str> {
        let marked = |(key, value)| {
            str::strip_prefix(key, "remote.")?.strip_suffix(".promisor").filter(|_| is_true(value))
        };
        self.get("extensions.partialclone").or_else(|| self.entries().find_map(marked))
    }
}

fn is_true(value: &str) -> bool {
    ["true", "yes", "on", "1"].iter().any(|word| word.eq_ignore_ascii_case(value))
}
