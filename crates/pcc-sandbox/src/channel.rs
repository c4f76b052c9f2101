//! The host's end of the channel to a guest, over which it runs programs, moves files and accepts connections.
//! Every reply is untrusted, and is read only up to a limit.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::{Context, Error, OrLog, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::exec::{Exec, MAX_EXCERPT, read_excerpt};
use crate::stream::{Done, Mux, Stream};
use crate::wire::{self, Entry, Fields, Kind, Program, Request, TerminalSize};

const GREETING_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes of a command's output that are held in memory, which is enough for some hundred thousand paths.
const MAX_OUTPUT: u64 = 32 << 20;
/// The most bytes that the list of a folder's files may have, which is enough for about two million.
const MAX_LISTING: u64 = 256 << 20;

/// A connection to the guest in one sandbox. When it is dropped, the guest kills whatever it started.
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

/// The streams of a running program. Dropping all of them kills the program.
pub struct Running {
    /// Writing to this stream goes to the program's stdin, and reading from it gives the program's stdout.
    pub stdio: Stream,
    pub stderr: Stream,
}

/// The result of a program that has ended.
pub struct Finished {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Running {
    /// Waits for the program to end. Returns the exit status as a shell gives it, and the reason if the program
    /// could not be started.
    pub async fn wait(&self) -> Result<(i32, Option<String>)> {
        self.stdio.done().await.map(|done| (done.status as i32, done.problem))
    }

    pub fn interrupt(&self) {
        self.stdio.send(Kind::Signal, &libc::SIGINT.to_be_bytes());
    }

    pub fn resize(&self, size: TerminalSize) {
        self.stdio.send(Kind::Resize, &size.pack().to_be_bytes());
    }

    /// Sends `input`, copies stdout to `output`, and waits. Returns the exit status and the start of stderr, or
    /// `None` if stdout had more than `limit` bytes.
    pub async fn pipe(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        limit: u64,
    ) -> Result<Option<(i32, String)>> {
        let mut stdin = self.stdio.clone();
        let mut stdout = self.stdio.clone().take(limit.saturating_add(1));
        let send_input = async {
            // A program that stops reading says why in its status.
            tokio::io::copy(&mut input, &mut stdin)
                .await
                .or_trace("the program did not take its input");
            stdin.shutdown().await.or_trace("cannot close the program's input");
            std::future::pending().await
        };
        let collect = async {
            let stderr = tokio::spawn(read_excerpt(self.stderr.clone()));
            let copied = tokio::io::copy(&mut stdout, &mut output).await;
            if copied.context("cannot copy a command's output")? > limit {
                return Ok(None);
            }
            let (status, problem) = self.wait().await?;
            Ok(Some((status, problem.unwrap_or(stderr.await.unwrap_or_default()))))
        };
        tokio::select! { result = collect => result, never = send_input => never }
    }
}

impl Channel {
    /// Opens a channel over the stdin and stdout of a guest that has just been started.
    pub(super) async fn over_exec(guest: Exec) -> Result<Self> {
        let stderr = tokio::spawn(read_excerpt(guest.stderr));
        let error = match Self::open(guest.stdout, guest.stdin).await {
            Ok(channel) => return Ok(channel),
            Err(error) => error,
        };
        match timeout(Duration::from_secs(1), async { tokio::join!(stderr, guest.status) }).await {
            Ok((Ok(output), Ok(status))) => {
                Err(Error::environment(format!("{error} (status {status}) {output}").trim_end()))
            }
            _ => Err(error),
        }
    }

    /// Opens a channel over a pair of streams, once the guest's greeting has arrived.
    pub(super) async fn open(
        mut input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let expected = wire::frame(Kind::Hello, 0, wire::GREETING);
        let mut greeting = Vec::new();
        let mut start = (&mut input).take(expected.len() as u64);
        timeout(GREETING_TIMEOUT, start.read_to_end(&mut greeting))
            .await
            .or_trace("the guest did not greet");
        if greeting != expected {
            // Some engines report a failed start on stdout.
            let mut rest = input.take(MAX_EXCERPT);
            timeout(Duration::from_secs(1), rest.read_to_end(&mut greeting))
                .await
                .or_trace("the sandbox's output did not end");
            let output = String::from_utf8_lossy(&greeting);
            let message = format!("the sandbox does not answer: {}", output.trim());
            return Err(Error::environment(message.trim_end_matches([':', ' '])));
        }

        let mux = Mux::new(output);
        let (sender, connections) = mpsc::unbounded_channel();
        let receiving_mux = mux.clone();
        let receiver = tokio::spawn(async move {
            let reason = receiving_mux.receive(input, sender).await;
            receiving_mux.shut(reason);
        });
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

    /// Runs a program to its end, and collects its output.
    pub async fn output(&self, program: Program, input: &[u8]) -> Result<Finished> {
        let name = program.argv.first().cloned().unwrap_or_default();
        let mut stdout = Vec::new();
        match self.spawn(program).pipe(input, &mut stdout, MAX_OUTPUT).await? {
            Some((status, stderr)) => Ok(Finished { status, stdout, stderr }),
            None => Err(Error::environment(format!("{} printed too much", name.display()))),
        }
    }

    /// Starts a command. The result owns the channel, which must stay open for as long as the command runs.
    pub(super) fn into_exec(self, argv: &[OsString]) -> Exec {
        let running = self.spawn(Program::of(argv));
        let channel = Arc::new(self);
        // Each reader holds the channel in a closure that does nothing else.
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
        let was_found = request.transfer_file(content, tokio::io::sink(), 0, path).await?;
        if !was_found {
            return Err(Error::environment(format!("cannot create {}", path.display())));
        }
        Ok(())
    }

    /// Copies a file of at most `limit` bytes out of the sandbox. Returns false if there is no such file.
    pub async fn read_file(
        &self,
        path: &Path,
        to: impl AsyncWrite + Unpin,
        limit: u64,
    ) -> Result<bool> {
        self.request(&Request::Read(path.to_owned()))
            .transfer_file(tokio::io::empty(), to, limit, path)
            .await
    }

    /// Lists `root` itself and what lies up to `depth` levels below it, sorted by path. The list is empty if `root`
    /// does not exist.
    pub async fn walk(&self, root: &Path, depth: u32) -> Result<Vec<Entry>> {
        let mut listing = Vec::new();
        let request = self.request(&Request::Walk(root.to_owned(), depth));
        request.transfer_file(tokio::io::empty(), &mut listing, MAX_LISTING, root).await?;
        let mut fields = Fields(&listing);
        let mut entries: Vec<Entry> = std::iter::from_fn(|| Entry::decode(&mut fields)).collect();
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(entries)
    }

    /// Listens on a loopback port inside the sandbox. Its connections come out of [`Self::accept`].
    pub async fn listen(&self, port: u16) -> Result<()> {
        self.start_listening(&Request::Listen(port), &format!("port {port}")).await
    }

    /// Listens on a Unix socket inside the sandbox. Its connections come out of [`Self::accept`] as if they were
    /// made to `port`.
    pub async fn listen_at(&self, path: &Path, port: u16) -> Result<()> {
        self.start_listening(&Request::ListenAt(path.to_owned(), port), &path.to_string_lossy())
            .await
    }

    async fn start_listening(&self, request: &Request, description: &str) -> Result<()> {
        if let Some(problem) = self.request(request).stdio.done().await?.problem {
            return Err(Error::environment(format!(
                "cannot listen on {description} in the sandbox: {problem}"
            )));
        }
        Ok(())
    }

    /// Waits for a connection from inside the sandbox, and returns it with the port that it was made to.
    pub async fn accept(&self) -> Option<(u16, Stream)> {
        self.connections.lock().await.recv().await
    }

    /// Kills everything that was started through this channel, daemons included.
    pub async fn kill_all_programs(&self) -> Result<()> {
        self.request(&Request::Sweep).stdio.done().await.map(drop)
    }
}

impl Running {
    /// Carries out a request about the file at `path`. Returns false if the guest did not find the file.
    async fn transfer_file(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        limit: u64,
        path: &Path,
    ) -> Result<bool> {
        let failure =
            |cause: &str| Error::environment(format!("{} in the sandbox: {cause}", path.display()));
        let mut stream = self.stdio.clone();
        // A reset means that the guest gave up, and it says why below. Any other failure is the source's, and
        // then the stream is not closed normally, so that the file is not taken for complete.
        if let Err(error) = tokio::io::copy(&mut input, &mut stream).await
            && error.kind() != std::io::ErrorKind::ConnectionReset
        {
            return Err(failure(&error.to_string()));
        }
        stream.shutdown().await.or_trace("cannot end the file's stream");

        let mut stream = stream.take(limit.saturating_add(1));
        let copied = tokio::io::copy(&mut stream, &mut output).await;
        if copied.map_err(|error| failure(&error.to_string()))? > limit {
            return Err(failure("it is over the size limit"));
        }
        match self.stdio.done().await? {
            Done { status: wire::NOT_FOUND, .. } => Ok(false),
            Done { problem: Some(problem), .. } => Err(failure(&problem)),
            Done { .. } => Ok(true),
        }
    }
}
