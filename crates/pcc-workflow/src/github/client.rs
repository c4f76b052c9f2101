//! Calls GitHub's REST and GraphQL APIs, with their rules for pages and rate limits.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use pcc_core::error::{Context, Error, Result, describe_with_sources};
use pcc_core::process::http_client;
use pcc_core::redact::Redactor;
use pcc_core::retry::{Failure, Retry, RetryPolicy, parse_retry_after};
use pcc_core::terminal::excerpt;
use pcc_core::units;
use pcc_repo::github::address::Address;
use reqwest::header::{self, HeaderMap};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

const SET_API_HINT: &str = "give its address with `git pcc config set github.api URL`";
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_PAGES: usize = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How a request that meets a rate limit is repeated. If GitHub names no time, it asks for a wait of at least a
/// minute that grows with each try. A wait of over five minutes is left to the user.
const RATE_LIMIT_RETRIES: RetryPolicy = RetryPolicy {
    max_attempts: 4,
    first_delay: Duration::from_secs(60),
    max_delay: Duration::from_secs(300),
};

/// A client for one repository.
pub struct GitHub<'a> {
    pub(super) address: Address,
    token: SecretString,
    client: reqwest::Client,
    /// The callback that tells the user of each wait for a rate limit.
    note: &'a dyn Fn(String),
}

/// A response of the API, with the token redacted from its body.
pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Value,
    next_page: Option<Url>,
}

impl Reply {
    /// Returns the error message in the body, followed by its details.
    pub fn error_message(&self) -> String {
        let mut parts: Vec<&str> = self.body["message"].as_str().into_iter().collect();
        for detail in self.body["errors"].as_array().into_iter().flatten() {
            parts.extend(detail["message"].as_str().or(detail["field"].as_str()));
        }
        excerpt(&parts.join(": "), 400)
    }
}

/// Returns when to repeat a request that met a rate limit, or `None` if the response is not a rate limit.
fn rate_limit(
    status: StatusCode,
    headers: &HeaderMap,
    message: &str,
    now: Timestamp,
) -> Option<Retry> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| text(name)?.parse::<u64>().ok();

    if let Some(delay) = text("retry-after").and_then(|value| parse_retry_after(value, now)) {
        return Some(Retry::After(delay));
    }
    if number("x-ratelimit-remaining") == Some(0)
        && let Some(reset_at) = number("x-ratelimit-reset")
    {
        let seconds_left = reset_at.saturating_sub(now.as_second().unsigned_abs());
        return Some(Retry::After(Duration::from_secs(seconds_left + 1)));
    }
    let is_secondary_limit =
        status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
    if is_secondary_limit { Some(Retry::Now) } else { None }
}

/// Returns the URL that the `Link` header gives for the next page.
fn next_page_url(headers: &HeaderMap) -> Option<Url> {
    let links = headers.get(header::LINK)?.to_str().ok()?;
    let next = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    let (url, _) = next.split_once('>')?;
    Url::parse(url).ok()
}

impl<'a> GitHub<'a> {
    pub fn new(address: Address, token: SecretString, note: &'a dyn Fn(String)) -> Result<Self> {
        let url = Url::parse(&address.api).or_hint("pcc.github.api", SET_API_HINT)?;
        let client = http_client(&url)?.user_agent("git-pcc").timeout(REQUEST_TIMEOUT);
        Ok(Self { address, token, client: client.build().context("cannot set up TLS")?, note })
    }

    pub fn token(&self) -> &SecretString {
        &self.token
    }

    /// Returns the URL of a path under the repository's own.
    pub(super) fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut url =
            Url::parse(&format!("{}/repos/{}/{path}", self.address.api, self.address.repository))
                .or_hint("pcc.github.api", SET_API_HINT)?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    /// Sends a request, waits out rate limits, and returns the first other response, whatever its status.
    ///
    /// A request that got no response is not repeated, since it may have opened a pull request.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let host = &self.address.host;
        let report_wait = |_: &Error, delay: Duration| {
            let wait = units::format_duration(delay);
            (self.note)(format!("{host} limits the rate; trying again in {wait}"));
        };
        let sent =
            RATE_LIMIT_RETRIES.run(|| self.send_once(method.clone(), url, body), report_wait);
        sent.await.map_err(|Failure { error, retry }| {
            let wait = match retry {
                Retry::Never => return error,
                Retry::After(delay) => delay,
                Retry::Now => RATE_LIMIT_RETRIES.max_delay,
            };
            error.hint(format!("try again in {}", units::format_duration(wait)))
        })
    }

    /// Sends a request once. A rate limit is the only failure that is worth another attempt.
    async fn send_once(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Reply, Failure> {
        let mut request = self
            .client
            .request(method, url.clone())
            .bearer_auth(self.token.expose_secret())
            .header(header::ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(body) = body {
            request =
                request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let response =
            request.send().await.map_err(|error| Failure::permanent(self.network_error(error)))?;

        let status = response.status();
        let headers = response.headers().clone();
        let body = self.read_body(response).await.map_err(Failure::permanent)?;
        // The token must go to no other host.
        let next_page = next_page_url(&headers).filter(|next| next.origin() == url.origin());
        let reply = Reply { status, body, next_page };

        // The times in the headers are GitHub's, so they are compared with the system's clock.
        match rate_limit(status, &headers, &reply.error_message(), Timestamp::now()) {
            None => Ok(reply),
            Some(retry) => {
                let message = format!("the rate limit of {} has been reached", self.address.host);
                Err(Failure { error: Error::environment(message), retry })
            }
        }
    }

    /// Reads a response's body with the token redacted. A body that is not JSON is returned as null.
    async fn read_body(&self, response: reqwest::Response) -> Result<Value> {
        let body = Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|error| match error.downcast() {
            Ok(error) => self.network_error(*error),
            Err(_) => Error::environment(format!(
                "the answer of {} is larger than {}",
                self.address.host,
                units::format_size(MAX_REPLY_BYTES as u64)
            ))
            .hint(SET_API_HINT),
        })?;
        let redactor = Redactor::new([("", self.token.expose_secret())]);
        let text = redactor.redact(&String::from_utf8_lossy(&body.to_bytes()));
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    fn network_error(&self, error: reqwest::Error) -> Error {
        let cause = describe_with_sources(&error.without_url());
        Error::environment(format!("cannot reach {}: {cause}", self.address.host))
            .hint("check the network, and try again")
    }

    /// Turns a response whose status is not a success into an error.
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
            reply.error_message()
        ))
        .hint(hint))
    }

    /// Calls a REST path under the repository's own, and returns the body of a successful response.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let reply = self.send(method, &self.url(path, &[])?, body).await?;
        Ok(self.expect_success(reply)?.body)
    }

    pub(super) async fn graphql(&self, query: &str, variables: Value) -> Result<Reply> {
        // An Enterprise Server has /api/v3 for REST, and /api/graphql.
        let api = &self.address.api;
        let url = format!("{}/graphql", api.strip_suffix("/v3").unwrap_or(api));
        let url = Url::parse(&url).or_hint("pcc.github.api", SET_API_HINT)?;
        let body = serde_json::json!({ "query": query, "variables": variables });
        self.expect_success(self.send(Method::POST, &url, Some(&body)).await?)
    }

    /// Returns the items of every page of a list. `pointer` is the JSON pointer to the list within a page.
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
            if let Some(Value::Array(items)) = reply.body.pointer(pointer) {
                all.extend_from_slice(items);
            }
            next = reply.next_page;
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 07:28:00 on 21 October 2015, in seconds since 1970.
    const NOW: i64 = 1_445_412_480;

    fn retry_for(status: u16, headers: &[(&'static str, &str)], message: &str) -> Option<Retry> {
        let headers = headers
            .iter()
            .map(|(name, value)| (header::HeaderName::from_static(name), value.parse().unwrap()))
            .collect();
        let now = Timestamp::from_second(NOW).unwrap();
        rate_limit(StatusCode::from_u16(status).unwrap(), &headers, message, now)
    }

    fn after(seconds: u64) -> Option<Retry> {
        Some(Retry::After(Duration::from_secs(seconds)))
    }

    #[test]
    fn retry_after_is_followed_as_seconds_or_as_a_date() {
        assert_eq!(retry_for(403, &[("retry-after", "7")], ""), after(7));
        assert_eq!(
            retry_for(403, &[("retry-after", "Wed, 21 Oct 2015 07:28:30 GMT")], ""),
            after(30)
        );
    }

    #[test]
    fn an_exhausted_limit_is_waited_for_until_its_reset() {
        for (reset_at, seconds) in [(NOW + 20, 21), (NOW - 20, 1)] {
            let reset_at = reset_at.to_string();
            let headers = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset_at)];
            assert_eq!(retry_for(403, &headers, ""), after(seconds));
        }
    }

    #[test]
    fn a_secondary_limit_without_a_time_gets_the_backoff() {
        let headers = [("x-ratelimit-remaining", "9")];
        assert_eq!(retry_for(403, &headers, "a secondary rate limit"), Some(Retry::Now));
        assert_eq!(retry_for(429, &[], ""), Some(Retry::Now));
    }

    #[test]
    fn only_a_rate_limit_is_waited_for() {
        let not_exhausted = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "5")];
        assert_eq!(retry_for(403, &not_exhausted, "Forbidden"), None);
        let exhausted = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")];
        assert_eq!(retry_for(200, &exhausted, ""), None);
    }
}
