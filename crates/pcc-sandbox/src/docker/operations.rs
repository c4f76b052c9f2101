//! What is done to a container, by its name, in each of the three Docker providers.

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
use pcc_core::error::{Context, Error, Result};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use super::Docker;
use super::build::archive_header;
use super::engine::{failed, found};
use super::remote::FOLDER;
use crate::remote::backend::RUN_LABEL;
use crate::storage::User;
use crate::{Exec, Health};

fn refused(error: ApiError) -> Error {
    let error = failed("cannot start the container")(error);
    let says = |texts: &[&str]| texts.iter().any(|text| error.message.contains(text));
    let hint = if says(&["source path does not exist", "Mounts denied"]) {
        "share the repository's folder with the engine, or use --provider native"
    } else if says(&["device driver"]) {
        "install the GPU's container toolkit on the engine, or leave out --gpus"
    } else {
        "check the Docker options, or run `git pcc doctor`"
    };
    error.hint(hint)
}

impl Docker {
    pub(super) async fn make(&self, name: &str, body: ContainerCreateBody) -> Result<()> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        self.engine.api.create_container(Some(options), body).await.map_err(refused)?;
        self.check_runtime(name).await
    }

    pub(super) async fn start(&self, name: &str) -> Result<()> {
        tracing::debug!(name, "start the container");
        self.engine.api.start_container(name, None).await.map_err(refused)
    }

    pub(super) async fn wake(&self, name: &str) -> Result<()> {
        match self.health_of(name).await? {
            Health::Paused => self
                .engine
                .api
                .unpause_container(name)
                .await
                .map_err(failed("cannot unpause the container")),
            Health::Stopped => self.start(name).await,
            Health::Healthy | Health::Gone => Ok(()),
        }
    }

    /// Puts the first process's program in the container's volume, beside a folder for `user`.
    pub(super) async fn put_holder(&self, name: &str, user: User) -> Result<()> {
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
        let place = UploadToContainerOptions { path: FOLDER.to_owned(), ..Default::default() };
        let packed = packed.context("cannot pack the guest")?;
        let sent =
            self.engine.api.upload_to_container(name, Some(place), body_full(packed.into())).await;
        sent.map_err(failed("cannot put the guest in the container"))
    }

    /// Without a user, as the container's own.
    pub(super) async fn enter(
        &self,
        name: &str,
        user: Option<User>,
        argv: Vec<String>,
    ) -> Result<Exec> {
        tracing::debug!(?argv, "enter the container");
        let on = Some(true);
        let api = self.engine.api.clone();
        let config = ExecConfig {
            cmd: Some(argv),
            user: user.map(|it| format!("{}:{}", it.uid, it.gid)),
            attach_stdin: on,
            attach_stdout: on,
            attach_stderr: on,
            ..Default::default()
        };
        let exec =
            api.create_exec(name, config).await.map_err(failed("cannot enter the container"))?.id;
        let started =
            api.start_exec(&exec, None).await.map_err(failed("cannot enter the container"))?;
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
                let _ = sink.write_all(&piece.into_bytes()).await;
            }
        });
        let status = Box::pin(async move {
            let _ = copying.await;
            loop {
                let state = api
                    .inspect_exec(&exec)
                    .await
                    .map_err(failed("cannot get the command's status"))?;
                match (state.running, state.exit_code) {
                    (Some(false), Some(code)) => return Ok(code as i32),
                    _ => sleep(Duration::from_millis(20)).await,
                }
            }
        });
        Ok(Exec { stdin: input, stdout: Box::pin(stdout), stderr: Box::pin(stderr), status })
    }

    async fn state_of(&self, name: &str) -> Result<Option<ContainerState>> {
        let container = found(self.engine.api.inspect_container(name, None).await);
        Ok(container
            .map_err(failed("cannot inspect the container"))?
            .and_then(|container| container.state))
    }

    pub(super) async fn health_of(&self, name: &str) -> Result<Health> {
        Ok(match self.state_of(name).await? {
            None => Health::Gone,
            Some(state) if state.paused == Some(true) => Health::Paused,
            Some(state) if state.running == Some(true) => Health::Healthy,
            Some(_) => Health::Stopped,
        })
    }

    /// Older engines say so only when the first process dies.
    pub(super) async fn has_had_an_oom_kill(&self, name: &str) -> bool {
        self.state_of(name)
            .await
            .is_ok_and(|state| state.is_some_and(|it| it.oom_killed == Some(true)))
    }

    pub(super) async fn labelled(&self, label: &str, value: &str) -> Result<Vec<ContainerSummary>> {
        let filters = HashMap::from([("label".to_owned(), vec![format!("{label}={value}")])]);
        let options =
            ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        self.engine
            .api
            .list_containers(Some(options))
            .await
            .map_err(failed("cannot list containers"))
    }

    pub(super) async fn runs_labelled(&self, label: &str, value: &str) -> Result<Vec<RunId>> {
        let containers = self.labelled(label, value).await?;
        Ok(containers
            .iter()
            .filter_map(|it| RunId::parse(it.labels.as_ref()?.get(RUN_LABEL)?).ok())
            .collect())
    }

    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        let mut attempts = 0..300;
        loop {
            let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
            match found(self.engine.api.remove_container(name, Some(options)).await) {
                // Another request is removing it. Wait for that.
                Err(ApiError::DockerResponseServerError { status_code: 409, .. })
                    if attempts.next().is_some() =>
                {
                    sleep(Duration::from_millis(100)).await;
                }
                result => return result.map(drop).map_err(failed("cannot remove the container")),
            }
        }
    }
}
