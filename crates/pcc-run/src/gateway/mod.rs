//! Serves the sandbox's only way out. One loopback port inside is both the model API and an HTTP proxy. The guest
//! carries its connections here, where the policy is applied and the key is added.

mod grants;
pub mod invariants;
mod merge;
mod proxy;
mod reach;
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
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::network::{Policy, Rule};
use pcc_core::{Interruption, Outcome, RefusedConnection};
use pcc_sandbox::{Channel, Stream};
use secrecy::ExposeSecret;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::task::JoinSet;

use crate::budget::BudgetTracker;
use crate::events::EventSink;
use relay::Relay;

pub use grants::{GrantedAccess, Grants};
pub use merge::MergeService;
use reach::Reach;
use registry_proxy::RegistryProxy;
use ssh::SshAgent;

/// How many refused hosts a report lists.
const MAX_REFUSED: usize = 50;
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 256 << 10;
/// The port that connections to the SSH agent's socket are reported with. No listener has it.
pub const SSH_PORT: u16 = 0;

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// Everything that a [`Gateway`] is made from.
pub struct GatewayConfig {
    pub policy: Policy,
    /// The hosts that are allowed besides, until set-up is over.
    pub setup_rules: Vec<Rule>,
    /// The host names that stand for the sandbox's own loopback.
    pub service_names: Vec<String>,
    pub access: Option<ModelAccess>,
    /// Whether the agent's hooks and MCP client get a port to call.
    pub serves_agent_rpc: bool,
    /// What answers the sandbox's merge driver, if it is to have one.
    pub merges: Option<Arc<MergeService>>,
    pub granted: Arc<GrantedAccess>,
    pub budget: Arc<BudgetTracker>,
    pub events: EventSink,
}

/// The host's end of every connection that one sandbox makes.
pub struct Gateway {
    /// The port of the model API and the HTTP proxy.
    pub port: u16,
    /// The port of each registry proxy, in their order.
    registry_ports: Vec<u16>,
    pub granted: Arc<GrantedAccess>,
    pub budget: Arc<BudgetTracker>,
    /// The port that an agent's hooks and MCP client call.
    pub agent_rpc_port: Option<u16>,
    agent_rpc_sender: mpsc::UnboundedSender<Stream>,
    agent_rpc_receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<Stream>>,
    /// The port that the merge driver calls.
    pub merge_port: Option<u16>,
    merges: Option<Arc<MergeService>>,
    /// The hosts that the user allowed, and a subscription's model API.
    policy: Policy,
    /// The user's hosts and those for set-up. These apply until the program starts.
    setup_policy: Policy,
    service_names: Vec<String>,
    is_setup_over: AtomicBool,
    /// The path at which Claude Code reports a subscription's spending. It is random, as a placeholder key is.
    telemetry_path: String,
    access: Option<ModelAccess>,
    relay: Option<Relay>,
    refused: Mutex<Vec<RefusedConnection>>,
    pub reach: Reach,
    /// This is set when the model API will plainly not work, so that the agent need not retry for minutes.
    pub fatal_error: SetOnce<(Outcome, Error)>,
    events: EventSink,
}

impl Gateway {
    pub fn new(config: GatewayConfig) -> Result<Arc<Self>> {
        let GatewayConfig {
            mut policy,
            setup_rules,
            service_names,
            access,
            serves_agent_rpc,
            merges,
            granted,
            budget,
            events,
        } = config;
        let mut setup_policy = policy.clone();
        setup_policy.rules.extend(setup_rules);
        if let Some((host, port)) = access.as_ref().and_then(subscription::api_address) {
            policy.rules.push(Rule::for_model_api(host, port));
        }

        // The ports must be free on the host too, for a sandbox that shares the host's loopback. The listeners stay
        // open until all are chosen, so that no port is chosen twice.
        let mut listeners = Vec::new();
        let mut free_port = || -> Result<u16> {
            let listener =
                std::net::TcpListener::bind("127.0.0.1:0").context("cannot find a free port")?;
            let port = listener.local_addr().context("cannot find a free port")?.port();
            listeners.push(listener);
            Ok(port)
        };
        let port = free_port()?;
        let agent_rpc_port = if serves_agent_rpc { Some(free_port()?) } else { None };
        let merge_port = if merges.is_some() { Some(free_port()?) } else { None };
        let registry_ports =
            granted.registry_proxies.iter().map(|_| free_port()).collect::<Result<_>>()?;

        let (agent_rpc_sender, agent_rpc_receiver) = mpsc::unbounded_channel();
        let relay = access.clone().filter(|access| !access.is_subscription()).map(Relay::new);
        Ok(Arc::new(Self {
            port,
            registry_ports,
            granted,
            budget,
            agent_rpc_port,
            agent_rpc_sender,
            agent_rpc_receiver: agent_rpc_receiver.into(),
            merge_port,
            merges,
            policy,
            setup_policy,
            service_names,
            is_setup_over: AtomicBool::new(false),
            telemetry_path: format!("/{}/logs", uuid::Uuid::new_v4().simple()),
            access,
            relay,
            refused: Mutex::default(),
            reach: Reach::default(),
            fatal_error: SetOnce::new(),
            events,
        }))
    }

    /// Closes the hosts that only set-up may reach, and opens the way to a subscription's model API.
    pub fn end_setup(&self) {
        self.is_setup_over.store(true, Relaxed);
    }

    fn current_policy(&self) -> &Policy {
        if self.is_setup_over.load(Relaxed) { &self.policy } else { &self.setup_policy }
    }

    /// Lists the loopback ports that the sandbox needs, with the gateway's own first.
    pub fn ports(&self) -> Vec<u16> {
        [self.port]
            .into_iter()
            .chain(self.policy.loopback_ports())
            .chain(self.agent_rpc_port)
            .chain(self.merge_port)
            .chain(self.registry_ports.clone())
            .collect()
    }

    pub fn registry_proxies(&self) -> impl Iterator<Item = (u16, &RegistryProxy)> {
        self.registry_ports.iter().copied().zip(&self.granted.registry_proxies)
    }

    /// Lists the addresses and keys by which the sandbox reaches this gateway. They mean nothing anywhere else.
    pub fn sandbox_side_names(&self) -> Vec<String> {
        let mut names = vec![format!("127.0.0.1:{}", self.port)];
        for (port, registry_proxy) in self.registry_proxies() {
            names.push(format!("127.0.0.1:{port}"));
            names.push(registry_proxy.placeholder_key.clone());
        }
        names
    }

    /// The trouble that the last relayed request met, and when the API has said that it will be over.
    pub fn interruption(&self) -> Option<(Interruption, Option<jiff::Timestamp>)> {
        self.relay.as_ref()?.interruption()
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

    /// Returns the variables that send a program's connections through the proxy, if the sandbox needs one.
    pub fn proxy_environment(&self, has_network: bool) -> Vec<(String, String)> {
        if has_network && self.policy.rules.is_empty() {
            return Vec::new();
        }
        let proxy = format!("http://127.0.0.1:{}", self.port);
        let mut no_proxy = if self.policy.allows_every_loopback_port() {
            let own_ports = std::iter::once(&self.port).chain(&self.registry_ports);
            own_ports.map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
        } else {
            "localhost,127.0.0.1,::1".to_owned()
        };

        for name in &self.service_names {
            no_proxy += &format!(",{name}");
        }

        let mut env = Vec::new();
        for (name, value) in
            [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &no_proxy)]
        {
            env.push((name.to_owned(), value.clone()));
            env.push((name.to_lowercase(), value.clone()));
        }
        env.push(("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned()));
        env
    }

    /// The value that the sandbox has in place of an API key.
    pub fn placeholder_key(&self) -> Option<&str> {
        self.relay.as_ref().map(Relay::placeholder_key)
    }

    /// Returns the variables for the model API: its address, and a placeholder key or a subscription's real token.
    pub fn model_environment(&self) -> Vec<(String, String)> {
        let Some(ModelAccess { api, credential, .. }) = &self.access else { return Vec::new() };
        let (name, value) = match credential {
            Credential::Key { .. } => {
                (api.key_variable(), self.placeholder_key().unwrap_or_default())
            }
            Credential::Subscription(token) => (SUBSCRIPTION_VARIABLE, token.expose_secret()),
        };
        vec![(api.url_variable().to_owned(), self.base_url()), (name.to_owned(), value.to_owned())]
    }

    pub fn refused(&self) -> Vec<RefusedConnection> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Has the guest listen on each port. A sandbox that shares the host's loopback needs no forwarded ports.
    pub async fn listen(&self, channel: &Channel, sees_host: bool) -> Result<()> {
        let own_ports = [self.port].into_iter().chain(self.agent_rpc_port).chain(self.merge_port);
        for port in own_ports.chain(self.registry_ports.clone()) {
            channel.listen(port).await?;
        }
        if sees_host {
            return Ok(());
        }
        let ports = [&self.policy, &self.setup_policy].map(Policy::loopback_ports).concat();
        for port in std::collections::BTreeSet::from_iter(ports) {
            if let Err(error) = channel.listen(port).await {
                self.events
                    .warn(format!("{error}; reach it through the proxy in HTTP_PROXY instead"));
            }
        }
        Ok(())
    }

    /// Waits for the next connection of the agent's hooks or MCP client.
    pub async fn accept_agent_rpc(&self) -> Option<Stream> {
        self.agent_rpc_receiver.lock().await.recv().await
    }

    /// Serves the sandbox's connections. All of them are closed when this future is dropped.
    pub async fn serve(self: &Arc<Self>, channel: &Channel) -> Infallible {
        let mut connections = JoinSet::new();
        let (_serving, stopped) = watch::channel(());
        while let Some((port, stream)) = channel.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().serve_connection(port, stream, stopped.clone()));
        }
        std::future::pending().await
    }

    /// Serves the sandbox's connections for as long as some work takes.
    pub async fn serve_during<T>(
        self: &Arc<Self>,
        channel: &Channel,
        work: impl Future<Output = T>,
    ) -> T {
        tokio::select! { done = work => done, never = self.serve(channel) => match never {} }
    }

    /// Serves one connection, according to the port that it was made to.
    async fn serve_connection(
        self: Arc<Self>,
        port: u16,
        stream: Stream,
        stopped: watch::Receiver<()>,
    ) {
        if Some(port) == self.agent_rpc_port {
            self.agent_rpc_sender.send(stream).or_trace("nothing serves the agent's calls");
        } else if Some(port) == self.merge_port
            && let Some(merges) = self.merges.clone()
        {
            merges.serve(stream).await.or_trace("a merge is left to the sandbox's git");
        } else if port == SSH_PORT
            && let Some(agent) = &self.granted.ssh
        {
            agent.serve(stream).await.or_trace("a connection to the SSH agent has ended");
        } else if port == self.port || self.registry_ports.contains(&port) {
            self.serve_http(port, stream, stopped).await;
        } else {
            self.forward(port, stream).await;
        }
    }

    async fn serve_http(self: Arc<Self>, port: u16, stream: Stream, stopped: watch::Receiver<()>) {
        let service = hyper::service::service_fn(|request| {
            let gateway = self.clone();
            let stopped = stopped.clone();
            async move {
                let registry_proxy =
                    gateway.registry_proxies().find(|(own_port, _)| *own_port == port);
                Ok::<_, Infallible>(match registry_proxy {
                    Some((_, proxy)) => proxy.answer(request, &gateway.reach).await,
                    None => gateway.clone().answer(request, stopped).await,
                })
            }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
        let connection = server.serve_connection(TokioIo::new(stream), service).with_upgrades();
        connection.await.or_trace("an HTTP connection of the sandbox's has failed");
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
            _ if !is_for_us => self.proxy_http(request).await,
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
    fn set_fatal_error(&self, outcome: Outcome, cause: Error) {
        if self.fatal_error.set((outcome, cause)).is_err() {
            tracing::debug!(?outcome, "the model API already has a fatal error");
        }
    }

    /// Records a refused host for the report, and returns the response that explains the refusal.
    fn refuse(&self, refusal: RefusedConnection) -> Response<Body> {
        let text = format!("{}:{} was refused: {}", refusal.host, refusal.port, refusal.reason);
        let body = format!("git-pcc: {text}. The user can allow it with {}\n", refusal.allow_with);
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        if refused.len() < MAX_REFUSED && !refused.contains(&refusal) {
            self.events.warn(text);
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

/// Makes a placeholder key. It is random, so that on a shared loopback or network no one else can use a credential
/// through our port.
fn new_placeholder_key() -> String {
    format!("pcc-stand-in-{}", uuid::Uuid::new_v4().simple())
}

/// Redacts an error response, since some servers quote the credential that they refuse. Also returns its text.
async fn redact_error_response(
    mut parts: hyper::http::response::Parts,
    body: reqwest::Body,
    redact: impl Fn(&str) -> String,
) -> (Response<Body>, String) {
    let bytes = Limited::new(body, MAX_ERROR_BYTES)
        .collect()
        .await
        .map(|all| all.to_bytes())
        .unwrap_or_default();
    let text = redact(&String::from_utf8_lossy(&bytes));
    parts.headers.remove(header::CONTENT_LENGTH);
    let body = Full::from(text.clone()).map_err(Into::into).boxed_unsync();
    (Response::from_parts(parts, body), text)
}

/// Removes the headers that describe one connection, and must not pass on to the next.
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
