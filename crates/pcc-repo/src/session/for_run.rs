//! Creates the session in which a sandbox run works, and deletes it again if the run leaves no work there.

use pcc_core::error::{OrLog, Result};
use pcc_core::{KeptRef, Oid, RunReport};
use pcc_store::{CreatedBy, Lock, RunDir, SessionRecord, Store};

use super::plan::{self, SessionPlan};
use crate::project::Project;
use crate::state::manifest::{MANIFEST, Manifest};
use crate::state::runs;
use crate::transaction::Transaction;
use crate::transaction::intent::IntentGuard;

/// A run that this process owns until it drops the lock.
pub struct OwnedRun {
    pub dir: RunDir,
    pub manifest: Manifest,
    /// The intent to create the worktree, which stays open until the worktree has its files.
    pub making: Option<IntentGuard>,
    pub _lock: Lock,
}

/// Makes the session and the run's folder in one transaction, so that a session never has two runs.
pub fn begin(
    project: &Project,
    plan: &SessionPlan,
    describe: impl FnOnce(&SessionRecord) -> Manifest,
) -> Result<OwnedRun> {
    let store = Store::open(&project.state)?;
    let transaction = Transaction::begin(project)?;
    // This comes first, because a busy session is the likeliest reason why a name cannot be used.
    if let Some(name) = plan.exact_name() {
        runs::refuse_if_busy(project, name)?;
    }
    let (session, making) = plan.apply(
        project,
        plan.choose_name(project, &transaction)?,
        CreatedBy::Sandbox,
        &transaction,
    )?;
    let manifest = describe(&session);
    let dir = project.state.run_dir(&manifest.report.id);
    let record = || {
        store.save_session(&session)?;
        let lock = dir.create()?;
        dir.save(MANIFEST, &manifest)?;
        runs::pin(project, &manifest)?;
        store.save_run(&manifest.report)?;
        Result::Ok(lock)
    };
    match record() {
        Ok(lock) => Ok(OwnedRun { dir, manifest, making, _lock: lock }),
        Err(error) => {
            roll_back(project, &dir, &manifest, plan.is_new, &transaction)
                .or_log("cannot roll back a run that did not start");
            Err(error)
        }
    }
}

/// Removes every trace of a run that did no work, and of its session if that was made for it.
pub fn roll_back(
    project: &Project,
    dir: &RunDir,
    manifest: &Manifest,
    with_session: bool,
    transaction: &Transaction,
) -> Result<()> {
    let report = &manifest.report;
    let store = Store::open(&project.state)?;
    if with_session {
        plan::discard(
            project,
            &report.name,
            &manifest.worktree,
            &report.start_commit,
            transaction,
        )?;
        store.delete_session(&report.name)?;
    }
    store.delete_run(&dir.id)?;
    runs::remove_log(project, &dir.id);
    runs::discard(project, dir)
}

/// Removes the session that a finished run had to itself. Its work stays under the run's refs.
pub fn discard_session(project: &Project, report: &mut RunReport, tip: &Oid) -> Result<()> {
    let store = Store::open(&project.state)?;
    let reference = report.id.reference("kept/answer");
    project.repo.set_import_ref(&reference, tip)?;
    report.kept.push(KeptRef::new("the agent's whole answer", reference));
    if let Some(worktree) = project.repo.worktree_of(&report.branch)? {
        plan::discard(
            project,
            &report.name,
            &worktree.path,
            tip,
            &Transaction::begin_without_recovery(project)?,
        )?;
    }
    report.worktree = None;
    report.resumable = false;
    store.delete_session(&report.name)?;
    store.save_run(report)
}
