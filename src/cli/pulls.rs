//! `git pcc pr`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{Checks, PullRequestStatus, State};
use pcc_workflow::publish::{self, Options, Published, Report};

use super::Exit;
use super::args::PrArgs;
use super::output::{ACCENT, BAD, BOLD, DIM, GOOD, Output, hanging, paint, words};
use super::sandbox::with_feed;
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
    let report = with_feed(async |feed| {
        if args.refresh {
            publish::refresh(&project, feed).await
        } else {
            publish::publish(&project, &args.names, &options, feed).await
        }
    })?;
    out.result(&report, || describe(&report));
    if report.pull_requests.is_empty() && report.is_good() {
        out.advise("No pull request is known to be open.");
    }
    Ok(Exit::when(report.is_good()))
}

/// Such as `#12 draft, failing`.
pub fn status_cell(it: &PullRequestStatus) -> Cell {
    let checks = it.checks.filter(|_| it.state.is_open());
    let style = match (it.state, checks) {
        (State::Merged, _) | (_, Some(Checks::Passing)) => GOOD,
        (_, Some(Checks::Failing)) => BAD,
        (State::Closed, _) => DIM,
        _ => ACCENT,
    };
    (
        style,
        format!(
            "#{} {}{}",
            it.number,
            words(it.state),
            checks.map(|it| format!(", {}", words(it))).unwrap_or_default()
        ),
    )
}

pub fn describe(report: &Report) -> String {
    let published = |Published { seen, created }: &Published| {
        let (style, text) = status_cell(seen);
        format!(
            "{} {} {}  {}\n",
            paint(BOLD, &seen.name),
            if *created { "opened" } else { "has" },
            paint(style, text),
            line(&seen.url)
        )
    };
    let refused = report
        .refused
        .iter()
        .map(|it| format!("{}: {}\n", paint(BAD, line(&it.name)), hanging(&it.reason, 2)));
    report.pull_requests.iter().map(published).chain(refused).collect()
}
