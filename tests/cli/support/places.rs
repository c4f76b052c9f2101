//! Starts the service that a remote provider talks to: the real Kubernetes cluster, the real Docker
//! engine, or a fake of a vendor's API from `tests/stand_ins`. git-pcc reaches each service through
//! a proxy on loopback, so that a test can cut the connection.
//!
//! The providers' contract tests and the benchmarks include this file too.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use serde_json::Value;

pub use super::needs::project_file;
use super::needs::{self, clean_command, ignore_failure, need};

/// The made-up API key that the fake vendors accept.
pub const VENDOR_KEY: &str = "made-up-vendor-key-0123456789";
/// The Docker image that `scripts/test-image` builds.
pub const IMAGE: &str = "git-pcc-test:1";

/// A server process that prints one line when it is ready, and exits when its stdin closes.
pub struct ServerProcess {
    child: Child,
    /// The line that it printed, which names its address.
    pub ready_line: String,
}

impl ServerProcess {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let ready_line = line.unwrap_or_else(|| panic!("{command:?} ended at once")).unwrap();
        Self { child, ready_line }
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // `wait` closes its stdin first.
        self.child.wait().unwrap();
    }
}

/// A TCP proxy on loopback whose connections a test can cut.
#[derive(Clone, Default)]
pub struct TcpProxy {
    pub port: u16,
    /// The sockets of the open connections.
    open: Arc<Mutex<Vec<TcpStream>>>,
    /// While this is set, new connections are closed at once.
    pub is_down: Arc<AtomicBool>,
}

impl TcpProxy {
    /// Starts a proxy on a free port, which forwards to `target_port`.
    fn start(target_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let shared = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.is_down.load(SeqCst) {
                    continue;
                }
                let Ok(server) = TcpStream::connect(("127.0.0.1", target_port)) else { continue };
                shared.forward(&client, &server);
                shared.forward(&server, &client);
            }
        });
        proxy
    }

    /// Copies one direction of a connection on a new thread.
    fn forward(&self, from: &TcpStream, to: &TcpStream) {
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        to.set_nodelay(true).unwrap();
        self.open.lock().unwrap().push(to.try_clone().unwrap());

        let open = self.open.clone();
        thread::spawn(move || {
            let addresses =
                |socket: &TcpStream| socket.local_addr().ok().zip(socket.peer_addr().ok());
            ignore_failure(io::copy(&mut from, &mut to), "tests cut connections on purpose");
            let finished = addresses(&to);
            ignore_failure(to.shutdown(Shutdown::Write), "the peer may have closed it");
            let mut open = open.lock().unwrap();
            open.retain(|socket| socket.peer_addr().is_ok() && addresses(socket) != finished);
        });
    }

    /// Closes every open connection. New ones still work, unless the proxy `is_down`.
    pub fn cut(&self) {
        for socket in self.open.lock().unwrap().drain(..) {
            ignore_failure(socket.shutdown(Shutdown::Both), "the peer may have closed it");
        }
    }
}

/// The running service of one remote provider.
pub struct ProviderService {
    /// The provider's name, such as `e2b`.
    pub name: &'static str,
    /// A scratch folder for the kubeconfig, the certificates or the fake vendor's files.
    pub folder: tempfile::TempDir,
    /// The proxy through which git-pcc reaches the service.
    pub proxy: TcpProxy,
    /// The service's own port, behind the proxy.
    port: u16,
    _server: Option<ServerProcess>,
}

impl ProviderService {
    /// Starts the service of this provider, or returns `None` if the machine cannot run it.
    pub fn start(name: &'static str) -> Option<Self> {
        let folder = tempfile::Builder::new().prefix("pcc-place-").tempdir().unwrap();
        let (port, server) = match name {
            "docker-pool" if needs::provider("docker") => (0, None),
            "docker-pool" => return None,
            "docker-remote" => start_tls_engine(folder.path())?,
            "kubernetes" => (port_on_line(&kubeconfig()?, "server: "), None),
            _ => start_fake_vendor(name, folder.path())?,
        };
        let proxy = TcpProxy::start(port);
        if name == "kubernetes" {
            let text = kubeconfig()?
                .replace(&format!("127.0.0.1:{port}"), &format!("127.0.0.1:{}", proxy.port));
            fs::write(folder.path().join("kubeconfig"), text).unwrap();
        }
        let service = Self { name, folder, proxy, port, _server: server };
        if name == "daytona" {
            // The API tells clients where its toolboxes are, so it must know the proxy's address.
            service.control("POST", "front", serde_json::json!({ "url": service.url() }));
        }
        Some(service)
    }

    /// Labels a repository's Docker pool, whose containers outlive their runs, so that they are
    /// removed when this service is dropped. `records` is the repository's folder of sandbox
    /// records.
    pub fn label_pool(&self, records: &Path) {
        if self.name == "docker-pool" {
            fs::create_dir_all(records).unwrap();
            let label = serde_json::json!({ "text": self.label(), "place": records });
            fs::write(records.join("site"), label.to_string()).unwrap();
        }
    }

    fn label(&self) -> &str {
        self.folder.path().file_name().unwrap().to_str().unwrap()
    }

    /// Returns the address of the proxy.
    pub fn url(&self) -> String {
        let scheme = if self.name == "docker-remote" { "tcp" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.proxy.port)
    }

    /// Returns the environment variables with which git-pcc finds this service.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let url = self.url();
        let folder = self.folder.path().to_str().unwrap();
        let kubeconfig = format!("{folder}/kubeconfig");
        let variables: &[(&'static str, &str)] = match self.name {
            "docker-pool" => &[("PCC_DOCKER_IMAGE", "host"), ("PCC_DOCKER_POOL_IDLE", "4s")],
            "docker-remote" => &[
                ("PCC_DOCKER_HOST", &url),
                ("DOCKER_TLS_VERIFY", "1"),
                ("DOCKER_CERT_PATH", folder),
                ("PCC_DOCKER_IMAGE", IMAGE),
            ],
            // The test cluster enforces no NetworkPolicy.
            "kubernetes" => &[
                ("KUBECONFIG", &kubeconfig),
                ("PCC_KUBERNETES_IMAGE", IMAGE),
                ("PCC_KUBERNETES_PROBE", "none"),
                ("PCC_SANDBOX_MEMORY", "1g"),
            ],
            "e2b" => {
                &[("E2B_API_URL", &url), ("E2B_SANDBOX_URL", &url), ("E2B_API_KEY", VENDOR_KEY)]
            }
            "daytona" => &[("DAYTONA_V2_API_URL", &url), ("DAYTONA_API_KEY", VENDOR_KEY)],
            _ => &[("PCC_CLOUDFLARE_URL", &url), ("CLOUDFLARE_SANDBOX_API_KEY", VENDOR_KEY)],
        };
        variables.iter().map(|(name, value)| (*name, value.to_string())).collect()
    }

    /// Calls one of a fake vendor's routes under `/_test/`, bypassing the proxy, and returns its
    /// JSON.
    pub fn control(&self, method: &str, route: &str, body: Value) -> Value {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let body = if method == "POST" { body.to_string() } else { String::new() };
        let head = format!(
            "{method} /_test/{route} HTTP/1.0\r\nhost: test\r\ncontent-type: application/json\r\nconnection: close"
        );
        socket
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .unwrap();

        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply["HTTP/1.1 ".len()..].starts_with('2'), "{reply}");
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap_or_default()
    }
}

impl Drop for ProviderService {
    fn drop(&mut self) {
        if self.name == "docker-pool" {
            let filter = format!("--filter=label=git-pcc.pool={}", self.label());
            let ids = clean_command("docker").args(["ps", "-aq", &filter]).output().unwrap().stdout;
            for id in String::from_utf8_lossy(&ids).lines() {
                clean_command("docker").args(["rm", "-fv", id]).output().unwrap();
            }
        }
    }
}

/// Returns the port at the end of the first line that contains `marker`.
fn port_on_line(text: &str, marker: &str) -> u16 {
    let line = text.lines().find(|line| line.contains(marker)).unwrap();
    let after_colon = line.rsplit(':').next().unwrap();
    after_colon.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap()
}

/// Returns the text of the test cluster's kubeconfig, or `None` if the cluster is not running.
fn kubeconfig() -> Option<String> {
    needs::provide("cluster");
    let text = fs::read_to_string(project_file("target/test-tools/cluster/kubeconfig")).ok();
    let is_up = text.as_ref().is_some_and(|text| {
        TcpStream::connect(("127.0.0.1", port_on_line(text, "server: "))).is_ok()
    });
    if need(is_up, "the cluster that `scripts/cluster start` runs") { text } else { None }
}

/// Starts the fake API of E2B, Daytona or Cloudflare, and returns its port and its process.
fn start_fake_vendor(name: &str, folder: &Path) -> Option<(u16, Option<ServerProcess>)> {
    let mut command = clean_command(if name == "cloudflare" { "node" } else { "python3" });
    if name == "cloudflare" {
        if !needs::from_setup("node-ws", || Path::new("/usr/share/nodejs/ws").exists()) {
            return None;
        }
        command.arg(project_file("tests/stand_ins/cloudflare/serve.mjs"));
    } else {
        needs::provide("python3");
        command.arg("-B").arg(project_file("tests/stand_ins/serve.py")).arg(name);
    }
    if !need(cfg!(target_os = "linux"), "Linux") || !needs::provider("native") {
        return None;
    }

    let server = ServerProcess::start(command.args(["--key", VENDOR_KEY, "--dir"]).arg(folder));
    Some((port_on_line(&server.ready_line, "url"), Some(server)))
}

/// Returns whether Docker runs and has [`IMAGE`], reporting as [`need`] does.
pub fn has_test_image() -> bool {
    let exists = || {
        clean_command("docker").args(["image", "inspect", IMAGE]).output().unwrap().status.success()
    };
    needs::provider("docker") && needs::from_setup("image", exists)
}

/// Puts the real Docker engine behind a TLS proxy that requires a client certificate. Returns the
/// proxy's port and its process.
fn start_tls_engine(folder: &Path) -> Option<(u16, Option<ServerProcess>)> {
    if !has_test_image() {
        return None;
    }
    needs::provide("python3");
    needs::provide("openssl");
    let server = ServerProcess::start(
        clean_command("python3")
            .arg("-B")
            .arg(project_file("tests/stand_ins/tls_engine.py"))
            .arg(folder),
    );
    Some((server.ready_line.parse().unwrap(), Some(server)))
}
