//! Pauses, unpauses, extends and collects runs from another process.

use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, units};
use pcc_repo::project::Project;
use pcc_repo::state::run_folder::RunFolder;
use pcc_repo::state::runs::{self, FoundRun, State};

use super::{attach, wait_or_finish};
use crate::events::EventSink;
use crate::run::{Run, time_since};

#[derive(Clone, Copy)]
pub enum Change {
    Pause,
    Unpause,
    Extend(Duration),
}

/// Applies a change to a supervised run in a remote sandbox.
pub async fn change(
    project: Project,
    name: &str,
    change: Change,
    events: &EventSink,
) -> Result<RunReport> {
    let found = runs::find(&project, name)?;
    let report = found.report.clone();
    let run = attach(project, found, Some(events)).await?;

    let name = &report.name;
    let refuse = |reason: String| {
        Error::usage(reason).hint(format!(
            "`git pcc sandbox kill {name}` keeps its work, and `git pcc sandbox resume {name}` goes on with it"
        ))
    };
    if run.folder.is_walk_away() {
        return Err(refuse(format!("{name} was started with --walk-away, so its time is fixed")));
    }
    if run.provider.capabilities().shares_host_files {
        return Err(refuse(format!(
            "the {} provider cannot pause or extend a run",
            report.provider
        )));
    }

    match change {
        Change::Pause => run.provider.pause(run.id()).await?,
        Change::Unpause if !run.folder.is_paused() => {
            return Err(
                Error::usage(format!("{name} is not paused")).hint("see `git pcc sandbox list`")
            );
        }
        Change::Unpause => run.provider.unpause(run.id()).await?,
        Change::Extend(more) => extend(&run, more).await?,
    }
    Ok(report)
}

async fn extend(run: &Run, more: Duration) -> Result<()> {
    let extension = run.extension() + more;
    if !run.folder.is_paused() {
        let age = time_since(run.manifest.report.started_at, run.project.now());
        run.provider.extend(run.id(), (run.spec.lifetime + extension).saturating_sub(age)).await?;
    }
    run.folder.extension().save(&extension)
}

/// Waits for a run to end, and for its work to be delivered.
pub async fn collect(project: Project, name: &str, events: &EventSink) -> Result<RunReport> {
    let FoundRun { report, state, .. } = runs::find(&project, name)?;
    let project = Arc::new(project);
    let name = &report.name;
    if state == State::Ended && !RunFolder::of(&project.state, &report.id).path().exists() {
        events.note(format!("{name} has already been collected"));
    }

    let mut has_explained = false;
    let explain_once = || {
        if !has_explained {
            has_explained = true;
            let age = units::format_age(report.started_at, project.now());
            events.note(format!("waiting for {name}, which started {age} ago; `git pcc sandbox logs -f {name}` shows it"));
        }
        Ok(())
    };
    match wait_or_finish(&project, &report.id, events, explain_once).await? {
        Some(report) => Ok(report),
        None => Ok(runs::find(&project, report.id.as_str())?.report),
    }
}
