//! The `docker-pool` provider, which puts several runs in one warm container. Each run has a slot there, which is a
//! user and a folder of its own. The container's root manages the slots with the guest's `pool` commands.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{
    ContainerCreateBody, ContainerSummary, ContainerSummaryStateEnum, HostConfig,
};
use pcc_core::error::{Context, Error, Result};
use pcc_core::sandbox_options::Options;
use pcc_core::{RunId, digest};

use super::container::{PathAliases, volume};
use super::engine::Engine;
use super::remote::{FOLDER, MAIN_PROGRAM, state_from_health};
use super::{Docker, endpoint};
use crate::backend::BackendResult;
use crate::backend::{Backend, Handle, SandboxState};
use crate::exec::Exec;
use crate::exec::retry_command;
use crate::host_view::HostView;
use crate::provider::{Health, Provider, RepoScope, Spec};
use crate::records::site_id;
use crate::storage::{Mount, User};
use crate::wire::{POOL_FOLDER, POOL_VARIABLE};
use pcc_core::retry::Failure;

const POOL_LABEL: &str = "git-pcc.pool";
const AGENT_BIN: &str = "/opt/pcc-agent";
/// What the container's root needs to create, empty and remove the runs' folders. A run's user has no capabilities.
const CAPABILITIES: [&str; 4] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL"];
/// The memory for the guests, on top of what the runs may use.
const MEMORY_MARGIN: i64 = 256 << 20;
const MAX_CONTAINERS: usize = 1000;

pub struct Pool {
    docker: Docker,
}

/// A run's place in one of the pool's containers.
struct Slot {
    sandbox: Handle,
    is_expired: bool,
}

struct PoolContainer {
    name: String,
    /// The container never started, or it exited after being empty for a while.
    is_unused: bool,
}

/// Returns a run's handle, whose name is its container's name and its user id, separated by a space.
fn handle_for(run: RunId, container: &str, user: &str) -> Handle {
    Handle { run, name: format!("{container} {user}") }
}

fn container_and_user(sandbox: &Handle) -> (&str, &str) {
    sandbox.name.split_once(' ').unwrap_or_default()
}

impl Pool {
    /// Connects to the pool's engine. That may be on another machine only if the user has named one.
    pub async fn open(scope: RepoScope, options: Options) -> Result<Self> {
        let engine =
            Engine::find(endpoint::for_options(&options.docker)?, options.docker.host.is_some())
                .await?;
        Ok(Self { docker: Docker::with_engine(engine, scope, options) })
    }

    /// Runs one of the guest's `pool` commands as the container's root, and returns its output.
    async fn run_pool_command(&self, container: &str, args: &[&str]) -> Result<String> {
        let argv: Vec<_> =
            [MAIN_PROGRAM, "pool"].iter().chain(args).map(ToString::to_string).collect();
        let attempt = || async {
            let exec = self.docker.exec_in_container(container, None, argv.clone()).await?;
            Ok(exec.finish(b"").await?)
        };
        let output = retry_command(attempt).await.map_err(Failure::into_error)?;
        if output.status != 0 {
            return Err(Error::environment(format!(
                "the pool's container {container} failed: {}",
                output.text
            ))
            .hint("try again, or use --provider docker"));
        }
        Ok(output.text)
    }

    /// Gives a run a slot, or renews the one that it has. Returns its user id, or `None` if the container is full.
    async fn admit(&self, container: &str, run: &RunId, lease: Duration) -> Result<Option<String>> {
        let seconds = lease.as_secs().to_string();
        let size = self.docker.options.docker.pool_size.to_string();
        let user =
            self.run_pool_command(container, &["admit", run.as_str(), &seconds, &size]).await?;
        Ok(if user.is_empty() { None } else { Some(user) })
    }

    async fn slots(&self, container: &str) -> Result<Vec<Slot>> {
        let parse_slot = |line: &str| {
            let [run, user, is_expired] = *line.split(' ').collect::<Vec<_>>() else { return None };
            let sandbox = handle_for(RunId::parse(run).ok()?, container, user);
            Some(Slot { sandbox, is_expired: is_expired == "true" })
        };
        let listing = self.run_pool_command(container, &["list"]).await?;
        Ok(listing.lines().filter_map(parse_slot).collect())
    }

    fn container_config(&self) -> Result<ContainerCreateBody> {
        let docker = &self.docker;
        let options = &self.docker.options;
        let image = self.docker.image()?;
        let mut mounts = Vec::new();
        let mut env = vec![format!("{POOL_VARIABLE}=1")];
        if image.is_host() {
            let view = HostView::new(&docker.scope, options, AGENT_BIN.as_ref());
            mounts = view.mounts;
            env.extend(
                view.env
                    .iter()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display())),
            );
        } else {
            env.push(format!("PATH={}:{AGENT_BIN}", image.path));
        }
        if let Some(agent) = docker.host_agent() {
            for file in agent.files_for_bin_folder() {
                if file.source.is_file() {
                    mounts.push(Mount::read_only(
                        file.source,
                        Path::new(AGENT_BIN).join(file.relative_path),
                    ));
                }
            }
        }

        // The container has the limits of a single run, multiplied by the number of slots.
        let mut single_run = docker.hardened_host_config(&mounts, &mut PathAliases::default())?;
        let size = i64::from(options.docker.pool_size);
        single_run.mounts.get_or_insert_default().extend([volume(FOLDER), volume(POOL_FOLDER)]);
        // No folder is writable for more than one run.
        if let Some(tmpfs) = &mut single_run.tmpfs {
            tmpfs.remove("/tmp");
        }
        let engine_nano_cpus = (docker.engine.cpus() * 1e9) as i64;
        let memory = single_run.memory.map(|bytes| bytes * size + MEMORY_MARGIN);
        let host_config = HostConfig {
            cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
            ipc_mode: Some("none".to_owned()),
            userns_mode: None,
            shm_size: None,
            memory,
            memory_swap: memory,
            nano_cpus: single_run.nano_cpus.map(|cpus| (cpus * size).min(engine_nano_cpus)),
            pids_limit: single_run.pids_limit.map(|pids| pids * size),
            ..single_run
        };
        Ok(ContainerCreateBody {
            entrypoint: Some(vec![MAIN_PROGRAM.to_owned()]),
            cmd: Some(
                ["pool", "hold", &options.docker.pool_idle.as_secs().to_string()]
                    .map(str::to_owned)
                    .into(),
            ),
            env: Some(env),
            host_config: Some(host_config),
            ..docker.base_container_config(User::ROOT, [(POOL_LABEL, site_id(&docker.scope)?)])?
        })
    }

    /// Takes the lock that lets only one process at a time create or remove the pool's containers.
    async fn lock(&self) -> Result<std::fs::File> {
        site_id(&self.docker.scope)?;
        let path = self.docker.scope.records_dir.join("pool.lock");
        let lock = std::fs::File::create(&path).on_path("create", &path)?;
        while lock.try_lock().is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(lock)
    }

    async fn containers(&self) -> Result<Vec<PoolContainer>> {
        let describe = |container: ContainerSummary| {
            let is_unused = container.state == Some(ContainerSummaryStateEnum::CREATED)
                || container.status?.starts_with("Exited (0)");
            let name = container.names?.pop()?.trim_start_matches('/').to_owned();
            Some(PoolContainer { name, is_unused })
        };
        let containers =
            self.docker.containers_with_label(POOL_LABEL, &site_id(&self.docker.scope)?).await?;
        Ok(containers.into_iter().filter_map(describe).collect())
    }

    async fn remove_unused_containers(&self) -> Result<()> {
        for container in self.containers().await? {
            if container.is_unused {
                self.docker.remove_container(&container.name).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Pool {
    fn describe(&self) -> String {
        format!(
            "{}, up to {} runs in a container",
            self.docker.describe_engine(),
            self.docker.options.docker.pool_size
        )
    }

    fn options(&self) -> &Options {
        &self.docker.options
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        Ok(self.docker.make_ready().await?)
    }

    fn folder(&self, run: &RunId) -> PathBuf {
        Path::new(POOL_FOLDER).join(run.as_str())
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let body = self.container_config()?;
        let _lock = self.lock().await?;

        // Runs share a container only if they would each have had the same one.
        let mut description =
            serde_json::to_value(&body).context("cannot describe the container")?;
        description.sort_all_objects();
        let config_digest = digest([
            description.to_string().as_bytes(),
            self.docker.image()?.id.as_bytes(),
            self.docker.guest()?,
        ]);
        self.remove_unused_containers().await?;

        for number in 1..=MAX_CONTAINERS {
            let name = format!("pcc-pool-{}-{number}", &config_digest[..12]);
            let is_warm = match self.docker.container_health(&name).await? {
                Health::Healthy => true,
                Health::Gone => false,
                // Such a container holds files of its runs, which are left for `cleanup`.
                Health::Paused | Health::Stopped => continue,
            };
            if !is_warm {
                self.docker.create_container(&name, body.clone()).await?;
                self.docker.upload_main_program(&name, User::ROOT).await?;
                self.docker.start_container(&name).await?;
            }
            match self.admit(&name, &spec.id, lease).await {
                Ok(Some(user)) => return Ok(handle_for(spec.id.clone(), &name, &user)),
                Err(error) if !is_warm => return Err(error.into()),
                // The container is full, or has just exited.
                _ => {}
            }
        }
        Err(Error::environment("the pool is full").hint("run `git pcc cleanup`").into())
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        let (container, _user) = container_and_user(sandbox);
        let health = self.docker.container_health(container).await?;
        if health != Health::Healthy {
            return Ok(state_from_health(health));
        }
        let slots = self.slots(container).await?;
        Ok(match slots.iter().find(|slot| slot.sandbox.run == sandbox.run) {
            Some(slot) if slot.is_expired => SandboxState::Stopped,
            Some(_) => SandboxState::Running,
            None => SandboxState::Gone,
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        let (container, user) = container_and_user(sandbox);
        let user: u32 = user.parse().context("the run has no user in the pool")?;
        let user = User { uid: user, gid: user };
        Ok(self.docker.exec_in_container(container, Some(user), argv.to_vec()).await?)
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        let mut found = Vec::new();
        for PoolContainer { name, .. } in self.containers().await? {
            if self.docker.container_health(&name).await? == Health::Healthy {
                found.extend(self.slots(&name).await?.into_iter().map(|slot| slot.sandbox));
            }
        }
        Ok(found)
    }

    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        let (container, _user) = container_and_user(sandbox);
        match self.docker.container_health(container).await? {
            Health::Gone => return Ok(()),
            Health::Healthy => {}
            Health::Paused | Health::Stopped => self.docker.wake_container(container).await?,
        }
        self.run_pool_command(container, &["evict", sandbox.run.as_str()]).await?;
        Ok(())
    }

    async fn remove_unused_resources(&self) -> BackendResult<()> {
        let _lock = self.lock().await?;
        Ok(self.remove_unused_containers().await?)
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let (container, _user) = container_and_user(sandbox);
        self.admit(container, &sandbox.run, lease).await?;
        Ok(())
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        let (container, _user) = container_and_user(sandbox);
        self.docker.wake_container(container).await?;
        self.renew(sandbox, lease).await
    }
}
