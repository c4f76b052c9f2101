//! Asks the guest to run programs, move files and listen. Every reply is untrusted, and read up to a limit.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::{Context, Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Exec;
use crate::stream::{Done, Mux, Stream};
use crate::wire::{self, Entry, Fields, Kind, Program, Request, TerminalSize};

const GREETING_TIMEOUT: Duration = Duration::from_secs(60);
/// For a file listing or a command's whole output: some hundred thousand paths.
const MAX_REPLY: u64 = 32 << 20;
/// The most bytes that the list of a folder's files may have, which is enough for about two million.
const MAX_LISTING: u64 = 256 << 20;
const MAX_ERRORS: u64 = 4096;

pub struct Channel {
    mux: Arc<Mux>,
    connections: Mutex<mpsc::UnboundedReceiver<(u16, Stream)>>,
    receiver: JoinHandle<()>,
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.close();
    }
}

/// A program's ends. Dropping all of them kills it.
pub struct Running {
    /// Its stdin when written, its stdout when read.
    pub stdio: Stream,
    pub stderr: Stream,
}

pub struct Finished {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Running {
    /// The exit status as a shell gives it, and the reason if the program could not be started.
    pub async fn wait(&self) -> Result<(i32, Option<String>)> {
        self.stdio.done().await.map(|done| (done.status as i32, done.problem))
    }

    pub fn interrupt(&self) {
        self.stdio.send(Kind::Signal, &libc::SIGINT.to_be_bytes());
    }

    pub fn resize(&self, size: TerminalSize) {
        self.stdio.send(Kind::Resize, &size.pack().to_be_bytes());
    }

    /// Feeds `input`, copies up to `limit` bytes of stdout, and waits. `None` if there was more than that.
    pub async fn pipe(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        limit: u64,
    ) -> Result<Option<(i32, String)>> {
        let mut stdin = self.stdio.clone();
        let mut stdout = self.stdio.clone().take(limit.saturating_add(1));
        let feed = async {
            // A program that stops reading says why in its status.
            let _ = tokio::io::copy(&mut input, &mut stdin).await;
            let _ = stdin.shutdown().await;
            std::future::pending().await
        };
        let collect = async {
            let errors = tokio::spawn(read_start(self.stderr.clone()));
            if tokio::io::copy(&mut stdout, &mut output)
                .await
                .context("cannot copy a command's output")?
                > limit
            {
                return Ok(None);
            }
            let (status, problem) = self.wait().await?;
            Ok(Some((status, problem.unwrap_or(errors.await.unwrap_or_default()))))
        };
        tokio::select! { result = collect => result, never = feed => never }
    }
}

/// Reads to the end, so that the writer never blocks, and keeps the start.
pub(super) async fn read_start(mut source: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = (&mut source).take(MAX_ERRORS).read_to_end(&mut bytes).await;
    let _ = tokio::io::copy(&mut source, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

impl Channel {
    pub(super) async fn over_exec(guest: Exec) -> Result<Self> {
        let errors = tokio::spawn(read_start(guest.stderr));
        let error = match Self::open(guest.stdout, guest.stdin).await {
            Ok(channel) => return Ok(channel),
            Err(error) => error,
        };
        match timeout(Duration::from_secs(1), async { tokio::join!(errors, guest.status) }).await {
            Ok((Ok(said), Ok(status))) => {
                Err(Error::environment(format!("{error} (status {status}) {said}").trim_end()))
            }
            _ => Err(error),
        }
    }

    pub(super) async fn open(
        mut input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let expected = wire::frame(Kind::Hello, 0, wire::GREETING);
        let mut greeting = Vec::new();
        let mut start = (&mut input).take(expected.len() as u64);
        let _ = timeout(GREETING_TIMEOUT, start.read_to_end(&mut greeting)).await;
        if greeting != expected {
            // Some engines report a failed start on stdout.
            let _ =
                timeout(Duration::from_secs(1), input.take(MAX_ERRORS).read_to_end(&mut greeting))
                    .await;
            let said = String::from_utf8_lossy(&greeting);
            let message = format!("the sandbox does not answer: {}", said.trim());
            return Err(Error::environment(message.trim_end_matches([':', ' '])));
        }
        let mux = Mux::new(output);
        let (sender, connections) = mpsc::unbounded_channel();
        let reading = mux.clone();
        let receiver =
            tokio::spawn(async move { reading.shut(reading.receive(input, sender).await) });
        Ok(Self { mux, connections: Mutex::new(connections), receiver })
    }

    /// Fails whatever waits on this channel.
    pub fn close(&self) {
        self.mux.shut("it no longer answers");
        self.receiver.abort();
    }

    fn request(&self, request: &Request) -> Running {
        let (stdio, stderr) = self.mux.open_pair();
        stdio.send(Kind::Open, &request.encode());
        Running { stdio, stderr }
    }

    pub fn spawn(&self, program: Program) -> Running {
        tracing::debug!(argv = ?program.argv, "run in the sandbox");
        self.request(&Request::Exec(program))
    }

    pub async fn output(&self, program: Program, input: &[u8]) -> Result<Finished> {
        let name = program.argv.first().cloned().unwrap_or_default();
        let mut stdout = Vec::new();
        match self.spawn(program).pipe(input, &mut stdout, MAX_REPLY).await? {
            Some((status, stderr)) => Ok(Finished { status, stdout, stderr }),
            None => Err(Error::environment(format!("{} printed too much", name.display()))),
        }
    }

    /// The channel must stay open for as long as the command runs, so the result owns it.
    pub(super) fn into_exec(self, argv: &[OsString]) -> Exec {
        let running = self.spawn(Program::of(argv));
        let channel = Arc::new(self);
        let owning = |stream: &Stream| {
            let owner = channel.clone();
            Box::pin(tokio_util::io::InspectReader::new(stream.clone(), move |_: &[u8]| _ = &owner))
        };
        let stdout = owning(&running.stdio);
        let stderr = owning(&running.stderr);
        let stdin = Box::pin(running.stdio.clone());
        let status = Box::pin(async move {
            let _owner = channel;
            Ok(running.wait().await?.0)
        });
        Exec { stdin, stdout, stderr, status }
    }

    pub async fn write_file(&self, path: &Path, content: impl AsyncRead + Unpin) -> Result<()> {
        let request = self.request(&Request::Write(path.to_owned()));
        request.pipe_file(content, tokio::io::sink(), 0, path).await.and_then(|found| {
            found
                .then_some(())
                .ok_or_else(|| Error::environment(format!("cannot create {}", path.display())))
        })
    }

    /// False if there is no such file.
    pub async fn read_file(
        &self,
        path: &Path,
        to: impl AsyncWrite + Unpin,
        limit: u64,
    ) -> Result<bool> {
        self.request(&Request::Read(path.to_owned()))
            .pipe_file(tokio::io::empty(), to, limit, path)
            .await
    }

    /// The path itself, then what lies below it, sorted. Empty if there is no such path.
    pub async fn walk(&self, root: &Path, depth: u32) -> Result<Vec<Entry>> {
        let mut listing = Vec::new();
        let request = self.request(&Request::Walk(root.to_owned(), depth));
        request.pipe_file(tokio::io::empty(), &mut listing, MAX_LISTING, root).await?;
        let mut fields = Fields(&listing);
        let mut entries: Vec<Entry> = std::iter::from_fn(|| Entry::decode(&mut fields)).collect();
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(entries)
    }

    /// Connections to this loopback port inside the sandbox come out of [`Self::accept`].
    pub async fn listen(&self, port: u16) -> Result<()> {
        self.start_listening(&Request::Listen(port), &format!("port {port}")).await
    }

    /// The same for a Unix socket, whose connections come as if to `port`.
    pub async fn listen_at(&self, path: &Path, port: u16) -> Result<()> {
        self.start_listening(&Request::ListenAt(path.to_owned(), port), &path.to_string_lossy())
            .await
    }

    async fn start_listening(&self, request: &Request, place: &str) -> Result<()> {
        let problem = self.request(request).stdio.done().await?.problem;
        problem.map_or(Ok(()), |problem| {
            Err(Error::environment(format!("cannot listen on {place} in the sandbox: {problem}")))
        })
    }

    pub async fn accept(&self) -> Option<(u16, Stream)> {
        self.connections.lock().await.recv().await
    }

    /// Kills everything that was started through this channel, daemons included.
    pub async fn sweep(&self) -> Result<()> {
        self.request(&Request::Sweep).stdio.done().await.map(drop)
    }
}

impl Running {
    async fn pipe_file(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        limit: u64,
        path: &Path,
    ) -> Result<bool> {
        let failure =
            |cause: &str| Error::environment(format!("{} in the sandbox: {cause}", path.display()));
        let mut stream = self.stdio.clone();
        // Unless the guest has given up, a failure here is the source's, and the file must not pass as whole.
        let sent = tokio::io::copy(&mut input, &mut stream).await;
        if let Some(error) =
            sent.err().filter(|error| error.kind() != std::io::ErrorKind::ConnectionReset)
        {
            return Err(failure(&error.to_string()));
        }
        let _ = stream.shutdown().await;
        let mut stream = stream.take(limit.saturating_add(1));
        if tokio::io::copy(&mut stream, &mut output)
            .await
            .map_err(|error| failure(&error.to_string()))?
            > limit
        {
            return Err(failure("it is over the size limit"));
        }
        match self.stdio.done().await? {
            Done { status: wire::NOT_FOUND, .. } => Ok(false),
            Done { problem: Some(problem), .. } => Err(failure(&problem)),
            Done { .. } => Ok(true),
        }
    }
}
