//! Finds the user's token for a forge. A token is never returned for a host that it was not meant for.

use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, env_var};
use secrecy::SecretString;

use super::address::{Address, ForgeKind, GITLAB_COM, host_and_path, is_github_cloud};

const GITLAB_TOKEN_VARIABLES: [&str; 3] = ["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN"];

/// Finds the token for the forge at an address.
pub fn find_token(address: &Address) -> Result<SecretString> {
    match address.kind {
        ForgeKind::GitHub => github_token(&address.host, address.is_named),
        ForgeKind::GitLab => gitlab_token(&address.host, address.is_named),
    }
}

/// Finds the token as `gh` does: in the environment, or else in `gh`'s own login. A token for github.com goes to
/// another host only if the user configured that host's API.
pub fn github_token(host: &str, is_api_configured: bool) -> Result<SecretString> {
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
        _ => {
            let mut hint =
                format!("set {}, or run `gh auth login --hostname {host}`", variables[0]);
            if !is_github_cloud(host) && !is_api_configured {
                hint += "; if that host is GitLab, run `git pcc config set forge.kind gitlab`";
            }
            Err(Error::environment(format!("there is no token for {host}")).hint(hint))
        }
    }
}

fn token_from_gh(host: &str) -> Option<String> {
    let output = Process::new("gh").args(["auth", "token", "--hostname", host]).output().ok()?;
    if !output.success() {
        return None;
    }
    String::from_utf8(output.stdout).ok()
}

/// Returns the host that the environment tells `glab` to use. It may be given as a name or as a URL.
pub fn glab_host() -> Option<String> {
    let value = ["GITLAB_HOST", "GITLAB_URI", "GL_HOST"].into_iter().find_map(env_var)?;
    let url = if value.contains("://") { value.clone() } else { format!("https://{value}") };
    Some(host_and_path(&url).map_or(value, |(host, _)| host))
}

/// Finds the token as `glab` does: in the environment, or else in `glab`'s own login.
///
/// `glab` sends a token that names no host to any host. Here, such a token is for the host in `GITLAB_HOST`. Without
/// that variable, it is for gitlab.com, or for the API that the user configured.
fn gitlab_token(host: &str, is_api_configured: bool) -> Result<SecretString> {
    let is_default_host = match glab_host() {
        Some(default_host) => default_host == host,
        None => host == GITLAB_COM || is_api_configured,
    };
    let token = if is_default_host {
        let from_environment = GITLAB_TOKEN_VARIABLES.into_iter().find_map(env_var);
        from_environment.or_else(|| token_from_glab(&["--host", host]))
    } else {
        // For a host without a login, glab answers with the token that names no host.
        token_from_glab(&["--host", host])
            .filter(|token| Some(token) != token_from_glab(&[]).as_ref())
    };
    match token {
        Some(token) if !token.trim().is_empty() => Ok(token.trim().into()),
        _ => {
            let also =
                if is_default_host { String::new() } else { format!(" and GITLAB_HOST={host}") };
            Err(Error::environment(format!("there is no token for {host}")).hint(format!(
                "set GITLAB_TOKEN{also}, or run `glab auth login --hostname {host}`"
            )))
        }
    }
}

/// Reads a token from `glab`'s settings. The variables are hidden from it, since it would prefer them for any host.
fn token_from_glab(host_option: &[&str]) -> Option<String> {
    let glab = Process::new("glab")
        .args(["config", "get", "token"])
        .args(host_option)
        .without_env(&GITLAB_TOKEN_VARIABLES)
        .env("GLAB_CHECK_UPDATE", "false")
        .env("GLAB_SEND_TELEMETRY", "false");
    let output = glab.output().ok()?;
    if !output.success() {
        return None;
    }
    String::from_utf8(output.stdout).ok()
}
