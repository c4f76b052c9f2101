//! `git pcc stats`.

use std::process::ExitCode;

use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::line;
use pcc_core::units::{dollars, milliseconds};
use pcc_repo::views::stats::{self, Report, Totals};

use super::Exit;
use super::args::StatsArgs;
use super::output::{self, ACCENT, BOLD, Output};
use super::table::{self, plain};

const BAR_WIDTH: usize = 12;
/// Of the providers and of the repositories; CSV and JSON have all.
const MAX_SHOWN: usize = 10;
const COLUMNS: [&str; 12] = [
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

fn bar(part: usize, most: usize) -> String {
    let eighths = (part * BAR_WIDTH * 8).div_ceil(most.max(1));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn tables(report: &Report) -> String {
    let runs = |heading, all: &[Totals]| {
        let most = all.iter().map(|it| it.runs).max().unwrap_or(0);
        let cells = |it: &Totals| {
            let [runs, succeeded, time, median, model, sandbox] = [
                it.runs.to_string(),
                it.succeeded.to_string(),
                milliseconds(it.duration_ms),
                milliseconds(it.median_duration_ms),
                dollars(it.model_usd),
                dollars(it.sandbox_usd),
            ]
            .map(plain);
            [
                (BOLD, it.name.clone()),
                runs,
                (ACCENT, bar(it.runs, most)),
                succeeded,
                model,
                sandbox,
                time,
                median,
            ]
        };
        table::unless_empty(
            [heading, "RUNS", "", "SUCCEEDED", "MODEL", "SANDBOX", "TIME", "MEDIAN"],
            all.iter().map(cells).collect(),
        )
    };
    let most = report.months.iter().map(|it| it.worktrees_made).max().unwrap_or(0);
    let work = |it: &Totals| {
        let [made, cleaned, resolved, landed] =
            [it.worktrees_made, it.worktrees_cleaned, it.conflicts_resolved, it.landed]
                .map(|count| plain(count.to_string()));
        [
            (BOLD, it.name.clone()),
            made,
            (ACCENT, bar(it.worktrees_made, most)),
            cleaned,
            resolved,
            landed,
        ]
    };
    let all = [
        runs("MONTH", &report.months),
        table::unless_empty(
            ["MONTH", "WORKTREES MADE", "", "CLEANED", "CONFLICTS RESOLVED", "LANDED"],
            report.months.iter().map(work).collect(),
        ),
        runs("PROVIDER", &report.providers[..report.providers.len().min(MAX_SHOWN)]),
        runs("REPOSITORY", &report.repositories[..report.repositories.len().min(MAX_SHOWN)]),
        String::from_iter((report.repositories.len() > MAX_SHOWN).then(|| {
            format!(
                "These are the busiest of {}; --csv and --json have all.\n",
                report.repositories.len()
            )
        })),
    ];
    all.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A spreadsheet would run a cell that begins with one of these signs.
fn as_text(name: &str) -> String {
    let name = line(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}

fn csv(report: &Report) -> Result<Vec<u8>> {
    // Quoted, so that a spreadsheet that splits at semicolons still finds no cell inside a name.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(COLUMNS).context("cannot write CSV")?;
    for (group, all) in [
        ("month", &report.months),
        ("provider", &report.providers),
        ("repository", &report.repositories),
    ] {
        for totals in all {
            let fields = serde_json::to_value(totals).context("cannot write CSV")?;
            let numbers = COLUMNS[2..].iter().map(|name| fields[name].to_string());
            writer
                .write_record([group.to_owned(), as_text(&totals.name)].into_iter().chain(numbers))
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
