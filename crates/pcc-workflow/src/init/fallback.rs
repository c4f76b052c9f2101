//! Tries an environment, and then the plain one if it came from a dev container that cannot be set up.

use pcc_core::CheckResult;
use pcc_core::error::Result;
use pcc_run::EventSink;

/// What came of trying an environment.
pub struct Trial<T> {
    /// The environment that was tried last.
    pub environment: T,
    /// The first check that has failed in it, if any.
    pub failure: Result<Option<CheckResult>>,
    /// Why the dev container was given up, if it was.
    pub dev_container_problem: Option<String>,
}

/// Tries `preferred`, and `plain` if that cannot be set up. `attempt` returns the first check that fails.
pub async fn try_with_fallback<T>(
    preferred: T,
    plain: Option<T>,
    events: &EventSink,
    attempt: impl AsyncFn(&T) -> Result<Option<CheckResult>>,
) -> Trial<T> {
    let failure = attempt(&preferred).await;
    let trial = Trial { environment: preferred, failure, dev_container_problem: None };
    let (Some(problem), Some(plain)) = (trial.setup_problem(), plain) else { return trial };
    events.warn(format!("trying without the dev container, since {problem}"));
    let failure = attempt(&plain).await;
    Trial { environment: plain, failure, dev_container_problem: Some(problem) }
}

impl<T> Trial<T> {
    /// Returns why the environment could not be set up, if it could not.
    pub fn setup_problem(&self) -> Option<String> {
        match &self.failure {
            Ok(Some(failure)) if failure.failed_in_setup => failure.detail.clone(),
            Ok(_) => None,
            Err(error) => Some(error.with_next_step()),
        }
    }
}
