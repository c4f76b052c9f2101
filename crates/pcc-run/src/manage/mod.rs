//! Reaches runs from a process that is not their supervisor: to list, stop, control, collect or recover them, to open a
//! shell in them, or to download their files.

pub mod collect;
pub mod control;
pub mod download;
pub mod forward;
pub mod recovery;
pub mod shell;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{Outcome, RunId, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::manifest::Manifest;
use pcc_repo::state::run_folder::{RunFolder, RunStage, RunState};
use pcc_repo::state::runs::{self, FoundRun, State};
use pcc_sandbox::{Health, LEASE, Provider, SandboxRecords, registry};
use serde::Serialize;

use crate::events::EventSink;
use crate::run::{Run, repo_scope};
use recovery::Recovery;

const KILL_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One row of `sandbox list`.
#[derive(Serialize)]
pub struct ListedRun {
    #[serde(flatten)]
    pub report: RunReport,
    pub state: State,
    /// The health and the two measurements are absent unless the run is under way and its provider answers.
    pub health: Option<Health>,
    pub cpu_percent: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// Whether the run has walked away and has ended, and its work could not be collected yet.
    pub awaits_collection: bool,
}

async fn open_provider_of(
    project: &Project,
    manifest: &Manifest,
    events: Option<&EventSink>,
) -> Result<Box<dyn Provider>> {
    let kind = registry::parse_stored_name(&manifest.report.provider)?;
    registry::open_provider(kind, &repo_scope(project, None, events), &manifest.options).await
}

/// Lists runs, oldest first, with what their providers say of those that are under way.
pub async fn list(project: &Project, every_run: bool) -> Result<Vec<ListedRun>> {
    let runs = runs::list(project, every_run)?;
    Ok(join_all(runs.into_iter().map(|found| measure(project, found))).await)
}

async fn measure(project: &Project, FoundRun { report, state, manifest }: FoundRun) -> ListedRun {
    let folder = RunFolder::of(&project.state, &report.id);
    let awaits_collection =
        state == State::Running && folder.state() == RunState::AwaitingCollection;
    let mut listed = ListedRun {
        report,
        state,
        health: None,
        cpu_percent: None,
        memory_bytes: None,
        awaits_collection,
    };
    if state == State::Running
        && let Some(manifest) = manifest
        && let Ok(provider) = open_provider_of(project, &manifest, None).await
    {
        listed.health =
            provider.health(folder.id()).await.or_trace("cannot ask for a sandbox's health");
        if listed.health == Some(Health::Healthy)
            && let Ok(metrics) = provider.metrics(folder.id()).await
        {
            listed.cpu_percent = Some((metrics.cpu_percent * 10.0).round() / 10.0);
            listed.memory_bytes = Some(metrics.memory_bytes);
        }
    }
    listed
}

/// Stops a run, and returns when its work is saved and its sandbox is gone. A run that has ended is left as it is.
pub async fn kill(project: Project, name: &str, events: &EventSink) -> Result<RunReport> {
    let FoundRun { report, state, .. } = runs::find(&project, name)?;
    if state == State::Ended {
        events.note(format!("{} has already ended", report.name));
        return Ok(report);
    }
    let project = Arc::new(project);
    let began = Instant::now();
    RunFolder::of(&project.state, &report.id)
        .stop_request()
        .create()
        .or_trace("the run has just ended");
    events.note(format!("stopping {}, and saving its work", report.name));

    let fail_if_late = || {
        if began.elapsed() <= KILL_TIMEOUT {
            return Ok(());
        }
        Err(Error::environment(format!("{} has been told to stop, but has not yet", report.name))
            .hint("it may be saving a lot of work, or its git-pcc may be suspended; see `git pcc sandbox list`"))
    };
    wait_or_finish(&project, &report.id, events, fail_if_late).await?;

    // A run that was stopped before it began has left no record.
    Ok(match runs::find(&project, report.id.as_str()) {
        Ok(found) => found.report,
        Err(_) => RunReport { outcome: Outcome::Killed, ..report },
    })
}

/// Waits for a run's supervisor to finish it, and calls `while_waiting` meanwhile. If there is no supervisor, or it
/// dies, this finishes the run itself, and only then returns the report.
pub async fn wait_or_finish(
    project: &Arc<Project>,
    id: &RunId,
    events: &EventSink,
    mut while_waiting: impl FnMut() -> Result<()>,
) -> Result<Option<RunReport>> {
    let folder = RunFolder::of(&project.state, id);
    while folder.path().exists() {
        if let Some(_owner) = recovery::take_ownership(project, &folder)? {
            let request = recovery::Request { dry_run: false, force: false, waits: true };
            return Ok(match recovery::recover_run(project, &folder, request, events).await? {
                Recovery::Finished(report) => Some(report),
                Recovery::StillRunning(_) | Recovery::NoWork => None,
            });
        }
        while_waiting()?;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(None)
}

/// Opens a run whose sandbox is up and seeded, or explains why it has no such sandbox.
async fn attach(project: Project, found: FoundRun, events: Option<&EventSink>) -> Result<Run> {
    let RunReport { id, name, .. } = &found.report;
    let folder = RunFolder::of(&project.state, id);
    match (found.state, found.manifest) {
        (State::Running, Some(manifest)) if folder.stage() != RunStage::Provisioning => {
            let provider = open_provider_of(&project, &manifest, events).await?;
            // A walk-away run outlasts its sandbox's processes.
            if folder.is_walk_away()
                && matches!(provider.health(id).await?, Health::Paused | Health::Stopped)
            {
                provider.revive(id, LEASE).await?;
            }
            Run::new(Arc::new(project), manifest, provider)
        }
        // The run's work could not be imported, and its remote sandbox was kept for that reason.
        (State::Ended, Some(manifest))
            if SandboxRecords::open(&repo_scope(&project, None, None)).contains(id) =>
        {
            let provider = open_provider_of(&project, &manifest, events).await?;
            provider.revive(id, LEASE).await?;
            Run::new(Arc::new(project), manifest, provider)
        }
        (State::Running, _) => {
            Err(Error::environment(format!("{name} is still starting"))
                .hint("try again in a moment"))
        }
        (State::Orphaned, _) => Err(Error::environment(format!("{name} was interrupted"))
            .hint("collect its work with `git pcc cleanup`")),
        (State::Ended, _) => {
            let hint = match (&found.report.hint, &found.report.end_commit) {
                (Some(why_not_imported), None) => why_not_imported.clone(),
                _ => format!("its work is on {}", found.report.branch_with_the_work()),
            };
            Err(Error::environment(format!("{name} has ended, and its sandbox is gone")).hint(hint))
        }
    }
}
