//! Sandboxes: the [`Provider`] trait, its implementations, and the channel to the guest program inside a sandbox.
//! This crate knows nothing of sessions or the store, and never runs anything unconfined.
//!
//! - Choosing a provider: [`catalogue`] says what each can do and what it costs, [`selection`] picks one for a
//!   run, and [`registry`] opens it.
//! - Providers that share the host's files: [`docker`] and `native`. They lay a sandbox out with `storage`,
//!   `host_view` and `agent_files`. Where the user's agent cannot run, `linux_agent` fetches one.
//! - Providers that hold the files themselves: each implements the small trait in `backend`, and [`remote`] makes
//!   a provider of that. `records` remembers their sandboxes.
//! - Talking to a sandbox: `guest/` is the program inside, and `channel`, `stream`, `files` and `open_watch` are
//!   the host's end. Both sides compile `wire` and `backlog`.

mod agent_files;
mod backend;
#[path = "../guest/backlog.rs"]
mod backlog;
pub mod catalogue;
mod channel;
#[cfg(test)]
mod contract;
pub mod docker;
mod egress;
mod events;
mod exec;
mod files;
mod guest_binary;
mod host_view;
pub mod invariants;
mod linux_agent;
mod mise;
mod native;
mod open_watch;
mod provider;
mod records;
pub mod registry;
pub mod remote;
pub mod selection;
mod socket_address;
mod storage;
mod stream;
mod upload;
#[allow(dead_code, reason = "the guest uses the other half")]
#[path = "../guest/wire.rs"]
mod wire;

pub use catalogue::{Capabilities, KeyHandling, Location};
pub use channel::{Channel, Running};
pub use egress::{Egress, HeldKey};
pub use events::EventSender;
pub use exec::Exec;
pub use files::path_matcher;
pub use host_view::host_program_of;
pub use open_watch::OpenWatch;
pub use provider::{
    Health, JobEnd, LEASE, Layout, Metrics, Provider, RepoScope, SandboxLoss, ServiceState, Spec,
};
pub use records::SandboxRecords;
pub use remote::parse_secure_url;
pub use storage::workspace_on_host;
pub use stream::Stream;
pub use wire::{Entry, Program, TerminalSize};
