//! Makes byte streams of a command that a provider carries in messages.

use std::future::Future;

use pcc_core::error::{Context, Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::JoinSet;

use crate::Exec;

/// Of the input in one message.
const MAX_PIECE: usize = 256 << 10;

pub struct Input(DuplexStream);

pub struct Outputs {
    stdout: DuplexStream,
    stderr: DuplexStream,
}

impl Input {
    /// All that is waiting, since each message costs a round trip. Never returns once the input has ended.
    pub async fn next(&mut self) -> Vec<u8> {
        let mut piece = Vec::with_capacity(MAX_PIECE);
        match self.0.read_buf(&mut piece).await {
            Ok(1..) => piece,
            _ => std::future::pending().await,
        }
    }
}

impl Outputs {
    pub async fn write(&mut self, is_stderr: bool, bytes: &[u8]) {
        let _ = if is_stderr { &mut self.stderr } else { &mut self.stdout }.write_all(bytes).await;
    }
}

/// `carry` gives the exit status. It stops when the result's status is dropped.
pub fn exec<F>(carry: impl FnOnce(Input, Outputs) -> F) -> Exec
where
    F: Future<Output = Result<i32>> + Send + 'static,
{
    let (stdin, input) = duplex(MAX_PIECE);
    let (stdout, to_stdout) = duplex(MAX_PIECE);
    let (stderr, to_stderr) = duplex(1 << 14);
    let mut task = JoinSet::new();
    task.spawn(carry(Input(input), Outputs { stdout: to_stdout, stderr: to_stderr }));
    let status =
        async move { task.join_next().await.ok_or_else(cut)?.context("an internal task failed")? };
    Exec {
        stdin: Box::pin(stdin),
        stdout: Box::pin(stdout),
        stderr: Box::pin(stderr),
        status: Box::pin(status),
    }
}

pub fn cut() -> Error {
    Error::environment("the stream was cut")
}

/// The status, if it comes soon, and otherwise the failure that made us ask.
pub async fn last_words(status: impl Future<Output = Result<i32>>, failure: Error) -> Result<i32> {
    let soon = tokio::time::timeout(std::time::Duration::from_secs(2), status).await;
    soon.ok().and_then(Result::ok).ok_or(Error::environment(failure.message))
}
