//! `git pcc stats`, which shows usage as tables or as CSV.

use std::process::ExitCode;

use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::escape_line;
use pcc_core::units::{format_dollars, format_milliseconds};
use pcc_repo::views::stats::{self, Report, Totals};

use super::Exit;
use super::args::StatsArgs;
use super::output::{self, ACCENT, BOLD, Output};
use super::table::{self, plain};

const BAR_WIDTH: usize = 12;
/// How many providers and repositories the tables show. CSV and JSON have all.
const MAX_SHOWN: usize = 10;
const CSV_COLUMNS: [&str; 12] = [
    "group",
    "name",
    "runs",
    "succeeded",
    "duration_ms",
    "median_duration_ms",
    "model_usd",
    "sandbox_usd",
    "worktrees_made",
    "worktrees_cleaned",
    "conflicts_resolved",
    "landed",
];

pub fn stats(args: &StatsArgs, out: Output) -> Result<ExitCode> {
    if args.csv && out.json {
        return Err(
            Error::usage("--csv and --json are two forms of the result").hint("give one of them")
        );
    }
    let report = stats::stats(args.months, args.month.as_deref())?;
    if args.csv {
        output::print_bytes(&csv(&report)?);
    } else {
        out.paged(&report, || tables(&report));
        if report.months.is_empty() {
            out.advise("Nothing was done in that time.");
        }
    }
    Ok(Exit::when(true))
}

/// Draws a bar that has its full width at `most`.
fn bar(part: usize, most: usize) -> String {
    let eighths = (part * BAR_WIDTH * 8).div_ceil(most.max(1));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn tables(report: &Report) -> String {
    let providers = &report.providers[..report.providers.len().min(MAX_SHOWN)];
    let repositories = &report.repositories[..report.repositories.len().min(MAX_SHOWN)];
    let mut sections = vec![
        runs_table("MONTH", &report.months),
        worktrees_table(&report.months),
        runs_table("PROVIDER", providers),
        runs_table("REPOSITORY", repositories),
    ];
    if report.repositories.len() > MAX_SHOWN {
        let count = report.repositories.len();
        sections.push(format!("These are the busiest of {count}; --csv and --json have all.\n"));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn runs_table(heading: &str, groups: &[Totals]) -> String {
    let most_runs = groups.iter().map(|totals| totals.runs).max().unwrap_or(0);
    let cells = |totals: &Totals| {
        [
            (BOLD, totals.name.clone()),
            plain(totals.runs.to_string()),
            (ACCENT, bar(totals.runs, most_runs)),
            plain(totals.succeeded.to_string()),
            plain(format_dollars(totals.model_usd)),
            plain(format_dollars(totals.sandbox_usd)),
            plain(format_milliseconds(totals.duration_ms)),
            plain(format_milliseconds(totals.median_duration_ms)),
        ]
    };
    table::unless_empty(
        [heading, "RUNS", "", "SUCCEEDED", "MODEL", "SANDBOX", "TIME", "MEDIAN"],
        groups.iter().map(cells).collect(),
    )
}

fn worktrees_table(months: &[Totals]) -> String {
    let most_made = months.iter().map(|totals| totals.worktrees_made).max().unwrap_or(0);
    let cells = |totals: &Totals| {
        [
            (BOLD, totals.name.clone()),
            plain(totals.worktrees_made.to_string()),
            (ACCENT, bar(totals.worktrees_made, most_made)),
            plain(totals.worktrees_cleaned.to_string()),
            plain(totals.conflicts_resolved.to_string()),
            plain(totals.landed.to_string()),
        ]
    };
    table::unless_empty(
        ["MONTH", "WORKTREES MADE", "", "CLEANED", "CONFLICTS RESOLVED", "LANDED"],
        months.iter().map(cells).collect(),
    )
}

/// Keeps a name from being a formula. A spreadsheet would run a cell that begins with one of these signs.
fn escape_formula(name: &str) -> String {
    let name = escape_line(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}

fn csv(report: &Report) -> Result<Vec<u8>> {
    // Names are quoted, so that a spreadsheet that splits at semicolons still finds no cell inside a name.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(CSV_COLUMNS).context("cannot write CSV")?;
    for (group, all) in [
        ("month", &report.months),
        ("provider", &report.providers),
        ("repository", &report.repositories),
    ] {
        for totals in all {
            let fields = serde_json::to_value(totals).context("cannot write CSV")?;
            let numbers = CSV_COLUMNS[2..].iter().map(|name| fields[name].to_string());
            writer
                .write_record(
                    [group.to_owned(), escape_formula(&totals.name)].into_iter().chain(numbers),
                )
                .context("cannot write CSV")?;
        }
    }
    writer.into_inner().context("cannot write CSV")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_a_formula() {
        let repositories = ["=1+1", "\t@x", "/a,\"b\";=c"]
            .map(|name| Totals { name: name.to_owned(), ..Totals::default() })
            .into();
        let text = String::from_utf8(
            csv(&Report { months: Vec::new(), providers: Vec::new(), repositories }).unwrap(),
        )
        .unwrap();
        let names: Vec<_> = text
            .lines()
            .skip(1)
            .map(|row| row.strip_prefix("\"repository\",").unwrap().split(",0,").next().unwrap())
            .collect();
        assert_eq!(names, [r#""'=1+1""#, r#""\t@x""#, r#""/a,""b"";=c""#]);
    }
}
