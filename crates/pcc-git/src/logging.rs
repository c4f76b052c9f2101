//! Logs the failure of a step that is allowed to fail.

use std::fmt::Display;

/// For a step whose failure must not stop the work that it belongs to.
pub(crate) trait OrLog<T> {
    /// Logs a failure as a warning. Background processes keep their warnings for `git pcc doctor`.
    fn or_log(self, attempt: impl Display) -> Option<T>;

    /// Logs a failure for `--verbose` alone. This is for failures that are normal, such as a peer that has hung up.
    fn or_trace(self, attempt: impl Display) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, attempt: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("{attempt}: {error}")).ok()
    }

    fn or_trace(self, attempt: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("{attempt}: {error}")).ok()
    }
}
