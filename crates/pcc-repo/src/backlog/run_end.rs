//! Reads from a run's report what the backlog needs to know of it.

use pcc_core::error::Result;
use pcc_core::{BranchName, Interruption, Oid, Outcome, RunReport, lossy_path, units};

use super::results::{RunEnd, RunEnding};
use crate::integration::changed_tests;
use crate::project::Project;
use crate::state::sessions::Session;

/// How many of the files that a task changes are remembered.
const MAX_CHANGED_PATHS: usize = 200;

/// Describes a run that has ended. `session` is `None` if that has been removed since.
pub fn describe(project: &Project, session: Option<&Session>, run: &RunReport) -> Result<RunEnd> {
    let mut changed_paths = None;
    let mut changed_tests = Vec::new();
    if let (false, Some(tip)) = (run.repair, &run.end_commit) {
        let first_commit = session.and_then(|session| start_of_work(project, session, tip));
        let paths =
            project.repo.paths_that_differ(first_commit.unwrap_or(&run.start_commit), tip)?;
        changed_paths =
            Some(paths.iter().take(MAX_CHANGED_PATHS).map(|path| lossy_path(path)).collect());
        changed_tests =
            tests_changed_by(project, run, first_commit.unwrap_or(&run.start_commit), tip)?;
    }
    Ok(RunEnd {
        id: run.id.clone(),
        ending: ending_of(run),
        session_created_at: session.and_then(Session::created_at),
        commit: if run.parked_on.is_none() { run.end_commit.clone() } else { None },
        changed_paths,
        parked_on: if run.repair { None } else { run.parked_on.clone() },
        changed_tests,
        cost_usd: run.cost_usd,
        sandbox_cost_usd: run.sandbox_cost_usd,
        warnings: warnings_of(run),
        undelivered_messages: run.undelivered_messages.clone(),
    })
}

/// Returns the tests of `base` that this very run has changed, and the settings of a test runner that it has added.
fn tests_changed_by(
    project: &Project,
    run: &RunReport,
    base: &Oid,
    tip: &Oid,
) -> Result<Vec<String>> {
    let earlier_work = project.repo.paths_that_differ(base, &run.start_commit)?;
    let mut tests = Vec::new();
    for change in project.repo.changes(&run.start_commit, tip)? {
        let path = lossy_path(&change.path);
        let is_reported = run.changed_tests.iter().any(|test| test.path == path);
        // A report leaves out a file that was only moved or added to, which can switch its tests off too.
        let is_first_touched = if change.is_addition() {
            changed_tests::is_runner_setting(&change.path)
        } else {
            changed_tests::is_test(&change.path, &[]) && !earlier_work.contains(&change.path)
        };
        if is_reported || is_first_touched {
            tests.push(path);
        }
    }
    Ok(tests)
}

/// Returns the commit that a session was made at, or last rebased onto.
fn start_of_work<'a>(project: &Project, session: &'a Session, tip: &Oid) -> Option<&'a Oid> {
    let meta = session.meta.as_ref()?;
    let is_below_tip = |commit: &&Oid| project.repo.is_ancestor(commit, tip).unwrap_or(false);
    meta.fork_points.iter().rfind(is_below_tip).or(meta.base.as_ref())
}

/// Says how a run has failed, and what to do about it.
pub fn failure_reason(run: &RunReport) -> String {
    let parts: Vec<&str> = run.detail.iter().chain(&run.hint).map(String::as_str).collect();
    if parts.is_empty() {
        format!("its run {}", run.outcome.description())
    } else {
        parts.join("; ")
    }
}

/// Says where a run's work is that could not be put on the session's branch, and how the task goes on.
pub fn words_for_parked_work(branch: &BranchName) -> String {
    format!("its work is on the branch {branch}, which you must merge into its session or delete")
}

fn ending_of(run: &RunReport) -> RunEnding {
    let reason = failure_reason(run);
    if let Some(branch) = &run.parked_on {
        return RunEnding::NotDelivered(format!("{}; {reason}", words_for_parked_work(branch)));
    }
    match (run.outcome, run.interruption) {
        (Outcome::ImportFailed, _) => RunEnding::NotDelivered(reason),
        (Outcome::Success, _) => {
            run.question.clone().map_or(RunEnding::Finished, RunEnding::Question)
        }
        (_, Some(Interruption::NoCredit)) | (Outcome::AuthFailed | Outcome::DiskFull, _) => {
            RunEnding::Trouble(reason)
        }
        (_, Some(Interruption::Stall)) => RunEnding::Broken(format!("its agent stalled: {reason}")),
        (_, Some(interruption)) => {
            RunEnding::Api { interruption, retry_at: run.retry_at, detail: run.detail.clone() }
        }
        (Outcome::Interrupted | Outcome::Recovered | Outcome::Running, _) => RunEnding::Interrupted,
        (Outcome::Killed, _) => RunEnding::Stopped,
        (Outcome::Crashed, _) => RunEnding::Broken(reason),
        _ => RunEnding::Failed(reason),
    }
}

/// Returns what nobody would otherwise hear of, since the session is removed once it has landed.
fn warnings_of(run: &RunReport) -> Vec<String> {
    let mut warnings = Vec::new();
    for kept in &run.kept {
        warnings.push(format!("{} is kept off its branch, as {}", kept.what, kept.reference));
    }
    if let Some(files) = &run.kept_files {
        warnings.push(format!(
            "it wrote {} that git ignores or would not commit; see `git pcc sandbox download {} --kept --output DIR`",
            units::count_noun(files.count, "file"),
            run.id
        ));
    }
    if !run.changed_tests.is_empty() {
        let paths: Vec<_> = run.changed_tests.iter().map(|test| test.path.clone()).collect();
        warnings.push(format!("it changes existing tests: {}", units::format_short_list(&paths)));
    }
    warnings
}
