//! The client for pull requests on GitHub and GitHub Enterprise. It knows nothing of sessions, and never runs git.

mod checks;
mod client;
mod pulls;
pub mod ssh;

pub use client::GitHub;
pub use pulls::{Proposal, Pull};
