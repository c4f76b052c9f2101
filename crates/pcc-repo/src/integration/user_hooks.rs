//! Runs the user's own git hooks for the commits that git-pcc makes or publishes.

use std::ffi::OsStr;
use std::fs;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::scratch_dir::ScratchDir;
use pcc_core::terminal::excerpt;
use pcc_git::CommitInfo;

use super::commit_messages::MAX_SUBJECT;
use crate::hook_trust;
use crate::project::Project;
use crate::state::sessions::Session;

/// The user's git hooks. They run in the home checkout (see [`pcc_git::Repo::home_checkout`]) and never in a session's
/// worktree, where a sandbox may have changed the scripts that they call. Once such work has landed,
/// [`hook_trust`] decides which of them run.
pub struct Hooks<'a> {
    pub project: &'a Project,
    /// Whether the user gave `--no-verify`.
    pub are_skipped: bool,
}

impl Hooks<'_> {
    pub fn run(&self, name: &str, args: &[&OsStr]) -> Result<()> {
        if self.are_skipped || hook_trust::is_withheld(self.project, name) {
            return Ok(());
        }
        self.project.repo.run_home_hook(name, args)
    }

    /// Runs the `post-merge` hook for a landing that has moved the home checkout from this commit.
    pub fn run_post_merge(&self, before: &Oid) -> Result<()> {
        hook_trust::repo_for_hook(self.project, "reference-transaction").set_orig_head(before)?;
        self.run("post-merge", &["0".as_ref()])
    }

    /// Runs the `commit-msg` hook, and returns the message as the hook leaves it.
    pub fn run_commit_msg(&self, message: &str) -> Result<String> {
        let dir = ScratchDir::new()?;
        let file = dir.path().join("COMMIT_EDITMSG");
        fs::write(&file, message).on_path("write", &file)?;
        self.run("commit-msg", &[file.as_os_str()])?;
        let bytes = fs::read(&file).on_path("read", &file)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Runs the `commit-msg` hook on each commit that was made in a sandbox, where no hook runs. Returns the
    /// commits whose message it changed, each with its new message.
    pub fn reword_sandbox_commits(
        &self,
        session: &Session,
        commits: &[CommitInfo],
    ) -> Result<Vec<(Oid, String)>> {
        if self.are_skipped || !session.is_sandboxed() {
            return Ok(Vec::new());
        }
        let repo = &self.project.repo;
        // A commit that was made on the host has passed the hook already, and has an entry `commit: SUBJECT` in the
        // branch's reflog. It is recognised by that subject, since a rebase may have given it another id.
        let reflog = match &session.checkout.branch {
            Some(branch) => repo.reflog_of(&branch.to_ref()),
            None => Vec::new(),
        };
        let subjects_made_on_host: Vec<_> = reflog
            .iter()
            .filter(|entry| entry.reason.starts_with("commit"))
            .filter_map(|entry| entry.reason.split_once(": "))
            .map(|(_, subject)| subject)
            .collect();

        let mut reworded = Vec::new();
        for commit in repo.authored_commits(commits)? {
            if commit.is_merge() || subjects_made_on_host.contains(&commit.subject()) {
                continue;
            }
            let message = self.run_commit_msg(&format!("{}\n", commit.message)).map_err(|error| {
                error.during(format_args!("{} ({})", commit.id.short(), excerpt(commit.subject(), MAX_SUBJECT)))
                    .hint("reword it in its worktree, use `git pcc land -m MESSAGE`, or skip hooks with --no-verify")
            })?;
            if message.trim() != commit.message {
                reworded.push((commit.id, message));
            }
        }
        Ok(reworded)
    }
}
