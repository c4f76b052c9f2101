//! The `docker-remote` provider: a hardened container on any engine, which needs to see none of this machine.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, HostConfig};
use pcc_core::RunId;
use pcc_core::error::{Error, Result};

use super::container::{Aliases, volume};
use super::engine::Engine;
use super::usage::{OOM_COUNTERS, counts_an_oom_kill};
use super::{Docker, endpoint};
use crate::remote::backend::{Backend, Handle, RUN_LABEL, SITE_LABEL, SandboxState};
use crate::remote::install::finish;
use crate::remote::tickets::site_label;
use crate::storage::User;
use crate::{Exec, Health, Metrics, Options, Provider, RepoScope, Spec};

/// A volume, which goes with the container.
pub const FOLDER: &str = "/pcc";
/// The container's first process. It is root's, unlike the guest that a run has in its own folder.
pub const HOLDER: &str = "/pcc/holder";

pub struct RemoteDocker(Docker);

impl RemoteDocker {
    pub async fn open(site: RepoScope, options: Options) -> Result<Self> {
        let engine = Engine::find(endpoint::chosen(&options.docker)?, true).await?;
        Ok(Self(Docker::on(engine, site, options)))
    }
}

pub fn standing(health: Health) -> SandboxState {
    match health {
        Health::Healthy => SandboxState::Running,
        Health::Paused => SandboxState::Paused,
        Health::Stopped => SandboxState::Stopped,
        Health::Gone => SandboxState::Gone,
    }
}

#[async_trait]
impl Backend for RemoteDocker {
    fn describe(&self) -> String {
        self.0.whereabouts()
    }

    fn options(&self) -> &Options {
        &self.0.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        let unusable = || {
            Error::usage("there is no sandbox image on that engine, and it cannot use this machine's tools")
                .hint("build one there with `git pcc sandbox image --remote`, or name one with --docker-image")
        };
        match self.0.options.docker.image.as_deref() {
            Some(name) if !super::image::names_the_host(name) => {}
            None if super::image::is_built(&self.0.engine).await? => {}
            _ => return Err(unusable()),
        }
        self.0.make_ready().await
    }

    fn folder(&self, _: &RunId) -> PathBuf {
        [FOLDER, "run"].iter().collect()
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let docker = &self.0;
        let sandbox = Handle::named_after(&spec.id);
        let user = User::UNPRIVILEGED;
        let labels = [(RUN_LABEL, spec.id.to_string()), (SITE_LABEL, site_label(&docker.site)?)];
        let confinement = docker.confinement(&[], &mut Aliases::default())?;
        let body = ContainerCreateBody {
            entrypoint: Some(vec![HOLDER.to_owned()]),
            cmd: Some(vec!["hold".to_owned(), lease.as_secs().to_string()]),
            host_config: Some(HostConfig {
                mounts: Some(vec![volume(FOLDER)]),
                userns_mode: None,
                ..confinement
            }),
            ..docker.bare_container(user, labels)?
        };
        docker.make(&sandbox.name, body).await?;
        docker.put_holder(&sandbox.name, user).await?;
        docker.start(&sandbox.name).await.map(|()| sandbox)
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        self.0.health_of(&sandbox.name).await.map(standing)
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        self.0.enter(&sandbox.name, None, argv.to_vec()).await
    }

    async fn list(&self) -> Result<Vec<Handle>> {
        let runs = self.0.runs_labelled(SITE_LABEL, &site_label(&self.0.site)?).await?;
        Ok(runs.iter().map(Handle::named_after).collect())
    }

    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        self.0.remove(&sandbox.name).await
    }

    async fn metrics(&self, sandbox: &Handle) -> Result<Option<Metrics>> {
        self.0.metrics(&sandbox.run).await.map(Some)
    }

    async fn ran_out_of_memory(&self, sandbox: &Handle) -> bool {
        let argv: Vec<_> = ["cat"].iter().chain(&OOM_COUNTERS).map(ToString::to_string).collect();
        let counted = async { finish(self.exec(sandbox, &argv).await?, b"").await };
        self.0.has_had_an_oom_kill(&sandbox.name).await
            || counted.await.is_ok_and(|(_, said)| counts_an_oom_kill(&said))
    }

    async fn wake(&self, sandbox: &Handle, _: Duration) -> Result<()> {
        self.0.wake(&sandbox.name).await
    }
}
