//! `git pcc cleanup`, which removes finished sessions and recovers interrupted runs.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units::count_noun;
use pcc_repo::project::Project;
use pcc_workflow::cleanup;

use super::args::CleanupArgs;
use super::output::{self, Output};
use super::sandbox::with_events_async;
use super::summary::summary;
use super::{Exit, removal};

pub fn cleanup(dir: &Path, args: &CleanupArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let request = cleanup::Request { dry_run: args.dry_run, force: args.force, waits: false };
    let report =
        with_events_async(async |events| cleanup::cleanup(project, request, events).await)?;
    out.result(&report, || describe(&report));

    for kept in &report.sessions.sessions_kept {
        out.advise(format!("Keeping {}: {}", kept.name, kept.reason));
    }
    if !report.dry_run && !report.sessions.sessions_removed.is_empty() {
        let exception = removal::deleted_caveat(&report.sessions.sessions_removed);
        out.advise(format!("`git pcc undo` brings back the removed sessions{exception}"));
    }
    for problem in &report.problems {
        output::eprint(&output::describe(problem));
    }
    Ok(Exit::when(report.is_success()))
}

fn describe(report: &cleanup::Report) -> String {
    let mut text = String::new();
    for run in &report.runs {
        if report.dry_run {
            text += &format!("Would recover {}\n", run.name);
        } else {
            text += &summary(run);
        }
    }
    for run in &report.away {
        text += &format!(
            "{0} is still at work; `git pcc sandbox collect {0}` waits for it\n",
            run.name
        );
    }

    let verb = if report.dry_run { "Would remove" } else { "Removed" };
    for id in &report.removed {
        text += &format!("{verb} what was left of run {id}\n");
    }
    if !report.expired.is_empty() {
        let runs = count_noun(report.expired.len(), "old run");
        text += &format!("{verb} the checkpoints and logs of {runs}\n");
    }
    for session in &report.sessions.sessions_removed {
        text += &removal::describe(session, report.dry_run);
    }
    if report.sessions.snapshots_expired > 0 {
        text += &format!(
            "{verb} {}\n",
            count_noun(report.sessions.snapshots_expired, "expired snapshot")
        );
    }

    if text.is_empty() && report.problems.is_empty() {
        "Nothing to clean up\n".to_owned()
    } else {
        text
    }
}
