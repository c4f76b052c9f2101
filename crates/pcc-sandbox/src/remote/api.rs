//! A client for a vendor's HTTP API. It adds the key, retries as the vendor allows, and explains refusals.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use pcc_core::error::{Context, Error, Result, describe_with_sources};
use pcc_core::process::{env_var, http_client, is_loopback};
use pcc_core::redact::Redactor;
use pcc_core::retry::{Failure, Retry, RetryPolicy, parse_retry_after};
use pcc_core::sandbox_options::Options;
use pcc_core::terminal::excerpt;
use pcc_core::units;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Request, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::backend::BackendResult;
use crate::events::EventSender;

const RETRIES: RetryPolicy = RetryPolicy {
    max_attempts: 5,
    first_delay: Duration::from_millis(250),
    max_delay: Duration::from_secs(60),
};
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_LEN: usize = 8 << 20;

/// What differs between the vendors' APIs.
pub struct Vendor {
    /// The vendor's name in messages.
    pub title: &'static str,
    /// The environment variable that holds the API key.
    pub key_variable: &'static str,
    /// The name of the header that carries the key, and the text that comes before the key in it.
    pub key_header: (&'static str, &'static str),
    /// Returns whether the vendor allows a request that got this reply to be sent again.
    pub may_retry: fn(&Method, &Reply) -> bool,
}

/// A response that has been read to its end.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body. One that is not JSON is kept as a JSON string.
    pub json: Value,
}

impl Reply {
    /// Returns the delay that the vendor asks for before the next request.
    fn retry_after(&self) -> Option<Duration> {
        let value = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        parse_retry_after(value, jiff::Timestamp::now())
    }
}

/// One vendor's API, with the user's key.
#[derive(Clone)]
pub struct Api {
    vendor: &'static Vendor,
    pub base: Url,
    pub key: SecretString,
    pub client: reqwest::Client,
    events: EventSender,
    /// The secrets that are redacted from messages, including the key.
    secrets: Vec<SecretString>,
}

/// Parses a provider's address. A key and the user's code go there, so it must use TLS unless it is on loopback.
pub fn parse_secure_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && is_loopback(&url) => Ok(url),
        _ => Err(Error::usage(format!("{:?} is not an https address", excerpt(text, 200)))
            .hint("correct the provider's address; see `git pcc config list`")),
    }
}

fn read_key(vendor: &Vendor, options: &Options) -> Result<SecretString> {
    let name = vendor.key_variable;
    let from_variable = || Some(env_var(name)?.trim().into());
    let Some(key) = options.remote.key.clone().or_else(from_variable) else {
        return Err(Error::usage(format!("there is no key for {}", vendor.title))
            .hint(format!("set {name}")));
    };
    if !key.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::usage(format!("{name} holds a character that no key has"))
            .hint("set it to the key alone"));
    }
    Ok(key)
}

impl Api {
    pub fn new(
        vendor: &'static Vendor,
        base: &str,
        options: &Options,
        events: &EventSender,
    ) -> Result<Self> {
        let base = parse_secure_url(base)?;
        let key = read_key(vendor, options)?;
        // A redirect would carry the key to another address.
        let client = http_client(&base)?.redirect(reqwest::redirect::Policy::none()).http1_only();
        let client = client.build().context("cannot set up TLS")?;
        Ok(Self { vendor, base, secrets: vec![key.clone()], key, client, events: events.clone() })
    }

    /// Returns a client that also redacts these secrets, for a request whose refusal might quote them.
    pub fn redacting(&self, secrets: impl IntoIterator<Item = SecretString>) -> Self {
        let mut api = self.clone();
        api.secrets.extend(secrets);
        api
    }

    /// Starts a request that carries the key.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let (name, scheme) = self.vendor.key_header;
        let request = self.client.request(method, join_segments(&self.base, path));
        with_secret_header(request, name, &format!("{scheme}{}", self.key.expose_secret()))
    }

    /// Sends a request that is harmless to repeat, and repeats it when the vendor allows that.
    ///
    /// Any status other than a success or one of the `expected_statuses` is a failure.
    pub async fn call(
        &self,
        request: RequestBuilder,
        expected_statuses: &[u16],
    ) -> BackendResult<Reply> {
        let request = request.timeout(REQUEST_TIMEOUT).build().context("cannot make a request")?;
        let mut failures = 0;
        loop {
            // Whether this very request may be repeated is for the vendor to say. The failure itself says
            // whether the whole operation is worth another try, which the caller decides on.
            let (failure, retry) = match self.send_copy(&request).await {
                Ok(reply)
                    if reply.status.is_success()
                        || expected_statuses.contains(&reply.status.as_u16()) =>
                {
                    return Ok(reply);
                }
                Ok(reply) => (self.failure_for(&reply), self.retry_for(request.method(), &reply)),
                Err(failure) => (failure.clone(), failure.retry),
            };

            failures += 1;
            let Some(delay) = RETRIES.next_delay(failures, retry) else { return Err(failure) };
            self.events
                .note(format!("{failure}; trying again in {}", units::format_duration(delay)));
            tokio::time::sleep(delay).await;
        }
    }

    async fn send_copy(&self, request: &Request) -> BackendResult<Reply> {
        let Some(copy) = request.try_clone() else {
            return Err(Failure::permanent(Error::environment("cannot repeat a stream")));
        };
        let response = self.client.execute(copy).await.map_err(|error| self.unreachable(error))?;
        Ok(self.read_reply(response).await?)
    }

    fn retry_for(&self, method: &Method, reply: &Reply) -> Retry {
        if !(self.vendor.may_retry)(method, reply) {
            return Retry::Never;
        }
        reply.retry_after().map_or(Retry::Now, Retry::After)
    }

    /// Deletes a resource. It is not an error if the resource is gone.
    pub async fn delete(&self, path: &[&str]) -> BackendResult<()> {
        self.call(self.request(Method::DELETE, path), &[404]).await?;
        Ok(())
    }

    /// Sends a request once, with no timeout, and leaves the body of a successful response unread.
    pub async fn send_streaming(&self, request: RequestBuilder) -> BackendResult<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        if response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let reply = self.read_reply(response).await?;
        // The caller may go on with a different request, which must not come sooner than the vendor asks.
        if let Some(delay) = reply.retry_after() {
            tokio::time::sleep(delay.min(RETRIES.max_delay)).await;
        }
        Err(self.failure_for(&reply))
    }

    /// Sends a request that must not take effect twice, and returns the JSON of its reply.
    pub async fn call_once(&self, request: RequestBuilder) -> BackendResult<Value> {
        let response = self.send_streaming(request.timeout(REQUEST_TIMEOUT)).await?;
        Ok(self.read_reply(response).await?.json)
    }

    async fn read_reply(&self, response: Response) -> Result<Reply> {
        let (parts, body) = hyper::Response::<reqwest::Body>::from(response).into_parts();
        let body = Limited::new(body, MAX_REPLY_LEN).collect().await.map_err(|error| {
            Error::environment(format!("cannot read the answer of {}: {error}", self.vendor.title))
        })?;
        let bytes = body.to_bytes();
        let json = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply { status: parts.status, headers: parts.headers, json })
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let origin = error.url().unwrap_or(&self.base).origin().ascii_serialization();
        Error::environment(describe_with_sources(&error.without_url()))
            .during(format_args!("cannot reach {} at {origin}", self.vendor.title))
            .hint("check the network, and try again")
    }

    /// Explains an unsuccessful reply, and says whether the failure may pass.
    pub fn failure_for(&self, reply: &Reply) -> Failure {
        let Vendor { title, key_variable, .. } = self.vendor;
        let status = reply.status.as_u16();
        let detail = self.redacted_message(&reply.json);
        let message = |what_happened: &str| {
            format!("{title} {what_happened} ({status}): {detail}")
                .trim_end_matches([':', ' '])
                .to_owned()
        };

        match status {
            401 => Failure::permanent(
                Error::usage(message("refused the key"))
                    .hint(format!("check that {key_variable} is current")),
            ),
            429 => {
                let when = match reply.retry_after() {
                    Some(delay) => format!("in {}", units::format_duration(delay)),
                    None => "later".to_owned(),
                };
                let error = Error::environment(message("is limiting requests or sandboxes"));
                Failure::temporary(
                    error.hint(format!("try again {when}, or lower --max-concurrent")),
                )
            }
            408 | 409 | 500.. => Failure::temporary(
                Error::environment(message("failed"))
                    .hint("try again later, or use another --provider"),
            ),
            _ => Failure::permanent(Error::usage(message("refused the request")).hint(
                "check its settings, and that --timeout, --memory and --cpus are within your plan",
            )),
        }
    }

    /// Returns the vendor's own error message from a reply, shortened and without secrets.
    fn redacted_message(&self, json: &Value) -> String {
        let message = [&json["message"], &json["error"], json].into_iter().find_map(Value::as_str);
        let redactor =
            Redactor::new(self.secrets.iter().map(|secret| ("", secret.expose_secret())));
        excerpt(&redactor.redact(message.unwrap_or_default()), 300)
    }

    /// Returns a text field that a reply must have.
    pub fn required_field(&self, json: &Value, name: &str) -> Result<String> {
        json[name].as_str().map(str::to_owned).ok_or_else(|| {
            Error::environment(format!("the answer of {} has no {name}", self.vendor.title))
                .hint("check the provider's address, or upgrade git-pcc")
        })
    }
}

/// Appends path segments to a URL. Each stays one segment, whatever characters it holds.
pub fn join_segments(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

/// Adds a header whose value is kept out of debug output.
pub fn with_secret_header(
    request: RequestBuilder,
    name: &'static str,
    text: &str,
) -> RequestBuilder {
    match HeaderValue::from_str(text) {
        Ok(mut value) => {
            value.set_sensitive(true);
            request.header(name, value)
        }
        Err(_) => request,
    }
}

/// Iterates over a JSON array. Any other value counts as an empty one.
pub fn array_items(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_unencrypted_only_to_this_machine() {
        assert!(
            parse_secure_url("https://example.com/api").is_ok()
                && parse_secure_url("http://127.0.0.1:9").is_ok()
        );
        for address in
            ["http://example.com", "http://localhost.example.com", "example.com", "ftp://localhost"]
        {
            assert!(parse_secure_url(address).is_err(), "{address}");
        }
        let url =
            join_segments(&parse_secure_url("https://example.com/v/").unwrap(), &["a/../b", "c?d"]);
        assert_eq!(url.path(), "/v/a%2F..%2Fb/c%3Fd");
    }
}
