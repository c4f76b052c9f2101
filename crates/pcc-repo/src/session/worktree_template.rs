//! Sets up a new worktree: copies files that git does not track, and runs the user's `worktree.postCreate`
//! commands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, bounded};
use pcc_core::{config, decode, files};
use pcc_git::WorktreePaths;

use super::virtualenv;
use crate::project::Project;

const INCLUDE_FILE: &str = ".worktreeinclude";

/// The user's settings for new worktrees.
pub struct WorktreeTemplate {
    /// The patterns of `worktree.copyFiles`, one on each line. They apply to all untracked files.
    copy_patterns: String,
    /// The patterns of `.worktreeinclude`. As in Claude Code, they apply only to ignored files.
    include_patterns: String,
    commands: Vec<String>,
}

/// Returns the text of `.worktreeinclude`, which is empty if there is no such file.
fn read_include_file(path: &Path) -> Result<String> {
    if !path.is_file() {
        return Ok(String::new());
    }
    let bytes = bounded::read_file(path, bounded::MAX_CONFIG_BYTES)
        .or_hint(format_args!("cannot read {}", path.display()), "correct that file")?;
    decode::text(&bytes).ok_or_else(|| {
        Error::usage(format!("{} {}", path.display(), decode::NOT_TEXT))
            .hint("save it as UTF-8, with one pattern a line, as in .gitignore")
    })
}

impl WorktreeTemplate {
    /// Reads the settings from the main checkout, and never from a session, which an agent may have written.
    pub fn read(project: &Project) -> Result<Self> {
        project.settings.require_valid_file()?;
        let checkout = project.repo.home_checkout().unwrap_or_else(|| project.repo.main_checkout());
        let include_patterns = read_include_file(&checkout.join(INCLUDE_FILE))?;

        let values_of = |key| {
            let (_, values) = project.settings.lookup(key);
            values.into_iter().filter(|value| !value.trim().is_empty())
        };
        // In git's patterns, `./name` is written `/name`.
        let copy_patterns = values_of(config::WORKTREE_COPY_FILES).map(|pattern| {
            match pattern.strip_prefix("./") {
                Some(rest) => format!("/{rest}"),
                None => pattern,
            }
        });
        Ok(Self {
            copy_patterns: pcc_git::lines(copy_patterns),
            include_patterns,
            commands: values_of(config::WORKTREE_POST_CREATE).collect(),
        })
    }

    /// Returns the files and folders of the source that a new worktree gets a copy of.
    pub fn paths_to_copy(&self, project: &Project, source: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if !self.copy_patterns.is_empty() {
            paths.extend(project.repo.untracked_matching(source, &self.copy_patterns)?);
        }
        if !self.include_patterns.trim().is_empty() {
            paths.extend(project.repo.ignored_matching(source, &self.include_patterns)?);
        }
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(paths)
    }

    /// Copies the files into a new worktree, skipping other worktrees inside the source. Returns how many it
    /// copied.
    pub fn copy_files(&self, project: &Project, source: &Path, worktree: &Path) -> Result<usize> {
        let paths = self.paths_to_copy(project, source)?;
        let is_worktree = |dir: &Path| {
            dir.join(".git").is_file()
                && WorktreePaths::discover(dir)
                    .is_some_and(|found| found.common_dir == project.repo.common_dir())
        };
        let copied = paths.iter().map(|path| files::copy_into(source, worktree, path, is_worktree));
        let count = copied.sum::<Result<usize>>()?;
        virtualenv::repoint_all(source, worktree, &paths)?;
        Ok(count)
    }

    /// Copies the hooks of a manager such as husky, which keeps them in an ignored folder of the checkout. Without them
    /// git would silently run no hook in the worktree. Returns how many files it copied.
    pub fn copy_ignored_hooks(project: &Project, source: &Path, worktree: &Path) -> Result<usize> {
        let Some(folder) = project.repo.user_hooks_path() else { return Ok(0) };
        let folder = folder.trim_start_matches("./").trim_end_matches('/');
        if !pcc_core::is_safe_relative_path(Path::new(folder)) || !source.join(folder).is_dir() {
            return Ok(0);
        }
        let mut ignored = project.repo.ignored_matching(source, &format!("/{folder}/\n"))?;
        ignored.sort();
        ignored.dedup_by(|inner, outer| inner.starts_with(outer));
        ignored.iter().map(|path| files::copy_into(source, worktree, path, |_| false)).sum()
    }

    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// Runs the commands in the worktree, and stops at the first that fails.
    pub fn run_commands(
        &self,
        worktree: &Path,
        env: &[(&str, OsString)],
        note: &dyn Fn(String),
    ) -> Result<()> {
        for command in &self.commands {
            note(format!("Running {command}"));
            let process = Process::shell_line(command).without_env(pcc_git::REPOSITORY_VARIABLES);
            let status = process.current_dir(worktree).envs(env).run_with_output_on_stderr()?;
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
