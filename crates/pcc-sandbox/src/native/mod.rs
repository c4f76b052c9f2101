//! The `native` provider: the system's own sandbox around the user's own tools, with no engine or image.
//!
//! The sandbox's first process accepts connections on a socket that it inherits and cannot see, which is
//! how any git-pcc process reaches it. The first connection is its lifeline: when that closes, it exits.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod watch;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use pcc_core::ProviderKind;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{Process, blocking};
use pcc_core::{RunId, units};
use tokio::net::UnixStream;

use crate::address::Address;
use crate::storage::Storage;
use crate::{Channel, Exec, Health, Layout, Metrics, Options, Provider, RepoScope, Spec};

#[cfg(target_os = "linux")]
use bubblewrap as system;
#[cfg(target_os = "macos")]
use seatbelt as system;

const SOCKET: &str = "native.sock";
const PID: &str = "native.pid";
const ERRORS: &str = "native.log";
const OUT_OF_MEMORY: &str = "native.oom";

pub struct Native {
    site: RepoScope,
    options: Options,
}

/// The command that starts a sandbox, and what it takes as its stdout.
struct Launch(Process, Stdio);

impl Native {
    pub fn new(site: RepoScope, options: Options) -> Self {
        Self { site, options }
    }

    fn storage(&self, id: &RunId) -> Storage {
        Storage::new(&self.site, id)
    }

    async fn dial(&self, id: &RunId) -> io::Result<UnixStream> {
        let address = Address::of(&self.storage(id).path(SOCKET))?;
        UnixStream::connect(&address.path).await
    }

    async fn answers(&self, id: &RunId) -> bool {
        // A full queue means that it is alive but stopped.
        self.dial(id).await.err().is_none_or(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// The file is locked until the process has been reaped, so its id cannot be another's by now.
    fn living_pid(&self, id: &RunId) -> Option<u32> {
        let file = File::open(self.storage(id).path(PID)).ok()?;
        file.try_lock_shared().err()?;
        io::read_to_string(file).ok()?.parse().ok()
    }
}

#[async_trait]
impl Provider for Native {
    fn kind(&self) -> ProviderKind {
        ProviderKind::Native
    }

    fn describe(&self) -> String {
        format!("{}, {} of memory", system::TITLE, units::size(self.options.memory))
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        blocking(system::probe).await?;
        if self.options.cpus.is_some() {
            self.site.notes.note(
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
        system::layout(&self.storage(&spec.id), spec)
    }

    async fn create(&self, spec: &Spec) -> Result<()> {
        let storage = self.storage(&spec.id);
        let Launch(process, stdout) = system::launch(&self.site, &self.options, &storage, spec)?;
        let socket = storage.path(SOCKET);
        let errors = storage.path(ERRORS);
        let _ = [fs::remove_file(&socket), fs::remove_file(storage.path(PID))];
        let listen = || {
            let address = Address::of(&socket)?;
            io::Result::Ok((
                net::UnixListener::bind(&address.path)?,
                net::UnixStream::connect(&address.path)?,
            ))
        };
        let (listener, lifeline) = listen().on_path("listen at", &socket)?;
        let process = process.stdin(OwnedFd::from(listener)).detached();
        let errors = File::create(&errors).on_path("create", &errors)?;
        let pid_file = File::create(storage.path(PID)).and_then(|file| file.lock().map(|()| file));
        let mut pid_file = pid_file.on_path("create", &storage.path(PID))?;
        let limits = watch::Limits {
            memory: self.options.memory,
            pids: self.options.pids,
            mark: storage.path(OUT_OF_MEMORY),
        };

        // The sandbox dies with the thread that starts it, so that thread stays, and keeps watch.
        let (report, started) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || match process.spawn(stdout, errors) {
            Ok(child) => {
                let _ = report
                    .send(write!(pid_file, "{}", child.id()).context("cannot record the sandbox"));
                watch::until_exit(child, &limits);
                drop((pid_file, lifeline));
            }
            Err(error) => drop(report.send(Err(error))),
        });
        started.await.context("the sandbox did not start")?
    }

    async fn connect(&self, id: &RunId) -> Result<Channel> {
        let channel = async {
            let (input, output) =
                self.dial(id).await.context("the sandbox is not running")?.into_split();
            Channel::open(input, output).await
        };
        channel.await.map_err(|error| {
            let mut said = String::new();
            let _ = File::open(self.storage(id).path(ERRORS))
                .and_then(|log| log.take(2000).read_to_string(&mut said));
            if said.is_empty() {
                error
            } else {
                Error::environment(format!("{error}: {}", said.trim()))
            }
        })
    }

    async fn exec(&self, id: &RunId, argv: &[OsString]) -> Result<Exec> {
        Ok(self.connect(id).await?.into_exec(argv))
    }

    async fn health(&self, id: &RunId) -> Result<Health> {
        Ok(match self.answers(id).await {
            true => Health::Healthy,
            false if self.storage(id).path(SOCKET).exists() => Health::Stopped,
            false => Health::Gone,
        })
    }

    async fn ran_out_of_memory(&self, id: &RunId) -> bool {
        self.storage(id).path(OUT_OF_MEMORY).exists()
    }

    async fn metrics(&self, id: &RunId) -> Result<Metrics> {
        let pid =
            self.living_pid(id).ok_or_else(|| Error::environment("the sandbox is not running"))?;
        blocking(move || watch::measure(pid, Duration::from_millis(250))).await
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        let dirs = fs::read_dir(&self.site.runs_dir).into_iter().flatten().flatten();
        let with_socket = dirs.filter(|dir| dir.path().join(SOCKET).exists());
        Ok(with_socket.filter_map(|dir| RunId::parse(dir.file_name().to_str()?).ok()).collect())
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        if let Some(pid) = self.living_pid(id) {
            blocking(move || watch::kill_tree(pid)).await?;
        } else {
            // Its supervisor has died, and it is following.
            let mut waits = 0..500;
            while self.answers(id).await {
                waits
                    .next()
                    .ok_or_else(|| Error::environment("the sandbox outlives its supervisor"))?;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        let _ = fs::remove_file(self.storage(id).path(SOCKET));
        Ok(())
    }
}
