//! Drives a sandbox through its one lifecycle, which runs and checks share: create it, provision it, use it, and
//! destroy it. A sandbox outlives [`with_sandbox`] only while it may hold the only copy of some work.

mod launch;
mod provider_fallback;
mod read_only;
mod walk_away;

use std::sync::Arc;

use pcc_core::error::{OrLog, Result};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_repo::transaction::Transaction;
use pcc_sandbox::Provider;
use pcc_store::Lock;

use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::prepare::Prepared;
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::Request;
use crate::run::Run;
use provider_fallback::ProviderFallback;

pub use launch::launch;
pub use read_only::run_reviewer;

/// What a sandbox is created for. The methods are called in this order, and again for each provider that is tried.
pub(crate) trait Workload {
    type Output;

    /// Changes what the sandbox is given, once the settings and the template have been resolved.
    fn adjust(&mut self, _prepared: &mut Prepared) {}

    /// Looks at the chosen provider before anything is written. An output means that no sandbox is needed.
    fn before_sandbox(
        &mut self,
        prepared: &Prepared,
        provider: &dyn Provider,
    ) -> Result<Option<Self::Output>>;

    /// Creates the run's folder and records, and returns the run with the lock by which this process owns it.
    fn register(&mut self, prepared: &Prepared, provider: Box<dyn Provider>)
    -> Result<(Run, Lock)>;

    /// Does the work on the host that can go on while the sandbox is provisioned.
    async fn prepare_host(&mut self, _run: &Run, _prepared: &Prepared) -> Result<()> {
        Ok(())
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<Self::Output>;

    /// Undoes [`Self::register`] for a sandbox that held no work.
    fn unregister(&self, run: &Run, prepared: &Prepared) -> Result<()>;
}

/// Does [`Workload::register`] for a run that has no session, such as a check. `runs::discard` undoes it.
pub(crate) fn register_without_session(
    project: &Arc<Project>,
    prepared: &Prepared,
    provider: Box<dyn Provider>,
) -> Result<(Run, Lock)> {
    let manifest = prepared.check_manifest(&*provider, project.now());
    let run = prepared.new_run(project.clone(), manifest, provider)?;
    // The manifest is not saved in the folder, so `cleanup` knows that the folder holds no work.
    let transaction = Transaction::begin_without_recovery(project)?;
    let owner = run.folder.dir().create()?;
    drop(transaction);

    // The commit may be on no branch, and `git gc` could prune it.
    if let Err(error) = runs::pin(project, &run.manifest) {
        runs::discard(project, run.folder.dir()).or_log("cannot remove the folder of a run");
        return Err(error);
    }
    Ok((run, owner))
}

/// The result of using a sandbox, and what is left to do with the sandbox.
pub(crate) enum Used<T> {
    /// The sandbox holds no work, and is to be destroyed.
    NothingToKeep(Result<T>),
    /// The program ran for a session. `Run::finish` destroys such a sandbox once its work is in, whether in this
    /// process or in a later one.
    LeftToFinish(Result<T>),
}

/// Runs a workload in a sandbox of the first provider that can create one.
pub(crate) async fn with_sandbox<W: Workload>(
    project: &Arc<Project>,
    request: &Request,
    events: &EventSink,
    workload: &mut W,
) -> Result<W::Output, StartError> {
    let mut fallback = ProviderFallback::default();
    loop {
        let (mut prepared, provider) = fallback.prepare_next(project, request, events).await?;
        workload.adjust(&mut prepared);
        if let Some(output) = workload.before_sandbox(&prepared, &*provider)? {
            return Ok(output);
        }
        let interrupts = fallback.interrupts()?;
        let (run, _owner) = workload.register(&prepared, provider)?;

        let (provisioned, host_prepared) = tokio::join!(
            run.create_and_provision(&prepared, interrupts, events),
            workload.prepare_host(&run, &prepared)
        );
        let result = match host_prepared.map_err(StartError::Other).and(provisioned) {
            Ok(sandbox) => match workload.use_sandbox(&run, &prepared, sandbox, interrupts).await {
                Used::LeftToFinish(result) => return Ok(result?),
                Used::NothingToKeep(result) => result.map_err(StartError::Other),
            },
            Err(error) => Err(error),
        };

        if let Err(error) = destroy_and_unregister(&run, &prepared, workload).await {
            // A dry run is there to show that every step works, and this is the last one.
            if request.dry_run && result.is_ok() {
                return Err(error.into());
            }
            events.warn_of_leftovers(error);
        }
        match result {
            Err(StartError::NoSandbox(error)) if prepared.has_a_fallback => {
                fallback.record_failure(&*run.provider, error, events);
            }
            result => return result,
        }
    }
}

async fn destroy_and_unregister(
    run: &Run,
    prepared: &Prepared,
    workload: &impl Workload,
) -> Result<()> {
    let destroyed = run.provider.destroy(run.id()).await;
    // `cleanup` finds a local sandbox by the run's folder. A remote one has a record of its own.
    if destroyed.is_ok() || run.provider.capabilities().records_sandboxes {
        workload.unregister(run, prepared)?;
    }
    destroyed
}
