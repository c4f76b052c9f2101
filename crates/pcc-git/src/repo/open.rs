//! Finds, opens or creates a repository.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Output, Process, run_both};

use super::paths::{common_dir_of, linked_git_dir};
use super::{Repo, WorktreePaths};
use crate::command::{GitCommand, error_text, git_process, next_step, path_from_bytes, split_once};
use crate::config::Config;

/// The first repository that this process discovered, with the folder that it was looked for in.
static FIRST_DISCOVERED: OnceLock<(PathBuf, Repo)> = OnceLock::new();

impl Repo {
    /// Opens the repository around a folder, or the one that `GIT_DIR` names.
    pub fn discover(dir: &Path) -> Result<Self> {
        if !dir.is_dir() {
            return Err(Error::usage(format!("{} is not a folder", dir.display()))
                .hint("give -C the folder of a git repository"));
        }
        let repo = Self::locate(|| Process::new("git").arg("-C").arg(dir), dir)?;
        FIRST_DISCOVERED.get_or_init(|| (dir.to_owned(), repo.clone()));
        Ok(repo)
    }

    /// Returns the repository that this process began with, as it was then, if it was found from this folder.
    pub(super) fn first_discovered(dir: &Path) -> Option<Self> {
        let (first_dir, repo) = FIRST_DISCOVERED.get()?;
        if first_dir == dir { Some(repo.clone()) } else { None }
    }

    /// Opens the repository at exactly this git directory or `.git` file.
    pub fn open(git_dir: &Path) -> Result<Self> {
        let parent = git_dir.parent().unwrap_or(git_dir);
        Self::locate(|| git_process().env("GIT_DIR", git_dir).current_dir(parent), parent)
    }

    /// Creates a repository whose first commit holds the files in `dir`, whatever the user has configured.
    pub fn create(dir: &Path) -> Result<Self> {
        let git = |args: &[&str]| {
            GitCommand::new(git_process().current_dir(dir), args)
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .env("GIT_CONFIG_NOSYSTEM", "1")
        };
        git(&["init", "-q", "-b", "main"]).run()?;
        git(&["add", "."]).run()?;
        let commit = ["-c", "user.name=git-pcc", "-c", "user.email=git-pcc@localhost", "commit"];
        git(&commit).args(["-q", "-m", "Start"]).run()?;
        Self::open(&dir.join(".git"))
    }

    /// Asks git, as `git` starts it in `dir`, where the repository is.
    fn locate(git: impl Fn() -> Process, dir: &Path) -> Result<Self> {
        // The path comes last, because it may hold a newline.
        let rev_parse =
            git().args(["rev-parse", "--is-inside-work-tree", "--show-cdup", "--absolute-git-dir"]);
        // Meanwhile the configuration is read from where the git directory nearly always is.
        let read_likely_config = || {
            let likely_git_dir = WorktreePaths::discover(dir)?.git_dir;
            let config = Config::read(&likely_git_dir);
            Some((likely_git_dir, config))
        };
        let (output, likely_config) = run_both(|| rev_parse.output(), read_likely_config);
        let output = output?;
        if !output.success() {
            return Err(cannot_open(dir, &output));
        }

        let mut checkout = None;
        let git_dir_line = if let Some(rest) = output.stdout.strip_prefix(b"true\n") {
            let (path_to_root, git_dir_line) = split_once(rest, b'\n');
            if let Ok(root) = dir.join(path_from_bytes(path_to_root)).canonicalize() {
                checkout = Some(root);
            }
            git_dir_line.to_vec()
        } else {
            // Outside a worktree the middle line is absent, or is a path itself.
            GitCommand::new(git(), &["rev-parse", "--absolute-git-dir"]).bytes()?
        };
        let git_dir = path_from_bytes(git_dir_line.strip_suffix(b"\n").unwrap_or(&git_dir_line));
        refuse_embedded_repository(&git_dir)?;

        let common_dir = common_dir_of(&git_dir);
        let common_dir = common_dir.canonicalize().on_path("find", &common_dir)?;
        let config = match likely_config {
            Some((likely_git_dir, config)) if likely_git_dir == git_dir => config?,
            _ => Config::read(&git_dir)?,
        };
        let hash = match config.get("extensions.objectformat") {
            Some("sha256") => gix_hash::Kind::Sha256,
            _ => gix_hash::Kind::Sha1,
        };
        Ok(Self { checkout, ..Self::new(common_dir, git_dir, config, hash) })
    }
}

/// Returns the error for a folder in which `git rev-parse` has failed.
fn cannot_open(dir: &Path, output: &Output) -> Error {
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let cause = error_text(output);
    let has_lost_its_git_dir = dir.ancestors().filter_map(linked_git_dir).any(|dir| !dir.exists());
    let hint = if has_lost_its_git_dir {
        "this worktree has lost its link to the repository; in the main checkout, run `git pcc status` if that was moved, or `git pcc undo` after a cleanup"
    } else {
        next_step(cause).unwrap_or("run this inside a git repository, or name one with -C DIR")
    };
    Error::environment(format!("cannot use {}: {cause}", dir.display())).hint(hint)
}

/// Fails if a git directory is really files of a linked worktree. A commit can hold a whole bare repository, config
/// and all, but never a path with `.git` in it.
fn refuse_embedded_repository(git_dir: &Path) -> Result<()> {
    let folders_below_any_dot_git = git_dir.ancestors().take_while(|dir| !dir.ends_with(".git"));
    for folder in folders_below_any_dot_git.skip(1) {
        if linked_git_dir(folder).is_some_and(|linked| linked.join("commondir").exists()) {
            return Err(Error::environment(format!(
                "{} looks like a repository, but is only files of the worktree {}",
                git_dir.display(),
                folder.display()
            ))
            .hint("an agent may have written its settings; run git-pcc from the worktree's root"));
        }
    }
    Ok(())
}
