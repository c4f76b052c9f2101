//! Calls a vendor's HTTP API: its key, its rules for trying again, and its errors in our words.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use pcc_core::error::{Context, Error, Result, causes};
use pcc_core::process::{http_client, is_loopback, variable};
use pcc_core::redact::Redactor;
use pcc_core::terminal::excerpt;
use pcc_core::units;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::{EventSender, Options};

const ATTEMPTS: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY: usize = 8 << 20;

pub struct Vendor {
    pub title: &'static str,
    pub key_variable: &'static str,
    /// The header that carries the key, and what comes before the key in it.
    pub key_header: (&'static str, &'static str),
    /// Whether the vendor says that a request that got this answer may be sent again.
    pub may_retry: fn(&Method, &Reply) -> bool,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// A string, if it was not JSON.
    pub json: Value,
}

#[derive(Clone)]
pub struct Api {
    vendor: &'static Vendor,
    pub base: Url,
    pub key: SecretString,
    pub client: reqwest::Client,
    notes: EventSender,
    /// Also kept out of messages.
    secrets: Vec<SecretString>,
}

/// A key and the user's code go to it, so it is encrypted unless it stays on this machine.
pub fn safe_url(text: &str) -> Result<Url> {
    let is_safe = |url: &Url| match url.scheme() {
        "http" => is_loopback(url),
        scheme => scheme == "https",
    };
    Url::parse(text).ok().filter(is_safe).ok_or_else(|| {
        Error::usage(format!("{:?} is not an https address", excerpt(text, 200)))
            .hint("correct the provider's address; see `git pcc config list`")
    })
}

impl Api {
    pub fn new(
        vendor: &'static Vendor,
        base: &str,
        options: &Options,
        notes: &EventSender,
    ) -> Result<Self> {
        let base = safe_url(base)?;
        let name = vendor.key_variable;
        let key = options.remote.key.clone().or_else(|| Some(variable(name)?.trim().into()));
        let key = key.ok_or_else(|| {
            Error::usage(format!("there is no key for {}", vendor.title))
                .hint(format!("set {name}"))
        })?;
        if !key.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::usage(format!("{name} holds a character that no key has"))
                .hint("set it to the key alone"));
        }
        // A redirect would carry the key to another address.
        let client = http_client(&base)?.redirect(reqwest::redirect::Policy::none()).http1_only();
        let client = client.build().context("cannot set up TLS")?;
        Ok(Self { vendor, base, secrets: vec![key.clone()], key, client, notes: notes.clone() })
    }

    /// For a request that holds more secrets, which a refusal might quote.
    pub fn hiding(&self, secrets: impl IntoIterator<Item = SecretString>) -> Self {
        Self { secrets: self.secrets.iter().cloned().chain(secrets).collect(), ..self.clone() }
    }

    /// With the key.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let (name, scheme) = self.vendor.key_header;
        let request = self.client.request(method, below(&self.base, path));
        secret_header(request, name, &format!("{scheme}{}", self.key.expose_secret()))
    }

    /// For a request that is harmless to repeat. Any status but success and the `expected` ones is an error.
    pub async fn call(&self, request: RequestBuilder, expected: &[u16]) -> Result<Reply> {
        let request = request.timeout(TIMEOUT).build().context("cannot make a request")?;
        for attempt in 1.. {
            let again =
                request.try_clone().ok_or_else(|| Error::environment("cannot repeat a stream"))?;
            let reply = match self.client.execute(again).await {
                Ok(response) => self.read(response).await,
                Err(error) => Err(self.unreachable(error)),
            };
            let backoff = FIRST_WAIT * 2u32.pow(attempt - 1);
            let (error, wait) = match reply {
                Ok(it) if it.status.is_success() || expected.contains(&it.status.as_u16()) => {
                    return Ok(it);
                }
                Ok(it) if !(self.vendor.may_retry)(request.method(), &it) => {
                    return Err(self.refusal(&it));
                }
                Ok(it) => (self.refusal(&it), retry_after(&it.headers).unwrap_or(backoff)),
                Err(error) => (error, backoff),
            };
            if attempt == ATTEMPTS || wait > LONGEST_WAIT {
                return Err(error);
            }
            self.notes.note(format!("{error}; trying again in {}", units::duration(wait)));
            tokio::time::sleep(wait).await;
        }
        unreachable!("the last attempt returns")
    }

    /// Not an error if it is gone.
    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        self.call(self.request(Method::DELETE, path), &[404]).await.map(drop)
    }

    /// Sends it once, and leaves the body of a success unread.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        if response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let reply = self.read(response).await?;
        // Whoever calls may try something else, but not sooner than the vendor asks.
        tokio::time::sleep(retry_after(&reply.headers).unwrap_or_default().min(LONGEST_WAIT)).await;
        Err(self.refusal(&reply))
    }

    /// For a request that must not take effect twice.
    pub async fn once(&self, request: RequestBuilder) -> Result<Value> {
        Ok(self.read(self.open(request.timeout(TIMEOUT)).await?).await?.json)
    }

    async fn read(&self, response: Response) -> Result<Reply> {
        let (parts, body) = hyper::Response::<reqwest::Body>::from(response).into_parts();
        let bytes = Limited::new(body, MAX_REPLY).collect().await.map_err(|error| {
            Error::environment(format!("cannot read the answer of {}: {error}", self.vendor.title))
        })?;
        let bytes = bytes.to_bytes();
        let json = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply { status: parts.status, headers: parts.headers, json })
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let origin = error.url().unwrap_or(&self.base).origin().ascii_serialization();
        Error::environment(causes(&error.without_url()))
            .during(format_args!("cannot reach {} at {origin}", self.vendor.title))
            .hint("check the network, and try again")
    }

    pub fn refusal(&self, Reply { status, headers, json }: &Reply) -> Error {
        let said = [&json["message"], &json["error"], json].into_iter().find_map(Value::as_str);
        let secrets = Redactor::new(self.secrets.iter().map(|it| ("", it.expose_secret())));
        let said = excerpt(&secrets.text(said.unwrap_or_default()), 300);
        let Vendor { title, key_variable, .. } = self.vendor;
        let message = |what: &str| {
            format!("{title} {what} ({}): {said}", status.as_u16())
                .trim_end_matches([':', ' '])
                .to_owned()
        };
        match status.as_u16() {
            401 => Error::usage(message("refused the key"))
                .hint(format!("check that {key_variable} is current")),
            429 => Error::environment(message("is limiting requests or sandboxes")).hint(format!(
                "try again {}, or lower --max-concurrent",
                retry_after(headers)
                    .map_or("later".to_owned(), |it| format!("in {}", units::duration(it)))
            )),
            408 | 409 | 500.. => Error::environment(message("failed"))
                .hint("try again later, or use another --provider"),
            _ => Error::usage(message("refused the request")).hint(
                "check its settings, and that --timeout, --memory and --cpus are within your plan",
            ),
        }
    }

    /// A text that the reply must have.
    pub fn field(&self, json: &Value, name: &str) -> Result<String> {
        json[name].as_str().map(str::to_owned).ok_or_else(|| {
            Error::environment(format!("the answer of {} has no {name}", self.vendor.title))
                .hint("check the provider's address, or upgrade git-pcc")
        })
    }
}

/// Each part stays one segment, whatever it holds.
pub fn below(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

pub fn secret_header(request: RequestBuilder, name: &'static str, text: &str) -> RequestBuilder {
    match HeaderValue::from_str(text) {
        Ok(mut value) => {
            value.set_sensitive(true);
            request.header(name, value)
        }
        Err(_) => request,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let moment = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(jiff::Timestamp::now().duration_until(moment).try_into().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_unencrypted_only_to_this_machine() {
        assert!(
            safe_url("https://example.com/api").is_ok() && safe_url("http://127.0.0.1:9").is_ok()
        );
        for address in
            ["http://example.com", "http://localhost.example.com", "example.com", "ftp://localhost"]
        {
            assert!(safe_url(address).is_err(), "{address}");
        }
        let url = below(&safe_url("https://example.com/v/").unwrap(), &["a/../b", "c?d"]);
        assert_eq!(url.path(), "/v/a%2F..%2Fb/c%3Fd");
    }

    #[test]
    fn a_wait_is_read_as_seconds_or_as_a_date() {
        let wait = |text| {
            retry_after(&HeaderMap::from_iter([(RETRY_AFTER, HeaderValue::from_static(text))]))
        };
        assert_eq!(wait("7"), Some(Duration::from_secs(7)));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert_eq!(wait("soon"), None);
    }
}
