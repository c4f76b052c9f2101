//! The options with which a sandbox is created. They are stored with each run, and hold no credential.

pub mod docker;
pub mod remote;

use serde::{Deserialize, Serialize};

use crate::StoredPath;

/// The user's choices. Stored with a run, so that another process reaches the same sandbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub memory: u64,
    /// `None` is 2, or fewer if that is all there is.
    pub cpus: Option<f64>,
    pub pids: u32,
    pub gpus: u32,
    /// The user's own agent, to be visible inside.
    pub agent: Option<StoredPath>,
    /// What it is called on PATH, unless that is `claude`.
    pub agent_name: Option<String>,
    /// More of the host's folders to show read-only.
    pub share: Vec<StoredPath>,
    pub docker: docker::Options,
    pub remote: remote::Options,
}
