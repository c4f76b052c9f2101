//! Somewhere for a remote provider to run: the real cluster or engine, or a stand-in for a vendor. Tests reach each
//! through something of their own on loopback, which they can cut.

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
use super::needs::{self, need};

pub const VENDOR_KEY: &str = "made-up-vendor-key-0123456789";
/// What `scripts/test-image` makes.
pub const IMAGE: &str = "git-pcc-test:1";

/// With nothing of the user's but PATH and the engine's address.
pub fn tool(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "DOCKER_HOST"];
    command.env_clear().envs(kept.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// A program that prints a line when it is ready, and ends with its stdin.
pub struct Helper(Child, pub String);

impl Helper {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self(child, line.unwrap_or_else(|| panic!("{command:?} ended at once")).unwrap())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

/// Passes connections on to a port.
#[derive(Clone, Default)]
pub struct Bridge {
    pub port: u16,
    open: Arc<Mutex<Vec<TcpStream>>>,
    pub is_down: Arc<AtomicBool>,
}

impl Bridge {
    fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let bridge = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let own = bridge.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !own.is_down.load(SeqCst)) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let [mut from, mut to, kept] = [from, to, to].map(|it| it.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    own.open.lock().unwrap().push(kept);
                    let open = own.open.clone();
                    thread::spawn(move || {
                        let _ = io::copy(&mut from, &mut to);
                        let ends = to.local_addr().ok().zip(to.peer_addr().ok());
                        let _ = to.shutdown(Shutdown::Write);
                        open.lock().unwrap().retain(|it| {
                            it.peer_addr().is_ok()
                                && it.local_addr().ok().zip(it.peer_addr().ok()) != ends
                        });
                    });
                }
            }
        });
        bridge
    }

    pub fn cut(&self) {
        self.open
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

pub struct Place {
    pub name: &'static str,
    /// Holds the kubeconfig or the certificates.
    pub folder: tempfile::TempDir,
    /// In front of the cluster's API, the engine or the stand-in.
    pub bridge: Bridge,
    /// The stand-in's own.
    port: u16,
    _server: Option<Helper>,
}

impl Place {
    pub fn start(name: &'static str) -> Option<Self> {
        let folder = tempfile::Builder::new().prefix("pcc-place-").tempdir().unwrap();
        let (port, server) = match name {
            "docker-pool" => needs::provider("docker").then_some((0, None))?,
            "docker-remote" => tls_engine(folder.path())?,
            "kubernetes" => (last_number(&kubeconfig()?, "server: "), None),
            _ => stand_in(name, folder.path())?,
        };
        let bridge = Bridge::to(port);
        if name == "kubernetes" {
            let text = kubeconfig()?
                .replace(&format!("127.0.0.1:{port}"), &format!("127.0.0.1:{}", bridge.port));
            fs::write(folder.path().join("kubeconfig"), text).unwrap();
        }
        let place = Self { name, folder, bridge, port, _server: server };
        if name == "daytona" {
            // It names the address of its toolboxes itself.
            place.control("POST", "front", serde_json::json!({ "url": place.url() }));
        }
        Some(place)
    }

    /// Labels a repository's pool, whose containers outlive their runs, so that they can go with this place.
    pub fn claim(&self, records: &Path) {
        if self.name == "docker-pool" {
            fs::create_dir_all(records).unwrap();
            let label = serde_json::json!({ "text": self.label(), "place": records });
            fs::write(records.join("site"), label.to_string()).unwrap();
        }
    }

    fn label(&self) -> &str {
        self.folder.path().file_name().unwrap().to_str().unwrap()
    }

    pub fn url(&self) -> String {
        format!(
            "{}://127.0.0.1:{}",
            if self.name == "docker-remote" { "tcp" } else { "http" },
            self.bridge.port
        )
    }

    /// With which git-pcc finds it.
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

    /// One of a stand-in's routes under `/_test/`.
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
        assert!(reply[9..].starts_with('2'), "{reply}");
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap_or_default()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.name == "docker-pool" {
            let filter = format!("--filter=label=git-pcc.pool={}", self.label());
            let ids = tool("docker").args(["ps", "-aq", &filter]).output().unwrap().stdout;
            for id in String::from_utf8_lossy(&ids).lines() {
                tool("docker").args(["rm", "-fv", id]).output().unwrap();
            }
        }
    }
}

/// The port at the end of the line that has `mark`.
fn last_number(text: &str, mark: &str) -> u16 {
    let line = text.lines().find(|line| line.contains(mark)).unwrap();
    line.rsplit(':').next().unwrap().trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap()
}

fn kubeconfig() -> Option<String> {
    needs::provide("cluster");
    let text = fs::read_to_string(project_file("target/test-tools/cluster/kubeconfig")).ok();
    let is_up = text
        .as_ref()
        .is_some_and(|it| TcpStream::connect(("127.0.0.1", last_number(it, "server: "))).is_ok());
    need(is_up, "the cluster that `scripts/cluster start` runs").then_some(text)?
}

fn stand_in(name: &str, folder: &Path) -> Option<(u16, Option<Helper>)> {
    let mut command = tool(if name == "cloudflare" { "node" } else { "python3" });
    if name == "cloudflare" {
        needs::from_setup("node-ws", || Path::new("/usr/share/nodejs/ws").exists()).then_some(())?;
        command.arg(project_file("tests/stand_ins/cloudflare/serve.mjs"));
    } else {
        needs::provide("python3");
        command.arg("-B").arg(project_file("tests/stand_ins/serve.py")).arg(name);
    }
    (need(cfg!(target_os = "linux"), "Linux") && needs::provider("native")).then_some(())?;
    let server = Helper::start(command.args(["--key", VENDOR_KEY, "--dir"]).arg(folder));
    Some((last_number(&server.1, "url"), Some(server)))
}

pub fn has_the_image() -> bool {
    let is_there =
        || tool("docker").args(["image", "inspect", IMAGE]).output().unwrap().status.success();
    needs::provider("docker") && needs::from_setup("image", is_there)
}

/// The real engine behind TLS that asks for a client's certificate.
fn tls_engine(folder: &Path) -> Option<(u16, Option<Helper>)> {
    has_the_image().then_some(())?;
    needs::provide("python3");
    needs::provide("openssl");
    let server = Helper::start(
        tool("python3").arg("-B").arg(project_file("tests/stand_ins/tls_engine.py")).arg(folder),
    );
    Some((server.1.parse().unwrap(), Some(server)))
}
