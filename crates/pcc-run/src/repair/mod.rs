//! Runs git in the sandbox of a repair, which is a run that starts on its target's newest commit.
//!
//! `catch_up` starts the rebase or the merge before the agent does, and `conclude` finishes what the agent has left
//! of it, once `markers` has found no conflict marker. Only then is the repair marked as finished in the run's folder.
//! Without that mark nothing reaches the session's branch, so a repair that fails or is killed at any point leaves the
//! session as it was. Even then, the host refuses a result that drops changes (`finish/set_aside.rs`).

mod catch_up;
mod conclude;
mod markers;

use std::time::Duration;

use pcc_core::error::Result;
use pcc_git::Unmerged;
use pcc_sandbox::Channel;

use crate::run::{Run, SandboxGit};

pub use catch_up::CatchUp;

/// How long git may take to catch up, and again to finish.
const GIT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Returns git for the sandbox's repository. It takes each commit's message as it is.
fn git_without_editor<'a>(run: &Run, channel: &'a Channel) -> SandboxGit<'a> {
    run.repos[0].git(channel).with_env("GIT_EDITOR", "true")
}

async fn unmerged_files(git: &SandboxGit<'_>) -> Result<Vec<Unmerged>> {
    let listing = git.run(&["ls-files", "--unmerged", "-z"]).await?;
    Ok(Unmerged::parse_list(pcc_git::records(&listing)))
}
