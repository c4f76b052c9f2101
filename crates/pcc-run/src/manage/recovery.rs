//! Takes over one run whose supervisor is gone, and finishes it from the stage that its folder records.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_core::{Outcome, RunReport};
use pcc_repo::oplog::checkpoints;
use pcc_repo::project::Project;
use pcc_repo::session::for_run;
use pcc_repo::state::manifest::Manifest;
use pcc_repo::state::run_folder::{RunFolder, RunStage};
use pcc_repo::state::runs;
use pcc_repo::transaction::Transaction;
use pcc_sandbox::{RepoScope, SandboxRecords, registry};
use pcc_store::{Lock, Store};

use crate::events::EventSink;
use crate::run::{Run, populate_worktree, repo_scope};

#[derive(Clone, Copy)]
pub struct Request {
    pub dry_run: bool,
    /// Whether to delete the files of a run whose work cannot be imported.
    pub force: bool,
    /// Whether to follow a walk-away run to its end, rather than leave it running.
    pub waits: bool,
}

/// What became of a run's folder, or with `dry_run` would.
pub enum Recovery {
    Finished(RunReport),
    /// The run has walked away, and goes on in its sandbox.
    StillRunning(RunReport),
    /// The folder held no work, and was removed.
    NoWork,
}

/// Becomes the owner of a folder that has none. Returns `None` if another process owns it.
pub fn take_ownership(project: &Project, folder: &RunFolder) -> Result<Option<Lock>> {
    // The repository lock keeps a folder that is being created from being taken for an abandoned one.
    let _transaction = Transaction::begin_without_recovery(project)?;
    Ok(if folder.dir().is_owned() { None } else { folder.dir().adopt() })
}

/// Finishes or removes the run of a folder that the caller has [taken ownership](take_ownership) of.
pub async fn recover_run(
    project: &Arc<Project>,
    folder: &RunFolder,
    request: Request,
    events: &EventSink,
) -> Result<Recovery> {
    let Some(manifest) = folder.manifest().load()? else {
        if !request.dry_run {
            runs::discard(project, folder.dir())?;
        }
        return Ok(Recovery::NoWork);
    };
    let report = folder.report_so_far(&manifest);
    let stage = folder.stage();
    let is_walk_away = stage == RunStage::WalkedAway;
    if request.dry_run && !is_walk_away {
        return Ok(if stage == RunStage::Provisioning {
            Recovery::NoWork
        } else {
            Recovery::Finished(report)
        });
    }

    let scope = repo_scope(project, manifest.worktree.parent().map(Into::into), Some(events));
    // A walk-away run may be working well, so its files are deleted only after the user has tried to stop that very run.
    let may_delete =
        request.force && !request.dry_run && (!is_walk_away || folder.stop_request().exists());
    match resume_at_stage(project, folder, manifest, &scope, request, events).await {
        Ok(Recovery::Finished(report)) if may_delete && report.outcome == Outcome::ImportFailed => {
            delete_unimported_work(project, folder, report)
        }
        Err(error) if may_delete && SandboxRecords::open(&scope).contains(folder.id()) => {
            events.warn(error.message);
            delete_unimported_work(project, folder, report)
        }
        Err(error) if is_walk_away && request.force => {
            let name = &report.name;
            let hint = error.hint.as_ref().map(|hint| {
                format!(
                    "{hint}; or to delete its work, `git pcc sandbox kill {name}` and then --force"
                )
            });
            Err(Error { hint, ..error })
        }
        recovery => recovery,
    }
}

async fn resume_at_stage(
    project: &Arc<Project>,
    folder: &RunFolder,
    manifest: Manifest,
    scope: &RepoScope,
    request: Request,
    events: &EventSink,
) -> Result<Recovery> {
    let report = folder.report_so_far(&manifest);
    let stage = folder.stage();
    let kind = registry::parse_stored_name(&report.provider)?;
    let mut provider = registry::open_provider(kind, scope, &manifest.options).await?;
    if stage == RunStage::Provisioning {
        provider.destroy(folder.id()).await?;
        // The session stays, since the user may have begun to use it.
        populate_worktree(project, &manifest).await?;
        for_run::roll_back(
            project,
            folder.dir(),
            &manifest,
            false,
            &Transaction::begin_without_recovery(project)?,
        )?;
        return Ok(Recovery::NoWork);
    }

    // A local sandbox is created again over its files for the export. A remote one never is.
    if stage != RunStage::Imported && provider.capabilities().shares_host_files {
        provider.make_ready().await?;
    }
    let mut run = Run::new(project.clone(), manifest, provider)?;
    let is_walk_away = stage == RunStage::WalkedAway;
    if is_walk_away && !request.waits && run.provider.is_job_running(run.id()).await? {
        return Ok(Recovery::StillRunning(report));
    }
    if request.dry_run {
        return Ok(Recovery::Finished(report));
    }

    // At most the sandbox's lifetime is charged, and a sandbox that stopped when its job did had a shorter one.
    if is_walk_away && let Some(running_time) = run.provider.running_time(run.id()).await? {
        run.spec.lifetime = running_time;
    }
    populate_worktree(project, &run.manifest).await?;
    let report = if is_walk_away {
        // The sandbox has all the output, and gives it again from its start.
        runs::remove_log(project, run.id());
        events.log_to(project.state.run_log_file(run.id()));
        run.follow_walk_away(None, events).await?
    } else {
        finish_orphaned(&run, report, events).await?
    };
    Ok(Recovery::Finished(report))
}

async fn finish_orphaned(
    run: &Run,
    mut report: RunReport,
    events: &EventSink,
) -> Result<RunReport> {
    let has_unbilled_time = report.outcome == Outcome::Running && run.hourly_price() > 0.0;
    if matches!(report.outcome, Outcome::Running | Outcome::ImportFailed) {
        report.outcome = Outcome::Recovered;
        report.detail = None;
        report.hint = None;
    }
    if has_unbilled_time {
        run.charge_unbilled(&mut report, 0.0, events).await?;
    }
    run.finish(None, report, events).await
}

/// Records the run as failed, and deletes its folder. A remote sandbox is then an orphan, which `cleanup` destroys.
fn delete_unimported_work(
    project: &Project,
    folder: &RunFolder,
    mut report: RunReport,
) -> Result<Recovery> {
    report.outcome = Outcome::Failed;
    report.detail = Some("its work could not be imported, and was deleted".to_owned());
    report.hint = None;
    if report.end_commit.is_none() {
        report.kept = checkpoints::archive_after_failed_import(project, folder.id());
    }
    Store::open(&project.state)?.save_run(&report)?;
    runs::discard(project, folder.dir())?;
    Ok(Recovery::Finished(report))
}
