//! Adds, populates and removes the host's worktrees. Callers hold the repository lock while adding or removing,
//! because git is not safe against itself there.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::{BranchName, Oid};

use crate::repo::{DEFERRED_FILE, REBASED_BRANCH_FILES, Repo, linked_git_dir};

impl Repo {
    /// Whether a folder is a linked worktree of this very repository, and not of one that it was copied from.
    fn owns_worktree(&self, worktree: &Path) -> bool {
        let git_dir = linked_git_dir(worktree).and_then(|dir| dir.canonicalize().ok());
        git_dir.is_some_and(|dir| dir.parent() == Some(&self.common_dir.join("worktrees")))
    }

    /// Fails unless a folder is one of this repository's linked worktrees. A missing folder may only have been moved,
    /// so git's record of it, which holds its index, is never dropped.
    pub fn check_worktree(&self, worktree: &Path) -> Result<()> {
        let shown = worktree.display();
        if self.owns_worktree(worktree) {
            Ok(())
        } else if worktree.join(".git").exists() {
            Err(Error::environment(format!("its worktree {shown} belongs to another repository"))
                .hint("if this repository is a copy, use another session name in it"))
        } else {
            Err(Error::environment(format!("its worktree {shown} is missing")).hint(
                "if you moved it, run `git worktree repair NEW_PATH`; if you deleted it, run `git worktree remove` on the old path",
            ))
        }
    }

    /// Adds a worktree without its files, which [`Self::populate`] then writes outside the lock. A commit id in place
    /// of a branch detaches its HEAD. Returns the worktree's own git directory.
    pub fn add_worktree(&self, path: &Path, branch: &str) -> Result<PathBuf> {
        self.git(&["worktree", "add", "--quiet", "--no-checkout", "--"])
            .arg(path)
            .arg(branch)
            .run()?;
        let git_dir = self.git_dir_of(path)?;
        // git-crypt looks for its keys in the worktree's own git directory.
        if self.common_dir.join("git-crypt").is_dir() {
            let link = git_dir.join("git-crypt");
            std::os::unix::fs::symlink("../../git-crypt", &link).on_path("create", &link)?;
        }
        Ok(git_dir)
    }

    /// Returns a linked worktree's own git directory.
    pub fn git_dir_of(&self, worktree: &Path) -> Result<PathBuf> {
        let git_dir = linked_git_dir(worktree).unwrap_or_default();
        git_dir.canonicalize().on_path("find git's record of", worktree)
    }

    /// Leaves a new worktree empty until [`Self::populate`]. Its index gets every file, marked skip-worktree as in a sparse
    /// checkout, since without one a plain `git commit` there would delete them all.
    pub fn defer_checkout(&self, worktree: &Path) -> Result<()> {
        let git_dir = self.git_dir_of(worktree)?;
        let _lock = lock_checkout(&git_dir)?;
        if git_dir.join("index").exists() {
            return Ok(());
        }
        let mark = git_dir.join(DEFERRED_FILE);
        fs::write(&mark, "").on_path("write", &mark)?;

        let draft = git_dir.join("pcc-deferred-index");
        let git =
            |args: &[&str]| self.git_in_worktree(worktree, args).env("GIT_INDEX_FILE", &draft);
        git(&["-c", "core.splitIndex=false", "read-tree", "HEAD"]).run()?;
        let paths = git(&["ls-files", "-z"]).bytes()?;
        git(&["-c", "core.splitIndex=false", "update-index", "--skip-worktree", "-z", "--stdin"])
            .input(paths)
            .run()?;
        fs::rename(&draft, git_dir.join("index")).on_path("write to", &git_dir)
    }

    /// Checks out the files of a worktree that has none yet. Does nothing otherwise.
    pub fn populate(&self, worktree: &Path) -> Result<()> {
        if !self.owns_worktree(worktree) {
            return Ok(());
        }
        let git_dir = self.git_dir_of(worktree)?;
        let _lock = lock_checkout(&git_dir)?;
        let index = git_dir.join("index");
        let mark = git_dir.join(DEFERRED_FILE);
        if mark.exists() {
            if index.exists() {
                fs::remove_file(&index).on_path("remove", &index)?;
            }
            fs::remove_file(&mark).on_path("remove", &mark)?;
        } else if index.exists() {
            return Ok(());
        }
        // Anything besides `.git` is someone's file, or is from an attempt that was interrupted and may have been edited since.
        if fs::read_dir(worktree).is_ok_and(|entries| entries.count() > 1) {
            self.set_edited_files_aside(worktree)?;
        }
        self.force_checkout(worktree, "HEAD")
    }

    /// Makes the index and the tracked files those of a tree, overwriting whatever is in the way.
    pub(crate) fn force_checkout(&self, worktree: &Path, tree: &str) -> Result<()> {
        // Unless the user has said otherwise, git writes files on every core.
        let workers =
            format!("checkout.workers={}", self.config.get("checkout.workers").unwrap_or("0"));
        let read_tree =
            self.git_in_worktree(worktree, &["-c", &workers, "read-tree", "--reset", "-u", tree]);
        self.allowing_filter_prompts(read_tree).run()
    }

    /// Deletes a worktree with whatever is in it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        self.git(&["worktree", "remove", "--force", "--"]).arg(path).run()
    }

    /// Points a worktree's HEAD at a branch or, without one, detaches it at a commit. This touches no file.
    pub fn set_head(
        &self,
        worktree: &Path,
        branch: Option<&BranchName>,
        commit: &Oid,
    ) -> Result<()> {
        let git = |args: &[&str]| self.git_in_worktree(worktree, args).run();
        match branch {
            Some(branch) => git(&["symbolic-ref", "HEAD", &branch.to_ref()]),
            None => {
                git(&["update-ref", "--no-deref", "-m", "git-pcc: undo", "HEAD", commit.as_str()])
            }
        }
    }

    /// Makes an unfinished rebase end on this branch, in case the session came back under a new one.
    pub fn retarget_rebase(&self, git_dir: &Path, branch: Option<&BranchName>) -> Result<()> {
        let files = REBASED_BRANCH_FILES.map(|file| git_dir.join(file));
        if let Some(branch) = branch
            && let Some(file) = files.iter().find(|file| file.exists())
        {
            fs::write(file, format!("{}\n", branch.to_ref())).on_path("write", file)?;
        }
        Ok(())
    }
}

/// Waits until no other process is checking out a worktree's files, which this one would take for someone's edits.
fn lock_checkout(git_dir: &Path) -> Result<fs::File> {
    let lock = fs::File::open(git_dir).on_path("open", git_dir)?;
    lock.lock().on_path("lock", git_dir)?;
    Ok(lock)
}
