//! The settings by which git colours and pages its output and chooses an editor, inside a repository or outside any.

use std::path::Path;

use pcc_core::process::env_var;

use super::Repo;
use crate::command::GitCommand;
use crate::config::{Config, git_outside_a_repository, is_false, is_true};

/// The configuration that decides how output is shown.
pub struct DisplaySettings {
    repo: Option<Repo>,
    config: Config,
}

impl DisplaySettings {
    /// Reads the settings that apply in a folder. A repository that git-pcc would refuse to open is ignored, since an
    /// agent could have chosen its pager.
    pub fn load(dir: &Path) -> Self {
        let repo = Repo::first_discovered(dir).or_else(|| Repo::discover(dir).ok());
        let config = match &repo {
            Some(repo) => repo.config().clone(),
            None => Config::outside_a_repository().unwrap_or_default(),
        };
        Self { repo, config }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key)
    }

    /// Returns the command that git would page `git pcc` with, or `None` if it would not page.
    pub fn pager(&self) -> Option<String> {
        let pager = match self.get("pager.pcc") {
            Some(setting) if is_false(setting) => return None,
            Some(setting) if !is_true(setting) => {
                env_var("GIT_PAGER").unwrap_or(setting.to_owned())
            }
            _ => self.variable("GIT_PAGER")?,
        };
        if pager.is_empty() || pager == "cat" { None } else { Some(pager) }
    }

    /// Returns the shell line with which git would edit a commit's message, or `None` if it knows of no editor.
    pub fn editor(&self) -> Option<String> {
        self.variable("GIT_EDITOR")
    }

    fn variable(&self, name: &str) -> Option<String> {
        let args = ["var", name];
        let command = match &self.repo {
            Some(repo) => repo.git(&args),
            None => GitCommand::new(git_outside_a_repository(), &args),
        };
        command.text().ok()
    }
}
