//! Pull requests on GitHub and GitHub Enterprise. Knows nothing of sessions, and never runs git.

mod address;
mod client;
mod pulls;

pub use address::{Address, host_of, token};
pub use client::GitHub;
pub use pulls::{Checks, Proposal, Pull, State};
