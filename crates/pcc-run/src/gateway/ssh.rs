//! Lets a sandbox sign with one SSH key, which stays in an agent of our own on the host.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::Process;
use pcc_sandbox::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;

/// A script that runs under the agent and ends it when stdin closes, so that it cannot outlive even a killed git-pcc.
const KILL_AGENT_ON_EOF: &str = r#"echo; read -r _; kill "$SSH_AGENT_PID""#;
const MAX_MESSAGE: u32 = 256 << 10;
/// The numbers of the agent protocol's messages.
const FAILURE: u8 = 5;
const LIST_KEYS: u8 = 11;
const SIGN: u8 = 13;

/// An `ssh-agent` process that holds one key, and ends when this is dropped.
pub struct SshAgent {
    process: Child,
    dir: tempfile::TempDir,
}

impl SshAgent {
    pub fn start_with_key(key: &Path) -> Result<Self> {
        key.metadata()
            .on_path("read the SSH key", key)
            .map_err(|error| error.hint("give --ssh-key a private key's file"))?;
        let dir = tempfile::Builder::new()
            .prefix("pcc-ssh-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let start = Process::new("ssh-agent").arg("-a").arg(dir.path().join("socket")).args([
            "/bin/sh",
            "-c",
            KILL_AGENT_ON_EOF,
        ]);
        let mut agent = Self {
            process: start.stdin(Stdio::piped()).spawn(Stdio::piped(), Stdio::null())?,
            dir,
        };
        // The script prints a line once the agent listens.
        if let Some(mut output) = agent.process.stdout.take() {
            output.read_exact(&mut [0]).context("ssh-agent did not start")?;
        }

        let added = Process::new("ssh-add")
            .env("SSH_AUTH_SOCK", agent.socket())
            .arg("-q")
            .arg(key)
            .in_foreground()
            .output()?;
        if !added.success() {
            let reason = added
                .stderr
                .lines()
                .last()
                .unwrap_or("it has a passphrase, and there is no terminal to ask on");
            return Err(Error::environment(format!(
                "cannot load the SSH key {}: {reason}",
                key.display()
            ))
            .hint("see that `ssh-add` takes it"));
        }
        Ok(agent)
    }

    fn socket(&self) -> PathBuf {
        self.dir.path().join("socket")
    }

    pub(super) async fn serve(&self, client: Stream) -> io::Result<()> {
        relay(client, UnixStream::connect(self.socket()).await?).await
    }
}

/// Passes on only the requests to list keys or to sign. Any other, such as one to load a library, would act on the
/// host.
pub(super) async fn relay(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    mut agent: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    loop {
        let request = read_message(&mut client).await?;
        let reply = if matches!(request.get(4), Some(&(LIST_KEYS | SIGN))) {
            agent.write_all(&request).await?;
            read_message(&mut agent).await?
        } else {
            vec![0, 0, 0, 1, FAILURE]
        };
        client.write_all(&reply).await?;
    }
}

/// Reads one message of the agent protocol, and returns it with its length in front.
async fn read_message(source: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let len = source.read_u32().await?;
    if len > MAX_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = len.to_be_bytes().to_vec();
    bytes.resize(4 + len as usize, 0);
    source.read_exact(&mut bytes[4..]).await?;
    Ok(bytes)
}

impl Drop for SshAgent {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        self.process.wait().or_log("cannot wait for ssh-agent to end");
    }
}
