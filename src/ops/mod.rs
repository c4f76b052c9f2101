//! The host's side of each feature: a request goes in, a report comes out. Never prints or exits.

pub mod deliver;
pub mod manifest;
pub mod preflight;
mod review;
pub mod runs;
pub mod scratch;
pub mod session;

use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::error::Result;
use crate::git::Repo;
use crate::store::StateDir;

/// A repository, with git-pcc's state and settings for it. Opening one writes nothing.
#[derive(Clone)]
pub struct Project {
    /// The folder that the command was given.
    dir: PathBuf,
    pub repo: Repo,
    pub state: StateDir,
    pub settings: Settings,
}

impl Project {
    pub fn open(dir: &Path) -> Result<Self> {
        let repo = Repo::discover(dir)?;
        let (state, settings) =
            (StateDir::of(repo.common_dir()), Settings::new(repo.config().entries()));
        Ok(Self { dir: dir.to_owned(), repo, state, settings })
    }

    /// A file that the user named: in the `-C` folder as git would take it, or else in the current one.
    pub fn find_file(&self, path: &Path) -> PathBuf {
        Some(self.dir.join(path))
            .filter(|inside| path != Path::new("-") && inside.exists())
            .unwrap_or_else(|| path.to_owned())
    }
}
