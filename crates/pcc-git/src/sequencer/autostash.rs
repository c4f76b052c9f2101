//! Starts git's own rebase, for one that must stop at a conflict, and stashes uncommitted work around it.
//!
//! Git's `--autostash` would put work that comes back with conflicts on the stash list, which all worktrees share. So
//! git-pcc makes the stash commit and applies it itself. Git only holds it while the rebase is stopped, so that a
//! plain `git rebase --continue` or `--abort` brings the work back too.

use std::fs;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};

use crate::command::{failure_text, lines, path_list};
use crate::repo::{Checkout, Repo};
use pcc_core::error::OrLog;

/// The file in which git keeps the stash commit that it applies when a rebase ends or is aborted.
const GIT_AUTOSTASH_FILE: &str = "rebase-merge/autostash";
/// This file says that we gave git that commit, and so apply it ourselves.
const OWN_AUTOSTASH_FILE: &str = "rebase-merge/pcc-carries";
/// This file names the stash commit for as long as its work is neither in the files nor held by git.
const PENDING_AUTOSTASH_FILE: &str = "pcc-carrying";
/// This file names the commit onto which a stash commit was last applied with conflicts, and then that stash commit.
const CONFLICTED_AUTOSTASH_FILE: &str = "pcc-carried";

/// The options that keep the user's settings from changing what `git rebase` does.
const PLAIN_REBASE_OPTIONS: [&str; 8] = [
    "--merge",
    "--no-verify",
    "--no-autostash",
    "--no-autosquash",
    "--no-update-refs",
    "--no-rebase-merges",
    "--no-fork-point",
    // Git would drop a commit whose patch equals one that changed another place.
    "--reapply-cherry-picks",
];

/// How far a rebase had come when it was interrupted.
pub struct InterruptedRebase {
    /// HEAD, and the new base if that is known.
    pub commits: Vec<Oid>,
    /// Whether the rebase had ended, and someone has moved HEAD since.
    pub has_head_moved_since: bool,
}

impl Repo {
    /// Starts git's own rebase, with uncommitted work stashed. The caller has saved that work. Returns what git has
    /// printed, if it stopped.
    pub fn start_rebase(
        &self,
        checkout: &Checkout,
        onto: &Oid,
        upstream: &Oid,
    ) -> Result<Option<String>> {
        let git = |args: &[&str]| self.git_in_checkout(checkout, args);
        // A stash cannot hold an intent to add, so such files are staged.
        let intended = git(&["diff-files", "--name-only", "-z", "--diff-filter=A"]).bytes()?;
        git(&["update-index", "--add", "-z", "--stdin"]).input(intended).run()?;
        // Git prints nothing if there is nothing to stash.
        let stash = Oid::from_output(&git(&["stash", "create"]).bytes()?);
        if let Ok(stash) = &stash {
            mark_autostash(checkout, stash)?;
            git(&["reset", "--hard", "--quiet"]).run()?;
        }

        let output = self
            .user_git_if_trusted(checkout, &["rebase"])
            .args(PLAIN_REBASE_OPTIONS)
            .args(["--onto", onto.as_str(), upstream.as_str()])
            .env("GIT_EDITOR", ":")
            .output();
        if let Ok(stash) = &stash {
            self.release_autostash(checkout, stash)?;
        }
        Ok(failure_text(&output?))
    }

    /// Returns the stash commit that waits for a rebase to end. Git does not keep it from `git gc`.
    pub fn autostash(&self, checkout: &Checkout) -> Option<Oid> {
        read_id(checkout, GIT_AUTOSTASH_FILE)
    }

    /// Runs a step that may end a rebase. Our stash commit is taken from git meanwhile, so that it never gets onto the
    /// stash list.
    pub(super) fn with_autostash_withheld<T>(
        &self,
        checkout: &Checkout,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let stash = match self.autostash(checkout) {
            Some(stash) if checkout.has_git_file(OWN_AUTOSTASH_FILE) => stash,
            _ => return step(),
        };
        mark_autostash(checkout, &stash)?;
        let file = checkout.git_dir.join(GIT_AUTOSTASH_FILE);
        fs::remove_file(&file).on_path("remove", &file)?;

        let result = step();
        self.release_autostash(checkout, &stash)?;
        result
    }

    /// Recovers after git-pcc was killed during a rebase. Returns `None` if git had reached a stop or its end, and the
    /// uncommitted work is now where it should be.
    pub fn recover_autostash(&self, checkout: &Checkout) -> Result<Option<InterruptedRebase>> {
        let stash = read_id(checkout, PENDING_AUTOSTASH_FILE);
        if checkout.has_git_file("rebase-merge/stopped-sha") {
            if let Some(stash) = &stash {
                self.release_autostash(checkout, stash)?;
            }
            return Ok(None);
        }
        let is_rebasing = checkout.has_git_file("rebase-merge");
        if stash.is_none() && !is_rebasing {
            return Ok(None);
        }

        let last_move =
            self.git_in_checkout(checkout, &["log", "-g", "-1", "--format=%gs", "HEAD", "--"]);
        let was_last_moved_by_rebase =
            last_move.text().is_ok_and(|reason| reason.starts_with("rebase"));
        let head_before =
            stash.and_then(|stash| self.resolve_in_checkout(checkout, &format!("{stash}^")));
        let onto = read_id(checkout, "rebase-merge/onto");
        Ok(Some(InterruptedRebase {
            commits: checkout.head.iter().cloned().chain(onto).collect(),
            has_head_moved_since: !is_rebasing
                && !was_last_moved_by_rebase
                && head_before != checkout.head,
        }))
    }

    /// Removes the note that uncommitted work is waiting to be put back.
    pub fn forget_autostash(&self, checkout: &Checkout) {
        if checkout.has_git_file(PENDING_AUTOSTASH_FILE) {
            fs::remove_file(checkout.git_dir.join(PENDING_AUTOSTASH_FILE))
                .or_log("cannot remove the note of an autostash");
        }
    }

    /// Gives a stash commit to git if the rebase has stopped, and applies it if the rebase is over.
    fn release_autostash(&self, checkout: &Checkout, stash: &Oid) -> Result<()> {
        let result = if checkout.has_git_file("rebase-merge") {
            write_ids(checkout, GIT_AUTOSTASH_FILE, &[stash])
                .and_then(|()| write_ids(checkout, OWN_AUTOSTASH_FILE, &[stash]))
        } else {
            self.apply_autostash(checkout, stash)
        };
        self.forget_autostash(checkout);
        result
    }

    fn apply_autostash(&self, checkout: &Checkout, stash: &Oid) -> Result<()> {
        let apply = |options: &[&str]| {
            self.git_in_checkout(checkout, &["stash", "apply"])
                .args(options)
                .arg(stash.as_str())
                .run()
        };
        let has_conflicts = || self.unmerged(checkout).is_ok_and(|files| !files.is_empty());
        let mut applied = apply(&["--index"]);
        if applied.is_err() && !has_conflicts() {
            applied = apply(&[]);
        }

        if let Err(error) = applied {
            if !has_conflicts() {
                return Err(error
                    .during("your uncommitted work is not back")
                    .hint(format!("correct that, and run `git stash apply {stash}`")));
            }
            let head = self.resolve_in_checkout(checkout, "HEAD");
            let ids: Vec<&Oid> = head.iter().chain([stash]).collect();
            write_ids(checkout, CONFLICTED_AUTOSTASH_FILE, &ids)?;
        }
        self.restage(checkout, stash)
    }

    /// Stages again what a stash commit had staged, in the files that the rebase has not changed. `git stash apply`
    /// forgets what was staged once any file conflicts.
    fn restage(&self, checkout: &Checkout, stash: &Oid) -> Result<()> {
        let resolve = |name: &str| {
            self.resolve_in_checkout(checkout, name).ok_or_else(|| {
                Error::environment(format!("{name} is gone"))
                    .hint("`git pcc log` lists the saved work, which `git pcc undo ID` brings back")
            })
        };
        let old_head = resolve(&format!("{stash}^1"))?;
        let old_index = resolve(&format!("{stash}^2"))?;

        let mut changed_by_rebase = self.paths_that_differ(&old_head, &resolve("HEAD")?)?;
        changed_by_rebase.extend(self.unmerged(checkout)?.into_iter().map(|file| file.path));
        let staged = self.paths_that_differ(&old_head, &old_index)?;
        let paths: Vec<&PathBuf> = staged.difference(&changed_by_rebase).collect();
        if paths.is_empty() {
            return Ok(());
        }
        self.git_in_checkout(checkout, &["reset", "--quiet", "--pathspec-from-file=-"])
            .args(["--pathspec-file-nul", old_index.as_str()])
            .input(path_list(&paths))
            .run()
    }

    /// Returns the stash commit that was applied with conflicts, unless HEAD has moved since.
    pub(super) fn conflicted_autostash(&self, checkout: &Checkout) -> Option<Oid> {
        let text = checkout.read_git_file(CONFLICTED_AUTOSTASH_FILE)?;
        let (head_then, stash) = text.split_once('\n')?;
        let head_now = self.resolve_in_checkout(checkout, "HEAD")?;
        if head_now.as_str() == head_then { Oid::parse(stash.trim()).ok() } else { None }
    }
}

/// Notes a stash commit, so that its work can be recovered if git-pcc is killed before that is back in the files.
fn mark_autostash(checkout: &Checkout, stash: &Oid) -> Result<()> {
    write_ids(checkout, PENDING_AUTOSTASH_FILE, &[stash])
}

fn write_ids(checkout: &Checkout, file: &str, ids: &[&Oid]) -> Result<()> {
    fs::write(checkout.git_dir.join(file), lines(ids)).on_path("write to", &checkout.git_dir)
}

fn read_id(checkout: &Checkout, file: &str) -> Option<Oid> {
    Oid::parse(checkout.read_git_file(file)?.trim()).ok()
}
