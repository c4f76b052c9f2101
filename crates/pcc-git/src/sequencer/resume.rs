//! Continues a stopped operation once its conflicts are resolved.

use std::fs;
use std::process::Stdio;

use pcc_core::error::{Context, Result};

use crate::command::{failure_text, output_without_hints};
use crate::repo::{Checkout, Repo};

/// Git takes a rebase whose git directory has this file for one that has stopped at an `edit`.
const AMEND_FILE: &str = "rebase-merge/amend";

/// What is to happen after the resolved commit has been looked at.
enum NextStep {
    /// Git is to be run with `--continue`.
    Continue,
    /// The operation is over, or the user had planned to stop here.
    Stop,
    /// `git commit` has failed, and has printed this.
    Failed(String),
}

impl Repo {
    /// Runs a git command with `--continue`. Returns what git has printed, if it stopped or failed. Commit messages
    /// stay as they are, unless the user is there to reword one as they had planned.
    pub fn continue_operation(
        &self,
        checkout: &Checkout,
        command: &str,
        is_attended: bool,
    ) -> Result<Option<String>> {
        match self.commit_resolved_pick(checkout, command)? {
            NextStep::Continue => {}
            NextStep::Stop => return Ok(None),
            NextStep::Failed(printed) => return Ok(Some(printed)),
        }

        let git = self.user_git_if_trusted(checkout, &[command, "--continue"]);
        let todo_list = checkout.read_git_file("rebase-merge/git-rebase-todo").unwrap_or_default();
        let needs_an_editor =
            |line: &str| matches!(first_word(line), "reword" | "r" | "squash" | "s");
        if is_attended && todo_list.lines().any(needs_an_editor) {
            let run_with_terminal =
                || git.stdin(Stdio::inherit()).process.run_with_output_on_stderr();
            let status = self.with_autostash_withheld(checkout, run_with_terminal)?;
            return Ok(if status.success() {
                None
            } else {
                Some(format!("git {command} stopped"))
            });
        }
        let output =
            self.with_autostash_withheld(checkout, || git.env("GIT_EDITOR", ":").output())?;
        Ok(failure_text(&output))
    }

    /// Commits a resolved pick where `--continue` would strip the lines that begin with `#` from its message, or
    /// would run past an `edit`.
    fn commit_resolved_pick(&self, checkout: &Checkout, command: &str) -> Result<NextStep> {
        let is_rebase = command == "rebase";
        let done_list = checkout.read_git_file("rebase-merge/done").unwrap_or_default();
        let step = match command {
            "rebase" => first_word(done_list.lines().last().unwrap_or_default()),
            "cherry-pick" => "pick",
            _ => return Ok(NextStep::Continue),
        };
        let merge_message = checkout.read_git_file("MERGE_MSG").unwrap_or_default();
        let message = merge_message.rsplit_once("\n# Conflicts:\n").map_or("", |(own, _)| own);

        let is_edit = matches!(step, "edit" | "e");
        let would_lose_lines =
            matches!(step, "pick" | "p") && message.lines().any(|line| line.starts_with('#'));
        if !(is_edit || would_lose_lines)
            || checkout.has_git_file(AMEND_FILE)
            || !self.has_staged_changes(checkout)?
        {
            return Ok(NextStep::Continue);
        }

        let commit = self.user_git_if_trusted(checkout, &["commit"]);
        let commit = if is_rebase {
            commit.args(["--no-verify", "--cleanup=verbatim", "-C", "REBASE_HEAD"])
        } else {
            commit.args(["--cleanup=whitespace", "-F", "-"]).input(message)
        };
        let output = commit.output()?;
        if !output.success() {
            return Ok(NextStep::Failed(output_without_hints(&output)));
        }

        if is_edit && let Some(head) = self.resolve_in_checkout(checkout, "HEAD") {
            fs::write(checkout.git_dir.join(AMEND_FILE), format!("{head}\n"))
                .on_path("write to", &checkout.git_dir)?;
        }
        let is_over = !is_rebase && !checkout.has_git_file("sequencer");
        Ok(if is_edit || is_over { NextStep::Stop } else { NextStep::Continue })
    }

    fn has_staged_changes(&self, checkout: &Checkout) -> Result<bool> {
        let is_same_as_head = ["diff-index", "--quiet", "--cached", "HEAD", "--"];
        Ok(self.git_in_checkout(checkout, &is_same_as_head).query()?.is_none())
    }
}

fn first_word(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}
