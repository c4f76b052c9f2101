//! `git pcc remove`, and how a removal reads.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::units::{self, count, first_of};
use pcc_repo::oplog;
use pcc_repo::project::Project;
use pcc_repo::session::remove::{Obstacle, Removed};

use super::Exit;
use super::args::RemoveArgs;
use super::output::{self, ACCENT, BAD, BOLD, Output, paint, some_of};

pub fn remove(dir: &Path, args: &RemoveArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let expiry = units::duration(oplog::expiry(&project)?);
    let report =
        pcc_repo::session::remove::remove(&project, &args.names, args.force, args.dry_run)?;
    out.result(&report, || report.removed.iter().map(|it| describe(it, args.dry_run)).collect());
    if !report.removed.is_empty() && !args.dry_run {
        let exception = deleted_caveat(&report.removed);
        out.advise(format!("`git pcc undo` takes this back, for the next {expiry}{exception}"));
    }
    if project.repo.checkout().is_some_and(|here| !here.exists()) {
        output::warn(&format!(
            "this folder is gone; go to {}",
            project.repo.main_checkout().display()
        ));
    }
    for refused in &report.refused {
        let name = &refused.name;
        let reasons = refused.obstacles.iter().map(|it| format!("  {}\n", obstacle(it)));
        output::eprint(&format!(
            "{} {name} has\n{}{} see `git pcc diff {name}`; `git pcc remove --force {name}` removes it anyway, and can be undone\n",
            paint(BAD, "not removed:"),
            reasons.collect::<String>(),
            paint(ACCENT, "hint:"),
        ));
    }
    Ok(Exit::when(report.refused.is_empty()))
}

/// Ends a sentence about what `undo` brings back.
pub fn deleted_caveat(removed: &[Removed]) -> &'static str {
    let has_deleted = removed.iter().any(|it| !it.ignored_deleted.is_empty());
    if has_deleted { ", except for what was deleted" } else { "" }
}

fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Dirty { count: total, paths } => {
            format!("{} (dirty): {}", count(*total, "uncommitted file"), first_of(paths, *total))
        }
        Obstacle::Unmerged { count: total, target, commits } => {
            let newest: Vec<String> = commits
                .iter()
                .rev()
                .map(|it| format!("{} {}", it.id.short(), it.subject))
                .collect();
            let place = target.as_deref().map_or("any other branch".to_owned(), line);
            format!(
                "{}, not on {place}: {}",
                count(*total, "unmerged commit"),
                first_of(&newest, *total)
            )
        }
        Obstacle::InProgress { operation } => format!("an unfinished {operation}"),
        Obstacle::Locked { reason } if reason.is_empty() => {
            "a lock from `git worktree lock`".to_owned()
        }
        Obstacle::Locked { reason } => format!("a lock: {}", line(reason)),
        Obstacle::SubmoduleCommits { submodules } => {
            format!("submodule commits that no remote has: {}", some_of(submodules))
        }
    }
}

pub fn describe(removed: &Removed, dry_run: bool) -> String {
    let branch = removed.branch.as_deref().map(line).map(|branch| match removed.branch_deleted {
        true => format!(" and its branch {branch}"),
        false => format!("; its branch {branch} stays"),
    });
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let mut text = format!("{verb} {}{}\n", paint(BOLD, &removed.name), branch.unwrap_or_default());
    text.extend(
        removed
            .was_missing
            .then(|| format!("  Its folder was missing: {}\n", line(&removed.worktree))),
    );
    text.extend(removed.branch_error.iter().map(|why| format!("  {}\n", line(why))));
    text.extend(removed.forced.iter().map(|it| format!("  With {}\n", obstacle(it))));
    for (heading, paths) in [
        ("Not in git, and kept for undo", &removed.ignored_kept),
        ("Deleted, since it can be made again", &removed.ignored_deleted),
    ] {
        text.extend((!paths.is_empty()).then(|| format!("  {heading}: {}\n", some_of(paths))));
    }
    text
}
