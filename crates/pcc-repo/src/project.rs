//! A repository together with git-pcc's settings and state folder for it. Every operation is given one.

use std::path::{Path, PathBuf};

use pcc_core::config::{self, CommittedSettings, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::process::env_var;
use pcc_git::{Config, Repo, WorktreePaths};
use pcc_store::{StateDir, UserDir, usage};

/// Claude Code, Codex and Gemini CLI set these for the commands that their agents run.
const AGENT_VARIABLES: [&str; 3] = ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI"];

/// A repository, with git-pcc's state and settings for it.
/// Opening one writes nothing, unless a command was interrupted or stored data has to be migrated.
#[derive(Clone)]
pub struct Project {
    /// The folder that the command was given.
    pub dir: PathBuf,
    pub repo: Repo,
    pub state: StateDir,
    pub settings: Settings,
    /// If an agent gave the command, the id of the worktree in which it did. `None` if the user gave it.
    pub agent: Option<String>,
}

impl Project {
    /// Opens the project without recovering from interrupted commands. This is for a hook, which may be running inside
    /// the very git that recovery would wait for.
    pub fn open_without_recovery(dir: &Path) -> Result<Self> {
        Ok(Self::new(Repo::discover(dir)?, dir))
    }

    /// Returns the settings that apply outside any repository.
    pub fn user_settings() -> Settings {
        Settings::new(Config::outside_a_repository().unwrap_or_default().entries())
    }

    /// Opens the project of a git directory, without recovery. It ignores `GIT_DIR` and git's other variables that name
    /// the current repository.
    pub fn open_git_dir(git_dir: &Path) -> Result<Self> {
        Ok(Self::new(Repo::open(git_dir)?, git_dir))
    }

    fn new(repo: Repo, dir: &Path) -> Self {
        let mut settings = Settings::new(repo.config().entries());
        // The file is never read from a session's copy, which an agent may have written.
        settings.committed = match repo.home_checkout() {
            Some(home) => CommittedSettings::read(&home),
            None => Ok(CommittedSettings::default()),
        };
        if let Ok(file) = &mut settings.committed {
            file.is_approved = is_approved_by_user(&repo, file);
        }

        let state = StateDir::of(repo.common_dir());
        let project = Self { dir: dir.to_owned(), state, repo, settings, agent: None };
        let is_in_an_agents_shell = AGENT_VARIABLES.iter().any(|name| env_var(name).is_some());
        if is_in_an_agents_shell { project.acting_as_agent() } else { project }
    }

    /// Returns a project whose operations are logged as an agent's, so that the user's `undo` skips them.
    pub fn acting_as_agent(self) -> Self {
        let worktree_id =
            WorktreePaths::discover(&self.dir).map(|paths| paths.id()).unwrap_or_default();
        Self { agent: Some(worktree_id), ..self }
    }

    /// Returns a project that can also read commits which only a snapshot still has, such as those of a removed session.
    pub fn with_snapshots(&self) -> Result<Self> {
        let mut project = self.clone();
        if self.repo.has_snapshot_store() {
            project.repo = self.repo.snapshot_objects()?;
        }
        Ok(project)
    }

    /// Returns the current time, by the project's clock.
    pub fn now(&self) -> jiff::Timestamp {
        self.state.clock().now()
    }

    /// Counts an event for `git pcc stats`.
    pub fn record_usage(&self, event: usage::Event) {
        self.state.record_usage(event);
    }

    /// Returns the folder that holds the worktrees of new sessions. By default it lies beside the main checkout,
    /// so that no tool that searches the repository finds the copies.
    pub fn worktree_root(&self) -> Result<PathBuf> {
        let main = self.repo.main_checkout();
        if let Some(root) = self.settings.explicit_value(None, config::WORKTREE_ROOT)? {
            let name = main.file_name().unwrap_or_default().to_string_lossy();
            return Ok(main.join(root.to_string_lossy().replace("{repo}", &name)));
        }
        let is_bare_name = main.extension().is_some_and(|ending| ending == "git");
        Ok(if is_bare_name { main.with_extension("pcc") } else { main.with_added_extension("pcc") })
    }

    /// Makes a path that the user named relative to the root of its worktree. It need not exist, and may lead through
    /// links, or into another worktree.
    pub fn path_in_worktree(&self, path: &Path) -> Result<PathBuf> {
        let found =
            WorktreePaths::split_at_worktree_root(self.repo.common_dir(), &self.dir.join(path));
        let Some((_root, relative_path)) = found else {
            return Err(Error::usage(format!(
                "{} is outside this repository's worktrees",
                path.display()
            ))
            .hint("give a path inside one"));
        };
        Ok(relative_path)
    }

    /// Finds a file that the user named: in the `-C` folder, as git would, or else in the current one. `-` stays as it is.
    pub fn find_file(&self, path: &Path) -> PathBuf {
        let in_given_dir = self.dir.join(path);
        if path != Path::new("-") && in_given_dir.exists() { in_given_dir } else { path.to_owned() }
    }
}

/// Whether the committed settings have entries that need approval, and the user has approved exactly those.
fn is_approved_by_user(repo: &Repo, file: &CommittedSettings) -> bool {
    let entries = file.entries_needing_approval();
    !entries.is_empty()
        && UserDir::find().is_ok_and(|user| user.is_approved(repo.common_dir(), &entries))
}
