//! Pauses, wakes, extends and collects runs from another process.

use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, units};
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{AWAY, EXTENSION};
use pcc_repo::state::runs::{self, Found, State};
use pcc_sandbox::remote::{LEASE, Remote};

use crate::cost_meter::since;
use crate::{EventSink, Run, manage};

#[derive(Clone, Copy)]
pub enum Change {
    Pause,
    Unpause,
    Extend(Duration),
}

pub async fn change(
    project: Project,
    name: &str,
    change: Change,
    feed: &EventSink,
) -> Result<RunReport> {
    let found = runs::find(&project, name)?;
    let report = found.report.clone();
    let run = manage::attach(project, found, Some(feed)).await?;
    let instead = format!(
        "`git pcc sandbox kill {0}` keeps its work, and `git pcc sandbox resume {0}` goes on with it",
        report.name
    );
    let refuse = |why: String| Error::usage(why).hint(&instead);
    if run.dir.has(AWAY) {
        return Err(refuse(format!("{} was walked away from, so its time is fixed", report.name)));
    }
    let local = || refuse(format!("the {} provider cannot pause or extend a run", report.provider));
    let remote = run.provider.as_remote().ok_or_else(local)?;
    match change {
        Change::Pause => remote.pause(&report.id).await,
        Change::Unpause if !run.is_paused() => {
            Err(Error::usage(format!("{} is not paused", report.name))
                .hint("see `git pcc sandbox list`"))
        }
        Change::Unpause => remote.wake(&report.id, LEASE).await,
        Change::Extend(more) => run.extend(remote, more).await,
    }?;
    Ok(report)
}

impl Run {
    async fn extend(&self, remote: &Remote, more: Duration) -> Result<()> {
        let total = self.extension() + more;
        let age = since(self.manifest.report.started_at);
        if !self.is_paused() {
            remote.extend(&self.dir.id, (self.spec.lifetime + total).saturating_sub(age)).await?;
        }
        self.dir.save(EXTENSION, &total)
    }
}

/// Waits for a run to end, and sees its work brought in.
pub async fn collect(project: Project, name: &str, feed: &EventSink) -> Result<RunReport> {
    let Found { report, state, .. } = runs::find(&project, name)?;
    let project = Arc::new(project);
    let mut has_said = false;
    if state == State::Ended && !project.state.run_dir(&report.id).path().exists() {
        feed.note(format!("{} has already been collected", report.name));
    }
    let say_once = || {
        if !std::mem::replace(&mut has_said, true) {
            let age = units::age(report.started_at);
            feed.note(format!(
                "waiting for {}, which started {age} ago; `git pcc sandbox logs -f {0}` shows it",
                report.name
            ));
        }
        Ok(())
    };
    match manage::see_to_the_end(&project, &report.id, feed, say_once).await? {
        Some(report) => Ok(report),
        None => runs::find(&project, report.id.as_str()).map(|found| found.report),
    }
}
