//! Sandboxes: the [`Provider`] trait, its implementations, and the channel to the guest inside one.
//! Knows nothing of sessions or the store, and never runs anything unconfined.

mod address;
mod agent_files;
#[path = "../guest/backlog.rs"]
mod backlog;
pub mod catalogue;
mod channel;
#[cfg(test)]
mod contract;
pub mod docker;
mod files;
mod host_view;
pub mod invariants;
mod native;
mod notes;
pub mod registry;
pub mod remote;
pub mod selection;
mod storage;
mod stream;
#[allow(dead_code, reason = "the guest uses the other half")]
#[path = "../guest/wire.rs"]
mod wire;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use pcc_core::RunId;
use pcc_core::error::Result;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};

pub use channel::{Channel, Running};
pub use files::matcher;
pub use notes::Notes;
pub use pcc_core::sandbox_options::Options;
pub use storage::workspace_on_host;
pub use stream::Stream;
pub use wire::{Entry, Program, TerminalSize};

/// The guest, built for this machine's system and processor.
const GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

/// Told about slow steps, such as a pull, one line at a time.
pub type Progress<'a> = &'a (dyn Fn(String) + Sync);

/// The repository that a provider works for.
#[derive(Clone, Debug, Default)]
pub struct RepoScope {
    /// Holds a folder for each sandbox, named by its id.
    pub runs_dir: PathBuf,
    /// Folders that must stay unseen even if they lie inside a shared one.
    pub private: Vec<PathBuf>,
    /// Holds the records of remote sandboxes.
    pub records: PathBuf,
    pub notes: Notes,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub id: RunId,
    /// Shown in the provider's own listings.
    pub title: String,
    /// The host's object folders, to be readable inside.
    pub borrowed: Vec<PathBuf>,
    /// After this the sandbox stops by itself.
    pub lifetime: Duration,
    /// The loopback ports that must be reachable, for a sandbox that shares the host's loopback.
    #[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only Seatbelt shares it"))]
    pub ports: Vec<u16>,
    /// Empty but for a run that is walked away from.
    pub egress: remote::Egress,
}

/// Where things are, as seen from inside. The workspace's `.git` already points to `git_dir`.
#[derive(Clone, Debug)]
pub struct Layout {
    pub workspace: PathBuf,
    pub git_dir: PathBuf,
    pub home: PathBuf,
    /// Can hold a socket, which a folder that an engine shares from another system cannot.
    pub tmp: PathBuf,
    pub guest: PathBuf,
    /// In the order of [`Spec::borrowed`].
    pub borrowed: Vec<PathBuf>,
    /// It has no namespaces, so its paths and its loopback are the host's own.
    pub sees_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    Paused,
    Stopped,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Metrics {
    /// 100 is one core.
    pub cpu_percent: f64,
    pub memory_bytes: u64,
}

/// A command that runs in a sandbox. Both outputs must be read, or it may block.
pub struct Exec {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
    pub stderr: Pin<Box<dyn AsyncRead + Send>>,
    pub status: BoxFuture<'static, Result<i32>>,
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> &'static str;

    /// The engine, image and limits, in a few words.
    fn describe(&self) -> String;

    /// The options with each open choice settled.
    fn options(&self) -> &Options;

    /// Gets everything ready that [`Self::create`] needs, or says what is missing. Makes no sandbox.
    async fn prepare(&mut self, progress: Progress<'_>) -> Result<()>;

    /// Whether the agent is sure to be absent inside.
    fn lacks_agent(&self) -> bool;

    /// What identifies the contents of the prepared image, where the provider can tell.
    fn image_id(&self) -> Option<&str> {
        None
    }

    /// Whether the user gave its sandboxes a network, so that they need no proxy.
    fn has_network(&self) -> bool {
        false
    }

    fn layout(&self, spec: &Spec) -> Layout;

    /// Set for a provider that keeps a sandbox's files itself, so that destroying the sandbox destroys them.
    fn as_remote(&self) -> Option<&remote::Remote> {
        None
    }

    async fn create(&self, spec: &Spec) -> Result<()>;

    /// Ends every process in the sandbox, and has it running again with the same files.
    async fn restart(&self, spec: &Spec) -> Result<()> {
        self.destroy(&spec.id).await?;
        self.create(spec).await
    }

    /// Lets the sandbox cost as little as it can while its files are still needed.
    async fn shelve(&self, id: &RunId) -> Result<()> {
        self.destroy(id).await
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec>;

    async fn health(&self, id: &RunId) -> Result<Health>;

    /// Whether a process in it has been killed for passing the memory limit.
    async fn ran_out_of_memory(&self, id: &RunId) -> bool;

    async fn metrics(&self, id: &RunId) -> Result<Metrics>;

    /// This site's sandboxes that have not been destroyed.
    async fn list(&self) -> Result<Vec<RunId>>;

    /// Ends every process in the sandbox and removes it; not an error if it is gone. Files in the run's
    /// folder are the caller's to remove.
    async fn destroy(&self, id: &RunId) -> Result<()>;

    /// Starts a guest. When the channel ends, the guest kills whatever it started.
    async fn connect(&self, id: &RunId) -> Result<Channel> {
        Channel::over_exec(self.exec(id, &[storage::GUEST_PATH.into(), "serve".into()]).await?)
            .await
    }

    /// The same, but a remote guest waits for a lost connection for as long as the sandbox lives.
    async fn connect_for_the_run(&self, id: &RunId) -> Result<Channel> {
        self.connect(id).await
    }

    /// Copies a host file in, making its folders. `what` names it on a progress bar.
    async fn upload(&self, id: &RunId, from: &Path, to: &Path, _what: &str) -> Result<()> {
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

    /// What lies up to `depth` levels below a folder, sorted by path. Follows no links.
    async fn list_files(&self, id: &RunId, dir: &Path, depth: u32) -> Result<Vec<Entry>> {
        let mut entries = self.connect(id).await?.walk(dir, depth).await?;
        entries.retain(|entry| !entry.path.as_os_str().is_empty());
        Ok(entries)
    }

    async fn stat(&self, id: &RunId, path: &Path) -> Result<Option<Entry>> {
        Ok(self.connect(id).await?.walk(path, 0).await?.pop())
    }

    /// What matches any of the patterns, or lies in a folder that does.
    async fn glob(&self, id: &RunId, root: &Path, patterns: &[OsString]) -> Result<Vec<Entry>> {
        let matches = matcher(patterns)?;
        let mut entries = self.list_files(id, root, u32::MAX).await?;
        entries.retain(|entry| matches(&entry.path));
        Ok(entries)
    }
}
