//! The user's choices for the Docker providers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::StoredPath;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub image: Option<String>,
    pub network: Option<String>,
    pub runtime: Option<String>,
    /// The image that compiles the guest for an engine of another system or processor.
    pub rust_image: Option<String>,
    /// Set once an engine has been found.
    pub engine: Option<String>,
    pub certificates: Option<StoredPath>,
    /// An address or a context, for the providers that may use another machine.
    pub host: Option<String>,
    pub pool_size: u32,
    pub pool_idle: Duration,
}

impl Options {
    pub fn has_network(&self) -> bool {
        self.network.as_ref().is_some_and(|name| name != "none")
    }

    pub fn is_customised(&self) -> bool {
        self.image.is_some() || self.network.is_some() || self.runtime.is_some()
    }
}
