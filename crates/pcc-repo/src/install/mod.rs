//! Sets up hooks, the merge driver, the MCP server, the shell alias and the man page, and takes them out again. Every
//! edit is planned before any is made, so a file that cannot be understood stops the whole command with nothing changed.

mod agent;
mod block;
mod driver;
mod edit;
mod git_hooks;
pub mod invariants;
mod json;
mod manual;
mod shell;

use std::os::unix::ffi::OsStrExt;

use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_core::process::find_program;
use pcc_store::UserDir;
use serde::Serialize;

use crate::project::Project;
use edit::Edit;

pub use agent::{has_agent_hooks, write_plugin};
pub use manual::is_manual_wanted_elsewhere;
pub use shell::Shell;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    GitHooks,
    MergeDriver,
    ClaudeHooks,
    Mcp,
    Alias,
    ManPage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Install,
    Uninstall,
}

pub struct Request<'a> {
    /// `None` for all of the user's repositories.
    pub project: Option<&'a Project>,
    pub parts: Vec<Part>,
    /// `None` for the user's login shell, or when uninstalling for all.
    pub shell: Option<Shell>,
    /// The text to install.
    pub man_page: &'a str,
    pub direction: Direction,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct PartReport {
    pub part: Part,
    /// As things stand when the command ends.
    pub installed: bool,
    /// Whether `--global` has put it in for all repositories, where this command is for one.
    pub installed_globally: bool,
    /// Where it lives.
    pub location: String,
    /// The files that were written or deleted, or in a dry run would be.
    pub changed: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub parts: Vec<PartReport>,
    pub warnings: Vec<String>,
}

struct Planned {
    location: std::path::PathBuf,
    edits: Vec<Edit>,
    /// Worth saying when it is installed.
    warning: Option<String>,
}

fn plan(request: &Request, part: Part, direction: Direction) -> Result<Option<Planned>> {
    let checkout = request.project.map(|project| project.repo.main_checkout());
    let is_bare = request
        .project
        .is_some_and(|project| checkout.as_deref() == Some(project.repo.common_dir()));
    let planned = match part {
        Part::GitHooks => request.project.map(|project| git_hooks::plan(&project.repo, direction)),
        Part::MergeDriver => request.project.map(|project| driver::plan(&project.repo, direction)),
        Part::ClaudeHooks | Part::Mcp if is_bare => None,
        Part::ClaudeHooks => Some(agent::plan_hooks(request.project, direction)),
        Part::Mcp => Some(agent::plan_server(checkout.as_deref(), direction)),
        Part::Alias => Some(shell::plan(request.shell, direction)),
        Part::ManPage => Some(manual::plan(request.man_page, direction)),
    };
    let changing = |mut planned: Planned| {
        planned.edits.retain(|edit| edit.differs);
        planned
    };
    Ok(planned.transpose()?.map(changing))
}

/// The receipt for an alias, which is the user's, but was asked for in this repository or outside any.
fn alias_receipt(project: Option<&Project>) -> [&[u8]; 2] {
    [b"alias", project.map_or(&[], |project| project.repo.common_dir().as_os_str().as_bytes())]
}

pub fn alias_came_from(project: Option<&Project>) -> bool {
    UserDir::find().is_ok_and(|user| user.receipt(&alias_receipt(project)) == Some(true))
}

/// After an uninstall that has left the man page for other repositories.
pub fn leave_manual(project: Option<&Project>) -> Result<()> {
    let user = UserDir::find()?;
    let _turn = user.lock()?;
    manual::withdraw(project)
}

pub fn install(request: &Request) -> Result<Report> {
    let user = UserDir::find()?;
    let is_install = request.direction == Direction::Install;
    let _turn = (!request.dry_run).then(|| user.lock()).transpose()?;
    let or_hint = |hint: &'static str| {
        move |error: Error| if error.hint.is_some() { error } else { error.hint(hint) }
    };
    let untouched = or_hint("nothing was changed; correct that, and try again");
    let unfinished = or_hint("correct that, and run this again to finish");
    let mut plans = Vec::new();
    let mut warnings = Vec::new();
    for part in &request.parts {
        match plan(request, *part, request.direction).map_err(untouched)? {
            Some(planned) => plans.push((*part, planned)),
            None if *part == Part::ClaudeHooks && is_install => warnings.push(
                "a bare repository has no checkout for Claude Code's settings; use `git pcc install --global`".to_owned(),
            ),
            None => {}
        }
    }
    let mut parts = Vec::new();
    for (part, Planned { location, edits, warning }) in plans {
        warnings.extend(warning.filter(|_| is_install));
        if !request.dry_run {
            edits
                .iter()
                .try_for_each(|edit| edit.apply(&user, request.direction))
                .map_err(unfinished)?;
        }
        match (part, is_install) {
            (Part::Alias, true) if !request.dry_run && !edits.is_empty() => {
                user.save_receipt(&alias_receipt(request.project), &true)?
            }
            (Part::Alias, false) if !request.dry_run => {
                user.drop_receipt(&alias_receipt(request.project))
            }
            (Part::ManPage, _) if !request.dry_run => {
                manual::record(request.project, &location, request.direction)?
            }
            _ => {}
        }
        let is_done = !request.dry_run || edits.is_empty();
        let changed = edits.iter().map(|edit| lossy_path(&edit.path)).collect();
        let everywhere = Request { project: None, parts: Vec::new(), ..*request };
        let is_global = |found: Option<Planned>| found.is_some_and(|it| !it.edits.is_empty());
        let installed_globally = request.project.is_some()
            && ![Part::Alias, Part::ManPage].contains(&part)
            && plan(&everywhere, part, Direction::Uninstall).is_ok_and(is_global);
        parts.push(PartReport {
            installed_globally,
            part,
            installed: is_done == is_install,
            location: lossy_path(&location),
            changed,
        });
    }
    if let Some(project) = request.project.filter(|_| is_install && !request.dry_run) {
        UserDir::remember_repository(project.repo.common_dir());
        if request.parts.contains(&Part::GitHooks) {
            warnings.extend(git_hooks::shadowed(&project.repo.with_reloaded_config()?));
        }
    }
    if is_install && find_program("git-pcc").is_none() {
        warnings
            .push("git-pcc is not on PATH, so its hooks will do nothing until it is".to_owned());
    }
    Ok(Report { dry_run: request.dry_run, parts, warnings })
}
