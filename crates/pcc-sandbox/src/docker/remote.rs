//! The `docker-remote` provider, which runs each sandbox in a hardened container on any engine. That engine need
//! not see any of this machine's files.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, HostConfig};
use pcc_core::RunId;
use pcc_core::error::{Error, Result};
use pcc_core::sandbox_options::Options;

use super::container::{PathAliases, volume};
use super::engine::Engine;
use super::usage::{OOM_COUNTERS, counters_show_oom_kill};
use super::{Docker, endpoint};
use crate::backend::BackendResult;
use crate::backend::{Backend, Handle, RUN_LABEL, SITE_LABEL, SandboxState};
use crate::exec::Exec;
use crate::provider::{Health, Metrics, Provider, RepoScope, ServiceState, Spec};
use crate::records::site_id;
use crate::storage::User;
use pcc_core::retry::Failure;

/// Where the container's volume is mounted. The volume is removed with the container.
pub const FOLDER: &str = "/pcc";
/// The copy of the guest that is the container's first process. Root owns it, unlike the guest in a run's own
/// folder.
pub const MAIN_PROGRAM: &str = "/pcc/holder";

pub struct RemoteDocker {
    docker: Docker,
}

impl RemoteDocker {
    pub async fn open(scope: RepoScope, options: Options) -> Result<Self> {
        let engine = Engine::find(endpoint::for_options(&options.docker)?, true).await?;
        Ok(Self { docker: Docker::with_engine(engine, scope, options) })
    }
}

pub fn state_from_health(health: Health) -> SandboxState {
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
        self.docker.describe_engine()
    }

    fn options(&self) -> &Options {
        &self.docker.options
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        self.docker.may_use_host_tools = false;
        let no_image = || {
            Error::usage("there is no sandbox image on that engine, and it cannot use this machine's tools")
                .hint("build one there with `git pcc sandbox image --remote`, or name one with --docker-image")
        };
        match self.docker.options.docker.image.as_deref() {
            Some(name) if !super::image::is_host_image_name(name) => {}
            None if !self.docker.options.tools.is_empty() => {}
            None if super::image::is_built(&self.docker.engine).await? => {}
            _ => return Err(Failure::permanent(no_image())),
        }
        Ok(self.docker.make_ready().await?)
    }

    fn folder(&self, _: &RunId) -> PathBuf {
        [FOLDER, "run"].iter().collect()
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let docker = &self.docker;
        let sandbox = Handle::named_after(&spec.id);
        let user = User::UNPRIVILEGED;
        let labels = [(RUN_LABEL, spec.id.to_string()), (SITE_LABEL, site_id(&docker.scope)?)];
        let confinement = docker.hardened_host_config(&[], &mut PathAliases::default())?;
        let body = ContainerCreateBody {
            entrypoint: Some(vec![MAIN_PROGRAM.to_owned()]),
            cmd: Some(vec!["hold".to_owned(), lease.as_secs().to_string()]),
            host_config: Some(HostConfig {
                mounts: Some(vec![volume(FOLDER)]),
                userns_mode: None,
                ..confinement
            }),
            ..docker.base_container_config(user, labels)?
        };

        docker.create_container(&sandbox.name, body).await?;
        docker.upload_main_program(&sandbox.name, user).await?;
        docker.start_container(&sandbox.name).await?;
        Ok(sandbox)
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        Ok(state_from_health(self.docker.container_health(&sandbox.name).await?))
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        Ok(self.docker.exec_in_container(&sandbox.name, None, argv.to_vec()).await?)
    }

    async fn start_image_services(&self, sandbox: &Handle) -> BackendResult<()> {
        Ok(self.docker.start_service_containers(&sandbox.name).await?)
    }

    async fn service_state(&self, sandbox: &Handle, service: &str) -> BackendResult<ServiceState> {
        Ok(self.docker.state_of_service(&sandbox.name, service).await?)
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        let runs = self.docker.runs_with_label(SITE_LABEL, &site_id(&self.docker.scope)?).await?;
        Ok(runs.iter().map(Handle::named_after).collect())
    }

    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        Ok(self.docker.remove_with_services(&sandbox.name).await?)
    }

    async fn metrics(&self, sandbox: &Handle) -> BackendResult<Option<Metrics>> {
        Ok(Some(self.docker.metrics(&sandbox.run).await?))
    }

    async fn ran_out_of_memory(&self, sandbox: &Handle) -> bool {
        if self.docker.engine_reports_oom_kill(&sandbox.name).await {
            return true;
        }
        let argv: Vec<_> = ["cat"].iter().chain(&OOM_COUNTERS).map(ToString::to_string).collect();
        let Ok(exec) = self.exec(sandbox, &argv).await else { return false };
        exec.finish(b"").await.is_ok_and(|output| counters_show_oom_kill(&output.text))
    }

    async fn wake(&self, sandbox: &Handle, _: Duration) -> BackendResult<()> {
        Ok(self.docker.wake_container(&sandbox.name).await?)
    }
}
