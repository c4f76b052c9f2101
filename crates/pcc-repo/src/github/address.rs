//! Which repository a remote names, where its API is, and the user's token for it.

use pcc_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

const PUBLIC: &str = "github.com";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub api: String,
    pub host: String,
    /// `OWNER/NAME`.
    pub repository: String,
    /// The owner of the remote that gets the branches, which differs for a fork.
    pub pusher: String,
    /// Whether the user named the API, and so trusts it with any of their tokens.
    pub is_named: bool,
}

/// A remote's host, with the port of a web address, and its path.
fn parts(remote: &str) -> Option<(String, String)> {
    if remote.contains("://") {
        let url = Url::parse(remote).ok()?;
        let port =
            url.port().filter(|_| url.scheme().starts_with("http")).map(|port| format!(":{port}"));
        return Some((
            url.host_str()?.to_lowercase() + &port.unwrap_or_default(),
            url.path().to_owned(),
        ));
    }
    let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
    Some((host.rsplit('@').next()?.to_lowercase(), path.to_owned()))
}

/// The last two parts of a path, if they can be an owner and a name.
fn repository_in(path: &str) -> Option<String> {
    let mut parts = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/');
    let is_name = |it: &&str| {
        !it.trim_matches('.').is_empty()
            && it.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let name = parts.next().filter(is_name)?;
    let owner = parts.next().filter(is_name)?;
    Some(format!("{owner}/{name}"))
}

/// The web host that an API belongs to.
pub fn host_of(api: Option<&str>) -> Option<String> {
    api.map_or(Some(PUBLIC.to_owned()), |api| {
        Some(parts(api)?.0.trim_start_matches("api.").to_owned())
    })
}

impl Address {
    /// `api` and `repository` are the user's settings.
    pub fn new(remote: &str, api: Option<&str>, repository: Option<&str>) -> Result<Self> {
        let (host, path) = parts(remote).unzip();
        let pushed = repository_in(path.as_deref().unwrap_or(remote))
            .filter(|_| host.is_some() || api.is_some());
        let unknown = || {
            // The address itself may hold a password.
            Error::usage("the remote names no repository on GitHub")
                .hint("choose another with `git config pcc.github.remote NAME`, or set pcc.github.repository to OWNER/NAME and pcc.github.api")
        };
        let repository = repository.map_or(pushed.clone(), repository_in).ok_or_else(unknown)?;
        let pusher = pushed.filter(|_| host.is_some()).unwrap_or_else(|| repository.clone());
        // An alias that ssh could not resolve mostly begins with the host that it stands for.
        let is_public = |host: &String| {
            ["ssh.github.com", "www.github.com"].contains(&&**host)
                || host.starts_with("github.com-")
        };
        let host = if api.is_some() {
            host_of(api)
        } else {
            host.filter(|it| !is_public(it)).or(host_of(None))
        };
        let host = host.ok_or_else(|| {
            Error::usage("pcc.github.api is not a web address").hint("correct it or unset it")
        })?;
        // In `a.test#.ghe.com`, the ending would get the token and the beginning the request.
        if !host.chars().all(|it| it.is_alphanumeric() || "-._:[]".contains(it)) {
            return Err(unknown());
        }
        let usual = if is_hosted(&host) {
            format!("https://api.{host}")
        } else {
            format!("https://{host}/api/v3")
        };
        Ok(Self {
            api: api.map_or(usual, |api| api.trim_end_matches('/').to_owned()),
            pusher: pusher.split('/').next().unwrap_or_default().to_owned(),
            is_named: api.is_some(),
            host,
            repository,
        })
    }
}

pub fn is_hosted(host: &str) -> bool {
    host == PUBLIC || host.ends_with(".ghe.com")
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
                .all(|it| Address::new(it, None, None).is_err())
        );
    }
}
