//! The subcommands of `git pcc sandbox` that look at a run, or act on one, from another process.

use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::{escape_line, excerpt};
use pcc_core::{Event, Outcome, RunReport, units};
use pcc_repo::project::Project;
use pcc_repo::state::runs::{self, State};
use pcc_run::block_on;
use pcc_run::control::{self, Change};
use pcc_run::manage::{self, ListedRun};
use serde_json::json;

use super::Exit;
use super::args::{DownloadArgs, LogsArgs};
use super::live::{Live, Streams};
use super::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, Output, words};
use super::sandbox::with_events_async;
use super::summary::{style, summary};
use super::table::{self, or_dash, plain};

pub const ORPHANED: &str =
    "An orphaned run has lost its supervisor. `git pcc cleanup` collects its work.";
pub const TO_COLLECT: &str = "A run has ended while you were away, and its work could not be collected yet. `git pcc cleanup` tries again.";

pub fn show(report: &RunReport, out: Output) {
    out.result(&json!({ "runs": [report] }), || summary(report));
}

pub fn list(project: &Project, all: bool, out: Output) -> Result<ExitCode> {
    let runs = block_on(manage::list(project, all))?;
    out.result(&json!({ "runs": runs }), || {
        if runs.is_empty() { String::new() } else { listing(&runs) }
    });
    if runs.is_empty() && !out.json {
        output::eprint("No runs yet. Start one with `git pcc sandbox --prompt …`.\n");
    } else if runs.iter().any(|run| run.state == State::Orphaned) {
        output::eprint(&format!("{ORPHANED}\n"));
    } else if runs.iter().any(|run| run.awaits_collection) {
        output::eprint(&format!("{TO_COLLECT}\n"));
    }
    Ok(Exit::when(true))
}

fn listing(runs: &[ListedRun]) -> String {
    let row = |run: &ListedRun| {
        let report = &run.report;
        let state = match run.state {
            State::Running if run.awaits_collection => (CAUTION, "to collect".to_owned()),
            State::Running => (GOOD, words(run.state)),
            State::Orphaned => (BAD, words(run.state)),
            State::Ended if report.parked_on.is_some() => (CAUTION, "parked".to_owned()),
            State::Ended => (style(report.outcome), words(report.outcome)),
        };
        [
            (BOLD, report.name.to_string()),
            plain(&report.provider),
            state,
            plain(words(run.health)),
            or_dash(run.cpu_percent.map(|percent| format!("{percent:.0}%"))),
            or_dash(run.memory_bytes.map(units::format_size)),
            plain(units::format_milliseconds(report.duration_ms)),
            or_dash(report.cost_usd.map(units::format_dollars)),
            (DIM, report.id.to_string()),
            plain(excerpt(&report.task, 40)),
        ]
    };
    table::render(
        ["NAME", "PROVIDER", "STATE", "HEALTH", "CPU", "MEMORY", "TIME", "COST", "RUN", "TASK"],
        runs.iter().map(row).collect(),
    )
}

pub fn logs(project: &Project, args: &LogsArgs, out: Output) -> Result<ExitCode> {
    let id = runs::find(project, args.run.get())?.report.id;
    let mut live = Live::new(Streams::Stdout);
    pcc_run::log::read(project, &id, args.follow, |entry| {
        if matches!(entry.event, Event::ToolOutput { .. }) && !args.output {
            return true;
        }
        if out.json { output::print_json(entry, false) } else { live.show(entry) }
    });
    drop(live);

    // A run that fails to start takes its record with it.
    let Ok(run) = runs::find(project, id.as_str()) else { return Ok(Exit::when(true)) };
    match run.state {
        State::Ended if !out.json => {
            output::print(&summary(&run.report));
        }
        State::Orphaned => {
            output::eprint("This run was interrupted. `git pcc cleanup` collects its work.\n");
        }
        State::Running if run.report.walk_away && !project.state.run_dir(&id).is_owned() => {
            let name = &run.report.name;
            output::eprint(&format!(
                "The rest is in its sandbox. `git pcc sandbox collect {name}` follows it.\n"
            ));
        }
        State::Ended | State::Running => {}
    }
    Ok(Exit::when(true))
}

pub fn download(project: Project, args: &DownloadArgs, out: Output) -> Result<ExitCode> {
    let request = pcc_run::download::Request {
        name: args.run.get(),
        patterns: &args.paths,
        from: args.from.as_deref(),
        only_kept: args.kept,
        output: &args.output,
    };
    let report = block_on(pcc_run::download::download(project, &request))?;
    out.result(&report, || {
        let files = units::count_noun(report.files, "file");
        let mut text = format!("Copied {files} to {}", escape_line(&report.output));
        if report.skipped > 0 {
            text += &format!(", leaving out {}", units::count_noun(report.skipped, "link"));
        }
        text + "\n"
    });
    Ok(Exit::when(true))
}

pub fn kill(project: Project, name: &str, out: Output) -> Result<ExitCode> {
    let report = with_events_async(async |events| manage::kill(project, name, events).await)?;
    show(&report, out);
    Ok(Exit::when(report.outcome != Outcome::ImportFailed))
}

pub fn collect(project: Project, name: &str, out: Output) -> Result<ExitCode> {
    let report = with_events_async(async |events| control::collect(project, name, events).await)?;
    show(&report, out);
    Ok(Exit::when(report.is_ok_so_far() && report.outcome != Outcome::Running))
}

pub fn change(project: Project, name: &str, change: Change, out: Output) -> Result<ExitCode> {
    let report =
        with_events_async(async |events| control::change(project, name, change, events).await)?;
    out.result(&json!({ "runs": [report] }), || match change {
        Change::Pause => {
            format!("{0} is paused; `git pcc sandbox unpause {0}` lets it go on\n", report.name)
        }
        Change::Unpause => format!("{} goes on\n", report.name),
        Change::Extend(more) => {
            format!("{} has {} more\n", report.name, units::format_duration(more))
        }
    });
    Ok(Exit::when(true))
}
