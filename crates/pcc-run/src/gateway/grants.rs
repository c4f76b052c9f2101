//! Loads the user's credentials for private code. Each is opt-in, and only a `--secret` enters the sandbox.

use std::path::Path;

use pcc_core::StoredPath;
use pcc_core::config::{self, Settings};
use pcc_core::error::Result;
use pcc_repo::integration::secrets::SecretSource;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{RegistryProxy, SshAgent};

/// The credentials that the user has granted to a run. This says where each comes from, and never holds its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub secrets: Vec<String>,
    pub ssh_key: Option<StoredPath>,
    pub npm_token: Option<String>,
    pub npm_registry: Option<String>,
    /// The GitHub token's source. An empty one means the token that `pr` would use.
    pub github_token: Option<String>,
}

impl Grants {
    /// Lays these grants over earlier ones. A secret replaces an earlier one of the same name.
    pub(crate) fn over(self, earlier: Self) -> Self {
        let is_replaced = |old: &String| {
            self.secrets.iter().any(|new| new.split('=').next() == old.split('=').next())
        };
        let mut secrets = earlier.secrets;
        secrets.retain(|old| !is_replaced(old));
        secrets.extend(self.secrets);
        Self {
            secrets,
            ssh_key: self.ssh_key.or(earlier.ssh_key),
            npm_token: self.npm_token.or(earlier.npm_token),
            npm_registry: self.npm_registry.or(earlier.npm_registry),
            github_token: self.github_token.or(earlier.github_token),
        }
    }

    /// Returns these grants as a later command can read them. A pipe cannot be read twice, so the variable of the
    /// secret's name takes its place.
    pub fn rereadable(&self) -> Self {
        let rereadable = |source: &String| match source.split_once("=@") {
            Some((name, file)) if file.starts_with("/dev/") || !Path::new(file).is_file() => {
                name.to_owned()
            }
            _ => source.clone(),
        };
        Self { secrets: self.secrets.iter().map(rereadable).collect(), ..self.clone() }
    }

    /// Whether the host fetches anything for the sandbox.
    pub(crate) fn needs_network(&self) -> bool {
        self.npm_token.is_some() || self.npm_registry.is_some() || self.github_token.is_some()
    }
}

/// The loaded form of [`Grants`]: the values of secrets, and the services that use tokens and keys on the host.
pub struct GrantedAccess {
    /// The names and values of the secret variables that the sandbox gets.
    pub secrets: Vec<(String, SecretString)>,
    pub registry_proxies: Vec<RegistryProxy>,
    pub ssh: Option<SshAgent>,
}

impl GrantedAccess {
    pub fn load(grants: &Grants, settings: &Settings) -> Result<Self> {
        let read = |text: &String| {
            SecretSource::parse(text).and_then(|source| Ok((source.name.clone(), source.read()?)))
        };
        let secrets = grants.secrets.iter().map(read).collect::<Result<_>>()?;
        let mut registry_proxies = Vec::new();
        if grants.npm_token.is_some() || grants.npm_registry.is_some() {
            let token = grants.npm_token.as_ref().map(read).transpose()?.map(|(_, token)| token);
            registry_proxies.push(RegistryProxy::npm(grants.npm_registry.as_deref(), token)?);
        }
        if let Some(source) = &grants.github_token {
            let token =
                if source.is_empty() { None } else { Some(SecretSource::parse(source)?.read()?) };
            registry_proxies.push(RegistryProxy::github(
                settings.text(None, config::GITHUB_API).as_deref(),
                token,
            )?);
        }
        Ok(Self {
            secrets,
            registry_proxies,
            ssh: grants.ssh_key.as_deref().map(SshAgent::start_with_key).transpose()?,
        })
    }
}
