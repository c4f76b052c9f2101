//! The agent that is calling a tool, and how its paths map to those of the host.

use std::path::{Component, Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_git::WorktreePaths;
use pcc_repo::project::Project;
use pcc_repo::reader::Reader;

#[derive(Clone)]
pub struct Caller {
    /// The caller's folder on the host.
    pub dir: PathBuf,
    /// For a caller in a sandbox, the path of its worktree inside that sandbox.
    pub workspace: Option<PathBuf>,
}

impl Caller {
    /// Returns the caller as it acts in the repository at `path`. Within its own repository, it stays the session
    /// that it is. A sandbox may not name any other.
    pub fn in_repository(&self, path: &str) -> Result<Self> {
        if self.workspace.is_some() {
            self.host_path(path)?;
            return Ok(self.clone());
        }

        let git_dir_of =
            |dir: &Path| WorktreePaths::discover(dir).map(|worktree| worktree.common_dir);
        let named_dir = self.dir.join(path);
        let own_git_dir = git_dir_of(&self.dir);
        if own_git_dir.is_some() && own_git_dir == git_dir_of(&named_dir) {
            return Ok(self.clone());
        }
        Ok(Self { dir: named_dir, workspace: None })
    }

    pub fn reader(&self) -> Reader {
        match self.workspace {
            Some(_) => Reader::InSandbox { rebase_onto: None },
            None => Reader::OnHost,
        }
    }

    /// Opens the repository. This is done for each call, since the server outlives changes to the settings.
    pub fn project(&self) -> Result<Project> {
        let project = Project::open(&self.dir)?.acting_as_agent();
        // If the worktree were gone, a folder around it could be another session's.
        if self.workspace.is_some() && project.repo.checkout() != Some(&self.dir) {
            return Err(Error::environment("this session's worktree is missing on the host")
                .hint("tell the user"));
        }
        Ok(project)
    }

    /// Converts a path or a claim's target to the host's name for it. A sandbox may not name one outside its worktree.
    pub fn host_path(&self, text: &str) -> Result<String> {
        let Some(workspace) = &self.workspace else { return Ok(text.to_owned()) };
        let relative = match Path::new(text).strip_prefix(workspace) {
            Ok(rest) => format!("./{}", rest.display()),
            Err(_) => text.to_owned(),
        };

        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&relative).components().all(stays_inside) {
            return Err(Error::usage(format!("{text:?} is outside the workspace"))
                .hint("give a path inside it, without .."));
        }
        Ok(relative)
    }

    pub fn host_paths(&self, texts: &[String]) -> Result<Vec<String>> {
        texts.iter().map(|text| self.host_path(text)).collect()
    }
}
