//! The `docker` provider: a hardened container on a local Docker or Podman engine, through its API alone.

mod build;
mod container;
mod direct;
mod endpoint;
mod engine;
mod image;
mod naming;
mod operations;
mod pool;
mod remote;
mod runtime;
mod transport;
mod usage;

use std::borrow::Cow;
use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::error::{Error, Result};
use pcc_core::{RunId, StoredPath, units};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::agent_files::AgentFiles;
use crate::catalogue::DEFAULT_CPUS;
use crate::storage::{self, Storage};
use crate::{Channel, Exec, Health, Layout, Metrics, Provider, RepoScope, Spec};
use container::Aliases;
use direct::Invitation;
use engine::Engine;
use image::Image;

pub use crate::legacy::build_image;
pub(super) use build::guest_for;
pub use build::{Build, build_sandbox_image};
pub(super) use pool::Pool;
pub(super) use remote::RemoteDocker;

pub use pcc_core::sandbox_options::docker::Options;

pub struct Docker {
    site: RepoScope,
    options: crate::Options,
    engine: Engine,
    /// The image and the guest, once prepared.
    ready: Option<(Image, Cow<'static, [u8]>)>,
    /// A run that was copied here with the repository, and whose usual container is the original's.
    copied: Mutex<Option<RunId>>,
    /// To the guest of the sandbox that was made last, until its run takes it.
    direct: Mutex<Option<(RunId, UnixStream)>>,
}

impl Docker {
    pub async fn open(site: RepoScope, options: crate::Options) -> Result<Self> {
        let usual = Options { host: None, ..options.docker.clone() };
        Ok(Self::on(Engine::find(endpoint::chosen(&usual)?, false).await?, site, options))
    }

    fn on(engine: Engine, site: RepoScope, mut options: crate::Options) -> Self {
        options.docker.engine = Some(engine.address.clone());
        options.docker.certificates = engine.certificates.clone().map(StoredPath);
        Self {
            site,
            options,
            engine,
            ready: None,
            copied: Mutex::default(),
            direct: Mutex::default(),
        }
    }

    fn prepared(&self) -> Result<&(Image, Cow<'static, [u8]>)> {
        self.ready.as_ref().ok_or_else(|| Error::environment("the image has not been prepared"))
    }

    fn image(&self) -> Result<&Image> {
        self.prepared().map(|(image, _)| image)
    }

    fn guest(&self) -> Result<&[u8]> {
        self.prepared().map(|(_, guest)| &**guest)
    }

    fn whereabouts(&self) -> String {
        let image = self.image().map(|image| format!(", {}", image.title())).unwrap_or_default();
        let runtime = self.options.docker.runtime.as_ref().map(|name| format!(", runtime {name}"));
        format!(
            "{} at {}{image}{}",
            self.engine.title,
            self.engine.address,
            runtime.unwrap_or_default()
        )
    }

    fn cpus(&self) -> f64 {
        self.options.cpus.unwrap_or(DEFAULT_CPUS).min(self.engine.cpus())
    }

    /// An engine in a virtual machine can neither see nor run the user's own agent.
    fn host_agent(&self) -> Option<crate::agent_files::AgentFiles<'_>> {
        AgentFiles::of(&self.options).filter(|_| self.engine.shares_this_system())
    }
}

#[async_trait]
impl Provider for Docker {
    fn kind(&self) -> ProviderKind {
        ProviderKind::Docker
    }

    fn describe(&self) -> String {
        let memory = units::size(self.options.memory);
        format!("{}, {memory} of memory, {} CPUs", self.whereabouts(), self.cpus())
    }

    fn options(&self) -> &crate::Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        self.security_options()?;
        self.settle_runtime()?;
        if let Some(network) = self.options.docker.network.as_ref().filter(|name| *name != "none") {
            self.site.notes.note(format!(
                "the container joins the Docker network {network}, which no allowlist covers"
            ));
        }
        if !self.engine.can_limit_memory() || !self.engine.can_limit_cpus() {
            self.site.notes.note(format!(
                "{} cannot apply every limit; it needs cgroup v2 for that",
                self.engine.title
            ));
        }
        let image =
            image::resolve(&self.engine, self.options.docker.image.as_deref(), &self.site.notes)
                .await?;
        let guest =
            build::guest(&self.engine, self.options.docker.rust_image.as_deref(), &self.site.notes)
                .await?;
        self.options.docker.image = Some(image.name.clone());
        self.ready = Some((image, guest));
        Ok(())
    }

    fn image_id(&self) -> Option<&str> {
        self.ready.as_ref().map(|(image, _)| image.id.as_str())
    }

    fn lacks_agent(&self) -> bool {
        self.host_agent().is_none() && self.ready.as_ref().is_some_and(|(image, _)| image.is_host())
    }

    fn layout(&self, spec: &Spec) -> Layout {
        storage::mounted_layout(spec)
    }

    fn has_network(&self) -> bool {
        self.options.docker.has_network()
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let storage = Storage::new(&self.site, &spec.id);
        storage.prepare(
            &self.layout(spec),
            self.engine.user().0,
            self.guest()?,
            self.host_agent(),
        )?;
        let name = self.container_name(&spec.id);
        let mut aliases = Aliases::default();
        let has_our_kernel =
            self.engine.shares_this_system() && self.options.docker.runtime.is_none();
        let invitation = has_our_kernel.then(|| Invitation::new(&storage)).flatten();
        self.make(&name, self.container(spec, invitation.is_some(), &mut aliases)?).await?;
        self.start(&name).await?;
        if let Some(invitation) = invitation {
            let direct = invitation.accepted().await.map(|stream| (spec.id.clone(), stream));
            *self.direct.lock().unwrap_or_else(PoisonError::into_inner) = direct;
        }
        Ok(())
    }

    async fn connect_for_the_run(&self, id: &RunId) -> Result<Channel> {
        let direct = self.direct.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some((_, stream)) = direct.filter(|(made, _)| made == id) else {
            return self.connect(id).await;
        };
        let (input, output) = stream.into_split();
        Channel::open(input, output).await
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        // The engine takes only text. The guest takes any bytes.
        match argv.iter().map(|arg| arg.to_str().map(str::to_owned)).collect() {
            Some(texts) => self.enter(&self.container_name(id), None, texts).await,
            None => Ok(self.connect(id).await?.into_exec(argv)),
        }
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        self.health_of(&self.container_name(id)).await
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        self.has_had_an_oom_kill(&self.container_name(id)).await
            || matches!(
                timeout(Duration::from_secs(10), self.counted_an_oom_kill(id)).await,
                Ok(Ok(true))
            )
    }

    async fn metrics(&self, id: &RunId) -> Result<Metrics> {
        self.measure(id).await
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        self.own_runs().await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.remove_own(id).await
    }
}
