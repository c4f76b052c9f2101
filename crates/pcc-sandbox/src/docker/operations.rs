//! The operations attached a container, by its name, that all three Docker providers share.

use std::collections::HashMap;
use std::time::Duration;

use bollard::body_full;
use bollard::container::LogOutput;
use bollard::errors::Error as ApiError;
use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ContainerState, ContainerSummary, ExecConfig};
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, RemoveContainerOptions, UploadToContainerOptions,
};
use futures_util::StreamExt;
use pcc_core::RunId;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::retry::{Failure, Retry, RetryPolicy};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use super::Docker;
use super::build::archive_header;
use super::engine::{explain_failure, none_if_missing};
use super::remote::FOLDER;
use crate::backend::RUN_LABEL;
use crate::exec::Exec;
use crate::provider::Health;
use crate::storage::User;

/// How a removal waits for another request that is already removing the same container.
const REMOVAL_RETRIES: RetryPolicy = RetryPolicy {
    max_attempts: 300,
    first_delay: Duration::from_millis(100),
    max_delay: Duration::from_millis(100),
};

fn explain_start_failure(error: ApiError) -> Error {
    let error = explain_failure("cannot start the container")(error);
    let mentions = |texts: &[&str]| texts.iter().any(|text| error.message.contains(text));
    let hint = if mentions(&["source path does not exist", "Mounts denied"]) {
        "share the repository's folder with the engine, or use --provider native"
    } else if mentions(&["device driver"]) {
        "install the GPU's container toolkit on the engine, or leave out --gpus"
    } else {
        "check the Docker options, or run `git pcc doctor`"
    };
    error.hint(hint)
}

impl Docker {
    pub(super) async fn create_container(
        &self,
        name: &str,
        body: ContainerCreateBody,
    ) -> Result<()> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        self.engine
            .api
            .create_container(Some(options), body)
            .await
            .map_err(explain_start_failure)?;
        self.check_runtime(name).await
    }

    pub(super) async fn start_container(&self, name: &str) -> Result<()> {
        tracing::debug!(name, "start the container");
        self.engine.api.start_container(name, None).await.map_err(explain_start_failure)
    }

    pub(super) async fn wake_container(&self, name: &str) -> Result<()> {
        match self.container_health(name).await? {
            Health::Paused => self
                .engine
                .api
                .unpause_container(name)
                .await
                .map_err(explain_failure("cannot unpause the container")),
            Health::Stopped => self.start_container(name).await,
            Health::Healthy | Health::Gone => Ok(()),
        }
    }

    /// Puts the guest in a container's volume as its main program, beside a folder that `user` owns.
    pub(super) async fn upload_main_program(&self, name: &str, user: User) -> Result<()> {
        let guest = self.guest()?;
        let mut archive = tar::Builder::new(Vec::new());
        let mut folder = archive_header(0);
        folder.set_entry_type(tar::EntryType::Directory);
        folder.set_uid(user.uid.into());
        folder.set_gid(user.gid.into());
        let packed = archive
            .append_data(&mut archive_header(guest.len()), "holder", guest)
            .and_then(|()| archive.append_data(&mut folder, "run", std::io::empty()))
            .and_then(|()| archive.into_inner());
        let destination =
            UploadToContainerOptions { path: FOLDER.to_owned(), ..Default::default() };
        let packed = packed.context("cannot pack the guest")?;
        let sent = self
            .engine
            .api
            .upload_to_container(name, Some(destination), body_full(packed.into()))
            .await;
        sent.map_err(explain_failure("cannot put the guest in the container"))
    }

    /// Starts a command in a container. Without a `user`, it runs as the container's own user.
    pub(super) async fn exec_in_container(
        &self,
        name: &str,
        user: Option<User>,
        argv: Vec<String>,
    ) -> Result<Exec> {
        tracing::debug!(?argv, "enter the container");
        let attached = Some(true);
        let api = self.engine.api.clone();
        let config = ExecConfig {
            cmd: Some(argv),
            user: user.map(|user| format!("{}:{}", user.uid, user.gid)),
            attach_stdin: attached,
            attach_stdout: attached,
            attach_stderr: attached,
            ..Default::default()
        };
        let exec = api
            .create_exec(name, config)
            .await
            .map_err(explain_failure("cannot enter the container"))?
            .id;
        let started = api
            .start_exec(&exec, None)
            .await
            .map_err(explain_failure("cannot enter the container"))?;
        let StartExecResults::Attached { mut output, input } = started else {
            return Err(Error::environment("the engine did not attach to the command"));
        };

        let (stdout, mut to_stdout) = tokio::io::duplex(1 << 17);
        let (stderr, mut to_stderr) = tokio::io::duplex(1 << 14);
        let copying = tokio::spawn(async move {
            while let Some(Ok(piece)) = output.next().await {
                let sink = if matches!(piece, LogOutput::StdErr { .. }) {
                    &mut to_stderr
                } else {
                    &mut to_stdout
                };
                sink.write_all(&piece.into_bytes())
                    .await
                    .or_trace("nobody reads the command's output");
            }
        });

        let status = Box::pin(async move {
            copying.await.or_log("cannot copy the command's output");
            loop {
                let state = api
                    .inspect_exec(&exec)
                    .await
                    .map_err(explain_failure("cannot get the command's status"))?;
                match (state.running, state.exit_code) {
                    (Some(false), Some(code)) => return Ok(code as i32),
                    _ => sleep(Duration::from_millis(20)).await,
                }
            }
        });
        Ok(Exec { stdin: input, stdout: Box::pin(stdout), stderr: Box::pin(stderr), status })
    }

    pub(super) async fn container_state(&self, name: &str) -> Result<Option<ContainerState>> {
        let container = none_if_missing(self.engine.api.inspect_container(name, None).await);
        Ok(container
            .map_err(explain_failure("cannot inspect the container"))?
            .and_then(|container| container.state))
    }

    pub(super) async fn container_health(&self, name: &str) -> Result<Health> {
        Ok(match self.container_state(name).await? {
            None => Health::Gone,
            Some(state) if state.paused == Some(true) => Health::Paused,
            Some(state) if state.running == Some(true) => Health::Healthy,
            Some(_) => Health::Stopped,
        })
    }

    /// Returns whether the engine knows of a kill for memory. Older engines know only if the first process dies.
    pub(super) async fn engine_reports_oom_kill(&self, name: &str) -> bool {
        matches!(self.container_state(name).await, Ok(Some(state)) if state.oom_killed == Some(true))
    }

    pub(super) async fn containers_with_label(
        &self,
        label: &str,
        value: &str,
    ) -> Result<Vec<ContainerSummary>> {
        let filters = HashMap::from([("label".to_owned(), vec![format!("{label}={value}")])]);
        let options =
            ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        self.engine
            .api
            .list_containers(Some(options))
            .await
            .map_err(explain_failure("cannot list containers"))
    }

    pub(super) async fn runs_with_label(&self, label: &str, value: &str) -> Result<Vec<RunId>> {
        let containers = self.containers_with_label(label, value).await?;
        Ok(containers
            .iter()
            .filter_map(|container| RunId::parse(container.labels.as_ref()?.get(RUN_LABEL)?).ok())
            .collect())
    }

    /// Removes a container and its volumes. It is not an error if the container is gone.
    pub(super) async fn remove_container(&self, name: &str) -> Result<()> {
        let attempt = || async {
            let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
            let removed = self.engine.api.remove_container(name, Some(options)).await;
            let Err(error) = none_if_missing(removed) else { return Ok(()) };
            let retry = match error {
                ApiError::DockerResponseServerError { status_code: 409, .. } => Retry::Now,
                _ => Retry::Never,
            };
            Err(Failure { error: explain_failure("cannot remove the container")(error), retry })
        };
        REMOVAL_RETRIES.run(attempt, |_, _| ()).await.map_err(Failure::into_error)
    }
}
