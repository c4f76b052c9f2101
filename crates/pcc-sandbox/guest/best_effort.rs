//! Marks the steps of the guest that are allowed to fail.
//!
//! The guest has nowhere to log them: its stderr is closed, or goes into the host's error messages.

pub trait BestEffort {
    /// Discards a failure. The `reason` tells the reader why that is safe.
    fn ignore_failure(self, reason: &'static str);
}

impl<T, E> BestEffort for Result<T, E> {
    fn ignore_failure(self, _reason: &'static str) {}
}
