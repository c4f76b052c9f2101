//! Passes model requests to the API with the real key, which the sandbox never sees, and bills each.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use pcc_agent::api::Route;
use pcc_agent::credential::{Credential, ModelAccess};
use pcc_agent::meter::Order;
use pcc_core::Outcome;
use pcc_core::error::{Context, Error, Result, causes};
use pcc_core::process::http_client;
use pcc_core::terminal::excerpt;
use secrecy::ExposeSecret;
use tokio::sync::Semaphore;

use super::{Body, Gateway, reply, stand_in, strip_hop_headers, without_secrets};
use crate::budget_tracker::Reservation;

/// Of one request, and of all that are being sent.
const MAX_REQUEST: usize = 64 << 20;
/// How long the rest of a refused request is read and thrown away.
const LINGER_TIME: Duration = Duration::from_secs(10);
/// Before the first answer, this many failures to connect mean a wrong address rather than a bad moment.
const PATIENCE: u32 = 3;
const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "authorization"];

pub struct Relay {
    access: ModelAccess,
    stand_in: String,
    client: OnceLock<Result<reqwest::Client>>,
    /// In bytes. A request is read whole, since its price depends on it.
    room: Semaphore,
    failures: AtomicU32,
    has_answered: AtomicBool,
    is_rate_limited: AtomicBool,
}

/// Closing a connection that still has unread data resets it, and the client may then never see the refusal.
async fn discard(mut body: Incoming) {
    while let Some(Ok(_)) = body.frame().await {}
}

fn api_error(status: StatusCode, message: &str) -> Response<Body> {
    let error = serde_json::json!({ "type": "error", "error": { "type": "api_error", "message": format!("git-pcc: {message}") } });
    reply(status, "application/json", error.to_string())
}

impl Relay {
    pub fn new(access: ModelAccess) -> Self {
        Self {
            access,
            stand_in: stand_in(),
            client: OnceLock::new(),
            room: Semaphore::new(MAX_REQUEST),
            failures: AtomicU32::new(0),
            has_answered: AtomicBool::new(false),
            is_rate_limited: AtomicBool::new(false),
        }
    }

    pub fn stand_in(&self) -> &str {
        &self.stand_in
    }

    pub fn is_rate_limited(&self) -> bool {
        self.is_rate_limited.load(Relaxed)
    }

    fn build_client(&self) -> Result<reqwest::Client> {
        // A redirect would carry the key to another address.
        http_client(&self.access.base_url)?
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .context("cannot set up TLS")
    }

    fn credentials(access: &ModelAccess) -> Result<HeaderMap> {
        let mut pairs: Vec<_> = access
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.expose_secret().to_owned()))
            .collect();
        if let Credential::Key { api_key, bearer } = &access.credential {
            let (name, scheme) = access.api.key_header();
            pairs.extend(
                api_key.iter().map(|key| (name, format!("{scheme}{}", key.expose_secret()))),
            );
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
        let (parts, mut body) = request.into_parts();
        let api = self.access.api;
        let offers = |name: &&str| {
            parts
                .headers
                .get(*name)
                .is_some_and(|value| value.as_bytes().ends_with(self.stand_in.as_bytes()))
        };
        if !KEY_HEADERS.iter().any(offers) {
            return api_error(
                StatusCode::UNAUTHORIZED,
                &format!("use the key in the sandbox's {}", api.key_variable()),
            );
        }
        let Some(route) = api.route(parts.method.as_str(), parts.uri.path()) else {
            return api_error(StatusCode::FORBIDDEN, "only model requests are passed on");
        };
        let most =
            body.size_hint().upper().map_or(MAX_REQUEST, |size| MAX_REQUEST.min(size as usize));
        let room = self.room.acquire_many(most as u32).await;
        let received = Limited::new(&mut body, most).collect().await;
        let Ok(body) = received.map(|all| all.to_bytes()) else {
            tokio::spawn(tokio::time::timeout(LINGER_TIME, discard(body)));
            return api_error(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request is over 64 MiB, or was cut short",
            );
        };
        let _room = room.ok().and_then(|mut room| room.split(body.len()));
        let mut access = match self.access.renewed(false).await {
            Ok(access) => access,
            Err(error) => {
                let response = api_error(StatusCode::UNAUTHORIZED, &error.message);
                gateway.give_up(Outcome::AuthFailed, error);
                return response;
            }
        };
        let mut bill = None;
        if route == Route::Billed {
            match gateway.purse.admit(Order::read(parts.uri.path(), &body)).await {
                Ok(granted) => bill = Some(granted),
                Err((outcome, error)) => {
                    let response = api_error(StatusCode::PAYMENT_REQUIRED, &error.sentence());
                    gateway.give_up(outcome, error);
                    return response;
                }
            }
        }
        let mut response = self.send(&access, parts.clone(), body.clone()).await;
        // A helper's key may expire before it is due to be renewed.
        if access.has_a_helper()
            && response.as_ref().is_ok_and(|it| it.status() == StatusCode::UNAUTHORIZED)
        {
            match access.renewed(true).await {
                Ok(renewed) => {
                    access = renewed;
                    response = self.send(&access, parts, body).await;
                }
                Err(error) => gateway.give_up(Outcome::AuthFailed, error),
            }
        }
        if let Some(bill) = &mut bill {
            bill.is_waived = !response.as_ref().is_ok_and(|it| it.status().is_success());
        }
        match response {
            Ok(response) => self.pass_back(gateway, &access, response, bill).await,
            Err(error) => self.unreachable(gateway, &error),
        }
    }

    fn unreachable(&self, gateway: &Gateway, cause: &Error) -> Response<Body> {
        let error = Error::environment(self.access.redact(&cause.message))
            .during(format_args!("cannot reach the model API at {}", self.access.origin()))
            .hint(format!(
                "check the network, and {} if it is set",
                self.access.api.url_variable()
            ));
        let response = api_error(StatusCode::BAD_GATEWAY, &error.message);
        if !self.has_answered.load(Relaxed) && self.failures.fetch_add(1, Relaxed) + 1 >= PATIENCE {
            gateway.give_up(Outcome::ApiError, error);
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
            .headers(Self::credentials(access)?);
        if parts.method == Method::POST {
            request = request.body(body);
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
        access: &ModelAccess,
        response: Response<reqwest::Body>,
        mut bill: Option<Reservation>,
    ) -> Response<Body> {
        let (mut parts, body) = response.into_parts();
        let status = parts.status;
        let text_of = |name| parts.headers.get(name).and_then(|it: &HeaderValue| it.to_str().ok());
        let is_stream = text_of(header::CONTENT_TYPE).is_some_and(|it| it.contains("event-stream"));
        let is_rate_limited = matches!(status.as_u16(), 429 | 529);
        if is_rate_limited {
            gateway.purse.crew.note_retry_after(
                text_of(header::RETRY_AFTER)
                    .and_then(|it| it.parse().ok())
                    .map(Duration::from_secs),
            );
        }
        self.has_answered.store(true, Relaxed);
        self.is_rate_limited.store(is_rate_limited, Relaxed);
        strip_hop_headers(&mut parts.headers);
        parts.headers.remove(header::SET_COOKIE);
        if status.is_success() {
            let metered = body.map_frame(move |frame| {
                match bill.as_mut().zip(frame.data_ref()) {
                    Some((bill, bytes)) if is_stream => bill.meter.read_events(bytes),
                    Some((bill, bytes)) => bill.meter.read_whole(bytes),
                    None => {}
                }
                frame
            });
            return Response::from_parts(parts, metered.map_err(Into::into).boxed_unsync());
        }
        let (response, text) = without_secrets(parts, body, |text| access.redact(text)).await;
        if status == StatusCode::UNAUTHORIZED {
            let json = serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default();
            let said = excerpt(json["error"]["message"].as_str().unwrap_or(&text), 200);
            let error = Error::environment(format!(
                "{} refused the credential: {said}",
                self.access.origin()
            ));
            gateway.give_up(Outcome::AuthFailed, error);
        }
        response
    }
}
