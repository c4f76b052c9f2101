//! The part of the `native` provider that is the same on Linux and on macOS.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net;
use std::process::Stdio;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::{Process, blocking};
use pcc_core::sandbox_options::Options;
use pcc_core::{RunId, units};
use tokio::net::UnixStream;

use crate::channel::Channel;
use crate::exec::Exec;
use crate::provider::{Health, Layout, Metrics, Provider, RepoScope, Spec};
use crate::socket_address::SocketAddress;
use crate::storage::Storage;

#[cfg(target_os = "linux")]
use super::bubblewrap as system;
use super::monitor;
#[cfg(target_os = "macos")]
use super::seatbelt as system;
use crate::files::remove_if_present;

pub(super) const SOCKET_FILE: &str = "native.sock";
const PID_FILE: &str = "native.pid";
const LOG_FILE: &str = "native.log";
const OUT_OF_MEMORY_FILE: &str = "native.oom";

/// How long a sandbox may take to exit after its supervisor has died.
const ORPHAN_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Native {
    scope: RepoScope,
    options: Options,
}

/// The command that starts a sandbox.
pub(super) struct Launch {
    pub process: Process,
    pub stdout: Stdio,
}

impl Native {
    pub fn new(scope: RepoScope, options: Options) -> Self {
        Self { scope, options }
    }

    fn storage(&self, id: &RunId) -> Storage {
        Storage::new(&self.scope, id)
    }

    async fn connect_socket(&self, id: &RunId) -> io::Result<UnixStream> {
        let address = SocketAddress::new(&self.storage(id).path(SOCKET_FILE))?;
        UnixStream::connect(&address.path).await
    }

    async fn is_listening(&self, id: &RunId) -> bool {
        match self.connect_socket(id).await {
            Ok(_) => true,
            // A full queue of connections means that the first process is alive but stopped.
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    /// Returns the id of the sandbox's first process, if that is running. The file is locked until the process has
    /// been reaped, so the id cannot have passed to another process.
    fn running_pid(&self, id: &RunId) -> Option<u32> {
        let file = File::open(self.storage(id).path(PID_FILE)).ok()?;
        let is_unlocked = file.try_lock_shared().is_ok();
        if is_unlocked {
            return None;
        }
        io::read_to_string(file).ok()?.parse().ok()
    }
}

#[async_trait]
impl Provider for Native {
    fn kind(&self) -> ProviderKind {
        ProviderKind::Native
    }

    fn describe(&self) -> String {
        format!("{}, {} of memory", system::TITLE, units::format_size(self.options.memory))
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        blocking(system::probe).await?;
        if self.options.cpus.is_some() {
            self.scope.events.note(
                "the native provider does not limit CPUs; use --provider docker for that"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn lacks_agent(&self) -> bool {
        self.options.agent.is_none()
    }

    fn layout(&self, spec: &Spec) -> Layout {
        system::layout(&self.scope, spec)
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let storage = self.storage(&spec.id);
        let Launch { process, stdout } =
            system::launch(&self.scope, &self.options, &storage, spec)?;
        let socket_path = storage.path(SOCKET_FILE);
        let pid_path = storage.path(PID_FILE);
        let log_path = storage.path(LOG_FILE);
        remove_if_present(&socket_path);
        remove_if_present(&pid_path);

        let address = SocketAddress::new(&socket_path).on_path("listen at", &socket_path)?;
        let listener = net::UnixListener::bind(&address.path).on_path("listen at", &socket_path)?;
        let lifeline =
            net::UnixStream::connect(&address.path).on_path("listen at", &socket_path)?;
        let process = process.stdin(OwnedFd::from(listener)).detached();

        let log = File::create(&log_path).on_path("create", &log_path)?;
        let mut pid_file = File::create(&pid_path).on_path("create", &pid_path)?;
        pid_file.lock().on_path("create", &pid_path)?;
        let limits = monitor::Limits {
            memory: self.options.memory,
            pids: self.options.pids,
            out_of_memory_marker: storage.path(OUT_OF_MEMORY_FILE),
        };

        // The sandbox dies with the thread that starts it, so that thread stays and enforces the limits.
        let (started_sender, started) = tokio::sync::oneshot::channel();
        let report_start = |result| {
            if started_sender.send(result).is_err() {
                tracing::debug!("nobody waits for the sandbox any more");
            }
        };
        std::thread::spawn(move || match process.spawn(stdout, log) {
            Ok(child) => {
                report_start(
                    write!(pid_file, "{}", child.id()).context("cannot record the sandbox"),
                );
                monitor::enforce_limits(child, &limits);
                drop(pid_file);
                drop(lifeline);
            }
            Err(error) => report_start(Err(error)),
        });
        started.await.context("the sandbox did not start")?
    }

    async fn connect(&self, id: &RunId) -> Result<Channel> {
        let channel = async {
            let (input, output) =
                self.connect_socket(id).await.context("the sandbox is not running")?.into_split();
            Channel::open(input, output).await
        };
        channel.await.map_err(|error| {
            let mut log = String::new();
            File::open(self.storage(id).path(LOG_FILE))
                .and_then(|file| file.take(2000).read_to_string(&mut log))
                .or_trace("cannot read the sandbox's log");
            if log.is_empty() {
                error
            } else {
                Error::environment(format!("{error}: {}", log.trim()))
            }
        })
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        Ok(self.connect(id).await?.into_exec(argv))
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        Ok(if self.is_listening(id).await {
            Health::Healthy
        } else if self.storage(id).path(SOCKET_FILE).exists() {
            Health::Stopped
        } else {
            Health::Gone
        })
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        self.storage(id).path(OUT_OF_MEMORY_FILE).exists()
    }

    async fn metrics(&self, id: &RunId) -> Result<Metrics> {
        let pid =
            self.running_pid(id).ok_or_else(|| Error::environment("the sandbox is not running"))?;
        blocking(move || monitor::measure(pid, Duration::from_millis(250))).await
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        let dirs = fs::read_dir(&self.scope.runs_dir).into_iter().flatten().flatten();
        let with_socket = dirs.filter(|dir| dir.path().join(SOCKET_FILE).exists());
        Ok(with_socket.filter_map(|dir| RunId::parse(dir.file_name().to_str()?).ok()).collect())
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        if let Some(pid) = self.running_pid(id) {
            blocking(move || monitor::kill_tree(pid)).await?;
        } else {
            // The supervisor has died, so the sandbox is about to exit by itself.
            let started = Instant::now();
            while self.is_listening(id).await {
                if started.elapsed() > ORPHAN_EXIT_TIMEOUT {
                    return Err(Error::environment("the sandbox outlives its supervisor"));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        #[cfg(target_os = "macos")]
        super::outside_workspace::OutsideWorkspace::of(&self.scope, id).move_back()?;
        remove_if_present(&self.storage(id).path(SOCKET_FILE));
        Ok(())
    }
}
