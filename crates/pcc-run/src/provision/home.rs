//! Puts what the user has opted into in a sandbox's empty home folder. None of it is a credential.

use std::path::{Path, PathBuf};

use pcc_agent::claude;
use pcc_core::error::Result;
use pcc_sandbox::{Channel, Program};

use crate::gateway::{Gateway, SSH_PORT};
use crate::prepare::Prepared;
use crate::run::Run;

const MAX_PATHS_PER_COMMAND: usize = 500;

/// What [`Run::write_granted_files`] writes. These files name this run's ports, so no cache may keep them.
pub const GRANTED_FILES: [&str; 2] = [".npmrc", ".ssh"];

/// A file to write into a sandbox.
pub struct NewFile<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub is_executable: bool,
}

impl<'a> NewFile<'a> {
    pub fn text(path: &'a str, text: &'a str) -> Self {
        Self { path: Path::new(path), bytes: text.as_bytes(), is_executable: false }
    }
}

/// Writes files whose paths are relative to `root`.
pub async fn write_files(channel: &Channel, root: &Path, files: &[NewFile<'_>]) -> Result<()> {
    let mut executables = Vec::new();
    for file in files {
        let path = root.join(file.path);
        channel.write_file(&path, file.bytes).await?;
        if file.is_executable {
            executables.push(path);
        }
    }
    for chunk in executables.chunks(MAX_PATHS_PER_COMMAND) {
        let chmod =
            ["chmod", "+x"].map(Path::new).into_iter().chain(chunk.iter().map(PathBuf::as_path));
        channel.output(Program::of(chmod), b"").await?;
    }
    Ok(())
}

impl Run {
    fn ssh_socket(&self) -> PathBuf {
        self.layout.tmp.join(".pcc-ssh-agent")
    }

    /// Returns the variables that send git and ssh through the host.
    pub fn granted_environment(&self, gateway: &Gateway) -> Vec<(String, String)> {
        let mut env: Vec<_> = gateway
            .registry_proxies()
            .flat_map(|(port, registry_proxy)| registry_proxy.environment(port))
            .collect();
        if gateway.granted.ssh.is_some() {
            env.push((
                "SSH_AUTH_SOCK".to_owned(),
                self.ssh_socket().to_string_lossy().into_owned(),
            ));
            env.push(("GIT_SSH_COMMAND".to_owned(), r#"ssh -F "$HOME/.ssh/config""#.to_owned()));
        }
        env
    }

    /// Writes the files that send npm and ssh through the host.
    pub async fn write_granted_files(&self, channel: &Channel, gateway: &Gateway) -> Result<()> {
        let home = &self.layout.home;
        if let Some(npmrc) =
            gateway.registry_proxies().find_map(|(port, registry_proxy)| registry_proxy.npmrc(port))
        {
            channel.write_file(&home.join(".npmrc"), npmrc.as_bytes()).await?;
        }
        if gateway.granted.ssh.is_some() {
            let guest = self.layout.guest.to_string_lossy();
            let known_hosts = home.join(".ssh/known_hosts");
            let config = format!(
                "ProxyCommand {} connect {} %h %p\nUserKnownHostsFile \"{}\"\nStrictHostKeyChecking accept-new\nBatchMode yes\n",
                shlex::try_quote(&guest).unwrap_or_default(),
                gateway.port,
                known_hosts.display()
            );
            let hosts = std::env::home_dir()
                .and_then(|home| std::fs::read(home.join(".ssh/known_hosts")).ok())
                .unwrap_or_default();
            channel.write_file(&home.join(".ssh/config"), config.as_bytes()).await?;
            channel.write_file(&known_hosts, &hosts[..]).await?;
            channel.listen_at(&self.ssh_socket(), SSH_PORT).await?;
        }
        Ok(())
    }

    /// Writes the user's carried files, and the file that lets the agent start without asking questions.
    pub async fn write_agent_settings(&self, channel: &Channel, prepared: &Prepared) -> Result<()> {
        let mut files = Vec::new();
        for carried in &prepared.carried {
            files.push(NewFile {
                path: &carried.path,
                bytes: &carried.bytes,
                is_executable: carried.is_executable,
            });
        }
        let first_run_answers;
        if self.manifest.is_attended {
            first_run_answers = claude::initial_state_file(
                &self.layout.workspace,
                prepared.gateway.placeholder_key(),
            );
            files.push(NewFile::text(claude::STATE_FILE, &first_run_answers));
        } else if let Some((path, text)) = prepared.resolved.agent.home_file() {
            files.push(NewFile::text(path, text));
        }
        write_files(channel, &self.layout.home, &files).await
    }
}
