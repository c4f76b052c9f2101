//! `git pcc land`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::units::count;
use pcc_repo::project::Project;
use pcc_run::Task;
use pcc_workflow::batch::{Update, Watcher};
use pcc_workflow::land::driver::Options;
use pcc_workflow::land::{Item, Method, Outcome, Report, Request, Synced};

use super::args::LandArgs;
use super::live::Live;
use super::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Output, hanging, paint, some_of};
use super::sandbox::{self, with_feed};
use super::{Exit, rebase, summary};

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
        onto: args.onto,
        dry_run: args.dry_run,
        trust: args.trust,
        skips_hooks: args.no_verify,
        skips_checks: args.no_check,
        push: args.push,
        message: args.message,
    };
    let options = Options {
        check: args.check,
        fix: args.fix,
        common: sandbox::request(Task::Nothing, args.options.choices()?),
        watcher: labelling(),
    };
    let project = Project::open(dir)?;
    let report = with_feed(async |feed| {
        pcc_workflow::land::driver::land(&project, &request, &options, feed).await
    })?;
    out.result(&report, || describe(&report));
    output::warn_all(&report.warnings);
    let is_mendable =
        |it: &Item| matches!(it.outcome, Outcome::Conflict | Outcome::CheckFailed) && !it.sent_back;
    let notes = [
        report.sessions.is_empty().then(|| "No session has anything to land.".to_owned()),
        report
            .sessions
            .iter()
            .any(is_mendable)
            .then(|| "With --fix, what conflicts or fails goes back to its agent.".to_owned()),
        report.operation.map(|id| format!("`git pcc undo {id}` takes this back.")),
    ];
    notes.into_iter().flatten().for_each(|note| out.advise(note));
    Ok(Exit::when(report.is_good()))
}

pub fn labelling() -> Watcher {
    let screen = Mutex::new(());
    Arc::new(move |name, update| {
        if let (Update::Event(entry), _turn) =
            (update, screen.lock().unwrap_or_else(PoisonError::into_inner))
        {
            Live::labelled(paint(ACCENT, format!("{name} |"))).show(entry);
        }
    })
}

pub fn describe(report: &Report) -> String {
    let mut text = String::new();
    for Synced { branch, upstream, .. } in &report.fast_forwarded {
        let verb = if report.dry_run { "Would fast-forward" } else { "Fast-forwarded" };
        text += &format!("{verb} {} to {}\n", line(branch), line(upstream));
    }
    text.extend(report.sessions.iter().map(|it| item(it, report.method)));
    for Synced { branch, upstream, .. } in &report.pushed {
        text += &format!("Pushed {} to {}\n", line(branch), line(upstream));
    }
    let archived: Vec<_> = report.archived.iter().map(ToString::to_string).collect();
    let rebased: Vec<_> = report.rebased.iter().map(|it| it.name.to_string()).collect();
    for (verb, names) in [
        (if report.dry_run { "Would archive" } else { "Archived" }, archived),
        ("Rebased", rebased),
    ] {
        text.extend((!names.is_empty()).then(|| format!("{verb} {}\n", some_of(&names))));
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
    let names = paths.iter().map(|path| line(path)).collect::<Vec<_>>().join(", ");
    (!paths.is_empty()).then(|| format!("resolved by structure: {names}"))
}

fn item(it: &Item, method: Method) -> String {
    let target = line(it.target.as_deref().unwrap_or("its target"));
    let reason = hanging(it.reason.as_deref().unwrap_or_default(), 2);
    let remarks = [
        Some(count(it.commits, "commit")),
        it.method.filter(|used| *used != method).map(|used| {
            let verb = if used == Method::Squash { "squashed" } else { "merged" };
            format!("{verb}, as its commits cannot be replayed to the same files")
        }),
        it.check.as_ref().map(|_| "checked".to_owned()),
        it.fix.as_ref().map(|_| "after its agent mended it".to_owned()),
        resolved(&it.resolved),
    ];
    let remarks =
        paint(DIM, format!("({})", remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")));
    let verdict = match it.outcome {
        Outcome::Landed => format!(
            "{} on {target} as {} {remarks}",
            paint(GOOD, "landed"),
            it.commit.as_ref().map_or("", |id| id.short())
        ),
        Outcome::WouldLand => format!("{} on {target} {remarks}", paint(GOOD, "would land")),
        Outcome::NothingToLand => format!("has nothing that {target} lacks"),
        Outcome::Superseded => format!("is not needed: {reason}"),
        Outcome::Conflict | Outcome::CheckFailed => {
            format!("{}: {reason}", paint(BAD, "is set aside"))
        }
        Outcome::Skipped => format!("{}: {reason}", paint(CAUTION, "is set aside")),
    };
    let mut text = format!("{} {verdict}\n", paint(BOLD, &it.name));
    if it.is_set_aside() {
        text.extend(
            it.conflicts
                .iter()
                .map(rebase::conflict)
                .chain(it.check.iter().map(summary::check_output)),
        );
        text.extend(
            (it.sent_back && it.fix.is_none())
                .then_some("  Its agent gets a message that says so.\n"),
        );
    }
    text + &summary::changed_tests(&it.changed_tests)
}
