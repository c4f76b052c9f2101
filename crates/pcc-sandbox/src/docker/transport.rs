//! Connections to an engine on another machine: through `ssh`, as the Docker CLI makes them, or over TLS.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use bollard::errors::Error as ApiError;
use bollard::{API_DEFAULT_VERSION, BollardRequest};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use pcc_core::error::{Context, Error, Result, causes};
use pcc_core::process::Process;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use url::Url;

const TLS_PORT: u16 = 2376;
/// sshd refuses logins when more than ten are under way.
static LOGINS: Semaphore = Semaphore::const_new(6);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

enum Route {
    Ssh(Vec<String>),
    Tls(TlsConnector, String, u16),
}

type Sender = SendRequest<<BollardRequest as Parts>::Body>;

/// Names the type of bollard's request bodies, which it does not export.
trait Parts {
    type Body;
}
impl<B> Parts for hyper::Request<B> {
    type Body = B;
}

struct Transport {
    route: Route,
    /// Kept for the next request, since a login is slow.
    connections: Mutex<Vec<Sender>>,
}

pub fn over_ssh(url: &Url, seconds: u64) -> Result<Result<bollard::Docker, ApiError>> {
    Ok(client(Route::Ssh(ssh_arguments(url)?), seconds))
}

fn ssh_arguments(url: &Url) -> Result<Vec<String>> {
    let host =
        url.host_str().map(|it| it.trim_matches(['[', ']'])).filter(|_| url.password().is_none());
    let host = host.ok_or_else(|| {
        Error::usage("the engine's ssh address needs a host, and can hold no password")
            .hint("give ssh://USER@HOST")
    })?;
    // Nobody may be there to answer a prompt.
    let mut args = Vec::from(
        ["-T", "-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=15"]
            .map(str::to_owned),
    );
    args.extend(Some(url.username()).filter(|it| !it.is_empty()).map(|user| format!("-l{user}")));
    args.extend(url.port().map(|port| format!("-p{port}")));
    args.extend(["--", host, "docker"].map(str::to_owned));
    // The far end gives these to a shell.
    let socket =
        Some(url.path()).filter(|path| path.len() > 1).map(|path| format!("--host=unix://{path}"));
    args.extend(socket.and_then(|it| Some(shlex::try_quote(&it).ok()?.into_owned())));
    Ok([args, vec!["system".to_owned(), "dial-stdio".to_owned()]].concat())
}

/// Trusts `ca.pem` alone, and shows `cert.pem` if there is one.
pub fn over_tls(
    url: &Url,
    certificates: &Path,
    seconds: u64,
) -> Result<Result<bollard::Docker, ApiError>> {
    let configure = || {
        let chain = |name| {
            let path = certificates.join(name);
            CertificateDer::pem_file_iter(&path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .on_path("read", &path)
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(chain("ca.pem")?);
        let builder =
            ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().context("cannot set up TLS")?;
        let builder = builder.with_root_certificates(roots);
        let key = certificates.join("key.pem");
        if !key.exists() {
            return Ok(builder.with_no_client_auth());
        }
        builder
            .with_client_auth_cert(
                chain("cert.pem")?,
                PrivateKeyDer::from_pem_file(&key).on_path("read", &key)?,
            )
            .on_path("use", &key)
    };
    let config = configure().map_err(|it: Error| {
        it.hint("point DOCKER_CERT_PATH at the engine's ca.pem, cert.pem and key.pem")
    })?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    Ok(client(Route::Tls(Arc::new(config).into(), host, url.port().unwrap_or(TLS_PORT)), seconds))
}

fn client(route: Route, seconds: u64) -> Result<bollard::Docker, ApiError> {
    let transport = Arc::new(Transport { route, connections: Mutex::default() });
    let send = move |request| {
        let transport = transport.clone();
        async move {
            transport
                .send(request)
                .await
                .map_err(|it| ApiError::DockerStreamError { error: it.message })
        }
    };
    bollard::Docker::connect_with_custom_transport(
        send,
        Some("http://docker"),
        seconds,
        API_DEFAULT_VERSION,
    )
}

impl Transport {
    async fn send(&self, mut request: BollardRequest) -> Result<hyper::Response<Incoming>> {
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        request
            .headers_mut()
            .insert(hyper::header::HOST, hyper::header::HeaderValue::from_static("docker"));
        let idle = {
            let mut all = self.connections.lock().await;
            all.retain(|it| !it.is_closed());
            all.iter().position(Sender::is_ready).map(|at| all.swap_remove(at))
        };
        let (mut sender, complaint, _login) = match idle {
            Some(sender) => (sender, None, None),
            None => {
                let login = LOGINS.acquire().await.ok();
                let (socket, complaint) = self.route.open().await?;
                let (sender, connection) =
                    handshake(TokioIo::new(socket)).await.context("cannot talk to the engine")?;
                tokio::spawn(connection.with_upgrades());
                (sender, complaint, login)
            }
        };
        match sender.send_request(request).await {
            Ok(response) => {
                self.connections.lock().await.push(sender);
                Ok(response)
            }
            Err(error) => {
                drop(sender);
                let said = if let Some(complaint) = complaint {
                    complaint.await.unwrap_or_default()
                } else {
                    String::new()
                };
                Err(Error::environment(if said.is_empty() { causes(&error) } else { said }))
            }
        }
    }
}

impl Route {
    /// With what `ssh` has to say once it ends.
    async fn open(&self) -> Result<(Box<dyn Socket>, Option<oneshot::Receiver<String>>)> {
        match self {
            Self::Tls(connector, host, port) => {
                let connect = async {
                    let socket = tokio::net::TcpStream::connect((host.as_str(), *port)).await?;
                    socket.set_nodelay(true)?;
                    connector
                        .connect(
                            ServerName::try_from(host.clone()).map_err(io::Error::other)?,
                            socket,
                        )
                        .await
                };
                Ok((Box::new(connect.await.context("cannot connect")?), None))
            }
            Self::Ssh(args) => {
                let pair = || {
                    let (ours, theirs) = tokio::net::UnixStream::pair()?;
                    let theirs = theirs.into_std()?;
                    theirs.set_nonblocking(false)?;
                    io::Result::Ok((
                        ours,
                        OwnedFd::from(theirs.try_clone()?),
                        OwnedFd::from(theirs),
                    ))
                };
                let (ours, stdin, stdout) = pair().context("cannot make a socket")?;
                let child =
                    Process::new("ssh").args(args).stdin(stdin).spawn(stdout, Stdio::piped())?;
                let (tell, complaint) = oneshot::channel();
                // It ends when our socket closes.
                std::thread::spawn(move || {
                    let said = child.wait_with_output().map(|it| it.stderr).unwrap_or_default();
                    tell.send(pcc_core::terminal::excerpt(
                        String::from_utf8_lossy(&said).trim(),
                        400,
                    ))
                });
                Ok((Box::new(ours), Some(complaint)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_an_ssh_address_becomes_an_option_or_a_command() {
        let args =
            ssh_arguments(&"ssh://me@-oProxyCommand=x:2222/run/a;b.sock".parse().unwrap()).unwrap();
        let expected = [
            "-lme",
            "-p2222",
            "--",
            "-oProxyCommand=x",
            "docker",
            "'--host=unix:///run/a;b.sock'",
            "system",
            "dial-stdio",
        ];
        assert_eq!(args[4..], expected);
    }
}
