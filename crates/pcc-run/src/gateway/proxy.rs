//! Connects a sandbox to allowed servers. Here a *host* is always a server's name or address, and never the machine
//! that git-pcc runs on.
//!
//! A direct connection goes to the very address that was checked, so a name that changes its answer gains nothing.
//! That cannot hold through an *upstream proxy*, which is one that the user has set with `HTTPS_PROXY` or the like: it
//! is given the allowed name, and looks that up by itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use pcc_core::error::describe_with_sources;
use pcc_core::network::{Host, is_public};
use pcc_sandbox::Stream;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::watch;
use tokio::time::timeout;
use tower_service::Service;

use super::{Body, Gateway, reply, strip_hop_headers};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The response to a request that is not passed on. It is boxed, because a response is large.
type ErrorResponse = Box<Response<Body>>;

fn error_response(status: StatusCode, text: impl std::fmt::Display) -> ErrorResponse {
    Box::new(reply(status, "text/plain", format!("git-pcc: {text}\n")))
}

pub(super) fn destination(
    uri: &Uri,
    default_port: Option<u16>,
) -> Result<(Host, u16), ErrorResponse> {
    let found = uri
        .host()
        .and_then(Host::parse)
        .zip(uri.port_u16().or(default_port).filter(|port| *port != 0));
    found.ok_or_else(|| error_response(StatusCode::BAD_REQUEST, "that is not a host and port"))
}

async fn resolve(host: &Host, port: u16) -> std::io::Result<Vec<IpAddr>> {
    Ok(match host {
        Host::Address(address) => vec![*address],
        Host::Name(name) if name == "localhost" => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Host::Name(name) => {
            lookup_host((name.as_str(), port)).await?.map(|address| address.ip()).collect()
        }
    })
}

/// The user's own proxy, with the server to ask it for.
struct UpstreamRoute {
    proxy: Intercept,
    server: Uri,
}

impl UpstreamRoute {
    /// Returns the route to a server, if the user's environment has a proxy for it.
    fn from_environment(scheme: &str, host: &Host, port: u16) -> Option<Self> {
        let server = format!("{scheme}://{host}:{port}").parse().ok()?;
        Some(Self { proxy: Matcher::from_env().intercept(&server)?, server })
    }

    async fn connect(self) -> Result<TcpStream, String> {
        let mut tunnel = Tunnel::new(self.proxy.uri().clone(), HttpConnector::new());
        if let Some(login) = self.proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        let connected = timeout(CONNECT_TIMEOUT, tunnel.call(self.server)).await;
        let connected = connected.map_err(|error| error.to_string())?;
        connected.map(TokioIo::into_inner).map_err(|error| describe_with_sources(&error))
    }
}

/// Connects to the first of the addresses that answers. The error is that of the last.
async fn connect_directly(addresses: &[SocketAddr]) -> Result<TcpStream, String> {
    let mut cause = String::new();
    for address in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => {
                socket.set_nodelay(true).map_err(|error| error.to_string())?;
                return Ok(socket);
            }
            Ok(Err(error)) => cause = error.to_string(),
            Err(_) => cause = "it timed out".to_owned(),
        }
    }
    Err(cause)
}

impl Gateway {
    /// Connects to a host if the policy allows both its name and its address.
    async fn connect(
        &self,
        host: &Host,
        port: u16,
        scheme: &str,
    ) -> Result<TcpStream, ErrorResponse> {
        let refuse = |refusal| Box::new(self.refuse(refusal));
        self.current_policy().check_host(host, port).map_err(refuse)?;

        // A failed lookup is no error yet. On a network that has a proxy, often only the proxy can resolve names, and
        // then its own rules decide which addresses may be reached.
        let lookup = resolve(host, port).await;
        let mut allowed = Vec::new();
        let mut first_refusal = None;
        for address in lookup.iter().flatten() {
            match self.current_policy().check_address(host, *address, port) {
                Ok(()) => allowed.push(SocketAddr::new(*address, port)),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }

        // An allowed private address is on this machine or its network. To a proxy it would mean another server.
        let has_private_address = allowed.iter().any(|address| !is_public(address.ip()));
        let upstream = if has_private_address {
            None
        } else {
            UpstreamRoute::from_environment(scheme, host, port)
        };
        // A direct connection needs one allowed address. A proxy may pick any, so then all must be allowed.
        if let Some(refusal) = first_refusal
            && (allowed.is_empty() || upstream.is_some())
        {
            return Err(refuse(refusal));
        }

        let connected = match (upstream, lookup) {
            (Some(route), _) => route.connect().await,
            (None, Ok(_)) => connect_directly(&allowed).await,
            (None, Err(error)) => Err(error.to_string()),
        };
        match connected {
            Ok(_) => self.reach.record_connection(),
            Err(_) => self.reach.record_unreachable(format!("{host}:{port}")),
        }
        connected.map_err(|cause| {
            error_response(StatusCode::BAD_GATEWAY, format!("cannot reach {host}:{port}: {cause}"))
        })
    }

    /// Forwards a connection on the sandbox's loopback to the same port of the user's machine, for any protocol.
    pub(super) async fn forward(&self, port: u16, stream: Stream) {
        let host = Host::Name("localhost".to_owned());
        if let Ok(socket) = self.connect(&host, port, "http").await {
            self.copy_both_ways(stream, socket, &host, port).await;
        }
    }

    /// Copies both ways between a client in the sandbox and the server at `host` and `port`.
    async fn copy_both_ways(
        &self,
        mut client: impl AsyncRead + AsyncWrite + Unpin,
        mut server: TcpStream,
        host: &Host,
        port: u16,
    ) {
        let copied = if self.is_model_api_with_budget(host, port) {
            self.copy_within_budget(client, server).await
        } else {
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        };
        if let Err(error) = copied {
            tracing::debug!(%error, port, "a connection of the sandbox's was cut");
        }
    }

    /// Answers a `CONNECT` request.
    pub(super) async fn tunnel(
        self: Arc<Self>,
        request: Request<Incoming>,
        mut stopped: watch::Receiver<()>,
    ) -> Response<Body> {
        let (host, port) = match destination(request.uri(), None) {
            Ok(destination) => destination,
            Err(response) => return *response,
        };
        let socket = match self.connect(&host, port, "https").await {
            Ok(socket) => socket,
            Err(response) => return *response,
        };
        let copy = async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                self.copy_both_ways(TokioIo::new(client), socket, &host, port).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! { _ = copy => {}, _ = stopped.changed() => {} }
        });
        Response::default()
    }

    /// Passes on a plain `http://` request.
    pub(super) async fn proxy_http(&self, request: Request<Incoming>) -> Response<Body> {
        self.try_proxy_http(request).await.unwrap_or_else(|response| *response)
    }

    async fn try_proxy_http(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, ErrorResponse> {
        if request.uri().scheme_str() != Some("http") {
            return Err(error_response(
                StatusCode::BAD_REQUEST,
                "use CONNECT for anything but http://",
            ));
        }
        let (host, port) = destination(request.uri(), Some(80))?;
        if self.is_model_api_with_budget(&host, port) {
            self.check_budget()
                .await
                .map_err(|error| error_response(StatusCode::PAYMENT_REQUIRED, error))?;
        }
        let socket = self.connect(&host, port, "http").await?;
        let broken = |error: hyper::Error| {
            error_response(
                StatusCode::BAD_GATEWAY,
                format!("{host}:{port}: {}", describe_with_sources(&error)),
            )
        };
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(broken)?;
        tokio::spawn(connection);
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        strip_hop_headers(request.headers_mut());
        // The client's own header could name another site at the same address.
        let authority = if port == 80 { host.to_string() } else { format!("{host}:{port}") };
        request.headers_mut().insert(
            HOST,
            HeaderValue::try_from(authority)
                .map_err(|error| error_response(StatusCode::BAD_REQUEST, error))?,
        );
        let mut response = sender.send_request(request).await.map_err(broken)?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}
