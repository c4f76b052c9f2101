//! A run from start to end. One that cannot start is taken back whole.

use std::sync::Arc;

use pcc_agent::{Agent, credential};
use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::{Outcome, RunReport, Setup, units};
use pcc_repo::coordination::background;
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::manifest::{Manifest, STARTED, STOP};
use pcc_repo::state::runs;
use pcc_repo::transaction::intent::IntentGuard;
use pcc_sandbox::{Channel, Program, Provider};

use crate::check::record_own_check;
use crate::fingerprint::Fingerprint;
use crate::finish::Live;
use crate::prepare::Prepared;
use crate::provider_fallback::{ProviderFallback, StartError, interrupted};
use crate::signals::Interrupts;
use crate::supervise::Supervisor;
use crate::{EventSink, Request, Run};

/// A sandbox in which the program can start.
pub(super) struct Ready {
    pub channel: Channel,
    seeded: Option<Fingerprint>,
    /// From the template and the user's grants.
    pub env: Vec<(String, String)>,
    pub setup: Option<Setup>,
}

/// `on_started` is called once the program runs; any error comes before that.
pub async fn launch(
    project: Project,
    request: Request,
    feed: &EventSink,
    on_started: impl FnOnce(&RunReport),
) -> Result<RunReport> {
    let project = Arc::new(project);
    // A batch says these things once for all its runs.
    let is_alone = !request.group.is_shared();
    project
        .settings
        .warnings()
        .into_iter()
        .filter(|_| is_alone)
        .for_each(|warning| feed.warn(warning));
    let mut attempts = ProviderFallback::default();
    let (prepared, run, ready, _owned) = loop {
        let (prepared, provider) = attempts.next(&project, &request, feed).await?;
        if is_alone {
            prepared
                .outlook(&project, provider.name(), 1)
                .into_iter()
                .for_each(|note| feed.note(note));
        }
        let interrupts = attempts.interrupts()?;
        let plan = &prepared.plan;
        let mut owned =
            runs::begin(&project, plan, |session| prepared.manifest(session, &*provider))?;
        let take_back =
            |turn| runs::take_back(&project, &owned.dir, &owned.manifest, plan.is_new, &turn);
        let manifest = owned.manifest.clone();
        let run = record_own_check(&project, &manifest.report.name, &prepared)
            .and_then(|()| Run::prepared(project.clone(), manifest, provider, &prepared))
            .inspect_err(|_| drop(project.state.lock().and_then(take_back)))?;
        feed.log_to(project.state.log(&run.dir.id));

        let (started, checked_out) = tokio::join!(
            run.start(&prepared, interrupts, feed),
            run.check_out(&prepared, owned.making.take())
        );
        let unready = match checked_out.map_err(StartError::Other).and(started) {
            Ok(ready) if !request.walks_away || request.dry_run => {
                break (prepared, run, ready, owned);
            }
            Ok(ready) => match run.send_away(&prepared, &ready).await {
                Ok(()) => break (prepared, run, ready, owned),
                Err(error) => StartError::Other(error),
            },
            Err(unready) => unready,
        };
        if let Err(leftover) = run.abandon(&prepared).await {
            feed.warn_of_leftovers(leftover);
        }
        attempts.fall_back(unready, &run, &prepared, feed)?;
    };
    let Prepared { request, plan, .. } = &prepared;
    run.announce(&prepared, feed);

    if request.dry_run {
        let exported = run.harvest(&ready.channel).await;
        run.dir.beat();
        let report = runs::report_so_far(&run.dir, &run.manifest);
        run.abandon(&prepared).await.and(exported)?;
        let worktree = report.worktree.clone().filter(|_| !plan.is_new);
        return Ok(RunReport { outcome: Outcome::Success, worktree, setup: ready.setup, ..report });
    }
    if request.walks_away {
        drop(ready);
        on_started(&run.manifest.report);
        return run.follow(Some(attempts.interrupts()?), feed).await;
    }
    let supervisor = Supervisor { run: &run, ready: &ready, prepared: &prepared, feed };
    let report = supervisor.supervise(attempts.interrupts()?, on_started).await;
    let Ready { channel, seeded, .. } = ready;
    let report = run.finish(Some(Live { channel, seeded }), report, feed).await?;
    if request.tools.is_some() && report.commit_count > 0 && LiveAgents::load(&project).has_anyone()
    {
        background::wake_and_forget(project.repo.common_dir(), background::Urgency::Now);
    }
    Ok(report)
}

impl Run {
    pub fn prepared(
        project: Arc<Project>,
        manifest: Manifest,
        provider: Box<dyn Provider>,
        prepared: &Prepared,
    ) -> Result<Self> {
        let mut run = Self::new(project, manifest, provider)?;
        run.spec.egress = prepared.egress.clone();
        Ok(Self { redactor: prepared.redactor.clone(), unknown_secrets: Vec::new(), ..run })
    }

    /// For a run that has done no work.
    async fn abandon(&self, prepared: &Prepared) -> Result<()> {
        let destroyed = self.provider.destroy(&self.dir.id).await;
        // A remote sandbox has a record of its own, by which `cleanup` finds it.
        if destroyed.is_ok() || self.provider.as_remote().is_some() {
            runs::take_back(
                &self.project,
                &self.dir,
                &self.manifest,
                prepared.plan.is_new,
                &self.project.state.lock()?,
            )?;
        }
        destroyed
    }

    async fn check_out(&self, prepared: &Prepared, making: Option<IntentGuard>) -> Result<()> {
        let repo = self.project.repo.clone();
        let worktree = self.manifest.worktree.to_path_buf();
        let is_throwaway = prepared.plan.is_new && prepared.request.dry_run;
        blocking(move || if is_throwaway { Ok(()) } else { repo.populate(&worktree) }).await?;
        making.into_iter().for_each(IntentGuard::done);
        Ok(())
    }

    pub(super) async fn start(
        &self,
        prepared: &Prepared,
        interrupts: &mut Interrupts,
        feed: &EventSink,
    ) -> Result<Ready, StartError> {
        self.create_history_folders()?;
        let create =
            || async { self.provider.create(&self.spec).await.map_err(StartError::NoSandbox) };
        // Never abandoned halfway, or the engine might finish it after we had cleaned up. A remote one may wait
        // for minutes, and is on record from the start.
        let is_remote = self.provider.as_remote().is_some();
        if !is_remote {
            create().await?;
        }
        let furnish = async {
            if is_remote {
                create().await?;
            }
            self.furnish(prepared, feed).await
        };
        let told_to_stop = async {
            while !self.dir.has(STOP) {
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            }
        };
        let interrupted = || interrupted().into();
        let ready = tokio::select! {
            biased;
            () = interrupts.next() => Err(interrupted()),
            _ = prepared.request.group.until_stopped() => Err(interrupted()),
            () = told_to_stop => Err(interrupted()),
            ready = furnish => ready,
        }?;
        if !prepared.request.dry_run {
            if self.manifest.conversation.is_some() {
                self.remember(&prepared.request.options)?;
            }
            self.dir.mark(STARTED)?;
        }
        Ok(ready)
    }

    async fn furnish(&self, prepared: &Prepared, feed: &EventSink) -> Result<Ready, StartError> {
        let channel =
            self.provider.connect_for_the_run(&self.dir.id).await.map_err(StartError::NoSandbox)?;
        let gateway = &prepared.gateway;
        let mut env = self.granted_environment(gateway);
        let mut setup = None;
        let listen = gateway.listen(&channel, self.layout.sees_host);
        if let Some(template) = &prepared.settled.template {
            listen.await?;
            let done = tokio::select! {
                done = self.set_up(&channel, prepared, template, &mut env, feed) => done?,
                never = gateway.serve(&channel) => match never {},
            };
            setup = Some(done.map_err(StartError::Setup)?);
            self.ready_the_agent(&channel, prepared, feed).await?;
        } else {
            tokio::try_join!(
                self.seed(&channel, feed),
                listen,
                self.grant(&channel, gateway),
                self.ready_the_agent(&channel, prepared, feed)
            )?;
        }
        let seeded =
            if prepared.request.task.is_check() { None } else { self.fingerprint(&channel).await };
        Ok(Ready { channel, seeded, env, setup })
    }

    async fn ready_the_agent(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        feed: &EventSink,
    ) -> Result<()> {
        let agent = &prepared.settled.agent;
        if !prepared.request.task.is_agent() {
            return Ok(());
        }
        self.bring_settings(channel, prepared).await?;
        if let Some(remote) = self.provider.as_remote() {
            remote.bring_agent(&self.dir.id, channel).await?;
        }
        let lacking =
            agent.api().filter(|_| prepared.gateway.access().is_none()).map(credential::missing);
        let checked = if agent.is_configured() {
            Ok(())
        } else {
            check_agent(channel, agent).await.map(drop)
        };
        match (checked.and(lacking.map_or(Ok(()), Err)), &prepared.resumed) {
            (Err(error), _) if prepared.request.dry_run => {
                feed.warn(format!("a real run would stop here: {error}"))
            }
            (Err(error), _) => return Err(error),
            (Ok(()), Some(saved)) => self.restore_conversation(saved).await?,
            (Ok(()), None) => {}
        }
        Ok(())
    }

    fn announce(&self, prepared: &Prepared, feed: &EventSink) {
        let RunReport { name, branch, start_commit, .. } = &self.manifest.report;
        let verb = match &prepared.plan.pushed_as {
            Some(pushed) => format!("continuing {} as", pcc_git::short_name(pushed)),
            None if prepared.plan.is_new => "new session".to_owned(),
            None => "continuing".to_owned(),
        };
        feed.note(format!("{verb} {name} on {branch}, from {}", start_commit.short()));
        let why = prepared.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        feed.note(format!("provider {}{why}: {}", self.provider.name(), self.provider.describe()));
        if self.manifest.report.walk_away && self.hourly() > 0.0 {
            let most = units::dollars(self.hourly() * self.spec.lifetime.as_secs_f64() / 3600.0);
            feed.note(format!("if it is not collected sooner, the sandbox costs up to {most}"));
        }
        prepared
            .warnings
            .iter()
            .filter(|_| !prepared.request.group.is_shared())
            .for_each(|warning| feed.warn(warning));
    }
}

/// The agent's version, as it runs in this sandbox.
pub(super) async fn check_agent(channel: &Channel, agent: &Agent) -> Result<String> {
    let argv = [agent.name(), "--version"].map(Into::into).into();
    let title = agent.title();
    let finished = channel
        .output(Program { argv, env: agent.environment(), ..Program::default() }, b"")
        .await?;
    match finished.status {
        0 => Ok(String::from_utf8_lossy(&finished.stdout).trim().to_owned()),
        127 => Err(Error::environment(format!(
            "{title} is not in the sandbox, or needs a library that the image lacks"
        ))
        .hint(format!(
            "{}; or build an image that has it with `git pcc sandbox image`",
            agent.install_hint()
        ))),
        status => Err(Error::environment(format!(
            "{title} does not start in the sandbox (status {status}): {}",
            finished.stderr
        ))
        .hint("raise --memory if it is low, or run `git pcc doctor`")),
    }
}
