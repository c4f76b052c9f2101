//! A command that is running in a sandbox, as the host sees it, and how to collect its output.

use std::pin::Pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::retry::{Failure, RetryPolicy};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// How long one of git-pcc's own short commands may take.
pub(crate) const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// How many bytes are kept of an output that is only read for a message.
pub(crate) const MAX_EXCERPT: u64 = 4096;
const COMMAND_RETRIES: RetryPolicy = RetryPolicy {
    max_attempts: 3,
    first_delay: Duration::from_millis(300),
    max_delay: Duration::from_secs(60),
};

/// A command that runs in a sandbox. Both outputs must be read, or it may block.
pub struct Exec {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
    pub stderr: Pin<Box<dyn AsyncRead + Send>>,
    pub status: BoxFuture<'static, Result<i32>>,
}

/// The result of one of git-pcc's own short commands.
pub(crate) struct ShortOutput {
    pub status: i32,
    /// The start of its stdout, followed by the start of its stderr.
    pub text: String,
}

impl Exec {
    /// Sends `input` and waits for the command to end. Stdin stays open, as not every provider can close it.
    pub(crate) async fn finish(self, input: &[u8]) -> Result<ShortOutput> {
        let Self { mut stdin, stdout, stderr, status } = self;
        let send_input = async {
            write_and_flush(&mut stdin, input).await.or_trace("the command did not read its input");
            std::future::pending().await
        };
        let collect = async {
            let (stdout, stderr, status) =
                tokio::join!(read_excerpt(stdout), read_excerpt(stderr), status);
            let text = format!("{stdout}\n{stderr}").trim().to_owned();
            Ok(ShortOutput { status: status?, text })
        };
        let both = async {
            tokio::select! { output = collect => output, never = send_input => never }
        };
        timeout(COMMAND_TIMEOUT, both).await.unwrap_or_else(|_| Err(stream_cut()))
    }
}

/// Runs a short command that is harmless to repeat, and tries again after a temporary failure.
pub(crate) async fn retry_command<T, F>(attempt: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    COMMAND_RETRIES.run(attempt, |error, _| tracing::debug!(%error, "trying again")).await
}

/// Returns the start of an output as text. Reads the rest too, so that the writer never blocks.
pub(crate) async fn read_excerpt(mut output: impl AsyncRead + Unpin) -> String {
    let mut start = Vec::new();
    (&mut output).take(MAX_EXCERPT).read_to_end(&mut start).await.or_trace("an output broke off");
    io::copy(&mut output, &mut io::sink()).await.or_trace("an output broke off");
    String::from_utf8_lossy(&start).trim().to_owned()
}

pub(crate) async fn write_and_flush(
    output: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> io::Result<()> {
    output.write_all(bytes).await?;
    output.flush().await
}

/// Returns the error for a command whose connection ended before its exit status arrived.
pub(crate) fn stream_cut() -> Error {
    Error::environment("the stream was cut")
}
