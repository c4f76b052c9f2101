//! Answers a sandboxed agent's hooks and MCP client, as the session that the run is for. The channel is its
//! identity: nothing that it sends says who it is, and its paths are only ever looked for inside the workspace.

use std::convert::Infallible;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use pcc_agent::event::Event;
use pcc_agent::tool::Stage;
use pcc_core::is_safe_relative_path;
use pcc_core::process::blocking;
use pcc_git::{WorktreePaths, path_from_bytes};
use pcc_merge::MAX_BYTES;
use pcc_repo::coordination::claims::automatic;
use pcc_repo::coordination::hooks::respond::{self, Subject};
use pcc_sandbox::{Channel, Program, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::Run;
use crate::gateway::Gateway;

const MAX_AT_ONCE: usize = 8;
/// Of one hook event, and of all that one MCP client sends.
const MAX_INPUT: u64 = 16 << 20;

/// The tools that should see the sandbox's files as they are now.
const FORECASTS: [&str; 2] = ["mcp__pcc__check_conflicts", "mcp__pcc__detect_advanced_conflicts"];

/// Asks for a checkpoint. What is sent is dropped once that has been taken.
type Checkpointer = mpsc::Sender<oneshot::Sender<()>>;

pub struct McpConnection {
    /// The session's, on the host.
    pub worktree: PathBuf,
    /// What the sandbox calls it.
    pub workspace: PathBuf,
    pub input: Pin<Box<dyn AsyncRead + Send>>,
    pub output: Stream,
}

/// Serves MCP until the visitor goes.
pub type ToolServer = fn(McpConnection) -> BoxFuture<'static, ()>;

impl Run {
    pub async fn keep_desk(
        &self,
        channel: &Channel,
        gateway: &Gateway,
        tools: ToolServer,
        checkpoints: &Checkpointer,
    ) -> Infallible {
        // Hooks take turns, so that a flood of them cannot fill the host with git commands.
        let turn = Mutex::new(());
        let visitors =
            futures_util::stream::unfold((), async |()| Some((gateway.next_visitor().await?, ())));
        let serve = async |mut output: Stream| {
            let mut input = BufReader::new(output.clone());
            let mut service = String::new();
            let _ = (&mut input).take(16).read_line(&mut service).await;
            // What it sends may be stored, as a message or a claim's reason.
            let mut sieve = self.redactor.stream();
            let clean = ReaderStream::new(input.take(MAX_INPUT))
                .map(move |piece| piece.map(|it| bytes::Bytes::from(sieve.push(&it))));
            let mut input = Box::pin(StreamReader::new(clean));
            if service == "mcp\n" {
                let worktree = self.manifest.worktree.to_path_buf();
                let workspace = self.layout.workspace.clone();
                return tools(McpConnection { worktree, workspace, input, output }).await;
            }
            let _turn = turn.lock().await;
            let mut event = Vec::new();
            let _ = tokio::time::timeout(
                std::time::Duration::from_secs(10),
                input.read_to_end(&mut event),
            )
            .await;
            let _ = output
                .write_all(
                    self.answer_hook(channel, &event, checkpoints)
                        .await
                        .unwrap_or_default()
                        .as_bytes(),
                )
                .await;
            let _ = output.shutdown().await;
        };
        visitors.for_each_concurrent(MAX_AT_ONCE, &serve).await;
        std::future::pending().await
    }

    async fn answer_hook(
        &self,
        channel: &Channel,
        event: &[u8],
        checkpoints: &Checkpointer,
    ) -> Option<String> {
        let event = Event::parse(event)?;
        let mut files = Vec::new();
        if event.stage() == Some(Stage::Before)
            && FORECASTS.iter().any(|name| event.tool.is_named(name))
        {
            let (asker, taken) = oneshot::channel();
            let _ = (checkpoints.send(asker).await, taken.await);
        }
        for path in event.files().into_iter().take(respond::MAX_FILES) {
            files.extend(self.subject(channel, &path).await);
        }
        let worktree = self.manifest.worktree.to_path_buf();
        let state = self.project.state.clone();
        let answer = move || {
            let place =
                WorktreePaths::discover(&worktree).filter(|place| place.root == worktree)?;
            let answer = respond::answer(&place, &event, &files);
            // At once, so that a sandbox cannot heap up notes on the host's disk.
            let _ = automatic::catch_up(&state, None);
            answer
        };
        blocking(move || Ok(answer())).await.ok()?
    }

    async fn subject(&self, channel: &Channel, path: &Path) -> Option<Subject> {
        let given = self.layout.workspace.join(path);
        let realpath = Program::of(["realpath".as_ref(), "--".as_ref(), given.as_os_str()]);
        let resolved = channel.output(realpath, b"").await.ok().filter(|it| it.status == 0);
        let real = resolved.map_or(given, |it| path_from_bytes(it.stdout.trim_ascii_end()));
        let path = real
            .strip_prefix(&self.layout.workspace)
            .ok()
            .filter(|it| is_safe_relative_path(it) && it.as_os_str().as_bytes().len() <= 4096)?;
        let mut text = Vec::new();
        let _ = channel.read_file(&real, &mut text, MAX_BYTES as u64).await;
        Some(Subject { path: path.to_owned(), text })
    }
}
