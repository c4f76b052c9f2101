//! The user's choices for remote providers. They are stored with a run, and hold no credential.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::StoredPath;
use crate::config::{self, Settings};
use crate::error::Result;
use crate::process::variable;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// How many commits a sandbox gets.
    pub history: u32,
    /// How long a lost connection is tried again.
    pub patience: Duration,
    pub start_timeout: Duration,
    pub guest: Option<StoredPath>,
    pub walks_away: bool,
    /// How long after its deadline a sandbox keeps work that has not been collected. `None` sets no limit.
    pub keep_limit: Option<Duration>,
    pub kubernetes: Kubernetes,
    pub e2b: E2b,
    pub daytona: Daytona,
    pub cloudflare_url: Option<String>,
    /// Instead of the vendor's variable.
    #[serde(skip)]
    pub key: Option<SecretString>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kubernetes {
    /// As in `KUBECONFIG`.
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
    /// Whether the run's folder is on a PersistentVolumeClaim. It is settled before the run starts.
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
    pub fn read(settings: &Settings) -> Result<Self> {
        let text = |key| settings.text(None, key);
        let time = |key| settings.value(None, key);
        Ok(Self {
            history: settings.value(None, config::REMOTE_HISTORY)?,
            patience: time(config::REMOTE_PATIENCE)?,
            start_timeout: time(config::REMOTE_START_TIMEOUT)?,
            guest: settings.get(None, config::REMOTE_GUEST)?.map(StoredPath),
            walks_away: false,
            keep_limit: settings.get(None, config::REMOTE_KEEP)?,
            kubernetes: Kubernetes {
                files: variable("KUBECONFIG"),
                context: text(config::KUBERNETES_CONTEXT),
                namespace: text(config::KUBERNETES_NAMESPACE),
                image: text(config::KUBERNETES_IMAGE),
                pull_secret: text(config::KUBERNETES_PULL_SECRET),
                node_selector: BTreeMap::from_iter(settings.all(config::KUBERNETES_NODE_SELECTOR)?),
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
                sandbox_url: variable("E2B_SANDBOX_URL"),
                domain: variable("E2B_DOMAIN"),
                template: text(config::E2B_TEMPLATE).unwrap_or_default(),
            },
            daytona: Daytona { api: text(config::DAYTONA_API), image: text(config::DAYTONA_IMAGE) },
            cloudflare_url: text(config::CLOUDFLARE_URL),
            key: None,
        })
    }
}
