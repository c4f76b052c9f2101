//! Implements [`Provider`] on top of any [`Backend`].

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use pcc_core::{ProviderKind, RunId, units};
use tokio::time::timeout;

use super::connector::ChannelUse;
use super::job;
use crate::backend::{Backend, BackendResult, SandboxState};
use crate::catalogue::{self, Location};
use crate::channel::{Channel, Running};
use crate::exec::Exec;
use crate::provider::{
    Health, JobEnd, LEASE, Layout, Metrics, Provider, RepoScope, SandboxLoss, ServiceState, Spec,
};
use crate::records::SandboxRecords;
use crate::upload::Upload;
use crate::wire::{self, Program};

/// Where the guest is, below a sandbox's folder.
const GUEST_FILE: &str = "kit/guest";
const OUT_OF_MEMORY_CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// A provider whose sandboxes hold their own files.
#[derive(Clone)]
pub struct Remote {
    pub(super) kind: ProviderKind,
    pub(super) scope: RepoScope,
    pub(super) backend: Arc<dyn Backend>,
    pub(super) records: SandboxRecords,
    /// Why reconnecting a channel was last given up.
    connection_error: Arc<Mutex<Option<Error>>>,
}

impl Remote {
    pub(crate) fn new(
        kind: ProviderKind,
        scope: &RepoScope,
        backend: impl Backend + 'static,
    ) -> Self {
        Self {
            kind,
            scope: scope.clone(),
            backend: Arc::new(backend),
            records: SandboxRecords::open(scope),
            connection_error: Arc::default(),
        }
    }

    /// Returns the command line that runs a sandbox's guest with these arguments.
    pub(super) fn guest_argv(&self, run: &RunId, args: &[&str]) -> Vec<String> {
        let guest = self.backend.folder(run).join(GUEST_FILE);
        let mut argv = vec![guest.to_string_lossy().into_owned()];
        argv.extend(args.iter().map(ToString::to_string));
        argv
    }

    pub(super) fn set_connection_error(&self, cause: Error) {
        *self.connection_error.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
    }

    async fn measure(&self, run: &RunId) -> BackendResult<Metrics> {
        let sandbox = self.handle(run).await?;
        if let Some(metrics) = self.backend.metrics(&sandbox).await? {
            return Ok(metrics);
        }
        let output = self.run_guest_command(&sandbox, &["usage"]).await?;
        Ok(parse_usage(&output.text)
            .ok_or_else(|| Error::environment("cannot measure the sandbox"))?)
    }
}

/// Parses what the guest's `usage` command prints.
fn parse_usage(text: &str) -> Option<Metrics> {
    let (cpu, memory) = text.split_once(' ')?;
    let cpu_percent = cpu.parse().ok().filter(|percent: &f64| percent.is_finite())?;
    Some(Metrics { cpu_percent, memory_bytes: memory.parse().ok()? })
}

#[async_trait]
impl Provider for Remote {
    fn kind(&self) -> ProviderKind {
        self.kind
    }

    fn describe(&self) -> String {
        let memory = units::format_size(self.options().memory);
        let mut text = format!("{}, {memory} of memory", self.backend.describe());
        let cost = catalogue::hourly_cost(self.kind, self.options());
        if cost > 0.0 {
            text.push_str(&format!(", {} an hour", units::format_dollars(cost)));
        }
        text
    }

    fn describe_backend(&self) -> Option<String> {
        Some(self.backend.describe())
    }

    fn options(&self) -> &Options {
        self.backend.options()
    }

    async fn make_ready(&mut self) -> Result<()> {
        if !self.options().share.is_empty() && self.capabilities().location != Location::Local {
            self.scope.events.note(format!("pcc.sandbox.share does not apply to {}", self.kind));
        }
        let Some(backend) = Arc::get_mut(&mut self.backend) else {
            return Err(Error::environment("the provider is already in use"));
        };
        backend.make_ready().await.map_err(Failure::into_error)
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
            guest: folder.join(GUEST_FILE),
            host_object_dirs: Vec::new(),
            uses_host_paths: false,
        }
    }

    fn lease(&self) -> Option<Duration> {
        let is_supervised = !self.options().remote.walks_away;
        if is_supervised && self.capabilities().can_pause { Some(LEASE) } else { None }
    }

    fn file_retention(&self) -> Option<Duration> {
        self.backend.file_retention()
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        self.create_sandbox(spec).await.map_err(Failure::into_error)
    }

    async fn install_agent_if_missing(
        &self,
        run: &RunId,
        channel: &Channel,
        agent: &str,
    ) -> Result<()> {
        self.install_agent(run, channel, agent).await
    }

    async fn start_image_services(&self, run: &RunId) -> Result<()> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        self.backend.start_image_services(&sandbox).await.map_err(Failure::into_error)
    }

    async fn service_state(&self, run: &RunId, service: &str) -> Result<ServiceState> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        self.backend.service_state(&sandbox, service).await.map_err(Failure::into_error)
    }

    async fn restart(&self, spec: &Spec) -> Result<()> {
        let sandbox =
            self.wake_with_fresh_guest(&spec.id, LEASE).await.map_err(Failure::into_error)?;
        self.run_guest_command(&sandbox, &["reset"]).await.map_err(Failure::into_error)?;
        Ok(())
    }

    async fn shelve(&self, run: &RunId) -> Result<()> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        let result = if self.capabilities().can_pause {
            self.backend.pause(&sandbox).await
        } else {
            self.backend.stop(&sandbox).await
        };
        result.map_err(Failure::into_error)
    }

    async fn pause(&self, run: &RunId) -> Result<()> {
        self.pause_for_user(run).await.map_err(Failure::into_error)
    }

    async fn unpause(&self, run: &RunId) -> Result<()> {
        self.wake_sandbox(run, LEASE).await.map_err(Failure::into_error)?;
        Ok(())
    }

    async fn extend(&self, run: &RunId, lifetime: Duration) -> Result<()> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        let lease = self.lease().unwrap_or(lifetime);
        self.backend.renew(&sandbox, lease).await.map_err(Failure::into_error)
    }

    async fn revive(&self, run: &RunId, lifetime: Duration) -> Result<()> {
        self.wake_with_fresh_guest(run, lifetime).await.map_err(Failure::into_error)?;
        Ok(())
    }

    async fn destroy(&self, run: &RunId) -> Result<()> {
        self.destroy_sandbox(run).await.map_err(|failure| {
            failure.error.during(format_args!("cannot destroy the sandbox of run {run}"))
        })
    }

    async fn remove_unused_resources(&self) -> Result<()> {
        self.backend.remove_unused_resources().await.map_err(Failure::into_error)
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        let sandboxes = self.backend.list().await.map_err(Failure::into_error)?;
        Ok(sandboxes.into_iter().map(|sandbox| sandbox.run).collect())
    }

    async fn health(&self, run: &RunId) -> Result<Health> {
        Ok(match self.state_of_run(run).await.map_err(Failure::into_error)? {
            SandboxState::Running | SandboxState::Starting(_) => Health::Healthy,
            SandboxState::Paused => Health::Paused,
            SandboxState::Stopped | SandboxState::Dead(_) => Health::Stopped,
            SandboxState::Gone => Health::Gone,
        })
    }

    async fn metrics(&self, run: &RunId) -> Result<Metrics> {
        self.measure(run).await.map_err(Failure::into_error)
    }

    async fn ran_out_of_memory(&self, run: &RunId) -> bool {
        let Ok(sandbox) = self.handle(run).await else { return false };
        if self.backend.ran_out_of_memory(&sandbox).await {
            return true;
        }
        let marker = self.backend.folder(run).join(wire::OUT_OF_MEMORY);
        let found = timeout(OUT_OF_MEMORY_CHECK_TIMEOUT, self.stat(run, &marker)).await;
        matches!(found, Ok(Ok(Some(_))))
    }

    fn is_paused_by_user(&self, run: &RunId) -> bool {
        self.records.is_paused_by_user(run)
    }

    async fn check_for_loss(&self, run: &RunId) -> Option<SandboxLoss> {
        match self.state_of_run(run).await.or_trace("cannot get the sandbox's state")? {
            SandboxState::Dead(cause) => Some(SandboxLoss::Dead(cause)),
            SandboxState::Gone => Some(SandboxLoss::Vanished(self.kind)),
            _ => None,
        }
    }

    async fn running_time(&self, run: &RunId) -> Result<Option<Duration>> {
        match self.find(run).await.map_err(Failure::into_error)? {
            Some(sandbox) => self.backend.running_time(&sandbox).await.map_err(Failure::into_error),
            None => Ok(None),
        }
    }

    async fn exec(&self, run: &RunId, argv: &[OsString]) -> Result<Exec> {
        Ok(self.connect(run).await?.into_exec(argv))
    }

    async fn connect(&self, run: &RunId) -> Result<Channel> {
        self.open_channel(run, ChannelUse::OneCommand).await
    }

    async fn connect_for_the_run(&self, run: &RunId) -> Result<Channel> {
        self.open_channel(run, ChannelUse::WholeRun { renewal_interval: LEASE / 8 }).await
    }

    fn connection_error(&self) -> Option<Error> {
        self.connection_error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn start_job(
        &self,
        run: &RunId,
        program: Program,
        input: &[u8],
        timeout: Duration,
    ) -> Result<()> {
        job::start(self, run, program, input, timeout).await.map_err(Failure::into_error)
    }

    async fn is_job_running(&self, run: &RunId) -> Result<bool> {
        job::is_running(self, run).await.map_err(Failure::into_error)
    }

    fn stream_job_output(&self, run: &RunId, channel: &Channel) -> Result<Running> {
        Ok(channel.spawn(Program::of(self.guest_argv(run, &["job", "follow"]))))
    }

    async fn stop_job(&self, run: &RunId, channel: &Channel) -> Result<()> {
        channel.write_file(&self.backend.folder(run).join(wire::JOB_STOP), &b""[..]).await
    }

    async fn job_end(&self, run: &RunId, channel: &Channel) -> Result<Option<(Duration, JobEnd)>> {
        job::read_end(&self.backend.folder(run), channel).await
    }

    async fn upload(&self, run: &RunId, from: &Path, to: &Path, label: &str) -> Result<()> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        let upload = Upload { from, to, label, events: &self.scope.events };
        match self.backend.upload(&sandbox, &upload).await {
            Some(Ok(())) => return Ok(()),
            // The channel is slower, but it survives a dropped connection.
            Some(Err(error)) => {
                tracing::debug!(%error, "sending the file over the channel instead")
            }
            None => {}
        }
        let channel = self.connect(run).await?;
        let (content, _len) = upload.open().await?;
        channel.write_file(to, content).await
    }
}
