//! `git pcc forecast`, which shows the conflicts to come as a matrix and as lists.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::units::count_noun;
use pcc_repo::coordination::forecast::{Conflict, PairStatus, Report};
use pcc_repo::project::Project;
use unicode_width::UnicodeWidthStr;

use super::Exit;
use super::args::ForecastArgs;
use super::conflicts::kind;
use super::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, Output, paint};

/// The most columns of a matrix. A wider one fits no screen, and the lists say the same.
const MAX_COLUMNS: usize = 30;

pub fn forecast(dir: &Path, args: &ForecastArgs, out: Output) -> Result<ExitCode> {
    let report = pcc_repo::coordination::forecast::forecast(&Project::open(dir)?, &args.names)?;
    out.result(&report, || {
        if report.order.is_empty() {
            findings(&report)
        } else {
            matrix(&report, &args.names) + &findings(&report) + &landing_order(&report)
        }
    });
    output::warn_all(&report.warnings);
    if report.order.is_empty() {
        out.advise("No session has work to merge");
    }
    Ok(Exit::when(report.conflicts.is_empty()))
}

/// Renders the matrix of all pairs. It is empty if it is too wide, or if `only` names some sessions.
fn matrix(report: &Report, only: &[String]) -> String {
    let names = report.side_names();
    if names.len() > MAX_COLUMNS || !only.is_empty() {
        return String::new();
    }
    let cell = |one: &String, other: &String| {
        let status = report.pair_status(one, other);
        let style = match status {
            PairStatus::Conflicts(_) => BAD,
            PairStatus::MayBreak => CAUTION,
            PairStatus::Resolves => GOOD,
            PairStatus::Clean | PairStatus::NotCompared => DIM,
        };
        paint(style, format!("{:>3}", status.cell_text()))
    };
    let width = names.iter().map(|name| escape_line(name).width()).max().unwrap_or(0);
    let heading: String = (1..=names.len()).map(|number| format!("{number:>3}")).collect();
    let row = |(name, number): (&String, usize)| {
        let label = paint(BOLD, escape_line(name)) + &" ".repeat(width - escape_line(name).width());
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

/// Lists the conflicts, the merges that may break, and the conflicts that resolve by themselves.
pub fn findings(report: &Report) -> String {
    let mut text = String::new();
    let mut add_section = |style, title: &str, items: Vec<String>| {
        if !items.is_empty() {
            text += &format!("{}\n  {}\n", paint(style, title), items.join("\n  "));
        }
    };
    let location = |conflict: &Conflict| {
        escape_line(&format!(
            "{} and {}: {}",
            conflict.between[0],
            conflict.between[1],
            conflict.location()
        ))
    };
    let with_kind = |conflict: &Conflict| {
        location(conflict) + &paint(DIM, format!("  {}", kind(&conflict.kind)))
    };

    let conflicts = report.conflicts.iter().map(with_kind).collect();
    add_section(BAD, &count_noun(report.conflicts.len(), "conflict"), conflicts);
    let breaks =
        report.breaks.iter().map(|breakage| escape_line(&breakage.describe(None))).collect();
    add_section(CAUTION, "Merges cleanly, but may break", breaks);
    add_section(GOOD, "Resolves by itself", report.resolvable.iter().map(location).collect());
    text
}

fn landing_order(report: &Report) -> String {
    let none = if report.conflicts.is_empty() { "No conflicts. " } else { "" };
    format!(
        "{none}Landing order: {}\n",
        report.order.iter().map(|name| paint(BOLD, name)).collect::<Vec<_>>().join(", ")
    )
}
