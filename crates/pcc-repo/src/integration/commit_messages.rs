//! Writes the messages of the commits that git-pcc makes for a session, and runs the user's hooks on them.

use std::ffi::OsStr;
use std::fs;

use pcc_core::error::{Context, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{Oid, RunReport, SessionName};
use pcc_git::{AuthoredCommit, CommitInfo};

use crate::github::inert_text;
use crate::project::Project;
use crate::state::sessions::Session;

/// The trailer that names the run whose uncommitted files a commit holds.
const RUN_TRAILER: &str = "Pcc-Run";
/// How many characters a subject that git-pcc writes may have.
const MAX_SUBJECT: usize = 72;
/// How many commits' messages a squash lists.
const MAX_LISTED: usize = 200;

/// Returns the task of an unattended agent. An interactive run has a note in parentheses in its place.
fn task_of(run: &RunReport) -> Option<&str> {
    let has_task = run.agent.is_some() && !run.task.starts_with('(');
    if has_task { Some(&run.task) } else { None }
}

/// Returns the message of the commit that holds the files which a run left uncommitted. The task was not written
/// for GitHub, so it is rewritten to close no issue and mention nobody there.
pub fn for_uncommitted_files(run: &RunReport) -> String {
    let subject = match (task_of(run), &run.agent) {
        (Some(task), _) => task.to_owned(),
        (None, Some(_)) => format!("Work on {}", run.name),
        (None, None) => format!("Run {}", run.task),
    };
    with_run_trailer(&inert_text::subject(&excerpt(&subject, MAX_SUBJECT)), run)
}

/// Returns the message of a run's checkpoint.
pub fn for_checkpoint(run: &RunReport) -> String {
    with_run_trailer(&format!("Checkpoint {}", run.name), run)
}

fn with_run_trailer(subject: &str, run: &RunReport) -> String {
    format!("{subject}\n\n{RUN_TRAILER}: {}", run.id)
}

/// Returns the commits whose messages someone wrote about their changes, which leaves out merge commits and those
/// that git-pcc made for a run.
pub fn hand_written(commits: &[AuthoredCommit]) -> Vec<&AuthoredCommit> {
    let has_run_trailer =
        |commit: &AuthoredCommit| commit.trailers.iter().any(|line| line.starts_with(RUN_TRAILER));
    commits.iter().filter(|commit| !commit.is_merge() && !has_run_trailer(commit)).collect()
}

/// Returns one line that describes all of a session's commits, which are given oldest first.
pub fn title(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    if let Some(task) = first_run.and_then(task_of) {
        return inert_text::subject(&excerpt(task, MAX_SUBJECT));
    }
    let first = hand_written(commits).first().copied().or(commits.first());
    excerpt(first.map_or(name.as_str(), AuthoredCommit::subject), MAX_SUBJECT)
}

/// Returns a squash's message, without its trailers.
pub fn for_squash(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    match &hand_written(commits)[..] {
        [only] => only.message_without_trailers().to_owned(),
        all => {
            let mut message = title(commits, first_run, name);
            for commit in all.iter().take(MAX_LISTED) {
                message.push_str(&format!("\n\n* {}", commit.message_without_trailers()));
            }
            message
        }
    }
}

/// Returns the trailers of all the commits, and a `Co-authored-by` for each author other than the squash's own.
pub fn squash_trailers(commits: &[AuthoredCommit], author: &str) -> Vec<String> {
    let trailers = commits.iter().flat_map(|commit| commit.trailers.clone());
    let others = commits.iter().filter(|commit| commit.author != author);
    trailers.chain(others.map(|commit| format!("Co-authored-by: {}", commit.author))).collect()
}

/// The user's git hooks, which run from their main checkout.
pub struct Hooks<'a> {
    pub project: &'a Project,
    pub are_skipped: bool,
}

impl Hooks<'_> {
    pub fn run(&self, name: &str, args: &[&OsStr]) -> Result<()> {
        if self.are_skipped { Ok(()) } else { self.project.repo.run_home_hook(name, args) }
    }

    /// Runs the `commit-msg` hook, and returns the message as the hook leaves it.
    pub fn run_commit_msg(&self, message: &str) -> Result<String> {
        let file = tempfile::NamedTempFile::new().in_tmpdir()?;
        fs::write(&file, message).on_path("write", file.path())?;
        self.run("commit-msg", &[file.path().as_os_str()])?;
        let bytes = fs::read(&file).on_path("read", file.path())?;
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
        // The reflog has the subject of each commit that git made on the host, and a rebase keeps that.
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
