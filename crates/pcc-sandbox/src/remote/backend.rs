//! The little that a remote provider has to do. [`super::Remote`] makes a whole provider of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::upload::Upload;
use crate::{Exec, Metrics, Options, Spec};

/// The labels on each sandbox. The site is the repository on this machine.
pub const RUN_LABEL: &str = "git-pcc.run";
pub const SITE_LABEL: &str = "git-pcc.site";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handle {
    pub run: RunId,
    /// What the provider knows the sandbox by.
    pub name: String,
}

impl Handle {
    /// For a provider that lets us choose.
    pub fn named_after(run: &RunId) -> Self {
        Self { run: run.clone(), name: format!("pcc-{run}") }
    }
}

/// Some sandboxes, and the cursor of the next page.
pub type Page = (Vec<Handle>, Option<String>);

/// Ends at a cursor that is absent or empty, or that would go round in a circle.
pub async fn all_pages<F>(page: impl Fn(Option<String>) -> F) -> Result<Vec<Handle>>
where
    F: Future<Output = Result<Page>>,
{
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut cursor = None;
    loop {
        let (more, next) = page(cursor).await?;
        found.extend(more);
        cursor = next.filter(|it| !it.is_empty() && seen.insert(it.clone()));
        if cursor.is_none() {
            return Ok(found);
        }
    }
}

pub enum SandboxState {
    /// With what it waits for, if that is worth saying.
    Starting(Option<String>),
    Running,
    Paused,
    /// Its processes have ended, and waking it brings back its files.
    Stopped,
    /// It is still listed, but its files are out of reach for good.
    Dead(Error),
    Gone,
}

/// An error of the kind `Usage` is a refusal, which trying again will not change.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The place and the image, in a few words.
    fn describe(&self) -> String;

    /// With the place settled, so that another process reaches the same one.
    fn options(&self) -> &Options;

    /// For a provider at which the key alone decides whose sandboxes are seen.
    fn key(&self) -> Option<&SecretString> {
        None
    }

    /// Proves that sandboxes can be made, without making one.
    async fn make_ready(&mut self) -> Result<()>;

    /// Holds all that git-pcc puts in the sandbox. The default is writable in any usual image.
    fn folder(&self, _run: &RunId) -> PathBuf {
        "/var/tmp/pcc".into()
    }

    /// Need not wait until it runs. Its processes must stop by themselves after `lease`, and its files must stay.
    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle>;

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState>;

    /// Stdin need not pass on its end, and the command may outlive the result.
    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec>;

    async fn list(&self) -> Result<Vec<Handle>>;

    /// For a sandbox whose creation was never confirmed.
    async fn find(&self, run: &RunId) -> Result<Option<Handle>> {
        Ok(self.list().await?.into_iter().find(|sandbox| sandbox.run == *run))
    }

    /// Not an error if it is gone.
    async fn destroy(&self, sandbox: &Handle) -> Result<()>;

    /// Removes what was made beside the sandbox, once that is gone.
    async fn forget(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    /// The same for the keys of a run that was walked away from.
    async fn forget_keys(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    /// The same for a volume on which the sandbox had its files.
    async fn forget_volume(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    /// How long after its deadline the sandbox's files are deleted, if they ever are.
    fn keep_limit(&self) -> Option<Duration> {
        None
    }

    /// How long the sandbox ran, if it can stop by itself before its deadline and has stopped.
    async fn time_run(&self, _sandbox: &Handle) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Stops the sandbox and keeps its files, for a provider that bills for it and cannot pause it.
    async fn stop(&self, _sandbox: &Handle) -> Result<()> {
        Ok(())
    }

    /// Removes what belongs to no run and is of no more use.
    async fn tidy(&self) -> Result<()> {
        Ok(())
    }

    /// The arguments with which the guest must fail to connect, where confinement is not a given.
    fn leak_probe(&self) -> Option<(Vec<String>, Error)> {
        None
    }

    /// `None` leaves it to the channel.
    async fn put(&self, _sandbox: &Handle, _file: &Upload<'_>) -> Option<Result<()>> {
        None
    }

    /// `None` leaves it to the guest.
    async fn metrics(&self, _sandbox: &Handle) -> Result<Option<Metrics>> {
        Ok(None)
    }

    async fn ran_out_of_memory(&self, _sandbox: &Handle) -> bool {
        false
    }

    /// Sets the deadline, counted from now.
    async fn renew(&self, _sandbox: &Handle, _lease: Duration) -> Result<()> {
        Err(Error::usage("this provider fixes a sandbox's deadline when it starts")
            .hint("let the run end, then continue it with `git pcc sandbox resume NAME`"))
    }

    async fn pause(&self, _sandbox: &Handle) -> Result<()> {
        Err(Error::usage("this provider cannot pause a sandbox").hint(
            "`git pcc sandbox kill NAME` keeps the work, and `sandbox resume` goes on with it",
        ))
    }

    /// For one that is paused or stopped.
    async fn wake(&self, _sandbox: &Handle, _lease: Duration) -> Result<()> {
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
                Ok((vec![Handle::named_after(&RunId::random())], next.map(str::to_owned)))
            };
            assert_eq!(all_pages(page).now_or_never().unwrap().unwrap().len(), 3);
        }
    }
}
