//! Finds the host behind an alias in the user's SSH configuration. It connects to nothing.

use std::net::IpAddr;

use pcc_core::process::{Process, env_var};
use pcc_repo::forge::address::is_github_cloud;
use url::Url;

/// Returns the remote's address with the real name of its host, if it is an SSH address with an alias.
/// `ssh_command` is git's `core.sshCommand`.
pub fn resolve_host_alias(remote: &str, ssh_command: Option<&str>) -> Option<String> {
    let (alias, path) = host_and_path(remote)?;
    if is_github_cloud(&alias.to_lowercase()) || !is_host_name(&alias) {
        return None;
    }
    // The user's own command may name another file of settings, as with `ssh -F`.
    let users_command = env_var("GIT_SSH_COMMAND").or(ssh_command.map(str::to_owned));
    let from_users_command = users_command.and_then(|line| {
        let ssh = Process::new("/bin/sh").args(["-c", &format!("{line} \"$@\""), "ssh"]);
        configured_hostname(ssh, &alias)
    });
    let host = from_users_command.or_else(|| configured_hostname(Process::new("ssh"), &alias))?;
    // The configuration may route a real host name to an address or a gateway that serves SSH, and not the API.
    let is_ssh_only_route = host.parse::<IpAddr>().is_ok()
        || host == "localhost"
        || host.strip_prefix("ssh.") == Some(&alias)
        || host.strip_prefix("altssh.") == Some(&alias);
    if alias.contains('.') && is_ssh_only_route {
        return None;
    }
    Some(format!("{host}:{path}"))
}

/// Splits an SSH remote into host and path. Returns `None` for any other kind of remote.
fn host_and_path(remote: &str) -> Option<(String, String)> {
    if remote.contains("://") {
        let url = Url::parse(remote).ok().filter(|url| url.scheme().contains("ssh"))?;
        return Some((url.host_str()?.to_owned(), url.path().trim_start_matches('/').to_owned()));
    }
    let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
    Some((host.rsplit('@').next()?.to_owned(), path.to_owned()))
}

fn is_host_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|character| character.is_alphanumeric() || "-._".contains(character))
}

/// Returns the host that ssh would connect to for an alias. `ssh -G` prints its settings without connecting.
fn configured_hostname(ssh: Process, alias: &str) -> Option<String> {
    let output = match ssh.args(["-G", alias]).output() {
        Ok(output) => output,
        Err(error) => {
            tracing::debug!(%error, "cannot ask ssh about the remote's host");
            return None;
        }
    };
    let settings = String::from_utf8_lossy(&output.stdout);
    let host = settings.lines().find_map(|line| line.strip_prefix("hostname "))?.trim();
    if is_host_name(host) { Some(host.to_owned()) } else { None }
}
