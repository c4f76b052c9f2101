//! The providers whose sandboxes do not share the host's files.
//!
//! A [`crate::backend::Backend`] only creates sandboxes and runs commands in them. [`Remote`] makes a whole
//! provider of one: it installs the guest (`install`), keeps a channel open across dropped connections
//! (`resumable_stream` and `connector`), runs walk-away jobs (`job`), and records what must still be destroyed.
//! The vendors' backends share `api`, `event_streams` and `message_exec`.

mod api;
pub(crate) mod cloudflare;
mod connector;
pub(crate) mod daytona;
pub(crate) mod e2b;
mod event_streams;
mod install;
pub mod invariants;
mod job;
#[cfg(feature = "kubernetes")]
pub(crate) mod kubernetes;
mod lifecycle;
mod message_exec;
mod provider;
mod resumable_stream;

pub use api::parse_secure_url;
pub(crate) use provider::Remote;
