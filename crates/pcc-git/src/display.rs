//! The settings by which git colours and pages, inside a repository or outside any.

use std::path::Path;

use pcc_core::process::variable;

use crate::config::{is_false, is_true, outside};
use crate::{Config, Git, Repo};

pub struct Display {
    repo: Option<Repo>,
    config: Config,
}

impl Display {
    /// A repository that git-pcc would refuse to open has no say, since its pager could be an agent's choice.
    pub fn around(dir: &Path) -> Self {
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

    /// The command that git would page `git pcc` with, unless that is none.
    pub fn pager(&self) -> Option<String> {
        let args = ["var", "GIT_PAGER"];
        let pager = match (self.get("pager.pcc"), &self.repo) {
            (Some(own), _) if is_false(own) => return None,
            (Some(own), _) if !is_true(own) => variable("GIT_PAGER").unwrap_or(own.to_owned()),
            (_, Some(repo)) => repo.git(&args).text().ok()?,
            (_, None) => Git::new(outside(), &args).text().ok()?,
        };
        Some(pager).filter(|pager| !["", "cat"].contains(&pager.as_str()))
    }
}
