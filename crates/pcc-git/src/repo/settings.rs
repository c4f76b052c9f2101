//! Changes the user's git configuration, always through git, and finds the settings of other worktrees.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use pcc_core::error::Result;

use super::Repo;
use crate::command::{GitCommand, command_error};
use crate::config::{Config, git_outside_a_repository};
use crate::odb::lock;

/// The folder, in the common directory, with our hooks for a repository whose own hooks folder is not ours to write.
/// These hooks forward each call to the user's own.
pub const FORWARDING_HOOKS_DIR: &str = "pcc/hooks";

/// The exit status with which `git config --unset-all` says that the key was not set.
const KEY_WAS_NOT_SET: i32 = 5;

/// Whether a value of `core.hooksPath` names our forwarding hooks.
pub(crate) fn is_forwarders_dir(setting: &str) -> bool {
    Path::new(setting).ends_with(FORWARDING_HOOKS_DIR)
}

impl Config {
    /// Replaces a key's values in the repository's file or, without a repository, in the user's global file.
    pub fn write(repo: Option<&Repo>, key: &str, values: &[String]) -> Result<()> {
        let scope = if repo.is_some() { "--local" } else { "--global" };
        let git_config = || config_command(repo).arg(scope);

        let Some((first, rest)) = values.split_first() else {
            let output = git_config().args(["--unset-all", key]).output()?;
            return match output.code {
                Some(0 | KEY_WAS_NOT_SET) => Ok(()),
                _ => Err(command_error("config", &output)),
            };
        };
        git_config().args(["--replace-all", "--", key, first]).run()?;
        for value in rest {
            git_config().args(["--add", "--", key, value]).run()?;
        }
        Ok(())
    }

    /// Returns for each key the file whose value takes precedence.
    pub fn origins(repo: Option<&Repo>) -> Result<HashMap<String, String>> {
        let list = config_command(repo).args(["--list", "--name-only", "--show-origin", "-z"]);
        let listing = list.text()?;
        let fields: Vec<&str> = listing.split('\0').collect();

        let mut origins = HashMap::new();
        for [origin, key] in fields.as_chunks().0 {
            let file = origin.trim_start_matches("file:").trim_end_matches(':');
            origins.insert(key.to_lowercase(), file.to_owned());
        }
        Ok(origins)
    }
}

fn config_command(repo: Option<&Repo>) -> GitCommand {
    match repo {
        Some(repo) => repo.git(&["config"]),
        None => GitCommand::new(git_outside_a_repository(), &["config"]),
    }
}

impl Repo {
    /// Returns the configuration that applies in one of the repository's git directories. It only starts git where a
    /// conditional include or a worktree's own settings could make that differ from ours.
    pub(crate) fn config_of_worktree(&self, git_dir: &Path) -> Result<Arc<Config>> {
        let has_own_settings = |git_dir: &Path| git_dir.join("config.worktree").exists();
        let may_differ = self.config.has_key_with_prefix("includeif.")
            || has_own_settings(git_dir)
            || has_own_settings(&self.git_dir)
            || !self.git_dir.exists();
        if git_dir == self.git_dir || !may_differ {
            return Ok(self.config.clone());
        }

        if let Some(config) = lock(&self.config_cache.worktree_configs).get(git_dir) {
            return Ok(config.clone());
        }
        let config = Arc::new(Config::read(git_dir)?);
        lock(&self.config_cache.worktree_configs).insert(git_dir.to_owned(), config.clone());
        Ok(config)
    }
}
