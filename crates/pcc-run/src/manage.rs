//! Lists and stops runs from another process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pcc_core::error::{Error, Result};
use pcc_core::{RunId, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{AWAY, Manifest, SEEN_TO_END, STARTED, STOP};
use pcc_repo::state::runs::{self, Found, State};
use pcc_sandbox::remote::{LEASE, SandboxRecords};
use pcc_sandbox::{Health, Provider, registry};
use serde::Serialize;

use crate::{EventSink, Run, cleanup, site};

const KILL_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub report: RunReport,
    pub state: State,
    /// These three are absent for a run that is not under way, or whose provider does not answer.
    pub health: Option<Health>,
    pub cpu_percent: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// It was walked away from and has ended, and its work could not be collected yet.
    pub awaits_collection: bool,
}

pub(super) async fn provider_of(
    project: &Project,
    manifest: &Manifest,
    feed: Option<&EventSink>,
) -> Result<Box<dyn Provider>> {
    registry::open(&manifest.report.provider, &site(project, None, feed), &manifest.options).await
}

pub async fn list(project: &Project, every_run: bool) -> Result<Vec<Listed>> {
    let measured = async |Found { report, state, manifest }: Found| {
        let dir = project.state.run_dir(&report.id);
        let mut listed = Listed {
            report,
            state,
            health: None,
            cpu_percent: None,
            memory_bytes: None,
            awaits_collection: state == State::Running && dir.has(SEEN_TO_END) && !dir.is_owned(),
        };
        if let Some(manifest) = manifest.filter(|_| state == State::Running)
            && let Ok(provider) = provider_of(project, &manifest, None).await
        {
            listed.health = provider.health(&listed.report.id).await.ok();
            if listed.health == Some(Health::Healthy)
                && let Ok(metrics) = provider.metrics(&listed.report.id).await
            {
                listed.cpu_percent = Some((metrics.cpu_percent * 10.0).round() / 10.0);
                listed.memory_bytes = Some(metrics.memory_bytes);
            }
        }
        listed
    };
    Ok(join_all(runs::list(project, every_run)?.into_iter().map(measured)).await)
}

/// Returns when the work is saved and the sandbox is gone. A run that has already ended is left as it is.
pub async fn kill(project: Project, name: &str, feed: &EventSink) -> Result<RunReport> {
    let Found { report, state, .. } = runs::find(&project, name)?;
    if state == State::Ended {
        feed.note(format!("{} has already ended", report.name));
        return Ok(report);
    }
    let project = Arc::new(project);
    let began = Instant::now();
    // This fails only if the run has just ended.
    let _ = project.state.run_dir(&report.id).mark(STOP);
    feed.note(format!("stopping {}, and saving its work", report.name));
    let is_in_time = || {
        if began.elapsed() <= KILL_TIMEOUT {
            return Ok(());
        }
        Err(Error::environment(format!("{} has been told to stop, but has not yet", report.name))
            .hint("it may be saving a lot of work, or its git-pcc may be suspended; see `git pcc sandbox list`"))
    };
    see_to_the_end(&project, &report.id, feed, is_in_time).await?;
    Ok(runs::find(&project, report.id.as_str())
        .map_or(RunReport { outcome: pcc_core::Outcome::Killed, ..report }, |found| found.report))
}

/// Waits for a run's supervisor to finish it, calling `waiting` meanwhile. If there is none, or it dies, does that
/// itself, and then has the report.
pub(super) async fn see_to_the_end(
    project: &Arc<Project>,
    id: &RunId,
    feed: &EventSink,
    mut waiting: impl FnMut() -> Result<()>,
) -> Result<Option<RunReport>> {
    let dir = project.state.run_dir(id);
    while dir.path().exists() {
        if let Some(_owner) = cleanup::adopt(project, &dir)? {
            let request = cleanup::Request { dry_run: false, force: false, waits: true };
            return Ok(match cleanup::clean(project, &dir, request, feed).await? {
                cleanup::Cleaned::Finished(report) => Some(report),
                _ => None,
            });
        }
        waiting()?;
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

/// A run whose sandbox is up and seeded.
pub(super) async fn attach(
    project: Project,
    found: Found,
    feed: Option<&EventSink>,
) -> Result<Run> {
    let name = &found.report.name;
    match (found.state, found.manifest) {
        (State::Running, Some(manifest))
            if project.state.run_dir(&found.report.id).has(STARTED) =>
        {
            let provider = provider_of(&project, &manifest, feed).await?;
            let id = &found.report.id;
            // A run that was walked away from outlasts its sandbox's processes.
            if let Some(remote) = provider.as_remote()
                && project.state.run_dir(id).has(AWAY)
                && matches!(provider.health(id).await?, Health::Paused | Health::Stopped)
            {
                remote.revive(id, LEASE).await?;
            }
            Run::new(Arc::new(project), manifest, provider)
        }
        // Its work could not be imported, and its sandbox was kept for that.
        (State::Ended, Some(manifest))
            if SandboxRecords::of(&site(&project, None, None)).has(&found.report.id) =>
        {
            let provider = provider_of(&project, &manifest, feed).await?;
            if let Some(remote) = provider.as_remote() {
                remote.revive(&found.report.id, LEASE).await?;
            }
            Run::new(Arc::new(project), manifest, provider)
        }
        (State::Running, _) => {
            Err(Error::environment(format!("{name} is still starting"))
                .hint("try again in a moment"))
        }
        (State::Orphaned, _) => Err(Error::environment(format!("{name} was cut off"))
            .hint("collect its work with `git pcc cleanup`")),
        (State::Ended, _) => {
            let delivered = format!("its work is on {}", found.report.branch_with_the_work());
            let not_imported =
                found.report.hint.clone().filter(|_| found.report.end_commit.is_none());
            Err(Error::environment(format!("{name} has ended, and its sandbox is gone"))
                .hint(not_imported.unwrap_or(delivered)))
        }
    }
}
