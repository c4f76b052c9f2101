//! The `docker` provider, which runs each sandbox in a hardened container on a local engine.

use std::borrow::Cow;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_agent::claude;
use pcc_core::ProviderKind;
use pcc_core::error::{Context, Error, Result};
use pcc_core::{RunId, StoredPath, units};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::container::PathAliases;
use super::direct_socket::DirectListener;
use super::engine::Engine;
use super::image::Image;
use super::{build, endpoint};
use crate::agent_files::AgentFiles;
use crate::catalogue::DEFAULT_CPUS;
use crate::channel::Channel;
use crate::exec::Exec;
use crate::linux_agent;
use crate::provider::{Health, Layout, Metrics, Provider, RepoScope, ServiceState, Spec};
use crate::storage::{self, Storage};
use pcc_core::sandbox_options::{self, Options};

const OOM_CHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Docker {
    pub(super) scope: RepoScope,
    pub(super) options: Options,
    pub(super) engine: Engine,
    /// Whether containers may mount the host's tools, if the engine runs on this system.
    pub(super) may_use_host_tools: bool,
    /// This is set by [`Provider::make_ready`].
    prepared: Option<Prepared>,
    /// A run that was copied here with the repository, so that its usual container name belongs to the original.
    pub(super) copied_run: Mutex<Option<RunId>>,
    /// The direct connection to the guest of the newest sandbox, until that sandbox's run takes it.
    direct_connection: Mutex<Option<(RunId, UnixStream)>>,
}

/// What containers are made from.
struct Prepared {
    image: Image,
    guest: Cow<'static, [u8]>,
}

impl Docker {
    pub async fn open(scope: RepoScope, options: Options) -> Result<Self> {
        // The setting pcc.docker.host is for the other two providers. This one needs the local engine.
        let local = sandbox_options::docker::Options { host: None, ..options.docker.clone() };
        let engine = Engine::find(endpoint::for_options(&local)?, false).await?;
        Ok(Self::with_engine(engine, scope, options))
    }

    pub(super) fn with_engine(engine: Engine, scope: RepoScope, mut options: Options) -> Self {
        options.docker.engine = Some(engine.address.clone());
        options.docker.certificates = engine.certificates.clone().map(StoredPath);
        Self {
            scope,
            options,
            engine,
            may_use_host_tools: true,
            prepared: None,
            copied_run: Mutex::default(),
            direct_connection: Mutex::default(),
        }
    }

    fn prepared(&self) -> Result<&Prepared> {
        self.prepared.as_ref().ok_or_else(|| Error::environment("the image has not been prepared"))
    }

    pub(super) fn image(&self) -> Result<&Image> {
        Ok(&self.prepared()?.image)
    }

    pub(super) fn guest(&self) -> Result<&[u8]> {
        Ok(&self.prepared()?.guest)
    }

    /// Describes the engine, the image and the runtime in a few words.
    pub(super) fn describe_engine(&self) -> String {
        let mut text = format!("{} at {}", self.engine.name_and_version, self.engine.address);
        if let Some(prepared) = &self.prepared {
            text.push_str(&format!(", {}", prepared.image.title()));
        }
        if let Some(runtime) = &self.options.docker.runtime {
            text.push_str(&format!(", runtime {runtime}"));
        }
        text
    }

    pub(super) fn cpus(&self) -> f64 {
        self.options.cpus.unwrap_or(DEFAULT_CPUS).min(self.engine.cpus())
    }

    /// Returns the user's own agent, if a container can use it. An engine in a virtual machine can neither see
    /// nor run it.
    pub(super) fn host_agent(&self) -> Option<AgentFiles<'_>> {
        if self.engine.runs_on_this_system() {
            AgentFiles::from_options(&self.options)
        } else {
            None
        }
    }

    fn direct_connection(&self) -> MutexGuard<'_, Option<(RunId, UnixStream)>> {
        self.direct_connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for Docker {
    fn kind(&self) -> ProviderKind {
        ProviderKind::Docker
    }

    fn describe(&self) -> String {
        let memory = units::format_size(self.options.memory);
        format!("{}, {memory} of memory, {} CPUs", self.describe_engine(), self.cpus())
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        self.security_options()?;
        self.resolve_runtime()?;
        let network = self.network();
        if network != "none" {
            self.scope.events.note(format!(
                "the container joins the Docker network {network}, which no allowlist covers"
            ));
        }
        if !self.engine.can_limit_memory() || !self.engine.can_limit_cpus() {
            self.scope.events.note(format!(
                "{} cannot apply every limit; it needs cgroup v2 for that",
                self.engine.name_and_version
            ));
        }

        let docker = &self.options.docker;
        let image = self.choose_image().await?;
        let guest =
            build::guest_for_engine(&self.engine, docker.rust_image.as_deref(), &self.scope.events)
                .await?;
        self.options.docker.image = Some(image.name.clone());
        self.prepared = Some(Prepared { image, guest });
        Ok(())
    }

    fn image_id(&self) -> Option<&str> {
        Some(&self.prepared.as_ref()?.image.id)
    }

    fn lacks_agent(&self) -> bool {
        self.host_agent().is_none() && self.image().is_ok_and(Image::is_host)
    }

    fn layout(&self, spec: &Spec) -> Layout {
        storage::mounted_layout(spec)
    }

    fn has_network(&self) -> bool {
        self.options.docker.has_network()
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let storage = Storage::new(&self.scope, &spec.id);
        storage.prepare(
            &self.layout(spec),
            self.engine.container_user(),
            self.guest()?,
            self.host_agent(),
            &self.options,
        )?;

        // A Unix socket reaches into a container only if that runs on this system's own kernel.
        let shares_kernel =
            self.engine.runs_on_this_system() && self.options.docker.runtime.is_none();
        let listener = if shares_kernel { DirectListener::bind(&storage) } else { None };

        let name = self.container_name(&spec.id);
        let mut aliases = PathAliases::default();
        let config = self.container_config(spec, listener.is_some(), &mut aliases)?;
        self.create_container(&name, config).await?;
        self.start_container(&name).await?;

        if let Some(listener) = listener {
            let connection = listener.accept().await;
            *self.direct_connection() = connection.map(|stream| (spec.id.clone(), stream));
        }
        Ok(())
    }

    async fn install_agent_if_missing(
        &self,
        id: &RunId,
        channel: &Channel,
        agent: &str,
    ) -> Result<()> {
        if self.engine.runs_on_this_system() || agent != claude::PROGRAM {
            return Ok(());
        }
        let Some(processor) = linux_agent::processor_if_missing(channel, agent).await? else {
            return Ok(());
        };
        let fetched = linux_agent::claude(processor, &self.options, &self.scope.events).await?;
        // The sandbox has this folder read-only, so it cannot change the cached file through the link.
        let on_path = Storage::new(&self.scope, id).path("kit/bin").join(agent);
        std::fs::hard_link(&fetched, &on_path)
            .or_else(|_| std::fs::copy(&fetched, &on_path).map(drop))
            .on_path("write", &on_path)
    }

    async fn start_image_services(&self, id: &RunId) -> Result<()> {
        self.start_service_containers(&self.container_name(id)).await
    }

    async fn service_state(&self, id: &RunId, service: &str) -> Result<ServiceState> {
        self.state_of_service(&self.container_name(id), service).await
    }

    async fn connect_for_the_run(&self, id: &RunId) -> Result<Channel> {
        let direct = self.direct_connection().take();
        let Some((_, stream)) = direct.filter(|(run, _)| run == id) else {
            return self.connect(id).await;
        };
        let (input, output) = stream.into_split();
        Channel::open(input, output).await
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        // The engine takes only UTF-8 arguments, so any others go through the guest.
        match argv.iter().map(|arg| arg.to_str().map(str::to_owned)).collect() {
            Some(texts) => self.exec_in_container(&self.container_name(id), None, texts).await,
            None => Ok(self.connect(id).await?.into_exec(argv)),
        }
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        self.container_health(&self.container_name(id)).await
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        if self.engine_reports_oom_kill(&self.container_name(id)).await {
            return true;
        }
        matches!(timeout(OOM_CHECK_TIMEOUT, self.kernel_reports_oom_kill(id)).await, Ok(Ok(true)))
    }

    async fn metrics(&self, id: &RunId) -> Result<Metrics> {
        self.measure(id).await
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        self.list_own_runs().await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.remove_own_containers(id).await
    }
}
