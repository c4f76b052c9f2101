//! Calls GitHub's REST and GraphQL APIs, with their rules for pages and rate limits.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use pcc_core::error::{Context, Error, Result, causes};
use pcc_core::process::http_client;
use pcc_core::redact::Redactor;
use pcc_core::terminal::excerpt;
use pcc_core::units;
use pcc_repo::github::address::Address;
use reqwest::header::{self, HeaderMap};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

const SET_THE_API: &str = "give its address with `git pcc config set github.api URL`";
const MAX_REPLY: usize = 32 << 20;
const MAX_PAGES: usize = 100;
const MAX_TRIES: u32 = 4;
/// A longer wait is left to the user.
const MAX_WAIT: Duration = Duration::from_secs(300);

pub struct GitHub<'a> {
    pub(super) address: Address,
    token: SecretString,
    client: reqwest::Client,
    /// Told of each wait.
    note: &'a dyn Fn(String),
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Value,
    next: Option<Url>,
}

impl Reply {
    pub fn complaint(&self) -> String {
        let details = self.body["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|it| it["message"].as_str().or(it["field"].as_str()));
        excerpt(
            &self.body["message"]
                .as_str()
                .into_iter()
                .chain(details)
                .collect::<Vec<_>>()
                .join(": "),
            400,
        )
    }
}

/// `None` unless this is a rate limit.
fn time_to_wait(
    status: StatusCode,
    headers: &HeaderMap,
    message: &str,
    tries: u32,
) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let until_the_reset = number("x-ratelimit-reset")
        .filter(|_| number("x-ratelimit-remaining") == Some(0))
        .map(|at| at.saturating_sub(now) + 1);
    let is_secondary = status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
    let seconds = number("retry-after").or(until_the_reset).or(is_secondary.then_some(60 << tries));
    seconds.filter(|_| matches!(status.as_u16(), 403 | 429)).map(Duration::from_secs)
}

fn next_page(headers: &HeaderMap) -> Option<Url> {
    let link = headers
        .get(header::LINK)?
        .to_str()
        .ok()?
        .split('<')
        .find(|it| it.contains("rel=\"next\""))?;
    Url::parse(link.split_once('>')?.0).ok()
}

impl<'a> GitHub<'a> {
    pub fn new(address: Address, token: SecretString, note: &'a dyn Fn(String)) -> Result<Self> {
        let url = Url::parse(&address.api).or_hint("pcc.github.api", SET_THE_API)?;
        let client = http_client(&url)?.user_agent("git-pcc").timeout(Duration::from_secs(60));
        Ok(Self { address, token, client: client.build().context("cannot set up TLS")?, note })
    }

    pub fn token(&self) -> &SecretString {
        &self.token
    }

    /// The path follows the repository's own.
    pub(super) fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut url =
            Url::parse(&format!("{}/repos/{}/{path}", self.address.api, self.address.repository))
                .or_hint("pcc.github.api", SET_THE_API)?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    /// Any answer but a rate limit.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let unreachable = |error: reqwest::Error| {
            Error::environment(format!(
                "cannot reach {}: {}",
                self.address.host,
                causes(&error.without_url())
            ))
            .hint("check the network, and try again")
        };
        for tries in 0.. {
            let mut request = self
                .client
                .request(method.clone(), url.clone())
                .bearer_auth(self.token.expose_secret())
                .header(header::ACCEPT, "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
            if let Some(body) = body {
                request =
                    request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
            }
            let response = request.send().await.map_err(unreachable)?;
            let status = response.status();
            let headers = response.headers().clone();
            let bytes = Limited::new(reqwest::Body::from(response), MAX_REPLY).collect().await;
            let bytes = bytes.map_err(|error| match error.downcast() {
                Ok(error) => unreachable(*error),
                Err(_) => Error::environment(format!(
                    "the answer of {} is larger than {}",
                    self.address.host,
                    units::size(MAX_REPLY as u64)
                ))
                .hint(SET_THE_API),
            })?;
            let text = Redactor::new([("", self.token.expose_secret())])
                .text(&String::from_utf8_lossy(&bytes.to_bytes()));
            // The token goes to no other host.
            let next = next_page(&headers).filter(|next| next.origin() == url.origin());
            let reply =
                Reply { status, body: serde_json::from_str(&text).unwrap_or_default(), next };
            let Some(wait) = time_to_wait(status, &headers, &reply.complaint(), tries) else {
                return Ok(reply);
            };
            let when = units::duration(wait);
            if wait > MAX_WAIT || tries + 1 == MAX_TRIES {
                return Err(Error::environment(format!(
                    "the rate limit of {} has been reached",
                    self.address.host
                ))
                .hint(format!("try again in {when}")));
            }
            (self.note)(format!("{} limits the rate; trying again in {when}", self.address.host));
            tokio::time::sleep(wait).await;
        }
        unreachable!("the last try returns")
    }

    pub(super) fn expect_success(&self, reply: Reply) -> Result<Reply> {
        let Address { host, repository, .. } = &self.address;
        let hint = match reply.status.as_u16() {
            200..300 => return Ok(reply),
            401 => "check that the token is current".to_owned(),
            403 | 404 => format!(
                "check that {repository} exists, and that the token may write its pull requests"
            ),
            422 => "correct that, and try again".to_owned(),
            _ => "try again later".to_owned(),
        };
        Err(Error::environment(format!(
            "{host} answered {}: {}",
            reply.status.as_u16(),
            reply.complaint()
        ))
        .hint(hint))
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        Ok(self.expect_success(self.send(method, &self.url(path, &[])?, body).await?)?.body)
    }

    pub(super) async fn graphql(&self, query: &str, variables: Value) -> Result<Reply> {
        // An Enterprise Server has /api/v3 for REST, and /api/graphql.
        let api = &self.address.api;
        let url = format!("{}/graphql", api.strip_suffix("/v3").unwrap_or(api));
        let url = Url::parse(&url).or_hint("pcc.github.api", SET_THE_API)?;
        let body = serde_json::json!({ "query": query, "variables": variables });
        self.expect_success(self.send(Method::POST, &url, Some(&body)).await?)
    }

    /// The items of every page. `pointer` finds the list in a page.
    pub(super) async fn list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pointer: &str,
    ) -> Result<Vec<Value>> {
        let mut next = Some(self.url(path, &[query, &[("per_page", "100")]].concat())?);
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some(url) = next else { break };
            let reply = self.expect_success(self.send(Method::GET, &url, None).await?)?;
            all.extend(
                reply
                    .body
                    .pointer(pointer)
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
            next = reply.next;
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rate_limit_is_waited_for() {
        let wait = |status, headers: &[(&'static str, &str)], message, tries| {
            let headers = headers
                .iter()
                .map(|(name, value)| {
                    (header::HeaderName::from_static(name), value.parse().unwrap())
                })
                .collect();
            time_to_wait(StatusCode::from_u16(status).unwrap(), &headers, message, tries)
                .map(|it| it.as_secs())
        };
        assert_eq!(wait(403, &[("retry-after", "7")], "", 0), Some(7));
        assert_eq!(
            wait(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")], "", 0),
            Some(1)
        );
        assert_eq!(
            wait(403, &[("x-ratelimit-remaining", "9")], "a secondary rate limit", 1),
            Some(120)
        );
        assert_eq!(
            wait(
                403,
                &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "5")],
                "Forbidden",
                0
            ),
            None
        );
        assert_eq!(
            wait(200, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")], "", 0),
            None
        );
    }
}
