//! The [`Backend`] trait, which is the little that a remote provider has to implement. `remote::Remote` makes a
//! whole provider of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::RunId;
use pcc_core::error::Error;
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::exec::Exec;
use crate::provider::{Metrics, ServiceState, Spec};
use crate::upload::Upload;

/// The label that names a sandbox's run.
pub const RUN_LABEL: &str = "git-pcc.run";
/// The label that names a sandbox's site, which is one repository on one machine.
pub const SITE_LABEL: &str = "git-pcc.site";

/// The result of a backend's operation. A permanent failure is a refusal, which trying again will not change.
pub type BackendResult<T> = Result<T, Failure>;

/// Identifies one sandbox at its provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handle {
    pub run: RunId,
    /// The name or id by which the provider knows the sandbox.
    pub name: String,
}

impl Handle {
    /// Returns the handle of a run's sandbox at a provider that lets git-pcc choose the name.
    pub fn named_after(run: &RunId) -> Self {
        Self { run: run.clone(), name: format!("pcc-{run}") }
    }
}

/// One page of a provider's list of sandboxes.
#[derive(Default)]
pub struct Page {
    pub sandboxes: Vec<Handle>,
    pub next_cursor: Option<String>,
}

/// Fetches every page of a list. It stops at a cursor that is absent or empty, or that it has seen before.
pub async fn fetch_all_pages<F>(
    fetch_page: impl Fn(Option<String>) -> F,
) -> BackendResult<Vec<Handle>>
where
    F: Future<Output = BackendResult<Page>>,
{
    let mut sandboxes = Vec::new();
    let mut seen_cursors = HashSet::new();
    let mut cursor = None;
    loop {
        let page = fetch_page(cursor).await?;
        sandboxes.extend(page.sandboxes);
        let Some(next) = page.next_cursor else { return Ok(sandboxes) };
        let is_new = seen_cursors.insert(next.clone());
        if next.is_empty() || !is_new {
            return Ok(sandboxes);
        }
        cursor = Some(next);
    }
}

/// The state of a sandbox, as its provider reports it.
pub enum SandboxState {
    /// The sandbox is starting. The text says what it is waiting for, if that is worth telling the user.
    Starting(Option<String>),
    Running,
    Paused,
    /// Its processes have ended, and waking it brings back its files.
    Stopped,
    /// It is still listed, but its files are out of reach for good.
    Dead(Error),
    Gone,
}

/// A connection that must fail from inside a new sandbox, to prove that its network is closed.
#[cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only Kubernetes needs one"))]
pub struct IsolationProbe {
    /// The address to try. Without one, the guest tries the API of the cluster that it runs in.
    pub address: Option<String>,
    pub error_if_reachable: Error,
}

/// A service that creates sandboxes and runs commands in them.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Describes the service and the image in a few words.
    fn describe(&self) -> String;

    /// Returns the options, with the service's address filled in so that another process reaches the same one.
    fn options(&self) -> &Options;

    /// Returns the API key, for a provider at which the key alone decides whose sandboxes are seen.
    fn api_key(&self) -> Option<&SecretString> {
        None
    }

    /// Checks that sandboxes can be created, without creating one.
    async fn make_ready(&mut self) -> BackendResult<()>;

    /// Returns the folder for everything that git-pcc puts in a sandbox. The default is writable in usual images.
    fn folder(&self, _run: &RunId) -> PathBuf {
        "/var/tmp/pcc".into()
    }

    /// Creates a sandbox, and need not wait until it runs. Its processes must stop by themselves after `lease`,
    /// and its files must outlast them. A permanent failure means that no sandbox was created.
    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle>;

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState>;

    /// Starts a command. Closing its stdin need not reach the command, which may also outlive the result.
    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec>;

    /// See [`crate::Provider::start_image_services`].
    async fn start_image_services(&self, _sandbox: &Handle) -> BackendResult<()> {
        Ok(())
    }

    async fn service_state(
        &self,
        _sandbox: &Handle,
        _service: &str,
    ) -> BackendResult<ServiceState> {
        Ok(ServiceState::default())
    }

    /// Lists this site's sandboxes.
    async fn list(&self) -> BackendResult<Vec<Handle>>;

    /// Looks for a sandbox whose creation was never confirmed.
    async fn find(&self, run: &RunId) -> BackendResult<Option<Handle>> {
        Ok(self.list().await?.into_iter().find(|sandbox| sandbox.run == *run))
    }

    /// Deletes a sandbox. It is not an error if the sandbox is gone.
    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()>;

    /// Deletes the network policy of a sandbox that is gone, if the provider keeps that separately.
    async fn delete_network_policy(&self, _run: &RunId) -> BackendResult<()> {
        Ok(())
    }

    /// Deletes the keys that the provider held for a walk-away run.
    async fn delete_keys(&self, _run: &RunId) -> BackendResult<()> {
        Ok(())
    }

    /// Deletes the volume that held the files of a sandbox that is gone.
    async fn delete_volume(&self, _run: &RunId) -> BackendResult<()> {
        Ok(())
    }

    /// Returns how long after its deadline a sandbox's files are deleted, if they ever are.
    fn file_retention(&self) -> Option<Duration> {
        None
    }

    /// Returns how long the sandbox ran, if it can stop by itself before its deadline and has stopped.
    async fn running_time(&self, _sandbox: &Handle) -> BackendResult<Option<Duration>> {
        Ok(None)
    }

    /// Stops the sandbox and keeps its files, for a provider that bills for it and cannot pause it.
    async fn stop(&self, _sandbox: &Handle) -> BackendResult<()> {
        Ok(())
    }

    /// Removes what belongs to no run and is of no more use.
    async fn remove_unused_resources(&self) -> BackendResult<()> {
        Ok(())
    }

    /// Returns the test for a new sandbox's network, for a provider whose isolation cannot be taken for granted.
    fn isolation_probe(&self) -> Option<IsolationProbe> {
        None
    }

    /// Uploads a file through the provider's own API. Returning `None` leaves the upload to the channel.
    async fn upload(&self, _sandbox: &Handle, _file: &Upload<'_>) -> Option<BackendResult<()>> {
        None
    }

    /// Asks the provider what a sandbox is using. Returning `None` leaves the measuring to the guest.
    async fn metrics(&self, _sandbox: &Handle) -> BackendResult<Option<Metrics>> {
        Ok(None)
    }

    async fn ran_out_of_memory(&self, _sandbox: &Handle) -> bool {
        false
    }

    /// Sets the sandbox's deadline to `lease` from now.
    async fn renew(&self, _sandbox: &Handle, _lease: Duration) -> BackendResult<()> {
        let error = Error::usage("this provider fixes a sandbox's deadline when it starts")
            .hint("let the run end, then continue it with `git pcc sandbox resume NAME`");
        Err(Failure::permanent(error))
    }

    async fn pause(&self, _sandbox: &Handle) -> BackendResult<()> {
        let error = Error::usage("this provider cannot pause a sandbox").hint(
            "`git pcc sandbox kill NAME` keeps the work, and `sandbox resume` goes on with it",
        );
        Err(Failure::permanent(error))
    }

    /// Starts a paused or stopped sandbox again.
    async fn wake(&self, _sandbox: &Handle, _lease: Duration) -> BackendResult<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn paging_ends_at_no_cursor_an_empty_one_or_one_that_came_before() {
        for last in [None, Some(""), Some("a")] {
            let cursors = std::cell::RefCell::new([Some("a"), Some("b"), last].into_iter());
            let page = |_| async {
                let next = cursors.borrow_mut().next().expect("it asked for a page too many");
                let sandboxes = vec![Handle::named_after(&RunId::random())];
                Ok(Page { sandboxes, next_cursor: next.map(str::to_owned) })
            };
            assert_eq!(fetch_all_pages(page).now_or_never().unwrap().unwrap().len(), 3);
        }
    }
}
