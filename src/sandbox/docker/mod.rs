//! The `docker` provider: a hardened container on a local Docker or Podman engine, through its API alone.

mod build;
mod container;
mod endpoint;
mod engine;
mod image;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bollard::container::LogOutput;
use bollard::errors::Error as ApiError;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, RemoveContainerOptions, StatsOptions,
};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

pub use build::{Build, build_image};
use container::{Aliases, REPOSITORY_LABEL, RUN_LABEL};
use engine::{Engine, failed, found};
use image::Image;

use super::storage::{self, Storage};
use super::{Exec, Health, Layout, Metrics, Progress, Provider, Site, Spec};
use crate::error::{Error, Result};
use crate::model::{RunId, units};

pub const NAME: &str = "docker";
const DEFAULT_CPUS: f64 = 2.0;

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
}

impl Options {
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

fn container_name(id: &RunId) -> String {
    format!("pcc-{id}")
}

fn filter(kind: &str, value: String) -> (String, Vec<String>) {
    (kind.to_owned(), vec![value])
}

impl Docker {
    pub async fn open(site: Site, mut options: super::Options) -> Result<Self> {
        let engine = Engine::find(options.docker.engine.as_deref()).await?;
        options.docker.engine = Some(engine.address.clone());
        Ok(Self { site, options, engine, ready: None })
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

    /// The kernel's own count, in cgroup v2 or v1. The sandbox could lie, but only about why it failed.
    async fn counted_an_oom_kill(&self, id: &RunId) -> Result<bool> {
        let (channel, mut counters) = (self.connect(id).await?, Vec::new());
        for file in ["memory.events", "memory/memory.oom_control"] {
            channel.read_file(&Path::new("/sys/fs/cgroup").join(file), &mut counters, 4096).await?;
        }
        Ok(String::from_utf8_lossy(&counters)
            .lines()
            .any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0")))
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
        NAME
    }

    fn describe(&self) -> String {
        let image = self
            .ready
            .as_ref()
            .map(|(image, _)| format!(", {}", image.title()))
            .unwrap_or_default();
        let runtime = self
            .options
            .docker
            .runtime
            .as_ref()
            .map(|name| format!(", runtime {name}"))
            .unwrap_or_default();
        let (title, address, memory) =
            (&self.engine.title, &self.engine.address, units::size(self.options.memory));
        format!("{title} at {address}{image}{runtime}, {memory} of memory, {} CPUs", self.cpus())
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
        self.network() != "none"
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let (image, guest) = self
            .ready
            .as_ref()
            .ok_or_else(|| Error::environment("the image has not been prepared"))?;
        Storage::new(&self.site, &spec.id).prepare(
            &self.layout(spec),
            self.engine.user().0,
            guest,
            self.host_agent(),
        )?;
        let (name, mut aliases) = (container_name(&spec.id), Aliases::default());
        let body = self.container(spec, image, &mut aliases)?;
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        let refused = |error| {
            let error = failed("cannot start the container")(error);
            match ["source path does not exist", "Mounts denied"]
                .iter()
                .any(|text| error.message.contains(text))
            {
                true => error.hint(
                    "share the repository's folder with the engine, or use --provider native",
                ),
                false => error.hint("check the Docker options, or run `git pcc doctor`"),
            }
        };
        self.engine.api.create_container(Some(options), body).await.map_err(refused)?;
        self.check_runtime(&name).await?;
        tracing::debug!(name, "start the container");
        self.engine.api.start_container(&name, None).await.map_err(refused)
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        let cmd = argv.iter().map(|arg| arg.to_str().map(str::to_owned)).collect::<Option<_>>();
        // The engine takes only text. The guest takes any bytes.
        let Some(cmd) = cmd else { return Ok(self.connect(id).await?.into_exec(argv)) };
        let on = Some(true);
        let config = ExecConfig {
            cmd: Some(cmd),
            attach_stdin: on,
            attach_stdout: on,
            attach_stderr: on,
            ..Default::default()
        };
        tracing::debug!(?argv, "enter the container");
        let api = self.engine.api.clone();
        let exec = api
            .create_exec(&container_name(id), config)
            .await
            .map_err(failed("cannot enter the container"))?
            .id;
        let started =
            api.start_exec(&exec, None).await.map_err(failed("cannot enter the container"))?;
        let StartExecResults::Attached { mut output, input } = started else {
            return Err(Error::environment("the engine did not attach to the command"));
        };
        let ((stdout, mut to_stdout), (stderr, mut to_stderr)) =
            (tokio::io::duplex(1 << 17), tokio::io::duplex(1 << 14));
        let copying = tokio::spawn(async move {
            while let Some(Ok(piece)) = output.next().await {
                let sink = if matches!(piece, LogOutput::StdErr { .. }) {
                    &mut to_stderr
                } else {
                    &mut to_stdout
                };
                let _ = sink.write_all(&piece.into_bytes()).await;
            }
        });
        let status = Box::pin(async move {
            let _ = copying.await;
            loop {
                let state = api
                    .inspect_exec(&exec)
                    .await
                    .map_err(failed("cannot get the command's status"))?;
                match (state.running, state.exit_code) {
                    (Some(false), Some(code)) => return Ok(code as i32),
                    _ => sleep(Duration::from_millis(20)).await,
                }
            }
        });
        Ok(Exec { stdin: input, stdout: Box::pin(stdout), stderr: Box::pin(stderr), status })
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        let container = found(self.engine.api.inspect_container(&container_name(id), None).await);
        Ok(
            match container
                .map_err(failed("cannot inspect the container"))?
                .and_then(|container| container.state)
            {
                None => Health::Gone,
                Some(state) if state.paused == Some(true) => Health::Paused,
                Some(state) if state.running == Some(true) => Health::Healthy,
                Some(_) => Health::Stopped,
            },
        )
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        let container = self.engine.api.inspect_container(&container_name(id), None).await;
        if container.is_ok_and(|container| {
            container.state.is_some_and(|state| state.oom_killed == Some(true))
        }) {
            return true;
        }
        // Older engines set that flag only when the first process dies.
        matches!(timeout(Duration::from_secs(10), self.counted_an_oom_kill(id)).await, Ok(Ok(true)))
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
        let filters = HashMap::from([filter(
            "label",
            format!("{REPOSITORY_LABEL}={}", self.repository_label()),
        )]);
        let options =
            ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        let containers = self
            .engine
            .api
            .list_containers(Some(options))
            .await
            .map_err(failed("cannot list containers"))?;
        Ok(containers
            .iter()
            .filter_map(|container| RunId::parse(container.labels.as_ref()?.get(RUN_LABEL)?).ok())
            .collect())
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        let mut attempts = 0..300;
        loop {
            let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
            match found(self.engine.api.remove_container(&container_name(id), Some(options)).await)
            {
                // Another request is removing it. Wait for that.
                Err(ApiError::DockerResponseServerError { status_code: 409, .. })
                    if attempts.next().is_some() =>
                {
                    sleep(Duration::from_millis(100)).await;
                }
                result => return result.map(drop).map_err(failed("cannot remove the container")),
            }
        }
    }
}
