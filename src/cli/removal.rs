//! `git pcc remove`, and the text of a removal, which `cleanup` shows too.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::units::{self, count_noun, format_partial_list};
use pcc_repo::oplog;
use pcc_repo::project::Project;
use pcc_repo::session::remove::{self, Obstacle, Removed, Report};

use super::Exit;
use super::args::RemoveArgs;
use super::output::{ACCENT, BAD, BOLD, Output, Rendered, format_short_list, paint};

pub fn remove(dir: &Path, args: &RemoveArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    // An invalid expiry is refused before anything is removed.
    oplog::retention_period(&project)?;
    let request = remove::Request { names: &args.names, force: args.force, dry_run: args.dry_run };
    let report = pcc_workflow::stop::remove_sessions_or_tasks(&project, &request)?;
    out.rendered(&report, render(&project, &report, args.dry_run));
    Ok(Exit::when(report.refused.is_empty()))
}

pub fn render(project: &Project, report: &Report, dry_run: bool) -> Rendered {
    let mut rendered =
        Rendered::new(report.removed.iter().map(|removed| describe(removed, dry_run)).collect());
    if !report.removed.is_empty()
        && !dry_run
        && let Ok(expiry) = oplog::retention_period(project)
    {
        let expiry = units::format_duration(expiry);
        let exception = deleted_caveat(&report.removed);
        rendered
            .advice
            .push(format!("`git pcc undo` takes this back, for the next {expiry}{exception}"));
    }
    for task in &report.cancelled_tasks {
        let verb = if dry_run { "Would cancel" } else { "Cancelled" };
        rendered.result += &format!("{verb} the task {task}, which has not started\n");
    }
    if project.repo.checkout().is_some_and(|here| !here.exists()) {
        let main_checkout = project.repo.main_checkout();
        rendered.warnings.push(format!("this folder is gone; go to {}", main_checkout.display()));
    }

    for refused in &report.refused {
        let name = &refused.name;
        rendered.refusals += &format!("{} {name} has\n", paint(BAD, "not removed:"));
        for obstacle in &refused.obstacles {
            rendered.refusals += &format!("  {}\n", describe_obstacle(obstacle));
        }
        rendered.refusals += &format!(
            "{} see `git pcc diff {name}`; `git pcc remove --force {name}` deletes it anyway, and can be undone\n",
            paint(ACCENT, "hint:"),
        );
    }
    rendered
}

/// Returns the end of a sentence about what `undo` brings back.
pub fn deleted_caveat(removed: &[Removed]) -> &'static str {
    let has_deleted = removed.iter().any(|session| !session.ignored_deleted.is_empty());
    if has_deleted { ", except for what was deleted" } else { "" }
}

fn describe_obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Dirty { count: total, paths } => {
            format!(
                "{} (dirty): {}",
                count_noun(*total, "uncommitted file"),
                format_partial_list(paths, *total)
            )
        }
        Obstacle::Unmerged { count: total, target, commits } => {
            let newest: Vec<String> = commits
                .iter()
                .rev()
                .map(|commit| format!("{} {}", commit.id.short(), commit.subject))
                .collect();
            let place = target.as_deref().map_or("any other branch".to_owned(), escape_line);
            format!(
                "{}, not on {place}: {}",
                count_noun(*total, "unmerged commit"),
                format_partial_list(&newest, *total)
            )
        }
        Obstacle::InProgress { operation } => format!("an unfinished {operation}"),
        Obstacle::Locked { reason } if reason.is_empty() => {
            "a lock from `git worktree lock`".to_owned()
        }
        Obstacle::Locked { reason } => format!("a lock: {}", escape_line(reason)),
        Obstacle::SubmoduleCommits { submodules } => {
            format!("submodule commits that no remote has: {}", format_short_list(submodules))
        }
    }
}

pub fn describe(removed: &Removed, dry_run: bool) -> String {
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let branch = match removed.branch.as_deref().map(escape_line) {
        Some(branch) if removed.branch_deleted => format!(" and its branch {branch}"),
        Some(branch) => format!("; its branch {branch} stays"),
        None => String::new(),
    };
    let mut text = format!("{verb} {}{branch}\n", paint(BOLD, &removed.name));

    if removed.was_missing {
        text += &format!("  Its folder was missing: {}\n", escape_line(&removed.worktree));
    }
    if let Some(error) = &removed.branch_error {
        text += &format!("  {}\n", escape_line(error));
    }
    for obstacle in &removed.forced {
        text += &format!("  With {}\n", describe_obstacle(obstacle));
    }
    if !removed.ignored_kept.is_empty() {
        text += &format!(
            "  Not in git, and kept for undo: {}\n",
            format_short_list(&removed.ignored_kept)
        );
    }
    if !removed.ignored_deleted.is_empty() {
        text += &format!(
            "  Deleted, since it can be made again: {}\n",
            format_short_list(&removed.ignored_deleted)
        );
    }
    text
}
