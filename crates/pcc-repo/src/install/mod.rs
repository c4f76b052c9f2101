//! Installs and uninstalls the hooks, the merge driver, the MCP server, the shell alias and the man page.
//!
//! Every edit is planned before any is made, so a file that cannot be understood stops the whole command with
//! nothing changed.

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
pub use driver::attribute_line;
pub use manual::is_man_page_needed_elsewhere;
pub use shell::Shell;

/// Something that can be installed separately.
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

/// The options of `install` or `uninstall`.
pub struct Request<'a> {
    /// The repository to change, or `None` for all of the user's repositories (`--global`).
    pub project: Option<&'a Project>,
    pub parts: Vec<Part>,
    /// The shell to change. `None` means the login shell when installing, and every shell when uninstalling.
    pub shell: Option<Shell>,
    /// The text of the man page.
    pub man_page: &'a str,
    pub direction: Direction,
    pub dry_run: bool,
}

/// What happened to one part.
#[derive(Serialize)]
pub struct PartReport {
    pub part: Part,
    /// Whether the part is installed when the command ends.
    pub installed: bool,
    /// Whether `--global` has installed the part too. This is false if the command itself is global.
    pub installed_globally: bool,
    /// The file or folder that holds the part.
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

/// The edits that install or uninstall one [`Part`], such as the merge driver. None has been made yet.
struct PartPlan {
    /// The file or folder that the report names for this part.
    location: std::path::PathBuf,
    /// They are made in this order.
    edits: Vec<Edit>,
    /// A warning that is shown only when installing.
    warning: Option<String>,
}

/// Plans the edits that would change something. Returns `None` if the part does not apply: git's parts need a
/// repository, and Claude Code's cannot go in a bare one.
fn plan_part(request: &Request, part: Part, direction: Direction) -> Result<Option<PartPlan>> {
    let checkout = request.project.map(|project| project.repo.main_checkout());
    let is_bare = request
        .project
        .is_some_and(|project| checkout.as_deref() == Some(project.repo.common_dir()));
    let mut plan = match (part, request.project) {
        (Part::GitHooks, Some(project)) => git_hooks::plan(&project.repo, direction)?,
        (Part::MergeDriver, Some(project)) => driver::plan(&project.repo, direction)?,
        (Part::GitHooks | Part::MergeDriver, None) => return Ok(None),
        (Part::ClaudeHooks | Part::Mcp, _) if is_bare => return Ok(None),
        (Part::ClaudeHooks, _) => agent::plan_hooks(request.project, direction)?,
        (Part::Mcp, _) => agent::plan_server(checkout.as_deref(), direction)?,
        (Part::Alias, _) => shell::plan(request.shell, direction)?,
        (Part::ManPage, _) => manual::plan(request.man_page, direction)?,
    };
    plan.edits.retain(|edit| edit.changes_file);
    Ok(Some(plan))
}

/// Returns the key of the receipt which says where the alias was installed from: this repository, or outside any.
/// The alias itself applies to all of the user's repositories.
fn alias_receipt_key(project: Option<&Project>) -> [&[u8]; 2] {
    [b"alias", project.map_or(&[], |project| project.repo.common_dir().as_os_str().as_bytes())]
}

/// Whether the alias was installed from this repository, or from outside any if none is given.
pub fn was_alias_installed_from(project: Option<&Project>) -> bool {
    UserDir::find().is_ok_and(|user| user.receipt(&alias_receipt_key(project)) == Some(true))
}

/// Records that this repository no longer needs the man page, which stays installed for other repositories.
pub fn release_man_page(project: Option<&Project>) -> Result<()> {
    let user = UserDir::find()?;
    let _lock = user.lock()?;
    manual::remove_requester(project)
}

/// Installs or uninstalls the requested parts.
pub fn install(request: &Request) -> Result<Report> {
    let user = UserDir::find()?;
    let is_install = request.direction == Direction::Install;
    let _lock = if request.dry_run { None } else { Some(user.lock()?) };

    let mut plans = Vec::new();
    let mut warnings = Vec::new();
    for &part in &request.parts {
        let plan = plan_part(request, part, request.direction).map_err(|error| {
            with_default_hint(error, "nothing was changed; correct that, and try again")
        })?;
        match plan {
            Some(plan) => plans.push((part, plan)),
            None if part == Part::ClaudeHooks && is_install => warnings.push(
                "a bare repository has no checkout for Claude Code's settings; use `git pcc install --global`".to_owned(),
            ),
            None => {}
        }
    }

    let mut parts = Vec::new();
    for (part, plan) in plans {
        if !request.dry_run {
            apply_part(request, &user, part, &plan)?;
        }
        let is_as_requested = !request.dry_run || plan.edits.is_empty();
        parts.push(PartReport {
            part,
            installed: if is_install { is_as_requested } else { !is_as_requested },
            installed_globally: is_also_installed_globally(request, part),
            location: lossy_path(&plan.location),
            changed: plan.edits.iter().map(|edit| lossy_path(&edit.path)).collect(),
        });
        if is_install {
            warnings.extend(plan.warning);
        }
    }

    if is_install
        && !request.dry_run
        && let Some(project) = request.project
    {
        UserDir::remember_repository(project.repo.common_dir());
        if request.parts.contains(&Part::GitHooks)
            && git_hooks::are_overridden(&project.repo.with_reloaded_config()?)
        {
            warnings.push(git_hooks::OVERRIDDEN_WARNING.to_owned());
        }
    }
    if is_install && find_program("git-pcc").is_none() {
        warnings
            .push("git-pcc is not on PATH, so its hooks will do nothing until it is".to_owned());
    }
    Ok(Report { dry_run: request.dry_run, parts, warnings })
}

/// Makes a part's edits. For the parts that all repositories share, it also records who asked for them.
fn apply_part(request: &Request, user: &UserDir, part: Part, plan: &PartPlan) -> Result<()> {
    for edit in &plan.edits {
        edit.apply(user, request.direction).map_err(|error| {
            with_default_hint(error, "correct that, and run this again to finish")
        })?;
    }
    match (part, request.direction) {
        (Part::Alias, Direction::Install) if !plan.edits.is_empty() => {
            user.save_receipt(&alias_receipt_key(request.project), &true)?;
        }
        (Part::Alias, Direction::Uninstall) => {
            user.delete_receipt(&alias_receipt_key(request.project))
        }
        (Part::ManPage, direction) => manual::record(request.project, &plan.location, direction)?,
        _ => {}
    }
    Ok(())
}

/// Whether the request is for one repository, and `uninstall --global` would find something of the part to remove.
fn is_also_installed_globally(request: &Request, part: Part) -> bool {
    if request.project.is_none() || matches!(part, Part::Alias | Part::ManPage) {
        return false;
    }
    let global = Request { project: None, parts: Vec::new(), ..*request };
    matches!(plan_part(&global, part, Direction::Uninstall), Ok(Some(plan)) if !plan.edits.is_empty())
}

fn with_default_hint(error: Error, hint: &str) -> Error {
    if error.hint.is_some() { error } else { error.hint(hint) }
}
