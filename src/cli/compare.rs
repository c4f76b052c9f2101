//! `git pcc compare`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::project::Project;
use pcc_workflow::compare::Attempt;

use super::args::CompareArgs;
use super::output::{BAD, BOLD, GOOD, Output, paint, words};
use super::sandbox::with_feed;
use super::table::{self, or_dash, plain};
use super::{Exit, summary};

pub fn compare(dir: &Path, args: CompareArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let choices = args.options.choices()?;
    let attempts = with_feed(async |feed| {
        pcc_workflow::compare::checks::compare(&project, &args.names, &args.check, choices, feed)
            .await
    })?;
    let cells = |it: &Attempt| {
        [
            plain(it.rank.to_string()),
            (BOLD, it.name.to_string()),
            match &it.check {
                Some(check) if !check.passed => (BAD, "failed".to_owned()),
                _ if it.weakens_tests => (BAD, "weakens tests".to_owned()),
                Some(_) => (GOOD, "passed".to_owned()),
                None => or_dash(None),
            },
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
        ) + &attempts.iter().map(test_remarks).collect::<String>()
    });
    let has_work_that_passes = |it: &&Attempt| {
        it.diffstat.files > 0
            && !it.has_failed_its_check()
            && !it.is_outranked_for_its_tests(&attempts)
    };
    let best = attempts.iter().find(has_work_that_passes);
    out.advise(best.map_or("None has work that passes.".to_owned(), |it| {
        format!(
            "Read the best with `git pcc diff {0}`, and land it with `git pcc land {0}`.",
            it.name
        )
    }));
    Ok(Exit::when(best.is_some()))
}

/// What an attempt did to existing tests, and how it fared with the target's version of them.
fn test_remarks(attempt: &Attempt) -> String {
    let mut text = summary::changed_tests(&attempt.changed_tests);
    match &attempt.target_tests_check {
        Some(check) if !check.passed => {
            text += "  It fails the target's version of the tests.\n";
            text += &summary::check_output(check);
        }
        Some(_) if !text.is_empty() => text += "  It passes the target's version of them too.\n",
        _ => {}
    }
    if text.is_empty() { text } else { format!("{}:\n{text}", paint(BOLD, &attempt.name)) }
}
