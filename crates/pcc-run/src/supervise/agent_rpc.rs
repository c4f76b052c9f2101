//! Answers a sandboxed agent's hooks and MCP client, on behalf of the run's session. The channel alone identifies the
//! agent: nothing that it sends says who it is, and its paths are only ever looked for inside the workspace.

use std::convert::Infallible;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use pcc_agent::event::HookEvent;
use pcc_agent::tool::ToolStage;
use pcc_core::error::{OrLog, Result};
use pcc_core::is_safe_relative_path;
use pcc_core::process::blocking;
use pcc_git::{WorktreePaths, path_from_bytes};
use pcc_merge::MAX_BYTES;
use pcc_repo::coordination::claims::automatic;
use pcc_repo::coordination::hooks::respond::{self, EventFile};
use pcc_repo::reader::Reader;
use pcc_sandbox::{Channel, Program, Stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::export::CheckpointRequest;
use crate::gateway::Gateway;
use crate::request::{McpConnection, ToolServer};
use crate::run::Run;

const MAX_CONNECTIONS: usize = 8;
/// The most bytes that one hook event, or one MCP client in all, may send.
const MAX_INPUT: u64 = 16 << 20;
/// The most bytes of a connection's first line, which names the service that it wants.
const MAX_SERVICE_LINE: u64 = 16;
const MAX_PATH_BYTES: usize = 4096;
const HOOK_INPUT_TIMEOUT: Duration = Duration::from_secs(10);

/// The tools that should see the sandbox's files as they are now, and so get a checkpoint first.
const FORECAST_TOOLS: [&str; 2] =
    ["mcp__pcc__check_conflicts", "mcp__pcc__detect_advanced_conflicts"];

impl Run {
    pub(super) async fn serve_agent_rpc(
        &self,
        channel: &Channel,
        gateway: &Gateway,
        tools: ToolServer,
        checkpoints: &mpsc::Sender<CheckpointRequest>,
    ) -> Infallible {
        // Hooks are answered one at a time, so that a flood of them cannot fill the host with git commands.
        let hook_lock = Mutex::new(());
        let serve = async |mut output: Stream| {
            let mut input = BufReader::new(output.clone());
            let mut service = String::new();
            (&mut input)
                .take(MAX_SERVICE_LINE)
                .read_line(&mut service)
                .await
                .or_trace("the agent named no service");

            // What the agent sends may be stored, as a message or a claim's reason, so it is redacted.
            let mut redactor = self.redactor.stream();
            let redacted = ReaderStream::new(input.take(MAX_INPUT))
                .map_ok(move |piece| Bytes::from(redactor.push(&piece)));
            let mut input = Box::pin(StreamReader::new(redacted));
            if service == "mcp\n" {
                let worktree = self.manifest.worktree.to_path_buf();
                let workspace = self.layout.workspace.clone();
                let is_attended = self.manifest.is_attended;
                return tools(McpConnection { worktree, workspace, is_attended, input, output })
                    .await;
            }

            let _only_hook = hook_lock.lock().await;
            let mut event = Vec::new();
            timeout(HOOK_INPUT_TIMEOUT, input.read_to_end(&mut event))
                .await
                .or_trace("a hook's input did not end");
            let answer = self.answer_hook(channel, &event, checkpoints).await.unwrap_or_default();
            output
                .write_all(answer.as_bytes())
                .await
                .or_trace("a hook did not wait for its answer");
            output.shutdown().await.or_trace("a hook has closed its connection");
        };
        let connections =
            stream::unfold((), async |()| Some((gateway.accept_agent_rpc().await?, ())));
        connections.for_each_concurrent(MAX_CONNECTIONS, &serve).await;
        std::future::pending().await
    }

    /// Returns what the hook should print, if anything.
    async fn answer_hook(
        &self,
        channel: &Channel,
        event: &[u8],
        checkpoints: &mpsc::Sender<CheckpointRequest>,
    ) -> Option<String> {
        let event = HookEvent::parse(event)?;
        if self.manifest.is_attended {
            self.record_question(&event).or_log("cannot record an agent's question");
        }
        if event.tool_stage() == Some(ToolStage::Before)
            && FORECAST_TOOLS.iter().any(|name| event.tool.is_named(name))
        {
            let (request, taken) = oneshot::channel();
            checkpoints.send(request).await.or_trace("no more checkpoints are taken");
            // The channel carries no value; it closes once the checkpoint has been taken.
            taken.await.unwrap_or_default();
        }

        let mut files = Vec::new();
        for path in event.written_files().into_iter().take(respond::MAX_FILES) {
            files.extend(self.read_hook_file(channel, &path).await);
        }
        let worktree = self.manifest.worktree.to_path_buf();
        let state_dir = self.project.state.clone();
        let report = &self.manifest.report;
        let reader = Reader::InSandbox {
            rebase_onto: if report.repair { None } else { report.target.clone() },
        };
        let answer = move || {
            let paths =
                WorktreePaths::discover(&worktree).filter(|paths| paths.root == worktree)?;
            let answer = respond::answer(&paths, &event, &files, &reader);
            // Edits become claims at once, so that a sandbox cannot heap up records of them on the host's disk.
            automatic::claim_recorded_edits(&state_dir, None)
                .or_log("cannot turn an agent's edits into claims");
            answer
        };
        blocking(move || Ok(answer())).await.or_log("cannot answer an agent's hook")?
    }

    /// Keeps the run's folder up to date with what its agent waits for the user to answer.
    fn record_question(&self, event: &HookEvent) -> Result<()> {
        let before = self.folder.question().load()?.flatten();
        let question = event.question(before.clone());
        if question == before { Ok(()) } else { self.folder.question().save(&question) }
    }

    /// Reads a file that a hook names. Returns `None` if its real path is outside the workspace.
    async fn read_hook_file(&self, channel: &Channel, path: &Path) -> Option<EventFile> {
        let given = self.layout.workspace.join(path);
        let realpath = Program::of(["realpath".as_ref(), "--".as_ref(), given.as_os_str()]);
        let real = match channel.output(realpath, b"").await {
            Ok(finished) if finished.status == 0 => {
                path_from_bytes(finished.stdout.trim_ascii_end())
            }
            _ => given,
        };
        let relative = real.strip_prefix(&self.layout.workspace).ok()?;
        if !is_safe_relative_path(relative)
            || relative.as_os_str().as_bytes().len() > MAX_PATH_BYTES
        {
            return None;
        }

        let mut text = Vec::new();
        channel
            .read_file(&real, &mut text, MAX_BYTES as u64)
            .await
            .or_trace("cannot read a file that a hook names");
        Some(EventFile { path: relative.to_owned(), text })
    }
}
