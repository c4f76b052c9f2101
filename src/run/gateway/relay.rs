//! Passes model requests to the API with the real key, which the sandbox never sees.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use secrecy::ExposeSecret;

use super::{Body, Gateway, reply, strip_hop_headers};
use crate::agent::credential::{Credential, ModelAccess};
use crate::agent::meter::Meter;
use crate::error::{Context, Error, Result, causes};
use crate::model::Outcome;
use crate::model::terminal::excerpt;
use crate::process::variable;
use crate::run::Feed;

const MAX_REQUEST: usize = 64 << 20;
const MAX_ERROR: usize = 256 << 10;
/// Before the first answer, this many failures to connect mean a wrong address rather than a bad moment.
const PATIENCE: u32 = 3;

pub struct Relay {
    access: ModelAccess,
    /// Random, so that on a shared loopback or network no one else can spend through this port.
    stand_in: String,
    client: OnceLock<Result<reqwest::Client>>,
    failures: AtomicU32,
    has_answered: AtomicBool,
    is_priced: Arc<AtomicBool>,
}

fn is_model_request(method: &Method, path: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match *method {
        Method::POST => ["/v1/messages", "/v1/messages/count_tokens"].contains(&path),
        Method::GET => {
            path == "/v1/models" || path.strip_prefix("/v1/models/").is_some_and(is_name)
        }
        _ => false,
    }
}

fn api_error(status: StatusCode, message: &str) -> Response<Body> {
    let error = serde_json::json!({ "type": "error", "error": { "type": "api_error", "message": format!("git-pcc: {message}") } });
    reply(status, "application/json", error.to_string())
}

impl Relay {
    pub fn new(access: ModelAccess) -> Self {
        Self {
            access,
            stand_in: format!("pcc-stand-in-{}", uuid::Uuid::new_v4().simple()),
            client: OnceLock::new(),
            failures: AtomicU32::new(0),
            has_answered: AtomicBool::new(false),
            is_priced: Arc::new(AtomicBool::new(true)),
        }
    }

    pub fn stand_in(&self) -> &str {
        &self.stand_in
    }

    fn build_client(&self) -> Result<reqwest::Client> {
        // A redirect would carry the key to another address.
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        if matches!(self.access.base_url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        if self.access.base_url.scheme() == "http" {
            client = client.tls_certs_only([]);
        } else if let Some(path) = variable("NODE_EXTRA_CA_CERTS") {
            // Claude Code trusts these, so a user behind an inspecting proxy has it set.
            let bundle = std::fs::read(&path).context("cannot read NODE_EXTRA_CA_CERTS")?;
            client = client.tls_certs_merge(
                reqwest::Certificate::from_pem_bundle(&bundle)
                    .context("cannot read NODE_EXTRA_CA_CERTS")?,
            );
        }
        client.build().context("cannot set up TLS")
    }

    fn credentials(&self) -> Result<HeaderMap> {
        let mut pairs: Vec<_> = self
            .access
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.expose_secret().to_owned()))
            .collect();
        if let Credential::Key { api_key, bearer } = &self.access.credential {
            pairs.extend(api_key.iter().map(|key| ("x-api-key", key.expose_secret().to_owned())));
            pairs.extend(
                bearer
                    .iter()
                    .map(|token| ("authorization", format!("Bearer {}", token.expose_secret()))),
            );
        }
        let header = |(name, value): (&str, String)| {
            let mut value =
                HeaderValue::try_from(value).context(format_args!("the header {name}"))?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(name).context("ANTHROPIC_CUSTOM_HEADERS")?, value))
        };
        pairs.into_iter().map(header).collect()
    }

    pub async fn answer(&self, gateway: &Gateway, request: Request<Incoming>) -> Response<Body> {
        let offers = |name| {
            request
                .headers()
                .get(name)
                .is_some_and(|value| value.as_bytes().ends_with(self.stand_in.as_bytes()))
        };
        if !offers("x-api-key") && !offers("authorization") {
            return api_error(
                StatusCode::UNAUTHORIZED,
                "use the key in the sandbox's ANTHROPIC_API_KEY",
            );
        }
        if !is_model_request(request.method(), request.uri().path()) {
            return api_error(StatusCode::FORBIDDEN, "only model requests are passed on");
        }
        match self.send(request).await {
            Ok(response) => self.pass_back(gateway, response).await,
            Err(error) => {
                let error = Error::environment(self.access.redact(&error.message))
                    .during(format_args!("cannot reach the model API at {}", self.access.origin()))
                    .hint("check the network, and ANTHROPIC_BASE_URL if it is set");
                let response = api_error(StatusCode::BAD_GATEWAY, &error.message);
                if !self.has_answered.load(Relaxed)
                    && self.failures.fetch_add(1, Relaxed) + 1 >= PATIENCE
                {
                    let _ = gateway.hopeless.set((Outcome::ApiError, error));
                }
                response
            }
        }
    }

    async fn send(&self, request: Request<Incoming>) -> Result<Response<reqwest::Body>> {
        let client = self.client.get_or_init(|| self.build_client()).clone()?;
        let (mut parts, body) = request.into_parts();
        let mut url = self.access.base_url.clone();
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), parts.uri.path()));
        url.set_query(parts.uri.query());
        strip_hop_headers(&mut parts.headers);
        // Without compression, the response can be metered as it passes.
        for name in ["host", "x-api-key", "authorization", "cookie", "accept-encoding", "expect"] {
            parts.headers.remove(name);
        }
        let mut request = client
            .request(parts.method.clone(), url)
            .headers(parts.headers)
            .headers(self.credentials()?);
        if parts.method == Method::POST {
            request = request.body(reqwest::Body::wrap_stream(
                Limited::new(body, MAX_REQUEST).into_data_stream(),
            ));
        }
        request
            .send()
            .await
            .map(Into::into)
            .map_err(|error| Error::environment(causes(&error.without_url())))
    }

    async fn pass_back(
        &self,
        gateway: &Gateway,
        response: Response<reqwest::Body>,
    ) -> Response<Body> {
        self.has_answered.store(true, Relaxed);
        let (mut parts, body) = response.into_parts();
        strip_hop_headers(&mut parts.headers);
        parts.headers.remove(header::SET_COOKIE);
        if parts.status.is_success() {
            let mut bill = Bill {
                meter: Meter::new(),
                feed: gateway.feed.clone(),
                is_priced: self.is_priced.clone(),
            };
            let metered = body.map_frame(move |frame| {
                frame.data_ref().inspect(|bytes| bill.read(bytes));
                frame
            });
            return Response::from_parts(parts, metered.map_err(Into::into).boxed_unsync());
        }
        // Some gateways quote the key that they refuse.
        let bytes = Limited::new(body, MAX_ERROR)
            .collect()
            .await
            .map(|all| all.to_bytes())
            .unwrap_or_default();
        let text = self.access.redact(&String::from_utf8_lossy(&bytes));
        if parts.status == StatusCode::UNAUTHORIZED {
            let json = serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default();
            let said = excerpt(json["error"]["message"].as_str().unwrap_or(&text), 200);
            let error = Error::environment(format!(
                "{} refused the credential: {said}",
                self.access.origin()
            ));
            let _ = gateway.hopeless.set((Outcome::AuthFailed, error));
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        Response::from_parts(
            parts,
            http_body_util::Full::from(text).map_err(Into::into).boxed_unsync(),
        )
    }
}

/// Adds a response's cost when it is dropped, so that one cut short counts too.
struct Bill {
    meter: Meter,
    feed: Feed,
    is_priced: Arc<AtomicBool>,
}

impl Bill {
    fn read(&mut self, bytes: &[u8]) {
        self.meter.read(bytes);
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        let cost = self.meter.cost().filter(|_| self.is_priced.load(Relaxed));
        self.is_priced.store(cost.is_some(), Relaxed);
        self.feed.set_cost(cost.map(|cost| cost + self.feed.cost().unwrap_or(0.0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_added_to_model_requests_only() {
        assert!(
            is_model_request(&Method::POST, "/v1/messages")
                && is_model_request(&Method::GET, "/v1/models/claude-x.1")
        );
        for path in [
            "/v1/files",
            "/v1/messages/batches",
            "/v1/messages/../files",
            "/v1/models/..",
            "/v1/models/%2e%2e",
            "//v1/messages",
        ] {
            assert!(
                !is_model_request(&Method::POST, path) && !is_model_request(&Method::GET, path),
                "{path}"
            );
        }
    }
}
