//! Defines the user's choices for the Docker providers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::StoredPath;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub image: Option<String>,
    /// The image to use if none is named or built, and the engine cannot use the host's tools.
    pub stock_image: Option<String>,
    pub network: Option<String>,
    pub runtime: Option<String>,
    /// The image that compiles the guest for an engine of another system or processor.
    pub rust_image: Option<String>,
    /// The address of the engine in use. It is set once one has been found.
    pub engine: Option<String>,
    /// The TLS certificates with which that engine is reached.
    pub certificates: Option<StoredPath>,
    /// An address or a context, for the providers that may use another machine.
    pub host: Option<String>,
    /// The most runs that share one container of `docker-pool`.
    pub pool_size: u32,
    /// How long a container of `docker-pool` stays after its last run has ended.
    pub pool_idle: Duration,
}

impl Options {
    /// Whether the container is attached to a Docker network.
    pub fn has_network(&self) -> bool {
        self.network.as_ref().is_some_and(|name| name != "none")
    }

    /// Whether the user has chosen an image, a network or a runtime.
    pub fn is_customised(&self) -> bool {
        self.image.is_some() || self.network.is_some() || self.runtime.is_some()
    }
}
