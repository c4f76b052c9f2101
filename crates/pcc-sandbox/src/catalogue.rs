//! What each provider can do and what it costs. All of this is known without contacting the provider.

use pcc_agent::prices::Prices;
use pcc_core::ProviderKind;
use pcc_core::sandbox_options::Options;

pub(crate) const DEFAULT_CPUS: f64 = 2.0;
pub(crate) const DEFAULT_SIZE: SandboxSize = SandboxSize { cpus: DEFAULT_CPUS, memory: 4 << 30 };

/// Cloudflare's instance types, from the smallest to the largest.
const CLOUDFLARE_INSTANCES: [(&str, SandboxSize); 4] = [
    ("standard-1", SandboxSize { cpus: 0.5, memory: 4 << 30 }),
    ("standard-2", SandboxSize { cpus: 1.0, memory: 6 << 30 }),
    ("standard-3", SandboxSize { cpus: 2.0, memory: 8 << 30 }),
    ("standard-4", SandboxSize { cpus: 4.0, memory: 12 << 30 }),
];

/// Whose machine a provider's sandboxes run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The machine that git-pcc runs on.
    Local,
    /// Another machine of the user's.
    SelfHosted,
    /// A machine of a company that bills for it.
    Vendor,
}

/// How a provider holds the model API's key for a walk-away run, which has no host to add the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHandling {
    /// The provider has nowhere to hold a key.
    NotHeld,
    /// The provider sets the header on each outgoing request, whatever the agent sent.
    Injected,
    /// The agent gets a placeholder, which the provider replaces in outgoing requests.
    Substituted,
    /// The agent gets the key itself.
    Visible,
}

/// What a provider can do.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub location: Location,
    /// `auto` may choose the provider although the user has not enabled it.
    pub is_default: bool,
    /// A sandbox's files lie in the run's folder on the host, and the host's git objects can be mounted in it.
    /// Otherwise files are uploaded and downloaded, and destroying the sandbox deletes them.
    pub shares_host_files: bool,
    /// Each sandbox is entered in [`crate::SandboxRecords`] before it is created, so `cleanup` can find it
    /// even when the run's folder is gone.
    pub records_sandboxes: bool,
    pub follows_docker_options: bool,
    pub takes_image: bool,
    /// A service can be given as an image.
    pub runs_service_images: bool,
    pub has_gpus: bool,
    pub can_pause: bool,
    /// A run can go on while this machine is off.
    pub can_walk_away: bool,
    pub key_handling: KeyHandling,
}

/// Returns what this provider can do.
pub const fn capabilities(kind: ProviderKind) -> Capabilities {
    use ProviderKind::*;

    let location = match kind {
        Docker | DockerPool | Native => Location::Local,
        DockerRemote | Kubernetes => Location::SelfHosted,
        E2b | Daytona | Cloudflare => Location::Vendor,
    };
    let key_handling = match kind {
        Docker | DockerPool | DockerRemote | Native => KeyHandling::NotHeld,
        E2b | Cloudflare => KeyHandling::Injected,
        Daytona => KeyHandling::Substituted,
        Kubernetes => KeyHandling::Visible,
    };
    let shares_host_files = matches!(kind, Docker | Native);
    Capabilities {
        location,
        is_default: matches!(kind, Docker | Native),
        shares_host_files,
        records_sandboxes: !shares_host_files,
        follows_docker_options: matches!(kind, Docker | DockerPool | DockerRemote),
        takes_image: matches!(kind, Docker | DockerPool | DockerRemote | Kubernetes),
        runs_service_images: matches!(kind, Docker | DockerRemote | Kubernetes),
        has_gpus: matches!(kind, Docker | DockerRemote | Kubernetes),
        can_pause: matches!(kind, E2b | Daytona),
        can_walk_away: !matches!(location, Location::Local),
        key_handling,
    }
}

/// The resources of one sandbox.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SandboxSize {
    pub cpus: f64,
    /// The memory in bytes.
    pub memory: u64,
}

/// Returns the name and size of Cloudflare's smallest instance type that is large enough.
pub(crate) fn cloudflare_instance(options: &Options) -> Option<(&'static str, SandboxSize)> {
    let cpus = options.cpus.unwrap_or(DEFAULT_CPUS);
    CLOUDFLARE_INSTANCES
        .into_iter()
        .find(|(_, size)| size.cpus >= cpus && size.memory >= options.memory)
}

/// Returns the size that a sandbox really gets, since vendors round a request up.
pub(crate) fn sandbox_size(kind: ProviderKind, options: &Options) -> SandboxSize {
    let cpus = options.cpus.unwrap_or(DEFAULT_CPUS);
    match kind {
        ProviderKind::Cloudflare if let Some((_, size)) = cloudflare_instance(options) => size,
        ProviderKind::E2b | ProviderKind::Daytona => {
            SandboxSize { cpus: cpus.ceil(), memory: options.memory.next_multiple_of(512 << 20) }
        }
        _ => SandboxSize { cpus, memory: options.memory },
    }
}

/// Returns what one sandbox costs for an hour, in dollars.
pub fn hourly_cost(kind: ProviderKind, options: &Options) -> f64 {
    let size = sandbox_size(kind, options);
    Prices::current_or_built_in().hourly_for(kind.name(), size.cpus, size.memory)
}
