//! `git pcc compare`.

use std::path::Path;
use std::process::ExitCode;

use super::args::CompareArgs;
use super::output::{BAD, BOLD, GOOD, Output, words};
use super::sandbox::with_feed;
use super::table::{self, or_dash, plain};
use super::{Exit, summary};
use crate::error::Result;
use crate::model::units;
use crate::ops::Project;
use crate::ops::compare::Attempt;

pub fn compare(dir: &Path, args: CompareArgs, out: Output) -> Result<ExitCode> {
    let (project, choices) = (Project::open(dir)?, args.options.choices()?);
    let attempts = with_feed(async |feed| {
        crate::run::check::compare(&project, &args.names, args.check, choices, feed).await
    })?;
    let cells = |it: &Attempt| {
        [
            plain(it.rank.to_string()),
            (BOLD, it.name.to_string()),
            it.check.as_ref().map_or(or_dash(None), |check| {
                if check.passed { (GOOD, "passed".to_owned()) } else { (BAD, "failed".to_owned()) }
            }),
            plain(it.conflicts.to_string()),
            plain(format!(
                "{} +{} -{}",
                units::count(it.diffstat.files, "file"),
                it.diffstat.insertions,
                it.diffstat.deletions
            )),
            or_dash(it.cost_usd.map(units::dollars)),
            it.outcome.map_or(or_dash(None), |outcome| (summary::style(outcome), words(outcome))),
        ]
    };
    out.result(&serde_json::json!({ "attempts": attempts }), || {
        table::render(
            ["RANK", "NAME", "CHECK", "CONFLICTS", "DIFF", "COST", "RUN"],
            attempts.iter().map(cells).collect(),
        )
    });
    let best = attempts
        .first()
        .filter(|it| it.diffstat.files > 0 && it.check.as_ref().is_none_or(|check| check.passed));
    out.advise(best.map_or("None has work that passes.".to_owned(), |it| {
        format!(
            "Read the best with `git pcc diff {0}`, and land it with `git pcc land {0}`.",
            it.name
        )
    }));
    Ok(Exit::when(best.is_some()))
}
