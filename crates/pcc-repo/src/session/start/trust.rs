//! Keeps a local agent from running what a sandbox wrote, merely by starting.

use std::path::Path;

use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::process::bounded;

use super::Request;
use crate::integration::sensitive_paths;
use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::sessions::Session;

/// Fails if starting Claude Code in the session could run a sandbox's work, unless the user gave `--trust`.
pub(super) fn check_trusted(project: &Project, request: &Request, session: &Session) -> Result<()> {
    let name = &session.name;
    match file_that_runs_sandbox_work(project, session)? {
        Some(file) if !request.trust => Err(Error::environment(format!(
            "a sandbox wrote to {name}, and through {file} Claude Code could run what it wrote on this machine"
        ))
        .hint(format!(
            "read `git pcc diff {name}`, then add --trust; or continue with `git pcc start --sandbox {name}`"
        ))),
        _ => Ok(()),
    }
}

/// Returns a file through which merely starting Claude Code could run a sandbox's unmerged work.
fn file_that_runs_sandbox_work(project: &Project, session: &Session) -> Result<Option<String>> {
    if !session.is_sandboxed() {
        return Ok(None);
    }
    let Some(head) = &session.checkout.head else { return Ok(None) };
    let repo = &project.repo;
    let branches = repo.branches()?;

    // The session's target is not trusted if it is another sandbox's branch.
    let trusted_branch = ahead_behind::target(project, &branches, session)
        .filter(|target| !repo.has_received_sandbox_work(target))
        .or(branches.default.clone());
    let fork = match trusted_branch.and_then(|name| branches.tip(&name).cloned()) {
        Some(trusted_tip) => repo.merge_base(head, &trusted_tip)?,
        None => None,
    };
    let base = match fork {
        Some(fork) => fork,
        None => repo.empty_tree()?,
    };
    let changes = repo.changes(&base, head)?;
    if changes.is_empty() {
        return Ok(None);
    }

    if let Some(change) =
        changes.iter().find(|change| sensitive_paths::configures_claude_code(&change.path))
    {
        return Ok(Some(change.path.display().to_string()));
    }
    // An unchanged hook or server may well run a script that has been changed.
    let mut settings_files = [".claude/settings.json", ".mcp.json"].into_iter();
    let file = settings_files.find(|file| may_run_commands(&session.checkout.path.join(file)));
    Ok(file.map(str::to_owned))
}

/// Whether a file of Claude Code's settings may name a command.
fn may_run_commands(settings_file: &Path) -> bool {
    if !settings_file.is_file() {
        return false;
    }
    match bounded::read_file(settings_file, bounded::MAX_FILE_BYTES)
        .ok()
        .and_then(|bytes| decode::text(&bytes))
    {
        Some(text) => text.contains("\"command\"") || text.contains("Helper\""),
        // Claude Code may still be able to read what we cannot.
        None => true,
    }
}
