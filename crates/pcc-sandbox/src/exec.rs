//! A command that is running in a sandbox, as the host sees it.

use std::pin::Pin;

use futures_util::future::BoxFuture;
use pcc_core::error::Result;
use tokio::io::{AsyncRead, AsyncWrite};

/// A command that runs in a sandbox. Both outputs must be read, or it may block.
pub struct Exec {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
    pub stderr: Pin<Box<dyn AsyncRead + Send>>,
    pub status: BoxFuture<'static, Result<i32>>,
}
