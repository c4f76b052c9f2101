//! The sandbox's only way out. One loopback port inside is both the model API and an HTTP proxy; the
//! guest carries its connections here, where the policy is applied and the key is added.

pub mod invariants;
mod proxy;
mod registry_proxy;
mod relay;
mod ssh;
mod subscription;

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use pcc_agent::credential::{Credential, ModelAccess, SUBSCRIPTION_VARIABLE};
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::{Policy, Rule};
use pcc_core::{Outcome, Refused};
use pcc_sandbox::{Channel, Stream};
use secrecy::ExposeSecret;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::task::JoinSet;

use crate::EventSink;
use crate::budget_tracker::BudgetTracker;
use crate::private::Private;
use relay::Relay;

pub use registry_proxy::RegistryProxy;
pub use ssh::SshAgent;

const MAX_REFUSED: usize = 50;
const MAX_HEAD: usize = 64 << 10;
const MAX_ERROR: usize = 256 << 10;
/// What connections to the SSH agent's socket are reported as. No listener has it.
pub const SSH_PORT: u16 = 0;

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

pub struct Gateway {
    pub port: u16,
    /// One for each of the depots.
    depot_ports: Vec<u16>,
    pub private: Arc<Private>,
    pub purse: Arc<BudgetTracker>,
    /// Where an agent's hooks and MCP client call.
    pub desk_port: Option<u16>,
    visitors: (mpsc::UnboundedSender<Stream>, tokio::sync::Mutex<mpsc::UnboundedReceiver<Stream>>),
    /// The hosts that the user allowed, and a subscription's model API.
    policy: Policy,
    /// The user's hosts alone. These apply until the agent starts, and so to a template's set-up.
    setup_policy: Policy,
    has_started: AtomicBool,
    /// Where Claude Code reports a subscription's spending. It is random, as a stand-in is.
    telemetry_path: String,
    access: Option<ModelAccess>,
    relay: Option<Relay>,
    refused: Mutex<Vec<Refused>>,
    /// Set when the model API will plainly not work, so that the agent need not retry for minutes.
    pub hopeless: SetOnce<(Outcome, Error)>,
    feed: EventSink,
}

impl Gateway {
    pub fn new(
        mut policy: Policy,
        access: Option<ModelAccess>,
        has_a_desk: bool,
        (private, purse): (Arc<Private>, Arc<BudgetTracker>),
        feed: EventSink,
    ) -> Result<Arc<Self>> {
        let setup_policy = policy.clone();
        if let Some((host, port)) = access.as_ref().and_then(subscription::api_address) {
            policy.rules.push(Rule::for_model_api(host, port));
        }
        // Free on the host too, for a sandbox that shares the host's loopback.
        let bind = || {
            std::net::TcpListener::bind("127.0.0.1:0")
                .and_then(|it| Ok((it.local_addr()?.port(), it)))
                .context("cannot find a free port")
        };
        let (port, _first) = bind()?;
        let (desk_port, _second) = bind()?;
        let for_depots = private.depots.iter().map(|_| bind()).collect::<Result<Vec<_>>>()?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let relay = access.clone().filter(|access| !access.is_subscription()).map(Relay::new);
        Ok(Arc::new(Self {
            port,
            depot_ports: for_depots.iter().map(|(port, _)| *port).collect(),
            private,
            purse,
            desk_port: has_a_desk.then_some(desk_port),
            visitors: (sender, receiver.into()),
            policy,
            setup_policy,
            has_started: AtomicBool::new(false),
            telemetry_path: format!("/{}/logs", uuid::Uuid::new_v4().simple()),
            access,
            relay,
            refused: Mutex::default(),
            hopeless: SetOnce::new(),
            feed,
        }))
    }

    /// Opens the way to a subscription's model API, now that set-up is over.
    pub fn note_start(&self) {
        self.has_started.store(true, Relaxed);
    }

    fn current_policy(&self) -> &Policy {
        if self.has_started.load(Relaxed) { &self.policy } else { &self.setup_policy }
    }

    /// Its own first.
    pub fn ports(&self) -> Vec<u16> {
        [self.port]
            .into_iter()
            .chain(self.policy.loopback_ports())
            .chain(self.desk_port)
            .chain(self.depot_ports.clone())
            .collect()
    }

    pub fn depots(&self) -> impl Iterator<Item = (u16, &RegistryProxy)> {
        self.depot_ports.iter().copied().zip(&self.private.depots)
    }

    /// Whether the model API's last answer was to wait.
    pub fn is_rate_limited(&self) -> bool {
        self.relay.as_ref().is_some_and(Relay::is_rate_limited)
    }

    pub fn access(&self) -> Option<&ModelAccess> {
        self.access.as_ref()
    }

    /// Where the agent finds the model API.
    pub fn base_url(&self) -> String {
        match &self.access {
            Some(access) if access.is_subscription() => {
                access.base_url.as_str().trim_end_matches('/').to_owned()
            }
            _ => format!("http://127.0.0.1:{}", self.port),
        }
    }

    pub fn proxy_environment(&self, has_network: bool) -> Vec<(String, String)> {
        if has_network && self.policy.rules.is_empty() {
            return Vec::new();
        }
        let proxy = format!("http://127.0.0.1:{}", self.port);
        let direct = match self.policy.allows_every_loopback_port() {
            true => [self.port]
                .iter()
                .chain(&self.depot_ports)
                .map(|port| format!("127.0.0.1:{port}"))
                .collect::<Vec<_>>()
                .join(","),
            false => "localhost,127.0.0.1,::1".to_owned(),
        };
        let both_cases = [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &direct)]
            .into_iter()
            .flat_map(|(name, value)| {
                [(name.to_owned(), value.clone()), (name.to_lowercase(), value.clone())]
            });
        both_cases.chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())]).collect()
    }

    /// What the sandbox has in place of an API key.
    pub fn stand_in(&self) -> Option<&str> {
        self.relay.as_ref().map(Relay::stand_in)
    }

    /// A stand-in for an API key, or a subscription token as it is.
    pub fn model_environment(&self) -> Vec<(String, String)> {
        let Some(ModelAccess { api, credential, .. }) = &self.access else { return Vec::new() };
        let (name, value) = match credential {
            Credential::Key { .. } => (api.key_variable(), self.stand_in().unwrap_or_default()),
            Credential::Subscription(token) => (SUBSCRIPTION_VARIABLE, token.expose_secret()),
        };
        vec![(api.url_variable().to_owned(), self.base_url()), (name.to_owned(), value.to_owned())]
    }

    pub fn refused(&self) -> Vec<Refused> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn listen(&self, channel: &Channel, sees_host: bool) -> Result<()> {
        for port in [self.port].into_iter().chain(self.desk_port).chain(self.depot_ports.clone()) {
            channel.listen(port).await?;
        }
        for port in self.policy.loopback_ports().into_iter().filter(|_| !sees_host) {
            if let Err(error) = channel.listen(port).await {
                self.feed
                    .warn(format!("{error}; reach it through the proxy in HTTP_PROXY instead"));
            }
        }
        Ok(())
    }

    pub async fn next_visitor(&self) -> Option<Stream> {
        self.visitors.1.lock().await.recv().await
    }

    /// Every connection is cut when this future is dropped.
    pub async fn serve(self: &Arc<Self>, channel: &Channel) -> Infallible {
        let mut connections = JoinSet::new();
        let (_serving, stopped) = watch::channel(());
        while let Some((port, stream)) = channel.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().connection(port, stream, stopped.clone()));
        }
        std::future::pending().await
    }

    async fn connection(self: Arc<Self>, port: u16, stream: Stream, stopped: watch::Receiver<()>) {
        if Some(port) == self.desk_port {
            return drop(self.visitors.0.send(stream));
        } else if let Some(agent) = self.private.ssh.as_ref().filter(|_| port == SSH_PORT) {
            return drop(agent.serve(stream).await);
        } else if port != self.port && !self.depot_ports.contains(&port) {
            return self.forward(port, stream).await;
        }
        let service = hyper::service::service_fn(|request| {
            let gateway = self.clone();
            let stopped = stopped.clone();
            async move {
                let depot = gateway.depots().find(|(own, _)| *own == port).map(|(_, depot)| depot);
                Ok::<_, Infallible>(match depot {
                    Some(depot) => depot.answer(request).await,
                    None => gateway.clone().answer(request, stopped).await,
                })
            }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        let _ = server
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await;
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        stopped: watch::Receiver<()>,
    ) -> Response<Body> {
        // Some clients send even a request for this very port through the proxy.
        let is_for_us = request
            .uri()
            .authority()
            .is_none_or(|to| to.as_str() == format!("127.0.0.1:{}", self.port));
        match &self.relay {
            _ if request.method() == Method::CONNECT => self.tunnel(request, stopped).await,
            _ if !is_for_us => self.pass_on(request).await,
            None if request.uri().path() == self.telemetry_path => self.count_spending(request).await,
            Some(relay) => relay.answer(&self, request).await,
            None => reply(
                StatusCode::FORBIDDEN,
                "text/plain",
                "git-pcc: this run has no access to the model API; a command gets it with --allow-model\n".to_owned(),
            ),
        }
    }

    /// Records why the model API will not work. The first reason is the one that is reported.
    fn give_up(&self, outcome: Outcome, cause: Error) {
        if self.hopeless.set((outcome, cause)).is_err() {
            tracing::debug!(?outcome, "the model API has been given up on already");
        }
    }

    fn refuse(&self, refusal: Refused) -> Response<Body> {
        let text = format!("{}:{} was refused: {}", refusal.host, refusal.port, refusal.reason);
        let body = format!("git-pcc: {text}. The user can allow it with {}\n", refusal.allow_with);
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        if refused.len() < MAX_REFUSED && !refused.contains(&refusal) {
            self.feed.warn(text);
            refused.push(refusal);
        }
        reply(StatusCode::FORBIDDEN, "text/plain", body)
    }
}

fn reply(status: StatusCode, content_type: &'static str, text: String) -> Response<Body> {
    let mut response = Response::new(Full::from(text).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

/// Random, so that on a shared loopback or network no one else can use a credential through our port.
fn stand_in() -> String {
    format!("pcc-stand-in-{}", uuid::Uuid::new_v4().simple())
}

/// An error and its text, for servers that quote the credential that they refuse.
async fn without_secrets(
    mut parts: hyper::http::response::Parts,
    body: reqwest::Body,
    clean: impl Fn(&str) -> String,
) -> (Response<Body>, String) {
    let bytes =
        Limited::new(body, MAX_ERROR).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    let text = clean(&String::from_utf8_lossy(&bytes));
    parts.headers.remove(header::CONTENT_LENGTH);
    (Response::from_parts(parts, Full::from(text.clone()).map_err(Into::into).boxed_unsync()), text)
}

/// These describe one connection, and must not pass on to the next.
fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ] {
        headers.remove(name);
    }
}
