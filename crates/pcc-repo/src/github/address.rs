//! Works out which GitHub repository a git remote refers to, and where the API for it is.

use pcc_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

const GITHUB_COM: &str = "github.com";

/// The location of a repository on GitHub. It is stored with each pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// The API's base URL, with no slash at its end.
    pub api: String,
    pub host: String,
    /// The repository that gets the pull requests, as `OWNER/NAME`.
    pub repository: String,
    /// The owner of the repository that branches are pushed to. In a fork, that is not the owner of `repository`.
    pub pusher: String,
    /// Whether the user configured the API's URL, and so trusts it with any of their tokens.
    pub is_named: bool,
}

/// Splits a remote's URL, or its `user@host:path` form, into host and path. Only an HTTP host keeps its port.
fn host_and_path(remote: &str) -> Option<(String, String)> {
    if remote.contains("://") {
        let url = Url::parse(remote).ok()?;
        let mut host = url.host_str()?.to_lowercase();
        if url.scheme().starts_with("http")
            && let Some(port) = url.port()
        {
            host.push_str(&format!(":{port}"));
        }
        return Some((host, url.path().to_owned()));
    }
    let (user_and_host, path) = remote.split_once(':')?;
    if user_and_host.contains('/') {
        return None;
    }
    Some((user_and_host.rsplit('@').next()?.to_lowercase(), path.to_owned()))
}

/// Returns the last two components of a path as `OWNER/NAME`, if both are valid names.
fn repository_in(path: &str) -> Option<String> {
    let mut parts = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/');
    let is_name = |part: &&str| {
        !part.trim_matches('.').is_empty()
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let name = parts.next().filter(is_name)?;
    let owner = parts.next().filter(is_name)?;
    Some(format!("{owner}/{name}"))
}

/// Returns the web host that an API's URL belongs to, which is github.com if no URL is given.
pub fn web_host_of_api(api: Option<&str>) -> Option<String> {
    let Some(api) = api else { return Some(GITHUB_COM.to_owned()) };
    let (host, _) = host_and_path(api)?;
    Some(host.trim_start_matches("api.").to_owned())
}

/// Whether a host is another name for github.com. An SSH alias that could not be resolved usually begins with the
/// host that it stands for.
fn is_alias_of_github_com(host: &str) -> bool {
    ["ssh.github.com", "www.github.com"].contains(&host) || host.starts_with("github.com-")
}

/// The error does not quote the remote's URL, which may hold a password.
fn unknown_repository() -> Error {
    Error::usage("the remote names no repository on GitHub")
        .hint("choose another with `git config pcc.github.remote NAME`, or set pcc.github.repository to OWNER/NAME and pcc.github.api")
}

impl Address {
    /// Works out the address from a remote's URL. `api` and `repository` are the user's settings, which override it.
    pub fn new(remote: &str, api: Option<&str>, repository: Option<&str>) -> Result<Self> {
        let (remote_host, remote_path) = host_and_path(remote).unzip();
        let remote_repository = remote_path.as_deref().and_then(repository_in);
        let repository = match repository {
            Some(configured) => repository_in(configured),
            // A local path names a repository only if the user has said where its API is.
            None if remote_host.is_none() && api.is_some() => repository_in(remote),
            None => remote_repository.clone(),
        };
        let repository = repository.ok_or_else(unknown_repository)?;
        let pushed_to = remote_repository.as_ref().unwrap_or(&repository);
        let pusher = pushed_to.split('/').next().unwrap_or_default().to_owned();

        let host = match remote_host {
            Some(host) if api.is_none() && !is_alias_of_github_com(&host) => host,
            _ => web_host_of_api(api).ok_or_else(|| {
                Error::usage("pcc.github.api is not a web address").hint("correct it or unset it")
            })?,
        };
        // With `a.test#.ghe.com`, the token would be chosen for the end of the name, and sent to its beginning.
        if !host.chars().all(|letter| letter.is_alphanumeric() || "-._:[]".contains(letter)) {
            return Err(unknown_repository());
        }

        let api_url = match api {
            Some(api) => api.trim_end_matches('/').to_owned(),
            None if is_github_cloud(&host) => format!("https://api.{host}"),
            None => format!("https://{host}/api/v3"),
        };
        Ok(Self { api: api_url, host, repository, pusher, is_named: api.is_some() })
    }
}

/// Whether GitHub itself runs the host, as opposed to a company's own Enterprise Server.
pub fn is_github_cloud(host: &str) -> bool {
    host == GITHUB_COM || host.ends_with(".ghe.com")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_remote_leads_to_its_api() {
        for (remote, api) in [
            ("git@github.com:me/shop.git", "https://api.github.com"),
            ("https://user:password@GitHub.com/me/shop/", "https://api.github.com"),
            ("ssh://git@ssh.github.com:443/me/shop.git", "https://api.github.com"),
            ("github.com-work:me/shop", "https://api.github.com"),
            ("git@corp.ghe.com:me/shop.git", "https://api.corp.ghe.com"),
            ("https://git.corp.test:8443/me/shop.git", "https://git.corp.test:8443/api/v3"),
        ] {
            let address = Address::new(remote, None, None).unwrap();
            assert_eq!((&*address.api, &*address.repository), (api, "me/shop"), "{remote}");
        }
        let fork = Address::new("git@github.com:me/shop.git", None, Some("them/shop")).unwrap();
        assert_eq!((&*fork.repository, &*fork.pusher), ("them/shop", "me"));
        assert!(
            ["/srv/git/shop.git", "host:../shop", "host:shop"]
                .iter()
                .all(|remote| Address::new(remote, None, None).is_err())
        );
    }
}
