//! Fetches packages and repositories for a sandbox with a token that stays on the host. It passes on reads alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use pcc_core::error::{Context, Error, Result, causes};
use pcc_core::process::http_client;
use pcc_core::redact::Redactor;
use pcc_repo::github::{address, token};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Body, reply, stand_in, strip_hop_headers, without_secrets};

const NPM: &str = "https://registry.npmjs.org/";
/// A list of the commits that git has and wants.
const MAX_REQUEST: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Npm,
    GitHub,
}

pub struct RegistryProxy {
    kind: Kind,
    /// Its path ends in a slash.
    upstream: Url,
    authorization: Option<HeaderValue>,
    pub(super) stand_in: String,
    redactor: Redactor,
    client: reqwest::Client,
}

fn address(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|it| {
        ["http", "https"].contains(&it.scheme())
            && it.username().is_empty()
            && it.password().is_none()
            && it.query().is_none()
    })
    .ok_or_else(|| {
        Error::usage(format!("{what} is not a plain http or https address"))
            .hint("give one with no login in it")
    })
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
            // It follows redirects, and drops the token at any other host.
            client: http_client(&upstream)?.build().context("cannot set up TLS")?,
            stand_in: stand_in(),
            kind,
            upstream,
        })
    }

    pub fn npm(registry: Option<&str>, token: Option<SecretString>) -> Result<Self> {
        let token = token.as_ref().map(|it| it.expose_secret().trim());
        Self::new(
            Kind::Npm,
            address(registry.unwrap_or(NPM), "--npm-registry")?,
            token.map(|it| ("Bearer", it)),
            token.unwrap_or_default(),
        )
    }

    /// `api` is the user's setting, for an Enterprise host.
    pub fn github(api: Option<&str>, token: Option<SecretString>) -> Result<Self> {
        let host = address::host_of(api).unwrap_or_default();
        let scheme = api.and_then(|it| it.split_once("://")).map_or("https", |(scheme, _)| scheme);
        let upstream = address(&format!("{scheme}://{host}"), "pcc.github.api")?;
        let token = token.map_or_else(|| token::token(&host, true), Ok)?;
        let login =
            BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret().trim()));
        Self::new(Kind::GitHub, upstream, Some(("Basic", &login)), token.expose_secret())
    }

    /// The `.npmrc` that sends npm to this port. Lock files keep the registry's own addresses.
    pub fn npmrc(&self, port: u16) -> Option<String> {
        let Self { stand_in, upstream, .. } = self;
        let host = upstream.host_str().filter(|_| self.kind == Kind::Npm)?;
        Some(format!(
            "registry=http://127.0.0.1:{port}/\n//127.0.0.1:{port}/:_authToken={stand_in}\nreplace-registry-host={host}\naudit=false\n"
        ))
    }

    /// The variables that send git to this port.
    pub fn environment(&self, port: u16) -> Vec<(String, String)> {
        let host = self.upstream.host_str().unwrap_or_default();
        let key = format!("url.http://127.0.0.1:{port}/{}/.insteadOf", self.stand_in);
        let forms =
            [self.upstream.to_string(), format!("git@{host}:"), format!("ssh://git@{host}/")];
        let fixed = [("GIT_CONFIG_COUNT", "3"), ("CARGO_NET_GIT_FETCH_WITH_CLI", "true")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let entries = forms.into_iter().zip(0..).flat_map(|(form, at)| {
            [
                (format!("GIT_CONFIG_KEY_{at}"), key.clone()),
                (format!("GIT_CONFIG_VALUE_{at}"), form),
            ]
        });
        entries.chain(fixed).filter(|_| self.kind == Kind::GitHub).collect()
    }

    /// `None` unless it only reads, and comes from this sandbox.
    pub(super) fn destination(
        &self,
        method: &Method,
        uri: &hyper::Uri,
        authorization: Option<&HeaderValue>,
    ) -> Option<Url> {
        let path = uri.path();
        let root = self.upstream.path();
        let path = match self.kind {
            Kind::Npm => {
                authorization.filter(|it| {
                    it.as_bytes().ends_with(self.stand_in.as_bytes())
                        && [Method::GET, Method::HEAD].contains(method)
                })?;
                // Under `-/` are the user's tokens and profile.
                path.strip_prefix(root)
                    .or(path.strip_prefix('/'))
                    .filter(|it| it.starts_with(|it: char| it.is_alphanumeric() || it == '@'))?
            }
            Kind::GitHub => {
                let path =
                    path.strip_prefix('/')?.strip_prefix(&self.stand_in)?.strip_prefix('/')?;
                let request = (method.as_str(), path.splitn(3, '/').nth(2)?, uri.query());
                matches!(
                    request,
                    ("GET", "info/refs", Some("service=git-upload-pack"))
                        | ("POST", "git-upload-pack", None)
                )
                .then_some(path)?
            }
        };
        let mut url = self.upstream.clone();
        let wanted = format!("{root}{path}");
        url.set_path(&wanted);
        url.set_query(uri.query());
        // A path that had `..` in any form comes out changed.
        (url.path() == wanted && !wanted.to_lowercase().replace("%2e", ".").contains(".."))
            .then_some(url)
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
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
            request = parts
                .headers
                .remove(name)
                .into_iter()
                .fold(request, |request, value| request.header(name, value));
        }
        request = self
            .authorization
            .iter()
            .fold(request, |request, value| request.header(header::AUTHORIZATION, value));
        if parts.method == Method::POST {
            request = request.body(body.to_bytes());
        }
        let (mut parts, body) = match request.send().await {
            Ok(response) => Response::<reqwest::Body>::from(response).into_parts(),
            Err(error) => {
                return refuse(
                    StatusCode::BAD_GATEWAY,
                    &format!("cannot reach {}: {}", self.upstream, causes(&error.without_url())),
                );
            }
        };
        strip_hop_headers(&mut parts.headers);
        parts.headers.remove(header::SET_COOKIE);
        if parts.status.is_success() {
            return Response::from_parts(parts, body.map_err(Into::into).boxed_unsync());
        }
        without_secrets(parts, body, |text| self.redactor.text(text)).await.0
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
        let to = |depot: &RegistryProxy, method: &str, path: &str| {
            let uri = path.replace("KEY", &depot.stand_in).parse().unwrap();
            let offered = depot.stand_in.parse().unwrap();
            depot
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
        for (depot, method, path) in [
            (&npm, "PUT", "/kit"),
            (&npm, "GET", "/-/npm/v1/tokens"),
            (&npm, "GET", "/kit/../../other"),
            (&npm, "GET", "/kit%2F%2E%2E%2F-/whoami"),
            (&git, "POST", "/KEY/me/kit.git/git-receive-pack"),
            (&git, "GET", "/KEY/me/kit.git/info/refs?service=git-receive-pack"),
            (&git, "POST", "/other/me/kit.git/git-upload-pack"),
            (&git, "GET", "/KEY/api/v3/user"),
        ] {
            assert_eq!(to(depot, method, path), None, "{path}");
        }
        assert_eq!(npm.destination(&Method::GET, &"/kit".parse().unwrap(), None), None);
    }
}
