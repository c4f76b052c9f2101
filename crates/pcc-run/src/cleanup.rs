//! Finishes runs whose supervisor died, removes what they left, and sweeps sessions. Never touches a run that is alive.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::{Outcome, RunId, RunReport};
use pcc_repo::oplog::checkpoints;
use pcc_repo::project::Project;
use pcc_repo::session::sweep;
use pcc_repo::state::manifest::{AWAY, ENDING, HARVEST, MANIFEST, Manifest, STARTED, STOP};
use pcc_repo::state::runs;
use pcc_repo::transaction::intent;
use pcc_sandbox::remote::SandboxRecords;
use pcc_sandbox::{RepoScope, registry, workspace_on_host};
use pcc_store::{Lock, RunDir};
use serde::Serialize;

use crate::{EventSink, Run, kept_files, orphans, site};

/// How long a finished run's checkpoints and log are kept.
const RETENTION: jiff::SignedDuration = jiff::SignedDuration::from_hours(14 * 24);

#[derive(Clone, Copy)]
pub struct Request {
    pub dry_run: bool,
    /// Gives up the files of runs that cannot be imported.
    pub force: bool,
    /// Follows a run that was walked away from to its end, rather than leave it.
    pub waits: bool,
}

pub(super) enum Cleaned {
    Finished(RunReport),
    /// It goes on in its sandbox.
    Away(RunReport),
    NoWork,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// Those that were finished, or with `dry_run` would be.
    pub runs: Vec<RunReport>,
    /// Those that were walked away from, and are still at work.
    pub away: Vec<RunReport>,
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

pub async fn cleanup(project: Project, request: Request, feed: &EventSink) -> Result<Report> {
    let project = Arc::new(project);
    let mut report = Report { dry_run: request.dry_run, ..Report::default() };
    if !request.dry_run {
        let turn = project.state.lock()?;
        report.problems = intent::settle(&project, &turn);
        if request.force {
            intent::give_up(&project, &turn);
            report.problems.drain(..).for_each(|problem| feed.warn(problem.message));
        }
    }
    for dir in project.state.run_dirs() {
        let Some(_owner) = adopt(&project, &dir)? else { continue };
        match clean(&project, &dir, request, feed).await {
            Ok(Cleaned::Finished(run)) => report.runs.push(run),
            Ok(Cleaned::Away(run)) => report.away.push(run),
            Ok(Cleaned::NoWork) => report.removed.push(dir.id),
            Err(error) => {
                let files = Some(workspace_on_host(dir.path())).filter(|it| it.exists());
                let files = files.map_or(format!("run {}", dir.id), |it| it.display().to_string());
                report
                    .problems
                    .push(error.during(format_args!("cannot yet recover the files in {files}")));
            }
        }
    }
    orphans::sweep(&project, request, &mut report, feed).await?;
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

/// Whether it was walked away from, and nobody has yet seen it end.
fn awaits_its_ending(dir: &RunDir) -> bool {
    dir.has(AWAY) && !dir.has(ENDING)
}

/// The caller owns the folder.
pub(super) async fn clean(
    project: &Arc<Project>,
    dir: &RunDir,
    request: Request,
    feed: &EventSink,
) -> Result<Cleaned> {
    let Some(manifest) = dir.load::<Manifest>(MANIFEST)? else {
        return if request.dry_run { Ok(()) } else { runs::discard(project, dir) }
            .map(|()| Cleaned::NoWork);
    };
    let report = runs::report_so_far(dir, &manifest);
    let is_away = awaits_its_ending(dir);
    if request.dry_run && !is_away {
        return Ok(if dir.has(STARTED) { Cleaned::Finished(report) } else { Cleaned::NoWork });
    }
    let site = site(project, manifest.worktree.parent().map(Into::into), Some(feed));
    // One that may be working well is given up only after the user has tried to stop that very run.
    let may_give_up = request.force && !request.dry_run && (!is_away || dir.has(STOP));
    match recover(project, dir, manifest, &site, request, feed).await {
        Ok(Cleaned::Finished(report)) if may_give_up && report.outcome == Outcome::ImportFailed => {
            give_up(project, dir, report).map(Cleaned::Finished)
        }
        Err(error) if may_give_up && SandboxRecords::of(&site).has(&dir.id) => {
            feed.warn(error.message);
            give_up(project, dir, report).map(Cleaned::Finished)
        }
        Err(error) if is_away && request.force => Err(Error {
            hint: error.hint.clone().map(|it| {
                format!(
                    "{it}; or to give it up, `git pcc sandbox kill {}` and then --force",
                    report.name
                )
            }),
            ..error
        }),
        cleaned => cleaned,
    }
}

async fn recover(
    project: &Arc<Project>,
    dir: &RunDir,
    manifest: Manifest,
    site: &RepoScope,
    request: Request,
    feed: &EventSink,
) -> Result<Cleaned> {
    let mut report = runs::report_so_far(dir, &manifest);
    let is_away = awaits_its_ending(dir);
    let mut provider = registry::open(&report.provider, site, &manifest.options).await?;
    let repo = project.repo.clone();
    let worktree = manifest.worktree.to_path_buf();
    if !dir.has(STARTED) {
        provider.destroy(&dir.id).await?;
        // The session stays, since the user may have begun to use it.
        blocking(move || repo.populate(&worktree)).await?;
        return runs::take_back(project, dir, &manifest, false, &project.state.lock()?)
            .map(|()| Cleaned::NoWork);
    }
    // A remote sandbox is not made again.
    if !dir.has(HARVEST) && provider.as_remote().is_none() {
        provider.prepare(&|line| feed.note(line)).await?;
    }
    let mut run = Run::new(project.clone(), manifest, provider)?;
    if is_away && !request.waits && run.is_still_away().await? {
        return Ok(Cleaned::Away(report));
    } else if request.dry_run {
        return Ok(Cleaned::Finished(report));
    }
    // Rent is charged for the sandbox's lifetime at most, and one that stopped when its job did had a shorter one.
    if is_away
        && let Some(remote) = run.provider.as_remote()
        && let Some(time_run) = remote.time_run(&dir.id).await?
    {
        run.spec.lifetime = time_run;
    }
    blocking(move || repo.populate(&worktree)).await?;
    let report = if is_away {
        // The sandbox has all the output, and gives it again from its start.
        runs::remove_log(project, &dir.id);
        feed.log_to(project.state.log(&dir.id));
        run.follow(None, feed).await?
    } else {
        let was_unpaid = report.outcome == Outcome::Running && run.hourly() > 0.0;
        if matches!(report.outcome, Outcome::Running | Outcome::ImportFailed) {
            (report.outcome, report.detail, report.hint) = (Outcome::Recovered, None, None);
        }
        if was_unpaid {
            run.pay_arrears(&mut report, 0.0, feed).await?;
        }
        run.finish(None, report, feed).await?
    };
    Ok(Cleaned::Finished(report))
}

/// A remote sandbox is then a stray.
fn give_up(project: &Project, dir: &RunDir, mut report: RunReport) -> Result<RunReport> {
    (report.outcome, report.hint) = (Outcome::Failed, None);
    report.detail = Some("its work could not be imported, and was given up".to_owned());
    if report.end_commit.is_none() {
        report.kept = checkpoints::keep_the_last(project, &dir.id);
    }
    pcc_store::Store::open(&project.state)?.save_run(&report)?;
    runs::discard(project, dir).map(|()| report)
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
        checkpoints::forget(project, &old)?;
        old.iter().for_each(|run| runs::remove_log(project, &run.id));
    }
    if !dry_run {
        kept_files::expire(project)?;
    }
    Ok(old.into_iter().map(|run| run.id).collect())
}
