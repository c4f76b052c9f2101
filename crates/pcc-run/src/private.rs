//! The user's credentials for private code. Each is opt-in, and only a `--secret` enters the sandbox.

use pcc_core::StoredPath;
use pcc_core::config::{self, Settings};
use pcc_core::error::Result;
use pcc_repo::integration::secrets::Source;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::gateway::{RegistryProxy, SshAgent};

/// Where each comes from, and never its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub secrets: Vec<String>,
    pub ssh_key: Option<StoredPath>,
    pub npm_token: Option<String>,
    pub npm_registry: Option<String>,
    /// Empty for the one that `pr` would use.
    pub github_token: Option<String>,
}

impl Grants {
    pub(super) fn over(self, earlier: Self) -> Self {
        let secrets: Vec<_> = earlier
            .secrets
            .into_iter()
            .filter(|old| {
                self.secrets.iter().all(|new| new.split('=').next() != old.split('=').next())
            })
            .collect();
        Self {
            secrets: [secrets, self.secrets].concat(),
            ssh_key: self.ssh_key.or(earlier.ssh_key),
            npm_token: self.npm_token.or(earlier.npm_token),
            npm_registry: self.npm_registry.or(earlier.npm_registry),
            github_token: self.github_token.or(earlier.github_token),
        }
    }

    /// Whether the host fetches anything for the sandbox.
    pub(super) fn reach_out(&self) -> bool {
        self.npm_token.is_some() || self.npm_registry.is_some() || self.github_token.is_some()
    }
}

pub struct Private {
    /// The sandbox's variables.
    pub secrets: Vec<(String, SecretString)>,
    pub depots: Vec<RegistryProxy>,
    pub ssh: Option<SshAgent>,
}

impl Private {
    pub fn load(grants: &Grants, settings: &Settings) -> Result<Self> {
        let read = |text: &String| {
            Source::parse(text).and_then(|source| Ok((source.name.clone(), source.read()?)))
        };
        let secrets = grants.secrets.iter().map(read).collect::<Result<_>>()?;
        let mut depots = Vec::new();
        if grants.npm_token.is_some() || grants.npm_registry.is_some() {
            let token = grants.npm_token.as_ref().map(read).transpose()?.map(|(_, token)| token);
            depots.push(RegistryProxy::npm(grants.npm_registry.as_deref(), token)?);
        }
        if let Some(source) = &grants.github_token {
            let token = Some(source)
                .filter(|it| !it.is_empty())
                .map(read)
                .transpose()?
                .map(|(_, token)| token);
            depots.push(RegistryProxy::github(
                settings.text(None, config::GITHUB_API).as_deref(),
                token,
            )?);
        }
        Ok(Self {
            secrets,
            depots,
            ssh: grants.ssh_key.as_deref().map(SshAgent::holding).transpose()?,
        })
    }
}
