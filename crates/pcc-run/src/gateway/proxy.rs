//! Connects a sandbox to allowed hosts. It connects to the very address that it checked, so a name
//! that changes its answer gains nothing.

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
type Refusal = Box<Response<Body>>;

fn failure(status: StatusCode, text: impl std::fmt::Display) -> Refusal {
    Box::new(reply(status, "text/plain", format!("git-pcc: {text}\n")))
}

pub(super) fn destination(uri: &Uri, default_port: Option<u16>) -> Result<(Host, u16), Refusal> {
    let found = uri
        .host()
        .and_then(Host::parse)
        .zip(uri.port_u16().or(default_port).filter(|port| *port != 0));
    found.ok_or_else(|| failure(StatusCode::BAD_REQUEST, "that is not a host and port"))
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

/// Connects through the user's own proxy, for a host that reaches the internet only that way.
async fn connect_through_proxy(proxy: Intercept, to: Uri) -> Result<TcpStream, String> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    let connected =
        timeout(CONNECT_TIMEOUT, tunnel.call(to)).await.map_err(|error| error.to_string())?;
    connected.map(TokioIo::into_inner).map_err(|error| describe_with_sources(&error))
}

impl Gateway {
    /// Connects to a host if the policy allows both its name and its address.
    async fn connect(&self, host: &Host, port: u16, scheme: &str) -> Result<TcpStream, Refusal> {
        let refuse = |refusal| Box::new(self.refuse(refusal));
        let unreachable = |cause: String| {
            failure(StatusCode::BAD_GATEWAY, format!("cannot reach {host}:{port}: {cause}"))
        };
        self.current_policy().check_host(host, port).map_err(refuse)?;
        let resolved = resolve(host, port).await;
        let mut allowed = Vec::new();
        let mut refusal = None;
        for address in resolved.iter().flatten() {
            match self.current_policy().check_address(host, *address, port) {
                Ok(()) => allowed.push(SocketAddr::new(*address, port)),
                Err(found) => refusal = refusal.or(Some(found)),
            }
        }
        let uri = format!("{scheme}://{host}:{port}").parse::<Uri>().ok();
        let proxy =
            uri.and_then(|uri| Matcher::from_env().intercept(&uri).map(|proxy| (proxy, uri)));
        let are_all_public = allowed.iter().all(|address| is_public(address.ip()));
        let proxy = if are_all_public { proxy } else { None };
        // The user's proxy picks the address itself, so then every address must be allowed.
        if let Some(refusal) = refusal
            && (allowed.is_empty() || proxy.is_some())
        {
            return Err(refuse(refusal));
        }
        if let Some((proxy, uri)) = proxy {
            return connect_through_proxy(proxy, uri).await.map_err(unreachable);
        }
        let mut cause = resolved.err().map(|error| error.to_string()).unwrap_or_default();
        for address in allowed {
            match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(socket)) => {
                    return socket
                        .set_nodelay(true)
                        .map(|()| socket)
                        .map_err(|error| unreachable(error.to_string()));
                }
                Ok(Err(error)) => cause = error.to_string(),
                Err(_) => cause = "it timed out".to_owned(),
            }
        }
        Err(unreachable(cause))
    }

    /// Forwards a connection on the sandbox's loopback to the same port of the host, for any protocol.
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
        let copied = if self.is_budgeted(host, port) {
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
            Err(refusal) => return *refusal,
        };
        let socket = match self.connect(&host, port, "https").await {
            Ok(socket) => socket,
            Err(refusal) => return *refusal,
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
        self.try_proxy_http(request).await.unwrap_or_else(|refusal| *refusal)
    }

    async fn try_proxy_http(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        if request.uri().scheme_str() != Some("http") {
            return Err(failure(StatusCode::BAD_REQUEST, "use CONNECT for anything but http://"));
        }
        let (host, port) = destination(request.uri(), Some(80))?;
        if self.is_budgeted(&host, port) {
            self.check_budget()
                .await
                .map_err(|error| failure(StatusCode::PAYMENT_REQUIRED, error))?;
        }
        let socket = self.connect(&host, port, "http").await?;
        let broken = |error: hyper::Error| {
            failure(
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
                .map_err(|error| failure(StatusCode::BAD_REQUEST, error))?,
        );
        let mut response = sender.send_request(request).await.map_err(broken)?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}
