//! Passes model requests to the API with the real key, which the sandbox never sees, and charges for each.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use jiff::Timestamp;
use pcc_agent::api::Route;
use pcc_agent::credential::{Credential, ModelAccess};
use pcc_agent::meter::ModelRequest;
use pcc_core::error::{Context, Error, Result, describe_with_sources};
use pcc_core::process::http_client;
use pcc_core::retry::parse_retry_after;
use pcc_core::terminal::excerpt;
use pcc_core::{Interruption, Outcome};
use pcc_repo::reader::Reader;
use secrecy::ExposeSecret;
use tokio::sync::Semaphore;

use super::{Body, Gateway, new_placeholder_key, redact_error_response, reply, strip_hop_headers};
use crate::budget::Reservation;

/// The most bytes of one request, and also of all requests that are being sent at once.
const MAX_REQUEST: usize = 64 << 20;
/// How long the rest of a refused request is read and thrown away.
const LINGER_TIME: Duration = Duration::from_secs(10);
/// Before the first answer, this many failures to connect mean a wrong address rather than a bad moment.
const MAX_CONNECT_FAILURES: u32 = 3;
const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "authorization"];

/// The sandbox's way to the model API when the user has an API key.
pub struct Relay {
    access: ModelAccess,
    placeholder_key: String,
    client: OnceLock<Result<reqwest::Client>>,
    /// The bytes that requests may still take up. A request is read whole, since its price depends on it.
    memory: Semaphore,
    failures: AtomicU32,
    has_answered: AtomicBool,
    /// The trouble that the last request met, and when the API has said that it will be over.
    interruption: Mutex<Option<(Interruption, Option<Timestamp>)>>,
}

/// Reads and drops the rest of a body. Closing a connection that still has unread data resets it, and the client may
/// then never see the refusal.
async fn discard(mut body: Incoming) {
    while let Some(Ok(_)) = body.frame().await {}
}

fn api_error(status: StatusCode, message: &str) -> Response<Body> {
    let error = serde_json::json!({ "type": "error", "error": { "type": "api_error", "message": format!("git-pcc: {message}") } });
    reply(status, "application/json", error.to_string())
}

/// Returns the trouble that a response tells of, and when it will be over if the headers say so.
fn interruption_of(
    status: StatusCode,
    headers: &HeaderMap,
) -> Option<(Interruption, Option<Timestamp>)> {
    let interruption = Interruption::of_status(status.as_u16())?;
    let text_of = |name| headers.get(name).and_then(|value| value.to_str().ok());
    if text_of("anthropic-ratelimit-unified-status") == Some("rejected")
        && let Some(Ok(seconds)) = text_of("anthropic-ratelimit-unified-reset").map(str::parse)
    {
        return Some((Interruption::UsageLimit, Timestamp::from_second(seconds).ok()));
    }
    // A date in the header is the vendor's time, so it is compared with the system's clock.
    let now = Timestamp::now();
    let wait = text_of("retry-after").and_then(|value| parse_retry_after(value, now));
    Some((interruption, wait.and_then(|wait| now.checked_add(wait).ok())))
}

impl Relay {
    pub fn new(access: ModelAccess) -> Self {
        Self {
            access,
            placeholder_key: new_placeholder_key(),
            client: OnceLock::new(),
            memory: Semaphore::new(MAX_REQUEST),
            failures: AtomicU32::new(0),
            has_answered: AtomicBool::new(false),
            interruption: Mutex::default(),
        }
    }

    pub fn placeholder_key(&self) -> &str {
        &self.placeholder_key
    }

    pub fn interruption(&self) -> Option<(Interruption, Option<Timestamp>)> {
        *self.interruption.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_interruption(&self, interruption: Option<(Interruption, Option<Timestamp>)>) {
        *self.interruption.lock().unwrap_or_else(PoisonError::into_inner) = interruption;
    }

    fn build_client(&self) -> Result<reqwest::Client> {
        // A redirect would carry the key to another address.
        http_client(&self.access.base_url)?
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .context("cannot set up TLS")
    }

    /// Returns the headers that carry the real key, and the user's custom headers.
    fn credential_headers(access: &ModelAccess) -> Result<HeaderMap> {
        let mut pairs = Vec::new();
        for (name, value) in &access.headers {
            pairs.push((name.as_str(), value.expose_secret().to_owned()));
        }
        if let Credential::Key { api_key, bearer } = &access.credential {
            if let Some(key) = api_key {
                let (name, scheme) = access.api.key_header();
                pairs.push((name, format!("{scheme}{}", key.expose_secret())));
            }
            if let Some(token) = bearer {
                pairs.push(("authorization", format!("Bearer {}", token.expose_secret())));
            }
        }

        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            let mut value =
                HeaderValue::try_from(value).context(format_args!("the header {name}"))?;
            value.set_sensitive(true);
            headers.append(HeaderName::try_from(name).context("ANTHROPIC_CUSTOM_HEADERS")?, value);
        }
        Ok(headers)
    }

    pub async fn answer(&self, gateway: &Gateway, request: Request<Incoming>) -> Response<Body> {
        let (parts, mut body) = request.into_parts();
        let api = self.access.api;
        let has_placeholder_key = |name: &&str| {
            parts
                .headers
                .get(*name)
                .is_some_and(|value| value.as_bytes().ends_with(self.placeholder_key.as_bytes()))
        };
        if !KEY_HEADERS.iter().any(has_placeholder_key) {
            return api_error(
                StatusCode::UNAUTHORIZED,
                &format!("use the key in the sandbox's {}", api.key_variable()),
            );
        }
        let Some(route) = api.route(parts.method.as_str(), parts.uri.path()) else {
            return api_error(StatusCode::FORBIDDEN, "only model requests are passed on");
        };
        let max_size =
            body.size_hint().upper().map_or(MAX_REQUEST, |size| MAX_REQUEST.min(size as usize));
        let permit = self.memory.acquire_many(max_size as u32).await;
        let received = Limited::new(&mut body, max_size).collect().await;
        let Ok(body) = received.map(|all| all.to_bytes()) else {
            tokio::spawn(tokio::time::timeout(LINGER_TIME, discard(body)));
            return api_error(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request is over 64 MiB, or was cut short",
            );
        };
        let _memory_in_use = permit.ok().and_then(|mut permit| permit.split(body.len()));

        let mut access = match self.access.renewed(false).await {
            Ok(access) => access,
            Err(error) => {
                let response = api_error(StatusCode::UNAUTHORIZED, &error.message);
                gateway.set_fatal_error(Outcome::AuthFailed, error);
                return response;
            }
        };
        let mut reservation = None;
        if route == Route::Billed {
            match gateway.budget.admit(ModelRequest::parse(parts.uri.path(), &body)).await {
                Ok(granted) => reservation = Some(granted),
                Err((outcome, error)) => {
                    let reader = Reader::InSandbox { rebase_onto: None };
                    let message = reader.adapt(&error.with_next_step());
                    let response = api_error(StatusCode::PAYMENT_REQUIRED, &message);
                    gateway.set_fatal_error(outcome, error);
                    return response;
                }
            }
        }
        let mut response = self.send(&access, parts.clone(), body.clone()).await;
        // A helper's key may expire before it is due to be renewed.
        if access.has_key_helper()
            && response.as_ref().is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED)
        {
            match access.renewed(true).await {
                Ok(renewed) => {
                    access = renewed;
                    response = self.send(&access, parts, body).await;
                }
                Err(error) => gateway.set_fatal_error(Outcome::AuthFailed, error),
            }
        }
        if let Some(reservation) = &mut reservation {
            reservation.is_waived =
                !response.as_ref().is_ok_and(|response| response.status().is_success());
        }
        match response {
            Ok(response) => self.pass_back(gateway, &access, response, reservation).await,
            Err(error) => self.unreachable_response(gateway, &error),
        }
    }

    fn unreachable_response(&self, gateway: &Gateway, cause: &Error) -> Response<Body> {
        let error = Error::environment(self.access.redact(&cause.message))
            .during(format_args!("cannot reach the model API at {}", self.access.origin()))
            .hint(format!(
                "check the network, and {} if it is set",
                self.access.api.url_variable()
            ));
        let response = api_error(StatusCode::BAD_GATEWAY, &error.message);
        self.set_interruption(Some((Interruption::Outage, None)));
        if !self.has_answered.load(Relaxed)
            && self.failures.fetch_add(1, Relaxed) + 1 >= MAX_CONNECT_FAILURES
        {
            gateway.set_fatal_error(Outcome::ApiError, error);
        }
        response
    }

    async fn send(
        &self,
        access: &ModelAccess,
        mut parts: Parts,
        body: Bytes,
    ) -> Result<Response<reqwest::Body>> {
        let client = self.client.get_or_init(|| self.build_client()).clone()?;
        let mut url = self.access.base_url.clone();
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), parts.uri.path()));
        url.set_query(parts.uri.query());
        strip_hop_headers(&mut parts.headers);
        // Without compression, the request can be priced and the response metered.
        for name in KEY_HEADERS.into_iter().chain([
            "host",
            "cookie",
            "accept-encoding",
            "content-encoding",
            "expect",
        ]) {
            parts.headers.remove(name);
        }
        let mut request = client
            .request(parts.method.clone(), url)
            .headers(parts.headers)
            .headers(Self::credential_headers(access)?);
        if parts.method == Method::POST {
            request = request.body(body);
        }
        request
            .send()
            .await
            .map(Into::into)
            .map_err(|error| Error::environment(describe_with_sources(&error.without_url())))
    }

    /// Turns the API's response into one for the sandbox. The reservation is charged when its body has been read.
    async fn pass_back(
        &self,
        gateway: &Gateway,
        access: &ModelAccess,
        response: Response<reqwest::Body>,
        mut reservation: Option<Reservation>,
    ) -> Response<Body> {
        let (mut parts, body) = response.into_parts();
        let status = parts.status;
        let text_of =
            |name| parts.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let is_stream =
            text_of(header::CONTENT_TYPE).is_some_and(|value| value.contains("event-stream"));
        self.has_answered.store(true, Relaxed);
        self.set_interruption(interruption_of(status, &parts.headers));
        strip_hop_headers(&mut parts.headers);
        parts.headers.remove(header::SET_COOKIE);
        if status.is_success() {
            let metered = body.map_frame(move |frame| {
                match reservation.as_mut().zip(frame.data_ref()) {
                    Some((reservation, bytes)) if is_stream => {
                        reservation.meter.read_stream_chunk(bytes)
                    }
                    Some((reservation, bytes)) => reservation.meter.read_body_chunk(bytes),
                    None => {}
                }
                frame
            });
            return Response::from_parts(parts, metered.map_err(Into::into).boxed_unsync());
        }
        let (response, text) = redact_error_response(parts, body, |text| access.redact(text)).await;
        if status == StatusCode::UNAUTHORIZED {
            let json = serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default();
            let reason = excerpt(json["error"]["message"].as_str().unwrap_or(&text), 200);
            let error = Error::environment(format!(
                "{} refused the credential: {reason}",
                self.access.origin()
            ));
            gateway.set_fatal_error(Outcome::AuthFailed, error);
        }
        response
    }
}
