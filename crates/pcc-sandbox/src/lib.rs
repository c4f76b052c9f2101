//! Sandboxes: the [`Provider`] trait, its implementations, and the channel to the guest inside one.
//! Knows nothing of sessions or the store, and never runs anything unconfined.

mod address;
mod agent_files;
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
mod legacy;
mod native;
mod provider;
pub mod registry;
pub mod remote;
pub mod selection;
mod storage;
mod stream;
#[allow(dead_code, reason = "the guest uses the other half")]
#[path = "../guest/wire.rs"]
mod wire;

pub use catalogue::{Capabilities, KeyHandling, Location};
pub use channel::{Channel, Running};
pub use egress::{Egress, HeldKey};
pub use events::EventSender;
pub use exec::Exec;
pub use files::matcher;
use guest_binary::GUEST;
pub use legacy::{Notes, Progress};
pub use pcc_core::sandbox_options::Options;
pub use provider::{
    Health, JobEnd, LEASE, Layout, Metrics, Provider, RepoScope, SandboxLoss, Spec,
};
pub use remote::{SandboxRecords, safe_url};
pub use storage::workspace_on_host;
pub use stream::Stream;
pub use wire::{Entry, Program, TerminalSize};
