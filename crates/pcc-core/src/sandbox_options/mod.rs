//! Defines the options with which a sandbox is created. They are stored with each run, and hold no credential.

pub mod docker;
pub mod remote;

use serde::{Deserialize, Serialize};

use crate::StoredPath;

/// The user's choices for a sandbox. They are stored with a run, so that another process reaches the same sandbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The memory limit, in bytes.
    pub memory: u64,
    /// The limit on CPUs. `None` means 2, or fewer if that is all there is.
    pub cpus: Option<f64>,
    /// The limit on the number of processes.
    pub pids: u32,
    pub gpus: u32,
    /// The program of the user's own agent, which is made visible inside the sandbox.
    pub agent: Option<StoredPath>,
    /// The agent's name on the sandbox's PATH, unless that is `claude`.
    pub agent_name: Option<String>,
    /// Further folders of the host that are visible read-only.
    pub share: Vec<StoredPath>,
    pub docker: docker::Options,
    pub remote: remote::Options,
}
