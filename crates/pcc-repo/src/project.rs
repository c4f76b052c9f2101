//! A repository together with git-pcc's settings and state folder for it. Every operation is given one.

use std::path::{Path, PathBuf};

use pcc_core::config::{self, Committed, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::process::variable;
use pcc_git::{Config, Repo, WorktreePaths};
use pcc_store::{Lock, StateDir, UserDir, usage};

/// Claude Code, Codex and Gemini CLI set these for the commands that their agents run.
const AGENT_VARIABLES: [&str; 3] = ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI"];

/// A repository, with git-pcc's state and settings for it.
/// Opening one writes nothing, unless a command was cut off or stored data has to be migrated.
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
    /// For a hook, which may be running inside the very git that mending would wait for.
    pub fn open_without_recovery(dir: &Path) -> Result<Self> {
        Ok(Self::of(Repo::discover(dir)?, dir))
    }

    /// Those that apply outside any repository.
    pub fn user_settings() -> Settings {
        Settings::new(Config::outside_a_repository().unwrap_or_default().entries())
    }

    /// Whatever the environment says of the current repository.
    pub fn at(git_dir: &Path) -> Result<Self> {
        Ok(Self::of(Repo::open(git_dir)?, git_dir))
    }

    fn of(repo: Repo, dir: &Path) -> Self {
        let mut settings = Settings::new(repo.config().entries());
        // Never a session's copy, which an agent may have written.
        settings.committed = repo
            .home_checkout()
            .map_or(Ok(Committed::default()), |home| Committed::read(&home))
            .map(|mut file| {
                let is_approved =
                    |user: UserDir| user.is_approved(repo.common_dir(), &file.guarded());
                file.is_approved =
                    !file.guarded().is_empty() && UserDir::find().is_ok_and(is_approved);
                file
            });
        let state = StateDir::of(repo.common_dir());
        let project = Self { dir: dir.to_owned(), state, repo, settings, agent: None };
        let is_in_an_agents_shell = AGENT_VARIABLES.iter().any(|name| variable(name).is_some());
        if is_in_an_agents_shell { project.for_an_agent() } else { project }
    }

    /// Logs what follows as an agent's doing, which the user's `undo` passes over.
    pub fn for_an_agent(self) -> Self {
        let worktree_id =
            WorktreePaths::discover(&self.dir).map(|place| place.id()).unwrap_or_default();
        Self { agent: Some(worktree_id), ..self }
    }

    /// For reading commits that only a snapshot may still have, such as those of a removed session.
    pub fn with_snapshots(&self) -> Result<Self> {
        let mut project = self.clone();
        if self.repo.has_snapshot_store() {
            project.repo = self.repo.snapshot_objects()?;
        }
        Ok(project)
    }

    /// The current time, by the project's clock.
    pub fn now(&self) -> jiff::Timestamp {
        self.state.clock().now()
    }

    /// For `stats`.
    pub fn count(&self, event: usage::Event) {
        usage::note(self.repo.common_dir(), event);
    }

    /// The folder that holds the worktrees of new sessions. By default it lies beside the main checkout,
    /// so that no tool that searches the repository finds the copies.
    pub fn worktree_root(&self) -> Result<PathBuf> {
        let main = self.repo.main_checkout();
        if let Some(root) = self.settings.get(None, config::WORKTREE_ROOT)? {
            let name = main.file_name().unwrap_or_default().to_string_lossy();
            return Ok(main.join(root.to_string_lossy().replace("{repo}", &name)));
        }
        let is_bare_name = main.extension().is_some_and(|ending| ending == "git");
        Ok(if is_bare_name { main.with_extension("pcc") } else { main.with_added_extension("pcc") })
    }

    /// A path that the user named, from the root of the worktree. It need not exist, and may lead through links,
    /// or into another worktree.
    pub fn path_in_worktree(&self, path: &Path) -> Result<PathBuf> {
        let found =
            WorktreePaths::split_at_worktree_root(self.repo.common_dir(), &self.dir.join(path));
        found.map(|(_, inside)| inside).ok_or_else(|| {
            Error::usage(format!("{} is outside this repository's worktrees", path.display()))
                .hint("give a path inside one")
        })
    }

    /// A file that the user named: in the `-C` folder as git would take it, or else in the current one.
    pub fn find_file(&self, path: &Path) -> PathBuf {
        Some(self.dir.join(path))
            .filter(|inside| path != Path::new("-") && inside.exists())
            .unwrap_or_else(|| path.to_owned())
    }
}
