//! Works out which repository on which forge a git remote refers to, and where the API for it is.

use pcc_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

const GITHUB_COM: &str = "github.com";
pub(super) const GITLAB_COM: &str = "gitlab.com";

/// The software that hosts a repository.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    #[default]
    GitHub,
    GitLab,
}

impl ForgeKind {
    /// Parses the value of the setting `forge.kind`.
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "github" => Ok(Self::GitHub),
            "gitlab" => Ok(Self::GitLab),
            _ => Err(Error::usage(format!("pcc.forge.kind is {text:?}, which is no known forge"))
                .hint("set it to github or gitlab")),
        }
    }

    /// Tells the forge from a remote's URL, the APIs that the user has named, and the host that glab is set to.
    pub fn detect(
        remote: &str,
        github_api: Option<&str>,
        gitlab_api: Option<&str>,
        glab_host: Option<&str>,
    ) -> Self {
        let host = host_and_path(remote).map(|(host, _)| host).unwrap_or_default();
        if is_github_cloud(&host) || is_alias_of_github_com(&host) {
            return Self::GitHub;
        }
        let is_at = |other: &str| without_port(other) == without_port(&host);
        let is_gitlab = match (github_api, gitlab_api) {
            (None, Some(_)) => true,
            (Some(_), Some(api)) => host_and_path(api).is_some_and(|(host, _)| is_at(&host)),
            (Some(_), None) => false,
            (None, None) => host.starts_with("gitlab.") || glab_host.is_some_and(is_at),
        };
        if is_gitlab || is_gitlab_com(&host) { Self::GitLab } else { Self::GitHub }
    }

    /// Returns the section of the settings for this forge.
    pub fn section(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
        }
    }

    /// Returns the text that links to a pull request of the same repository.
    pub fn pull_reference(self, number: u64) -> String {
        match self {
            Self::GitHub => format!("#{number}"),
            Self::GitLab => format!("!{number}"),
        }
    }
}

/// The location of a repository on a forge. It is stored with each pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    #[serde(default)]
    pub kind: ForgeKind,
    /// The API's base URL, with no slash at its end.
    pub api: String,
    pub host: String,
    /// The repository that gets the pull requests, as `OWNER/NAME`. On GitLab, the owner may be nested groups.
    pub repository: String,
    /// Where branches are pushed to: that repository's owner on GitHub, and its whole path on GitLab. In a fork, this
    /// does not match `repository`.
    pub pusher: String,
    /// Whether the user configured the API's URL, and so trusts it with any of their tokens.
    pub is_named: bool,
}

/// Splits a remote's URL, or its `user@host:path` form, into host and path. Only an HTTP host keeps its port.
pub(super) fn host_and_path(remote: &str) -> Option<(String, String)> {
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

fn without_port(host: &str) -> &str {
    host.rsplit_once(':').map_or(host, |(name, _)| name)
}

fn is_name(part: &&str) -> bool {
    !part.trim_matches('.').is_empty()
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// With a host such as `a.test#.ghe.com`, the token would be chosen for the end of the name, and sent to its beginning.
fn is_plain_host(host: &str) -> bool {
    host.chars().all(|letter| letter.is_alphanumeric() || "-._:[]".contains(letter))
}

/// Returns a whole path as the name of a GitLab project, if it has a group and all its parts are valid names.
fn project_in(path: &str) -> Option<String> {
    let path = path.trim_matches('/').trim_end_matches(".git");
    let is_project = path.contains('/') && path.split('/').all(|part| is_name(&part));
    if is_project { Some(path.to_owned()) } else { None }
}

/// Returns the last two components of a path as `OWNER/NAME`, if both are valid names.
fn repository_in(path: &str) -> Option<String> {
    let mut parts = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/');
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

/// Whether a host is gitlab.com, or another name for it.
fn is_gitlab_com(host: &str) -> bool {
    [GITLAB_COM, "altssh.gitlab.com", "www.gitlab.com"].contains(&host)
        || host.starts_with("gitlab.com-")
}

/// The error does not quote the remote's URL, which may hold a password.
fn unknown_repository() -> Error {
    Error::usage("the remote names no repository on GitHub")
        .hint("choose another with `git config pcc.github.remote NAME`, or set pcc.github.repository to OWNER/NAME and pcc.github.api")
}

impl Address {
    /// Works out an address on GitHub from a remote's URL. `api` and `repository` are the user's settings, which override it.
    pub fn on_github(remote: &str, api: Option<&str>, repository: Option<&str>) -> Result<Self> {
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
        if !is_plain_host(&host) {
            return Err(unknown_repository());
        }

        let api_url = match api {
            Some(api) => api.trim_end_matches('/').to_owned(),
            None if is_github_cloud(&host) => format!("https://api.{host}"),
            None => format!("https://{host}/api/v3"),
        };
        let kind = ForgeKind::GitHub;
        Ok(Self { kind, api: api_url, host, repository, pusher, is_named: api.is_some() })
    }

    /// Works out an address on GitLab, as [`Self::on_github`] does.
    pub fn on_gitlab(remote: &str, api: Option<&str>, repository: Option<&str>) -> Result<Self> {
        let unknown_project = || {
            Error::usage("the remote names no project on GitLab").hint(
                "choose another with `git config pcc.gitlab.remote NAME`, or set pcc.gitlab.repository to GROUP/NAME and pcc.gitlab.api",
            )
        };
        let (remote_host, remote_path) = host_and_path(remote).unzip();
        let api_url = match (api, remote_host) {
            (Some(api), _) => {
                format!("{}/api/v4", api.trim_end_matches('/').trim_end_matches("/api/v4"))
            }
            (None, Some(host)) if is_gitlab_com(&host) => format!("https://{GITLAB_COM}/api/v4"),
            (None, Some(host)) if is_plain_host(&host) => format!("https://{host}/api/v4"),
            (None, _) => return Err(unknown_project()),
        };
        let api_location = if api_url.starts_with("http") { host_and_path(&api_url) } else { None };
        let (host, api_path) = api_location.ok_or_else(|| {
            Error::usage("pcc.gitlab.api is not a web address").hint("correct it or unset it")
        })?;

        // A GitLab that is served from a folder has that folder in its web addresses, but not in those for SSH.
        let root =
            if remote.starts_with("http") { api_path.trim_end_matches("api/v4") } else { "" };
        let pushed_to =
            remote_path.and_then(|path| project_in(path.strip_prefix(root).unwrap_or(&path)));
        let repository = match repository {
            Some(configured) => project_in(configured),
            None => pushed_to.clone(),
        };
        let repository = repository.ok_or_else(unknown_project)?;
        let pusher = pushed_to.unwrap_or_else(|| repository.clone());
        let kind = ForgeKind::GitLab;
        Ok(Self { kind, api: api_url, host, repository, pusher, is_named: api.is_some() })
    }

    /// Whether both addresses give a pull request's number the same meaning.
    pub fn is_same_repository(&self, other: &Self) -> bool {
        self.host == other.host && self.repository.eq_ignore_ascii_case(&other.repository)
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
    fn a_gitlab_project_keeps_its_groups_and_loses_the_folder_of_its_server() {
        let in_folder = "https://corp.test/lab/api/v4";
        for (remote, setting, api) in [
            ("git@gitlab.com:lab/team/shop.git", None, "https://gitlab.com/api/v4"),
            ("ssh://git@altssh.gitlab.com:443/lab/team/shop", None, "https://gitlab.com/api/v4"),
            ("https://a:b@corp.test:8443/lab/team/shop/", None, "https://corp.test:8443/api/v4"),
            ("https://corp.test/lab/lab/team/shop.git", Some(in_folder), in_folder),
            ("git@corp.test:lab/team/shop.git", Some("https://corp.test/lab/"), in_folder),
        ] {
            let address = Address::on_gitlab(remote, setting, None).unwrap();
            assert_eq!((&*address.api, &*address.repository), (api, "lab/team/shop"), "{remote}");
        }
        let fork = Address::on_gitlab("gitlab.com:me/shop", None, Some("a/b/shop")).unwrap();
        assert_eq!((&*fork.repository, &*fork.pusher), ("a/b/shop", "me/shop"));
        for remote in ["/srv/git/shop.git", "host:../shop", "host:shop", "a.test#.b:me/shop"] {
            assert!(Address::on_gitlab(remote, None, None).is_err(), "{remote}");
        }
    }

    #[test]
    fn the_host_tells_the_forge_and_otherwise_the_settings_do() {
        let hub = Some("https://hub.test/api/v3");
        let lab = Some("https://lab.test:8443/api/v4");
        for (host, github_api, gitlab_api, glab_host, wanted) in [
            ("github.com", None, lab, None, ForgeKind::GitHub),
            ("gitlab.com", hub, None, None, ForgeKind::GitLab),
            ("gitlab.corp.test", None, None, None, ForgeKind::GitLab),
            ("corp.test", None, None, None, ForgeKind::GitHub),
            ("corp.test", None, lab, None, ForgeKind::GitLab),
            ("corp.test", None, None, Some("corp.test"), ForgeKind::GitLab),
            ("hub.test", hub, lab, None, ForgeKind::GitHub),
            ("lab.test", hub, lab, None, ForgeKind::GitLab),
        ] {
            let remote = format!("git@{host}:me/shop.git");
            assert_eq!(
                ForgeKind::detect(&remote, github_api, gitlab_api, glab_host),
                wanted,
                "{host}"
            );
        }
    }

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
            let address = Address::on_github(remote, None, None).unwrap();
            assert_eq!((&*address.api, &*address.repository), (api, "me/shop"), "{remote}");
        }
        let fork =
            Address::on_github("git@github.com:me/shop.git", None, Some("them/shop")).unwrap();
        assert_eq!((&*fork.repository, &*fork.pusher), ("them/shop", "me"));
        assert!(
            ["/srv/git/shop.git", "host:../shop", "host:shop"]
                .iter()
                .all(|remote| Address::on_github(remote, None, None).is_err())
        );
    }
}
