//! Brings the work of sessions together: rebases, conflicts, and what must be looked at before work is published.

pub mod approval;
pub mod changed_tests;
pub mod commit_messages;
pub mod conflicts;
pub mod dropped_changes;
pub mod merge_driver;
pub mod proposals;
pub mod rebase;
pub mod secrets;
pub mod sensitive_paths;
pub mod submodules;
pub mod user_hooks;
