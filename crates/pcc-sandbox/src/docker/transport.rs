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
use pcc_core::error::{Context, Error, OrLog, Result, describe_with_sources};
use pcc_core::process::Process;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use url::Url;

const TLS_PORT: u16 = 2376;
/// Limits how many logins are under way at once, since sshd refuses more than ten.
static CONCURRENT_LOGINS: Semaphore = Semaphore::const_new(6);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// How a new connection to the engine is made.
enum Route {
    /// The arguments for `ssh`.
    Ssh(Vec<String>),
    Tls {
        connector: TlsConnector,
        host: String,
        port: u16,
    },
}

type Sender = SendRequest<<BollardRequest as HasBody>::Body>;

/// Names the type of bollard's request bodies, which it does not export.
trait HasBody {
    type Body;
}
impl<B> HasBody for hyper::Request<B> {
    type Body = B;
}

struct Transport {
    route: Route,
    /// The open connections, which are kept for later requests because a login is slow.
    connections: Mutex<Vec<Sender>>,
}

pub fn over_ssh(url: &Url, timeout_seconds: u64) -> Result<Result<bollard::Docker, ApiError>> {
    Ok(client(Route::Ssh(ssh_arguments(url)?), timeout_seconds))
}

fn ssh_arguments(url: &Url) -> Result<Vec<String>> {
    let host = url.host_str().unwrap_or_default();
    if host.is_empty() || url.password().is_some() {
        return Err(Error::usage(
            "the engine's ssh address needs a host, and can hold no password",
        )
        .hint("give ssh://USER@HOST"));
    }

    // Batch mode is on because nobody may be there to answer a prompt.
    let mut args = Vec::from(
        ["-T", "-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=15"]
            .map(str::to_owned),
    );
    if !url.username().is_empty() {
        args.push(format!("-l{}", url.username()));
    }
    if let Some(port) = url.port() {
        args.push(format!("-p{port}"));
    }

    args.extend(["--", host.trim_matches(['[', ']']), "docker"].map(str::to_owned));
    // The other machine gives the command to a shell, so the socket's path is quoted.
    if url.path().len() > 1
        && let Ok(socket) = shlex::try_quote(&format!("--host=unix://{}", url.path()))
    {
        args.push(socket.into_owned());
    }
    args.extend(["system", "dial-stdio"].map(str::to_owned));
    Ok(args)
}

/// Creates a client that trusts only `ca.pem`, and presents `cert.pem` if there is a `key.pem`.
pub fn over_tls(
    url: &Url,
    certificates: &Path,
    timeout_seconds: u64,
) -> Result<Result<bollard::Docker, ApiError>> {
    let configure = || {
        let read_certificates = |name| {
            let path = certificates.join(name);
            CertificateDer::pem_file_iter(&path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .on_path("read", &path)
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(read_certificates("ca.pem")?);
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
                read_certificates("cert.pem")?,
                PrivateKeyDer::from_pem_file(&key).on_path("read", &key)?,
            )
            .on_path("use", &key)
    };
    let config = configure().map_err(|error: Error| {
        error.hint("point DOCKER_CERT_PATH at the engine's ca.pem, cert.pem and key.pem")
    })?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = url.port().unwrap_or(TLS_PORT);
    Ok(client(Route::Tls { connector: Arc::new(config).into(), host, port }, timeout_seconds))
}

fn client(route: Route, timeout_seconds: u64) -> Result<bollard::Docker, ApiError> {
    let transport = Arc::new(Transport { route, connections: Mutex::default() });
    let send = move |request| {
        let transport = transport.clone();
        async move {
            transport
                .send(request)
                .await
                .map_err(|error| ApiError::DockerStreamError { error: error.message })
        }
    };
    bollard::Docker::connect_with_custom_transport(
        send,
        Some("http://docker"),
        timeout_seconds,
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
            let mut connections = self.connections.lock().await;
            connections.retain(|sender| !sender.is_closed());
            connections
                .iter()
                .position(Sender::is_ready)
                .map(|index| connections.swap_remove(index))
        };
        let (mut sender, ssh_stderr, _login) = match idle {
            Some(sender) => (sender, None, None),
            None => {
                let login =
                    CONCURRENT_LOGINS.acquire().await.or_log("cannot limit the number of logins");
                let (socket, ssh_stderr) = self.route.open().await?;
                let (sender, connection) =
                    handshake(TokioIo::new(socket)).await.context("cannot talk to the engine")?;
                tokio::spawn(connection.with_upgrades());
                (sender, ssh_stderr, login)
            }
        };

        match sender.send_request(request).await {
            Ok(response) => {
                self.connections.lock().await.push(sender);
                Ok(response)
            }
            Err(error) => {
                drop(sender);
                let stderr = if let Some(ssh_stderr) = ssh_stderr {
                    ssh_stderr.await.unwrap_or_default()
                } else {
                    String::new()
                };
                Err(Error::environment(if stderr.is_empty() {
                    describe_with_sources(&error)
                } else {
                    stderr
                }))
            }
        }
    }
}

impl Route {
    /// Opens a connection. For `ssh` it also returns a receiver of that program's stderr, which arrives once it has
    /// ended.
    async fn open(&self) -> Result<(Box<dyn Socket>, Option<oneshot::Receiver<String>>)> {
        match self {
            Self::Tls { connector, host, port } => {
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
                let (sender, ssh_stderr) = oneshot::channel();
                // `ssh` ends when this end of the socket closes.
                std::thread::spawn(move || {
                    let stderr =
                        child.wait_with_output().map(|output| output.stderr).unwrap_or_default();
                    sender.send(pcc_core::terminal::excerpt(
                        String::from_utf8_lossy(&stderr).trim(),
                        400,
                    ))
                });
                Ok((Box::new(ours), Some(ssh_stderr)))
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
