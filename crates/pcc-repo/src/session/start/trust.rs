//! Keeps a local agent from running what a sandbox wrote, merely by starting.

use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::process::bounded;

use super::Request;
use crate::integration::sensitive_paths;
use crate::project::Project;
use crate::state::ahead_behind;
use crate::state::sessions::Session;

pub(super) fn check_trusted(project: &Project, request: &Request, session: &Session) -> Result<()> {
    let name = &session.name;
    match sandbox_hazard(project, session)?.filter(|_| !request.trust) {
        Some(file) => Err(Error::environment(format!("a sandbox wrote to {name}, and through {file} Claude Code could run what it wrote on this machine"))
            .hint(format!("read `git pcc diff {name}`, then add --trust; or continue with `git pcc start --sandbox {name}`"))),
        None => Ok(()),
    }
}

/// A file by which merely starting Claude Code could run a sandbox's unmerged work.
fn sandbox_hazard(project: &Project, session: &Session) -> Result<Option<String>> {
    let Some(head) = session.checkout.head.as_ref().filter(|_| session.is_sandboxed()) else {
        return Ok(None);
    };
    let branches = project.repo.branches()?;
    // Its target could be another sandbox's branch.
    let target = ahead_behind::target(project, &branches, session)
        .filter(|name| !project.repo.has_received_sandbox_work(name));
    let trusted = target.or(branches.default.clone()).and_then(|name| branches.tip(&name).cloned());
    let fork = trusted.map(|tip| project.repo.merge_base(head, &tip)).transpose()?.flatten();
    let changes =
        project.repo.changes(&fork.map_or_else(|| project.repo.empty_tree(), Ok)?, head)?;
    let changed = changes.iter().find(|change| sensitive_paths::is_for_agents(&change.path));
    // An unchanged hook or server may well run a script that has been changed.
    let runs_commands = |file: &&str| {
        let path = session.checkout.path.join(file);
        let text = bounded::file(&path, bounded::MAX_FILE).ok().and_then(|it| decode::text(&it));
        // What cannot be read here may still be read by Claude Code.
        path.is_file()
            && text.is_none_or(|text| text.contains("\"command\"") || text.contains("Helper\""))
    };
    let unchanged = [".claude/settings.json", ".mcp.json"]
        .into_iter()
        .filter(|_| !changes.is_empty())
        .find(runs_commands);
    Ok(changed.map(|change| change.path.display().to_string()).or(unchanged.map(str::to_owned)))
}
