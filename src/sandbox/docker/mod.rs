//! The `docker` provider: a hardened container on a local Docker or Podman engine, through its API alone.

mod build;
mod container;
mod endpoint;
mod engine;
mod image;
mod operations;
mod pool;
mod remote;
mod transport;

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bollard::query_parameters::StatsOptions;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

pub(super) use build::guest_for;
pub use build::{Build, build_image};
use container::{Aliases, REPOSITORY_LABEL};
use engine::{Engine, failed};
use image::Image;
pub(super) use pool::Pool;
pub(super) use remote::RemoteDocker;

use super::catalogue::{self, DEFAULT_CPUS};
use super::storage::{self, Storage};
use super::{Exec, Health, Layout, Metrics, Progress, Provider, Site, Spec};
use crate::error::{Error, Result};
use crate::model::{RunId, StoredPath, units};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub image: Option<String>,
    pub network: Option<String>,
    pub runtime: Option<String>,
    /// The image that compiles the guest for an engine of another system or processor.
    pub rust_image: Option<String>,
    /// Set once an engine has been found.
    pub engine: Option<String>,
    pub certificates: Option<StoredPath>,
    /// An address or a context, for the providers that may use another machine.
    pub host: Option<String>,
    pub pool_size: u32,
    pub pool_idle: Duration,
}

impl Options {
    pub fn has_network(&self) -> bool {
        self.network.as_ref().is_some_and(|name| name != "none")
    }

    pub fn is_customised(&self) -> bool {
        self.image.is_some() || self.network.is_some() || self.runtime.is_some()
    }
}

pub struct Docker {
    site: Site,
    options: super::Options,
    engine: Engine,
    /// The image and the guest, once prepared.
    ready: Option<(Image, Cow<'static, [u8]>)>,
}

/// The kernel's own count, in cgroup v2 or v1. The sandbox could lie, but only about why it failed.
const OOM_COUNTERS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

fn counts_an_oom_kill(counters: &str) -> bool {
    counters.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}

fn container_name(id: &RunId) -> String {
    format!("pcc-{id}")
}

impl Docker {
    pub async fn open(site: Site, options: super::Options) -> Result<Self> {
        let usual = Options { host: None, ..options.docker.clone() };
        Ok(Self::on(Engine::find(endpoint::chosen(&usual)?, false).await?, site, options))
    }

    fn on(engine: Engine, site: Site, mut options: super::Options) -> Self {
        options.docker.engine = Some(engine.address.clone());
        options.docker.certificates = engine.certificates.clone().map(StoredPath);
        Self { site, options, engine, ready: None }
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

    fn repository_label(&self) -> String {
        endpoint::hex_digest(self.site.runs_dir.as_os_str().as_bytes())[..16].to_owned()
    }

    fn cpus(&self) -> f64 {
        self.options.cpus.unwrap_or(DEFAULT_CPUS).min(self.engine.cpus())
    }

    /// An engine in a virtual machine can neither see nor run the user's own agent.
    fn host_agent(&self) -> Option<super::agent_files::AgentFiles<'_>> {
        self.options.agent_files().filter(|_| self.engine.shares_this_system())
    }

    /// "kata" also finds a runtime that is registered as "kata-runtime".
    fn settle_runtime(&mut self) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let known = self.engine.runtimes();
        let exact = known.iter().copied().find(|name| name == wanted);
        // A containerd shim needs no registering.
        let shim = || Some(wanted.as_str()).filter(|name| name.starts_with("io.containerd."));
        let variant =
            || known.iter().copied().find(|name| name.split(['-', '.']).any(|word| word == wanted));
        let runtime = exact.or_else(shim).or_else(variant).ok_or_else(|| {
            Error::environment(format!("{} has no runtime named {wanted:?}", self.engine.title))
                .hint(format!(
                    "install it and register it with the engine, or use one of: {}",
                    known.join(", ")
                ))
        })?;
        self.options.docker.runtime = Some(runtime.to_owned());
        Ok(())
    }

    /// Podman lists runtimes, accepts one, and then uses its default.
    async fn check_runtime(&self, container: &str) -> Result<()> {
        let Some(wanted) = &self.options.docker.runtime else { return Ok(()) };
        let made = self
            .engine
            .api
            .inspect_container(container, None)
            .await
            .map_err(failed("cannot inspect the container"))?;
        if made.host_config.and_then(|config| config.runtime).as_ref() == Some(wanted) {
            return Ok(());
        }
        Err(Error::environment(format!(
            "{} ignores the choice of the runtime {wanted}",
            self.engine.title
        ))
        .hint("make that the engine's default runtime, and leave out --runtime"))
    }

    async fn counted_an_oom_kill(&self, id: &RunId) -> Result<bool> {
        let (channel, mut counters) = (self.connect(id).await?, Vec::new());
        for file in OOM_COUNTERS {
            channel.read_file(Path::new(file), &mut counters, 4096).await?;
        }
        Ok(counts_an_oom_kill(&String::from_utf8_lossy(&counters)))
    }

    /// Nanoseconds of processor time so far, and bytes of memory.
    async fn sample(&self, id: &RunId) -> Result<(u64, u64)> {
        let once = Some(StatsOptions { stream: false, one_shot: true });
        let stats = self.engine.api.stats(&container_name(id), once).next().await;
        let stats =
            stats.transpose().map_err(failed("cannot measure the container"))?.unwrap_or_default();
        let memory = stats.memory_stats.unwrap_or_default();
        // As `docker stats` does, leave out cached files that the kernel can drop.
        let cached = ["total_inactive_file", "inactive_file"]
            .iter()
            .find_map(|key| memory.stats.as_ref()?.get(*key));
        let time = stats.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage).unwrap_or(0);
        Ok((time, memory.usage.unwrap_or(0).saturating_sub(*cached.unwrap_or(&0))))
    }
}

#[async_trait]
impl Provider for Docker {
    fn name(&self) -> &'static str {
        catalogue::DOCKER
    }

    fn describe(&self) -> String {
        let memory = units::size(self.options.memory);
        format!("{}, {memory} of memory, {} CPUs", self.whereabouts(), self.cpus())
    }

    fn options(&self) -> &super::Options {
        &self.options
    }

    async fn prepare(&mut self, progress: Progress<'_>) -> Result<()> {
        self.security_options()?;
        self.settle_runtime()?;
        if let Some(network) = self.options.docker.network.as_ref().filter(|name| *name != "none") {
            progress(format!(
                "the container joins the Docker network {network}, which no allowlist covers"
            ));
        }
        if !self.engine.can_limit_memory() || !self.engine.can_limit_cpus() {
            progress(format!(
                "{} cannot apply every limit; it needs cgroup v2 for that",
                self.engine.title
            ));
        }
        let image =
            image::resolve(&self.engine, self.options.docker.image.as_deref(), progress).await?;
        let guest =
            build::guest(&self.engine, self.options.docker.rust_image.as_deref(), progress).await?;
        self.options.docker.image = Some(image.name.clone());
        self.ready = Some((image, guest));
        Ok(())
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
        Storage::new(&self.site, &spec.id).prepare(
            &self.layout(spec),
            self.engine.user().0,
            self.guest()?,
            self.host_agent(),
        )?;
        let (name, mut aliases) = (container_name(&spec.id), Aliases::default());
        self.make(&name, self.container(spec, &mut aliases)?).await?;
        self.start(&name).await
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        // The engine takes only text. The guest takes any bytes.
        match argv.iter().map(|arg| arg.to_str().map(str::to_owned)).collect() {
            Some(texts) => self.enter(&container_name(id), None, texts).await,
            None => Ok(self.connect(id).await?.into_exec(argv)),
        }
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        self.health_of(&container_name(id)).await
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        self.has_had_an_oom_kill(&container_name(id)).await
            || matches!(
                timeout(Duration::from_secs(10), self.counted_an_oom_kill(id)).await,
                Ok(Ok(true))
            )
    }

    async fn metrics(&self, id: &RunId) -> Result<Metrics> {
        let ((before, _), start) = (self.sample(id).await?, Instant::now());
        sleep(Duration::from_millis(250)).await;
        let (after, memory_bytes) = self.sample(id).await?;
        let cpu_percent =
            100.0 * after.saturating_sub(before) as f64 / start.elapsed().as_nanos() as f64;
        Ok(Metrics { cpu_percent, memory_bytes })
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        self.runs_labelled(REPOSITORY_LABEL, &self.repository_label()).await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.remove(&container_name(id)).await
    }
}
