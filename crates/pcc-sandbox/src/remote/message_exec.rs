//! Makes an [`Exec`], which has byte streams, of a command whose input and output a vendor carries in messages.

use std::time::Duration;

use pcc_core::error::{Context, Error, OrLog, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::exec::{Exec, stream_cut};

/// The most bytes of input that go into one message.
const MAX_MESSAGE_LEN: usize = 256 << 10;
const STDERR_BUFFER_SIZE: usize = 16 << 10;
/// How long a command's status is waited for after its input has failed.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// What the caller writes to a command's stdin.
pub struct Input(DuplexStream);

/// Where a command's output is written for the caller to read.
pub struct Outputs {
    stdout: DuplexStream,
    stderr: DuplexStream,
}

impl Input {
    /// Returns all the input that is waiting, since each message costs a round trip. Once the input has ended,
    /// it never returns.
    pub async fn next_message(&mut self) -> Vec<u8> {
        let mut message = Vec::with_capacity(MAX_MESSAGE_LEN);
        match self.0.read_buf(&mut message).await {
            Ok(1..) => message,
            _ => std::future::pending().await,
        }
    }
}

impl Outputs {
    pub async fn write(&mut self, is_stderr: bool, bytes: &[u8]) {
        let output = if is_stderr { &mut self.stderr } else { &mut self.stdout };
        output.write_all(bytes).await.or_trace("nobody reads the command's output");
    }
}

/// Runs `relay` as a task that moves the command's messages and returns its exit status. The task stops when the
/// result's `status` is dropped.
pub fn spawn<F>(relay: impl FnOnce(Input, Outputs) -> F) -> Exec
where
    F: Future<Output = Result<i32>> + Send + 'static,
{
    let (stdin, input) = duplex(MAX_MESSAGE_LEN);
    let (stdout, to_stdout) = duplex(MAX_MESSAGE_LEN);
    let (stderr, to_stderr) = duplex(STDERR_BUFFER_SIZE);

    let mut task = JoinSet::new();
    task.spawn(relay(Input(input), Outputs { stdout: to_stdout, stderr: to_stderr }));
    let status = async move {
        let joined = task.join_next().await.ok_or_else(stream_cut)?;
        joined.context("an internal task failed")?
    };
    Exec {
        stdin: Box::pin(stdin),
        stdout: Box::pin(stdout),
        stderr: Box::pin(stderr),
        status: Box::pin(status),
    }
}

/// Waits for a command's status while `send_input` runs, which returns only when it fails.
///
/// Input also fails when the command has ended, and then its status is on its way. So that failure is returned
/// only if no status follows soon.
pub async fn status_while_sending(
    status: impl Future<Output = Result<i32>>,
    send_input: impl Future<Output = Error>,
) -> Result<i32> {
    let mut status = std::pin::pin!(status);
    let input_error = tokio::select! {
        status = &mut status => return status,
        error = send_input => error,
    };
    match timeout(STATUS_TIMEOUT, status).await {
        Ok(Ok(status)) => Ok(status),
        _ => Err(Error::environment(input_error.message)),
    }
}
