//! What all providers without the host's files share. A backend creates sandboxes and runs commands; this adds
//! the guest, a channel that survives a cut, leases, and a record of what must still be destroyed.

mod api;
pub(super) mod backend;
pub(super) mod cloudflare;
pub(super) mod daytona;
pub(super) mod e2b;
pub(super) mod install;
pub mod invariants;
mod job;
#[cfg(feature = "kubernetes")]
pub(super) mod kubernetes;
mod line;

mod pipes;
mod streams;
mod tether;
pub(super) mod tickets;
mod upload;

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::error::{Error, Kind, Result};
use pcc_core::{RunId, digest, units};
use secrecy::ExposeSecret;

use crate::{Channel, Exec, Health, Layout, Metrics, Provider, RepoScope, Spec, catalogue, wire};
use backend::{Backend, Handle, SandboxState};
use tickets::SandboxRecord;
use upload::Upload;

pub use crate::{Egress, HeldKey, JobEnd, LEASE};
pub use api::safe_url;
pub use pcc_core::sandbox_options::remote::Options;
pub use tickets::SandboxRecords;

#[derive(Clone)]
pub struct Remote {
    kind: ProviderKind,
    site: RepoScope,
    backend: Arc<dyn Backend>,
    tickets: SandboxRecords,
    /// Why a channel was given up.
    trouble: Arc<Mutex<Option<Error>>>,
}

impl Remote {
    pub(super) fn new(
        kind: ProviderKind,
        site: &RepoScope,
        backend: impl Backend + 'static,
    ) -> Self {
        Self {
            kind,
            tickets: SandboxRecords::of(site),
            site: site.clone(),
            backend: Arc::new(backend),
            trouble: Arc::default(),
        }
    }

    fn guest(&self, run: &RunId, args: &[&str]) -> Vec<String> {
        let program = self.backend.folder(run).join("kit/guest").to_string_lossy().into_owned();
        [program].into_iter().chain(args.iter().map(ToString::to_string)).collect()
    }

    async fn find(&self, run: &RunId) -> Result<Option<Handle>> {
        match self.tickets.get(run).and_then(|ticket| ticket.handle) {
            Some(handle) => Ok(Some(handle)),
            None => self.backend.find(run).await,
        }
    }

    async fn handle(&self, run: &RunId) -> Result<Handle> {
        self.find(run).await?.ok_or_else(|| self.vanished())
    }

    async fn standing(&self, run: &RunId) -> Result<SandboxState> {
        match self.find(run).await? {
            Some(sandbox) => self.look_at(&sandbox).await,
            None => Ok(SandboxState::Gone),
        }
    }

    fn account(&self, run: &RunId) -> Option<String> {
        self.backend.key().map(|key| digest([run.as_str(), key.expose_secret()])[..8].to_owned())
    }

    /// Another account's key sees no sandbox, which must not pass for its having vanished.
    async fn look_at(&self, sandbox: &Handle) -> Result<SandboxState> {
        match self.backend.standing(sandbox).await? {
            SandboxState::Gone if self.has_another_key(&sandbox.run) => Err(self.wrong_key()),
            standing => Ok(standing),
        }
    }

    fn has_another_key(&self, run: &RunId) -> bool {
        self.tickets.get(run).is_some_and(|ticket| ticket.account != self.account(run))
    }

    fn wrong_key(&self) -> Error {
        Error::usage(format!(
            "this key sees no such sandbox at {}, and the run was started with another",
            self.kind
        ))
        .hint("set the key of that account")
    }

    async fn forget(&self, run: &RunId) -> Result<()> {
        match self.tickets.get(run) {
            Some(ticket) if ticket.options.remote.walks_away => {
                self.backend.forget_keys(run).await?;
                if ticket.options.remote.kubernetes.has_claim {
                    self.backend.forget_volume(run).await?;
                }
            }
            Some(_) => {}
            // It may have had some. A user who never walks away may have no right to delete any.
            None => {
                let keys = self.backend.forget_keys(run).await;
                let volume = self.backend.forget_volume(run).await;
                if let Err(error) = keys.and(volume) {
                    tracing::debug!(%error, "a stray sandbox may have left a key or a volume");
                }
            }
        }
        self.backend.forget(run).await
    }

    fn vanished(&self) -> Error {
        Error::usage(format!("the sandbox has vanished: {} no longer has it", self.kind))
    }

    fn remember_trouble(&self, cause: Error) {
        *self.trouble.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
    }

    pub fn whereabouts(&self) -> String {
        self.backend.describe()
    }

    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether its deadline is short, and moved on for as long as it has a supervisor.
    pub fn has_a_lease(&self) -> bool {
        self.capabilities().can_pause && !self.backend.options().remote.walks_away
    }

    /// The reason, if the sandbox's files are out of reach for good.
    pub async fn loss(&self, run: &RunId) -> Option<Error> {
        match self.standing(run).await.ok()? {
            SandboxState::Dead(cause) => Some(cause),
            SandboxState::Gone => Some(self.vanished()),
            _ => None,
        }
    }

    /// How long after its deadline a sandbox's files are deleted, if they ever are.
    pub fn keep_limit(&self) -> Option<Duration> {
        self.backend.keep_limit()
    }

    /// How long the sandbox ran before it stopped by itself, where the provider can tell.
    pub async fn time_run(&self, run: &RunId) -> Result<Option<Duration>> {
        match self.find(run).await? {
            Some(sandbox) => self.backend.time_run(&sandbox).await,
            None => Ok(None),
        }
    }

    pub fn is_paused_by_user(&self, run: &RunId) -> bool {
        self.tickets.is_held(run)
    }

    pub async fn pause(&self, run: &RunId) -> Result<()> {
        let sandbox = self.handle(run).await?;
        let was_held = self.tickets.is_held(run);
        // First, or the supervisor would wake it again.
        self.tickets.hold(run, true)?;
        self.backend.pause(&sandbox).await.inspect_err(|_| drop(self.tickets.hold(run, was_held)))
    }

    /// Does nothing to one that runs.
    pub async fn wake(&self, run: &RunId, lease: Duration) -> Result<()> {
        let sandbox = self.handle(run).await?;
        self.tickets.hold(run, false)?;
        self.wait_until_running(&sandbox, Some(lease)).await
    }

    /// The same, with a fresh guest, since what ran there may have damaged it.
    pub async fn revive(&self, run: &RunId, lease: Duration) -> Result<Handle> {
        self.wake(run, lease).await?;
        let sandbox = self.handle(run).await?;
        self.install(&sandbox).await.map(|()| sandbox)
    }

    /// Lets the sandbox live for this long from now.
    pub async fn extend(&self, run: &RunId, lifetime: Duration) -> Result<()> {
        let lease = if self.has_a_lease() { LEASE } else { lifetime };
        self.backend.renew(&self.handle(run).await?, lease).await
    }

    pub async fn tidy(&self) -> Result<()> {
        self.backend.tidy().await
    }

    async fn check_confinement(&self, sandbox: &Handle) -> Result<()> {
        let Some((args, leak)) = self.backend.leak_probe() else { return Ok(()) };
        match self.ask_guest(sandbox, &args.iter().map(String::as_str).collect::<Vec<_>>()).await? {
            (0, said) if said == "closed" => Ok(()),
            (0, _) => Err(leak),
            (_, said) => Err(Error {
                hint: leak.hint,
                ..Error::usage(format!("cannot test the sandbox's network: {said}"))
            }),
        }
    }
}

#[async_trait]
impl Provider for Remote {
    fn kind(&self) -> ProviderKind {
        self.kind
    }

    fn describe(&self) -> String {
        let options = self.backend.options();
        let rate = Some(catalogue::hourly_cost(self.kind, options)).filter(|it| *it > 0.0);
        let rate = rate.map(|it| format!(", {} an hour", units::dollars(it))).unwrap_or_default();
        format!("{}, {} of memory{rate}", self.backend.describe(), units::size(options.memory))
    }

    fn options(&self) -> &crate::Options {
        self.backend.options()
    }

    fn as_remote(&self) -> Option<&Remote> {
        Some(self)
    }

    async fn make_ready(&mut self) -> Result<()> {
        if !self.options().share.is_empty()
            && self.capabilities().location != catalogue::Location::Local
        {
            self.site.notes.note(format!("pcc.sandbox.share does not apply to {}", self.kind));
        }
        let in_use = || Error::environment("the provider is already in use");
        Arc::get_mut(&mut self.backend).ok_or_else(in_use)?.make_ready().await
    }

    fn describe_backend(&self) -> Option<String> {
        Some(self.whereabouts())
    }
    fn lease(&self) -> Option<Duration> {
        self.has_a_lease().then_some(LEASE)
    }
    fn file_retention(&self) -> Option<Duration> {
        self.keep_limit()
    }
    async fn install_agent_if_missing(&self, run: &RunId, channel: &Channel) -> Result<()> {
        self.bring_agent(run, channel).await
    }
    async fn pause(&self, run: &RunId) -> Result<()> {
        Remote::pause(self, run).await
    }
    async fn unpause(&self, run: &RunId) -> Result<()> {
        self.wake(run, LEASE).await
    }
    async fn extend(&self, run: &RunId, lifetime: Duration) -> Result<()> {
        Remote::extend(self, run, lifetime).await
    }
    async fn revive(&self, run: &RunId, lifetime: Duration) -> Result<()> {
        Remote::revive(self, run, lifetime).await.map(drop)
    }
    async fn remove_unused_resources(&self) -> Result<()> {
        self.tidy().await
    }
    fn is_paused_by_user(&self, run: &RunId) -> bool {
        Remote::is_paused_by_user(self, run)
    }
    async fn check_for_loss(&self, run: &RunId) -> Option<crate::SandboxLoss> {
        match self.standing(run).await.ok()? {
            SandboxState::Dead(cause) => Some(crate::SandboxLoss::Dead(cause)),
            SandboxState::Gone => Some(crate::SandboxLoss::Vanished(self.kind)),
            _ => None,
        }
    }
    async fn running_time(&self, run: &RunId) -> Result<Option<Duration>> {
        self.time_run(run).await
    }
    fn connection_error(&self) -> Option<Error> {
        self.trouble()
    }
    async fn start_job(
        &self,
        run: &RunId,
        program: crate::Program,
        input: &[u8],
        timeout: Duration,
    ) -> Result<()> {
        Remote::start_job(self, run, program, input, timeout).await
    }
    async fn is_job_running(&self, run: &RunId) -> Result<bool> {
        self.job_runs(run).await
    }
    fn stream_job_output(&self, run: &RunId, channel: &Channel) -> Result<crate::Running> {
        Ok(self.follow_job(run, channel))
    }
    async fn stop_job(&self, run: &RunId, channel: &Channel) -> Result<()> {
        Remote::stop_job(self, run, channel).await
    }
    async fn job_end(&self, run: &RunId, channel: &Channel) -> Result<Option<(Duration, JobEnd)>> {
        Remote::job_end(self, run, channel).await
    }
    fn lacks_agent(&self) -> bool {
        false
    }

    fn has_network(&self) -> bool {
        self.capabilities().follows_docker_options && self.options().docker.has_network()
    }

    fn layout(&self, spec: &Spec) -> Layout {
        let folder = self.backend.folder(&spec.id);
        Layout {
            workspace: folder.join("workspace"),
            git_dir: folder.join("git"),
            home: folder.join("home"),
            tmp: folder.join("tmp"),
            guest: folder.join("kit/guest"),
            borrowed: Vec::new(),
            sees_host: false,
        }
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let provider = self.kind.to_string();
        let options = self.options().clone();
        let ticket = SandboxRecord {
            run: spec.id.clone(),
            provider,
            options,
            handle: None,
            account: self.account(&spec.id),
        };
        self.tickets.save(&ticket)?;
        let lease = if self.has_a_lease() { LEASE.min(spec.lifetime) } else { spec.lifetime };
        let sandbox = match self.backend.create(spec, lease).await {
            Ok(sandbox) => sandbox,
            Err(error) => {
                if error.kind == Kind::Usage && self.forget(&spec.id).await.is_ok() {
                    self.tickets.remove(&spec.id);
                }
                return Err(error);
            }
        };
        self.tickets.save(&SandboxRecord { handle: Some(sandbox.clone()), ..ticket })?;
        self.wait_until_running(&sandbox, None).await?;
        self.install(&sandbox).await?;
        self.check_confinement(&sandbox).await
    }

    async fn restart(&self, spec: &Spec) -> Result<()> {
        let sandbox = self.revive(&spec.id, LEASE).await?;
        self.ask_guest(&sandbox, &["reset"]).await.map(drop)
    }

    async fn shelve(&self, run: &RunId) -> Result<()> {
        let sandbox = self.handle(run).await?;
        if self.capabilities().can_pause {
            self.backend.pause(&sandbox).await
        } else {
            self.backend.stop(&sandbox).await
        }
    }

    async fn exec(&self, run: &RunId, argv: &[OsString]) -> Result<Exec> {
        Ok(self.connect(run).await?.into_exec(argv))
    }

    async fn connect(&self, run: &RunId) -> Result<Channel> {
        self.tether(run, false).await
    }

    async fn connect_for_the_run(&self, run: &RunId) -> Result<Channel> {
        self.tether(run, true).await
    }

    async fn health(&self, run: &RunId) -> Result<Health> {
        Ok(match self.standing(run).await? {
            SandboxState::Running | SandboxState::Starting(_) => Health::Healthy,
            SandboxState::Paused => Health::Paused,
            SandboxState::Stopped | SandboxState::Dead(_) => Health::Stopped,
            SandboxState::Gone => Health::Gone,
        })
    }

    async fn ran_out_of_memory(&self, run: &RunId) -> bool {
        let Ok(sandbox) = self.handle(run).await else { return false };
        let is_marked = async {
            let mark = self.backend.folder(run).join(wire::OUT_OF_MEMORY);
            self.stat(run, &mark).await.is_ok_and(|found| found.is_some())
        };
        self.backend.ran_out_of_memory(&sandbox).await
            || tokio::time::timeout(Duration::from_secs(10), is_marked).await.unwrap_or(false)
    }

    async fn metrics(&self, run: &RunId) -> Result<Metrics> {
        let sandbox = self.handle(run).await?;
        if let Some(metrics) = self.backend.metrics(&sandbox).await? {
            return Ok(metrics);
        }
        let (_, said) = self.ask_guest(&sandbox, &["usage"]).await?;
        let read = |(cpu, memory): (&str, &str)| {
            Some(Metrics {
                cpu_percent: cpu.parse().ok().filter(|it: &f64| it.is_finite())?,
                memory_bytes: memory.parse().ok()?,
            })
        };
        said.split_once(' ')
            .and_then(read)
            .ok_or_else(|| Error::environment("cannot measure the sandbox"))
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        Ok(self.backend.list().await?.into_iter().map(|sandbox| sandbox.run).collect())
    }

    async fn destroy(&self, run: &RunId) -> Result<()> {
        let destroy = async {
            let found = self.find(run).await?;
            if self.has_another_key(run) && matches!(self.standing(run).await?, SandboxState::Gone)
            {
                return Err(self.wrong_key());
            }
            match &found {
                Some(sandbox) => self.backend.destroy(sandbox).await?,
                // It is not this repository's, if it exists.
                None if !self.tickets.has(run) => return Ok(false),
                None => {}
            }
            self.forget(run).await.map(|()| found.is_some())
        };
        let was_there = destroy.await.map_err(|error| {
            error.during(format_args!("cannot destroy the sandbox of run {run}"))
        })?;
        if was_there || !self.tickets.is_in_doubt(run) {
            self.tickets.remove(run);
        }
        Ok(())
    }

    async fn upload(&self, run: &RunId, from: &Path, to: &Path, what: &str) -> Result<()> {
        let sandbox = self.handle(run).await?;
        let file = Upload { from, to, what, notes: &self.site.notes };
        match self.backend.put(&sandbox, &file).await {
            Some(Ok(())) => return Ok(()),
            // The channel is slower, but survives a cut.
            Some(Err(error)) => {
                tracing::debug!(%error, "sending the file over the channel instead")
            }
            None => {}
        }
        self.connect(run).await?.write_file(to, file.open().await?.0).await
    }
}
