//! Decides which hosts a sandbox may reach. These are pure rules: the gateway does the looking up and connecting.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::RefusedConnection;

/// The names that stand for all hosts of a package registry or a service.
const PRESETS: [(&str, &[&str]); 7] = [
    ("npm", &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"]),
    ("pypi", &["pypi.org", "files.pythonhosted.org"]),
    ("crates", &["crates.io", "index.crates.io", "static.crates.io"]),
    ("go", &["proxy.golang.org", "sum.golang.org"]),
    (
        "maven",
        &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
            "services.gradle.org",
        ],
    ),
    ("rubygems", &["rubygems.org", "index.rubygems.org"]),
    ("github", &["github.com", "api.github.com", "codeload.github.com", "*.githubusercontent.com"]),
];

/// The presets of all package registries, as a list for [`Rule::parse_list`].
pub const REGISTRIES: &str = "npm,pypi,crates,go,maven,rubygems";

/// The address ranges that are not the public internet. Of IPv6, only `2000::/3` is public at all, so only ranges
/// inside that are listed.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     168.63.129.16/32 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("a valid range"))
        .collect()
});

/// Whether an address is on the public internet, rather than this machine, a private network or a cloud's own service.
pub fn is_public(address: IpAddr) -> bool {
    let address = address.to_canonical();
    if let IpAddr::V6(address) = address {
        // On an IPv6-only network, NAT64 carries an IPv4 address in the last 32 bits.
        if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] {
            return is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into());
        }
        let is_global_unicast = address.segments()[0] & 0xe000 == 0x2000;
        if !is_global_unicast {
            return false;
        }
    }
    !RESERVED.iter().any(|range| range.contains(&address))
}

/// How much of the network a sandbox may reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    None,
    #[default]
    Allowlist,
    /// Every public address is allowed. Others still need a rule.
    Open,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "none" => Ok(Self::None),
            "allowlist" => Ok(Self::Allowlist),
            "open" => Ok(Self::Open),
            _ => Err("expected none, allowlist or open".to_owned()),
        }
    }
}

/// A name in lower case without its last dot, or an address in its one canonical form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Parses a host name or an address. It reads `0x7f.1` and `2130706433` as the addresses that a resolver would take
    /// them for.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_label = |label: &str| {
                    !label.is_empty()
                        && !label.starts_with('-')
                        && label
                            .bytes()
                            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                };
                let is_valid = name.len() <= 253 && name.split('.').all(is_label);
                if is_valid { Some(Self::Name(name.to_owned())) } else { None }
            }
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => {
                *address == Ipv4Addr::LOCALHOST || *address == std::net::Ipv6Addr::LOCALHOST
            }
        }
    }
}

impl Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(out, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(out, "[{address}]"),
        }
    }
}

/// The hosts that a rule matches.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    /// `localhost`, `127.0.0.1` and `::1` all mean the user's own machine.
    Loopback,
    Name(String),
    /// Any name that ends with this suffix, which starts with a dot.
    Suffix(String),
    Range(IpNet),
}

/// One entry of an allowlist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pattern: Pattern,
    /// The only port that is allowed, or `None` for every port.
    port: Option<u16>,
    /// Whether the host may resolve to an address that is not public. That is so for the host that the user gave as the
    /// model API.
    trusts_any_address: bool,
}

/// What a rule allows, for a provider that enforces it itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Name(String),
    /// Any name that ends with this suffix, which starts with a dot.
    Suffix(String),
    Range(IpNet),
}

impl Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Suffix(suffix) => write!(out, "*{suffix}"),
            Self::Range(range) => write!(out, "{}", range.trunc()),
        }
    }
}

impl Rule {
    /// Returns what the rule allows and its port, or `None` if the rule is for the user's own machine.
    pub fn destination(&self) -> Option<(Destination, Option<u16>)> {
        let destination = match self.pattern.clone() {
            Pattern::Loopback => return None,
            Pattern::Name(name) => Destination::Name(name),
            Pattern::Suffix(suffix) => Destination::Suffix(suffix),
            Pattern::Range(range) => Destination::Range(range),
        };
        Some((destination, self.port))
    }

    /// Reads a comma-separated list of presets, hosts, wildcards and address ranges.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let mut rules = Vec::new();
        for item in list.split(',').map(str::trim) {
            let hosts = match PRESETS.iter().find(|(name, _)| name.eq_ignore_ascii_case(item)) {
                Some((_, hosts)) => *hosts,
                None => &[item],
            };
            for text in hosts {
                rules.push(Self::parse(text).ok_or_else(|| {
                    format!(
                        "{item:?} is not a host; expected example.com, example.com:8443, *.example.com, \
                         10.0.0.0/8, or one of npm, pypi, crates, go, maven, rubygems, github"
                    )
                })?);
            }
        }
        Ok(rules)
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(range) = text.parse() {
            return Some(Self {
                pattern: Pattern::Range(range),
                port: None,
                trusts_any_address: false,
            });
        }
        // A colon begins a port, unless it is part of an IPv6 address without brackets.
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port != 0)?))
            }
            _ => (text, None),
        };
        let pattern = match host.strip_prefix("*.") {
            Some(domain) => match Host::parse(domain)? {
                Host::Name(name) => Pattern::Suffix(format!(".{name}")),
                Host::Address(_) => return None,
            },
            None => Self::pattern_for(Host::parse(host)?),
        };
        Some(Self { pattern, port, trusts_any_address: false })
    }

    fn pattern_for(host: Host) -> Pattern {
        match host {
            host if host.is_loopback() => Pattern::Loopback,
            Host::Name(name) => Pattern::Name(name),
            Host::Address(address) => Pattern::Range(address.into()),
        }
    }

    /// Creates the rule for the model API that the user has named, whatever address that resolves to.
    pub fn for_model_api(host: Host, port: u16) -> Self {
        Self { pattern: Self::pattern_for(host), port: Some(port), trusts_any_address: true }
    }

    fn matches(&self, host: &Host, port: u16) -> bool {
        if self.port.is_some_and(|allowed| allowed != port) {
            return false;
        }
        match (&self.pattern, host) {
            (Pattern::Loopback, host) => host.is_loopback(),
            (Pattern::Name(allowed), Host::Name(name)) => allowed == name,
            (Pattern::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Pattern::Range(range), Host::Address(address)) => range.contains(address),
            _ => false,
        }
    }
}

/// The network mode and the allowlist of one sandbox.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub mode: Mode,
    pub rules: Vec<Rule>,
}

impl Policy {
    /// Checks a host that a sandbox asks for. This comes before any lookup, since a DNS query can itself carry data
    /// out.
    pub fn check_host(&self, host: &Host, port: u16) -> Result<(), RefusedConnection> {
        if self.mode == Mode::Open || self.rules.iter().any(|rule| rule.matches(host, port)) {
            return Ok(());
        }
        Err(self.refusal(host, port, host, "not on the allowlist".to_owned()))
    }

    /// Checks an address that an allowed host resolved to.
    pub fn check_address(
        &self,
        host: &Host,
        address: IpAddr,
        port: u16,
    ) -> Result<(), RefusedConnection> {
        let resolved = Host::Address(address.to_canonical());
        let is_allowed_by = |rule: &Rule| {
            rule.matches(&resolved, port) || (rule.trusts_any_address && rule.matches(host, port))
        };
        if is_public(address) || self.rules.iter().any(is_allowed_by) {
            return Ok(());
        }
        Err(self.refusal(host, port, &resolved, format!("{resolved} is not a public address")))
    }

    /// Describes a refused connection, with the flags that would allow `to_allow`.
    fn refusal(
        &self,
        host: &Host,
        port: u16,
        to_allow: &Host,
        reason: String,
    ) -> RefusedConnection {
        let mode = if self.mode == Mode::None { "--network allowlist " } else { "" };
        let rule = match (to_allow, port) {
            // Without its port, a host named `github` would read as that whole service.
            (Host::Name(name), 80 | 443)
                if !to_allow.is_loopback() && PRESETS.iter().all(|(preset, _)| preset != name) =>
            {
                name.clone()
            }
            (Host::Address(IpAddr::V6(_)), _) => format!("'{to_allow}:{port}'"),
            _ => format!("{to_allow}:{port}"),
        };
        RefusedConnection {
            host: host.to_string(),
            port,
            reason,
            allow_with: format!("{mode}--allow-host {rule}"),
        }
    }

    /// Returns the ports of the user's machine that appear on the sandbox's own loopback.
    pub fn loopback_ports(&self) -> Vec<u16> {
        let loopback = self.rules.iter().filter(|rule| rule.pattern == Pattern::Loopback);
        let ports: std::collections::BTreeSet<u16> =
            loopback.filter_map(|rule| rule.port).collect();
        ports.into_iter().collect()
    }

    pub fn allows_every_loopback_port(&self) -> bool {
        self.rules.iter().any(|rule| rule.pattern == Pattern::Loopback && rule.port.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(mode: Mode, list: &str) -> Policy {
        Policy { mode, rules: Rule::parse_list(list).unwrap() }
    }

    fn host(text: &str) -> Host {
        Host::parse(text).unwrap()
    }

    #[test]
    fn hosts_match_by_name_wildcard_preset_and_port() {
        let policy = policy(Mode::Allowlist, "Example.com, *.cdn.test, db.test:5432, NPM");
        for (name, port, allowed) in [
            ("example.com", 443, true),
            ("EXAMPLE.com.", 8443, true),
            ("www.example.com", 443, false),
            ("example.com.evil.test", 443, false),
            ("a.b.cdn.test", 443, true),
            ("cdn.test", 443, false),
            ("evilcdn.test", 443, false),
            ("db.test", 5432, true),
            ("db.test", 22, false),
            ("registry.npmjs.org", 443, true),
            ("pypi.org", 443, false),
        ] {
            assert_eq!(policy.check_host(&host(name), port).is_ok(), allowed, "{name}:{port}");
        }
        for (preset, name) in [
            ("pypi", "pypi.org"),
            ("crates", "index.crates.io"),
            ("go", "proxy.golang.org"),
            ("github", "github.com"),
        ] {
            assert!(
                self::policy(Mode::Allowlist, preset).check_host(&host(name), 443).is_ok(),
                "{preset}"
            );
        }
    }

    #[test]
    fn addresses_that_are_not_public_are_refused_even_when_open() {
        let policy = policy(Mode::Open, "example.com");
        for text in [
            "127.0.0.1",
            "127.9.9.9",
            "0.0.0.0",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.1.1",
            "169.254.169.254",
            "100.100.100.200",
            "168.63.129.16",
            "224.0.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "fd00:ec2::254",
            "::ffff:10.0.0.1",
            "::10.0.0.1",
            "64:ff9b::a00:1",
            "2002:a00:1::",
            "2001::1",
        ] {
            assert!(
                policy.check_address(&host("example.com"), text.parse().unwrap(), 443).is_err(),
                "{text}"
            );
        }
        for text in ["93.184.216.34", "172.32.0.1", "2606:4700::1", "64:ff9b::5db8:d822"] {
            assert!(
                policy.check_address(&host("example.com"), text.parse().unwrap(), 443).is_ok(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_named_address_is_allowed_on_its_port_only() {
        let policy = policy(Mode::Allowlist, "corp.test, 10.0.0.0/8, localhost:5432, [fd00::1]:80");
        let check = |address: &str, port| {
            policy.check_address(&host("corp.test"), address.parse().unwrap(), port)
        };
        assert!(
            check("10.2.3.4", 443).is_ok()
                && check("::1", 5432).is_ok()
                && check("fd00::1", 80).is_ok()
        );
        assert_eq!(check("127.0.0.1", 2375).unwrap_err().allow_with, "--allow-host 127.0.0.1:2375");
        assert_eq!(policy.loopback_ports(), [5432]);
    }

    #[test]
    fn only_the_model_apis_name_may_lead_to_a_private_address() {
        let mut policy = policy(Mode::Open, "corp.test");
        policy.rules.push(Rule::for_model_api(host("api.test"), 443));
        for (name, port, allowed) in [
            ("api.test", 443, true),
            ("api.test", 22, false),
            ("corp.test", 443, false),
            ("any.test", 443, false),
        ] {
            assert!(policy.check_host(&host(name), port).is_ok());
            let checked = policy.check_address(&host(name), [10, 1, 2, 3].into(), port);
            assert_eq!(checked.is_ok(), allowed, "{name}:{port}");
        }
    }

    #[test]
    fn odd_spellings_of_an_address_are_that_address() {
        for text in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "[::ffff:127.0.0.1]"] {
            assert_eq!(host(text), host("127.0.0.1"), "{text}");
        }
    }

    #[test]
    fn malformed_rules_are_refused() {
        for text in [
            "",
            "*",
            "a.*.com",
            "https://example.com",
            "example.com/x",
            "a b",
            "a:0",
            "a:99999",
            "$(x)",
        ] {
            assert!(Rule::parse_list(text).is_err(), "{text}");
        }
    }
}
