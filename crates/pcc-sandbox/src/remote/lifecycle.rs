//! Finds, creates, wakes and destroys a remote sandbox, and keeps its record in step with it.

use std::time::Duration;

use pcc_core::error::{Error, OrLog};
use pcc_core::retry::Failure;
use pcc_core::{RunId, digest, units};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep};

use super::Remote;
use crate::backend::{BackendResult, Handle, SandboxState};
use crate::provider::{Provider, SandboxLoss, Spec};
use crate::records::SandboxRecord;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

impl Remote {
    pub(super) async fn find(&self, run: &RunId) -> BackendResult<Option<Handle>> {
        match self.records.get(run).and_then(|record| record.handle) {
            Some(handle) => Ok(Some(handle)),
            None => self.backend.find(run).await,
        }
    }

    /// Like [`Self::find`], for a sandbox that must exist.
    pub(super) async fn handle(&self, run: &RunId) -> BackendResult<Handle> {
        self.find(run).await?.ok_or_else(|| self.vanished())
    }

    pub(super) fn vanished(&self) -> Failure {
        Failure::permanent(SandboxLoss::Vanished(self.kind).into_error())
    }

    pub(super) async fn state_of_run(&self, run: &RunId) -> BackendResult<SandboxState> {
        match self.find(run).await? {
            Some(sandbox) => self.state(&sandbox).await,
            None => Ok(SandboxState::Gone),
        }
    }

    /// Asks the backend for a sandbox's state. Another account's key sees no sandbox, which is an error here, so
    /// that it is not mistaken for the sandbox having vanished.
    pub(super) async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        match self.backend.state(sandbox).await? {
            SandboxState::Gone if self.was_created_with_another_key(&sandbox.run) => {
                Err(self.wrong_key())
            }
            state => Ok(state),
        }
    }

    fn key_fingerprint(&self, run: &RunId) -> Option<String> {
        let key = self.backend.api_key()?;
        Some(digest([run.as_str(), key.expose_secret()])[..8].to_owned())
    }

    fn was_created_with_another_key(&self, run: &RunId) -> bool {
        self.records
            .get(run)
            .is_some_and(|record| record.key_fingerprint != self.key_fingerprint(run))
    }

    fn wrong_key(&self) -> Failure {
        let message = format!(
            "this key sees no such sandbox at {}, and the run was started with another",
            self.kind
        );
        Failure::permanent(Error::usage(message).hint("set the key of that account"))
    }

    pub(super) async fn create_sandbox(&self, spec: &Spec) -> BackendResult<()> {
        let mut record = SandboxRecord {
            run: spec.id.clone(),
            provider: self.kind.to_string(),
            options: self.options().clone(),
            handle: None,
            key_fingerprint: self.key_fingerprint(&spec.id),
        };
        self.records.save(&record)?;

        let lease = self.lease().map_or(spec.lifetime, |lease| lease.min(spec.lifetime));
        let sandbox = match self.backend.create(spec, lease).await {
            Ok(sandbox) => sandbox,
            Err(failure) => {
                // After a temporary failure the sandbox may exist all the same, so its record stays.
                if failure.is_permanent() && self.delete_attachments(&spec.id).await.is_ok() {
                    self.records.remove(&spec.id);
                }
                return Err(failure);
            }
        };
        record.handle = Some(sandbox.clone());
        self.records.save(&record)?;

        self.wait_until_running(&sandbox, None).await?;
        self.install_guest(&sandbox).await?;
        self.check_network_isolation(&sandbox).await
    }

    async fn check_network_isolation(&self, sandbox: &Handle) -> BackendResult<()> {
        let Some(probe) = self.backend.isolation_probe() else { return Ok(()) };
        let mut args = vec!["probe"];
        args.extend(probe.address.as_deref());

        let output = self.run_guest_command(sandbox, &args).await?;
        if output.status != 0 {
            let error = Error::usage(format!("cannot test the sandbox's network: {}", output.text));
            return Err(Failure::permanent(Error { hint: probe.error_if_reachable.hint, ..error }));
        }
        if output.text != "closed" {
            return Err(Failure::permanent(probe.error_if_reachable));
        }
        Ok(())
    }

    /// Waits for a sandbox to run. Given a `wake_lease`, it wakes one that is paused or stopped.
    async fn wait_until_running(
        &self,
        sandbox: &Handle,
        wake_lease: Option<Duration>,
    ) -> BackendResult<()> {
        let started = Instant::now();
        let start_timeout = self.options().remote.start_timeout;
        let mut last_reported = None;
        loop {
            let waiting_for = match self.state(sandbox).await? {
                SandboxState::Running => return Ok(()),
                SandboxState::Starting(reason) => reason,
                SandboxState::Paused | SandboxState::Stopped => {
                    let Some(lease) = wake_lease else {
                        let error =
                            Error::environment("the sandbox stopped as soon as it had started");
                        return Err(error.hint("run `git pcc doctor`").into());
                    };
                    self.backend.wake(sandbox, lease).await?;
                    None
                }
                SandboxState::Dead(cause) => return Err(Failure::permanent(cause)),
                SandboxState::Gone => return Err(self.vanished()),
            };

            if started.elapsed() >= start_timeout {
                return Err(did_not_start(start_timeout, waiting_for).into());
            }
            if let Some(reason) = waiting_for
                && last_reported.as_ref() != Some(&reason)
            {
                self.scope.events.note(format!("waiting: {reason}"));
                last_reported = Some(reason);
            }
            sleep((started.elapsed() / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        }
    }

    pub(super) async fn pause_for_user(&self, run: &RunId) -> BackendResult<()> {
        let sandbox = self.handle(run).await?;
        let was_paused = self.records.is_paused_by_user(run);

        // The mark comes first, or the supervisor would wake the sandbox again.
        self.records.mark_paused(run)?;
        let result = self.backend.pause(&sandbox).await;
        if result.is_err() && !was_paused {
            self.records.unmark_paused(run);
        }
        result
    }

    /// Wakes a sandbox that is paused or stopped. Does nothing to one that is running.
    pub(super) async fn wake_sandbox(&self, run: &RunId, lease: Duration) -> BackendResult<Handle> {
        let sandbox = self.handle(run).await?;
        self.records.unmark_paused(run);
        self.wait_until_running(&sandbox, Some(lease)).await?;
        Ok(sandbox)
    }

    /// Wakes a sandbox and installs the guest again, since what ran there may have damaged it.
    pub(super) async fn wake_with_fresh_guest(
        &self,
        run: &RunId,
        lease: Duration,
    ) -> BackendResult<Handle> {
        let sandbox = self.wake_sandbox(run, lease).await?;
        self.install_guest(&sandbox).await?;
        Ok(sandbox)
    }

    pub(super) async fn destroy_sandbox(&self, run: &RunId) -> BackendResult<()> {
        let sandbox = self.find(run).await?;
        if self.was_created_with_another_key(run)
            && matches!(self.state_of_run(run).await?, SandboxState::Gone)
        {
            return Err(self.wrong_key());
        }

        match &sandbox {
            Some(sandbox) => self.backend.destroy(sandbox).await?,
            // If such a sandbox exists, it is not this repository's.
            None if !self.records.contains(run) => {
                self.records.unmark_paused(run);
                return Ok(());
            }
            None => {}
        }
        self.delete_attachments(run).await?;

        if sandbox.is_some() || !self.records.may_still_appear(run) {
            self.records.remove(run);
        }
        Ok(())
    }

    /// Deletes what was created beside a sandbox: its keys, its volume and its network policy.
    async fn delete_attachments(&self, run: &RunId) -> BackendResult<()> {
        match self.records.get(run) {
            Some(record) if record.options.remote.walks_away => {
                self.backend.delete_keys(run).await?;
                if record.options.remote.kubernetes.has_claim {
                    self.backend.delete_volume(run).await?;
                }
            }
            Some(_) => {}
            // Without a record it is unknown whether there are any. A user who never starts a walk-away run may
            // have no right to delete them, so a failure is not an error.
            None => {
                self.backend
                    .delete_keys(run)
                    .await
                    .or_trace("an orphaned sandbox may have left a key");
                self.backend
                    .delete_volume(run)
                    .await
                    .or_trace("an orphaned sandbox may have left a volume");
            }
        }
        self.backend.delete_network_policy(run).await
    }
}

fn did_not_start(timeout: Duration, waiting_for: Option<String>) -> Error {
    let mut message =
        format!("the sandbox did not start within {}", units::format_duration(timeout));
    if let Some(reason) = waiting_for {
        message.push_str(&format!(": {reason}"));
    }
    Error::environment(message)
        .hint("ask for less with --memory, --cpus or --gpus, or raise pcc.remote.startTimeout")
}
