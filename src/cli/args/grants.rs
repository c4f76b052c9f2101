//! The flags that give a sandbox the use of something private.

use std::path::PathBuf;

use clap::Args;
use pcc_core::StoredPath;
use pcc_core::error::{Context, Result};
use pcc_repo::integration::secrets::SecretSource;
use pcc_run::Grants;

// These are checked after clap, whose errors would quote a secret that was given by mistake.
#[derive(Args)]
pub struct GrantArgs {
    /// Set this variable inside, from your environment or as NAME=@FILE
    #[arg(long, value_name = "NAME", help_heading = "Private code")]
    secret: Vec<String>,
    /// Let ssh inside sign with this key, which stays on the host
    #[arg(long, value_name = "FILE", help_heading = "Private code")]
    ssh_key: Option<PathBuf>,
    /// Let npm fetch with the token in a variable or a file, which stays on the host [default: NPM_TOKEN]
    #[arg(long, value_name = "SOURCE", num_args = 0..=1, default_missing_value = "NPM_TOKEN", help_heading = "Private code")]
    npm_token: Option<String>,
    /// The registry that npm fetches from
    #[arg(long, value_name = "URL", help_heading = "Private code")]
    npm_registry: Option<String>,
    /// Let git fetch from GitHub with the token in a variable or a file, which stays on the host [default: as for pr]
    #[arg(long, value_name = "SOURCE", num_args = 0..=1, default_missing_value = "", help_heading = "Private code")]
    github_token: Option<String>,
    /// Copy parts of your ~/.claude in, such as agents,settings.model [default: CLAUDE.md,skills]
    #[arg(long, value_name = "PARTS", num_args = 0..=1, default_missing_value = "CLAUDE.md,skills", help_heading = "Private code")]
    pub(super) carry: Option<String>,
}

impl GrantArgs {
    /// Checks the flags, and returns where each secret comes from.
    pub(super) fn grants(&self) -> Result<Grants> {
        let mut secrets = Vec::new();
        for source in &self.secret {
            secrets.push(SecretSource::parse(source)?.to_string());
        }
        let ssh_key = self.ssh_key.as_ref().map(std::path::absolute).transpose();
        Ok(Grants {
            secrets,
            ssh_key: ssh_key
                .or_hint("--ssh-key", "give the path of a private key")?
                .map(StoredPath),
            npm_token: token_source("--npm-token", "NPM_TOKEN", self.npm_token.as_deref())?,
            npm_registry: self.npm_registry.clone(),
            github_token: token_source(
                "--github-token",
                "GITHUB_TOKEN",
                self.github_token.as_deref(),
            )?,
        })
    }
}

/// Checks the value of a token's flag. An empty value stands for the default source.
fn token_source(flag: &str, variable: &str, value: Option<&str>) -> Result<Option<String>> {
    match value {
        None => Ok(None),
        Some("") => Ok(Some(String::new())),
        Some(value) => Ok(Some(SecretSource::parse_token_flag(flag, variable, value)?.to_string())),
    }
}
