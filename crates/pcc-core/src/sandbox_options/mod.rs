//! Defines the options with which a sandbox is created. They are stored with each run, and hold no credential.

pub mod docker;
pub mod remote;

use std::collections::BTreeMap;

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
    /// The Python package index that has Claude Code for Linux, for a sandbox that cannot run the user's own.
    pub agent_package_index: Option<String>,
    /// The tools that the project needs.
    pub tools: Vec<Tool>,
    /// The services that share the sandbox's loopback.
    pub services: Vec<Service>,
    /// Further folders of the host that are visible read-only.
    pub share: Vec<StoredPath>,
    pub docker: docker::Options,
    pub remote: remote::Options,
}

/// A language's compiler or runtime that a project needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    /// The program by which it is found on PATH.
    pub program: String,
    /// The start of the wanted version, such as `3.12`. It is empty if any will do.
    pub version: String,
    /// The folders below the home folder in which version managers keep it. A `*` stands for the version.
    pub installs: Vec<String>,
    /// The image that has it, for a sandbox that cannot use the host's.
    pub image: String,
}

/// What a provider must know of a service.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    /// The name is also a host name for the sandbox's loopback.
    pub name: String,
    /// The provider starts a service that has an image. Any other is a program in the sandbox.
    pub image: Option<String>,
    /// The arguments that replace the image's own.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Options {
    /// Lists the services that the provider must start, each with its image.
    pub fn image_services(&self) -> impl Iterator<Item = (&Service, &str)> {
        self.services.iter().filter_map(|service| Some((service, service.image.as_deref()?)))
    }

    pub fn service_names(&self) -> Vec<&str> {
        self.services.iter().map(|service| service.name.as_str()).collect()
    }
}
