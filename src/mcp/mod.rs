//! The MCP server. It offers the same operations as the command line, and its results are the reports that `--json`
//! prints.

mod backlog;
mod caller;
mod coordination;
mod integration;
mod sandbox;
mod tool;

use std::path::Path;

use futures_util::future::BoxFuture;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::process::blocking;
use pcc_run::McpConnection;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use crate::logging::{self, Repository};
use caller::Caller;
use tool::{Reach, Tool};

const INSTRUCTIONS: &str = "Other agents may be working on this repository, each in a worktree of its own. Keep to your own \
    worktree and branch. Your edits are claimed for you; before a larger change, call claim_files to hold what you need, and \
    check_conflicts before you finish. If PCC_PORT is set, run servers on it and on the nine ports after it.";

/// The size of the largest request. Parsing one takes many times as much memory.
const MAX_REQUEST_BYTES: usize = 1 << 20;

struct Server {
    caller: Caller,
    /// Whether the caller has no terminal at which to ask the user.
    is_unattended: bool,
    /// Limits how many calls run at once. A sandbox gets one, so that it cannot fill the host with git commands.
    concurrent_calls: Semaphore,
}

impl Server {
    /// Returns the tools that this caller may call.
    fn tools(&self) -> impl Iterator<Item = Tool> {
        let all = coordination::tools()
            .into_iter()
            .chain(integration::tools())
            .chain(backlog::tools())
            .chain([sandbox::tool()])
            .chain(self.is_unattended.then(backlog::ask_user));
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
        let listed = self.tools().filter(|tool| tool.is_listed);
        Ok(ListToolsResult::with_all_items(listed.map(|tool| tool.describe()).collect()))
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
        let _permit = self.concurrent_calls.acquire().await;
        let content = |mut report: Value| {
            self.caller.reader().adapt_report(&mut report);
            vec![ContentBlock::text(report.to_string())]
        };
        let result =
            match blocking(move || tool.call(&caller, call.arguments.unwrap_or_default())).await {
                Ok(report) => CallToolResult::success(content(report)),
                Err(error) => CallToolResult::error(content(json!({ "error": error }))),
            };
        Ok(result.into())
    }
}

fn transport<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static>(
    (input, output): (R, W),
) -> AsyncRwTransport<RoleServer, R, W> {
    AsyncRwTransport::new(input, output).with_max_line_length(MAX_REQUEST_BYTES)
}

/// Serves a client on stdin and stdout, until it disconnects.
pub fn serve(dir: &Path) -> Result<()> {
    logging::record_failures_as("mcp".to_owned(), Repository::Containing(dir.to_owned()));
    serve_stdio(dir).inspect_err(|error| logging::record_failure(&error.message))
}

fn serve_stdio(dir: &Path) -> Result<()> {
    let server = Server {
        caller: Caller { dir: dir.to_owned(), workspace: None },
        is_unattended: false,
        concurrent_calls: Semaphore::new(Semaphore::MAX_PERMITS),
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

/// Serves the agent in a sandbox, which is not offered the tools that work on the host's files.
pub fn serve_sandbox(
    McpConnection { worktree, workspace, is_attended, input, output }: McpConnection,
) -> BoxFuture<'static, ()> {
    let server = Server {
        caller: Caller { dir: worktree, workspace: Some(workspace) },
        is_unattended: !is_attended,
        concurrent_calls: Semaphore::new(1),
    };
    Box::pin(async move {
        let started = server.serve(transport((input, output))).await;
        if let Some(running) = started.or_trace("the sandbox did not begin an MCP session") {
            running.waiting().await.or_log("the MCP server of a sandbox failed");
        }
    })
}
