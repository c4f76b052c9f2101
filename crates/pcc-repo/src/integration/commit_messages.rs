//! The messages of the commits that git-pcc makes for a session, and the user's hooks that judge them.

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
const MAX_SUBJECT: usize = 72;
/// How many commits' messages a squash lists.
const MAX_LISTED: usize = 200;

/// The task of an unattended agent. An attended one has a note in brackets in its place.
fn task_of(run: &RunReport) -> Option<&str> {
    Some(run.task.as_str()).filter(|task| run.agent.is_some() && !task.starts_with('('))
}

/// The message of the commit that holds the files which a run left uncommitted. The task was not
/// written for GitHub, so it closes no issue and mentions nobody there.
pub fn of_leftovers(run: &RunReport) -> String {
    let subject = match (task_of(run), &run.agent) {
        (Some(task), _) => task.to_owned(),
        (None, Some(_)) => format!("Work on {}", run.name),
        (None, None) => format!("Run {}", run.task),
    };
    with_run(&inert_text::subject(&excerpt(&subject, MAX_SUBJECT)), run)
}

pub fn of_checkpoint(run: &RunReport) -> String {
    with_run(&format!("Checkpoint {}", run.name), run)
}

fn with_run(subject: &str, run: &RunReport) -> String {
    format!("{subject}\n\n{RUN_TRAILER}: {}", run.id)
}

/// The commits whose messages someone wrote about their changes.
pub fn written(commits: &[AuthoredCommit]) -> Vec<&AuthoredCommit> {
    let is_leftovers =
        |it: &AuthoredCommit| it.trailers.iter().any(|line| line.starts_with(RUN_TRAILER));
    commits.iter().filter(|it| !it.is_merge() && !is_leftovers(it)).collect()
}

/// One line for all of a session's commits, which are oldest first.
pub fn title(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    if let Some(task) = first_run.and_then(task_of) {
        return inert_text::subject(&excerpt(task, MAX_SUBJECT));
    }
    let first = written(commits).first().copied().or(commits.first());
    excerpt(first.map_or(name.as_str(), AuthoredCommit::subject), MAX_SUBJECT)
}

/// A squash's message, without its trailers.
pub fn of_squash(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    match &written(commits)[..] {
        [only] => only.message_without_trailers().to_owned(),
        all => {
            let items = all
                .iter()
                .take(MAX_LISTED)
                .map(|it| format!("\n\n* {}", it.message_without_trailers()));
            title(commits, first_run, name) + &String::from_iter(items)
        }
    }
}

/// The trailers of all the commits, and one for each of their authors but the squash's own.
pub fn credits(commits: &[AuthoredCommit], author: &str) -> Vec<String> {
    let trailers = commits.iter().flat_map(|it| it.trailers.clone());
    let others = commits.iter().filter(|it| it.author != author);
    trailers.chain(others.map(|it| format!("Co-authored-by: {}", it.author))).collect()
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

    /// The message as the `commit-msg` hook leaves it.
    pub fn commit_msg(&self, message: &str) -> Result<String> {
        let file = tempfile::NamedTempFile::new().in_tmpdir()?;
        fs::write(&file, message).on_path("write", file.path())?;
        self.run("commit-msg", &[file.path().as_os_str()])?;
        let bytes = fs::read(&file).on_path("read", file.path())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Shows `commit-msg` each commit that was made in a sandbox, where no hook runs. Returns those
    /// whose message it changed, with the new one.
    pub fn reword_unseen(
        &self,
        session: &Session,
        commits: &[CommitInfo],
    ) -> Result<Vec<(Oid, String)>> {
        if self.are_skipped || !session.is_sandboxed() {
            return Ok(Vec::new());
        }
        let repo = &self.project.repo;
        // The reflog has the subject of each commit that git made on the host, and a rebase keeps that.
        let branch = session.checkout.branch.iter().map(|name| format!("refs/heads/{name}"));
        let moves: Vec<_> = branch.flat_map(|name| repo.reflog_of(&name)).collect();
        let made_here = moves.iter().filter(|it| it.reason.starts_with("commit"));
        let subjects: Vec<_> =
            made_here.filter_map(|it| Some(it.reason.split_once(": ")?.1)).collect();
        let mut reworded = Vec::new();
        for commit in repo.authored_commits(commits)? {
            if commit.is_merge() || subjects.contains(&commit.subject()) {
                continue;
            }
            let message = self.commit_msg(&format!("{}\n", commit.message)).map_err(|error| {
                error.during(format_args!("{} ({})", commit.id.short(), excerpt(commit.subject(), MAX_SUBJECT)))
                    .hint("reword it in its worktree, use `git pcc land -m MESSAGE`, or pass over hooks with --no-verify")
            })?;
            if message.trim() != commit.message {
                reworded.push((commit.id, message));
            }
        }
        Ok(reworded)
    }
}
