//! `git pcc init`, which shows what it has found, asks, and reports whether the check has passed.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use pcc_core::config::COMMITTED_FILE;
use pcc_core::error::{Error, Result};
use pcc_core::terminal::{escape_line, sanitize_text};
use pcc_repo::project::Project;
use pcc_workflow::init::{self, InitRequest, Proposal, Report};

use super::Exit;
use super::args::InitArgs;
use super::output::{self, ACCENT, BAD, CAUTION, GOOD, Output, hanging, paint};
use super::sandbox::with_events_async;

/// How many of its last lines are shown of a check that has failed.
const MAX_QUOTED_LINES: usize = 30;

pub fn init(dir: &Path, args: InitArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let options = args.options.into_run_options()?;
    let proposal = init::propose(
        &project,
        InitRequest { check: args.check, detects_again: args.detect, options },
    )?;
    let description = describe_proposal(&proposal)?;
    if args.dry_run {
        out.result(&proposal, || description);
        return Ok(Exit::when(true));
    }

    output::eprint(&description);
    if !args.yes && !is_accepted()? {
        output::note("Nothing was run or written".to_owned());
        return Ok(Exit::when(false));
    }
    let report = with_events_async(async |events| proposal.carry_out(&project, events).await)?;
    out.result(&report, || describe(&report));
    Ok(Exit::when(report.passed))
}

fn is_accepted() -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Error::usage("there is no terminal to ask at")
            .hint("pass --yes to go on, or --dry-run only to look"));
    }
    let answer =
        output::ask(&format!("Try this in a sandbox, and write it to {COMMITTED_FILE}? [Y/n] "));
    Ok(matches!(answer.as_deref(), Some("" | "y" | "yes")))
}

fn describe_proposal(proposal: &Proposal) -> Result<String> {
    let mut text = if proposal.sources.is_empty() {
        "No committed file names the project's tools or dependencies\n".to_owned()
    } else {
        format!("From {}:\n", escape_line(&proposal.sources.join(", ")))
    };
    let preview = proposal.preview()?;
    if !preview.is_empty() {
        text += &format!(
            "\n{}\n",
            preview.lines().map(|line| output::spelled_out(line) + "\n").collect::<String>()
        );
    }
    if let Some(setting) = &proposal.own_check_setting {
        text += &if proposal.check.is_empty() {
            format!("There is no check, since {setting} is empty\n")
        } else {
            format!("The check comes from {setting}: {}\n", escape_line(&proposal.check.join("; ")))
        };
    }
    for left_out in &proposal.left_out {
        text += &format!("{} {}\n", paint(CAUTION, "Left out:"), escape_line(left_out));
    }
    Ok(text)
}

fn describe(report: &Report) -> String {
    format!("{}\n{} {}\n", describe_outcome(report), paint(ACCENT, "Next:"), next_step(report))
}

fn next_step(report: &Report) -> String {
    if report.passed {
        let commit = if report.is_file_uncommitted {
            format!("commit {COMMITTED_FILE}, and ")
        } else {
            String::new()
        };
        return format!("{commit}run `git pcc work --task-file TODO.md --land`");
    }
    let edit = format!("or edit {COMMITTED_FILE}, and approve it with `git pcc config approve`");
    match (&report.failure, &report.proposal.own_check_setting) {
        (None, None) => "git pcc init --check COMMAND".to_owned(),
        (None, Some(setting)) => format!("unset {setting}, and run `git pcc init` again"),
        (Some(failure), _) if failure.failed_in_setup => {
            format!("run `git pcc init` again with --env or --allow-host; {edit}")
        }
        (Some(_), None) => {
            format!("run `git pcc init` again with --check, --env or --allow-host; {edit}")
        }
        (Some(_), Some(setting)) => {
            format!(
                "correct {setting}, or run `git pcc init` again with --env or --allow-host; {edit}"
            )
        }
    }
}

fn describe_outcome(report: &Report) -> String {
    let Some(failure) = &report.failure else {
        if !report.passed {
            return format!(
                "{} no check was found, so nothing shows that the tests can run",
                paint(CAUTION, "The set-up works, but")
            );
        }
        return format!(
            "{} on {} in a sandbox: {}",
            paint(GOOD, "The check has passed"),
            report.proposal.commit.short(),
            escape_line(&report.proposal.check.join("; ")),
        );
    };

    let output = sanitize_text(&failure.output);
    let lines: Vec<_> = output.trim_end().lines().collect();
    let quoted = lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..]
        .iter()
        .map(|line| format!("  | {line}\n"));
    let subject = if failure.failed_in_setup {
        "The set-up has failed:".to_owned()
    } else {
        format!("`{}` has failed:", escape_line(&failure.command))
    };
    format!(
        "{}{} {}",
        quoted.collect::<String>(),
        paint(BAD, subject),
        hanging(failure.detail.as_deref().unwrap_or_default(), 2),
    )
}
