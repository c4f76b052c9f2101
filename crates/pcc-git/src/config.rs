//! The user's git configuration: read once, and changed only through git.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::Process;

use crate::{Git, LOCAL_VARIABLES, Repo, failure, records, split_once};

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
        Self::list(outside())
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

    /// Every value of a key, weakest first.
    pub fn all<'a>(&'a self, key: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.entries().filter(move |(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Replaces a key's values, in the repository's file or else in the user's own.
    pub fn write(repo: Option<&Repo>, key: &str, values: &[String]) -> Result<()> {
        let git = |args: &[&str]| match repo {
            Some(repo) => repo.git(&[&["config", "--local"], args].concat()),
            None => Git::new(outside(), &[&["config", "--global"], args].concat()),
        };
        let Some((first, rest)) = values.split_first() else {
            let output = git(&["--unset-all", key]).process.output()?;
            // 5 says that it was not set.
            return if matches!(output.code, Some(0 | 5)) {
                Ok(())
            } else {
                Err(failure("config", &output))
            };
        };
        git(&["--replace-all", "--", key, first]).run()?;
        rest.iter().try_for_each(|value| git(&["--add", "--", key, value]).run().map(drop))
    }

    /// The file that gives each key its strongest value.
    pub fn origins(repo: Option<&Repo>) -> Result<HashMap<String, String>> {
        let args = ["config", "--list", "--name-only", "--show-origin", "-z"];
        let text =
            repo.map_or_else(|| Git::new(outside(), &args), |repo| repo.git(&args)).text()?;
        let fields: Vec<&str> = text.split('\0').collect();
        let pair = |[origin, key]: &[&str; 2]| {
            (
                key.to_lowercase(),
                origin.trim_start_matches("file:").trim_end_matches(':').to_owned(),
            )
        };
        Ok(fields.as_chunks().0.iter().map(pair).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries().rfind(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub(super) fn with(&self, key: &str, value: &str) -> Self {
        Self([&self.0[..], &[(key.to_owned(), value.to_owned())]].concat())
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

pub(super) fn outside() -> Process {
    Process::new("git").without_env(LOCAL_VARIABLES).current_dir(Path::new("/"))
}

pub(super) fn is_false(value: &str) -> bool {
    ["false", "no", "off", "0", ""].iter().any(|word| word.eq_ignore_ascii_case(value))
}

pub(super) fn is_true(value: &str) -> bool {
    ["true", "yes", "on", "1"].iter().any(|word| word.eq_ignore_ascii_case(value))
}
