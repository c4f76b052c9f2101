//! The MCP server, through which an agent learns of its own session and the others. Its results are the
//! reports that `--json` prints.

use std::path::{Path, PathBuf};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use crate::error::{Context, Result};
use crate::ops::Project;
use crate::ops::status::{Filter, status};
use crate::process::blocking;

const INSTRUCTIONS: &str = "Other agents may be working on this repository, each in a worktree of its own. \
    Keep to your own worktree and branch. If PCC_PORT is set, run servers on it and on the nine ports after it.";

const TOOLS: [(&str, &str, Filter); 2] = [
    (
        "get_parallel_status",
        "List every session of this repository: its branch and worktree, what its agent is doing, and how far it is ahead of or behind its target.",
        Filter::Everything,
    ),
    (
        "get_my_session",
        "Show the session that you work in: its name, branch, worktree, target branch and first port.",
        Filter::Current,
    ),
];

struct Server(PathBuf);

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
        let no_arguments = serde_json::Map::from_iter([
            ("type".into(), json!("object")),
            ("properties".into(), json!({})),
        ]);
        let tool = |(name, description, _)| {
            Tool::new(name, description, no_arguments.clone())
                .annotate(ToolAnnotations::new().read_only(true))
        };
        Ok(ListToolsResult::with_all_items(TOOLS.map(tool).into()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool named {:?}", call.name), None);
        let (.., filter) =
            TOOLS.into_iter().find(|(name, ..)| *name == call.name).ok_or_else(unknown)?;
        let dir = self.0.clone();
        // Opened for each call, since the server outlives changes to the settings.
        let result = match blocking(move || status(&Project::open(&dir)?, filter)).await {
            Ok(report) => {
                CallToolResult::success(vec![ContentBlock::text(json!(report).to_string())])
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(
                json!({ "error": error }).to_string(),
            )]),
        };
        Ok(result.into())
    }
}

/// Returns when the client goes.
pub fn serve(dir: &Path) -> Result<()> {
    crate::run::block_on(async {
        let running = match Server(dir.to_owned()).serve(rmcp::transport::stdio()).await {
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            started => {
                started.context("the MCP client did not begin as it should").map_err(|error| {
                    error.hint("Claude Code starts this command; see `git pcc install --mcp`")
                })?
            }
        };
        running.waiting().await.map(drop).context("the MCP server failed")
    })
}
