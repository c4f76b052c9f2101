//! Fetches packages and repositories for a sandbox with a token that stays on the host. It passes on reads alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use pcc_core::error::{Context, Error, Result, describe_with_sources};
use pcc_core::process::http_client;
use pcc_core::redact::Redactor;
use pcc_repo::forge::{address, token};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Body, Reach, new_placeholder_key, redact_error_response, reply, strip_hop_headers};

const NPM: &str = "https://registry.npmjs.org/";
/// The largest request, which is a list of the commits that git has and wants.
const MAX_REQUEST: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Npm,
    GitHub,
}

/// A read-only proxy for an npm registry or for GitHub.
pub struct RegistryProxy {
    kind: Kind,
    /// The registry's address, whose path ends in a slash.
    upstream: Url,
    authorization: Option<HeaderValue>,
    pub(super) placeholder_key: String,
    redactor: Redactor,
    client: reqwest::Client,
}

/// Parses the value of a flag or setting, which `what` names, as an address whose path ends in a slash.
fn parse_upstream(text: &str, what: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
    };
    match Url::parse(&format!("{}/", text.trim_end_matches('/'))) {
        Ok(url) if is_plain(&url) => Ok(url),
        _ => Err(Error::usage(format!("{what} is not a plain http or https address"))
            .hint("give one with no login in it")),
    }
}

impl RegistryProxy {
    /// `credential` is the header's scheme and value.
    fn new(
        kind: Kind,
        upstream: Url,
        credential: Option<(&str, &str)>,
        token: &str,
    ) -> Result<Self> {
        let header = |(scheme, value)| {
            let mut header = HeaderValue::try_from(format!("{scheme} {value}")).map_err(|_| {
                Error::usage("a token holds a line break").hint("give the token alone")
            })?;
            header.set_sensitive(true);
            Result::Ok(header)
        };
        Ok(Self {
            authorization: credential.map(header).transpose()?,
            redactor: Redactor::new([("", token), ("", credential.unwrap_or_default().1)]),
            // The client follows redirects, and drops the token at any other host.
            client: http_client(&upstream)?.build().context("cannot set up TLS")?,
            placeholder_key: new_placeholder_key(),
            kind,
            upstream,
        })
    }

    pub fn npm(registry: Option<&str>, token: Option<SecretString>) -> Result<Self> {
        let token = token.as_ref().map(|token| token.expose_secret().trim());
        Self::new(
            Kind::Npm,
            parse_upstream(registry.unwrap_or(NPM), "--npm-registry")?,
            token.map(|token| ("Bearer", token)),
            token.unwrap_or_default(),
        )
    }

    /// `api` is the user's setting, for an Enterprise host.
    pub fn github(api: Option<&str>, token: Option<SecretString>) -> Result<Self> {
        let host = address::web_host_of_api(api).unwrap_or_default();
        let scheme =
            api.and_then(|api| api.split_once("://")).map_or("https", |(scheme, _)| scheme);
        let upstream = parse_upstream(&format!("{scheme}://{host}"), "pcc.github.api")?;
        let token = token.map_or_else(|| token::github_token(&host, true), Ok)?;
        let login =
            BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret().trim()));
        Self::new(Kind::GitHub, upstream, Some(("Basic", &login)), token.expose_secret())
    }

    /// The `.npmrc` that sends npm to this port. Lock files keep the registry's own addresses.
    pub fn npmrc(&self, port: u16) -> Option<String> {
        let Self { placeholder_key, upstream, .. } = self;
        if self.kind != Kind::Npm {
            return None;
        }
        let host = upstream.host_str()?;
        Some(format!(
            "registry=http://127.0.0.1:{port}/\n//127.0.0.1:{port}/:_authToken={placeholder_key}\nreplace-registry-host={host}\naudit=false\n"
        ))
    }

    /// Returns the variables that send git to this port. An npm registry needs none.
    pub fn environment(&self, port: u16) -> Vec<(String, String)> {
        if self.kind != Kind::GitHub {
            return Vec::new();
        }
        let host = self.upstream.host_str().unwrap_or_default();
        let key = format!("url.http://127.0.0.1:{port}/{}/.insteadOf", self.placeholder_key);
        let prefixes =
            [self.upstream.to_string(), format!("git@{host}:"), format!("ssh://git@{host}/")];

        let mut env = Vec::new();
        for (index, prefix) in prefixes.iter().enumerate() {
            env.push((format!("GIT_CONFIG_KEY_{index}"), key.clone()));
            env.push((format!("GIT_CONFIG_VALUE_{index}"), prefix.clone()));
        }
        env.push(("GIT_CONFIG_COUNT".to_owned(), prefixes.len().to_string()));
        env.push(("CARGO_NET_GIT_FETCH_WITH_CLI".to_owned(), "true".to_owned()));
        env
    }

    /// Returns the upstream address for a request, or `None` unless it only reads and comes from this sandbox.
    pub(super) fn destination(
        &self,
        method: &Method,
        uri: &hyper::Uri,
        authorization: Option<&HeaderValue>,
    ) -> Option<Url> {
        let path = match self.kind {
            Kind::Npm => self.npm_package_path(method, uri, authorization?)?,
            Kind::GitHub => self.git_fetch_path(method, uri)?,
        };
        let mut url = self.upstream.clone();
        let wanted = format!("{}{path}", self.upstream.path());
        url.set_path(&wanted);
        url.set_query(uri.query());
        // A path that had `..` in any form comes out changed.
        let may_escape =
            url.path() != wanted || wanted.to_lowercase().replace("%2e", ".").contains("..");
        if may_escape { None } else { Some(url) }
    }

    fn npm_package_path<'a>(
        &self,
        method: &Method,
        uri: &'a hyper::Uri,
        authorization: &HeaderValue,
    ) -> Option<&'a str> {
        let has_key = authorization.as_bytes().ends_with(self.placeholder_key.as_bytes());
        let is_read = [Method::GET, Method::HEAD].contains(method);
        let path =
            uri.path().strip_prefix(self.upstream.path()).or(uri.path().strip_prefix('/'))?;
        // Under `-/` are the user's tokens and profile.
        let is_package = path.starts_with(|first: char| first.is_alphanumeric() || first == '@');
        if has_key && is_read && is_package { Some(path) } else { None }
    }

    fn git_fetch_path<'a>(&self, method: &Method, uri: &'a hyper::Uri) -> Option<&'a str> {
        let path =
            uri.path().strip_prefix('/')?.strip_prefix(&self.placeholder_key)?.strip_prefix('/')?;
        let after_owner_and_name = path.splitn(3, '/').nth(2)?;
        match (method.as_str(), after_owner_and_name, uri.query()) {
            ("GET", "info/refs", Some("service=git-upload-pack"))
            | ("POST", "git-upload-pack", None) => Some(path),
            _ => None,
        }
    }

    pub(super) async fn answer(&self, request: Request<Incoming>, reach: &Reach) -> Response<Body> {
        let refuse = |status, text: &str| reply(status, "text/plain", format!("git-pcc: {text}\n"));
        let (mut parts, body) = request.into_parts();
        let Some(url) =
            self.destination(&parts.method, &parts.uri, parts.headers.get(header::AUTHORIZATION))
        else {
            return refuse(StatusCode::FORBIDDEN, "a sandbox may only fetch with this token");
        };
        let Ok(body) = Limited::new(body, MAX_REQUEST).collect().await else {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large");
        };
        let mut request = self.client.request(parts.method.clone(), url);
        for name in ["accept", "content-type", "content-encoding", "git-protocol", "user-agent"] {
            if let Some(value) = parts.headers.remove(name) {
                request = request.header(name, value);
            }
        }
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        if parts.method == Method::POST {
            request = request.body(body.to_bytes());
        }
        let (mut parts, body) = match request.send().await {
            Ok(response) => Response::<reqwest::Body>::from(response).into_parts(),
            Err(error) => {
                reach.record_unreachable(self.upstream.to_string());
                return refuse(
                    StatusCode::BAD_GATEWAY,
                    &format!(
                        "cannot reach {}: {}",
                        self.upstream,
                        describe_with_sources(&error.without_url())
                    ),
                );
            }
        };
        reach.record_connection();
        strip_hop_headers(&mut parts.headers);
        parts.headers.remove(header::SET_COOKIE);
        if parts.status.is_success() {
            return Response::from_parts(parts, body.map_err(Into::into).boxed_unsync());
        }
        let (response, _) =
            redact_error_response(parts, body, |text| self.redactor.redact(text)).await;
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_of_packages_and_repositories_get_the_token() {
        let token = || Some("made-up-token".into());
        let npm = RegistryProxy::npm(Some("http://127.0.0.1:9/team/npm"), token()).unwrap();
        let git = RegistryProxy::github(Some("http://127.0.0.1:9/api/v3"), token()).unwrap();
        let to = |registry_proxy: &RegistryProxy, method: &str, path: &str| {
            let uri = path.replace("KEY", &registry_proxy.placeholder_key).parse().unwrap();
            let offered = registry_proxy.placeholder_key.parse().unwrap();
            registry_proxy
                .destination(&method.parse().unwrap(), &uri, Some(&offered))
                .map(|url| url.path().to_owned())
        };
        assert_eq!(to(&npm, "GET", "/@team%2fkit").unwrap(), "/team/npm/@team%2fkit");
        assert_eq!(
            to(&npm, "GET", "/team/npm/kit/-/kit-1.0.0.tgz").unwrap(),
            "/team/npm/kit/-/kit-1.0.0.tgz"
        );
        assert_eq!(
            to(&git, "POST", "/KEY/me/kit.git/git-upload-pack").unwrap(),
            "/me/kit.git/git-upload-pack"
        );
        for (registry_proxy, method, path) in [
            (&npm, "PUT", "/kit"),
            (&npm, "GET", "/-/npm/v1/tokens"),
            (&npm, "GET", "/kit/../../other"),
            (&npm, "GET", "/kit%2F%2E%2E%2F-/whoami"),
            (&git, "POST", "/KEY/me/kit.git/git-receive-pack"),
            (&git, "GET", "/KEY/me/kit.git/info/refs?service=git-receive-pack"),
            (&git, "POST", "/other/me/kit.git/git-upload-pack"),
            (&git, "GET", "/KEY/api/v3/user"),
        ] {
            assert_eq!(to(registry_proxy, method, path), None, "{path}");
        }
        assert_eq!(npm.destination(&Method::GET, &"/kit".parse().unwrap(), None), None);
    }
}
