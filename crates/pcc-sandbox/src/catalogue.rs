//! What each provider can do and what it costs, known without reaching it.

use pcc_agent::prices::Prices;

use crate::Options;

pub const DOCKER: &str = "docker";
pub const NATIVE: &str = "native";
pub const DOCKER_POOL: &str = "docker-pool";
pub const DOCKER_REMOTE: &str = "docker-remote";
pub const KUBERNETES: &str = "kubernetes";
pub const E2B: &str = "e2b";
pub const DAYTONA: &str = "daytona";
pub const CLOUDFLARE: &str = "cloudflare";
pub const AUTO: &str = "auto";
pub(super) const DEFAULT_CPUS: f64 = 2.0;
pub(super) const DEFAULT_SIZE: (f64, u64) = (DEFAULT_CPUS, 4 << 30);

/// Each with its CPUs and gibibytes.
const CLOUDFLARE_INSTANCES: [(&str, f64, u64); 4] = [
    ("standard-1", 0.5, 4),
    ("standard-2", 1.0, 6),
    ("standard-3", 2.0, 8),
    ("standard-4", 4.0, 12),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Local,
    /// Other machines of the user's.
    Own,
    Vendor,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub name: &'static str,
    pub reach: Reach,
    /// `auto` may take it unasked.
    pub is_default: bool,
    /// It follows all the Docker options.
    pub is_docker: bool,
    pub takes_an_image: bool,
    pub has_gpus: bool,
    pub pauses: bool,
    /// How it holds a key for a run that is walked away from.
    pub keys: Keys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    NotHeld,
    /// It sets the header on the way out, whatever the agent sent.
    Injected,
    /// It gives the agent a placeholder, and replaces that on the way out.
    Substituted,
    /// It gives the agent the key itself.
    Visible,
}

const PLAIN: Facts = Facts {
    name: NATIVE,
    reach: Reach::Local,
    is_default: false,
    is_docker: false,
    takes_an_image: false,
    has_gpus: false,
    pauses: false,
    keys: Keys::NotHeld,
};
const ENGINE: Facts = Facts { is_docker: true, takes_an_image: true, has_gpus: true, ..PLAIN };
const RENTED: Facts = Facts { reach: Reach::Vendor, keys: Keys::Injected, ..PLAIN };

/// Where all else is equal, `auto` prefers the earlier.
pub const ALL: [Facts; 8] = [
    Facts { name: DOCKER_POOL, has_gpus: false, ..ENGINE },
    Facts { name: DOCKER, is_default: true, ..ENGINE },
    Facts { name: NATIVE, is_default: true, ..PLAIN },
    Facts { name: KUBERNETES, reach: Reach::Own, is_docker: false, keys: Keys::Visible, ..ENGINE },
    Facts { name: DOCKER_REMOTE, reach: Reach::Own, ..ENGINE },
    Facts { name: E2B, pauses: true, ..RENTED },
    Facts { name: DAYTONA, pauses: true, keys: Keys::Substituted, ..RENTED },
    Facts { name: CLOUDFLARE, ..RENTED },
];

pub fn facts(name: &str) -> Facts {
    ALL.into_iter().find(|it| it.name == name).unwrap_or(PLAIN)
}

pub fn parse_name(text: &str) -> Result<&'static str, String> {
    let names = ALL.map(|it| it.name);
    let text = if text.eq_ignore_ascii_case("k8s") { KUBERNETES } else { text.trim() };
    names
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(text))
        .ok_or_else(|| format!("expected one of {}", names.join(", ")))
}

pub fn parse_choice(text: &str) -> Result<&'static str, String> {
    if text.eq_ignore_ascii_case(AUTO) {
        return Ok(AUTO);
    }
    parse_name(text).map_err(|problem| problem.replacen("expected", "expected auto or", 1))
}

/// Separated by commas.
pub fn parse_list(text: &str) -> Result<Vec<&'static str>, String> {
    text.split(',').filter(|it| !it.trim().is_empty()).map(parse_name).collect()
}

/// The smallest that is large enough.
pub(super) fn cloudflare_instance(options: &Options) -> Option<(&'static str, f64, u64)> {
    let fits = |(_, cpus, gibs): &(_, f64, u64)| {
        *cpus >= options.cpus.unwrap_or(DEFAULT_CPUS) && gibs << 30 >= options.memory
    };
    CLOUDFLARE_INSTANCES.into_iter().find(fits)
}

/// The CPUs and the bytes of memory that a sandbox there gets.
pub(super) fn size(name: &str, options: &Options) -> (f64, u64) {
    let cpus = options.cpus.unwrap_or(DEFAULT_CPUS);
    match name {
        CLOUDFLARE if let Some((_, cpus, gibs)) = cloudflare_instance(options) => {
            (cpus, gibs << 30)
        }
        E2B | DAYTONA => (cpus.ceil(), options.memory.next_multiple_of(512 << 20)),
        _ => (cpus, options.memory),
    }
}

/// In dollars.
pub fn hourly(name: &str, options: &Options) -> f64 {
    let (cpus, memory) = size(name, options);
    Prices::at_hand().hourly_for(name, cpus, memory)
}
