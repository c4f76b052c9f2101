//! The HTTP client of both forges, with their rules for pages and rate limits. It sends the token to the API's host alone,
//! and redacts it from all that it returns.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use pcc_core::error::{Context, Error, Result, describe_with_sources};
use pcc_core::process::http_client;
use pcc_core::redact::Redactor;
use pcc_core::retry::{Failure, Retry, RetryPolicy, parse_retry_after};
use pcc_core::terminal::excerpt;
use pcc_core::units;
use pcc_repo::forge::address::{Address, ForgeKind};
use pcc_run::EventSink;
use reqwest::header::{self, HeaderMap};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::log_tail::LogTail;

const MAX_REPLY_BYTES: usize = 32 << 20;
pub(super) const MAX_PAGES: usize = 100;
const MAX_REDIRECTS: usize = 5;
const LOG_TIMEOUT: Duration = Duration::from_secs(300);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How a request that meets a rate limit is repeated. If no time is named, GitHub asks for a wait of at least a
/// minute that grows with each try. A wait of over five minutes is left to the user.
const RATE_LIMIT_RETRIES: RetryPolicy = RetryPolicy {
    max_attempts: 4,
    first_delay: Duration::from_secs(60),
    max_delay: Duration::from_secs(300),
};

/// A client for one repository.
pub(super) struct Client {
    pub address: Address,
    pub redactor: Redactor,
    token: SecretString,
    http: reqwest::Client,
    /// Where the user is told of each wait for a rate limit.
    events: EventSink,
}

/// A response of the API, with the token redacted from its body.
pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Value,
    headers: HeaderMap,
}

/// What a request was answered with.
enum Answer {
    Read(Reply),
    /// A successful response whose body may be too large to hold.
    Unread(Response),
}

impl Reply {
    /// Returns the error message in the body, followed by its details.
    pub fn error_message(&self) -> String {
        let mut parts = Vec::new();
        for name in ["message", "error", "error_description"] {
            match &self.body[name] {
                Value::Null => {}
                Value::String(message) => parts.push(message.clone()),
                // GitLab gives a list, or a list for each field.
                other => parts.push(other.to_string()),
            }
        }
        for detail in self.body["errors"].as_array().into_iter().flatten() {
            parts
                .extend(detail["message"].as_str().or(detail["field"].as_str()).map(str::to_owned));
        }
        excerpt(&parts.join(": "), 400)
    }

    /// Whether the thing that was asked for does not exist, or no longer does.
    pub fn is_missing(&self) -> bool {
        matches!(self.status, StatusCode::NOT_FOUND | StatusCode::GONE)
    }

    /// Whether the thing is missing, or the token may not read it. Asking again would not change that.
    pub fn is_unavailable(&self) -> bool {
        self.is_missing() || self.status == StatusCode::FORBIDDEN
    }
}

/// Returns a JSON string, or an empty one for any other value.
pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Returns a JSON string, unless it is blank.
pub(super) fn optional_text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}

/// Encodes a name as one part of a URL's path.
pub(super) fn path_part(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

fn set_api_hint(kind: ForgeKind) -> String {
    format!("give its address with `git pcc config set {}.api URL`", kind.section())
}

fn parse_url(kind: ForgeKind, url: &str) -> Result<Url> {
    Url::parse(url).or_hint(format!("pcc.{}.api", kind.section()), &set_api_hint(kind))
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
    if number("x-ratelimit-remaining").or(number("ratelimit-remaining")) == Some(0)
        && let Some(reset_at) = number("x-ratelimit-reset").or(number("ratelimit-reset"))
    {
        let seconds_left = reset_at.saturating_sub(now.as_second().unsigned_abs());
        return Some(Retry::After(Duration::from_secs(seconds_left + 1)));
    }
    let is_secondary_limit =
        status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
    if is_secondary_limit { Some(Retry::Now) } else { None }
}

/// Returns the URL of the page after `current`, which the `Link` header gives.
fn next_page_url(current: &Url, headers: &HeaderMap) -> Option<Url> {
    let links = headers.get(header::LINK)?.to_str().ok()?;
    let next = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    let (url, _) = next.split_once('>')?;
    let next = current.join(url).ok()?;
    if next.origin() == current.origin() {
        return Some(next);
    }
    // A server behind a proxy may give another name for itself, and the token must go to no other host.
    let mut on_this_host = current.clone();
    on_this_host.set_query(next.query());
    Some(on_this_host)
}

impl Client {
    pub fn new(address: Address, token: SecretString, events: &EventSink) -> Result<Self> {
        let api = parse_url(address.kind, &address.api)?;
        let origin = api.origin();
        let within_the_host = Policy::custom(move |attempt| {
            if attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let http = http_client(&api)?.user_agent("git-pcc").redirect(within_the_host);
        let http = http.build().context("cannot set up TLS")?;
        let token_name = format!("{}_TOKEN", address.kind.section().to_uppercase());
        let redactor = Redactor::new([(token_name.as_str(), token.expose_secret())]);
        Ok(Self { address, redactor, token, http, events: events.clone() })
    }

    /// Returns the URL of a path under the API's own.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut url = parse_url(self.address.kind, &format!("{}/{path}", self.address.api))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    /// Sends a request, waits out rate limits, and returns the first other response, whatever its status.
    ///
    /// A request that got no response is not repeated, since it may have opened a pull request.
    pub async fn send(&self, method: Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        self.with_retries(async || {
            let response = self.start(method.clone(), url, body, REQUEST_TIMEOUT).await?;
            self.read_reply(response).await
        })
        .await
    }

    /// Makes an attempt again for as long as it meets a rate limit that is worth waiting for.
    async fn with_retries<T>(&self, attempt: impl AsyncFn() -> Result<T, Failure>) -> Result<T> {
        let host = &self.address.host;
        let report_wait = |_: &Error, delay: Duration| {
            let wait = units::format_duration(delay);
            self.events.note(format!("{host} limits the rate; trying again in {wait}"));
        };
        let sent = RATE_LIMIT_RETRIES.run(|| attempt(), report_wait);
        sent.await.map_err(|Failure { error, retry }| {
            let wait = match retry {
                Retry::Never => return error,
                Retry::After(delay) => delay,
                Retry::Now => RATE_LIMIT_RETRIES.max_delay,
            };
            error.hint(format!("try again in {}", units::format_duration(wait)))
        })
    }

    /// Sends a request once, and returns as soon as the response's headers have arrived.
    async fn start(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Value>,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let request = self.http.request(method, url.clone()).timeout(timeout);
        let mut request = request.bearer_auth(self.token.expose_secret());
        if self.address.kind == ForgeKind::GitHub {
            request = request
                .header(header::ACCEPT, "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        request.send().await.map_err(|error| Failure::permanent(self.network_error(error)))
    }

    /// Reads a response. A rate limit is the only failure that is worth another attempt.
    async fn read_reply(&self, response: Response) -> Result<Reply, Failure> {
        let status = response.status();
        let headers = response.headers().clone();
        let body = self.read_body(response).await.map_err(Failure::permanent)?;
        let reply = Reply { status, body, headers };

        // GitHub's GraphQL API reports its rate limit in the body of a successful answer.
        let is_limited = reply.body["errors"][0]["type"] == "RATE_LIMITED";
        let status = if is_limited { StatusCode::TOO_MANY_REQUESTS } else { status };
        // The times in the headers are the forge's, so they are compared with the system's clock.
        match rate_limit(status, &reply.headers, &reply.error_message(), Timestamp::now()) {
            None => Ok(reply),
            Some(retry) => {
                let message = format!("the rate limit of {} has been reached", self.address.host);
                Err(Failure { error: Error::environment(message), retry })
            }
        }
    }

    /// Reads a response's body with the token redacted. A body that is not JSON is returned as null.
    async fn read_body(&self, response: Response) -> Result<Value> {
        let body = Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|error| match error.downcast() {
            Ok(error) => self.network_error(*error),
            Err(_) => Error::environment(format!(
                "the answer of {} is larger than {}",
                self.address.host,
                units::format_size(MAX_REPLY_BYTES as u64)
            ))
            .hint(set_api_hint(self.address.kind)),
        })?;
        let text = self.redactor.redact(&String::from_utf8_lossy(&body.to_bytes()));
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    fn network_error(&self, error: reqwest::Error) -> Error {
        let cause = describe_with_sources(&error.without_url());
        Error::environment(format!("cannot reach {}: {cause}", self.address.host))
            .hint("check the network, and try again")
    }

    /// Returns the error for an answer that is not what was asked for. `what` is a phrase such as "a list".
    pub fn unexpected_answer(&self, what: &str) -> Error {
        Error::environment(format!("the answer of {} is not {what}", self.address.host))
            .hint(set_api_hint(self.address.kind))
    }

    /// Returns the error for a response whose status is not a success.
    pub fn refusal(&self, reply: &Reply) -> Error {
        let Address { host, repository, kind, .. } = &self.address;
        let status = reply.status.as_u16();
        let hint = match status {
            300..400 => set_api_hint(*kind),
            401 => "check that the token is current".to_owned(),
            403 | 404 => format!(
                "check that {repository} exists, and that the token may write its pull requests"
            ),
            400 | 409 | 422 => "correct that, and try again".to_owned(),
            _ => "try again later".to_owned(),
        };
        Error::environment(format!("{host} answered {status}: {}", reply.error_message()))
            .hint(hint)
    }

    /// Turns a response whose status is not a success into an error.
    pub fn expect_success(&self, reply: Reply) -> Result<Reply> {
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    /// Calls a path, and returns the body of a successful response.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let reply = self.send(method, &self.url(path, &[])?, body).await?;
        Ok(self.expect_success(reply)?.body)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    /// Returns what is at a path, or `None` if the forge says that nothing is.
    pub async fn get_if_present(&self, path: &str) -> Result<Option<Value>> {
        let reply = self.send(Method::GET, &self.url(path, &[])?, None).await?;
        if reply.is_missing() {
            return Ok(None);
        }
        Ok(Some(self.expect_success(reply)?.body))
    }

    /// Returns the items of every page of a list. `pointer` is the JSON pointer to the list within a page.
    pub async fn list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pointer: &str,
    ) -> Result<Vec<Value>> {
        self.try_list(path, query, pointer).await?
    }

    /// Does the same as [`Self::list`]. The inner error is for a list that is missing or closed to this token, which
    /// the caller may be able to do without.
    pub async fn try_list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pointer: &str,
    ) -> Result<Result<Vec<Value>>> {
        let mut url = self.url(path, &[query, &[("per_page", "100")]].concat())?;
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.send(Method::GET, &url, None).await?;
            if reply.is_unavailable() && all.is_empty() {
                return Ok(Err(self.refusal(&reply)));
            }
            let mut reply = self.expect_success(reply)?;
            match reply.body.pointer_mut(pointer) {
                Some(Value::Array(items)) => all.append(items),
                _ => return Err(self.unexpected_answer("a list")),
            }
            match next_page_url(&url, &reply.headers) {
                Some(next) => url = next,
                None => return Ok(Ok(all)),
            }
        }
        Err(self.too_many_pages())
    }

    pub fn too_many_pages(&self) -> Error {
        Error::environment(format!(
            "a list on {} has more than {MAX_PAGES} pages",
            self.address.host
        ))
        .hint("close what is out of date there, or choose a label that fewer issues have")
    }

    /// Reads a job's log, and returns the part that shows its failure. Returns `None` if there is no log to read.
    pub async fn log_tail(&self, path: &str) -> Result<Option<String>> {
        let url = self.url(path, &[])?;
        let answer = self.with_retries(async || {
            let response = self.start(Method::GET, &url, None, LOG_TIMEOUT).await?;
            if response.status().is_success() {
                return Ok(Answer::Unread(response));
            }
            Ok(Answer::Read(self.read_reply(response).await?))
        });
        let mut response = match answer.await? {
            Answer::Unread(response) => response,
            Answer::Read(reply) if reply.is_missing() => return Ok(None),
            Answer::Read(reply) if reply.status.is_redirection() => {
                match self.download_without_token(&url, &reply).await? {
                    Some(response) => response,
                    None => return Ok(None),
                }
            }
            Answer::Read(reply) => return Err(self.refusal(&reply)),
        };
        let mut tail = LogTail::new(self.address.kind, &self.redactor);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.network_error(error))? {
            tail.push(&chunk);
        }
        Ok(Some(tail.finish()).filter(|text| !text.is_empty()))
    }

    /// Follows a redirect to the host that stores logs. The URL is signed, so it needs no token, and is never shown.
    async fn download_without_token(
        &self,
        from: &Url,
        redirect: &Reply,
    ) -> Result<Option<Response>> {
        let location = redirect.headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
        let url = location.and_then(|location| from.join(location).ok());
        let url = url.ok_or_else(|| self.unexpected_answer("a log"))?;
        let storage = http_client(&url)?.user_agent("git-pcc").referer(false).timeout(LOG_TIMEOUT);
        let request = storage.build().context("cannot set up TLS")?.get(url);
        let response = request.send().await.map_err(|error| self.network_error(error))?;
        match response.status() {
            status if status.is_success() => Ok(Some(response)),
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            status => Err(Error::environment(format!(
                "the storage of {}'s logs answered {}",
                self.address.host,
                status.as_u16()
            ))
            .hint("try again later")),
        }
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
    fn a_link_to_another_host_gives_only_the_page() {
        let link = "<https://other.test/a?page=2>; rel=\"next\"".parse().unwrap();
        let current = Url::parse("https://forge.test/lab/a?page=1").unwrap();
        let next = next_page_url(&current, &HeaderMap::from_iter([(header::LINK, link)]));
        assert_eq!(next.unwrap().as_str(), "https://forge.test/lab/a?page=2");
    }

    #[test]
    fn only_a_rate_limit_is_waited_for() {
        let not_exhausted = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "5")];
        assert_eq!(retry_for(403, &not_exhausted, "Forbidden"), None);
        let exhausted = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "5")];
        assert_eq!(retry_for(200, &exhausted, ""), None);
    }
}
