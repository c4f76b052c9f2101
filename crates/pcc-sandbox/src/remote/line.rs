//! How a tether reaches one sandbox, wakes it, and keeps its lease.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::RunId;
use pcc_core::error::{Error, Result};

use super::backend::{Handle, SandboxState};
use super::tether::{self, Line};
use super::{LEASE, Remote};
use crate::{Channel, Exec};

/// For a channel of `shell` or `download`, which both ends soon give up, since a person is waiting.
const BRIEF: Duration = Duration::from_secs(60);
const MAX_TOLD: u32 = 20;

struct ToSandbox {
    remote: Remote,
    sandbox: Handle,
    token: RunId,
    is_lasting: bool,
    between_renewals: Duration,
    cuts: AtomicU32,
    /// Since the last cut.
    failures: AtomicU32,
    has_told_of_a_cut: AtomicBool,
}

impl Remote {
    pub(super) async fn tether(&self, run: &RunId, is_lasting: bool) -> Result<Channel> {
        self.tether_renewing(run, is_lasting, LEASE / 8).await
    }

    pub(crate) async fn tether_renewing(
        &self,
        run: &RunId,
        is_lasting: bool,
        between_renewals: Duration,
    ) -> Result<Channel> {
        let sandbox = self.handle(run).await?;
        let options = &self.backend.options().remote;
        if self.tickets.is_held(run) {
            return Err(Error::usage("the sandbox is paused")
                .hint("wake it with `git pcc sandbox unpause NAME`"));
        }
        let line = ToSandbox {
            remote: self.clone(),
            sandbox,
            token: RunId::random(),
            is_lasting,
            between_renewals,
            cuts: 0.into(),
            failures: 0.into(),
            has_told_of_a_cut: false.into(),
        };
        tether::open(line, if is_lasting { options.patience } else { options.patience.min(BRIEF) })
            .await
    }
}

impl ToSandbox {
    fn tell(&self, text: String) {
        if self.cuts.load(Relaxed) <= MAX_TOLD && !self.remote.tickets.is_held(&self.sandbox.run) {
            self.remote.site.notes.note(text);
        }
    }
}

#[async_trait]
impl Line for ToSandbox {
    async fn dial(&self, is_new: bool) -> Result<Exec> {
        let patience = if self.is_lasting { 0 } else { BRIEF.as_secs() };
        let keeper = [patience, self.remote.backend.options().memory].map(|it| it.to_string());
        let mut argv = self.remote.guest(&self.sandbox.run, &["attach", self.token.as_str()]);
        argv.extend(keeper.into_iter().filter(|_| is_new));
        self.remote.backend.exec(&self.sandbox, &argv).await
    }

    async fn recover(&self) -> Result<bool> {
        let Self { remote, sandbox, .. } = self;
        if remote.tickets.is_held(&sandbox.run) {
            return Ok(true);
        }
        match remote.backend.standing(sandbox).await? {
            SandboxState::Paused => {
                self.tell(format!("{} had paused the sandbox; waking it", remote.kind));
                remote.backend.wake(sandbox, LEASE).await.map(|()| false)
            }
            // It is up and yet does not answer, so what runs there may have damaged the guest.
            SandboxState::Running if self.failures.fetch_add(1, Relaxed) % 4 == 2 => {
                let _ = remote.install(sandbox).await;
                Ok(false)
            }
            SandboxState::Running | SandboxState::Starting(_) => Ok(false),
            SandboxState::Stopped => Err(Error::usage("the sandbox has stopped")),
            SandboxState::Dead(cause) => {
                Err(Error { hint: cause.hint, ..Error::usage(cause.message) })
            }
            SandboxState::Gone => Err(remote.vanished()),
        }
    }

    async fn attend(&self) -> Infallible {
        while self.is_lasting && self.remote.has_a_lease() {
            tokio::time::sleep(self.between_renewals).await;
            // If it runs out all the same, the sandbox is paused, and then woken.
            if !self.remote.tickets.is_held(&self.sandbox.run) {
                let _ = self.remote.backend.renew(&self.sandbox, LEASE).await;
            }
        }
        std::future::pending().await
    }

    fn was_cut(&self, cause: &Error) {
        self.cuts.fetch_add(1, Relaxed);
        self.failures.store(0, Relaxed);
        self.has_told_of_a_cut.store(!self.remote.tickets.is_held(&self.sandbox.run), Relaxed);
        self.tell(format!("the connection to the sandbox dropped ({cause}); reconnecting"));
    }

    fn is_back(&self) {
        if self.has_told_of_a_cut.load(Relaxed) {
            self.tell("reconnected; nothing was lost".to_owned());
        }
    }

    fn is_lost(&self, cause: Error) {
        self.remote.remember_trouble(cause);
    }
}
