//! `git pcc budget`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units::{self, dollars};
use pcc_repo::project::Project;
use pcc_run::budget::{self, Row};

use super::Exit;
use super::output::{BAD, BOLD, Output, words};
use super::table::{self, or_dash};

pub fn budget(dir: &Path, out: Output) -> Result<ExitCode> {
    let report = budget::report(Project::around(dir)?.as_ref())?;
    let cells = |it: &Row| {
        let [limit, model, sandbox, left] =
            [it.limit_usd, it.model_usd, it.sandbox_usd, it.left_usd]
                .map(|amount| or_dash(amount.map(dollars)));
        [
            (BOLD, words(it.scope)),
            limit,
            model,
            sandbox,
            if it.left_usd == Some(0.0) { (BAD, left.1) } else { left },
        ]
    };
    out.result(&report, || {
        let estimate = report.estimate.as_ref().map(|it| {
            let model = dollars(it.model_usd);
let sandbox = dollars(it.sandbox_usd);
let runs = units::count(it.runs, "run");
            format!("A run takes about {}, {model} for the model and {sandbox} for the sandbox, by the median of {runs}.\n", units::milliseconds(it.duration_ms))
        });
        table::render(["EACH", "LIMIT", "MODEL", "SANDBOX", "LEFT"], report.budgets.iter().map(cells).collect()) + &estimate.unwrap_or_default()
    });
    out.advise(format!(
        "Set a limit with `git pcc config set --global budget.day 20`, and prices in {}.",
        report.prices_file
    ));
    Ok(Exit::when(true))
}
