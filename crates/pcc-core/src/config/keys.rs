//! Declares every setting: its name, its kind of value, its default, and which of its values a repository's `.pcc.toml`
//! may set without the user's approval. `docs/settings.md` describes each one for users.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use super::values::{self, parse_boolean};
use crate::network::{Mode, Rule};
use crate::units::{self, parse_duration, parse_size};
use crate::{ProviderChoice, ProviderKind};

/// The kind of value that a setting takes. It decides the value's Rust type and its parser, and whether the setting is
/// a list, which can be given several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// Any text.
    Text,
    /// A path, in which a leading `~/` is the home folder.
    Path,
    /// A boolean, in any of git's spellings.
    Boolean,
    /// A duration, in which a bare number is minutes.
    Time,
    /// A duration that must have a unit.
    Expiry,
    /// A number of bytes, such as `4g`.
    Size,
    /// A number of CPUs, which may be a fraction.
    Cpus,
    /// A limit on the number of processes.
    Pids,
    /// A whole number from 1 to 1000.
    Count,
    /// An amount in US dollars.
    Dollars,
    /// Percentages that are separated by commas.
    Percentages,
    /// A sandbox provider, or `auto`.
    Provider,
    /// A list of sandbox providers.
    Providers,
    /// A list of `NAME=VALUE` pairs.
    Pairs,
    /// The URL of a service.
    Address,
    /// A sandbox's network mode.
    Network,
    /// `block` or `warn`. The parsed value is true for `block`.
    Enforcement,
    /// A list of hosts, wildcards, address ranges and presets.
    Hosts,
    /// A list of paths.
    Paths,
    /// A list of file patterns.
    Patterns,
    /// A list of shell command lines.
    Commands,
    /// A list of names.
    Names,
}

/// When a value in `.pcc.toml` needs the user's approval before it applies.
///
/// Anyone who can commit to the repository may have written that file. So a value that could run a command on the host,
/// widen a sandbox or lose work is ignored until the user runs `git pcc config approve`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Approval {
    /// No value needs approval.
    NotNeeded,
    /// Every value needs approval.
    Needed,
    /// The setting is a limit. A value up to its default needs no approval.
    NeededToRaise,
    /// Every value needs approval, except these.
    NeededExcept(&'static [&'static str]),
    /// The setting is a boolean. Turning it off needs no approval.
    NeededToEnable,
}

/// What is known of a setting, whatever the type of its value.
#[derive(Clone, Copy, Debug)]
pub struct KeyInfo {
    /// The name in git config, after `pcc.`.
    pub name: &'static str,
    pub kind: ValueKind,
    /// The value that applies when nothing sets one, as a user would type it.
    pub default: Option<&'static str>,
    approval: Approval,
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

/// The type of one value of a [`ValueKind`].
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

/// The function that parses one value of a [`ValueKind`].
macro_rules! parser {
    (Text) => {
        values::text
    };
    (Path) => {
        values::parse_path
    };
    (Boolean) => {
        values::parse_boolean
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
        values::parse_pair
    };
    (Address) => {
        values::text
    };
    (Network) => {
        str::parse::<Mode>
    };
    (Enforcement) => {
        values::enforcement
    };
    (Hosts) => {
        Rule::parse_list
    };
    (Paths) => {
        values::parse_path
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

/// Declares a constant for each setting, and [`KEYS`], which lists them all. A row has the constant, the name in git
/// config, the [`ValueKind`], the default and the [`Approval`]. The constant is the name in capitals.
macro_rules! keys {
    ($($constant:ident = $name:literal, $kind:ident, $default:expr, $approval:expr;)*) => {
        $(#[doc = concat!("The setting `pcc.", $name, "`.")]
        pub const $constant: Key<value_type!($kind)> = {
            use Approval::*;
            fn parse(text: &str) -> Result<value_type!($kind), String> {
                parser!($kind)(text).map_err(|problem| problem.to_string())
            }
            let validate = |text: &str| parse(text).map(drop);
            let info = KeyInfo { name: $name, kind: ValueKind::$kind, default: $default, approval: $approval, validate };
            Key { info, parse }
        };)*
        /// Every setting.
        pub const KEYS: &[KeyInfo] = &[$($constant.info),*];
    };
}

keys! {
    WORKTREE_ROOT = "worktree.root", Path, None, Needed;
    WORKTREE_COPY_FILES = "worktree.copyFiles", Patterns, None, NotNeeded;
    WORKTREE_POST_CREATE = "worktree.postCreate", Commands, None, Needed;
    SNAPSHOT_EXPIRY = "snapshot.expiry", Expiry, Some("30d"), Needed;
    SNAPSHOT_MAX_FILE_SIZE = "snapshot.maxFileSize", Size, Some("50m"), Needed;
    SNAPSHOT_KEEP_IGNORED = "snapshot.keepIgnored", Size, Some("10m"), Needed;
    CLAIMS_ENFORCE = "claims.enforce", Enforcement, Some("block"), NeededExcept(&["block"]);
    CLAIMS_EXPIRY = "claims.expiry", Expiry, Some("24h"), NotNeeded;
    SANDBOX_PROVIDER = "sandbox.provider", Provider, Some("auto"), NeededExcept(&["auto", "docker"]);
    PROVIDERS_PRIMARY = "providers.primary", Provider, None, Needed;
    PROVIDERS_FALLBACK = "providers.fallback", Providers, None, Needed;
    PROVIDERS_NEVER = "providers.never", Providers, None, Needed;
    PROVIDERS_ENABLE = "providers.enable", Providers, None, Needed;
    SANDBOX_TIMEOUT = "sandbox.timeout", Time, Some("60m"), NeededToRaise;
    SANDBOX_MEMORY = "sandbox.memory", Size, Some("4g"), NeededToRaise;
    SANDBOX_CPUS = "sandbox.cpus", Cpus, Some("2"), NeededToRaise;
    SANDBOX_PIDS = "sandbox.pids", Pids, Some("2048"), NeededToRaise;
    SANDBOX_GPUS = "sandbox.gpus", Count, None, Needed;
    SANDBOX_NETWORK = "sandbox.network", Network, Some("allowlist"), NeededExcept(&["none", "allowlist"]);
    SANDBOX_ALLOW_HOST = "sandbox.allowHost", Hosts, None, Needed;
    SANDBOX_SHARE = "sandbox.share", Paths, None, Needed;
    SANDBOX_SHARE_OBJECTS = "sandbox.shareObjects", Boolean, Some("false"), NeededToEnable;
    SANDBOX_SKIP_FILTERS = "sandbox.skipFilters", Boolean, Some("false"), NeededToEnable;
    SANDBOX_CHECKPOINT_INTERVAL = "sandbox.checkpointInterval", Time, Some("15s"), NeededToRaise;
    SANDBOX_MAX_IMPORT = "sandbox.maxImport", Size, Some("1g"), NeededToRaise;
    SANDBOX_MIN_FREE_DISK = "sandbox.minFreeDisk", Size, Some("256m"), Needed;
    SANDBOX_MAX_CONCURRENT = "sandbox.maxConcurrent", Count, Some("4"), NeededToRaise;
    SANDBOX_TEMPLATE = "sandbox.template", Text, None, Needed;
    DOCKER_IMAGE = "docker.image", Text, None, Needed;
    DOCKER_STOCK_IMAGE = "docker.stockImage", Text, Some("buildpack-deps:trixie"), Needed;
    DOCKER_NETWORK = "docker.network", Text, None, Needed;
    DOCKER_RUNTIME = "docker.runtime", Text, None, Needed;
    DOCKER_RUST_IMAGE = "docker.rustImage", Text, None, Needed;
    DOCKER_HOST = "docker.host", Text, None, Needed;
    DOCKER_POOL_SIZE = "docker.poolSize", Count, Some("4"), NeededToRaise;
    DOCKER_POOL_IDLE = "docker.poolIdle", Time, Some("10m"), NeededToRaise;
    REMOTE_HISTORY = "remote.history", Count, Some("50"), NeededToRaise;
    REMOTE_PATIENCE = "remote.patience", Time, Some("10m"), Needed;
    REMOTE_START_TIMEOUT = "remote.startTimeout", Time, Some("10m"), NeededToRaise;
    REMOTE_KEEP = "remote.keep", Expiry, None, Needed;
    REMOTE_GUEST = "remote.guest", Path, None, Needed;
    KUBERNETES_CONTEXT = "kubernetes.context", Text, None, Needed;
    KUBERNETES_NAMESPACE = "kubernetes.namespace", Text, None, Needed;
    KUBERNETES_IMAGE = "kubernetes.image", Text, None, Needed;
    KUBERNETES_PULL_SECRET = "kubernetes.pullSecret", Text, None, Needed;
    KUBERNETES_NODE_SELECTOR = "kubernetes.nodeSelector", Pairs, None, Needed;
    KUBERNETES_RUNTIME_CLASS = "kubernetes.runtimeClass", Text, None, Needed;
    KUBERNETES_GPU_RESOURCE = "kubernetes.gpuResource", Text, Some("nvidia.com/gpu"), Needed;
    KUBERNETES_DISK = "kubernetes.disk", Size, Some("20g"), Needed;
    KUBERNETES_STORAGE_CLASS = "kubernetes.storageClass", Text, None, Needed;
    KUBERNETES_PROBE = "kubernetes.probe", Text, None, Needed;
    E2B_API = "e2b.api", Address, None, Needed;
    E2B_TEMPLATE = "e2b.template", Text, Some("claude"), Needed;
    DAYTONA_API = "daytona.api", Address, None, Needed;
    DAYTONA_IMAGE = "daytona.image", Text, None, Needed;
    CLOUDFLARE_URL = "cloudflare.url", Address, None, Needed;
    AGENT_MODEL = "agent.model", Text, None, NotNeeded;
    AGENT_PATH = "agent.path", Path, None, Needed;
    AGENT_PACKAGE_INDEX = "agent.packageIndex", Address, Some("https://pypi.org/simple"), Needed;
    AGENT_NAME = "agent.name", Text, Some("claude"), NeededExcept(&["claude"]);
    AGENT_CARRY = "agent.carry", Names, None, Needed;
    AGENT_STALL_TIMEOUT = "agent.stallTimeout", Time, Some("10m"), Needed;
    PR_POLL_INTERVAL = "pr.pollInterval", Time, Some("10s"), Needed;
    PR_MAX_REPAIRS = "pr.maxRepairs", Count, Some("5"), Needed;
    BUDGET_RUN = "budget.run", Dollars, None, NotNeeded;
    BUDGET_BATCH = "budget.batch", Dollars, None, NotNeeded;
    BUDGET_DAY = "budget.day", Dollars, None, NotNeeded;
    BUDGET_MONTH = "budget.month", Dollars, None, NotNeeded;
    BUDGET_WARN_AT = "budget.warnAt", Percentages, Some("50,80"), NeededExcept(&["50,80"]);
    MERGE_STRUCTURAL = "merge.structural", Boolean, Some("true"), NotNeeded;
    LAND_CHECK = "land.check", Commands, None, NotNeeded;
    LAND_TRUST_HOOKS = "land.trustHooks", Boolean, Some("false"), NeededToEnable;
    NOTIFY_COMMAND = "notify.command", Text, None, Needed;
    DASHBOARD_BELL = "dashboard.bell", Boolean, Some("false"), NeededToEnable;
    DASHBOARD_NOTIFY = "dashboard.notify", Boolean, Some("false"), NeededToEnable;
    GITHUB_REMOTE = "github.remote", Text, None, Needed;
    GITHUB_REPOSITORY = "github.repository", Text, None, Needed;
    GITHUB_API = "github.api", Text, None, Needed;
    GITLAB_REMOTE = "gitlab.remote", Text, None, Needed;
    GITLAB_REPOSITORY = "gitlab.repository", Text, None, Needed;
    GITLAB_API = "gitlab.api", Text, None, Needed;
    FORGE_KIND = "forge.kind", Text, None, Needed;
}

impl KeyInfo {
    /// Finds a setting by its name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        KEYS.iter().copied().find(|key| key.name.eq_ignore_ascii_case(name))
    }

    /// Finds the setting that an unknown name was most likely meant to be.
    pub fn nearest(name: &str) -> Self {
        let distance =
            |known: &str| strsim::levenshtein(&name.to_lowercase(), &known.to_lowercase());
        // Leaving out the section is a likelier mistake than its length suggests.
        let distance_without_section = |key: &Self| match key.name.split_once('.') {
            Some((_section, rest)) => distance(rest) + 1,
            None => usize::MAX,
        };
        let nearest =
            KEYS.iter().min_by_key(|key| distance(key.name).min(distance_without_section(key)));
        *nearest.unwrap_or(&KEYS[0])
    }

    /// Whether every value of the setting counts, rather than only the last.
    pub fn is_list(self) -> bool {
        matches!(
            self.kind,
            ValueKind::Hosts
                | ValueKind::Paths
                | ValueKind::Patterns
                | ValueKind::Commands
                | ValueKind::Names
                | ValueKind::Providers
                | ValueKind::Pairs
        )
    }

    /// Returns the environment variables that set this setting, the strongest first. Each setting has one that follows
    /// its name, as `PCC_SANDBOX_ALLOW_HOST` does for `sandbox.allowHost`. A few also read one that other tools use.
    pub fn environment_variables(self) -> Vec<String> {
        let mut own_variable = String::from("PCC_");
        for letter in self.name.chars() {
            if letter.is_uppercase() || letter == '.' {
                own_variable.push('_');
            }
            if letter != '.' {
                own_variable.extend(letter.to_uppercase());
            }
        }

        let conventional_variables = [
            (SANDBOX_PROVIDER.info, "SANDBOX_PROVIDER"),
            (E2B_API.info, "E2B_API_URL"),
            (DAYTONA_API.info, "DAYTONA_V2_API_URL"),
            (GITHUB_API.info, "GITHUB_API_URL"),
            (GITHUB_REPOSITORY.info, "GH_REPO"),
        ];
        let mut variables = vec![own_variable];
        for (key, variable) in conventional_variables {
            if key == self {
                variables.push(variable.to_owned());
            }
        }
        variables
    }

    /// Whether `.pcc.toml` needs the user's approval to set this value, because it could run a host command, widen a
    /// sandbox or lose work.
    pub fn needs_approval(self, value: &str) -> bool {
        match self.approval {
            Approval::NotNeeded => false,
            Approval::Needed => true,
            Approval::NeededToRaise => !self.is_at_most_the_default(value),
            Approval::NeededExcept(harmless_values) => !harmless_values.contains(&value),
            Approval::NeededToEnable => parse_boolean(value) != Ok(false),
        }
    }

    /// Whether a value is a valid amount, and no greater than the setting's default.
    fn is_at_most_the_default(self, value: &str) -> bool {
        let parse_amount = |text: &str| match self.kind {
            ValueKind::Time => parse_duration(text).ok().map(|time| time.as_secs_f64()),
            ValueKind::Size => parse_size(text).ok().map(|size| size as f64),
            _ => text.parse().ok(),
        };
        match (parse_amount(value), self.default.and_then(parse_amount)) {
            (Some(amount), Some(default)) => amount <= default,
            _ => false,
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
        assert_eq!(SANDBOX_ALLOW_HOST.environment_variables(), ["PCC_SANDBOX_ALLOW_HOST"]);
    }

    #[test]
    fn a_committed_file_may_narrow_but_not_widen() {
        for (key, narrow, wide) in [
            (*SANDBOX_MEMORY, "1g", "5g"),
            (*SANDBOX_TIMEOUT, "10", "2h"),
            (*SANDBOX_CPUS, "0.5", "NaN"),
            (*SANDBOX_NETWORK, "none", "open"),
            (*SANDBOX_SKIP_FILTERS, "no", "yes"),
        ] {
            assert!(!key.needs_approval(narrow) && key.needs_approval(wide), "{}", key.name);
        }
        assert!(WORKTREE_POST_CREATE.needs_approval("true"));
    }
}
