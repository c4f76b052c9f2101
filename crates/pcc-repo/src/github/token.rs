//! Finds the user's token for a GitHub host.

use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, env_var};
use secrecy::SecretString;

use super::address::is_github_cloud;

/// Finds the token as `gh` does: in the environment, or else in `gh`'s own login. A token for github.com goes to
/// another host only if the user configured that host's API.
pub fn find_token(host: &str, is_api_configured: bool) -> Result<SecretString> {
    let public = ["GH_TOKEN", "GITHUB_TOKEN"];
    let enterprise = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
    let variables = if is_github_cloud(host) {
        public.to_vec()
    } else if is_api_configured {
        [enterprise, public].concat()
    } else {
        enterprise.to_vec()
    };
    match variables.iter().find_map(|name| env_var(name)).or_else(|| token_from_gh(host)) {
        Some(token) if !token.trim().is_empty() => Ok(token.trim().into()),
        _ => Err(Error::environment(format!("there is no token for {host}"))
            .hint(format!("set {}, or run `gh auth login --hostname {host}`", variables[0]))),
    }
}

fn token_from_gh(host: &str) -> Option<String> {
    let output = Process::new("gh").args(["auth", "token", "--hostname", host]).output().ok()?;
    if !output.success() {
        return None;
    }
    String::from_utf8(output.stdout).ok()
}
