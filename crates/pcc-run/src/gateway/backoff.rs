//! Keeps the runs of one command from starting while the model API's rate limit lasts.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pcc_core::retry::RetryPolicy;
use tokio::time::Instant;

/// The lengths of the pauses. The batch that starts the runs decides how often a task is tried.
const POLICY: RetryPolicy = RetryPolicy {
    max_attempts: u32::MAX,
    first_delay: Duration::from_secs(15),
    max_delay: Duration::from_secs(3600),
};
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// The pause that the runs of one command share.
#[derive(Default)]
pub struct RateLimitBackoff(Mutex<State>);

#[derive(Default)]
struct State {
    /// The wait that the model API last asked for.
    retry_after: Option<Duration>,
    paused_until: Option<Instant>,
}

impl RateLimitBackoff {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn record_retry_after(&self, wait: Option<Duration>) {
        self.state().retry_after = wait;
    }

    /// Starts a pause, and returns its length: what the API asked for, or else twice as long each time.
    pub fn pause(&self, earlier_pauses: u32) -> Duration {
        let mut state = self.state();
        let wait = state
            .retry_after
            .unwrap_or_else(|| POLICY.backoff(earlier_pauses + 1))
            .clamp(MIN_PAUSE, POLICY.max_delay);
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
        wait
    }

    /// The end of the current pause, if there is one.
    pub fn paused_until(&self) -> Option<Instant> {
        self.state().paused_until.filter(|until| *until > Instant::now())
    }
}
