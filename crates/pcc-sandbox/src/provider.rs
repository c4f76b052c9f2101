//! The [`Provider`] trait, which every kind of sandbox implements, and the values that its methods take and return.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::error::{Error, Result};
use pcc_core::sandbox_options::Options;
use pcc_core::{ProviderKind, RunId};
use serde::Serialize;

use crate::catalogue::{self, Capabilities};
use crate::channel::{Channel, Running};
use crate::egress::Egress;
use crate::events::EventSender;
use crate::exec::Exec;
use crate::files;
use crate::wire::{Entry, Program};

/// Where the guest is in a sandbox whose folders are mounted from the host.
pub(crate) const GUEST_PATH: &str = "/pcc/kit/guest";

/// A sandbox that can be paused pauses itself this long after its supervisor was last heard from.
pub const LEASE: Duration = Duration::from_secs(15 * 60);

/// The repository that a provider works for.
#[derive(Clone, Debug, Default)]
pub struct RepoScope {
    /// The folder that holds one folder for each sandbox, named by its run's id.
    pub runs_dir: PathBuf,
    /// Folders that a sandbox must not see, even if they lie inside a shared one.
    pub hidden_folders: Vec<PathBuf>,
    /// A folder outside the repository, for the workspaces of sandboxes that see the host's own paths.
    pub outside_dir: PathBuf,
    /// The folder that holds the records of remote sandboxes.
    pub records_dir: PathBuf,
    /// Where the provider reports its progress.
    pub events: EventSender,
}

/// A description of the sandbox that one run needs.
#[derive(Clone, Debug)]
pub struct Spec {
    pub id: RunId,
    /// The title that the provider's own listings show.
    pub title: String,
    /// The host's git object folders that must be readable inside.
    pub host_object_dirs: Vec<PathBuf>,
    /// How long the sandbox runs before it stops by itself.
    pub lifetime: Duration,
    /// The loopback ports that must be reachable, for a sandbox that shares the host's loopback.
    #[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only Seatbelt shares it"))]
    pub ports: Vec<u16>,
    /// What the sandbox may reach by itself. It is empty unless the run has walked away.
    pub egress: Egress,
}

/// A sandbox's paths, as seen from inside. The workspace's `.git` already points to `git_dir`.
#[derive(Clone, Debug)]
pub struct Layout {
    pub workspace: PathBuf,
    pub git_dir: PathBuf,
    pub home: PathBuf,
    /// A folder that can hold a socket, unlike one that an engine shares from another system.
    pub tmp: PathBuf,
    pub guest: PathBuf,
    /// The paths of the folders in [`Spec::host_object_dirs`], in the same order.
    pub host_object_dirs: Vec<PathBuf>,
    /// The sandbox has no namespaces, so its paths and its loopback are the host's own.
    pub uses_host_paths: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    Paused,
    Stopped,
    Gone,
}

/// How a service is doing.
#[derive(Clone, Debug, Default)]
pub struct ServiceState {
    /// Why it does not run, if it has failed.
    pub failure: Option<String>,
    /// The end of its output, as far as that is known. It is not yet safe to print.
    pub log: String,
}

/// The resources that a sandbox is using.
#[derive(Clone, Copy, Debug)]
pub struct Metrics {
    /// The processor load, where 100 is one whole core.
    pub cpu_percent: f64,
    pub memory_bytes: u64,
}

/// Why a sandbox's files are out of reach for good.
#[derive(Clone, Debug)]
pub enum SandboxLoss {
    /// The provider no longer has the sandbox.
    Vanished(ProviderKind),
    /// The provider still lists the sandbox, but cannot run it again.
    Dead(Error),
}

impl SandboxLoss {
    pub fn into_error(self) -> Error {
        match self {
            Self::Vanished(kind) => {
                Error::usage(format!("the sandbox has vanished: {kind} no longer has it"))
            }
            Self::Dead(cause) => cause,
        }
    }
}

/// How a job ended. A job is a program that runs in a sandbox with no host attached.
#[derive(Debug, PartialEq)]
pub enum JobEnd {
    Exited(i32),
    /// The program could not be started, for this reason.
    FailedToStart(String),
    Timeout,
    Stopped,
}

/// A place where sandboxes run.
///
/// Every method can be called on every provider. Where a provider lacks a feature, a question has its neutral
/// answer, upkeep does nothing, and a request is an error.
#[async_trait]
pub trait Provider: Send + Sync {
    // What the provider is.

    fn kind(&self) -> ProviderKind;

    fn capabilities(&self) -> Capabilities {
        catalogue::capabilities(self.kind())
    }

    /// Describes the engine, the image and the limits in a few words.
    fn describe(&self) -> String;

    /// Describes the service and the image that sandboxes are made from, if they do not share the host's files.
    /// Two providers of one kind with the same description give sandboxes with the same tools.
    fn describe_backend(&self) -> Option<String> {
        None
    }

    /// Returns the options, with the choices that the user left open filled in.
    fn options(&self) -> &Options;

    /// Gets everything ready that [`Self::create`] needs, or says what is missing. Creates no sandbox.
    async fn make_ready(&mut self) -> Result<()>;

    /// Returns whether the agent is sure to be missing inside a sandbox.
    fn lacks_agent(&self) -> bool;

    /// Returns the id of the prepared image's contents, if the provider can tell.
    fn image_id(&self) -> Option<&str> {
        None
    }

    /// Returns whether the user gave the sandboxes a network, so that they need no proxy.
    fn has_network(&self) -> bool {
        false
    }

    fn layout(&self, spec: &Spec) -> Layout;

    /// Returns how long a sandbox runs on without a supervisor, if that is less than its whole lifetime.
    fn lease(&self) -> Option<Duration> {
        None
    }

    /// Returns how long after its deadline a sandbox's files are deleted, if they ever are.
    fn file_retention(&self) -> Option<Duration> {
        None
    }

    // The life of a sandbox.

    async fn create(&self, spec: &Spec) -> Result<()>;

    /// Supplies the agent of this name if the image lacks it, and it is not mounted from the host either.
    async fn install_agent_if_missing(
        &self,
        _id: &RunId,
        _channel: &Channel,
        _agent: &str,
    ) -> Result<()> {
        Ok(())
    }

    /// Starts those services of [`Options::image_services`] that did not start with the sandbox. They end with it.
    async fn start_image_services(&self, _id: &RunId) -> Result<()> {
        Ok(())
    }

    /// Returns how the container of such a service is doing.
    async fn service_state(&self, _id: &RunId, _service: &str) -> Result<ServiceState> {
        Ok(ServiceState::default())
    }

    /// Ends every process in the sandbox, and has it running again with the same files.
    async fn restart(&self, spec: &Spec) -> Result<()> {
        self.destroy(&spec.id).await?;
        self.create(spec).await
    }

    /// Makes the sandbox cost as little as it can while its files are still needed.
    async fn shelve(&self, id: &RunId) -> Result<()> {
        self.destroy(id).await
    }

    /// Pauses the sandbox for the user. Its supervisor then leaves it paused.
    async fn pause(&self, _id: &RunId) -> Result<()> {
        Err(cannot_pause_or_extend(self.kind()))
    }

    /// Undoes [`Self::pause`], and gives the sandbox a new [`LEASE`]. Does nothing to a sandbox that is running.
    async fn unpause(&self, _id: &RunId) -> Result<()> {
        Err(cannot_pause_or_extend(self.kind()))
    }

    /// Lets the sandbox live for this long from now.
    async fn extend(&self, _id: &RunId, _lifetime: Duration) -> Result<()> {
        Err(cannot_pause_or_extend(self.kind()))
    }

    /// Makes the files that a paused or stopped sandbox holds reachable for `lifetime`, with a fresh guest, since
    /// what ran there may have damaged the old one. A provider that shares the host's files does nothing.
    async fn revive(&self, _id: &RunId, _lifetime: Duration) -> Result<()> {
        Ok(())
    }

    /// Ends every process in the sandbox and removes it. It is not an error if the sandbox is gone. The caller
    /// removes the files in the run's folder.
    async fn destroy(&self, id: &RunId) -> Result<()>;

    /// Removes what belongs to no run and is of no more use, such as a pool's empty containers.
    async fn remove_unused_resources(&self) -> Result<()> {
        Ok(())
    }

    // The state of a sandbox.

    /// Lists this repository's sandboxes that have not been destroyed.
    async fn list(&self) -> Result<Vec<RunId>>;

    async fn health(&self, id: &RunId) -> Result<Health>;

    async fn metrics(&self, id: &RunId) -> Result<Metrics>;

    /// Returns whether a process in the sandbox has been killed for exceeding the memory limit.
    async fn ran_out_of_memory(&self, id: &RunId) -> bool;

    fn is_paused_by_user(&self, _id: &RunId) -> bool {
        false
    }

    /// Returns why the sandbox's files are out of reach for good, if they are known to be.
    async fn check_for_loss(&self, _id: &RunId) -> Option<SandboxLoss> {
        None
    }

    /// Returns how long the sandbox ran before it stopped by itself, if the provider can tell.
    async fn running_time(&self, _id: &RunId) -> Result<Option<Duration>> {
        Ok(None)
    }

    // Programs in a sandbox.

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec>;

    /// Starts a guest. When the channel ends, the guest kills whatever it started.
    async fn connect(&self, id: &RunId) -> Result<Channel> {
        Channel::over_exec(self.exec(id, &[GUEST_PATH.into(), "serve".into()]).await?).await
    }

    /// Like [`Self::connect`], but a remote guest waits for a lost connection for as long as the sandbox lives.
    async fn connect_for_the_run(&self, id: &RunId) -> Result<Channel> {
        self.connect(id).await
    }

    /// Returns why the provider gave up reconnecting a channel, if it has.
    fn connection_error(&self) -> Option<Error> {
        None
    }

    // Jobs, for providers that support walk-away runs.

    /// Starts the sandbox's one job, which reads `input` and is stopped after `timeout`.
    async fn start_job(
        &self,
        _id: &RunId,
        _program: Program,
        _input: &[u8],
        _timeout: Duration,
    ) -> Result<()> {
        Err(cannot_run_jobs())
    }

    /// Returns whether the job is running. Wakes nothing, so it is false once the sandbox has reached its deadline.
    async fn is_job_running(&self, _id: &RunId) -> Result<bool> {
        Ok(false)
    }

    /// Starts a program that gives the job's outputs from their start, and that ends when the job has.
    fn stream_job_output(&self, _id: &RunId, _channel: &Channel) -> Result<Running> {
        Err(cannot_run_jobs())
    }

    async fn stop_job(&self, _id: &RunId, _channel: &Channel) -> Result<()> {
        Err(cannot_run_jobs())
    }

    /// Returns how long the job took and how it ended, or `None` if it was killed before it could record that.
    async fn job_end(&self, _id: &RunId, _channel: &Channel) -> Result<Option<(Duration, JobEnd)>> {
        Err(cannot_run_jobs())
    }

    // Files in a sandbox.

    /// Copies a host file in, and creates its folders. `label` names it on a progress bar.
    async fn upload(&self, id: &RunId, from: &Path, to: &Path, _label: &str) -> Result<()> {
        files::upload(&self.connect(id).await?, from, to).await
    }

    /// Copies files that lie under `root` to the same relative places under `to`. Overwrites nothing.
    async fn download(
        &self,
        id: &RunId,
        root: &Path,
        entries: &[Entry],
        to: &Path,
    ) -> Result<usize> {
        files::download(&self.connect(id).await?, root, entries, to).await
    }

    /// Lists what lies up to `depth` levels below a folder, sorted by path. Follows no links.
    async fn list_files(&self, id: &RunId, dir: &Path, depth: u32) -> Result<Vec<Entry>> {
        let mut entries = self.connect(id).await?.walk(dir, depth).await?;
        entries.retain(|entry| !entry.path.as_os_str().is_empty());
        Ok(entries)
    }

    async fn stat(&self, id: &RunId, path: &Path) -> Result<Option<Entry>> {
        Ok(self.connect(id).await?.walk(path, 0).await?.pop())
    }

    /// Lists what matches any of the patterns, or lies in a folder that does.
    async fn glob(&self, id: &RunId, root: &Path, patterns: &[OsString]) -> Result<Vec<Entry>> {
        let matches = files::path_matcher(patterns)?;
        let mut entries = self.list_files(id, root, u32::MAX).await?;
        entries.retain(|entry| matches(&entry.path));
        Ok(entries)
    }
}

fn cannot_pause_or_extend(kind: ProviderKind) -> Error {
    Error::usage(format!("the {kind} provider cannot pause or extend a run"))
}

fn cannot_run_jobs() -> Error {
    Error::environment("this provider runs on this machine")
}
