//! Puts what the user has opted into in a sandbox's empty home folder. None of it is a credential.

use std::path::{Path, PathBuf};

use pcc_agent::claude;
use pcc_core::error::Result;
use pcc_sandbox::{Channel, Program};

use crate::Run;
use crate::gateway::{Gateway, SSH_PORT};
use crate::prepare::Prepared;

/// What [`Run::grant`] writes. It names this run's ports, so no cache may keep it.
pub const GRANTED: [&str; 2] = [".npmrc", ".ssh"];

/// Each path is under `root`, and comes with its bytes and whether it is a program.
pub async fn write_files<'a>(
    channel: &Channel,
    root: &Path,
    files: impl IntoIterator<Item = (&'a Path, &'a [u8], bool)>,
) -> Result<()> {
    let mut programs = Vec::new();
    for (path, bytes, is_executable) in files {
        channel.write_file(&root.join(path), bytes).await?;
        programs.extend(is_executable.then(|| root.join(path)));
    }
    for some in programs.chunks(500) {
        let chmod = ["chmod", "+x"].map(Path::new).into_iter().chain(some.iter().map(|it| &**it));
        channel.output(Program::of(chmod), b"").await?;
    }
    Ok(())
}

impl Run {
    fn ssh_socket(&self) -> PathBuf {
        self.layout.tmp.join(".pcc-ssh-agent")
    }

    pub fn granted_environment(&self, gateway: &Gateway) -> Vec<(String, String)> {
        let mut env: Vec<_> =
            gateway.depots().flat_map(|(port, depot)| depot.environment(port)).collect();
        if gateway.private.ssh.is_some() {
            env.push((
                "SSH_AUTH_SOCK".to_owned(),
                self.ssh_socket().to_string_lossy().into_owned(),
            ));
            env.push(("GIT_SSH_COMMAND".to_owned(), r#"ssh -F "$HOME/.ssh/config""#.to_owned()));
        }
        env
    }

    /// Sets npm and ssh to go through the host.
    pub async fn grant(&self, channel: &Channel, gateway: &Gateway) -> Result<()> {
        let home = &self.layout.home;
        if let Some(npmrc) = gateway.depots().find_map(|(port, depot)| depot.npmrc(port)) {
            channel.write_file(&home.join(".npmrc"), npmrc.as_bytes()).await?;
        }
        if gateway.private.ssh.is_some() {
            let guest = self.layout.guest.to_string_lossy();
            let known = home.join(".ssh/known_hosts");
            let config = format!(
                "ProxyCommand {} connect {} %h %p\nUserKnownHostsFile \"{}\"\nStrictHostKeyChecking accept-new\nBatchMode yes\n",
                shlex::try_quote(&guest).unwrap_or_default(),
                gateway.port,
                known.display()
            );
            let hosts = std::env::home_dir()
                .and_then(|it| std::fs::read(it.join(".ssh/known_hosts")).ok())
                .unwrap_or_default();
            channel.write_file(&home.join(".ssh/config"), config.as_bytes()).await?;
            channel.write_file(&known, &hosts[..]).await?;
            channel.listen_at(&self.ssh_socket(), SSH_PORT).await?;
        }
        Ok(())
    }

    pub async fn bring_settings(&self, channel: &Channel, prepared: &Prepared) -> Result<()> {
        let answers = self.manifest.is_attended.then(|| {
            claude::first_run_answers(&self.layout.workspace, prepared.gateway.stand_in())
        });
        let own = answers
            .as_deref()
            .map(|text| (claude::STATE_FILE, text))
            .or(prepared.settled.agent.home_file());
        let carried =
            prepared.carried.iter().map(|it| (&*it.path, &it.bytes[..], it.is_executable));
        write_files(
            channel,
            &self.layout.home,
            carried.chain(own.map(|(path, text)| (Path::new(path), text.as_bytes(), false))),
        )
        .await
    }
}
