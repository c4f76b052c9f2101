//! `git pcc pr`, which publishes sessions as pull requests.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{ChecksState, PullRequestState, PullRequestStatus};
use pcc_workflow::publish::{self, Options, Published, Report};

use super::Exit;
use super::args::PrArgs;
use super::output::{ACCENT, BAD, BOLD, DIM, GOOD, Output, hanging, paint, words};
use super::sandbox::with_events_async;
use super::table::Cell;

pub fn pr(dir: &Path, args: PrArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let options = Options {
        title: args.title,
        base: args.base,
        ready: args.ready,
        includes_prompt: args.include_prompt,
        includes_unpushed: args.include_unpushed,
        trust: args.trust,
        skips_hooks: args.no_verify,
    };
    let report = with_events_async(async |events| {
        if args.refresh {
            publish::refresh(&project, events).await
        } else {
            publish::publish(&project, &args.names, &options, events).await
        }
    })?;
    out.result(&report, || describe(&report));
    if report.pull_requests.is_empty() && report.is_success() {
        out.advise("No pull request is known to be open.");
    }
    Ok(Exit::when(report.is_success()))
}

/// Returns a pull request's number and state, such as `#12 draft, failing`.
pub fn status_cell(pull_request: &PullRequestStatus) -> Cell {
    let checks = if pull_request.state.is_open() { pull_request.checks } else { None };
    let style = match (pull_request.state, checks) {
        (PullRequestState::Merged, _) | (_, Some(ChecksState::Passing)) => GOOD,
        (_, Some(ChecksState::Failing)) => BAD,
        (PullRequestState::Closed, _) => DIM,
        _ => ACCENT,
    };

    let mut text = format!("#{} {}", pull_request.number, words(pull_request.state));
    if let Some(checks) = checks {
        text += &format!(", {}", words(checks));
    }
    (style, text)
}

pub fn describe(report: &Report) -> String {
    let mut text = String::new();
    for Published { seen, created } in &report.pull_requests {
        let verb = if *created { "opened" } else { "has" };
        let (style, mut status) = status_cell(seen);
        if !seen.failed_jobs.is_empty() {
            status += &format!(": {}", escape_line(&seen.failed_jobs.join(", ")));
        }
        text += &format!(
            "{} {verb} {}  {}\n",
            paint(BOLD, &seen.name),
            paint(style, status),
            escape_line(&seen.url)
        );
    }
    for refused in &report.refused {
        text += &format!(
            "{}: {}\n",
            paint(BAD, escape_line(&refused.name)),
            hanging(&refused.reason, 2)
        );
    }
    text
}
