//! Who is calling a tool, and what their paths mean.

use std::path::{Component, Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_git::WorktreePaths;
use pcc_repo::project::Project;

#[derive(Clone)]
pub struct Caller {
    pub dir: PathBuf,
    /// For a caller in a sandbox, what that calls its worktree.
    pub workspace: Option<PathBuf>,
}

impl Caller {
    /// The caller in another repository, which a sandbox may not name. Within its own, it stays the session that it is.
    pub fn at(&self, repo_path: Option<&str>) -> Result<Self> {
        match (repo_path, &self.workspace) {
            (Some(path), None) => {
                let [own, named] = [self.dir.clone(), self.dir.join(path)]
                    .map(|dir| WorktreePaths::discover(&dir).map(|it| it.common_dir));
                Ok(if own.is_some() && own == named {
                    self.clone()
                } else {
                    Self { dir: self.dir.join(path), workspace: None }
                })
            }
            (Some(path), Some(_)) => self.own_path(path).map(|_| self.clone()),
            (None, _) => Ok(self.clone()),
        }
    }

    /// Opened for each call, since the server outlives changes to the settings.
    pub fn project(&self) -> Result<Project> {
        let project = Project::open(&self.dir)?.for_an_agent();
        // Were the worktree gone, a folder around it could be another session's.
        if self.workspace.is_some() && project.repo.checkout() != Some(&self.dir) {
            return Err(Error::environment("this session's worktree is missing on the host")
                .hint("tell the user"));
        }
        Ok(project)
    }

    /// A path or a claim's target, as the host would name it.
    pub fn own_path(&self, text: &str) -> Result<String> {
        let Some(workspace) = &self.workspace else { return Ok(text.to_owned()) };
        let inside = Path::new(text)
            .strip_prefix(workspace)
            .map_or(text.to_owned(), |rest| format!("./{}", rest.display()));
        match Path::new(&inside)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            true => Ok(inside),
            false => Err(Error::usage(format!("{text:?} is outside the workspace"))
                .hint("give a path inside it, without ..")),
        }
    }

    pub fn own_paths(&self, texts: &[String]) -> Result<Vec<String>> {
        texts.iter().map(|text| self.own_path(text)).collect()
    }
}
