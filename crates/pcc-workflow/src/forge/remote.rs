//! Finds the remote that sessions are pushed to, and its forge, from git's configuration and the settings.

use pcc_core::config;
use pcc_core::error::{Error, Result};
use pcc_repo::forge::address::{Address, ForgeKind};
use pcc_repo::forge::token;
use pcc_repo::project::Project;

use super::ssh;

/// Returns the name of the remote that sessions are pushed to, and the address of its repository. This may block.
pub fn locate(project: &Project) -> Result<(String, Address)> {
    let setting = |key| project.settings.text(None, key);
    let config = project.repo.config();
    let named_remote = setting(config::GITLAB_REMOTE);
    let section = if named_remote.is_some() { "gitlab" } else { "github" };
    let remote = named_remote
        .or(setting(config::GITHUB_REMOTE))
        .unwrap_or_else(|| config.get("remote.pushdefault").unwrap_or("origin").to_owned());
    let url = config.get(&format!("remote.{remote}.url")).ok_or_else(|| {
        Error::environment(format!("there is no remote named {remote}"))
            .hint(format!("add it, or name another with `git config pcc.{section}.remote NAME`"))
    })?;

    let github_api = setting(config::GITHUB_API);
    let gitlab_api = setting(config::GITLAB_API);
    let resolved = match github_api {
        None => ssh::resolve_host_alias(url, config.get("core.sshcommand")),
        Some(_) => None,
    };
    let url = resolved.as_deref().unwrap_or(url);
    let kind = match setting(config::FORGE_KIND) {
        Some(name) => ForgeKind::parse(&name)?,
        None => ForgeKind::detect(
            url,
            github_api.as_deref(),
            gitlab_api.as_deref(),
            token::glab_host().as_deref(),
        ),
    };
    let address = match kind {
        ForgeKind::GitHub => {
            let repository = setting(config::GITHUB_REPOSITORY);
            Address::on_github(url, github_api.as_deref(), repository.as_deref())?
        }
        ForgeKind::GitLab => {
            let repository = setting(config::GITLAB_REPOSITORY);
            Address::on_gitlab(url, gitlab_api.as_deref(), repository.as_deref())?
        }
    };
    Ok((remote, address))
}
