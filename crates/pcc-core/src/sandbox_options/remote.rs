//! Defines the user's choices for remote providers. They are stored with a run, and no credential is stored with them.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::StoredPath;
use crate::config::{self, Settings};
use crate::error::Result;
use crate::process::env_var;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// How many commits a sandbox gets.
    pub history: u32,
    /// How long a lost connection is retried.
    #[serde(rename = "patience")]
    pub reconnect_timeout: Duration,
    /// How long a sandbox may take to start.
    pub start_timeout: Duration,
    /// A build of the guest program, for sandboxes of another system or processor.
    pub guest: Option<StoredPath>,
    /// Whether the run goes on without a supervising process on the host.
    pub walks_away: bool,
    /// How long after its deadline a sandbox keeps work that has not been collected. `None` sets no limit.
    pub keep_limit: Option<Duration>,
    pub kubernetes: Kubernetes,
    pub e2b: E2b,
    pub daytona: Daytona,
    pub cloudflare_url: Option<String>,
    /// The vendor's API key, to be used instead of its environment variable. It is never stored.
    #[serde(skip)]
    pub key: Option<SecretString>,
}

/// The choices for a sandbox that is a pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kubernetes {
    /// The kubeconfig files, in the form of `KUBECONFIG`.
    pub files: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub image: Option<String>,
    pub pull_secret: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub runtime_class: Option<String>,
    pub gpu_resource: String,
    pub disk: u64,
    pub storage_class: Option<String>,
    /// Whether the run's folder is on a PersistentVolumeClaim. That is decided before the run starts.
    pub has_claim: bool,
    /// Whether the pod must ask for its disk, because the cluster would otherwise choose a limit for it.
    pub requests_disk: bool,
    pub probe: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct E2b {
    pub api: Option<String>,
    pub sandbox_url: Option<String>,
    pub domain: Option<String>,
    pub template: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Daytona {
    pub api: Option<String>,
    pub image: Option<String>,
}

impl Options {
    /// Reads the options from the settings and from the vendors' environment variables.
    pub fn read(settings: &Settings) -> Result<Self> {
        let text = |key| settings.text(None, key);
        let time = |key| settings.value(None, key);
        Ok(Self {
            history: settings.value(None, config::REMOTE_HISTORY)?,
            reconnect_timeout: time(config::REMOTE_PATIENCE)?,
            start_timeout: time(config::REMOTE_START_TIMEOUT)?,
            guest: settings.explicit_value(None, config::REMOTE_GUEST)?.map(StoredPath),
            walks_away: false,
            keep_limit: settings.explicit_value(None, config::REMOTE_KEEP)?,
            kubernetes: Kubernetes {
                files: env_var("KUBECONFIG"),
                context: text(config::KUBERNETES_CONTEXT),
                namespace: text(config::KUBERNETES_NAMESPACE),
                image: text(config::KUBERNETES_IMAGE),
                pull_secret: text(config::KUBERNETES_PULL_SECRET),
                node_selector: settings
                    .all(config::KUBERNETES_NODE_SELECTOR)?
                    .into_iter()
                    .collect(),
                runtime_class: text(config::KUBERNETES_RUNTIME_CLASS),
                gpu_resource: text(config::KUBERNETES_GPU_RESOURCE).unwrap_or_default(),
                disk: settings.value(None, config::KUBERNETES_DISK)?,
                storage_class: text(config::KUBERNETES_STORAGE_CLASS),
                has_claim: false,
                requests_disk: false,
                probe: text(config::KUBERNETES_PROBE),
            },
            e2b: E2b {
                api: text(config::E2B_API),
                sandbox_url: env_var("E2B_SANDBOX_URL"),
                domain: env_var("E2B_DOMAIN"),
                template: text(config::E2B_TEMPLATE).unwrap_or_default(),
            },
            daytona: Daytona { api: text(config::DAYTONA_API), image: text(config::DAYTONA_IMAGE) },
            cloudflare_url: text(config::CLOUDFLARE_URL),
            key: None,
        })
    }
}
