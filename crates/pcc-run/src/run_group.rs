//! What all runs of one command share: a budget, their secrets, the order to stop, and a pause for a rate limit.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use pcc_core::RunId;
use pcc_core::config::Settings;
use pcc_core::error::Result;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};

use crate::ledger_thread::LedgerThread;
use crate::private::{Grants, Private};
use crate::signals::Interrupts;

const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct State {
    /// What the model API last asked for.
    retry_after: Option<Duration>,
    paused_until: Option<Instant>,
    is_shared: bool,
}

pub struct RunGroup {
    pub(super) id: RunId,
    /// With the reason.
    stop: SetOnce<&'static str>,
    state: Mutex<State>,
    /// Read once, since a secret may come from a pipe and a key may ask for its passphrase. That can
    /// take long, so these have a lock of their own.
    private: Mutex<Vec<(Grants, Arc<Private>)>>,
    ledger: OnceLock<LedgerThread>,
}

impl RunGroup {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            id: RunId::random(),
            stop: SetOnce::new(),
            state: Mutex::default(),
            private: Mutex::default(),
            ledger: OnceLock::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ledger(&self) -> &LedgerThread {
        self.ledger.get_or_init(LedgerThread::start)
    }

    pub fn private(&self, grants: &Grants, settings: &Settings) -> Result<Arc<Private>> {
        let mut loaded = self.private.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, private)) = loaded.iter().find(|(known, _)| known == grants) {
            return Ok(private.clone());
        }
        let private = Arc::new(Private::load(grants, settings)?);
        loaded.push((grants.clone(), private.clone()));
        Ok(private)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.state().is_shared
    }

    /// Readies it for several runs. From here on, Ctrl-C stops the crew rather than the process.
    pub fn share(self: &Arc<Self>) -> Result<()> {
        self.state().is_shared = true;
        let crew = self.clone();
        let mut interrupts = Interrupts::catch()?;
        tokio::spawn(
            async move { (interrupts.next().await, crew.stop("the command was interrupted")) },
        );
        Ok(())
    }

    pub fn stop(&self, reason: &'static str) {
        let _ = self.stop.set(reason);
    }

    pub async fn until_stopped(&self) -> &'static str {
        self.stop.wait().await
    }

    /// The reason, if it has been stopped. A signal that came during work on this thread is heard first.
    pub async fn stopped(&self) -> Option<&'static str> {
        tokio::time::timeout(Duration::from_millis(2), self.until_stopped()).await.ok()
    }

    pub(super) fn note_retry_after(&self, wait: Option<Duration>) {
        self.state().retry_after = wait;
    }

    /// Keeps runs from starting for as long as the API asked, or else for twice as long each time.
    pub fn pause(&self, earlier_pauses: u32) -> Duration {
        let mut state = self.state();
        let wait = state
            .retry_after
            .unwrap_or(FIRST_PAUSE * 2u32.pow(earlier_pauses))
            .clamp(Duration::from_secs(1), LONGEST_PAUSE);
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
        wait
    }

    /// Waits out any pause. Fails with the reason if nothing more may start.
    pub async fn clearance(&self) -> Result<(), &'static str> {
        loop {
            let until = self.state().paused_until.filter(|until| *until > Instant::now());
            let Some(until) = until else { return self.stopped().await.map_or(Ok(()), Err) };
            tokio::select! {
                reason = self.until_stopped() => return Err(reason),
                () = sleep_until(until) => {}
            }
        }
    }
}
