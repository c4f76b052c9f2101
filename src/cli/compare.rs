//! `git pcc compare`, which ranks the attempts at a task.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::project::Project;
use pcc_workflow::compare::Attempt;

use super::args::CompareArgs;
use super::output::{BAD, BOLD, GOOD, Output, paint, words};
use super::sandbox::with_events_async;
use super::table::{self, Cell, or_dash, plain};
use super::{Exit, summary};

pub fn compare(dir: &Path, args: CompareArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let options = args.options.into_run_options()?;
    let attempts = with_events_async(async |events| {
        pcc_workflow::compare::checks::compare(&project, &args.names, &args.check, options, events)
            .await
    })?;

    out.result(&serde_json::json!({ "attempts": attempts }), || {
        table::render(
            ["RANK", "NAME", "CHECK", "CONFLICTS", "DIFF", "COST", "RUN"],
            attempts.iter().map(cells).collect(),
        ) + &attempts.iter().map(describe_test_changes).collect::<String>()
    });
    let has_work_that_passes = |attempt: &&Attempt| {
        attempt.diffstat.files > 0
            && !attempt.has_failed_its_check()
            && !attempt.is_outranked_for_its_tests(&attempts)
    };
    let best = attempts.iter().find(has_work_that_passes);
    match best {
        Some(Attempt { name, .. }) => out.advise(format!(
            "Read the best with `git pcc diff {name}`, and land it with `git pcc land {name}`."
        )),
        None => out.advise("None has work that passes."),
    }
    Ok(Exit::when(best.is_some()))
}

fn cells(attempt: &Attempt) -> [Cell; 7] {
    let check = match &attempt.check {
        Some(check) if !check.passed => (BAD, "failed".to_owned()),
        _ if attempt.weakens_tests => (BAD, "weakens tests".to_owned()),
        Some(_) => (GOOD, "passed".to_owned()),
        None => or_dash(None),
    };
    let stat = attempt.diffstat;
    let diff = format!(
        "{} +{} -{}",
        units::count_noun(stat.files, "file"),
        stat.insertions,
        stat.deletions
    );
    [
        plain(attempt.rank.to_string()),
        (BOLD, attempt.name.to_string()),
        check,
        plain(attempt.conflicts.to_string()),
        plain(diff),
        or_dash(attempt.cost_usd.map(units::format_dollars)),
        attempt.outcome.map_or(or_dash(None), |outcome| (summary::style(outcome), words(outcome))),
    ]
}

/// Renders what an attempt did to existing tests, and whether it passes the target's version of them.
fn describe_test_changes(attempt: &Attempt) -> String {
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
