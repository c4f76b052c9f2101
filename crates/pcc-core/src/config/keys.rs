//! Every setting: its name, its kind of value, its default, and how far a committed file may change it.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use super::values::{self, boolean};
use crate::network::{Mode, Rule};
use crate::units::{self, parse_duration, parse_size};
use crate::{ProviderChoice, ProviderKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Path,
    Boolean,
    Time,
    Expiry,
    Size,
    Cpus,
    Pids,
    Count,
    Dollars,
    Percentages,
    Provider,
    Providers,
    Pairs,
    Address,
    Network,
    Enforcement,
    Hosts,
    Paths,
    Patterns,
    Commands,
    Names,
}

/// What `.pcc.toml` may say without the user's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Free {
    Always,
    Never,
    /// A limit, up to its default.
    Lower,
    Only(&'static [&'static str]),
    Off,
}

/// What is known of a setting, whatever the type of its value.
#[derive(Clone, Copy, Debug)]
pub struct KeyInfo {
    /// The name in git config, after `pcc.`.
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    free: Free,
    /// Says what is wrong with a value, if anything.
    pub validate: fn(&str) -> Result<(), String>,
}

impl PartialEq for KeyInfo {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A setting whose values are of the type `T`. It brings its own parser, so no caller can read it as another type.
pub struct Key<T> {
    info: KeyInfo,
    pub(super) parse: fn(&str) -> Result<T, String>,
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T> Deref for Key<T> {
    type Target = KeyInfo;

    fn deref(&self) -> &KeyInfo {
        &self.info
    }
}

impl<T> From<Key<T>> for KeyInfo {
    fn from(key: Key<T>) -> Self {
        key.info
    }
}

/// The type of one value of a [`Kind`].
macro_rules! value_type {
    (Text) => { String };
    (Path) => { PathBuf };
    (Boolean) => { bool };
    (Time) => { Duration };
    (Expiry) => { Duration };
    (Size) => { u64 };
    (Cpus) => { f64 };
    (Pids) => { u32 };
    (Count) => { u32 };
    (Dollars) => { f64 };
    (Percentages) => { Vec<f64> };
    (Provider) => { ProviderChoice };
    (Providers) => { Vec<ProviderKind> };
    (Pairs) => { (String, String) };
    (Address) => { String };
    (Network) => { Mode };
    (Enforcement) => { bool };
    (Hosts) => { Vec<Rule> };
    (Paths) => { PathBuf };
    (Patterns) => { String };
    (Commands) => { String };
    (Names) => { String };
}

/// The function that parses one value of a [`Kind`].
macro_rules! parser {
    (Text) => {
        values::text
    };
    (Path) => {
        values::path
    };
    (Boolean) => {
        values::boolean
    };
    (Time) => {
        units::parse_duration
    };
    (Expiry) => {
        units::parse_expiry
    };
    (Size) => {
        units::parse_size
    };
    (Cpus) => {
        units::parse_cpus
    };
    (Pids) => {
        units::parse_pids
    };
    (Count) => {
        units::parse_count
    };
    (Dollars) => {
        units::parse_dollars
    };
    (Percentages) => {
        units::parse_percentages
    };
    (Provider) => {
        str::parse::<ProviderChoice>
    };
    (Providers) => {
        ProviderKind::parse_list
    };
    (Pairs) => {
        values::pair
    };
    (Address) => {
        values::text
    };
    (Network) => {
        str::parse::<Mode>
    };
    (Enforcement) => {
        values::blocks
    };
    (Hosts) => {
        Rule::parse_list
    };
    (Paths) => {
        values::path
    };
    (Patterns) => {
        values::text
    };
    (Commands) => {
        values::text
    };
    (Names) => {
        values::text
    };
}

/// Declares a constant for each setting, and [`KEYS`], which lists them all.
macro_rules! keys {
    ($($constant:ident = $name:literal, $kind:ident, $default:expr, $free:expr;)*) => {
        $(pub const $constant: Key<value_type!($kind)> = {
            use Free::*;
            fn parse(text: &str) -> Result<value_type!($kind), String> {
                parser!($kind)(text).map_err(|problem| problem.to_string())
            }
            let validate = |text: &str| parse(text).map(drop);
            let info = KeyInfo { name: $name, kind: Kind::$kind, default: $default, free: $free, validate };
            Key { info, parse }
        };)*
        pub const KEYS: &[KeyInfo] = &[$($constant.info),*];
    };
}

keys! {
    WORKTREE_ROOT = "worktree.root", Path, None, Never;
    COPY_FILES = "worktree.copyFiles", Patterns, None, Always;
    POST_CREATE = "worktree.postCreate", Commands, None, Never;
    SNAPSHOT_EXPIRY = "snapshot.expiry", Expiry, Some("30d"), Never;
    SNAPSHOT_MAX_FILE = "snapshot.maxFileSize", Size, Some("50m"), Never;
    KEEP_IGNORED = "snapshot.keepIgnored", Size, Some("10m"), Never;
    CLAIMS_ENFORCE = "claims.enforce", Enforcement, Some("block"), Only(&["block"]);
    CLAIMS_EXPIRY = "claims.expiry", Expiry, Some("24h"), Always;
    PROVIDER = "sandbox.provider", Provider, Some("auto"), Only(&["auto", "docker"]);
    PRIMARY = "providers.primary", Provider, None, Never;
    FALLBACK = "providers.fallback", Providers, None, Never;
    NEVER = "providers.never", Providers, None, Never;
    ENABLE = "providers.enable", Providers, None, Never;
    TIMEOUT = "sandbox.timeout", Time, Some("60m"), Lower;
    MEMORY = "sandbox.memory", Size, Some("4g"), Lower;
    CPUS = "sandbox.cpus", Cpus, Some("2"), Lower;
    PIDS = "sandbox.pids", Pids, Some("2048"), Lower;
    GPUS = "sandbox.gpus", Count, None, Never;
    NETWORK = "sandbox.network", Network, Some("allowlist"), Only(&["none", "allowlist"]);
    ALLOW_HOST = "sandbox.allowHost", Hosts, None, Never;
    SHARE = "sandbox.share", Paths, None, Never;
    SHARE_OBJECTS = "sandbox.shareObjects", Boolean, Some("false"), Off;
    SKIP_FILTERS = "sandbox.skipFilters", Boolean, Some("false"), Off;
    CHECKPOINT_INTERVAL = "sandbox.checkpointInterval", Time, Some("15s"), Lower;
    MAX_IMPORT = "sandbox.maxImport", Size, Some("1g"), Lower;
    MIN_FREE_DISK = "sandbox.minFreeDisk", Size, Some("256m"), Never;
    MAX_CONCURRENT = "sandbox.maxConcurrent", Count, Some("4"), Lower;
    TEMPLATE = "sandbox.template", Text, None, Never;
    DOCKER_IMAGE = "docker.image", Text, None, Never;
    DOCKER_NETWORK = "docker.network", Text, None, Never;
    DOCKER_RUNTIME = "docker.runtime", Text, None, Never;
    DOCKER_RUST_IMAGE = "docker.rustImage", Text, None, Never;
    DOCKER_HOST = "docker.host", Text, None, Never;
    DOCKER_POOL_SIZE = "docker.poolSize", Count, Some("4"), Lower;
    DOCKER_POOL_IDLE = "docker.poolIdle", Time, Some("10m"), Lower;
    REMOTE_HISTORY = "remote.history", Count, Some("50"), Lower;
    REMOTE_PATIENCE = "remote.patience", Time, Some("10m"), Never;
    REMOTE_START_TIMEOUT = "remote.startTimeout", Time, Some("10m"), Lower;
    REMOTE_KEEP = "remote.keep", Expiry, None, Never;
    REMOTE_GUEST = "remote.guest", Path, None, Never;
    KUBERNETES_CONTEXT = "kubernetes.context", Text, None, Never;
    KUBERNETES_NAMESPACE = "kubernetes.namespace", Text, None, Never;
    KUBERNETES_IMAGE = "kubernetes.image", Text, None, Never;
    KUBERNETES_PULL_SECRET = "kubernetes.pullSecret", Text, None, Never;
    KUBERNETES_NODE_SELECTOR = "kubernetes.nodeSelector", Pairs, None, Never;
    KUBERNETES_RUNTIME_CLASS = "kubernetes.runtimeClass", Text, None, Never;
    KUBERNETES_GPU_RESOURCE = "kubernetes.gpuResource", Text, Some("nvidia.com/gpu"), Never;
    KUBERNETES_DISK = "kubernetes.disk", Size, Some("20g"), Never;
    KUBERNETES_STORAGE_CLASS = "kubernetes.storageClass", Text, None, Never;
    KUBERNETES_PROBE = "kubernetes.probe", Text, None, Never;
    E2B_API = "e2b.api", Address, None, Never;
    E2B_TEMPLATE = "e2b.template", Text, Some("claude"), Never;
    DAYTONA_API = "daytona.api", Address, None, Never;
    DAYTONA_IMAGE = "daytona.image", Text, None, Never;
    CLOUDFLARE_URL = "cloudflare.url", Address, None, Never;
    AGENT_MODEL = "agent.model", Text, None, Always;
    AGENT_PATH = "agent.path", Path, None, Never;
    AGENT_NAME = "agent.name", Text, Some("claude"), Only(&["claude"]);
    AGENT_CARRY = "agent.carry", Names, None, Never;
    BUDGET_RUN = "budget.run", Dollars, None, Always;
    BUDGET_BATCH = "budget.batch", Dollars, None, Always;
    BUDGET_DAY = "budget.day", Dollars, None, Always;
    BUDGET_MONTH = "budget.month", Dollars, None, Always;
    BUDGET_WARN_AT = "budget.warnAt", Percentages, Some("50,80"), Only(&["50,80"]);
    MERGE_STRUCTURAL = "merge.structural", Boolean, Some("true"), Always;
    LAND_CHECK = "land.check", Commands, None, Always;
    DASHBOARD_BELL = "dashboard.bell", Boolean, Some("false"), Off;
    DASHBOARD_NOTIFY = "dashboard.notify", Boolean, Some("false"), Off;
    GITHUB_REMOTE = "github.remote", Text, None, Never;
    GITHUB_REPOSITORY = "github.repository", Text, None, Never;
    GITHUB_API = "github.api", Text, None, Never;
}

impl KeyInfo {
    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        KEYS.iter().copied().find(|key| key.name.eq_ignore_ascii_case(name))
    }

    pub fn nearest(name: &str) -> Self {
        let distance =
            |known: &str| strsim::levenshtein(&name.to_lowercase(), &known.to_lowercase());
        // Leaving out the section is a likelier slip than its length suggests.
        let without_section = |key: &Self| {
            key.name.split_once('.').map_or(usize::MAX, |(_, leaf)| distance(leaf) + 1)
        };
        *KEYS
            .iter()
            .min_by_key(|key| distance(key.name).min(without_section(key)))
            .unwrap_or(&KEYS[0])
    }

    pub fn is_list(self) -> bool {
        matches!(
            self.kind,
            Kind::Hosts
                | Kind::Paths
                | Kind::Patterns
                | Kind::Commands
                | Kind::Names
                | Kind::Providers
                | Kind::Pairs
        )
    }

    /// `sandbox.allowHost` is `PCC_SANDBOX_ALLOW_HOST`.
    pub fn variables(self) -> Vec<String> {
        let mut name = String::from("PCC_");
        for letter in self.name.chars() {
            if letter.is_uppercase() || letter == '.' {
                name.push('_');
            }
            name.extend(letter.to_uppercase().filter(|letter| *letter != '.'));
        }
        let usual = [
            (PROVIDER.info, "SANDBOX_PROVIDER"),
            (E2B_API.info, "E2B_API_URL"),
            (DAYTONA_API.info, "DAYTONA_V2_API_URL"),
            (GITHUB_API.info, "GITHUB_API_URL"),
            (GITHUB_REPOSITORY.info, "GH_REPO"),
        ];
        let usual =
            usual.into_iter().filter(|(key, _)| *key == self).map(|(_, name)| name.to_owned());
        std::iter::once(name).chain(usual).collect()
    }

    /// Whether this value could run a host command, widen a sandbox or lose work.
    pub fn needs_approval(self, value: &str) -> bool {
        let amount = |text: &str| match self.kind {
            Kind::Time => parse_duration(text).ok().map(|time| time.as_secs_f64()),
            Kind::Size => parse_size(text).ok().map(|size| size as f64),
            _ => text.parse().ok(),
        };
        !match self.free {
            Free::Always => true,
            Free::Never => false,
            Free::Lower => amount(value)
                .zip(self.default.and_then(amount))
                .is_some_and(|(it, most)| it <= most),
            Free::Only(values) => values.contains(&value),
            Free::Off => boolean(value) == Ok(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_and_default_is_documented() {
        let page = include_str!("../../../../docs/settings.md");
        for key in KEYS {
            let row = page.lines().find(|line| line.starts_with(&format!("| `{}`", key.name)));
            let default = key.default.map(|value| format!("| `{value}` |")).unwrap_or_default();
            assert!(row.is_some_and(|row| row.contains(&default)), "{}", key.name);
        }
        assert_eq!(ALLOW_HOST.variables(), ["PCC_SANDBOX_ALLOW_HOST"]);
    }

    #[test]
    fn a_committed_file_may_narrow_but_not_widen() {
        for (key, narrow, wide) in [
            (*MEMORY, "1g", "5g"),
            (*TIMEOUT, "10", "2h"),
            (*CPUS, "0.5", "NaN"),
            (*NETWORK, "none", "open"),
            (*SKIP_FILTERS, "no", "yes"),
        ] {
            assert!(!key.needs_approval(narrow) && key.needs_approval(wide), "{}", key.name);
        }
        assert!(POST_CREATE.needs_approval("true"));
    }
}
