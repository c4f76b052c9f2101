//! Defines how the caller of a run supplies the MCP server that its sandboxed agent talks to.

use std::path::PathBuf;
use std::pin::Pin;

use futures_util::future::BoxFuture;
use pcc_sandbox::Stream;
use tokio::io::AsyncRead;

/// The connection of one MCP client in a sandbox.
pub struct McpConnection {
    /// The session's worktree on the host.
    pub worktree: PathBuf,
    /// The path that the same files have in the sandbox.
    pub workspace: PathBuf,
    /// Whether the user is at the agent's terminal.
    pub is_attended: bool,
    pub input: Pin<Box<dyn AsyncRead + Send>>,
    pub output: Stream,
}

/// A function that serves MCP until the client disconnects.
pub type ToolServer = fn(McpConnection) -> BoxFuture<'static, ()>;
