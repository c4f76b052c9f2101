//! Furnishes a new worktree: copies files that git does not track, and runs the user's commands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, bounded};
use pcc_core::{config, decode, files};
use pcc_git::WorktreePaths;

use crate::project::Project;

const INCLUDE_FILE: &str = ".worktreeinclude";

pub struct Template {
    copied: String,
    /// As Claude Code reads that file, these apply only to ignored files.
    included: String,
    commands: Vec<String>,
}

impl Template {
    /// From the main checkout, never from a session that an agent has written.
    pub fn read(project: &Project) -> Result<Self> {
        project.settings.check()?;
        let path = project
            .repo
            .home_checkout()
            .unwrap_or_else(|| project.repo.main_checkout())
            .join(INCLUDE_FILE);
        let read = path.is_file().then(|| bounded::file(&path, bounded::MAX_CONFIG)).transpose();
        let bytes = read
            .or_hint(format_args!("cannot read {}", path.display()), "correct that file")?
            .unwrap_or_default();
        let included = decode::text(&bytes).ok_or_else(|| {
            Error::usage(format!("{} {}", path.display(), decode::NOT_TEXT))
                .hint("save it as UTF-8, with one pattern a line, as in .gitignore")
        })?;
        let values = |key| {
            project.settings.lookup(key).1.into_iter().filter(|value| !value.trim().is_empty())
        };
        let patterns = values(config::COPY_FILES).map(|pattern| {
            pattern
                .strip_prefix('.')
                .filter(|rest| rest.starts_with('/'))
                .map_or(pattern.clone(), str::to_owned)
        });
        Ok(Self {
            copied: pcc_git::lines(patterns),
            included,
            commands: values(config::POST_CREATE).collect(),
        })
    }

    /// The files and folders of the source that a new worktree gets a copy of.
    pub fn paths_to_copy(&self, project: &Project, source: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if !self.copied.is_empty() {
            paths.extend(project.repo.untracked_matching(source, &self.copied)?);
        }
        if !self.included.trim().is_empty() {
            paths.extend(project.repo.ignored_matching(source, &self.included)?);
        }
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(paths)
    }

    /// Returns how many files were copied.
    pub fn copy_files(&self, project: &Project, source: &Path, worktree: &Path) -> Result<usize> {
        let paths = self.paths_to_copy(project, source)?;
        let is_a_session = |dir: &Path| {
            dir.join(".git").is_file()
                && WorktreePaths::discover(dir)
                    .is_some_and(|place| place.common_dir == project.repo.common_dir())
        };
        paths.iter().map(|path| files::copy_into(source, worktree, path, is_a_session)).sum()
    }

    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// Stops at the first that fails.
    pub fn run_commands(
        &self,
        worktree: &Path,
        env: &[(&str, OsString)],
        note: &dyn Fn(String),
    ) -> Result<()> {
        for command in &self.commands {
            note(format!("Running {command}"));
            let process = Process::shell_line(command).without_env(pcc_git::REPOSITORY_VARIABLES);
            let status = process.current_dir(worktree).envs(env).aside()?;
            if !status.success() {
                return Err(Error::environment(format!(
                    "worktree.postCreate failed ({status}): {command}"
                ))
                .hint(format!(
                    "the session is there; finish setting it up in {}",
                    worktree.display()
                )));
            }
        }
        Ok(())
    }
}
