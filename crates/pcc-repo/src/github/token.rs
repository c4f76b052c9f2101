//! Finds the user's token for a GitHub host.

use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, variable};
use secrecy::SecretString;

use super::address::is_hosted;

/// As `gh` finds it. A token for github.com goes to another host only if the user named that.
pub fn token(host: &str, is_named: bool) -> Result<SecretString> {
    let public = ["GH_TOKEN", "GITHUB_TOKEN"];
    let enterprise = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
    let names = match (is_hosted(host), is_named) {
        (true, _) => public.to_vec(),
        (false, true) => [enterprise, public].concat(),
        (false, false) => enterprise.to_vec(),
    };
    let from_gh = || {
        let output = Process::new("gh")
            .args(["auth", "token", "--hostname", host])
            .output()
            .ok()
            .filter(|it| it.success())?;
        String::from_utf8(output.stdout).ok()
    };
    let found = names
        .iter()
        .find_map(|name| variable(name))
        .or_else(from_gh)
        .filter(|it| !it.trim().is_empty());
    found.map(|it| it.trim().into()).ok_or_else(|| {
        Error::environment(format!("there is no token for {host}"))
            .hint(format!("set {}, or run `gh auth login --hostname {host}`", names[0]))
    })
}
