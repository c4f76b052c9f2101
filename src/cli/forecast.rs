//! `git pcc forecast`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::units::count;
use pcc_repo::coordination::forecast::{Conflict, PairStatus, Report};
use pcc_repo::project::Project;
use unicode_width::UnicodeWidthStr;

use super::Exit;
use super::args::ForecastArgs;
use super::conflicts::kind;
use super::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, Output, paint};

/// A wider matrix fits no screen, and the lists say the same.
const MAX_COLUMNS: usize = 30;

pub fn forecast(dir: &Path, args: &ForecastArgs, out: Output) -> Result<ExitCode> {
    let report = pcc_repo::coordination::forecast::forecast(&Project::open(dir)?, &args.names)?;
    out.result(&report, || {
        if report.order.is_empty() {
            findings(&report)
        } else {
            matrix(&report, &args.names) + &findings(&report) + &order(&report)
        }
    });
    output::warn_all(&report.warnings);
    if report.order.is_empty() {
        out.advise("No session has work to merge");
    }
    Ok(Exit::when(report.conflicts.is_empty()))
}

fn matrix(report: &Report, only: &[String]) -> String {
    let names = report.side_names();
    if names.len() > MAX_COLUMNS || !only.is_empty() {
        return String::new();
    }
    let cell = |one: &String, other: &String| {
        let meeting = report.pair_status(one, other);
        let style = match meeting {
            PairStatus::Conflicts(_) => BAD,
            PairStatus::MayBreak => CAUTION,
            PairStatus::Resolves => GOOD,
            PairStatus::Clean | PairStatus::NotCompared => DIM,
        };
        paint(style, format!("{:>3}", meeting.mark()))
    };
    let width = names.iter().map(|name| line(name).width()).max().unwrap_or(0);
    let heading: String = (1..=names.len()).map(|number| format!("{number:>3}")).collect();
    let row = |(name, number): (&String, usize)| {
        let label = paint(BOLD, line(name)) + &" ".repeat(width - line(name).width());
        format!(
            "{} {label}{}\n",
            paint(DIM, format!("{number:>2}")),
            names.iter().map(|other| cell(name, other)).collect::<String>()
        )
    };
    let legend = paint(DIM, PairStatus::LEGEND);
    format!(
        "{:width$}   {}\n{}{legend}\n\n",
        "",
        paint(DIM, heading),
        names.iter().zip(1..).map(row).collect::<String>()
    )
}

pub fn findings(report: &Report) -> String {
    let conflict =
        |it: &Conflict| format!("{} and {}: {}", it.between[0], it.between[1], it.place());
    let with_kind =
        |it: &Conflict| line(&conflict(it)) + &paint(DIM, format!("  {}", kind(&it.kind)));
    let sections = [
        (
            BAD,
            count(report.conflicts.len(), "conflict"),
            report.conflicts.iter().map(with_kind).collect::<Vec<_>>(),
        ),
        (
            CAUTION,
            "Merges cleanly, but may break".to_owned(),
            report.breaks.iter().map(|it| line(&it.sentence(None))).collect(),
        ),
        (
            GOOD,
            "Resolves by itself".to_owned(),
            report.resolvable.iter().map(|it| line(&conflict(it))).collect(),
        ),
    ];
    let shown = sections.into_iter().filter(|(.., items)| !items.is_empty());
    shown
        .map(|(style, title, items)| format!("{}\n  {}\n", paint(style, title), items.join("\n  ")))
        .collect()
}

fn order(report: &Report) -> String {
    let none = if report.conflicts.is_empty() { "No conflicts. " } else { "" };
    format!(
        "{none}Landing order: {}\n",
        report.order.iter().map(|name| paint(BOLD, name)).collect::<Vec<_>>().join(", ")
    )
}
