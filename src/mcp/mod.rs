//! The MCP server, on the same operations as the command line. Its results are the reports that `--json` prints.

mod caller;
mod coordination;
mod integration;
mod sandbox;
mod tool;

use std::path::Path;

use futures_util::future::BoxFuture;
use pcc_core::error::{Context, Result};
use pcc_core::process::blocking;
use pcc_run::McpConnection;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use caller::Caller;
use tool::{Reach, Tool};

const INSTRUCTIONS: &str = "Other agents may be working on this repository, each in a worktree of its own. Keep to your own \
    worktree and branch. Your edits are claimed for you; before a larger change, call claim_files to hold what you need, and \
    check_conflicts before you finish. If PCC_PORT is set, run servers on it and on the nine ports after it.";

/// Parsing takes many times as much memory.
const MAX_REQUEST: usize = 1 << 20;

struct Server {
    caller: Caller,
    /// A sandbox's calls take turns, so that it cannot fill the host with git commands.
    room: Semaphore,
}

impl Server {
    fn tools(&self) -> impl Iterator<Item = Tool> {
        let all =
            coordination::tools().into_iter().chain(integration::tools()).chain([sandbox::tool()]);
        all.filter(|tool| self.caller.workspace.is_none() || tool.reach != Reach::Host)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("git-pcc", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools().map(|tool| tool.describe()).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params(format!("there is no tool named {:?} here", call.name), None)
        };
        let tool = self.tools().find(|tool| tool.name == call.name).ok_or_else(unknown)?;
        let caller = self.caller.clone();
        let _turn = self.room.acquire().await;
        let result =
            match blocking(move || tool.call(&caller, call.arguments.unwrap_or_default())).await {
                Ok(report) => CallToolResult::success(vec![ContentBlock::text(report.to_string())]),
                Err(error) => CallToolResult::error(vec![ContentBlock::text(
                    json!({ "error": error }).to_string(),
                )]),
            };
        Ok(result.into())
    }
}

fn transport<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static>(
    (input, output): (R, W),
) -> AsyncRwTransport<RoleServer, R, W> {
    AsyncRwTransport::new(input, output).with_max_line_length(MAX_REQUEST)
}

/// Returns when the client goes.
pub fn serve(dir: &Path) -> Result<()> {
    let server = Server {
        caller: Caller { dir: dir.to_owned(), workspace: None },
        room: Semaphore::new(Semaphore::MAX_PERMITS),
    };
    pcc_run::block_on(async {
        let running = match server.serve(transport(rmcp::transport::stdio())).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            started => {
                started.context("the MCP client did not begin as it should").map_err(|error| {
                    error.hint("Claude Code starts this command; see `git pcc install --mcp`")
                })?
            }
        };
        running.waiting().await.map(drop).context("the MCP server failed")
    })
}

pub fn serve_a_sandbox(
    McpConnection { worktree, workspace, input, output }: McpConnection,
) -> BoxFuture<'static, ()> {
    let server = Server {
        caller: Caller { dir: worktree, workspace: Some(workspace) },
        room: Semaphore::new(1),
    };
    Box::pin(async move {
        if let Ok(running) = server.serve(transport((input, output))).await {
            let _ = running.waiting().await;
        }
    })
}
