//! `git pcc land`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::BranchName;
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::units::count_noun;
use pcc_repo::project::Project;
use pcc_repo::state::blocked::Blocked;
use pcc_run::Task;
use pcc_workflow::land::driver::Options;
use pcc_workflow::land::{
    Item, Method, Outcome, Progress, RedTarget, Report, Request, ResolvedFile, Synced, Tier,
};
use pcc_workflow::watcher::{Update, Watcher};

use super::args::LandArgs;
use super::live::Live;
use super::output::{
    self, ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Output, format_short_list, hanging, paint,
};
use super::sandbox::{self, with_events_async};
use super::{Exit, progress, rebase, summary};

pub fn land(dir: &Path, args: LandArgs, out: Output) -> Result<ExitCode> {
    let method = if args.merge {
        Method::Merge
    } else if args.squash || args.message.is_some() {
        Method::Squash
    } else {
        Method::Rebase
    };
    let request = Request {
        names: args.names,
        all: args.all,
        method,
        onto: args.onto.map(BranchName::from_short),
        dry_run: args.dry_run,
        trust: args.trust,
        skips_hooks: args.no_verify,
        skips_checks: args.no_check,
        push: args.push,
        message: args.message,
        is_for_backlog: false,
    };
    let options = Options {
        check: args.check,
        batch: args.batch,
        max_concurrent: args.max_concurrent,
        fix: args.fix,
        watcher: labelling(),
        on_progress: Box::new(move |update| show_progress(&update, method, args.dry_run, out)),
        ..Options::new(sandbox::request(Task::Nothing, args.options.into_run_options()?))
    };
    let project = Project::open(dir)?;
    let report = with_events_async(async |feed| {
        pcc_workflow::land::driver::land(&project, &request, &options, feed).await
    })?;
    out.result(&report, || describe_ending(&report));
    output::warn_all(&report.warnings);
    if report.sessions.is_empty() {
        out.advise("No session has anything to land.");
    }
    if !args.fix && report.sessions.iter().any(Item::is_fixable) {
        out.advise("With --fix, what conflicts or fails goes back to its agent.");
    }
    if let Some(operation) = report.operation {
        out.advise(format!("`git pcc undo {operation}` takes this back."));
    }
    Ok(Exit::when(report.is_good()))
}

/// Prints each outcome as soon as it is known. With `--json`, stdout is kept for the report.
fn show_progress(update: &Progress, method: Method, is_dry_run: bool, out: Output) {
    let text = match update {
        Progress::FastForwarded(synced) => describe_fast_forward(synced, is_dry_run),
        Progress::Ended(item) => describe_item(item, method),
        Progress::Checking { ended, total, running } => {
            let message = format!("sessions done, {} running", count_noun(*running, "check"));
            return progress::show_count(*ended, *total, message);
        }
        Progress::CheckEnded => return progress::end(),
    };
    if out.json {
        output::eprint(&text)
    } else {
        output::print(&text)
    };
}

/// Returns a watcher that shows the events of several runs, each line after its session's name.
fn labelling() -> Watcher {
    let screen = Mutex::new(());
    Arc::new(move |name, update| {
        if let Update::Event(entry) = update {
            let _screen = screen.lock().unwrap_or_else(PoisonError::into_inner);
            Live::labelled(paint(ACCENT, format!("{name} |"))).show(entry);
        }
    })
}

/// Describes a whole landing, for a caller that has shown none of its progress.
pub fn describe(report: &Report) -> String {
    let mut text = String::new();
    for synced in &report.fast_forwarded {
        text += &describe_fast_forward(synced, report.dry_run);
    }
    for item in &report.sessions {
        text += &describe_item(item, report.method);
    }
    text + &describe_ending(report)
}

fn describe_fast_forward(Synced { branch, upstream, .. }: &Synced, is_dry_run: bool) -> String {
    let verb = if is_dry_run { "Would fast-forward" } else { "Fast-forwarded" };
    format!("{verb} {} to {}\n", escape_line(branch), escape_line(upstream))
}

/// Describes what follows the sessions' outcomes.
fn describe_ending(report: &Report) -> String {
    let mut text = String::new();
    for RedTarget { branch, check } in &report.red_targets {
        let branch = escape_line(branch);
        text += &format!(
            "{}: it fails the check `{}` without any session: {}\n{}",
            paint(BAD, format!("{branch} is red")),
            escape_line(&check.command),
            hanging(check.detail.as_deref().unwrap_or_default(), 2),
            summary::check_output(check)
        );
        text += &format!(
            "  Correct the check or its sandbox if that is at fault. Otherwise fix {branch}, or land the session that fixes it with `git pcc land NAME`.\n"
        );
    }
    for Synced { branch, upstream, .. } in &report.pushed {
        text += &format!("Pushed {} to {}\n", escape_line(branch), escape_line(upstream));
    }
    if !report.archived.is_empty() {
        let verb = if report.dry_run { "Would archive" } else { "Archived" };
        let names: Vec<_> = report.archived.iter().map(ToString::to_string).collect();
        text += &format!("{verb} {}\n", format_short_list(&names));
    }
    if !report.rebased.is_empty() {
        let names: Vec<_> = report.rebased.iter().map(|session| session.name.to_string()).collect();
        text += &format!("Rebased {}\n", format_short_list(&names));
    }
    for session in &report.rebased {
        if let Some(files) = resolved(&session.resolved) {
            text += &format!("  {}: {}\n", session.name, paint(DIM, files));
        }
    }
    if let Some(error) = &report.push_error {
        text += &format!("{}: {}\n", paint(BAD, "Nothing was pushed"), hanging(error, 2));
    }
    text + &rebase::left_out(&report.left_out)
}

/// Names every file, however many there are, since nobody has read what is in them now.
pub(super) fn resolved(paths: &[String]) -> Option<String> {
    let names = paths.iter().map(|path| escape_line(path)).collect::<Vec<_>>().join(", ");
    if paths.is_empty() { None } else { Some(format!("resolved by structure: {names}")) }
}

fn describe_item(item: &Item, requested: Method) -> String {
    let target = escape_line(item.target.as_deref().unwrap_or("its target"));
    let reason = hanging(item.reason.as_deref().unwrap_or_default(), 2);
    let details = paint(DIM, format!("({})", landing_details(item, requested).join("; ")));
    let verdict = match item.outcome {
        Outcome::Landed => {
            let commit = item.commit.as_ref().map_or("", |id| id.short());
            format!("{} on {target} as {commit} {details}", paint(GOOD, "landed"))
        }
        Outcome::WouldLand => format!("{} on {target} {details}", paint(GOOD, "would land")),
        Outcome::NothingToLand => format!("has nothing that {target} lacks"),
        Outcome::Superseded => format!("is not needed: {reason}"),
        Outcome::Conflict => format!("{}: {reason}", paint(BAD, "did not land (conflict)")),
        Outcome::CheckFailed => format!("{}: {reason}", paint(BAD, "did not land (check failed)")),
        Outcome::Skipped => format!("{}: {reason}", paint(CAUTION, "did not land (skipped)")),
    };

    let mut text = format!("{} {verdict}\n", paint(BOLD, &item.name));
    // The output of a red target's check is shown once, at the end.
    if item.has_failed() && item.blocked != Some(Blocked::TargetRed) {
        text.extend(item.conflicts.iter().map(rebase::conflict));
        text.extend(item.check.iter().map(summary::check_output));
        if item.sent_back && item.fix.is_none() {
            text += "  Its agent gets a message that says so.\n";
        }
    }
    text + &summary::changed_tests(&item.changed_tests)
}

/// Returns the notes that follow a landing in parentheses.
fn landing_details(item: &Item, requested: Method) -> Vec<String> {
    let mut details = vec![count_noun(item.commits, "commit")];
    if let Some(used) = item.method
        && used != requested
    {
        let verb = if used == Method::Squash { "squashed" } else { "merged" };
        details.push(format!("{verb}, as its commits cannot be replayed to the same files"));
    }
    if item.check.is_some() {
        details.push("checked".to_owned());
    }
    if item.fix.is_some() {
        details.push("after its agent fixed it".to_owned());
    }
    details.extend(resolved_by_tier(&item.resolved));
    details
}

/// Returns one note for each tier that has resolved files, with all their names.
fn resolved_by_tier(files: &[ResolvedFile]) -> Vec<String> {
    let mut paths_by_tier = BTreeMap::<Tier, Vec<_>>::new();
    for ResolvedFile { path, tier } in files {
        paths_by_tier.entry(*tier).or_default().push(escape_line(path));
    }
    let as_note = |(tier, paths): (Tier, Vec<_>)| {
        let how = match tier {
            Tier::Driver => "resolved by your merge driver",
            Tier::Safe => "resolved by structure",
            Tier::Regenerated => "regenerated",
            Tier::Tested => "resolved and tested",
            Tier::Repaired => "repaired",
            Tier::Redone => "written again",
        };
        format!("{how}: {}", paths.join(", "))
    };
    paths_by_tier.into_iter().map(as_note).collect()
}
