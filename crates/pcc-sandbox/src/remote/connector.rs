//! Connects a resumable stream to one remote sandbox, wakes that sandbox when needed, and renews its lease.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::RunId;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::retry::Failure;

use super::Remote;
use super::resumable_stream::{self, Connector, Readiness};
use crate::backend::{BackendResult, Handle, SandboxState};
use crate::channel::Channel;
use crate::exec::Exec;
use crate::provider::{LEASE, Provider};

/// How long both ends wait for the lost connection of a [`ChannelUse::OneCommand`].
const SHORT_RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// After this many dropped connections, the user is told of no more.
const MAX_REPORTED_DISCONNECTS: u32 = 20;

/// What a channel is for, which decides how long it is kept.
#[derive(Clone, Copy)]
pub(super) enum ChannelUse {
    /// A command such as `shell` or `download`. Both ends soon give up, since a person is waiting.
    OneCommand,
    /// A run's supervisor. The guest waits for it as long as the sandbox lives, and it renews the lease.
    WholeRun { renewal_interval: Duration },
}

struct SandboxConnector {
    remote: Remote,
    sandbox: Handle,
    /// The name by which the guest finds this channel's daemon again.
    channel_id: RunId,
    channel_use: ChannelUse,
    disconnects: AtomicU32,
    /// How often the running sandbox has failed to answer since the last disconnect.
    unanswered_attempts: AtomicU32,
    has_reported_disconnect: AtomicBool,
}

impl Remote {
    pub(super) async fn open_channel(
        &self,
        run: &RunId,
        channel_use: ChannelUse,
    ) -> Result<Channel> {
        let sandbox = self.handle(run).await.map_err(Failure::into_error)?;
        if self.records.is_paused_by_user(run) {
            return Err(Error::usage("the sandbox is paused")
                .hint("wake it with `git pcc sandbox unpause NAME`"));
        }

        let configured_timeout = self.options().remote.reconnect_timeout;
        let reconnect_timeout = match channel_use {
            ChannelUse::OneCommand => configured_timeout.min(SHORT_RECONNECT_TIMEOUT),
            ChannelUse::WholeRun { .. } => configured_timeout,
        };
        let connector = SandboxConnector {
            remote: self.clone(),
            sandbox,
            channel_id: RunId::random(),
            channel_use,
            disconnects: AtomicU32::new(0),
            unanswered_attempts: AtomicU32::new(0),
            has_reported_disconnect: AtomicBool::new(false),
        };
        resumable_stream::open(connector, reconnect_timeout).await
    }

    /// Opens a run's channel that renews the lease more often than usual.
    #[cfg(test)]
    pub(crate) async fn connect_renewing_every(
        &self,
        run: &RunId,
        renewal_interval: Duration,
    ) -> Result<Channel> {
        self.open_channel(run, ChannelUse::WholeRun { renewal_interval }).await
    }
}

impl SandboxConnector {
    fn is_paused_by_user(&self) -> bool {
        self.remote.records.is_paused_by_user(&self.sandbox.run)
    }

    fn report(&self, text: String) {
        if self.disconnects.load(Relaxed) <= MAX_REPORTED_DISCONNECTS && !self.is_paused_by_user() {
            self.remote.scope.events.note(text);
        }
    }
}

#[async_trait]
impl Connector for SandboxConnector {
    async fn connect(&self, is_first: bool) -> BackendResult<Exec> {
        let mut argv =
            self.remote.guest_argv(&self.sandbox.run, &["attach", self.channel_id.as_str()]);
        if is_first {
            let daemon_timeout_seconds = match self.channel_use {
                ChannelUse::OneCommand => SHORT_RECONNECT_TIMEOUT.as_secs(),
                // To the guest, zero means no timeout.
                ChannelUse::WholeRun { .. } => 0,
            };
            argv.push(daemon_timeout_seconds.to_string());
            argv.push(self.remote.options().memory.to_string());
        }
        self.remote.backend.exec(&self.sandbox, &argv).await
    }

    async fn prepare_reconnect(&self) -> BackendResult<Readiness> {
        let Self { remote, sandbox, .. } = self;
        if self.is_paused_by_user() {
            return Ok(Readiness::PausedByUser);
        }
        match remote.backend.state(sandbox).await? {
            SandboxState::Paused => {
                self.report(format!("{} had paused the sandbox; waking it", remote.kind));
                remote.backend.wake(sandbox, LEASE).await?;
            }
            SandboxState::Running => {
                // The sandbox is up and yet does not answer, so what runs there may have damaged the guest.
                // The guest is replaced after the third such attempt, and then after every fourth.
                if self.unanswered_attempts.fetch_add(1, Relaxed) % 4 == 2 {
                    remote.install_guest(sandbox).await.or_trace("cannot install the guest again");
                }
            }
            SandboxState::Starting(_) => {}
            SandboxState::Stopped => {
                return Err(Failure::permanent(Error::usage("the sandbox has stopped")));
            }
            SandboxState::Dead(cause) => {
                let error = Error { hint: cause.hint, ..Error::usage(cause.message) };
                return Err(Failure::permanent(error));
            }
            SandboxState::Gone => return Err(remote.vanished()),
        }
        Ok(Readiness::Ready)
    }

    async fn keep_alive(&self) -> Infallible {
        if let ChannelUse::WholeRun { renewal_interval } = self.channel_use
            && let Some(lease) = self.remote.lease()
        {
            loop {
                tokio::time::sleep(renewal_interval).await;
                if !self.is_paused_by_user() {
                    // If the lease runs out, the provider pauses the sandbox, and reconnecting wakes it.
                    let renewed = self.remote.backend.renew(&self.sandbox, lease).await;
                    renewed.or_trace("cannot renew the sandbox's lease");
                }
            }
        }
        std::future::pending().await
    }

    fn on_disconnect(&self, cause: &Error) {
        self.disconnects.fetch_add(1, Relaxed);
        self.unanswered_attempts.store(0, Relaxed);
        self.has_reported_disconnect.store(!self.is_paused_by_user(), Relaxed);
        self.report(format!("the connection to the sandbox dropped ({cause}); reconnecting"));
    }

    fn on_reconnect(&self) {
        if self.has_reported_disconnect.load(Relaxed) {
            self.report("reconnected; nothing was lost".to_owned());
        }
    }

    fn on_give_up(&self, cause: Error) {
        self.remote.set_connection_error(cause);
    }
}
