//! Runs an agent or a command for a session, from start to end. A run that cannot start is rolled back completely.

use std::sync::Arc;

use pcc_core::error::{OrLog, Result};
use pcc_core::process::blocking;
use pcc_core::{Outcome, RunReport, units};
use pcc_repo::coordination::background;
use pcc_repo::project::Project;
use pcc_repo::session::for_run;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::manifest::Manifest;
use pcc_repo::transaction::Transaction;
use pcc_repo::transaction::intent::IntentGuard;
use pcc_sandbox::Provider;
use pcc_store::Lock;

use super::{Used, Workload, with_sandbox};
use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::finish::LiveSandbox;
use crate::prepare::{Prepared, record_own_check};
use crate::provision::{ProvisionedSandbox, StartError};
use crate::request::Request;
use crate::run::{Run, populate_worktree};
use crate::supervise::Supervisor;

/// Runs the request in a sandbox, and delivers its work. `on_started` is called once the program runs.
pub async fn launch(
    project: Project,
    request: Request,
    events: &EventSink,
    on_started: impl FnOnce(&RunReport),
) -> Result<RunReport> {
    let project = Arc::new(project);
    // A batch gives its warnings and estimates once for all its runs.
    if !request.group.is_shared() {
        for warning in project.settings.warnings() {
            events.warn(warning);
        }
    }
    let mut session_run = SessionRun {
        project: &project,
        events,
        on_started: Some(on_started),
        worktree_intent: None,
    };
    with_sandbox(&project, &request, events, &mut session_run).await.map_err(StartError::into_error)
}

/// The workload of a run that has a session, and whose work is kept.
struct SessionRun<'a, F> {
    project: &'a Arc<Project>,
    events: &'a EventSink,
    on_started: Option<F>,
    /// The intent to create a new session's worktree, which stays open until the worktree has its files.
    worktree_intent: Option<IntentGuard>,
}

impl<F: FnOnce(&RunReport)> Workload for SessionRun<'_, F> {
    type Output = RunReport;

    fn before_sandbox(
        &mut self,
        prepared: &Prepared,
        provider: &dyn Provider,
    ) -> Result<Option<RunReport>> {
        if !prepared.request.group.is_shared() {
            for note in prepared.notes_before_start(self.project, provider.kind().name(), 1) {
                self.events.note(note);
            }
        }
        Ok(None)
    }

    fn register(
        &mut self,
        prepared: &Prepared,
        provider: Box<dyn Provider>,
    ) -> Result<(Run, Lock)> {
        let project = self.project;
        let owned = for_run::begin(project, &prepared.plan, |session| {
            prepared.session_manifest(session, &*provider, project.now())
        })?;
        let run = record_own_check(project, &owned.manifest.report.name, prepared)
            .and_then(|()| prepared.new_run(project.clone(), owned.manifest.clone(), provider));
        match run {
            Ok(run) => {
                self.worktree_intent = owned.making;
                self.events.log_to(project.state.run_log_file(run.id()));
                Ok((run, owned._lock))
            }
            Err(error) => {
                roll_back(project, &owned.manifest, prepared)
                    .or_log("cannot remove a run that did not start");
                Err(error)
            }
        }
    }

    /// Checks out the session's files on the host, unless nobody needs them yet.
    async fn prepare_host(&mut self, run: &Run, prepared: &Prepared) -> Result<()> {
        let intent = self.worktree_intent.take();
        let Request { dry_run, defers_checkout, .. } = prepared.request;
        if !prepared.plan.is_new || !dry_run && !defers_checkout {
            populate_worktree(self.project, &run.manifest).await?;
        } else if !dry_run {
            let repo = self.project.repo.clone();
            let worktree = run.manifest.worktree.to_path_buf();
            blocking(move || repo.defer_checkout(&worktree)).await?;
        }
        if let Some(intent) = intent {
            intent.done();
        }
        Ok(())
    }

    async fn use_sandbox(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Used<RunReport> {
        if prepared.request.dry_run {
            self.announce(run, prepared);
            return Used::NothingToKeep(dry_run(run, prepared, &sandbox).await);
        }
        if !prepared.request.walks_away {
            self.announce(run, prepared);
            return Used::LeftToFinish(
                self.supervise_and_finish(run, prepared, sandbox, interrupts).await,
            );
        }

        if let Err(error) = run.start_walk_away(prepared, &sandbox).await {
            return Used::NothingToKeep(Err(error));
        }
        self.announce(run, prepared);
        drop(sandbox);
        self.report_start(&run.manifest.report);
        Used::LeftToFinish(run.follow_walk_away(Some(interrupts), self.events).await)
    }

    fn unregister(&self, run: &Run, prepared: &Prepared) -> Result<()> {
        roll_back(self.project, &run.manifest, prepared)
    }
}

impl<F: FnOnce(&RunReport)> SessionRun<'_, F> {
    fn report_start(&mut self, report: &RunReport) {
        if let Some(on_started) = self.on_started.take() {
            on_started(report);
        }
    }

    async fn supervise_and_finish(
        &mut self,
        run: &Run,
        prepared: &Prepared,
        sandbox: ProvisionedSandbox,
        interrupts: &mut Interrupts,
    ) -> Result<RunReport> {
        let events = self.events;
        let supervisor = Supervisor { run, sandbox: &sandbox, prepared, events };
        let mut report = supervisor.supervise(interrupts, |report| self.report_start(report)).await;

        let ProvisionedSandbox { channel, mut fingerprint, catch_up, .. } = sandbox;
        if let (Some(repair), Some(catch_up)) = (&prepared.request.repair, catch_up) {
            let conclude = run.conclude_repair(&channel, repair, catch_up, &mut report, events);
            if prepared.gateway.serve_during(&channel, conclude).await {
                // Catching up has changed the branch, even if the agent has changed nothing since.
                fingerprint = None;
            }
        }

        let live = LiveSandbox { channel, fingerprint };
        let report = run.finish(Some(live), report, events).await?;

        // Other agents may need to hear that the new commits conflict with theirs.
        if prepared.request.tools.is_some()
            && report.commit_count > 0
            && LiveAgents::load(self.project).has_any_agent_or_run()
        {
            background::start_refresh_and_reap(
                self.project.repo.common_dir(),
                background::Urgency::Now,
            );
        }
        Ok(report)
    }

    /// Tells the user which session and provider the run has.
    fn announce(&self, run: &Run, prepared: &Prepared) {
        let events = self.events;
        let RunReport { name, branch, start_commit, .. } = &run.manifest.report;
        let verb = match &prepared.plan.pushed_as {
            Some(pushed) => format!("continuing {} as", pcc_git::short_name(pushed)),
            None if prepared.plan.is_new => "new session".to_owned(),
            None => "continuing".to_owned(),
        };
        events.note(format!("{verb} {name} on {branch}, from {}", start_commit.short()));

        let why = prepared
            .provider_reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        events.note(format!("provider {}{why}: {}", run.provider.kind(), run.provider.describe()));
        if run.manifest.report.walk_away && run.hourly_price() > 0.0 {
            let most = units::format_dollars(run.cost_of(run.spec.lifetime));
            events.note(format!("if it is not collected sooner, the sandbox costs up to {most}"));
        }

        if !prepared.request.group.is_shared() {
            for warning in &prepared.warnings {
                events.warn(warning);
            }
        }
    }
}

/// Shows that work could leave the sandbox, without running the program.
async fn dry_run(
    run: &Run,
    prepared: &Prepared,
    sandbox: &ProvisionedSandbox,
) -> Result<RunReport> {
    run.export_work(&sandbox.channel).await?;
    run.folder.dir().record_heartbeat();
    let mut report = run.folder.report_so_far(&run.manifest);
    report.outcome = Outcome::Success;
    report.setup = sandbox.setup;
    if prepared.plan.is_new {
        report.worktree = None;
    }
    Ok(report)
}

/// Removes every trace of a run that did no work, and its session if that was created for it.
fn roll_back(project: &Project, manifest: &Manifest, prepared: &Prepared) -> Result<()> {
    let dir = project.state.run_dir(&manifest.report.id);
    for_run::roll_back(
        project,
        &dir,
        manifest,
        prepared.plan.is_new,
        &Transaction::begin_without_recovery(project)?,
    )
}
