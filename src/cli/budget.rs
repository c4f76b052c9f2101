//! `git pcc budget`, which shows the limits on spending and what is left of them.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units::{self, format_dollars};
use pcc_repo::project::Project;
use pcc_repo::views::stats::Estimate;
use pcc_run::budget::{self, Row};

use super::Exit;
use super::output::{BAD, BOLD, Output, words};
use super::table::{self, Cell, or_dash};

pub fn budget(dir: &Path, out: Output) -> Result<ExitCode> {
    let report = budget::report(Project::around(dir)?.as_ref())?;
    out.result(&report, || {
        let rows = report.budgets.iter().map(cells).collect();
        let table = table::render(["EACH", "LIMIT", "MODEL", "SANDBOX", "LEFT"], rows);
        table + &report.estimate.as_ref().map(describe_estimate).unwrap_or_default()
    });
    out.advise(format!(
        "Set a limit with `git pcc config set --global budget.day 20`, and prices in {}.",
        report.prices_file
    ));
    Ok(Exit::when(true))
}

fn cells(row: &Row) -> [Cell; 5] {
    let amount = |usd: Option<f64>| or_dash(usd.map(format_dollars));
    let left =
        if row.left_usd == Some(0.0) { (BAD, format_dollars(0.0)) } else { amount(row.left_usd) };
    [
        (BOLD, words(row.scope)),
        amount(row.limit_usd),
        amount(row.model_usd),
        amount(row.sandbox_usd),
        left,
    ]
}

fn describe_estimate(estimate: &Estimate) -> String {
    let time = units::format_milliseconds(estimate.duration_ms);
    let model = format_dollars(estimate.model_usd);
    let sandbox = format_dollars(estimate.sandbox_usd);
    let runs = units::count_noun(estimate.runs, "run");
    format!(
        "A run takes about {time}, {model} for the model and {sandbox} for the sandbox, by the median of {runs}.\n"
    )
}
