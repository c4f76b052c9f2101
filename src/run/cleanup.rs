//! Finishes runs whose supervisor died, removes what they left, and sweeps sessions. Never touches a run that is alive.

use std::sync::Arc;

use serde::Serialize;

use super::{Feed, Run, site};
use crate::error::{Error, Result};
use crate::model::{Outcome, RunId, RunReport};
use crate::ops::manifest::{HARVEST, MANIFEST, Manifest, STARTED};
use crate::ops::runs::{self, CHECKPOINT};
use crate::ops::{Project, sweep};
use crate::process::blocking;
use crate::sandbox::{Options, registry, workspace_on_host};
use crate::store::{Lock, RunDir};

/// How long a finished run's checkpoints and log are kept.
const RETENTION: jiff::SignedDuration = jiff::SignedDuration::from_hours(14 * 24);

#[derive(Clone, Copy)]
pub struct Request {
    pub dry_run: bool,
    /// Gives up the files of runs that cannot be imported.
    pub force: bool,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// Those that were finished, or with `dry_run` would be.
    pub runs: Vec<RunReport>,
    /// Sandboxes and folders that held no work.
    pub removed: Vec<RunId>,
    /// Old runs whose checkpoints and logs were dropped.
    pub expired: Vec<RunId>,
    #[serde(flatten)]
    pub sessions: sweep::Report,
    pub problems: Vec<Error>,
}

impl Report {
    pub fn is_good(&self) -> bool {
        self.problems.is_empty()
            && (self.dry_run || self.runs.iter().all(|run| run.outcome != Outcome::ImportFailed))
    }
}

pub async fn cleanup(project: Project, request: Request, feed: &Feed) -> Result<Report> {
    let (project, mut report) =
        (Arc::new(project), Report { dry_run: request.dry_run, ..Report::default() });
    for dir in project.state.run_dirs() {
        let Some(_owner) = adopt(&project, &dir)? else { continue };
        match clean(&project, &dir, request, feed).await {
            Ok(Some(run)) => report.runs.push(run),
            Ok(None) => report.removed.push(dir.id),
            Err(error) => {
                let files = workspace_on_host(dir.path());
                report.problems.push(
                    error.during(format_args!(
                        "cannot yet recover the files in {}",
                        files.display()
                    )),
                );
            }
        }
    }
    for name in registry::NAMES {
        // A provider that is not there has left nothing that could be reached.
        let Ok(provider) = registry::open(name, &site(&project, None), &Options::default()).await
        else {
            continue;
        };
        for id in provider
            .list()
            .await?
            .into_iter()
            .filter(|id| !project.state.run_dir(id).path().exists())
        {
            if !request.dry_run {
                provider.destroy(&id).await?;
            }
            report.removed.push(id);
        }
    }
    report.removed.sort();
    report.removed.dedup();
    report.expired = expire(&project, request.dry_run)?;
    report.sessions = sweep::sweep(&project, request.dry_run, &mut report.problems)?;
    Ok(report)
}

/// Under the repository lock, so that a folder that is being made is not taken for a dead one.
pub(super) fn adopt(project: &Project, dir: &RunDir) -> Result<Option<Lock>> {
    let _turn = project.state.lock()?;
    Ok(if dir.is_owned() { None } else { dir.adopt() })
}

/// `None` if the folder held no work. The caller owns it.
pub(super) async fn clean(
    project: &Arc<Project>,
    dir: &RunDir,
    request: Request,
    feed: &Feed,
) -> Result<Option<RunReport>> {
    let Some(manifest) = dir.load::<Manifest>(MANIFEST)? else {
        return if request.dry_run { Ok(None) } else { dir.remove(MANIFEST).map(|()| None) };
    };
    let mut report = runs::report_so_far(dir, &manifest);
    if request.dry_run {
        return Ok(dir.has(STARTED).then_some(report));
    }
    let site = site(project, manifest.worktree.parent().map(Into::into));
    let mut provider = registry::open(&report.provider, &site, &manifest.options).await?;
    let (repo, worktree) = (project.repo.clone(), manifest.worktree.to_path_buf());
    if !dir.has(STARTED) {
        provider.destroy(&dir.id).await?;
        // The session stays, since the user may have begun to use it.
        blocking(move || repo.populate(&worktree)).await?;
        return runs::take_back(project, dir, &manifest, false, &project.state.lock()?)
            .map(|()| None);
    }
    if !dir.has(HARVEST) {
        provider.prepare(&|line| feed.note(line)).await?;
    }
    blocking(move || repo.populate(&worktree)).await?;
    if matches!(report.outcome, Outcome::Running | Outcome::ImportFailed) {
        (report.outcome, report.detail, report.hint) = (Outcome::Recovered, None, None);
    }
    let run = Run::new(project.clone(), manifest, provider)?;
    let mut report = run.finish(None, report, feed).await?;
    if report.outcome == Outcome::ImportFailed && request.force {
        (report.outcome, report.hint) = (Outcome::Failed, None);
        report.detail = Some("its work could not be imported, and was given up".to_owned());
        crate::store::Store::open(&project.state)?.save_run(&report)?;
        runs::unpin(project, &dir.id)?;
        run.clear().await?;
    }
    Ok(Some(report))
}

/// Work that a summary listed as kept never expires.
fn expire(project: &Project, dry_run: bool) -> Result<Vec<RunId>> {
    let is_old = |run: &runs::Found| {
        let age = jiff::Timestamp::now().duration_since(run.report.started_at);
        run.manifest.is_none() && age > RETENTION && project.state.log(&run.report.id).exists()
    };
    let old: Vec<RunReport> =
        runs::list(project, true)?.into_iter().filter(is_old).map(|run| run.report).collect();
    if !dry_run && !old.is_empty() {
        let unlisted = |run: &RunReport| {
            Some(run.id.reference(CHECKPOINT))
                .filter(|name| run.kept.iter().all(|kept| kept.reference != *name))
        };
        project.repo.delete_refs(&old.iter().filter_map(unlisted).collect::<Vec<_>>())?;
        old.iter().for_each(|run| runs::remove_log(project, &run.id));
    }
    Ok(old.into_iter().map(|run| run.id).collect())
}
