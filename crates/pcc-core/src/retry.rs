//! The one policy for trying a failed operation again.
//!
//! The code that sees a failure says whether it may pass, with a [`Retry`]. The code that repeats the operation
//! says how often and how soon, with a [`RetryPolicy`]. An error's kind only chooses the exit code.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;

use crate::error::Error;

/// Whether a failed operation is worth another attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The failure may pass at any moment, so the next attempt waits only for the policy's own backoff.
    Now,
    /// The other side asked for this delay before the next attempt.
    After(Duration),
    /// Another attempt would fail in the same way.
    Never,
}

/// An error, together with whether the operation is worth another attempt.
///
/// The `?` operator turns a plain [`Error`] into a temporary failure.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    pub retry: Retry,
}

impl Failure {
    pub fn temporary(error: Error) -> Self {
        Self { error, retry: Retry::Now }
    }

    pub fn permanent(error: Error) -> Self {
        Self { error, retry: Retry::Never }
    }

    pub fn is_permanent(&self) -> bool {
        self.retry == Retry::Never
    }

    /// Drops the decision about retrying. This is not a `From` conversion, because a second conversion into
    /// [`Error`] would stop the compiler from inferring the error type of closures that use `?`.
    pub fn into_error(self) -> Error {
        self.error
    }

    /// Changes the error, for example to give it a hint, and keeps the decision about retrying.
    pub fn map_error(self, change: impl FnOnce(Error) -> Error) -> Self {
        Self { error: change(self.error), retry: self.retry }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::temporary(error)
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.error.fmt(out)
    }
}

/// How often, and how soon, an operation is tried again.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// The most attempts that are made, counting the first.
    pub max_attempts: u32,
    /// The backoff after the first failure. It doubles with each further failure.
    pub first_delay: Duration,
    /// The longest backoff. If the other side asks for a longer delay, the operation is given up.
    pub max_delay: Duration,
}

impl RetryPolicy {
    /// Returns the delay after this many failures in a row, counting from 1.
    ///
    /// Up to a quarter is added at random, so that clients that failed together do not come back together.
    pub fn backoff(&self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let delay = self.first_delay.saturating_mul(factor);
        let jitter = delay.mul_f64(fastrand::f64() / 4.0);
        delay.saturating_add(jitter).min(self.max_delay)
    }

    /// Returns how long to wait after this many failures in a row, or `None` if it is time to give up.
    pub fn next_delay(&self, failures: u32, retry: Retry) -> Option<Duration> {
        if failures >= self.max_attempts {
            return None;
        }
        match retry {
            Retry::Now => Some(self.backoff(failures)),
            Retry::After(delay) if delay <= self.max_delay => Some(delay),
            Retry::After(_) | Retry::Never => None,
        }
    }

    /// Calls `attempt` until it succeeds or the policy gives up, and then returns its last result.
    ///
    /// Before each wait, `on_retry` is told the error and the delay.
    pub async fn run<T, F>(
        &self,
        mut attempt: impl FnMut() -> F,
        mut on_retry: impl FnMut(&Error, Duration),
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut failures = 0;
        loop {
            let failure = match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            failures += 1;
            let Some(delay) = self.next_delay(failures, failure.retry) else {
                return Err(failure);
            };
            on_retry(&failure.error, delay);
            tokio::time::sleep(delay).await;
        }
    }
}

/// Parses the value of an HTTP `Retry-After` header, which is either a number of seconds or a date.
///
/// A date that has passed gives a delay of zero.
pub fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    let value = value.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::parse(value).ok()?.timestamp();
    Some(now.duration_until(date).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: RetryPolicy = RetryPolicy {
        max_attempts: 4,
        first_delay: Duration::from_millis(4),
        max_delay: Duration::from_millis(30),
    };

    /// Runs an operation that fails in each of these ways and then succeeds. Returns the result and the delays.
    fn run_with_failures(failures: &[Retry]) -> (bool, Vec<Duration>) {
        let mut failures = failures.iter();
        let attempt = || {
            std::future::ready(match failures.next() {
                Some(&retry) => Err(Failure { error: Error::usage("failed"), retry }),
                None => Ok(()),
            })
        };
        let mut delays = Vec::new();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let result = runtime.block_on(POLICY.run(attempt, |_, delay| delays.push(delay)));
        (result.is_ok(), delays)
    }

    #[test]
    fn the_backoff_doubles_up_to_its_limit() {
        for (failures, least, most) in [(1, 4, 5), (2, 8, 10), (3, 16, 20), (u32::MAX, 30, 30)] {
            let expected = Duration::from_millis(least)..=Duration::from_millis(most);
            assert!(expected.contains(&POLICY.backoff(failures)), "{failures}");
        }
    }

    #[test]
    fn temporary_failures_are_retried_until_the_attempts_run_out() {
        assert!(run_with_failures(&[Retry::Now; 3]).0);
        assert!(!run_with_failures(&[Retry::Now; 4]).0);
    }

    #[test]
    fn a_permanent_failure_is_not_retried() {
        assert_eq!(run_with_failures(&[Retry::Never]), (false, vec![]));
    }

    #[test]
    fn a_requested_delay_is_followed_unless_it_is_too_long() {
        let longest = POLICY.max_delay;
        assert_eq!(run_with_failures(&[Retry::After(longest)]), (true, vec![longest]));
        assert_eq!(run_with_failures(&[Retry::After(longest * 2)]), (false, vec![]));
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        let now = "2015-10-21T07:28:00Z".parse().unwrap();
        let parse = |value| parse_retry_after(value, now);
        assert_eq!(parse(" 7"), Some(Duration::from_secs(7)));
        assert_eq!(parse("Wed, 21 Oct 2015 07:29:00 GMT"), Some(Duration::from_secs(60)));
        assert_eq!(parse("Wed, 21 Oct 2015 07:00:00 GMT"), Some(Duration::ZERO));
        assert_eq!(parse("soon"), None);
    }
}
