//! The names of the sandbox providers. `pcc-sandbox` implements them.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A place where sandboxes can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderKind {
    DockerPool,
    Docker,
    Native,
    Kubernetes,
    DockerRemote,
    E2b,
    Daytona,
    Cloudflare,
}

impl ProviderKind {
    /// Every provider. Where all else is equal, `auto` prefers the earlier.
    pub const ALL: [Self; 8] = [
        Self::DockerPool,
        Self::Docker,
        Self::Native,
        Self::Kubernetes,
        Self::DockerRemote,
        Self::E2b,
        Self::Daytona,
        Self::Cloudflare,
    ];

    /// The name that flags, settings and reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::DockerPool => "docker-pool",
            Self::Docker => "docker",
            Self::Native => "native",
            Self::Kubernetes => "kubernetes",
            Self::DockerRemote => "docker-remote",
            Self::E2b => "e2b",
            Self::Daytona => "daytona",
            Self::Cloudflare => "cloudflare",
        }
    }

    /// Parses names that are separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        text.split(',').filter(|name| !name.trim().is_empty()).map(str::parse).collect()
    }

    fn all_names() -> String {
        Self::ALL.map(Self::name).join(", ")
    }
}

impl FromStr for ProviderKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("k8s") {
            return Ok(Self::Kubernetes);
        }
        Self::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| format!("expected one of {}", Self::all_names()))
    }
}

impl Display for ProviderKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

/// The provider that a user asked for. It is stored as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum ProviderChoice {
    /// git-pcc chooses among the providers that are enabled.
    Auto,
    Named(ProviderKind),
}

impl ProviderChoice {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Named(kind) => kind.name(),
        }
    }
}

impl From<ProviderChoice> for &str {
    fn from(choice: ProviderChoice) -> Self {
        choice.name()
    }
}

impl TryFrom<String> for ProviderChoice {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl FromStr for ProviderChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case(Self::Auto.name()) {
            return Ok(Self::Auto);
        }
        match text.parse() {
            Ok(kind) => Ok(Self::Named(kind)),
            Err(_) => Err(format!("expected auto or one of {}", ProviderKind::all_names())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_has_the_same_name_in_json_and_in_flags() {
        for kind in ProviderKind::ALL {
            assert_eq!(serde_json::json!(kind), kind.name());
            assert_eq!(kind.name().to_uppercase().parse(), Ok(kind));
        }
    }
}
