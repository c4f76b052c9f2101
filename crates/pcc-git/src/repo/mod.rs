//! Defines [`Repo`], opens it, and decides with which folders and settings git runs in it.

mod cache;
mod checkout;
mod commands;
mod display;
mod open;
mod paths;
pub mod private;
mod settings;
mod temporary_index;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcc_core::error::Result;

pub(crate) use cache::{CommitText, ConfigCache, FolderTimes, Identity, ObjectsCache};
pub use checkout::Checkout;
pub(crate) use checkout::{DEFERRED_FILE, REBASED_BRANCH_FILES};
pub(crate) use commands::WRITER_MARKERS;
pub use display::DisplaySettings;
pub use paths::{WorktreePaths, read_committed_file};
pub(crate) use paths::{linked_git_dir, normalize_path};
pub use settings::FORWARDING_HOOKS_DIR;
pub(crate) use settings::is_forwarders_dir;
pub(crate) use temporary_index::TemporaryIndex;
use views::View;
pub use views::{SNAPSHOT_STORE, Scratch};

use crate::config::Config;
use crate::odb::ObjectDatabase;

/// A git repository on the host. Clones are cheap, and share what has been read.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The git directory that all worktrees share.
    pub(crate) common_dir: PathBuf,
    /// The git directory of the worktree that the command was given.
    pub(crate) git_dir: PathBuf,
    /// The root of that worktree, unless the command was given a bare repository.
    pub(crate) checkout: Option<PathBuf>,
    pub(crate) config: Arc<Config>,
    /// Whether the caller has said that no sandbox wrote the worktree, so that the user's filters and hooks may run.
    pub(crate) trusts_worktree: bool,
    /// Whether the user's hooks are turned off even for the commands that would otherwise run them.
    pub(crate) skips_hooks: bool,
    /// Whether git is kept from reading the user's global and system configuration.
    ignores_user_config: bool,
    /// The repository's own objects.
    own_objects: Arc<ObjectDatabase>,
    /// This is set for a view, whose new objects go into another folder than the repository's own.
    view: Option<Arc<View>>,
    pub(crate) config_cache: Arc<ConfigCache>,
    pub(crate) objects_cache: Arc<ObjectsCache>,
}

impl Repo {
    /// Returns a repository that does not trust its worktree. This reads nothing from the disk.
    fn new(common_dir: PathBuf, git_dir: PathBuf, config: Config, hash: gix_hash::Kind) -> Self {
        Self {
            own_objects: Arc::new(ObjectDatabase::new(common_dir.join("objects"), hash)),
            common_dir,
            git_dir,
            checkout: None,
            config: Arc::new(config),
            trusts_worktree: false,
            skips_hooks: false,
            ignores_user_config: false,
            view: None,
            config_cache: Arc::default(),
            objects_cache: Arc::default(),
        }
    }

    /// Returns the same repository with its configuration as it is now.
    pub fn with_reloaded_config(&self) -> Result<Self> {
        let config = Arc::new(Config::read(self.git_dir())?);
        Ok(Self { config, config_cache: Arc::default(), ..self.clone() })
    }

    /// Returns the repository for use with one worktree. Unless a sandbox wrote to that worktree, the user's filters
    /// run there, and git looks into submodules.
    pub fn for_worktree(&self, is_sandboxed: bool) -> Self {
        Self { trusts_worktree: !is_sandboxed, ..self.clone() }
    }

    /// Returns the repository for commands that must run none of the user's hooks.
    pub fn without_hooks(&self) -> Self {
        Self { skips_hooks: true, ..self.clone() }
    }

    /// Returns the git directory to run git in. The worktree that a long command began in may be removed while it runs.
    pub(crate) fn git_dir(&self) -> &Path {
        if self.git_dir.exists() { &self.git_dir } else { &self.common_dir }
    }

    /// Returns the git directory that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// Returns the root of the worktree that the command was given, unless it was given a bare repository.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_deref()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Returns the root of the main worktree, or a bare repository's own folder.
    pub fn main_checkout(&self) -> PathBuf {
        if self.git_dir == self.common_dir
            && let Some(current) = &self.checkout
        {
            return current.clone();
        }
        if let Some(configured) = self.config.get("core.worktree")
            && let Ok(root) = self.common_dir.join(configured).canonicalize()
        {
            return root;
        }
        match self.common_dir.parent() {
            Some(parent) if self.common_dir.ends_with(".git") => parent.to_owned(),
            _ => self.common_dir.clone(),
        }
    }

    /// Returns the git directory of each linked worktree.
    pub fn linked_git_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = std::fs::read_dir(self.common_dir.join("worktrees"));
        entries.into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Whether this is a partial clone, which fetches missing objects when git needs them.
    pub(crate) fn is_partial_clone(&self) -> bool {
        self.config.promisor_remote().is_some()
    }
}
