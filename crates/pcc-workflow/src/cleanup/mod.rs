//! Implements `git pcc cleanup`: it recovers interrupted commands and runs, destroys orphaned sandboxes, expires old
//! logs, and sweeps sessions. It never touches a run that another process owns.

mod orphans;

use std::sync::Arc;

use jiff::SignedDuration;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{Outcome, RunId, RunReport, scratch_dir};
use pcc_repo::oplog::checkpoints;
use pcc_repo::project::Project;
use pcc_repo::session::sweep;
use pcc_repo::state::run_folder::RunFolder;
use pcc_repo::state::runs;
use pcc_repo::transaction::Transaction;
use pcc_run::manage::recovery::{self, Recovery};
use pcc_run::{EventSink, kept_files};
use pcc_sandbox::workspace_on_host;
use serde::Serialize;

pub use pcc_run::manage::recovery::Request;

/// How long a finished run's checkpoints and log are kept.
const RETENTION: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// The runs that were finished, or with `dry_run` would be.
    pub runs: Vec<RunReport>,
    /// The detached runs that are still at work.
    pub away: Vec<RunReport>,
    /// The sandboxes and folders that held no work.
    pub removed: Vec<RunId>,
    /// The old runs whose checkpoints and logs were deleted.
    pub expired: Vec<RunId>,
    #[serde(flatten)]
    pub sessions: sweep::Report,
    pub problems: Vec<Error>,
}

impl Report {
    /// Whether nothing is left that the user must attend to.
    pub fn is_success(&self) -> bool {
        let all_imported = self.runs.iter().all(|run| run.outcome != Outcome::ImportFailed);
        self.problems.is_empty() && (self.dry_run || all_imported)
    }
}

pub async fn cleanup(project: Project, request: Request, events: &EventSink) -> Result<Report> {
    let project = Arc::new(project);
    let mut report = Report { dry_run: request.dry_run, ..Report::default() };
    if !request.dry_run {
        report.problems = recover_interrupted_commands(&project, request.force, events)?;
        scratch_dir::remove_abandoned();
    }
    recover_runs(&project, request, &mut report, events).await?;

    orphans::destroy_all(&project, request, &mut report, events).await?;
    report.removed.sort();
    report.removed.dedup();

    report.expired = expire_old_runs(&project, request.dry_run)?;
    report.sessions = sweep::sweep(&project, request.dry_run, &mut report.problems)?;
    Ok(report)
}

/// Destroys the sandboxes of the checks whose process has died. Those hold no work, and a failure is only logged.
pub(crate) async fn remove_abandoned_checks(project: &Project, events: &EventSink) {
    let project = Arc::new(project.clone());
    let request = Request { dry_run: false, force: false, waits: false };
    let remove = async {
        for folder in RunFolder::all(&project.state) {
            if let Some(_owner) = recovery::take_ownership(&project, &folder)?
                && !folder.manifest().exists()
            {
                recovery::recover_run(&project, &folder, request, events).await?;
            }
        }
        orphans::destroy_all(&project, request, &mut Report::default(), events).await
    };
    remove.await.or_log("cannot remove the sandboxes of interrupted checks");
}

/// Returns the problems of the commands that cannot be recovered. With `force`, their intents are deleted instead.
fn recover_interrupted_commands(
    project: &Project,
    force: bool,
    events: &EventSink,
) -> Result<Vec<Error>> {
    let transaction = Transaction::begin_without_recovery(project)?;
    let problems = transaction.recover();
    if !force {
        return Ok(problems);
    }
    transaction.abandon_recovery();
    for problem in problems {
        events.warn(problem.message);
    }
    Ok(Vec::new())
}

async fn recover_runs(
    project: &Arc<Project>,
    request: Request,
    report: &mut Report,
    events: &EventSink,
) -> Result<()> {
    for folder in RunFolder::all(&project.state) {
        let Some(_owner) = recovery::take_ownership(project, &folder)? else { continue };
        match recovery::recover_run(project, &folder, request, events).await {
            Ok(Recovery::Finished(run)) => report.runs.push(run),
            Ok(Recovery::StillRunning(run)) => report.away.push(run),
            Ok(Recovery::NoWork) => report.removed.push(folder.id().clone()),
            Err(error) => {
                let workspace = workspace_on_host(folder.path());
                let place = if workspace.exists() {
                    workspace.display().to_string()
                } else {
                    format!("run {}", folder.id())
                };
                report
                    .problems
                    .push(error.during(format_args!("cannot yet recover the files in {place}")));
            }
        }
    }
    Ok(())
}

/// Deletes the checkpoints and logs of old runs, and returns their ids. Refs that a summary listed as kept stay.
fn expire_old_runs(project: &Project, dry_run: bool) -> Result<Vec<RunId>> {
    let mut old = Vec::new();
    for run in runs::list(project, true)? {
        let is_finished = run.manifest.is_none();
        let age = project.now().duration_since(run.report.started_at);
        if is_finished && age > RETENTION && project.state.run_log_file(&run.report.id).exists() {
            old.push(run.report);
        }
    }

    if !dry_run {
        if !old.is_empty() {
            checkpoints::delete_for_runs(project, &old)?;
        }
        for run in &old {
            runs::remove_log(project, &run.id);
        }
        kept_files::expire(project)?;
    }
    Ok(old.into_iter().map(|run| run.id).collect())
}
