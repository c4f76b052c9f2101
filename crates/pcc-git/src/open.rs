//! Finds, opens or makes a repository.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, both};

use crate::{
    Config, Git, LOCAL_VARIABLES, Repo, WorktreePaths, complaint, path_from, split_once, worktree,
};

static FIRST: OnceLock<(PathBuf, Repo)> = OnceLock::new();

impl Repo {
    /// The repository around a folder, or the one that `GIT_DIR` names.
    pub fn discover(dir: &Path) -> Result<Self> {
        if !dir.is_dir() {
            return Err(Error::usage(format!("{} is not a folder", dir.display()))
                .hint("give -C the folder of a git repository"));
        }
        let repo = Self::locate(|| Process::new("git").arg("-C").arg(dir), dir)?;
        FIRST.get_or_init(|| (dir.to_owned(), repo.clone()));
        Ok(repo)
    }

    /// The one that this process began with, as it was then, which costs no call of git.
    pub(super) fn first_discovered(dir: &Path) -> Option<Self> {
        FIRST.get().filter(|(asked, _)| asked == dir).map(|(_, repo)| repo.clone())
    }

    /// The repository at exactly this git directory or `.git` file.
    pub fn open(git_dir: &Path) -> Result<Self> {
        let git = || Process::new("git").without_env(LOCAL_VARIABLES).env("GIT_DIR", git_dir);
        let around = git_dir.parent().unwrap_or(git_dir);
        Self::locate(|| git().current_dir(around), around)
    }

    /// Makes a repository whose first commit holds the files in `dir`, whatever the user has configured.
    pub fn create(dir: &Path) -> Result<Self> {
        let commit = [
            "-c",
            "user.name=git-pcc",
            "-c",
            "user.email=git-pcc@localhost",
            "commit",
            "-q",
            "-m",
            "Start",
        ];
        for args in [&["init", "-q", "-b", "main"][..], &["add", "."], &commit] {
            let git = Process::new("git").without_env(LOCAL_VARIABLES).current_dir(dir);
            let git = git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
            Git::new(git, args).run()?;
        }
        Self::open(&dir.join(".git"))
    }

    fn locate(git: impl Fn() -> Process, dir: &Path) -> Result<Self> {
        // The path comes last, because it may hold a newline.
        let ask =
            git().args(["rev-parse", "--is-inside-work-tree", "--show-cdup", "--absolute-git-dir"]);
        // The configuration is read meanwhile from where it nearly always is.
        let guess = || {
            WorktreePaths::around(dir).map(|place| (Config::read(&place.git_dir), place.git_dir))
        };
        let (found, guessed) = both(|| ask.output(), guess);
        let found = found?;
        if !found.success() {
            let shown = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
            return Err(Error::environment(format!(
                "cannot use {}: {}",
                shown.display(),
                complaint(&found)
            ))
            .hint(if shown.ancestors().any(|dir| worktree::admin_dir(dir).is_some_and(|admin| !admin.exists())) {
                "this worktree is cut off; in the main checkout, run `git pcc status` if that was moved, or `git pcc undo` after a cleanup"
            } else {
                crate::failure::next_step(complaint(&found))
                    .unwrap_or("run this inside a git repository, or name one with -C DIR")
            }));
        }
        let (up, git_dir) =
            match found.stdout.strip_prefix(b"true\n").map(|rest| split_once(rest, b'\n')) {
                Some((up, git_dir)) => (Some(path_from(up)), git_dir.to_vec()),
                // Outside a worktree the middle line is absent, or is a path itself.
                None => (None, Git::new(git(), &["rev-parse", "--absolute-git-dir"]).run()?),
            };
        let git_dir = path_from(git_dir.strip_suffix(b"\n").unwrap_or(&git_dir));
        if let Some(worktree) = embedding_worktree(&git_dir) {
            return Err(Error::environment(format!(
                "{} looks like a repository, but is only files of the worktree {}",
                git_dir.display(),
                worktree.display()
            ))
            .hint("an agent may have written its settings; run git-pcc from the worktree's root"));
        }
        let common_dir = worktree::common_dir_of(&git_dir);
        let common_dir = common_dir.canonicalize().on_path("find", &common_dir)?;
        let checkout = up.and_then(|up| dir.join(up).canonicalize().ok());
        let guessed = guessed.filter(|(_, guess)| *guess == git_dir).map(|(config, _)| config);
        let config = guessed.unwrap_or_else(|| Config::read(&git_dir))?.into();
        Ok(Self {
            common_dir,
            git_dir,
            checkout,
            config,
            is_trusting: false,
            is_sealed: false,
            objects: None,
        })
    }
}

/// A commit can hold a whole bare repository, config and all, but never a path with `.git` in it.
fn embedding_worktree(git_dir: &Path) -> Option<&Path> {
    let mut below_any_dot_git =
        git_dir.ancestors().take_while(|dir| !dir.ends_with(".git")).skip(1);
    below_any_dot_git
        .find(|dir| worktree::admin_dir(dir).is_some_and(|admin| admin.join("commondir").exists()))
}
